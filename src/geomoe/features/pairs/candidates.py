"""Candidate generation: the short list of nodes that each node might link to."""

from collections.abc import Iterator

import numpy as np
from sklearn.utils.extmath import randomized_svd

from geomoe._jit import Array, kernel
from geomoe._util.blas import fixed_blas_threads
from geomoe.graph import Graph

_MAX_LEAF_SIZE = 4096


def merge_candidates(
    graph: Graph, sources: Array, proposals: Array, by_degree: Array, num_popular: int
) -> Array:
    """Return a row of distinct candidates for each source, none of which is linked to it yet.

    A row starts with the source's valid `proposals`, in which -1 is a blank. It is filled up from
    `by_degree`, the nodes in order of falling degree, to a width that is `num_popular` greater.
    A row ends in -1 only if no eligible node is left.
    """
    sides = graph.node_sides
    out = np.full((len(sources), proposals.shape[1] + num_popular), -1, np.int32)
    for side in np.unique(sides[sources]):
        rows = np.flatnonzero(sides[sources] == side)
        popular = by_degree[(sides[by_degree] != side) | (side < 0)]
        excluded_in = np.full(graph.num_nodes, -1)
        _fill_rows(graph.indptr, graph.indices, sources, rows, proposals, popular, excluded_in, out)
    return out


@kernel
def _fill_rows(
    indptr: Array,
    indices: Array,
    sources: Array,
    rows: Array,
    proposals: Array,
    popular: Array,
    excluded_in: Array,
    out: Array,
) -> None:
    """Fill these `rows` of `out`. `excluded_in[node]` is the last row that cannot take the node."""
    width = proposals.shape[1]
    for index in range(len(rows)):
        row, filled = rows[index], 0
        excluded_in[sources[row]] = row
        for arc in range(indptr[sources[row]], indptr[sources[row] + 1]):
            excluded_in[indices[arc]] = row
        for column in range(width + len(popular)):
            node = proposals[row, column] if column < width else popular[column - width]
            if node >= 0 and excluded_in[node] != row:
                excluded_in[node], out[row, filled] = row, node
                filled += 1
                if filled == out.shape[1]:
                    break


@fixed_blas_threads()
def most_similar(vectors: Array, sides: Array, k: int) -> Array:
    """Return each node's `k` other nodes of greatest positive inner product, padded with -1.

    The best comes first, and nodes on the same side of a bipartite graph are left out. The result
    is exact up to 4,096 nodes. Beyond that, only a node's own leaf of a PCA tree is searched.
    """
    out = np.full((len(vectors), k), -1, np.int32)
    for leaf in _pca_tree_leaves(vectors, np.arange(len(vectors))):
        costs, leaf_sides = -vectors[leaf] @ vectors[leaf].T, sides[leaf]
        np.fill_diagonal(costs, 0)
        if (leaf_sides >= 0).any():
            costs[(leaf_sides[:, None] == leaf_sides) & (leaf_sides >= 0)] = 0
        best = costs.argpartition(min(k, len(leaf) - 1))[:, :k]
        best = np.take_along_axis(best, np.take_along_axis(costs, best, 1).argsort(), 1)
        is_similar = np.take_along_axis(costs, best, 1) < 0
        out[leaf, : best.shape[1]] = np.where(is_similar, leaf[best], -1)
    return out


def _pca_tree_leaves(vectors: Array, nodes: Array) -> Iterator[Array]:
    """Halve the nodes along their first principal component, until each part is small enough."""
    if len(nodes) <= _MAX_LEAF_SIZE:
        yield nodes
        return
    sample = vectors[nodes[:: len(nodes) // _MAX_LEAF_SIZE]]
    direction = randomized_svd(sample - sample.mean(axis=0), 1, random_state=0)[2][0]
    for half in np.array_split(nodes[np.argsort(vectors[nodes] @ direction)], 2):
        yield from _pca_tree_leaves(vectors, half)
