"""Shortest paths from many sources at once, each in a lane of a vector.

A node waits in a queue while any of its distances has fallen. That visits it a few times where
Dijkstra's search would once, but for all the sources together, and it finds the same numbers.
"""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe.curvature.ollivier.lanes import SOURCES, shorten
from geomoe.curvature.ollivier.shortest_paths import Roads
from geomoe.curvature.ollivier.transport import aligned_zeros
from geomoe.curvature.workers import STOP

_CLEARLY_SHORTER = 0.999  # So that leaving an arc out does not change even a distance's rounding.
_MOST_TRIED = np.uint64(256)


class Sweep(NamedTuple):
    """One thread's scratch arrays."""

    table: Array  # (nodes, SOURCES). Infinite between searches.
    radii: Array  # Per lane.
    queue: Array  # A ring, whose size is a power of two above the number of nodes.
    is_waiting: Array
    touched: Array
    is_touched: Array


def new_sweep(num_nodes: int) -> Sweep:
    table = aligned_zeros(num_nodes * SOURCES).reshape(num_nodes, SOURCES)
    table.fill(np.inf)
    queue, touched = np.empty((2, 1 << num_nodes.bit_length()), np.uint32)
    is_waiting, is_touched = np.zeros((2, num_nodes), np.uint8)
    return Sweep(table, aligned_zeros(SOURCES), queue, is_waiting, touched, is_touched)


def without_detours(roads: Roads) -> Roads:
    """Leaves out undirected edges that two others beat. In a dense graph, those can be most."""
    if 2 * roads.lengths.min() >= roads.lengths.max():
        return roads
    is_kept = np.ones(len(roads.indices), bool)
    _drop_detours(roads, np.full(len(roads.indptr) - 1, np.inf), is_kept)
    indptr = np.concatenate([[0], np.cumsum(is_kept)])[roads.indptr]
    return Roads(indptr, roads.indices[is_kept], roads.lengths[is_kept])


@kernel
def _drop_detours(roads: Roads, away: Array, is_kept: Array) -> None:
    indptr, indices, lengths = roads
    for node in range(len(away)):
        start, end = np.uint64(indptr[node]), np.uint64(indptr[node + 1])
        for arc in range(start, end):
            away[indices[arc]] = lengths[arc]
        for arc in range(start, end):
            neighbour, shortest = indices[arc], np.inf
            first = np.uint64(indptr[neighbour])
            for onward in range(first, min(np.uint64(indptr[neighbour + 1]), first + _MOST_TRIED)):
                shortest = min(shortest, away[indices[onward]] + lengths[onward])
            is_kept[arc] = shortest >= _CLEARLY_SHORTER * lengths[arc]
        for arc in range(start, end):
            away[indices[arc]] = np.inf


@kernel
def measure_distances(
    roads: Roads,
    sweep: Sweep,
    sources: Array,
    radii: Array,
    targets: Array,
    block: Array,
    start: int,
    signal: Array,
) -> None:
    """Fills ``block[target, source]`` within the radii, for groups of sources from ``start`` on."""
    for group in range(len(sources)):
        if signal[STOP]:
            return
        for lane in range(SOURCES):
            sweep.radii[lane] = radii[group, lane]
            sweep.table[sources[group, lane], lane] = 0.0
        touched = _explore(roads, sweep, sources, group)
        for target in range(len(targets)):
            node, first = np.uint64(targets[target]), (start + group) * SOURCES
            for lane in range(SOURCES):
                block[target, first + lane] = sweep.table[node, lane]
        for place in range(touched):
            sweep.is_touched[sweep.touched[place]] = 0
            for lane in range(SOURCES):
                sweep.table[sweep.touched[place], lane] = np.inf


@subroutine
def _explore(roads: Roads, sweep: Sweep, sources: Array, group: int) -> int:
    ring = len(sweep.queue) - 1
    head = tail = touched = 0
    for lane in range(SOURCES):
        source = sources[group, lane]
        sweep.queue[tail] = source
        tail += 1 - sweep.is_waiting[source]
        sweep.is_waiting[source] = 1
    while head < tail:
        node = sweep.queue[head & ring]
        head += 1
        sweep.touched[touched] = node
        touched += 1 - sweep.is_touched[node]
        sweep.is_waiting[node], sweep.is_touched[node] = 0, 1
        for arc in range(np.uint64(roads.indptr[node]), np.uint64(roads.indptr[node + 1])):
            neighbour = roads.indices[arc]
            has_fallen = shorten(sweep.table, neighbour, node, roads.lengths[arc], sweep.radii)
            sweep.queue[np.uint64(tail & ring)] = (
                neighbour  # No branch, which would be mispredicted.
            )
            tail += has_fallen & ~sweep.is_waiting[neighbour]
            sweep.is_waiting[neighbour] |= has_fallen
    return touched
