"""The distance objective: stochastic minimisation of the mean relative error of distances.

This is the stress of multidimensional scaling, with a Huber loss on `embedded / true - 1`. In each
step, every node is compared with a few *anchors*, which are nodes at a known distance from it.
"""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe._jit.workers import STOP
from geomoe.embedding.components import bounds_from_sizes
from geomoe.embedding.distance_kernels import (
    ONE,
    TILE_SIZE,
    ZERO,
    TermLayout,
    Workspace,
    backpropagate,
    compute_distances,
    f32,
    new_workspace,
    node_terms,
    pair_with_node,
    term_layout,
)
from geomoe.embedding.optimiser import (
    AdamState,
    fitted_points,
    new_adam_state,
    schedule_at,
    step_radii,
    step_tile,
)
from geomoe.embedding.points import Points

_ANCHORS_PER_STEP = 16
_SCORED_STEPS = 32  # The loss is averaged over this many final steps, in which nodes hardly move.
# The Huber loss is quadratic for relative errors below delta, which shrinks during the fit.
_FIRST_DELTA, _LAST_DELTA = 0.05, 0.001
# A pair that is closer than this multiple of the learning rate would only make its nodes oscillate,
# so it is weighted as if it were that far apart.
_MIN_DISTANCE_IN_STEPS = f32(12)


class Fit(NamedTuple):
    points: Points
    loss: float  # The distortion or, for a ranking, 1 minus the mean average precision.


class TargetDistances(NamedTuple):
    """The distances to reproduce: for each group of nodes, a matrix from its anchors to them."""

    groups: Array  # The group of each node.
    bounds: Array  # Group `g` has the nodes in `range(bounds[g], bounds[g + 1])`.
    first_anchor: Array  # A group's anchors are consecutive points, starting at this one.
    num_anchors: Array
    offsets: Array  # Where each group's matrix starts in `inverses`.
    inverses: Array  # One over each distance, or 0 between a node and itself.

    def matrix(self, group: int) -> Array:
        """Return a writable view of a group's inverse distances, with a row for each anchor."""
        values = self.inverses[self.offsets[group] : self.offsets[group + 1]]
        return values.reshape(self.num_anchors[group], -1)


class _Settings(NamedTuple):
    steps: int
    learning_rate: float
    learns_radii: bool
    anchors_per_step: Array  # This is given for each tile, since small groups have few anchors.


def allocate_targets(sizes: Array, first_anchor: Array, num_anchors: Array) -> TargetDistances:
    """Return targets for groups of these `sizes`, whose `inverses` the caller must fill."""
    groups, bounds = np.repeat(np.arange(len(sizes)), sizes), bounds_from_sizes(sizes)
    offsets = bounds_from_sizes(sizes * num_anchors)
    inverses = np.zeros(offsets[-1], f32)
    return TargetDistances(groups, bounds, first_anchor.copy(), num_anchors, offsets, inverses)


def inverse_distances(distances: Array, unit: float) -> Array:
    """Return distances in the graph in the form that `TargetDistances.inverses` holds."""
    inverses: Array = np.where(distances > 0, 1 / np.maximum(distances / unit, 1e-9), 0)
    return inverses


def minimise_stress(
    initial: Points,
    targets: TargetDistances,
    steps: int,
    learning_rate: float,
    signal: Array,
    anchors: Points | None = None,
    multiplicities: Array | int = 1,
) -> Fit:
    """Move points towards their target distances, and return them with their distortion.

    By default the points are each other's anchors, and the radii are learned too. If `anchors` are
    given, they and the radii stay fixed. The distortion counts each group `multiplicities` times.
    """
    layout, state = term_layout(initial.space), new_adam_state(initial)
    anchor_terms = state.terms if anchors is None else node_terms(anchors)
    num_nodes, errors = len(targets.groups), np.zeros((len(state.terms), TILE_SIZE), f32)
    tile_starts = np.arange(0, num_nodes, TILE_SIZE)
    available = np.maximum.reduceat(targets.num_anchors[targets.groups], tile_starts)
    anchors_per_step = np.minimum(available, _ANCHORS_PER_STEP)
    settings = _Settings(steps, learning_rate, anchors is None, anchors_per_step)
    _optimise(layout, state, targets, anchor_terms, settings, new_workspace(layout), errors, signal)
    by_node = (errors / anchors_per_step[:, None]).ravel()[:num_nodes] / min(steps, _SCORED_STEPS)
    loss = np.average(by_node, weights=(multiplicities * np.diff(targets.bounds))[targets.groups])
    return Fit(fitted_points(initial, state), float(loss))


@kernel
def _optimise(
    layout: TermLayout,
    state: AdamState,
    targets: TargetDistances,
    anchor_terms: Array,
    settings: _Settings,
    work: Workspace,
    errors: Array,
    signal: Array,
) -> None:
    """Run every step, and add each node's relative errors in the final steps to `errors`."""
    distance, steps = work.distance, settings.steps
    inverse = gradient = work.distance_gradient  # Each inverse is overwritten by its gradient.
    for step in range(steps):
        if signal[STOP]:
            return
        schedule = schedule_at(step, steps, settings.learning_rate)
        inverse_delta = f32(1 / (_FIRST_DELTA * (_LAST_DELTA / _FIRST_DELTA) ** (step / steps)))
        max_inverse = ONE / (_MIN_DISTANCE_IN_STEPS * schedule.learning_rate)
        is_scored = f32(step >= steps - _SCORED_STEPS)
        for tile in range(len(state.terms)):
            count = settings.anchors_per_step[tile]
            for turn in range(step * count, (step + 1) * count):
                _pair_with_anchor(
                    layout, targets, state.terms[tile], tile, anchor_terms, turn, work
                )
                compute_distances(layout, state.radii, work)
                for lane in range(TILE_SIZE):
                    error = distance[lane] * inverse[lane] - ONE
                    errors[tile, lane] += is_scored * abs(error) if inverse[lane] else ZERO
                    weight = min(inverse[lane], max_inverse)
                    gradient[lane] = weight * min(max(error * inverse_delta, -ONE), ONE)
                backpropagate(layout, state.radii, schedule.softness, work, state.radius_gradient)
            step_tile(layout, state, tile, work.gradient, schedule)
        if settings.learns_radii:
            step_radii(state, schedule)


@subroutine
def _pair_with_anchor(
    layout: TermLayout,
    targets: TargetDistances,
    terms: Array,
    tile: int,
    anchor_terms: Array,
    turn: int,
    work: Workspace,
) -> None:
    """Pair each node of a tile with the anchor of its group whose `turn` it is, in rotation.

    The pairs' inverse target distances go to `work.distance_gradient`, with 0 in unused lanes.
    """
    first_node, start, inverse = tile * TILE_SIZE, 0, work.distance_gradient
    while start < min(TILE_SIZE, len(targets.groups) - first_node):
        group = targets.groups[first_node + start]
        group_start, group_end = targets.bounds[group], targets.bounds[group + 1]
        end, row = min(group_end - first_node, TILE_SIZE), turn % targets.num_anchors[group]
        anchor = targets.first_anchor[group] + row
        pair_with_node(layout, work.pair_terms, terms, start, end, anchor_terms, anchor)
        column = first_node + start - group_start
        offset = np.uint64(targets.offsets[group] + row * (group_end - group_start) + column)
        for lane in range(np.uint64(end - start)):
            inverse[np.uint64(start) + lane] = targets.inverses[offset + lane]
        start = end
    for lane in range(np.uint64(start), np.uint64(TILE_SIZE)):
        inverse[lane] = ZERO
