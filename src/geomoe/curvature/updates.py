"""Updates curvature after an edit to the graph, by measuring only the edges that it can affect."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe._util.console import inherit_quiet
from geomoe._util.machine import usable_cores
from geomoe._util.ranks import single_process
from geomoe.curvature.definition import Definition
from geomoe.curvature.measuring import measure_edges
from geomoe.graph import Graph, adjacency
from geomoe.graph.editing import GraphEdit
from geomoe.graph.simplify import arc_keys

# Under every method, a changed edge affects the edges that share an end with it. Under the methods
# below, it also affects the edges that lie with it on a cycle of up to the listed length.
_MAX_CYCLE_LENGTH = {"exact": 5, "sinkhorn": 5, "balanced-forman": 4}
# Changing more than this fraction of the edges affects nearly all of a graph with hubs, so every
# edge is measured again without a search. An edit of a few edges is always searched.
_MAX_SEARCHED_FRACTION = 0.02
_ALWAYS_SEARCHED_EDGES = 20


def update_curvature(
    old: Graph,
    old_values: Array,
    definition: Definition,
    edit: GraphEdit,
    threads: int | None = None,
    progress: bool = False,
) -> tuple[Graph, Array]:
    """Return the edited graph and the curvature of all of its edges, given the old curvature."""
    threads = threads or usable_cores()
    with ThreadPoolExecutor(min(threads, 2), initializer=inherit_quiet()) as pool:
        new = edit.apply(old, pool)
        definition.check(new)
        copied_values = pool.submit(edit.edit_values, old_values, np.zeros(len(edit.added)))
        stale = pool.submit(_affected_edges, old, new, definition, edit).result()
        values = copied_values.result()
    with single_process():  # In a distributed job, a user may update a result on one rank only.
        values[stale] = measure_edges(new, new.edges[stale], definition, threads, progress)
    return new, values


def _affected_edges(old: Graph, new: Graph, definition: Definition, edit: GraphEdit) -> Array:
    """Return the indices in `new.edges` of every edge whose curvature the edit may change."""
    removed = old.edges[edit.removed]
    changed = np.concatenate([removed, edit.added])
    if not len(changed) or not new.num_edges:
        return np.empty(0, np.int64)
    is_changed_end = np.zeros(new.num_nodes, bool)
    is_changed_end[changed] = True
    if new.lengths is not None or new.directed:
        is_incident = is_changed_end[new.edges].any(axis=1)
        return np.flatnonzero(is_incident | _may_change_distances(old, new, edit))
    max_cycle = _MAX_CYCLE_LENGTH.get(definition.method)
    max_searched = max(_ALWAYS_SEARCHED_EDGES, _MAX_SEARCHED_FRACTION * new.num_edges)
    if max_cycle and len(changed) > max_searched:
        return np.arange(new.num_edges)
    nodes = np.flatnonzero(is_changed_end)
    # Sinkhorn orders a node's neighbours by degree, so a neighbour's new degree alters rounding.
    if definition.method == "sinkhorn":
        nodes = np.union1d(nodes, new.outgoing_arcs(nodes)[:, 1])
    affected = [new.outgoing_arcs(nodes)]
    for graph, pairs in [(old, removed), (new, edit.added)]:
        if max_cycle and len(pairs):
            affected.append(_arcs_on_cycles(graph, pairs, is_changed_end, max_cycle))
    return _edge_indices(new, np.concatenate(affected))


def _edge_indices(graph: Graph, pairs: Array) -> Array:
    """Return the sorted indices in `graph.edges` of those pairs that are edges.

    This is quicker than `Graph.locate`, since one compiled pass leaves few edges to compare.
    """
    is_end, candidates = np.zeros(graph.num_nodes, bool), np.empty(graph.num_edges, np.int64)
    is_end[pairs] = True
    candidates = candidates[: _edges_within(np.ascontiguousarray(graph.edges), is_end, candidates)]
    is_match = np.isin(graph.edge_keys(graph.edges[candidates]), graph.edge_keys(pairs))
    return candidates[is_match]


@kernel
def _edges_within(edges: Array, node_mask: Array, out: Array) -> int:
    """Write to `out` the index of each edge with both ends in `node_mask`, and return how many."""
    count = 0
    for edge in range(len(edges)):
        if node_mask[np.uint64(edges[edge, 0])] and node_mask[np.uint64(edges[edge, 1])]:
            out[count] = edge
            count += 1
    return count


def _arcs_on_cycles(graph: Graph, changed: Array, is_changed_end: Array, max_cycle: int) -> Array:
    """Return, as pairs, the arcs that `_mark_cycles` marks for the `changed` edges of `graph`."""
    is_marked = np.zeros(len(graph.indices), bool)
    stamps = np.zeros((2, len(is_changed_end)), np.int32)
    _mark_cycles(graph.indptr, graph.indices, changed, is_changed_end, max_cycle, stamps, is_marked)
    arcs = np.flatnonzero(is_marked)
    return np.stack([graph.indptr.searchsorted(arcs, "right") - 1, graph.indices[arcs]], axis=1)


@kernel
def _mark_cycles(
    indptr: Array,
    indices: Array,
    changed: Array,
    is_changed_end: Array,
    max_cycle: int,
    stamps: Array,
    is_marked: Array,
) -> None:
    """Mark the arcs across which a changed edge may alter the distance between two neighbours.

    The neighbours of an edge's two ends are never more than three hops apart, so only paths of one
    or two hops matter. A changed edge `(u, v)` alters such a path from `u` to `v`, or from `u` to
    a neighbour of `v`. So an arc is marked if it leads from a neighbour of `u` to a neighbour of
    one of those nodes, which closes a square or a pentagon. Both orders of `(u, v)` are visited.

    Args:
        indptr: The CSR row offsets of a graph that has the changed edges.
        indices: That graph's CSR column indices.
        changed: The added or the removed edges.
        is_changed_end: Whether each node is an end of any added or removed edge.
        max_cycle: 4 to mark only squares, or 5 to mark pentagons too.
        stamps: Zeros of shape `(2, num_nodes)`. Each row is a set of nodes, whose members hold the
            number of the current visit. Row 0 has the neighbours of `u` that no change touches,
            and row 1 the nodes at which a marked arc may end.
        is_marked: Receives true for each marked arc.
    """
    for visit in range(1, 2 * len(changed) + 1):
        edge, side = (visit - 1) >> 1, visit & 1
        u, v = changed[edge, side], changed[edge, 1 - side]
        for arc in range(indptr[u], indptr[u + 1]):
            if not is_changed_end[indices[arc]]:
                stamps[0, indices[arc]] = visit
        for arc in range(indptr[v], indptr[v + 1]):
            node = indices[arc]
            stamps[1, node] = visit
            if (
                max_cycle == 5
                and node != u
                and not _has_detour(indptr, indices, stamps, node, visit)
            ):
                for next_arc in range(indptr[node], indptr[node + 1]):
                    stamps[1, indices[next_arc]] = visit
        for arc in range(indptr[u], indptr[u + 1]):
            for next_arc in range(indptr[indices[arc]], indptr[indices[arc] + 1]):
                if stamps[1, indices[next_arc]] == visit:
                    is_marked[next_arc] = True


@subroutine
def _has_detour(indptr: Array, indices: Array, stamps: Array, node: int, visit: int) -> bool:
    """Return whether unchanged edges lead to `node` in one or two hops from this visit's `u`."""
    has_detour: bool = stamps[0, node] == visit
    for arc in range(indptr[node], indptr[node + 1]):
        has_detour |= stamps[0, indices[arc]] == visit
    return has_detour


def _may_change_distances(old: Graph, new: Graph, edit: GraphEdit) -> Array:
    """Return whether the edit may change a distance that each new edge's curvature depends on.

    The curvature of `(u, v)` depends on the distance from each neighbour `x` of `u` to each
    neighbour `y` of `v`. A changed edge matters only if a path through it is no longer than the
    path `x - u - v - y`. Distances that ignore directions, over the old and the new edges together,
    give a lower bound on every such path.
    """
    from scipy.sparse import csgraph, csr_array

    num_nodes = new.num_nodes
    pairs = np.concatenate([new.edges, old.edges[edit.removed]])
    changed = slice(new.num_edges - len(edit.added), len(pairs))  # The added and the removed.
    lengths = np.ones(len(pairs))
    if new.lengths is not None and old.lengths is not None:
        lengths = np.concatenate([new.lengths, old.lengths[edit.removed]])
    arcs = np.concatenate([pairs, pairs[:, ::-1]])
    lengths = np.tile(lengths / lengths.max(), 2)
    # Two nodes may be joined more than once among `arcs`, and the shortest length counts.
    union = Graph(new.ids, pairs, *adjacency(pairs, num_nodes))
    shortest = np.full(len(union.indices), np.inf)
    np.minimum.at(shortest, arc_keys(union.edge_index().T).searchsorted(arc_keys(arcs)), lengths)
    matrix = csr_array((shortest, union.indices, union.indptr), (num_nodes, num_nodes))
    # A node's slack is the least, over itself and its neighbours `x`, of the distance from `x` to
    # a changed end minus the length from the node to `x`.
    slacks = []
    for changed_ends in pairs[changed].T:
        distances = csgraph.dijkstra(matrix, indices=np.unique(changed_ends), min_only=True)
        slack = distances.copy()
        np.minimum.at(slack, arcs[:, 0], distances[arcs[:, 1]] - lengths)
        slacks.append(slack[new.edges])
    lower_bounds = (slacks[0] + slacks[1][:, ::-1]).min(axis=1) + lengths[changed].min()
    may_change: Array = lower_bounds <= lengths[: new.num_edges] + 1e-12
    return may_change
