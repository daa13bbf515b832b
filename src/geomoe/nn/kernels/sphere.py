"""A mean over neighbours on the sphere, from tangent vectors at the pole to tangent vectors.

The point `exp0(v)` is a multiple of `v`, together with a *height* along the pole's axis. So the
kernels never store points, only that factor and that height. In the same way, `log0` of a sum of
points is a multiple of the sum's horizontal part. All the scalar formulas are for a curvature of 1.

A *slope* here is a derivative with respect to half the squared length of a vector, unless it is
named for the height. Multiplying a slope by the vector gives the gradient.
"""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geomoe._jit import Array, kernel
from geomoe._jit.parallel import BLOCK_ROWS, block_scratch, block_sums, parallel_blocks
from geomoe._jit.simd import LANES, add_to, load, row_dot, store, sum_lanes, zeros
from geomoe.nn.kernels.csr import row_entries
from geomoe.nn.kernels.dispatch import at_unit_curvature, can_use_kernels, empty, launch
from geomoe.nn.kernels.trigonometry import atan2_ratio, sine_ratio_and_cosine
from geomoe.nn.manifolds import Sphere
from geomoe.nn.manifolds.radial import SERIES_BELOW, TINY
from geomoe.nn.manifolds.sphere import SPHERE_MAX_STEP
from geomoe.nn.sparse import SparseMatrix

# These name the rows of a block's scratch space. The results of each map overwrite its inputs.
SQUARED_LENGTH, HEIGHT = range(2)
EXP_FACTOR, EXP_HEIGHT, EXP_FACTOR_SLOPE, EXP_HEIGHT_SLOPE = range(4)
LOG_FACTOR, LOG_FACTOR_SLOPE, LOG_FACTOR_BY_HEIGHT = range(3)


def spherical_mean(sphere: Sphere, weights: SparseMatrix, v: Tensor, bias: Tensor) -> Tensor:
    r"""Return $\log_0$ of the weighted centroid of the points $\exp_0(v_j + b)$, for each row."""
    if not can_use_kernels(v, weights.values) or weights.values.requires_grad:
        return plain_spherical_mean(sphere, weights, v, bias)
    return at_unit_curvature(sphere, partial(_SphericalMean.apply, weights), v, bias)


def plain_spherical_mean(sphere: Sphere, weights: SparseMatrix, v: Tensor, bias: Tensor) -> Tensor:
    """Return the same as `spherical_mean`, in plain PyTorch."""
    return sphere.log0(weights @ sphere.exp0(v + bias))


class _SphericalMean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: SparseMatrix, v: Tensor, bias: Tensor) -> Tensor:
        weights.pattern.check_operand(v)
        biased, out = (v + bias).contiguous(), empty(len(weights), v.size(1))
        exp_terms = np.empty((len(v), 4), np.float32)
        log_terms = np.empty((len(out), 3), np.float32)
        launch(_send, biased, exp_terms)
        launch(_receive, *_csr(weights), biased, exp_terms, log_terms, out)
        ctx.weights, ctx.terms = weights, (exp_terms, log_terms)
        ctx.save_for_backward(biased, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        (biased, out), (exp_terms, log_terms) = ctx.saved_tensors, ctx.terms
        grad_sums, grad_heights = empty(*out.shape), np.empty(len(out), np.float32)
        launch(_receive_backward, out, log_terms, grad, grad_sums, grad_heights)
        grad_v, grad_bias = empty(*biased.shape), block_sums(*biased.shape)
        csr = _csr(ctx.weights.transposed)
        launch(_send_backward, *csr, biased, exp_terms, grad_sums, grad_heights, grad_v, grad_bias)
        return None, grad_v, torch.from_numpy(grad_bias.sum(0))


def _csr(matrix: SparseMatrix) -> tuple[Tensor, Tensor, Tensor]:
    return matrix.pattern.indptr, matrix.pattern.columns, matrix.values


@kernel
def exp_map_terms(scratch: Array, count: int) -> None:
    """Turn `SQUARED_LENGTH` into the four `EXP_` terms, in the first `count` columns."""
    for i in range(count):
        squared = scratch[SQUARED_LENGTH, i]
        factor, height = sine_ratio_and_cosine(min(squared, SPHERE_MAX_STEP**2))
        factor *= min(1.0, SPHERE_MAX_STEP / math.sqrt(squared))
        is_unclipped = squared < SPHERE_MAX_STEP**2
        slope = (is_unclipped * height - factor) / squared
        scratch[EXP_FACTOR, i], scratch[EXP_HEIGHT, i] = factor, height
        scratch[EXP_FACTOR_SLOPE, i] = -1 / 3 if squared < SERIES_BELOW else slope
        scratch[EXP_HEIGHT_SLOPE, i] = -factor * is_unclipped


@kernel
def log_map_terms(scratch: Array, count: int) -> None:
    """Turn `SQUARED_LENGTH` and `HEIGHT` into the three `LOG_` terms, in the first `count` columns.

    The length is that of a point's horizontal part. The point need not lie on the sphere.
    """
    for i in range(count):
        squared, height = scratch[SQUARED_LENGTH, i], scratch[HEIGHT, i]
        is_near_pole = (squared < SERIES_BELOW * height * height) & (height > TINY**0.5)
        clamped = squared if is_near_pole else max(squared, TINY)
        factor, inverse_square = atan2_ratio(clamped, height), 1 / (clamped + height * height)
        slope = (squared > TINY) * (height * inverse_square - factor) / clamped
        scratch[LOG_FACTOR, i], scratch[LOG_FACTOR_BY_HEIGHT, i] = factor, -inverse_square
        scratch[LOG_FACTOR_SLOPE, i] = -2 / 3 * factor * inverse_square if is_near_pole else slope


@kernel
def _send(schedule: Array, v: Array, exp_terms: Array) -> None:
    """Write the four `EXP_` terms of each row of `v`."""
    scratch = block_scratch()
    for start, stop in parallel_blocks(schedule, len(v), BLOCK_ROWS):
        for row in range(start, stop):
            scratch[SQUARED_LENGTH, row - start] = row_dot(v, row, v, row)
        exp_map_terms(scratch, stop - start)
        for row in range(start, stop):
            for term in range(4):
                exp_terms[row, term] = scratch[term, row - start]


@kernel
def _receive(
    schedule: Array,
    indptr: Array,
    columns: Array,
    weights: Array,
    v: Array,
    exp_terms: Array,
    log_terms: Array,
    out: Array,
) -> None:
    """Write `log0` of each row's weighted sum of points, and the row's three `LOG_` terms."""
    scratch = block_scratch()
    for start, stop in parallel_blocks(schedule, len(out), BLOCK_ROWS):
        for row in range(start, stop):
            squares = zeros()
            for channel in range(0, v.shape[1], LANES):
                sums, height = zeros(), np.float32(0)
                for entry in row_entries(indptr, row):
                    node = np.uint64(columns[entry])
                    sums += weights[entry] * exp_terms[node, EXP_FACTOR] * load(v, node, channel)
                    height += weights[entry] * exp_terms[node, EXP_HEIGHT]
                store(out, row, channel, sums)
                squares += sums * sums
                scratch[HEIGHT, row - start] = height
            scratch[SQUARED_LENGTH, row - start] = sum_lanes(squares)
        log_map_terms(scratch, stop - start)
        for row in range(start, stop):
            i = row - start
            factor = log_terms[row, LOG_FACTOR] = scratch[LOG_FACTOR, i]
            # The backward pass has only the output, which is `factor` times the sum.
            log_terms[row, LOG_FACTOR_SLOPE] = scratch[LOG_FACTOR_SLOPE, i] / factor**2
            log_terms[row, LOG_FACTOR_BY_HEIGHT] = scratch[LOG_FACTOR_BY_HEIGHT, i] / factor
            for channel in range(0, v.shape[1], LANES):
                store(out, row, channel, factor * load(out, row, channel))


@kernel
def _receive_backward(
    schedule: Array,
    out: Array,
    log_terms: Array,
    grad: Array,
    grad_sums: Array,
    grad_heights: Array,
) -> None:
    """Backpropagate through `log0`, to the horizontal part and the height of each row's sum."""
    for start, stop in parallel_blocks(schedule, len(out), BLOCK_ROWS):
        for row in range(start, stop):
            dot = row_dot(grad, row, out, row)
            grad_heights[row] = dot * log_terms[row, LOG_FACTOR_BY_HEIGHT]
            for channel in range(0, out.shape[1], LANES):
                radial = dot * log_terms[row, LOG_FACTOR_SLOPE] * load(out, row, channel)
                direct = log_terms[row, LOG_FACTOR] * load(grad, row, channel)
                store(grad_sums, row, channel, direct + radial)


@kernel
def _send_backward(
    schedule: Array,
    indptr: Array,
    receivers: Array,
    weights: Array,
    v: Array,
    exp_terms: Array,
    grad_sums: Array,
    grad_heights: Array,
    grad_v: Array,
    grad_bias: Array,
) -> None:
    """Backpropagate through the weighted sums and `exp0`, given the transposed weights.

    Each block adds its contribution to one row of `grad_bias`.
    """
    for start, stop in parallel_blocks(schedule, len(v), BLOCK_ROWS):
        for node in range(start, stop):
            products, grad_height = zeros(), np.float32(0)
            for channel in range(0, v.shape[1], LANES):
                grad_point, grad_height = zeros(), np.float32(0)
                for entry in row_entries(indptr, node):
                    grad_point += weights[entry] * load(grad_sums, receivers[entry], channel)
                    grad_height += weights[entry] * grad_heights[np.uint64(receivers[entry])]
                store(grad_v, node, channel, grad_point)
                products += grad_point * load(v, node, channel)
            radial = sum_lanes(products) * exp_terms[node, EXP_FACTOR_SLOPE]
            radial += grad_height * exp_terms[node, EXP_HEIGHT_SLOPE]
            for channel in range(0, v.shape[1], LANES):
                direct = exp_terms[node, EXP_FACTOR] * load(grad_v, node, channel)
                result = direct + radial * load(v, node, channel)
                store(grad_v, node, channel, result)
                add_to(grad_bias, start // BLOCK_ROWS, channel, result)
