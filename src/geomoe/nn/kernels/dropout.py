"""Dropout whose mask is a hash of each position, so that it is quick to draw and never stored."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from geomoe._jit import Array, Index, kernel, lowest_bit, popcount, subroutine
from geomoe._jit.parallel import BLOCK_ROWS, parallel_blocks
from geomoe._jit.simd import LANES, Vector, load, random_bits, store, where_positive, where_set
from geomoe.nn.kernels.dispatch import as_array, can_use_kernels, empty, launch
from geomoe.nn.randomness import current_generator
from geomoe.nn.sparse import Pattern, SparseMatrix


class DropoutMask(NamedTuple):
    """A mask that keeps a position, times `scale`, if its seeded hash is at least `threshold`.

    The default values keep everything unchanged.
    """

    scale: float = 1.0
    threshold: int = 0
    seed: int = 0

    @classmethod
    def draw(cls, rate: float) -> Self:
        """Return a new mask for a rate below 1, with a seed from the current generator."""
        if not rate:
            return cls()
        seed = torch.randint(1 << 32, (), device="cpu", generator=current_generator())
        return cls(1 / (1 - rate), int(rate * 2**32), int(seed))


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Apply dropout as `torch.nn.functional.dropout` does, but from the current generator."""
    if not training or rate == 0:
        return x
    if not (can_use_kernels(x) and 0 < rate < 1):
        return plain_dropout(x, rate)
    dropped: Tensor = _Dropout.apply(x, DropoutMask.draw(rate))
    return dropped


def plain_dropout(x: Tensor, rate: float) -> Tensor:
    """Apply dropout in plain PyTorch, from the current generator.

    On the CPU, the mask is the one that PyTorch's dropout would draw from the same seed.
    """
    generator = current_generator(x.device)
    if generator is None or not 0 < rate < 1:
        return functional.dropout(x, rate)
    return x * torch.empty_like(x).bernoulli_(1 - rate, generator=generator).div_(1 - rate)


def relu_dropout(x: Tensor, rate: float, training: bool, rows: Tensor | None = None) -> Tensor:
    """Return `dropout(x.relu())`, in one pass.

    If `x` holds only the `rows` of a larger matrix, the kernel drops the same positions as it would
    in that matrix.
    """
    if not (training and can_use_kernels(x) and 0 < rate < 1):
        return dropout(x.relu(), rate, training)
    dropped: Tensor = _ReluDropout.apply(x, DropoutMask.draw(rate), rows)
    return dropped


def sparse_dropout(x: SparseMatrix, rate: float, training: bool) -> SparseMatrix:
    """Apply dropout to the values of a sparse matrix.

    The kernel removes the dropped entries altogether, which makes later products cheaper.
    """
    if not (training and can_use_kernels(x.values) and 0 < rate < 1) or x.values.requires_grad:
        return SparseMatrix(x.pattern, dropout(x.values, rate, training))
    inputs = x.pattern.indptr, x.pattern.columns, x.values
    indptr, columns, values = outputs = [torch.empty_like(tensor) for tensor in inputs]
    count = _drop_entries(*DropoutMask.draw(rate), *map(as_array, [*inputs, *outputs]))
    return SparseMatrix(Pattern(indptr, columns[:count], x.pattern.width), values[:count])


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: DropoutMask) -> Tensor:
        ctx.mask = mask
        return _masked(x, mask)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _Dropout.apply(grad, ctx.mask), None


class _ReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: DropoutMask, rows: Tensor | None) -> Tensor:
        if rows is None:
            out = _masked(x, mask, signs=x)
        else:
            out = empty(*x.shape)
            launch(_relu_drop_rows, x, rows, out, *mask)
        ctx.scale = mask.scale
        ctx.save_for_backward(out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        # The output is positive exactly where both the ReLU and the dropout let the input through.
        return _masked(grad, DropoutMask(ctx.scale), signs=ctx.saved_tensors[0]), None, None


def _masked(x: Tensor, mask: DropoutMask, signs: Tensor | None = None) -> Tensor:
    """Return `x` under a dropout mask, and with zeros wherever `signs` is not positive."""
    out = empty(*x.shape)
    tensors = x, x if signs is None else signs, out
    rows = [as_array(tensor).reshape(1, x.numel()) for tensor in tensors]
    launch(_drop, *rows, signs is not None, *mask)
    return out


@subroutine
def apply_mask(vector: Vector, position: Index, scale: float, threshold: int, seed: int) -> Vector:
    """Apply the fields of a `DropoutMask` to a vector that starts at a flat position."""
    if not threshold:
        return scale * vector
    return where_set(random_bits(position, threshold, seed), scale * vector)


@kernel
def _drop(
    schedule: Array,
    x: Array,
    signs: Array,
    out: Array,
    uses_signs: bool,
    scale: float,
    threshold: int,
    seed: int,
) -> None:
    """Compute `_masked`, on arrays that are each flattened to a single row."""
    for start, stop in parallel_blocks(schedule, x.size, BLOCK_ROWS * LANES):
        for position in range(start, stop, LANES):
            vector = load(x, 0, position)
            if uses_signs:
                vector = where_positive(load(signs, 0, position), vector)
            store(out, 0, position, apply_mask(vector, position, scale, threshold, seed))


@kernel
def _relu_drop_rows(
    schedule: Array, x: Array, rows: Array, out: Array, scale: float, threshold: int, seed: int
) -> None:
    """Apply ReLU and dropout to `x`, giving row `i` the mask of row `rows[i]`."""
    for start, stop in parallel_blocks(schedule, len(x), BLOCK_ROWS):
        for row in range(start, stop):
            for channel in range(0, x.shape[1], LANES):
                vector, position = load(x, row, channel), rows[row] * x.shape[1] + channel
                rectified = where_positive(vector, vector)
                store(out, row, channel, apply_mask(rectified, position, scale, threshold, seed))


@kernel
def _drop_entries(
    scale: float,
    threshold: int,
    seed: int,
    indptr: Array,
    columns: Array,
    values: Array,
    new_indptr: Array,
    new_columns: Array,
    new_values: Array,
) -> int:
    """Copy the entries of a CSR matrix that a mask keeps, and return their number."""
    count = row = 0
    for start in range(0, len(values) + 1, LANES):
        in_range = (1 << min(LANES, len(values) - start)) - 1
        keep_bits = random_bits(start, threshold, seed) & in_range
        while row < len(indptr) and indptr[row] < start + LANES:
            new_indptr[row] = count + popcount(keep_bits & ((1 << (indptr[row] - start)) - 1))
            row += 1
        while keep_bits:
            entry = np.uint64(start + lowest_bit(keep_bits))
            new_columns[np.uint64(count)] = columns[entry]
            new_values[np.uint64(count)] = np.float32(scale) * values[entry]
            keep_bits &= keep_bits - 1
            count += 1
    return count
