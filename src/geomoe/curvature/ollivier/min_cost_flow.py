"""Maximum flow from rows to columns, where bit masks say which pairs are allowed.

A greedy pass places most of the supply, and push-relabel in waves the rest. Each wave labels the
rows by their distance from a column with room, then lets every row with supply take columns from
rows one step nearer, farthest first. What a row loses becomes supply that it places later in the
same wave, so no path is ever traced.
"""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, Index, lowest_bit, subroutine
from geomoe.curvature.ollivier.masks import new_masks, overlap, shared_bits, unite

UNREACHED = np.iinfo(np.int32).max
_NONE = 0  # Arc 0 ends each list.
_ROW, _AMOUNT, _NEXT = 0, 1, 2
_RECYCLED, _FRESH = 0, 1
_BUCKETS = 48


class FlowNetwork(NamedTuple):
    """A flow problem and its solution so far. Masks have one bit per column."""

    allowed: Array  # (rows, words): the columns that each row may send to.
    supply: Array  # Per row: what it has yet to send.
    room: Array  # Per column in `has_room`: what it can still take.
    has_room: Array  # (words,)
    held: Array  # (rows, words): the columns that each row sends to now.
    first_arc: Array  # Per column: the head of a list of the arcs that feed it.
    arcs: Array  # (capacity, 3): row, amount, next arc.
    spare_arcs: Array  # The head of the list of recycled arcs, and the first arc never used.
    level: Array  # Per row: how many rows lie between it and a column with room.
    by_level: Array  # The rows, nearest first.
    frontier: Array  # (rows + 1, words): the columns first reached at each level.
    reached: Array  # (words,): the union of the frontiers.
    live: Array  # The rows whose flow may still change.
    live_columns: Array  # (words,): the columns that those hold, and those with room.
    waiting: Array  # The rows that a sort or a search has yet to place.
    choices: Array  # Per waiting row: how many columns with room it may send to.
    buckets: Array  # For sorting by that.


def new_network(rows: int, words: int, arcs: int) -> FlowNetwork:
    return FlowNetwork(
        allowed=new_masks(rows, words),
        supply=np.empty(rows, np.int64),
        room=np.empty(64 * words, np.int64),
        has_room=new_masks(1, words)[0],
        held=new_masks(rows, words),
        first_arc=np.empty(64 * words, np.uint32),
        arcs=np.empty((arcs, 3), np.int64),
        spare_arcs=np.empty(2, np.int64),
        level=np.empty(rows, np.int32),
        by_level=np.empty(rows, np.uint32),
        frontier=new_masks(rows + 1, words),
        reached=new_masks(1, words)[0],
        live=np.empty(rows, np.uint32),
        live_columns=new_masks(1, words)[0],
        waiting=np.empty(rows, np.uint32),
        choices=np.empty(rows, np.uint32),
        buckets=np.empty(_BUCKETS, np.uint32),
    )


@subroutine
def clear_flow(net: FlowNetwork, rows: int, columns: int) -> None:
    net.spare_arcs[_RECYCLED] = _NONE
    net.spare_arcs[_FRESH] = _NONE + 1
    for column in range(columns):
        net.first_arc[column] = _NONE
    for word in range(np.uint64(rows * net.held.shape[1])):  # One run through all of the rows.
        net.held.flat[word] = 0


@subroutine
def _add_to_arc(net: FlowNetwork, row: int, column: Index, amount: int) -> None:
    arc = net.first_arc[column]
    while net.arcs[arc, _ROW] != row:
        arc = np.uint32(net.arcs[arc, _NEXT])
    net.arcs[arc, _AMOUNT] += amount


@subroutine
def _link_arc(net: FlowNetwork, arc: Index, row: int, column: Index, amount: int) -> None:
    net.arcs[arc, _ROW] = row
    net.arcs[arc, _AMOUNT] = amount
    net.arcs[arc, _NEXT] = net.first_arc[column]
    net.first_arc[column] = arc


@subroutine
def _send(net: FlowNetwork, row: int, column: int, amount: int) -> None:
    net.supply[row] -= amount
    word, bit = np.uint64(column >> 6), 1 << (column & 63)
    if net.held[row, word] & bit:
        _add_to_arc(net, row, np.uint64(column), amount)
        return
    arc = np.uint32(net.spare_arcs[_RECYCLED])
    if arc != _NONE:
        net.spare_arcs[_RECYCLED] = net.arcs[arc, _NEXT]
    else:
        arc = np.uint32(net.spare_arcs[_FRESH])
        net.spare_arcs[_FRESH] += 1
    _link_arc(net, arc, row, np.uint64(column), amount)
    net.held[row, word] |= bit


@subroutine
def _fill(net: FlowNetwork, row: int) -> None:
    """Sends a row's supply to columns with room. Most flow moves here, so it works in registers."""
    supply, fresh = net.supply[row], net.spare_arcs[_FRESH]
    for word in range(np.uint64(net.allowed.shape[1])):
        choices, held = net.allowed[row, word] & net.has_room[word], net.held[row, word]
        taken = bit = left = 0
        while (choices != 0) & (supply != 0):
            bit, column = choices & -choices, np.uint64(64 * np.int64(word) + lowest_bit(choices))
            amount = min(supply, net.room[column])
            net.room[column] = left = net.room[column] - amount
            supply, choices, taken = supply - amount, choices ^ bit, taken | bit
            if held & bit:
                _add_to_arc(net, row, column, amount)
            else:
                _link_arc(net, np.uint32(fresh), row, column, amount)
                fresh += 1
        net.has_room[word] &= ~taken | (bit if left else 0)  # Only the last may have room still.
        net.held[row, word] = held | taken
    net.supply[row], net.spare_arcs[_FRESH] = supply, fresh


@subroutine
def _evict_nearer_rows(net: FlowNetwork, row: int, column: int) -> int:
    """Frees up to the row's supply in a column, by giving flow back to rows of a lower level."""
    freed, previous, arc = 0, np.uint32(_NONE), net.first_arc[column]
    while arc != _NONE and freed < net.supply[row]:
        holder, following = np.uint32(net.arcs[arc, _ROW]), np.uint32(net.arcs[arc, _NEXT])
        if net.level[holder] < net.level[row]:
            amount = min(net.supply[row] - freed, net.arcs[arc, _AMOUNT])
            freed += amount
            net.supply[holder] += amount
            net.arcs[arc, _AMOUNT] -= amount
        if net.arcs[arc, _AMOUNT] > 0:
            previous = arc
        else:
            net.held[holder, column >> 6] &= ~(1 << (column & 63))
            if previous == _NONE:
                net.first_arc[column] = following
            else:
                net.arcs[previous, _NEXT] = following
            net.arcs[arc, _NEXT] = net.spare_arcs[_RECYCLED]
            net.spare_arcs[_RECYCLED] = arc
        arc = following
    return freed


@subroutine
def _push(net: FlowNetwork, row: int) -> int:
    """Places as much of a row's supply as its level allows. Returns how much of it found room."""
    level, supply = net.level[row], net.supply[row]
    if level == 0:
        _fill(net, row)
        placed: int = supply - net.supply[row]
        return placed
    for word in range(net.allowed.shape[1]):
        choices = net.allowed[row, word] & net.frontier[level, word]
        while choices:
            column = 64 * word + lowest_bit(choices)
            choices &= choices - 1
            amount = _evict_nearer_rows(net, row, column)
            if amount:
                _send(net, row, column, amount)
                if net.supply[row] == 0:
                    return 0
    return 0


@subroutine
def _label_rows(net: FlowNetwork, live: int, left: int) -> int:
    """Searches backward from the columns with room, until it has met all the supply that is left.

    Returns how many rows it reached, or 0 if none of them has supply.
    """
    words = net.allowed.shape[1]
    for word in range(words):
        net.frontier[0, word] = net.reached[word] = net.has_room[word]
    for place in range(live):
        net.waiting[place] = row = net.live[place]
        net.level[row] = UNREACHED
    labelled = met = 0
    for level in range(live):
        start, kept = labelled, 0
        # A row goes on both lists, and only the counts depend on it: a branch would be a coin toss.
        for place in range(live - start):
            row = net.waiting[place]
            net.by_level[np.uint64(labelled)] = net.waiting[np.uint64(kept)] = row
            is_reached = overlap(net.allowed, row, net.frontier, level)
            labelled, kept = labelled + is_reached, kept + 1 - is_reached
        for word in range(words):
            net.frontier[level + 1, word] = 0
        for place in range(np.uint64(start), np.uint64(labelled)):
            row = net.by_level[place]
            net.level[row] = level
            met += net.supply[row]
            unite(net.frontier, level + 1, net.held, row)
        if labelled == start or met == left:
            break
        for word in range(words):
            held = net.frontier[level + 1, word]
            net.frontier[level + 1, word] = held & ~net.reached[word]
            net.reached[word] |= held
    return labelled if met else 0


@subroutine
def list_senders(net: FlowNetwork, rows: int) -> int:
    """Puts the rows with supply in ``waiting`` and the others in ``live``. Counts the first."""
    senders = 0
    for row in range(rows):
        net.waiting[np.uint64(senders)] = net.live[np.uint64(row - senders)] = row
        senders += net.supply[row] > 0
    return senders


@subroutine
def _order_by_choices(net: FlowNetwork, senders: int) -> None:
    """A counting sort into ``by_level`` that puts rows with few choices first."""
    for bucket in range(_BUCKETS):
        net.buckets[bucket] = 0
    most = 0
    for place in range(senders):
        row = net.waiting[place]
        choices = min(shared_bits(net.allowed, row, net.has_room, 0), _BUCKETS - 1)
        net.choices[place], most = choices, max(most, choices)
        net.buckets[np.uint64(choices)] += 1
    before = 0
    for bucket in range(most + 1):
        net.buckets[bucket], before = before, before + net.buckets[bucket]
    for place in range(senders):
        rank = net.buckets[net.choices[place]]
        net.by_level[rank], net.buckets[net.choices[place]] = net.waiting[place], rank + 1


@subroutine
def _may_run_out(net: FlowNetwork, rows: int, columns: int) -> bool:
    """A wave adds at most one arc for each row that it empties and each column that it fills."""
    most: int = net.spare_arcs[_FRESH] + rows + columns
    return most > len(net.arcs)


@subroutine
def fill_greedily(net: FlowNetwork, senders: int, columns: int) -> int:
    """Sends what needs no room made. Returns the supply left, or -1 if arcs may run out."""
    if _may_run_out(net, senders, columns):
        return -1
    _order_by_choices(net, senders)
    for word in range(len(net.has_room)):
        net.live_columns[word] = 0
    left = 0
    for place in range(senders):
        row = net.by_level[place]
        unite(net.live_columns, 0, net.held, row)
        _fill(net, row)
        left += net.supply[row]
    return left


@subroutine
def _drop_stuck_rows(net: FlowNetwork, rows: int, senders: int) -> tuple[int, int]:
    """Adds the senders that are not stuck to ``live``. Returns its length and the stuck supply.

    A row is stuck if it has supply, and only stuck rows hold the columns that it may send to.
    """
    live, stuck = rows - senders, 0
    for place in range(live):
        unite(net.live_columns, 0, net.held, net.live[place])
    for place in range(senders):
        row = net.by_level[place]
        if net.supply[row] and not overlap(net.allowed, row, net.live_columns, 0):
            net.level[row] = UNREACHED
            stuck += net.supply[row]
        else:
            unite(net.live_columns, 0, net.held, row)
            net.live[np.uint64(live)] = row
            live += 1
    unite(net.live_columns, 0, net.has_room, 0)
    return live, stuck


@subroutine
def finish_flow(net: FlowNetwork, rows: int, senders: int, columns: int, left: int) -> int:
    """Extends the greedy flow to a maximum. Returns the supply left, or -1 if arcs may run out.

    ``level`` and ``reached`` then describe a minimum cut.
    """
    live, stuck = _drop_stuck_rows(net, rows, senders)
    left -= stuck
    while left:
        labelled = _label_rows(net, live, left)
        if labelled == 0:
            return stuck + left
        if _may_run_out(net, rows, columns):
            return -1
        for place in range(labelled - 1, -1, -1):
            row = net.by_level[np.uint64(place)]
            if net.supply[row] > 0:
                left -= _push(net, row)
    for place in range(live):  # Only stuck rows have supply, so they are one side of the cut.
        net.level[net.live[place]] = 0
    for word in range(len(net.reached)):
        net.reached[word] = net.live_columns[word]
    return stuck
