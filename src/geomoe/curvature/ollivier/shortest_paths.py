"""Shortest paths within a radius, so that a search's cost does not grow with the whole graph.

The search is the queue-based Bellman-Ford algorithm, for `LANES` sources at once, with one in each
lane of a vector. It visits a node a few times where Dijkstra's would visit it once, but each visit
serves all the sources.
"""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe._jit.simd import LANES, aligned_zeros, relax_arc
from geomoe._jit.workers import STOP

# A detour must be shorter than this share of an arc, so that dropping the arc does not even change
# how a distance is rounded.
_CLEARLY_SHORTER = 0.999
_MAX_DETOURS_TRIED = np.uint64(256)


class WeightedCSR(NamedTuple):
    """A graph in CSR form, with a length for each arc."""

    indptr: Array
    indices: Array
    lengths: Array


def drop_redundant_edges(graph: WeightedCSR) -> WeightedCSR:
    """Return an undirected graph without the edges that a path of two edges beats.

    No distance changes. In a dense graph, most of the edges can be dropped.
    """
    if 2 * graph.lengths.min() >= graph.lengths.max():
        return graph
    is_needed = np.ones(len(graph.indices), bool)
    _find_needed_arcs(graph, np.full(len(graph.indptr) - 1, np.inf), is_needed)
    indptr = np.concatenate([[0], np.cumsum(is_needed)])[graph.indptr]
    return WeightedCSR(indptr, graph.indices[is_needed], graph.lengths[is_needed])


@kernel
def _find_needed_arcs(graph: WeightedCSR, length_to: Array, is_needed: Array) -> None:
    """Set `is_needed` to false for each arc that a path of two arcs clearly beats.

    `length_to` is scratch space, with an infinity for each node.
    """
    indptr, indices, lengths = graph
    for node in range(len(length_to)):
        start, end = np.uint64(indptr[node]), np.uint64(indptr[node + 1])
        for arc in range(start, end):
            length_to[indices[arc]] = lengths[arc]
        for arc in range(start, end):
            neighbour, detour = indices[arc], np.inf
            first = np.uint64(indptr[neighbour])
            last = min(np.uint64(indptr[neighbour + 1]), first + _MAX_DETOURS_TRIED)
            for second_arc in range(first, last):
                detour = min(detour, length_to[indices[second_arc]] + lengths[second_arc])
            is_needed[arc] = detour >= _CLEARLY_SHORTER * lengths[arc]
        for arc in range(start, end):
            length_to[indices[arc]] = np.inf


class BellmanFordScratch(NamedTuple):
    """One thread's scratch space for the search from `LANES` sources at once."""

    distances: Array  # The shape is (nodes, LANES). These are all infinite between searches.
    radii: Array  # Per lane.
    queue: Array  # A ring buffer, whose size is a power of two above the number of nodes.
    is_queued: Array  # Per node.
    visited: Array  # A list of the nodes whose distances must be reset.
    is_visited: Array  # Per node.


def new_bellman_ford_scratch(num_nodes: int) -> BellmanFordScratch:
    """Allocate one thread's scratch space for `bellman_ford_distances`."""
    distances = aligned_zeros(num_nodes, LANES)
    distances.fill(np.inf)
    queue, visited = np.empty((2, 1 << num_nodes.bit_length()), np.uint32)
    is_queued, is_visited = np.zeros((2, num_nodes), np.uint8)
    radii = aligned_zeros(LANES)
    return BellmanFordScratch(distances, radii, queue, is_queued, visited, is_visited)


@kernel
def bellman_ford_distances(
    graph: WeightedCSR,
    scratch: BellmanFordScratch,
    sources: Array,
    radii: Array,
    targets: Array,
    out: Array,
    first_group: int,
    signal: Array,
) -> None:
    """Write the distances from groups of sources to `targets`, with a row of `out` per target.

    `sources` and `radii` have the shape `(groups, LANES)`. Their distances fill the columns of
    `out` from `first_group * LANES` on. A distance that exceeds its radius is written as infinity.
    """
    for group in range(len(sources)):
        if signal[STOP]:
            return
        for lane in range(LANES):
            scratch.radii[lane] = radii[group, lane]
            scratch.distances[sources[group, lane], lane] = 0.0
        num_visited = _bellman_ford(graph, scratch, sources, group)
        for target in range(len(targets)):
            node, first_column = np.uint64(targets[target]), (first_group + group) * LANES
            for lane in range(LANES):
                out[target, first_column + lane] = scratch.distances[node, lane]
        for position in range(num_visited):
            scratch.is_visited[scratch.visited[position]] = 0
            for lane in range(LANES):
                scratch.distances[scratch.visited[position], lane] = np.inf


@subroutine
def _bellman_ford(
    graph: WeightedCSR, scratch: BellmanFordScratch, sources: Array, group: int
) -> int:
    """Fill `scratch.distances` for one group of sources, and return the number of nodes visited.

    A node joins the queue whenever any of its distances falls. It is always written to the queue's
    tail, and only the tail's position depends on the test, since a branch would be mispredicted.
    """
    ring_mask = len(scratch.queue) - 1
    head = tail = num_visited = 0
    for lane in range(LANES):
        source = sources[group, lane]
        scratch.queue[tail] = source
        tail += 1 - scratch.is_queued[source]
        scratch.is_queued[source] = 1
    while head < tail:
        node = scratch.queue[head & ring_mask]
        head += 1
        scratch.visited[num_visited] = node
        num_visited += 1 - scratch.is_visited[node]
        scratch.is_queued[node], scratch.is_visited[node] = 0, 1
        for arc in range(np.uint64(graph.indptr[node]), np.uint64(graph.indptr[node + 1])):
            neighbour, length = graph.indices[arc], graph.lengths[arc]
            has_fallen = relax_arc(scratch.distances, node, neighbour, length, scratch.radii)
            scratch.queue[np.uint64(tail & ring_mask)] = neighbour
            tail += has_fallen & ~scratch.is_queued[neighbour]
            scratch.is_queued[neighbour] |= has_fallen
    return num_visited
