"""Exact curvature along shortest paths, for edges that have lengths or directions.

The edges are solved in batches. Each batch finds one block of distances between the neighbourhoods
of its edges' starts and those of their ends, and then solves each edge's `edge_problem`.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import count

import numpy as np

from geomoe._jit import Array, kernel
from geomoe._jit.simd import LANES
from geomoe._jit.workers import DONE, STOP, Work, Workers
from geomoe._util.errors import InputError, examples
from geomoe._util.machine import usable_memory
from geomoe.curvature.definition import Definition
from geomoe.curvature.ollivier.edge_problem import (
    DistanceBlock,
    MeasureScratch,
    curvature_from_cost,
    load_problem,
    new_scratch,
    solving_costs,
)
from geomoe.curvature.ollivier.leaves import MergedLeaves
from geomoe.curvature.ollivier.local_distances import solve_with_local_distances
from geomoe.curvature.ollivier.random_walk import RandomWalk
from geomoe.curvature.ollivier.shortest_paths import (
    BellmanFordScratch,
    WeightedCSR,
    bellman_ford_distances,
    drop_redundant_edges,
    new_bellman_ford_scratch,
)
from geomoe.curvature.ollivier.transport import TransportProblem, solve_transport
from geomoe.graph import Graph, arcs_from, higher_degree_first

MAX_DEGREE_PRODUCT = 1 << 28  # An edge's costs are a dense matrix with this many entries.
_BLOCK_ENTRIES = 1 << 27  # A block of distances is also limited to a sixteenth of the memory.
_SMALL_BLOCK_ENTRIES = 1 << 21  # A batch whose block is this small is not split to save time.


def exact_along_paths(
    graph: Graph, pairs: Array, idleness: float, definition: Definition, workers: Workers
) -> Array:
    """Return the exact curvature of some edges, with distances along shortest paths.

    If `definition.has_local_distances`, the values are approximate.

    Raises:
        InputError: If the degrees of an edge's ends multiply to more than `MAX_DEGREE_PRODUCT`.
    """
    forward = RandomWalk.from_graph(graph, definition)
    if graph.directed:
        backward = RandomWalk.from_graph(graph.reversed(), definition)
        return _solve(graph, backward, forward, pairs, idleness, definition, workers)
    # Each edge starts at its end of lower degree, because that needs fewer searches.
    merged = MergedLeaves(forward, higher_degree_first(graph, pairs)[:, ::-1])
    workers.finished += len(pairs) - len(merged.pairs)
    values = _solve(graph, merged.walk, merged.walk, merged.pairs, idleness, definition, workers)
    return merged.curvature_of_all(values, idleness)


def _solve(
    graph: Graph,
    backward: RandomWalk,
    forward: RandomWalk,
    pairs: Array,
    idleness: float,
    definition: Definition,
    workers: Workers,
) -> Array:
    starts, ends = pairs.T
    sizes = np.stack([np.diff(backward.indptr)[starts], np.diff(forward.indptr)[ends]], axis=1)
    if len(too_large := pairs[sizes.prod(axis=1) > MAX_DEGREE_PRODUCT]):
        raise InputError(
            "With lengths or directions, the degrees of an edge's ends may multiply to "
            f"{MAX_DEGREE_PRODUCT:,} at most. The edge between "
            f"{examples(graph.ids[too_large[0]])} is past that."
        )
    if definition.has_local_distances:
        return solve_with_local_distances(forward, pairs, sizes + 1, idleness, workers)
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
    values = np.empty(len(pairs))

    def new_worker() -> Work:
        scratch, problem = new_scratch(len(forward.totals), sizes)
        return lambda span, signal: _solve_edges(
            backward, forward, block, scratch, problem, pairs[span], idleness, values[span], signal
        )

    workers.run(workers.spans(solving_costs(sizes)), new_worker)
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
        rows, columns = load_problem(
            backward, forward, block, scratch, problem, start, end, idleness
        )
        cost = 0.0
        if rows:
            cost = solve_transport(problem, rows, columns, is_greedy=False, signal=signal)
        values[edge] = curvature_from_cost(backward, forward, block, start, end, idleness, cost)
        signal[DONE] += 1
