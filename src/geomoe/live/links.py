"""Scores pairs of nodes on a graph that changes.

Any node may be suggested, so the network's output and the features' similarity are stored for all.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from geomoe._jit import Array
from geomoe.data.dataset import EDGES, NODES
from geomoe.data.prepared import PreparedGraph
from geomoe.data.relational.linking import EDGE_KEYS
from geomoe.features.pairs import PairFeaturizer
from geomoe.features.pairs.featurizer import NUM_SIMILAR
from geomoe.graph import EdgeRows, Graph
from geomoe.live.activations import ActivationCache, RecordingGraph, ReplayingGraph
from geomoe.live.arrays import GrowingArray, Rows, growing
from geomoe.live.graph import CsrGraph
from geomoe.live.neighbourhood import LocalGraph
from geomoe.live.state import LiveState
from geomoe.live.tables import Attribute, ChangedRows
from geomoe.nn.adjacency import MessageGraph, average
from geomoe.nn.network import Output, Routing
from geomoe.tasks.pair.chance import chance_scaling
from geomoe.tasks.pair.scoring import PairScorer
from geomoe.tasks.prediction import Prediction


class LinkState(LiveState):
    """The state of a link model.

    Attributes:
        chance_scaling: The result of `chance_scaling` on the whole graph, which stays frozen.
    """

    def __init__(self, *arguments: Any) -> None:
        """Take the arguments of `LiveState`."""
        super().__init__(*arguments)
        prediction, journal = self.latest, self.tables.journal
        self._fresh_scorer = PairScorer(prediction)
        self.chance_scaling = chance_scaling(self._fresh_scorer)
        self._outputs = [GrowingArray(rows, journal) for rows in _by_node(prediction.output)]
        self._featurizer: PairFeaturizer | None = None  # It is built when it is first needed.
        self._similarity = similarity = prediction.prepared.features.similarity
        if similarity:
            self._smoothing = ActivationCache(journal)
            graph = RecordingGraph(
                self._unweighted(prediction.prepared, in_chunks=True), self._smoothing
            )
            self._smoothed = GrowingArray(similarity.smoothed_by(_averaging(graph)), journal)
            self._vectors = GrowingArray(similarity.vectors, journal)
            self._words = None if similarity.words is None else growing(similarity.words, journal)

    def apply(self, changed: ChangedRows) -> None:
        super().apply(changed)
        self.tables.journal.set(self, "_featurizer", None)

    def compute(self, nodes: Rows) -> Prediction:
        prediction = super().compute(nodes)
        for stored, rows in zip(self._outputs, _by_node(prediction.output), strict=True):
            stored[nodes] = rows
        if self._similarity:
            local = prediction.prepared
            assert isinstance(local, LocalGraph)
            blocks = [*map(sparse.csr_array, local.features.blocks())]
            similarity = self._similarity.transform(sparse.hstack(blocks, "csr", np.float32))
            with_senders = self._smoothing.replay(local.neighbourhood)
            graph = ReplayingGraph(self._unweighted(local, in_chunks=False), with_senders)
            self._smoothed[nodes] = similarity.smoothed_by(_averaging(graph))
            self._vectors[nodes] = similarity.vectors
            if self._words is not None:
                self._words[nodes] = similarity.words
        return prediction

    def scorer(self, nodes: Rows) -> PairScorer:
        """Return a scorer for which some nodes are up to date, and the others are as stored."""
        if self.is_fresh:
            return self._fresh_scorer
        self.prediction_of(nodes)
        first, count = self._fresh_scorer, self.tables.num_nodes
        logits, embedding, *routing_arrays = (
            torch.from_numpy(stored.first(count)).to(first.output.logits.device)
            for stored in self._outputs
        )
        routing = first.output.routing
        if routing is not None:
            routing = Routing(
                routing.geometries, *(rows.transpose(0, 1) for rows in routing_arrays)
            )
        self._featurizer = self._featurizer or self._new_featurizer()
        is_present = self.tables[NODES].column(Attribute.IS_PRESENT)
        return _LiveScorer(first, self._featurizer, Output(logits, embedding, routing), is_present)

    def _new_featurizer(self) -> PairFeaturizer:
        settings, similarity = self._fresh_scorer.prediction.settings, self._similarity
        if similarity:  # It reads these by row, which the growing arrays allow too.
            stored: dict[str, Any] = {"vectors": self._vectors, "words": self._words}
            similarity = replace(similarity, **stored)
        nodes = np.arange(self.tables.num_nodes)
        return _LiveFeaturizer(
            self._graph(),
            self.edges.arc_weights if settings.edge_weights else None,
            similarity,
            1,
            self.structure.centralities(nodes, settings),
            self._smoothed if similarity else None,
        )

    def _graph(self) -> Graph:
        """Return the present edges, with the ids, the sides and the times that links depend on."""
        nodes, edges, sides, rows = (
            self.tables[NODES],
            self.tables[EDGES],
            self.converter.sides,
            None,
        )
        if Attribute.TIME in edges.fields:
            pairs = np.stack([edges.column(key) for key in EDGE_KEYS], 1)
            is_link = edges.column(Attribute.IS_PRESENT) & np.not_equal(*pairs.T)
            rows = EdgeRows(pairs, None, edges.column(Attribute.TIME), None, is_link).subset(
                is_link
            )
        sides = sides and replace(sides, node_sides=nodes.column(Attribute.SIDE))
        graph = self.edges.graph
        return CsrGraph(
            graph.indptr, graph.indices, ids=nodes.column(Attribute.ID), sides=sides, rows=rows
        )

    def _unweighted(self, prepared: PreparedGraph, in_chunks: bool) -> MessageGraph:
        settings = self.members[0].settings.model_copy(update={"edge_weights": False})
        return prepared.message_graph(settings, torch.empty(0, dtype=torch.float32), in_chunks)


@dataclass
class _LiveFeaturizer(PairFeaturizer):
    """Takes what is slow to compute for all nodes from the store."""

    stored_centralities: Array
    stored_smoothed: GrowingArray | None

    def _centralities(self) -> Array:
        return self.stored_centralities

    @cached_property
    def _smoothed_vectors(self) -> Any:
        return self.stored_smoothed

    def _similar_to(self, sources: Array) -> Array:
        assert self.stored_smoothed is not None
        vectors, sides = self.stored_smoothed.first(self.graph.num_nodes), self.graph.node_sides
        similar = np.full((len(sources), NUM_SIMILAR), -1, np.int32)
        for row, source in enumerate(sources):
            costs = -(vectors @ vectors[source])
            costs[source] = costs[(sides == sides[source]) & (sides >= 0)] = 0
            best = costs.argpartition(min(NUM_SIMILAR, len(costs) - 1))[:NUM_SIMILAR]
            similar[row, : len(best)] = np.where(costs[best] < 0, best, -1)
        return similar


class _LiveScorer(PairScorer):
    """Scores pairs of the present graph from stored outputs, and never suggests a removed node."""

    def __init__(
        self, first: PairScorer, featurizer: PairFeaturizer, output: Output, is_present: Array
    ) -> None:
        super().__init__(first.prediction, featurizer)
        self.graph, self.output, self._is_present = featurizer.graph, output, is_present

    def ranked_targets(
        self, sources: NDArray[np.int64], top: int
    ) -> tuple[NDArray[Any], NDArray[np.float32]]:
        spare = 0 if self.network.pair_decoder else np.count_nonzero(~self._is_present)
        targets, logits = super().ranked_targets(sources, top + int(spare))
        logits[~self._is_present[targets]] = -np.inf
        order = np.argsort(-logits, kind="stable")
        return np.take_along_axis(targets, order, 1), np.take_along_axis(logits, order, 1)


def _by_node(output: Output) -> list[NDArray[Any]]:
    """Return the arrays of an output, each with the nodes along its first axis."""
    routing: list[Tensor] = [*output.routing[1:]] if output.routing else []
    tensors = output.logits, output.embedding, *(rows.transpose(0, 1) for rows in routing)
    return [tensor.cpu().numpy() for tensor in tensors]


def _averaging(graph: MessageGraph) -> Callable[[Array], Array]:
    return lambda vectors: graph.propagate(average, torch.from_numpy(vectors).float(), 0).numpy()
