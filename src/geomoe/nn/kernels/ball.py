"""A Mobius bias on the Poincare ball, from tangent vectors to tangent vectors."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geomoe._jit import Array, kernel, subroutine
from geomoe.nn.kernels.dispatch import array, at_unit_curvature, empty, is_fusable, launch
from geomoe.nn.kernels.elementary import angle_ratio, tanh_ratio
from geomoe.nn.kernels.lanes import LANES, load, row_dot, store, zeros
from geomoe.nn.kernels.team import BLOCK, block_sums, blocks, scratch
from geomoe.nn.manifolds import Stereographic
from geomoe.nn.manifolds.radial import SERIES_BELOW, TINY
from geomoe.nn.manifolds.stereographic import BALL_LIMIT, BALL_REACH


def mobius_bias(manifold: Stereographic, v: Tensor, bias: Tensor) -> Tensor:
    r""":math:`\log_0(\exp_0(v) \oplus \exp_0(b))` for each row ``v``."""
    if not (manifold.is_ball and is_fusable(v, bias)):
        return plain_mobius_bias(manifold, v, bias)
    return at_unit_curvature(manifold, _MobiusBias.apply, v, bias)


def plain_mobius_bias(manifold: Stereographic, v: Tensor, bias: Tensor) -> Tensor:
    return manifold.log0(manifold.add(manifold.exp0(v), manifold.exp0(bias)))


class _MobiusBias(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, v: Tensor, bias: Tensor) -> Tensor:
        v, out = v.contiguous(), empty(*v.shape)
        ctx.shift = Shift.of(array(bias), 1.0)
        launch(_forward, v, ctx.shift.point[None], out)
        ctx.save_for_backward(v)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        (v,) = ctx.saved_tensors
        grad_v, grad_shift = empty(*v.shape), block_sums(*v.shape)
        launch(_backward, v, ctx.shift.point[None], grad, grad_v, grad_shift)
        return grad_v, ctx.shift.backward(grad_shift.sum(0))


class Shift(NamedTuple):
    """The point ``into * bias`` that a bias leads to, and what its gradient needs."""

    point: Array
    bias: Array
    into: float
    slope: float

    @classmethod
    def of(cls, bias: Array, bend: float) -> Self:
        """``bend`` is the magnitude of the curvature."""
        squared = bend * float(np.square(bias, dtype=float).sum())
        into, slope = 1 - squared / 3, -1 / 3
        if squared >= SERIES_BELOW:
            into = math.tanh(min(math.sqrt(squared), BALL_REACH)) / math.sqrt(squared)
            slope = ((squared < BALL_REACH**2) * (1 - into * into * squared) - into) / (2 * squared)
        return cls((into * bias.astype(float)).astype(np.float32), bias.copy(), into, bend * slope)

    def backward(self, grad: Array) -> Tensor:
        radial = 2 * self.slope * (grad * self.bias).sum()
        return torch.from_numpy(self.into * grad + radial * self.bias)


# With x = into * v the point and y the shift, the result is a sum of v and y whose two factors
# depend only on vv, vy and yy, their products at curvature -1. `back` is the factor of log0.


@subroutine
def _terms(vv: float, vy: float, yy: float) -> tuple[float, float, float, float, float, float]:
    """The Mobius sum is (a x + b y) / d. Returns into, a, b, 1 / d, its squared length and back."""
    into = tanh_ratio(min(vv, BALL_REACH**2)) * min(1.0, BALL_REACH / math.sqrt(vv))
    xx, xy = into * into * vv, into * vy
    over_d = 1 / max(1 + 2 * xy + xx * yy, TINY)
    mm = max(xx + 2 * xy + yy, 0.0) * over_d
    back = angle_ratio(-min(mm, BALL_LIMIT**2), 1.0) * min(1.0, BALL_LIMIT / math.sqrt(mm))
    return into, 1 + 2 * xy + yy, 1 - xx, over_d, mm, back


@kernel
def find_factors(found: Array, count: int, yy: float) -> None:
    """Replaces ``vv`` and ``vy``, in the first two rows, by the factors of v and of the shift."""
    for place in range(count):
        into, a, b, over_d, _, back = _terms(found[0, place], found[1, place], yy)
        found[0, place], found[1, place] = back * over_d * a * into, back * over_d * b


@kernel
def find_slopes(found: Array, count: int, yy: float) -> None:
    """Takes ``vv``, ``vy``, and the gradient's products with v and the shift, in four rows.

    Leaves five: the two factors, and the loss's slopes in ``vv / 2``, ``vy`` and ``yy / 2``.
    """
    for place in range(count):
        vv, vy = found[0, place], found[1, place]
        along_v, along_shift = found[2, place], found[3, place]
        into, a, b, over_d, mm, back = _terms(vv, vy, yy)
        xx, gain = 1 - b, back * over_d
        into_slope = ((b if vv < BALL_REACH**2 else 0.0) - into) / (2 * vv)
        back_slope = ((mm < BALL_LIMIT**2) / (1 - min(mm, BALL_LIMIT**2)) - back) / (2 * mm)
        into_slope = -1 / 3 if vv < SERIES_BELOW else into_slope
        back_slope = 1 / 3 if mm < SERIES_BELOW else back_slope

        # Reverse mode through the scalars: d_q is the loss's derivative by q.
        d_back = (along_v * a * into + along_shift * b) * over_d
        d_a, d_b = along_v * gain * into, along_shift * gain
        d_spread = d_back * back_slope * over_d
        d_d = -d_back * gain - d_spread * mm
        d_xx, d_xy = d_spread - d_b + d_d * yy, 2 * (d_spread + d_a + d_d)
        d_into = along_v * gain * a + 2 * into * vv * d_xx + vy * d_xy

        found[0, place], found[1, place] = gain * a * into, gain * b
        found[2, place] = 2 * (into * into * d_xx + d_into * into_slope)
        found[3, place], found[4, place] = into * d_xy, 2 * (d_spread + d_a + d_d * xx)


@kernel
def _forward(team: Array, v: Array, shift: Array, out: Array) -> None:
    found, yy = scratch(), np.float64(row_dot(shift, 0, shift, 0))
    for start, stop in blocks(team, len(v), BLOCK):
        count = stop - start
        for place in range(count):
            found[0, place] = row_dot(v, start + place, v, start + place)
            found[1, place] = row_dot(v, start + place, shift, 0)
        find_factors(found, count, yy)
        for place in range(count):
            for column in range(0, v.shape[1], LANES):
                own, shared = load(v, start + place, column), load(shift, 0, column)
                store(out, start + place, column, found[0, place] * own + found[1, place] * shared)


@kernel
def _backward(
    team: Array, v: Array, shift: Array, grad: Array, grad_v: Array, grad_shift: Array
) -> None:
    found, yy = scratch(), np.float64(row_dot(shift, 0, shift, 0))
    for start, stop in blocks(team, len(v), BLOCK):
        count = stop - start
        for place in range(count):
            row = start + place
            found[0, place], found[1, place] = row_dot(v, row, v, row), row_dot(v, row, shift, 0)
            found[2, place] = row_dot(grad, row, v, row)
            found[3, place] = row_dot(grad, row, shift, 0)
        find_slopes(found, count, yy)
        for column in range(0, v.shape[1], LANES):
            shared, sums = load(shift, 0, column), zeros()
            for place in range(count):
                upstream, own = load(grad, start + place, column), load(v, start + place, column)
                of_v = found[0, place] * upstream + found[2, place] * own + found[3, place] * shared
                store(grad_v, start + place, column, of_v)
                sums += (
                    found[1, place] * upstream + found[3, place] * own + found[4, place] * shared
                )
            store(grad_shift, start // BLOCK, column, sums)
