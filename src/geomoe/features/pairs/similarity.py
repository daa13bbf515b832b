"""Cosine similarity of nodes' features. It is not trained on edges, so it cannot memorise one."""

from collections.abc import Callable, Iterator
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

NUM_COSINES = 5

_NUM_COMPONENTS = 96
_CHUNK_SIZE = 1 << 14  # This also bounds the sample of rows that the SVD is fitted to.


@dataclass(frozen=True)
class FeatureSimilarity:
    """Nodes' features, scaled and then reduced by a truncated SVD, for comparing pairs of nodes.

    Attributes:
        scaling: The inverse document frequency of each word, or a standardiser for numbers.
        components: The projection, with a column for each component of the SVD.
        vectors: Each node's projected features, with a norm of 1 or 0.
        words: Each node's TF-IDF vector, with a norm of 1 or 0, if the features are word counts.
    """

    scaling: Array | Standardiser
    components: Array
    vectors: Array
    words: sparse.csr_array | None = None

    @classmethod
    @fixed_blas_threads()
    def from_word_counts(cls, blocks: list[Any]) -> Self:
        """Fit latent semantic analysis to blocks of columns that hold word counts."""
        matrices = [sparse.csr_array(block.astype(np.float32, copy=False)) for block in blocks]
        counts = sparse.hstack(matrices, "csr")
        frequency = np.bincount(counts.indices[counts.data != 0], minlength=counts.shape[1])
        idf = np.log((counts.shape[0] + 1) / (frequency + 1), dtype=np.float32)
        words = _tf_idf(counts, idf)
        components = _svd_components(words[:: words.shape[0] // _CHUNK_SIZE + 1])
        return cls(idf, components, normalize(words @ components), words)

    @classmethod
    @fixed_blas_threads()
    def from_numbers(cls, blocks: list[Any]) -> Self:
        """Fit PCA to blocks of numeric columns. Reading is in chunks, to suit memory maps."""

        def read(rows: slice) -> Array:
            return np.hstack([_dense(block[rows]) for block in blocks])

        num_nodes = blocks[0].shape[0]
        sample = read(slice(None, None, num_nodes // _CHUNK_SIZE + 1))
        standardise = Standardiser.fit(sample)
        components = _svd_components(standardise(sample))
        projected = [standardise(read(rows)) @ components for rows in _chunks(num_nodes)]
        return cls(standardise, components, normalize(np.concatenate(projected)))

    @fixed_blas_threads()
    def transform(self, rows: Any) -> Self:
        """Return the similarity of other rows of features, with the same scaling and projection."""
        if isinstance(self.scaling, Standardiser):
            return replace(self, vectors=normalize(self.scaling(_dense(rows)) @ self.components))
        words = _tf_idf(sparse.csr_array(rows), self.scaling)
        return replace(self, vectors=normalize(words @ self.components), words=words)

    def smoothed(self, graph: Graph) -> Array:
        """Return unit vectors along `X + 2 S X + 2 S^2 X`, where `S` is a GCN's propagation."""
        adjacency = adjacency_matrix(graph, None)
        sqrt_degrees = np.sqrt(graph.degrees + 1, dtype=np.float32)[:, None]

        def propagate(vectors: Array) -> Array:
            scaled = vectors / sqrt_degrees
            return np.asarray((adjacency @ scaled + scaled) / sqrt_degrees)

        return self.smoothed_by(propagate)

    def smoothed_by(self, propagate: Callable[[Array], Array]) -> Array:
        """Return `smoothed`, given the function that multiplies vectors by `S`."""
        total = propagated = self.vectors
        for _ in range(2):
            propagated = propagate(propagated)
            total = total + 2 * propagated
        unit_vectors: Array = normalize(total)
        return unit_vectors

    def cosines(self, smoothed: Array, first: Array, second: Array) -> Array:
        """Return five cosine similarities between each node of `first` and that of `second`.

        The first four compare raw with raw, raw with smoothed, smoothed with raw, and smoothed
        with smoothed vectors. The last compares the TF-IDF vectors, and is 0 without words.
        """
        out = np.zeros((len(first), NUM_COSINES), np.float32)
        for rows in _chunks(len(first)):
            u, v = first[rows], second[rows]
            left, right = (self.vectors[u], smoothed[u]), (self.vectors[v], smoothed[v])
            for column in range(4):
                out[rows, column] = np.einsum("ij,ij->i", left[column // 2], right[column % 2])
            if self.words is not None:
                out[rows, 4] = self.words[u].multiply(self.words[v]).sum(axis=1)
        return out


def _tf_idf(counts: sparse.csr_array, idf: Array) -> sparse.csr_array:
    entries = counts.data * idf[counts.indices], counts.indices, counts.indptr
    return sparse.csr_array(normalize(sparse.csr_array(entries, counts.shape), copy=False))


def _svd_components(rows: Any) -> Array:
    count = min(_NUM_COMPONENTS, *rows.shape)
    components: Array = randomized_svd(rows, count, n_iter=4, random_state=0)[2].T
    return components.astype(np.float32)


def _dense(matrix: Any) -> Any:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _chunks(num_rows: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK_SIZE) for start in range(0, num_rows, _CHUNK_SIZE))
