from itertools import combinations

import networkx as nx
import numpy as np
import pytest

from geomoe._jit.workers import Workers
from geomoe.curvature.ollivier import exact, neighbourhoods
from geomoe.graph import Graph
from tests import oracles


def as_graph(graph):
    return Graph.from_positions(np.array(graph.edges), np.arange(len(graph)))


def if_linked(graph, pairs, threads=1):
    pairs = np.array(pairs, np.int64).reshape(-1, 2)
    workers = Workers(threads, lambda _: None)
    values = exact.exact_if_linked(as_graph(graph), pairs, workers)
    assert workers.finished == len(pairs)
    return values


def by_adding_the_edge(graph, pair):
    linked = nx.Graph([*graph.edges, pair])
    return oracles.curvature(linked, [pair], 0)[0]


def assert_exact(graph, pairs):
    expected = [by_adding_the_edge(graph, pair) for pair in pairs]
    np.testing.assert_allclose(if_linked(graph, pairs), expected, rtol=0, atol=1e-12)


def wide(*degrees):
    """The first nodes have these degrees, over a sparse background. The last two are isolated."""
    rng, graph = np.random.default_rng(degrees), nx.empty_graph(max(degrees) + 20)
    rest = np.arange(len(degrees), len(graph) - 2)
    graph.add_edges_from(rng.choice(rest, 2, replace=False).tolist() for _ in range(40))
    for hub, size in enumerate(degrees):
        graph.add_edges_from((hub, end) for end in rng.choice(rest, size, replace=False).tolist())
    return graph


def test_every_pair_in_every_graph_of_up_to_five_nodes():
    for graph in nx.graph_atlas_g()[2:53]:
        assert_exact(graph, list(combinations(graph, 2)))


@pytest.mark.parametrize("kind", [kind for kind in oracles.GENERATORS if kind != "hubs"])
def test_random_pairs_within_and_between_components(kind):
    parts = [oracles.GENERATORS[kind](0), nx.gnp_random_graph(9, 0.4, seed=0), nx.empty_graph(3)]
    graph, rng = nx.disjoint_union_all(parts), np.random.default_rng(0)
    assert_exact(graph, [rng.choice(len(graph), 2, replace=False).tolist() for _ in range(15)])


@pytest.mark.parametrize(
    "degrees", [(62, 20), (63, 63), (64, 63), (65, 64), (127, 64), (128, 127), (129, 30)]
)
def test_degrees_around_the_width_of_a_mask(degrees):
    graph = wide(*degrees)
    busiest = max(nx.non_neighbors(graph, 0) - {1}, key=graph.degree)
    assert_exact(graph, [(0, 1), (0, busiest)])


def test_an_edge_keeps_its_ordinary_curvature():
    graph = oracles.hubs(0)
    ordinary = exact.exact(as_graph(graph), np.array(graph.edges), 0.0, Workers(1, lambda _: None))
    np.testing.assert_array_equal(if_linked(graph, list(graph.edges)), ordinary)


def test_no_pairs_and_no_edges():
    assert if_linked(nx.path_graph(3), []).shape == (0,)
    assert if_linked(nx.empty_graph(3), []).shape == (0,)
    np.testing.assert_array_equal(if_linked(nx.empty_graph(3), [(0, 1), (2, 0)]), [0, 0])


def test_order_repeats_and_threads_change_nothing():
    graph = wide(63, 64, 128)
    pairs = np.array(list(combinations(graph, 2)))
    values = if_linked(graph, pairs)
    mixed = if_linked(graph, np.vstack([pairs[::-1, ::-1], pairs]), threads=3)
    np.testing.assert_array_equal(mixed, np.concatenate([values[::-1], values]))


@pytest.mark.parametrize("remote_share", [0.1, 1000])
def test_the_ways_of_a_large_graph_give_the_same_values(remote_share, monkeypatch):
    graph = nx.powerlaw_cluster_graph(1500, 3, 0.3, seed=0)
    nx.add_star(graph, [0, *range(700, 1500)])
    pairs = [(owner, other) for owner in (0, 1, 5, 60, 400) for other in range(401, 1500)]
    plain = if_linked(graph, pairs)
    monkeypatch.setattr(neighbourhoods, "_MIN_NODES_OUT_OF_CACHE", 0)
    monkeypatch.setattr(neighbourhoods, "_REMOTE_SHARE", remote_share)
    monkeypatch.setattr(neighbourhoods, "_MIN_TABLE_WORDS", 1)
    monkeypatch.setattr(exact, "_ARCS_PER_NODE", 1)
    np.testing.assert_array_equal(if_linked(graph, pairs), plain)
