"""The diagnosis of a model that predicts links."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from geomoe.data.links.split import HeldOut
from geomoe.explain.bench import Bench
from geomoe.explain.changes import Nodes
from geomoe.explain.exam import LISTED, NO_EDGES, Exam, calibration, precision_recall
from geomoe.explain.findings import Comparison
from geomoe.explain.no_edges import MOST_ROWS, without_edges
from geomoe.explain.pair_probe import PairProbe
from geomoe.explain.probe import Probe
from geomoe.explain.questions import pair_probe
from geomoe.explain.telling import shown_chance
from geomoe.graph import pair_keys
from geomoe.io.cells import as_text
from geomoe.io.pairs import known_positions
from geomoe.tasks.link import LinkTask
from geomoe.tasks.link.decoding import Ranker
from geomoe.tasks.link.results import suggestions
from geomoe.tasks.link.scores import heuristics

_SHOWN_SOURCES, _SHOWN_EACH, _SEARCHED_SOURCES = 4, 3, 300
_MOST_LEARNED, _WIDEST_VECTOR = 4000, 24


class LinkExam(Exam):
    def __init__(self, bench: Bench, task: LinkTask) -> None:
        self.bench, self.split = bench, task.split
        self.ranker = Ranker(bench.inference, task.survey)
        has_test = len(task.split.test.linked) > 0
        self.part, self.scored = (
            ("test", task.split.test) if has_test else ("validation", task.split.val)
        )
        self.logits, self.truth = self.ranker.logits(self.scored.pairs)[:, None], self.scored.truth
        self.hidden = HeldOut(
            *map(np.concatenate, zip(task.split.val, task.split.test, strict=True))
        )

    def held_out(self) -> tuple[Probe, NDArray[Any]]:
        return pair_probe(self.bench, self.hidden, self.ranker)

    def baseline(self) -> Comparison:
        """The heuristic that does best on validation pairs."""
        methods = heuristics(self.ranker)
        name = max(
            methods, key=lambda own: self._merit(methods[own].of_pairs(self.split.val.pairs))
        )
        theirs = methods[name].of_pairs(self.scored.pairs)[:, None]
        return self.compared(name, self.logits, theirs, self.truth)

    def no_edges(self) -> Comparison:
        """It learns from the training edges as answers, and sees only the two ends' features."""
        graph, rng, likeness = self.bench.graph, self.bench.generator(), self.ranker.survey.likeness
        assert likeness is not None
        linked = rng.permutation(graph.edges)[:_MOST_LEARNED]
        sides = [np.flatnonzero(graph.side_of_each == side) for side in (0, 1)]
        ends = sides if all(map(len, sides)) else [np.arange(graph.num_nodes)] * 2
        learned = HeldOut(linked, np.stack([rng.choice(own, len(linked)) for own in ends], axis=1))

        def rows(pairs: Nodes) -> NDArray[Any]:
            cosines = likeness.cosines(likeness.vectors, *pairs.T)[:, [0, 4]]
            first, second = (likeness.vectors[own, :_WIDEST_VECTOR] for own in pairs.T)
            if len(self.bench.columns.of_feature) <= _WIDEST_VECTOR:  # With their sizes.
                first, second = self.bench.raw_rows(*pairs.T)
            return np.hstack([cosines, np.abs(first - second), first + second])

        test = np.sort(rng.permutation(len(self.truth))[:MOST_ROWS])
        asked = rows(self.split.val.pairs), rows(self.scored.pairs[test])
        targets = learned.truth[:, None].astype(np.float32)
        predicted = without_edges(rows(learned.pairs), targets, asked, self._merit)
        return self.compared(NO_EDGES, self.logits[test], predicted, self.truth[test])

    def worked_examples(self) -> Iterator[tuple[str, Probe]]:
        linked = self.scored.linked[np.argsort(-self.logits[self.truth, 0], kind="stable")]
        places = {len(linked) // 10: "One of the likeliest", len(linked) // 2: "A middling one"}
        for place, remark in places.items():
            remark += " of the links that were hidden from it"
            yield remark, PairProbe(self.bench, linked[[place]], self.ranker)

    def details(self) -> dict[str, Any]:
        chances = expit(self.logits[:, 0].astype(np.float64))
        least = np.argsort(chances[self.truth], kind="stable")[:LISTED]
        doubtful = [
            [*as_text(self.bench.graph.ids[self.scored.linked[n]]), shown_chance(chances[n])]
            for n in least
            if chances[n] < 0.1
        ]
        # A probability is that of a link against a uniformly drawn pair, so those pairs test it.
        uniform = self.split.uniform_test if self.part == "test" else self.split.uniform_val
        is_even = len(uniform.linked) == len(uniform.apart)
        probabilities = expit(self.ranker.logits(uniform.pairs).astype(np.float64))
        return {
            "precision_recall": [precision_recall("links", self.truth, chances)],
            "calibration": calibration("a link", uniform.truth, probabilities) if is_even else None,
            "doubtful": [["Source", "Target", "Probability"], *doubtful],
            "suggested": self._suggested(),
            "likeliest": self._likeliest(),
        }

    def _merit(self, ranking: NDArray[Any]) -> float:
        return float(LinkTask.credit(ranking.reshape(-1, 1), self.split.val.truth).values.mean())

    def _suggestions(self, sources: Nodes, most: int, top: int) -> tuple[Any, Nodes]:
        """For a random few of the sources; and those pairs as positions."""
        graph, chosen = self.bench.graph, self.bench.generator().permutation(sources)[:most]
        table = suggestions(self.ranker, chosen, top, with_chance=False)
        ends = [known_positions(graph, table[end].to_numpy()) for end in ("source", "target")]
        for end in ("source", "target"):
            table[end] = as_text(table[end].to_numpy())
        return table, np.stack(ends, axis=1)

    def _suggested(self) -> list[list[str]]:
        table, pairs = self._suggestions(np.unique(self.scored.linked), _SHOWN_SOURCES, _SHOWN_EACH)
        table["found"] = np.where(
            np.isin(pair_keys(pairs), pair_keys(self.hidden.linked)), "yes", "no"
        )
        header = ["Node", "Suggestion", "Evidence", "A hidden link?"]
        return [header, *table[["source", "target", "reason", "found"]].to_numpy().tolist()]

    def _likeliest(self) -> list[list[str]]:
        sources = np.flatnonzero(self.bench.graph.degrees)
        table, pairs = self._suggestions(sources, _SEARCHED_SOURCES, _SHOWN_EACH)
        table = table.assign(key=pair_keys(pairs))[
            ~np.isin(pair_keys(pairs), pair_keys(self.hidden.linked))
        ]
        best = table.drop_duplicates("key").nlargest(LISTED, "probability")
        return [
            ["Source", "Target", "Evidence"],
            *best[["source", "target", "reason"]].to_numpy().tolist(),
        ]
