"""Node features that come from the graph alone. Saved runs depend on the order of their columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geomoe._jit import Array, kernel
from geomoe._util.chunks import iter_chunks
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
    of_neighbours = graph.summarise_neighbours(log_degree)
    return np.column_stack([log_degree[: graph.num_nodes], of_neighbours, profile])


def centralities(graph: Graph, arc_weights: NDArray[Any] | None) -> NDArray[np.float64]:
    """Return columns of PageRank, core number and clustering. Only PageRank uses the weights."""
    ranks = _pagerank(adjacency_matrix(graph, arc_weights))
    return np.column_stack([ranks, _core_numbers(graph), _clustering_coefficients(graph)])


def adjacency_matrix(
    graph: Graph, arc_weights: NDArray[Any] | None, width: int | None = None
) -> sparse.csr_array:
    """Return the adjacency for SciPy. Any `arc_weights` are in the order of `graph.indices`."""
    values = np.ones(len(graph.indices), np.float32) if arc_weights is None else arc_weights
    entries = values, graph.indices.view(np.int32), graph.indptr
    return sparse.csr_array(entries, shape=(graph.num_nodes, width or graph.num_nodes))


def _pagerank(adjacency: sparse.csr_array) -> NDArray[np.float64]:
    """Return PageRank scaled to a mean near 1, so that graphs of any size are comparable."""
    strengths, ranks = adjacency.sum(axis=1), np.ones(adjacency.shape[0], np.float32)
    transition = (PAGERANK_DAMPING / np.where(strengths > 0, strengths, 1)).astype(np.float32)
    for _ in range(_PAGERANK_ITERATIONS):
        ranks = adjacency @ (ranks * transition) + np.float32(1 - PAGERANK_DAMPING)
    # Without rounding, the order of summation would give equivalent nodes different values.
    return np.exp(np.log(ranks.astype(np.float64)).round(3))


def _clustering_coefficients(graph: Graph) -> NDArray[np.float64]:
    closed_wedges = np.zeros(graph.num_nodes)  # Each triangle counts twice at each of its nodes.
    for edges in filter(len, iter_chunks(graph.edges)):
        np.add.at(closed_wedges, edges.ravel(), common_neighbours(graph, edges).repeat(2))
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
