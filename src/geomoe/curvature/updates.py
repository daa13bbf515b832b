"""Curvature after a change, measured again only where the change can reach."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe._util.console import inherit_quiet
from geomoe._util.machine import usable_cores
from geomoe._util.ranks import single_process
from geomoe.curvature.definition import Definition
from geomoe.curvature.measuring import measure_edges
from geomoe.graph import Graph, adjacency, arcs_from
from geomoe.graph.editing import Change

# How far from a changed edge's ends each method looks: 0 at their own edges alone, 1 also at
# squares through it, and 2 also at pentagons.
_REACH = {"exact": 2, "sinkhorn": 2, "balanced-forman": 1}
_MOST_TRACED = 0.02  # Of the edges. More changes reach nearly all of a graph with hubs.
_ALWAYS_TRACED = 20


def updated(
    old: Graph,
    values: Array,
    definition: Definition,
    change: Change,
    threads: int | None = None,
    progress: bool = False,
) -> tuple[Graph, Array]:
    """The changed graph, and the curvature of all of its edges."""
    threads = threads or usable_cores()
    with ThreadPoolExecutor(min(threads, 2), initializer=inherit_quiet()) as pool:
        new = change.applied(old, pool)
        definition.check(new)
        carrying = pool.submit(change.carry, values, np.zeros(len(change.added)))
        stale = pool.submit(reached_edges, old, new, definition, change).result()
        values = carrying.result()
    with single_process():  # A user may update a result on one rank only.
        values[stale] = measure_edges(
            new, new.edges[stale], definition, threads=threads, progress=progress
        )
    return new, values


def reached_edges(old: Graph, new: Graph, definition: Definition, change: Change) -> Array:
    """Places among the new edges, of all whose curvature may differ."""
    removed = old.edges[change.removed]
    changed = np.concatenate([removed, change.added])
    if not len(changed) or not new.num_edges:
        return np.empty(0, np.int64)
    is_end = np.zeros(new.num_nodes, bool)
    is_end[changed] = True
    if new.lengths is not None or new.directed:
        return np.flatnonzero(is_end[new.edges].any(axis=1) | _within_paths(old, new, change))
    reach = _REACH.get(definition.method, 0)
    if reach and len(changed) > max(_ALWAYS_TRACED, _MOST_TRACED * new.num_edges):
        return np.arange(new.num_edges)
    centres = np.flatnonzero(is_end)
    if definition.method == "sinkhorn":  # It takes neighbours by degree, and rounds accordingly.
        centres = np.union1d(centres, new.indices[arcs_from(new.indptr, centres)])
    tails, heads = np.repeat(centres, new.degrees[centres]), arcs_from(new.indptr, centres)
    reached = [np.stack([tails, new.indices[heads]], axis=1)]
    for graph, pairs in [(old, removed), (new, change.added)]:
        if reach and len(pairs):
            is_hit, stamps = (
                np.zeros(len(graph.indices), bool),
                np.zeros((2, len(is_end)), np.int32),
            )
            _trace(graph.indptr, graph.indices, pairs, is_end, reach, stamps, is_hit)
            arcs = np.flatnonzero(is_hit)
            tails = graph.indptr.searchsorted(arcs, "right") - 1
            reached.append(np.stack([tails, graph.indices[arcs]], axis=1))
    return _places(new, np.concatenate(reached))


def _places(graph: Graph, pairs: Array) -> Array:
    """Those of the pairs that are edges. One pass over the edges leaves few to look up."""
    is_near, found = np.zeros(graph.num_nodes, bool), np.empty(graph.num_edges, np.int64)
    is_near[pairs] = True
    found = found[: _find_among(np.ascontiguousarray(graph.edges), is_near, found)]
    places: Array = found[np.isin(graph.keys(graph.edges[found]), graph.keys(pairs))]
    return places


@kernel
def _find_among(edges: Array, is_near: Array, found: Array) -> int:
    count = 0
    for edge in range(len(edges)):
        if is_near[np.uint64(edges[edge, 0])] and is_near[np.uint64(edges[edge, 1])]:
            found[count] = edge
            count += 1
    return count


@kernel
def _trace(
    indptr: Array,
    indices: Array,
    changed: Array,
    is_end: Array,
    reach: int,
    stamps: Array,
    is_hit: Array,
) -> None:
    """Marks each arc from a neighbour of one end to a neighbour of a node that the change moves.

    Across an edge, no two nodes are over three hops apart. So only one and two hops can change:
    from one end of the changed edge, to the other end or a neighbour of it.
    """
    for turn in range(1, 2 * len(changed) + 1):
        one, other = changed[(turn - 1) >> 1, turn & 1], changed[(turn - 1) >> 1, 1 - (turn & 1)]
        for arc in range(indptr[one], indptr[one + 1]):
            if not is_end[indices[arc]]:
                stamps[0, indices[arc]] = turn
        for arc in range(indptr[other], indptr[other + 1]):
            node = indices[arc]
            stamps[1, node] = turn
            if reach == 2 and node != one and not _stays_near(indptr, indices, stamps, node, turn):
                for onward in range(indptr[node], indptr[node + 1]):
                    stamps[1, indices[onward]] = turn
        for arc in range(indptr[one], indptr[one + 1]):
            for onward in range(indptr[indices[arc]], indptr[indices[arc] + 1]):
                if stamps[1, indices[onward]] == turn:
                    is_hit[onward] = True


@subroutine
def _stays_near(indptr: Array, indices: Array, stamps: Array, node: int, turn: int) -> bool:
    """Whether edges that no change touches lead there in two hops or one."""
    is_near: bool = stamps[0, node] == turn
    for arc in range(indptr[node], indptr[node + 1]):
        is_near |= stamps[0, indices[arc]] == turn
    return is_near


def _within_paths(old: Graph, new: Graph, change: Change) -> Array:
    """Whether a changed edge could lie on a shortest path across each of the new edges.

    Such a path is no longer than the way through the edge itself. Distances that ignore directions,
    over old and new edges together, bound it from below.
    """
    from scipy.sparse import csgraph, csr_array

    gone, nodes = old.edges[change.removed], new.num_nodes
    pairs = np.concatenate([new.edges, gone])
    lengths = np.ones(len(pairs))
    if new.lengths is not None and old.lengths is not None:
        lengths = np.concatenate([new.lengths, old.lengths[change.removed]])
    both = Graph(new.ids, pairs, *adjacency(pairs, nodes))
    tails = np.repeat(np.arange(nodes), both.degrees)
    arcs, (starts, ends) = np.full(len(tails), np.inf), np.concatenate([pairs, pairs[:, ::-1]]).T
    lengths = np.tile(lengths / lengths.max(), 2)
    np.minimum.at(arcs, (tails << 32 | both.indices).searchsorted(starts << 32 | ends), lengths)
    matrix = csr_array((arcs, both.indices, both.indptr), (nodes, nodes))
    first_changed, slacks = new.num_edges - len(change.added), []
    for side in pairs[first_changed:].T:
        away = csgraph.dijkstra(matrix, indices=np.unique(side), min_only=True)
        slack = away.copy()
        np.minimum.at(slack, starts, away[ends] - lengths)
        slacks.append(slack[new.edges])
    through = (slacks[0] + slacks[1][:, ::-1]).min(axis=1) + lengths[
        first_changed : len(pairs)
    ].min()
    is_within: Array = through <= lengths[: new.num_edges] + 1e-12
    return is_within
