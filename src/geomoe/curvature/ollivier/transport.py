"""Optimal transport for any real costs and masses, by the network simplex method.

The *vertices* are the rows of the cost matrix and then its columns. A basic solution is a spanning
tree over them, and a greedy pass builds the first one. Only the rows store a *price*, or dual
variable, because a column's price follows from that of its parent. Each vertex has a bit mask of
the rows in its subtree. So a pivot walks only its own cycle, and updates all prices with one masked
vector addition.

Masses are rounded to integers of about 60 bits, and perturbed so that no arc of the tree is ever
empty (Orden's perturbation). Every pivot then lowers the cost, so the method cannot cycle.
"""

from typing import Any, NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, select, subroutine
from geomoe._jit.bitsets import CHUNK_WORDS, xor_rows
from geomoe._jit.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    masked_add,
    min_difference,
    price_columns,
    update_sums_and_maxima,
)
from geomoe._jit.workers import STOP, idle_signal

_uint = np.uint64  # An unsigned index spares Numba's test for a negative one.
_int: Any = np.int64
_UNLIMITED = 1 << 62  # This is more than any flow.
_PIVOTS_PER_ROW = 8  # A sweep over very many columns makes about this many pivots per row at most.
_CANDIDATE_SWEEPS = 2  # A column with a negative reduced cost is priced in this many more sweeps.
_NUM_BUCKETS = 64


class TransportProblem(NamedTuple):
    """A transport problem, its current solution, and scratch space."""

    cost: Array  # For each column in turn, the `padded(rows)` costs of its arcs.
    mass: Array  # Per vertex: its supply or demand.
    price: Array  # Per row: its dual variable. The padding holds minus infinity.
    flow: Array  # Per vertex: the flow on the arc to its parent.
    parent: Array  # Per vertex: its parent in the tree.
    subtree: Array  # Per vertex: a mask of the rows below it. An empty and a spare mask follow.
    path: Array  # The vertices of a pivot's cycle, or the order in which they joined the tree.
    candidates: Array  # The columns that the next sweep prices, with padding.
    sweeps_left: Array  # Per candidate: for how many more sweeps it stays one.
    # The remaining arrays serve only the greedy pass.
    row_bias: Array  # Per row: its centred mean cost, or minus infinity once its supply is used up.
    column_mean: Array  # Per column: its mean cost.
    first_saving: Array  # Per column: what `_choose_row` returned at the start.
    chosen_row: Array  # Per column: the row whose cost, less its bias, is lowest.
    buckets: Array  # The first column in each bucket. Earlier buckets hold larger savings.
    next_in_bucket: Array  # Per column: the next column in its bucket, or -1.


def cheapest_plan(cost: Array, supply: Array, demand: Array) -> tuple[Array, Array, Array]:
    """Solve one transport problem.

    Args:
        cost: The cost of moving a unit of mass from each row to each column.
        supply: The mass of each row.
        demand: The mass of each column. The total must equal that of `supply`.

    Returns:
        The row, the column and the mass of each arc of an optimal plan.
    """
    rows, columns = cost.shape
    problem, stride = new_problem(cost.size, rows + columns, rows), padded(rows)
    problem.cost[: stride * columns].reshape(columns, stride)[:, :rows] = cost.T
    problem.mass[:] = np.concatenate([supply, demand])
    problem.parent[:] = np.arange(rows + columns)  # Only the root will remain its own parent.
    solve_transport(problem, rows, columns, is_greedy=False, signal=idle_signal())
    children = np.flatnonzero(problem.parent != np.arange(rows + columns))
    ends, flow = np.sort([children, problem.parent[children]], axis=0), problem.flow[children]
    return ends[0], ends[1] - rows, flow / flow.sum() * supply.sum()


def new_problem(cells: int, vertices: int, rows: int) -> TransportProblem:
    """Allocate space for problems with at most these numbers of costs, vertices and rows."""
    words = CHUNK_WORDS * (rows // (64 * CHUNK_WORDS) + 1)
    return TransportProblem(
        cost=aligned_zeros(cells + DOUBLE_LANES * vertices),
        mass=np.empty(vertices),
        price=aligned_zeros(rows + DOUBLE_LANES),
        flow=np.empty(vertices, np.int64),
        parent=np.empty(vertices, np.uint32),
        subtree=aligned_zeros((vertices + 2) * words, dtype=np.int64),
        path=np.empty(vertices, np.uint32),
        candidates=np.empty(vertices + DOUBLE_LANES, np.uint32),
        sweeps_left=np.empty(vertices + DOUBLE_LANES, np.int64),
        row_bias=aligned_zeros(rows + DOUBLE_LANES),
        column_mean=np.empty(vertices),
        first_saving=np.empty(vertices),
        chosen_row=np.empty(vertices, np.uint32),
        buckets=np.empty(_NUM_BUCKETS, np.int32),
        next_in_bucket=np.empty(vertices, np.int32),
    )


@subroutine
def padded(rows: int) -> int:
    """Round a number of rows up to a whole number of vectors."""
    return (rows + DOUBLE_LANES - 1) & -DOUBLE_LANES


@kernel
def solve_transport(
    problem: TransportProblem, rows: int, columns: int, is_greedy: bool, signal: Array
) -> float:
    """Solve a problem whose `cost` and `mass` are filled in, and return its plan's cost.

    The rows and the columns must have the same total mass. The solver is quickest when there are
    no more rows than columns. The plan is optimal, unless `is_greedy` keeps the starting plan.
    """
    stride, words = padded(rows), ((rows + 63 >> 6) + CHUNK_WORDS - 1) & -CHUNK_WORDS
    tolerance = 2e-15 * (stride + columns) * _summarise_costs(problem, rows, columns)
    _round_masses(problem, rows, columns)
    _build_greedy_tree(problem, rows, columns, words)
    if not is_greedy:
        _pivot_until_optimal(problem, rows, columns, words, tolerance, signal)
    # For any spanning tree, the dual objective equals the plan's cost. Unlike the flows, it takes
    # the unrounded masses.
    total = 0.0
    for row in range(rows):
        total += problem.mass[row] * problem.price[row]
    for column in range(columns):
        total += problem.mass[rows + column] * _column_price(problem, rows, column)
    return total


@subroutine
def _pivot_until_optimal(
    problem: TransportProblem, rows: int, columns: int, words: int, tolerance: float, signal: Array
) -> None:
    """Pivot until no arc's reduced cost is below `-tolerance`, by candidate list pricing.

    With many columns to a row, few of them are near a tie between two rows, and those few need
    most of the pivots. So a full sweep over the columns is followed by sweeps over those that had a
    negative reduced cost lately, until such a sweep finds no pivot. Each pivot takes the best arc
    in a block of columns.
    """
    cost, price, candidates = problem.cost, problem.price, problem.candidates
    stride, size = padded(rows), 0
    while True:
        is_full, block = size == 0, DOUBLE_LANES
        if is_full:
            size, block = columns, max(block, columns // (_PIVOTS_PER_ROW * rows) & -DOUBLE_LANES)
            for column in range(columns):
                candidates[column] = column
        for lane in range(DOUBLE_LANES):
            candidates[_uint(size + lane)] = 0
        kept, has_pivoted = 0, False
        for start in range(0, size, block):
            least, best_row, best_column = 0.0, 0, 0
            for first in range(start, min(start + block, size), DOUBLE_LANES):
                reduced_cost, row, lane, negative = price_columns(
                    cost, price, stride, candidates, first, problem.parent, rows, tolerance
                )
                is_better = reduced_cost < least
                best_row = select(is_better, row, best_row)
                best_column = select(is_better, _int(candidates[_uint(first + lane)]), best_column)
                least = min(least, reduced_cost)
                if negative or not is_full:
                    kept = _keep_candidates(problem, first, size, negative, is_full, kept)
            # `price_columns` is slightly inexact, so the exact reduced cost decides.
            if -_reduced_cost(problem, rows, best_row, best_column) > tolerance:
                if words == CHUNK_WORDS:  # A constant lets the compiler drop the loops over words.
                    _pivot(problem, rows, columns, CHUNK_WORDS, best_row, best_column)
                else:
                    _pivot(problem, rows, columns, words, best_row, best_column)
                has_pivoted = True
            if signal[STOP]:  # One sweep of a large problem can take seconds.
                return
        if is_full and not has_pivoted:
            return
        size = kept if has_pivoted and kept < columns else 0


@subroutine
def _keep_candidates(
    problem: TransportProblem, first: int, size: int, negative: int, is_full: bool, kept: int
) -> int:
    """Drop columns that are no longer worth pricing from the simplex's candidate list.

    This looks at the `DOUBLE_LANES` candidates from `first` on, appends those that stay to the
    `kept` earlier ones, and returns the new count. `negative` has a bit for each of these
    candidates that has a negative reduced cost.
    """
    for lane in range(DOUBLE_LANES):
        position = _uint(first + lane)
        sweeps = select(is_full, 0, problem.sweeps_left[position] - 1)
        sweeps = select(negative >> lane & 1 != 0, _CANDIDATE_SWEEPS, sweeps)
        problem.candidates[_uint(kept)] = problem.candidates[position]
        problem.sweeps_left[_uint(kept)] = sweeps
        kept += (sweeps > 0) & (first + lane < size)
    return kept


@subroutine
def _column_price(problem: TransportProblem, rows: int, column: int) -> float:
    """Return the price at which the arc from a column to its parent has no reduced cost."""
    parent = problem.parent[_uint(rows + column)]
    price: float = problem.cost[_uint(column * padded(rows) + parent)] - problem.price[parent]
    return price


@subroutine
def _reduced_cost(problem: TransportProblem, rows: int, row: int, column: int) -> float:
    """Return an arc's cost minus the prices of its row and its column."""
    net_cost: float = problem.cost[_uint(column * padded(rows) + row)] - problem.price[_uint(row)]
    return net_cost - _column_price(problem, rows, column)


@subroutine
def _round_masses(problem: TransportProblem, rows: int, columns: int) -> None:
    """Set each vertex's `flow` to its mass as a perturbed integer, with both sides in balance."""
    supply = demand = 0.0
    for row in range(rows):
        supply += problem.mass[row]
    for column in range(columns):
        demand += problem.mass[rows + column]
    # Each side is scaled separately, since tiny totals may differ greatly through rounding.
    target_total = 2.0**60 / (rows + 1)
    surplus, heaviest = 0, rows
    for vertex in range(rows + columns):
        scale = target_total / supply if vertex < rows else target_total / demand
        rounded = max(int(problem.mass[vertex] * scale), 1)
        problem.flow[vertex] = rounded * (rows + 1) + (vertex < rows)
        surplus += problem.flow[vertex] if vertex < rows else -problem.flow[vertex]
        if vertex > rows and problem.flow[vertex] > problem.flow[heaviest]:
            heaviest = vertex
    problem.flow[heaviest] += surplus


@subroutine
def _summarise_costs(problem: TransportProblem, rows: int, columns: int) -> float:
    """Set `row_bias` and `column_mean`, reset the prices, and return the largest cost.

    Once its bias is subtracted, no row is the cheapest for every column.
    """
    stride, sums, maxima = padded(rows), problem.row_bias, problem.price
    for row in range(stride):
        sums[row] = maxima[row] = 0.0
    for column in range(columns):
        total = update_sums_and_maxima(problem.cost, column * stride, sums, maxima, stride)
        problem.column_mean[column] = total / stride
    largest = mean_sum = 0.0
    for row in range(stride):
        mean_sum += sums[row] / stride
    for row in range(rows):
        largest = max(largest, maxima[row])
        problem.row_bias[row], problem.price[row] = (sums[row] - mean_sum) / columns, 0.0
    for row in range(rows, stride):
        problem.row_bias[row] = problem.price[row] = -np.inf
    return largest


@subroutine
def _choose_row(problem: TransportProblem, rows: int, column: int) -> float:
    """Set a column's `chosen_row`, and return what that arc saves against the column's mean."""
    stride = padded(rows)
    lowest, row = min_difference(problem.cost, column * stride, problem.row_bias, stride)
    problem.chosen_row[_uint(column)] = row
    saving: float = problem.column_mean[_uint(column)] - lowest
    return saving


@subroutine
def _add_to_bucket(problem: TransportProblem, column: int, saving: float, earliest: int) -> None:
    """Queue a column by its saving, in a bucket no earlier than `earliest`.

    `saving` is relative to the mean first saving. The buckets cover the range from 2.5 to -0.5.
    """
    position = min(_NUM_BUCKETS - 1.0, max(0.0, (2.5 - saving) * (_NUM_BUCKETS / 3)))
    bucket = _uint(max(int(position), earliest))
    problem.next_in_bucket[_uint(column)], problem.buckets[bucket] = problem.buckets[bucket], column


@subroutine
def _build_greedy_tree(problem: TransportProblem, rows: int, columns: int, words: int) -> None:
    """Build the first tree and its prices, by joining the pairs with the largest savings first.

    Each join uses up the mass of either the row or the column, and that vertex becomes the child.
    """
    vertices, total_saving, flow = rows + columns, 0.0, problem.flow
    for word in range((vertices + 1) * words):
        problem.subtree[word] = 0
    for row in range(rows):
        problem.subtree[row * words + (row >> 6)] = 1 << (row & 63)
    for bucket in range(_NUM_BUCKETS):
        problem.buckets[bucket] = -1
    for column in range(columns):
        problem.first_saving[column] = _choose_row(problem, rows, column)
        total_saving += abs(problem.first_saving[column])
    scale = columns / max(total_saving, 1e-30)
    for column in range(columns):
        _add_to_bucket(problem, column, problem.first_saving[column] * scale, 0)
    num_joined, rows_left = 0, rows
    for bucket in range(_NUM_BUCKETS):
        while problem.buckets[bucket] >= 0:
            column = _int(problem.buckets[bucket])
            problem.buckets[bucket] = problem.next_in_bucket[_uint(column)]
            row, is_filled = _int(problem.chosen_row[_uint(column)]), False
            if problem.row_bias[_uint(row)] != -np.inf:
                is_filled = (rows_left == 1) | (flow[_uint(rows + column)] < flow[_uint(row)])
                child = select(is_filled, rows + column, row)
                parent = rows + column + row - child
                flow[_uint(parent)] -= flow[_uint(child)]
                problem.parent[_uint(child)], problem.path[_uint(num_joined)] = parent, child
                xor_rows(problem.subtree, parent, parent, child, words)
                num_joined += 1
                if not is_filled:
                    problem.row_bias[_uint(row)] = -np.inf
                    rows_left -= 1
            if not is_filled:
                _add_to_bucket(problem, column, _choose_row(problem, rows, column) * scale, bucket)
    # A parent was used up after its children, so the reverse order prices the parents first.
    for position in range(vertices - 2, -1, -1):
        row = _int(problem.path[position])
        if row < rows:
            problem.price[row] += _reduced_cost(problem, rows, row, problem.parent[row] - rows)


@subroutine
def _pivot(
    problem: TransportProblem, rows: int, columns: int, words: int, row: int, column: int
) -> None:
    """Add the arc from a row to a column to the tree, and drop the arc that its cycle empties."""
    path, subtree, flow, parent = problem.path, problem.subtree, problem.flow, problem.parent
    reduced_cost = _reduced_cost(problem, rows, row, column)

    # The cycle climbs from the column, and then from the row, to their lowest common ancestor. On
    # each side the flow falls on every other arc, and the smallest such flow limits the pivot.
    amount, leaving, length, vertex = _UNLIMITED, 0, 0, rows + column
    while not subtree[_uint(vertex * words + (row >> 6))] >> (row & 63) & 1:
        limit = flow[_uint(vertex)] | (length & 1) << 62  # Bit 62 rules out an arc that gains.
        leaving = select(limit < amount, length, leaving)
        amount = select(limit < amount, limit, amount)
        path[_uint(length)], vertex = vertex, _int(parent[_uint(vertex)])
        length += 1
    row_side, ancestor, vertex = length, vertex, row
    while vertex != ancestor:
        limit = flow[_uint(vertex)] | (length - row_side & 1) << 62
        leaving = select(limit < amount, length, leaving)
        amount = select(limit < amount, limit, amount)
        path[_uint(length)], vertex = vertex, _int(parent[_uint(vertex)])
        length += 1

    # The subtree below the leaving arc moves to the other side, and its rows' prices shift.
    empty, moved = rows + columns, rows + columns + 1
    xor_rows(subtree, moved, path[_uint(leaving)], empty, words)
    shift = reduced_cost * select(leaving < row_side, -1, 1)
    masked_add(problem.price, padded(rows), subtree, moved * words, shift)
    for position in range(length):
        vertex = _int(path[_uint(position)])
        flow[_uint(vertex)] += select((vertex < rows) == (position >= row_side), -amount, amount)
        xor_rows(subtree, vertex, vertex, moved, words)

    # The arcs between the entering arc and the leaving arc reverse their direction.
    start = select(leaving < row_side, 0, row_side)
    for position in range(leaving, start, -1):
        upper, lower = path[_uint(position)], path[_uint(position - 1)]
        flow[upper], parent[upper] = flow[lower], lower
        xor_rows(subtree, upper, lower, empty, words)
    top = path[_uint(start)]
    flow[top], parent[top] = amount, select(leaving < row_side, row, rows + column)
    xor_rows(subtree, top, moved, empty, words)
