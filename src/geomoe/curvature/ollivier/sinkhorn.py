"""Entropy-regularised transport (Cuturi 2013) on the mass that an edge's two ends do not share."""

import math
from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe.curvature.ollivier.masks import new_masks
from geomoe.curvature.ollivier.neighbourhoods import (
    Neighbourhoods,
    degree,
    solve_by_owner,
    visit_owner,
    write_far,
    write_near,
)
from geomoe.curvature.workers import DONE, STOP, Workers
from geomoe.graph import Graph

REGULARISATION = 0.1
MAX_ITERATIONS = 50
TOLERANCE = 1e-3  # Of the columns' total error, as a share of the mass that moves.

_ONE_HOP, _TWO_HOPS, _THREE_HOPS = (math.exp(-extra / REGULARISATION) for extra in range(3))


class Scaling(NamedTuple):
    """One edge's problem. The Gibbs kernel is never stored: each row is unpacked from its masks."""

    near: Array  # (rows, words)
    far: Array  # (rows, words)
    supply: Array  # Per row.
    demand: Array  # Per column.
    scale: Array  # Per column.
    received: Array  # Per column, under the current plan.
    weights: Array  # Per column: the current row of the kernel, times `scale`.


def sinkhorn(graph: Graph, pairs: Array, idleness: float, workers: Workers) -> Array:
    def solver(around: Neighbourhoods, owned: Array, values: Array, signal: Array) -> None:
        others = owned[:, 1]
        rows = int((around.indptr[others + 1] - around.indptr[others]).max())
        words = around.near.shape[1]
        near, far = new_masks(rows, words), new_masks(rows, words)
        problem = Scaling(near, far, np.empty(rows), *np.empty((4, 64 * words)))
        _solve_edges(around, problem, owned, idleness, values, signal)

    return solve_by_owner(graph, pairs, workers, solver, lambda high, low: 20 * low * (high + 64))


@kernel
def _solve_edges(
    around: Neighbourhoods,
    problem: Scaling,
    owned: Array,
    idleness: float,
    values: Array,
    signal: Array,
) -> None:
    for edge in range(len(owned)):
        if signal[STOP]:
            return
        owner, other = owned[edge, 0], owned[edge, 1]
        visit_owner(around, owner)
        columns, rows = degree(around, owner), degree(around, other)
        solved_at = min(idleness, 1 / (columns + 1))  # Beyond it, curvature is linear in 1 - p.
        moving = _load_edge(around, problem, owner, other, solved_at)
        cost = moving * _mean_hops(problem, rows, columns, moving, signal)
        values[edge] = (1 - cost) * (1 - idleness) / (1 - solved_at)
        signal[DONE] += 1


@subroutine
def _load_edge(
    around: Neighbourhoods, problem: Scaling, owner: int, other: int, idleness: float
) -> float:
    """Sets up the two measures less their shared mass. Returns the mass that must move."""
    columns, rows = degree(around, owner), degree(around, other)
    column_mass, row_mass = (1 - idleness) / columns, (1 - idleness) / rows
    for column in range(len(problem.demand)):
        problem.demand[column] = column_mass if column < columns else 0.0
    problem.demand[around.column_of[other]] = max(column_mass - idleness, 0.0)
    moving = 0.0
    for row in range(rows):
        node = np.int64(around.indices[around.indptr[other] + row])
        supply = row_mass - idleness if node == owner else row_mass
        if around.column_of[node] >= 0:
            supply -= column_mass
            problem.demand[around.column_of[node]] = 0.0
        problem.supply[row] = max(supply, 0.0)
        moving += problem.supply[row]
        write_near(around, node, problem.near, row)
        write_far(around, owner, node, problem.far, row)
    return moving


@subroutine
def _mean_hops(problem: Scaling, rows: int, columns: int, moving: float, signal: Array) -> float:
    """How far a unit of mass travels under the regularised plan."""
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
        share = problem.supply[row] / _weigh_row(problem, row)
        for column in range(columns):
            near = problem.near[row, column >> 6] >> (column & 63) & 1
            far = problem.far[row, column >> 6] >> (column & 63) & 1
            cost += share * problem.weights[column] * (1 if near else 3 - far)
    return cost / moving


@subroutine
def _fit_rows(problem: Scaling, rows: int, columns: int) -> float:
    """Scales each row to its supply. Returns how far the columns then are from their demand."""
    for column in range(columns):
        problem.received[column] = 0.0
    for row in range(rows):
        share = problem.supply[row] / _weigh_row(problem, row)
        for column in range(columns):
            problem.received[column] += share * problem.weights[column]
    error = 0.0
    for column in range(columns):
        error += abs(problem.received[column] - problem.demand[column])
    return error


@subroutine
def _weigh_row(problem: Scaling, row: int) -> float:
    total = 0.0
    for word in range(problem.near.shape[1]):
        near, far = problem.near[row, word], problem.far[row, word]
        for bit in range(64):
            gibbs = _TWO_HOPS if far & 1 << bit else _THREE_HOPS
            gibbs = _ONE_HOP if near & 1 << bit else gibbs
            weight = gibbs * problem.scale[np.uint64(64 * word + bit)]
            problem.weights[np.uint64(64 * word + bit)] = weight
            total += weight
    return total
