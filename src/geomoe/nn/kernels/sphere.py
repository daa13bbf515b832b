"""Averaging over neighbours on the sphere, from tangent vectors to tangent vectors."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geomoe._jit import Array, kernel
from geomoe.nn.kernels.dispatch import at_unit_curvature, empty, is_fusable, launch
from geomoe.nn.kernels.elementary import angle_ratio, sine_ratio_and_cosine
from geomoe.nn.kernels.lanes import LANES, add_to, load, row_dot, store, total, zeros
from geomoe.nn.kernels.products import entries_of
from geomoe.nn.kernels.team import BLOCK, block_sums, blocks, scratch
from geomoe.nn.manifolds import Sphere
from geomoe.nn.manifolds.radial import SERIES_BELOW, TINY
from geomoe.nn.manifolds.sphere import SPHERE_REACH
from geomoe.nn.sparse import SparseMatrix


def spherical_mean(sphere: Sphere, weights: SparseMatrix, v: Tensor, bias: Tensor) -> Tensor:
    r"""For each row of weights, :math:`\log_0` of the centroid of the :math:`\exp_0(v_j + b)`."""
    if not is_fusable(v, weights.values) or weights.values.requires_grad:
        return plain_spherical_mean(sphere, weights, v, bias)
    return at_unit_curvature(sphere, partial(_Mean.apply, weights), v, bias)


def plain_spherical_mean(sphere: Sphere, weights: SparseMatrix, v: Tensor, bias: Tensor) -> Tensor:
    return sphere.log0(weights @ sphere.exp0(v + bias))


class _Mean(torch.autograd.Function):
    """No point is ever written down: it is a multiple of its tangent vector, and a height."""

    @staticmethod
    def forward(ctx: Any, weights: SparseMatrix, v: Tensor, bias: Tensor) -> Tensor:
        weights.pattern.check_fits(v)
        moved, out = (v + bias).contiguous(), empty(len(weights), v.size(1))
        sent, logs = np.empty((len(v), 4), "f4"), np.empty((len(out), 3), "f4")
        launch(_send, moved, sent)
        launch(_receive, *_entries(weights), moved, sent, logs, out)
        ctx.weights, ctx.tables = weights, (sent, logs)
        ctx.save_for_backward(moved, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        (moved, out), (sent, logs) = ctx.saved_tensors, ctx.tables
        of_sums, of_heights = empty(*out.shape), np.empty(len(out), "f4")
        of_v, of_bias = empty(*moved.shape), block_sums(*moved.shape)
        launch(_receive_backward, out, logs, grad, of_sums, of_heights)
        entries = _entries(ctx.weights.transposed)
        launch(_send_backward, *entries, moved, sent, of_sums, of_heights, of_v, of_bias)
        return None, of_v, torch.from_numpy(of_bias.sum(0))


def _entries(matrix: SparseMatrix) -> tuple[Tensor, Tensor, Tensor]:
    return matrix.pattern.indptr, matrix.pattern.columns, matrix.values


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
def _send(team: Array, v: Array, sent: Array) -> None:
    found = scratch()
    for start, stop in blocks(team, len(v), BLOCK):
        for row in range(start, stop):
            found[0, row - start] = row_dot(v, row, v, row)
        find_exp(found, stop - start)
        for row in range(start, stop):
            for kind in range(4):
                sent[row, kind] = found[kind, row - start]


@kernel
def _receive(
    team: Array,
    indptr: Array,
    columns: Array,
    weights: Array,
    v: Array,
    sent: Array,
    logs: Array,
    out: Array,
) -> None:
    found = scratch()
    for start, stop in blocks(team, len(out), BLOCK):
        for row in range(start, stop):
            squares = zeros()
            for channel in range(0, v.shape[1], LANES):
                sums, height = zeros(), np.float32(0)
                for entry in entries_of(indptr, row):
                    node = np.uint64(columns[entry])
                    sums += weights[entry] * sent[node, 0] * load(v, node, channel)
                    height += weights[entry] * sent[node, 1]
                store(out, row, channel, sums)
                squares += sums * sums
                found[1, row - start] = height
            found[0, row - start] = total(squares)
        find_log(found, stop - start)
        for row in range(start, stop):
            gain = logs[row, 0] = found[0, row - start]
            # The slopes are for products with the result, which is `gain` times the sum.
            logs[row, 1], logs[row, 2] = (
                found[1, row - start] / gain**2,
                found[2, row - start] / gain,
            )
            for channel in range(0, v.shape[1], LANES):
                store(out, row, channel, gain * load(out, row, channel))


@kernel
def _receive_backward(
    team: Array, out: Array, logs: Array, grad: Array, of_sums: Array, of_heights: Array
) -> None:
    for start, stop in blocks(team, len(out), BLOCK):
        for row in range(start, stop):
            along = row_dot(grad, row, out, row)
            of_heights[row] = along * logs[row, 2]
            for channel in range(0, out.shape[1], LANES):
                radial = along * logs[row, 1] * load(out, row, channel)
                store(of_sums, row, channel, logs[row, 0] * load(grad, row, channel) + radial)


@kernel
def _send_backward(
    team: Array,
    indptr: Array,
    rows: Array,
    weights: Array,
    v: Array,
    sent: Array,
    of_sums: Array,
    of_heights: Array,
    of_v: Array,
    of_bias: Array,
) -> None:
    for start, stop in blocks(team, len(v), BLOCK):
        for node in range(start, stop):
            along, of_height = zeros(), np.float32(0)
            for channel in range(0, v.shape[1], LANES):
                sums, of_height = zeros(), np.float32(0)
                for entry in entries_of(indptr, node):
                    sums += weights[entry] * load(of_sums, rows[entry], channel)
                    of_height += weights[entry] * of_heights[np.uint64(rows[entry])]
                store(of_v, node, channel, sums)
                along += sums * load(v, node, channel)
            radial = total(along) * sent[node, 2] + of_height * sent[node, 3]
            for channel in range(0, v.shape[1], LANES):
                lanes = sent[node, 0] * load(of_v, node, channel) + radial * load(v, node, channel)
                store(of_v, node, channel, lanes)
                add_to(of_bias, start // BLOCK, channel, lanes)
