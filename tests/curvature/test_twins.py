from itertools import combinations

import networkx as nx
import numpy as np
import pytest

from geomoe.curvature import ollivier_ricci
from geomoe.curvature.ollivier import twins
from geomoe.graph import Graph
from tests import oracles
from tests.curvature import test_exact, test_if_linked


@pytest.fixture
def always_searching(monkeypatch):
    monkeypatch.setattr(twins, "_MAX_SEARCH_SHARE", np.inf)


def with_twins(seed):
    rng, graph = np.random.default_rng(seed), nx.gnm_random_graph(10, 14, seed=seed)
    for new in range(10, 22):
        old = int(rng.integers(new))
        graph.add_node(new)
        graph.add_edges_from((new, end) for end in [*graph[old], *[old] * rng.integers(2)])
    graph.add_nodes_from([22, 23])
    return graph


@pytest.mark.parametrize("seed", range(5))
def test_twins_are_those_that_comparing_sets_finds(seed):
    graph = with_twins(seed)
    wanted = [next(u for u in graph if {*graph[u]} - {v} == {*graph[v]} - {u}) for v in graph]
    assert len(set(wanted)) < 20
    assert twins.first_twins(test_if_linked.as_graph(graph)).tolist() == wanted


@pytest.mark.parametrize("seed", range(3))
def test_merged_edges_and_pairs_keep_their_values(seed, always_searching):
    graph = with_twins(seed)
    test_exact.assert_exact(graph, 0.3)
    test_if_linked.assert_exact(graph, list(combinations(range(22), 2)))


def test_weights_tell_twins_apart(always_searching):
    graph = oracles.with_numbers(nx.complete_graph(6))
    assert len(set(ollivier_ricci(graph, weight="calls").edge_values.round(9))) > 5


def test_a_clique_is_solved_once():
    edges = np.transpose(np.triu_indices(300, 1))
    assert len(twins.distinct_pairs(Graph.from_positions(edges, np.arange(300)), edges)[0]) == 1
    np.testing.assert_allclose(ollivier_ricci(edges, 0).edge_values, 298 / 299)


def test_hubs_that_share_their_leaves_are_solved_twice():
    leaves = 20_000
    edges = np.array([(0, 1), *((hub, 2 + leaf) for leaf in range(leaves) for hub in (0, 1))])
    graph = Graph.from_positions(edges, np.arange(leaves + 2))
    assert len(twins.distinct_pairs(graph, graph.edges)[0]) == 2
    # Along a spoke, all but the mass that the other hub shares moves by one hop.
    wanted = [leaves / (leaves + 1), *[1 / (leaves + 1)] * (2 * leaves)]
    np.testing.assert_allclose(ollivier_ricci(graph, 0).edge_values, wanted)
