"""The cheapest transport plan for any real costs and masses, by the network simplex method.

A plan is a spanning tree over the rows and columns. Only rows have prices, since a column's follows
from its parent's, and each vertex has a bit mask of the rows below it. So a pivot walks its cycle
and nothing else: the prices that it changes are one masked vector addition.

Masses are rounded to whole numbers of about 60 bits, and nudged so that no tree arc is ever empty
(Orden's perturbation): each pivot then lowers the cost, and the solve ends.
"""

from typing import Any, NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe.curvature.ollivier.lanes import (
    MASK_WORDS,
    WIDTH,
    add_and_bound,
    add_where,
    choose,
    least_gap,
    mix_masks,
)
from geomoe.curvature.workers import STOP

_u = np.uint64  # An unsigned index spares Numba's test for a negative one.
_i: Any = np.int64
_NO_LIMIT = 1 << 62
_COLUMNS_PER_PIVOT = 8
_BUCKETS = 64


class Transport(NamedTuple):
    """A problem and its scratch arrays. Vertices are the rows, then the columns."""

    cost: Array  # For each column in turn, its `padded(rows)` costs.
    mass: Array  # Per vertex.
    price: Array  # Per row. The padding is at minus infinity.
    flow: Array  # Per vertex: on the arc to its parent.
    parent: Array
    below: Array  # The words of each vertex's mask, of an empty mask, and of a spare one.
    path: Array  # The vertices of a cycle.
    bid: Array  # Per row: its mean cost, or minus infinity once the first plan has used it up.
    usual: Array  # Per column: its mean cost.
    first_bargain: Array
    wanted: Array  # Per column: the row that was cheapest against its bid.
    following: Array  # Per column: the next in its bucket.
    buckets: Array  # The first column in each. Early ones hold the best bargains.


def new_transport(cells: int, vertices: int, rows: int) -> Transport:
    """For problems of at most so many ``cells``, ``vertices`` and ``rows``."""
    words = MASK_WORDS * (rows // (64 * MASK_WORDS) + 1)
    return Transport(
        cost=aligned_zeros(cells + WIDTH * vertices),
        mass=np.empty(vertices),
        price=aligned_zeros(rows + WIDTH),
        flow=np.empty(vertices, np.int64),
        parent=np.empty(vertices, np.uint32),
        below=aligned_zeros((vertices + 2) * words).view(np.int64),
        path=np.empty(vertices, np.uint32),
        bid=aligned_zeros(rows + WIDTH),
        usual=np.empty(vertices),
        first_bargain=np.empty(vertices),
        wanted=np.empty(vertices, np.uint32),
        following=np.empty(vertices, np.int32),
        buckets=np.empty(_BUCKETS, np.int32),
    )


def cheapest_plan(cost: Array, supply: Array, demand: Array) -> tuple[Array, Array, Array]:
    """The row and the column of each arc of a cheapest plan, and the mass that it carries."""
    rows, columns = cost.shape
    job, width = new_transport(cost.size, rows + columns, rows), rows + -rows % WIDTH
    job.cost[: width * columns].reshape(columns, width)[:, :rows] = cost.T
    job.mass[:] = np.concatenate([supply, demand])
    job.parent[:] = np.arange(rows + columns)  # The root stays its own.
    least_cost(job, rows, columns, np.zeros(STOP + 1, np.int64))
    children = np.flatnonzero(job.parent != np.arange(rows + columns))
    ends, flow = np.sort([children, job.parent[children]], axis=0), job.flow[children]
    return ends[0], ends[1] - rows, flow / flow.sum() * supply.sum()


def aligned_zeros(size: int) -> Array:
    """Starts on a cache line, so that no vector straddles two."""
    spare = np.zeros(size + WIDTH)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + size]


@subroutine
def padded(rows: int) -> int:
    return (rows + WIDTH - 1) & -WIDTH


@kernel
def least_cost(job: Transport, rows: int, columns: int, signal: Array) -> float:
    """The cost of matching the rows' mass to the columns', of which there is as much.

    It is quickest with no more rows than columns.
    """
    width, words = padded(rows), ((rows + 63 >> 6) + MASK_WORDS - 1) & -MASK_WORDS
    tolerance = 2e-15 * (width + columns) * _open_bids(job, rows, columns)
    _round_masses(job, rows, columns)
    _plan_greedily(job, rows, columns, words)
    column = unimproved = 0
    while unimproved < columns and not signal[STOP]:
        best_gain, best_row, best_column = tolerance, 0, 0
        for _ in range(_COLUMNS_PER_PIVOT):
            gap, row = least_gap(job.cost, column * width, job.price, width)
            gain = _column_price(job, rows, column) - gap
            is_better = gain > best_gain
            best_row = choose(is_better, row, best_row)
            best_column = choose(is_better, column, best_column)
            best_gain = max(best_gain, gain)
            column = column + 1 if column + 1 < columns else 0
        unimproved += _COLUMNS_PER_PIVOT
        # That gain was a little rough, so this one decides.
        if -_gap(job, rows, best_row, best_column) > tolerance:
            if words == MASK_WORDS:
                _pivot(job, rows, columns, MASK_WORDS, best_row, best_column)
            else:
                _pivot(job, rows, columns, words, best_row, best_column)
            unimproved = 0
    total = 0.0  # The prices are optimal for the masses as they were before rounding, too.
    for row in range(rows):
        total += job.mass[row] * job.price[row]
    for column in range(columns):
        total += job.mass[rows + column] * _column_price(job, rows, column)
    return total


@subroutine
def _column_price(job: Transport, rows: int, column: int) -> float:
    parent = job.parent[_u(rows + column)]
    price: float = job.cost[_u(column * padded(rows) + parent)] - job.price[parent]
    return price


@subroutine
def _round_masses(job: Transport, rows: int, columns: int) -> None:
    """Sets ``flow`` to what each vertex has to place."""
    supply = demand = 0.0
    for row in range(rows):
        supply += job.mass[row]
    for column in range(columns):
        demand += job.mass[rows + column]
    # Each side has its own scale, since both may hold little but rounding error.
    whole = 2.0**60 / (rows + 1)
    surplus, heaviest = 0, rows
    for vertex in range(rows + columns):
        scale = whole / supply if vertex < rows else whole / demand
        job.flow[vertex] = max(int(job.mass[vertex] * scale), 1) * (rows + 1) + (vertex < rows)
        surplus += job.flow[vertex] if vertex < rows else -job.flow[vertex]
        if vertex > rows and job.flow[vertex] > job.flow[heaviest]:
            heaviest = vertex
    job.flow[heaviest] += surplus


@subroutine
def _open_bids(job: Transport, rows: int, columns: int) -> float:
    """Against its mean cost, no row is cheap for every column. Returns the largest cost."""
    width = padded(rows)
    for row in range(width):
        job.bid[row] = job.price[row] = 0.0
    for column in range(columns):
        job.usual[column] = (
            add_and_bound(job.cost, column * width, job.bid, job.price, width) / width
        )
    largest = mean = 0.0
    for row in range(width):
        mean += job.bid[row] / width
    for row in range(rows):
        largest = max(largest, job.price[row])
        job.bid[row], job.price[row] = (job.bid[row] - mean) / columns, 0.0
    for row in range(rows, width):
        job.bid[row] = job.price[row] = -np.inf
    return largest


@subroutine
def _bargain(job: Transport, rows: int, column: int) -> float:
    """Finds the row that a column wants. Returns how far below the usual that pair's cost is."""
    gap, job.wanted[_u(column)] = least_gap(job.cost, column * padded(rows), job.bid, padded(rows))
    bargain: float = job.usual[_u(column)] - gap
    return bargain


@subroutine
def _file(job: Transport, column: int, bargain: float, earliest: int) -> None:
    """``bargain`` is in units of a typical first one."""
    place = min(_BUCKETS - 1.0, max(0.0, (2.5 - bargain) * (_BUCKETS / 3)))
    bucket = _u(max(int(place), earliest))
    job.following[_u(column)], job.buckets[bucket] = job.buckets[bucket], column


@subroutine
def _plan_greedily(job: Transport, rows: int, columns: int, words: int) -> None:
    """Joins pairs, the best bargains first. Of the two, the one that is used up is the child."""
    vertices, total = rows + columns, 0.0
    for word in range((vertices + 1) * words):
        job.below[word] = 0
    for row in range(rows):
        job.below[row * words + (row >> 6)] = 1 << (row & 63)
    for bucket in range(_BUCKETS):
        job.buckets[bucket] = -1
    for column in range(columns):
        job.first_bargain[column] = _bargain(job, rows, column)
        total += abs(job.first_bargain[column])
    unit = columns / max(total, 1e-30)
    for column in range(columns):
        _file(job, column, job.first_bargain[column] * unit, 0)
    joined, rows_left = 0, rows
    for bucket in range(_BUCKETS):
        while job.buckets[bucket] >= 0:
            column = _i(job.buckets[bucket])
            job.buckets[bucket], row = job.following[_u(column)], _i(job.wanted[_u(column)])
            is_placed = False
            if job.bid[_u(row)] != -np.inf:
                is_placed = (rows_left == 1) | (job.flow[_u(rows + column)] < job.flow[_u(row)])
                child = choose(is_placed, rows + column, row)
                parent = rows + column + row - child
                job.flow[_u(parent)] -= job.flow[_u(child)]
                job.parent[_u(child)], job.path[_u(joined)] = parent, child
                mix_masks(job.below, parent, parent, child, words)
                joined += 1
                if not is_placed:
                    job.bid[_u(row)] = -np.inf
                    rows_left -= 1
            if not is_placed:
                _file(job, column, _bargain(job, rows, column) * unit, bucket)
    for step in range(vertices - 2, -1, -1):  # A parent was used up after its children.
        row = _i(job.path[step])
        if row < rows:
            job.price[row] += _gap(job, rows, row, job.parent[row] - rows)


@subroutine
def _gap(job: Transport, rows: int, row: int, column: int) -> float:
    """An arc's cost less its two prices."""
    own: float = job.cost[_u(column * padded(rows) + row)] - job.price[_u(row)]
    return own - _column_price(job, rows, column)


@subroutine
def _pivot(job: Transport, rows: int, columns: int, words: int, row: int, column: int) -> None:
    """Adds the arc between a row and a column, and drops the arc that its cycle empties."""
    path, below, flow, gap = job.path, job.below, job.flow, _gap(job, rows, row, column)
    # The cycle climbs from both to where they meet. Flow falls on every other arc of each side.
    amount, leaving, end, vertex = _NO_LIMIT, 0, 0, rows + column
    while not below[_u(vertex * words + (row >> 6))] >> (row & 63) & 1:
        limit = flow[_u(vertex)] | (end & 1) << 62
        leaving, amount = (
            choose(limit < amount, end, leaving),
            choose(limit < amount, limit, amount),
        )
        path[_u(end)], vertex = vertex, _i(job.parent[_u(vertex)])
        end += 1
    middle, apex, vertex = end, vertex, row
    while vertex != apex:
        limit = flow[_u(vertex)] | (end - middle & 1) << 62
        leaving, amount = (
            choose(limit < amount, end, leaving),
            choose(limit < amount, limit, amount),
        )
        path[_u(end)], vertex = vertex, _i(job.parent[_u(vertex)])
        end += 1
    empty, moved = rows + columns, rows + columns + 1
    mix_masks(below, moved, path[_u(leaving)], empty, words)
    add_where(job.price, padded(rows), below, moved * words, gap * choose(leaving < middle, -1, 1))
    for place in range(end):
        vertex = _i(path[_u(place)])
        flow[_u(vertex)] += choose((vertex < rows) == (place >= middle), -amount, amount)
        mix_masks(below, vertex, vertex, moved, words)
    start = choose(leaving < middle, 0, middle)
    for place in range(leaving, start, -1):  # The path up to the dropped arc is turned over.
        upper, lower = path[_u(place)], path[_u(place - 1)]
        flow[upper], job.parent[upper] = flow[lower], lower
        mix_masks(below, upper, lower, empty, words)
    top = path[_u(start)]
    flow[top], job.parent[top] = amount, choose(leaving < middle, row, rows + column)
    mix_masks(below, top, moved, empty, words)
