"""Local distances in Ricci flow, and merged leaves, against plain versions solved by POT."""

import networkx as nx
import numpy as np
import ot
import pytest

from geomoe.curvature import flow, ollivier_ricci, ricci_flow
from geomoe.curvature.ollivier import local_distances
from tests import oracles


def with_lengths(graph, spread=1.0):
    rng = np.random.default_rng(0)
    for *_, attributes in graph.edges(data=True):
        attributes |= {"km": rng.lognormal(0, spread), "strength": rng.uniform(1, 3)}
    return graph


def local_curvature(graph, edges, idleness):
    """Follow the definition: paths of two edges at most, joined at the edge's ends."""
    one_edge = nx.to_numpy_array(graph, sorted(graph), weight="km", nonedge=np.inf)
    np.fill_diagonal(one_edge, 0)
    two_edges, values = np.array([(row[:, None] + one_edge).min(axis=0) for row in one_edge]), []
    for u, v in edges:
        distance = two_edges
        for end in (u, v):
            distance = np.minimum(distance, distance[:, [end]] + distance[end])
        measures = np.zeros((2, len(graph)))
        for measure, node in zip(measures, (u, v), strict=True):
            measure[list(graph[node])], measure[node] = (1 - idleness) / len(graph[node]), idleness
        excess = measures[0] - measures[1]
        cost = distance[np.ix_(excess > 0, excess < 0)]
        moved = ot.emd2(excess[excess > 0], -excess[excess < 0], cost) if cost.size else 0
        values.append(1 - moved / distance[u, v])
    return values


def first_round(graph, idleness=0.5, **options):
    return ricci_flow(graph, 0, lengths="km", base=1, idleness=idleness, **options).start


@pytest.mark.parametrize("idleness", [0.2, 0.5])
@pytest.mark.parametrize("kind", oracles.GENERATORS)
def test_local_distances_follow_their_definition(kind, idleness):
    graph = with_lengths(nx.convert_node_labels_to_integers(oracles.GENERATORS[kind](0)))
    result = first_round(graph, idleness, distances="local")
    expected = local_curvature(graph, result.edges, idleness)
    np.testing.assert_allclose(result.edge_values, expected, rtol=1e-9, atol=1e-10)


def test_local_distances_do_not_depend_on_threads_or_on_the_room_for_rows(monkeypatch):
    graph = with_lengths(nx.powerlaw_cluster_graph(300, 4, 0.3, seed=0))
    expected = first_round(graph, distances="local", threads=1).edge_values
    monkeypatch.setattr(local_distances, "_SPARE_ENTRIES", 0)
    assert np.array_equal(first_round(graph, distances="local", threads=3).edge_values, expected)


def test_with_equal_lengths_local_distances_are_exact():
    graph = with_lengths(nx.powerlaw_cluster_graph(300, 4, 0.3, seed=0), spread=0)
    found = first_round(graph, distances="local").edge_values
    np.testing.assert_allclose(found, ollivier_ricci(graph).edge_values, atol=1e-12)


@pytest.mark.parametrize("spread", [0.1, 1])
def test_the_greedy_plan_slightly_underestimates_curvature_between_hubs(spread):
    graph = nx.gnp_random_graph(600, 0.01, seed=0)
    graph.add_edges_from((node % 2, node) for node in range(2, 600))
    graph.add_edge(0, 1)
    result = first_round(with_lengths(graph, spread), distances="local")
    [hub_edge] = np.flatnonzero(result.edges.max(axis=1) == 1)
    shortfall = local_curvature(graph, [(0, 1)], 0.5)[0] - result.edge_values[hub_edge]
    assert 1e-6 < shortfall < 0.05


def test_only_a_large_component_gets_local_distances(monkeypatch):
    graph = with_lengths(nx.powerlaw_cluster_graph(100, 4, 0.3, seed=0))
    exact, local = (first_round(graph, distances=d).edge_values for d in ("exact", "local"))
    assert not np.allclose(exact, local)
    monkeypatch.setattr(flow, "MAX_EXACT_NODES", 100)
    assert np.array_equal(
        first_round(nx.disjoint_union(graph, graph)).edge_values[: len(exact)], exact
    )
    monkeypatch.setattr(flow, "MAX_EXACT_NODES", 99)
    assert np.array_equal(first_round(graph).edge_values, local)


@pytest.mark.parametrize("options", [{}, {"weight": "strength", "base": np.e}])
@pytest.mark.parametrize("idleness", [0, 0.02, 0.5, 0.9])
def test_merging_the_leaves_of_hubs_changes_no_value(idleness, options):
    graph = nx.disjoint_union(nx.powerlaw_cluster_graph(20, 2, 0.5, seed=0), nx.star_graph(12))
    graph.add_edges_from((hub, 100 * hub + 100 + leaf) for hub in (0, 1, 5) for leaf in range(10))
    result = ollivier_ricci(with_lengths(graph), idleness, lengths="km", **options)
    expected = oracles.general_curvature(graph, result.edges, idleness, "km", **options)
    np.testing.assert_allclose(result.edge_values, expected, rtol=1e-9, atol=1e-10)
    some = ollivier_ricci(graph, idleness, lengths="km", edges=result.edges[::7], **options)
    assert np.array_equal(some.edge_values, result.edge_values[::7])


def test_a_huge_star_has_the_closed_form():
    leaves = np.arange(1, 200_001)
    lengths = np.random.default_rng(0).uniform(1, 2, len(leaves))
    found = ollivier_ricci(np.c_[0 * leaves, leaves], 0, lengths=lengths).edge_values
    np.testing.assert_allclose(found, 1 - lengths.mean() / lengths, atol=1e-10)
