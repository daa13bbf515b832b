"""A score as a mean over examples, so that it has an interval, and so has a difference of two."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from geomoe.features.scaling import mean_and_deviation


class Credit(NamedTuple):
    """The mean of ``values`` is the score, and the standard error of that mean is the score's.

    ``cases`` is what the examples are worth: fewer than their number, if one class is rare.
    """

    metric: str
    values: NDArray[np.float64]
    cases: int


def accuracy_credit(is_right: NDArray[np.bool_]) -> Credit:
    return Credit("accuracy", is_right.astype(np.float64), len(is_right))


def auc_credit(ranking: NDArray[Any], truth: NDArray[np.bool_]) -> Credit:
    """By DeLong's placements. Takes a row for each example, whose cells are pooled."""
    ranking, is_true = ranking.ravel(), truth.ravel()
    positives, negatives = int(is_true.sum()), int((~is_true).sum())
    if not (positives and negatives):
        return Credit("roc_auc", np.full(len(truth), 0.5), 1)
    ranks = rankdata(ranking)
    beaten = (ranks[is_true] - rankdata(ranking[is_true])) / negatives
    beating = 1 - (ranks[~is_true] - rankdata(ranking[~is_true])) / positives
    auc, influence = beaten.mean(), np.empty(len(ranking))
    influence[is_true], influence[~is_true] = (
        (beaten - auc) / positives,
        (beating - auc) / negatives,
    )
    values = auc + len(truth) * influence.reshape(truth.shape).sum(axis=1)
    return Credit("roc_auc", values, min(len(truth), 2 * positives, 2 * negatives))


def r2_credit(predicted: NDArray[Any], truth: NDArray[Any]) -> Credit:
    """By the delta method, since the variance of the truth is estimated too."""
    if truth.min() == truth.max():
        return Credit("r2", np.zeros(len(truth)), 1)
    mean, deviation = mean_and_deviation(truth)
    errors, spreads = (np.square(truth / deviation - own / deviation) for own in (predicted, mean))
    return Credit("r2", 1 - errors + errors.mean() * (spreads - 1), len(truth))
