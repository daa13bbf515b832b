"""Link prediction."""

from collections.abc import Mapping
from typing import Any, Self, Unpack

import pandas as pd
from sklearn.metrics import roc_auc_score

from geomoe._util.errors import InputError
from geomoe._util.files import PathLike
from geomoe.data.graph_data import GraphData, Reading
from geomoe.data.labels import Targets
from geomoe.data.sides import with_recognised_sides
from geomoe.estimators.base import GraphEstimator, Predicting
from geomoe.explain.bench import Bench
from geomoe.explain.held_out import held_out_links
from geomoe.explain.questions import temporary_bench
from geomoe.tasks.base import Inference
from geomoe.tasks.link import LinkTask
from geomoe.tasks.link.decoding import Ranker


class LinkPredictor(GraphEstimator):
    """Learns which pairs of nodes are linked, to score pairs and to suggest missing links.

    It takes the arguments and the kinds of data that :class:`NodeClassifier` does, and needs no
    labels or features.

    Example:
        >>> import networkx as nx
        >>> graph = nx.les_miserables_graph()
        >>> model = LinkPredictor(settings={"max_epochs": 20}).fit(graph)
        >>> list(model.suggest(graph, only="Cosette", top=3))
        ['source', 'target', 'probability', 'chance', 'reason']
        >>> model.score(graph) > 0.5
        True
    """

    task = LinkTask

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
        **reading: Unpack[Reading],
    ) -> Self:
        """Trains on 85% of the edges, validates on 5% and tests on 10%.

        All inputs come from the training edges alone. With ``time``, those are the earliest.
        ``split`` names a column of the edges that says each one's part instead. ``label`` names one
        that is 1 for an edge and 0 for a pair with no edge; it is not a sign or class to predict.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> model = LinkPredictor("gcn").fit(graph)
            >>> model.scores_["baseline"]["name"]
            'common neighbours'
        """
        return self.fit_to(Targets(label, split), data, nodes, id, reading, out, resume, overwrite)

    def score(
        self, data: Any, nodes: Any = None, *, id: str | None = None, **reading: Unpack[Reading]
    ) -> float:
        """ROC AUC of the edges that it did not train on, hidden from it, against random pairs.

        As in training, the random pairs match the edges, so that a random graph scores about 0.5.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> model = LinkPredictor("gcn").fit(graph)
            >>> 0 <= model.score(graph) <= 1
            True
        """
        runtime = self._runtime()
        with runtime.in_use(gradients=False):
            read = self._read(data, nodes, id, reading)
            shown, held_out = held_out_links(self.blend_, read)
            bench = Bench(self.blend_, *self.blend_.scene(shown, runtime, "trained"))
            logits = Ranker(bench.inference).logits(held_out.pairs)
        return float(roc_auc_score(held_out.truth, logits))

    def score_pairs(
        self,
        data: Any,
        nodes: Any = None,
        *,
        pairs: Any,
        id: str | None = None,
        **reading: Unpack[Predicting],
    ) -> pd.DataFrame:
        """``source``, ``target`` and ``probability`` for each of ``pairs``, given like edges.

        The probability is that the pair is a missing link rather than a random pair, if both were
        equally likely beforehand. A pair that is already an edge is scored as if it were not.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> model = LinkPredictor("gcn").fit(graph)
            >>> list(model.score_pairs(graph, pairs=[(0, 33)]))
            ['source', 'target', 'probability']
        """
        if pairs is None:
            raise InputError("`pairs=` must list pairs of node ids.")
        return self.results(data, nodes, id, reading, pairs=pairs)

    def suggest(
        self,
        data: Any,
        nodes: Any = None,
        *,
        top: int = 5,
        only: Any = None,
        id: str | None = None,
        **reading: Unpack[Predicting],
    ) -> pd.DataFrame:
        """For each node in turn, its ``top`` likeliest links that the graph lacks, best first.

        Each has a ``reason``, and the ``chance`` that it is among a missing tenth of the
        links. ``only`` lists the ids of the nodes to suggest links for.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> model = LinkPredictor("gcn").fit(graph)
            >>> model.suggest(graph, only=9, top=2)["source"].tolist()
            [9, 9]
        """
        return self.results(data, nodes, id, reading, top=top, only=only)

    def results(
        self, data: Any, nodes: Any, id: str | None, reading: Predicting, **options: Any
    ) -> pd.DataFrame:
        def infer(edited: GraphData) -> Inference:
            return temporary_bench(self.blend_, self._runtime(), edited).inference

        progress = self._runtime().progress
        return super().results(data, nodes, id, reading, infer=infer, progress=progress, **options)

    def _read(self, data: Any, nodes: Any, id: str | None, reading: Mapping[str, Any]) -> GraphData:
        read = super()._read(data, nodes, id, reading)
        if self.blend_.targets.has_legacy_split:  # It was trained without recognised sides.
            return read
        return read.on(with_recognised_sides(read.graph))
