"""Sparse matrices whose products, forward and backward, never form an entries-by-width tensor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from geomoe.graph.simplify import arcs_from
from geomoe.nn.kernels.dispatch import is_fusable
from geomoe.nn.kernels.products import (
    paired_dots,
    paired_gaps,
    scatter_product,
    transposed_entries,
)

# While a transposed product's result fits in cache, scattering into it beats reordering the values.
_MOST_SCATTERED = 1 << 20


def gather(x: Tensor, index: Tensor) -> Tensor:
    """``x[index]``, by the route whose gradient is repeatable on this device."""
    return x.index_select(0, index) if x.is_cpu else x[index]


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where a sparse matrix has entries, in order of their rows."""

    indptr: Tensor
    columns: Tensor
    width: int

    @classmethod
    def from_sorted(cls, rows: Tensor, columns: Tensor, height: int, width: int) -> Pattern:
        indptr = torch.searchsorted(rows, torch.arange(height + 1, device=rows.device))
        return cls(indptr.int(), columns.int(), width)

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    def check_fits(self, dense: Tensor) -> None:
        """It must have a row for each column here. Kernels check no bounds."""
        if len(dense) != self.width:
            raise ValueError(f"Expected {self.width} rows, and got {len(dense)}.")

    def first_rows(self, count: int, entries: int, width: int) -> Pattern:
        """The top left corner. Those rows must hold ``entries``, all within ``width``."""
        return Pattern(self.indptr[: count + 1], self.columns[:entries], width)

    def of_rows(self, rows: Tensor) -> tuple[Pattern, Tensor]:
        """Some rows, and the places here of their entries. For the CPU."""
        entries = torch.from_numpy(arcs_from(self.indptr.numpy(), rows.numpy()))
        indptr = functional.pad(self.indptr.diff()[rows].cumsum(0), (1, 0)).int()
        return Pattern(indptr, self.columns.index_select(0, entries), self.width), entries

    @cached_property
    def rows(self) -> Tensor:
        with torch.inference_mode(False):  # A cached tensor may be needed for training later.
            return torch.repeat_interleave(self.indptr.diff(), output_size=len(self.columns))

    @cached_property
    def transposed(self) -> tuple[Pattern, Tensor]:
        """The transpose, and for each of its entries the entry here that it came from."""
        if self.columns.is_cpu and not torch.compiler.is_compiling():
            indptr, rows, order = transposed_entries(self.indptr, self.columns, self.width)
            return Pattern(indptr, rows, self.height), order
        columns, order = self.columns.sort(stable=True)
        return Pattern.from_sorted(columns, self.rows[order], self.width, self.height), order.int()

    def sum(self, values: Tensor) -> Tensor:
        """Each row's total, given a value or a vector per entry."""
        return torch.segment_reduce(values, "sum", offsets=self.indptr, unsafe=True)

    def softmax(self, scores: Tensor) -> Tensor:
        """The softmax over each row's entries."""
        largest = torch.segment_reduce(scores.detach(), "max", offsets=self.indptr, unsafe=True)
        powers = (scores - gather(largest, self.rows)).exp()
        return powers / gather(self.sum(powers), self.rows)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """``left[i] . right[j]`` for each entry ``(i, j)``."""
        products: Tensor = _Dots.apply(self, left, right)
        return products

    def squared_gaps(self, x: Tensor) -> Tensor:
        """The squared length of ``x[i] - x[j]`` for each entry ``(i, j)``."""
        gaps: Tensor = _Gaps.apply(self, x)
        return gaps


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A value for each entry of a pattern. ``matrix @ dense`` is differentiable in both."""

    pattern: Pattern
    values: Tensor

    @classmethod
    def from_tensor(cls, x: Tensor) -> SparseMatrix:
        if x.is_cpu and x.layout == torch.strided and not x.requires_grad:
            # NumPy's masks need a tenth of the memory that PyTorch's conversion does.
            filled = (x != 0).numpy()
            indptr = np.append(0, np.count_nonzero(filled, axis=1).cumsum()).astype(np.int32)
            positions = np.broadcast_to(np.arange(x.size(1), dtype=np.int32), x.shape)[filled]
            pattern = Pattern(torch.from_numpy(indptr), torch.from_numpy(positions), x.size(1))
            return cls(pattern, torch.from_numpy(x.numpy()[filled]))
        entries = x.to_sparse_coo().coalesce()
        rows, columns = entries.indices()
        return cls(Pattern.from_sorted(rows.contiguous(), columns, *x.shape), entries.values())

    @classmethod
    def from_csr(
        cls, indptr: NDArray[Any], columns: NDArray[Any], values: NDArray[Any], width: int
    ) -> SparseMatrix:
        indptr, columns = indptr.astype(np.int32), columns.astype(np.int32)
        pattern = Pattern(torch.from_numpy(indptr), torch.from_numpy(columns), width)
        return cls(pattern, torch.from_numpy(values))

    def __matmul__(self, dense: Tensor) -> Tensor:
        self.pattern.check_fits(dense)
        product: Tensor = _Product.apply(self.pattern, self.values.to(dense.dtype), dense)
        return product

    def __len__(self) -> int:
        return self.pattern.height

    @cached_property
    def transposed(self) -> SparseMatrix:
        """For values that neither change nor need a gradient."""
        pattern, order = self.pattern.transposed
        return SparseMatrix(pattern, self.values.index_select(0, order))

    def with_values(self, values: Tensor) -> SparseMatrix:
        return SparseMatrix(self.pattern, values)

    def to(self, like: Tensor) -> SparseMatrix:
        """On the device of ``like``, and in its dtype."""
        indptr, columns = self.pattern.indptr.to(like.device), self.pattern.columns.to(like.device)
        return SparseMatrix(Pattern(indptr, columns, self.pattern.width), self.values.to(like))

    def first_rows(self, count: int) -> SparseMatrix:
        entries, width = int(self.pattern.indptr[count]), self.pattern.width
        return SparseMatrix(self.pattern.first_rows(count, entries, width), self.values[:entries])

    def of_rows(self, rows: Tensor) -> SparseMatrix:
        pattern, entries = self.pattern.of_rows(rows)
        return SparseMatrix(pattern, self.values.index_select(0, entries))

    def to_dense(self) -> Tensor:
        dense = self.values.new_zeros(self.pattern.height, self.pattern.width)
        return dense.index_put((self.pattern.rows, self.pattern.columns), self.values, True)


def _multiply(pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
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
    if is_fusable(values, dense) and pattern.width * dense.size(1) <= _MOST_SCATTERED:
        return scatter_product(pattern.indptr, pattern.columns, values, dense, pattern.width)
    transposed, order = pattern.transposed
    return _multiply(transposed, values.index_select(0, order), dense)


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
        _, of_values, of_dense = ctx.needs_input_grad
        return (
            None,
            paired_dots(grad, pattern.rows, dense, pattern.columns) if of_values else None,
            _multiply_transposed(pattern, values, grad) if of_dense else None,
        )


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(left, right)
        return paired_dots(left, pattern.rows, right, pattern.columns)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        pattern, (left, right) = ctx.pattern, ctx.saved_tensors
        return None, _multiply(pattern, grad, right), _multiply_transposed(pattern, grad, left)


class _Gaps(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, x: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(x)
        return paired_gaps(x, pattern.rows, pattern.columns)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        pattern, (x,) = ctx.pattern, ctx.saved_tensors
        padded = functional.pad(x, (0, 1), value=1)  # The extra column sums the gradients.
        sums = _multiply_transposed(pattern, grad, padded[: pattern.height])
        sums[: pattern.height] += _multiply(pattern, grad, padded)
        return None, 2 * (sums[:, -1:] * x - sums[:, :-1])
