"""Shortest-path distances in the graph, a block of the distance matrix at a time.

Hops are counted by a bit-parallel breadth-first search from all of a block's sources at once.
Edges with lengths take one Dijkstra search for each source.
"""

import threading
from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, lowest_bit, subroutine
from geomoe._jit.workers import STOP
from geomoe.embedding.components import Block, Components


class _BreadthFirstScratch(NamedTuple):
    """Scratch arrays of the breadth-first search. Bit `i` of a mask stands for source `i`."""

    visited: Array  # For each node, the mask of sources that have reached it.
    arriving: Array  # For each node, the mask of sources that reach it in the next level.
    frontier: Array  # The nodes of the current level.
    frontier_masks: Array  # For each entry of `frontier`, the sources that have just reached it.
    next_frontier: Array


class _DijkstraScratch(NamedTuple):
    """Scratch arrays of Dijkstra's search, each with an entry per node."""

    distance: Array  # These are all infinite between searches.
    heap: Array  # A binary heap of nodes, ordered by distance.
    heap_position: Array  # Where each node is in the heap.


class GraphDistances(threading.local):
    """Computes blocks of a graph's distance matrix. Each thread gets its own scratch arrays."""

    def __init__(self, components: Components) -> None:
        self._components, size = components, len(components.nodes)
        self._breadth_first = _BreadthFirstScratch(*np.zeros((5, size), np.int64))
        self._dijkstra = _DijkstraScratch(np.full(size, np.inf), *np.empty((2, size), np.uint32))

    def compute(self, block: Block, signal: Array) -> Array:
        """Return the block's distances, with a row for each source."""
        graph, (sources, start, end) = self._components, block
        indptr, indices, lengths = graph.indptr, graph.indices, graph.lengths
        out = np.zeros((len(sources), end - start), np.float32 if lengths is None else float)
        label = graph.labels[start]
        first, last = graph.bounds[label : label + 2].tolist()
        if lengths is None:
            _count_hops(indptr, indices, sources, start, self._breadth_first, out)
            self._breadth_first.visited[first:last] = 0
        else:
            _sum_lengths(
                indptr, indices, lengths, sources, start, (first, last), self._dijkstra, out, signal
            )
        return out


@kernel
def _count_hops(
    indptr: Array,
    indices: Array,
    sources: Array,
    start: int,
    scratch: _BreadthFirstScratch,
    out: Array,
) -> None:
    """Set `out[i, j]` to the hops from `sources[i]` to node `start + j`.

    The masks in `scratch` must be zero on entry. The caller must then clear `scratch.visited`.
    """
    visited, arriving, next_size, hops = scratch.visited, scratch.arriving, 0, 0
    for bit in range(len(sources)):
        if not arriving[sources[bit]]:
            scratch.next_frontier[next_size] = sources[bit]
            next_size += 1
        arriving[sources[bit]] |= 1 << bit
    while next_size:
        for index in range(next_size):
            node = scratch.next_frontier[index]
            mask = arriving[node]
            scratch.frontier[index], scratch.frontier_masks[index], arriving[node] = node, mask, 0
            visited[node] |= mask
            if not 0 <= node - start < out.shape[1]:
                continue
            while mask:
                out[lowest_bit(mask), node - start] = hops
                mask &= mask - 1
        size, next_size, hops = next_size, 0, hops + 1
        for index in range(size):
            node, mask = scratch.frontier[index], scratch.frontier_masks[index]
            for arc in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                neighbour = indices[arc]
                new_sources = mask & ~visited[neighbour]
                if new_sources:
                    if not arriving[neighbour]:
                        scratch.next_frontier[next_size] = neighbour
                        next_size += 1
                    arriving[neighbour] |= new_sources


@kernel
def _sum_lengths(
    indptr: Array,
    indices: Array,
    lengths: Array,
    sources: Array,
    start: int,
    component: tuple[int, int],
    scratch: _DijkstraScratch,
    out: Array,
    signal: Array,
) -> None:
    """Set `out[i, j]` to the length of the shortest path from `sources[i]` to node `start + j`.

    The sources' connected component has the nodes in `range(*component)`.
    """
    for row in range(len(sources)):
        if signal[STOP]:
            return
        _dijkstra(indptr, indices, lengths, scratch, sources[row])
        for column in range(out.shape[1]):
            out[row, column] = scratch.distance[np.uint64(start + column)]
        for node in range(np.uint64(component[0]), np.uint64(component[1])):
            scratch.distance[node] = np.inf


@subroutine
def _dijkstra(
    indptr: Array, indices: Array, lengths: Array, scratch: _DijkstraScratch, source: int
) -> None:
    """Set `scratch.distance` for every node in the source's component."""
    scratch.distance[source], scratch.heap[0], heap_size = 0.0, source, 1
    while heap_size:
        node = scratch.heap[0]
        heap_size -= 1
        _sift_down(scratch, scratch.heap[heap_size], heap_size)
        node_distance = scratch.distance[node]
        for arc in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            neighbour, distance = indices[arc], node_distance + lengths[arc]
            if distance < scratch.distance[neighbour]:
                if indptr[neighbour + 1] - indptr[neighbour] == 1:
                    scratch.distance[neighbour] = distance  # No path goes on from a leaf.
                    continue
                if scratch.distance[neighbour] == np.inf:
                    scratch.heap_position[neighbour] = heap_size
                    heap_size += 1
                scratch.distance[neighbour] = distance
                _sift_up(scratch, neighbour)


@subroutine
def _sift_up(scratch: _DijkstraScratch, node: int) -> None:
    """Move a node whose distance has fallen up the heap."""
    position = np.int64(scratch.heap_position[node])
    while position > 0:
        parent = scratch.heap[(position - 1) >> 1]
        if scratch.distance[parent] <= scratch.distance[node]:
            break
        scratch.heap[position], scratch.heap_position[parent] = parent, position
        position = (position - 1) >> 1
    scratch.heap[position], scratch.heap_position[node] = node, position


@subroutine
def _sift_down(scratch: _DijkstraScratch, node: int, heap_size: int) -> None:
    """Put a node at the heap's empty root, and move it down to where it belongs."""
    heap, distance, position = scratch.heap, scratch.distance, 0
    while 2 * position + 1 < heap_size:
        below = 2 * position + 1
        if below + 1 < heap_size:
            below += distance[heap[below + 1]] < distance[heap[below]]
        child = heap[below]
        if distance[node] <= distance[child]:
            break
        heap[position], scratch.heap_position[child] = child, position
        position = below
    heap[position], scratch.heap_position[node] = node, position
