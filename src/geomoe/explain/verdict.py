"""In plain words, whether a model is any good."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import counted
from geomoe.explain.findings import Comparison, Estimate, Verdict
from geomoe.tasks.base import Scores, Task
from geomoe.training.chance import Shortfall, scores_under_chance

Grade = Literal["good", "unsure", "bad"]

_UNIFORM_NEGATIVES = (
    "An earlier version scored this run. It drew its random negatives uniformly, which can flatter "
    "a sparse graph, so train again to be sure."
)


class Judgement(NamedTuple):
    grade: Grade
    headline: str
    sentences: list[str]


def judge(
    task: type[Task], scores: Scores, verdict: Verdict | None, predictions: NDArray[Any] | None
) -> Judgement:
    """Without a ``verdict`` there are no intervals. ``predictions`` are every node's, if kept."""
    judged = _from_scores(task, scores) if verdict is None else _from_verdict(task, verdict)
    role = "test" if scores["test"] else "val"
    if "point_estimate" in scores:
        judged = _against_the_median(judged, task, scores, role)
    upper_bounds = {verdict.metric: verdict.score.high} if verdict else None
    judged = _against_chance(judged, scores_under_chance(task, scores, role, upper_bounds), verdict)
    if scores.get("has_uniform_negatives"):
        judged = judged._replace(sentences=[*judged.sentences, _UNIFORM_NEGATIVES])
    if predictions is not None and len(np.unique(predictions)) == 1:
        headline = "No: it gives every node the same answer."
        if judged.grade == "good":
            headline = "Not as it is: it gives every node the same class, though it ranks them."
        return Judgement("bad", headline, judged.sentences)
    if judged.grade == "good" and (caution := _caution(scores, role)):
        return Judgement("unsure", f"In part: {caution}.", judged.sentences)
    return judged


def shown_gain(gain: Estimate) -> str:
    """``4.2 points (95% interval 1.0 to 7.4)``."""
    value, low, high = (f"{100 * own:z.1f}" for own in (gain.value, gain.low, gain.high))
    return f"{value} points (95% interval {low} to {high})"


def _from_verdict(task: type[Task], verdict: Verdict) -> Judgement:
    score, baseline, no_edges = verdict.score, verdict.baseline, verdict.no_edges
    examples = counted(verdict.count, f"{verdict.part} {'node' if task.blends else 'pair'}")
    rival = _rival(task, baseline.name)
    sentences = [
        f"{task.metrics[verdict.metric]} is {score.value:z.1%} on {examples} "
        f"(95% interval {score.low:z.1%} to {min(score.high, 1):z.1%}).",
        _beside(rival[0].upper() + rival[1:], baseline),
        _beside("A model of the features alone, with no edges,", no_edges)
        if no_edges
        else "There are no features, so with no edges nothing could be learned.",
    ]
    if verdict.part != "test":
        sentences.append("There was no test data. Validation chose the model, so this flatters it.")
    if baseline.gain.value <= 0:
        return Judgement("bad", f"No: it is no better than {rival}.", sentences)
    if baseline.gain.low <= 0:
        return Judgement("unsure", f"Not shown: its lead over {rival} may be chance.", sentences)
    if no_edges and no_edges.gain.high < 0:
        headline = f"In part: it beats {rival}, but a model with no edges does better."
        return Judgement("unsure", headline, sentences)
    if no_edges and no_edges.gain.low <= 0:
        return Judgement("good", f"Yes: it beats {rival}. The edges add nothing sure.", sentences)
    return Judgement("good", f"Yes: it beats {rival}, and the edges help.", sentences)


def _from_scores(task: type[Task], scores: Scores) -> Judgement:
    role, baseline = "test" if scores["test"] else "val", scores["baseline"]
    metric, rival = next(iter(task.metrics)), _rival(task, baseline["name"])
    ours, theirs = (
        task.shown_score(metric, own[role].get(metric, 0.5)) for own in (scores, baseline)
    )
    sentences = [
        f"{task.metrics[metric]} is {ours}, and {rival} gets {theirs}.",
        "This run holds no diagnosis. Train it again for intervals, and for a model with no edges.",
    ]
    if metric in scores[role] and task.beats_baseline(scores[role], baseline[role]):
        return Judgement("unsure", f"Perhaps: it scores above {rival}.", sentences)
    return Judgement("bad", f"No: it is no better than {rival}.", sentences)


def _against_the_median(
    judged: Judgement, task: type[Task], scores: Scores, role: str
) -> Judgement:
    """Compare a regression's absolute error too, since R² can rest on a few large labels."""
    ours, theirs = scores[role]["mae"], scores["heuristics"]["median"][role]["mae"]
    sentences = [
        *judged.sentences,
        f"It predicts each node's {scores['point_estimate']}, with a mean absolute error of "
        f"{task.shown_score('mae', ours)}. That of guessing the median is "
        f"{task.shown_score('mae', theirs)}.",
    ]
    if judged.grade != "bad" and ours >= theirs:
        headline = "Not shown: it errs more than guessing the median does."
        if judged.grade == "good":
            headline = "In part: it follows the label, but errs more than guessing the median does."
        return Judgement("unsure", headline, sentences)
    return judged._replace(sentences=sentences)


def _against_chance(
    judged: Judgement, under_chance: Mapping[str, Shortfall], verdict: Verdict | None
) -> Judgement:
    """Downgrade the verdict on a model that scores no better than random guessing.

    Such a model may beat its baseline only because the baseline does badly too.
    """
    sentences = [*judged.sentences, *(shortfall.sentence for shortfall in under_chance.values())]
    is_by_auc = verdict is not None and verdict.metric == "roc_auc"
    if "roc_auc" in under_chance or (under_chance and not is_by_auc):
        if under_chance["roc_auc" if "roc_auc" in under_chance else "accuracy"].is_clear:
            return Judgement("bad", "No: it scores under chance.", sentences)
        return Judgement("bad", "No: it is no better than chance.", sentences)
    if judged.grade == "good" and verdict and is_by_auc and verdict.score.low <= 0.5:
        return Judgement("unsure", "Not shown: guessing at random may do as well.", sentences)
    if judged.grade == "good" and under_chance:
        return Judgement(
            "unsure", "In part: it ranks nodes well, but its accuracy is under chance.", sentences
        )
    return judged._replace(sentences=sentences)


def _rival(task: type[Task], name: str) -> str:
    return f"guessing the {name}" if task.blends else f"ranking by {name}"


def _beside(subject: str, rival: Comparison) -> str:
    return f"{subject} gets {rival.score:z.1%}, so the gain is {shown_gain(rival.gain)}."


def _caution(scores: Mapping[str, Any], role: str) -> str | None:
    """A good AUC says little of the answers that are given."""
    ours = scores[role]
    for name, rival in scores.get("heuristics", {}).items():
        if rival[role].get("recall_at_10", 0) > ours.get("recall_at_10", 1):
            return f"it tells links from random pairs, but {name} makes better suggestions"
    if ours.get("macro_f1", 1) <= scores["baseline"][role].get("macro_f1", 0):
        return "it ranks nodes well, but its answers are no better than guessing"
    return None
