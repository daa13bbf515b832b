"""Holds a trained model and one graph, with what every explanation on that graph can share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from geomoe.data.observed_labels import LabelPropagation
from geomoe.data.prepared import PreparedGraph
from geomoe.data.relational.flatten import node_tables
from geomoe.explain.perturbations import ColumnIndex, Matrix, Nodes, to_same_format
from geomoe.graph import Graph
from geomoe.nn.batch import Batch
from geomoe.tasks.prediction import Prediction
from geomoe.training.pipeline import Pipeline
from geomoe.training.predictor import NetworkPredictor
from geomoe.training.runtime import Runtime

_MAX_BACKGROUND_NODES = 8192
# Propagating labels again costs the arcs times the label columns. Beyond this budget, only some
# columns are propagated again, but never fewer than the minimum.
_MAX_PROPAGATION_WORK, _MIN_PROPAGATED_COLUMNS = 10_000_000, 3


class NearbyLabels:
    """The observed labels around each node, which can be computed again without one edge.

    Attributes:
        propagation: What spreads the observed labels over the graph.
        values: The result of that propagation, which is `Batch.nearby_labels`.
    """

    def __init__(self, graph: Graph, propagation: LabelPropagation, values: Tensor) -> None:
        self.graph, self.propagation, self.values = graph, propagation, values
        # The networks of an ensemble ask for the same edge in turn, so the last result is cached.
        self._last: tuple[tuple[int, int], list[int], Tensor] | None = None

    def without_edge(self, edge: tuple[int, int], nodes: Tensor) -> Tensor:
        """Return the rows of `values` for `nodes`, as they would be if the graph lacked `edge`."""
        if self._last is None or self._last[0] != edge:
            self._last = edge, *self._propagate_without(edge)
        _, columns, propagated = self._last
        nodes = nodes.to(propagated.device)
        values = self.values[nodes]
        values[:, :, columns] = propagated[nodes]
        return values

    def _propagate_without(self, edge: tuple[int, int]) -> tuple[list[int], Tensor]:
        """Return the columns that were propagated again, and their new values at every node.

        In a large graph, those are only the labels that are strongest around the edge's first end,
        and the last column, which counts the labels.
        """
        graph, propagation = self.graph, self.propagation
        arc_weights = propagation.adjacency.values.clone()
        for node, neighbour in (edge, edge[::-1]):
            row = graph.indices[graph.indptr[node] : graph.indptr[node + 1]]
            arc_weights[graph.indptr[node] + row.searchsorted(neighbour)] = 0
        strengths = self.values[edge[0], :, :-1].abs().amax(0)
        count = max(_MIN_PROPAGATED_COLUMNS, _MAX_PROPAGATION_WORK // len(arc_weights))
        columns = torch.argsort(-strengths)[:count]
        edited = replace(
            propagation,
            adjacency=propagation.adjacency.with_values(arc_weights),
            vectors=propagation.vectors[:, columns],
            prior=propagation.prior[columns],
        )
        return [*columns.tolist(), len(strengths)], edited.propagate()


class MemberInputs(NamedTuple):
    """One network of the ensemble, with its inputs for the whole graph.

    Attributes:
        predictor: The network and its encoder.
        batch: The inputs, in the chunked form from which any nodes' rows can be read.
        labels: The observed labels, if the network takes any.
    """

    predictor: NetworkPredictor
    batch: Batch
    labels: NearbyLabels | None


class InferenceSession:
    """A trained model on one graph. Inputs are encoded once, on first use, for all explanations."""

    def __init__(
        self,
        pipeline: Pipeline,
        prepared: PreparedGraph,
        runtime: Runtime,
        prediction: Prediction | None = None,
    ) -> None:
        """A caller that already has the model's `prediction` on this graph can pass it."""
        self.pipeline, self.prepared, self.runtime = pipeline, prepared, runtime
        self.graph, self.columns = prepared.graph, ColumnIndex(prepared.preprocessor)
        self.target, self.calibration = pipeline.target, pipeline.ensemble.calibration
        if prediction is not None:
            self.prediction = prediction

    @cached_property
    def prediction(self) -> Prediction:
        """The model's output on the whole graph, without any perturbation."""
        return self.pipeline.predict(self.prepared)

    @cached_property
    def members(self) -> list[MemberInputs]:
        """Each network of the ensemble, with its inputs."""
        members, labels_by_weighting = [], dict[tuple[bool, bool], NearbyLabels]()
        for predictor in self.pipeline.ensemble.members:
            assert isinstance(predictor, NetworkPredictor)
            settings, labels = predictor.settings, None
            if propagated := self.prepared.propagated_labels(settings, predictor.like, True):
                labels = NearbyLabels(self.graph, *propagated)
                labels = labels_by_weighting.setdefault(
                    (settings.edge_weights, settings.takes_relations), labels
                )
            batch = predictor.batch(self.prepared, in_chunks=True)
            members.append(MemberInputs(predictor, batch, labels))
        return members

    @property
    def sees_labels(self) -> bool:
        """Whether the model is shown the label of any node."""
        observed = self.prepared.observed_labels
        return self.pipeline.takes_labels and observed is not None and bool(observed.is_known.any())

    @cached_property
    def background_nodes(self) -> Nodes:
        """A random sample of nodes, whose inputs replace those that are shuffled or occluded."""
        return np.sort(self.new_rng().permutation(self.graph.num_nodes)[:_MAX_BACKGROUND_NODES])

    def donors_by_table(self, ranks: NDArray[Any], order: Nodes | None = None) -> Nodes:
        """Return a background node for each node of the graph, from the node's own table.

        Rows of another table lack the node's columns, so they would not do.

        Args:
            ranks: For each node, a number below that of the background nodes.
            order: The order of the background nodes that those ranks refer to, if not their own.
        """
        background, linked = self.background_nodes, self.prepared.dataset.linked
        order = np.arange(len(background)) if order is None else order
        donors = order[ranks]
        sizes = [*map(linked.size, node_tables(linked.layout))] if linked else []
        for start, stop in pairwise(np.cumsum([0, *sizes]) if sizes[1:] else []):
            if len(own := order[(start <= background[order]) & (background[order] < stop)]):
                donors[start:stop] = own[
                    ranks[start:stop].astype(np.int64) * len(own) // len(order)
                ]
        return np.asarray(donors)

    def new_rng(self) -> np.random.Generator:
        """Return a generator in the same state at every call, so that results are repeatable."""
        # The split was drawn with the seed alone, which would give the same permutations.
        return np.random.default_rng([self.prepared.seed, 2])

    def combine_logits(self, member_logits: Sequence[Tensor]) -> Tensor:
        """Return the ensemble's calibrated logits in float64, given each member's raw logits."""
        weights = self.pipeline.ensemble.weights
        weighted = [weight * logits for weight, logits in zip(weights, member_logits, strict=True)]
        return self.calibration.double_logits(torch.stack(weighted).sum(0))

    def unscaled_features(self, *node_groups: Nodes, summaries: bool = True) -> list[Matrix]:
        """Return the preprocessor's features for each group, before any network's own scaling."""
        features = self.prepared.features
        features = features if summaries else features.without_summaries()
        blocks = features.blocks()

        def read(nodes: Nodes) -> Matrix:
            rows = [block[nodes].astype(np.float32) for block in blocks]
            return sparse.hstack([*map(sparse.csr_array, rows)], "csr") if rows[1:] else rows[0]

        return to_same_format(*(features.read_rows(read, nodes) for nodes in node_groups))
