"""Says in plain words whether a model is any good."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import counted
from geomoe.explain.findings import Comparison, CovariateShift, Verdict
from geomoe.explain.formatting import format_gain
from geomoe.explain.registry import DIAGNOSTICS
from geomoe.tasks import TASKS
from geomoe.tasks.formatting import format_score
from geomoe.tasks.metrics import METRIC_TITLES, Scores
from geomoe.training.evaluation import BelowChance, scores_below_chance

_UNIFORM_NEGATIVES = (
    "An earlier version scored this run. It drew its random negatives uniformly, which can flatter "
    "a sparse graph, so train again to be sure."
)
_FUTURE_ROWS = (
    "“{}” holds dates, and the model saw rows of every date. If each label is to be predicted from "
    "the past alone, train again and name that column as the time."
)


class Judgement(NamedTuple):
    """The answer to "Is it any good?", as a grade, a headline, and sentences of evidence."""

    grade: Literal["good", "unsure", "bad"]
    headline: str
    sentences: list[str]


def judge(
    task: str, scores: Scores, verdict: Verdict | None, predictions: NDArray[Any] | None
) -> Judgement:
    """Compare a model with its baselines, and lower the grade for each further weakness.

    Args:
        task: The task's key in `TASKS`.
        scores: The run's held-out scores.
        verdict: The comparisons from the run's diagnosis. Without them, there are no intervals.
        predictions: The prediction for each node of the training graph, if the run stores them.
    """
    part, sample = "test" if scores["test"] else "val", TASKS[task].level.sample_name
    judgement = _from_verdict(task, verdict) if verdict else _from_scores(task, scores, part)
    if "point_estimate" in scores:
        judgement = _check_absolute_error(judgement, scores, part, sample)
    upper_bounds = {verdict.metric: verdict.score.high} if verdict else None
    judgement = _check_chance(judgement, scores_below_chance(scores, part, upper_bounds), verdict)
    if scores.get("has_uniform_negatives"):
        judgement.sentences.append(_UNIFORM_NEGATIVES)
    if verdict and verdict.date_column:
        judgement.sentences.append(_FUTURE_ROWS.format(verdict.date_column))
        if judgement.grade == "good":
            headline = "Not shown: the rows have dates, and the score may come from their future."
            judgement = Judgement("unsure", headline, judgement.sentences)
    if verdict and verdict.shift:
        judgement.sentences.append(_shift_sentence(verdict.shift, verdict.part))
    if predictions is not None and len(np.unique(predictions)) == 1:
        headline = f"No: it gives every {sample} the same answer."
        if judgement.grade == "good":
            headline = (
                f"Not as it is: it gives every {sample} the same class, though it ranks them."
            )
        return Judgement("bad", headline, judgement.sentences)
    if judgement.grade == "good" and (weakness := _weakness_despite_auc(scores, part)):
        return Judgement("unsure", f"In part: {weakness}.", judgement.sentences)
    if judgement.grade == "good" and verdict and verdict.shift:
        headline = f"{judgement.headline} But the unlabelled nodes look different."
        return judgement._replace(headline=headline)
    return judgement


def _from_verdict(task: str, verdict: Verdict) -> Judgement:
    """Judge by the intervals of the gains over the baseline and over the model with no edges."""
    score, baseline, no_edges = verdict.score, verdict.baseline, verdict.no_edges
    samples = counted(verdict.count, f"{verdict.part} {TASKS[task].level.sample_name}")
    rival = DIAGNOSTICS[task].baseline_phrase.format(baseline.name)
    sentences = [
        f"{METRIC_TITLES[verdict.metric]} is {score.value:z.1%} on {samples} "
        f"(95% interval {score.low:z.1%} to {min(score.high, 1):z.1%}).",
        _comparison_sentence(rival[0].upper() + rival[1:], baseline),
        _comparison_sentence("A model of the features alone, with no edges,", no_edges)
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


def _from_scores(task: str, scores: Scores, part: str) -> Judgement:
    """Judge a run without a diagnosis. With no intervals, the grade cannot be "good"."""
    target, baseline = TASKS[task].target(), scores["baseline"]
    metric, rival = target.metrics[0], DIAGNOSTICS[task].baseline_phrase.format(baseline["name"])
    model_score, baseline_score = (
        format_score(metric, method[part].get(metric, 0.5)) for method in (scores, baseline)
    )
    sentences = [
        f"{METRIC_TITLES[metric]} is {model_score}, and {rival} gets {baseline_score}.",
        "This run holds no diagnosis. Train it again for intervals, and for a model with no edges.",
    ]
    if metric in scores[part] and target.beats_baseline(scores[part], baseline[part]):
        return Judgement("unsure", f"Perhaps: it scores above {rival}.", sentences)
    return Judgement("bad", f"No: it is no better than {rival}.", sentences)


def _check_absolute_error(
    judgement: Judgement, scores: Scores, part: str, sample: str
) -> Judgement:
    """Compare a regression's absolute error too, since R² can rest on a few large labels."""
    error, median_error = scores[part]["mae"], scores["heuristics"]["median"][part]["mae"]
    sentences = [
        *judgement.sentences,
        f"It predicts each {sample}'s {scores['point_estimate']}, with a mean absolute error of "
        f"{format_score('mae', error)}. That of guessing the median is "
        f"{format_score('mae', median_error)}.",
    ]
    if judgement.grade != "bad" and error >= median_error:
        headline = "Not shown: it errs more than guessing the median does."
        if judgement.grade == "good":
            headline = "In part: it follows the label, but errs more than guessing the median does."
        return Judgement("unsure", headline, sentences)
    return judgement._replace(sentences=sentences)


def _check_chance(
    judgement: Judgement, below_chance: Mapping[str, BelowChance], verdict: Verdict | None
) -> Judgement:
    """Lower the grade of a model that scores no better than random guessing.

    Such a model may beat its baseline only because the baseline does badly too.
    """
    sentences = [*judgement.sentences, *(below.sentence for below in below_chance.values())]
    is_by_auc = verdict is not None and verdict.metric == "roc_auc"
    if "roc_auc" in below_chance or (below_chance and not is_by_auc):
        if below_chance["roc_auc" if "roc_auc" in below_chance else "accuracy"].is_significant:
            return Judgement("bad", "No: it scores under chance.", sentences)
        return Judgement("bad", "No: it is no better than chance.", sentences)
    if judgement.grade == "good" and verdict and is_by_auc and verdict.score.low <= 0.5:
        return Judgement("unsure", "Not shown: guessing at random may do as well.", sentences)
    if judgement.grade == "good" and below_chance:
        headline = "In part: it ranks nodes well, but its accuracy is under chance."
        return Judgement("unsure", headline, sentences)
    return judgement._replace(sentences=sentences)


def _weakness_despite_auc(scores: Scores, part: str) -> str | None:
    """Describe any way in which the actual answers are poor, which a good ROC AUC can hide."""
    model_scores = scores[part]
    for name, heuristic in scores.get("heuristics", {}).items():
        if heuristic[part].get("recall_at_10", 0) > model_scores.get("recall_at_10", 1):
            return f"it tells links from random pairs, but {name} makes better suggestions"
    if model_scores.get("macro_f1", 1) <= scores["baseline"][part].get("macro_f1", 0):
        return "it ranks nodes well, but its answers are no better than guessing"
    return None


def _shift_sentence(shift: CovariateShift, part: str) -> str:
    return (
        f"The {shift.count:,} unlabelled nodes look unlike the {part} nodes, mostly in their "
        f"{' and '.join(shift.inputs)}: a classifier tells them apart with a ROC AUC of "
        f"{shift.roc_auc:.0%}. So the {part} score may say little about them."
    )


def _comparison_sentence(subject: str, comparison: Comparison) -> str:
    return f"{subject} gets {comparison.score:z.1%}, so the gain is {format_gain(comparison.gain)}."
