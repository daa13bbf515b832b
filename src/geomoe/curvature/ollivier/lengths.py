"""Exact curvature along shortest paths, for edges that have lengths or directions.

Mass moves from the measure at an edge's *start* to the measure at its *end*. In a directed graph,
the first lies on the start's predecessors and the second on the end's successors. The edges are
solved in batches. Each batch finds one block of distances between those neighbourhoods, and then
solves a transport problem for each of its edges.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe._jit.simd import DOUBLE_LANES, LANES, gather
from geomoe._jit.workers import DONE, STOP, Work, Workers
from geomoe._util.errors import InputError, examples
from geomoe._util.machine import usable_memory
from geomoe.curvature.definition import Definition
from geomoe.curvature.ollivier.random_walk import RandomWalk
from geomoe.curvature.ollivier.shortest_paths import (
    BellmanFordScratch,
    WeightedCSR,
    bellman_ford_distances,
    drop_redundant_edges,
    new_bellman_ford_scratch,
)
from geomoe.curvature.ollivier.transport import TransportProblem, min_cost, new_problem, padded
from geomoe.graph import Graph, arcs_from, higher_degree_first

MAX_DEGREE_PRODUCT = 1 << 28  # An edge's costs are a dense matrix with this many entries.
_BLOCK_ENTRIES = 1 << 27  # A block of distances is also limited to a sixteenth of the memory.
_SMALL_BLOCK_ENTRIES = 1 << 21  # A batch whose block is this small is not split to save time.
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


def exact_along_paths(
    graph: Graph, pairs: Array, idleness: float, definition: Definition, workers: Workers
) -> Array:
    """Return the exact curvature of some edges, with distances along shortest paths.

    Raises:
        InputError: If the degrees of an edge's ends multiply to more than `MAX_DEGREE_PRODUCT`.
    """
    forward = RandomWalk.from_graph(graph, definition)
    if graph.directed:
        backward = RandomWalk.from_graph(graph.reversed(), definition)
    else:  # Each edge starts at its end of lower degree, because that needs fewer searches.
        backward, pairs = forward, np.ascontiguousarray(higher_degree_first(graph, pairs)[:, ::-1])
    sizes = np.stack([np.diff(backward.indptr)[pairs[:, 0]], graph.degrees[pairs[:, 1]]], axis=1)
    if len(too_large := pairs[sizes.prod(axis=1) > MAX_DEGREE_PRODUCT]):
        raise InputError(
            "With lengths or directions, the degrees of an edge's ends may multiply to "
            f"{MAX_DEGREE_PRODUCT:,} at most. The edge between "
            f"{examples(graph.ids[too_large[0]])} is past that."
        )
    search_graph = WeightedCSR(forward.indptr, forward.indices, forward.lengths)
    if not graph.directed:
        search_graph = drop_redundant_edges(search_graph)
    # A thread's scratch space is too large to allocate again for each batch.
    scratch_for = cache(lambda _thread: new_bellman_ford_scratch(graph.num_nodes))
    values, order = np.empty(len(pairs)), np.lexsort((pairs[:, 1], pairs[:, 0]))
    max_entries = min(_BLOCK_ENTRIES, usable_memory() // (16 * 8))  # An entry has 8 bytes.
    for batch in _batches(backward, forward, pairs, order, max_entries):
        block = _find_distances(backward, forward, search_graph, scratch_for, pairs[batch], workers)
        # Edges with the same end are solved together, starting with the ends of highest degree.
        batch = batch[np.argsort(-(sizes[batch, 1] << 32 | pairs[batch, 1]), kind="stable")]
        values[batch] = _solve_batch(
            backward, forward, block, pairs[batch], sizes[batch] + 1, idleness, workers
        )
    return values


def _closed_neighbourhood(walk: RandomWalk, nodes: Array) -> Array:
    """Return the nodes and their neighbours, by falling degree.

    That order keeps the hubs, which most edges need, together in the block of distances.
    """
    is_member = np.zeros(len(walk.totals), bool)
    is_member[nodes] = True
    is_member[walk.indices[arcs_from(walk.indptr, np.flatnonzero(is_member))]] = True
    members = np.flatnonzero(is_member)
    return members[np.argsort(walk.indptr[members] - walk.indptr[members + 1], kind="stable")]


def _batches(
    backward: RandomWalk, forward: RandomWalk, pairs: Array, batch: Array, max_entries: int
) -> Iterator[Array]:
    """Split `batch`, which holds indices into `pairs`, by halving it repeatedly.

    A batch is halved if its block of distances would exceed `max_entries`, or if the block is large
    and the halves would repeat few of each other's searches.
    """
    starts, ends = pairs[batch].T
    searches = len(_closed_neighbourhood(backward, starts))
    entries = searches * len(_closed_neighbourhood(forward, ends))
    should_split = entries > max_entries
    if max(_SMALL_BLOCK_ENTRIES, LANES * len(forward.totals)) < entries <= max_entries:
        halves = np.array_split(starts, 2)
        split_searches = sum(len(_closed_neighbourhood(backward, half)) for half in halves)
        should_split = split_searches < 1.3 * searches
    if should_split and len(batch) > 1:
        for half in np.array_split(batch, 2):
            yield from _batches(backward, forward, pairs, half, max_entries)
    else:
        yield batch


def _search_radii(backward: RandomWalk, forward: RandomWalk, pairs: Array) -> Array:
    """Return, for each node, an upper bound on the distances that the edges need from that node.

    The bound is the length of the route through the edge itself: to its start, along it, and then
    along the longest arc that leaves its end.
    """
    longest_arc, radii = np.zeros((2, len(forward.totals)))
    nodes, starts = np.unique(pairs), np.unique(pairs[:, 0])
    arcs = arcs_from(forward.indptr, nodes)
    tails = np.repeat(nodes, np.diff(forward.indptr)[nodes])
    np.maximum.at(longest_arc, tails, forward.lengths[arcs])
    arc_keys = tails << 32 | forward.indices[arcs]
    edge_arcs = arcs[arc_keys.searchsorted(pairs[:, 0] << 32 | pairs[:, 1])]
    np.maximum.at(radii, pairs[:, 0], forward.lengths[edge_arcs] + longest_arc[pairs[:, 1]])
    arcs, counts = arcs_from(backward.indptr, starts), np.diff(backward.indptr)[starts]
    through_start = np.repeat(radii[starts], counts) + backward.lengths[arcs]
    np.maximum.at(radii, backward.indices[arcs], through_start)
    with_slack: Array = radii * (1 + 1e-9)  # A search may round the same sum differently.
    return with_slack


def _find_distances(
    backward: RandomWalk,
    forward: RandomWalk,
    graph: WeightedCSR,
    scratch_for: Callable[[int], BellmanFordScratch],
    pairs: Array,
    workers: Workers,
) -> DistanceBlock:
    """Return the distances from the nodes around the edges' starts to those around their ends."""
    sources = _closed_neighbourhood(backward, pairs[:, 0])
    targets = _closed_neighbourhood(forward, pairs[:, 1])
    groups = np.pad(sources, (0, -len(sources) % LANES), "edge").reshape(-1, LANES)
    radii = _search_radii(backward, forward, pairs)[groups]
    distances = np.empty((len(targets), groups.size))
    thread_numbers = count()

    def new_worker() -> Work:
        scratch = scratch_for(next(thread_numbers))
        return lambda span, signal: bellman_ford_distances(
            graph, scratch, groups[span], radii[span], targets, distances, span.start, signal
        )

    workers.run(workers.even_spans(len(groups), cost=100 * len(targets)), new_worker)
    source_offset, target_offset = np.empty((2, len(forward.totals)), np.uint64)
    source_offset[sources] = np.arange(len(sources))
    target_offset[targets] = groups.size * np.arange(len(targets))
    return DistanceBlock(distances.ravel(), source_offset, target_offset)


def _solve_batch(
    backward: RandomWalk,
    forward: RandomWalk,
    block: DistanceBlock,
    pairs: Array,
    sizes: Array,
    idleness: float,
    workers: Workers,
) -> Array:
    """Return the curvature of a batch of edges. `sizes` counts the nodes in each one's measures."""
    values, cells, vertices = np.empty(len(pairs)), sizes.prod(axis=1), sizes.sum(axis=1)

    def new_worker() -> Work:
        size = int(vertices.max()) + DOUBLE_LANES
        excess, offsets = np.zeros(len(forward.totals)), np.empty((2, size), np.uint64)
        scratch = MeasureScratch(excess, np.empty(size), *offsets)
        problem = new_problem(int(cells.max()), size, 3 * int(sizes.min(axis=1).max()))
        return lambda span, signal: _solve_edges(
            backward, forward, block, scratch, problem, pairs[span], idleness, values[span], signal
        )

    workers.run(workers.spans(5 * cells + 100 * vertices), new_worker)
    return values


@kernel
def _solve_edges(
    backward: RandomWalk,
    forward: RandomWalk,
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
        spread_mass = backward.totals[start] * forward.totals[end]
        # From idleness 1/2 on, curvature is proportional to 1 - idleness, so 1/2 is solved.
        idle_mass = spread_mass * (idleness / (1 - idleness) if idleness < 0.5 else 1.0)
        _add_measure(backward, scratch, start, idle_mass, forward.totals[end])
        _add_measure(forward, scratch, end, -idle_mass, -backward.totals[start])
        cutoff = _NEGLIGIBLE_SHARE * spread_mass
        senders = _add_vertices(backward, scratch, block.source_offset, start, 1.0, cutoff, 0)
        vertices = _add_vertices(forward, scratch, block.target_offset, end, -1.0, cutoff, senders)
        # The senders' distances are adjacent in memory, so they are the rows unless they are many.
        receivers, cost = vertices - senders, 0.0
        rows = senders if senders < 3 * receivers else receivers
        if rows:
            _load_problem(block, scratch, problem, rows, senders, vertices)
            cost = min_cost(problem, rows, vertices - rows, signal)
        distance = block.values[block.source_offset[start] + block.target_offset[end]]
        values[edge] = (1 - idleness) * (spread_mass + idle_mass - cost / distance) / spread_mass
        signal[DONE] += 1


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
def _load_problem(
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
