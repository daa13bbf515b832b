"""A dataset together with everything that the models of one run compute from it."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe._util.array_store import Key, stored
from geomoe._util.machine import usable_cores
from geomoe.config.settings import Settings
from geomoe.curvature.cache import curvature_profile
from geomoe.data.batches import compute_once_if_large
from geomoe.data.collections.plan import EncodedGraphs
from geomoe.data.collections.summaries import node_means
from geomoe.data.dataset import Dataset
from geomoe.data.message_graphs import ChunkedGraph
from geomoe.data.observed_labels import LabelPropagation, ObservedLabels
from geomoe.data.preprocessor import NodeFeatures, Preprocessor
from geomoe.data.sampler import Sampler
from geomoe.features.pairs import PairFeaturizer
from geomoe.features.structure import centralities, structural_features
from geomoe.graph import Graph
from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.relations import RelationWeights

Value = TypeVar("Value")

_PROFILE_WIDTH = 4


@dataclass(frozen=True, eq=False)
class PreparedGraph:
    """A graph with its features, curvature and observed labels, shared by the models of a run.

    Curvature and propagated labels depend on a model's settings. They are computed on first use
    and cached, so models with equal settings share them. `replace` empties this cache.

    Attributes:
        dataset: The graph, and the nodes as the user described them.
        features: The encoded node features.
        training_rows: Each node's position in the training graph, or -1 if it was not in it.
        positions: Each node's spectral position, if a model takes positions.
        observed_labels: The labels that models may see, if a model takes labels.
        encoded_graphs: If each node stands for a whole graph, those graphs with their features.
        seed: The run's seed.
        threads: The number of threads for curvature and pair features, or `None` for one per core.
        progress: Whether long work shows a progress bar.
        is_reusable: Whether later runs may meet the same graph. If so, what is computed from it
            is added to the store or, for curvature without a store, to the cache.
    """

    dataset: Dataset
    features: NodeFeatures
    training_rows: NDArray[np.int64]
    positions: NDArray[Any] | None = None
    observed_labels: ObservedLabels | None = None
    encoded_graphs: EncodedGraphs | None = None
    seed: int = 0
    threads: int | None = None
    progress: bool = False
    is_reusable: bool = True
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def for_training(cls, dataset: Dataset, preprocessor: Preprocessor) -> Self:
        """Return the training graph itself, so far without positions or observed labels."""
        dataset = preprocessor.with_summaries(dataset)
        # Only with a time were the encodings fitted to other rows than these.
        features = preprocessor.transform(dataset.nodes, checks_drift=dataset.collection is None)
        graphs = preprocessor.encode_graphs(dataset, checks_drift=False)
        return cls(dataset, features, np.arange(dataset.graph.num_nodes), encoded_graphs=graphs)

    @property
    def graph(self) -> Graph:
        return self.dataset.graph

    @property
    def preprocessor(self) -> Preprocessor:
        return self.features.preprocessor

    @cached_property
    def for_fitting(self) -> "PreparedGraph":
        """The part of the graph that scalings may be fitted to. With a time, that is its past."""
        if (rows := self.dataset.rows_to_fit) is None:
            return self
        # A row of the past receives only from other such rows.
        edges = self.graph.edges[np.isin(self.graph.edges[:, 0], rows)]
        graph = Graph.from_positions(rows.searchsorted(edges), self.graph.ids[rows], directed=True)
        snapshots = [s._replace(weights=s.weights[rows]) for s in self.dataset.snapshots or []]
        return replace(
            self,
            dataset=replace(self.dataset.with_graph(graph, rows), snapshots=snapshots),
            features=self.features.subset(rows),
            training_rows=self.training_rows[rows],
            positions=None if self.positions is None else self.positions[rows],
            observed_labels=None,
        )

    @property
    def graphs(self) -> EncodedGraphs:
        """The graphs that the nodes stand for. The dataset must be a collection."""
        assert self.encoded_graphs is not None
        return self.encoded_graphs

    def relation_weights(self, settings: Settings) -> RelationWeights | None:
        """Return the arcs' weights in each channel, if there are any and `settings` use them."""
        if not settings.takes_relations or (channels := self.dataset.arc_channels) is None:
            return None
        return RelationWeights(self.graph.indptr, self.graph.indices, channels.weights)

    def with_graph(self, graph: Graph) -> Self:
        """Return the same nodes with the edges of `graph`, and with summaries of only those."""
        dataset = self.dataset.with_graph(graph)
        if self.preprocessor.relational is None:
            return replace(self, dataset=dataset)
        dataset = self.preprocessor.with_summaries(dataset)
        return replace(
            self, dataset=dataset, features=self.features.with_summaries_of(dataset.nodes)
        )

    def arc_weights(self, settings: Settings) -> NDArray[np.float32] | None:
        """Return the edge weights in the order of `graph.indices`, if `settings` use any."""
        return self.dataset.arc_weights if settings.edge_weights else None

    def message_graph(self, settings: Settings, like: Tensor, in_chunks: bool) -> MessageGraph:
        """Return the edges for message passing, on the device and in the dtype of `like`."""
        graph, weights = self.graph, self.arc_weights(settings)
        if in_chunks:
            return ChunkedGraph(Sampler(graph, weights), like)
        edge_index = torch.from_numpy(graph.edge_index()).to(like.device)
        if graph.directed:  # Each of its nodes lists those that it receives from.
            edge_index = edge_index.flip(0)
        edge_weight = None if weights is None else torch.from_numpy(weights).to(like)
        return Adjacency.from_edge_index(edge_index, graph.num_nodes, edge_weight)

    def structural_features(self, settings: Settings) -> NDArray[np.float64]:
        """Return each node's local degree profile, followed by its `curvature_profile`."""
        key = "structure", settings.idleness, settings.curvature_method
        return self.cached(
            (*key, settings.leaves_follow_neighbour, settings.shuffle_curvature),
            lambda: structural_features(self.graph, self.curvature_profile(settings)),
        )

    def curvature_profile(self, settings: Settings) -> NDArray[np.float64]:
        """Return the mean, minimum, maximum and deviation of each node's edge curvatures.

        The mean is the node's curvature (equation 2), by which the gate routes it. Under `torchrun`
        the ranks measure it together, so all of them must make the first call for given settings.
        A node that stands for a whole graph has the means of that graph's nodes.
        """
        profile, graphs = self.node_curvature(settings), self.dataset.collection
        return profile if graphs is None else node_means(profile, graphs)

    def node_curvature(self, settings: Settings) -> NDArray[np.float64]:
        """Return `curvature_profile`, but in a collection for the nodes of all the graphs."""
        graphs, profile = self.dataset.collection, self.measured_curvature(settings)
        graph = self.graph if graphs is None else graphs.union
        if settings.leaves_follow_neighbour and not graph.directed:
            leaves, profile = np.flatnonzero(graph.degrees == 1), profile.copy()
            profile[leaves, 0] = profile[graph.indices[graph.indptr[leaves]], 0]
        if settings.shuffle_curvature:
            # The split was drawn with the seed alone, which would give the same permutation.
            return np.random.default_rng([self.seed, len(profile)]).permutation(profile)
        return profile

    def measured_curvature(self, settings: Settings) -> NDArray[np.float64]:
        """Return `node_curvature` before any setting gives a node the values of another."""
        idleness, method, graphs = (
            settings.idleness,
            settings.curvature_method,
            self.dataset.collection,
        )
        graph = self.graph if graphs is None else graphs.union

        def measure(graph: Graph) -> NDArray[np.float64]:
            if graphs is not None and not graph.num_edges:
                return np.zeros((graph.num_nodes, _PROFILE_WIDTH))
            # The cache's key would be the whole union, which seldom recurs, so it is not saved.
            arguments = self.threads, self.progress, self.is_reusable and graphs is None
            return curvature_profile(graph, idleness, method, *arguments)

        def measure_all() -> NDArray[np.float64]:
            if (snapshots := self.dataset.snapshots) is None:
                return measure(graph)
            means = (snapshot.weights @ measure(snapshot.graph) for snapshot in snapshots)
            return sum(means, np.zeros((graph.num_nodes, _PROFILE_WIDTH))).round(9)

        return self.cached((idleness, method), measure_all)

    def centralities(self, settings: Settings) -> NDArray[np.float64]:
        """Return each node's centralities, such as its PageRank. Dated rows have none."""
        if self.graph.directed:  # Later rows would change them.
            return np.empty((self.graph.num_nodes, 0))
        graph, weights = self.graph, self.arc_weights(settings)
        key = self.store_key("centralities", lambda: [graph.fingerprint(), weights])
        return self.cached(
            ("centralities", settings.edge_weights),
            lambda: stored(key, lambda: [centralities(graph, weights)])[0],
        )

    def propagated_labels(
        self, settings: Settings, like: Tensor, in_chunks: bool
    ) -> tuple[LabelPropagation, Tensor] | None:
        """Return the label propagation and its result, or `None` if the model takes no labels.

        Args:
            settings: The model's settings.
            like: A tensor with the model's device and dtype.
            in_chunks: Whether the model runs on the graph in chunks.
        """
        if not settings.takes_labels or (observed := self.observed_labels) is None:
            return None

        def propagate() -> tuple[LabelPropagation, Tensor]:
            channels = self.dataset.arc_channels if settings.takes_relations else None
            arguments = observed, self.graph, self.arc_weights(settings), like, channels
            propagation = compute_once_if_large(
                lambda: LabelPropagation.from_labels(*arguments), like, in_chunks
            )
            key = self.store_key("labels", propagation.arrays_to_hash)

            def load_or_propagate() -> Tensor:
                [nearby] = stored(key, lambda: [propagation.propagate().detach().cpu().numpy()])
                return torch.from_numpy(nearby).to(like)

            return propagation, compute_once_if_large(load_or_propagate, like, in_chunks)

        return self.cached((*label_key(settings), like.device, like.dtype), propagate)

    def pair_featurizer(self, settings: Settings, cached: bool = True) -> PairFeaturizer:
        """Return what computes the features of node pairs, such as their common neighbours.

        It holds several arrays per node, so one that is needed only briefly should not be `cached`.
        """

        def build() -> PairFeaturizer:
            weights, similarity = self.arc_weights(settings), self.features.similarity
            return PairFeaturizer(self.graph, weights, similarity, self.threads or usable_cores())

        return self.cached(("pairs", settings.edge_weights), build) if cached else build()

    def store_key(self, name: str, inputs: Callable[[], Iterable[Any]]) -> Key | None:
        """Return the key under which to keep a result in the store, if it is worth keeping."""
        return Key(name, inputs) if self.is_reusable else None

    def cached(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the value that is stored under `key`, computing it on first use."""
        if key not in self._cache:
            self._cache[key] = compute()
        value: Value = self._cache[key]
        return value


def label_key(settings: Settings) -> tuple[Hashable, ...]:
    """Return a key that is equal for the settings under which labels propagate alike."""
    return "labels", settings.edge_weights, settings.takes_relations
