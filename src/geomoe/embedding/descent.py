"""Adam on points, a tile of nodes at a time, with steps that follow each part's geodesics."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from geomoe._jit import Array, subroutine
from geomoe.embedding.elementary import HALF, ONE, TINY, TWO, ZERO, F
from geomoe.embedding.points import Points
from geomoe.embedding.tiles import HYPERBOLIC, SPHERICAL, WIDTH, Shape, rows_of, tiled, untiled

_MEMORY, _SQUARE_MEMORY = F(0.9), F(0.99)
_WARM_UP = 20
# Multiples of the coordinates' learning rate.
_GATE_RATE, _HEIGHT_RATE, _RADIUS_RATE = F(4), F(0.5), F(0.2)
_GATE_LIMIT = F(8)
_GUIDANCE = 0.05
_BALL_EDGE, _SPHERE_EDGE = F(0.99997), F(1e6)  # Squared norms past which float32 is too coarse.
_RADIUS_LIMIT = F(1e3)


class Descent(NamedTuple):
    """Points as they move, by tile."""

    values: Array
    rows: Array
    mean: Array  # Of the gradient, and of its square.
    square: Array
    guide: Array  # Where the gate started, to which it is drawn at first.
    radii: Array
    by_radius: Array  # The gradient, its mean and that of its square.
    scratch: Array


class Fit(NamedTuple):
    points: Points
    loss: float  # The distortion, or what the mean average precision lacks of 1.


class Pace(NamedTuple):
    rate: Any
    unbias: Any  # Makes up for the moments' start at zero.
    guidance: Any
    softness: Any


def begin(points: Points) -> Descent:
    values = tiled(points.table)
    return Descent(
        values,
        rows_of(points),
        np.zeros_like(values),
        np.zeros_like(values),
        values[:, points.space.coordinates - 1 + points.space.gated].copy(),
        points.radii.astype(F),
        np.zeros((3, len(points.radii)), F),
        np.zeros((3, WIDTH), F),
    )


def reached(start: Points, descent: Descent) -> Points:
    return replace(start, table=untiled(descent.values, len(start.table)), radii=descent.radii)


@subroutine
def pace_at(step: int, steps: int, rate: float) -> Pace:
    done = step / steps
    unbias = np.sqrt(1 - float(_SQUARE_MEMORY) ** (step + 1.0)) / (
        1 - float(_MEMORY) ** (step + 1.0)
    )
    return Pace(
        F(rate * min(1.0, (step + 1) / _WARM_UP) * (1 - done) ** 2),
        F(unbias),
        F(_GUIDANCE * max(0.0, 1 - 4 * done)),
        F(0.8 * 0.025**done),
    )


@subroutine
def move(shape: Shape, descent: Descent, index: int, gradient: Array, pace: Pace) -> None:
    """Steps one tile of nodes against the gradient by their rows, which it leaves at zero."""
    values, rows = descent.values[index], descent.rows[index]
    gate, last = shape.sums_from, len(values) - 1
    for part in range(len(shape.kinds)):
        if shape.kinds[part] == HYPERBOLIC or shape.kinds[part] == SPHERICAL:
            _to_local_frame(shape, part, values, rows, gradient)
    if shape.gated:
        _to_gate(shape, values, gradient)
    if shape.raised:
        for lane in range(WIDTH):
            gradient[last, lane] = gradient[shape.products_from - 1, lane]
    mean, square, rate = descent.mean[index], descent.square[index], pace.rate * pace.unbias
    for row in range(len(values)):
        for lane in range(WIDTH):
            slope = gradient[row, lane] + F(1e-12)  # Else idle moments decay into slow subnormals.
            mean[row, lane] += (ONE - _MEMORY) * (slope - mean[row, lane])
            square[row, lane] += (ONE - _SQUARE_MEMORY) * (slope * slope - square[row, lane])
            gradient[row, lane] = -rate * mean[row, lane] / (np.sqrt(square[row, lane]) + F(1e-6))
    for part in range(len(shape.kinds)):
        if shape.kinds[part] == HYPERBOLIC or shape.kinds[part] == SPHERICAL:
            _along_geodesics(shape, part, descent, index, gradient)
        else:
            for row in range(shape.bounds[part], shape.bounds[part + 1]):
                for lane in range(WIDTH):
                    values[row, lane] += gradient[row, lane]
                    rows[row, lane] = values[row, lane]
    if shape.gated:
        for lane in range(WIDTH):
            pull = pace.guidance * (descent.guide[index, lane] - values[gate, lane])
            moved = values[gate, lane] + _GATE_RATE * gradient[gate, lane] + pull
            values[gate, lane] = min(max(moved, -_GATE_LIMIT), _GATE_LIMIT)
        _weigh_parts(shape, values, rows)
    if shape.raised:
        for lane in range(WIDTH):
            values[last, lane] = max(values[last, lane] + _HEIGHT_RATE * gradient[last, lane], ZERO)
            rows[shape.products_from - 1, lane] = values[last, lane]
    for row in range(shape.rows):
        for lane in range(WIDTH):
            gradient[row, lane] = ZERO


@subroutine
def move_radii(descent: Descent, pace: Pace) -> None:
    gradient, mean, square = descent.by_radius[0], descent.by_radius[1], descent.by_radius[2]
    for part in range(len(descent.radii)):
        mean[part] += (ONE - _MEMORY) * (gradient[part] - mean[part])
        square[part] += (ONE - _SQUARE_MEMORY) * (gradient[part] ** 2 - square[part])
        step = _RADIUS_RATE * pace.rate * pace.unbias * mean[part] / np.sqrt(square[part] + TINY)
        moved = descent.radii[part] * np.exp(-step)
        descent.radii[part] = min(max(moved, ONE / _RADIUS_LIMIT), _RADIUS_LIMIT)
        gradient[part] = ZERO


@subroutine
def _to_local_frame(shape: Shape, part: int, values: Array, rows: Array, gradient: Array) -> None:
    """The gradient by true length, so that Adam's moments hold as a node nears the ball's edge."""
    root = shape.root_rows[part]
    half_sign = HALF if shape.kinds[part] == SPHERICAL else -HALF
    for row in range(shape.bounds[part], shape.bounds[part + 1]):
        for lane in range(WIDTH):
            direct = gradient[row, lane] / (rows[root, lane] * rows[root, lane] + TINY)
            gradient[row, lane] = direct - half_sign * values[row, lane] * gradient[root, lane]


@subroutine
def _along_geodesics(shape: Shape, part: int, descent: Descent, index: int, steps: Array) -> None:
    """Moebius addition of each node's step."""
    values, rows, root = descent.values[index], descent.rows[index], shape.root_rows[part]
    xx, xv, vv = descent.scratch[0], descent.scratch[1], descent.scratch[2]
    start, end, scale = shape.bounds[part], shape.bounds[part + 1], HALF / descent.radii[part]
    sign, edge = (ONE, _SPHERE_EDGE) if shape.kinds[part] == SPHERICAL else (-ONE, _BALL_EDGE)
    for lane in range(WIDTH):
        xx[lane], xv[lane], vv[lane] = ZERO, ZERO, ZERO
    for row in range(start, end):
        for lane in range(WIDTH):
            steps[row, lane] *= scale
            xx[lane] += values[row, lane] * values[row, lane]
            xv[lane] += values[row, lane] * steps[row, lane]
            vv[lane] += steps[row, lane] * steps[row, lane]
    for lane in range(WIDTH):
        divisor = max(ONE - TWO * sign * xv[lane] + xx[lane] * vv[lane], F(1e-6))
        xv[lane], xx[lane] = (ONE + sign * xx[lane]) / divisor, TINY
    for row in range(start, end):
        for lane in range(WIDTH):
            values[row, lane] += xv[lane] * (steps[row, lane] - sign * vv[lane] * values[row, lane])
            xx[lane] += values[row, lane] * values[row, lane]
    for lane in range(WIDTH):
        kept = min(xx[lane], edge)
        xv[lane], rows[root, lane] = np.sqrt(kept / xx[lane]), np.sqrt(TWO / (ONE + sign * kept))
    for row in range(start, end):
        for lane in range(WIDTH):
            values[row, lane] *= xv[lane]
            rows[row, lane] = values[row, lane]


@subroutine
def _to_gate(shape: Shape, values: Array, gradient: Array) -> None:
    first, parts = shape.sums_from, len(shape.kinds)
    for lane in range(WIDTH):
        share, slope = ONE / (ONE + np.exp(-values[first, lane])), gradient[first, lane]
        if parts > 1:
            slope = gradient[first + 1, lane] - slope
        if parts > 2:
            upper = gradient[first + 2, lane] - gradient[first + 1, lane]
            slope = TWO * ((ONE - share) * slope + share * upper)
        gradient[first, lane] = HALF * slope * share * (ONE - share)


@subroutine
def _weigh_parts(shape: Shape, values: Array, rows: Array) -> None:
    first, parts = shape.sums_from, len(shape.kinds)
    for lane in range(WIDTH):
        share = ONE / (ONE + np.exp(-values[first, lane]))
        rest = ONE - share
        if parts == 1:
            rows[first, lane] = HALF * share
        elif parts == 2:
            rows[first, lane], rows[first + 1, lane] = HALF * rest, HALF * share
        else:
            rows[first, lane], rows[first + 1, lane] = HALF * rest * rest, share * rest
            rows[first + 2, lane] = HALF * share * share
