"""Assembles the features of node pairs, and the candidates of nodes, for one graph."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from geomoe._jit import Array
from geomoe._jit.workers import Workers
from geomoe._util.ranks import single_process
from geomoe.curvature.ollivier.exact import exact_if_linked
from geomoe.features.pairs import paths
from geomoe.features.pairs.candidates import merge_candidates, most_similar
from geomoe.features.pairs.pagerank import TopPageRank, top_pagerank
from geomoe.features.pairs.similarity import NUM_COSINES, FeatureSimilarity
from geomoe.features.structure import adjacency_matrix, centralities
from geomoe.graph import Graph, pair_keys

PAIR_WIDTH = 53
COSINES = slice(47, 52)  # These are the only pair features that depend on the nodes' features.

# A node's candidates are chosen by personalised PageRank, by similar features and by degree.
_NUM_BY_PAGERANK, NUM_SIMILAR, _NUM_POPULAR = 40, 16, 12
_SELF_SCORE_COLUMN = 6  # The position of a node's PageRank at itself, among its own features.
_MAX_EXACT_DEGREE_PRODUCT = 10_000  # Exact curvature above this would take most of the time.
# Each of the first columns of `PathStatistics.measures` is divided by its scale before `log1p`.
_SCALES = np.array([1, 1e-2, 1, 1e-2, 1e-3, 1, 1, 1e-4, 1e-2, 1, 1e-7, 1e-7, 1e-8], np.float32)
_SHORT_DECAY, _LONG_DECAY = 0.02, 0.15  # These are the ages at which recency has fallen to 1 / e.


@dataclass
class PairFeaturizer:
    """Describes pairs of nodes in one graph. What all pairs share is computed once, on first use.

    Attributes:
        arc_weights: The weight of each entry of `graph.indices`, if the edges have weights.
        similarity: The similarity of the nodes' features, if they have any.
    """

    graph: Graph
    arc_weights: Array | None
    similarity: FeatureSimilarity | None
    threads: int

    def __post_init__(self) -> None:
        shape = self.graph.num_nodes, _NUM_BY_PAGERANK
        scores, self_scores = np.zeros(shape, np.float32), np.zeros(shape[0], np.float32)
        self._pagerank = TopPageRank(np.zeros(shape, np.int32), scores, self_scores)

    def features(self, pairs: Array, with_curvature: bool) -> Array:
        """Return `PAIR_WIDTH` features for each pair, which are the same in either direction.

        The last column is the pair's curvature, or 0 unless `with_curvature`. Saved runs depend on
        the order of the columns.
        """
        u, v = self.order_by_degree(pairs)
        measures = self.path_statistics(pairs).measures
        common, distance = measures[:, paths.COMMON_NEIGHBOURS], measures[:, paths.DISTANCE]
        # These degrees leave out the pair's own edge.
        high, low = self.graph.degrees[np.stack([u, v])] - measures[:, paths.IS_LINKED]
        high_divisor, low_divisor = np.maximum(high, 1), np.maximum(low, 1)
        columns = [
            np.log1p(measures[:, : len(_SCALES)].clip(0) / _SCALES),
            np.sqrt(common / np.maximum(high + low - common, 1)),  # The root of the Jaccard index.
            common / low_divisor,
            measures[:, paths.THREE_PATH_NEIGHBOURS] / low_divisor,
            np.log1p(1000 * measures[:, paths.THREE_PATHS] / (high_divisor * low_divisor)),
            np.log1p(distance),
            1 / np.where(distance > 0, distance, np.inf),
            measures[:, paths.HAS_PATH],
            distance == 0,
            np.log1p(high),
            np.log1p(low),
            self._describe(u),
            self._describe(v),
            self.cosines(u, v),
            self._curvature(pairs, high, low, common) if with_curvature else np.zeros(len(pairs)),
        ]
        blocks = [column if column.ndim == 2 else column[:, None] for column in columns]
        return np.concatenate(blocks, axis=1, dtype=np.float32)

    def path_statistics(self, pairs: Array) -> paths.PathStatistics:
        """Return each pair's unscaled heuristics, such as its number of common neighbours."""
        self._fill_pagerank(pairs)
        return paths.measure_paths(self._graph_arrays, *self.order_by_degree(pairs), self.threads)

    def cosines(self, first: Array, second: Array) -> Array:
        """Return `FeatureSimilarity.cosines` for pairs, or zeros if the nodes have no features."""
        if self.similarity is None:
            return np.zeros((len(first), NUM_COSINES), np.float32)
        return self.similarity.cosines(self._smoothed_vectors, first, second)

    def candidates(self, sources: Array, top: int = 0) -> Array:
        """Return a row of nodes that each source might link to, padded with -1.

        The rows are widened if needed, so that the best `top` can be chosen from twice as many.
        """
        self._fill_pagerank(sources)
        proposals = self._pagerank.nodes[sources]
        if 2 * top > _NUM_BY_PAGERANK:
            k = min(2 * top, self.graph.num_nodes)
            proposals = top_pagerank(self.graph, sources, k, self.threads).nodes
        if self.similarity is not None:
            proposals = np.hstack([proposals, self._similar_to(sources)])
        return merge_candidates(self.graph, sources, proposals, self._by_degree, _NUM_POPULAR)

    def order_by_degree(self, pairs: Array) -> tuple[Array, Array]:
        """Return each pair's node of higher degree, and then each pair's other node."""
        first, second = pairs.T
        is_ordered = self._degree_rank[first] < self._degree_rank[second]
        return np.where(is_ordered, first, second), np.where(is_ordered, second, first)

    def _curvature(self, pairs: Array, high: Array, low: Array, common: Array) -> Array:
        """Return the Ollivier-Ricci curvature that each pair would have as an edge.

        It is exact unless the degrees are large, when it is Jost and Liu's lower bound. `high` and
        `low` are the degrees without that edge, and `common` counts the common neighbours.
        """
        excess, overlap = 1 - 1 / (low + 1) - 1 / (high + 1), common / (high + 1)
        values: Array = overlap - (excess - common / (low + 1)).clip(0) - (excess - overlap).clip(0)
        is_exact = (high * low <= _MAX_EXACT_DEGREE_PRODUCT) & (pairs[:, 0] != pairs[:, 1])
        workers = Workers(self.threads, lambda _: None)
        values[is_exact] = exact_if_linked(self.graph, pairs[is_exact], workers)
        return values

    @cached_property
    def _by_degree(self) -> Array:
        """The nodes by falling degree. Ties are broken by the sum of the neighbours' degrees."""
        # Breaking ties by position alone would make the features depend on the numbering.
        graph = self.graph
        return np.lexsort([-(adjacency_matrix(graph, None) @ graph.degrees), -graph.degrees])

    @cached_property
    def _degree_rank(self) -> Array:
        return np.argsort(self._by_degree)

    def _fill_pagerank(self, nodes: Array) -> None:
        """Compute the rows of `_pagerank` for those of some nodes that still lack theirs."""
        is_missing = np.zeros(self.graph.num_nodes, bool)
        is_missing[nodes] = True
        missing = np.flatnonzero(is_missing & (self._pagerank.self_scores == 0))
        top = top_pagerank(self.graph, missing, _NUM_BY_PAGERANK, self.threads)
        # The scores at the nodes themselves come last, so other threads see only complete rows.
        for all_rows, rows in zip(self._pagerank, top, strict=True):
            all_rows[missing] = rows

    @cached_property
    def _recency(self) -> tuple[Array, Array]:
        return _recency_features(self.graph)

    @cached_property
    def _graph_arrays(self) -> paths.GraphArrays:
        graph, pagerank = self.graph, self._pagerank
        arc_values = np.zeros((len(graph.indices), 2), np.float32)
        arc_values[:, 0] = 0 if self.arc_weights is None else self.arc_weights
        arc_values[:, 1] = self._recency[1]
        components = connected_components(adjacency_matrix(graph, None), directed=False)[1]
        return paths.GraphArrays(
            graph.indptr, graph.indices, arc_values, components, pagerank.nodes, pagerank.scores
        )

    def _describe(self, nodes: Array) -> Array:
        """Return the 12 features that describe each end of a pair."""
        self_scores = self._pagerank.self_scores[nodes]
        return np.insert(self._node_features[nodes], _SELF_SCORE_COLUMN, self_scores, axis=1)

    def _centralities(self) -> Array:
        with single_process():  # Each rank gets here when it first needs the result.
            return centralities(self.graph, self.arc_weights)

    def _similar_to(self, sources: Array) -> Array:
        return self._most_similar[sources]

    @cached_property
    def _node_features(self) -> Array:
        graph, components = self.graph, self._graph_arrays.components
        pagerank, cores, clustering = self._centralities().T
        columns = [
            graph.summarise_neighbours(np.log1p(graph.degrees))[:, :3],
            np.log(pagerank),
            np.log1p(cores),
            clustering,
            np.log(np.bincount(components)[components]),
            self._recency[0],
        ]
        return np.column_stack(columns).astype(np.float32)

    @cached_property
    def _smoothed_vectors(self) -> Array:
        assert self.similarity is not None
        return self.similarity.smoothed(self.graph)

    @cached_property
    def _most_similar(self) -> Array:
        return most_similar(self._smoothed_vectors, self.graph.node_sides, NUM_SIMILAR)


def _recency_features(graph: Graph) -> tuple[Array, Array]:
    """Return four temporal features for each node, and the recency of each arc.

    An edge's age is the fraction of listed edges that came later, so neither the unit of time nor
    a change of pace matters. Its recency decays exponentially with the age of its latest listing.
    A node's features are the logarithms of its newest and oldest edges' ages, and of its number of
    edges under a short and a long decay. All values are 0 if the edges have no times.
    """
    num_nodes, rows = graph.num_nodes, graph.rows
    if rows is None or rows.times is None or not graph.num_edges:
        return np.zeros((num_nodes, 4)), np.zeros(len(graph.indices))
    pairs, times = rows.pairs[rows.is_link], rows.times[rows.is_link]
    ages = 1 - np.sort(times).searchsorted(times, side="right") / len(times)

    ends, end_ages = pairs.ravel(), np.repeat(ages, 2)
    newest, oldest = np.ones(num_nodes), np.zeros(num_nodes)
    np.minimum.at(newest, ends, end_ages)
    np.maximum.at(oldest, ends, end_ages)
    decays = _SHORT_DECAY, _LONG_DECAY
    activity = [np.bincount(ends, np.exp(-end_ages / decay), num_nodes) for decay in decays]
    by_node = np.column_stack([np.log(newest + 1e-3), np.log(oldest + 1e-3), *np.log1p(activity)])

    keys, by_edge = np.sort(pair_keys(graph.edges)), np.zeros(graph.num_edges)
    np.maximum.at(by_edge, keys.searchsorted(pair_keys(pairs)), np.exp(-ages / _LONG_DECAY))
    return by_node, by_edge[keys.searchsorted(pair_keys(graph.edge_index().T))]
