"""Metrics that several target types share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.metrics import precision_recall_curve
from torch import Tensor

from geomoe.data.splits import Split
from geomoe.features.scaling import mean_and_deviation
from geomoe.io.split_words import TEST, VAL

Scores = dict[str, Any]

METRIC_TITLES = {
    "accuracy": "Accuracy",
    "micro_f1": "Micro F1",
    "macro_f1": "Macro F1",
    "roc_auc": "ROC AUC",
    "macro_roc_auc": "Macro ROC AUC",
    "average_precision": "Average precision",
    "r2": "R²",
    "log_r2": "R² on a log scale",
    "mae": "Mean absolute error",
    "rmse": "Root mean square error",
    "mrr": "MRR",
    "hits_at_10": "Hits at 10",
    "recall_at_10": "Recall at 10",
}
# These are reported in the label's units and not as a fraction, and lower is better.
ERROR_METRICS = ("mae", "rmse")

_CONFIDENCE_BINS = 10


def held_out_scores(split: Split, measure: Callable[[NDArray[np.bool_]], Scores]) -> Scores:
    """Return `measure(mask)` under `val` and `test`, or `None` for a part that is empty."""
    masks = {"val": split == VAL, "test": split == TEST}
    return {part: measure(mask) if mask.any() else None for part, mask in masks.items()}


def evaluation_mask(split: Split) -> NDArray[np.bool_]:
    """Return the mask of the test samples or, if there are none, of the validation samples."""
    return np.asarray(split == (TEST if TEST in split else VAL))


def roc_auc(negatives: Tensor, positives: Tensor) -> Tensor:
    """Return the ROC AUC of two sets of scores, without waiting for their device."""
    ranked = negatives.sort().values
    below, up_to = (torch.searchsorted(ranked, positives, right=ties) for ties in (False, True))
    return (below + up_to).to(ranked.dtype).mean() / (2 * len(ranked))


def calibration_error(confidence: NDArray[Any], is_right: NDArray[Any]) -> float:
    """Return the expected calibration error, over ten equally wide bins of confidence."""
    bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(np.int64)
    return float(np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins))


def best_threshold(truth: NDArray[Any], probabilities: NDArray[Any]) -> float:
    """Return the decision threshold with the best F1, halfway between two probabilities."""
    if not truth.any():
        return 0.5
    precision, recall, levels = precision_recall_curve(truth, probabilities)
    best = int(np.argmax((precision * recall / np.maximum(precision + recall, 1e-12))[:-1]))
    return float(levels[best] + levels[max(best - 1, 0)]) / 2


def per_class_scores(
    classes: Sequence[Any], truth: NDArray[np.bool_], predicted: NDArray[np.bool_]
) -> dict[str, dict[str, float]]:
    """Return each class's precision, recall and size. The masks have a column for each class."""
    counts = (mask.sum(axis=0).tolist() for mask in (truth & predicted, truth, predicted))
    return {
        str(name): {
            "precision": hits / max(num_predicted, 1),
            "recall": hits / max(num_true, 1),
            "nodes": num_true,
        }
        for name, hits, num_true, num_predicted in zip(classes, *counts, strict=True)
    }


class PerSampleScore(NamedTuple):
    """A metric written as a mean over samples, so that it has a confidence interval.

    Two models can then be compared by the paired differences of their values.

    Attributes:
        metric: The metric's name.
        values: A value for each sample. Their mean and its standard error are the metric's.
        effective_size: The effective sample size, which is smaller if one class is rare.
    """

    metric: str
    values: NDArray[np.float64]
    effective_size: int


def per_sample_auc(
    scores: NDArray[Any], truth: NDArray[np.bool_], is_known: NDArray[np.bool_] | None = None
) -> PerSampleScore:
    """Decompose ROC AUC by DeLong's placement values, pooling the columns of each sample's row."""
    is_known = np.ones(truth.shape, bool) if is_known is None else is_known
    scores, is_positive = scores.reshape(truth.shape)[is_known], truth[is_known]
    positives, negatives = int(is_positive.sum()), int((~is_positive).sum())
    if not (positives and negatives):
        return PerSampleScore("roc_auc", np.full(len(truth), 0.5), 1)
    ranks = rankdata(scores)
    negatives_below = (ranks[is_positive] - rankdata(scores[is_positive])) / negatives
    positives_above = 1 - (ranks[~is_positive] - rankdata(scores[~is_positive])) / positives
    auc, influence = negatives_below.mean(), np.empty(len(scores))
    influence[is_positive] = (negatives_below - auc) / positives
    influence[~is_positive] = (positives_above - auc) / negatives
    cells = np.zeros(truth.shape)
    cells[is_known] = influence
    values = auc + len(truth) * cells.sum(axis=1)
    return PerSampleScore("roc_auc", values, min(len(truth), 2 * positives, 2 * negatives))


def per_sample_r2(predicted: NDArray[Any], truth: NDArray[Any]) -> PerSampleScore:
    """Decompose R² by the delta method, since the variance of the truth is estimated too."""
    if truth.min() == truth.max():
        return PerSampleScore("r2", np.zeros(len(truth)), 1)
    mean, deviation = mean_and_deviation(truth)
    errors, spreads = (np.square(truth / deviation - y / deviation) for y in (predicted, mean))
    return PerSampleScore("r2", 1 - errors + errors.mean() * (spreads - 1), len(truth))
