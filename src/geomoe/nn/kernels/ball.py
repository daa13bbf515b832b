"""A Mobius bias on the Poincare ball, from tangent vectors at the origin to tangent vectors.

Write `x = exp0(v)` for the input's point, and `y = exp0(bias)` for the bias's. The result is a
linear combination of `v` and `y`, whose two factors depend only on the dot products `vv`, `vy` and
`yy`. So the kernels take those products, do scalar arithmetic, and combine the two vectors. All the
scalar formulas are for a curvature of -1.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geomoe._jit import Array, kernel, subroutine
from geomoe._jit.parallel import BLOCK_ROWS, block_scratch, block_sums, parallel_blocks
from geomoe._jit.simd import LANES, load, row_dot, store, zeros
from geomoe.nn.kernels.dispatch import as_array, at_unit_curvature, can_use_kernels, empty, launch
from geomoe.nn.kernels.trigonometry import atan2_ratio, tanh_ratio
from geomoe.nn.manifolds import Stereographic
from geomoe.nn.manifolds.radial import SERIES_BELOW, TINY
from geomoe.nn.manifolds.stereographic import BALL_LIMIT, BALL_MAX_STEP

# These name the rows of a block's scratch space. The inputs are dot products among v, y and the
# output's gradient. The results overwrite them.
VV, VY, GRAD_DOT_V, GRAD_DOT_Y = range(4)
V_FACTOR, Y_FACTOR, GRAD_VV, GRAD_VY, GRAD_YY = range(5)


def mobius_bias(manifold: Stereographic, v: Tensor, bias: Tensor) -> Tensor:
    r"""Return $\log_0(\exp_0(v) \oplus \exp_0(b))$ for each row $v$, where $b$ is the bias."""
    if not (manifold.is_ball and can_use_kernels(v, bias)):
        return plain_mobius_bias(manifold, v, bias)
    return at_unit_curvature(manifold, _MobiusBias.apply, v, bias)


def plain_mobius_bias(manifold: Stereographic, v: Tensor, bias: Tensor) -> Tensor:
    """Return the same as `mobius_bias`, in plain PyTorch."""
    return manifold.log0(manifold.add(manifold.exp0(v), manifold.exp0(bias)))


class _MobiusBias(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, v: Tensor, bias: Tensor) -> Tensor:
        v, out = v.contiguous(), empty(*v.shape)
        ctx.bias = BallBias.from_tangent(as_array(bias), 1.0)
        launch(_forward, v, ctx.bias.point[None], out)
        ctx.save_for_backward(v)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        (v,) = ctx.saved_tensors
        grad_v, grad_y = empty(*v.shape), block_sums(*v.shape)
        launch(_backward, v, ctx.bias.point[None], grad, grad_v, grad_y)
        return grad_v, ctx.bias.backward(grad_y.sum(0))


class BallBias(NamedTuple):
    """A bias as a point on the ball, with what is needed to backpropagate to the bias.

    Attributes:
        point: `exp0(tangent)`, which is `factor * tangent`.
        tangent: The bias itself.
        factor: The ratio of the two.
        slope: The derivative of `factor` with respect to the squared length of `tangent`.
    """

    point: Array
    tangent: Array
    factor: float
    slope: float

    @classmethod
    def from_tangent(cls, tangent: Array, abs_curvature: float) -> Self:
        """Map a bias to the ball of curvature `-abs_curvature`."""
        squared = abs_curvature * float(np.square(tangent, dtype=float).sum())
        factor, slope = 1 - squared / 3, -1 / 3
        if squared >= SERIES_BELOW:
            factor = math.tanh(min(math.sqrt(squared), BALL_MAX_STEP)) / math.sqrt(squared)
            tanh_slope = (squared < BALL_MAX_STEP**2) * (1 - factor * factor * squared)
            slope = (tanh_slope - factor) / (2 * squared)
        point = (factor * tangent.astype(float)).astype(np.float32)
        return cls(point, tangent.copy(), factor, abs_curvature * slope)

    def backward(self, grad_point: Array) -> Tensor:
        """Return the gradient of the bias, given the gradient of `point`."""
        radial = 2 * self.slope * (grad_point * self.tangent).sum()
        return torch.from_numpy(self.factor * grad_point + radial * self.tangent)


@subroutine
def _mobius_terms(
    vv: float, vy: float, yy: float
) -> tuple[float, float, float, float, float, float]:
    """Return the scalars in the Mobius sum `m = (a x + b y) / d` and in the maps around it.

    They are `exp_factor`, `a`, `b`, `1 / d`, the squared length `mm`, and `log_factor`, such that
    `x = exp_factor * v` and `log0(m) = log_factor * m`.
    """
    exp_factor = tanh_ratio(min(vv, BALL_MAX_STEP**2)) * min(1.0, BALL_MAX_STEP / math.sqrt(vv))
    xx, xy = exp_factor * exp_factor * vv, exp_factor * vy
    inverse_d = 1 / max(1 + 2 * xy + xx * yy, TINY)
    mm = max(xx + 2 * xy + yy, 0.0) * inverse_d
    log_factor = atan2_ratio(-min(mm, BALL_LIMIT**2), 1.0) * min(1.0, BALL_LIMIT / math.sqrt(mm))
    return exp_factor, 1 + 2 * xy + yy, 1 - xx, inverse_d, mm, log_factor


@kernel
def mobius_factors(scratch: Array, count: int, yy: float) -> None:
    """Turn `VV` and `VY` into `V_FACTOR` and `Y_FACTOR`, in the first `count` columns."""
    for i in range(count):
        exp_factor, a, b, inverse_d, _, log_factor = _mobius_terms(
            scratch[VV, i], scratch[VY, i], yy
        )
        scratch[V_FACTOR, i] = log_factor * inverse_d * a * exp_factor
        scratch[Y_FACTOR, i] = log_factor * inverse_d * b


@kernel
def mobius_factors_backward(scratch: Array, count: int, yy: float) -> None:
    """Turn the four dot products into the factors and the gradients, in the first `count` columns.

    `GRAD_VV` and `GRAD_YY` are the gradients with respect to `vv / 2` and `yy / 2`, so that they
    can multiply `v` and `y` directly.
    """
    for i in range(count):
        vv, vy = scratch[VV, i], scratch[VY, i]
        grad_dot_v, grad_dot_y = scratch[GRAD_DOT_V, i], scratch[GRAD_DOT_Y, i]
        exp_factor, a, b, inverse_d, mm, log_factor = _mobius_terms(vv, vy, yy)
        xx, scale = 1 - b, log_factor * inverse_d
        # These are the derivatives of exp_factor by vv, and of log_factor by mm.
        exp_slope = ((b if vv < BALL_MAX_STEP**2 else 0.0) - exp_factor) / (2 * vv)
        log_slope = ((mm < BALL_LIMIT**2) / (1 - min(mm, BALL_LIMIT**2)) - log_factor) / (2 * mm)
        exp_slope = -1 / 3 if vv < SERIES_BELOW else exp_slope
        log_slope = 1 / 3 if mm < SERIES_BELOW else log_slope

        # This backpropagates through `_mobius_terms`. The sum is the numerator of mm.
        grad_log = (grad_dot_v * a * exp_factor + grad_dot_y * b) * inverse_d
        grad_a, grad_b = grad_dot_v * scale * exp_factor, grad_dot_y * scale
        grad_sum = grad_log * log_slope * inverse_d
        grad_d = -grad_log * scale - grad_sum * mm
        grad_xx, grad_xy = grad_sum - grad_b + grad_d * yy, 2 * (grad_sum + grad_a + grad_d)
        grad_exp = grad_dot_v * scale * a + 2 * exp_factor * vv * grad_xx + vy * grad_xy

        scratch[V_FACTOR, i], scratch[Y_FACTOR, i] = scale * a * exp_factor, scale * b
        scratch[GRAD_VV, i] = 2 * (exp_factor * exp_factor * grad_xx + grad_exp * exp_slope)
        scratch[GRAD_VY, i] = exp_factor * grad_xy
        scratch[GRAD_YY, i] = 2 * (grad_sum + grad_a + grad_d * xx)


@kernel
def _forward(schedule: Array, v: Array, y: Array, out: Array) -> None:
    """Write the result for each row of `v`. The point `y` is a matrix of one row."""
    scratch, yy = block_scratch(), np.float64(row_dot(y, 0, y, 0))
    for start, stop in parallel_blocks(schedule, len(v), BLOCK_ROWS):
        count = stop - start
        for i in range(count):
            row = start + i
            scratch[VV, i], scratch[VY, i] = row_dot(v, row, v, row), row_dot(v, row, y, 0)
        mobius_factors(scratch, count, yy)
        for i in range(count):
            for channel in range(0, v.shape[1], LANES):
                v_part, y_part = load(v, start + i, channel), load(y, 0, channel)
                result = scratch[V_FACTOR, i] * v_part + scratch[Y_FACTOR, i] * y_part
                store(out, start + i, channel, result)


@kernel
def _backward(
    schedule: Array, v: Array, y: Array, grad: Array, grad_v: Array, grad_y: Array
) -> None:
    """Write `grad_v`, and each block's contribution to the gradient of `y` as a row of `grad_y`."""
    scratch, yy = block_scratch(), np.float64(row_dot(y, 0, y, 0))
    for start, stop in parallel_blocks(schedule, len(v), BLOCK_ROWS):
        count = stop - start
        for i in range(count):
            row = start + i
            scratch[VV, i], scratch[VY, i] = row_dot(v, row, v, row), row_dot(v, row, y, 0)
            scratch[GRAD_DOT_V, i] = row_dot(grad, row, v, row)
            scratch[GRAD_DOT_Y, i] = row_dot(grad, row, y, 0)
        mobius_factors_backward(scratch, count, yy)
        for channel in range(0, v.shape[1], LANES):
            y_part, sums = load(y, 0, channel), zeros()
            for i in range(count):
                grad_part, v_part = load(grad, start + i, channel), load(v, start + i, channel)
                grad_vy = scratch[GRAD_VY, i]
                to_v = scratch[V_FACTOR, i] * grad_part + scratch[GRAD_VV, i] * v_part
                store(grad_v, start + i, channel, to_v + grad_vy * y_part)
                to_y = scratch[Y_FACTOR, i] * grad_part + grad_vy * v_part
                sums += to_y + scratch[GRAD_YY, i] * y_part
            store(grad_y, start // BLOCK_ROWS, channel, sums)
