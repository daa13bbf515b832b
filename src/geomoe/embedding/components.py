"""Renumbers a graph's nodes by connected component, which is the order that every fit works in."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from geomoe._jit import Array
from geomoe.graph import Graph

TIE_TOLERANCE = 1e-6  # Edge lengths with a smaller relative difference count as equal.
_MAX_COPY_NODES = 8  # The adjacency matrix of a component this small fits in a 64-bit word.
_BLOCK_SOURCES = 64  # The breadth-first search gives each source one bit of a 64-bit word.


class Neighbours(NamedTuple):
    """The nodes that should rank first for each node, in CSR form, and their mean edge length."""

    indptr: Array
    indices: Array
    mean_length: float


class Block(NamedTuple):
    """Part of a distance matrix: from up to 64 `sources` to the nodes in `range(start, end)`.

    All of these nodes are in one component.
    """

    sources: Array
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Components:
    """A graph without its isolated nodes, renumbered so that each component is a range of nodes.

    The largest component comes first. Each is shuffled, so its first nodes are a random sample.

    Attributes:
        nodes: The position in the original graph of each renumbered node.
        bounds: Component `c` has the nodes in `range(bounds[c], bounds[c + 1])`.
        original_labels: The component of every node of the original graph. Isolated nodes have
            the highest labels.
        indptr, indices: The renumbered adjacency in CSR form.
        lengths: The length of each entry of `indices`, or `None` if distances count hops.
        multiplicities: The number of isomorphic components that each component stands for.
    """

    nodes: Array
    bounds: Array
    original_labels: Array
    indptr: Array
    indices: Array
    lengths: Array | None
    multiplicities: Array

    @classmethod
    def from_graph(cls, graph: Graph, rng: np.random.Generator) -> Self:
        """Renumber a graph, with `rng` to shuffle the nodes of each component."""
        lengths = None if graph.lengths is None else graph.per_arc(graph.lengths)
        return cls._from_matrix(_csr(graph.indptr, graph.indices, lengths), lengths is None, rng)

    @classmethod
    def _from_matrix(
        cls, matrix: sparse.csr_array, counts_hops: bool, rng: np.random.Generator
    ) -> Self:
        labels = connected_components(matrix)[1]
        sizes = np.bincount(labels)
        by_size = np.argsort(-sizes, kind="stable")
        labels = np.argsort(by_size)[labels]
        bounds = bounds_from_sizes(sizes[by_size][: np.count_nonzero(sizes > 1)])
        nodes = np.lexsort((rng.random(len(labels)), labels))[: bounds[-1]]
        matrix = matrix[nodes][:, nodes]
        indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
        lengths = None if counts_hops else matrix.data
        return cls(nodes, bounds, labels, indptr, indices, lengths, np.ones_like(bounds[1:]))

    def without_copies(self) -> tuple[Self, Array]:
        """Drop the small components that are isomorphic to an earlier one, if edges count hops.

        Returns:
            The remaining components, and for each node here the matching node among them.
        """
        labels, sizes, nodes = self.labels, self.sizes, np.arange(len(self.nodes))
        small = np.flatnonzero(sizes <= _MAX_COPY_NODES)
        if self.lengths is not None or len(small) < 2:
            return self, nodes
        # Sorting by degrees gives most isomorphic components the same adjacency matrix. Those that
        # it misses are only fitted once more.
        matrix, degrees = _csr(self.indptr, self.indices, None), np.diff(self.indptr)
        order = np.lexsort((matrix @ degrees, degrees, labels))
        ranks = np.argsort(order) - self.bounds[labels]
        first = self.bounds[small[0]]
        sources, targets = np.repeat(nodes[first:], degrees[first:]), matrix[first:].indices
        bits = (ranks[sources] * _MAX_COPY_NODES + ranks[targets]).astype(np.uint64)
        adjacency = np.zeros(len(sizes), np.uint64)
        np.bitwise_or.at(adjacency, labels[sources], np.uint64(1) << bits)
        _, firsts, shapes = np.unique(adjacency[small], return_index=True, return_inverse=True)
        originals = np.append(np.arange(small[0]), small[firsts[shapes]])

        multiplicities = np.bincount(originals, minlength=len(sizes))
        kept = np.flatnonzero(multiplicities[labels])
        matrix = matrix[kept][:, kept]
        remaining = replace(
            self,
            nodes=self.nodes[kept],
            bounds=bounds_from_sizes(sizes[multiplicities > 0]),
            indptr=matrix.indptr.astype(np.int64),
            indices=matrix.indices.astype(np.uint32),
            multiplicities=multiplicities[multiplicities > 0],
        )
        return remaining, kept.searchsorted(order[self.bounds[originals[labels]] + ranks])

    def subgraph(self, num_nodes: int, rng: np.random.Generator) -> Self:
        """Return the first `num_nodes` nodes or, if the first component is larger, a piece of it.

        The piece is the `num_nodes` nodes that a breadth-first search from node 0 reaches first.
        """
        matrix, nodes = _csr(self.indptr, self.indices, self.lengths), np.arange(num_nodes)
        if self.bounds[1] > num_nodes:
            nodes = breadth_first_order(matrix, 0, return_predecessors=False)[:num_nodes]
        subgraph = self._from_matrix(matrix[nodes][:, nodes], self.lengths is None, rng)
        return replace(subgraph, nodes=self.nodes[nodes[subgraph.nodes]])

    @cached_property
    def neighbours(self) -> Neighbours:
        """Each node's adjacent nodes or, if edges have lengths, only the nearest of them."""
        indptr, indices, lengths = self.indptr, self.indices, self.lengths
        if lengths is None:
            return Neighbours(indptr, indices, 1.0)
        shortest = np.repeat(np.minimum.reduceat(lengths, indptr[:-1]), np.diff(indptr))
        is_nearest = lengths <= shortest * (1 + TIE_TOLERANCE)
        indptr = bounds_from_sizes(is_nearest)[indptr]
        return Neighbours(indptr, indices[is_nearest], float(lengths[is_nearest].mean()))

    @property
    def sizes(self) -> Array:
        return np.diff(self.bounds)

    @cached_property
    def labels(self) -> Array:
        """The component of each renumbered node."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def first_nodes(self, counts: Array) -> Array:
        """Return the first `counts[c]` nodes of each component `c`."""
        labels = self.labels
        return np.flatnonzero(np.arange(len(labels)) - self.bounds[labels] < counts[labels])


def split_into_blocks(sources: Array, start: int, end: int) -> Iterator[Block]:
    """Yield blocks that together cover all the `sources`, each to `range(start, end)`."""
    for first in range(0, len(sources), _BLOCK_SOURCES):
        yield Block(sources[first : first + _BLOCK_SOURCES], start, end)


def blocks_by_component(sources: Array, bounds: Array) -> Iterator[Block]:
    """Yield blocks from each source to its whole component. `sources` are sorted by component."""
    labels, firsts = np.unique(bounds.searchsorted(sources, "right") - 1, return_index=True)
    for label, members in zip(labels, np.split(sources, firsts[1:]), strict=True):
        yield from split_into_blocks(members, *bounds[label : label + 2].tolist())


def bounds_from_sizes(sizes: Array) -> Array:
    """Return where each of some consecutive ranges starts, followed by where the last one ends."""
    return np.append(0, np.cumsum(sizes))


def _csr(indptr: Array, indices: Array, lengths: Array | None) -> sparse.csr_array:
    values = np.ones(len(indices)) if lengths is None else lengths
    return sparse.csr_array((values, indices, indptr), (len(indptr) - 1,) * 2)
