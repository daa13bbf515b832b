"""A flat, a hyperbolic and a spherical expert that share a linear map, in one pass over the edges.

What a node sends in each space is a multiple of its mapped row, plus one of that space's bias. So
each edge reads one row and four numbers, and feeds all three averages.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geomoe._jit import Array, kernel, prefetch
from geomoe.nn.adjacency import Adjacency
from geomoe.nn.conv.gcn import EuclideanGCNConv, SphericalGCNConv
from geomoe.nn.conv.stereographic import HGCNConv
from geomoe.nn.kernels.ball import Shift, find_factors, find_slopes
from geomoe.nn.kernels.dispatch import array, empty, launch
from geomoe.nn.kernels.dropout import Mask, masked
from geomoe.nn.kernels.lanes import (
    LANES,
    add_to,
    assume_width,
    known_width,
    load,
    row_dot,
    store,
    total,
    where_positive,
    zeros,
)
from geomoe.nn.kernels.products import column_ahead, entries_of, prefetch_row
from geomoe.nn.kernels.sphere import find_exp, find_log
from geomoe.nn.kernels.team import BLOCK, block_sums, blocks, scratch
from geomoe.nn.sparse import SparseMatrix

_FLAT, _BALL, _SPHERE = range(3)
_OF_ROW, _OF_SHIFT, _GAIN, _HEIGHT = range(4)  # What a node sends beside its row.
_RADIAL, _OF_HEIGHT = 3, 4  # What it sends back, after a factor for each space.


class Spaces(NamedTuple):
    """Each space's bias, the ball's as a point, and the magnitudes of the two curvatures."""

    biases: Array
    ball: float
    sphere: float
    width: tuple[int, ...]  # From `known_width`.


class Links(NamedTuple):
    indptr: Array
    columns: Array
    symmetric: Array
    mean: Array

    @classmethod
    def of(cls, symmetric: SparseMatrix, mean: SparseMatrix) -> "Links":
        pattern = symmetric.pattern
        return cls(*map(array, [pattern.indptr, pattern.columns, symmetric.values, mean.values]))


def are_fixed_spaces(ball: Any, sphere: Any) -> bool:
    """Whether two layers lie on a ball and a sphere whose curvatures are not learned."""
    is_fixed = ball.manifold.log_stretch is None and sphere.manifold.log_stretch is None
    return bool(is_fixed and ball.manifold.is_ball)


def are_three_spaces(layers: Iterable[Any]) -> bool:
    """Whether :func:`mixed_spaces` serves these layers."""
    if tuple(map(type, layers)) != (EuclideanGCNConv, HGCNConv, SphericalGCNConv):
        return False
    _, ball, sphere = layers
    return are_fixed_spaces(ball, sphere) and ball.normalisation == "mean"


def mixed_spaces(
    layers: Iterable[Any],
    adjacency: Adjacency,
    mapped: Tensor,
    own: Tensor,
    weights: Tensor,
    rate: float,
    nodes: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """``dropout(relu(own + sum(weights * experts)))``, and the experts. Its twin is the layers.

    The rows drop what those of ``nodes`` would in the whole graph.
    """
    _, ball, sphere = layers
    curvatures, biases = (
        (ball.manifold.curvature, sphere.manifold.curvature),
        [n.bias for n in layers],
    )
    mixed: tuple[Tensor, Tensor] = _MixedSpaces.apply(
        adjacency, curvatures, Mask.draw(rate), nodes, mapped, own, weights, *biases
    )
    return mixed


class _MixedSpaces(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        adjacency: Adjacency,
        curvatures: tuple[float, float],
        mask: Mask,
        nodes: Tensor | None,
        mapped: Tensor,
        own: Tensor,
        weights: Tensor,
        *biases: Tensor,
    ) -> tuple[Tensor, Tensor]:
        flat, ball, sphere = map(array, biases)
        ctx.shift = Shift.of(ball, abs(curvatures[0]))
        vectors = np.stack([flat, ctx.shift.point, sphere])
        ctx.spaces = Spaces(vectors, abs(curvatures[0]), abs(curvatures[1]), known_width(len(flat)))
        ctx.adjacency, ctx.gain = adjacency, mask.gain
        mapped, weights = mapped.contiguous(), weights.contiguous()
        sent, logs = empty(len(mapped), 4), empty(3, len(own))
        experts, out = empty(3, *own.shape), empty(*own.shape)
        launch(_send, ctx.spaces, mapped, sent)
        links = Links.of(adjacency.symmetric, adjacency.mean)
        results = array(experts).reshape(-1, own.size(1)), logs, out
        dropping = *mask, np.arange(len(own)) if nodes is None else nodes
        launch(_receive, ctx.spaces, links, mapped, sent, own, weights, *dropping, *results)
        ctx.save_for_backward(mapped, sent, weights, experts, logs, out)
        ctx.set_materialize_grads(False)
        return out, experts

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor | None, given: Tensor | None) -> tuple[Tensor | None, ...]:
        mapped, sent, weights, experts, logs, out = ctx.saved_tensors
        of_own, of_weights = empty(*out.shape), empty(*weights.shape)
        of_flat, of_curved = block_sums(*out.shape), block_sums(len(mapped), 2, out.size(1))
        grad = torch.zeros_like(out) if grad is None else grad
        mixed = ctx.spaces, experts.flatten(0, 1), weights, out
        launch(_mix_backward, *mixed, grad, ctx.gain, of_own, of_weights, of_flat)
        if given is None:  # Each expert's gradient is a multiple of one row.
            upstream, factors = [of_own] * 3, array(weights)
            along, flat = factors[_SPHERE] * array(of_weights)[_SPHERE], of_flat.sum(0)
        else:
            upstream = list(weights[..., None] * of_own + given)
            factors = np.ones_like(array(weights))
            along = array((upstream[_SPHERE] * experts[_SPHERE]).sum(1))
            flat = array(upstream[_FLAT].sum(0))
        gain, radial, of_height = array(logs)
        returned = np.stack([*factors[:2], factors[2] * gain, along * radial, along * of_height], 1)
        links = Links.of(ctx.adjacency.symmetric.transposed, ctx.adjacency.mean.transposed)
        of_mapped = empty(*mapped.shape)
        given_back = *upstream, experts[_SPHERE], returned
        launch(_send_backward, ctx.spaces, links, mapped, sent, *given_back, of_mapped, of_curved)
        ball, sphere = of_curved.sum(0)
        of_biases = torch.from_numpy(flat), ctx.shift.backward(ball), torch.from_numpy(sphere)
        return None, None, None, None, of_mapped, of_own, of_weights, *of_biases


@kernel
def _measure(
    spaces: Spaces, mapped: Array, start: int, count: int, ball: Array, sphere: Array
) -> None:
    """The products that the ball's factors and the sphere's depend on, for one block."""
    assume_width(spaces.width, (spaces.biases, mapped))
    for place in range(count):
        squared = with_shift = moved_squared = zeros()
        for channel in range(0, mapped.shape[1], LANES):
            row = load(mapped, start + place, channel)
            moved = row + load(spaces.biases, _SPHERE, channel)
            squared += row * row
            with_shift += row * load(spaces.biases, _BALL, channel)
            moved_squared += moved * moved
        ball[0, place], ball[1, place] = (
            spaces.ball * total(squared),
            spaces.ball * total(with_shift),
        )
        sphere[0, place] = spaces.sphere * total(moved_squared)


@kernel
def _send(team: Array, spaces: Spaces, mapped: Array, sent: Array) -> None:
    ball, sphere = scratch(), scratch()
    yy = spaces.ball * row_dot(spaces.biases, _BALL, spaces.biases, _BALL)
    for start, stop in blocks(team, len(mapped), BLOCK):
        count = stop - start
        _measure(spaces, mapped, start, count, ball, sphere)
        find_factors(ball, count, yy)
        find_exp(sphere, count)
        for place in range(count):
            row = np.uint64(start + place)
            sent[row, _OF_ROW], sent[row, _OF_SHIFT] = ball[0, place], ball[1, place]
            sent[row, _GAIN], sent[row, _HEIGHT] = sphere[0, place], sphere[1, place]


@kernel
def _receive(
    team: Array,
    spaces: Spaces,
    links: Links,
    mapped: Array,
    sent: Array,
    own: Array,
    weights: Array,
    kept_gain: float,
    least: int,
    seed: int,
    nodes: Array,
    experts: Array,
    logs: Array,
    out: Array,
) -> None:
    assume_width(spaces.width, (spaces.biases, mapped, own, experts, out))
    found, (rows, width), biases = scratch(), out.shape, spaces.biases
    for start, stop in blocks(team, rows, BLOCK):
        count = stop - start
        for row in range(start, stop):
            squared = zeros()
            for channel in range(0, width, LANES):
                flat = ball = sphere = zeros()
                of_shift = gain = height = np.float32(0)
                for entry in entries_of(links.indptr, row):
                    ahead, node = (
                        column_ahead(links.columns, entry),
                        np.uint64(links.columns[entry]),
                    )
                    if not channel:
                        prefetch_row(mapped, ahead)
                        prefetch(sent, 4 * ahead)
                    lanes, symmetric = load(mapped, node, channel), links.symmetric[entry]
                    flat += symmetric * lanes
                    ball += links.mean[entry] * sent[node, _OF_ROW] * lanes
                    sphere += symmetric * sent[node, _GAIN] * lanes
                    of_shift += links.mean[entry] * sent[node, _OF_SHIFT]
                    gain += symmetric * sent[node, _GAIN]
                    height += symmetric * sent[node, _HEIGHT]
                sphere += gain * load(biases, _SPHERE, channel)
                squared += sphere * sphere
                store(experts, row, channel, flat + load(biases, _FLAT, channel))
                store(experts, rows + row, channel, ball + of_shift * load(biases, _BALL, channel))
                store(experts, 2 * rows + row, channel, sphere)
                found[1, row - start] = height
            found[0, row - start] = spaces.sphere * total(squared)
        find_log(found, count)
        for place in range(count):
            row, back = start + place, found[0, place]
            # The slopes are for products with the result, which is `back` times the sum.
            logs[0, row], logs[2, row] = back, found[2, place] / back
            logs[1, row] = spaces.sphere * found[1, place] / (back * back)
            for channel in range(0, width, LANES):
                sphere = back * load(experts, 2 * rows + row, channel)
                store(experts, 2 * rows + row, channel, sphere)
                mixed = load(own, row, channel) + weights[_SPHERE, row] * sphere
                for space in (_FLAT, _BALL):
                    mixed += weights[space, row] * load(experts, space * rows + row, channel)
                active = where_positive(mixed, mixed)
                store(
                    out,
                    row,
                    channel,
                    masked(active, nodes[row] * width + channel, kept_gain, least, seed),
                )


@kernel
def _mix_backward(
    team: Array,
    spaces: Spaces,
    experts: Array,
    weights: Array,
    out: Array,
    grad: Array,
    kept_gain: float,
    of_own: Array,
    of_weights: Array,
    of_flat: Array,
) -> None:
    assume_width(spaces.width, (experts, out, grad, of_own, of_flat))
    rows, width = out.shape
    for start, stop in blocks(team, rows, BLOCK):
        for row in range(start, stop):
            for channel in range(0, width, LANES):
                lanes = where_positive(
                    load(out, row, channel), kept_gain * load(grad, row, channel)
                )
                store(of_own, row, channel, lanes)
                add_to(of_flat, start // BLOCK, channel, weights[_FLAT, row] * lanes)
            for space in range(3):
                of_weights[space, row] = row_dot(experts, space * rows + row, of_own, row)


@kernel
def _send_backward(
    team: Array,
    spaces: Spaces,
    links: Links,
    mapped: Array,
    sent: Array,
    of_flat: Array,
    of_ball: Array,
    of_sphere: Array,
    on_sphere: Array,
    returned: Array,
    of_mapped: Array,
    of_biases: Array,
) -> None:
    assume_width(spaces.width, (spaces.biases, mapped, of_mapped, of_biases[0]))
    assume_width(spaces.width, (of_flat, of_ball, of_sphere, on_sphere))
    in_ball, in_sphere, (rows, width), biases = scratch(), scratch(), mapped.shape, spaces.biases
    yy = spaces.ball * row_dot(biases, _BALL, biases, _BALL)
    for start, stop in blocks(team, rows, BLOCK):
        count, sums = stop - start, of_biases[start // BLOCK]
        for place in range(count):
            row = start + place
            along_row = along_shift = along_moved = zeros()
            for channel in range(0, width, LANES):
                flat = ball = sphere = zeros()
                of_height = np.float32(0)
                for entry in entries_of(links.indptr, row):
                    ahead, node = (
                        column_ahead(links.columns, entry),
                        np.uint64(links.columns[entry]),
                    )
                    if not channel:
                        prefetch_row(of_flat, ahead)
                        prefetch_row(on_sphere, ahead)
                        prefetch(returned, 5 * ahead)
                    symmetric = links.symmetric[entry]
                    flat += symmetric * returned[node, _FLAT] * load(of_flat, node, channel)
                    ball += links.mean[entry] * returned[node, _BALL] * load(of_ball, node, channel)
                    sphere += symmetric * returned[node, _SPHERE] * load(of_sphere, node, channel)
                    sphere += symmetric * returned[node, _RADIAL] * load(on_sphere, node, channel)
                    of_height += symmetric * returned[node, _OF_HEIGHT]
                lanes = load(mapped, row, channel)
                along_row += ball * lanes
                along_shift += ball * load(biases, _BALL, channel)
                along_moved += sphere * (lanes + load(biases, _SPHERE, channel))
                sphere = sent[row, _GAIN] * sphere
                store(of_mapped, row, channel, flat + sent[row, _OF_ROW] * ball + sphere)
                add_to(sums, 0, channel, sent[row, _OF_SHIFT] * ball)
                add_to(sums, 1, channel, sphere)
                in_sphere[5, place] = of_height
            in_ball[2, place] = spaces.ball * total(along_row)
            in_ball[3, place] = spaces.ball * total(along_shift)
            in_sphere[4, place] = total(along_moved)
        # What came back also moves the factors, through the lengths that they depend on.
        _measure(spaces, mapped, start, count, in_ball, in_sphere)
        find_slopes(in_ball, count, yy)
        find_exp(in_sphere, count)
        for place in range(count):
            radial = in_sphere[4, place] * in_sphere[2, place]
            radial = spaces.sphere * (radial + in_sphere[5, place] * in_sphere[3, place])
            for channel in range(0, width, LANES):
                lanes, shift = load(mapped, start + place, channel), load(biases, _BALL, channel)
                sphere = radial * (lanes + load(biases, _SPHERE, channel))
                ball = in_ball[2, place] * lanes + in_ball[3, place] * shift
                add_to(of_mapped, start + place, channel, ball + sphere)
                add_to(sums, 0, channel, in_ball[3, place] * lanes + in_ball[4, place] * shift)
                add_to(sums, 1, channel, sphere)
