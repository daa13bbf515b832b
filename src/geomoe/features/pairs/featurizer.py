"""One graph, measured once for any number of pairs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from geomoe._jit import Array
from geomoe.curvature.ollivier.exact import exact_if_linked
from geomoe.curvature.workers import Workers
from geomoe.features.pairs import paths
from geomoe.features.pairs.candidates import gather_candidates
from geomoe.features.pairs.recency import recency
from geomoe.features.pairs.similarity import FeatureSimilarity, nearest
from geomoe.features.pairs.walks import Walks, walk
from geomoe.features.structure import adjacency_matrix, centralities
from geomoe.graph import Graph

PAIR_WIDTH = 53
COSINES = slice(47, 52)  # The only ones of a pair's features that the nodes' features decide.

_NEAR, _ALIKE, _POPULAR = 40, 16, 12  # A node's candidates of each kind.
_MOST_DEGREE_PRODUCT = 10_000  # Pairs above it would take most of the time.
# What each of the sums in `paths` is divided by, before the logarithm.
_UNITS = np.array([1, 1e-2, 1, 1e-2, 1e-3, 1, 1, 1e-4, 1e-2, 1, 1e-7, 1e-7, 1e-8], np.float32)


@dataclass(frozen=True)
class PairFeaturizer:
    """Computes the features of pairs, and the candidates of nodes, in one graph.

    With ``only_nodes``, it may be asked only about those nodes, which spares the others' walks.
    """

    graph: Graph
    arc_weights: Array | None
    likeness: FeatureSimilarity | None
    threads: int
    only_nodes: Array | None = None

    def features(self, pairs: Array, with_curvature: bool) -> Array:
        """The same for either order of a pair. Saved runs depend on the order of these columns."""
        owners, others = self.ordered(pairs)
        measures = paths.measure_paths(self._terrain, owners, others, self.threads).measures
        high, low = (self.graph.degrees[e] - measures[:, paths.IS_LINKED] for e in (owners, others))
        shared, distance = measures[:, paths.SHARED], measures[:, paths.DISTANCE]
        some_high, some_low = np.maximum(high, 1), np.maximum(low, 1)
        columns = [
            np.log1p(measures[:, : len(_UNITS)].clip(0) / _UNITS),
            np.sqrt(shared / np.maximum(high + low - shared, 1)),
            shared / some_low,
            measures[:, paths.REACHED] / some_low,
            np.log1p(1000 * measures[:, paths.THREE] / (some_high * some_low)),
            np.log1p(distance),
            1 / np.where(distance > 0, distance, np.inf),
            measures[:, paths.IS_FOUND],
            distance == 0,
            np.log1p(high),
            np.log1p(low),
            self._of_nodes[owners],
            self._of_nodes[others],
            self.cosines(owners, others),
            self._curvature(pairs, high, low, shared) if with_curvature else np.zeros(len(pairs)),
        ]
        table = [own if own.ndim == 2 else own[:, None] for own in columns]
        return np.concatenate(table, axis=1, dtype=np.float32)

    def between(self, pairs: Array) -> paths.Paths:
        return paths.measure_paths(self._terrain, *self.ordered(pairs), self.threads)

    def cosines(self, first: Array, second: Array) -> Array:
        if self.likeness is None:
            return np.zeros((len(first), 5), np.float32)
        return self.likeness.cosines(self._smoothed, first, second)

    def candidates(self, sources: Array, top: int = 0) -> Array:
        """A row for each source: nodes that it might link to, then -1. Enough to choose ``top``."""
        near = self._walks.ends[sources]
        if 2 * top > _NEAR:
            near = walk(self.graph, sources, min(2 * top, self.graph.num_nodes), self.threads).ends
        if self.likeness is not None:
            near = np.hstack([near, self._alike[sources]])
        return gather_candidates(self.graph, sources, near, self._by_degree, _POPULAR)

    def ordered(self, pairs: Array) -> tuple[Array, Array]:
        """The ends, the one of higher degree first."""
        first, second = pairs.T
        leads = self._standing[first] > self._standing[second]
        return np.where(leads, first, second), np.where(leads, second, first)

    def _curvature(self, pairs: Array, high: Array, low: Array, shared: Array) -> Array:
        """Exact, unless the degrees are large. Then it is Jost and Liu's lower bound."""
        outward, common = 1 - 1 / (low + 1) - 1 / (high + 1), shared / (high + 1)
        values: Array = common - (outward - shared / (low + 1)).clip(0) - (outward - common).clip(0)
        is_exact = (high * low <= _MOST_DEGREE_PRODUCT) & (pairs[:, 0] != pairs[:, 1])
        workers = Workers(self.threads, lambda _: None)
        values[is_exact] = exact_if_linked(self.graph, pairs[is_exact], workers)
        return values

    @cached_property
    def _by_degree(self) -> Array:
        """Highest first. The neighbours' degrees break ties, so that node numbers seldom do."""
        graph = self.graph
        return np.lexsort([-(adjacency_matrix(graph, None) @ graph.degrees), -graph.degrees])

    @cached_property
    def _standing(self) -> Array:
        return -np.argsort(self._by_degree)

    @cached_property
    def _walks(self) -> Walks:
        count = self.graph.num_nodes
        if self.only_nodes is None:
            return walk(self.graph, np.arange(count), _NEAR, self.threads)
        walked = walk(self.graph, self.only_nodes, _NEAR, self.threads)
        walks = Walks(*(np.zeros((count, *rows.shape[1:]), rows.dtype) for rows in walked))
        for all_rows, rows in zip(walks, walked, strict=True):
            all_rows[self.only_nodes] = rows
        return walks

    @cached_property
    def _recency(self) -> tuple[Array, Array]:
        return recency(self.graph)

    @cached_property
    def _terrain(self) -> paths.Terrain:
        graph, values = self.graph, np.zeros((len(self.graph.indices), 2), np.float32)
        values[:, 0], values[:, 1] = (
            0 if self.arc_weights is None else self.arc_weights,
            self._recency[1],
        )
        components = connected_components(adjacency_matrix(graph, None), directed=False)[1]
        return paths.Terrain.of(graph, values, components, self._walks)

    @cached_property
    def _of_nodes(self) -> Array:
        graph, components = self.graph, self._terrain.components
        pagerank, cores, clustering = centralities(graph, self.arc_weights).T
        columns = [
            graph.summarise_neighbours(np.log1p(graph.degrees))[:, :3],
            np.log(pagerank),
            np.log1p(cores),
            clustering,
            self._walks.returns,
            np.log(np.bincount(components)[components]),
            self._recency[0],
        ]
        return np.column_stack(columns).astype(np.float32)

    @cached_property
    def _smoothed(self) -> Array:
        assert self.likeness is not None
        return self.likeness.smoothed(self.graph)

    @cached_property
    def _alike(self) -> Array:
        return nearest(self._smoothed, self.graph.side_of_each, _ALIKE)
