"""What the page of a trained model says, in the order that an analyst asks."""

from pathlib import Path
from typing import Any

import pandas as pd

from geomoe._util.errors import InputError
from geomoe.config.unused import unused_settings
from geomoe.explain.findings import Diagnosis, Verdict
from geomoe.explain.telling import account_heading, in_sentence, reason_rows
from geomoe.explain.verdict import judge
from geomoe.report import charts, score_charts
from geomoe.report.charts import Figure
from geomoe.report.geometry import geometry_figures, what_it_added
from geomoe.report.mistakes import class_rows, mistake_figures
from geomoe.report.summaries import Summaries
from geomoe.report.unlabelled import worth_labelling
from geomoe.store.folder import open_run
from geomoe.store.manifest import Run
from geomoe.store.outcome import Outcome
from geomoe.tasks import TASKS
from geomoe.tasks.base import Task

_ROW_HEIGHT = 26


def model_contents(folder: Path) -> dict[str, Any]:
    """What ``model.html`` shows. A run without a diagnosis gets all that needs none."""
    saved, files = open_run(folder)
    if saved.scores is None:
        raise InputError(f"The run in {folder} has not finished. Resume its training first.")
    task, summaries = TASKS[saved.task], Summaries(saved, Outcome.from_tensors(files["outcome"]))
    diagnosis, predictions = saved.diagnosis, summaries.outcome.results.get("prediction")
    verdict = diagnosis.verdict if diagnosis else None
    return {
        "run": saved,
        "task": task,
        "outcome": summaries.outcome,
        "diagnosis": diagnosis,
        "judged": judge(task, saved.scores, verdict, predictions),
        "rivals": _rivals_figure(verdict, task) if verdict else None,
        "tiles": _tiles(saved.scores, task),
        "scores": task.score_rows(saved.scores, saved.settings.model),
        "classes": class_rows(summaries, task),
        "mistakes": mistake_figures(summaries, task),
        "columns": _column_rows(saved),
        "importance": _importance_figures(diagnosis, task) if diagnosis else [],
        "accounts": [
            (account_heading(own, task), own.remark, reason_rows(own.reasons, task))
            for own in (diagnosis.accounts if diagnosis else [])
        ],
        "unlabelled": worth_labelling(summaries, task) if task.blends else None,
        "added": what_it_added(summaries, task),
        "geometry": geometry_figures(summaries, "classes" in task.report_sections),
        "learning": _learning_figures(summaries, task),
        "settings": _setting_rows(saved, task),
    }


def _tiles(scores: dict[str, Any], task: type[Task]) -> list[tuple[str, str, str]]:
    role, title = ("test", "test") if scores["test"] else ("val", "validation")
    tiles, rivals = [], task.rivals(scores)
    for metric, text in task.metrics.items():
        others = {
            name: own[role][metric] for name, own in rivals.items() if metric in (own[role] or {})
        }
        if metric in scores[role] and others:
            pick = min if metric in task.metrics_in_units else max  # Those are errors.
            best = pick(others, key=others.__getitem__)
            beside = f"{best}: {task.shown_score(metric, others[best])}"
            tiles.append(
                (f"{text}, {title}", task.shown_score(metric, scores[role][metric]), beside)
            )
    return tiles


def _rivals_figure(verdict: Verdict, task: type[Task]) -> Figure:
    rivals = [own for own in (verdict.no_edges, verdict.baseline) if own]
    rows = [{"name": "this model", "strong": True, **dict(verdict.score)}]
    rows += [{"name": rival.name, "strong": False, "value": rival.score} for rival in rivals]
    chart = score_charts.bars(pd.DataFrame(rows), f"{task.metrics[verdict.metric]}, {verdict.part}")
    return Figure("rivals", "", "", charts.specification(chart, 30 * len(rows)))


def _column_rows(run: Run) -> list[list[str]]:
    """Those that were left out come last."""
    rows = []
    for use in sorted(run.column_uses, key=lambda use: use.description.startswith("left out")):
        more = use.count - len(use.names)
        rows.append([", ".join(use.names) + f" and {more:,} more" * bool(more), use.description])
    if not rows and (names := [column.name for column in run.encoding.columns]):
        rows = [[", ".join(names[:40]) + ", ..." * (len(names) > 40), "used"]]
    if width := run.encoding.x_width:
        rows.append(["x[0]" + f" to x[{width - 1}]" * (width > 1), "a matrix of numbers"])
    return [["Columns", "How they were used"], *rows]


def _importance_figures(diagnosis: Diagnosis, task: type[Task]) -> list[Figure]:
    rows = pd.DataFrame(map(dict, diagnosis.importance)).rename(columns={"importance": "value"})
    rows = rows.assign(low=rows["value"] - rows["spread"], high=rows["value"] + rows["spread"])
    rows["strong"], is_source = rows["low"] > 0, rows["kind"] == "source"
    title = f"fall in {in_sentence(task.metrics[diagnosis.verdict.metric])}"
    parts = {
        ("columns", "Your columns"): (
            rows[~is_source],
            "How far the held-out score falls when a column is shuffled among all nodes. Lines are "
            "95% intervals: one that crosses zero may be chance. Columns that say the same thing "
            "cover for each other, and each then looks small.",
        ),
        ("sources", "Where the evidence comes from"): (
            rows[is_source],
            "How far the held-out score falls when one kind of input is shuffled. Structure is a "
            "node's place in the graph, such as its degree, curvature and community"
            + ("." if task.blends else ", and a pair's paths."),
        ),
    }
    return [
        Figure(
            *names,
            reading,
            charts.specification(score_charts.bars(own, title), _ROW_HEIGHT * len(own)),
        )
        for names, (own, reading) in parts.items()
        if len(own)
    ]


def _setting_rows(run: Run, task: type[Task]) -> list[list[str]]:
    unused = {*unused_settings(run.settings), *task.ignores}
    if run.diagnosis:
        unused = set(run.diagnosis.unused_settings)
    rows = [
        [name, ",".join(map(str, value)) if isinstance(value, tuple) else str(value)]
        for name, value in run.settings
        if name not in unused and value is not None
    ]
    return [["Setting", "Value"], *rows]


def _learning_figures(summaries: Summaries, task: type[Task]) -> list[Figure]:
    history, best = summaries.history(), summaries.run.best_epoch
    run = summaries.run
    score = task.metrics[run.readout.learned_metric(task.validation_metric(run.settings))]
    return [
        Figure(
            "loss",
            "Loss",
            "Lower is better. Where validation rises while training falls, the model has begun to "
            "memorise. The upright line is the epoch that was kept.",
            charts.specification(score_charts.losses(history, best)),
        ),
        Figure(
            "score",
            f"{score}, validation",
            "Higher is better. If it still climbs at the right edge, allow more epochs.",
            charts.specification(score_charts.validation_score(history, best, score)),
        ),
    ]
