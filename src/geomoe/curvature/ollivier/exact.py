"""Exact curvature on hop distances, from two maximum flows in integers per edge.

``docs/curvature.md`` has the argument for its correctness.
"""

import math

import numpy as np

from geomoe._jit import Array, keep_loops_small, kernel, subroutine
from geomoe._util.chunks import pieces
from geomoe.curvature.ollivier.masks import unite
from geomoe.curvature.ollivier.masses import Steps
from geomoe.curvature.ollivier.min_cost_flow import (
    UNREACHED,
    FlowNetwork,
    clear_flow,
    fill_greedily,
    finish_flow,
    list_senders,
    new_network,
)
from geomoe.curvature.ollivier.neighbourhoods import (
    Masses,
    Neighbourhoods,
    degree,
    load_ahead,
    solve_by_owner,
    visit_owner,
    write_far,
    write_near,
)
from geomoe.curvature.ollivier.twins import distinct_pairs
from geomoe.curvature.shares import edge_cost
from geomoe.curvature.workers import DONE, STOP, Workers
from geomoe.graph import Graph

_ARCS_PER_NODE = 4
_WALKS_PER_EDGE = 16  # Indexing a graph takes about as long as this many two-hop walks an edge.
_MASS_BITS = 58


def exact(
    graph: Graph, pairs: Array, idleness: float, workers: Workers, steps: Steps | None = None
) -> Array:
    """``steps`` gives the masses, if they are not even."""

    def solver(around: Neighbourhoods, owned: Array, values: Array, signal: Array) -> None:
        others = owned[:, 1]
        rows = int((around.indptr[others + 1] - around.indptr[others]).max()) + bool(steps)
        words = around.near.shape[1]
        arcs, solved = _ARCS_PER_NODE * (rows + 64 * words), 0
        while solved < len(owned) and not signal[STOP]:
            net = new_network(rows, words, arcs)
            solved += _solve_edges(around, net, owned[solved:], idleness, values[solved:], signal)
            arcs *= 2

    asked = len(pairs)
    pairs, places = (pairs, slice(None)) if steps else distinct_pairs(graph, pairs)
    workers.finished += asked - len(pairs)
    rows = sum(np.minimum(*graph.degrees[some.T]).sum() for some in pieces(pairs))
    walks = rows * (graph.degrees @ graph.degrees / graph.num_nodes)
    in_place = bool(walks < _WALKS_PER_EDGE * graph.num_edges)
    return solve_by_owner(graph, pairs, workers, solver, edge_cost, steps, in_place)[places]


def exact_if_linked(graph: Graph, pairs: Array, workers: Workers) -> Array:
    """Each pair's curvature at idleness 0, in the graph plus an edge between that pair alone.

    A pair is two different positions. One that is an edge already gets its ordinary curvature.
    """
    values = np.zeros(len(pairs))  # An isolated end becomes a leaf, whose edge is flat.
    needs_flow = graph.degrees[pairs].all(axis=1) if len(pairs) else np.empty(0, bool)
    workers.finished += int(np.count_nonzero(~needs_flow))
    if needs_flow.any():
        values[needs_flow] = exact(graph, pairs[needs_flow], 0.0, workers)
    return values


@kernel
def _solve_edges(
    around: Neighbourhoods,
    net: FlowNetwork,
    owned: Array,
    idleness: float,
    values: Array,
    signal: Array,
) -> int:
    """Returns how many edges were solved before a stop, or before the arcs ran out."""
    keep_loops_small()
    for edge in range(len(owned)):
        if signal[STOP]:
            return edge
        owner, other = owned[edge, 0], owned[edge, 1]
        load_ahead(around, owned, edge)
        visit_owner(around, owner)
        values[edge] = _curvature(around, around.masses, net, owner, other, idleness)
        if math.isnan(values[edge]):
            return edge
        signal[DONE] += 1
    return len(owned)


@subroutine
def _curvature(
    around: Neighbourhoods,
    masses: Masses | None,
    net: FlowNetwork,
    owner: int,
    other: int,
    idleness: float,
) -> float:
    """Equation 1, in units that give each neighbour a whole mass.

    A pair that is no edge is measured as if it were one, which holds only at idleness 0.
    ``masses`` is an argument so that Numba compiles only the branches that it takes.
    """
    added = int(around.column_of[other] < 0)
    high, low = degree(around, owner) + added, degree(around, other) + added
    column_mass = low // math.gcd(high, low)
    spread_mass = high * column_mass
    # The cost is linear in the idle mass between whole numbers, and rises one for one once the idle
    # mass reaches a column's. So two whole idle masses at most serve any idleness.
    idle = float(column_mass)
    if idleness * (high + 1) < 1:
        idle = min(idle, idleness * spread_mass / (1 - idleness))
    if masses is not None:
        both = masses.totals[owner] * masses.totals[other]
        spread_mass = int(both * _unit(both))
        idle = np.floor(spread_mass * (idleness / (1 - idleness) if idleness < 0.5 else 1.0))
    below = int(idle)
    saving = 0.0
    for whole in range(below, math.ceil(idle) + 1):
        cost = _transport_cost(around, masses, net, owner, other, column_mass, whole)
        if cost < 0:
            return np.nan
        saving += (1 - abs(idle - whole)) * (spread_mass + whole - cost)
    return (1 - idleness) * saving / spread_mass


@subroutine
def _transport_cost(
    around: Neighbourhoods,
    masses: Masses | None,
    net: FlowNetwork,
    owner: int,
    other: int,
    column_mass: int,
    idle: int,
) -> int:
    """Equation 13 in integers, or -1 if the arcs ran out.

    An added edge brings a row, the owner, and a column, the other end. Neither enters the network.
    Each is one hop from everything opposite, so they best serve what the flows leave over: the
    column takes up to its mass of the supply left, and the row fills the room left.
    """
    columns, rows = degree(around, owner), degree(around, other)
    added = int(around.column_of[other] < 0)
    if masses is not None:
        cost = _load_weighted_edge(around, masses, net, owner, other, idle)
        columns, rows = columns + 1, rows + 1
    elif rows + added == 1:  # A leaf's only row is the owner, one hop from every column.
        return columns * column_mass - idle
    else:
        row_mass = column_mass * (columns + added) // (rows + added)
        cost = added * row_mass + _load_edge(around, net, owner, other, row_mass, column_mass, idle)
    for hops in range(1, 3):
        senders = list_senders(net, rows)
        if hops == 2:
            _allow_two_hops(around, masses, net, owner, other, net.waiting, senders)
        left = fill_greedily(net, senders, columns)
        if left > 0:
            if hops == 2:  # The other rows matter only if they must make room.
                _allow_two_hops(around, masses, net, owner, other, net.live, rows - senders)
            left = finish_flow(net, rows, senders, columns, left)
        if left < 0:
            return -1
        left -= added * column_mass
        if left <= 0:
            break
        cost += left  # What is still unplaced travels at least one hop more.
    return cost


@subroutine
def _load_edge(
    around: Neighbourhoods,
    net: FlowNetwork,
    owner: int,
    other: int,
    row_mass: int,
    column_mass: int,
    idle: int,
) -> int:
    """Sets up the two measures less their shared mass. Returns the mass that must move."""
    columns, rows = degree(around, owner), degree(around, other)
    clear_flow(net, rows, columns)
    for column in range(columns):
        net.room[column] = column_mass
    write_near(around, other, net.frontier, 0)  # The shared neighbours, whose columns cancel.
    for word in range(len(net.has_room)):
        own = -1 if columns >= 64 * (word + 1) else (1 << (columns & 63)) - 1
        net.has_room[word] = own & ~net.frontier[0, word]
    if idle:  # The other end of an added edge has no column.
        column = around.column_of[other]
        net.room[column] -= idle
        net.has_room[column >> 6] ^= np.int64(idle == column_mass) << (column & 63)
    moving, start = 0, around.indptr[other]
    for row in range(rows):
        node = np.int64(around.indices[np.uint64(start + row)])
        supply = row_mass - column_mass * (around.column_of[node] >= 0)
        moving += supply - idle * (node == owner)
        # The owner is one hop from every column, so it can fill whatever room the flows leave.
        net.supply[row] = 0 if node == owner else supply
        write_near(around, node, net.allowed, row)
    return moving


@subroutine
def _unit(total: float) -> float:
    """The power of two that makes masses whole numbers, as finely as 64 bits allow."""
    return math.ldexp(1.0, _MASS_BITS - math.frexp(total)[1])


@subroutine
def _load_weighted_edge(
    around: Neighbourhoods, masses: Masses, net: FlowNetwork, owner: int, other: int, idle: int
) -> int:
    """The same for uneven masses. A last column is the owner, and a last row the other end."""
    columns, rows = degree(around, owner), degree(around, other)
    unit = _unit(masses.totals[owner] * masses.totals[other])
    clear_flow(net, rows + 1, columns + 1)
    for column in range(columns):
        mass = masses.per_arc[around.indptr[owner] + column] * masses.totals[other]
        net.room[column] = int(mass * unit)
    net.room[columns], moving = idle, 0
    for row in range(rows + 1):
        node, supply = _node_of_row(around, other, row), idle
        if row < rows:
            supply = int(masses.per_arc[around.indptr[other] + row] * masses.totals[owner] * unit)
        column = columns if node == owner else around.column_of[node]
        write_near(around, node, net.allowed, row)
        if column >= 0:
            shared = min(supply, net.room[column])
            net.room[column] -= shared
            supply -= shared
            net.allowed[row, columns >> 6] |= 1 << (columns & 63)
        net.supply[row] = supply
        moving += supply
    for word in range(len(net.has_room)):
        net.has_room[word] = 0
    for column in range(columns + 1):
        net.has_room[column >> 6] |= np.int64(net.room[column] > 0) << (column & 63)
    return moving


@subroutine
def _node_of_row(around: Neighbourhoods, other: int, row: int) -> int:
    is_neighbour = row < degree(around, other)
    return np.int64(around.indices[around.indptr[other] + row]) if is_neighbour else other  # type: ignore[return-value]


@subroutine
def _allow_two_hops(
    around: Neighbourhoods,
    masses: Masses | None,
    net: FlowNetwork,
    owner: int,
    other: int,
    listed: Array,
    count: int,
) -> None:
    """Keeps the listed rows' pairs that the first flow's cut leaves at zero reduced cost."""
    columns = degree(around, owner)
    for place in range(count):
        row = listed[place]
        if net.level[row] == UNREACHED:
            node = _node_of_row(around, other, row)
            if masses is None and around.column_of[node] >= 0:
                net.supply[row] = 0  # It is two hops from whatever room the flow leaves.
                unite(net.allowed, row, net.reached, 0)
                continue
            write_far(around, owner, node, net.frontier, 0)  # Frontiers are idle between flows.
            if masses is not None:  # The owner is within two hops of every row.
                net.frontier[0, columns >> 6] |= 1 << (columns & 63)
            for word in range(len(net.reached)):
                net.allowed[row, word] |= net.frontier[0, word] & net.reached[word]
        else:
            for word in range(len(net.reached)):
                net.allowed[row, word] &= net.reached[word]
