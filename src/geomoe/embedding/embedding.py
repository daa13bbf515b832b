"""A fitted embedding, which answers queries about distances without the graph."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from geomoe._jit import Array
from geomoe.embedding.components import Block, Components, blocks_by_component, bounds_from_sizes
from geomoe.embedding.pairwise import PairwiseDistances
from geomoe.embedding.points import Points
from geomoe.embedding.runner import Runner
from geomoe.graph import Graph, Sides

_CHUNK_SIZE = 100_000  # The number of pairs whose distances are computed at once.


@dataclass(frozen=True, eq=False)
class Embedding:
    """A point for every node of a graph, in the graph's own order.

    Each component is embedded independently in the same space, so points can be compared only
    within a component. An isolated node lies at the origin.

    Attributes:
        nodes: The nodes' ids and sides, as a graph without edges.
        component: The component of each node. Component 0 is the largest.
    """

    nodes: Graph
    component: Array
    points: Points

    @classmethod
    def from_fit(cls, graph: Graph, components: Components, points: Points) -> Self:
        """Return the embedding for points that are in the order of `components`."""
        table = np.zeros((graph.num_nodes, points.space.dimensions), np.float32)
        table[components.nodes] = points.table
        nodes = edgeless_graph(graph.ids, graph.sides)
        return cls(nodes, components.original_labels, replace(points, table=table))

    def distance(self, pairs: Array) -> Array:
        """Return the distance for each row of `pairs`. It is infinite between components."""
        distances = np.empty(len(pairs))
        for start in range(0, len(pairs), _CHUNK_SIZE):
            first, second = pairs[start : start + _CHUNK_SIZE].T
            distances[start : start + len(first)] = np.where(
                self.component[first] == self.component[second],
                self.points.distance(first, second),
                np.inf,
            )
        return distances

    def members(self, component: int) -> Array:
        """Return the nodes of one component, in increasing order."""
        return self._order[self._bounds[component] : self._bounds[component + 1]]

    def nearest(self, sources: Array, k: int, runner: Runner) -> tuple[Array, Array]:
        """Return `(source, target)` pairs for each source's `k` nearest nodes, and their ranks.

        The pairs follow the order of `sources`, and ranks start at 1. Only a source's own
        component is searched, so it may have fewer than `k` pairs.
        """
        order, distances, labels = self._order, self._pairwise, self.component[sources]
        by_label = np.argsort(labels, kind="stable")
        blocks = list(blocks_by_component(self._inverse_order[sources[by_label]], self._bounds))

        def search_block(block: Block, _signal: Array) -> Array:
            return order[distances.nearest(block, k)].ravel()

        targets = np.concatenate(runner.map("Nearest", search_block, blocks))
        queries = np.repeat(by_label, np.minimum(np.diff(self._bounds)[labels[by_label]] - 1, k))
        pairs = np.stack([sources[queries], targets], axis=1)
        # The search is in float32, so the ranks are settled by the distances that users will see.
        by_rank = np.lexsort((self.distance(pairs), queries))
        queries = queries[by_rank]
        return pairs[by_rank], 1 + np.arange(len(queries)) - queries.searchsorted(queries)

    @cached_property
    def _order(self) -> Array:
        """The nodes sorted by component. `_bounds` and `_pairwise` refer to this order."""
        return np.argsort(self.component, kind="stable")

    @cached_property
    def _inverse_order(self) -> Array:
        return np.argsort(self._order)

    @cached_property
    def _bounds(self) -> Array:
        return bounds_from_sizes(np.bincount(self.component))

    @cached_property
    def _pairwise(self) -> PairwiseDistances:
        return PairwiseDistances(self.points.select(self._order))


def edgeless_graph(ids: Array, sides: Sides | None) -> Graph:
    indptr, edges = np.zeros(len(ids) + 1, np.int64), np.empty((0, 2), np.int64)
    return Graph(ids, edges, indptr, np.empty(0, np.uint32), sides=sides)
