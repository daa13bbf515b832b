"""`ollivier_ricci` as a user calls it, and the cache that training uses."""

import os
import signal
import subprocess
import sys
import textwrap
import threading

import networkx as nx
import numpy as np
import pytest

from geomoe._jit.workers import STOP, Workers
from geomoe._util.errors import InputError
from geomoe.curvature import cache, ollivier_ricci
from geomoe.curvature.measuring import measure_edges
from geomoe.datasets import load_dataset
from geomoe.graph import as_graph

METHODS = ["exact", "sinkhorn", "jost-liu", "jaccard"]


@pytest.mark.parametrize(
    ("name", "mean"),
    [("cora", -0.1389544844), ("airport", -0.0237583237), ("photo", -0.0184640146)],
)
def test_mean_on_real_graphs(real_datasets, name, mean):
    assert ollivier_ricci(load_dataset(name)).edge_values.mean() == pytest.approx(mean, abs=1e-10)


@pytest.mark.parametrize("rename", [lambda n: f"node {n}", lambda n: (n % 3, n)])
def test_string_and_tuple_ids_are_kept(rename):
    graph = nx.gnp_random_graph(20, 0.3, seed=0)
    plain, named = ollivier_ricci(graph), ollivier_ricci(nx.relabel_nodes(graph, rename))
    assert named.nodes.tolist() == [rename(node) for node in plain.nodes]
    assert named.edges.tolist() == [[rename(u), rename(v)] for u, v in plain.edges]
    np.testing.assert_array_equal(named.edge_values, plain.edge_values)
    assert named.to_frame("node")["id"].tolist() == named.nodes.tolist()


@pytest.mark.parametrize("method", METHODS)
def test_components_are_measured_as_if_alone(method):
    parts = [nx.empty_graph(1), nx.petersen_graph(), nx.lollipop_graph(5, 3), nx.empty_graph(2)]
    together = ollivier_ricci(nx.disjoint_union_all(parts), method=method).node_values
    alone = np.concatenate([ollivier_ricci(part, method=method).node_values for part in parts])
    np.testing.assert_array_equal(together, alone)
    assert together[[0, -2, -1]].tolist() == [0, 0, 0]


def test_no_edges_at_all():
    assert ollivier_ricci([]).to_frame().shape == (0, 3)


def test_a_node_is_the_mean_of_its_edges():
    graph = ollivier_ricci(nx.karate_club_graph()).to_networkx()
    for node, value in graph.nodes(data="curvature"):
        assert value == pytest.approx(np.mean([c for *_, c in graph.edges(node, data="curvature")]))


@pytest.mark.parametrize("options", [*({"method": m} for m in METHODS), {"lengths": "weight"}])
def test_a_subset_of_edges(options):
    graph = nx.karate_club_graph()
    whole = ollivier_ricci(graph, **options).to_networkx()
    chosen = [(33, 32), (11, 0), (5, 6)]
    part = ollivier_ricci(graph, edges=chosen, **options)
    assert list(map(tuple, part.edges)) == chosen
    np.testing.assert_allclose(part.edge_values, [whole.edges[e]["curvature"] for e in chosen])
    assert np.flatnonzero(~np.isnan(part.node_values)).tolist() == [11]


def test_attributes_go_onto_the_users_own_graph():
    graph = nx.MultiDiGraph([("a", "b"), ("b", "a"), ("a", "a")])
    ollivier_ricci(graph, 0).to_networkx(graph, "ricci")
    assert [value for *_, value in graph.edges(data="ricci")] == [0, None, 0]


@pytest.mark.parametrize(
    "options",
    [
        {"idleness": 1.5},
        {"idleness": float("nan")},
        {"idleness": "half"},
        {"method": "fast"},
        {"threads": 0},
        {"edges": [(0, 2)]},
        {"edges": [(0, "x")]},
    ],
)
def test_bad_arguments_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        ollivier_ricci(nx.path_graph(3), **options)


def test_a_script_without_a_main_guard_runs_and_loads_no_torch(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        textwrap.dedent("""
            import sys
            from geomoe.curvature import ollivier_ricci
            triangle = [(0, 1), (1, 2), (2, 0)]
            print(ollivier_ricci(triangle, threads=3).edge_values[0], end=" ")
            print(ollivier_ricci(triangle, lengths=[1, 1, 1]).edge_values[0], end=" ")
            print("torch" in sys.modules)
        """)
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert done.stdout == "0.75 0.75 False\n"


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    blocked = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    code = (
        "from geomoe.curvature import *; print(ollivier_ricci([(0, 1)], 0, 'jaccard').edge_values)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | blocked, capture_output=True, text=True
    )
    assert done.stdout == "[1.]\n"
    assert "Compiling" in done.stderr


def test_ctrl_c_tells_the_kernels_to_stop():
    started = []

    def work(span, shared):
        started.append(span)
        if span.start == 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while not shared[STOP]:
            pass

    with pytest.raises(KeyboardInterrupt):
        Workers(2, print).run([slice(n, n + 1) for n in range(50)], lambda: work)
    assert len(started) <= 2


def test_the_cache_is_keyed_by_content_and_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("GEOMOE_CACHE", str(tmp_path))
    calls = []
    monkeypatch.setattr(cache, "measure_edges", lambda *a: calls.append(a) or measure_edges(*a))
    edges = np.array(nx.lollipop_graph(4, 3).edges)
    first = cache.curvature_profile(as_graph(edges), 0.5, "exact")
    np.testing.assert_allclose(first[:, 0], ollivier_ricci(edges).node_values)
    again = cache.curvature_profile(as_graph(edges[::-1, ::-1]), 0.5, "exact")
    np.testing.assert_array_equal(again, first)
    assert len(calls) == 1
    cache.curvature_profile(as_graph(edges), 0.0, "exact")
    cache.curvature_profile(as_graph(edges), 0.5, "jaccard")
    cache.curvature_profile(as_graph(edges[1:]), 0.5, "exact")
    assert len(calls) == 4
    for path in tmp_path.rglob("*.safetensors"):
        path.write_bytes(b"damaged")
    np.testing.assert_array_equal(cache.curvature_profile(as_graph(edges), 0.5, "exact"), first)


def test_a_cache_folder_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GEOMOE_CACHE", str(tmp_path / "file"))
    profile = cache.curvature_profile(as_graph(nx.cycle_graph(4)), 0.5, "exact")
    assert profile[:, 0].tolist() == [0.5] * 4
