"""What the estimators that predict a label for each node share."""

from typing import Any, Self, Unpack

import pandas as pd

from geomoe._util.console import quietly
from geomoe._util.errors import InputError, examples
from geomoe._util.files import PathLike
from geomoe.data.graph_data import Reading
from geomoe.data.labels import Targets
from geomoe.data.supplied import are_labels, with_labels
from geomoe.estimators.base import ForNodes, GraphEstimator
from geomoe.explain.held_out import answers_in
from geomoe.io.split_words import TEST
from geomoe.tasks.labelled import LabelledTask


class LabelledEstimator(GraphEstimator):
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
        **reading: Unpack[Reading],
    ) -> Self:
        """Trains the recipe's presets, and blends them on the validation nodes.

        Args:
            label: The column to predict; blank cells are unlabelled. A ``Data`` has ``y`` instead.
                Or the labels themselves, which may also stand in the place of ``nodes``: an array
                with one for each node, or a Series whose index holds ids, or rows of ``nodes``.
            id: The column that edges refer to. By default, the one that holds all their ends.
            split: A column of ``train``, ``val`` and ``test``. A ``Data`` has masks instead.
                Without either, labelled nodes are split 60/20/20, with duplicates on one side.
            group: A column, such as a household. Nodes that share a value in it stay in one part
                of the split. It is not a feature.
            out: A folder in which to keep the run, during training and after it.
            resume: Carries on the unfinished run in ``out``.
            overwrite: Allows ``out`` to hold other files, or a run, which stays in use until the
                new one has finished.
            reading: ``source``, ``target``, ``weight``, ``encoding``, ``bipartite``, ``features``,
                ``unlabelled``, ``ignore``, ``category``, ``text`` and ``text_model``, as the
                reference has them.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> sorted(model.scores_["test"])
            ['accuracy', 'average_precision', 'macro_f1', 'roc_auc']
        """
        nodes, label = _sorted_out(nodes, label)
        values, label = (label, None) if are_labels(label) else (None, label)
        label, split, group = (None if n is None else str(n) for n in (label, split, group))
        targets = Targets(label, split, values, group=group)
        return self.fit_to(targets, data, nodes, id, reading, out, resume, overwrite)

    def score(
        self,
        data: Any,
        nodes: Any = None,
        *,
        label: Any = None,
        id: str | None = None,
        **reading: Unpack[ForNodes],
    ) -> float:
        """Accuracy, R², or for several labels micro F1.

        It is that of the nodes in ``only``, or else of the test nodes, or without any of those with
        a label that is new to the model. ``label`` is as in ``fit``, and by default the same.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> model.score(graph) == model.scores_["test"]["accuracy"]
            True
        """
        nodes, label = _sorted_out(nodes, label)
        inference, rows = self._infer_for(data, nodes, id, reading)
        read, targets = inference.data, None if label is None else Targets(str(label))
        if are_labels(label):
            with quietly():
                read, targets = with_labels(read, Targets(values=label), nodes)
        with self._runtime().in_use(gradients=False):
            answers = answers_in(self.blend_, read, inference.remembered_rows, targets)
        scored = answers.held_out(TEST) if isinstance(rows, slice) else rows
        if len(without := scored[~answers.is_known[scored]]):
            raise InputError(f"There is no label to score {examples(read.graph.ids[without])} by.")
        assert issubclass(self.task, LabelledTask)
        return self.task.plain_score(inference, scored, answers.label[scored])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _sorted_out(nodes: Any, label: Any) -> tuple[Any, Any]:
    """Labels may come second, as in scikit-learn's ``fit(X, y)``."""
    is_second = label is None and are_labels(nodes) and not isinstance(nodes, pd.DataFrame)
    return (None, nodes) if is_second else (nodes, label)
