"""Spectral positional encodings, which give similar vectors to the nodes of one community."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geomoe._util.blas import fixed_blas_threads

POSITION_WIDTH = 32

_OVERSAMPLING, _ITERATIONS = 16, 8
_RANK_TOLERANCE = 1e-12  # A Gram eigenvalue below this fraction of the largest is rounding error.


def spectral_positions(adjacency: sparse.csr_array) -> NDArray[np.float32]:
    """Return a regularised spectral embedding of the nodes, with `POSITION_WIDTH` columns.

    The leading eigenvectors of the normalised adjacency are found by randomised subspace
    iteration, and weighted by their eigenvalues. The mean degree is added to every degree, so
    that small components do not take over the eigenvectors. Each node's row is then normalised,
    and the result is centred and scaled to a standard deviation of 1. A graph with too few nodes
    gets columns of zeros.
    """
    degrees = adjacency.sum(axis=1)
    scale = (np.maximum(degrees + degrees.mean(), 1e-9) ** -0.5).astype(np.float32)[:, None]

    def propagate(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        product: NDArray[np.float32] = scale * (adjacency @ (scale * vectors))
        return product

    shape = len(degrees), min(POSITION_WIDTH + _OVERSAMPLING, len(degrees))
    basis = np.random.default_rng(0).standard_normal(shape, np.float32)
    with fixed_blas_threads(1):  # The rounding of BLAS depends on its number of threads.
        for _ in range(_ITERATIONS):
            # The polynomial x^2 (1 + 2x) favours the positive end of the spectrum.
            basis = _orthonormalise(propagate(propagate(basis + 2 * propagate(basis))))
        eigenvalues, rotation = np.linalg.eigh(basis.T @ propagate(basis))
        positions = basis @ (rotation * eigenvalues)[:, ::-1][:, :POSITION_WIDTH]
    positions /= np.linalg.norm(positions, axis=1, keepdims=True) + 1e-9
    positions -= positions.mean(axis=0)
    padding = (0, 0), (0, POSITION_WIDTH - positions.shape[1])
    return np.pad(positions / (positions.std() + 1e-9), padding).astype(np.float32)


def _orthonormalise(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return an orthonormal basis of the columns' span, with zero columns for any lack of rank.

    It comes from the Gram matrix, because QR takes many times longer on so tall a matrix.
    """
    doubles = vectors.astype(np.float64)
    squares, rotation = np.linalg.eigh(doubles.T @ doubles)
    norms = np.sqrt(np.where(squares > _RANK_TOLERANCE * abs(squares[-1]), squares, np.inf))
    basis: NDArray[np.float32] = (doubles @ (rotation / norms)).astype(np.float32)
    return basis
