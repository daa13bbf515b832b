"""A trained model: everything that is needed to go from a dataset to a prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.array_store import check_store_is_shared, digest_of
from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe._util.ranks import check_same_on_all_ranks, rank_and_world_size
from geomoe.config.models import model_spec
from geomoe.data.dataset import Dataset
from geomoe.data.labels import TaskOptions, read_labels
from geomoe.data.observed_labels import ObservedLabels
from geomoe.data.prepared import PreparedGraph
from geomoe.data.preprocessor import Preprocessor
from geomoe.data.training_graph import TrainingGraphState
from geomoe.graph import Graph
from geomoe.io.split_words import TRAIN
from geomoe.nn.network import Output
from geomoe.tasks import TASKS
from geomoe.tasks.base import Task
from geomoe.tasks.label_inputs import KnownLabels, observe_labels
from geomoe.tasks.prediction import Prediction
from geomoe.tasks.targets.base import Labels, LabelTarget, Target
from geomoe.training.ensemble import Ensemble
from geomoe.training.runtime import Runtime

MaskedLabels = tuple[Labels, NDArray[np.bool_]]  # Each node's label, and whether it has one.


@dataclass(frozen=True)
class Pipeline:
    """A fitted preprocessor followed by an ensemble. It is what a saved run holds.

    Attributes:
        task: The task's key in `TASKS`.
        target: What is predicted.
        options: Where the training labels came from, and how the data was split.
        seed: The seed of training.
        preprocessor: How node columns become features.
        training_graph: The training graph's edges, labels and positions.
        ensemble: The trained predictors and their calibration.
    """

    task: str
    target: Target[Any]
    options: TaskOptions
    seed: int
    preprocessor: Preprocessor
    training_graph: TrainingGraphState
    ensemble: Ensemble

    @property
    def level(self) -> type[Task]:
        return TASKS[self.task].level

    @property
    def takes_labels(self) -> bool:
        """Whether any member takes observed labels as input."""
        return any(member.settings.takes_labels for member in self.ensemble.members)

    def prepare(
        self,
        dataset: Dataset,
        runtime: Runtime,
        known_labels: KnownLabels = "trained",
        checks_drift: bool = True,
        added_labels: MaskedLabels | None = None,
    ) -> PreparedGraph:
        """Encode a dataset, and carry over the labels and positions of nodes from training.

        Args:
            dataset: The data to predict on.
            runtime: Supplies the threads, and whether to show progress.
            known_labels: Which labels the model sees: those that it was trained on, those that
                are given in `dataset`, or none.
            checks_drift: Whether to compare the columns with those of training.
            added_labels: Further labels that the model sees, which replace those of training.
        """
        check_store_is_shared()
        dataset = self.preprocessor.with_summaries(dataset)
        graph, state = dataset.graph, self.training_graph
        self._check_graph(graph)
        features = self.preprocessor.transform(dataset.nodes, checks_drift)
        if rank_and_world_size()[1] > 1:
            check_same_on_all_ranks(digest_of(features.arrays_to_hash()), "node features")
        graphs = self.preprocessor.encode_graphs(dataset, checks_drift)
        rows = np.full(graph.num_nodes, -1)
        if graphs is not None:
            rows = state.match_graphs(graph, graphs.fingerprints(features.table))
        elif state.labels is not None or state.positions is not None:
            rows = state.match_nodes(dataset, features)
        return PreparedGraph(
            dataset,
            features,
            rows,
            positions=state.positions_in(graph, rows),
            observed_labels=self._observed_labels(dataset, rows, known_labels, added_labels),
            encoded_graphs=graphs,
            seed=self.seed,
            threads=runtime.threads,
            progress=runtime.progress,
        )

    def predict(self, prepared: PreparedGraph) -> Prediction:
        """Run the ensemble on the whole graph."""
        return self.to_prediction(prepared, self.ensemble.output(prepared))

    def to_prediction(self, prepared: PreparedGraph, output: Output) -> Prediction:
        """Return the ensemble's `output` on a graph together with all that interprets it."""
        main = self.ensemble.main_network
        return Prediction(
            prepared,
            output,
            main.network,
            main.settings,
            self.target,
            self.ensemble.calibration,
            self.training_graph,
            predict_on=self.predict,
        )

    def labels_in(self, dataset: Dataset, column: str | None) -> MaskedLabels:
        """Return the labels in a column of `dataset` or in its `y`, and which nodes have one."""
        assert isinstance(self.target, LabelTarget)
        return self.target.encode(read_labels(dataset, column, self.target.is_multilabel))

    def trained_labels(
        self, rows: NDArray[np.int64], are_shown: bool, added: MaskedLabels | None
    ) -> MaskedLabels:
        """Return the labels of some nodes, given their `rows` in the training graph or -1.

        Those are the `added` ones and, if they `are_shown`, those that the model was trained on.
        """
        state = self.training_graph
        assert state.labels is not None
        assert state.split is not None
        labels, is_known = (
            state.labels[rows],
            (rows >= 0) & (state.split[rows] == TRAIN) & are_shown,
        )
        if added is not None:
            labels[added[1]], is_known = added[0][added[1]], is_known | added[1]
        return labels, is_known

    def observe(self, labels: Labels, is_known: NDArray[np.bool_]) -> ObservedLabels:
        """Return labels in the form in which the members take them."""
        state, target, calibration = self.training_graph, self.target, self.ensemble.calibration
        assert isinstance(target, LabelTarget)
        assert state.labels is not None
        components = self.ensemble.main_network.settings.label_components
        train_labels = state.labels[state.split == TRAIN]
        return observe_labels(labels, is_known, train_labels, target, calibration, components)

    def _check_graph(self, graph: Graph) -> None:
        """Refuse a graph that is too large for a member, or that it has no weights for."""
        labels = self.training_graph.labels
        specs = {m.settings.model: model_spec(m.settings) for m in self.ensemble.members}
        for name, spec in specs.items():
            spec.check_size(name, graph)
            if spec.is_transductive and labels is not None:
                rows = self.training_graph.match_nodes_by_edges(graph)
                if not np.array_equal(rows, np.arange(len(labels))):
                    raise InputError(
                        f"The model {name} has weights for each node, so it needs the graph that "
                        "it was trained on, with the nodes in their order. A node table "
                        "(`nodes=`) sets that."
                    )

    def _observed_labels(
        self,
        dataset: Dataset,
        rows: NDArray[np.int64],
        which: KnownLabels,
        added: MaskedLabels | None,
    ) -> ObservedLabels | None:
        """Return the labels that the model may see, and tell the user how many there are."""
        if not self.takes_labels or self.training_graph.labels is None:
            if which == "given":
                log.warning(
                    "This model takes no labels as input, so `known_labels=` has no effect."
                )
            return None
        if which != "given":
            labels, is_known = self.trained_labels(rows, which == "trained", added)
        elif self.options.is_external:
            raise InputError(
                '`known_labels="given"` reads labels from the data, and this model\'s were '
                "passed apart from it. Train with them as a column, or as y."
            )
        else:
            column = None if dataset.nodes.table is None else self.options.label
            labels, is_known = self.labels_in(dataset, column)
        _report_known_labels(int(is_known.sum()), which)
        return self.observe(labels, is_known)


def _report_known_labels(count: int, which: KnownLabels) -> None:
    advice = 'To offer all the labels in this data, use `known_labels="given"`.'
    if count:
        source = f"that it was trained on. {advice}" if which == "trained" else "in this data."
        log.info("The model is shown the %s labels %s", f"{count:,}", source)
    elif which == "trained":
        log.warning(
            "By its edges or its features, this is not the graph that the model was trained on. "
            "So it predicts with no known labels, and may do worse. %s",
            advice,
        )
    else:
        log.warning("The model predicts with no known labels, and may do worse.")
