"""Spectral positional encodings, which give similar vectors to the nodes of one community.

Every step works on a span of nodes at a time, so that the machines of a job can divide it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from geomoe._util.array_store import compute_rows
from geomoe._util.blas import fixed_blas_threads
from geomoe._util.chunks import node_spans
from geomoe._util.ranks import on_main_process
from geomoe.data.message_graphs import adjacency_tensor
from geomoe.graph import Graph

Vectors = NDArray[np.float32]
RowFunction = Callable[[slice], NDArray[Any]]

POSITION_WIDTH = 32

_OVERSAMPLING, _ITERATIONS = 16, 8
_RANK_TOLERANCE = 1e-12  # A Gram eigenvalue below this fraction of the largest is rounding error.


def spectral_positions(graph: Graph, arc_weights: NDArray[Any] | None = None) -> Vectors:
    """Return a regularised spectral embedding of the nodes, with `POSITION_WIDTH` columns.

    The leading eigenvectors of the normalised adjacency are found by randomised subspace
    iteration, and weighted by their eigenvalues. The mean degree is added to every degree, so
    that small components do not take over the eigenvectors. Each node's row is then normalised,
    and the result is centred and scaled to a standard deviation of 1. A graph with too few nodes
    gets columns of zeros.
    """
    with fixed_blas_threads(1):  # The rounding of BLAS depends on its number of threads.
        iteration = _SubspaceIteration(graph, arc_weights)
        return iteration.standardised(iteration.weighted_eigenvectors())


class _SubspaceIteration:
    """Multiplies vectors by the normalised adjacency `S A S`, where `S` is the diagonal `scale`."""

    def __init__(self, graph: Graph, arc_weights: NDArray[Any] | None) -> None:
        self.adjacency, self.spans = adjacency_tensor(graph, arc_weights), node_spans(graph.indptr)
        degrees = self.adjacency.pattern.sum(self.adjacency.values).numpy()
        self.scale = (np.maximum(degrees + degrees.mean(), 1e-9) ** -0.5)[:, None]

    def weighted_eigenvectors(self) -> Vectors:
        """Return the leading eigenvectors times their eigenvalues, with rows of length 1."""
        width = min(POSITION_WIDTH + _OVERSAMPLING, len(self.scale))

        def random_rows(rows: slice) -> Vectors:
            shape = rows.stop - rows.start, width
            return np.random.default_rng(rows.start).standard_normal(shape, np.float32)

        basis = self._all_rows(random_rows)
        for _ in range(_ITERATIONS):
            basis = self._orthonormalised(self._filtered(basis))
        product = self._times(basis.__getitem__)
        projected = self._sum(lambda rows: basis[rows].T @ product(rows))
        eigenvalues, rotation = _eigh(projected)
        weights = (rotation * eigenvalues)[:, ::-1][:, :POSITION_WIDTH]

        def unit_rows(rows: slice) -> Vectors:
            vectors: Vectors = basis[rows] @ weights
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
            return vectors

        return self._all_rows(unit_rows)

    def standardised(self, vectors: Vectors) -> Vectors:
        """Centre the columns, scale them together, and pad them to `POSITION_WIDTH`."""
        sums = self._sum(lambda rows: vectors[rows].sum(axis=0, dtype=np.float64))
        mean, padding = sums / len(vectors), ((0, 0), (0, POSITION_WIDTH - vectors.shape[1]))
        squares = self._sum(lambda rows: np.square(vectors[rows] - mean).sum())
        deviation = np.sqrt(squares / vectors.size) + 1e-9
        return self._all_rows(
            lambda rows: np.pad((vectors[rows] - mean) / deviation, padding).astype(np.float32)
        )

    def _filtered(self, basis: Vectors) -> Vectors:
        """Apply the polynomial x^2 (1 + 2x), which favours the positive end of the spectrum."""
        product = self._times(basis.__getitem__)
        result = self._times(lambda rows: basis[rows] + 2 * product(rows))
        return self._all_rows(self._times(result))

    def _orthonormalised(self, vectors: Vectors) -> Vectors:
        """Return an orthonormal basis of the columns' span, with zero columns for any lack of rank.

        It comes from the Gram matrix, because QR takes many times longer on so tall a matrix.
        """

        def gram(rows: slice) -> NDArray[np.float64]:
            doubles = vectors[rows].astype(np.float64)
            return doubles.T @ doubles

        squares, rotation = _eigh(self._sum(gram))
        norms = np.sqrt(np.where(squares > _RANK_TOLERANCE * abs(squares[-1]), squares, np.inf))
        return self._all_rows(lambda rows: (vectors[rows] @ (rotation / norms)).astype(np.float32))

    def _times(self, rows_of: RowFunction) -> RowFunction:
        """Return a function for any rows of `S A S V`, given such a function for `V`."""
        sent = torch.from_numpy(self._all_rows(lambda rows: self.scale[rows] * rows_of(rows)))
        return lambda rows: self.scale[rows] * (self.adjacency.row_range(rows) @ sent).numpy()

    def _all_rows(self, rows_of: RowFunction) -> Vectors:
        return compute_rows(lambda rows: [rows_of(rows)], self.spans)[0]

    def _sum(self, term_of: RowFunction) -> NDArray[Any]:
        """Add up a term for each span, in an order that does not depend on the machines."""
        numbers = [slice(index, index + 1) for index in range(len(self.spans))]
        [terms] = compute_rows(lambda number: [term_of(self.spans[number.start])[None]], numbers)
        return np.asarray(terms.sum(axis=0))


def _eigh(matrix: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Decompose on one machine for all, since another might choose other signs."""
    return on_main_process(lambda: np.linalg.eigh(matrix))
