"""Finding the held-out scores that are worse than guessing at random."""

from geomoe.tasks.base import Scores, Task


def scores_under_chance(task: type[Task], scores: Scores, role: str) -> dict[str, str]:
    """Return a sentence for each metric of ``role``, "val" or "test", that is under chance."""
    chances = {"roc_auc": 0.5}
    if "per_class" in scores:
        chances["accuracy"] = 1 / len(scores["per_class"])
    found, part = scores[role] or {}, "test" if role == "test" else "validation"
    return {
        metric: f"{task.metrics[metric]} on {part} data is {found[metric]:.1%}, which is under "
        f"chance: guessing at random gets {chance:.1%}."
        for metric, chance in chances.items()
        if round(found.get(metric, chance), 3) < round(chance, 3)  # As the sentence shows them.
    }
