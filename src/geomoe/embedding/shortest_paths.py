"""Shortest-path distances in the graph, a block of the distance matrix at a time.

Hops are counted by a bit-parallel breadth-first search from all of a block's sources at once.
Edges with lengths take one Dijkstra search for each source.
"""

import threading
from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, lowest_bit
from geomoe.curvature.ollivier.shortest_paths import (
    WeightedCSR,
    dijkstra_distances,
    new_dijkstra_scratch,
)
from geomoe.embedding.components import Block, Components


class _SearchState(NamedTuple):
    """Scratch arrays of the breadth-first search. Bit `i` of a mask stands for source `i`."""

    visited: Array  # For each node, the mask of sources that have reached it.
    arriving: Array  # For each node, the mask of sources that reach it in the next level.
    frontier: Array  # The nodes of the current level.
    frontier_masks: Array  # For each entry of `frontier`, the sources that have just reached it.
    next_frontier: Array


class GraphDistances(threading.local):
    """Computes blocks of a graph's distance matrix. Each thread gets its own scratch arrays."""

    def __init__(self, components: Components) -> None:
        self._components = components
        self._breadth_first = _SearchState(*np.zeros((5, len(components.nodes)), np.int64))
        self._dijkstra = new_dijkstra_scratch(len(components.nodes))

    def compute(self, block: Block, signal: Array) -> Array:
        """Return the block's distances, with a row for each source."""
        graph, (sources, start, end) = self._components, block
        out = np.zeros((len(sources), end - start), np.float32 if graph.lengths is None else float)
        if graph.lengths is None:
            _count_hops(graph.indptr, graph.indices, sources, start, self._breadth_first, out)
            label = graph.labels[start]
            self._breadth_first.visited[graph.bounds[label] : graph.bounds[label + 1]] = 0
        else:
            adjacency = WeightedCSR(graph.indptr, graph.indices, graph.lengths)
            radii, targets = np.full(len(sources), np.inf), np.arange(start, end)
            dijkstra_distances(adjacency, self._dijkstra, sources, radii, targets, out, signal)
        return out


@kernel
def _count_hops(
    indptr: Array, indices: Array, sources: Array, start: int, state: _SearchState, out: Array
) -> None:
    """Set `out[i, j]` to the hops from `sources[i]` to node `start + j`.

    The masks in `state` must be zero on entry. The caller must clear `state.visited` afterwards.
    """
    visited, arriving, next_size, hops = state.visited, state.arriving, 0, 0
    for bit in range(len(sources)):
        if not arriving[sources[bit]]:
            state.next_frontier[next_size] = sources[bit]
            next_size += 1
        arriving[sources[bit]] |= 1 << bit
    while next_size:
        for index in range(next_size):
            node = state.next_frontier[index]
            mask = arriving[node]
            state.frontier[index], state.frontier_masks[index], arriving[node] = node, mask, 0
            visited[node] |= mask
            if not 0 <= node - start < out.shape[1]:
                continue
            while mask:
                out[lowest_bit(mask), node - start] = hops
                mask &= mask - 1
        size, next_size, hops = next_size, 0, hops + 1
        for index in range(size):
            node, mask = state.frontier[index], state.frontier_masks[index]
            for arc in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                neighbour = indices[arc]
                new_sources = mask & ~visited[neighbour]
                if new_sources:
                    if not arriving[neighbour]:
                        state.next_frontier[next_size] = neighbour
                        next_size += 1
                    arriving[neighbour] |= new_sources
