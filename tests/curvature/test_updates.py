"""An update equals a fresh run, to the last bit."""

import math

import joblib
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from geomoe import InputError
from geomoe.curvature import curvature_over_time, forman_ricci, ollivier_ricci, updates
from geomoe.graph import editing
from tests import oracles

KINDS = [
    {},
    {"idleness": 0.03},
    {"idleness": "lin-lu-yau", "weight": "calls"},
    {"lengths": "km"},
    {"lengths": "km", "weight": "calls", "base": math.e, "idleness": 0},
    {"directed": True},
    {"directed": True, "lengths": "km", "weight": "calls"},
    *({"method": method} for method in ("sinkhorn", "jost-liu", "jaccard")),
    *({"variant": variant} for variant in ("plain", "augmented", "balanced")),
    {"variant": "augmented", "weight": "calls"},
]


def measure(graph, options):
    return (forman_ricci if "variant" in options else ollivier_ricci)(graph, **options)


def by_edge(result):
    key = tuple if result.graph.directed else frozenset
    return dict(zip(map(key, result.edges.tolist()), result.edge_values.tolist(), strict=True))


@pytest.mark.parametrize("options", KINDS, ids=str)
@pytest.mark.parametrize("kind", ["sparse", "clustered", "geometric"])
def test_random_changes(kind, options):
    rng, graph = np.random.default_rng(0), oracles.GENERATORS[kind](1)
    if options.get("directed"):
        graph = nx.DiGraph([edge for edge in graph.to_directed().edges if rng.random() < 0.7])
    result = measure(oracles.with_numbers(graph), options)
    for added, removed in [(1, 0), (0, 1)] * 4 + [(2, 2), (0, 0), (3, 3)]:
        remove = [tuple(edge) for edge in rng.permutation(list(graph.edges))[:removed].tolist()]
        graph.remove_edges_from(remove)
        add = remove[: added // 3]  # One comes back, with other numbers.
        graph.add_edges_from(add)
        while len(add) < added:
            pair = rng.choice(max(graph) + 2, 2, replace=False).tolist()  # One may be new.
            add += [] if graph.has_edge(*pair) else [pair]
            graph.add_edge(*pair)
        numbers = {name: rng.lognormal(size=added) for name in ("km", "calls")}
        for index, pair in enumerate(add):
            graph.edges[pair].update({name: values[index] for name, values in numbers.items()})
        arguments = {
            "lengths": numbers.get(options.get("lengths")),
            "weights": numbers.get(options.get("weight")),
        }
        result, fresh = result.update(add, remove, **arguments), measure(graph, options)
        assert by_edge(result) == by_edge(fresh)
        assert result.nodes.tolist() == fresh.nodes.tolist()
        np.testing.assert_array_equal(result.node_values, fresh.node_values)
        np.testing.assert_array_equal(result.graph.indices, fresh.graph.indices)


@pytest.mark.parametrize(
    "options", [{}, {"lengths": "km"}, {"directed": True}, {"variant": "balanced"}], ids=str
)
def test_only_nearby_edges_are_measured_again(options, monkeypatch):
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(30, 30))
    nx.set_edge_attributes(grid, 1, "km")
    result = measure(grid.to_directed() if "directed" in options else grid, options)
    counts, solve = [], updates.measure_edges
    monkeypatch.setattr(
        updates,
        "measure_edges",
        lambda g, pairs, *a, **k: counts.append(len(pairs)) or solve(g, pairs, *a, **k),
    )
    result.update(remove=[(465, 466)])
    assert 6 <= counts[0] < len(result.edges) / 20


def test_a_large_change_and_the_removal_of_everything(monkeypatch):
    monkeypatch.setattr(editing, "_MAX_SPLICED_EDGES", 5)
    edges = list(nx.karate_club_graph().edges)
    start = ollivier_ricci(edges[:50])
    before = start.edge_values.copy()
    changed = start.update(edges[50:], edges[:10])
    assert changed.edges.tolist() == [list(edge) for edge in edges[10:]]
    np.testing.assert_array_equal(changed.edge_values, ollivier_ricci(edges[10:]).edge_values)
    np.testing.assert_array_equal(start.edge_values, before)
    empty = changed.update(remove=changed.edges)
    assert not empty.node_values.any()
    assert empty.update([("x", 0)]).edge_values.tolist() == [1]


def test_a_files_ids_and_columns_carry_over(tmp_path, caplog):
    (tmp_path / "e.csv").write_text("from,to,note,km\n1,2,a,1\n2,3,b,2\n3,4,c,3\n")
    result = ollivier_ricci(tmp_path / "e.csv", lengths="km").update(
        [(4, 1)], [(3, 2)], lengths=[9]
    )
    assert result.nodes.tolist() == [*"1234"]
    frame = result.to_frame().fillna("")
    assert (frame["note"].tolist(), frame["km"].tolist()) == (["a", "c", ""], [1, 3, 9])
    again = ollivier_ricci([(0, 1)]).update([(1, 0), (1, 1), (1, 2), (2, 1)])
    assert again.edges.tolist() == [[0, 1], [1, 2]]
    assert "Left out 3 added pairs" in caplog.text


@pytest.mark.parametrize(
    ("measured", "change", "message"),
    [
        ({}, {"remove": [(0, 9)]}, "cannot be removed"),
        ({}, {"remove": [(0, "nobody")]}, "cannot be removed"),
        ({}, {"add": [(0, None)]}, "missing end"),
        ({}, {"add": (0, 9)}, "pair of node ids"),
        ({}, {"add": [(0, 9)], "weights": [1]}, "without weights"),
        ({"lengths": "weight"}, {"add": [(0, 9)]}, "with lengths"),
        ({"lengths": "weight"}, {"add": [(0, 9)], "lengths": [-1]}, "positive"),
        ({"lengths": "weight"}, {"add": [(0, 9)], "lengths": [1e12]}, "rounding"),
        ({"weight": "weight"}, {"add": [(0, 1)], "weights": [1]}, "an edge already"),
        ({"edges": [(0, 1)]}, {}, "every edge"),
    ],
)
def test_a_bad_change_is_named(measured, change, message):
    with pytest.raises(InputError, match=message):
        ollivier_ricci(nx.karate_club_graph(), **measured).update(**change)


@pytest.mark.parametrize("window", [None, 2])
@pytest.mark.parametrize(
    "options", [{}, {"weight": "calls"}, {"lengths": "km", "directed": True}], ids=str
)
def test_each_period_is_a_fresh_run_on_its_rows(options, window):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.integers(25, size=(120, 2)), columns=["source", "target"])
    log = log.assign(
        day=rng.integers(100, size=120), calls=rng.integers(4, size=120), km=rng.uniform(1, 3, 120)
    )
    timeline = curvature_over_time(log, "day", every=20, window=window, **options)
    assert timeline.times == [0, 20, 40, 60, 80]
    for start, result in timeline:
        rows = log[log["day"].between(start - 20 * ((window or 9) - 1), start + 19)]
        assert by_edge(result) == pytest.approx(by_edge(ollivier_ricci(rows, **options)), abs=1e-13)
        assert result.to_frame()["day"].isin(rows["day"]).all()


@pytest.mark.parametrize(
    ("times", "every", "starts", "edges"),
    [
        (
            ["2024-01-31", "2024-03-01", "2024-01-01"],
            "month",
            ["2024-01", "2024-02", "2024-03"],
            [2, 2, 3],
        ),
        (["2024-01-07", "2024-01-08", "2024-01-01"], "week", ["2024-01-01", "2024-01-08"], [2, 3]),
        ([1704067199, 1704067200, 1704067201], "year", ["2023", "2024"], [1, 3]),
        ([0.3, 0.1, 0.29], 0.1, [0.1, 0.2, 0.3], [1, 2, 3]),
        (["2024-05-06", "2021-02-03", "2021-02-03"], None, ["2021-02-03", "2024-05-06"], [2, 3]),
    ],
)
def test_periods(times, every, starts, edges):
    log = pd.DataFrame({"source": [*"abc"], "target": [*"bca"], "when": times})
    summary = curvature_over_time(log, "when", every=every).to_frame("graph")
    assert (summary["time"].tolist(), summary["edges"].tolist()) == (starts, edges)


def test_the_default_period_and_bad_ones():
    log = pd.DataFrame({"source": range(200), "target": range(1, 201), "when": range(1800, 2000)})
    assert curvature_over_time(log, "when").times == list(range(1800, 2000, 5))
    dated = log.assign(when=pd.date_range("2024-01-01", periods=200))
    assert curvature_over_time(dated, "when").times[:2] == ["2024-01-01", "2024-01-08"]
    for every, message in [
        ("month", "needs dates or Unix"),
        (1e-6, "the limit is"),
        ("often", "takes hour"),
    ]:
        with pytest.raises(InputError, match=message):
            curvature_over_time(log, "when", every=every)


@pytest.mark.parametrize("kind", [str, int])
def test_an_id_is_one_node_as_text_or_as_a_number(kind):
    start = ollivier_ricci([(kind(1), kind(2)), (kind(2), kind(3))])
    grown = start.update(add=[(3, 4)]).update(add=[("4", "1"), (4.0, "5")])
    assert grown.nodes[-5:].tolist() == [*map(kind, range(1, 6))]
    expected = ollivier_ricci([(1, 2), (2, 3), (3, 4), (4, 1), (4, 5)]).edge_values
    np.testing.assert_array_equal(grown.edge_values, expected)


def test_the_two_sides_stay_apart():
    pairs = [(1, 1), (1, 2), (2, 1), (2, 3), (2, 2), (3, 3)]
    grown = ollivier_ricci(pairs[:3], bipartite=True).update(pairs[3:5]).update(pairs[5:])
    fresh = ollivier_ricci(pairs, bipartite=True)
    assert grown.to_frame().equals(fresh.to_frame())


def test_a_result_that_joblib_saved_can_be_updated(tmp_path):
    joblib.dump(ollivier_ricci([("a", "b"), ("b", "c")]), tmp_path / "path")
    triangle = joblib.load(tmp_path / "path").update(add=[("c", "a")])
    np.testing.assert_allclose(triangle.edge_values, [0.75] * 3)
