"""A layer of each of the paper's experts, and the gate's convolution, in one pass over the edges.

Each has a mapped row of its own for a node. What it sends is a multiple of that row, plus one of
its bias, so no message is ever written down.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geomoe._jit import Array, Index, kernel, prefetch, subroutine
from geomoe.nn.adjacency import Adjacency
from geomoe.nn.conv.attention import HGATConv
from geomoe.nn.conv.gcn import EuclideanGCNConv, SphericalGCNConv
from geomoe.nn.kernels.attention import SLOPE, attention_shares
from geomoe.nn.kernels.ball import Shift, find_factors, find_slopes
from geomoe.nn.kernels.dispatch import array, empty, launch
from geomoe.nn.kernels.dropout import Mask, masked
from geomoe.nn.kernels.lanes import (
    LANES,
    Lanes,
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
from geomoe.nn.kernels.three_spaces import are_fixed_spaces

# A node's mapped rows, and their biases. The other vectors are attention's two and its bias.
_FLAT, _BALL, _SPHERE, _GATE, _AS_RECEIVER, _AS_SENDER, _AFTER = range(7)
_OF_ROW, _OF_SHIFT, _GAIN, _HEIGHT = range(4)  # What a node sends beside its rows.
_BACK, _RADIAL, _OF_HEIGHT, _SHARE = range(4)  # What it keeps of what it receives.


class Mapped(NamedTuple):
    """The rows of a tensor ``(nodes, parts, width)``, whichever of the first two comes first."""

    rows: Array
    node_step: int
    part_step: int
    has_gate: bool

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        nodes, parts, width = tensor.shape
        if tensor.is_contiguous():
            return cls(array(tensor).reshape(-1, width), parts, 1, parts > _GATE)
        return cls(array(tensor.transpose(0, 1)).reshape(-1, width), 1, nodes, parts > _GATE)


class Layer(NamedTuple):
    """The vectors, with the ball's bias as a point, and the magnitudes of the two curvatures."""

    vectors: Array
    ball: float
    sphere: float
    rectifies: bool
    kept_gain: float
    width: tuple[int, ...]  # From `known_width`.


class Found(NamedTuple):
    """What the forward pass leaves for the backward one."""

    sent: Array  # (nodes, 4)
    scores: Array  # (nodes, 2): attention's, as a receiver and as a sender.
    kept: Array  # (rows, 4)
    on_sphere: Array  # (rows, width): that expert's sum of points, less its height.
    lean: Array  # (rows, width): the slope of the ball's result in the receiver's score.
    out: Array  # (3 * rows, width)
    gated: Array  # (rows, width), or no rows without a gate.


def are_three_experts(layers: Sequence[Any]) -> bool:
    """Whether :func:`three_experts` serves these layers."""
    if tuple(map(type, layers)) != (EuclideanGCNConv, HGATConv, SphericalGCNConv):
        return False
    _, ball, sphere = layers
    return (
        are_fixed_spaces(ball, sphere) and len(ball.attention) == 1 and not ball.attention_dropout
    )


def three_experts(
    layers: Sequence[Any],
    masks: Sequence[Mask] | None,
    gate_bias: Tensor,
    mapped: Tensor,
    adjacency: Adjacency,
) -> tuple[Tensor, Tensor]:
    """Each layer's ``propagate``, stacked, and the gate's after ReLU. Its twin is the layers.

    ``mapped`` has shape ``(nodes, 3, width)``, or 4 with the gate's. With ``masks``, the experts'
    results pass through ReLU and dropout.
    """
    flat, ball, sphere = layers
    curvatures = abs(ball.manifold.curvature), abs(sphere.manifold.curvature)
    weights = flat.bias, ball.bias, sphere.bias, gate_bias, ball.attention, ball.out_bias
    results: tuple[Tensor, Tensor] = _ThreeExperts.apply(
        adjacency, curvatures, masks, mapped, *weights
    )
    return results


class _ThreeExperts(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        adjacency: Adjacency,
        curvatures: tuple[float, float],
        masks: Sequence[Mask] | None,
        mapped: Tensor,
        *weights: Tensor,
    ) -> tuple[Tensor, Tensor]:
        (nodes, parts, width), pattern = mapped.shape, adjacency.pattern
        pattern.check_fits(mapped)
        rows, vectors = pattern.height, np.concatenate([*map(array, weights)], None)
        vectors = vectors.reshape(-1, width)
        shift = Shift.of(vectors[_BALL], curvatures[0])
        vectors[_BALL] = shift.point
        gain, least, _ = masks[0] if masks else Mask()
        seeds = np.array([mask.seed for mask in masks or [Mask()] * 3])
        layer = Layer(vectors, *curvatures, bool(masks), gain, known_width(width))
        given = Mapped.of(mapped)
        out, gated = empty(3, rows, width), empty(rows * (parts - 3), width)
        tables = (np.empty(shape, "f4") for shape in [(nodes, 4), (nodes, 2), (rows, 4)])
        saved = *array(empty(2, rows, width)), array(out).reshape(-1, width), array(gated)
        found = Found(*tables, *saved)
        launch(_send, layer, given, found.sent, found.scores)
        links = array(pattern.indptr), array(pattern.columns)
        shares = attention_shares(*links, found.scores)
        symmetric = adjacency.symmetric.values
        launch(_receive, layer, given, *links, symmetric, shares, least, seeds, found)
        ctx.kept = adjacency, shift, layer, shares, found[:3]
        ctx.save_for_backward(mapped, *map(torch.from_numpy, saved[:2]), out, gated)
        return out, gated

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, of_gated: Tensor) -> tuple[Tensor | None, ...]:
        (adjacency, shift, layer, shares, tables), (mapped, *saved) = ctx.kept, ctx.saved_tensors
        (nodes, parts, width), rows = mapped.shape, grad.size(1)
        found = Found(*tables, *(array(own).reshape(-1, width) for own in saved))
        returned, numbers = array(empty(rows * parts, width)), np.empty((rows, 4), "f4")
        sums = block_sums(nodes, *layer.vectors.shape)
        grads = array(grad).reshape(-1, width), of_gated
        launch(_receive_backward, layer, found, *grads, returned, numbers, sums)
        given, of_mapped = Mapped.of(mapped), empty(nodes * parts, width)
        back, order = adjacency.symmetric.transposed, adjacency.pattern.transposed[1]
        links = back.pattern.indptr, back.pattern.columns, back.values, order, shares
        launch(_send_backward, layer, given, found, *links, returned, numbers, of_mapped, sums)
        totals, steps = sums.sum(0), (given.node_step * width, given.part_step * width, 1)
        flat, _, sphere, gate, after = map(torch.from_numpy, totals[[*range(4), _AFTER]])
        attention = torch.from_numpy(totals[None, _AS_RECEIVER:_AFTER])
        of_weights = flat, shift.backward(totals[_BALL]), sphere, gate, attention, after
        return None, None, None, of_mapped.as_strided(mapped.shape, steps), *of_weights


@subroutine
def _place(mapped: Mapped, node: Index, part: int) -> int:
    return int(np.int64(node)) * mapped.node_step + part * mapped.part_step


@subroutine
def _row(mapped: Mapped, node: Index, part: int, channel: int) -> Lanes:
    return load(mapped.rows, _place(mapped, node, part), channel)


@kernel
def _measure(
    layer: Layer, mapped: Mapped, start: int, count: int, ball: Array, sphere: Array
) -> None:
    """The products that the ball's factors and the sphere's depend on, for one block."""
    assume_width(layer.width, (layer.vectors, mapped.rows))
    for place in range(count):
        squared = with_shift = moved_squared = zeros()
        for channel in range(0, mapped.rows.shape[1], LANES):
            row = _row(mapped, start + place, _BALL, channel)
            moved = _row(mapped, start + place, _SPHERE, channel)
            moved += load(layer.vectors, _SPHERE, channel)
            squared += row * row
            with_shift += row * load(layer.vectors, _BALL, channel)
            moved_squared += moved * moved
        ball[0, place], ball[1, place] = layer.ball * total(squared), layer.ball * total(with_shift)
        sphere[0, place] = layer.sphere * total(moved_squared)


@kernel
def _send(team: Array, layer: Layer, mapped: Mapped, sent: Array, scores: Array) -> None:
    assume_width(layer.width, (layer.vectors, mapped.rows))
    ball, sphere, vectors = scratch(), scratch(), layer.vectors
    yy = layer.ball * row_dot(vectors, _BALL, vectors, _BALL)
    for start, stop in blocks(team, len(sent), BLOCK):
        count = stop - start
        _measure(layer, mapped, start, count, ball, sphere)
        find_factors(ball, count, yy)
        find_exp(sphere, count)
        for side in range(2):
            of_shift = row_dot(vectors, _BALL, vectors, _AS_RECEIVER + side)
            for place in range(count):
                row = _place(mapped, start + place, _BALL)
                of_row = row_dot(mapped.rows, row, vectors, _AS_RECEIVER + side)
                scores[start + place, side] = ball[0, place] * of_row + ball[1, place] * of_shift
        for place in range(count):
            node = np.uint64(start + place)
            sent[node, _OF_ROW], sent[node, _OF_SHIFT] = ball[0, place], ball[1, place]
            sent[node, _GAIN], sent[node, _HEIGHT] = sphere[0, place], sphere[1, place]


@subroutine
def _activated(layer: Layer, lanes: Lanes, position: Index, least: int, seed: int) -> Lanes:
    if layer.rectifies:
        return masked(where_positive(lanes, lanes), position, layer.kept_gain, least, seed)
    return lanes


@subroutine
def _steepness(summed: float) -> float:
    """Of the leaky ReLU."""
    return np.float32(SLOPE) + np.float32(1 - SLOPE) * np.float32(summed > 0)  # type: ignore[return-value]


@kernel
def _receive(
    team: Array,
    layer: Layer,
    mapped: Mapped,
    indptr: Array,
    columns: Array,
    symmetric: Array,
    shares: Array,
    least: int,
    seeds: Array,
    found: Found,
) -> None:
    assume_width(layer.width, (layer.vectors, mapped.rows))
    assume_width(layer.width, (found.on_sphere, found.lean, found.out, found.gated))
    logs, (rows, width), vectors, sent = scratch(), found.lean.shape, layer.vectors, found.sent
    for start, stop in blocks(team, rows, BLOCK):
        for row in range(start, stop):
            squared, score = zeros(), found.scores[row, 0]
            for channel in range(0, width, LANES):
                flat = ball = steep = sphere = gate = zeros()
                whole = of_shift = steep_whole = steep_shift = gain = height = np.float32(0)
                for entry in entries_of(indptr, row):
                    node, weight, share = np.uint64(columns[entry]), symmetric[entry], shares[entry]
                    if not channel:
                        ahead = column_ahead(columns, entry)
                        for part in range(3):
                            prefetch_row(mapped.rows, _place(mapped, ahead, part))
                        prefetch_row(mapped.rows, _place(mapped, ahead, 2 + mapped.has_gate))
                        prefetch(sent, 4 * ahead)
                        prefetch(found.scores, 2 * ahead)
                    steepness = _steepness(score + found.scores[node, 1])
                    flat += weight * _row(mapped, node, _FLAT, channel)
                    message = share * sent[node, _OF_ROW] * _row(mapped, node, _BALL, channel)
                    ball, steep = ball + message, steep + steepness * message
                    whole, steep_whole = whole + share, steep_whole + steepness * share
                    of_shift += share * sent[node, _OF_SHIFT]
                    steep_shift += steepness * share * sent[node, _OF_SHIFT]
                    sphere += weight * sent[node, _GAIN] * _row(mapped, node, _SPHERE, channel)
                    gain += weight * sent[node, _GAIN]
                    height += weight * sent[node, _HEIGHT]
                    if mapped.has_gate:
                        gate += weight * _row(mapped, node, _GATE, channel)
                # The largest share is 1, so this spares only a row with no entry.
                found.kept[row, _SHARE] = inverse = np.float32(1) / max(whole, np.float32(1))
                shift, position = load(vectors, _BALL, channel), row * width + channel
                ball = inverse * (ball + of_shift * shift)
                lean = inverse * (steep + steep_shift * shift + -steep_whole * ball)
                store(found.lean, row, channel, lean)
                flat += load(vectors, _FLAT, channel)
                ball += load(vectors, _AFTER, channel)
                store(found.out, row, channel, _activated(layer, flat, position, least, seeds[0]))
                ball = _activated(layer, ball, position, least, seeds[_BALL])
                store(found.out, rows + row, channel, ball)
                if mapped.has_gate:
                    gate += load(vectors, _GATE, channel)
                    store(found.gated, row, channel, where_positive(gate, gate))
                sphere += gain * load(vectors, _SPHERE, channel)
                store(found.on_sphere, row, channel, sphere)
                squared += sphere * sphere
                logs[1, row - start] = height
            logs[0, row - start] = layer.sphere * total(squared)
        find_log(logs, stop - start)
        for row in range(start, stop):
            found.kept[row, _BACK] = back = logs[0, row - start]
            found.kept[row, _RADIAL] = layer.sphere * logs[1, row - start]
            found.kept[row, _OF_HEIGHT] = logs[2, row - start]
            for channel in range(0, width, LANES):
                sphere, position = back * load(found.on_sphere, row, channel), row * width + channel
                sphere = _activated(layer, sphere, position, least, seeds[_SPHERE])
                store(found.out, 2 * rows + row, channel, sphere)


@subroutine
def _before_activation(layer: Layer, grad: Array, out: Array, row: int, channel: int) -> Lanes:
    if layer.rectifies:
        return where_positive(load(out, row, channel), layer.kept_gain * load(grad, row, channel))
    return load(grad, row, channel)


@kernel
def _receive_backward(
    team: Array,
    layer: Layer,
    found: Found,
    grad: Array,
    of_gated: Array,
    returned: Array,
    numbers: Array,
    sums: Array,
) -> None:
    """``returned`` gets the slopes in each node's sums, side by side.

    ``numbers`` gets its score, the mean slope in its shares, and those in its score and height.
    """
    assume_width(layer.width, (layer.vectors, grad, of_gated, returned, sums[0]))
    assume_width(layer.width, (found.on_sphere, found.lean, found.out, found.gated))
    (rows, width), parts = found.lean.shape, 3 + (len(of_gated) > 0)
    for start, stop in blocks(team, rows, BLOCK):
        own = sums[start // BLOCK]
        for row in range(start, stop):
            mean = of_score = along = zeros()
            for channel in range(0, width, LANES):
                flat = _before_activation(layer, grad, found.out, row, channel)
                ball = _before_activation(layer, grad, found.out, rows + row, channel)
                sphere = _before_activation(layer, grad, found.out, 2 * rows + row, channel)
                mean += load(grad, rows + row, channel) * load(found.out, rows + row, channel)
                mean += -1 * ball * load(layer.vectors, _AFTER, channel)
                of_score += ball * load(found.lean, row, channel)
                along += sphere * load(found.on_sphere, row, channel)
                store(returned, parts * row + _FLAT, channel, flat)
                store(returned, parts * row + _BALL, channel, found.kept[row, _SHARE] * ball)
                store(returned, parts * row + _SPHERE, channel, found.kept[row, _BACK] * sphere)
                add_to(own, _FLAT, channel, flat)
                add_to(own, _AFTER, channel, ball)
                if parts > _GATE:
                    active = load(found.gated, row, channel)
                    gate = where_positive(active, load(of_gated, row, channel))
                    store(returned, parts * row + _GATE, channel, gate)
                    add_to(own, _GATE, channel, gate)
            outward = total(along)
            for channel in range(0, width, LANES):
                radial = outward * found.kept[row, _RADIAL] * load(found.on_sphere, row, channel)
                add_to(returned, parts * row + _SPHERE, channel, radial)
            numbers[row, 0] = found.scores[row, 0]
            numbers[row, 1] = found.kept[row, _SHARE] * total(mean)
            numbers[row, 2] = total(of_score)
            numbers[row, 3] = outward * found.kept[row, _OF_HEIGHT]


@kernel
def _send_backward(
    team: Array,
    layer: Layer,
    mapped: Mapped,
    found: Found,
    indptr: Array,
    rows: Array,
    symmetric: Array,
    order: Array,
    shares: Array,
    returned: Array,
    numbers: Array,
    of_mapped: Array,
    sums: Array,
) -> None:
    assume_width(layer.width, (layer.vectors, mapped.rows, returned, of_mapped, sums[0]))
    in_ball, in_sphere, vectors, sent = scratch(), scratch(), layer.vectors, found.sent
    yy = layer.ball * row_dot(vectors, _BALL, vectors, _BALL)
    width, parts = vectors.shape[1], 3 + mapped.has_gate
    for start, stop in blocks(team, len(sent), BLOCK):
        own = sums[start // BLOCK]
        for node in range(start, stop):
            place, of_ball = node - start, _place(mapped, node, _BALL)
            along_message = along_moved = along_row = along_shift = zeros()
            mean, score = np.float32(0), found.scores[node, 1]
            for channel in range(0, width, LANES):
                flat = ball = steep = sphere = gate = zeros()
                mean = of_height = np.float32(0)
                for entry in entries_of(indptr, node):
                    row, weight = np.uint64(rows[entry]), symmetric[entry]
                    first, share = parts * np.int64(row), shares[np.uint64(order[entry])]
                    if not channel:
                        ahead = column_ahead(rows, entry)
                        for part in range(4):
                            prefetch_row(returned, parts * ahead + part)
                        prefetch(numbers, 4 * ahead)
                        prefetch(shares, column_ahead(order, entry))
                    steep_share = share * _steepness(numbers[row, 0] + score)
                    flat += weight * load(returned, first + _FLAT, channel)
                    lanes = load(returned, first + _BALL, channel)
                    ball, steep = ball + share * lanes, steep + steep_share * lanes
                    mean += steep_share * numbers[row, 1]
                    sphere += weight * load(returned, first + _SPHERE, channel)
                    of_height += weight * numbers[row, 3]
                    if mapped.has_gate:
                        gate += weight * load(returned, first + _GATE, channel)
                along_message += steep * _message(layer, mapped, sent, node, channel)
                moved = _row(mapped, node, _SPHERE, channel) + load(vectors, _SPHERE, channel)
                along_moved += sphere * moved
                store(of_mapped, _place(mapped, node, _FLAT), channel, flat)
                store(of_mapped, of_ball, channel, ball)
                store(of_mapped, _place(mapped, node, _SPHERE), channel, sphere)
                if mapped.has_gate:
                    store(of_mapped, _place(mapped, node, _GATE), channel, gate)
                in_sphere[5, place] = of_height
            as_receiver = numbers[node, 2] if node < len(numbers) else np.float32(0)
            as_sender = total(along_message) + -mean
            for channel in range(0, width, LANES):
                message = _message(layer, mapped, sent, node, channel)
                add_to(own, _AS_RECEIVER, channel, as_receiver * message)
                add_to(own, _AS_SENDER, channel, as_sender * message)
                ball = load(of_mapped, of_ball, channel)
                ball += as_receiver * load(vectors, _AS_RECEIVER, channel)
                ball += as_sender * load(vectors, _AS_SENDER, channel)
                store(of_mapped, of_ball, channel, ball)
                along_row += ball * _row(mapped, node, _BALL, channel)
                along_shift += ball * load(vectors, _BALL, channel)
            in_ball[2, place] = layer.ball * total(along_row)
            in_ball[3, place] = layer.ball * total(along_shift)
            in_sphere[4, place] = total(along_moved)
        # What came back also moves the factors, through the lengths that they depend on.
        _measure(layer, mapped, start, stop - start, in_ball, in_sphere)
        find_slopes(in_ball, stop - start, yy)
        find_exp(in_sphere, stop - start)
        for node in range(start, stop):
            place = node - start
            of_ball, of_sphere = _place(mapped, node, _BALL), _place(mapped, node, _SPHERE)
            radial = in_sphere[4, place] * in_sphere[2, place]
            radial = layer.sphere * (radial + in_sphere[5, place] * in_sphere[3, place])
            for channel in range(0, width, LANES):
                lanes, shift = load(mapped.rows, of_ball, channel), load(vectors, _BALL, channel)
                ball = load(of_mapped, of_ball, channel)
                of_row = in_ball[2, place] * lanes + in_ball[3, place] * shift
                of_shift = in_ball[3, place] * lanes + in_ball[4, place] * shift
                store(of_mapped, of_ball, channel, in_ball[0, place] * ball + of_row)
                add_to(own, _BALL, channel, in_ball[1, place] * ball + of_shift)
                moved = load(mapped.rows, of_sphere, channel) + load(vectors, _SPHERE, channel)
                sphere = sent[node, _GAIN] * load(of_mapped, of_sphere, channel) + radial * moved
                store(of_mapped, of_sphere, channel, sphere)
                add_to(own, _SPHERE, channel, sphere)


@subroutine
def _message(layer: Layer, mapped: Mapped, sent: Array, node: int, channel: int) -> Lanes:
    """What the node sends in the ball."""
    of_row = sent[node, _OF_ROW] * _row(mapped, node, _BALL, channel)
    return of_row + sent[node, _OF_SHIFT] * load(layer.vectors, _BALL, channel)
