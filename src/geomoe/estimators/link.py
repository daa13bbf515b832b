"""The estimator that scores pairs of nodes and suggests links."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, Unpack

import pandas as pd
from sklearn.metrics import roc_auc_score

from geomoe._util.errors import InputError
from geomoe._util.files import PathLike
from geomoe.data.dataset import Dataset
from geomoe.data.labels import TaskOptions
from geomoe.data.links.sides import with_detected_sides
from geomoe.data.prepared import PreparedGraph
from geomoe.data.reading import ReadArguments
from geomoe.estimators.base import GraphEstimator, PredictArguments
from geomoe.estimators.evaluating import evaluate_links
from geomoe.explain.held_out import HeldOutSamples, held_out_links
from geomoe.live import LiveLinkModel
from geomoe.tasks.label_inputs import KnownLabels
from geomoe.tasks.metrics import Scores
from geomoe.tasks.pair.scoring import PairScorer
from geomoe.training.callbacks import Callback
from geomoe.training.runtime import Runtime


class LinkPredictor(GraphEstimator):
    """Learns which pairs of nodes are linked, to score pairs and to suggest missing links.

    It takes the arguments and the kinds of data that `NodeClassifier` does, and needs no labels or
    features.

    Example:
        >>> import networkx as nx
        >>> graph = nx.les_miserables_graph()
        >>> model = LinkPredictor(settings={"max_epochs": 20}).fit(graph)
        >>> list(model.suggest(graph, only="Cosette", top=3))
        ['source', 'target', 'probability', 'chance', 'reason']
        >>> model.score(graph) > 0.5
        True
    """

    task = "link"

    def fit(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        split: str | None = None,
        label: str | None = None,
        out: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
        warm_start: PathLike | GraphEstimator | None = None,
        callbacks: Sequence[Callback] = (),
        log_dir: PathLike | None = None,
        **reading: Unpack[ReadArguments],
    ) -> Self:
        """Train on 85% of the edges, validate on 5% and test on 10%.

        Every input of the model is computed from the training edges alone.

        Args:
            data: A PyG `Data`, a networkx graph, or edges as a file, a data frame or pairs.
            nodes: The node table, as a file or a data frame, if `data` is a list of edges.
            id: The column of `nodes` that the edges refer to. By default, the one that fits them.
            split: An edge column of `train`, `val` and `test`, to use instead of a random split.
            label: An edge column that is 1 for an edge and 0 for a pair that has none. It is not
                a sign or a class to predict.
            out: A folder in which to keep the run, during training and after it.
            resume: Whether to carry on the unfinished run in `out`.
            overwrite: Whether `out` may hold other files or a run.
            warm_start: A finished run to continue from, as its folder or a fitted estimator. Its
                split, arguments and settings carry over, and `scores_` has its test scores too.
            callbacks: Functions that receive an `EpochResult` after each epoch of each candidate,
                in the calling thread. One that returns `True` stops that candidate.
            log_dir: A folder in which to write TensorBoard's events, with a run for each candidate.
            **reading: The reading options of `NodeClassifier.fit`. There is also `time`,
                an edge column by which the earliest edges train and the latest test.

        Returns:
            The fitted estimator.

        Raises:
            InputError: If the data, a setting or the folder cannot be used.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> model = LinkPredictor("gcn").fit(graph)
            >>> model.scores_["baseline"]["name"]
            'common neighbours'
        """
        return self._fit(
            data,
            nodes,
            TaskOptions(label, split),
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
        id: str | None = None,
        **reading: Unpack[ReadArguments],
    ) -> float:
        """Score the model on the edges that it did not train on, which are hidden from it.

        As in training, each is set against a random pair with similar ends, so that a model of a
        random graph scores about 0.5.

        Args:
            data: The graph, in any form that `fit` takes.
            nodes: The node table, if `data` is a list of edges.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            **reading: `fit`'s options for reading the data, such as `source` and `weight`.

        Returns:
            The ROC AUC.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> model = LinkPredictor("gcn").fit(graph)
            >>> 0 <= model.score(graph) <= 1
            True
        """
        with self._predicting():
            prepared, held_out = self._held_out(self._read(data, nodes, id, reading), "trained")
            logits = PairScorer(self.pipeline_.predict(prepared)).logits(held_out.nodes)
        return float(roc_auc_score(held_out.truth, logits))

    def evaluate(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        **reading: Unpack[ReadArguments],
    ) -> Scores:
        """Score the model on the edges that it did not learn from, and look for drift.

        The model sees only its training edges, so the edges of new nodes are not scored.

        Args:
            data: The whole graph, with both its old and its new edges.
            nodes: The node table, if `data` is a list of edges.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            **reading: `fit`'s options for reading the data, such as `source` and `weight`.

        Returns:
            The scores under `test`, `baseline` and so on, as in `scores_`. `samples` counts what
                was scored and left out, and `drift` lists the columns that have drifted.

        Raises:
            InputError: If there is nothing to score, or the data cannot be used.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> model = LinkPredictor("gcn").fit(graph)
            >>> graph.add_edge(0, 33, weight=1)
            >>> model.evaluate(graph)["samples"]["new"]
            1
        """
        return self._evaluate(data, nodes, None, {**reading, "id": id})

    def score_pairs(
        self,
        data: Any,
        nodes: Any = None,
        *,
        pairs: Any,
        id: str | None = None,
        **reading: Unpack[PredictArguments],
    ) -> pd.DataFrame:
        """Predict the probability that each of some pairs is a link.

        The probability is that the pair is a missing link rather than a random pair, if both were
        equally likely beforehand. A pair that is already an edge is scored as if it were not.

        Args:
            data: The graph, in any form that `fit` takes.
            nodes: The node table, if `data` is a list of edges.
            pairs: The pairs of node ids, as a file, a data frame or a list.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            **reading: `fit`'s options for reading the data, such as `source` and `weight`.

        Returns:
            A table with the columns `source`, `target` and `probability`, in the order of `pairs`.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> model = LinkPredictor("gcn").fit(graph)
            >>> list(model.score_pairs(graph, pairs=[(0, 33)]))
            ['source', 'target', 'probability']
        """
        if pairs is None:
            raise InputError("`pairs=` must list pairs of node ids.")
        return self._table(data, nodes, id, reading, pairs=pairs)

    def suggest(
        self,
        data: Any,
        nodes: Any = None,
        *,
        top: int = 5,
        only: Any = None,
        id: str | None = None,
        **reading: Unpack[PredictArguments],
    ) -> pd.DataFrame:
        """Suggest, for each node, the likeliest links that the graph lacks.

        Args:
            data: The graph, in any form that `fit` takes.
            nodes: The node table, if `data` is a list of edges.
            top: The number of suggestions for each node.
            only: The ids of the nodes to suggest links for. By default, all nodes.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            **reading: `fit`'s options for reading the data, such as `source` and `weight`.

        Returns:
            A table with the columns `source`, `target`, `probability`, `chance` and `reason`, with
                each node's best suggestion first. `chance` is the probability that the link is
                real, supposing that the graph lacks a tenth of its links.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> model = LinkPredictor("gcn").fit(graph)
            >>> model.suggest(graph, only=9, top=2)["source"].tolist()
            [9, 9]
        """
        return self._table(data, nodes, id, reading, top=top, only=only)

    def attach(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        **reading: Unpack[PredictArguments],
    ) -> LiveLinkModel:
        """Keep a graph in memory, to change it and suggest links within milliseconds.

        Args:
            data: The graph, in any form that `fit` takes. It is copied.
            nodes: The node table, if `data` is a list of edges.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            **reading: `fit`'s options for reading the data.

        Returns:
            The model on that graph. It is not affected if this estimator is fitted again.

        Example:
            >>> import networkx as nx
            >>> graph = nx.path_graph(60)
            >>> live = LinkPredictor("gcn").fit(graph).attach(graph)
            >>> len(live.suggest(live.add(edges=[(59, 60)])))
            5
        """
        return self._attach(LiveLinkModel, data, nodes, id, reading)

    def _evaluate_on(self, dataset: Dataset, nodes: Any, label: Any, runtime: Runtime) -> Scores:
        if label is not None:
            raise InputError("`label=` does not apply to a link run, which is scored by the edges.")
        return evaluate_links(self.run_, self.pipeline_, dataset, runtime)

    def _held_out(
        self, dataset: Dataset, known_labels: KnownLabels | None
    ) -> tuple[PreparedGraph, HeldOutSamples]:
        visible, held_out = held_out_links(self.pipeline_, dataset)
        return self._prepare(visible, known_labels), HeldOutSamples(held_out.pairs, held_out.truth)

    def _read(self, data: Any, nodes: Any, id: str | None, reading: Mapping[str, Any]) -> Dataset:
        dataset = super()._read(data, nodes, id, reading)
        if not self.run_.detects_sides:
            return dataset
        return replace(dataset, graph=with_detected_sides(dataset.graph))
