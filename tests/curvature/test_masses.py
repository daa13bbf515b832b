"""Weights, exponential masses and directions."""

import math

import networkx as nx
import numpy as np
import ot
import pytest
from torch_geometric.utils import from_networkx

from geomoe import InputError
from geomoe.curvature import ollivier_ricci
from geomoe.curvature.ollivier import exact
from geomoe.curvature.ollivier.transport import cheapest_plan
from tests import oracles

OPTIONS = [
    {"weight": "calls"},
    {"weight": "calls", "idleness": 0},
    {"weight": "calls", "idleness": 0.07},
    {"weight": "calls", "idleness": 0.8},
    {"weight": "calls", "lengths": "km", "idleness": 0.2},
    {"lengths": "km", "base": math.e},
    {"lengths": "km", "weight": "calls", "base": 2, "power": 1},
]


def assert_as_defined(graph, **options):
    result = ollivier_ricci(graph, directed=graph.is_directed(), **options)
    assert len(result.edges) == graph.number_of_edges()
    expected = oracles.general_curvature(graph, result.edges, **options)
    np.testing.assert_allclose(result.edge_values, expected, atol=1e-11)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("kind", ["sparse", "dense", "clustered", "bipartite"])
def test_masses_match_a_general_solver(kind, options):
    assert_as_defined(oracles.with_numbers(oracles.GENERATORS[kind](0)), **options)


def test_weights_around_hubs_with_and_without_an_index(monkeypatch):
    graph = oracles.with_numbers(oracles.hubs(0))
    assert_as_defined(graph, weight="calls", idleness=0.01)
    indexed = [ollivier_ricci(graph, weight=weight).edge_values for weight in (None, "calls")]
    monkeypatch.setattr(exact, "_WALKS_PER_EDGE", math.inf)
    in_place = [ollivier_ricci(graph, weight=weight).edge_values for weight in (None, "calls")]
    np.testing.assert_array_equal(in_place, indexed)


@pytest.mark.parametrize("options", [{}, {"idleness": 0}, *OPTIONS[3:]], ids=str)
@pytest.mark.parametrize("density", [0.04, 0.2])
def test_directed_graphs_match_a_general_solver(density, options):
    graph = nx.gnp_random_graph(30, density, seed=1, directed=True)
    assert_as_defined(oracles.with_numbers(graph), **options)


def test_an_end_with_nowhere_to_step_keeps_its_mass():
    result = ollivier_ricci([("a", "b"), ("b", "c"), ("c", "d"), ("x", "y")], directed=True)
    assert result.edge_values.tolist() == [-0.5, -1, -0.5, 0]
    assert result.node_values[:2].tolist() == [-0.5, -0.75]


def test_edges_both_ways_are_an_undirected_graph():
    graph = nx.karate_club_graph()
    both = ollivier_ricci(graph.to_directed(), weight="weight", directed=True).to_networkx()
    plain = ollivier_ricci(graph, weight="weight")
    for ends in (plain.edges, plain.edges[:, ::-1]):
        values = [both.edges[edge]["curvature"] for edge in ends.tolist()]
        np.testing.assert_allclose(values, plain.edge_values, atol=1e-14)


def test_every_kind_of_source_keeps_directions_and_weights():
    graph = oracles.with_numbers(nx.gnp_random_graph(12, 0.3, seed=0, directed=True))
    expected = (
        ollivier_ricci(graph, weight="calls", directed=True)
        .to_frame()
        .set_index(["source", "target"])
    )
    for source, weight in [
        (nx.to_pandas_edgelist(graph), "calls"),
        (nx.to_scipy_sparse_array(graph, weight="calls"), "weight"),
        (from_networkx(graph), "calls"),
    ]:
        actual = (
            ollivier_ricci(source, weight=weight, directed=True)
            .to_frame()
            .set_index(["source", "target"])
        )
        np.testing.assert_allclose(
            actual["curvature"][expected.index], expected["curvature"], atol=1e-6
        )


def test_repeats_of_a_directed_edge_merge_and_its_reverse_stays(caplog):
    graph = nx.MultiDiGraph()
    graph.add_weighted_edges_from([(0, 1, 1), (0, 1, 2), (1, 0, 5), (1, 1, 1), (1, 2, 0)], "w")
    simple = ollivier_ricci(graph, weight="w", directed=True).graph
    assert (simple.edges.tolist(), simple.weights.tolist()) == ([[0, 1], [1, 0]], [3, 5])
    assert "Made the graph simple: dropped 1 self-loop, added up" in caplog.text


def test_the_numbers_of_graph_ricci_curvature():
    """What its version 0.6.1 gives for the karate club, whose weights it takes as lengths."""
    karate = nx.karate_club_graph()
    result = ollivier_ricci(karate, lengths="weight", base=math.e)
    assert result.edge_values[[0, 15, 77]] == pytest.approx(
        [0.03958285962, -0.41716226132, 0.08648708975], abs=1e-9
    )
    assert result.node_values.mean() == pytest.approx(0.10877994984, abs=1e-9)
    forward = ollivier_ricci(nx.DiGraph(list(karate.edges)), directed=True)
    assert forward.edge_values.mean() == pytest.approx(-0.20758061383, abs=1e-9)


def test_weights_have_no_unit_and_equal_ones_change_nothing():
    graph = nx.karate_club_graph()
    expected = ollivier_ricci(graph, weight="weight").edge_values
    for _, _, attributes in graph.edges(data=True):
        attributes.update(
            huge=attributes["weight"] * 1e307, tiny=attributes["weight"] * 1e-307, equal=0.3
        )
    for name, values in [
        ("huge", expected),
        ("tiny", expected),
        ("equal", ollivier_ricci(graph).edge_values),
    ]:
        np.testing.assert_allclose(
            ollivier_ricci(graph, weight=name).edge_values, values, atol=1e-14
        )


def test_an_edge_weight_that_nobody_named_is_ignored():
    data = from_networkx(graph := nx.karate_club_graph())
    data.edge_weight = data.weight.float()
    np.testing.assert_array_equal(
        ollivier_ricci(data).node_values, ollivier_ricci(graph).node_values
    )


def test_measures_that_differ_only_by_rounding():
    values = ollivier_ricci(nx.complete_graph(7), 1 / 7, lengths=[0.1] * 21).edge_values
    np.testing.assert_allclose(values, 1, atol=1e-14)


@pytest.mark.parametrize("shape", [(1, 1), (9, 1), (3, 700), (12, 3001), (65, 40), (300, 270)])
@pytest.mark.parametrize("levels", [3, 10**9])
def test_a_plan_is_feasible_and_cheapest(shape, levels):
    rng = np.random.default_rng(0)
    cost = rng.integers(levels, size=shape) / levels
    supply, demand = (rng.dirichlet(np.ones(size)) for size in shape)
    rows, columns, moved = cheapest_plan(cost, supply, demand)
    np.testing.assert_allclose(np.bincount(rows, moved), supply, atol=1e-12)
    np.testing.assert_allclose(np.bincount(columns, moved), demand, atol=1e-12)
    assert moved @ cost[rows, columns] == pytest.approx(ot.emd2(supply, demand, cost), abs=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": "weight", "method": "jaccard"}, "`weight=` needs exact"),
        ({"weight": "cost"}, "no attribute 'cost'"),
        ({"directed": True}, "is undirected"),
        ({"base": 0.5}, "`base=` must"),
        ({"power": math.nan}, "`power=` must"),
        ({"method": "forman"}, "method must"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        ollivier_ricci(nx.karate_club_graph(), **options)
