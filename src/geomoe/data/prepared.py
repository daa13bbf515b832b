"""A dataset together with everything that the models of one run compute from it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from geomoe._util.machine import usable_cores
from geomoe.config.settings import Settings
from geomoe.curvature.cache import curvature_profile
from geomoe.data.batches import compute_once_if_large
from geomoe.data.dataset import Dataset
from geomoe.data.observed_labels import LabelPropagation, ObservedLabels
from geomoe.data.preprocessor import NodeFeatures, Preprocessor
from geomoe.features.pairs import PairFeaturizer
from geomoe.features.structure import centralities
from geomoe.graph import Graph

Value = TypeVar("Value")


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
        seed: The run's seed.
        threads: The number of threads for curvature and pair features, or `None` for one per core.
        progress: Whether long work shows a progress bar.
        saves_curvature: Whether newly measured curvature is added to the cache on disk.
    """

    dataset: Dataset
    features: NodeFeatures
    training_rows: NDArray[np.int64]
    positions: NDArray[Any] | None = None
    observed_labels: ObservedLabels | None = None
    seed: int = 0
    threads: int | None = None
    progress: bool = False
    saves_curvature: bool = True
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def for_training(cls, dataset: Dataset, preprocessor: Preprocessor) -> Self:
        """Return the training graph itself, so far without positions or observed labels."""
        features = preprocessor.transform(dataset.nodes)
        return cls(dataset, features, np.arange(dataset.graph.num_nodes))

    @property
    def graph(self) -> Graph:
        return self.dataset.graph

    @property
    def preprocessor(self) -> Preprocessor:
        return self.features.preprocessor

    def with_graph(self, graph: Graph) -> Self:
        """Return the same nodes and features with the edges of `graph`."""
        return replace(self, dataset=self.dataset.with_graph(graph))

    def arc_weights(self, settings: Settings) -> NDArray[np.float32] | None:
        """Return the edge weights in the order of `graph.indices`, if `settings` use any."""
        return self.dataset.arc_weights if settings.edge_weights else None

    def curvature_profile(self, settings: Settings) -> NDArray[np.float64]:
        """Return the mean, minimum, maximum and deviation of each node's edge curvatures.

        The mean is the node's curvature (equation 2), by which the gate routes it. Under `torchrun`
        the ranks measure it together, so all of them must make the first call for given settings.
        """
        graph, idleness, method = self.graph, settings.idleness, settings.curvature_method
        profile: NDArray[np.float64] = self.cached(
            (idleness, method),
            lambda: curvature_profile(
                graph, idleness, method, self.threads, self.progress, self.saves_curvature
            ),
        )
        if settings.leaves_follow_neighbour:
            leaves, profile = np.flatnonzero(graph.degrees == 1), profile.copy()
            profile[leaves, 0] = profile[graph.indices[graph.indptr[leaves]], 0]
        if settings.shuffle_curvature:
            # The split was drawn with the seed alone, which would give the same permutation.
            return np.random.default_rng([self.seed, len(profile)]).permutation(profile)
        return profile

    def centralities(self, settings: Settings) -> NDArray[np.float64]:
        """Return each node's centralities, such as its PageRank."""
        key = "centralities", settings.edge_weights
        return self.cached(key, lambda: centralities(self.graph, self.arc_weights(settings)))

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
            arguments = observed, self.graph, self.arc_weights(settings), like
            propagation = compute_once_if_large(
                lambda: LabelPropagation.from_labels(*arguments), like, in_chunks
            )
            return propagation, compute_once_if_large(propagation.propagate, like, in_chunks)

        return self.cached(("labels", settings.edge_weights, like.device, like.dtype), propagate)

    def pair_featurizer(self, settings: Settings, cached: bool = True) -> PairFeaturizer:
        """Return what computes the features of node pairs, such as their common neighbours.

        It holds several arrays per node, so one that is needed only briefly should not be `cached`.
        """

        def build() -> PairFeaturizer:
            weights, similarity = self.arc_weights(settings), self.features.similarity
            return PairFeaturizer(self.graph, weights, similarity, self.threads or usable_cores())

        return self.cached(("pairs", settings.edge_weights), build) if cached else build()

    def cached(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the value that is stored under `key`, computing it on first use."""
        if key not in self._cache:
            self._cache[key] = compute()
        value: Value = self._cache[key]
        return value
