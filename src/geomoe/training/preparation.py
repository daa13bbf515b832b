"""From a graph to a network's inputs, in the same way for training and for prediction."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from geomoe._util.ranks import using_ranks
from geomoe.config.settings import Settings
from geomoe.curvature.cache import curvature_profile
from geomoe.data.encoding import Encoding
from geomoe.data.graph_data import GraphData
from geomoe.data.inputs import Inputs
from geomoe.data.known import Evidence, KnownLabels
from geomoe.features.columns import ColumnEncoding
from geomoe.features.positions import POSITION_WIDTH
from geomoe.nn.context import Context
from geomoe.nn.network import Network
from geomoe.training.batches import batch_size
from geomoe.training.runtime import Runtime


@dataclass(frozen=True)
class Scene:
    """A graph with all that is known of it, for any of a run's networks."""

    data: GraphData
    seed: int
    runtime: Runtime
    classes: int
    evidence: Evidence | None = None
    positions: NDArray[Any] | None = None
    caches_curvature: bool = True


@dataclass(frozen=True)
class MeasuredGraph:
    """A scene under one network's settings."""

    scene: Scene
    settings: Settings

    @cached_property
    def _measured(self) -> NDArray[np.float64]:
        settings, runtime = self.settings, self.scene.runtime
        with using_ranks(runtime.ranks):
            return curvature_profile(
                self.scene.data.graph,
                settings.idleness,
                settings.curvature_method,
                runtime.threads,
                runtime.progress,
                self.scene.caches_curvature,
            )

    @cached_property
    def profile(self) -> NDArray[np.float64]:
        """Its first column is equation 2, by which nodes are routed."""
        profile, graph = self._measured, self.scene.data.graph
        if self.settings.leaves_follow_neighbour:
            leaves, profile = np.flatnonzero(graph.degrees == 1), profile.copy()
            profile[leaves, 0] = profile[graph.indices[graph.indptr[leaves]], 0]
        if self.settings.shuffle_curvature:
            # Not the seed alone: a split is drawn with that, and would be the same permutation.
            return np.random.default_rng([self.scene.seed, len(profile)]).permutation(profile)
        return profile

    @property
    def curvature(self) -> NDArray[np.float64]:
        return self.profile[:, 0]

    def fitted_encoding(self, columns: list[ColumnEncoding]) -> Encoding:
        given = self.scene.data, columns, self.profile, self.settings
        return self.scene.runtime.ranks.once_per_machine(lambda _: Encoding.fit(*given))

    def inputs(self, encoding: Encoding, network: Network) -> Inputs:
        scene, settings, data = self.scene, self.settings, self.scene.data
        like = next(network.parameters()).new_empty(0)
        width = encoding.width + encoding.context_width
        size = batch_size(settings, data, width, scene.classes, scene.runtime)
        ranks, profile = scene.runtime.ranks, self.profile
        features = encoding.features(data, profile, ranks)
        weights = data.arc_weights if settings.edge_weights else None
        inputs = Inputs.prepare(data.graph, weights, features, self.curvature, like, size, ranks)
        if (of_context := encoding.context) is None:
            return inputs
        numbers = ranks.once_per_machine(
            lambda _: of_context.numbers(data, encoding.columns, profile, settings, scene.positions)
        )
        context, known = Context(torch.from_numpy(numbers).to(like)), None
        if settings.label_inputs and (evidence := scene.evidence):
            known = inputs.once(lambda _: KnownLabels.prepare(data.graph, weights, evidence, like))
            prior = known.prior if evidence.are_shares else None
            context = Context(context.numbers, inputs.once(lambda _: known.nearby()), prior)
        remembered = POSITION_WIDTH * of_context.has_positions
        return replace(inputs, context=context, known=known, remembered=remembered)
