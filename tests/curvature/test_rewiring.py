"""SDRF and BORF add and remove the edges that their papers describe."""

import math

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import add_self_loops, from_networkx, is_undirected, to_networkx

from geomoe import InputError
from geomoe.curvature.rewiring import supporting_edges
from geomoe.graph import as_graph
from geomoe.transforms import BORF, SDRF
from tests import oracles


def edge_set(graph):
    graph = to_networkx(graph) if isinstance(graph, Data) else graph
    return set(map(frozenset, graph.edges))


@pytest.mark.parametrize("kind", ["sparse", "medium", "dense", "bipartite"])
def test_every_support_and_its_effect(kind):
    graph = oracles.GENERATORS[kind](0)
    for u, v in list(graph.edges)[::12]:
        expected = {}
        for pair in {frozenset([k, w]) for k in [u, *graph[u]] for w in [v, *graph[v]] if k != w}:
            if not graph.has_edge(*pair):
                graph.add_edge(*pair)
                expected[pair] = oracles.balanced_forman(graph, u, v)
                graph.remove_edge(*pair)
        pairs, values = supporting_edges(as_graph(graph), u, v)
        assert len(pairs) == len(expected)
        assert dict(zip(map(frozenset, pairs.tolist()), values, strict=True)) == pytest.approx(
            expected
        )


def test_sdrf_supports_the_bottleneck_and_removes_only_above_the_bound():
    graph = nx.barbell_graph(5, 0)
    (added,) = edge_set(SDRF(1, math.inf, None)(from_networkx(graph))) - edge_set(graph)
    assert min(added) < 5 <= max(added)
    assert added & {4, 5}  # A triangle helps more than a square.
    for bound, removed in [(1.3, 0), (1.2, 1)]:  # A clique's edges have 1.25.
        assert (
            len(edge_set(graph) - edge_set(SDRF(1, removal_bound=bound)(from_networkx(graph))))
            == removed
        )


def test_sdrf_draws_by_its_seed():
    data = from_networkx(nx.karate_club_graph())
    first, again, other = (edge_set(SDRF(5, tau=1, seed=seed)(data)) for seed in (0, 0, 1))
    assert first == again != other


def test_borf_joins_far_neighbours_of_the_bottleneck_and_thins_the_cliques():
    graph = nx.barbell_graph(5, 0)
    rewired = edge_set(BORF(1, add=1, remove=2)(from_networkx(graph)))
    (added,) = rewired - edge_set(graph)
    assert nx.shortest_path_length(graph, *added) == 3
    removed = [tuple(edge) for edge in edge_set(graph) - rewired]
    assert oracles.curvature(graph, removed, 0) == pytest.approx([0.75, 0.75])


@pytest.mark.parametrize("transform", [SDRF(20, removal_bound=None), BORF(5, 4, 0)], ids=repr)
def test_rewiring_widens_the_spectral_gap(transform):
    graph = nx.ring_of_cliques(4, 5)
    rewired = nx.Graph(map(tuple, edge_set(transform(from_networkx(graph)))))
    before, after = (nx.normalized_laplacian_spectrum(network)[1] for network in (graph, rewired))
    assert after > 2 * before


@pytest.mark.parametrize("transform", [SDRF(3), BORF()], ids=repr)
def test_attributes_follow_their_edges(transform):
    data = from_networkx(nx.barbell_graph(4, 1))
    data.edge_index = add_self_loops(data.edge_index)[0]
    data.edge_attr, data.edge_weight = data.edge_index.T + 1.0, torch.full([data.num_edges], 2.0)
    data.edge_code, data.x = np.ones(data.num_edges), torch.eye(9)
    before = data.edge_index.clone()
    out = transform(data)
    new = out.edge_added
    assert out.validate()
    assert is_undirected(out.edge_index)
    assert 0 < new.sum() < len(new) < data.num_edges + new.sum()
    assert torch.equal(out.edge_attr, (out.edge_index.T + 1.0) * ~new[:, None])
    assert torch.equal(out.edge_weight, 2.0 - new.float())
    assert out.edge_code.tolist() == (~new).tolist()
    assert (out.edge_index[0] == out.edge_index[1]).sum() == 9
    assert torch.equal(data.edge_index, before)


@pytest.mark.parametrize("transform", [SDRF(), BORF()], ids=repr)
def test_tiny_graphs_keep_their_nodes(transform):
    for graph in (nx.empty_graph(2), nx.path_graph(2), nx.complete_graph(3)):
        assert transform(from_networkx(graph)).num_nodes == len(graph)


def test_bad_arguments_are_named():
    for make, name in [
        (lambda: SDRF(tau=0), "tau"),
        (lambda: BORF(add=-1), "add"),
        (lambda: SDRF(removal_bound="high"), "removal_bound"),
    ]:
        with pytest.raises(InputError, match=name):
            make()
