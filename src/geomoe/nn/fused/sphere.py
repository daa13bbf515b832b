"""Averaging over neighbours on the sphere, from tangent vectors to tangent vectors."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geomoe._util.compiled import Array, kernel
from geomoe.nn.fused.dispatch import at_unit_curvature, empty, is_fusable, launch
from geomoe.nn.fused.elementary import angle_ratio, sine_ratio_and_cosine
from geomoe.nn.fused.lanes import LANES, load, row_dot, store
from geomoe.nn.fused.team import BLOCK, blocks, scratch
from geomoe.nn.manifolds import Sphere
from geomoe.nn.manifolds.radial import SERIES_BELOW, TINY
from geomoe.nn.manifolds.sphere import SPHERE_REACH
from geomoe.nn.sparse import SparseMatrix


def spherical_mean(sphere: Sphere, weights: SparseMatrix, v: Tensor) -> Tensor:
    r"""For each row of weights, :math:`\log_0` of the centroid of the :math:`\exp_0(v_j)`."""
    if not is_fusable(v):
        return plain_spherical_mean(sphere, weights, v)
    return at_unit_curvature(sphere, lambda unit: _Log.apply(weights @ _Exp.apply(unit)), v)


def plain_spherical_mean(sphere: Sphere, weights: SparseMatrix, v: Tensor) -> Tensor:
    return sphere.log0(weights @ sphere.exp0(v))


# Between the two kernels a point has its height last, so that its other coordinates line up with
# those of its tangent vector.


class _Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, v: Tensor) -> Tensor:
        v, points = v.contiguous(), empty(len(v), v.size(1) + 1)
        launch(_exp, v, points)
        ctx.save_for_backward(v)
        return points

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (v,) = ctx.saved_tensors
        grad_v = empty(*v.shape)
        launch(_exp_backward, v, grad, grad_v)
        return grad_v


class _Log(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor) -> Tensor:
        v, gains = empty(len(points), points.size(1) - 1), empty(len(points), 3)
        launch(_log, points, v, gains)
        ctx.save_for_backward(points, gains)
        return v

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        points, gains = ctx.saved_tensors
        grad_points = empty(*points.shape)
        launch(_log_backward, points, gains, grad, grad_points)
        return grad_points


@kernel
def find_exp(found: Array, count: int) -> None:
    """From squared lengths in the first row: the gain of exp0, its height, and the gain's slope.

    The slope is in half the squared length. A fourth row gets the height's.
    """
    for place in range(count):
        squared = found[0, place]
        gain, height = sine_ratio_and_cosine(min(squared, SPHERE_REACH**2))
        gain *= min(1.0, SPHERE_REACH / math.sqrt(squared))
        is_free = squared < SPHERE_REACH**2
        slope = (is_free * height - gain) / squared
        found[0, place], found[1, place] = gain, height
        found[2, place] = -1 / 3 if squared < SERIES_BELOW else slope
        found[3, place] = -gain * is_free


@kernel
def find_log(found: Array, count: int) -> None:
    """From squared rises and heights: ``angle_over_rise``, and its slopes as above."""
    for place in range(count):
        given, height = found[0, place], found[1, place]
        is_ahead = (given < SERIES_BELOW * height * height) & (height > TINY**0.5)
        squared = given if is_ahead else max(given, TINY)
        gain, over_radius = angle_ratio(squared, height), 1 / (squared + height * height)
        slope = (given > TINY) * (height * over_radius - gain) / squared
        found[0, place], found[2, place] = gain, -over_radius
        found[1, place] = -2 / 3 * gain * over_radius if is_ahead else slope


@kernel
def _exp(team: Array, v: Array, points: Array) -> None:
    found, width = scratch(), v.shape[1]
    for start, stop in blocks(team, len(v), BLOCK):
        count = stop - start
        for place in range(count):
            found[0, place] = row_dot(v, start + place, v, start + place)
        find_exp(found, count)
        for place in range(count):
            row = start + place
            for column in range(0, width, LANES):
                store(points, row, column, found[0, place] * load(v, row, column))
            points[row, width] = found[1, place]


@kernel
def _exp_backward(team: Array, v: Array, grad: Array, grad_v: Array) -> None:
    found, width = scratch(), v.shape[1]
    for start, stop in blocks(team, len(v), BLOCK):
        count = stop - start
        for place in range(count):
            found[0, place] = row_dot(v, start + place, v, start + place)
        find_exp(found, count)
        for place in range(count):
            row = start + place
            radial = (
                row_dot(v, row, grad, row) * found[2, place] + grad[row, width] * found[3, place]
            )
            for column in range(0, width, LANES):
                own = found[0, place] * load(grad, row, column) + radial * load(v, row, column)
                store(grad_v, row, column, own)


@kernel
def _log(team: Array, points: Array, v: Array, gains: Array) -> None:
    found, width = scratch(), v.shape[1]
    for start, stop in blocks(team, len(v), BLOCK):
        count = stop - start
        for row in range(start, stop):  # A row of v has no room for the height.
            for column in range(0, width, LANES):
                store(v, row, column, load(points, row, column))
        for place in range(count):
            found[0, place] = row_dot(v, start + place, v, start + place)
            found[1, place] = points[start + place, width]
        find_log(found, count)
        for place in range(count):
            row = start + place
            for kind in range(3):
                gains[row, kind] = found[kind, place]
            for column in range(0, width, LANES):
                store(v, row, column, found[0, place] * load(v, row, column))


@kernel
def _log_backward(
    team: Array, points: Array, gains: Array, grad: Array, grad_points: Array
) -> None:
    for start, stop in blocks(team, len(grad), BLOCK):
        for row in range(start, stop):
            along = row_dot(grad, row, points, row)
            for column in range(0, grad.shape[1], LANES):
                radial = along * gains[row, 1] * load(points, row, column)
                store(grad_points, row, column, gains[row, 0] * load(grad, row, column) + radial)
            grad_points[row, grad.shape[1]] = along * gains[row, 2]
