"""A graph in the order in which the embedding works on it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from geomoe._jit import Array
from geomoe.graph import Graph

TIE = 1e-6  # Lengths within this share of each other are equal.


class Neighbours(NamedTuple):
    """In CSR form, the nodes that should rank first for each node."""

    indptr: Array
    indices: Array
    mean_length: float


@dataclass(frozen=True, eq=False)
class Components:
    """A graph's linked nodes, renumbered: component by component, largest first, each shuffled.

    So the first few nodes of a component are a random sample of it.

    Attributes:
        nodes: Each one's position in the graph.
        bounds: Where each component starts, and the last one's end.
        label: For each node of the graph, its component. Isolated nodes have the last numbers.
    """

    nodes: Array
    bounds: Array
    label: Array
    indptr: Array
    indices: Array
    lengths: Array | None

    @classmethod
    def of(cls, graph: Graph, rng: np.random.Generator) -> Self:
        lengths = None if graph.lengths is None else np.tile(graph.lengths, 2)[graph.arc_order()]
        return cls._of_matrix(_matrix(graph.indptr, graph.indices, lengths), lengths is None, rng)

    @classmethod
    def _of_matrix(cls, matrix: sparse.csr_array, in_hops: bool, rng: np.random.Generator) -> Self:
        found = connected_components(matrix)[1]
        sizes = np.bincount(found)
        by_size = np.argsort(-sizes, kind="stable")
        label = np.argsort(by_size)[found]
        bounds = np.append(0, np.cumsum(sizes[by_size][: np.count_nonzero(sizes > 1)]))
        nodes = np.lexsort((rng.random(len(label)), label))[: bounds[-1]]
        matrix = matrix[nodes][:, nodes]
        indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
        return cls(nodes, bounds, label, indptr, indices, None if in_hops else matrix.data)

    def piece(self, size: int, rng: np.random.Generator) -> Self:
        """The largest components that fit or, if none does, a ball around a node of the first."""
        matrix, kept = _matrix(self.indptr, self.indices, self.lengths), np.arange(size)
        if self.bounds[1] > size:
            kept = breadth_first_order(matrix, 0, return_predecessors=False)[:size]
        piece = self._of_matrix(matrix[kept][:, kept], self.lengths is None, rng)
        return replace(piece, nodes=self.nodes[kept[piece.nodes]])

    @cached_property
    def neighbours(self) -> Neighbours:
        """All that are adjacent or, where edges have lengths, the nearest of those."""
        indptr, indices, lengths = self.indptr, self.indices, self.lengths
        if lengths is None:
            return Neighbours(indptr, indices, 1.0)
        shortest = np.repeat(np.minimum.reduceat(lengths, indptr[:-1]), np.diff(indptr))
        kept = lengths <= shortest * (1 + TIE)
        starts = np.append(0, np.cumsum(kept))[indptr]
        return Neighbours(starts, indices[kept], float(lengths[kept].mean()))

    @property
    def sizes(self) -> Array:
        return np.diff(self.bounds)

    @cached_property
    def group(self) -> Array:
        """The component of each of :attr:`nodes`."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def firsts(self, counts: Array) -> Array:
        """So many nodes from the start of each component."""
        group = self.group
        return np.flatnonzero(np.arange(len(group)) - self.bounds[group] < counts[group])


def _matrix(indptr: Array, indices: Array, lengths: Array | None) -> sparse.csr_array:
    values = np.ones(len(indices)) if lengths is None else lengths
    return sparse.csr_array((values, indices, indptr), (len(indptr) - 1,) * 2)
