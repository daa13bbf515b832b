"""The default's Euclidean, hyperbolic and spherical experts, mixed in one pass over the edges.

The three experts share one linear map, whose output for a node is its row `v`. In each space, the
node's message is a multiple of `v` plus a multiple of that space's bias. So an edge reads one row
and four numbers, and contributes to all three means. `ball` and `sphere` explain those multiples.
The same pass then mixes the experts by the gate's weights, and applies ReLU and dropout.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geomoe._jit import Array, kernel, prefetch
from geomoe._jit.parallel import BLOCK_ROWS, block_scratch, block_sums, parallel_blocks
from geomoe._jit.simd import (
    LANES,
    add_to,
    assume_width,
    load,
    row_dot,
    store,
    sum_lanes,
    where_positive,
    width_tag,
    zeros,
)
from geomoe.nn.adjacency import Adjacency
from geomoe.nn.conv.gcn import EuclideanGCNConv, SphericalGCNConv
from geomoe.nn.conv.stereographic import HGCNConv
from geomoe.nn.kernels import ball, sphere
from geomoe.nn.kernels.csr import prefetch_row, row_entries, upcoming_column
from geomoe.nn.kernels.dispatch import as_array, empty, launch
from geomoe.nn.kernels.dropout import DropoutMask, apply_mask
from geomoe.nn.sparse import SparseMatrix

_FLAT, _BALL, _SPHERE = range(3)
# The columns of `sender_terms`, which holds the four numbers that go with a node's row.
_V_FACTOR, _Y_FACTOR, _EXP_FACTOR, _EXP_HEIGHT = range(4)
# The last columns of `receiver_terms` in the backward pass. The first three are one per space.
_RADIAL, _GRAD_HEIGHT = 3, 4
# Two spare rows of the sphere's scratch space, for the gradients of its factor and its height.
_GRAD_EXP_FACTOR, _GRAD_EXP_HEIGHT = 4, 5


class _Spaces(NamedTuple):
    """The parameters of the three spaces."""

    biases: Array  # A row per space. The ball's bias has already been mapped to a point.
    ball_curvature: float  # Its absolute value.
    sphere_curvature: float
    width_tag: tuple[int, ...]


class _Graph(NamedTuple):
    """An adjacency in CSR form. The ball uses the `mean` weights, and the others `symmetric`."""

    indptr: Array
    columns: Array
    symmetric: Array
    mean: Array

    @classmethod
    def from_matrices(cls, symmetric: SparseMatrix, mean: SparseMatrix) -> Self:
        pattern = symmetric.pattern
        return cls(*map(as_array, [pattern.indptr, pattern.columns, symmetric.values, mean.values]))


def supports_fused_mixture(layers: Iterable[Any]) -> bool:
    """Return whether `fused_mixture` can compute these layers, whose curvatures must be fixed."""
    if tuple(map(type, layers)) != (EuclideanGCNConv, HGCNConv, SphericalGCNConv):
        return False
    _, hyperbolic, spherical = layers
    is_fixed = hyperbolic.manifold.log_stretch is None and spherical.manifold.log_stretch is None
    return bool(is_fixed and hyperbolic.manifold.is_ball and hyperbolic.normalisation == "mean")


def fused_mixture(
    layers: Iterable[Any],
    adjacency: Adjacency,
    mapped: Tensor,
    root: Tensor,
    weights: Tensor,
    dropout_rate: float,
    nodes: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Run the three experts and mix them. The plain alternative is to call the layers in turn.

    Args:
        layers: Three layers for which `supports_fused_mixture` is true.
        adjacency: The graph. Its values get no gradient.
        mapped: The output of the shared linear map, with the shape `(senders, channels)`.
        root: Each receiver's contribution to itself, with the shape `(receivers, channels)`.
        weights: The gate's weights, with the shape `(3, receivers)`.
        dropout_rate: The probability of dropping each value of the mixture.
        nodes: The receivers' positions in the whole graph, if they are a subset. Dropout then drops
            the same values as it would in the whole graph.

    Returns:
        `dropout(relu(root + sum(weights * experts)))`, and the experts' outputs with the shape
        `(3, receivers, channels)`.
    """
    _, hyperbolic, spherical = layers
    curvatures = abs(hyperbolic.manifold.curvature), abs(spherical.manifold.curvature)
    mask, biases = DropoutMask.draw(dropout_rate), [layer.bias for layer in layers]
    results: tuple[Tensor, Tensor] = _Mixture.apply(
        adjacency, curvatures, mask, nodes, mapped, root, weights, *biases
    )
    return results


class _Mixture(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        adjacency: Adjacency,
        curvatures: tuple[float, float],
        mask: DropoutMask,
        nodes: Tensor | None,
        v: Tensor,
        root: Tensor,
        weights: Tensor,
        *biases: Tensor,
    ) -> tuple[Tensor, Tensor]:
        flat_bias, ball_bias, sphere_bias = map(as_array, biases)
        ctx.ball_bias = ball.BallBias.from_tangent(ball_bias, curvatures[0])
        stacked = np.stack([flat_bias, ctx.ball_bias.point, sphere_bias])
        ctx.spaces = _Spaces(stacked, *curvatures, width_tag(len(flat_bias)))
        ctx.adjacency, ctx.dropout_scale = adjacency, mask.scale
        v, weights, sender_terms = v.contiguous(), weights.contiguous(), empty(len(v), 4)
        launch(_send, ctx.spaces, v, sender_terms)

        graph = _Graph.from_matrices(adjacency.symmetric, adjacency.mean)
        experts, log_terms, out = empty(3, *root.shape), empty(3, len(root)), empty(*root.shape)
        dropout = *mask, np.arange(len(root)) if nodes is None else nodes
        outputs = experts.flatten(0, 1), log_terms, out
        launch(_receive, ctx.spaces, graph, v, sender_terms, root, weights, *dropout, *outputs)
        ctx.save_for_backward(v, sender_terms, weights, experts, log_terms, out)
        ctx.set_materialize_grads(False)
        return out, experts

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, grad: Tensor | None, grad_experts: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        v, sender_terms, weights, experts, log_terms, out = ctx.saved_tensors
        grad = torch.zeros_like(out) if grad is None else grad
        grad_root, grad_weights = empty(*out.shape), empty(*weights.shape)
        flat_sums = block_sums(*out.shape)
        inputs = ctx.spaces, experts.flatten(0, 1), weights, out, grad, ctx.dropout_scale
        launch(_mix_backward, *inputs, grad_root, grad_weights, flat_sums)

        # The gradient of an expert's output is its row of `factors` times its matrix in `upstream`.
        # Usually only the mixture is used, and then all three share one matrix.
        if grad_experts is None:
            upstream, factors = [grad_root] * 3, as_array(weights)
            sphere_dots = factors[_SPHERE] * as_array(grad_weights)[_SPHERE]
            grad_flat_bias = torch.from_numpy(flat_sums.sum(0))
        else:
            upstream = list(weights[..., None] * grad_root + grad_experts)
            factors = np.ones_like(as_array(weights))
            sphere_dots = as_array((upstream[_SPHERE] * experts[_SPHERE]).sum(1))
            grad_flat_bias = upstream[_FLAT].sum(0)
        log_factor, log_slope, log_by_height = as_array(log_terms)
        through_log = factors[_SPHERE] * log_factor, sphere_dots * log_slope
        receiver_terms = np.stack(
            [*factors[:_SPHERE], *through_log, sphere_dots * log_by_height], 1
        )

        adjacency = ctx.adjacency
        transposed = _Graph.from_matrices(adjacency.symmetric.transposed, adjacency.mean.transposed)
        grad_v, curved_sums = empty(*v.shape), block_sums(len(v), 2, v.size(1))
        received = *upstream, experts[_SPHERE], receiver_terms
        outputs = grad_v, curved_sums
        launch(_send_backward, ctx.spaces, transposed, v, sender_terms, *received, *outputs)
        grad_point, grad_sphere_bias = curved_sums.sum(0)
        grad_curved = ctx.ball_bias.backward(grad_point), torch.from_numpy(grad_sphere_bias)
        return None, None, None, None, grad_v, grad_root, grad_weights, grad_flat_bias, *grad_curved


@kernel
def _dot_products(
    spaces: _Spaces, v: Array, start: int, count: int, ball_scratch: Array, sphere_scratch: Array
) -> None:
    """Write the dot products that the ball and the sphere need, for one block of rows of `v`."""
    assume_width(spaces.width_tag, (spaces.biases, v))
    for i in range(count):
        vv = vy = biased_squares = zeros()
        for channel in range(0, v.shape[1], LANES):
            v_part = load(v, start + i, channel)
            biased = v_part + load(spaces.biases, _SPHERE, channel)
            vv += v_part * v_part
            vy += v_part * load(spaces.biases, _BALL, channel)
            biased_squares += biased * biased
        ball_scratch[ball.VV, i] = spaces.ball_curvature * sum_lanes(vv)
        ball_scratch[ball.VY, i] = spaces.ball_curvature * sum_lanes(vy)
        squared_length = spaces.sphere_curvature * sum_lanes(biased_squares)
        sphere_scratch[sphere.SQUARED_LENGTH, i] = squared_length


@kernel
def _send(schedule: Array, spaces: _Spaces, v: Array, sender_terms: Array) -> None:
    """Write the four numbers that go with each row of `v`."""
    ball_scratch, sphere_scratch = block_scratch(), block_scratch()
    yy = spaces.ball_curvature * row_dot(spaces.biases, _BALL, spaces.biases, _BALL)
    for start, stop in parallel_blocks(schedule, len(v), BLOCK_ROWS):
        count = stop - start
        _dot_products(spaces, v, start, count, ball_scratch, sphere_scratch)
        ball.mobius_factors(ball_scratch, count, yy)
        sphere.exp_map_terms(sphere_scratch, count)
        for i in range(count):
            node = np.uint64(start + i)
            sender_terms[node, _V_FACTOR] = ball_scratch[ball.V_FACTOR, i]
            sender_terms[node, _Y_FACTOR] = ball_scratch[ball.Y_FACTOR, i]
            sender_terms[node, _EXP_FACTOR] = sphere_scratch[sphere.EXP_FACTOR, i]
            sender_terms[node, _EXP_HEIGHT] = sphere_scratch[sphere.EXP_HEIGHT, i]


@kernel
def _receive(
    schedule: Array,
    spaces: _Spaces,
    graph: _Graph,
    v: Array,
    sender_terms: Array,
    root: Array,
    weights: Array,
    scale: float,
    threshold: int,
    seed: int,
    nodes: Array,
    experts: Array,
    log_terms: Array,
    out: Array,
) -> None:
    """Write each receiver's three means to `experts`, and their activated mixture to `out`.

    `experts` holds all the rows of one space and then those of the next. `log_terms` receives what
    the backward pass of the sphere needs. `scale`, `threshold` and `seed` are a `DropoutMask`.
    """
    assume_width(spaces.width_tag, (spaces.biases, v, root, experts, out))
    scratch, (rows, width), biases = block_scratch(), out.shape, spaces.biases
    for start, stop in parallel_blocks(schedule, rows, BLOCK_ROWS):
        count = stop - start
        for row in range(start, stop):
            squares = zeros()
            for channel in range(0, width, LANES):
                flat_sum = ball_sum = sphere_sum = zeros()
                ball_bias_factor = sphere_bias_factor = height = np.float32(0)
                for entry in row_entries(graph.indptr, row):
                    upcoming = upcoming_column(graph.columns, entry)
                    node = np.uint64(graph.columns[entry])
                    if not channel:
                        prefetch_row(v, upcoming)
                        prefetch(sender_terms, 4 * upcoming)
                    v_part, symmetric = load(v, node, channel), graph.symmetric[entry]
                    flat_sum += symmetric * v_part
                    ball_sum += graph.mean[entry] * sender_terms[node, _V_FACTOR] * v_part
                    sphere_sum += symmetric * sender_terms[node, _EXP_FACTOR] * v_part
                    ball_bias_factor += graph.mean[entry] * sender_terms[node, _Y_FACTOR]
                    sphere_bias_factor += symmetric * sender_terms[node, _EXP_FACTOR]
                    height += symmetric * sender_terms[node, _EXP_HEIGHT]
                flat_sum += load(biases, _FLAT, channel)
                ball_sum += ball_bias_factor * load(biases, _BALL, channel)
                sphere_sum += sphere_bias_factor * load(biases, _SPHERE, channel)
                squares += sphere_sum * sphere_sum
                store(experts, _FLAT * rows + row, channel, flat_sum)
                store(experts, _BALL * rows + row, channel, ball_sum)
                store(experts, _SPHERE * rows + row, channel, sphere_sum)
                scratch[sphere.HEIGHT, row - start] = height
            squared_length = spaces.sphere_curvature * sum_lanes(squares)
            scratch[sphere.SQUARED_LENGTH, row - start] = squared_length
        sphere.log_map_terms(scratch, count)
        for i in range(count):
            row, factor = start + i, scratch[sphere.LOG_FACTOR, i]
            # The backward pass has only the sphere's output, which is `factor` times the sum.
            slope = (
                spaces.sphere_curvature * scratch[sphere.LOG_FACTOR_SLOPE, i] / (factor * factor)
            )
            by_height = scratch[sphere.LOG_FACTOR_BY_HEIGHT, i] / factor
            log_terms[0, row], log_terms[1, row], log_terms[2, row] = factor, slope, by_height
            for channel in range(0, width, LANES):
                sphere_out = factor * load(experts, _SPHERE * rows + row, channel)
                store(experts, _SPHERE * rows + row, channel, sphere_out)
                mixed = load(root, row, channel) + weights[_SPHERE, row] * sphere_out
                for space in (_FLAT, _BALL):
                    mixed += weights[space, row] * load(experts, space * rows + row, channel)
                rectified, position = where_positive(mixed, mixed), nodes[row] * width + channel
                store(out, row, channel, apply_mask(rectified, position, scale, threshold, seed))


@kernel
def _mix_backward(
    schedule: Array,
    spaces: _Spaces,
    experts: Array,
    weights: Array,
    out: Array,
    grad: Array,
    dropout_scale: float,
    grad_root: Array,
    grad_weights: Array,
    flat_sums: Array,
) -> None:
    """Backpropagate through the dropout, the ReLU and the gate's weighted sum.

    Each block adds its part of the gradient of the Euclidean bias to one row of `flat_sums`.
    """
    assume_width(spaces.width_tag, (experts, out, grad, grad_root, flat_sums))
    rows, width = out.shape
    for start, stop in parallel_blocks(schedule, rows, BLOCK_ROWS):
        for row in range(start, stop):
            for channel in range(0, width, LANES):
                scaled = dropout_scale * load(grad, row, channel)
                grad_mixed = where_positive(load(out, row, channel), scaled)
                store(grad_root, row, channel, grad_mixed)
                add_to(flat_sums, start // BLOCK_ROWS, channel, weights[_FLAT, row] * grad_mixed)
            for space in range(3):
                grad_weights[space, row] = row_dot(experts, space * rows + row, grad_root, row)


@kernel
def _send_backward(
    schedule: Array,
    spaces: _Spaces,
    transposed: _Graph,
    v: Array,
    sender_terms: Array,
    grad_flat: Array,
    grad_ball: Array,
    grad_sphere: Array,
    sphere_out: Array,
    receiver_terms: Array,
    grad_v: Array,
    curved_sums: Array,
) -> None:
    """Backpropagate from the three experts' outputs to `v` and to the two curved spaces' biases.

    A receiver's gradient in one space is its row of that space's matrix, times its entry in
    `receiver_terms`. On the sphere, `log0` adds a radial part along `sphere_out`, and a gradient
    for the height. `curved_sums` has two rows per block: for the ball's bias and the sphere's.
    """
    assume_width(spaces.width_tag, (spaces.biases, v, grad_v, curved_sums[0]))
    assume_width(spaces.width_tag, (grad_flat, grad_ball, grad_sphere, sphere_out))
    ball_scratch, sphere_scratch = block_scratch(), block_scratch()
    (rows, width), biases = v.shape, spaces.biases
    yy = spaces.ball_curvature * row_dot(biases, _BALL, biases, _BALL)
    for start, stop in parallel_blocks(schedule, rows, BLOCK_ROWS):
        count, sums = stop - start, curved_sums[start // BLOCK_ROWS]

        # The first pass gathers the gradient of each message, and treats its factors as constants.
        for i in range(count):
            row = start + i
            ball_dot_v = ball_dot_y = sphere_dot = zeros()
            for channel in range(0, width, LANES):
                flat_sum = ball_sum = sphere_sum = zeros()
                grad_height = np.float32(0)
                for entry in row_entries(transposed.indptr, row):
                    upcoming = upcoming_column(transposed.columns, entry)
                    node = np.uint64(transposed.columns[entry])
                    if not channel:
                        prefetch_row(grad_flat, upcoming)
                        prefetch_row(sphere_out, upcoming)
                        prefetch(receiver_terms, 5 * upcoming)
                    symmetric, mean = transposed.symmetric[entry], transposed.mean[entry]
                    terms = receiver_terms[node]
                    flat_sum += symmetric * terms[_FLAT] * load(grad_flat, node, channel)
                    ball_sum += mean * terms[_BALL] * load(grad_ball, node, channel)
                    sphere_sum += symmetric * terms[_SPHERE] * load(grad_sphere, node, channel)
                    sphere_sum += symmetric * terms[_RADIAL] * load(sphere_out, node, channel)
                    grad_height += symmetric * terms[_GRAD_HEIGHT]
                v_part = load(v, row, channel)
                ball_dot_v += ball_sum * v_part
                ball_dot_y += ball_sum * load(biases, _BALL, channel)
                sphere_dot += sphere_sum * (v_part + load(biases, _SPHERE, channel))
                from_sphere = sender_terms[row, _EXP_FACTOR] * sphere_sum
                from_ball = sender_terms[row, _V_FACTOR] * ball_sum
                store(grad_v, row, channel, flat_sum + from_ball + from_sphere)
                add_to(sums, 0, channel, sender_terms[row, _Y_FACTOR] * ball_sum)
                add_to(sums, 1, channel, from_sphere)
                sphere_scratch[_GRAD_EXP_HEIGHT, i] = grad_height
            ball_scratch[ball.GRAD_DOT_V, i] = spaces.ball_curvature * sum_lanes(ball_dot_v)
            ball_scratch[ball.GRAD_DOT_Y, i] = spaces.ball_curvature * sum_lanes(ball_dot_y)
            sphere_scratch[_GRAD_EXP_FACTOR, i] = sum_lanes(sphere_dot)

        # The second pass adds what flows through the factors, which depend on the dot products.
        _dot_products(spaces, v, start, count, ball_scratch, sphere_scratch)
        ball.mobius_factors_backward(ball_scratch, count, yy)
        sphere.exp_map_terms(sphere_scratch, count)
        for i in range(count):
            radial = spaces.sphere_curvature * (
                sphere_scratch[_GRAD_EXP_FACTOR, i] * sphere_scratch[sphere.EXP_FACTOR_SLOPE, i]
                + sphere_scratch[_GRAD_EXP_HEIGHT, i] * sphere_scratch[sphere.EXP_HEIGHT_SLOPE, i]
            )
            grad_vv, grad_vy = ball_scratch[ball.GRAD_VV, i], ball_scratch[ball.GRAD_VY, i]
            grad_yy = ball_scratch[ball.GRAD_YY, i]
            for channel in range(0, width, LANES):
                v_part, y_part = load(v, start + i, channel), load(biases, _BALL, channel)
                from_sphere = radial * (v_part + load(biases, _SPHERE, channel))
                from_ball = grad_vv * v_part + grad_vy * y_part
                add_to(grad_v, start + i, channel, from_ball + from_sphere)
                add_to(sums, 0, channel, grad_vy * v_part + grad_yy * y_part)
                add_to(sums, 1, channel, from_sphere)
