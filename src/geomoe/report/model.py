"""Gathers the contents of a trained model's page, which `model.html` lays out."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geomoe._util.errors import InputError
from geomoe.config.settings import unused_settings
from geomoe.explain.findings import Diagnosis, Drawing, Verdict
from geomoe.explain.formatting import (
    Rows,
    candidate_rows,
    ensemble_sentences,
    explanation_heading,
    metric_in_sentence,
    reason_rows,
)
from geomoe.explain.verdict import judge
from geomoe.report import charts, score_charts
from geomoe.report.charts import Figure, figure
from geomoe.report.geometry import geometry_figures, routing_sentences
from geomoe.report.layout import small_layout
from geomoe.report.summaries import Summaries
from geomoe.report.task_sections import SECTIONS, TaskSections
from geomoe.store.folder import open_run
from geomoe.store.manifest import Run
from geomoe.store.outcome import Outcome
from geomoe.tasks import TASKS
from geomoe.tasks.formatting import baseline_scores, format_score, score_rows, task_heading
from geomoe.tasks.metrics import ERROR_METRICS, METRIC_TITLES, Scores

_MAX_LISTED_CLASSES = 20
_COMPARISON_BAR_HEIGHT, _IMPORTANCE_BAR_HEIGHT, _LINE_HEIGHT = 30, 26, 18  # In pixels.
_LABEL_WIDTH, _MAX_LABEL_LINES = 28, 4


def model_contents(folder: Path) -> dict[str, Any]:
    """Return the variables of `model.html`. A run without a diagnosis gets fewer sections."""
    run, files = open_run(folder)
    if run.scores is None:
        raise InputError(f"The run in {folder} has not finished. Resume its training first.")
    outcome, diagnosis = Outcome.from_tensors(files["outcome"]), run.diagnosis
    summaries, verdict = Summaries(run, outcome), diagnosis.verdict if diagnosis else None
    sections = SECTIONS[run.task](summaries)
    return {
        "run": run,
        "outcome": outcome,
        "diagnosis": diagnosis,
        "sections": sections,
        "subject": task_heading(run.task, run.label),
        "sample_name": TASKS[run.task].level.sample_name,
        "judgement": judge(run.task, run.scores, verdict, outcome.columns.get("prediction")),
        "comparison": _comparison_figure(verdict) if verdict else None,
        "tiles": _score_tiles(summaries),
        "scores": score_rows(run.task, run.scores, summaries.settings.model),
        "classes": _class_rows(run.scores, sections.sample),
        "columns": _column_rows(run),
        "importance": _importance_figures(run, diagnosis, sections) if diagnosis else [],
        "explanations": [
            (
                explanation_heading(explanation),
                explanation.remark,
                reason_rows(explanation),
                _drawing_figure(number, explanation.drawing),
            )
            for number, explanation in enumerate(diagnosis.explanations if diagnosis else [])
        ],
        "routing": routing_sentences(summaries),
        "geometry": geometry_figures(summaries, sections),
        "candidates": candidate_rows(run.scores, run.validation_metric),
        "ensemble": ensemble_sentences(run.scores),
        "learning": _learning_figures(summaries),
        "settings": _setting_rows(run),
    }


def _drawing_figure(number: int, drawing: Drawing | None) -> Figure | None:
    """Return a graph that is explained, drawn so that distances follow those along its edges."""
    if drawing is None:
        return None
    pairs = np.array(drawing.pairs, np.int64).reshape(-1, 2)
    nodes = pd.DataFrame(
        {"id": drawing.ids, "label": drawing.labels, "effect": drawing.node_effects}
    )
    chart = charts.explained_graph(small_layout(pairs, len(nodes)), nodes, drawing.edge_effects)
    return figure(f"drawing-{number}", "", "", chart, 300)


def _score_tiles(summaries: Summaries) -> list[tuple[str, str, str]]:
    """Return a title, the model's score and the best baseline's score for each metric."""
    scores, part, tiles = summaries.scores, summaries.part, []
    for metric in summaries.run.target.metrics:
        baselines = {
            name: method[part][metric]
            for name, method in baseline_scores(scores).items()
            if metric in (method[part] or {})
        }
        if metric in scores[part] and baselines:
            best = (min if metric in ERROR_METRICS else max)(baselines, key=baselines.__getitem__)
            title = f"{METRIC_TITLES[metric]}, {summaries.part_name}"
            baseline = f"{best}: {format_score(metric, baselines[best])}"
            tiles.append((title, format_score(metric, scores[part][metric]), baseline))
    return tiles


def _comparison_figure(verdict: Verdict) -> Figure:
    """Return a bar for the model, with its interval, and one for each baseline."""
    bars = [{"name": "this model", "strong": True, **dict(verdict.score)}]
    for other in filter(None, (verdict.no_edges, verdict.baseline)):
        bars.append({"name": other.name, "strong": False, "value": other.score})
    title = f"{METRIC_TITLES[verdict.metric]}, {verdict.part}"
    chart = score_charts.bars(pd.DataFrame(bars), title)
    return figure("rivals", "", "", chart, _COMPARISON_BAR_HEIGHT * len(bars))


def _class_rows(scores: Scores, sample: str) -> Rows:
    """Return a table of each class's scores, starting with the class that has most nodes missed."""
    per_class = scores.get("per_class", {})
    missed = {name: (1 - row["recall"]) * row["nodes"] for name, row in per_class.items()}
    rows = [["Class", "Precision", "Recall", f"{sample.title()}s"]]
    for name in sorted(missed, key=lambda name: -missed[name])[:_MAX_LISTED_CLASSES]:
        precision, recall, count = (per_class[name][k] for k in ("precision", "recall", "nodes"))
        rows.append([name, f"{precision:.1%}", f"{recall:.1%}" if count else "-", f"{count:,}"])
    return rows


def _column_rows(run: Run) -> Rows:
    """Return a table of how the user's columns were used, with those that were left out last."""
    preprocessor, rows = run.preprocessor, []
    for use in sorted(preprocessor.column_uses, key=lambda u: u.description.startswith("left out")):
        unnamed = use.count - len(use.names)
        names = ", ".join(use.names) + (f" and {unnamed:,} more" if unnamed else "")
        rows.append([names, use.description])
    if width := preprocessor.matrix_width:
        rows.append([f"x[0] to x[{width - 1}]" if width > 1 else "x[0]", "a matrix of numbers"])
    return [["Columns", "How they were used"], *rows]


def _importance_figures(run: Run, diagnosis: Diagnosis, sections: TaskSections) -> list[Figure]:
    """Return a bar chart of the columns' importance, if there are any, and one of the sources'."""
    bars = pd.DataFrame(map(dict, diagnosis.importance)).rename(columns={"importance": "value"})
    bars = bars.assign(low=bars["value"] - bars["spread"], high=bars["value"] + bars["spread"])
    bars["strong"], is_source = bars["low"] > 0, bars["kind"] == "source"
    axis_title = f"fall in {metric_in_sentence(diagnosis.verdict.metric)}"

    def bar_figure(name: str, title: str, caption: str, rows: pd.DataFrame) -> Figure:
        lines = [textwrap.wrap(text, _LABEL_WIDTH) for text in rows["name"]]
        chart = score_charts.bars(rows.assign(name=[*map("\n".join, lines)]), axis_title)
        num_lines = min(max(map(len, lines)), _MAX_LABEL_LINES)
        height = max(_IMPORTANCE_BAR_HEIGHT, _LINE_HEIGHT * num_lines)
        return figure(name, title, caption, chart, height * len(rows))

    figures = []
    if not is_source.all():
        caption = (
            "How far the held-out score falls when a column is shuffled among all rows. Lines are "
            "95% intervals: one that crosses zero may be chance. Columns that say the same thing "
            "cover for each other, and each then looks small."
        )
        figures.append(bar_figure("columns", "Your columns", caption, bars[~is_source]))
    caption = (
        "How far the held-out score falls when one kind of input is shuffled. Structure is a "
        f"node's place in the graph, such as {sections.structure_examples}."
    )
    if run.preprocessor.relational:
        caption += " A node's own features include the summaries of its linked rows."
    sources = bar_figure("sources", "Where the evidence comes from", caption, bars[is_source])
    return [*figures, sources]


def _learning_figures(summaries: Summaries) -> list[Figure]:
    """Return the main network's loss and validation score by epoch."""
    run, history = summaries.run, summaries.history()
    title, best_epoch = METRIC_TITLES[run.validation_metric], run.main_member.best_epoch
    return [
        figure(
            "loss",
            "Loss",
            "Lower is better. Where validation rises while training falls, the model has begun to "
            "memorise. The upright line is the epoch that was kept.",
            score_charts.losses(history, best_epoch),
        ),
        figure(
            "score",
            f"{title}, validation",
            "Higher is better. If it still climbs at the right edge, allow more epochs.",
            score_charts.validation_score(history, best_epoch, title),
        ),
    ]


def _setting_rows(run: Run) -> Rows:
    """Return a table of those settings of the main network that had an effect."""
    settings = run.main_member.settings
    if run.diagnosis:  # It also knows which settings did not apply to the data.
        unused = set(run.diagnosis.unused_settings)
    else:
        reasons = unused_settings(settings) | dict(run.target.unused_settings())
        unused = set(TASKS[run.task].level.unused_settings(reasons))
    rows = [
        [name, ",".join(map(str, value)) if isinstance(value, tuple) else str(value)]
        for name, value in settings
        if name not in unused and value is not None
    ]
    return [["Setting", "Value"], *rows]
