"""Turns an edge's two measures, and the distances between them, into a transport problem.

Mass moves from the measure at an edge's *start* to the measure at its *end*. In a directed graph,
the first lies on the start's predecessors and the second on the end's successors.
"""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, subroutine
from geomoe._jit.simd import DOUBLE_LANES, gather
from geomoe.curvature.ollivier.random_walk import RandomWalk
from geomoe.curvature.ollivier.transport import TransportProblem, new_problem, padded

# A node with less than this share of a measure is dropped, as is common with exponential masses.
_NEGLIGIBLE_SHARE = 2.0**-53


class DistanceBlock(NamedTuple):
    """The distance from `x` to `y` is `values[source_offset[x] + target_offset[y]]`."""

    values: Array
    source_offset: Array
    target_offset: Array


class MeasureScratch(NamedTuple):
    """Scratch space for turning an edge's two measures into a transport problem.

    The *vertices* of the problem are the nodes that send mass, and then those that receive it.
    """

    excess: Array  # Per node: the start's measure minus the end's. It is zero between edges.
    mass: Array  # Per vertex.
    offset: Array  # Per vertex: its source or target offset in the block of distances.
    row_offset: Array  # The offsets of the vertices that become rows, with padding.
    rows_send: Array  # One flag: whether the rows are the senders, and not the receivers.


def new_scratch(num_nodes: int, sizes: Array) -> tuple[MeasureScratch, TransportProblem]:
    """Allocate one thread's space. `sizes` counts the nodes in the two measures of each edge."""
    size = int(sizes.sum(axis=1).max()) + DOUBLE_LANES
    offsets, rows_send = np.empty((2, size), np.uint64), np.zeros(1, bool)
    scratch = MeasureScratch(np.zeros(num_nodes), np.empty(size), offsets[0], offsets[1], rows_send)
    cells, rows = int(sizes.prod(axis=1).max()), 3 * int(sizes.min(axis=1).max())
    return scratch, new_problem(cells, size, rows)


def solving_costs(sizes: Array) -> Array:
    """Estimate the nanoseconds that each edge takes, from the same `sizes`."""
    costs: Array = 5 * sizes.prod(axis=1) + 100 * sizes.sum(axis=1)
    return costs


@subroutine
def load_problem(
    backward: RandomWalk,
    forward: RandomWalk,
    block: DistanceBlock,
    scratch: MeasureScratch,
    problem: TransportProblem,
    start: int,
    end: int,
    idleness: float,
) -> tuple[int, int]:
    """Fill in the masses and costs of an edge's problem, and return its rows and its columns."""
    spread_mass = backward.totals[start] * forward.totals[end]
    idle_mass = _idle_mass(spread_mass, idleness)
    _add_measure(backward, scratch, start, idle_mass, forward.totals[end])
    _add_measure(forward, scratch, end, -idle_mass, -backward.totals[start])
    cutoff = _NEGLIGIBLE_SHARE * spread_mass
    senders = _add_vertices(backward, scratch, block.source_offset, start, 1.0, cutoff, 0)
    vertices = _add_vertices(forward, scratch, block.target_offset, end, -1.0, cutoff, senders)
    # The senders' distances are adjacent in memory, so they are the rows unless they are many.
    receivers = vertices - senders
    rows = senders if senders < 3 * receivers else receivers
    scratch.rows_send[0] = rows == senders
    if rows:
        _copy_into_problem(block, scratch, problem, rows, senders, vertices)
    return rows, vertices - rows


@subroutine
def curvature_from_cost(
    backward: RandomWalk,
    forward: RandomWalk,
    block: DistanceBlock,
    start: int,
    end: int,
    idleness: float,
    cost: float,
) -> float:
    """Return an edge's curvature, given the cost of a plan for the problem from `load_problem`."""
    spread_mass = backward.totals[start] * forward.totals[end]
    distance = block.values[block.source_offset[start] + block.target_offset[end]]
    total_mass = spread_mass + _idle_mass(spread_mass, idleness)
    curvature: float = (1 - idleness) * (total_mass - cost / distance) / spread_mass
    return curvature


@subroutine
def _idle_mass(spread_mass: float, idleness: float) -> float:
    # From idleness 1/2 on, curvature is proportional to 1 - idleness, so 1/2 is solved.
    return spread_mass * (idleness / (1 - idleness) if idleness < 0.5 else 1.0)


@subroutine
def _add_measure(
    walk: RandomWalk, scratch: MeasureScratch, node: int, idle_mass: float, scale: float
) -> None:
    """Add a node's scaled measure to `scratch.excess`. A node without arcs keeps all its mass."""
    scratch.excess[node] += idle_mass + scale * (walk.indptr[node] == walk.indptr[node + 1])
    for arc in range(np.uint64(walk.indptr[node]), np.uint64(walk.indptr[node + 1])):
        scratch.excess[walk.indices[arc]] += scale * walk.masses[arc]


@subroutine
def _add_vertices(
    walk: RandomWalk,
    scratch: MeasureScratch,
    offsets: Array,
    centre: int,
    sign: float,
    cutoff: float,
    vertex: int,
) -> int:
    """Make a vertex of `centre` and each neighbour whose excess, times `sign`, is above `cutoff`.

    Every excess of that sign is reset to zero. The new vertices are numbered from `vertex` on, and
    the next free number is returned.
    """
    end = walk.indptr[centre + 1]
    for arc in range(walk.indptr[centre], end + 1):
        node = np.uint64(walk.indices[np.uint64(arc)] if arc < end else centre)
        mass = sign * scratch.excess[node]
        scratch.mass[np.uint64(vertex)], scratch.offset[np.uint64(vertex)] = mass, offsets[node]
        scratch.excess[node] = 0.0 if mass > 0 else scratch.excess[node]
        vertex += mass > cutoff
    return vertex


@subroutine
def _copy_into_problem(
    block: DistanceBlock,
    scratch: MeasureScratch,
    problem: TransportProblem,
    rows: int,
    senders: int,
    vertices: int,
) -> None:
    """Copy masses and distances into `problem`, whose rows are the senders or the receivers."""
    first_row, first_column = (0, senders) if rows == senders else (senders, 0)
    for row in range(rows):
        problem.mass[row] = scratch.mass[first_row + row]
    for row in range(padded(rows)):
        scratch.row_offset[row] = scratch.offset[first_row + min(row, rows - 1)]
    for column in range(vertices - rows):
        problem.mass[rows + column] = scratch.mass[first_column + column]
        offset, stride = scratch.offset[first_column + column], padded(rows)
        gather(problem.cost, column * stride, block.values, offset, scratch.row_offset, stride)
