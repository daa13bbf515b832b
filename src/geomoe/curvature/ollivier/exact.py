"""Exact curvature on hop distances, from two maximum flows in integers for each edge.

Mass moves from the *rows*, which are the neighbours of one end, to the *columns*, which are the
neighbours of the other. `neighbourhoods` defines those terms and the edge's *owner*. A row and a
column are at most three hops apart, so the primal-dual method needs only two rounds. The first
maximum flow moves what can go one hop, the second what can go two, and the rest goes three.

`docs/concepts/exact-curvature.md` has the proof. Equation numbers are those of the GeoMoE paper.
"""

import math

import numpy as np

from geomoe._jit import Array, kernel, optimise_for_size, subroutine
from geomoe._jit.bitsets import or_row
from geomoe._jit.workers import DONE, STOP, Workers
from geomoe._util.chunks import iter_chunks
from geomoe.curvature.ollivier.max_flow import (
    OUT_OF_ARCS,
    UNREACHED,
    FlowNetwork,
    clear_flow,
    complete_flow,
    list_senders,
    new_network,
    push_greedily,
)
from geomoe.curvature.ollivier.neighbourhoods import (
    HopIndex,
    Masses,
    degree,
    max_rows,
    prefetch_next_edges,
    set_owner,
    solve_by_owner,
    write_one_hop_mask,
    write_two_hop_mask,
)
from geomoe.curvature.ollivier.random_walk import RandomWalk
from geomoe.curvature.ollivier.twins import distinct_pairs
from geomoe.curvature.sharding import edge_cost
from geomoe.graph import Graph

_ARCS_PER_NODE = 4  # A flow network starts with this many arcs for each row and column.
_WALKS_PER_EDGE = 16  # Indexing a graph takes about as long as this many two-hop walks per edge.
_MASS_BITS = 58  # Weighted masses are rounded to integers of this size.


def exact(
    graph: Graph, pairs: Array, idleness: float, workers: Workers, walk: RandomWalk | None = None
) -> Array:
    """Return the exact curvature of some edges, with distances counted in hops.

    Args:
        graph: An undirected graph.
        pairs: The edges, as pairs of node positions.
        idleness: The share of a node's mass that stays on the node.
        workers: The threads to use.
        walk: The neighbours' masses, or `None` if each node spreads its mass evenly.
    """

    def solve_span(index: HopIndex, edges: Array, values: Array, signal: Array) -> None:
        rows, words = max_rows(index, edges) + bool(walk), index.one_hop.shape[1]
        arcs, solved = _ARCS_PER_NODE * (rows + 64 * words), 0
        while solved < len(edges) and not signal[STOP]:
            network = new_network(rows, words, arcs)
            solved += _solve_edges(
                index, network, edges[solved:], idleness, values[solved:], signal
            )
            arcs *= 2  # If edges are left, the network ran out of arcs.

    distinct, inverse = (pairs, slice(None)) if walk else distinct_pairs(graph, pairs)
    workers.finished += len(pairs) - len(distinct)
    # The index of masks is built only if it is quicker than walking two hops from every row.
    total_rows = sum(np.minimum(*graph.degrees[chunk.T]).sum() for chunk in iter_chunks(distinct))
    two_hop_walks = total_rows * (graph.degrees @ graph.degrees / graph.num_nodes)
    on_demand = bool(two_hop_walks < _WALKS_PER_EDGE * graph.num_edges)
    return solve_by_owner(graph, distinct, workers, solve_span, edge_cost, walk, on_demand)[inverse]


def exact_if_linked(graph: Graph, pairs: Array, workers: Workers) -> Array:
    """Return the curvature at idleness 0 that each pair would have if it alone were linked.

    Each pair is two different node positions. A pair that is already an edge gets its ordinary
    curvature.
    """
    values = np.zeros(len(pairs))  # An isolated end becomes a leaf, whose edge has curvature 0.
    needs_flow = graph.degrees[pairs].all(axis=1) if len(pairs) else np.empty(0, bool)
    workers.finished += int(np.count_nonzero(~needs_flow))
    if needs_flow.any():
        values[needs_flow] = exact(graph, pairs[needs_flow], 0.0, workers)
    return values


@kernel
def _solve_edges(
    index: HopIndex,
    network: FlowNetwork,
    edges: Array,
    idleness: float,
    values: Array,
    signal: Array,
) -> int:
    """Write the curvature of each edge `(owner, other)` to `values`.

    Returns:
        How many edges were solved. That is fewer than all if the kernel was told to stop, or if
        the network ran out of arcs.
    """
    optimise_for_size()
    for edge in range(len(edges)):
        if signal[STOP]:
            return edge
        owner, other = edges[edge, 0], edges[edge, 1]
        prefetch_next_edges(index, edges, edge)
        set_owner(index, owner)
        values[edge] = _curvature(index, index.masses, network, owner, other, idleness)
        if math.isnan(values[edge]):
            return edge
        signal[DONE] += 1
    return len(edges)


@subroutine
def _curvature(
    index: HopIndex,
    masses: Masses | None,
    network: FlowNetwork,
    owner: int,
    other: int,
    idleness: float,
) -> float:
    """Return an edge's curvature (equation 1), or NaN if the network ran out of arcs.

    Masses are scaled so that each neighbour's is an integer. On that scale, a node keeps
    `idle_mass` and shares `spread_mass` among its neighbours, and `saving` is their total less the
    transport cost.

    A pair that is not an edge is measured as if that edge were added, which is valid only at
    idleness 0. `masses` repeats `index.masses` because Numba drops the branches of a test for
    `None` only when it tests an argument.
    """
    added = int(index.column_of[other] < 0)
    high_degree, low_degree = degree(index, owner) + added, degree(index, other) + added
    column_mass = low_degree // math.gcd(high_degree, low_degree)
    spread_mass = high_degree * column_mass
    # The cost is linear in the idle mass between integers, and rises one for one once the idle mass
    # reaches a column's mass. So at most two integer idle masses serve any idleness.
    idle_mass = float(column_mass)
    if idleness * (high_degree + 1) < 1:
        idle_mass = min(idle_mass, idleness * spread_mass / (1 - idleness))
    if masses is not None:
        product = masses.totals[owner] * masses.totals[other]
        spread_mass = int(product * _integer_scale(product))
        idle_mass = np.floor(spread_mass * (idleness / (1 - idleness) if idleness < 0.5 else 1.0))
    saving = 0.0
    for rounded in range(int(idle_mass), math.ceil(idle_mass) + 1):
        cost = _transport_cost(index, masses, network, owner, other, column_mass, rounded)
        if cost < 0:
            return np.nan
        saving += (1 - abs(idle_mass - rounded)) * (spread_mass + rounded - cost)
    return (1 - idleness) * saving / spread_mass


@subroutine
def _transport_cost(
    index: HopIndex,
    masses: Masses | None,
    network: FlowNetwork,
    owner: int,
    other: int,
    column_mass: int,
    idle_mass: int,
) -> int:
    """Return the optimal transport cost (equation 13) in integers, or `OUT_OF_ARCS`.

    An added edge brings one more row, the owner, and one more column, the other end. Neither enters
    the network. Each is one hop from the whole opposite side, so each best serves what the flows
    leave over: the column takes supply up to its mass, and the row meets the remaining demand.
    """
    columns, rows = degree(index, owner), degree(index, other)
    added = int(index.column_of[other] < 0)
    # All mass that is not shared travels at least one hop, which is the first part of the cost.
    if masses is not None:
        cost = _load_weighted_edge(index, masses, network, owner, other, idle_mass)
        columns, rows = columns + 1, rows + 1
    elif rows + added == 1:  # A leaf's only row is the owner, which is one hop from every column.
        return columns * column_mass - idle_mass
    else:
        row_mass = column_mass * (columns + added) // (rows + added)
        cost = _load_edge(index, network, owner, other, row_mass, column_mass, idle_mass)
        cost += added * row_mass
    for hops in range(1, 3):
        senders = list_senders(network, rows)
        if hops == 2:
            _allow_two_hops(index, masses, network, owner, other, network.pending, senders)
        unsent = push_greedily(network, senders, columns)
        if unsent > 0:
            if hops == 2:  # The rows without supply matter only if their flow must be rerouted.
                _allow_two_hops(
                    index, masses, network, owner, other, network.active, rows - senders
                )
            unsent = complete_flow(network, rows, senders, columns, unsent)
        if unsent < 0:
            return OUT_OF_ARCS
        unsent -= added * column_mass
        if unsent <= 0:
            break
        cost += unsent  # The supply that is still unsent travels at least one hop more.
    return cost


@subroutine
def _load_edge(
    index: HopIndex,
    network: FlowNetwork,
    owner: int,
    other: int,
    row_mass: int,
    column_mass: int,
    idle_mass: int,
) -> int:
    """Set up an edge's one-hop network for even masses, and return the mass that must move.

    Mass that the two measures have on the same node is cancelled first.
    """
    columns, rows = degree(index, owner), degree(index, other)
    clear_flow(network, rows, columns)
    for column in range(columns):
        network.demand[column] = column_mass
    write_one_hop_mask(index, other, network.frontier, 0)  # These common neighbours cancel.
    for word in range(len(network.has_demand)):
        all_columns = -1 if columns >= 64 * (word + 1) else (1 << (columns & 63)) - 1
        network.has_demand[word] = all_columns & ~network.frontier[0, word]
    if idle_mass:  # The other end of an added edge has no column.
        column = index.column_of[other]
        network.demand[column] -= idle_mass
        network.has_demand[column >> 6] ^= np.int64(idle_mass == column_mass) << (column & 63)
    moving, start = 0, index.indptr[other]
    for row in range(rows):
        node = np.int64(index.indices[np.uint64(start + row)])
        supply = row_mass - column_mass * (index.column_of[node] >= 0)
        moving += supply - idle_mass * (node == owner)
        # The owner is one hop from every column, so it can meet whatever demand the flows leave.
        network.supply[row] = 0 if node == owner else supply
        write_one_hop_mask(index, node, network.allowed, row)
    return moving


@subroutine
def _load_weighted_edge(
    index: HopIndex, masses: Masses, network: FlowNetwork, owner: int, other: int, idle_mass: int
) -> int:
    """Set up an edge's one-hop network for uneven masses, and return the mass that must move.

    The idle masses get an extra last column, for the owner, and a last row, for the other end.
    """
    columns, rows = degree(index, owner), degree(index, other)
    scale = _integer_scale(masses.totals[owner] * masses.totals[other])
    clear_flow(network, rows + 1, columns + 1)
    for column in range(columns):
        mass = masses.per_arc[index.indptr[owner] + column] * masses.totals[other]
        network.demand[column] = int(mass * scale)
    network.demand[columns], moving = idle_mass, 0
    for row in range(rows + 1):
        node, supply = _node_of_row(index, other, row), idle_mass
        if row < rows:
            supply = int(masses.per_arc[index.indptr[other] + row] * masses.totals[owner] * scale)
        column = columns if node == owner else index.column_of[node]
        write_one_hop_mask(index, node, network.allowed, row)
        if column >= 0:
            shared = min(supply, network.demand[column])
            network.demand[column] -= shared
            supply -= shared
            network.allowed[row, columns >> 6] |= 1 << (columns & 63)
        network.supply[row] = supply
        moving += supply
    for word in range(len(network.has_demand)):
        network.has_demand[word] = 0
    for column in range(columns + 1):
        network.has_demand[column >> 6] |= np.int64(network.demand[column] > 0) << (column & 63)
    return moving


@subroutine
def _integer_scale(total: float) -> float:
    """Return the power of two that scales `total` to an integer of `_MASS_BITS` bits."""
    return math.ldexp(1.0, _MASS_BITS - math.frexp(total)[1])


@subroutine
def _node_of_row(index: HopIndex, other: int, row: int) -> int:
    """Return the neighbour of `other` that a row stands for, or `other` for the extra last row."""
    is_neighbour = row < degree(index, other)
    return np.int64(index.indices[index.indptr[other] + row]) if is_neighbour else other  # type: ignore[return-value]


@subroutine
def _allow_two_hops(
    index: HopIndex,
    masses: Masses | None,
    network: FlowNetwork,
    owner: int,
    other: int,
    rows: Array,
    count: int,
) -> None:
    """Give `rows[:count]` the arcs of zero reduced cost, on which the second flow runs.

    The first flow's minimum cut decides. A row on its source side gains the columns of the sink
    side that are two hops away. A row on the sink side loses the columns of the source side.
    """
    columns = degree(index, owner)
    for position in range(count):
        row = rows[position]
        if network.level[row] == UNREACHED:
            node = _node_of_row(index, other, row)
            if masses is None and index.column_of[node] >= 0:
                # A common neighbour is two hops from whatever demand the flow leaves.
                network.supply[row] = 0
                or_row(network.allowed, row, network.reached, 0)
                continue
            # The frontiers are unused between flows, so the first serves as scratch space.
            write_two_hop_mask(index, owner, node, network.frontier, 0)
            if masses is not None:  # The owner is within two hops of every row.
                network.frontier[0, columns >> 6] |= 1 << (columns & 63)
            for word in range(len(network.reached)):
                network.allowed[row, word] |= network.frontier[0, word] & network.reached[word]
        else:
            for word in range(len(network.reached)):
                network.allowed[row, word] &= network.reached[word]
