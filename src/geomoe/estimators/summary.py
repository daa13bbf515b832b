"""What a fitted model shows in a notebook."""

from typing import Any

from numpy.typing import NDArray

from geomoe._util.notebook import Rows
from geomoe.explain.telling import importance_rows
from geomoe.explain.verdict import judge
from geomoe.store.manifest import Run
from geomoe.tasks import TASKS

_COLUMNS = 5


def summary_of(run: Run, predictions: NDArray[Any] | None) -> list[str | Rows]:
    assert run.scores is not None
    task, diagnosis = TASKS[run.task], run.diagnosis
    judged = judge(task, run.scores, diagnosis.verdict if diagnosis else None, predictions)
    parts: list[str | Rows] = [
        f"{task.subject(run.label)} in {run.title}. Is it any good? {judged.headline}",
        " ".join(judged.sentences),
        *(f"Warning: {warning}" for warning in run.warnings),
        task.score_rows(run.scores, run.settings.model),
    ]
    if diagnosis:
        metric = task.metrics[diagnosis.verdict.metric]
        columns, sources = (importance_rows(diagnosis.importance, metric, s) for s in (False, True))
        parts.append("How far the held-out score falls when an input is shuffled:")
        parts += [columns[: _COLUMNS + 1], sources] if columns[1:] else [sources]
    return [*parts, "There is more in importance(), why() and geomoe.report.write_report(model)."]
