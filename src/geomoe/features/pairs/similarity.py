"""How alike two nodes' features are. Nothing here is learned, so it cannot memorise an edge."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from geomoe._jit import Array
from geomoe._util.blas import fixed_blas_threads
from geomoe.features.scaling import Standardiser
from geomoe.features.structure import adjacency_matrix
from geomoe.graph import Graph

_WIDTH = 96
_ROWS_AT_ONCE = 1 << 14
_LARGEST_GROUP = 4096


@dataclass(frozen=True)
class FeatureSimilarity:
    """``vectors`` and, for words, the ``words`` themselves have rows of length 1 or 0.

    Rows become vectors by their ``scaling``, which for words is each one's rarity, and then
    their ``directions``.
    """

    scaling: Array | Standardiser
    directions: Array
    vectors: Array
    words: sparse.csr_array | None = None

    @classmethod
    @fixed_blas_threads()
    def of_words(cls, blocks: list[Any]) -> Self:
        """A word weighs more the rarer it is."""
        matrices = [sparse.csr_array(own.astype(np.float32, copy=False)) for own in blocks]
        counts = sparse.hstack(matrices, "csr")
        holders = np.bincount(counts.indices[counts.data != 0], minlength=counts.shape[1])
        rarity = np.log((counts.shape[0] + 1) / (holders + 1), dtype=np.float32)
        words = _weighted(counts, rarity)
        directions = _main_directions(words[:: words.shape[0] // _ROWS_AT_ONCE + 1])
        return cls(rarity, directions, normalize(words @ directions), words)

    @classmethod
    @fixed_blas_threads()
    def of_numbers(cls, blocks: list[Any]) -> Self:
        """The blocks are read in pieces, so one may be memory-mapped."""

        def rows(nodes: slice) -> Array:
            read = (block[nodes] for block in blocks)
            return np.hstack([own.toarray() if sparse.issparse(own) else own for own in read])

        nodes = blocks[0].shape[0]
        sample = rows(slice(None, None, nodes // _ROWS_AT_ONCE + 1))
        standard = Standardiser.fit(sample)
        directions = _main_directions(standard(sample))
        pieces = [standard(rows(piece)) @ directions for piece in _pieces(nodes)]
        return cls(standard, directions, normalize(np.concatenate(pieces)))

    @fixed_blas_threads()
    def of_other(self, rows: Any) -> Self:
        """Of other rows of the same columns."""
        if isinstance(self.scaling, Standardiser):
            scaled = self.scaling(rows.toarray() if sparse.issparse(rows) else rows)
            return replace(self, vectors=normalize(scaled @ self.directions))
        words = _weighted(sparse.csr_array(rows), self.scaling)
        return replace(self, vectors=normalize(words @ self.directions), words=words)

    def smoothed(self, graph: Graph) -> Array:
        """Each node's vector, averaged over walks of up to two steps."""
        links, root = adjacency_matrix(graph, None), np.sqrt(graph.degrees + 1, dtype=np.float32)
        total = latest = self.vectors
        for _ in range(2):
            latest = latest / root[:, None]
            latest = (links @ latest + latest) / root[:, None]
            total = total + 2 * latest
        found: Array = normalize(total)
        return found

    def cosines(self, smoothed: Array, first: Array, second: Array) -> Array:
        """Of each end's own or smoothed vector with the other's, and last of their words."""
        found = np.zeros((len(first), 5), np.float32)
        for piece in _pieces(len(first)):
            ours, theirs = ((self.vectors[e[piece]], smoothed[e[piece]]) for e in (first, second))
            for place in range(4):
                found[piece, place] = np.einsum("ij,ij->i", ours[place // 2], theirs[place % 2])
            if (words := self.words) is not None:
                found[piece, 4] = words[first[piece]].multiply(words[second[piece]]).sum(axis=1)
        return found


@fixed_blas_threads()
def nearest(vectors: Array, sides: Array, count: int) -> Array:
    """For each node the most alike, best first, or -1. They are exact up to 4,096 nodes."""
    found = np.full((len(vectors), count), -1, np.int32)
    for group in _groups(vectors, np.arange(len(vectors))):
        gaps, own = -vectors[group] @ vectors[group].T, sides[group]
        np.fill_diagonal(gaps, 0)
        if (own >= 0).any():
            gaps[(own[:, None] == own) & (own >= 0)] = 0
        best = gaps.argpartition(min(count, len(group) - 1))[:, :count]
        best = np.take_along_axis(best, np.take_along_axis(gaps, best, 1).argsort(), 1)
        is_alike = np.take_along_axis(gaps, best, 1) < 0
        found[group, : best.shape[1]] = np.where(is_alike, group[best], -1)
    return found


def _groups(vectors: Array, nodes: Array) -> Iterator[Array]:
    """Halves the nodes along their main direction, until each part is small."""
    if len(nodes) <= _LARGEST_GROUP:
        yield nodes
        return
    sample = vectors[nodes[:: len(nodes) // _LARGEST_GROUP]]
    direction = randomized_svd(sample - sample.mean(axis=0), 1, random_state=0)[2][0]
    for half in np.array_split(nodes[np.argsort(vectors[nodes] @ direction)], 2):
        yield from _groups(vectors, half)


def _weighted(counts: sparse.csr_array, rarity: Array) -> sparse.csr_array:
    entries = counts.data * rarity[counts.indices], counts.indices, counts.indptr
    return sparse.csr_array(normalize(sparse.csr_array(entries, counts.shape), copy=False))


def _main_directions(rows: Any) -> Array:
    count = min(_WIDTH, *rows.shape)
    directions: Array = randomized_svd(rows, count, n_iter=4, random_state=0)[2].T
    return directions.astype(np.float32)


def _pieces(rows: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, rows, _ROWS_AT_ONCE))
