"""The estimators that give each node one class, or any number of labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import ClassifierTags

from geomoe.estimators.base import NodeArguments
from geomoe.estimators.node import NodeEstimator
from geomoe.io.cells import as_text, fold_text, is_number, normalise_name
from geomoe.io.ids import whole_number
from geomoe.tasks.targets.class_names import class_array
from geomoe.training.pipeline import Pipeline

_BOOLEANS = {"true": True, "false": False}


class NodeClassifier(NodeEstimator):
    """Learns the classes of some nodes, and predicts those of all.

    Every method takes `data` as a PyG `Data`, a networkx graph with node attributes, or edges (a
    file, a data frame or pairs) with the table `nodes` (a file or a data frame). Results have one
    row per node, in the order of the `Data`, the graph or the node table. With `only`, they have
    one row for each of those ids.

    The default model takes known labels as input. At prediction, `known_labels` says which:
    `"trained"` for the training labels that the run stores, if the graph is that of training;
    `"given"` for every label in the data that is passed; or `"none"`.

    Args:
        model: `"geomoe"`, the default, or a baseline such as `"gcn"`.
        recipe: `"auto"`, `"paper"`, `"tuned"`, or the path of a TOML file.
        settings: Values that take precedence over the recipe's.
        experts: For a geometry, a function from `(in_channels, out_channels)` to a module of your
            own that serves as its expert.
        seed: Fixes the split, the initial weights and dropout. `None` draws one.
        split_seed: Fixes the split instead, so that `seed` varies the training alone.
        device: `"auto"`, `"cpu"`, `"cuda"` or `"cuda:N"`.
        threads: How many CPU threads may work at once. By default, one for each available core.
        minutes: A limit on the time of `fit`. Spare time goes to variations of the best presets.
        progress: Whether long work shows a progress bar on a terminal.
        store: A folder that keeps the prepared graph on disk, for later calls and other machines.

    Example:
        >>> from geomoe.datasets import load_dataset
        >>> data = load_dataset("demo")
        >>> model = NodeClassifier(settings={"max_epochs": 20}).fit(data)
        >>> model.score(data) > model.scores_["baseline"]["test"]["accuracy"]
        True
        >>> list(model.why(data, node=7))
        ['id', 'prediction', 'probability', 'kind', 'name', 'value', 'effect', 'without']
    """

    task = "node"

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes or labels, in the order of the columns of `predict_proba`."""
        return class_array(self.run_.classes)

    def predict(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        **reading: Unpack[NodeArguments],
    ) -> NDArray[Any]:
        """Predict each node's class.

        That is the likeliest class. With two classes, a tuned threshold may decide instead.

        Args:
            data: The graph, in any form that `fit` takes.
            nodes: The node table, if `data` is a list of edges.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            **reading: `only` for some node ids, `known_labels`, and `fit`'s reading options.

        Returns:
            An array with a class for each node.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> set(model.predict(graph)) <= {"Mr. Hi", "Officer"}
            True
        """
        prediction, rows = self._predict_rows(data, nodes, id, reading)
        codes = prediction.calibration.predict(prediction.node_outputs)[rows]
        return np.asarray(class_array(prediction.target.classes)[codes])

    def predict_proba(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        **reading: Unpack[NodeArguments],
    ) -> NDArray[Any]:
        """Predict each node's probability of each class or label.

        Args:
            data: The graph, in any form that `fit` takes.
            nodes: The node table, if `data` is a list of edges.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            **reading: `only` for some node ids, `known_labels`, and `fit`'s reading options.

        Returns:
            An array with a row for each node, and a column for each of `classes_`.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> model.predict_proba(graph, only=[0, 33]).shape
            (2, 2)
        """
        prediction, rows = self._predict_rows(data, nodes, id, reading)
        return prediction.calibration.probabilities(prediction.node_outputs)[rows]

    def explain(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        probabilities: bool = False,
        embeddings: bool = False,
        **reading: Unpack[NodeArguments],
    ) -> pd.DataFrame:
        """Return each node's prediction together with its curvature and its routing.

        Args:
            data: The graph, in any form that `fit` takes.
            nodes: The node table, if `data` is a list of edges.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            probabilities: Whether to add a column `probability_CLASS` for each class.
            embeddings: Whether to add a column `embedding_N` for each dimension.
            **reading: `only` for some node ids, `known_labels`, and `fit`'s reading options.

        Returns:
            A table with the columns `id`, `prediction`, `confidence` (for one class a node),
                `curvature` and each expert's weight. Then come `known_label` and `known_split` as
                they were in training, and the node table's own id column.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> list(model.explain(graph))
            ['id', 'prediction', 'confidence', 'curvature', 'known_label', 'known_split']
        """
        return self._table(
            data, nodes, id, reading, probabilities=probabilities, embeddings=embeddings
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

    def _pipeline_for(self, nodes: Any) -> Pipeline:
        pipeline, target = self.pipeline_, self.pipeline_.target
        if not target.has_exclusive_classes or self.run_.label_is_external:
            return pipeline
        classes = _in_type_of_column(target.classes, nodes, self.run_.label)
        return replace(pipeline, target=replace(target, classes=classes))


class MultilabelClassifier(NodeClassifier):
    """A `NodeClassifier` for nodes that have any number of labels. It takes the same arguments.

    The label column holds lists, such as `a;b` or `["a", "b"]`. `[]` means no labels, and a blank
    means that the labels are unknown. The `y` of a `Data` has a column of 0 and 1 for each label.

    Example:
        >>> import networkx as nx
        >>> graph = nx.karate_club_graph()
        >>> for node, values in graph.nodes(data=True):
        ...     values["tags"] = [values.pop("club")] + ["busy"] * (graph.degree[node] > 4)
        >>> model = MultilabelClassifier(settings={"max_epochs": 20}).fit(graph, label="tags")
        >>> model.classes_.tolist(), model.predict(graph).shape
        (['Mr. Hi', 'Officer', 'busy'], (34, 3))
    """

    task = "multilabel"

    def predict(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        **reading: Unpack[NodeArguments],
    ) -> NDArray[Any]:
        """Predict which labels each node has.

        Args:
            data: The graph, in any form that `fit` takes.
            nodes: The node table, if `data` is a list of edges.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            **reading: `only` for some node ids, `known_labels`, and `fit`'s reading options.

        Returns:
            An array of 0 and 1, with a row for each node and a column for each of `classes_`.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> labels = [[node % 2, node > 9] for node in graph]
            >>> model = MultilabelClassifier("gcn").fit(graph, label=labels)
            >>> model.predict(graph).shape
            (34, 2)
        """
        prediction, rows = self._predict_rows(data, nodes, id, reading)
        return prediction.calibration.predict(prediction.node_outputs)[rows].astype(int)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _in_type_of_column(classes: Sequence[Any], frame: Any, label: str | None) -> Sequence[Any]:
    """Return the classes in the type of a data frame's label column, if `frame` is a data frame.

    Classes from a text file are strings, such as "True" or "3", which never equal a frame's values.
    """
    if not (isinstance(frame, pd.DataFrame) and label):
        return classes
    columns = [
        column for name, column in frame.items() if normalise_name(name) == normalise_name(label)
    ]
    if len(columns) != 1 or not len(values := columns[0].dropna().astype(object)):
        return classes
    texts, kind = as_text(np.array(classes, object)), pd.api.types.infer_dtype(values)
    if kind == "boolean" and all(fold_text(text) in _BOOLEANS for text in texts):
        typed: list[Any] = [_BOOLEANS[fold_text(text)] for text in texts]
    elif kind in ("integer", "floating") and all(is_number(t) and "," not in t for t in texts):
        are_whole = all(whole_number(text) or text.isdigit() for text in texts)
        typed = [int(whole_number(text) or text) if are_whole else float(text) for text in texts]
    elif kind == "string" and not set(texts).isdisjoint(values):
        typed = list(texts)
    else:
        return classes
    return typed if len(set(typed)) == len(typed) else classes
