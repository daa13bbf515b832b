"""What lies between two nodes: shared neighbours, paths of three, walks and distance.

A pair belongs to its end of higher degree, the *owner*. The owner's surroundings are marked once
for all its pairs, so that each pair costs only its lower degree. An edge between the two ends
themselves is no part of any path.
"""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, Index, kernel, subroutine
from geomoe.curvature.workers import STOP, Work, Workers
from geomoe.features.pairs.walks import RESTART, Walks
from geomoe.graph import Graph

# Paths of three through a larger hub say little, and counting them would take quadratic time.
LARGEST_HUB = 2048
_MOST_ARCS_SEARCHED = 1024

(
    SHARED,
    RESOURCE,  # Each shared neighbour counts 1 / degree.
    ADAMIC_ADAR,  # 1 / log(degree).
    WEIGHTED,  # As RESOURCE, times the two edges' weights.
    RECENT,  # Or their freshness.
    AMONG_SHARED,  # Twice the edges among the shared neighbours.
    THREE,
    THREE_RESOURCE,  # Each path counts 1 over the product of its inner degrees.
    THREE_ROOT,  # Or over the root of that.
    REACHED,  # The other end's neighbours that lie on such a path.
    RANK_FROM_OWNER,  # PageRank at the other end, over that end's degree.
    RANK_FROM_OTHER,
    RANK_OVERLAP,
    DISTANCE,  # A lower bound unless IS_FOUND; 0 between components.
    IS_FOUND,
    IS_LINKED,
) = range(MEASURES := 16)
_COUNT, _RESOURCE, _ROOT, _MASS = range(4)


class Terrain(NamedTuple):
    """A graph as the kernel reads it."""

    indptr: Array
    indices: Array
    arc_values: Array
    """Shape ``(arcs, 2)``: weight and freshness."""
    components: Array
    ends: Array
    masses: Array

    @classmethod
    def of(cls, graph: Graph, arc_values: Array, components: Array, walks: Walks) -> "Terrain":
        return cls(graph.indptr, graph.indices, arc_values, components, walks.ends, walks.masses)


class Paths(NamedTuple):
    measures: Array
    """Shape ``(pairs, MEASURES)``."""
    rarest: Array
    """Shape ``(pairs, 2)``: the shared neighbours of least degree, or -1."""


class _Scratch(NamedTuple):
    arc_from_owner: Array  # Per node, or -1.
    two_away: Array  # (nodes, 4): sums over the owner's paths of two, and its PageRank.
    seen_from: Array  # Per node, in a search: 0, or 1 + the end that reached it.
    queues: Array


def measure_paths(terrain: Terrain, owners: Array, others: Array, threads: int) -> Paths:
    nodes, order = len(terrain.components), np.argsort(owners, kind="stable")
    owners, others = owners[order], others[order]
    found = Paths(np.zeros((len(order), MEASURES), np.float32), np.full((len(order), 2), -1))

    def new_worker() -> Work:
        scratch = _Scratch(
            np.full(nodes, -1),
            np.zeros((nodes, 4), np.float32),
            np.zeros(nodes, np.int8),
            np.empty((2, _MOST_ARCS_SEARCHED + 1), np.int64),
        )
        return lambda span, signal: _measure(
            terrain, owners[span], others[span], order[span], scratch, found, signal
        )

    if len(order):
        workers = Workers(threads, lambda _: None)
        workers.run(workers.even_spans(len(order), cost=1000), new_worker)
    return found


@kernel
def _measure(
    terrain: Terrain,
    owners: Array,
    others: Array,
    rows: Array,
    scratch: _Scratch,
    found: Paths,
    signal: Array,
) -> None:
    for pair in range(len(owners)):
        if signal[STOP]:
            return
        owner, other, row = owners[pair], others[pair], rows[pair]
        if not pair or owner != owners[pair - 1]:
            _mark(terrain, scratch, owner, 1)
        _follow_edges(terrain, scratch, owner, other, found, row)
        _follow_walks(terrain, scratch, owner, other, found.measures, row)
        distance = 0
        if found.measures[row, SHARED]:
            distance = 2
        elif found.measures[row, THREE]:
            distance = 3
        elif terrain.components[owner] == terrain.components[other]:
            distance = _search(terrain, scratch, owner, other)
        found.measures[row, DISTANCE], found.measures[row, IS_FOUND] = abs(distance), distance > 0
        if pair + 1 == len(owners) or owner != owners[pair + 1]:
            _mark(terrain, scratch, owner, 0)


@subroutine
def _degree(terrain: Terrain, node: Index) -> int:
    count: int = terrain.indptr[node + 1] - terrain.indptr[node]
    return count


@subroutine
def _mark(terrain: Terrain, scratch: _Scratch, owner: int, entering: int) -> None:
    """Fills in the owner's surroundings, or with ``entering`` at 0 wipes them."""
    indptr, indices, two_away = terrain.indptr, terrain.indices, scratch.two_away
    kept = np.float32(entering)
    for arc in range(indptr[owner], indptr[owner + 1]):
        middle = np.int64(indices[arc])
        scratch.arc_from_owner[middle] = arc if entering else -1
        degree = _degree(terrain, middle)
        if degree <= LARGEST_HUB:
            share, root = np.float32(1 / degree), np.float32(1 / np.sqrt(degree))
            for onward in range(indptr[middle], indptr[middle + 1]):
                node = indices[np.uint64(onward)]
                two_away[node, _COUNT] = kept * (two_away[node, _COUNT] + np.float32(1))
                two_away[node, _RESOURCE] = kept * (two_away[node, _RESOURCE] + share)
                two_away[node, _ROOT] = kept * (two_away[node, _ROOT] + root)
    for slot in range(terrain.ends.shape[1]):
        if terrain.ends[owner, slot] >= 0:
            two_away[terrain.ends[owner, slot], _MASS] = kept * terrain.masses[owner, slot]


@subroutine
def _follow_edges(
    terrain: Terrain, scratch: _Scratch, owner: int, other: int, found: Paths, row: int
) -> None:
    measures, two_away, values = found.measures, scratch.two_away, terrain.arc_values
    measures[row, IS_LINKED] = is_linked = scratch.arc_from_owner[other] >= 0
    # If the two are linked, the marks count a path through the other end to each of its neighbours.
    own = np.float32(is_linked and _degree(terrain, other) <= LARGEST_HUB)
    own_degree = max(_degree(terrain, other), 1)
    for arc in range(terrain.indptr[other], terrain.indptr[other + 1]):
        node = np.int64(terrain.indices[arc])
        if node == owner:
            continue
        degree, paths = _degree(terrain, node), two_away[node, _COUNT] - own
        measures[row, RANK_FROM_OWNER] += two_away[node, _MASS] / (degree * own_degree)
        first = scratch.arc_from_owner[node]
        if first >= 0:
            measures[row, SHARED] += 1
            measures[row, RESOURCE] += 1 / degree
            measures[row, ADAMIC_ADAR] += 1 / np.log(max(degree, 2))
            measures[row, WEIGHTED] += values[first, 0] * values[arc, 0] / degree
            measures[row, RECENT] += values[first, 1] * values[arc, 1] / degree
            measures[row, AMONG_SHARED] += paths
            _keep_if_rare(terrain, found.rarest, row, node)
        if paths and degree <= LARGEST_HUB:
            resource = two_away[node, _RESOURCE] - own / own_degree
            root = two_away[node, _ROOT] - own / np.sqrt(own_degree)
            measures[row, THREE] += paths
            measures[row, THREE_RESOURCE] += resource / degree
            measures[row, THREE_ROOT] += root / np.sqrt(degree)
            measures[row, REACHED] += 1


@subroutine
def _keep_if_rare(terrain: Terrain, rarest: Array, row: int, node: Index) -> None:
    for slot in range(rarest.shape[1]):
        held = rarest[row, slot]
        if node >= 0 and (held < 0 or _degree(terrain, node) < _degree(terrain, held)):
            rarest[row, slot], node = node, held


@subroutine
def _follow_walks(
    terrain: Terrain, scratch: _Scratch, owner: int, other: int, measures: Array, row: int
) -> None:
    """Walks keep no neighbours, so a first step's mass is added here, from the shared ones."""
    degree = max(_degree(terrain, owner), 1)
    for slot in range(terrain.ends.shape[1]):
        node = terrain.ends[other, slot]
        if node < 0:
            break
        share = terrain.masses[other, slot] / _degree(terrain, node)
        measures[row, RANK_OVERLAP] += share * scratch.two_away[node, _MASS]
        if scratch.arc_from_owner[node] >= 0:
            measures[row, RANK_FROM_OTHER] += share / degree
    near = RESTART * (1 - RESTART) * measures[row, RESOURCE] / degree
    near /= max(_degree(terrain, other), 1)
    measures[row, RANK_FROM_OWNER] += near
    measures[row, RANK_FROM_OTHER] += near


@subroutine
def _search(terrain: Terrain, scratch: _Scratch, owner: int, other: int) -> int:
    """Breadth first from both ends. If it gives up, it returns minus a lower bound."""
    queues, seen_from = scratch.queues, scratch.seen_from
    queues[0, 0], queues[1, 0] = owner, other
    seen_from[owner], seen_from[other] = 1, 2
    # The side that goes next, and the one that waits: their levels' bounds in the queue, and arcs.
    side, start, end, arcs = 0, 0, 1, _degree(terrain, owner)
    next_start, next_end, next_arcs = 0, 1, _degree(terrain, other)
    distance, left, has_met = 1, _MOST_ARCS_SEARCHED, False
    while not has_met:
        if next_arcs < arcs:
            side, start, next_start, end, next_end = 1 - side, next_start, start, next_end, end
            arcs, next_arcs = next_arcs, arcs
        if not 0 < arcs <= left:
            break
        left, arcs, level = left - arcs, 0, end
        for place in range(start, level):
            node = queues[side, place]
            for arc in range(terrain.indptr[node], terrain.indptr[node + 1]):
                onward = np.int64(terrain.indices[arc])
                if not seen_from[onward]:
                    seen_from[onward], queues[side, end] = 1 + side, onward
                    end, arcs = end + 1, arcs + _degree(terrain, onward)
                has_met |= seen_from[onward] == 2 - side and (
                    place > 0 or onward != queues[1 - side, 0]
                )
        start, distance = level, distance + (not has_met)
    for place in range(end):
        seen_from[queues[side, place]] = 0
    for place in range(next_end):
        seen_from[queues[1 - side, place]] = 0
    return distance if has_met else -max(distance, 3)
