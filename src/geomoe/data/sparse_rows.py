"""Sorts the entries of a sparse matrix by row, when they may not fit in memory."""

import numpy as np
from scipy import sparse

from geomoe._util.chunks import chunk_slices, large_zeros


def to_csr(matrix: sparse.coo_array) -> sparse.csr_array:
    """Return `matrix.tocsr()`, by a counting sort of a chunk of entries at a time."""
    chunks, num_rows = chunk_slices(matrix.nnz, scale=4), matrix.shape[0]
    if len(chunks) == 1:
        return matrix.tocsr()
    index_type = np.int32 if matrix.nnz < 2**31 else np.int64
    indptr = np.zeros(num_rows + 1, index_type)
    for chunk in chunks:
        indptr[1:] += np.bincount(matrix.row[chunk], minlength=num_rows).cumsum()
    next_free = indptr[:-1].copy()
    values, columns = (large_zeros((matrix.nnz,), dtype) for dtype in (matrix.dtype, index_type))
    for chunk in chunks:
        order = np.argsort(matrix.row[chunk], kind="stable")
        rows = matrix.row[chunk][order]
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        counts = np.diff(starts, append=len(rows))
        places = np.repeat(next_free[rows[starts]] - starts, counts) + np.arange(len(rows))
        values[places], columns[places] = matrix.data[chunk][order], matrix.col[chunk][order]
        next_free[rows[starts]] += counts
    result = sparse.csr_array((values, columns, indptr), matrix.shape)
    result.sum_duplicates()
    return result
