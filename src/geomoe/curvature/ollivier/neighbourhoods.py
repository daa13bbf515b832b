"""Hop distances between the neighbourhoods of an edge's two ends, as bit masks.

Nodes are renumbered by rising degree, and the later end of an edge is called its *owner*. The
owner's neighbours are the *columns*, and a mask has one bit for each. The other end's neighbours
are the *rows*. A node's *one-hop mask* marks the columns that are adjacent to the node, and its
*two-hop mask* marks those that a walk of two steps reaches. Both masks depend only on the owner,
so all of the owner's edges share them.

The nodes of highest degree are the *hubs*. Their neighbours are too many to visit for each owner,
so two tables say which hubs are one and two hops from each node.

For a few edges of a large graph, that preparation would take most of the time. Such edges are
solved *on demand*: the nodes keep their numbers, and no mask is stored.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, Index, kernel, prefetch, subroutine
from geomoe._jit.bitsets import copy_row, empty_bitsets, or_row, union_of_rows
from geomoe._jit.workers import Work, Workers
from geomoe._util.chunks import chunk_slices, concatenate_chunks
from geomoe.curvature.ollivier.random_walk import RandomWalk
from geomoe.graph import Graph, adjacency, higher_degree_first

# Within these bounds, each table of masks gets two words per edge. That is room for the mask of
# every node that has more neighbours than a mask has words.
_MIN_TABLE_WORDS, _MAX_TABLE_WORDS = 1 << 22, 1 << 25
_MAX_HUBS, _MIN_HUB_DEGREE = 1024, 128
# To *mark* a column is to set its bit in the one-hop mask of each of its neighbours, which does not
# pay for an owner with few rows. A hub with more neighbours than this per row is looked up instead.
_MAX_MARKS_PER_ROW = 1
# An owner is *remote* if it has fewer two-hop walks than this share of the nodes. Most one-hop
# masks are then empty. One bit per node says which, and those bits fit in the processor's cache.
_REMOTE_SHARE = 0.25
_MIN_NODES_OUT_OF_CACHE = 1 << 15  # A smaller graph counts as fitting in the cache.


class Masses(NamedTuple):
    """The `masses` and `totals` of a `RandomWalk`, for the renumbered nodes."""

    per_arc: Array
    totals: Array


class HopIndex(NamedTuple):
    """The graph, and one thread's masks for its current owner.

    A tuple cannot be changed, so each scalar that changes is an array of one element.
    """

    indptr: Array
    indices: Array
    masses: Masses | None  # None if each node spreads its mass evenly.
    owner: Array  # The current owner, or -1 before the first.
    column_of: Array  # Per node: its column, or -1.
    max_marked_degree: Array  # Per owner: the highest degree of a hub that is worth marking.
    num_marked: Array  # How many columns `one_hop` covers. The later columns are hubs.
    max_remote_walks: int  # The limit for a remote owner, or 0 if the graph fits in the cache.
    is_remote: Array  # Whether the current owner is remote.
    has_one_hop: Array  # For a remote owner, a bit per node: whether its one-hop mask has any bit.
    first_stored: int  # The first node with stored masks. Those of earlier nodes are recomputed.
    one_hop: Array  # Per stored node: its one-hop mask.
    two_hop: Array  # Per stored node: its two-hop mask, which is filled when it is first needed.
    two_hop_owner: Array  # Per stored node: the owner for which `two_hop` was filled.
    first_hub: int  # The nodes from this one on are the hubs.
    one_hop_hubs: Array  # Per node: a bit for each hub that is adjacent to it.
    two_hop_hubs: Array  # Per node: a bit for each hub that two steps reach.


SpanSolver = Callable[[HopIndex, Array, Array, Array], None]
"""`solver(index, edges, values, signal)` writes a value for each edge `(owner, other)`."""


def solve_by_owner(
    graph: Graph,
    pairs: Array,
    workers: Workers,
    solver: SpanSolver,
    cost: Callable[[Array, Array], Array],
    walk: RandomWalk | None = None,
    on_demand: bool = False,
) -> Array:
    """Group edges by their owner, solve the groups on threads, and return a value for each edge.

    Args:
        graph: An undirected graph.
        pairs: The edges, as pairs of node positions.
        workers: The threads to use.
        solver: Solves a span of edges whose masks all have the same number of words.
        cost: Estimates the nanoseconds that edges take, from their higher and their lower degrees.
        walk: The neighbours' masses, or `None` if each node spreads its mass evenly.
        on_demand: Whether to skip the renumbering and store no masks.
    """
    masses = Masses(walk.masses, walk.totals) if walk else None
    indptr, indices, new_ids = graph.indptr, graph.indices, None
    if not on_demand:
        old_ids, new_ids = np.argsort(graph.degrees, kind="stable"), np.empty_like(graph.degrees)
        new_ids[old_ids] = np.arange(graph.num_nodes)
        if masses:
            arcs = np.argsort(np.repeat(new_ids, graph.degrees) << 32 | new_ids[indices])
            masses = Masses(masses.per_arc[arcs], masses.totals[old_ids])
        indptr, indices = adjacency(graph.edges, graph.num_nodes, new_ids)
    hubs = _index_hubs(indptr, indices, 0 if on_demand else len(pairs))
    max_words = 0 if on_demand else min(max(_MIN_TABLE_WORDS, len(indices)), _MAX_TABLE_WORDS)

    def solve_chunk(chunk: Array) -> Array:
        edges = higher_degree_first(graph, chunk)
        degrees = graph.degrees[edges]
        edges = edges if new_ids is None else new_ids[edges]
        words = (degrees[:, 0] + bool(walk) + 63) // 64  # With weights, the owner is a column too.
        table_words = min(max_words, graph.num_nodes * int(words[0]))
        max_marked_degree = np.bincount(edges[:, 0], _MAX_MARKS_PER_ROW * degrees[:, 1])
        chunk_values = np.empty(len(chunk))

        def new_worker() -> Work:
            tables = empty_bitsets(2, table_words)

            @lru_cache(1)  # The index for a new number of words reuses the same tables.
            def index_for(words: int) -> HopIndex:
                return _new_index(indptr, indices, masses, max_marked_degree, hubs, tables, words)

            def work(span: slice, signal: Array) -> None:
                solver(index_for(int(words[span.start])), edges[span], chunk_values[span], signal)

            return work

        width_changes = (np.flatnonzero(np.diff(words)) + 1).tolist()
        workers.run(workers.spans(cost(*degrees.T), width_changes), new_worker)
        return chunk_values

    # The owners of highest degree go first, so that no thread is left with one at the end.
    order = concatenate_chunks(
        lambda chunk: -np.maximum(*(graph.degrees[chunk] << 32 | chunk).T), pairs
    ).argsort()
    values = np.empty(len(pairs))
    for rows in chunk_slices(len(pairs)):
        values[order[rows]] = solve_chunk(pairs.take(order[rows], axis=0))
    return values


def max_rows(index: HopIndex, edges: Array) -> int:
    """Return the largest number of rows that any of the edges `(owner, other)` has."""
    others = edges[:, 1]
    return int((index.indptr[others + 1] - index.indptr[others]).max())


def _new_index(
    indptr: Array,
    indices: Array,
    masses: Masses | None,
    max_marked_degree: Array,
    hubs: tuple[int, Array, Array],
    tables: Array,
    words: int,
) -> HopIndex:
    """Return an index with no owner yet, whose masks have `words` words and lie in `tables`."""
    num_nodes = len(indptr) - 1
    num_stored = min(num_nodes, tables.shape[1] // words)
    one_hop, two_hop = (table[: num_stored * words].reshape(num_stored, words) for table in tables)
    one_hop[:] = 0
    fits_cache = num_nodes < _MIN_NODES_OUT_OF_CACHE
    first_hub, one_hop_hubs, two_hop_hubs = hubs
    return HopIndex(
        indptr,
        indices,
        masses,
        owner=np.array([-1]),
        column_of=np.full(num_nodes, -1, np.int32),
        max_marked_degree=max_marked_degree,
        num_marked=np.array([0]),
        max_remote_walks=0 if fits_cache else int(_REMOTE_SHARE * num_nodes),
        is_remote=np.array([False]),
        has_one_hop=np.zeros((num_nodes + 63) // 64, np.int64),
        first_stored=num_nodes - num_stored,
        one_hop=one_hop,
        two_hop=two_hop,
        two_hop_owner=np.full(num_stored, -1, np.int32),
        first_hub=first_hub,
        one_hop_hubs=one_hop_hubs,
        two_hop_hubs=two_hop_hubs,
    )


def _index_hubs(indptr: Array, indices: Array, limit: int) -> tuple[int, Array, Array]:
    """Choose up to `limit` hubs, and return `first_hub`, `one_hop_hubs` and `two_hop_hubs`."""
    num_nodes = len(indptr) - 1
    affordable = 64 * (_MIN_TABLE_WORDS // num_nodes + 1)
    candidates = int(np.count_nonzero(np.diff(indptr) >= _MIN_HUB_DEGREE)) if limit else 0
    num_hubs = min(candidates, _MAX_HUBS, affordable, limit)
    one_hop, two_hop = (np.zeros((num_nodes, (num_hubs + 63) // 64), np.int64) for _ in range(2))
    if num_hubs:
        _mark_hubs(indptr, indices, num_nodes - num_hubs, one_hop, two_hop)
    return num_nodes - num_hubs, one_hop, two_hop


@kernel
def _mark_hubs(
    indptr: Array, indices: Array, first_hub: int, one_hop: Array, two_hop: Array
) -> None:
    """Set each node's bits for the hubs that are one hop and two hops from it."""
    for hub in range(len(one_hop) - first_hub):
        for arc in range(indptr[first_hub + hub], indptr[first_hub + hub + 1]):
            one_hop[indices[arc], hub >> 6] |= 1 << (hub & 63)
    for node in range(len(one_hop)):
        for arc in range(indptr[node], indptr[node + 1]):
            for word in range(one_hop.shape[1]):
                two_hop[node, word] |= one_hop[indices[arc], word]


@subroutine
def degree(index: HopIndex, node: Index) -> int:
    """Return the number of a node's neighbours."""
    count: int = index.indptr[node + 1] - index.indptr[node]
    return count


@subroutine
def set_owner(index: HopIndex, owner: int) -> None:
    """Clear the previous owner's column numbers and one-hop masks, and fill in those of `owner`."""
    previous, index.owner[0] = index.owner[0], owner
    for node in (previous, owner):  # With a loop, the two calls below are inlined only once.
        if node >= 0 and previous != owner:
            if node == owner:
                index.num_marked[0] = _count_columns_to_mark(index, owner)
            _mark_columns(index, node, node == owner)
            if index.max_remote_walks:
                _mark_non_empty_masks(index, node, node == owner)


@subroutine
def _count_columns_to_mark(index: HopIndex, owner: int) -> int:
    """Return how many columns come before the hubs that are cheaper to look up than to mark."""
    for column in range(degree(index, owner) - 1, -1, -1):  # The columns rise in degree.
        node = np.int64(index.indices[index.indptr[owner] + column])
        if node < index.first_hub or degree(index, node) <= index.max_marked_degree[owner]:
            return column + 1
    return 0


@subroutine
def _mark_columns(index: HopIndex, owner: int, is_set: bool) -> None:
    """Set or clear an owner's entries in `column_of` and `one_hop`."""
    for column in range(degree(index, owner)):
        node = index.indices[index.indptr[owner] + column]
        index.column_of[node] = column if is_set else -1
        if column >= index.num_marked[0]:
            continue
        bit, preserved = (1 << (column & 63), -1) if is_set else (0, 0)
        for arc in range(index.indptr[node + 1] - 1, index.indptr[node] - 1, -1):
            stored = index.indices[np.uint64(arc)] - index.first_stored
            if stored < 0:
                break
            word = index.one_hop[np.uint64(stored), column >> 6]
            index.one_hop[np.uint64(stored), column >> 6] = word & preserved | bit


@subroutine
def _mark_non_empty_masks(index: HopIndex, owner: int, is_set: bool) -> None:
    """Decide whether an owner is remote, and if it is, set or clear its bits in `has_one_hop`."""
    start, end = index.indptr[owner], index.indptr[owner] + index.num_marked[0]
    walks = 0
    for arc in range(start, end):
        walks += degree(index, index.indices[arc])
    index.is_remote[0] = walks <= index.max_remote_walks
    for arc in range(start, end if index.is_remote[0] else start):
        neighbour = index.indices[arc]
        for second_arc in range(index.indptr[neighbour], index.indptr[neighbour + 1]):
            node = index.indices[np.uint64(second_arc)]
            word = index.has_one_hop[node >> 6]
            index.has_one_hop[node >> 6] = word | 1 << (np.int64(node) & 63) if is_set else 0


@subroutine
def prefetch_next_edges(index: HopIndex, edges: Array, edge: int) -> None:
    """Start to load what the next edges will read, if the graph does not fit in the cache.

    This is a pipeline of four stages, each of which reads addresses that the stage before loaded.
    """
    if not index.max_remote_walks or edge + 3 >= len(edges):
        return
    prefetch(index.indptr, edges[edge + 3, 1])
    prefetch(index.indices, index.indptr[edges[edge + 2, 1]])
    following, current = edges[edge + 1, 1], edges[edge, 1]
    for arc in range(index.indptr[following], index.indptr[following + 1]):
        node = np.int64(index.indices[arc])
        prefetch(index.indptr, node)
        prefetch(index.column_of, node)
        stored = node - index.first_stored
        if stored >= 0:
            prefetch(index.one_hop, stored * index.one_hop.shape[1])
            prefetch(index.two_hop, stored * index.two_hop.shape[1])
            prefetch(index.two_hop_owner, stored)
    for arc in range(index.indptr[current], index.indptr[current + 1]):
        start = index.indptr[index.indices[arc]]
        prefetch(index.indices, start)
        prefetch(index.indices, start + 16)


@subroutine
def write_one_hop_mask(index: HopIndex, node: Index, masks: Array, row: Index) -> None:
    """Set `masks[row]` to the columns that are one hop from `node`."""
    stored = node - index.first_stored
    if stored >= 0:
        copy_row(masks, row, index.one_hop, stored)
    else:
        for word in range(masks.shape[1]):
            masks[row, word] = 0
        _add_adjacent_columns(index, node, masks, row)
    _add_hub_columns(index, index.one_hop_hubs, node, masks, row)


@subroutine
def write_two_hop_mask(index: HopIndex, owner: int, node: Index, masks: Array, row: Index) -> None:
    """Set `masks[row]` to the columns two hops from `node`. Bits past the last may be set too."""
    stored = node - index.first_stored
    if index.column_of[node] >= 0:  # Every column is two hops away, through the owner.
        for word in range(masks.shape[1]):
            masks[row, word] = -1
    elif stored >= 0 and index.two_hop_owner[stored] == owner:
        copy_row(masks, row, index.two_hop, stored)
    else:
        union_is_slow = index.first_stored > 0 or degree(index, node) > 2 * degree(index, owner)
        if node >= index.first_hub and union_is_slow:
            _two_hops_from_hub(index, owner, node - index.first_hub, masks, row)
        elif index.is_remote[0]:
            _two_hops_by_sparse_union(index, node, masks, row)
        else:
            _two_hops_by_union(index, node, masks, row)
        _add_hub_columns(index, index.two_hop_hubs, node, masks, row)
        if stored >= 0:
            index.two_hop_owner[stored] = owner
            for word in range(masks.shape[1]):
                index.two_hop[stored, word] = masks[row, word]


@subroutine
def _add_adjacent_columns(index: HopIndex, node: Index, masks: Array, row: Index) -> None:
    """Add to `masks[row]` the columns among a node's neighbours, by visiting each neighbour."""
    for arc in range(index.indptr[node], index.indptr[node + 1]):
        column = index.column_of[index.indices[arc]]
        if column >= 0:
            masks[row, column >> 6] |= 1 << (column & 63)


@subroutine
def _add_hub_columns(index: HopIndex, hubs: Array, node: Index, masks: Array, row: Index) -> None:
    """Add to `masks[row]` the unmarked columns whose hub has its bit set in `hubs[node]`."""
    owner = index.owner[0]
    for column in range(index.num_marked[0], degree(index, owner)):
        hub = index.indices[index.indptr[owner] + column] - index.first_hub
        masks[row, column >> 6] |= (hubs[node, hub >> 6] >> (hub & 63) & 1) << (column & 63)


@subroutine
def _two_hops_by_union(index: HopIndex, node: Index, masks: Array, row: Index) -> None:
    """Set `masks[row]` to the union of the one-hop masks of a node's neighbours."""
    start, end = index.indptr[node], np.int64(index.indptr[node + 1])
    middle = start  # The neighbours from here on have stored masks.
    while middle < end and index.indices[middle] < index.first_stored:
        middle += 1
    union_of_rows(masks, row, index.one_hop, index.indices, middle, end, index.first_stored)
    for arc in range(start, middle):
        _add_adjacent_columns(index, np.int64(index.indices[arc]), masks, np.int64(row))


@subroutine
def _two_hops_by_sparse_union(index: HopIndex, node: Index, masks: Array, row: Index) -> None:
    """Do as `_two_hops_by_union` for a remote owner, without reading the empty masks."""
    for word in range(masks.shape[1]):
        masks[row, word] = 0
    for arc in range(np.uint64(index.indptr[node]), np.uint64(index.indptr[node + 1])):
        neighbour = np.int64(index.indices[arc])
        if index.has_one_hop[np.uint64(neighbour >> 6)] >> (neighbour & 63) & 1:
            if neighbour < index.first_stored:
                _add_adjacent_columns(index, neighbour, masks, np.int64(row))
            else:
                or_row(masks, row, index.one_hop, neighbour - index.first_stored)


@subroutine
def _two_hops_from_hub(index: HopIndex, owner: int, hub: Index, masks: Array, row: Index) -> None:
    """Set `masks[row]` to a hub's two-hop mask, by looking each column up in `two_hop_hubs`."""
    start, columns = index.indptr[owner], degree(index, owner)
    for word in range(masks.shape[1]):
        bits = 0
        for bit in range(min(64, columns - 64 * word)):
            node = index.indices[np.uint64(start + 64 * word + bit)]
            bits |= (index.two_hop_hubs[node, np.uint64(hub >> 6)] >> (hub & 63) & 1) << bit
        masks[row, word] = bits
