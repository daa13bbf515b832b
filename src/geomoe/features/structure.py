"""Node features that come from the graph alone. Saved runs depend on the order of their columns."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geomoe._jit import Array, kernel
from geomoe._util.array_store import compute_rows
from geomoe._util.chunks import chunk_slices, node_spans
from geomoe._util.ranks import all_reduce, own_share
from geomoe.curvature.ollivier.overlap import common_neighbours
from geomoe.graph import Graph

PAGERANK_DAMPING, _PAGERANK_ITERATIONS = 0.85, 40


def structural_features(
    graph: Graph, profile: NDArray[Any], degrees: NDArray[Any] | None = None
) -> NDArray[np.float64]:
    """Return each node's local degree profile, followed by its row of the curvature `profile`.

    The degree profile is the node's log degree, and the mean, minimum, maximum and standard
    deviation of its neighbours' log degrees. If `graph` has only some nodes' rows of a larger
    adjacency matrix, `degrees` has the degree of each of its columns, with those nodes first.
    """
    log_degree = np.log1p(graph.degrees if degrees is None else degrees)

    def compute(nodes: slice) -> list[NDArray[np.float64]]:
        of_neighbours = graph.summarise_neighbours(log_degree, nodes)
        return [np.column_stack([log_degree[nodes], of_neighbours, profile[nodes]])]

    return compute_rows(compute, node_spans(graph.indptr))[0]


def centralities(graph: Graph, arc_weights: NDArray[Any] | None) -> NDArray[np.float64]:
    """Return columns of PageRank, core number and clustering. Only PageRank uses the weights."""
    ranks = _pagerank(graph, arc_weights)
    return np.column_stack([ranks, _core_numbers(graph), _clustering_coefficients(graph)])


def adjacency_matrix(
    graph: Graph,
    arc_weights: NDArray[Any] | None,
    width: int | None = None,
    rows: slice | None = None,
) -> sparse.csr_array:
    """Return the adjacency, or a span of its rows, for SciPy.

    Any `arc_weights` are in the order of `graph.indices`.
    """
    indptr = graph.indptr if rows is None else graph.indptr[rows.start : rows.stop + 1]
    arcs = slice(indptr[0], indptr[-1])
    indices = graph.indices[arcs].view(np.int32)
    values = np.ones(len(indices), np.float32) if arc_weights is None else arc_weights[arcs]
    # With offsets of 64 bits, SciPy would copy the indices to that type.
    entries = values, indices, (indptr - indptr[0]).astype(np.int32)
    return sparse.csr_array(entries, shape=(len(indptr) - 1, width or graph.num_nodes))


def _pagerank(graph: Graph, arc_weights: NDArray[Any] | None) -> NDArray[np.float64]:
    """Return PageRank scaled to a mean near 1, so that graphs of any size are comparable."""
    spans = node_spans(graph.indptr)
    rows_of = lru_cache(1)(lambda *ends: adjacency_matrix(graph, arc_weights, rows=slice(*ends)))

    def multiply(vector: NDArray[np.float32]) -> NDArray[np.float32]:
        return compute_rows(lambda rows: [rows_of(rows.start, rows.stop) @ vector], spans)[0]

    ranks = np.ones(graph.num_nodes, np.float32)
    strengths = multiply(ranks)
    transition = (PAGERANK_DAMPING / np.where(strengths > 0, strengths, 1)).astype(np.float32)
    for _ in range(_PAGERANK_ITERATIONS):
        ranks = multiply(ranks * transition) + np.float32(1 - PAGERANK_DAMPING)
    # Without rounding, the order of summation would give equivalent nodes different values.
    return np.exp(np.log(ranks.astype(np.float64)).round(3))


def _clustering_coefficients(graph: Graph) -> NDArray[np.float64]:
    closed_wedges = np.zeros(graph.num_nodes)  # Each triangle counts twice at each of its nodes.
    for rows in own_share(chunk_slices(graph.num_edges)):
        if len(edges := graph.edges[rows]):
            np.add.at(closed_wedges, edges.ravel(), common_neighbours(graph, edges).repeat(2))
    all_reduce(closed_wedges)
    return closed_wedges / np.maximum(graph.degrees * (graph.degrees - 1.0), 1)


def _core_numbers(graph: Graph) -> NDArray[np.int64]:
    cores, order = graph.degrees.copy(), np.argsort(graph.degrees, kind="stable")
    bin_starts = cores[order].searchsorted(np.arange(cores.max() + 1))
    _peel(graph.indptr, graph.indices, cores, order, np.argsort(order), bin_starts)
    return cores


@kernel
def _peel(
    indptr: Array, indices: Array, degrees: Array, order: Array, positions: Array, bin_starts: Array
) -> None:
    """Turn `degrees` into core numbers in place, by Batagelj and Zaversnik's algorithm (2003).

    `order` holds the nodes sorted by current degree, and `positions` is its inverse. The nodes of
    degree `d` start at `order[bin_starts[d]]`.
    """
    for index in range(len(order)):
        node = order[index]
        for arc in range(indptr[node], indptr[node + 1]):
            neighbour = indices[arc]
            if degrees[neighbour] > degrees[node]:
                # Swap the neighbour to the front of its bin, and move the bin's boundary past it.
                front = bin_starts[degrees[neighbour]]
                displaced = order[front]
                order[front], order[positions[neighbour]] = neighbour, displaced
                positions[displaced], positions[neighbour] = positions[neighbour], front
                bin_starts[degrees[neighbour]] += 1
                degrees[neighbour] -= 1
