"""The part of a model's page that says where it is wrong."""

import numpy as np
import pandas as pd

from geomoe.explain.telling import shown_number
from geomoe.report import charts, score_charts
from geomoe.report.charts import Figure
from geomoe.report.summaries import Summaries
from geomoe.tasks.base import Task
from geomoe.tasks.measures import per_class

MOST_CLASSES = 20

_CONFUSED_CLASSES = 14


def class_rows(summaries: Summaries, task: type[Task]) -> list[list[str]]:
    """Those with the most missed nodes first."""
    found = (summaries.run.scores or {}).get("per_class")
    if found is None and "classes" in task.report_sections:  # Format 1 has none.
        classes, results = summaries.run.classes, summaries.outcome.results
        codes = (results[name][summaries.scored_nodes[1]] for name in ("label", "prediction"))
        found = per_class(classes, *(own[:, None] == np.arange(len(classes)) for own in codes))
    ranked = sorted((found or {}).items(), key=lambda own: (own[1]["recall"] - 1) * own[1]["nodes"])
    rows = [
        [
            name,
            f"{own['precision']:.1%}",
            f"{own['recall']:.1%}" if own["nodes"] else "-",
            f"{own['nodes']:,}",
        ]
        for name, own in ranked[:MOST_CLASSES]
    ]
    return [["Class", "Precision", "Recall", "Nodes"], *rows]


def mistake_figures(summaries: Summaries, task: type[Task]) -> list[Figure]:
    figures, diagnosis = [], summaries.run.diagnosis
    if "classes" in task.report_sections:
        reading = (
            f"Rows are the true classes of {summaries.scored_nodes[0]} nodes, shaded by the share "
            "that got each prediction. A dark diagonal is good; a dark cell off it is a common "
            "mistake."
        )
        spec = charts.specification(score_charts.confusion(summaries.confusion(_CONFUSED_CLASSES)))
        figures.append(Figure("confusion", "Confusion matrix", reading, spec))
    if "residuals" in task.report_sections:
        figures += _residual_figures(summaries)
    if not task.blends:
        figures += _ranking_figures(summaries, task)
    if diagnosis and (curves := diagnosis.precision_recall):
        reading = (
            "As the bar for saying yes falls, more are found (recall) and fewer of those named are "
            "right (precision). Top right is best."
        )
        if len(summaries.run.classes) > max(len(curves), 2):
            reading += f" These are the {len(curves)} commonest."
        if not task.blends:
            reading += (
                " This is against the split's non-links; among all pairs, precision is far lower."
            )
        spec = charts.specification(score_charts.precision_recall(curves))
        figures.append(Figure("curves", "Precision against recall", reading, spec))
    if diagnosis and (curve := diagnosis.calibration):
        reading = (
            f"Can its probability of {curve.name} be taken at face value? On the line, yes; below "
            "it, the model is too sure. Small dots stand for few cases, and stray by chance."
        )
        spec = charts.specification(score_charts.calibration(curve))
        figures.append(Figure("calibration", "Calibration", reading, spec))
    return figures


def _residual_figures(summaries: Summaries) -> list[Figure]:
    nodes, interval = summaries.residuals(), (summaries.run.scores or {})["interval"]
    part, is_logarithmic = summaries.scored_nodes[0], summaries.run.readout.log_scale is not None
    return [
        Figure(
            "fit",
            "Label against prediction",
            f"Each dot is one of {len(nodes):,} {part} nodes. One on the line is exactly right.",
            charts.specification(score_charts.label_against_prediction(nodes, is_logarithmic)),
        ),
        Figure(
            "residuals",
            "Residuals",
            f"The dashed lines are the ends of each node's interval. The intervals hold "
            f"{interval['coverage']:.1%} of {part} nodes, and their median half-width is "
            f"{shown_number(interval['half_width'], 4)}. A slope or a funnel shows a range where "
            "the model is biased, or less sure than its intervals say.",
            charts.specification(score_charts.residuals(nodes, is_logarithmic)),
        ),
    ]


def _ranking_figures(summaries: Summaries, task: type[Task]) -> list[Figure]:
    scores = summaries.run.scores or {}
    role, methods = (
        "test" if scores["test"] else "val",
        {"this model": scores} | task.rivals(scores),
    )
    rows = [
        {"name": name, "value": own[role]["recall_at_10"], "strong": own is scores}
        for name, own in methods.items()
        if "recall_at_10" in own[role]
    ]
    if not rows:
        return []
    chart = score_charts.bars(pd.DataFrame(rows), "recall at 10")
    reading = (
        "The share of hidden links that are among a node's ten best suggestions. It says more "
        "about suggestions than ROC AUC does, which only sets links against random pairs."
    )
    return [Figure("ranking", "Ranking", reading, charts.specification(chart, 90), True)]
