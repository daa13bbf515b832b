import os
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest

from geomoe.curvature import ollivier_ricci
from geomoe.curvature.ollivier import uncompiled
from geomoe.graph import as_graph
from tests import oracles


@pytest.mark.parametrize("idleness", [0, 0.5, 0.7, 1])
@pytest.mark.parametrize("kind", [*oracles.GENERATORS, "atlas"])
def test_equals_the_kernel_to_the_last_bit(kind, idleness):
    atlas = kind == "atlas"
    graph = as_graph(
        nx.disjoint_union_all(nx.graph_atlas_g()[1:209]) if atlas else oracles.GENERATORS[kind](0)
    )
    values = uncompiled.exact_uncompiled(graph, graph.edges, idleness)
    np.testing.assert_array_equal(values, ollivier_ricci(graph, idleness).edge_values)


def test_some_edges_match_a_linear_programme():
    network = oracles.GENERATORS["clustered"](1)
    with uncompiled.prefer_uncompiled():
        assert uncompiled.should_use_uncompiled(as_graph(network), 0.5)
        result = ollivier_ricci(network, edges=list(network.edges)[::3])
    expected = oracles.curvature(network, result.edges, 0.5, solver=oracles.by_linear_programme)
    np.testing.assert_allclose(result.edge_values, expected, rtol=0, atol=1e-12)


def test_it_serves_only_small_graphs_that_are_measured_once():
    small = as_graph(nx.path_graph(5))
    with uncompiled.prefer_uncompiled():
        assert not uncompiled.should_use_uncompiled(small, 0.2)
        assert not uncompiled.should_use_uncompiled(as_graph(nx.path_graph(6000)), 0.5)
        assert not uncompiled.should_use_uncompiled(as_graph(nx.complete_graph(50)), 0.5)
    assert not uncompiled.should_use_uncompiled(small, 0.5)


def test_the_command_compiles_nothing_for_a_small_graph(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\na,b\nb,c\nc,a\nc,d\n")
    done = subprocess.run(
        [sys.executable, "-m", "geomoe", "curvature", tmp_path / "edges.csv"],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.splitlines()[1] == "a,b,0.75"
    assert not any(tmp_path.rglob("*.nbi"))
