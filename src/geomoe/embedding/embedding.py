"""A graph's nodes as points, with what can be asked of them once the graph is gone."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from geomoe._jit import Array
from geomoe.embedding.components import Components
from geomoe.embedding.context import Context
from geomoe.embedding.paths import Batch, batches
from geomoe.embedding.points import Points
from geomoe.embedding.scanning import Scanner
from geomoe.graph import Graph, Sides

_PAIRS_AT_ONCE = 100_000


@dataclass(frozen=True, eq=False)
class Embedding:
    """Each component has the whole space to itself. An isolated node lies at the origin.

    Attributes:
        nodes: The ids and sides, as a graph without edges.
        component: Of each node, numbered from the largest.
    """

    nodes: Graph
    component: Array
    points: Points

    @classmethod
    def of(cls, graph: Graph, components: Components, points: Points) -> Self:
        table = np.zeros((graph.num_nodes, points.space.dimensions), np.float32)
        table[components.nodes] = points.table
        return cls(bare(graph.ids, graph.sides), components.label, replace(points, table=table))

    def distance(self, pairs: Array) -> Array:
        """Infinite between components."""
        found = np.empty(len(pairs))
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            first, second = pairs[start : start + _PAIRS_AT_ONCE].T
            found[start : start + len(first)] = np.where(
                self.component[first] == self.component[second],
                self.points.distance(first, second),
                np.inf,
            )
        return found

    def members(self, component: int) -> Array:
        order, bounds = self._by_component
        return order[bounds[component] : bounds[component + 1]]

    def nearest(self, sources: Array, top: int, context: Context) -> tuple[Array, Array]:
        """Pairs of each source with its nearest in its component, in order, and their ranks."""
        (order, bounds), scanner = self._by_component, self._scanner
        places, groups = self._places[sources], self.component[sources]
        by_group = np.argsort(groups, kind="stable")
        distinct, firsts = np.unique(groups[by_group], return_index=True)
        work = [
            batch
            for group, own in zip(distinct, np.split(places[by_group], firsts[1:]), strict=True)
            for batch in batches(own, *bounds[group : group + 2].tolist())
        ]

        def find(batch: Batch, _signal: Array) -> Array:
            return order[scanner.nearest(*batch, top)].ravel()

        targets = np.concatenate(context.each("Nearest", find, work))
        turn = np.repeat(by_group, np.minimum(np.diff(bounds)[groups[by_group]] - 1, top))
        pairs = np.stack([sources[turn], targets], axis=1)
        in_order = np.lexsort((self.distance(pairs), turn))
        turn = turn[in_order]
        return pairs[in_order], 1 + np.arange(len(turn)) - turn.searchsorted(turn)

    @cached_property
    def _by_component(self) -> tuple[Array, Array]:
        bounds = np.append(0, np.cumsum(np.bincount(self.component)))
        return np.argsort(self.component, kind="stable"), bounds

    @cached_property
    def _places(self) -> Array:
        return np.argsort(self._by_component[0])

    @cached_property
    def _scanner(self) -> Scanner:
        return Scanner(self.points.rows(self._by_component[0]))


def bare(ids: Array, sides: Sides | None) -> Graph:
    indptr, none = np.zeros(len(ids) + 1, np.int64), np.empty((0, 2), np.int64)
    return Graph(ids, none, indptr, np.empty(0, np.uint32), sides=sides)
