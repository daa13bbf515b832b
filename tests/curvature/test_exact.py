import networkx as nx
import numpy as np
import pytest

from geomoe.curvature import ollivier_ricci
from geomoe.curvature.ollivier import exact, neighbourhoods
from tests import oracles


def assert_exact(graph, idleness, **oracle):
    result = ollivier_ricci(graph, idleness)
    expected = oracles.curvature(graph, result.edges, idleness, **oracle)
    np.testing.assert_allclose(result.edge_values, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("idleness", [0, 0.1, 0.25, 0.5, 0.9])
@pytest.mark.parametrize("kind", ["sparse", "dense", "clustered"])
def test_matches_a_linear_programme(kind, idleness):
    assert_exact(oracles.GENERATORS[kind](0), idleness, solver=oracles.by_linear_programme)


@pytest.mark.parametrize("idleness", [0, 1e-9, 0.004, np.pi / 50, 1 / 3, 0.5, 1])
@pytest.mark.parametrize("kind", oracles.GENERATORS)
def test_matches_the_network_simplex(kind, idleness):
    assert_exact(oracles.GENERATORS[kind](int(idleness * 1000) + 1), idleness)


def test_every_graph_of_up_to_six_nodes():
    union = nx.disjoint_union_all(nx.graph_atlas_g()[1:209])
    for idleness in (0, 0.15, 0.5):
        assert_exact(union, idleness)


@pytest.mark.parametrize(
    ("graph", "at_half", "at_zero"),
    [
        (nx.complete_graph(5), 0.625, 0.75),
        (nx.cycle_graph(4), 0.5, 0),
        (nx.cycle_graph(5), 0.25, 0),
        (nx.cycle_graph(6), 0, 0),
        (nx.grid_2d_graph(6, 6, periodic=True), 0, 0),
        (nx.hypercube_graph(4), 0.25, 0),
        (nx.petersen_graph(), 0, -1 / 3),
    ],
)
def test_known_values(graph, at_half, at_zero):
    for idleness, expected in [(0.5, at_half), (0, at_zero), ("lin-lu-yau", 2 * at_half)]:
        result = ollivier_ricci(graph, idleness)
        np.testing.assert_allclose(result.edge_values, expected, atol=1e-15)
        np.testing.assert_allclose(result.node_values, expected, atol=1e-15)


def test_a_tree_has_a_closed_form():
    tree = nx.random_labeled_tree(300, seed=0)
    result = ollivier_ricci(tree)
    expected = [1 / tree.degree(u) + 1 / tree.degree(v) - 1 for u, v in result.edges]
    np.testing.assert_allclose(result.edge_values, expected, atol=1e-15)


def test_joined_hubs_whose_masses_pass_32_bits():
    high, low = 70_001, 69_997
    leaves = np.arange(2, high + low)
    edges = np.vstack([[0, 1], np.stack([(leaves > high).astype(int), leaves], axis=1)])
    result = ollivier_ricci(edges, edges=[(0, 1), (0, 2)])
    np.testing.assert_allclose(result.edge_values, [1 / high + 1 / low - 1, 1 / high], rtol=1e-12)


def test_masks_made_on_demand_give_the_same_values(monkeypatch):
    graph = oracles.hubs(1)
    nx.add_star(graph, [0, *range(1000, 3000)])
    stored = ollivier_ricci(graph).edge_values
    monkeypatch.setattr(neighbourhoods, "_MIN_TABLE_WORDS", 1)
    np.testing.assert_array_equal(ollivier_ricci(graph).edge_values, stored)


@pytest.mark.parametrize("method", ["exact", "sinkhorn"])
@pytest.mark.parametrize("table_words", [1, 1 << 22])
@pytest.mark.parametrize("remote_share", [0.1, 1, 1000])
def test_skipping_empty_masks_gives_the_same_values(method, table_words, remote_share, monkeypatch):
    graph = nx.powerlaw_cluster_graph(1500, 3, 0.3, seed=0)
    nx.add_star(graph, [0, *range(700, 1500)])
    plain = ollivier_ricci(graph, method=method).edge_values
    monkeypatch.setattr(neighbourhoods, "_MIN_NODES_OUT_OF_CACHE", 0)
    monkeypatch.setattr(neighbourhoods, "_REMOTE_SHARE", remote_share)
    monkeypatch.setattr(neighbourhoods, "_MIN_TABLE_WORDS", table_words)
    np.testing.assert_array_equal(ollivier_ricci(graph, method=method).edge_values, plain)


@pytest.mark.parametrize("method", ["exact", "sinkhorn"])
@pytest.mark.parametrize("marks_per_row", [0, 1])
def test_looking_up_hub_columns_gives_the_same_values(method, marks_per_row, monkeypatch):
    graph = oracles.hubs(4)
    monkeypatch.setattr(neighbourhoods, "_MAX_MARKS_PER_ROW", 1e9)
    marked = ollivier_ricci(graph, method=method).edge_values
    monkeypatch.setattr(neighbourhoods, "_MAX_MARKS_PER_ROW", marks_per_row)
    monkeypatch.setattr(neighbourhoods, "_MIN_HUB_DEGREE", 4)
    np.testing.assert_array_equal(ollivier_ricci(graph, method=method).edge_values, marked)


def test_running_out_of_arcs_grows_them(monkeypatch):
    monkeypatch.setattr(exact, "_ARCS_PER_NODE", 1)
    assert_exact(oracles.hubs(2), 0.5)


@pytest.mark.parametrize("method", ["exact", "sinkhorn", "jost-liu", "jaccard"])
def test_values_do_not_depend_on_the_threads(method):
    graph = oracles.hubs(3)
    one, *more = (ollivier_ricci(graph, method=method, threads=n).edge_values for n in (1, 2, 7))
    for values in more:
        np.testing.assert_array_equal(values, one)
