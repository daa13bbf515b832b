"""Riemannian Adam for points and their radii of curvature, which both objectives use.

In a curved part, the gradient is taken per unit of true length and the step is applied by Möbius
addition, so it follows a geodesic. `distance_kernels` explains tiles, lanes and terms.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from geomoe._jit import Array, subroutine
from geomoe.embedding.distance_kernels import (
    HALF,
    HYPERBOLIC,
    ONE,
    SPHERICAL,
    TILE_SIZE,
    TINY,
    TWO,
    ZERO,
    TermLayout,
    f32,
    from_tiles,
    node_terms,
    to_tiles,
)
from geomoe.embedding.points import Points

_BETA1, _BETA2 = f32(0.9), f32(0.99)
_WARM_UP_STEPS = 20
# These learning rates are multiples of the coordinates' learning rate.
_GATE_RATE, _HEIGHT_RATE, _RADIUS_RATE = f32(4), f32(0.5), f32(0.2)
_INITIAL_GATE_PULL = 0.05
_MAX_GATE, _MAX_RADIUS = f32(8), f32(1e3)
# Past these squared norms, float32 is too coarse to tell points apart.
_MAX_BALL_SQUARED_NORM, _MAX_SPHERE_SQUARED_NORM = f32(0.99997), f32(1e6)


class AdamState(NamedTuple):
    """The parameters of a fit and their moments. The arrays that describe nodes are in tiles."""

    params: Array  # The values of `Points.table`.
    terms: Array  # The terms of `params`, which every step keeps up to date.
    exp_avg: Array
    exp_avg_sq: Array
    initial_gates: Array
    radii: Array
    radius_gradient: Array  # This is with respect to each radius's logarithm.
    radius_exp_avg: Array
    radius_exp_avg_sq: Array
    scratch: Array


class Schedule(NamedTuple):
    """The float32 hyperparameters of one step."""

    learning_rate: Any
    bias_correction: Any
    gate_pull: Any  # The fraction of the way that a gate is moved back to its initial value.
    softness: Any  # The smoothing of the maximum norm's gradient; see `backpropagate`.


def new_adam_state(points: Points) -> AdamState:
    space, params, radii = points.space, to_tiles(points.table), points.radii.astype(f32)
    return AdamState(
        params,
        node_terms(points),
        exp_avg=np.zeros_like(params),
        exp_avg_sq=np.zeros_like(params),
        # Without a gate, this row is the last coordinate and is never read.
        initial_gates=params[:, space.num_coordinates - 1 + space.gated].copy(),
        radii=radii,
        radius_gradient=np.zeros_like(radii),
        radius_exp_avg=np.zeros_like(radii),
        radius_exp_avg_sq=np.zeros_like(radii),
        scratch=np.zeros((3, TILE_SIZE), f32),
    )


def fitted_points(initial: Points, state: AdamState) -> Points:
    """Return `initial` with the parameters and radii that the optimiser has reached."""
    return replace(initial, table=from_tiles(state.params, len(initial.table)), radii=state.radii)


@subroutine
def schedule_at(step: int, steps: int, peak_rate: float) -> Schedule:
    """Return a step's hyperparameters.

    The learning rate warms up linearly and decays quadratically to zero. The pull on the gates
    fades out over the first quarter of the steps.
    """
    progress, t = step / steps, step + 1.0
    return Schedule(
        f32(peak_rate * min(1.0, (step + 1) / _WARM_UP_STEPS) * (1 - progress) ** 2),
        f32(np.sqrt(1 - float(_BETA2) ** t) / (1 - float(_BETA1) ** t)),
        f32(_INITIAL_GATE_PULL * max(0.0, 1 - 4 * progress)),
        f32(0.8 * 0.025**progress),
    )


@subroutine
def step_tile(
    layout: TermLayout, state: AdamState, tile: int, gradient: Array, schedule: Schedule
) -> None:
    """Take an Adam step for one tile of nodes, given the gradient with respect to their terms.

    `gradient` is reused for the parameters' gradient and then their update, and ends at zero.
    """
    params, terms = state.params[tile], state.terms[tile]
    gate, height, height_term = layout.sum_start, len(params) - 1, layout.product_start - 1

    # Convert the gradient of the terms to that of the parameters.
    for part in range(len(layout.kinds)):
        if layout.kinds[part] == HYPERBOLIC or layout.kinds[part] == SPHERICAL:
            _to_riemannian_gradient(layout, part, params, terms, gradient)
    if layout.gated:
        _to_gate_gradient(layout, params, gradient)
    if layout.has_height:
        for lane in range(TILE_SIZE):
            gradient[height, lane] = gradient[height_term, lane]

    # Update the moments, and replace the gradient with Adam's update.
    exp_avg, exp_avg_sq, update = state.exp_avg[tile], state.exp_avg_sq[tile], gradient
    rate = schedule.learning_rate * schedule.bias_correction
    for row in range(len(params)):
        for lane in range(TILE_SIZE):
            # Without the offset, unused moments would decay into subnormals, which are slow.
            grad = gradient[row, lane] + f32(1e-12)
            exp_avg[row, lane] += (ONE - _BETA1) * (grad - exp_avg[row, lane])
            exp_avg_sq[row, lane] += (ONE - _BETA2) * (grad * grad - exp_avg_sq[row, lane])
            denominator = np.sqrt(exp_avg_sq[row, lane]) + f32(1e-6)
            update[row, lane] = -rate * exp_avg[row, lane] / denominator

    # Apply the update, and refresh the terms.
    for part in range(len(layout.kinds)):
        if layout.kinds[part] == HYPERBOLIC or layout.kinds[part] == SPHERICAL:
            _mobius_add(layout, part, state, tile, update)
        else:
            for row in range(layout.bounds[part], layout.bounds[part + 1]):
                for lane in range(TILE_SIZE):
                    params[row, lane] += update[row, lane]
                    terms[row, lane] = params[row, lane]
    if layout.gated:
        for lane in range(TILE_SIZE):
            pull = schedule.gate_pull * (state.initial_gates[tile, lane] - params[gate, lane])
            moved = params[gate, lane] + _GATE_RATE * update[gate, lane] + pull
            params[gate, lane] = min(max(moved, -_MAX_GATE), _MAX_GATE)
        _refresh_gate_terms(layout, params, terms)
    if layout.has_height:
        for lane in range(TILE_SIZE):
            moved = params[height, lane] + _HEIGHT_RATE * update[height, lane]
            params[height, lane] = max(moved, ZERO)
            terms[height_term, lane] = params[height, lane]
    for row in range(layout.num_rows):
        for lane in range(TILE_SIZE):
            gradient[row, lane] = ZERO


@subroutine
def step_radii(state: AdamState, schedule: Schedule) -> None:
    """Take an Adam step on the logarithm of each part's radius, and clear its gradient."""
    gradient, exp_avg = state.radius_gradient, state.radius_exp_avg
    exp_avg_sq = state.radius_exp_avg_sq
    for part in range(len(state.radii)):
        exp_avg[part] += (ONE - _BETA1) * (gradient[part] - exp_avg[part])
        exp_avg_sq[part] += (ONE - _BETA2) * (gradient[part] ** 2 - exp_avg_sq[part])
        rate = _RADIUS_RATE * schedule.learning_rate * schedule.bias_correction
        step = rate * exp_avg[part] / np.sqrt(exp_avg_sq[part] + TINY)
        moved = state.radii[part] * np.exp(-step)
        state.radii[part] = min(max(moved, ONE / _MAX_RADIUS), _MAX_RADIUS)
        gradient[part] = ZERO


@subroutine
def _to_riemannian_gradient(
    layout: TermLayout, part: int, params: Array, terms: Array, gradient: Array
) -> None:
    """Add the conformal term's share to a curved part's gradient, and divide by the factor.

    The result is per unit of true length, so Adam's moments stay valid near the ball's boundary.
    """
    conformal = layout.conformal_rows[part]
    half_sign = HALF if layout.kinds[part] == SPHERICAL else -HALF
    for row in range(layout.bounds[part], layout.bounds[part + 1]):
        for lane in range(TILE_SIZE):
            direct = gradient[row, lane] / (terms[conformal, lane] * terms[conformal, lane] + TINY)
            gradient[row, lane] = direct - half_sign * params[row, lane] * gradient[conformal, lane]


@subroutine
def _mobius_add(layout: TermLayout, part: int, state: AdamState, tile: int, v: Array) -> None:
    """Move each point `x` of a curved part by its update `v`, and refresh the part's terms."""
    x, terms, conformal = state.params[tile], state.terms[tile], layout.conformal_rows[part]
    start, end, scale = layout.bounds[part], layout.bounds[part + 1], HALF / state.radii[part]
    is_sphere = layout.kinds[part] == SPHERICAL
    sign, limit = (ONE, _MAX_SPHERE_SQUARED_NORM) if is_sphere else (-ONE, _MAX_BALL_SQUARED_NORM)
    xx, xv, vv = state.scratch[0], state.scratch[1], state.scratch[2]  # These are inner products.
    for lane in range(TILE_SIZE):
        xx[lane], xv[lane], vv[lane] = ZERO, ZERO, ZERO
    for row in range(start, end):
        for lane in range(TILE_SIZE):
            v[row, lane] *= scale
            xx[lane] += x[row, lane] * x[row, lane]
            xv[lane] += x[row, lane] * v[row, lane]
            vv[lane] += v[row, lane] * v[row, lane]
    multiplier = xv  # Each lane of `xv` is read for the last time as its multiplier is written.
    for lane in range(TILE_SIZE):
        denominator = max(ONE - TWO * sign * xv[lane] + xx[lane] * vv[lane], f32(1e-6))
        multiplier[lane], xx[lane] = (ONE + sign * xx[lane]) / denominator, TINY
    for row in range(start, end):
        for lane in range(TILE_SIZE):
            x[row, lane] += multiplier[lane] * (v[row, lane] - sign * vv[lane] * x[row, lane])
            xx[lane] += x[row, lane] * x[row, lane]
    for lane in range(TILE_SIZE):  # A point that has passed the limit is projected back onto it.
        clipped = min(xx[lane], limit)
        multiplier[lane] = np.sqrt(clipped / xx[lane])
        terms[conformal, lane] = np.sqrt(TWO / (ONE + sign * clipped))
    for row in range(start, end):
        for lane in range(TILE_SIZE):
            x[row, lane] *= multiplier[lane]
            terms[row, lane] = x[row, lane]


@subroutine
def _to_gate_gradient(layout: TermLayout, params: Array, gradient: Array) -> None:
    """Replace the gradient of the first weight term with the gate's, through `gate_weights`."""
    gate, num_parts = layout.sum_start, len(layout.kinds)
    for lane in range(TILE_SIZE):
        t, t_gradient = ONE / (ONE + np.exp(-params[gate, lane])), gradient[gate, lane]
        if num_parts > 1:
            t_gradient = gradient[gate + 1, lane] - t_gradient
        if num_parts > 2:
            second_difference = gradient[gate + 2, lane] - gradient[gate + 1, lane]
            t_gradient = TWO * ((ONE - t) * t_gradient + t * second_difference)
        gradient[gate, lane] = HALF * t_gradient * t * (ONE - t)


@subroutine
def _refresh_gate_terms(layout: TermLayout, params: Array, terms: Array) -> None:
    """Set each part's weight term to half of what `gate_weights` gives."""
    gate, num_parts = layout.sum_start, len(layout.kinds)
    for lane in range(TILE_SIZE):
        t = ONE / (ONE + np.exp(-params[gate, lane]))
        rest = ONE - t
        if num_parts == 1:
            terms[gate, lane] = HALF * t
        elif num_parts == 2:
            terms[gate, lane], terms[gate + 1, lane] = HALF * rest, HALF * t
        else:
            terms[gate, lane], terms[gate + 1, lane] = HALF * rest * rest, t * rest
            terms[gate + 2, lane] = HALF * t * t
