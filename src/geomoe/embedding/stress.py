"""The distance objective: each node descends its relative error to a few anchors at a time."""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe.curvature.workers import STOP
from geomoe.embedding.descent import Descent, Fit, begin, move, move_radii, pace_at, reached
from geomoe.embedding.elementary import ONE, ZERO, F
from geomoe.embedding.points import Points
from geomoe.embedding.tiles import (
    WIDTH,
    Shape,
    Tile,
    differentiate,
    measure,
    new_tile,
    pair_with,
    rows_of,
    shape_of,
)

_ANCHORS_PER_STEP = 16
_SCORED_STEPS = 32  # The last ones, in which nodes hardly move.
# Relative errors below this count by their square. It narrows as the fit settles.
_FIRST_WIDTH, _LAST_WIDTH = 0.05, 0.001
_RESOLUTION = F(12)


class Wanted(NamedTuple):
    """Nodes in consecutive groups, each with a block of distances from its anchors."""

    group: Array  # Of each node.
    members: Array  # Where each group's nodes start, and the last one's end.
    first_anchor: Array
    anchors: Array  # How many each group has.
    offsets: Array  # Where each group's block starts in ``inverses``.
    inverses: Array  # One over each distance, and 0 between a node and itself.

    def block(self, group: int) -> Array:
        """A view, with a row for each anchor."""
        return self.inverses[self.offsets[group] : self.offsets[group + 1]].reshape(
            self.anchors[group], -1
        )


class _Plan(NamedTuple):
    steps: int
    rate: float
    learns_radii: bool
    draws: Array  # Anchors in a step, for each tile. Small components have fewer.


def new_wanted(sizes: Array, first_anchor: Array, anchors: Array) -> Wanted:
    members, offsets = (np.append(0, np.cumsum(own)) for own in (sizes, sizes * anchors))
    group = np.repeat(np.arange(len(sizes)), sizes)
    return Wanted(group, members, first_anchor.copy(), anchors, offsets, np.zeros(offsets[-1], F))


def invert(distances: Array, unit: float) -> Array:
    """As :class:`Wanted` holds them."""
    inverses: Array = np.where(distances > 0, 1 / np.maximum(distances / unit, 1e-9), 0)
    return inverses


def fit_distances(
    start: Points,
    wanted: Wanted,
    steps: int,
    rate: float,
    signal: Array,
    anchors: Points | None = None,
) -> Fit:
    """Without ``anchors``, which stay where they are, the points are each other's."""
    shape, descent = shape_of(start.space), begin(start)
    rows = descent.rows if anchors is None else rows_of(anchors)
    errors, tile = np.zeros_like(descent.guide), new_tile(shape)
    most = np.maximum.reduceat(wanted.anchors[wanted.group], np.arange(0, len(wanted.group), WIDTH))
    plan = _Plan(steps, rate, anchors is None, np.minimum(most, _ANCHORS_PER_STEP))
    _descend(shape, descent, wanted, rows, plan, tile, errors, signal)
    means = (errors / plan.draws[:, None]).ravel()[: len(wanted.group)] / min(steps, _SCORED_STEPS)
    loss = np.average(means, weights=np.diff(wanted.members)[wanted.group])
    return Fit(reached(start, descent), float(loss))


@kernel
def _descend(
    shape: Shape,
    descent: Descent,
    wanted: Wanted,
    anchor_rows: Array,
    plan: _Plan,
    tile: Tile,
    errors: Array,
    signal: Array,
) -> None:
    slope, distance, steps = tile.slope, tile.distance, plan.steps
    for step in range(steps):
        if signal[STOP]:
            return
        pace = pace_at(step, steps, plan.rate)
        sharpness = F(1 / (_FIRST_WIDTH * (_LAST_WIDTH / _FIRST_WIDTH) ** (step / steps)))
        # A pair that is closer than a few steps would only shake its nodes.
        most = ONE / (_RESOLUTION * pace.rate)
        scored = F(step >= steps - _SCORED_STEPS)
        for index in range(len(descent.rows)):
            for draw in range(step * plan.draws[index], (step + 1) * plan.draws[index]):
                _pair_with_anchors(
                    shape, wanted, descent.rows[index], index, anchor_rows, draw, tile
                )
                measure(shape, descent.radii, tile)
                for lane in range(WIDTH):
                    error = distance[lane] * slope[lane] - ONE
                    errors[index, lane] += scored * abs(error) if slope[lane] else ZERO
                    slope[lane] = min(slope[lane], most) * min(max(error * sharpness, -ONE), ONE)
                differentiate(shape, descent.radii, pace.softness, tile, descent.by_radius[0])
            move(shape, descent, index, tile.gradient, pace)
        if plan.learns_radii:
            move_radii(descent, pace)


@subroutine
def _pair_with_anchors(
    shape: Shape, wanted: Wanted, own: Array, index: int, anchor_rows: Array, draw: int, tile: Tile
) -> None:
    """Leaves the inverse of each wanted distance as the slope. Anchors take their turns."""
    first, start, slope = index * WIDTH, 0, tile.slope
    while start < min(WIDTH, len(wanted.group) - first):
        group = wanted.group[first + start]
        lowest, highest = wanted.members[group], wanted.members[group + 1]
        end, turn = min(highest - first, WIDTH), draw % wanted.anchors[group]
        pair_with(
            shape, tile.pairs, own, start, end, anchor_rows, wanted.first_anchor[group] + turn
        )
        at = np.uint64(wanted.offsets[group] + turn * (highest - lowest) + first + start - lowest)
        for lane in range(np.uint64(end - start)):
            slope[np.uint64(start) + lane] = wanted.inverses[at + lane]
        start = end
    for lane in range(np.uint64(start), np.uint64(WIDTH)):
        slope[lane] = ZERO
