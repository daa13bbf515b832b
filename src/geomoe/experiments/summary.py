"""Statistics and tables that summarise a benchmark's results over its seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from geomoe._util.console import format_table
from geomoe.experiments.benchmark import Case, Results
from geomoe.tasks import task_type
from geomoe.tasks.metrics import ERROR_METRICS, METRIC_TITLES

ScoresBySeed = dict[int, float]


def percentages(case: Case, results: Results, *path: str) -> ScoresBySeed:
    """Return one score in percent, for each of the case's runs that has it.

    `path` holds the keys that lead to the score, such as `"test", "accuracy"`.
    """
    by_seed = {}
    for seed, result in sorted(results.runs(case).items()):
        value: Any = result.scores
        for key in path:
            value = (value or {}).get(key)
        if value is not None:
            by_seed[seed] = 100 * value
    return by_seed


def mean_and_deviation(values: ScoresBySeed, digits: int = 1) -> str:
    """Format scores as "mean ± standard deviation". One score stands alone, and none is "-"."""
    scores = list(values.values())
    if len(scores) < 2:
        return f"{scores[0]:.{digits}f}" if scores else "-"
    return f"{np.mean(scores):.{digits}f} ± {np.std(scores, ddof=1):.{digits}f}"


def paired_difference(first: ScoresBySeed, second: ScoresBySeed) -> tuple[float, float]:
    """Return the mean of `first - second` over their shared seeds, and its 95% margin of error.

    The margin is half the width of the paired Student's t interval.
    """
    differences = [first[seed] - second[seed] for seed in first if seed in second]
    margin = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
    return float(np.mean(differences)), float(margin)


def describe(cases: Sequence[Case], results: Results) -> str:
    """Return a text table of test scores, with a row for each case and for each link heuristic."""
    titles = {
        metric: METRIC_TITLES[metric]
        for task in (case.task for case in cases)
        for metric in task_type(task).target.metrics
        if metric not in ERROR_METRICS
        and any(percentages(case, results, "test", metric) for case in cases)
    }

    def score_cells(case: Case, *path: str) -> list[str]:
        return [mean_and_deviation(percentages(case, results, *path, metric)) for metric in titles]

    rows = [["Graph", "Model", "Runs", *titles.values()]]
    for case in cases:
        runs = list(results.runs(case).values())
        diverged = sum(run.scores is None for run in runs)
        count = f"{len(runs) - diverged}" + (f" ({diverged} diverged)" if diverged else "")
        model = runs[0].settings.get("model", "geomoe")
        rows.append([case.data, model, count, *score_cells(case, "test")])
    # All cases on a graph share its splits, so any one of them has the heuristics' scores.
    for case in {case.data: case for case in cases}.values():
        scores = [run.scores for run in results.runs(case).values() if run.scores]
        for heuristic in scores[0].get("heuristics", {}) if scores else []:
            cells = score_cells(case, "heuristics", heuristic, "test")
            rows.append([case.data, heuristic, str(len(scores)), *cells])
    return f"Test scores in percent\n\n{format_table(rows, left_columns=2)}"
