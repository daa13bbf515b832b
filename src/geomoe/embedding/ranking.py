"""The ranking objective: each node's neighbours should be nearer to it than any other node is.

The loss is a softmax between a node's neighbours and its *hard negatives*, the nearest nodes that
are not its neighbours. Each node remembers a few of them. As in NN-descent, it looks for nearer
ones among its partners' partners, so a step takes time in proportion to the number of edges. A
node's *partners* are its neighbours, its hard negatives and the new candidates of this step.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, prefetch, subroutine
from geomoe._jit.simd import aligned_zeros
from geomoe._jit.workers import STOP, idle_signal
from geomoe.embedding.components import Components, Neighbours, bounds_from_sizes
from geomoe.embedding.distance_kernels import (
    ONE,
    TILE_SIZE,
    ZERO,
    TermLayout,
    Workspace,
    backpropagate,
    compute_distances,
    f32,
    from_tiles,
    new_workspace,
    node_terms,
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

_MAX_NEIGHBOURS = 128  # A node with more uses a random window of its neighbours in each step.
_MIN_NEGATIVES, _MAX_NEGATIVES = 8, 64  # Within these bounds, a node keeps one for each neighbour.
# Each step draws some candidates for a node. The first are uniform, the rest partners' partners.
_NUM_CANDIDATES, _NUM_UNIFORM_CANDIDATES = 6, 2
_MAX_SCALING_ARCS = 100_000  # The final scale is estimated from a sample of this many arcs.
_FLOATS_PER_CACHE_LINE = 16
_OUT_OF_SAMPLE_STEPS = 600
# Points are first scaled to this mean distance between neighbours, which the learning rate and the
# softmax's inverse temperature assume.
_NEIGHBOUR_DISTANCE = 0.1
_LEARNING_RATE, _FIRST_INVERSE_TEMPERATURE, _LAST_INVERSE_TEMPERATURE = 0.015, 40, 160
_NEIGHBOURS, _NEGATIVES, _CANDIDATES = range(3)  # The columns of `_Sampler.lane_starts`.


class _Sampler(NamedTuple):
    """The state from which each node's partners are drawn. Fixed nodes are numbered last."""

    neighbours: Neighbours
    groups: Array  # The group from which each moving node draws its negatives.
    bounds: Array  # Group `g` has the nodes in `range(bounds[g], bounds[g + 1])`.
    negative_indptr: Array
    negatives: Array  # Each node's hard negatives, in CSR form. An empty slot holds that node.
    stamps: Array  # For each node, the number of the latest draw in which it was ruled out.
    counters: Array  # The random generator's state, and the number of draws of partners so far.
    terms: Array  # This and `gradient` have a row for each node, since access to them is random.
    gradient: Array
    partners: Array  # The partner in each lane of the current tile of pairs.
    lane_starts: Array  # For each node in that tile, the first lane of each kind of partner.


def fit_ranking(
    initial: Points, components: Components, steps: int, seed: int, signal: Array
) -> Points:
    """Return fitted points, scaled so that neighbours are on average at their true distance."""
    neighbours = components.neighbours
    initial = initial.with_unit(neighbours.mean_length / _NEIGHBOUR_DISTANCE)
    sampler = _new_sampler(initial, neighbours, components.labels, components.bounds, seed)
    points = _fit(initial, sampler, steps, signal)
    num_arcs = len(neighbours.indices)
    arcs = np.arange(0, num_arcs, 1 + num_arcs // _MAX_SCALING_ARCS)
    sources = neighbours.indptr.searchsorted(arcs, "right") - 1
    mean_distance = points.distance(sources, neighbours.indices[arcs]).mean()
    return replace(points, unit=points.unit * neighbours.mean_length / float(mean_distance or 1))


def fit_ranking_to_anchors(
    initial: Points, anchors: Points, num_anchors: Array, degrees: Array, seed: int
) -> Points:
    """Return points that are fitted among fixed anchors.

    Node `i` has the next `num_anchors[i]` of `anchors`. The first `degrees[i]` of those are its
    neighbours, and the rest are its possible negatives.
    """
    bounds, indptr = len(degrees) + bounds_from_sizes(num_anchors), bounds_from_sizes(degrees)
    indices = np.repeat(bounds[:-1] - indptr[:-1], degrees) + np.arange(indptr[-1])
    neighbours = Neighbours(indptr, indices.astype(np.uint32), 1.0)
    all_points = replace(initial, table=np.concatenate([initial.table, anchors.table]))
    sampler = _new_sampler(all_points, neighbours, np.arange(len(degrees)), bounds, seed)
    return _fit(initial, sampler, _OUT_OF_SAMPLE_STEPS, idle_signal())


def _new_sampler(
    points: Points, neighbours: Neighbours, groups: Array, bounds: Array, seed: int
) -> _Sampler:
    num_nodes = len(points.table)
    terms = from_tiles(node_terms(points), num_nodes)
    padded_width = -(-terms.shape[1] // _FLOATS_PER_CACHE_LINE) * _FLOATS_PER_CACHE_LINE
    capacity = np.clip(np.diff(neighbours.indptr), _MIN_NEGATIVES, _MAX_NEGATIVES)
    sampler = _Sampler(
        neighbours,
        groups,
        bounds,
        negative_indptr=bounds_from_sizes(capacity),
        negatives=np.repeat(np.arange(len(groups), dtype=np.uint32), capacity),
        stamps=np.zeros(num_nodes, np.int64),
        counters=np.array([seed, 0]),
        terms=aligned_zeros(num_nodes, padded_width, dtype=f32),
        gradient=aligned_zeros(num_nodes, padded_width, dtype=f32),
        partners=np.zeros(TILE_SIZE, np.uint32),
        lane_starts=np.zeros((TILE_SIZE + 1, 3), np.int64),
    )
    sampler.terms[:, : terms.shape[1]] = terms
    return sampler


def _fit(initial: Points, sampler: _Sampler, steps: int, signal: Array) -> Points:
    layout, state = term_layout(initial.space), new_adam_state(initial)
    _optimise(layout, state, sampler, steps, new_workspace(layout), signal)
    return fitted_points(initial, state)


@kernel
def _optimise(
    layout: TermLayout,
    state: AdamState,
    sampler: _Sampler,
    steps: int,
    work: Workspace,
    signal: Array,
) -> None:
    """Run every step. A step sums the gradient over all nodes' partners, and then moves them."""
    num_moving = len(sampler.groups)
    learns_radii = num_moving == len(sampler.stamps)  # Fixed points keep their radii.
    for step in range(steps):
        if signal[STOP]:
            return
        schedule = schedule_at(step, steps, _LEARNING_RATE)
        growth = (_LAST_INVERSE_TEMPERATURE / _FIRST_INVERSE_TEMPERATURE) ** (step / steps)
        inverse_temperature = f32(_FIRST_INVERSE_TEMPERATURE * growth)
        for node in range(np.uint64(num_moving)):
            for row in range(layout.num_rows):
                sampler.terms[node, row] = state.terms[node // TILE_SIZE, row, node % TILE_SIZE]
        first = 0
        while first < num_moving:
            count = _draw_partners(sampler, first)
            _gather_pairs(layout, sampler, first, count, work)
            compute_distances(layout, state.radii, work)
            for lane in range(TILE_SIZE):
                work.distance_gradient[lane] = ZERO
            for index in range(count):
                _set_loss_gradient(sampler.lane_starts, index, inverse_temperature, work)
                _update_negatives(sampler, first + index, index, work.distance)
            backpropagate(layout, state.radii, schedule.softness, work, state.radius_gradient)
            _scatter_gradient(layout, sampler, first, count, work.gradient)
            first += count
        for tile in range(len(state.terms)):
            for lane in range(min(TILE_SIZE, num_moving - tile * TILE_SIZE)):
                for row in range(layout.num_rows):
                    work.gradient[row, lane] = sampler.gradient[tile * TILE_SIZE + lane, row]
                    sampler.gradient[tile * TILE_SIZE + lane, row] = ZERO
            step_tile(layout, state, tile, work.gradient, schedule)
        if learns_radii:
            step_radii(state, schedule)


@subroutine
def _random_below(counters: Array, limit: int) -> int:
    """Return an integer in `range(limit)` from a linear congruential generator."""
    counters[0] = counters[0] * 6364136223846793005 + 1442695040888963407
    value: int = ((counters[0] >> 33) & 0x7FFFFFFF) * limit >> 31
    return value


@subroutine
def _random_partner(sampler: _Sampler, node: int) -> int:
    """Return one of a node's hard negatives two times in three, and otherwise a neighbour."""
    indptr, indices, _ = sampler.neighbours
    counters, slots = sampler.counters, sampler.negative_indptr
    if _random_below(counters, 3):
        capacity = slots[node + 1] - slots[node]
        return int(sampler.negatives[slots[node] + _random_below(counters, capacity)])
    return int(indices[indptr[node] + _random_below(counters, indptr[node + 1] - indptr[node])])


@subroutine
def _draw_partners(sampler: _Sampler, first: int) -> int:
    """Fill a tile's lanes with the partners of the nodes from `first` on. Return how many fit."""
    indptr, indices, _ = sampler.neighbours
    partners, lane_starts, stamps = sampler.partners, sampler.lane_starts, sampler.stamps
    slots, negatives, lane, node = sampler.negative_indptr, sampler.negatives, 0, first
    while node < len(sampler.groups):
        degree, capacity = indptr[node + 1] - indptr[node], slots[node + 1] - slots[node]
        window = min(degree, _MAX_NEIGHBOURS)
        if lane + window + capacity + _NUM_CANDIDATES > TILE_SIZE:
            break
        sampler.counters[1] += 1
        stamp = stamps[node] = sampler.counters[1]  # No node with this stamp can be a candidate.
        for arc in range(indptr[node], indptr[node + 1]):
            stamps[indices[arc]] = stamp

        lane_starts[node - first, _NEIGHBOURS] = lane
        shift = _random_below(sampler.counters, degree) if window < degree else 0
        for index in range(window):
            arc = shift + index if shift + index < degree else shift + index - degree
            partners[lane + index] = indices[indptr[node] + arc]
        lane += window

        lane_starts[node - first, _NEGATIVES] = lane
        for slot in range(slots[node], slots[node + 1]):
            if negatives[slot] != node:
                partners[lane], stamps[negatives[slot]] = negatives[slot], stamp
                lane += 1

        lane_starts[node - first, _CANDIDATES] = lane
        start, end = sampler.bounds[sampler.groups[node]], sampler.bounds[sampler.groups[node] + 1]
        for draw in range(_NUM_CANDIDATES):
            # Fixed points have no partners to follow, so among them every draw is uniform.
            if draw < _NUM_UNIFORM_CANDIDATES or len(sampler.groups) < len(stamps):
                candidate = start + _random_below(sampler.counters, end - start)
            else:
                candidate = _random_partner(sampler, _random_partner(sampler, node))
            if stamps[candidate] != stamp:
                partners[lane], stamps[candidate] = candidate, stamp
                lane += 1
        node += 1
    lane_starts[node - first, _NEIGHBOURS] = lane  # This marks the end of the last node's lanes.
    return node - first


@subroutine
def _gather_pairs(
    layout: TermLayout, sampler: _Sampler, first: int, count: int, work: Workspace
) -> None:
    """Fill `work.pair_terms` by combining `count` nodes from `first` on with their partners."""
    terms, pairs, partners = sampler.terms, work.pair_terms, sampler.partners
    for lane in range(sampler.lane_starts[count, _NEIGHBOURS]):
        prefetch(terms, partners[lane] * terms.shape[1])
        prefetch(sampler.gradient, partners[lane] * terms.shape[1])
    for index in range(count):
        start = np.uint64(sampler.lane_starts[index, _NEIGHBOURS])
        end = np.uint64(sampler.lane_starts[index + 1, _NEIGHBOURS])
        for row in range(layout.product_start):
            term = terms[first + index, row]
            term = term if row >= layout.sum_start else -term
            for lane in range(start, end):
                pairs[row, lane] = terms[partners[lane], row] + term
        for row in range(layout.product_start, layout.num_rows):
            term = terms[first + index, row]
            for lane in range(start, end):
                pairs[row, lane] = terms[partners[lane], row] * term


@subroutine
def _set_loss_gradient(
    lane_starts: Array, index: int, inverse_temperature: Any, work: Workspace
) -> None:
    """Set `work.distance_gradient` in the lanes of the tile's node number `index`.

    Each partner has the weight `w = exp(-inverse_temperature * distance)`. With `W` as the total
    weight of the negatives and candidates, the node's loss is the mean over its neighbours of
    `log(1 + W / (degree * w))`, divided by the inverse temperature.
    """
    start, first_negative = lane_starts[index, _NEIGHBOURS], lane_starts[index, _NEGATIVES]
    end = lane_starts[index + 1, _NEIGHBOURS]
    distance, gradient, weight = work.distance, work.distance_gradient, work.scratch
    nearest = f32(np.inf)  # Weights are relative to the nearest negative's, to avoid overflow.
    for lane in range(first_negative, end):
        nearest = min(nearest, distance[lane])
    for lane in range(start, end):
        exponent = inverse_temperature * (nearest - distance[lane])
        weight[lane] = np.exp(min(max(exponent, f32(-30)), f32(30)))
    negative_weight, repulsion, degree = ZERO, ZERO, f32(first_negative - start)
    for lane in range(first_negative, end):
        negative_weight += weight[lane]
    for lane in range(start, first_negative):
        factor = ONE / (degree * (negative_weight + degree * weight[lane]))
        gradient[lane] = negative_weight * factor
        repulsion += factor
    for lane in range(first_negative, end):
        gradient[lane] = -weight[lane] * repulsion


@subroutine
def _update_negatives(sampler: _Sampler, node: int, index: int, distance: Array) -> None:
    """Put a node's candidates in its empty slots, and then in place of farther hard negatives."""
    start, end = sampler.lane_starts[index, _NEGATIVES], sampler.lane_starts[index + 1, _NEIGHBOURS]
    first_slot = sampler.negative_indptr[node]
    stored_end = min(end, start + sampler.negative_indptr[node + 1] - first_slot)
    for lane in range(sampler.lane_starts[index, _CANDIDATES], stored_end):
        sampler.negatives[first_slot + lane - start] = sampler.partners[lane]
    furthest = -1  # The lane of the furthest stored negative is looked for only when needed.
    for lane in range(stored_end, end):
        if furthest < 0:
            furthest = start
            for stored in range(start, stored_end):
                if distance[stored] > distance[furthest]:
                    furthest = stored
        if distance[lane] < distance[furthest]:
            sampler.negatives[first_slot + furthest - start] = sampler.partners[lane]
            distance[furthest], furthest = distance[lane], -1


@subroutine
def _scatter_gradient(
    layout: TermLayout, sampler: _Sampler, first: int, count: int, gradient: Array
) -> None:
    """Add each pair's `gradient` to both of its nodes in `sampler.gradient`, and then clear it."""
    for index in range(count):
        start = np.uint64(sampler.lane_starts[index, _NEIGHBOURS])
        end = np.uint64(sampler.lane_starts[index + 1, _NEIGHBOURS])
        for row in range(layout.num_rows):
            total = ZERO
            for lane in range(start, end):
                sampler.gradient[sampler.partners[lane], row] += gradient[row, lane]
                total += gradient[row, lane]
            sampler.gradient[first + index, row] += total if row >= layout.sum_start else -total
    for row in range(layout.num_rows):
        for lane in range(TILE_SIZE):
            gradient[row, lane] = ZERO
