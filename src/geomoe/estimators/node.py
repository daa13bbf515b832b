"""What the estimators that predict a label for each node share."""

from collections.abc import Sequence
from typing import Any, Self, Unpack

import pandas as pd

from geomoe._util.console import quietly
from geomoe._util.errors import InputError, examples
from geomoe._util.files import PathLike
from geomoe.data.dataset import Dataset
from geomoe.data.external_labels import are_label_values, attach_labels
from geomoe.data.labels import TaskOptions
from geomoe.data.prepared import PreparedGraph
from geomoe.data.reading import ReadArguments
from geomoe.estimators.base import GraphEstimator, NodeArguments, PredictArguments
from geomoe.explain.held_out import HeldOutSamples, true_labels
from geomoe.io.split_words import TEST, VAL
from geomoe.live import LiveNodeModel
from geomoe.tasks.label_inputs import KnownLabels
from geomoe.tasks.metrics import Scores
from geomoe.tasks.targets.base import LabelTarget
from geomoe.training.callbacks import Callback


class NodeEstimator(GraphEstimator):
    """The base class of the estimators for a class, a number or several labels of each node."""

    def fit(
        self,
        data: Any,
        nodes: Any = None,
        *,
        label: Any = None,
        id: str | None = None,
        split: str | None = None,
        group: str | None = None,
        out: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
        warm_start: PathLike | GraphEstimator | None = None,
        callbacks: Sequence[Callback] = (),
        log_dir: PathLike | None = None,
        **reading: Unpack[ReadArguments],
    ) -> Self:
        """Train a network for each of the recipe's presets, and combine them on validation nodes.

        Args:
            data: A PyG `Data`, a networkx graph, or edges as a file, a data frame or pairs. It may
                also be linked tables: a folder, a workbook, a SQLite file, a database's URL, a
                dictionary of data frames, or a PyG `HeteroData`.
            nodes: The node table, as a file or a data frame, if `data` is a list of edges. As in
                scikit-learn's `fit(X, y)`, the labels may stand here instead.
            label: The column to predict, in which a blank cell is unlabelled. A column of any
                table, the edges too, can be named like `orders.returned`. A `Data` has `y`
                instead. It may also be the labels themselves: an array with one for each node, or
                a Series whose index holds node ids or is that of `nodes`.
            id: The column of `nodes` that the edges refer to. By default, the one that fits them.
            split: A column of `train`, `val` and `test`. A `Data` has masks instead. Without
                either, the labelled nodes are split 60/20/20, with duplicates on one side.
            group: A column, such as a household, whose equal values keep nodes in one part of the
                split. It is not a feature.
            out: A folder in which to keep the run, during training and after it.
            resume: Whether to carry on the unfinished run in `out`.
            overwrite: Whether `out` may hold other files or a run. That run stays in use until
                the new one has finished.
            warm_start: A finished run to continue from, as its folder or a fitted estimator. Its
                split, arguments and settings carry over, and `scores_` has its test scores too.
            callbacks: Functions that receive an `EpochResult` after each epoch of each candidate,
                in the calling thread. One that returns `True` stops that candidate.
            log_dir: A folder in which to write TensorBoard's events, with a run for each candidate.
            **reading: The reading options: `source`, `target`, `weight`, `encoding`,
                `bipartite`, `features`, `unlabelled`, `ignore`, `category`, `text`, `text_model`,
                `directed`, `key`, `time` and `horizon`. Each means the same as the command-line
                flag of its name.

        Returns:
            The fitted estimator.

        Raises:
            InputError: If the data, a setting or the folder cannot be used.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> sorted(model.scores_["test"])
            ['accuracy', 'average_precision', 'macro_f1', 'roc_auc']
        """
        nodes, label = _table_and_label(nodes, label)
        values, label = (label, None) if are_label_values(label) else (None, label)
        label, split, group = (
            None if name is None else str(name) for name in (label, split, group)
        )
        options = TaskOptions(label, split, group, values)
        return self._fit(
            data,
            nodes,
            options,
            {**reading, "id": id},
            out,
            resume,
            overwrite,
            warm_start=warm_start,
            callbacks=callbacks,
            log_dir=log_dir,
        )

    def score(
        self,
        data: Any,
        nodes: Any = None,
        *,
        label: Any = None,
        id: str | None = None,
        **reading: Unpack[NodeArguments],
    ) -> float:
        """Score the model on labelled nodes that it did not learn from.

        Those are the nodes in `only`, or else the test nodes of training. If the graph has no test
        nodes, they are the labelled nodes that are new to the model.

        Args:
            data: The graph, in any form that `fit` takes.
            nodes: The node table, if `data` is a list of edges.
            label: The true labels, as for `fit`. By default, the column used in training.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            **reading: `only` for some node ids, `known_labels`, and `fit`'s reading options.

        Returns:
            The accuracy for classes, R² for numbers, or micro F1 for several labels.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> model.score(graph) == model.scores_["test"]["accuracy"]
            True
        """
        nodes, label = _table_and_label(nodes, label)
        prediction, rows = self._predict_rows(data, nodes, id, reading)
        dataset, column = prediction.prepared.dataset, None if label is None else str(label)
        if are_label_values(label):
            with quietly():
                dataset, options = attach_labels(dataset, TaskOptions(values=label), nodes)
            column = options.label
        with self._predicting():
            truth = true_labels(self.pipeline_, dataset, prediction.prepared.training_rows, column)
            scored = truth.held_out(TEST) if isinstance(rows, slice) else rows
            if len(unlabelled := scored[~truth.is_known[scored]]):
                raise InputError(
                    f"There is no label to score {examples(dataset.graph.ids[unlabelled])} by."
                )
            assert isinstance(prediction.target, LabelTarget)
            predicted = prediction.calibration.predict(prediction.node_outputs)
            return prediction.target.default_score(predicted[scored], truth.labels[scored])

    def evaluate(
        self,
        data: Any,
        nodes: Any = None,
        *,
        label: Any = None,
        id: str | None = None,
        **reading: Unpack[ReadArguments],
    ) -> Scores:
        """Score the model on every labelled row that it did not learn from, and look for drift.

        A class that the model lacks counts as a mistake.

        Args:
            data: The graph, in any form that `fit` takes.
            nodes: The node table, if `data` is a list of edges.
            label: The true labels, as for `fit`. By default, the column used in training.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            **reading: `fit`'s options for reading the data, such as `source` and `weight`.

        Returns:
            The scores under `test`, `baseline` and so on, as in `scores_`. `samples` counts what
                was scored and left out, and `drift` lists the columns that have drifted.

        Raises:
            InputError: If there is nothing to score, or the data cannot be used.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> graph.add_node(34, club="Officer")
            >>> model.evaluate(graph)["samples"]
            {'scored': 7, 'new': 1, 'left_out': 28}
        """
        return self._evaluate(data, *_table_and_label(nodes, label), {**reading, "id": id})

    def attach(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        **reading: Unpack[PredictArguments],
    ) -> LiveNodeModel:
        """Keep a graph in memory, to change it and predict some nodes within milliseconds.

        Args:
            data: The graph, in any form that `fit` takes. It is copied.
            nodes: The node table, if `data` is a list of edges.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            **reading: `known_labels`, and `fit`'s options for reading the data.

        Returns:
            The model on that graph. It is not affected if this estimator is fitted again.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> live = NodeClassifier("gcn").fit(graph, label="club", ignore="weight").attach(graph)
            >>> live.predict_proba(live.add(edges=[("new", 33)])).shape
            (1, 2)
        """
        return self._attach(LiveNodeModel, data, nodes, id, reading)

    def _held_out(
        self, dataset: Dataset, known_labels: KnownLabels | None
    ) -> tuple[PreparedGraph, HeldOutSamples]:
        prepared = self._prepare(dataset, known_labels)
        truth = true_labels(self.pipeline_, dataset, prepared.training_rows)
        nodes = truth.held_out(VAL, TEST)
        return prepared, HeldOutSamples(nodes[:, None], truth.labels[nodes])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _table_and_label(nodes: Any, label: Any) -> tuple[Any, Any]:
    """Return the `nodes` and `label` arguments, given that labels may be passed in second place."""
    are_second = label is None and are_label_values(nodes) and not isinstance(nodes, pd.DataFrame)
    return (None, nodes) if are_second else (nodes, label)
