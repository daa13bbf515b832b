"""The product of a transposed CSR matrix, and helpers for the kernels that walk CSR rows."""

import numpy as np
from torch import Tensor

from geomoe._jit import Array, Index, kernel, prefetch, subroutine
from geomoe._jit.parallel import parallel_blocks
from geomoe._jit.simd import LANES, add_to, load
from geomoe.nn.kernels.dispatch import empty, launch

_PREFETCH_DISTANCE = 12  # In entries.
_FLOATS_PER_CACHE_LINE = 16


def transposed_product(
    indptr: Tensor, columns: Tensor, values: Tensor, dense: Tensor, width: int
) -> Tensor:
    """Return `matrix.T @ dense` for a CSR matrix of `width` columns, without transposing it."""
    channels = dense.size(1)
    # A thread takes a group of channels and adds to a separate matrix, so threads never collide.
    out = empty(-(-channels // LANES), width, min(channels, LANES)).zero_()
    launch(_scatter_rows, indptr, columns, values, dense, out)
    return out[0] if len(out) == 1 else out.transpose(0, 1).flatten(1)[:, :channels]


@kernel
def _scatter_rows(
    schedule: Array, indptr: Array, columns: Array, values: Array, dense: Array, out: Array
) -> None:
    """Add `value * dense[row]` to `out[:, column]` for each entry, `LANES` channels at a time."""
    for group, _ in parallel_blocks(schedule, len(out), 1):
        group_out = out[group]
        for row in range(len(dense)):
            vector = load(dense, row, group * LANES)
            for entry in row_entries(indptr, row):
                add_to(group_out, columns[entry], 0, values[entry] * vector)


@subroutine
def row_entries(indptr: Array, row: Index) -> range:
    """Return the indices of the entries in one row of a CSR matrix."""
    return range(np.uint64(indptr[np.uint64(row)]), np.uint64(indptr[np.uint64(row + 1)]))


@subroutine
def upcoming_column(columns: Array, entry: Index) -> int:
    """Return the column of an entry a little after this one, whose data is worth prefetching."""
    later = min(int(np.int64(entry)) + _PREFETCH_DISTANCE, len(columns) - 1)
    column: int = columns[np.uint64(later)]
    return column


@subroutine
def prefetch_row(matrix: Array, row: Index) -> None:
    """Start to load one row of a contiguous float32 matrix."""
    for column in range(0, matrix.shape[1], _FLOATS_PER_CACHE_LINE):
        prefetch(matrix, row * matrix.shape[1] + column)
