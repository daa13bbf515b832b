"""Samples the neighbourhoods of a batch of nodes. Its weights come from the whole graph."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, prefetch
from geomoe.graph import Graph

ALL = 2**31 - 1  # A fan-out that takes every neighbour.


class Sample(NamedTuple):
    """A CSR matrix with a row for each node that was expanded. Columns are places in ``nodes``."""

    nodes: Array  # The batch, then those one hop from it, and so on.
    within: list[int]  # How many nodes lie within 0, 1, ... hops.
    indptr: Array
    columns: Array
    weights: Array  # Two rows: the symmetric normalisation, and the mean.


class Sampler:
    def __init__(self, graph: Graph, arc_weights: Array | None = None) -> None:
        """``arc_weights`` are aligned with ``graph.indices``. A node's own loop weighs 1."""
        self.graph, self.arc_weights = graph, arc_weights
        if arc_weights is not None:
            linked, strength = graph.degrees > 0, np.ones(graph.num_nodes)
            strength[linked] += np.add.reduceat(arc_weights, graph.indptr[:-1][linked], dtype=float)
            # What turns a normalisation by the root of the degree into one by that of the strength.
            self._rescale = np.sqrt((graph.degrees + 1) / strength).astype(np.float32)
        # Per node: its place in the sample or -1, and its degree, together in one cache line.
        self._known = np.stack([np.full(graph.num_nodes, -1), graph.degrees], 1).astype(np.int32)

    def sample(self, batch: Array, fanouts: Sequence[int], rng: np.random.Generator) -> Sample:
        """Expands distinct nodes hop by hop. Each keeps itself and up to a fan-out of neighbours.

        Kept neighbours weigh more by the share that was left out, so sums over them are unbiased.
        """
        graph, frontier = self.graph, batch.astype(np.int64)
        self._known[frontier, 0] = np.arange(len(frontier))
        levels, within = [frontier], [len(frontier)]
        counts, columns = [np.zeros(1, np.int64)], [np.empty(0, np.int32)]
        weights = [np.empty((2, 0), np.float32)]
        for fanout in fanouts:
            counts.append(np.minimum(graph.degrees[frontier], fanout) + 1)
            entries = int(counts[-1].sum())
            columns.append(np.empty(entries, np.int32))
            weights.append(np.empty((2, entries), np.float32))
            chosen, offsets = np.empty(entries, np.int64), rng.random(len(frontier))
            _choose(graph.indptr, graph.indices, frontier, fanout, offsets, chosen)
            factors = self._factors(frontier, fanout, offsets, counts[-1], chosen)
            new = _number(self._known, counts[-1], within[-1], chosen, columns[-1], *weights[-1])
            if factors is not None:
                weights[-1] *= factors
            frontier = chosen[:new]
            levels.append(frontier)
            within.append(within[-1] + new)
        nodes = np.concatenate(levels)
        _forget(self._known, nodes)
        indptr = np.concatenate(counts).cumsum().astype(np.int32)
        return Sample(nodes, within, indptr, np.concatenate(columns), np.concatenate(weights, 1))

    def _factors(
        self, frontier: Array, fanout: int, offsets: Array, counts: Array, chosen: Array
    ) -> Array | None:
        """By how much the edges' weights change each entry of the two normalisations."""
        if self.arc_weights is None:
            return None
        own = np.empty(len(chosen), np.float32)
        _choose(self.graph.indptr, self.arc_weights, frontier, fanout, offsets, own)
        own[counts.cumsum() - counts] = 1  # The same steps picked the weights; these are the loops.
        of_row = np.repeat(self._rescale[frontier], counts)
        factors: Array = own * of_row * np.stack([self._rescale[chosen], of_row])
        return factors


@kernel
def _forget(known: Array, nodes: Array) -> None:
    for place in range(len(nodes)):
        prefetch(known, 2 * nodes[min(place + 16, len(nodes) - 1)])
        known[nodes[place], 0] = -1


@kernel
def _choose(
    indptr: Array, indices: Array, frontier: Array, fanout: int, offsets: Array, chosen: Array
) -> None:
    """Lists each node, and then neighbours at even steps from a random start."""
    entry = 0
    for row in range(len(frontier)):
        if row + 8 < len(frontier):
            prefetch(indptr, frontier[row + 8])
            prefetch(indices, indptr[frontier[row + 4]])
        start = indptr[frontier[row]]
        degree = indptr[frontier[row] + 1] - start
        count, shift = min(degree, fanout), int(offsets[row] * degree)
        chosen[entry] = frontier[row]
        for step in range(count):
            skipped = step if count == degree else (step * degree + shift) // count
            chosen[entry + 1 + step] = indices[start + skipped]
        entry += count + 1


@kernel
def _number(
    known: Array,
    counts: Array,
    seen: int,
    chosen: Array,
    columns: Array,
    symmetric: Array,
    mean: Array,
) -> int:
    """Fills in the rows. Moves the new nodes to the front of ``chosen``, and counts them."""
    entry, new = 0, 0
    for count in counts:
        degree = known[chosen[entry], 1]
        for step in range(count):
            if entry + 16 < len(chosen):
                prefetch(known, 2 * chosen[entry + 16])
            node = chosen[entry]
            if known[node, 0] < 0:
                known[node, 0], chosen[new] = seen + new, node
                new += 1
            stands_for = degree / (count - 1) if step else 1.0
            columns[entry] = known[node, 0]
            mean[entry] = stands_for / (degree + 1)
            symmetric[entry] = stands_for / np.sqrt((degree + 1.0) * (known[node, 1] + 1.0))
            entry += 1
    return new
