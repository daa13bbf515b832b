"""Modularity, and the moves that raise it. A labelling numbers each node's community from 0."""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe.graph import Graph

_LEAST_GAIN = 1e-12


class Links(NamedTuple):
    """Weighted edges in CSR form, between nodes or whole communities. Each is there both ways."""

    indptr: Array
    indices: Array
    weights: Array
    volumes: Array  # Per node: the weight at it, that of edges inside it included. They add to 1.


def links_of(graph: Graph) -> Links:
    weights = np.ones(graph.num_edges) if graph.weights is None else graph.weights
    weights = graph.per_arc(weights / weights.max())
    weights /= weights.sum()
    volumes = np.bincount(graph.edge_index()[0], weights, graph.num_nodes)
    return Links(graph.indptr, graph.indices, weights, volumes)


def modularity(links: Links, labels: Array) -> float:
    is_inside = np.repeat(labels, np.diff(links.indptr)) == labels[links.indices]
    return float(links.weights[is_inside].sum() - (np.bincount(labels, links.volumes) ** 2).sum())


def count_of(labels: Array) -> int:
    return int(labels.max()) + 1


def renumbered(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1]


def along_merges(links: Links, pairs: Array) -> tuple[Array, Array]:
    """Joins the pairs in turn. After each: the modularity, and the number of pieces."""
    nodes, scores = len(links.volumes), np.empty(len(pairs))
    counts, sizes = np.empty(len(pairs), np.int64), np.ones(nodes, np.int64)
    piece, ring = np.arange(nodes), np.arange(nodes)
    _join_in_turn(links, pairs, piece, ring, sizes, links.volumes.copy(), scores, counts)
    return scores - (links.volumes**2).sum(), counts


@kernel
def _join_in_turn(
    links: Links,
    pairs: Array,
    piece: Array,
    ring: Array,
    sizes: Array,
    volumes: Array,
    scores: Array,
    counts: Array,
) -> None:
    """``ring`` leads from each node to another of its piece. The smaller piece is renamed."""
    score, count = 0.0, len(piece)
    for turn in range(len(pairs)):
        small, large = piece[pairs[turn, 0]], piece[pairs[turn, 1]]
        if small != large:
            small, large = (small, large) if sizes[small] < sizes[large] else (large, small)
            node = small
            for _ in range(sizes[small]):
                for arc in range(links.indptr[node], links.indptr[node + 1]):
                    score += 2 * links.weights[arc] * (piece[links.indices[arc]] == large)
                node = ring[node]
            for _ in range(sizes[small]):
                piece[node], node = large, ring[node]
            score -= 2 * volumes[small] * volumes[large]
            ring[small], ring[large] = ring[large], ring[small]
            sizes[large] += sizes[small]
            volumes[large] += volumes[small]
            count -= 1
        scores[turn], counts[turn] = score, count


def tidied(links: Links, labels: Array, fewest: int) -> Array:
    """Moves single nodes, and then whole communities, for as long as that raises the modularity."""
    while True:
        labels = _moved(links, labels, fewest)
        joined = _moved(_between(links, labels), np.arange(count_of(labels)), fewest)
        if count_of(joined) == count_of(labels):
            return labels
        labels = joined[labels]


def merged_down(links: Links, labels: Array, count: int) -> Array:
    """Joins the linked communities whose union costs least, until ``count`` are left."""
    links, groups = _between(links, labels), np.arange(count_of(labels))
    for left in range(count_of(labels), count, -1):
        tails = np.repeat(np.arange(left), np.diff(links.indptr))
        best = np.argmax(links.weights - links.volumes[tails] * links.volumes[links.indices])
        joined = renumbered(
            np.where(np.arange(left) == tails[best], links.indices[best], range(left))
        )
        links, groups = _between(links, joined), joined[groups]
    return groups[labels]


def _between(links: Links, labels: Array) -> Links:
    from scipy.sparse import csr_array

    tails, heads = np.repeat(labels, np.diff(links.indptr)), labels[links.indices]
    kept, count = tails != heads, count_of(labels)
    matrix = csr_array((links.weights[kept], (tails[kept], heads[kept])), (count, count))
    indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
    return Links(indptr, indices, matrix.data, np.bincount(labels, links.volumes))


def _moved(links: Links, labels: Array, fewest: int) -> Array:
    labels, sizes = labels.copy(), np.bincount(labels)
    volumes = np.bincount(labels, links.volumes)
    _move_nodes(links, labels, sizes, volumes, np.zeros(len(sizes)), len(sizes) - fewest)
    return renumbered(labels)


@kernel
def _move_nodes(
    links: Links, labels: Array, sizes: Array, volumes: Array, ties: Array, spare: int
) -> None:
    """At most ``spare`` communities may be emptied."""
    has_moved = True
    while has_moved:
        has_moved = False
        for node in range(len(labels)):
            own = labels[node]
            if sizes[own] == 1 and spare <= 0:
                continue
            volumes[own] -= links.volumes[node]
            labels[node] = best = _best_community(links, labels, volumes, ties, node)
            volumes[best] += links.volumes[node]
            sizes[own] -= 1
            sizes[best] += 1
            spare -= sizes[own] == 0
            has_moved |= best != own


@subroutine
def _best_community(links: Links, labels: Array, volumes: Array, ties: Array, node: int) -> int:
    for arc in range(links.indptr[node], links.indptr[node + 1]):
        ties[labels[links.indices[arc]]] += links.weights[arc]
    best: int = labels[node]
    best_gain = ties[best] - volumes[best] * links.volumes[node] + _LEAST_GAIN
    for arc in range(links.indptr[node], links.indptr[node + 1]):
        label = labels[links.indices[arc]]
        if ties[label] - volumes[label] * links.volumes[node] > best_gain:
            best, best_gain = label, ties[label] - volumes[label] * links.volumes[node]
    for arc in range(links.indptr[node], links.indptr[node + 1]):
        ties[labels[links.indices[arc]]] = 0.0
    return best
