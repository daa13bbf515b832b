"""A node's place in the graph as numbers. Saved runs depend on the order of these columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geomoe._jit import Array, kernel
from geomoe._util.chunks import pieces
from geomoe.curvature.ollivier.overlap import common_neighbours
from geomoe.graph import Graph

_DAMPING, _PAGERANK_ROUNDS = 0.85, 40


def structural_features(graph: Graph, profile: NDArray[Any]) -> NDArray[np.float64]:
    """A node's log degree, a summary of its neighbours', and its curvature profile."""
    log_degree = np.log1p(graph.degrees)
    return np.column_stack([log_degree, graph.summarise_neighbours(log_degree), profile])


def centralities(graph: Graph, arc_weights: NDArray[Any] | None) -> NDArray[np.float64]:
    """PageRank, core number and clustering coefficient. PageRank alone follows the weights."""
    links = adjacency_matrix(graph, arc_weights)
    return np.column_stack([pagerank(links), core_numbers(graph), clustering(graph)])


def adjacency_matrix(graph: Graph, arc_weights: NDArray[Any] | None) -> sparse.csr_array:
    values = np.ones(len(graph.indices), np.float32) if arc_weights is None else arc_weights
    entries = values, graph.indices.view(np.int32), graph.indptr
    return sparse.csr_array(entries, shape=(graph.num_nodes,) * 2)


def pagerank(links: sparse.csr_array) -> NDArray[np.float64]:
    """Scaled to a mean near 1, so that it means the same in a graph of any size."""
    strengths, ranks = links.sum(axis=1), np.ones(links.shape[0], np.float32)
    spread = (_DAMPING / np.where(strengths > 0, strengths, 1)).astype(np.float32)
    for _ in range(_PAGERANK_ROUNDS):
        ranks = links @ (ranks * spread) + np.float32(1 - _DAMPING)
    # Rounded, or the order of the sums would tell apart nodes that are alike.
    return np.exp(np.log(ranks.astype(np.float64)).round(3))


def clustering(graph: Graph) -> NDArray[np.float64]:
    closed = np.zeros(graph.num_nodes)
    for edges in filter(len, pieces(graph.edges)):
        np.add.at(closed, edges.ravel(), common_neighbours(graph, edges).repeat(2))
    return closed / np.maximum(graph.degrees * (graph.degrees - 1.0), 1)


def core_numbers(graph: Graph) -> NDArray[np.int64]:
    cores, order = graph.degrees.copy(), np.argsort(graph.degrees, kind="stable")
    starts = cores[order].searchsorted(np.arange(cores.max() + 1))
    _peel(graph.indptr, graph.indices, cores, order, np.argsort(order), starts)
    return cores


@kernel
def _peel(
    indptr: Array, indices: Array, degrees: Array, order: Array, places: Array, starts: Array
) -> None:
    """Batagelj and Zaversnik (2003). ``order`` stays sorted by degree, each from its ``starts``."""
    for turn in range(len(order)):
        node = order[turn]
        for arc in range(indptr[node], indptr[node + 1]):
            other = indices[arc]
            if degrees[other] > degrees[node]:
                front = starts[degrees[other]]
                displaced = order[front]
                order[front], order[places[other]] = other, displaced
                places[displaced], places[other] = places[other], front
                starts[degrees[other]] += 1
                degrees[other] -= 1
