"""Diagnostics for models that predict links."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from geomoe.data.links.split import HeldOutPairs
from geomoe.explain.diagnostics import (
    MAX_LISTED,
    NO_EDGES,
    SUSPICIOUS_PROBABILITY,
    Diagnostics,
    calibration_curve,
    precision_recall_curve,
)
from geomoe.explain.findings import Comparison, Curve
from geomoe.explain.formatting import Rows, format_probability
from geomoe.explain.held_out import HeldOutSamples
from geomoe.explain.no_edges import MAX_ROWS, tabular_predictions
from geomoe.explain.perturbations import Nodes
from geomoe.explain.session import InferenceSession
from geomoe.graph import pair_keys
from geomoe.io.cells import as_text
from geomoe.io.pairs import known_positions
from geomoe.tasks.pair.evaluation import heuristics
from geomoe.tasks.pair.scoring import PairScorer
from geomoe.tasks.pair.tables import suggestions
from geomoe.tasks.pair.task import PairTask

_SUGGESTIONS_PER_NODE = 3
_EXAMPLE_NODES, _SEARCHED_NODES = 4, 300  # For the sample suggestions, and the likeliest links.
# The model with no edges learns from this many edges, and sees this many features of each end.
_MAX_TRAINING_EDGES, _MAX_FEATURES = 4000, 24
_UNSMOOTHED_COSINES = [0, 4]  # The columns of `FeatureSimilarity.cosines` that involve no edges.


class LinkDiagnostics(Diagnostics):
    """Diagnostics for links.

    Attributes:
        evaluated: The evaluation pairs.
        hidden: The validation and the test pairs together.
    """

    baseline_phrase = "ranking by {}"

    def __init__(self, session: InferenceSession, task: PairTask) -> None:
        super().__init__(session, task)
        self.split, self.scorer = task.split, PairScorer(session.prediction)
        val, test = task.split.val, task.split.test
        self.part, self.evaluated = ("test", test) if len(test.positives) else ("validation", val)
        self.logits = self.scorer.logits(self.evaluated.pairs)[:, None]
        self.truth = self.evaluated.truth
        self.hidden = HeldOutPairs(*map(np.concatenate, zip(val, test, strict=True)))

    def held_out(self) -> HeldOutSamples:
        return HeldOutSamples(self.hidden.pairs, self.hidden.truth)

    def compare_with_baseline(self) -> Comparison:
        """Compare the model with the heuristic that does best on the validation pairs."""
        methods = {name: method.score_pairs for name, method in heuristics(self.scorer).items()}
        best = max(methods, key=lambda name: self._val_score(methods[name](self.split.val.pairs)))
        ranking = methods[best](self.evaluated.pairs)[:, None]
        return self.compare(best, self.logits, ranking, self.truth)

    def compare_with_no_edges(self) -> Comparison:
        """Compare the model with one that tells edges from random pairs by their ends' features."""
        graph, rng = self.session.graph, self.session.new_rng()
        positives = rng.permutation(graph.edges)[:_MAX_TRAINING_EDGES]
        sides = [np.flatnonzero(graph.node_sides == side) for side in (0, 1)]
        candidates = sides if all(map(len, sides)) else [np.arange(graph.num_nodes)] * 2
        negatives = np.stack([rng.choice(nodes, len(positives)) for nodes in candidates], axis=1)
        train = HeldOutPairs(positives, negatives)
        test = np.sort(rng.permutation(len(self.truth))[:MAX_ROWS])
        parts = train.pairs, self.split.val.pairs, self.evaluated.pairs[test]
        predicted = tabular_predictions(
            [self._features_of_ends(pairs) for pairs in parts],
            train.truth[:, None].astype(np.float32),
            self._val_score,
        )
        return self.compare(NO_EDGES, self.logits[test], predicted, self.truth[test])

    def examples(self) -> Iterator[tuple[str, Nodes]]:
        links = self.evaluated.positives[np.argsort(-self.logits[self.truth, 0], kind="stable")]
        remarks = {len(links) // 10: "One of the likeliest", len(links) // 2: "A middling one"}
        for rank, remark in remarks.items():
            yield f"{remark} of the links that were hidden from it", links[rank]

    def details(self) -> dict[str, Any]:
        probabilities = expit(self.logits[:, 0].astype(np.float64))
        return {
            "precision_recall": [precision_recall_curve("links", self.truth, probabilities)],
            "calibration": self._calibration_curve(),
            "suspicious": self._suspicious_links(probabilities[self.truth]),
            "sample_suggestions": self._sample_suggestions(),
            "likeliest_links": self._likeliest_links(),
        }

    def _val_score(self, ranking: NDArray[Any]) -> float:
        """Return the score of a method that gives these values to the validation pairs."""
        return self.mean_score(ranking.reshape(-1, 1), self.split.val.truth)

    def _features_of_ends(self, pairs: Nodes) -> NDArray[Any]:
        """Return a row for each pair that involves no edges, and is the same in both directions."""
        similarity = self.scorer.featurizer.similarity
        assert similarity is not None
        cosines = similarity.cosines(similarity.vectors, *pairs.T)[:, _UNSMOOTHED_COSINES]
        if self.session.columns.num_features <= _MAX_FEATURES:
            # Unlike the unit vectors below, the features themselves keep their magnitudes.
            first, second = self.session.unscaled_features(*pairs.T, summaries=False)
        else:
            first, second = (similarity.vectors[ends, :_MAX_FEATURES] for ends in pairs.T)
        return np.hstack([cosines, np.abs(first - second), first + second])

    def _calibration_curve(self) -> Curve | None:
        """Return the curve on links and equally many uniform pairs, which a probability assumes."""
        uniform = self.split.uniform_test if self.part == "test" else self.split.uniform_val
        if len(uniform.positives) != len(uniform.negatives):
            return None
        probabilities = expit(self.scorer.logits(uniform.pairs).astype(np.float64))
        return calibration_curve("a link", uniform.truth, probabilities)

    def _suspicious_links(self, probabilities: NDArray[Any]) -> Rows:
        """Return a table of the least likely evaluation links, given each one's probability."""
        ids, links = self.session.graph.ids, self.evaluated.positives
        rows = [
            [*as_text(ids[links[index]]), format_probability(probabilities[index])]
            for index in np.argsort(probabilities, kind="stable")[:MAX_LISTED]
            if probabilities[index] < SUSPICIOUS_PROBABILITY
        ]
        return [["Source", "Target", "Probability"], *rows]

    def _sample_suggestions(self) -> Rows:
        """Return a table of the suggestions for a few nodes that had a link hidden."""
        table = self._suggest(np.unique(self.evaluated.positives), _EXAMPLE_NODES)
        table["is_hidden"] = np.where(table["is_hidden"], "yes", "no")
        rows = table[["source", "target", "reason", "is_hidden"]].to_numpy().tolist()
        return [["Node", "Suggestion", "Evidence", "A hidden link?"], *rows]

    def _likeliest_links(self) -> Rows:
        """Return a table of the likeliest suggestions that are not hidden links."""
        table = self._suggest(np.flatnonzero(self.session.graph.degrees), _SEARCHED_NODES)
        best = table[~table["is_hidden"]].drop_duplicates("key").nlargest(MAX_LISTED, "probability")
        rows = best[["source", "target", "reason"]].to_numpy().tolist()
        return [["Source", "Target", "Evidence"], *rows]

    def _suggest(self, nodes: Nodes, count: int) -> pd.DataFrame:
        """Return the suggestions for `count` random nodes among `nodes`, with their ids as text.

        The table gains each pair's undirected `key`, and whether it `is_hidden` from training.
        """
        sources = self.session.new_rng().permutation(nodes)[:count]
        table = suggestions(self.scorer, sources, _SUGGESTIONS_PER_NODE, scaling=None)
        ids = {end: table[end].to_numpy() for end in ("source", "target")}
        ends = [known_positions(self.session.graph, column) for column in ids.values()]
        keys = pair_keys(np.stack(ends, axis=1))
        texts = {end: as_text(column) for end, column in ids.items()}
        return table.assign(
            **texts, key=keys, is_hidden=np.isin(keys, pair_keys(self.hidden.positives))
        )
