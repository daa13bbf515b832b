"""Finding the held-out scores that are worse than guessing at random."""

import math
from typing import NamedTuple

from geomoe.tasks.base import Scores, Task

_INTERVAL_DEVIATIONS = 1.96


class Shortfall(NamedTuple):
    """A score under that of guessing. It is clear unless its 95% interval includes that score."""

    sentence: str
    is_clear: bool


def scores_under_chance(
    task: type[Task], scores: Scores, role: str, upper_bounds: dict[str, float] | None = None
) -> dict[str, Shortfall]:
    """Return each metric of ``role``, "val" or "test", that is under chance.

    ``upper_bounds`` holds the upper end of a metric's interval, where a diagnosis has found one.
    """
    chances = {"roc_auc": 0.5}
    if "per_class" in scores:
        chances["accuracy"] = 1 / len(scores["per_class"])
    found, part = scores[role] or {}, "test" if role == "test" else "validation"
    shortfalls = {}
    for metric, chance in chances.items():
        if round(score := found.get(metric, chance), 3) >= round(chance, 3):  # As they are shown.
            continue
        is_clear = (upper_bounds or {}).get(metric, score + _link_margin(scores, role)) < chance
        shortfalls[metric] = Shortfall(
            f"{task.metrics[metric]} on {part} data is {score:.1%}, which is "
            f"{'under' if is_clear else 'no better than'} chance: "
            f"guessing at random gets {chance:.1%}.",
            is_clear,
        )
    return shortfalls


def _link_margin(scores: Scores, role: str) -> float:
    """Return the 95% margin of error of a random link predictor's ROC AUC.

    It is 0 for a task with no held-out edges. The variance is that of the Mann-Whitney statistic,
    with as many negatives as edges.
    """
    if not (edges := scores.get("held_out_edges", {}).get(role)):
        return 0.0
    return float(_INTERVAL_DEVIATIONS * math.sqrt((2 * edges + 1) / 12) / edges)
