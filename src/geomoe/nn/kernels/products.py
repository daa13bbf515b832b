"""The gradients of a sparse product, with no entries-by-width tensor."""

import numpy as np
import torch
from torch import Tensor

from geomoe._jit import Array, Index, kernel, prefetch, subroutine
from geomoe.nn.kernels.dispatch import array, empty, is_fusable, launch
from geomoe.nn.kernels.lanes import LANES, add_to, load, row_dot, total, zeros
from geomoe.nn.kernels.team import BLOCK, blocks

_PAIRS_AT_ONCE = 8 * BLOCK
_ENTRIES_AHEAD = 12


def paired_dots(left: Tensor, rows: Tensor, right: Tensor, columns: Tensor) -> Tensor:
    """``left[rows[e]] . right[columns[e]]`` for each ``e``. It records no gradient."""
    if not is_fusable(left, right):
        return plain_paired_dots(left, rows, right, columns)
    out = empty(len(rows))
    launch(_dots, left, right, rows, columns, out)
    return out


def plain_paired_dots(left: Tensor, rows: Tensor, right: Tensor, columns: Tensor) -> Tensor:
    return (left.detach()[rows] * right.detach()[columns]).sum(-1)


def paired_gaps(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The squared length of ``x[rows[e]] - x[columns[e]]`` for each ``e``, with no gradient."""
    if not is_fusable(x):
        return (x.detach()[rows] - x.detach()[columns]).square().sum(-1)
    out = empty(len(rows))
    launch(_gaps, x, rows, columns, out)
    return out


def scatter_product(
    indptr: Tensor, columns: Tensor, values: Tensor, dense: Tensor, width: int
) -> Tensor:
    """A CSR matrix's transpose times ``dense``. Its twin is the product with a stored transpose."""
    channels = dense.size(1)
    # Each thread takes some channels, in memory of their own.
    out = empty(-(-channels // LANES), width, min(channels, LANES)).zero_()
    launch(_scatter, indptr, columns, values, dense, out)
    return out[0] if len(out) == 1 else out.transpose(0, 1).flatten(1)[:, :channels]


def transposed_entries(indptr: Tensor, columns: Tensor, width: int) -> list[Tensor]:
    """The transpose in CSR form, and the place that each of its entries had. For the CPU."""
    found = [torch.zeros(width + 2, dtype=torch.int32, device="cpu")]
    found += [torch.empty_like(columns) for _ in range(2)]
    _transpose(*map(array, [indptr, columns, *found]))
    return [found[0][:-1], *found[1:]]


@subroutine
def entries_of(indptr: Array, row: Index) -> range:
    return range(np.uint64(indptr[np.uint64(row)]), np.uint64(indptr[np.uint64(row + 1)]))


@subroutine
def column_ahead(columns: Array, entry: Index) -> int:
    """One whose row should start to load now."""
    ahead: int = columns[np.uint64(min(int(np.int64(entry)) + _ENTRIES_AHEAD, len(columns) - 1))]
    return ahead


@subroutine
def prefetch_row(dense: Array, row: Index) -> None:
    for column in range(0, dense.shape[1], 16):
        prefetch(dense, row * dense.shape[1] + column)


@kernel
def _scatter(
    team: Array, indptr: Array, columns: Array, values: Array, dense: Array, out: Array
) -> None:
    for part, _ in blocks(team, len(out), 1):
        own = out[part]
        for row in range(len(dense)):
            lanes = load(dense, row, part * LANES)
            for entry in entries_of(indptr, row):
                add_to(own, columns[entry], 0, values[entry] * lanes)


@kernel
def _transpose(indptr: Array, columns: Array, starts: Array, rows: Array, order: Array) -> None:
    for column in columns:
        starts[column + 2] += 1
    for column in range(2, len(starts)):
        starts[column] += starts[column - 1]
    for row in range(len(indptr) - 1):
        for entry in entries_of(indptr, row):
            place = starts[columns[entry] + 1]
            starts[columns[entry] + 1] += 1
            rows[place], order[place] = row, entry


@kernel
def _dots(team: Array, left: Array, right: Array, rows: Array, columns: Array, out: Array) -> None:
    for start, stop in blocks(team, len(out), _PAIRS_AT_ONCE):
        for pair in range(np.uint64(start), np.uint64(stop)):
            out[pair] = row_dot(left, rows[pair], right, columns[pair])


@kernel
def _gaps(team: Array, x: Array, rows: Array, columns: Array, out: Array) -> None:
    for start, stop in blocks(team, len(out), _PAIRS_AT_ONCE):
        for pair in range(np.uint64(start), np.uint64(stop)):
            sums = zeros()
            for channel in range(0, x.shape[1], LANES):
                gap = load(x, rows[pair], channel) + -1 * load(x, columns[pair], channel)
                sums += gap * gap
            out[pair] = total(sums)
