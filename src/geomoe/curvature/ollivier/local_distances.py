"""Curvature with lengths, from distances that need no search of the whole graph.

For an edge `(u, v)`, the *local distance* from a neighbour of `u` to a neighbour of `v` is the
length of the shortest path that has at most two edges, or that joins such paths at `u` or `v`. It
is never below the true distance, and equals it if all edges are equally long. An edge between
large hubs also gets a greedy transport plan, which makes its curvature slightly too low.

Edges are solved together if they have the same end, which has the higher degree. That end and its
neighbours are the *columns*. Each node near a start gets a row of distances to the columns, which
the end's other edges reuse.
"""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe._jit.simd import DOUBLE_LANES
from geomoe._jit.workers import DONE, STOP, Work, Workers
from geomoe.curvature.ollivier.edge_problem import (
    DistanceBlock,
    MeasureScratch,
    curvature_from_cost,
    load_problem,
    new_scratch,
    solving_costs,
)
from geomoe.curvature.ollivier.random_walk import RandomWalk
from geomoe.curvature.ollivier.transport import TransportProblem, padded, solve_transport

# A problem with more entries in its cost matrix keeps the simplex's greedy starting plan, which is
# nearly optimal. Improving those few plans would take most of the time.
_MAX_COSTS_SOLVED_OPTIMALLY = 50_000
_SPARE_ENTRIES = 1 << 24  # The table of rows has this much more room than the largest edge needs.
_END, _ROWS_USED, _STAMP = range(3)  # The entries of `_ColumnIndex.state`.

_uint = np.uint64  # An unsigned index spares Numba's test for a negative one.


class _ColumnIndex(NamedTuple):
    """One thread's lists of the columns that each node is, or is next to, for the current end."""

    state: Array
    first: Array  # Per node: where its list starts in `columns` and `lengths`.
    size: Array  # Per node: the length of its list.
    listed: Array  # The nodes that have a list, followed by -1.
    columns: Array
    lengths: Array  # The distance from the list's node to each of its `columns`.
    row_stamp: Array  # Per node: equal to `state[_STAMP]` if the table holds the node's row.
    via_start: Array  # Per row of a problem: the distance between that node and the edge's start.


def solve_with_local_distances(
    walk: RandomWalk, pairs: Array, sizes: Array, idleness: float, workers: Workers
) -> Array:
    """Return the curvature of undirected edges, whose two measures have `sizes` nodes."""
    order = np.lexsort((pairs[:, 0], pairs[:, 1], -sizes[:, 1]))
    pairs, sizes, values = pairs[order], sizes[order], np.empty(len(pairs))
    num_nodes, num_entries = len(walk.totals), len(walk.indices) + len(walk.totals)

    def new_worker() -> Work:
        scratch, problem = new_scratch(num_nodes, sizes)
        offsets = np.zeros((2, num_nodes), np.uint64)
        table = np.empty(int(sizes.prod(axis=1).max()) + _SPARE_ENTRIES)
        first, size, stamps = np.zeros((3, num_nodes), np.int64)
        index = _ColumnIndex(
            np.array([-1, 0, 0]),
            first,
            size,
            np.full(num_nodes + 1, -1),
            np.empty(num_entries, np.uint32),
            np.empty(num_entries),
            stamps,
            np.empty(int(sizes.sum(axis=1).max()) + DOUBLE_LANES),
        )
        block = DistanceBlock(table, offsets[0], offsets[1])
        return lambda span, signal: _solve_edges(
            walk, index, block, scratch, problem, pairs[span], idleness, values[span], signal
        )

    workers.run(workers.spans(2 * solving_costs(sizes)), new_worker)
    return np.asarray(values[order.argsort()])


@kernel
def _solve_edges(
    walk: RandomWalk,
    index: _ColumnIndex,
    block: DistanceBlock,
    scratch: MeasureScratch,
    problem: TransportProblem,
    pairs: Array,
    idleness: float,
    values: Array,
    signal: Array,
) -> None:
    """Write the curvature of each edge `(start, end)` to `values`."""
    for edge in range(len(pairs)):
        if signal[STOP]:
            return
        start, end = pairs[edge, 0], pairs[edge, 1]
        width = walk.indptr[end + 1] - walk.indptr[end] + 1
        first_arc, last_arc = walk.indptr[start], walk.indptr[start + 1]
        is_full = (index.state[_ROWS_USED] + last_arc - first_arc + 1) * width > len(block.values)
        if end != index.state[_END] or is_full:
            index.state[_ROWS_USED] = 0
            index.state[_STAMP] += 1
        if end != index.state[_END]:
            _index_columns(walk, index, block, end)
        # The end's own row comes first, since the others are completed with it.
        for arc in range(first_arc - 1, last_arc + 1):
            node = end if arc < first_arc else start
            if first_arc <= arc < last_arc:
                node = np.int64(walk.indices[arc])
            if index.row_stamp[node] != index.state[_STAMP]:
                _add_row(walk, index, block, node, end, width)
        rows, columns = load_problem(walk, walk, block, scratch, problem, start, end, idleness)
        cost = 0.0
        if rows:
            _allow_paths_via_start(index, block, scratch, problem, start, rows, columns)
            is_greedy = rows * columns > _MAX_COSTS_SOLVED_OPTIMALLY
            cost = solve_transport(problem, rows, columns, is_greedy, signal)
        values[edge] = curvature_from_cost(walk, walk, block, start, end, idleness, cost)
        signal[DONE] += 1


@subroutine
def _index_columns(walk: RandomWalk, index: _ColumnIndex, block: DistanceBlock, end: int) -> None:
    """Number the columns of a new end, with the end last, and list them by a counting sort."""
    position = 0
    while index.listed[position] >= 0:
        index.size[index.listed[position]] = 0
        position += 1
    index.state[_END], first_arc, last_arc = end, walk.indptr[end], walk.indptr[end + 1]
    num_listed = 0
    for is_writing in (False, True):
        for arc in range(first_arc, last_arc + 1):
            target = end if arc == last_arc else np.int64(walk.indices[arc])
            block.target_offset[target] = arc - first_arc
            stop = walk.indptr[target + 1]
            for back in range(walk.indptr[target], stop + 1):
                node = _uint(target if back == stop else np.int64(walk.indices[_uint(back)]))
                if is_writing:
                    index.first[node] -= 1
                    entry = _uint(index.first[node])
                    index.columns[entry] = arc - first_arc
                    index.lengths[entry] = 0.0 if back == stop else walk.lengths[_uint(back)]
                else:
                    index.listed[_uint(num_listed)] = node
                    num_listed += index.size[node] == 0
                    index.size[node] += 1
        if not is_writing:
            index.listed[num_listed], total = -1, 0
            for position in range(num_listed):
                total += index.size[index.listed[position]]
                index.first[index.listed[position]] = total


@subroutine
def _add_row(
    walk: RandomWalk, index: _ColumnIndex, block: DistanceBlock, source: int, end: int, width: int
) -> None:
    """Append the distances from a node to the columns, over two edges or by way of the end."""
    table, origin = block.values, _uint(index.state[_ROWS_USED] * width)
    index.state[_ROWS_USED] += 1
    block.source_offset[source], index.row_stamp[source] = origin, index.state[_STAMP]
    for column in range(_uint(width)):
        table[origin + column] = np.inf
    stop = walk.indptr[source + 1]
    for arc in range(walk.indptr[source], stop + 1):
        node = _uint(source if arc == stop else np.int64(walk.indices[_uint(arc)]))
        length, first = 0.0 if arc == stop else walk.lengths[_uint(arc)], _uint(index.first[node])
        # The last loop covers the end's long list more quickly.
        count = 0 if np.int64(node) == end and source != end else index.size[node]
        for entry in range(first, first + _uint(count)):
            cell = origin + _uint(index.columns[entry])
            table[cell] = min(table[cell], length + index.lengths[entry])
    to_end = table[origin + _uint(width - 1)]
    for column in range(_uint(width)):
        table[origin + column] = min(table[origin + column], to_end + table[column])


@subroutine
def _allow_paths_via_start(
    index: _ColumnIndex,
    block: DistanceBlock,
    scratch: MeasureScratch,
    problem: TransportProblem,
    start: int,
    rows: int,
    columns: int,
) -> None:
    """Lower each cost of a loaded problem to that of the way through the edge's start."""
    as_source, as_target = block.source_offset[start], block.target_offset[start]
    for_rows, for_columns = (
        (as_target, as_source) if scratch.rows_send[0] else (as_source, as_target)
    )
    stride, first_column = _uint(padded(rows)), rows if scratch.rows_send[0] else 0
    for row in range(stride):
        index.via_start[row] = block.values[scratch.row_offset[row] + for_rows]
    for column in range(columns):
        onward = block.values[scratch.offset[_uint(first_column + column)] + for_columns]
        origin = _uint(column) * stride
        for row in range(stride):
            problem.cost[origin + row] = min(
                problem.cost[origin + row], index.via_start[row] + onward
            )
