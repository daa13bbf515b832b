"""The estimators that predict a label for each whole graph."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import ClassifierTags, RegressorTags

from geomoe._util.console import quietly
from geomoe._util.errors import InputError
from geomoe._util.files import PathLike
from geomoe.data.dataset import Dataset
from geomoe.data.external_labels import are_label_values, as_pandas, attach_labels
from geomoe.data.labels import TaskOptions
from geomoe.data.prepared import PreparedGraph
from geomoe.estimators.base import GraphEstimator
from geomoe.explain.held_out import NOT_IN_SPLIT, HeldOutSamples, true_labels
from geomoe.explain.queries import explanation_table
from geomoe.io.cells import as_text_list
from geomoe.io.collections.collection import find_graphs
from geomoe.io.reading import is_table
from geomoe.io.split_words import TEST, VAL
from geomoe.tasks import TASKS
from geomoe.tasks.graph import GraphTask, with_labels_by_position
from geomoe.tasks.label_inputs import KnownLabels
from geomoe.tasks.metrics import Scores
from geomoe.tasks.prediction import Prediction
from geomoe.tasks.targets.base import LabelTarget
from geomoe.tasks.targets.class_names import class_array
from geomoe.training.callbacks import Callback
from geomoe.training.runtime import Runtime

_GRAPHS_PER_CHUNK = 2048


class CollectionArguments(TypedDict, total=False):
    """The keyword arguments that say how to read a collection. Each is a command-line flag too."""

    graphs: Any
    smiles: str
    id: str
    source: str
    target: str
    encoding: str
    unlabelled: Any
    ignore: str | Sequence[str]
    category: str | Sequence[str]
    text: str | Sequence[str]
    text_model: str


class WholeGraphEstimator(GraphEstimator):
    """The base class of `GraphClassifier` and `GraphRegressor`, whose samples are whole graphs."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        nodes: Any = None,
        label: str | Sequence[str] | None = None,
        split: str | None = None,
        group: str | None = None,
        out: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
        warm_start: PathLike | GraphEstimator | None = None,
        callbacks: Sequence[Callback] = (),
        log_dir: PathLike | None = None,
        **reading: Unpack[CollectionArguments],
    ) -> Self:
        """Train networks and boosted trees on some graphs, and combine them on validation graphs.

        Args:
            X: A list or dataset of PyG or networkx graphs; a list of SMILES strings, or a table of
                them; a folder in the TU format; a folder or dictionary of the tables `graphs`,
                `nodes` and `edges`; or the table of edges, with `nodes` and `graphs`.
            y: A label for each graph, in their order. As in scikit-learn, no test graphs are then
                held out. Beside `graphs`, the table of nodes may stand here instead.
            nodes: The table of nodes, if `X` is that of the edges.
            label: The column of the graphs to predict, in place of `y`. Several columns of 0, 1
                and blanks are several labels. By default, it is the column `y` or `label`.
            split: A column of `train`, `val` and `test`. Without one, the graphs are split
                60/20/20, and molecules with the same scaffold stay together.
            group: A column whose equal values keep graphs in one part of the split.
            out: A folder in which to keep the run, during training and after it.
            resume: Whether to carry on the unfinished run in `out`.
            overwrite: Whether `out` may hold other files or a run.
            warm_start: A finished run to continue from, as its folder or a fitted estimator. Its
                split, arguments and settings carry over, and `scores_` has its test scores too.
            callbacks: Functions that receive an `EpochResult` after each epoch of each candidate,
                in the calling thread. One that returns `True` stops that candidate.
            log_dir: A folder in which to write TensorBoard's events, with a run for each candidate.
            **reading: `graphs`, `smiles`, `id`, `source`, `target`, `encoding`, `unlabelled`,
                `ignore`, `category`, `text` and `text_model`. Each means the same as the
                command-line flag of its name.

        Returns:
            The fitted estimator.

        Raises:
            InputError: If the data, a setting or the folder cannot be used.

        Example:
            >>> import networkx as nx
            >>> from geomoe import GraphClassifier
            >>> graphs = [make(n) for n in range(4, 24) for make in (nx.cycle_graph, nx.path_graph)]
            >>> model = GraphClassifier("trees").fit(graphs, ["ring", "path"] * 20)
            >>> model.predict([nx.cycle_graph(9)]).tolist()
            ['ring']
        """
        nodes, y = _nodes_and_labels(nodes, y, reading)
        if y is not None and label is not None:
            raise InputError("Give the labels, or name their column with `label=`, but not both.")
        options = TaskOptions.from_labels(as_text_list(label), split, group)
        if y is not None:
            is_matrix = len(getattr(y, "shape", ())) == 2 and self.task == "graph-regression"
            values = pd.DataFrame(y) if is_matrix and y.shape[1] > 1 else as_pandas(y)
            options = TaskOptions(None, split, group, values, has_test=split is not None)
        return self._fit(
            X,
            nodes,
            options,
            reading,
            out,
            resume,
            overwrite,
            warm_start=warm_start,
            callbacks=callbacks,
            log_dir=log_dir,
        )

    def score(
        self,
        X: Any,
        y: Any = None,
        *,
        nodes: Any = None,
        **reading: Unpack[CollectionArguments],
    ) -> float:
        """Score the model on some graphs.

        Args:
            X: The graphs, in any form that `fit` takes.
            y: Their labels. Without them, the labels in the data are used, and the score is on the
                graphs that the model neither trained nor validated on.
            nodes: The table of nodes, if `X` is that of the edges.
            **reading: `fit`'s options for reading the data.

        Returns:
            The accuracy for classes, R² for numbers, or micro F1 for several labels.

        Example:
            >>> import networkx as nx
            >>> from geomoe import GraphClassifier
            >>> graphs = [make(n) for n in range(4, 24) for make in (nx.cycle_graph, nx.path_graph)]
            >>> model = GraphClassifier("trees").fit(graphs, ["ring", "path"] * 20)
            >>> model.score([nx.cycle_graph(9), nx.path_graph(9)], ["ring", "path"])
            1.0
        """
        nodes, y = _nodes_and_labels(nodes, y, reading)
        with self._predicting():
            dataset = self._read(X, nodes, None, reading)
            if y is None:
                prepared, (rows, labels) = self._held_out(dataset, None, (TEST,))
            else:
                prepared = self._prepare(dataset, None)
                dataset, options = with_labels_by_position(dataset, TaskOptions(values=y))
                if options.values is not None:
                    with quietly():  # Its notices are about features, which are already encoded.
                        dataset, options = attach_labels(dataset, options, None)
                labels, is_known = self.pipeline_.labels_in(dataset, options.label)
                # A class that the model lacks counts as a mistake.
                is_known |= as_pandas(y).notna().to_numpy().reshape(len(labels), -1).any(axis=1)
                rows = np.flatnonzero(is_known & ~prepared.graphs.collection.is_empty)
                labels = labels[rows]
            prediction = self.pipeline_.predict(prepared)
            assert isinstance(prediction.target, LabelTarget)
            predicted = prediction.calibration.predict(prediction.node_outputs)[rows.ravel()]
            return prediction.target.default_score(predicted, labels)

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        *,
        nodes: Any = None,
        label: str | None = None,
        **reading: Unpack[CollectionArguments],
    ) -> Scores:
        """Score the model on every labelled graph that it did not learn from, and look for drift.

        A copy of a graph that it learned from is left out too. A class that the model lacks counts
        as a mistake.

        Args:
            X: The graphs, in any form that `fit` takes.
            y: Their labels, if those are not in the data.
            nodes: The table of nodes, if `X` is that of the edges.
            label: The column of the true labels. By default, the one used in training.
            **reading: `fit`'s options for reading the data.

        Returns:
            The scores under `test`, `baseline` and so on, as in `scores_`. `samples` counts what
                was scored and left out, and `drift` lists the columns that have drifted.

        Raises:
            InputError: If there is nothing to score, or the data cannot be used.

        Example:
            >>> import networkx as nx
            >>> from geomoe import GraphClassifier
            >>> graphs = [make(n) for n in range(4, 24) for make in (nx.cycle_graph, nx.path_graph)]
            >>> model = GraphClassifier("trees").fit(graphs, ["ring", "path"] * 20)
            >>> model.evaluate([nx.cycle_graph(9), nx.path_graph(30)], ["ring", "path"])["samples"]
            {'scored': 1, 'new': 1, 'left_out': 1}
        """
        nodes, y = _nodes_and_labels(nodes, y, reading)
        if y is not None and label is not None:
            raise InputError("Give the labels, or name their column with `label=`, but not both.")
        return self._evaluate(X, nodes, label if y is None else y, reading)

    def embed(  # type: ignore[override]
        self,
        X: Any,
        nodes: Any = None,
        **reading: Unpack[CollectionArguments],
    ) -> NDArray[Any]:
        """Return each graph's embedding, from the network with the largest weight.

        Args:
            X: The graphs, in any form that `fit` takes.
            nodes: The table of nodes, if `X` is that of the edges.
            **reading: `fit`'s options for reading the data.

        Returns:
            An array with a row for each graph. That of an invalid molecule is NaN.

        Example:
            >>> import networkx as nx
            >>> from geomoe import GraphRegressor
            >>> graphs = [nx.path_graph(n) for n in range(2, 40)]
            >>> model = GraphRegressor("gcn", settings={"max_epochs": 2}).fit(graphs, range(38))
            >>> len(model.embed(graphs))
            38
        """
        chunks = self._predictions(X, nodes, reading)
        return np.concatenate([_blanked(chunk.embedding, chunk) for chunk in chunks])

    def why(  # type: ignore[override]
        self,
        X: Any,
        nodes: Any = None,
        *,
        graph: Any = None,
        top: int = 5,
        for_class: Any = None,
        **reading: Unpack[CollectionArguments],
    ) -> pd.DataFrame:
        """Find the nodes, edges and columns that moved some predictions most.

        Args:
            X: The graphs, in any form that `fit` takes.
            nodes: The table of nodes, if `X` is that of the edges.
            graph: The id of the graph to explain, or a list of ids. In a list of graphs, that is a
                position from 0. By default, every graph is explained.
            top: The number of nodes, of edges and of columns to list for each prediction.
            for_class: The class or label to explain. By default, the likeliest one.
            **reading: `fit`'s options for reading the data.

        Returns:
            A table with a row for each reason. Its `effect` is what that input adds to the log
                odds, or to the predicted number, on average over random subgraphs. `without` is the
                prediction without that input alone.

        Example:
            >>> import networkx as nx
            >>> from geomoe import GraphClassifier
            >>> graphs = [make(n) for n in range(4, 24) for make in (nx.cycle_graph, nx.path_graph)]
            >>> model = GraphClassifier("trees").fit(graphs, ["ring", "path"] * 20)
            >>> model.why(graphs, graph=10, top=1)["kind"].tolist()
            ['node', 'edge']
        """
        question = {"node": graph, "pairs": None, "top": top, "for_class": for_class}
        return explanation_table(self._explanations(X, nodes, None, reading, **question))

    def explain(
        self,
        X: Any,
        nodes: Any = None,
        *,
        probabilities: bool = False,
        embeddings: bool = False,
        **reading: Unpack[CollectionArguments],
    ) -> pd.DataFrame:
        """Return the table that `geomoe predict` writes, with a row for each graph.

        Args:
            X: The graphs, in any form that `fit` takes.
            nodes: The table of nodes, if `X` is that of the edges.
            probabilities: Whether a classifier adds the probability of every class.
            embeddings: Whether to add each graph's embedding.
            **reading: `fit`'s options for reading the data.

        Returns:
            Each graph's id and prediction, and the mean curvature and routing of its nodes.

        Example:
            >>> import networkx as nx
            >>> from geomoe import GraphRegressor
            >>> graphs = [nx.path_graph(n) for n in range(2, 40)]
            >>> GraphRegressor("trees").fit(graphs, range(38)).explain(graphs).columns[:4].tolist()
            ['id', 'prediction', 'lower', 'upper']
        """
        options = {"probabilities": True} if probabilities else {}
        return self._table(X, nodes, None, reading, embeddings=embeddings, **options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.input_tags.two_d_array = True, False
        return tags

    def _read(self, data: Any, nodes: Any, id: str | None, reading: Mapping[str, Any]) -> Dataset:
        arguments = self._arguments(id, reading)
        return GraphTask.read_new(data, nodes, self.run_.preprocessor, arguments)

    def _evaluate_on(self, dataset: Dataset, nodes: Any, label: Any, runtime: Runtime) -> Scores:
        if are_label_values(label):
            dataset, options = with_labels_by_position(dataset, TaskOptions(values=label))
            label = options.values
        elif label is None:
            dataset = GraphTask.with_label_columns(dataset, self.pipeline_.target)
        return super()._evaluate_on(dataset, None, label, runtime)

    def _arguments(self, id: str | None, reading: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments for reading new data, among them those that training was given."""
        unlabelled = self.run_.column_roles.get("unlabelled")
        return {**self.run_.linking, "unlabelled": unlabelled, **reading} | (
            {"id": id} if id else {}
        )

    def _prepare(self, dataset: Dataset, known_labels: KnownLabels | None) -> PreparedGraph:
        return self.pipeline_.prepare(dataset, self._runtime())

    def _predictions(
        self, data: Any, nodes: Any, reading: Mapping[str, Any]
    ) -> Iterator[Prediction]:
        """Yield the predictions a chunk of graphs at a time, so that memory stays bounded."""
        with self._predicting() as runtime:
            preprocessor, arguments = self.run_.preprocessor, self._arguments(None, reading)
            chunks = GraphTask.read_new_chunks(
                data, nodes, preprocessor, arguments, _GRAPHS_PER_CHUNK
            )
            for number, dataset in enumerate(chunks):
                prepared = self.pipeline_.prepare(dataset, runtime, checks_drift=not number)
                yield self.pipeline_.predict(prepared)

    def _table(
        self, data: Any, nodes: Any, id: str | None, reading: Mapping[str, Any], **options: Any
    ) -> pd.DataFrame:
        level, target_type, _ = TASKS[self.run_.task]
        if unknown := options.keys() - {*level.table_options, *target_type.table_options}:
            raise InputError(f"`{min(unknown)}=` does not apply to a {self.run_.task} run.")
        only, chunks = (
            options.pop("only", None),
            self._predictions(data, nodes, {**reading, "id": id} if id else reading),
        )
        table = pd.concat([level.prediction_table(c, **options) for c in chunks], ignore_index=True)
        if only is None:
            return table
        return table.iloc[find_graphs(table["id"].to_numpy(), only)].reset_index(drop=True)

    def _held_out(
        self,
        dataset: Dataset,
        known_labels: KnownLabels | None,
        parts: tuple[int, ...] = (VAL, TEST),
    ) -> tuple[PreparedGraph, HeldOutSamples]:
        prepared = self._prepare(dataset, known_labels)
        dataset = GraphTask.with_label_columns(dataset, self.pipeline_.target)
        truth = true_labels(self.pipeline_, dataset, prepared.training_rows)
        truth.is_known[prepared.graphs.collection.is_empty] = False
        rows = truth.held_out(*parts, NOT_IN_SPLIT)
        return prepared, HeldOutSamples(rows[:, None], truth.labels[rows])


class GraphClassifier(WholeGraphEstimator):
    """Learns a class, or several labels, for each whole graph.

    It takes `NodeClassifier`'s arguments, and follows scikit-learn's contract, so a list of graphs
    works in `cross_val_score`. Results have a row for each graph, in their order. That of an
    invalid molecule is `None` or NaN.

    Example:
        >>> import networkx as nx
        >>> from sklearn.model_selection import cross_val_score
        >>> graphs = [make(n) for n in range(4, 34) for make in (nx.cycle_graph, nx.path_graph)]
        >>> cross_val_score(GraphClassifier("trees"), graphs, [0, 1] * 30, cv=3).tolist()
        [1.0, 1.0, 1.0]
    """

    task = "graph"
    other_tasks = ("graph-multilabel",)

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes or labels, in the order of the columns of `predict_proba`."""
        return class_array(self.run_.classes)

    def predict(
        self,
        X: Any,
        nodes: Any = None,
        **reading: Unpack[CollectionArguments],
    ) -> NDArray[Any]:
        """Predict each graph's class, or which labels it has.

        Args:
            X: The graphs, in any form that `fit` takes.
            nodes: The table of nodes, if `X` is that of the edges.
            **reading: `fit`'s options for reading the data.

        Returns:
            A class for each graph or, with several labels, a row of 0 and 1.

        Example:
            >>> import networkx as nx
            >>> graphs = [make(n) for n in range(4, 24) for make in (nx.cycle_graph, nx.path_graph)]
            >>> GraphClassifier("trees").fit(graphs, [0, 1] * 20).predict(graphs[10:12]).tolist()
            [0, 1]
        """
        results = []
        for chunk in self._predictions(X, nodes, reading):
            codes = chunk.calibration.predict(chunk.node_outputs)
            values = self.classes_[codes] if codes.ndim == 1 else codes.astype(int)
            results.append(_blanked(values, chunk, None if codes.ndim == 1 else np.nan))
        return np.concatenate(results)

    def predict_proba(
        self,
        X: Any,
        nodes: Any = None,
        **reading: Unpack[CollectionArguments],
    ) -> NDArray[Any]:
        """Predict each graph's probability of each class or label.

        Args:
            X: The graphs, in any form that `fit` takes.
            nodes: The table of nodes, if `X` is that of the edges.
            **reading: `fit`'s options for reading the data.

        Returns:
            An array with a row for each graph, and a column for each of `classes_`.

        Example:
            >>> import networkx as nx
            >>> graphs = [make(n) for n in range(4, 24) for make in (nx.cycle_graph, nx.path_graph)]
            >>> GraphClassifier("trees").fit(graphs, [0, 1] * 20).predict_proba(graphs).shape
            (40, 2)
        """
        chunks = self._predictions(X, nodes, reading)
        return np.concatenate(
            [_blanked(c.calibration.probabilities(c.node_outputs), c) for c in chunks]
        )

    def _task_for(self, data: Any, options: TaskOptions) -> str:
        return "graph-multilabel" if _has_several_labels(data, options) else self.task

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags(multi_label=True)
        return tags


class GraphMultilabelClassifier(GraphClassifier):
    """What the command line trains for several labels, even if one column holds them as lists."""

    task = "graph-multilabel"


class GraphRegressor(WholeGraphEstimator):
    """Learns a number for each whole graph, with an interval, as `GraphClassifier` does a class.

    It takes the arguments that `NodeClassifier` does.

    Example:
        >>> import networkx as nx
        >>> graphs = [nx.path_graph(n) for n in range(2, 80)]
        >>> model = GraphRegressor("trees").fit(graphs, [len(graph) for graph in graphs])
        >>> bool(abs(model.predict([nx.path_graph(40)])[0] - 40) < 4)
        True
    """

    task = "graph-regression"

    def _task_for(self, data: Any, options: TaskOptions) -> str:
        if _has_several_labels(data, options):
            raise InputError("A model predicts one number, so train a model for each label.")
        return self.task

    def predict(
        self,
        X: Any,
        nodes: Any = None,
        **reading: Unpack[CollectionArguments],
    ) -> NDArray[Any]:
        """Predict each graph's number.

        Args:
            X: The graphs, in any form that `fit` takes.
            nodes: The table of nodes, if `X` is that of the edges.
            **reading: `fit`'s options for reading the data.

        Returns:
            A number for each graph, or NaN for an invalid molecule.

        Example:
            >>> import networkx as nx
            >>> graphs = [nx.path_graph(n) for n in range(2, 40)]
            >>> GraphRegressor("trees").fit(graphs, range(38)).predict(graphs).shape
            (38,)
        """
        numbers: NDArray[Any] = self._table(X, nodes, None, reading)["prediction"].to_numpy()
        return numbers

    def predict_interval(
        self,
        X: Any,
        nodes: Any = None,
        **reading: Unpack[CollectionArguments],
    ) -> NDArray[Any]:
        """Predict an interval for each graph's number.

        Args:
            X: The graphs, in any form that `fit` takes.
            nodes: The table of nodes, if `X` is that of the edges.
            **reading: `fit`'s options for reading the data.

        Returns:
            An array with the lower and the upper bound of each graph.

        Example:
            >>> import networkx as nx
            >>> graphs = [nx.path_graph(n) for n in range(2, 40)]
            >>> GraphRegressor("trees").fit(graphs, range(38)).predict_interval(graphs).shape
            (38, 2)
        """
        bounds: NDArray[Any] = self._table(X, nodes, None, reading)[["lower", "upper"]].to_numpy()
        return bounds

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags


def _nodes_and_labels(nodes: Any, y: Any, reading: Mapping[str, Any]) -> tuple[Any, Any]:
    """Return the `nodes` and `y` arguments, given that the node table may stand in second place."""
    is_node_table = nodes is None and reading.get("graphs") is not None and is_table(y)
    return (y, None) if is_node_table else (nodes, list(y) if isinstance(y, range | tuple) else y)


def _has_several_labels(data: Any, options: TaskOptions) -> bool:
    """Return whether the options, or else the first PyG graph's `y`, hold several labels."""
    if options.values is not None or options.label or options.label_columns:
        return bool(options.label_columns) or isinstance(options.values, pd.DataFrame)
    if is_table(data) or isinstance(data, Mapping) or not isinstance(data, Iterable):
        return False
    graph: Any = data if hasattr(data, "ptr") else next(iter(data), None)
    shape: Any = getattr(getattr(graph, "y", None), "shape", ())
    if not shape or hasattr(graph, "ptr"):
        return len(shape) == 2 and shape[1] > 1  # A `Batch` has a row for each graph.
    return bool(shape[-1] > 1 and (shape[0] == 1 or shape[0] != graph.num_nodes))


def _blanked(values: NDArray[Any], prediction: Prediction, blank: Any = np.nan) -> NDArray[Any]:
    """Return a row of values for each graph, with blanks for one that has no nodes."""
    if not (is_empty := prediction.prepared.graphs.collection.is_empty).any():
        return values
    return np.where(is_empty.reshape(-1, *[1] * (values.ndim - 1)), np.array(blank), values)
