"""Where each node lies in its graph, so that nodes of one community get like numbers."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geomoe._util.blas import fixed_blas_threads

POSITION_WIDTH = 32

_SPARE, _ROUNDS = 16, 8
_LEAST_SQUARE = 1e-12  # Of the largest. A direction below it is rounding error.


def spectral_positions(links: sparse.csr_array) -> NDArray[np.float32]:
    """Directions in the leading eigenvectors of the normalised adjacency, by subspace iteration.

    Adding the mean degree to each keeps small components from taking the eigenvectors.
    """
    degrees = links.sum(axis=1)
    scale = (np.maximum(degrees + degrees.mean(), 1e-9) ** -0.5).astype(np.float32)[:, None]

    def step(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        stepped: NDArray[np.float32] = scale * (links @ (scale * vectors))
        return stepped

    shape = len(degrees), min(POSITION_WIDTH + _SPARE, len(degrees))
    basis = np.random.default_rng(0).standard_normal(shape, np.float32)
    with fixed_blas_threads(1):  # Its rounding depends on the number of threads.
        for _ in range(_ROUNDS):  # A polynomial that favours the positive end of the spectrum.
            basis = _orthonormal(step(step(basis + 2 * step(basis))))
        values, rotation = np.linalg.eigh(basis.T @ step(basis))
        found = basis @ (rotation * values)[:, ::-1][:, :POSITION_WIDTH]
    found /= np.linalg.norm(found, axis=1, keepdims=True) + 1e-9
    found -= found.mean(axis=0)
    padding = (0, 0), (0, POSITION_WIDTH - found.shape[1])
    return np.pad(found / (found.std() + 1e-9), padding).astype(np.float32)


def _orthonormal(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """A basis of their span, padded with zeros. On so tall a matrix, QR takes many times longer."""
    precise = vectors.astype(np.float64)
    squares, rotation = np.linalg.eigh(precise.T @ precise)
    lengths = np.sqrt(np.where(squares > _LEAST_SQUARE * abs(squares[-1]), squares, np.inf))
    basis: NDArray[np.float32] = (precise @ (rotation / lengths)).astype(np.float32)
    return basis
