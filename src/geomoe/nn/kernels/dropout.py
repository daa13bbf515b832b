"""Dropout whose mask is a hash of each position, so that it is quick to draw and never stored."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from geomoe._jit import Array, Index, kernel, lowest_bit, popcount, subroutine
from geomoe.nn.kernels.dispatch import array, empty, is_fusable, launch
from geomoe.nn.kernels.lanes import LANES, Lanes, drawn_bits, load, store, where_positive, where_set
from geomoe.nn.kernels.team import BLOCK, blocks
from geomoe.nn.randomness import current_generator
from geomoe.nn.sparse import Pattern, SparseMatrix

_AT_ONCE = BLOCK * LANES


class Mask(NamedTuple):
    """A position is kept, times ``gain``, if its hash is at least ``least``."""

    gain: float = 1.0
    least: int = 0
    seed: int = 0

    @classmethod
    def draw(cls, rate: float) -> Self:
        if not rate:
            return cls()
        seed = torch.randint(1 << 32, (), device="cpu", generator=current_generator())
        return cls(1 / (1 - rate), int(rate * 2**32), int(seed))


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """As ``torch.nn.functional.dropout``, seeded by the current generator."""
    if not training or rate == 0:
        return x
    if not (is_fusable(x) and 0 < rate < 1):
        return plain_dropout(x, rate)
    dropped: Tensor = _Dropout.apply(x, Mask.draw(rate))
    return dropped


def plain_dropout(x: Tensor, rate: float) -> Tensor:
    """PyTorch's dropout, with the mask that it draws on the CPU, from the current generator."""
    generator = current_generator(x.device)
    if generator is None or not 0 < rate < 1:
        return functional.dropout(x, rate)
    return x * torch.empty_like(x).bernoulli_(1 - rate, generator=generator).div_(1 - rate)


def relu_dropout(x: Tensor, rate: float, training: bool, rows: Tensor | None = None) -> Tensor:
    """``dropout(x.relu())``, in one pass. If ``x`` is some ``rows`` of a matrix, as in that."""
    if not (training and is_fusable(x) and 0 < rate < 1):
        return dropout(x.relu(), rate, training)
    dropped: Tensor = _ReluDropout.apply(x, Mask.draw(rate), rows)
    return dropped


def sparse_dropout(x: SparseMatrix, rate: float, training: bool) -> SparseMatrix:
    """Removes the dropped entries where it can, which spares the products that follow."""
    if not (training and is_fusable(x.values) and 0 < rate < 1) or x.values.requires_grad:
        return SparseMatrix(x.pattern, dropout(x.values, rate, training))
    given = x.pattern.indptr, x.pattern.columns, x.values
    indptr, columns, values = thinned = [torch.empty_like(tensor) for tensor in given]
    count = _thin(*Mask.draw(rate), *map(array, [*given, *thinned]))
    return SparseMatrix(Pattern(indptr, columns[:count], x.pattern.width), values[:count])


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: Mask) -> Tensor:
        ctx.mask = mask
        return _dropped(x, x, False, mask)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _Dropout.apply(grad, ctx.mask), None


class _ReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: Mask, rows: Tensor | None) -> Tensor:
        if rows is None:
            out = _dropped(x, x, True, mask)
        else:
            launch(_relu_drop_rows, x, rows, out := empty(*x.shape), *mask)
        ctx.gain = mask.gain
        ctx.save_for_backward(out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _dropped(grad, ctx.saved_tensors[0], True, Mask(ctx.gain)), None, None


def _dropped(x: Tensor, signs: Tensor, rectifies: bool, mask: Mask) -> Tensor:
    out = empty(*x.shape)
    flat = [array(own).reshape(1, x.numel()) for own in (x, signs, out)]
    launch(_drop, *flat, rectifies, *mask)
    return out


@subroutine
def masked(lanes: Lanes, position: Index, gain: float, least: int, seed: int) -> Lanes:
    return where_set(drawn_bits(position, least, seed), gain * lanes) if least else gain * lanes


@kernel
def _drop(
    team: Array,
    x: Array,
    signs: Array,
    out: Array,
    rectifies: bool,
    gain: float,
    least: int,
    seed: int,
) -> None:
    for start, stop in blocks(team, x.size, _AT_ONCE):
        for position in range(start, stop, LANES):
            lanes = load(x, 0, position)
            if rectifies:
                lanes = where_positive(load(signs, 0, position), lanes)
            store(out, 0, position, masked(lanes, position, gain, least, seed))


@kernel
def _relu_drop_rows(
    team: Array, x: Array, rows: Array, out: Array, gain: float, least: int, seed: int
) -> None:
    for start, stop in blocks(team, len(x), BLOCK):
        for row in range(start, stop):
            for column in range(0, x.shape[1], LANES):
                lanes, position = load(x, row, column), rows[row] * x.shape[1] + column
                kept = masked(where_positive(lanes, lanes), position, gain, least, seed)
                store(out, row, column, kept)


@kernel
def _thin(
    gain: float,
    least: int,
    seed: int,
    indptr: Array,
    columns: Array,
    values: Array,
    new_indptr: Array,
    new_columns: Array,
    new_values: Array,
) -> int:
    count = row = 0
    for start in range(0, len(values) + 1, LANES):
        kept = drawn_bits(start, least, seed) & ((1 << min(LANES, len(values) - start)) - 1)
        while row < len(indptr) and indptr[row] < start + LANES:
            new_indptr[row] = count + popcount(kept & ((1 << (indptr[row] - start)) - 1))
            row += 1
        while kept:
            entry = np.uint64(start + lowest_bit(kept))
            new_columns[np.uint64(count)] = columns[entry]
            new_values[np.uint64(count)] = np.float32(gain) * values[entry]
            kept &= kept - 1
            count += 1
    return count
