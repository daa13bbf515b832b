"""Narrow linear maps, with what stands around them, in one pass over the rows each way.

At these widths a product takes less time than reading and writing its rows does.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from geomoe._jit import Array, Index, kernel, prefetch, subroutine
from geomoe.nn.kernels.dispatch import array, empty, is_fusable, launch
from geomoe.nn.kernels.lanes import (
    HALF,
    LANES,
    Lanes,
    add_to,
    half_zeros,
    has_wide_registers,
    load,
    load_like,
    store,
    total,
    zeros,
)
from geomoe.nn.kernels.team import blocks, scratch_rows

_WIDEST = 512
_TILE = 64  # Rows that stay in the nearest cache.
_MOST_PARTS = 32  # Each has sums of its own for the weights' gradients.
_GAIN, _SHIFT, _ONES = range(3)


def dense(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, onto: Tensor | None = None
) -> Tensor:
    """``onto + linear(x, weight, bias)``."""
    is_narrow = len(weight) <= _WIDEST and 0 < weight.numel() <= _WIDEST**2
    if not (is_fusable(x, weight) and is_narrow and x.shape[1:] == weight.shape[1:]):
        return plain_dense(x, weight, bias, onto)
    out: Tensor = _Dense.apply(x, weight, bias, onto)
    return out


def plain_dense(x: Tensor, weight: Tensor, bias: Tensor | None, onto: Tensor | None) -> Tensor:
    out = functional.linear(x, weight, bias)
    return out if onto is None else onto + out


def normed_maps(
    x: Tensor, norm: nn.LayerNorm, of_all: Tensor | None, of_leading: nn.Linear, rows: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Two maps of ``norm(x)``, the second for its leading rows alone, and those rows of ``x``.

    The first may be ``None``, which leaves ``norm(x)`` as it is.
    """
    if not (is_fusable(x) and x.size(1) <= _WIDEST):
        return plain_normed_maps(x, norm, of_all, of_leading, rows)
    first = empty(0, 0) if of_all is None else of_all
    weights = norm.weight, norm.bias, first, of_leading.weight, of_leading.bias
    maps: tuple[Tensor, Tensor, Tensor] = _NormedMaps.apply(
        x, min(rows, len(x)), norm.eps, *weights
    )
    return maps


def plain_normed_maps(
    x: Tensor, norm: nn.LayerNorm, of_all: Tensor | None, of_leading: nn.Linear, rows: int
) -> tuple[Tensor, Tensor, Tensor]:
    normed = norm(x)
    first = normed if of_all is None else functional.linear(normed, of_all)
    if rows >= len(x):
        return first, of_leading(normed), x
    return first, of_leading(normed[:rows]), x[:rows]


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, onto: Tensor | None
    ) -> Tensor:
        x, out, nothing = x.contiguous(), empty(len(x), len(weight)), _nothing(len(weight))
        added = nothing if bias is None else array(bias)[None], nothing if onto is None else onto
        launch(_forward, x, _transposed(weight), *added, out)
        ctx.save_for_backward(x, weight)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), needed = ctx.saved_tensors, ctx.needs_input_grad
        step = _rows_of_a_part(len(x), weight)
        sums = _zeros_by_part(len(x), step, x.size(1) + 1, len(weight))
        of_x = empty(len(x) * needed[0], x.size(1))
        launch(_backward, step, x, weight, grad, _nothing(x.size(1)), of_x, sums)
        grads = of_x, *_weight_and_bias(sums.sum(0)), grad
        return tuple(
            own if is_needed else None for own, is_needed in zip(grads, needed, strict=True)
        )


class _NormedMaps(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, rows: int, least: float, *weights: Tensor
    ) -> tuple[Tensor, ...]:
        gain, shift, first, second, bias = weights
        ctx.norm = np.stack([array(gain), array(shift), np.ones_like(array(gain))]), least
        outs = empty(len(x), len(first) or len(gain)), empty(rows, len(second))
        maps = _transposed(first), _transposed(second), array(bias)[None], _nothing(x.size(1))
        launch(_normed_forward, x, *ctx.norm, *maps, *outs)
        ctx.save_for_backward(x, first, second)
        return *outs, x[:rows]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, *maps = ctx.saved_tensors
        (rows, width), of_x = x.shape, empty(*x.shape)
        step = _rows_of_a_part(rows, maps[1])
        of_norm = _zeros_by_part(rows, step, 2, width)
        sums = [_zeros_by_part(len(own), step, width + 1, own.size(1)) for own in grads[:2]]
        given = step, x, *ctx.norm, *maps, _nothing(width), *grads
        launch(_normed_backward, *given, of_x, of_norm, *sums)
        first, second = (_weight_and_bias(own.sum(0)) for own in sums)
        of_first = first[0] if len(maps[0]) else None
        return of_x, None, None, *torch.from_numpy(of_norm.sum(0)), of_first, *second


def _nothing(width: int) -> Array:
    return np.zeros((1, width), np.float32)


def _transposed(weight: Tensor) -> Array:
    return array(weight.T)  # PyTorch's copy starts on a cache line, and NumPy's need not.


def _rows_of_a_part(rows: int, weight: Tensor) -> int:
    """Enough that a part's sums are small beside its rows."""
    parts = min(2 * (rows // (8 * min(weight.shape) + 4 * _TILE)) + 2, _MOST_PARTS)
    return _TILE * (rows // (_TILE * parts) + 1)


def _zeros_by_part(rows: int, step: int, *shape: int) -> Array:
    return np.zeros((-(-rows // step), *shape), np.float32)


def _weight_and_bias(sums: Array) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(sums[:-1].T.copy()), torch.from_numpy(sums[-1])


@subroutine
def _load_next(tile: Array, done: int, of: int) -> None:
    """A share of the tile after this one, so that memory works while the product does."""
    share = (4 * tile.size + of - 1) // of
    for place in range(tile.size + done // 4 * share, tile.size + (done // 4 + 1) * share, 16):
        prefetch(tile, place)


@subroutine
def _multiply_run(
    left: Array,
    right: Array,
    onto: Array,
    out: Array,
    tiles: tuple[Array, Array],
    column: int,
    like: Lanes,
) -> None:
    last, last_onto = len(left) - 1, len(onto) - 1
    for a in range(0, len(left), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        of_a = load_like(onto, min(a, last_onto), column, like)
        of_b = load_like(onto, min(b, last_onto), column, like)
        of_c = load_like(onto, min(c, last_onto), column, like)
        of_d = load_like(onto, min(d, last_onto), column, like)
        if not column:
            _load_next(tiles[0], a, len(left))
            _load_next(tiles[1], a, len(left))
        for inner in range(np.uint64(left.shape[1])):
            lanes = load_like(right, inner, column, like)
            of_a += left[np.uint64(a), inner] * lanes
            of_b += left[np.uint64(b), inner] * lanes
            of_c += left[np.uint64(c), inner] * lanes
            of_d += left[np.uint64(d), inner] * lanes
        store(out, a, column, of_a)
        store(out, b, column, of_b)
        store(out, c, column, of_c)
        store(out, d, column, of_d)


@kernel
def _multiply(
    left: Array, right: Array, onto: Array, out: Array, tiles: tuple[Array, Array]
) -> None:
    """``out = onto + left @ right``, four rows at a time. ``onto`` may be ``out``, or one row.

    What follows each of ``tiles`` in memory is needed next.
    """
    is_wide = has_wide_registers()  # Or the sums of four whole runs would spill.
    for column in range(0, out.shape[1], LANES if is_wide else HALF):
        if is_wide and out.shape[1] - column > HALF:
            _multiply_run(left, right, onto, out, tiles, column, zeros())
        else:
            _multiply_run(left, right, onto, out, tiles, column, half_zeros())


@kernel
def _add_gradients(x: Array, grad: Array, sums: Array) -> None:
    """Those of a map's transposed weight and, in a last row, of its bias."""
    _multiply(x.T, grad, sums, sums, (x, grad))
    for column in range(0, grad.shape[1], LANES):
        lanes = zeros()
        for row in range(len(grad)):
            lanes += load(grad, row, column)
        add_to(sums, len(sums) - 1, column, lanes)


@kernel
def _forward(team: Array, x: Array, weight: Array, bias: Array, onto: Array, out: Array) -> None:
    has_both = len(onto) == len(x)
    for start, stop in blocks(team, len(x), 2 * _TILE):
        tile = slice(start, stop)
        _multiply(
            x[tile], weight, onto[tile] if has_both else bias, out[tile], (x[tile], out[tile])
        )
        for row in range(start, stop if has_both else start):
            for column in range(0, out.shape[1], LANES):
                add_to(out, row, column, load(bias, 0, column))


@kernel
def _backward(
    team: Array,
    step: int,
    x: Array,
    weight: Array,
    grad: Array,
    nothing: Array,
    of_x: Array,
    sums: Array,
) -> None:
    for start, stop in blocks(team, len(x), step):
        for first in range(start, stop, _TILE):
            tile = slice(first, first + _TILE)
            _add_gradients(x[tile], grad[tile], sums[start // step])
            if len(of_x):
                _multiply(grad[tile], weight, nothing, of_x[tile], (of_x[tile], x[:0]))


@subroutine
def _centred(x: Array, row: Index, column: Index, norm: Array, mean: Any) -> Lanes:
    return load(x, row, column) + -mean * load(norm, _ONES, column)


@kernel
def _normalise(x: Array, norm: Array, least: float, moments: Array, out: Array) -> None:
    """``moments`` gets each row's mean and inverse deviation."""
    share = np.float32(1 / x.shape[1])
    for row in range(len(x)):
        sums = squares = zeros()
        for column in range(0, x.shape[1], LANES):
            sums += load(x, row, column)
        moments[0, row] = mean = share * total(sums)
        for column in range(0, x.shape[1], LANES):
            centred = _centred(x, row, column, norm, mean)
            squares += centred * centred
        moments[1, row] = share * total(squares)
    for row in range(len(x)):
        moments[1, row] = np.float32(1) / math.sqrt(moments[1, row] + np.float32(least))
    for row in range(len(x)):
        for column in range(0, x.shape[1], LANES):
            unit = moments[1, row] * _centred(x, row, column, norm, moments[0, row])
            store(out, row, column, unit * load(norm, _GAIN, column) + load(norm, _SHIFT, column))


@kernel
def _normed_forward(
    team: Array,
    x: Array,
    norm: Array,
    least: float,
    first: Array,
    second: Array,
    bias: Array,
    nothing: Array,
    of_first: Array,
    of_second: Array,
) -> None:
    scratch, moments = scratch_rows(_TILE, x.shape[1]), scratch_rows(2, _TILE)
    for start, stop in blocks(team, len(x), 2 * _TILE):
        for row in range(start, stop, _TILE):
            tile = slice(row, row + _TILE)
            own, mapped, leading = x[tile], of_first[tile], of_second[tile]
            normed = scratch[: len(own)] if len(first) else mapped
            _normalise(own, norm, least, moments, normed)
            if len(first):
                _multiply(normed, first, nothing, mapped, (own, mapped))
            _multiply(normed[: len(leading)], second, bias, leading, (leading, x[:0]))


@kernel
def _normed_backward(
    team: Array,
    step: int,
    x: Array,
    norm: Array,
    least: float,
    first: Array,
    second: Array,
    nothing: Array,
    grad_first: Array,
    grad_second: Array,
    grad_rows: Array,
    of_x: Array,
    of_norm: Array,
    of_first: Array,
    of_second: Array,
) -> None:
    width, share = x.shape[1], np.float32(1 / x.shape[1])
    normed, back = scratch_rows(_TILE, width), scratch_rows(_TILE, width)
    moments = scratch_rows(2, _TILE)
    for start, stop in blocks(team, len(x), step):
        part = start // step
        for row in range(start, stop, _TILE):
            tile = slice(row, row + _TILE)
            own, count, leading = x[tile], len(x[tile]), len(grad_second[tile])
            _normalise(own, norm, least, moments, normed)
            if len(first):
                _add_gradients(normed[:count], grad_first[tile], of_first[part])
                _multiply(grad_first[tile], first, nothing, back, (own, of_x[tile]))
            else:
                for place in range(count):
                    for column in range(0, width, LANES):
                        store(back, place, column, load(grad_first, row + place, column))
            if leading:
                _add_gradients(normed[:leading], grad_second[tile], of_second[part])
                _multiply(grad_second[tile], second, back, back, (grad_rows[tile], x[:0]))
            for place in range(count):
                mean, inverse = moments[0, place], moments[1, place]
                sums = along = zeros()
                for column in range(0, width, LANES):
                    lanes = load(back, place, column)
                    of_gain = inverse * _centred(own, place, column, norm, mean) * lanes
                    add_to(of_norm[part], _GAIN, column, of_gain)
                    add_to(of_norm[part], _SHIFT, column, lanes)
                    sums += lanes * load(norm, _GAIN, column)
                    along += of_gain * load(norm, _GAIN, column)
                level, tilt = -share * total(sums), -share * inverse * total(along)
                for column in range(0, width, LANES):
                    lanes = load(back, place, column) * load(norm, _GAIN, column)
                    lanes = inverse * (
                        level + lanes + tilt * _centred(own, place, column, norm, mean)
                    )
                    if place < leading:
                        lanes += load(grad_rows, row + place, column)
                    store(of_x, row + place, column, lanes)
