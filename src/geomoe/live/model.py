"""The public classes of live prediction."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geomoe._util.console import log, quietly
from geomoe._util.errors import InputError
from geomoe._util.ranks import single_process
from geomoe.data.dataset import EDGES, Dataset
from geomoe.data.prepared import PreparedGraph
from geomoe.explain.queries import explain_predictions, explanation_table
from geomoe.live.arrays import Rows
from geomoe.live.datasets import DatasetConverter, typed_ids
from geomoe.live.editing import Editor
from geomoe.live.links import LinkState
from geomoe.live.reading import as_table, id_cells, with_named_ends
from geomoe.live.state import LiveState
from geomoe.live.tables import Attribute, ChangedRows, Fields, LiveTables
from geomoe.tasks.label_inputs import KnownLabels
from geomoe.tasks.node import node_table
from geomoe.tasks.pair.scoring import PairScorer
from geomoe.tasks.pair.tables import pair_table, scored_pairs, suggestions
from geomoe.tasks.prediction import Prediction
from geomoe.tasks.targets.base import LabelTarget
from geomoe.tasks.targets.class_names import class_array
from geomoe.training.pipeline import Pipeline
from geomoe.training.runtime import Runtime

_MAX_REMOVED_SHARE = 0.25  # Beyond this, an update refreshes, to free the removed rows' memory.


class LiveModel:
    """A fitted model with its graph in memory. An estimator's `attach` makes one.

    An update is applied whole, or raises `InputError` and changes nothing. Any number of threads
    may call the methods.

    Rows are passed as a data frame, a file, a dictionary, or a list of dictionaries. Edges may also
    be pairs of ids, and rows that need no columns may be ids. For linked tables, the argument is
    named after the table, as in `add(orders=rows)`.

    Example:
        >>> import networkx as nx
        >>> from geomoe import NodeClassifier
        >>> graph = nx.karate_club_graph()
        >>> live = NodeClassifier("gcn").fit(graph, label="club", ignore="weight").attach(graph)
        >>> live.add(edges=[("new", 32), ("new", 33)]).tolist()
        ['new']
        >>> live.predict_proba(["new"]).shape
        (1, 2)
    """

    _state_type: ClassVar[type[LiveState]] = LiveState

    def __init__(
        self,
        pipeline: Pipeline,
        dataset: Dataset,
        prepared: PreparedGraph,
        runtime: Runtime,
        known_labels: KnownLabels,
    ) -> None:
        self._pipeline, self._runtime, self._known_labels = pipeline, runtime, known_labels
        self._converter = DatasetConverter(dataset, pipeline.preprocessor)
        # Updates take both locks. A refresh takes only the first while it works, so reads go on.
        self._update_lock, self._lock = threading.Lock(), threading.Lock()
        self._whole_graph: PreparedGraph | None = None  # It is prepared when `why` needs it.
        labels = Fields()
        if observed := prepared.observed_labels:
            rows = slice(dataset.num_samples)
            is_given = observed.is_known[rows] & (known_labels == "given")
            labels = {Attribute.LABEL: observed.labels[rows], Attribute.HAS_LABEL: is_given}
        tables = self._converter.to_tables(dataset, labels)
        self._state = self._new_state(tables, replace(prepared, progress=False))
        if not self._state.is_local:
            log.warning("This model reads the whole graph at once, so each update runs it again.")

    def add(
        self, edges: Any = None, nodes: Any = None, *, features: Any = None, **tables: Any
    ) -> NDArray[Any]:
        """Add nodes and edges, or rows of linked tables.

        Args:
            edges: The new edges, with the columns that the model uses, such as their weight.
            nodes: The new nodes, with their ids and the columns that the model uses. If it uses
                none, an edge may also name a new node.
            features: The new nodes' rows of the feature matrix, or of a PyG `x`.
            **tables: The new rows of each linked table.

        Returns:
            The ids of the new rows that can be predicted. Rows that have no ids of their own, such
                as labelled edges, are numbered on from the last.

        Raises:
            InputError: If an id is taken, a column is missing, a cell cannot be read, or a row
                refers to one that does not exist.

        Example:
            >>> import networkx as nx
            >>> from geomoe import LinkPredictor
            >>> graph = nx.path_graph(60)
            >>> live = LinkPredictor("gcn").fit(graph).attach(graph)
            >>> live.add(edges=[(59, 60), (60, 61)]).tolist()
            [60, 61]
        """
        given, ids = {"nodes": nodes, "edges": edges, **tables}, list[Any]()

        def edit(editor: Editor) -> ChangedRows:
            size = (table := editor.tables.labelled).size
            changed = editor.add(given, features)
            ids.extend(table.column(Attribute.ID)[size:].tolist())
            return changed

        self._update(edit)
        return typed_ids(np.fromiter(ids, object))

    def remove(self, edges: Any = None, nodes: Any = None, **tables: Any) -> None:
        """Remove nodes and edges, or rows of linked tables.

        Args:
            edges: The edges to remove. All edges that have these ends go, unless they differ in
                a given weight, time or other column that the model uses.
            nodes: The ids of the nodes to remove. Their edges go with them.
            **tables: The ids of the rows to remove, or for a table without ids the rows themselves.

        Raises:
            InputError: If a row does not exist, or another row that is not an edge refers to it.

        Example:
            >>> import networkx as nx
            >>> from geomoe import LinkPredictor
            >>> graph = nx.path_graph(60)
            >>> live = LinkPredictor("gcn").fit(graph).attach(graph)
            >>> live.remove(edges=[(0, 1)], nodes=[30])
        """
        self._update(lambda editor: editor.remove({"nodes": nodes, "edges": edges, **tables}))

    def update(self, nodes: Any = None, *, features: Any = None, **tables: Any) -> None:
        """Change some columns of some nodes, or of rows of linked tables.

        Args:
            nodes: Rows with the nodes' ids and the columns to change. Other columns stay.
            features: Those nodes' new rows of the feature matrix.
            **tables: The same for each linked table.

        Raises:
            InputError: If an id or a column does not exist, or a cell cannot be read.

        Example:
            >>> import networkx as nx
            >>> from geomoe import LinkPredictor
            >>> graph = nx.karate_club_graph()
            >>> live = LinkPredictor("gcn").fit(graph, ignore="weight").attach(graph)
            >>> live.update(nodes={"id": 8, "club": "Officer"})
        """
        self._update(lambda editor: editor.update({"nodes": nodes, **tables}, features))

    def refresh(self) -> None:
        """Compute everything again, after which results equal those of the estimator's methods.

        It takes about as long as `attach`. Meanwhile, other threads can read and not update.

        Example:
            >>> import networkx as nx
            >>> from geomoe import LinkPredictor
            >>> graph = nx.path_graph(60)
            >>> live = LinkPredictor("gcn").fit(graph).attach(graph)
            >>> live.refresh()
        """
        with self._update_lock:
            state = self._refreshed_state()
            with self._lock:
                self._state, self._whole_graph = state, None

    def why(
        self, ids: Any = None, *, pairs: Any = None, top: int = 5, for_class: Any = None
    ) -> pd.DataFrame:
        """Find the columns, words and neighbours that moved some predictions most.

        It explains the predictions that `refresh` would give, and the first call after an update
        takes about as long as that.

        Args:
            ids: The id of the node to explain, or a list of ids. A link model explains each one's
                best suggestion.
            pairs: For a link model, the pairs to explain instead.
            top: The number of columns, of words and of neighbours to list for each prediction.
            for_class: The class or label to explain. By default, the likeliest one.

        Returns:
            The table that the estimator's `why` returns.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> live = NodeClassifier("gcn").fit(graph, label="club", ignore="weight").attach(graph)
            >>> live.why(11)["kind"].tolist()
            ['neighbour', 'source']
        """
        if ids is None and pairs is None:
            raise InputError("Give the ids of the nodes to explain.")
        with self._update_lock:
            prepared = self._prepared_whole()
            if ids is not None:
                ids = self._state.tables.labelled.fields[Attribute.ID][self._editor().find(ids)]
        question = {"node": ids, "pairs": pairs, "top": top, "for_class": for_class}
        with self._computing():
            explained = explain_predictions(self._pipeline, prepared, self._runtime, **question)
        return explanation_table(explained)

    def _editor(self) -> Editor:
        is_given = self._known_labels == "given"
        return Editor(self._pipeline, self._converter, self._state.tables, is_given)

    def _update(self, edit: Callable[[Editor], ChangedRows]) -> None:
        with self._update_lock, self._locked(commit=True):
            if not (changed := edit(self._editor())):
                return
            if self._state.is_local and self._state.tables.removed_share <= _MAX_REMOVED_SHARE:
                self._state.apply(changed)
            else:
                self._state = self._refreshed_state()
            self._whole_graph = None

    @contextmanager
    def _locked(self, commit: bool = False) -> Iterator[None]:
        """Hold the state. A read's changes are undone, so that no result depends on other reads."""
        with (
            self._computing(),
            self._lock,
            self._state.tables.journal.transaction(commit),
        ):
            yield

    @contextmanager
    def _computing(self) -> Iterator[None]:
        with self._runtime.in_use(gradients=False), single_process():
            yield

    def _new_state(self, tables: LiveTables, prepared: PreparedGraph) -> LiveState:
        shows_trained = self._known_labels == "trained"
        return self._state_type(self._pipeline, self._converter, tables, prepared, shows_trained)

    def _refreshed_state(self) -> LiveState:
        with self._computing():
            tables = self._state.tables.compacted()
            return self._new_state(tables, self._prepare(tables))

    def _prepared_whole(self) -> PreparedGraph:
        """Return the present graph as a refresh would prepare it. Updates must be locked out."""
        if self._state.is_fresh:
            return self._state.latest.prepared
        if self._whole_graph is None:
            with self._computing(), quietly():
                self._whole_graph = self._prepare(self._state.tables.compacted())
        return self._whole_graph

    def _prepare(self, tables: LiveTables) -> PreparedGraph:
        """Prepare tables without removed rows. Such a graph seldom recurs, so it is not cached."""
        labels, table, nodes = None, tables.labelled, np.arange(tables.num_nodes)
        if Attribute.LABEL in table.fields:  # The nodes of other tables come later, and are blank.
            labels = table.fields[Attribute.LABEL][nodes], table.fields[Attribute.HAS_LABEL][nodes]
        which: KnownLabels = "trained" if self._known_labels == "trained" else "none"
        dataset = self._converter.to_dataset(tables)
        # Rows that an update accepted must not be refused later for their drift.
        prepared = self._pipeline.prepare(
            dataset, self._runtime, which, checks_drift=False, added_labels=labels
        )
        return replace(prepared, progress=False, is_reusable=False)


class LiveNodeModel(LiveModel):
    """A `LiveModel` that predicts a class, a number or several labels, for nodes or table rows.

    Example:
        >>> import networkx as nx
        >>> from geomoe import NodeClassifier
        >>> graph = nx.karate_club_graph()
        >>> live = NodeClassifier("gcn").fit(graph, label="club", ignore="weight").attach(graph)
        >>> live.classes_.tolist()
        ['Mr. Hi', 'Officer']
    """

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes or labels, in the order of the columns of `predict_proba`."""
        return class_array(self._pipeline.target.classes)

    def add_labels(self, labels: Any) -> None:
        """Show the model labels that have become known, which it uses to predict other nodes.

        Args:
            labels: A dictionary or a Series, from ids to labels. `None` withdraws an added label.

        Raises:
            InputError: If an id does not exist, or a class was not in training.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("trees").fit(graph, label="club", ignore="weight")
            >>> model.attach(graph).add_labels({8: "Officer"})
        """
        self._update(lambda editor: editor.add_labels(labels))

    def predict(self, ids: Any) -> NDArray[Any]:
        """Predict the class or the number of some nodes, or which labels they have.

        Args:
            ids: One id, or a list of ids.

        Returns:
            An array with a row for each id, as the estimator's `predict` gives it.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> live = NodeClassifier("gcn").fit(graph, label="club", ignore="weight").attach(graph)
            >>> live.predict([0, 33]).shape
            (2,)
        """
        with self._predicting(ids) as (prediction, rows):
            predicted = prediction.calibration.predict(prediction.outputs_of(rows))
        if prediction.target.has_exclusive_classes:
            return np.asarray(self.classes_[predicted])
        return predicted.astype(int) if prediction.target.classes else predicted

    def predict_proba(self, ids: Any) -> NDArray[Any]:
        """Predict some nodes' probability of each class or label.

        Args:
            ids: One id, or a list of ids.

        Returns:
            An array with a row for each id, and a column for each of `classes_`.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> live = NodeClassifier("gcn").fit(graph, label="club", ignore="weight").attach(graph)
            >>> live.predict_proba(0).shape
            (1, 2)
        """
        if not self._pipeline.target.classes:
            raise InputError("A regression has no probabilities. Use ``predict_interval``.")
        with self._predicting(ids) as (prediction, rows):
            return prediction.calibration.probabilities(prediction.outputs_of(rows))

    def predict_interval(self, ids: Any) -> NDArray[Any]:
        """Predict an interval for the number of some nodes.

        Args:
            ids: One id, or a list of ids.

        Returns:
            An array with a row for each id, which has the lower and the upper end.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeRegressor
            >>> graph = nx.path_graph(60)
            >>> live = NodeRegressor("gcn").fit(graph, label=list(range(60))).attach(graph)
            >>> live.predict_interval(30).shape
            (1, 2)
        """
        target = self._pipeline.target
        assert isinstance(target, LabelTarget)
        if target.classes:
            raise InputError("Only a regression has intervals. Use ``predict_proba``.")
        with self._predicting(ids) as (prediction, rows):
            columns = target.result_columns(prediction.calibration, prediction.outputs_of(rows))
        return np.column_stack([columns["lower"], columns["upper"]])

    def explain(
        self, ids: Any, *, probabilities: bool = False, embeddings: bool = False
    ) -> pd.DataFrame:
        """Return some nodes' predictions together with their curvature and their routing.

        Args:
            ids: One id, or a list of ids.
            probabilities: Whether a classifier adds a column for each class.
            embeddings: Whether to add a column for each dimension of the embedding.

        Returns:
            The rows of the table that the estimator's `explain` returns.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> live = NodeClassifier("gcn").fit(graph, label="club", ignore="weight").attach(graph)
            >>> list(live.explain(0))[:4]
            ['id', 'prediction', 'confidence', 'curvature']
        """
        with self._predicting(ids) as (prediction, rows):
            has_classes = bool(prediction.target.classes)
            return node_table(prediction, rows, probabilities and has_classes, embeddings)

    @contextmanager
    def _predicting(self, ids: Any) -> Iterator[tuple[Prediction, Rows]]:
        with self._locked():
            tables = self._state.tables
            nodes = tables.nodes_of(tables.layout.table, self._editor().find(ids))
            yield self._state.prediction_of(nodes)


class LiveLinkModel(LiveModel):
    """A `LiveModel` that scores pairs of nodes and suggests links.

    Example:
        >>> import networkx as nx
        >>> from geomoe import LinkPredictor
        >>> graph = nx.path_graph(60)
        >>> live = LinkPredictor("gcn").fit(graph).attach(graph)
        >>> len(live.suggest(live.add(edges=[(59, 60)]), top=3))
        3
    """

    _state_type = LinkState
    _state: LinkState

    def suggest(self, ids: Any, *, top: int = 5) -> pd.DataFrame:
        """Suggest the likeliest links that some nodes lack.

        Args:
            ids: One id, or a list of ids.
            top: The number of suggestions for each node.

        Returns:
            The table that `LinkPredictor.suggest` returns.

        Example:
            >>> import networkx as nx
            >>> from geomoe import LinkPredictor
            >>> graph = nx.path_graph(60)
            >>> live = LinkPredictor("gcn").fit(graph).attach(graph)
            >>> live.suggest(9, top=2)["source"].tolist()
            [9, 9]
        """
        with self._locked():
            nodes, state = pd.unique(self._editor().find(ids)), self._state
            return suggestions(
                state.scorer(nodes), nodes, top, state.chance_scaling
            ).infer_objects()

    def score_pairs(self, pairs: Any) -> pd.DataFrame:
        """Predict the probability that each of some pairs is a link.

        A pair that is already an edge is scored as if it were not. That needs the whole graph to be
        computed again, so it is slow.

        Args:
            pairs: The pairs of ids, in any form that `add` takes edges in.

        Returns:
            The table that `LinkPredictor.score_pairs` returns.

        Example:
            >>> import networkx as nx
            >>> from geomoe import LinkPredictor
            >>> graph = nx.path_graph(60)
            >>> live = LinkPredictor("gcn").fit(graph).attach(graph)
            >>> list(live.score_pairs([(0, 2)]))
            ['source', 'target', 'probability']
        """
        with self._locked():
            nodes = self._find_pairs(pairs)
            if not self._state.edges.graph.has_edges(nodes).any():
                scorer = self._state.scorer(nodes.ravel())
                return pair_table(scorer.graph, nodes, scorer.logits(nodes)).infer_objects()
        with self._update_lock:
            present = self._state.tables.labelled.present_rows()
            nodes, prepared = present.searchsorted(self._find_pairs(pairs)), self._prepared_whole()
        with self._computing():
            return scored_pairs(PairScorer(self._pipeline.predict(prepared)), nodes)

    def _find_pairs(self, pairs: Any) -> Rows:
        spec, editor = self._state.tables[EDGES].spec, self._editor()
        if not len(table := as_table(pairs, spec)):
            raise InputError("No pair was given.")
        table = with_named_ends(spec, table)
        ends = enumerate(spec.key_columns.values())
        return np.stack([editor.find(id_cells(table, name), side) for side, name in ends], 1)
