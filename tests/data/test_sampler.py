import networkx as nx
import numpy as np
import pytest
import torch
from scipy import sparse

from geomoe.data import message_graphs
from geomoe.data.sampler import ALL_NEIGHBOURS, Sampler
from geomoe.graph import as_graph
from geomoe.nn.adjacency import Adjacency

NETWORK = nx.disjoint_union(nx.barabasi_albert_graph(60, 3, seed=0), nx.empty_graph(1))
nx.set_edge_attributes(NETWORK, {edge: 1 + sum(edge) % 7 for edge in NETWORK.edges}, "calls")
LOOPED = nx.to_numpy_array(NETWORK) + np.eye(61)
BATCH = np.array([60, 0, 17, 42])


def in_whole_graph(sample, weights):
    rows = len(sample.indptr) - 1
    block = sparse.csr_array((weights, sample.nodes[sample.columns], sample.indptr), (rows, 61))
    return block.toarray()


@pytest.fixture(params=[None, "calls"])
def weight(request):
    return request.param


@pytest.fixture
def sample(weight):
    graph = as_graph(NETWORK, weight=weight)
    sampler, rng = Sampler(graph, graph.arc_weights()), np.random.default_rng(0)
    return lambda *fanouts: sampler.sample(BATCH, fanouts, rng)


def test_taking_every_neighbour_is_a_breadth_first_search(sample, weight):
    dense = nx.to_numpy_array(NETWORK, weight=weight)
    looped = dense / dense[dense > 0].mean() + np.eye(61)
    drawn, degrees = sample(ALL_NEIGHBOURS, ALL_NEIGHBOURS), looped.sum(1)
    levels = [sorted(level) for level in np.split(drawn.nodes, drawn.num_within_hops[:-1])]
    assert levels == [sorted(level) for level in nx.bfs_layers(NETWORK, BATCH.tolist())][:3]
    expanded = drawn.nodes[: drawn.num_within_hops[1]]
    expected = looped / np.sqrt(np.outer(degrees, degrees)), looped / degrees[:, None]
    for weights, matrix in zip(drawn.weights, expected, strict=True):
        np.testing.assert_allclose(in_whole_graph(drawn, weights), matrix[expanded], rtol=1e-6)


def test_a_sample_holds_distinct_true_neighbours_up_to_the_fanout(sample):
    for _ in range(20):
        drawn = sample(4, 2)
        assert drawn.nodes[:4].tolist() == BATCH.tolist()
        assert len(set(drawn.nodes)) == len(drawn.nodes) == drawn.num_within_hops[-1]
        expanded = drawn.nodes[: drawn.num_within_hops[1]]
        is_sampled = in_whole_graph(drawn, np.ones(len(drawn.columns)))
        assert (is_sampled <= LOOPED[expanded]).all()
        most = np.where(np.arange(len(expanded)) < 4, 5, 3)
        np.testing.assert_array_equal(is_sampled.sum(1), np.minimum(LOOPED[expanded].sum(1), most))


@pytest.mark.parametrize("kind", ["symmetric", "mean"])
def test_weighted_chunks_match_the_whole_graph(kind, monkeypatch):
    monkeypatch.setattr(message_graphs, "_CHUNK_ENTRIES", 50)
    graph, x = as_graph(NETWORK, weight="calls"), torch.randn(61, 4)
    arcs = graph.arc_weights()
    whole = Adjacency.from_edge_index(torch.tensor(graph.edge_index()), 61, torch.tensor(arcs))
    chunks = message_graphs.ChunkedGraph(Sampler(graph, arcs), x)
    propagated = chunks.propagate(lambda rows, block: getattr(block, kind) @ rows, x, 0)
    torch.testing.assert_close(propagated, getattr(whole, kind) @ x)


def test_sampled_weights_are_unbiased(sample):
    draws = [sample(3) for _ in range(3000)]
    mean = np.mean([in_whole_graph(drawn, drawn.weights[0]) for drawn in draws], axis=0)
    exact = sample(ALL_NEIGHBOURS)
    np.testing.assert_allclose(mean, in_whole_graph(exact, exact.weights[0]), rtol=0.15)
