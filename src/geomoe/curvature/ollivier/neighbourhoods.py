"""Hop distances between the neighbourhoods of an edge's ends, as bit masks.

Nodes are renumbered by rising degree, and each edge belongs to its later end, the *owner*. The
owner's neighbours are *columns*, one bit each; the other end's neighbours are *rows*. A node's
*near* mask marks the columns one hop from it, and its *far* mask those that two hops reach. Both
depend on the owner alone, so they are shared by all of its edges.

For a few edges of a large graph that preparation would cost the most. They are solved *in place*:
nodes keep their numbers, and every mask is made on demand.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, Index, kernel, prefetch, subroutine
from geomoe._util.chunks import chunk_slices, concatenate_chunks
from geomoe.curvature.ollivier.masks import copy, gather, new_masks, unite
from geomoe.curvature.ollivier.masses import Steps
from geomoe.curvature.workers import Work, Workers
from geomoe.graph import Graph, adjacency, heavier_first

# Words in each mask table. A large graph gets two per edge, which holds the mask of every node
# that has more neighbours than a mask has words.
_LEAST_TABLE_WORDS, _MOST_TABLE_WORDS = 1 << 22, 1 << 25
_MOST_HUBS, _LEAST_HUB_DEGREE = 1024, 128
# Marking a column visits all of its neighbours, which an owner with few rows never earns back. So
# a hub with more neighbours than this for each of those rows is looked up instead, row by row.
_MOST_MARKS_PER_ROW = 1
# An owner is *remote* if its two-hop walks number under this share of the nodes. Most near masks
# are then empty, and a bit per node, which stays in the cache, spares reading them.
_REMOTE_SHARE = 0.25
_LEAST_NODES_OUT_OF_CACHE = 1 << 15


class Masses(NamedTuple):
    """As in ``Steps``, for the renumbered nodes."""

    per_arc: Array
    totals: Array


class Neighbourhoods(NamedTuple):
    """One thread's view of the graph around the current owner."""

    indptr: Array
    indices: Array
    masses: Masses | None  # None if mass is spread evenly.
    owner: Array  # One element; -1 before the first.
    most_marks: Array  # Per owner: the highest degree of a hub that is worth marking as a column.
    marked: Array  # One element: how many columns `near` holds. The later ones are hubs.
    most_remote_walks: int  # 0 in a graph that fits the cache.
    is_remote: Array  # One element.
    two_away: Array  # For a remote owner, a bit per node: whether its near mask has any bit.
    column_of: Array  # Per node: its column, or -1.
    first_stored: int  # Masks of earlier nodes, which have few neighbours, are made on demand.
    near: Array  # (stored nodes, words)
    far: Array  # (stored nodes, words)
    far_owner: Array  # Per stored node: the owner for which `far` was filled.
    first_hub: int  # For later nodes, looking each column up beats visiting their neighbours.
    hubs_adjacent: Array  # (nodes, words): a bit for each hub that one hop reaches.
    hubs_two_away: Array  # (nodes, words): a bit for each hub that two hops reach.


# Solves edges (owner, other) whose masks have equally many words, writing to the third argument.
Solver = Callable[[Neighbourhoods, Array, Array, Array], None]


def solve_by_owner(
    graph: Graph,
    pairs: Array,
    workers: Workers,
    solver: Solver,
    cost: Callable[..., Array],
    steps: Steps | None = None,
    in_place: bool = False,
) -> Array:
    """Hands the edges to ``solver``, grouped by owner. ``cost`` estimates work from two degrees."""
    masses = Masses(steps.masses, steps.totals) if steps else None
    indptr, indices, rank = graph.indptr, graph.indices, None
    if not in_place:
        by_rank, rank = np.argsort(graph.degrees, kind="stable"), np.empty_like(graph.degrees)
        rank[by_rank] = np.arange(graph.num_nodes)
        if masses:
            arcs = np.argsort(np.repeat(rank, graph.degrees) << 32 | rank[indices])
            masses = Masses(masses.per_arc[arcs], masses.totals[by_rank])
        indptr, indices = adjacency(graph.edges, graph.num_nodes, rank)
    hubs = _index_hubs(indptr, indices, 0 if in_place else len(pairs))
    most_words = min(max(_LEAST_TABLE_WORDS, len(indices)), _MOST_TABLE_WORDS) * (not in_place)

    def solve(some: Array) -> Array:
        owned = heavier_first(graph, some)
        degrees, owned = graph.degrees[owned], owned if rank is None else rank[owned]
        words = (degrees[:, 0] + bool(steps) + 63) // 64  # With weights, the owner is a column too.
        table_words = min(most_words, graph.num_nodes * int(words[0]))
        most_marks = np.bincount(owned[:, 0], _MOST_MARKS_PER_ROW * degrees[:, 1])
        solved = np.empty(len(some))

        def new_worker() -> Work:
            tables = new_masks(2, table_words)

            @lru_cache(1)  # A new width takes over the tables.
            def around(width: int) -> Neighbourhoods:
                return _unvisited(indptr, indices, masses, most_marks, hubs, tables, width)

            def work(span: slice, signal: Array) -> None:
                solver(around(int(words[span.start])), owned[span], solved[span], signal)

            return work

        width_changes = (np.flatnonzero(np.diff(words)) + 1).tolist()
        workers.run(workers.spans(cost(*degrees.T), width_changes), new_worker)
        return solved

    # Hubs go first, so that no thread is left with one at the end.
    order = concatenate_chunks(
        lambda some: -np.maximum(*(graph.degrees[some] << 32 | some).T), pairs
    ).argsort()
    values = np.empty(len(pairs))
    for portion in chunk_slices(len(pairs)):
        values[order[portion]] = solve(pairs.take(order[portion], axis=0))
    return values


def _unvisited(
    indptr: Array,
    indices: Array,
    masses: Masses | None,
    most_marks: Array,
    hubs: tuple[int, Array, Array],
    tables: Array,
    width: int,
) -> Neighbourhoods:
    """For owners whose masks have ``width`` words, on a thread's own two ``tables``."""
    nodes = len(indptr) - 1
    stored = min(nodes, tables.shape[1] // width)
    near, far = (table[: stored * width].reshape(stored, width) for table in tables)
    near[:] = 0
    return Neighbourhoods(
        indptr,
        indices,
        masses,
        owner=np.array([-1]),
        most_marks=most_marks,
        marked=np.array([0]),
        is_remote=np.array([False]),
        two_away=np.zeros((nodes + 63) // 64, np.int64),
        most_remote_walks=int(_REMOTE_SHARE * nodes) if nodes >= _LEAST_NODES_OUT_OF_CACHE else 0,
        column_of=np.full(nodes, -1, np.int32),
        first_stored=nodes - stored,
        near=near,
        far=far,
        far_owner=np.full(stored, -1, np.int32),
        first_hub=hubs[0],
        hubs_adjacent=hubs[1],
        hubs_two_away=hubs[2],
    )


def _index_hubs(indptr: Array, indices: Array, edges: int) -> tuple[int, Array, Array]:
    nodes = len(indptr) - 1
    affordable = 64 * (_LEAST_TABLE_WORDS // nodes + 1)
    hubs = edges and int(np.count_nonzero(np.diff(indptr) >= _LEAST_HUB_DEGREE))
    hubs = min(hubs, _MOST_HUBS, affordable, edges)
    adjacent, two_away = (np.zeros((nodes, (hubs + 63) // 64), np.int64) for _ in range(2))
    if hubs:
        _mark_hubs(indptr, indices, nodes - hubs, adjacent, two_away)
    return nodes - hubs, adjacent, two_away


@kernel
def _mark_hubs(
    indptr: Array, indices: Array, first_hub: int, adjacent: Array, two_away: Array
) -> None:
    for hub in range(len(adjacent) - first_hub):
        for slot in range(indptr[first_hub + hub], indptr[first_hub + hub + 1]):
            adjacent[indices[slot], hub >> 6] |= 1 << (hub & 63)
    for node in range(len(adjacent)):
        for slot in range(indptr[node], indptr[node + 1]):
            for word in range(adjacent.shape[1]):
                two_away[node, word] |= adjacent[indices[slot], word]


@subroutine
def degree(around: Neighbourhoods, node: Index) -> int:
    count: int = around.indptr[node + 1] - around.indptr[node]
    return count


@subroutine
def visit_owner(around: Neighbourhoods, owner: int) -> None:
    """Wipes the last owner's column numbers and near masks, and fills in this one's."""
    last, around.owner[0] = around.owner[0], owner
    for centre in (last, owner):
        if centre >= 0 and last != owner:
            if centre == owner:
                around.marked[0] = _columns_worth_marking(around, owner)
            _mark_columns(around, centre, centre == owner)
            if around.most_remote_walks:
                _mark_two_away(around, centre, centre == owner)


@subroutine
def _columns_worth_marking(around: Neighbourhoods, owner: int) -> int:
    for column in range(degree(around, owner) - 1, -1, -1):  # Degrees fall on the way.
        node = np.int64(around.indices[around.indptr[owner] + column])
        if node < around.first_hub or degree(around, node) <= around.most_marks[owner]:
            return column + 1
    return 0


@subroutine
def _mark_two_away(around: Neighbourhoods, owner: int, entering: bool) -> None:
    start, end = around.indptr[owner], around.indptr[owner] + around.marked[0]
    walks = 0
    for slot in range(start, end):
        walks += degree(around, around.indices[slot])
    around.is_remote[0] = walks <= around.most_remote_walks
    for slot in range(start, end if around.is_remote[0] else start):
        column = around.indices[slot]
        for onward in range(around.indptr[column], around.indptr[column + 1]):
            node = around.indices[np.uint64(onward)]
            word = around.two_away[node >> 6]
            around.two_away[node >> 6] = word | 1 << (np.int64(node) & 63) if entering else 0


@subroutine
def load_ahead(around: Neighbourhoods, owned: Array, edge: int) -> None:
    """Fetches what the next edges will read. Each stage finds its addresses in the one before."""
    if not around.most_remote_walks or edge + 3 >= len(owned):
        return
    prefetch(around.indptr, owned[edge + 3, 1])
    prefetch(around.indices, around.indptr[owned[edge + 2, 1]])
    following, current = owned[edge + 1, 1], owned[edge, 1]
    for slot in range(around.indptr[following], around.indptr[following + 1]):
        node = np.int64(around.indices[slot])
        prefetch(around.indptr, node)
        prefetch(around.column_of, node)
        stored = node - around.first_stored
        if stored >= 0:
            prefetch(around.near, stored * around.near.shape[1])
            prefetch(around.far, stored * around.far.shape[1])
            prefetch(around.far_owner, stored)
    for slot in range(around.indptr[current], around.indptr[current + 1]):
        start = around.indptr[around.indices[slot]]
        prefetch(around.indices, start)
        prefetch(around.indices, start + 16)


@subroutine
def _mark_columns(around: Neighbourhoods, owner: int, entering: bool) -> None:
    for column in range(degree(around, owner)):
        node = around.indices[around.indptr[owner] + column]
        around.column_of[node] = column if entering else -1
        if column >= around.marked[0]:
            continue
        bit, kept = (1 << (column & 63), -1) if entering else (0, 0)
        for slot in range(around.indptr[node + 1] - 1, around.indptr[node] - 1, -1):
            stored = around.indices[np.uint64(slot)] - around.first_stored
            if stored < 0:
                break
            word = around.near[np.uint64(stored), column >> 6]
            around.near[np.uint64(stored), column >> 6] = word & kept | bit


@subroutine
def _mark_adjacent_columns(around: Neighbourhoods, node: Index, masks: Array, row: Index) -> None:
    for slot in range(around.indptr[node], around.indptr[node + 1]):
        column = around.column_of[around.indices[slot]]
        if column >= 0:
            masks[row, column >> 6] |= 1 << (column & 63)


@subroutine
def _add_unmarked_columns(
    around: Neighbourhoods, hubs: Array, node: Index, masks: Array, row: Index
) -> None:
    """Adds the columns that ``near`` leaves out, from a table with a bit for each hub."""
    owner = around.owner[0]
    for column in range(around.marked[0], degree(around, owner)):
        hub = around.indices[around.indptr[owner] + column] - around.first_hub
        masks[row, column >> 6] |= (hubs[node, hub >> 6] >> (hub & 63) & 1) << (column & 63)


@subroutine
def write_near(around: Neighbourhoods, node: Index, masks: Array, row: Index) -> None:
    """Sets ``masks[row]`` to the columns one hop from ``node``."""
    stored = node - around.first_stored
    if stored >= 0:
        copy(masks, row, around.near, stored)
    else:
        for word in range(masks.shape[1]):
            masks[row, word] = 0
        _mark_adjacent_columns(around, node, masks, row)
    _add_unmarked_columns(around, around.hubs_adjacent, node, masks, row)


@subroutine
def _unite_near_masks(around: Neighbourhoods, node: Index, masks: Array, row: Index) -> None:
    start, end = around.indptr[node], np.int64(around.indptr[node + 1])
    middle = start
    while middle < end and around.indices[middle] < around.first_stored:
        middle += 1
    gather(masks, row, around.near, around.indices, middle, end, around.first_stored)
    for slot in range(start, middle):
        _mark_adjacent_columns(around, np.int64(around.indices[slot]), masks, np.int64(row))


@subroutine
def _unite_few_near_masks(around: Neighbourhoods, node: Index, masks: Array, row: Index) -> None:
    for word in range(masks.shape[1]):
        masks[row, word] = 0
    for slot in range(np.uint64(around.indptr[node]), np.uint64(around.indptr[node + 1])):
        step = np.int64(around.indices[slot])
        if around.two_away[np.uint64(step >> 6)] >> (step & 63) & 1:
            if step < around.first_stored:
                _mark_adjacent_columns(around, step, masks, np.int64(row))
            else:
                unite(masks, row, around.near, step - around.first_stored)


@subroutine
def _look_up_hub(around: Neighbourhoods, owner: int, hub: Index, masks: Array, row: Index) -> None:
    start, columns = around.indptr[owner], degree(around, owner)
    for word in range(masks.shape[1]):
        found = 0
        for bit in range(min(64, columns - 64 * word)):
            node = around.indices[np.uint64(start + 64 * word + bit)]
            found |= (around.hubs_two_away[node, np.uint64(hub >> 6)] >> (hub & 63) & 1) << bit
        masks[row, word] = found


@subroutine
def write_far(around: Neighbourhoods, owner: int, node: Index, masks: Array, row: Index) -> None:
    """Sets ``masks[row]`` to the columns two hops from ``node``. Spare bits may be set too."""
    stored = node - around.first_stored
    if around.column_of[node] >= 0:  # Every column is two hops away, through the owner.
        for word in range(masks.shape[1]):
            masks[row, word] = -1
    elif stored >= 0 and around.far_owner[stored] == owner:
        copy(masks, row, around.far, stored)
    else:
        is_long = around.first_stored > 0 or degree(around, node) > 2 * degree(around, owner)
        if node >= around.first_hub and is_long:  # Else uniting stored masks is quicker.
            _look_up_hub(around, owner, node - around.first_hub, masks, row)
        elif around.is_remote[0]:
            _unite_few_near_masks(around, node, masks, row)
        else:
            _unite_near_masks(around, node, masks, row)
        _add_unmarked_columns(around, around.hubs_two_away, node, masks, row)
        if stored >= 0:
            around.far_owner[stored] = owner
            for word in range(masks.shape[1]):
                around.far[stored, word] = masks[row, word]
