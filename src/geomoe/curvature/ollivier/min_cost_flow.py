"""Maximum flow from rows to columns, where bit masks say which pairs are allowed.

This is push-relabel in waves. Each wave labels the rows by their distance from a column with room,
then lets every row with supply take columns from rows one step nearer, farthest first. What a row
loses becomes supply that it places later in the same wave, so no path is ever traced.
"""

from typing import NamedTuple

import numpy as np

from geomoe._util.compiled import Array, Index, lowest_bit, popcount, subroutine
from geomoe.curvature.ollivier.masks import new_masks, overlap, unite

UNREACHED = np.iinfo(np.int32).max
_NONE = 0  # Arc 0 ends each list.
_ROW, _AMOUNT, _NEXT = 0, 1, 2
_RECYCLED, _FRESH = 0, 1


class FlowNetwork(NamedTuple):
    """A flow problem and its solution so far. Masks have one bit per column."""

    allowed: Array  # (rows, words): the columns that each row may send to.
    supply: Array  # Per row: what it has yet to send.
    room: Array  # Per column: what it can still take.
    has_room: Array  # (words,)
    held: Array  # (rows, words): the columns that each row sends to now.
    first_arc: Array  # Per column: the head of a list of the arcs that feed it.
    arcs: Array  # (capacity, 3): row, amount, next arc.
    spare_arcs: Array  # The head of the list of recycled arcs, and the first arc never used.
    level: Array  # Per row: how many rows lie between it and a column with room.
    by_level: Array  # The rows, nearest first.
    frontier: Array  # (rows + 1, words): the columns first reached at each level.
    reached: Array  # (words,): the union of the frontiers.
    buckets: Array  # For sorting rows.


def new_network(rows: int, words: int, arcs: int) -> FlowNetwork:
    return FlowNetwork(
        allowed=new_masks(rows, words),
        supply=np.empty(rows, np.int64),
        room=np.empty(64 * words, np.int64),
        has_room=np.empty(words, np.int64),
        held=new_masks(rows, words),
        first_arc=np.empty(64 * words, np.uint32),
        arcs=np.empty((arcs, 3), np.int64),
        spare_arcs=np.empty(2, np.int64),
        level=np.empty(rows, np.int32),
        by_level=np.empty(rows, np.uint32),
        frontier=new_masks(rows + 1, words),
        reached=np.empty(words, np.int64),
        buckets=np.empty(48, np.uint32),
    )


@subroutine
def clear_flow(net: FlowNetwork, rows: int, columns: int) -> None:
    net.spare_arcs[_RECYCLED] = _NONE
    net.spare_arcs[_FRESH] = _NONE + 1
    for column in range(columns):
        net.first_arc[column] = _NONE
    for row in range(rows):
        for word in range(net.held.shape[1]):
            net.held[row, word] = 0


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
def _push(net: FlowNetwork, row: int) -> None:
    """Places as much of a row's supply as its level allows."""
    level = net.level[row]
    if level == 0:
        _fill(net, row)
        return
    for word in range(net.allowed.shape[1]):
        choices = net.allowed[row, word] & net.frontier[level, word]
        while choices:
            column = 64 * word + lowest_bit(choices)
            choices &= choices - 1
            amount = _evict_nearer_rows(net, row, column)
            if amount:
                _send(net, row, column, amount)
                if net.supply[row] == 0:
                    return


@subroutine
def _label_rows(net: FlowNetwork, rows: int, left: int) -> int:
    """Searches backward from the columns with room, until it has met all the supply that is left.

    Returns how many rows it reached, or 0 if none of them has supply.
    """
    words = net.allowed.shape[1]
    for word in range(words):
        net.frontier[0, word] = net.reached[word] = net.has_room[word]
    for row in range(rows):
        net.level[row] = UNREACHED
    labelled = met = 0
    for level in range(rows):
        start = labelled
        # Every row is swapped, and only the count depends on it: a branch would be a coin toss.
        for place in range(np.uint64(start), np.uint64(rows)):
            row = net.by_level[place]
            net.by_level[place] = net.by_level[np.uint64(labelled)]
            net.by_level[np.uint64(labelled)] = row
            labelled += overlap(net.allowed, row, net.frontier, level)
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
def _order_by_choices(net: FlowNetwork, rows: int) -> None:
    """A counting sort that puts rows with few choices last, where a wave serves them first."""
    for bucket in range(len(net.buckets)):
        net.buckets[bucket] = 0
    for row in range(rows):
        choices = 0
        for word in range(net.allowed.shape[1]):
            choices += popcount(net.allowed[row, word] & net.has_room[word])
        net.level[row] = min(choices, len(net.buckets) - 1)  # Levels are idle until the first wave.
        net.buckets[net.level[row]] += 1
    for bucket in range(len(net.buckets) - 1, 0, -1):
        net.buckets[bucket - 1] += net.buckets[bucket]
    for row in range(rows):
        net.buckets[net.level[row]] -= 1
        net.by_level[net.buckets[net.level[row]]] = row
        net.level[row] = 0


@subroutine
def maximise_flow(net: FlowNetwork, rows: int, columns: int) -> int:
    """Extends the flow to a maximum. Returns the supply left, or -1 if arcs may run out.

    If any is left, ``level`` and ``reached`` describe a minimum cut.
    """
    _order_by_choices(net, rows)
    labelled = rows  # The first wave is greedy: every row is at level 0.
    while True:
        # A wave adds at most one arc for each row that it empties and each column that it fills.
        if net.spare_arcs[_FRESH] + rows + columns > len(net.arcs):
            return -1
        for place in range(labelled - 1, -1, -1):
            if net.supply[net.by_level[place]] > 0:
                _push(net, net.by_level[place])
        left: int = net.supply[0]
        for row in range(1, rows):
            left += net.supply[row]
        labelled = _label_rows(net, rows, left) if left else 0
        if labelled == 0:
            return left
