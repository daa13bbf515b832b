"""Approximate curvature by Sinkhorn's algorithm for entropy-regularised transport (Cuturi 2013).

Only the mass that an edge's two ends do not share is transported. `neighbourhoods` defines the
rows, the columns and their masks.
"""

import math
from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe._jit.bitsets import empty_bitsets
from geomoe._jit.workers import DONE, STOP, Workers
from geomoe.curvature.ollivier.neighbourhoods import (
    HopIndex,
    degree,
    max_rows,
    set_owner,
    solve_by_owner,
    write_one_hop_mask,
    write_two_hop_mask,
)
from geomoe.graph import Graph

REGULARISATION = 0.1
MAX_ITERATIONS = 50
TOLERANCE = 1e-3  # This bounds the columns' total error, as a share of the mass that moves.

# These are the entries of the Gibbs kernel, relative to that for one hop.
_ONE_HOP, _TWO_HOPS, _THREE_HOPS = (math.exp(-extra / REGULARISATION) for extra in range(3))


class SinkhornProblem(NamedTuple):
    """One edge's problem. The Gibbs kernel is not stored, but unpacked from masks row by row."""

    one_hop: Array  # Per row: a mask of the columns that are one hop away.
    two_hop: Array  # Per row: a mask of the columns that are two hops away.
    supply: Array  # Per row.
    demand: Array  # Per column.
    scale: Array  # Per column: its scaling factor.
    received: Array  # Per column: the mass that the current plan sends to it.
    weights: Array  # Per column: the current row of the Gibbs kernel, times `scale`.


def sinkhorn(graph: Graph, pairs: Array, idleness: float, workers: Workers) -> Array:
    """Return the curvature of some edges under the regularised plan, with distances in hops."""

    def solve_span(index: HopIndex, edges: Array, values: Array, signal: Array) -> None:
        rows, words = max_rows(index, edges), index.one_hop.shape[1]
        one_hop, two_hop = empty_bitsets(rows, words), empty_bitsets(rows, words)
        problem = SinkhornProblem(one_hop, two_hop, np.empty(rows), *np.empty((4, 64 * words)))
        _solve_edges(index, problem, edges, idleness, values, signal)

    def cost(high_degree: Array, low_degree: Array) -> Array:
        nanoseconds: Array = 20 * low_degree * (high_degree + 64)
        return nanoseconds

    return solve_by_owner(graph, pairs, workers, solve_span, cost)


@kernel
def _solve_edges(
    index: HopIndex,
    problem: SinkhornProblem,
    edges: Array,
    idleness: float,
    values: Array,
    signal: Array,
) -> None:
    """Write the curvature of each edge `(owner, other)` to `values`."""
    for edge in range(len(edges)):
        if signal[STOP]:
            return
        owner, other = edges[edge, 0], edges[edge, 1]
        set_owner(index, owner)
        columns, rows = degree(index, owner), degree(index, other)
        # Above this idleness, curvature is proportional to 1 - idleness (Bourne et al. 2018).
        solved_at = min(idleness, 1 / (columns + 1))
        moving = _load_edge(index, problem, owner, other, solved_at)
        cost = moving * _mean_hops(problem, rows, columns, moving, signal)
        values[edge] = (1 - cost) * (1 - idleness) / (1 - solved_at)
        signal[DONE] += 1


@subroutine
def _load_edge(
    index: HopIndex, problem: SinkhornProblem, owner: int, other: int, idleness: float
) -> float:
    """Set up the two measures without their shared mass, and return the mass that must move."""
    columns, rows = degree(index, owner), degree(index, other)
    column_mass, row_mass = (1 - idleness) / columns, (1 - idleness) / rows
    for column in range(len(problem.demand)):
        problem.demand[column] = column_mass if column < columns else 0.0
    problem.demand[index.column_of[other]] = max(column_mass - idleness, 0.0)
    moving = 0.0
    for row in range(rows):
        node = np.int64(index.indices[index.indptr[other] + row])
        supply = row_mass - idleness if node == owner else row_mass
        if index.column_of[node] >= 0:
            supply -= column_mass
            problem.demand[index.column_of[node]] = 0.0
        problem.supply[row] = max(supply, 0.0)
        moving += problem.supply[row]
        write_one_hop_mask(index, node, problem.one_hop, row)
        write_two_hop_mask(index, owner, node, problem.two_hop, row)
    return moving


@subroutine
def _mean_hops(
    problem: SinkhornProblem, rows: int, columns: int, moving: float, signal: Array
) -> float:
    """Run Sinkhorn's iteration, and return how far a unit of mass travels under its plan."""
    if moving < 1e-12:
        return 0.0
    for column in range(len(problem.scale)):
        problem.scale[column] = problem.demand[column]
    for iteration in range(1, MAX_ITERATIONS + 1):
        error = _fit_rows(problem, rows, columns)
        if error < TOLERANCE * moving or iteration == MAX_ITERATIONS or signal[STOP]:
            break
        for column in range(columns):
            if problem.demand[column] > 0:
                problem.scale[column] *= problem.demand[column] / problem.received[column]
    cost = 0.0
    for row in range(rows):
        row_scale = problem.supply[row] / _unpack_row(problem, row)
        for column in range(columns):
            one_hop = problem.one_hop[row, column >> 6] >> (column & 63) & 1
            two_hop = problem.two_hop[row, column >> 6] >> (column & 63) & 1
            cost += row_scale * problem.weights[column] * (1 if one_hop else 3 - two_hop)
    return cost / moving


@subroutine
def _fit_rows(problem: SinkhornProblem, rows: int, columns: int) -> float:
    """Scale each row to its supply, and return the columns' total distance from their demand."""
    for column in range(columns):
        problem.received[column] = 0.0
    for row in range(rows):
        row_scale = problem.supply[row] / _unpack_row(problem, row)
        for column in range(columns):
            problem.received[column] += row_scale * problem.weights[column]
    error = 0.0
    for column in range(columns):
        error += abs(problem.received[column] - problem.demand[column])
    return error


@subroutine
def _unpack_row(problem: SinkhornProblem, row: int) -> float:
    """Fill `problem.weights` for one row, and return their sum."""
    total = 0.0
    for word in range(problem.one_hop.shape[1]):
        one_hop, two_hop = problem.one_hop[row, word], problem.two_hop[row, word]
        for bit in range(64):
            gibbs = _TWO_HOPS if two_hop & 1 << bit else _THREE_HOPS
            gibbs = _ONE_HOP if one_hop & 1 << bit else gibbs
            weight = gibbs * problem.scale[np.uint64(64 * word + bit)]
            problem.weights[np.uint64(64 * word + bit)] = weight
            total += weight
    return total
