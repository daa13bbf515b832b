"""Building a simple graph from each kind of input."""

import networkx as nx
import numpy as np
import pytest
import torch
from scipy import sparse
from torch_geometric.data import Data

from geomoe._util.errors import InputError
from geomoe.graph import Graph, as_graph


def test_every_kind_of_input_gives_the_same_graph(caplog):
    graph = nx.gnp_random_graph(30, 0.2, seed=0)
    edges, matrix = np.array(graph.edges), nx.to_scipy_sparse_array(graph, format="csr")
    data = Data(edge_index=torch.tensor(np.vstack([edges, edges[:, ::-1]]).T), num_nodes=30)
    for source in (graph, edges, edges.astype(np.uint8), list(graph.edges), matrix, data):
        converted = as_graph(source)
        np.testing.assert_array_equal(converted.indptr, matrix.indptr)
        np.testing.assert_array_equal(converted.indices, matrix.indices)
    assert not caplog.messages


def test_loops_repeats_and_both_directions_are_counted(caplog):
    graph = as_graph([(2, 1), (0, 0), (0, 1), (2, 1), (1, 0), (3, 3), (2, 1)])
    assert graph.edges.tolist() == [[2, 1], [0, 1]]
    assert graph.degrees.tolist() == [1, 2, 1, 0]
    assert caplog.messages == [
        "Made the graph simple and undirected: dropped 2 self-loops, dropped 2 repeated edges, "
        "merged the two directions of 1 edge."
    ]


@pytest.mark.parametrize("edges", [[(0, 1), (1, 0), (1, 2)], [(0, 1)]])
def test_a_directed_graph_is_made_undirected(edges, caplog):
    assert as_graph(nx.DiGraph(edges)).num_edges == len(nx.Graph(edges).edges)
    assert "added the reverse of 1 one-way edge" in caplog.text


def test_node_numbers_keep_their_gaps_and_huge_ones_are_names():
    assert as_graph([(0, 3)]).ids.tolist() == [0, 1, 2, 3]
    named = as_graph(np.array([[10**15, -4], [7, -4]]))
    assert named.ids[named.edges].tolist() == [[10**15, -4], [7, -4]]
    assert named.num_nodes == 3


def test_a_stored_zero_is_no_edge():
    assert as_graph(sparse.coo_array(([0, 0, 1, 1], ([0, 1, 1, 2], [1, 0, 2, 1])))).num_edges == 1


def test_the_shortest_of_repeated_lengths_counts(caplog):
    assert as_graph([(0, 1), (1, 2), (1, 0)], [5, 1, 2]).lengths.tolist() == [2, 1]
    assert "shortest" in caplog.text


@pytest.mark.parametrize("arcs_at_once", [7, 1000])
def test_summaries_match_numpy(arcs_at_once, monkeypatch):
    monkeypatch.setattr("geomoe.graph.summaries._ARCS_AT_ONCE", arcs_at_once)
    graph = as_graph(nx.gnp_random_graph(30, 0.06, seed=1))
    values = np.random.default_rng(0).normal(size=30)
    edge_values = values[graph.edges].sum(axis=1)
    for actual, per_arc in [
        (graph.summarise_neighbours(values), values[graph.indices]),
        (graph.summarise_edges(edge_values), values[graph.edge_index()].sum(axis=0)),
    ]:
        rows = np.split(per_arc, graph.indptr[1:-1])
        expected = [[r.mean(), r.min(), r.max(), r.std()] if len(r) else [0] * 4 for r in rows]
        np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.zeros((3, 5), int), "shape"),
        ([(0, 1, 2)], "pair"),
        ([("a", None)], "missing"),
        (np.array([[0, np.nan]]), "missing"),
        (sparse.csr_array((2, 3)), "square"),
        (Data(edge_index=torch.tensor([[0], [5]]), num_nodes=2), "outside"),
        (Data(edge_index=torch.tensor([[0, 1], [0, 2], [0, 3]]), num_nodes=4), "shape"),
        (3, "int"),
    ],
)
def test_what_is_no_graph_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        as_graph(source)


@pytest.mark.parametrize("seed", range(20))
def test_each_edge_stays_as_first_listed_with_its_shortest_length(seed):
    rng = np.random.default_rng(seed)
    pairs = rng.integers(8, size=(40, 2))
    if seed % 2:  # Sorted and both ways, as PyG keeps them.
        pairs = np.unique(np.vstack([pairs, pairs[:, ::-1]]), axis=0)
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    lengths, first, shortest = 1 + rng.random(len(pairs)), {}, {}
    for pair, length in zip(pairs.tolist(), lengths, strict=True):
        if len(ends := frozenset(pair)) == 2:
            first.setdefault(ends, pair)
            shortest[ends] = min(length, shortest.get(ends, np.inf))
    plain, weighted = (
        Graph.from_positions(pairs, np.arange(8), argument, mirrored=True)
        for argument in (None, lengths)
    )
    assert plain.edges.tolist() == weighted.edges.tolist() == [*first.values()]
    assert weighted.lengths.tolist() == [*shortest.values()]


def test_two_long_rows_are_an_edge_index():
    edge_index = np.array([[0, 1, 2, 3], [1, 2, 3, 4]])
    np.testing.assert_array_equal(as_graph(edge_index).edges, edge_index.T)
