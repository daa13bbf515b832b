"""Composes what a fitted model shows in a notebook."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from geomoe._util.notebook import TableRows
from geomoe.explain.findings import Diagnosis
from geomoe.explain.formatting import importance_tables
from geomoe.explain.verdict import judge
from geomoe.tasks.formatting import score_rows, task_heading
from geomoe.tasks.metrics import Scores
from geomoe.training.pipeline import Pipeline

_LISTED_COLUMNS = 5


def notebook_summary(
    pipeline: Pipeline,
    title: str,
    scores: Scores,
    warnings: Sequence[str],
    diagnosis: Diagnosis | None,
    predictions: NDArray[Any] | None,
) -> list[str | TableRows]:
    """Return the paragraphs and tables of the summary, in order.

    Args:
        pipeline: The fitted model.
        title: What the training data is called.
        scores: The model's held-out scores.
        warnings: The warnings that training gave.
        diagnosis: The run's diagnosis, if it has one.
        predictions: The prediction for each node of the training graph, if the run stores them.
    """
    task, heading = pipeline.task, task_heading(pipeline.task, pipeline.options.label)
    judgement = judge(task, scores, diagnosis.verdict if diagnosis else None, predictions)
    parts: list[str | TableRows] = [
        f"{heading} in {title}. Is it any good? {judgement.headline}",
        " ".join(judgement.sentences),
        *(f"Warning: {warning}" for warning in warnings),
        score_rows(task, scores, pipeline.ensemble.main_network.settings.model),
    ]
    if diagnosis:
        columns, sources = importance_tables(diagnosis.importance, diagnosis.verdict.metric)
        parts.append("How far the held-out score falls when an input is shuffled:")
        parts += [columns[: _LISTED_COLUMNS + 1], sources] if columns[1:] else [sources]
    return [*parts, "There is more in importance(), why() and geomoe.report.write_report(model)."]
