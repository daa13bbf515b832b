"""The ranking objective: each node's neighbours are to be nearer to it than any other node.

Only the nearest others matter. Each node keeps a few of those *intruders*, and looks for nearer
ones among the partners of its partners, so a step takes time in proportion to the edges.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, prefetch, subroutine
from geomoe.curvature.workers import STOP
from geomoe.embedding.components import Components, Neighbours
from geomoe.embedding.descent import Descent, begin, move, move_radii, pace_at, reached
from geomoe.embedding.elementary import ONE, ZERO, F
from geomoe.embedding.points import Points
from geomoe.embedding.tiles import (
    WIDTH,
    Shape,
    Tile,
    aligned_zeros,
    differentiate,
    measure,
    new_tile,
    rows_of,
    shape_of,
    untiled,
)

_MOST_NEIGHBOURS = 128  # In one step. A hub's take turns.
_LEAST_INTRUDERS, _MOST_INTRUDERS, _FRESH = 8, 64, 6
_SCALING_ARCS, _PLACING_STEPS = 100_000, 600
_NEIGHBOUR_DISTANCE = 0.1  # The mean at the start, to which the three below are suited.
_RATE, _FIRST_SHARPNESS, _LAST_SHARPNESS = 0.015, 40, 160
_CACHE_LINE = 16  # In floats.


class _Lists(NamedTuple):
    neighbours: Neighbours
    bounds: Array  # Of the spans of nodes that intruders are drawn from.
    group: Array  # The span of each node that moves.
    slots: Array  # Where each node's intruders start.
    intruders: Array  # The node itself in a slot that is empty.
    listed: Array  # For each node, the last list that it was put in.
    random: Array  # The generator's state, and a count of the lists.
    rows: Array  # By node, as is the gradient.
    gradient: Array
    partners: Array  # For each lane of a tile.
    marks: Array  # For each list in a tile, where its neighbours, intruders and fresh ones start.


def fit_ranks(
    start: Points, components: Components, steps: int, seed: int, signal: Array
) -> Points:
    """The result is scaled so that neighbours are, on average, as far apart as in the graph."""
    neighbours = components.neighbours
    start = start.in_unit(neighbours.mean_length / _NEIGHBOUR_DISTANCE)
    points = _fit(
        start, start, neighbours, components.bounds, components.group, steps, seed, signal
    )
    arcs = len(neighbours.indices)
    some = np.arange(0, arcs, 1 + arcs // _SCALING_ARCS)
    owners = neighbours.indptr.searchsorted(some, "right") - 1
    apart = points.distance(owners, neighbours.indices[some]).mean()
    return replace(points, unit=points.unit * neighbours.mean_length / float(apart or 1))


def rank_among(start: Points, fixed: Points, sizes: Array, degrees: Array, seed: int) -> Points:
    """Moves each node among its ``sizes`` fixed points, the first ``degrees`` its neighbours."""
    bounds, indptr = len(sizes) + np.append(0, np.cumsum(sizes)), np.append(0, np.cumsum(degrees))
    indices = np.repeat(bounds[:-1] - indptr[:-1], degrees) + np.arange(indptr[-1])
    neighbours, group = Neighbours(indptr, indices.astype(np.uint32), 1.0), np.arange(len(sizes))
    every = replace(start, table=np.concatenate([start.table, fixed.table]))
    return _fit(
        start, every, neighbours, bounds, group, _PLACING_STEPS, seed, np.zeros(2, np.int64)
    )


def _fit(
    start: Points,
    every: Points,
    neighbours: Neighbours,
    bounds: Array,
    group: Array,
    steps: int,
    seed: int,
    signal: Array,
) -> Points:
    """``every`` has the points of ``start``, and then any that stay where they are."""
    shape, descent, count = shape_of(start.space), begin(start), len(every.table)
    room = np.clip(np.diff(neighbours.indptr), _LEAST_INTRUDERS, _MOST_INTRUDERS)
    width = -(-shape.rows // _CACHE_LINE) * _CACHE_LINE
    lists = _Lists(
        neighbours,
        bounds,
        group,
        np.append(0, np.cumsum(room)),
        np.repeat(np.arange(len(group), dtype=np.uint32), room),
        np.zeros(count, np.int64),
        np.array([seed, 0]),
        aligned_zeros(count, width),
        aligned_zeros(count, width),
        np.zeros(WIDTH, np.uint32),
        np.zeros((WIDTH + 1, 3), np.int64),
    )
    lists.rows[:, : shape.rows] = untiled(rows_of(every), count)
    _descend(shape, descent, lists, steps, new_tile(shape), signal)
    return reached(start, descent)


@kernel
def _descend(
    shape: Shape, descent: Descent, lists: _Lists, steps: int, tile: Tile, signal: Array
) -> None:
    nodes, all_move = len(lists.group), len(lists.group) == len(lists.listed)
    for step in range(steps):
        if signal[STOP]:
            return
        pace = pace_at(step, steps, _RATE)
        sharpness = F(_FIRST_SHARPNESS * (_LAST_SHARPNESS / _FIRST_SHARPNESS) ** (step / steps))
        for node in range(np.uint64(nodes)):
            for row in range(shape.rows):
                lists.rows[node, row] = descent.rows[node // WIDTH, row, node % WIDTH]
        first = 0
        while first < nodes:
            count = _list_partners(lists, first)
            _pair_lists(shape, lists, first, count, tile)
            measure(shape, descent.radii, tile)
            for lane in range(WIDTH):
                tile.slope[lane] = ZERO
            for own in range(count):
                _set_slopes(lists.marks, own, sharpness, tile)
                _keep_nearest(lists, first + own, own, tile.distance)
            differentiate(shape, descent.radii, pace.softness, tile, descent.by_radius[0])
            _scatter(shape, lists, first, count, tile.gradient)
            first += count
        for index in range(len(descent.rows)):
            for lane in range(min(WIDTH, nodes - index * WIDTH)):
                for row in range(shape.rows):
                    tile.gradient[row, lane] = lists.gradient[index * WIDTH + lane, row]
                    lists.gradient[index * WIDTH + lane, row] = ZERO
            move(shape, descent, index, tile.gradient, pace)
        if all_move:
            move_radii(descent, pace)


@subroutine
def _below(random: Array, limit: int) -> int:
    random[0] = random[0] * 6364136223846793005 + 1442695040888963407
    drawn: int = ((random[0] >> 33) & 0x7FFFFFFF) * limit >> 31
    return drawn


@subroutine
def _any_partner(lists: _Lists, node: int) -> int:
    indptr, indices, _ = lists.neighbours
    if _below(lists.random, 3):
        room = lists.slots[node + 1] - lists.slots[node]
        return int(lists.intruders[lists.slots[node] + _below(lists.random, room)])
    return int(indices[indptr[node] + _below(lists.random, indptr[node + 1] - indptr[node])])


@subroutine
def _list_partners(lists: _Lists, first: int) -> int:
    """Fills a tile with the lists of nodes from ``first`` on, and returns how many."""
    indptr, indices, _ = lists.neighbours
    partners, marks, listed, lane, node = lists.partners, lists.marks, lists.listed, 0, first
    while node < len(lists.group):
        degree, room = indptr[node + 1] - indptr[node], lists.slots[node + 1] - lists.slots[node]
        taken = min(degree, _MOST_NEIGHBOURS)
        if lane + taken + room + _FRESH > WIDTH:
            break
        lists.random[1] += 1
        stamp = listed[node] = lists.random[1]
        for arc in range(indptr[node], indptr[node + 1]):
            listed[indices[arc]] = stamp
        turn = _below(lists.random, degree) if taken < degree else 0
        for place in range(taken):
            arc = turn + place if turn + place < degree else turn + place - degree
            partners[lane + place] = indices[indptr[node] + arc]
        marks[node - first, 0], marks[node - first, 1] = lane, lane + taken
        lane += taken
        for slot in range(lists.slots[node], lists.slots[node + 1]):
            if lists.intruders[slot] != node:
                partners[lane], listed[lists.intruders[slot]] = lists.intruders[slot], stamp
                lane += 1
        marks[node - first, 2] = lane
        start, end = lists.bounds[lists.group[node]], lists.bounds[lists.group[node] + 1]
        for draw in range(_FRESH):
            if draw < 2 or len(lists.group) < len(listed):  # Fixed points have no partners.
                other = start + _below(lists.random, end - start)
            else:
                other = _any_partner(lists, _any_partner(lists, node))
            if listed[other] != stamp:
                partners[lane], listed[other] = other, stamp
                lane += 1
        node += 1
    marks[node - first, 0] = lane
    return node - first


@subroutine
def _pair_lists(shape: Shape, lists: _Lists, first: int, count: int, tile: Tile) -> None:
    rows, pairs, partners = lists.rows, tile.pairs, lists.partners
    for lane in range(lists.marks[count, 0]):
        prefetch(rows, partners[lane] * rows.shape[1])
        prefetch(lists.gradient, partners[lane] * rows.shape[1])
    for own in range(count):
        start, end = np.uint64(lists.marks[own, 0]), np.uint64(lists.marks[own + 1, 0])
        for row in range(shape.products_from):
            value = rows[first + own, row] if row >= shape.sums_from else -rows[first + own, row]
            for lane in range(start, end):
                pairs[row, lane] = rows[partners[lane], row] + value
        for row in range(shape.products_from, shape.rows):
            value = rows[first + own, row]
            for lane in range(start, end):
                pairs[row, lane] = rows[partners[lane], row] * value


@subroutine
def _set_slopes(marks: Array, own: int, sharpness: Any, tile: Tile) -> None:
    """The loss is the mean over neighbours of log(1 + the intruders' weight / degree x its own).

    A partner's weight falls exponentially with its distance.
    """
    start, others, end = marks[own, 0], marks[own, 1], marks[own + 1, 0]
    distance, slope, weight = tile.distance, tile.slope, tile.spare
    nearest = F(np.inf)
    for lane in range(others, end):
        nearest = min(nearest, distance[lane])
    for lane in range(start, end):
        weight[lane] = np.exp(min(max(sharpness * (nearest - distance[lane]), F(-30)), F(30)))
    crowd, push, degree = ZERO, ZERO, F(others - start)
    for lane in range(others, end):
        crowd += weight[lane]
    for lane in range(start, others):
        share = ONE / (degree * (crowd + degree * weight[lane]))
        slope[lane] = crowd * share
        push += share
    for lane in range(others, end):
        slope[lane] = -weight[lane] * push


@subroutine
def _keep_nearest(lists: _Lists, node: int, own: int, distance: Array) -> None:
    """Fresh partners take the empty slots, and then those of intruders that are further off."""
    start, fresh, end = lists.marks[own, 1], lists.marks[own, 2], lists.marks[own + 1, 0]
    slot = lists.slots[node]
    kept = min(end, start + lists.slots[node + 1] - slot)
    for lane in range(fresh, kept):
        lists.intruders[slot + lane - start] = lists.partners[lane]
    furthest = -1
    for lane in range(kept, end):
        if furthest < 0:
            furthest = start
            for held in range(start, kept):
                if distance[held] > distance[furthest]:
                    furthest = held
        if distance[lane] < distance[furthest]:
            lists.intruders[slot + furthest - start] = lists.partners[lane]
            distance[furthest], furthest = distance[lane], -1


@subroutine
def _scatter(shape: Shape, lists: _Lists, first: int, count: int, gradient: Array) -> None:
    for own in range(count):
        start, end = np.uint64(lists.marks[own, 0]), np.uint64(lists.marks[own + 1, 0])
        for row in range(shape.rows):
            total = ZERO
            for lane in range(start, end):
                lists.gradient[lists.partners[lane], row] += gradient[row, lane]
                total += gradient[row, lane]
            lists.gradient[first + own, row] += total if row >= shape.sums_from else -total
    for row in range(shape.rows):
        for lane in range(WIDTH):
            gradient[row, lane] = ZERO
