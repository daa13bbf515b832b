"""Distances in the graph, from some nodes to others of their component."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, lowest_bit
from geomoe.curvature.ollivier.shortest_paths import Roads, measure_distances, new_search
from geomoe.embedding.components import Components

_SOURCES_AT_ONCE = 64  # A bit of a word for each.


class _Wave(NamedTuple):
    """Words whose bits are sources, and lists of nodes. The words are zero between searches."""

    seen: Array
    arriving: Array
    front: Array
    front_words: Array
    reached: Array


class Batch(NamedTuple):
    """A few sources, and a span of nodes of their component."""

    sources: Array
    start: int
    end: int


def batches(sources: Array, start: int, end: int) -> Iterator[Batch]:
    for first in range(0, len(sources), _SOURCES_AT_ONCE):
        yield Batch(sources[first : first + _SOURCES_AT_ONCE], start, end)


class Surveyor(threading.local):
    """Each thread gets scratch arrays of its own."""

    def __init__(self, components: Components) -> None:
        self.components, nodes = components, len(components.nodes)
        self._wave, self._search = _Wave(*np.zeros((5, nodes), np.int64)), new_search(nodes)

    def block(self, batch: Batch, signal: Array) -> Array:
        """A row of distances for each source."""
        own, (sources, start, end) = self.components, batch
        block = np.zeros((len(sources), end - start), np.float32 if own.lengths is None else float)
        if own.lengths is None:
            _count_hops(own.indptr, own.indices, sources, start, self._wave, block)
            group = own.group[start]
            self._wave.seen[own.bounds[group] : own.bounds[group + 1]] = 0
        else:
            roads, radii = (
                Roads(own.indptr, own.indices, own.lengths),
                np.full(len(sources), np.inf),
            )
            targets = np.arange(start, end)
            measure_distances(roads, self._search, sources, radii, targets, block, signal)
        return block


@kernel
def _count_hops(
    indptr: Array, indices: Array, sources: Array, start: int, wave: _Wave, block: Array
) -> None:
    """Breadth-first search from all the sources at once."""
    seen, arriving, count, hops = wave.seen, wave.arriving, 0, 0
    for source in range(len(sources)):
        if not arriving[sources[source]]:
            wave.reached[count] = sources[source]
            count += 1
        arriving[sources[source]] |= 1 << source
    while count:
        for place in range(count):
            node = wave.reached[place]
            word = arriving[node]
            wave.front[place], wave.front_words[place], arriving[node] = node, word, 0
            seen[node] |= word
            if not 0 <= node - start < block.shape[1]:
                continue
            while word:
                block[lowest_bit(word), node - start] = hops
                word &= word - 1
        size, count, hops = count, 0, hops + 1
        for place in range(size):
            node, word = wave.front[place], wave.front_words[place]
            for arc in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                neighbour = indices[arc]
                fresh = word & ~seen[neighbour]
                if fresh:
                    if not arriving[neighbour]:
                        wave.reached[count] = neighbour
                        count += 1
                    arriving[neighbour] |= fresh
