"""A model on a graph that changes: which nodes to compute again after an update, and how."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from geomoe._util.arrays import unpack_json
from geomoe._util.console import quietly
from geomoe._util.errors import InputError
from geomoe.config.models import model_spec
from geomoe.data.dataset import NODES, Dataset
from geomoe.data.observed_labels import ObservedLabels
from geomoe.data.prepared import PreparedGraph, label_key
from geomoe.data.preprocessor import NodeFeatures
from geomoe.graph import pair_keys
from geomoe.graph.edge_values import merged_weights
from geomoe.graph.subgraphs import pairs_from_keys
from geomoe.io.cells import as_text
from geomoe.live.activations import ActivationCache, Neighbourhood, RecordingGraph, ReplayingGraph
from geomoe.live.arrays import GrowingArray, Rows
from geomoe.live.datasets import DatasetConverter, dependencies
from geomoe.live.graph import WeightedGraph
from geomoe.live.neighbourhood import LocalGraph, restricted_to
from geomoe.live.structure import NodeStructure
from geomoe.live.tables import NO_ROWS, Attribute, ChangedRows, LiveTables
from geomoe.nn.network import Output
from geomoe.tasks.prediction import Prediction
from geomoe.training.pipeline import Pipeline
from geomoe.training.predictor import NetworkPredictor
from geomoe.training.runtime import threads_for

# A node is computed again once this share of its neighbourhood has changed, and is measured again
# once this share of its edges has. So a new edge seldom costs work in proportion to a hub's degree.
_STALE_SHARE, _REMEASURED_SHARE = 0.2, 0.4
_MAX_RELATIVE_WEIGHT = 1e12  # Squares of weights must fit in float32.
_DECAY = 0.5  # A node passes this share of its own staleness on to its neighbours.


class LiveState:
    """Everything that is computed from `LiveTables`. Its changes are logged in their journal.

    Attributes:
        is_local: Whether the model can be run for a few nodes alone.
        latest: The prediction that the last update made, or at first that of the whole graph.
        latest_nodes: The nodes of that prediction, or `None` for all.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        converter: DatasetConverter,
        tables: LiveTables,
        prepared: PreparedGraph,
        shows_trained_labels: bool,
    ) -> None:
        """Run the model on `prepared`, which is the whole of `tables`, and record what it does."""
        self.pipeline, self.converter, self.tables = pipeline, converter, tables
        self.members = [m for m in pipeline.ensemble.members if isinstance(m, NetworkPredictor)]
        self.shows_trained_labels, self.is_local = shows_trained_labels, True
        journal, graph, num_nodes = tables.journal, prepared.graph, prepared.graph.num_nodes
        self._caches = {member: ActivationCache(journal) for member in self.members}
        self._label_caches: dict[Hashable, ActivationCache] = {}
        with threads_for(graph):
            output = pipeline.ensemble.combine(self._record(m, prepared) for m in self.members)
        self.latest, self.latest_nodes = pipeline.to_prediction(prepared, output), None
        self.structure = NodeStructure(prepared, [m.settings for m in self.members], journal)
        self.edges = WeightedGraph(graph, prepared.dataset.arc_weights)
        self._mean_weight = (
            1.0 if graph.weights is None or not graph.num_edges else graph.weights.mean()
        )
        self._staleness, self._edge_changes = (
            GrowingArray(np.zeros(num_nodes), journal) for _ in range(2)
        )
        self._training_rows = GrowingArray(prepared.training_rows, journal)
        self._is_training_graph = bool((prepared.training_rows >= 0).any())
        self._observed = observed = prepared.observed_labels
        if observed:
            self._label_vectors = GrowingArray(observed.vectors, journal)
            self._is_known = GrowingArray(observed.is_known, journal)

    def apply(self, changed: ChangedRows) -> None:
        """Bring the nodes up to date that a change to the tables affects most."""
        tables, journal = self.tables, self.tables.journal
        nodes = np.unique(np.concatenate([NO_ROWS, *self._changed_nodes(changed)]))
        self._match_training_nodes(nodes)
        self._update_labels(tables.rows_of(nodes)[tables.layout.table])
        if not self._is_dated:
            nodes = self._update_graph(changed, nodes)
        journal.set(self, "latest_nodes", nodes := self._present(nodes))
        if len(nodes):
            journal.set(self, "latest", self.compute(nodes))

    def prediction_of(self, nodes: Rows) -> tuple[Prediction, Rows]:
        """Return a prediction that is up to date for some nodes, and their positions in it."""
        if self.latest_nodes is None:
            return self.latest, nodes
        if np.isin(nodes, self.latest_nodes).all():
            return self.latest, self.latest_nodes.searchsorted(nodes)
        distinct, positions = np.unique(nodes, return_inverse=True)
        return self.compute(distinct), positions

    def compute(self, nodes: Rows) -> Prediction:
        """Run the model for some ascending nodes, and store what they now send."""
        with quietly():  # Each row has been reported on when it was read.
            local = self._local_graph(nodes)
        with torch.inference_mode():
            output = self.pipeline.ensemble.combine(self._replay(m, local) for m in self.members)
        return self.pipeline.to_prediction(local, output)

    @property
    def is_fresh(self) -> bool:
        """Whether nothing has changed since the whole graph was computed."""
        return self.latest_nodes is None

    @property
    def _is_dated(self) -> bool:
        return bool(self.tables.layout.time_columns)

    def _record(self, member: NetworkPredictor, prepared: PreparedGraph) -> Output:
        settings, in_chunks = member.settings, member.runs_in_chunks(prepared)
        batch = member.batch(prepared, in_chunks)
        labels = prepared.propagated_labels(settings, member.like, in_chunks)
        if labels and label_key(settings) not in self._label_caches:
            cache = self._label_caches[label_key(settings)] = ActivationCache(self.tables.journal)
            labels[0].propagate(cache.record)
        graph = RecordingGraph(batch.graph, self._caches[member])
        output = member.network.eval().run_batch(replace(batch, graph=graph))
        is_global = member.network.has_global_attention or model_spec(settings).is_transductive
        self.is_local &= graph.is_replayable and not (is_global or settings.shuffle_curvature)
        return output

    def _replay(self, member: NetworkPredictor, local: LocalGraph) -> Output:
        batch = member.batch(local, in_chunks=False)
        with_senders = self._caches[member].replay(local.neighbourhood)
        graph = ReplayingGraph(batch.graph, with_senders)
        return member.network.run_batch(replace(batch, graph=graph))

    def _changed_nodes(self, changed: ChangedRows) -> Iterator[Rows]:
        """Yield the nodes whose own inputs have changed."""
        tables = self.tables
        for name, rows in changed:
            if name in tables.node_tables:
                yield tables.nodes_of(name, rows)
            for key in tables.layout.keys_of(name) if self._is_dated else []:
                if key.target in tables.node_tables:  # A new item changes its order's summaries.
                    parents = tables[name].fields[key][rows]
                    yield tables.nodes_of(key.target, parents[parents >= 0])

    def _present(self, nodes: Rows) -> Rows:
        tables, rows_of = self.tables, self.tables.rows_of(nodes).items()
        present = (
            tables.nodes_of(n, r[tables[n].fields[Attribute.IS_PRESENT][r]]) for n, r in rows_of
        )
        return np.sort(np.concatenate([*present]))

    def _update_graph(self, changed: ChangedRows, nodes: Rows) -> Rows:
        """Edit the graph and its structural features, and return the nodes to compute again."""
        tables = self.tables
        listed = [tables.edges_of(name, rows)[0] for name, rows in changed]
        pairs = pairs_from_keys(np.unique(pair_keys(np.concatenate(listed))))
        are_present = all(
            tables[name].fields[Attribute.IS_PRESENT][rows].all() for name, rows in changed
        )
        weights = np.ones(len(pairs))
        if not are_present or self.edges.arc_weights is not None:
            weights = self._present_weights(pairs) / self._mean_weight
        if (weights > _MAX_RELATIVE_WEIGHT).any():
            raise InputError(f"A weight may be at most {_MAX_RELATIVE_WEIGHT:g} times the mean.")
        edges, ends = self.edges.edited(tables.num_nodes, pairs, weights)
        tables.journal.set(self, "edges", edges)
        self.structure.update_degrees(edges, np.union1d(pairs, nodes))
        # A changed node passes its change on to its neighbours anyway.
        is_passed_on = (weights > 0) & np.isin(pairs, nodes).any(axis=1)
        stale = self._stale_nodes(nodes, pairs[~is_passed_on].ravel())
        self._measure(ends, stale)
        return stale

    def _present_weights(self, pairs: Rows) -> NDArray[np.float64]:
        """Return the weight that the tables now give to each pair, or 0 if no row links it."""
        tables, degrees = self.tables, self.structure.degrees[pairs.ravel()].reshape(-1, 2)
        # Any row that makes an edge is found from either end, and sooner from the smaller one.
        smaller = np.unique(np.where(degrees[:, 0] < degrees[:, 1], *pairs.T))
        incident: dict[str, Rows] = {}
        for name, rows in tables.incident_rows(smaller):
            rows = rows[tables[name].fields[Attribute.IS_PRESENT][rows]]
            incident[name] = np.union1d(incident.get(name, NO_ROWS), rows)
        found = [tables.edges_of(name, rows) for name, rows in incident.items()]
        listed, weights = map(np.concatenate, zip(*found, strict=True))
        is_wanted = np.isin(pair_keys(listed), pair_keys(pairs))
        return merged_weights(pairs, listed[is_wanted], weights[is_wanted])

    def _stale_nodes(self, changed: Rows, ends: Rows) -> Rows:
        """Spread staleness from changed nodes and from the ends of changed edges.

        Returns:
            The changed nodes, and the others that are now due to be computed again.
        """
        graph, due, stale = self.edges.graph, changed, changed
        amounts, receivers, received = np.ones(len(due)), ends, np.ones(len(ends))
        while len(due) or len(receivers):
            receivers = np.concatenate([receivers, graph.outgoing_arcs(due)[:, 1]])
            received = np.concatenate([received, np.repeat(amounts, graph.degrees[due])])
            nodes, positions = np.unique(receivers, return_inverse=True)
            totals = np.bincount(positions, received) / np.maximum(graph.degrees[nodes], 1)
            self._staleness[nodes] = totals = totals + np.nan_to_num(self._staleness[nodes])
            is_due = (totals >= _STALE_SHARE) & ~np.isin(nodes, stale)
            due, amounts = nodes[is_due], _DECAY * np.minimum(totals[is_due], 1)
            stale, receivers, received = np.union1d(stale, due), NO_ROWS, np.empty(0)
        self._staleness[stale] = 0
        return stale

    def _measure(self, ends: Rows, stale: Rows) -> None:
        """Count a changed edge at each of `ends`, and measure the stale nodes that have enough."""
        nodes, counts = np.unique(ends, return_counts=True)
        self._edge_changes[nodes] += counts  # A new node stays NaN, and is always measured.
        limits = _REMEASURED_SHARE * np.maximum(self.edges.graph.degrees[stale], 1)
        if len(due := stale[~(self._edge_changes[stale] < limits)]):
            self.structure.measure(self.edges, due)
            self._edge_changes[due] = 0

    def _update_labels(self, rows: Rows) -> None:
        """Store the labels that some rows of the labelled table show to the model."""
        table, nodes = self.tables.labelled, self.tables.nodes_of(self.tables.layout.table, rows)
        if self._observed:
            added = table.fields[Attribute.LABEL][rows], table.fields[Attribute.HAS_LABEL][rows]
            labels, is_known = self.pipeline.trained_labels(
                self._training_rows[nodes], self.shows_trained_labels, added
            )
            self._is_known[nodes] = is_known
            if is_known.any():
                self._label_vectors[nodes] = self.pipeline.observe(labels, is_known).vectors

    def _match_training_nodes(self, nodes: Rows) -> None:
        """Recognise the nodes of the training graph that are added to it again."""
        if not self._is_training_graph:
            return
        for name, rows in self.tables.rows_of(nodes[self._training_rows[nodes] < 0]).items():
            if (table := self.tables[name]).spec.has_ids:
                prefix = "" if name == self.tables.layout.table else f"{name}:"
                ids = as_text(table.fields[Attribute.ID][rows])
                found = [self._training_row_of.get(prefix + id, -1) for id in ids]
                self._training_rows[self.tables.nodes_of(name, rows)] = found

    @cached_property
    def _training_row_of(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(unpack_json(self.pipeline.training_graph.ids))}

    def _local_graph(self, nodes: Rows) -> LocalGraph:
        dataset, neighbourhood, weights = self._local_dataset(nodes)
        features = self.pipeline.preprocessor.transform(dataset.nodes, checks_drift=False)
        if self._is_dated:
            self._measure_dated(dataset, features, nodes)
        observed: ObservedLabels | None = self._observed and self._observed._replace(
            vectors=self._label_vectors[nodes], is_known=self._is_known[nodes]
        )
        return LocalGraph(
            dataset,
            features,
            self._training_rows[nodes],
            self._positions(dataset, neighbourhood),
            observed,
            neighbourhood=neighbourhood,
            weights=weights,
            structure=self.structure,
            label_caches=self._label_caches,
        )

    def _local_dataset(self, nodes: Rows) -> tuple[Dataset, Neighbourhood, NDArray[Any] | None]:
        """Return some nodes with any summaries, their rows of the graph, and its weights."""
        tables, converter, (graph, weights) = self.tables, self.converter, self.edges
        if not converter.plan:
            node_set = converter.node_set(tables[NODES].spec, tables[NODES].read(nodes))
            dataset = replace(converter.template, node_sets={NODES: node_set}, graph=graph)
            dataset, neighbourhood = restricted_to(dataset, nodes)
        else:
            selection = dependencies(tables, converter.plan, nodes)
            dataset = converter.plan.apply(converter.to_dataset(tables, selection))
            node_of = np.concatenate([tables.nodes_of(n, selection[n]) for n in tables.node_tables])
            order = node_of.argsort()
            positions = order[node_of[order].searchsorted(nodes)]
            if weights is not None and dataset.graph.weights is not None:
                weights = dataset.graph.per_arc(dataset.graph.weights / self._mean_weight)
            snapshots = [s._replace(weights=s.weights[positions]) for s in dataset.snapshots or []]
            dataset = replace(dataset, snapshots=[s for s in snapshots if s.weights.nnz])
            dataset = dataset.with_nodes(dataset.nodes.subset(positions))
            dataset, neighbourhood = restricted_to(dataset, positions, node_of)
        if weights is not None:
            weights = weights[neighbourhood.arcs].astype(np.float32)
        return dataset, neighbourhood, weights

    def _measure_dated(self, dataset: Dataset, features: NodeFeatures, nodes: Rows) -> None:
        """Store the degrees of some dated rows, and measure the curvature of the new ones."""
        structure, is_new = self.structure, self.structure.degrees[nodes] < 0
        structure.degrees[nodes] = dataset.graph.degrees
        if is_new.any():
            part = PreparedGraph(dataset, features, nodes, threads=1, is_reusable=False)
            for settings in (member.settings for member in self.members):
                profile = part.measured_curvature(settings)
                structure.set_curvature(nodes[is_new], settings, profile[is_new])

    def _positions(self, dataset: Dataset, neighbourhood: Neighbourhood) -> NDArray[Any] | None:
        rows = self._training_rows[neighbourhood.columns]
        return self.pipeline.training_graph.positions_in(dataset.graph, rows)
