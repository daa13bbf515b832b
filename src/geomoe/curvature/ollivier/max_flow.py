"""Maximum flow in a bipartite network whose arcs are stored as bit masks.

The *rows* have a supply and the *columns* have a demand. A row's mask has a bit for each column
that the row may send to, with no limit on the amount.

A greedy pass places most of the supply (`push_greedily`). The rest is placed by the push-relabel
method of Goldberg and Tarjan, in waves (`complete_flow`). Each wave labels the rows by their
distance from a column with demand. Then each row with supply, the farthest first, takes over flow
from rows that are one step nearer. What a row loses becomes supply that it places later in the same
wave, so no augmenting path is ever traced.
"""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, Index, lowest_bit, subroutine
from geomoe._jit.bitsets import empty_bitsets, intersection_size, intersects, or_row

UNREACHED = np.iinfo(np.int32).max  # The level of a row that cannot reach a column with demand.
OUT_OF_ARCS = -1  # Returned in place of an amount when `FlowNetwork.arcs` may be too short.

_NO_ARC = 0  # Arc 0 is never used, and ends each linked list.
_ROW, _AMOUNT, _NEXT = range(3)  # The fields of an arc.
_RECYCLED, _FRESH = range(2)  # The entries of `FlowNetwork.free_arcs`.
_NUM_BUCKETS = 48  # Rows with more choices than this share the last bucket of the sort.


class FlowNetwork(NamedTuple):
    """A flow problem, the flow found so far, and scratch space. A mask has one bit per column."""

    allowed: Array  # Per row: a mask of the columns that it may send to.
    supply: Array  # Per row: what it has yet to send.
    demand: Array  # Per column: what it can still take. Valid only where `has_demand` is set.
    has_demand: Array  # A mask of the columns that can take more.
    sends_to: Array  # Per row: a mask of the columns that it sends to at present.
    first_arc: Array  # Per column: the head of a linked list of the arcs that carry flow to it.
    arcs: Array  # Per arc: its row, its amount, and the next arc in its list.
    free_arcs: Array  # The head of the list of recycled arcs, and the first arc never used.
    level: Array  # Per row: how many rows lie between it and a column with demand.
    order: Array  # The rows, sorted by level or, in the greedy pass, by their number of choices.
    frontier: Array  # Per level: a mask of the columns that are first reached at that level.
    reached: Array  # A mask of the columns in any frontier.
    active: Array  # A list of the rows whose flow may still change.
    active_columns: Array  # A mask of the columns that active rows send to or that have demand.
    pending: Array  # A list of the rows that a sort or a search has yet to place.
    num_choices: Array  # Per pending row: how many columns with demand it may send to.
    buckets: Array  # The counts of a counting sort by `num_choices`.


def new_network(rows: int, words: int, arcs: int) -> FlowNetwork:
    """Allocate a network for up to `rows` rows, `64 * words` columns and `arcs` arcs with flow."""
    return FlowNetwork(
        allowed=empty_bitsets(rows, words),
        supply=np.empty(rows, np.int64),
        demand=np.empty(64 * words, np.int64),
        has_demand=empty_bitsets(1, words)[0],
        sends_to=empty_bitsets(rows, words),
        first_arc=np.empty(64 * words, np.uint32),
        arcs=np.empty((arcs, 3), np.int64),
        free_arcs=np.empty(2, np.int64),
        level=np.empty(rows, np.int32),
        order=np.empty(rows, np.uint32),
        frontier=empty_bitsets(rows + 1, words),
        reached=empty_bitsets(1, words)[0],
        active=np.empty(rows, np.uint32),
        active_columns=empty_bitsets(1, words)[0],
        pending=np.empty(rows, np.uint32),
        num_choices=np.empty(rows, np.uint32),
        buckets=np.empty(_NUM_BUCKETS, np.uint32),
    )


@subroutine
def clear_flow(network: FlowNetwork, rows: int, columns: int) -> None:
    """Remove all flow, for a new problem with these numbers of rows and columns."""
    network.free_arcs[_RECYCLED] = _NO_ARC
    network.free_arcs[_FRESH] = _NO_ARC + 1
    for column in range(columns):
        network.first_arc[column] = _NO_ARC
    for word in range(np.uint64(rows * network.sends_to.shape[1])):
        network.sends_to.flat[word] = 0


@subroutine
def list_senders(network: FlowNetwork, rows: int) -> int:
    """List the rows with supply in `pending` and the others in `active`, and count the former."""
    senders = 0
    for row in range(rows):
        network.pending[np.uint64(senders)] = network.active[np.uint64(row - senders)] = row
        senders += network.supply[row] > 0
    return senders


@subroutine
def push_greedily(network: FlowNetwork, senders: int, columns: int) -> int:
    """Send all the supply that fits without rerouting any flow. Call `list_senders` first.

    Returns:
        The supply that is left, or `OUT_OF_ARCS`.
    """
    if _may_run_out_of_arcs(network, senders, columns):
        return OUT_OF_ARCS
    _sort_by_choices(network, senders)
    for word in range(len(network.has_demand)):
        network.active_columns[word] = 0
    unsent = 0
    for position in range(senders):
        row = network.order[position]
        or_row(network.active_columns, 0, network.sends_to, row)
        _send_to_demand(network, row)
        unsent += network.supply[row]
    return unsent


@subroutine
def complete_flow(network: FlowNetwork, rows: int, senders: int, columns: int, unsent: int) -> int:
    """Extend the flow of `push_greedily`, which left `unsent`, to a maximum flow.

    If supply remains, the rows at level `UNREACHED` and the columns outside `reached` are then the
    source side of a minimum cut.

    Returns:
        The supply that is left, or `OUT_OF_ARCS`.
    """
    num_active, stuck = _drop_stuck_rows(network, rows, senders)
    unsent -= stuck
    while unsent:
        labelled = _label_rows(network, num_active, unsent)
        if labelled == 0:
            return stuck + unsent
        if _may_run_out_of_arcs(network, rows, columns):
            return OUT_OF_ARCS
        for position in range(labelled - 1, -1, -1):
            row = network.order[np.uint64(position)]
            if network.supply[row] > 0:
                unsent -= _push(network, row)
    # Only the stuck rows have supply, so they alone are the source side of the cut.
    for position in range(num_active):
        network.level[network.active[position]] = 0
    for word in range(len(network.reached)):
        network.reached[word] = network.active_columns[word]
    return stuck


@subroutine
def _may_run_out_of_arcs(network: FlowNetwork, rows: int, columns: int) -> bool:
    """Return whether the next wave could need more arcs than there are.

    A wave adds at most one arc for each row that it empties and each column that it fills.
    """
    needed: int = network.free_arcs[_FRESH] + rows + columns
    return needed > len(network.arcs)


@subroutine
def _sort_by_choices(network: FlowNetwork, senders: int) -> None:
    """Counting-sort the pending rows into `order`, so that rows with few choices go first."""
    for bucket in range(_NUM_BUCKETS):
        network.buckets[bucket] = 0
    last_bucket = 0
    for position in range(senders):
        row = network.pending[position]
        count = intersection_size(network.allowed, row, network.has_demand, 0)
        count = min(count, _NUM_BUCKETS - 1)
        network.num_choices[position], last_bucket = count, max(last_bucket, count)
        network.buckets[np.uint64(count)] += 1
    start = 0
    for bucket in range(last_bucket + 1):
        network.buckets[bucket], start = start, start + network.buckets[bucket]
    for position in range(senders):
        rank = network.buckets[network.num_choices[position]]
        network.order[rank] = network.pending[position]
        network.buckets[network.num_choices[position]] = rank + 1


@subroutine
def _drop_stuck_rows(network: FlowNetwork, rows: int, senders: int) -> tuple[int, int]:
    """Add the senders to `active`, except for the stuck ones, whose flow can no longer change.

    A row is stuck if it has supply, and only stuck rows send to the columns that it may send to.

    Returns:
        The number of active rows, and the total supply of the stuck rows.
    """
    num_active, stuck = rows - senders, 0
    for position in range(num_active):
        or_row(network.active_columns, 0, network.sends_to, network.active[position])
    for position in range(senders):
        row = network.order[position]
        if network.supply[row] and not intersects(network.allowed, row, network.active_columns, 0):
            network.level[row] = UNREACHED
            stuck += network.supply[row]
        else:
            or_row(network.active_columns, 0, network.sends_to, row)
            network.active[np.uint64(num_active)] = row
            num_active += 1
    or_row(network.active_columns, 0, network.has_demand, 0)
    return num_active, stuck


@subroutine
def _label_rows(network: FlowNetwork, num_active: int, unsent: int) -> int:
    """Set `level`, `order` and `frontier` by breadth-first search from the columns with demand.

    The search stops once the rows that it has reached hold all of the `unsent` supply.

    Returns:
        The number of rows reached, or 0 if none of them has supply.
    """
    words = network.allowed.shape[1]
    for word in range(words):
        network.frontier[0, word] = network.reached[word] = network.has_demand[word]
    for position in range(num_active):
        network.pending[position] = row = network.active[position]
        network.level[row] = UNREACHED
    labelled = supply_reached = 0
    for level in range(num_active):
        start, unlabelled = labelled, 0
        # Each row is written to both lists, and only the lengths depend on whether it is reached.
        # A branch here would be mispredicted half of the time.
        for position in range(num_active - start):
            row = network.pending[position]
            network.order[np.uint64(labelled)] = network.pending[np.uint64(unlabelled)] = row
            is_reached = intersects(network.allowed, row, network.frontier, level)
            labelled, unlabelled = labelled + is_reached, unlabelled + 1 - is_reached
        for word in range(words):
            network.frontier[level + 1, word] = 0
        for position in range(np.uint64(start), np.uint64(labelled)):
            row = network.order[position]
            network.level[row] = level
            supply_reached += network.supply[row]
            or_row(network.frontier, level + 1, network.sends_to, row)
        if labelled == start or supply_reached == unsent:
            break
        for word in range(words):
            columns = network.frontier[level + 1, word]
            network.frontier[level + 1, word] = columns & ~network.reached[word]
            network.reached[word] |= columns
    return labelled if supply_reached else 0


@subroutine
def _push(network: FlowNetwork, row: int) -> int:
    """Push a row's supply one level nearer to the demand, and return how much demand that met."""
    level, supply = network.level[row], network.supply[row]
    if level == 0:
        _send_to_demand(network, row)
        sent: int = supply - network.supply[row]
        return sent
    for word in range(network.allowed.shape[1]):
        choices = network.allowed[row, word] & network.frontier[level, word]
        while choices:
            column = 64 * word + lowest_bit(choices)
            choices &= choices - 1
            amount = _evict_nearer_rows(network, row, column)
            if amount:
                _send(network, row, column, amount)
                if network.supply[row] == 0:
                    return 0
    return 0


@subroutine
def _send_to_demand(network: FlowNetwork, row: int) -> None:
    """Send as much of a row's supply as possible to columns with demand.

    Most flow moves here, so this keeps its state in local variables and does not call `_send`.
    """
    supply, fresh_arc = network.supply[row], network.free_arcs[_FRESH]
    for word in range(np.uint64(network.allowed.shape[1])):
        choices = network.allowed[row, word] & network.has_demand[word]
        old_columns = network.sends_to[row, word]
        served = bit = unmet = 0
        while (choices != 0) & (supply != 0):
            bit, column = choices & -choices, np.uint64(64 * np.int64(word) + lowest_bit(choices))
            amount = min(supply, network.demand[column])
            network.demand[column] = unmet = network.demand[column] - amount
            supply, choices, served = supply - amount, choices ^ bit, served | bit
            if old_columns & bit:
                _add_to_arc(network, row, column, amount)
            else:
                _link_arc(network, np.uint32(fresh_arc), row, column, amount)
                fresh_arc += 1
        # Of the columns just served, only the last can still have demand.
        network.has_demand[word] &= ~served | (bit if unmet else 0)
        network.sends_to[row, word] = old_columns | served
    network.supply[row], network.free_arcs[_FRESH] = supply, fresh_arc


@subroutine
def _evict_nearer_rows(network: FlowNetwork, row: int, column: int) -> int:
    """Make space in a column for a row's supply, and return the amount freed.

    Rows of a lower level get their flow to that column back as supply.
    """
    freed, previous, arc = 0, np.uint32(_NO_ARC), network.first_arc[column]
    while arc != _NO_ARC and freed < network.supply[row]:
        sender, following = np.uint32(network.arcs[arc, _ROW]), np.uint32(network.arcs[arc, _NEXT])
        if network.level[sender] < network.level[row]:
            amount = min(network.supply[row] - freed, network.arcs[arc, _AMOUNT])
            freed += amount
            network.supply[sender] += amount
            network.arcs[arc, _AMOUNT] -= amount
        if network.arcs[arc, _AMOUNT] > 0:
            previous = arc
        else:  # The arc is empty, so it is unlinked and recycled.
            network.sends_to[sender, column >> 6] &= ~(1 << (column & 63))
            if previous == _NO_ARC:
                network.first_arc[column] = following
            else:
                network.arcs[previous, _NEXT] = following
            network.arcs[arc, _NEXT] = network.free_arcs[_RECYCLED]
            network.free_arcs[_RECYCLED] = arc
        arc = following
    return freed


@subroutine
def _send(network: FlowNetwork, row: int, column: int, amount: int) -> None:
    """Move `amount` of a row's supply to a column, on a new arc if the two have none."""
    network.supply[row] -= amount
    word, bit = np.uint64(column >> 6), 1 << (column & 63)
    if network.sends_to[row, word] & bit:
        _add_to_arc(network, row, np.uint64(column), amount)
        return
    arc = np.uint32(network.free_arcs[_RECYCLED])
    if arc != _NO_ARC:
        network.free_arcs[_RECYCLED] = network.arcs[arc, _NEXT]
    else:
        arc = np.uint32(network.free_arcs[_FRESH])
        network.free_arcs[_FRESH] += 1
    _link_arc(network, arc, row, np.uint64(column), amount)
    network.sends_to[row, word] |= bit


@subroutine
def _add_to_arc(network: FlowNetwork, row: int, column: Index, amount: int) -> None:
    """Add flow to the arc from a row to a column, which must exist."""
    arc = network.first_arc[column]
    while network.arcs[arc, _ROW] != row:
        arc = np.uint32(network.arcs[arc, _NEXT])
    network.arcs[arc, _AMOUNT] += amount


@subroutine
def _link_arc(network: FlowNetwork, arc: Index, row: int, column: Index, amount: int) -> None:
    """Fill in an unused arc, and put it at the head of its column's list."""
    network.arcs[arc, _ROW] = row
    network.arcs[arc, _AMOUNT] = amount
    network.arcs[arc, _NEXT] = network.first_arc[column]
    network.first_arc[column] = arc
