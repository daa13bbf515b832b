"""Dijkstra's search, bounded by a radius so that its cost does not grow with the whole graph."""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe.curvature.workers import STOP


class Roads(NamedTuple):
    """A CSR graph with a length per arc."""

    indptr: Array
    indices: Array
    lengths: Array


class Search(NamedTuple):
    """One thread's scratch arrays, each with a place per node."""

    distance: Array  # Infinite between searches.
    touched: Array
    heap: Array  # A binary heap of nodes, by distance.
    place: Array  # Where each node is in the heap.


def new_search(num_nodes: int) -> Search:
    return Search(np.full(num_nodes, np.inf), *np.empty((3, num_nodes), np.uint32))


@kernel
def measure_distances(
    roads: Roads,
    search: Search,
    sources: Array,
    radii: Array,
    targets: Array,
    block: Array,
    signal: Array,
) -> None:
    """Fills ``block[source, target]``. Only distances within the source's radius are right."""
    for source in range(len(sources)):
        if signal[STOP]:
            return
        touched = _explore(roads, search, sources[source], radii[source])
        for target in range(len(targets)):
            block[source, target] = search.distance[targets[target]]
        for index in range(touched):
            search.distance[search.touched[index]] = np.inf


@subroutine
def _explore(roads: Roads, search: Search, source: int, radius: float) -> int:
    search.distance[source] = 0.0
    search.heap[0] = search.touched[0] = source
    waiting = touched = 1
    while waiting:
        node = search.heap[0]
        waiting -= 1
        _sink(search, search.heap[waiting], waiting)
        here = search.distance[node]
        for arc in range(np.uint64(roads.indptr[node]), np.uint64(roads.indptr[node + 1])):
            neighbour, through = roads.indices[arc], here + roads.lengths[arc]
            if through < search.distance[neighbour] and through <= radius:
                if search.distance[neighbour] == np.inf:
                    search.touched[touched] = neighbour
                    search.place[neighbour] = waiting
                    touched += 1
                    waiting += 1
                search.distance[neighbour] = through
                _rise(search, neighbour)
    return touched


@subroutine
def _rise(search: Search, node: int) -> None:
    place = np.int64(search.place[node])
    while place > 0:
        parent = search.heap[(place - 1) >> 1]
        if search.distance[parent] <= search.distance[node]:
            break
        search.heap[place], search.place[parent] = parent, place
        place = (place - 1) >> 1
    search.heap[place], search.place[node] = node, place


@subroutine
def _sink(search: Search, node: int, size: int) -> None:
    """Puts ``node`` at the emptied root and moves it down."""
    place = 0
    while 2 * place + 1 < size:
        below = 2 * place + 1
        if below + 1 < size:
            below += search.distance[search.heap[below + 1]] < search.distance[search.heap[below]]
        child = search.heap[below]
        if search.distance[node] <= search.distance[child]:
            break
        search.heap[place], search.place[child] = child, place
        place = below
    search.heap[place], search.place[node] = node, place
