"""The parts of a model's page that depend on its task: where it is wrong, and what to check next.

A new task needs a subclass of `TaskSections` and a line in `SECTIONS`.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geomoe.data.dataset import NODES
from geomoe.data.splits import OTHER_TABLE
from geomoe.explain.formatting import Rows, format_number
from geomoe.graph import adjacency
from geomoe.report import charts, score_charts
from geomoe.report.charts import Figure, figure
from geomoe.report.summaries import Summaries
from geomoe.tasks.formatting import baseline_scores

_MAX_CONFUSION_CLASSES, _MAX_COLOURED_CLASSES = 14, 10
_LISTED_UNLABELLED = 10


class Listing(NamedTuple):
    """A table on a page. If it has only a header, the page shows `when_empty` instead."""

    name: str  # The id of its HTML element.
    title: str
    rows: Rows
    caption: str
    when_empty: str


class TaskSections(ABC):
    """Builds the task's own figures, tables and wording. The defaults suit any task."""

    edges_name: ClassVar[str] = "edges"
    """What the page calls the edges that the model saw."""
    effect_phrase: ClassVar[str] = "speaks for the prediction"
    """What a positive effect of an input means."""
    structure_examples: ClassVar[str] = "its degree, curvature and community"
    """Examples of the inputs that count as structure."""

    def __init__(self, summaries: Summaries) -> None:
        self.summaries, self.run, self.diagnosis = summaries, summaries.run, summaries.run.diagnosis

    @property
    def sample(self) -> str:
        """What the page calls one row of the run's results."""
        return "graph" if self.run.preprocessor.collection else "node"

    def sizes(self) -> str:
        """Return how much data the run had, for the page's heading."""
        outcome, plan = self.summaries.outcome, self.run.preprocessor.relational
        count, state = len(outcome.ids), outcome.training_graph
        if self.run.preprocessor.collection:
            return f"{count:,} graphs"
        if plan and plan.layout.table != NODES and state.split is not None:
            return f"{np.count_nonzero(state.split != OTHER_TABLE):,} rows of {plan.layout.table}"
        return f"{count:,} nodes · {len(state.edges):,} {self.edges_name}"

    def mistake_figures(self) -> list[Figure]:
        """Return the figures that show where the model is wrong."""
        figures = []
        if self.diagnosis and (curves := self.diagnosis.precision_recall):
            caption = (
                "As the bar for saying yes falls, more are found (recall) and fewer of those named "
                "are right (precision). Top right is best." + self._curves_remark(len(curves))
            )
            chart = score_charts.precision_recall(curves)
            figures.append(figure("curves", "Precision against recall", caption, chart))
        if self.diagnosis and (curve := self.diagnosis.calibration):
            caption = (
                f"Can its probability of {curve.name} be taken at face value? On the line, yes; "
                "below it, the model is too sure. Small dots stand for few cases, and stray by "
                "chance."
            )
            chart = score_charts.calibration(curve)
            figures.append(figure("calibration", "Calibration", caption, chart))
        return figures

    @abstractmethod
    def next_steps(self) -> list[Listing]:
        """Return the tables of what the user could label or check next."""

    def region_figures(self) -> list[Figure]:
        """Return the figures that compare the score across the geometric regions."""
        return []

    def embedding_groups(self) -> tuple[NDArray[Any], str]:
        """Return each node's group in the plot of the embedding, and what the groups are."""
        return self.summaries.regions, "the sign of their curvature"

    def _curves_remark(self, num_curves: int) -> str:
        """Return any further sentence for the caption of the precision-recall curves."""
        has_others = len(self.run.classes) > max(num_curves, 2)
        return f" These are the {num_curves} commonest." if has_others else ""


class LabelSections(TaskSections):
    """The sections for a label on each node. Unless overridden, labels are classes or lists."""

    _doubt_phrase: ClassVar[str] = "an unsure prediction"
    """What the caption calls a high value of `_doubt`."""

    def next_steps(self) -> list[Listing]:
        unlabelled = Listing(
            "unlabelled",
            "Nodes worth labelling",
            self._nodes_worth_labelling(),
            f"These have no label, {self._doubt_phrase}, or many neighbours that their label would "
            "help. It is a rule of thumb.",
            "Every node has a label.",
        )
        if not self.diagnosis:
            return [unlabelled]
        suspicious = Listing(
            "doubtful",
            "Labels that look wrong",
            self.diagnosis.suspicious,
            "The model disagrees most with these. Either may be wrong, so check before you change "
            "one. A wrong label that it learned by heart is missed.",
            "The model strongly disputes no label.",
        )
        return [unlabelled, suspicious]

    def _is_unlabelled(self) -> NDArray[np.bool_]:
        labels = self.summaries.labels
        return np.asarray(labels.reshape(len(labels), -1).max(axis=1) < 0)

    def _doubt(self, labelled_neighbours: NDArray[Any]) -> NDArray[Any]:
        """Return how unsure each node's prediction is, from 0 to 1."""
        return np.asarray(1 - self.summaries.outcome.columns["confidence"])

    def _prediction_cells(self, nodes: list[int]) -> dict[str, list[str]]:
        """Return the table columns that describe some nodes' predictions, by their header."""
        confidences = self.summaries.outcome.columns["confidence"][nodes]
        return {"Confidence": [f"{confidence:.1%}" for confidence in confidences]}

    def _nodes_worth_labelling(self) -> Rows:
        """Return a table of unlabelled nodes with unsure predictions and unlabelled neighbours.

        They are chosen greedily. Each choice halves its neighbours' priority, to spread them out.
        """
        outcome = self.summaries.outcome
        is_unlabelled = self._is_unlabelled() & (outcome.training_graph.split != OTHER_TABLE)
        edges = outcome.training_graph.edges.astype(np.int64)
        indptr, indices = adjacency(edges, len(outcome.ids))
        degrees = np.diff(indptr)
        unlabelled_neighbours = np.diff(np.append(0, is_unlabelled[indices].cumsum())[indptr])
        doubt = self._doubt(degrees - unlabelled_neighbours)
        priority = np.where(is_unlabelled, doubt * np.log2(2 + unlabelled_neighbours), -np.inf)
        chosen = []
        for _ in range(min(_LISTED_UNLABELLED, is_unlabelled.sum())):
            chosen.append(node := int(priority.argmax()))
            priority[indices[indptr[node] : indptr[node + 1]]] /= 2
            priority[node] = -np.inf
        columns = {
            "Id": [outcome.ids[node] for node in chosen],
            **self._prediction_cells(chosen),
            "Unlabelled neighbours": [
                f"{unlabelled_neighbours[node]:,} of {degrees[node]:,}" for node in chosen
            ],
        }
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]


class ClassSections(LabelSections):
    """The sections for one class per node."""

    def mistake_figures(self) -> list[Figure]:
        caption = (
            f"Rows are the true classes of {self.summaries.part_name} {self.sample}s, shaded by "
            "the share that got each prediction. A dark diagonal is good; a dark cell off it is a "
            "common mistake."
        )
        chart = score_charts.confusion(self.summaries.confusion(_MAX_CONFUSION_CLASSES))
        return [figure("confusion", "Confusion matrix", caption, chart), *super().mistake_figures()]

    def region_figures(self) -> list[Figure]:
        caption = (
            f"Accuracy on the {self.summaries.part_name} {self.sample}s of each region, with their "
            "number. The thin lines are 95% intervals: where they overlap, a difference may be "
            "chance."
        )
        chart = charts.accuracy_by_region(self.summaries.accuracy_by_region())
        return [figure("regions", "Accuracy by geometric region", caption, chart, 300)]

    def embedding_groups(self) -> tuple[NDArray[Any], str]:
        names = self.summaries.class_names(_MAX_COLOURED_CLASSES)
        return names[self.summaries.predictions], "predicted class"

    def _prediction_cells(self, nodes: list[int]) -> dict[str, list[str]]:
        names = [str(self.run.classes[code]) for code in self.summaries.predictions[nodes]]
        return {"Prediction": names} | super()._prediction_cells(nodes)


class NumberSections(LabelSections):
    """The sections for a number per node."""

    effect_phrase = "raises the number"
    _doubt_phrase = "few labels around them"

    def mistake_figures(self) -> list[Figure]:
        summaries, part = self.summaries, self.summaries.part_name
        nodes, interval = summaries.residuals(), summaries.scores["interval"]
        is_logarithmic = summaries.number_calibration.log_scale is not None
        return [
            figure(
                "fit",
                "Label against prediction",
                f"Each dot is one of {len(nodes):,} {part} {self.sample}s. "
                "One on the line is exactly right.",
                score_charts.label_against_prediction(nodes, is_logarithmic),
            ),
            figure(
                "residuals",
                "Residuals",
                f"The dashed lines are the ends of each {self.sample}'s interval. The intervals "
                f"hold {interval['coverage']:.1%} of {part} {self.sample}s, and their median "
                f"half-width is {format_number(interval['half_width'], 4)}. A slope or a funnel "
                "shows a range where the model is biased, or less sure than its intervals say.",
                score_charts.residuals(nodes, is_logarithmic),
            ),
        ]

    def _is_unlabelled(self) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(self.summaries.labels))

    def _doubt(self, labelled_neighbours: NDArray[Any]) -> NDArray[Any]:
        """Return the lack of labels around each node, since a regression has no confidence."""
        return np.asarray(1 / (1 + labelled_neighbours))

    def _prediction_cells(self, nodes: list[int]) -> dict[str, list[str]]:
        return {"Prediction": [*map(format_number, self.summaries.predictions[nodes].tolist())]}


class LinkSections(TaskSections):
    """The sections for links."""

    edges_name = "training edges"
    structure_examples = "its degree, curvature and community, and a pair's paths"

    def mistake_figures(self) -> list[Figure]:
        scores, part = self.summaries.scores, self.summaries.part
        bars = [
            {"name": name, "value": method[part]["recall_at_10"], "strong": method is scores}
            for name, method in ({"this model": scores} | baseline_scores(scores)).items()
            if "recall_at_10" in method[part]
        ]
        if not bars:
            return super().mistake_figures()
        caption = (
            "The share of hidden links that are among a node's ten best suggestions. It says more "
            "about suggestions than ROC AUC does, which only sets links against random pairs."
        )
        chart = score_charts.bars(pd.DataFrame(bars), "recall at 10")
        ranking = figure("ranking", "Ranking", caption, chart, 90, wide=True)
        return [ranking, *super().mistake_figures()]

    def next_steps(self) -> list[Listing]:
        if not self.diagnosis:  # The page then points to `geomoe predict`.
            return []
        likeliest = Listing(
            "likeliest",
            "Pairs worth checking",
            self.diagnosis.likeliest_links,
            "The likeliest links that your data lacks, among the suggestions for up to 300 nodes.",
            "No link could be suggested.",
        )
        suspicious = Listing(
            "doubtful",
            "Links that look wrong",
            self.diagnosis.suspicious,
            "The hidden links that the model finds least likely. They are mistakes, or surprises.",
            "The model strongly disputes no hidden link.",
        )
        return [likeliest, suspicious]

    def _curves_remark(self, num_curves: int) -> str:
        return " This is against the split's non-links; among all pairs, precision is far lower."


class _OfGraphs(LabelSections):
    """What the sections for whole graphs share. A graph has no neighbours that its label helps."""

    structure_examples = "its degree, its curvature and the subtree around it"

    def next_steps(self) -> list[Listing]:
        return super().next_steps()[1:]


class GraphClassSections(_OfGraphs, ClassSections):
    """The sections for one class per graph."""


class GraphNumberSections(_OfGraphs, NumberSections):
    """The sections for a number per graph."""


class GraphLabelSections(_OfGraphs):
    """The sections for several labels per graph."""


# The keys are those of `TASKS`.
SECTIONS: dict[str, type[TaskSections]] = {
    "node": ClassSections,
    "regression": NumberSections,
    "multilabel": LabelSections,
    "link": LinkSections,
    "graph": GraphClassSections,
    "graph-regression": GraphNumberSections,
    "graph-multilabel": GraphLabelSections,
}
