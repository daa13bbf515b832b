"""Sparse matrices in CSR form, with products that are differentiable and use little memory.

No operation here, forward or backward, builds a tensor of shape `(stored entries, channels)`, which
on a graph with many edges would take most of the memory.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from geomoe._util.arrays import as_writable_view
from geomoe.graph.simplify import arcs_from
from geomoe.nn.kernels.csr import transposed_product
from geomoe.nn.kernels.dispatch import can_use_kernels

# A transposed product is computed by scattering if its result has at most this many values. While
# the result fits in cache, that beats reordering the matrix's values.
_MAX_SCATTERED = 1 << 20
_ENTRIES_PER_CHUNK = 1 << 16


def gather(x: Tensor, index: Tensor) -> Tensor:
    """Return `x[index]`, by the operation whose gradient is deterministic on this device."""
    return x.index_select(0, index) if x.is_cpu else x[index]


@dataclass(frozen=True, eq=False)
class Pattern:
    """The positions of a sparse matrix's entries, in CSR form.

    Attributes:
        indptr: Where each row's entries start, as int32.
        columns: The column of each entry, as int32.
        width: The number of columns.
    """

    indptr: Tensor
    columns: Tensor
    width: int

    @classmethod
    def from_sorted(cls, rows: Tensor, columns: Tensor, height: int, width: int) -> Pattern:
        """Return the pattern of entries that are listed in order of their rows."""
        indptr = torch.searchsorted(rows, torch.arange(height + 1, device=rows.device))
        return cls(indptr.int(), columns.int(), width)

    @property
    def height(self) -> int:
        """The number of rows."""
        return len(self.indptr) - 1

    def check_operand(self, dense: Tensor) -> None:
        """Raise `ValueError` unless `dense` has a row per column, since kernels check no bounds."""
        if len(dense) != self.width:
            raise ValueError(f"Expected {self.width} rows, and got {len(dense)}.")

    def first_rows(self, count: int, entries: int, width: int) -> Pattern:
        """Return the first `count` rows, which hold `entries` entries, all in `width` columns."""
        return Pattern(self.indptr[: count + 1], self.columns[:entries], width)

    def select_rows(self, rows: Tensor) -> tuple[Pattern, Tensor]:
        """Return the pattern of some rows, and the indices of their entries. This needs the CPU."""
        entries = torch.from_numpy(arcs_from(self.indptr.numpy(), rows.numpy()))
        indptr = functional.pad(self.indptr.diff()[rows].cumsum(0), (1, 0)).int()
        return Pattern(indptr, self.columns.index_select(0, entries), self.width), entries

    @cached_property
    def rows(self) -> Tensor:
        """The row of each entry."""
        with torch.inference_mode(False):  # A cached tensor may be needed for training later.
            return torch.repeat_interleave(self.indptr.diff(), output_size=len(self.columns))

    @cached_property
    def transposed(self) -> tuple[Pattern, Tensor]:
        """The transposed pattern, and the index that each of its entries has in this one."""
        if self.columns.is_cpu and not torch.compiler.is_compiling():
            # SciPy's conversion is a counting sort, which is faster than PyTorch's stable sort.
            entries = np.arange(len(self.columns), dtype=np.int32)
            arrays = entries, self.columns.numpy(), self.indptr.numpy()
            csc = csr_array(arrays, shape=(self.height, self.width)).tocsc()
            indptr, rows, order = map(torch.from_numpy, (csc.indptr, csc.indices, csc.data))
            return Pattern(indptr, rows, self.height), order
        columns, order = self.columns.sort(stable=True)
        return Pattern.from_sorted(columns, self.rows[order], self.width, self.height), order.int()

    def sum(self, values: Tensor) -> Tensor:
        """Return each row's total, given a value or a vector per entry."""
        return torch.segment_reduce(values, "sum", offsets=self.indptr, unsafe=True)

    def softmax(self, scores: Tensor) -> Tensor:
        """Return the softmax of a score per entry, over each row."""
        largest = torch.segment_reduce(scores.detach(), "max", offsets=self.indptr, unsafe=True)
        exponentials = (scores - gather(largest, self.rows)).exp()
        return exponentials / gather(self.sum(exponentials), self.rows)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """Return the dot product of `left[i]` and `right[j]` for each entry `(i, j)`."""
        products: Tensor = _Dots.apply(self, left, right)
        return products

    def squared_distances(self, x: Tensor) -> Tensor:
        """Return the squared length of `x[i] - x[j]` for each entry `(i, j)`."""
        distances: Tensor = _SquaredDistances.apply(self, x)
        return distances


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A pattern with a value per entry. `matrix @ dense` is differentiable in both operands."""

    pattern: Pattern
    values: Tensor

    @classmethod
    def from_tensor(cls, x: Tensor) -> SparseMatrix:
        """Convert a matrix of any of PyTorch's layouts."""
        if x.is_cpu and x.layout == torch.strided and not x.requires_grad:
            # NumPy's masks need a tenth of the memory that PyTorch's conversion does.
            is_nonzero = (x != 0).numpy()
            indptr = np.append(0, np.count_nonzero(is_nonzero, axis=1).cumsum()).astype(np.int32)
            positions = np.broadcast_to(np.arange(x.size(1), dtype=np.int32), x.shape)[is_nonzero]
            pattern = Pattern(torch.from_numpy(indptr), torch.from_numpy(positions), x.size(1))
            return cls(pattern, torch.from_numpy(x.numpy()[is_nonzero]))
        entries = x.to_sparse_coo().coalesce()
        rows, columns = entries.indices()
        return cls(Pattern.from_sorted(rows.contiguous(), columns, *x.shape), entries.values())

    @classmethod
    def from_csr(
        cls, indptr: NDArray[Any], columns: NDArray[Any], values: NDArray[Any], width: int
    ) -> SparseMatrix:
        """Wrap NumPy arrays in CSR form."""
        if columns.dtype == np.uint32:  # A graph's `indices` may be on disk, and must stay there.
            columns = as_writable_view(columns.view(np.int32))
        indptr, columns = indptr.astype(np.int32), columns.astype(np.int32, copy=False)
        pattern = Pattern(torch.from_numpy(indptr), torch.from_numpy(columns), width)
        return cls(pattern, torch.from_numpy(values))

    def __matmul__(self, dense: Tensor) -> Tensor:
        self.pattern.check_operand(dense)
        if not torch.is_grad_enabled():  # On a few rows, autograd would take most of the time.
            return _multiply(self.pattern, self.values.to(dense.dtype), dense)
        product: Tensor = _Product.apply(self.pattern, self.values.to(dense.dtype), dense)
        return product

    def __len__(self) -> int:
        return self.pattern.height

    @cached_property
    def transposed(self) -> SparseMatrix:
        """The transpose. It is cached, so the values must neither change nor need a gradient."""
        pattern, order = self.pattern.transposed
        return SparseMatrix(pattern, self.values.index_select(0, order))

    def with_values(self, values: Tensor) -> SparseMatrix:
        """Return a matrix with the same pattern and other values."""
        return SparseMatrix(self.pattern, values)

    def to(self, like: Tensor) -> SparseMatrix:
        """Return the matrix with the device and the dtype of `like`."""
        indptr, columns = self.pattern.indptr.to(like.device), self.pattern.columns.to(like.device)
        return SparseMatrix(Pattern(indptr, columns, self.pattern.width), self.values.to(like))

    def first_rows(self, count: int) -> SparseMatrix:
        """Return the first `count` rows."""
        entries, width = int(self.pattern.indptr[count]), self.pattern.width
        return SparseMatrix(self.pattern.first_rows(count, entries, width), self.values[:entries])

    def row_range(self, rows: slice) -> SparseMatrix:
        """Return consecutive rows, which share this matrix's memory."""
        if rows.stop - rows.start == len(self):
            return self
        indptr = self.pattern.indptr[rows.start : rows.stop + 1]
        entries = slice(int(indptr[0]), int(indptr[-1]))
        pattern = Pattern(indptr - entries.start, self.pattern.columns[entries], self.pattern.width)
        return SparseMatrix(pattern, self.values[entries])

    def select_rows(self, rows: Tensor) -> SparseMatrix:
        """Return the listed rows. This needs the CPU."""
        pattern, entries = self.pattern.select_rows(rows)
        return SparseMatrix(pattern, self.values.index_select(0, entries))

    def to_dense(self) -> Tensor:
        """Return the dense matrix, in which repeated entries are summed."""
        dense = self.values.new_zeros(self.pattern.height, self.pattern.width)
        return dense.index_put((self.pattern.rows, self.pattern.columns), self.values, True)


def _multiply(pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
    """Return `matrix @ dense`, without recording a gradient."""
    # A weighted embedding bag is a CSR product, and PyTorch's fastest one on the CPU.
    return functional.embedding_bag(
        pattern.columns,
        dense.detach().contiguous(),
        pattern.indptr,
        mode="sum",
        per_sample_weights=values.detach().contiguous(),
        include_last_offset=True,
    )


def _multiply_transposed(pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
    """Return `matrix.T @ dense`, without recording a gradient."""
    if can_use_kernels(values, dense) and pattern.width * dense.size(1) <= _MAX_SCATTERED:
        return transposed_product(pattern.indptr, pattern.columns, values, dense, pattern.width)
    transposed, order = pattern.transposed
    return _multiply(transposed, values.index_select(0, order), dense)


def _sum_per_entry(
    combine: Callable[[Tensor, Tensor], Tensor], pattern: Pattern, left: Tensor, right: Tensor
) -> Tensor:
    """Return `combine(left[i], right[j]).sum()` for each entry `(i, j)`, a chunk at a time."""
    sums = left.new_empty(len(pattern.columns))
    for start in range(0, len(sums), _ENTRIES_PER_CHUNK):
        chunk = slice(start, start + _ENTRIES_PER_CHUNK)
        rows, columns = pattern.rows[chunk], pattern.columns[chunk]
        sums[chunk] = combine(gather(left, rows), gather(right, columns)).sum(1)
    return sums


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(values, dense if ctx.needs_input_grad[1] else None)
        return _multiply(pattern, values, dense)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        pattern, (values, dense) = ctx.pattern, ctx.saved_tensors
        _, values_need_grad, dense_needs_grad = ctx.needs_input_grad
        return (
            None,
            _sum_per_entry(torch.mul, pattern, grad, dense) if values_need_grad else None,
            _multiply_transposed(pattern, values, grad) if dense_needs_grad else None,
        )


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(left, right)
        return _sum_per_entry(torch.mul, pattern, left, right)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        pattern, (left, right) = ctx.pattern, ctx.saved_tensors
        return None, _multiply(pattern, grad, right), _multiply_transposed(pattern, grad, left)


class _SquaredDistances(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, x: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(x)
        return _sum_per_entry(lambda left, right: (left - right).square_(), pattern, x, x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        pattern, (x,) = ctx.pattern, ctx.saved_tensors
        # With g_ij the gradient of the distance between rows i and j, row i's gradient is
        # 2 * sum_j g_ij * (x_i - x_j). A column of ones makes the products give sum_j g_ij too.
        padded = functional.pad(x, (0, 1), value=1)
        sums = _multiply_transposed(pattern, grad, padded[: pattern.height])
        sums[: pattern.height] += _multiply(pattern, grad, padded)
        return None, 2 * (sums[:, -1:] * x - sums[:, :-1])
