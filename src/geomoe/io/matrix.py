"""Matrices of features, from files or from memory. No pickle is ever loaded."""

import os
from typing import Any

import numpy as np
from scipy import sparse

from geomoe._util.errors import InputError
from geomoe.io.formats.opening import existing, read_as


def read_matrix(source: Any, rows: int) -> Any:
    """An array, memory-mapped from a ``.npy`` file, or a CSR array from a sparse ``.npz``."""
    origin = "`features=`"
    if isinstance(source, str | os.PathLike):
        path = existing(source)
        origin = str(path)
        if path.suffix.lower() == ".npz":
            with read_as("a matrix from scipy.sparse.save_npz", path):
                source = sparse.load_npz(path)
                if hasattr(source, "check_format"):
                    source.check_format()
        else:
            with read_as("a whole .npy file of numbers", path):
                source = np.lib.format.open_memmap(path, "r")
    matrix = source if sparse.issparse(source) else np.asanyarray(source)
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiub" or not matrix.dtype.isnative:
        raise InputError(
            f"{origin} must be a matrix of numbers, not {matrix.dtype} {matrix.shape}."
        )
    if matrix.shape[0] != rows:
        raise InputError(f"{origin} has {matrix.shape[0]:,} rows, and the node table has {rows:,}.")
    return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
