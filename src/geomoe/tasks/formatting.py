"""Scores as text, for the terminal, notebooks and the report."""

from geomoe.tasks import TASKS
from geomoe.tasks.metrics import ERROR_METRICS, METRIC_TITLES, Scores


def task_heading(task: str, label: str | None) -> str:
    """Return what a run predicts, for a heading."""
    return f"“{label}”" if label else TASKS[task].title


def format_score(metric: str, value: float) -> str:
    """Return a score as a percentage, or an error in the label's units."""
    if metric not in ERROR_METRICS:
        return f"{value:z.1%}"
    return f"{value:,.0f}" if 1000 <= value < 1e15 else f"{value:.4g}"


def baseline_scores(scores: Scores) -> dict[str, Scores]:
    """Return the scores of each method that involves no learning, by its name."""
    return {**scores.get("heuristics", {}), scores["baseline"]["name"]: scores["baseline"]}


def score_rows(task: str, scores: Scores, model: str) -> list[list[str]]:
    """Return a header, then rows for the model and the baselines on each held-out part.

    After a warm start, the earlier model has a row for the test too.
    """
    measured = scores["val"] or scores["test"]
    metrics = [metric for metric in TASKS[task].target.metrics if metric in measured]
    earlier = [("before the warm start", scores.get("warm_start", {}))]
    rows = [["", *(METRIC_TITLES[metric] for metric in metrics)]]
    for part, title in [("val", "Validation"), ("test", "Test")]:
        for name, method in [(model, scores), *earlier, *baseline_scores(scores).items()]:
            if values := method.get(part):
                cells = (format_score(m, values[m]) if m in values else "-" for m in metrics)
                rows.append([f"{title}: {name}", *cells])
    return rows
