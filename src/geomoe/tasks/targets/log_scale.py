"""The log transform of long-tailed regression targets, and the correction of its bias."""

from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.optimize import brentq
from scipy.stats import norm, rankdata

Floats = NDArray[np.float64]

# A label has a long tail if it correlates less than this with the normal scores of its ranks. An
# exponential label has about 0.90, and a log-normal one whose log has a deviation of 1 has 0.76.
_LEAST_NORMALITY = 0.88
_MOST_CLUSTER_SPREAD, _MOST_OUTLIERS = 1.1, 3
_ABSURD_DISTANCE = 1e12  # In median distances from the median.
_MOST_LABELS_FITTED = 5000
_CENTRE_QUANTILES = (0.5, 0.0, 0.05, 0.95, 1.0)
_WIDTH_FACTORS = 2.0 ** np.arange(3, -9, -1)
_OUTLIER_RANGES = 5.0  # In interquartile ranges beyond the quartiles.
_SHIFT_KNOTS, _NEAREST_SHARE, _FEWEST_NEAREST = 21, 0.3, 50


class LogScale(BaseModel):
    """Maps a label ``y`` to ``asinh((y - centre) / width)``, clipped to ``[low, high]``.

    That is a logarithm far from ``centre`` and linear near it, so it takes zeros, negative labels
    and a tail on either side. The clipping keeps a few absurd labels from dominating the loss.
    """

    centre: float
    width: float
    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def fit(cls, labels: Floats) -> Self:
        """Choose the scale on which the labels are closest to normally distributed."""
        sample = _evenly_sampled(labels)
        scores = _normal_scores(sample)
        distances = np.abs(sample - np.median(sample))
        spread = (
            np.quantile(distances[distances > 0], 0.5, method="lower") if distances.any() else 1
        )
        centres = np.quantile(sample, _CENTRE_QUANTILES, method="nearest")
        scales = (
            cls(centre=centre, width=spread * factor)._with_limits(sample)
            for centre, factor in product(centres, _WIDTH_FACTORS)
        )
        return max(scales, key=lambda scale: _correlation(scale.forward(sample), scores))

    def forward(self, labels: NDArray[Any]) -> Floats:
        with np.errstate(over="ignore"):
            values: Floats = np.arcsinh((labels - self.centre) / self.width)
        return values.clip(self.low, self.high)

    def inverse(self, values: NDArray[Any]) -> Floats:
        labels: Floats = self.centre + self.width * np.sinh(np.clip(values, self.low, self.high))
        return labels

    def _with_limits(self, labels: Floats) -> Self:
        """End the scale a little beyond the labels, but leave far outliers outside it."""
        values = np.unique(self.forward(labels).clip(-700, 700))  # Beyond that, sinh overflows.
        first, third = np.quantile(values, [0.25, 0.75])
        spread = third - first
        margin = min(spread, 1.0)  # In the tail, 1 is a factor of e.
        low = max(values[0] - margin, first - _OUTLIER_RANGES * spread, -700)
        high = min(values[-1] + margin, third + _OUTLIER_RANGES * spread, 700)
        zero = float(self.forward(np.zeros(1))[0])  # A label of one sign keeps that sign.
        low = max(low, zero) if labels.min() >= 0 else low
        high = min(high, zero) if labels.max() <= 0 else high
        return self.model_copy(update={"low": float(low), "high": float(high)})


class MeanShift(BaseModel):
    """What to add to a predicted median, on its log scale, to get the mean.

    This is Duan's smearing estimate. Each knot uses the residuals of the validation nodes whose
    predictions are nearest to it, since errors differ along the scale, as they do beside zeros.
    One last correction makes the validation nodes' predictions add up to their labels.
    """

    medians: list[float]
    shifts: list[float]

    @classmethod
    def fit(cls, scale: LogScale, predicted: Floats, residuals: Floats) -> Self:
        """Fit the shifts to the validation nodes' predictions and residuals, both on ``scale``."""
        knots = np.unique(np.quantile(predicted, np.linspace(0, 1, _SHIFT_KNOTS)))
        count = max(int(_NEAREST_SHARE * len(predicted)), _FEWEST_NEAREST)
        nearest = (np.argsort(np.abs(predicted - knot), kind="stable")[:count] for knot in knots)
        means = [
            scale.inverse(knot + residuals[nodes]).mean()
            for knot, nodes in zip(knots, nearest, strict=True)
        ]
        # A higher median has no lower mean.
        shifts = scale.forward(np.maximum.accumulate(means)) - knots
        smeared = predicted + np.interp(predicted, knots, shifts)
        total, span = scale.inverse(predicted + residuals).sum(), scale.high - scale.low

        def excess(correction: float) -> float:
            return float(scale.inverse(smeared + correction).sum() - total)

        correction = brentq(excess, -span, span) if excess(-span) < 0 < excess(span) else 0.0
        return cls(medians=knots.tolist(), shifts=(shifts + correction).tolist())

    def __call__(self, medians: Floats) -> Floats:
        return medians + np.interp(medians, self.medians, self.shifts)


def has_long_tail(labels: Floats) -> bool:
    """Whether a few of the labels would dominate a squared error."""
    sample = _evenly_sampled(labels)
    is_far_from_normal = _correlation(sample, _normal_scores(sample)) < _LEAST_NORMALITY
    return is_far_from_normal and not _has_second_cluster(sample)


def _has_second_cluster(labels: Floats) -> bool:
    """Whether the labels that are far from the median are many, and all about as far.

    Such labels are far from normal too, but the squared error suits them and a logarithm does not.
    """
    distances = np.sort(np.abs(labels / 2 - np.median(labels) / 2))
    relative = distances / distances[-1]
    second, third, fourth = (np.sum(relative**power) for power in (2, 3, 4))
    are_many = np.sum(relative[-_MOST_OUTLIERS:] ** 2) < second / 2
    are_absurd = 0 < np.median(relative) < 1 / _ABSURD_DISTANCE
    # This ratio of moments is 1 if all large distances are equal, and 1.33 for an exponential.
    return bool(are_many and not are_absurd and fourth * second < _MOST_CLUSTER_SPREAD * third**2)


def _evenly_sampled(labels: Floats) -> Floats:
    """Return evenly spaced order statistics, which include the lowest and the highest label."""
    count = min(len(labels), _MOST_LABELS_FITTED)
    return np.sort(labels)[np.linspace(0, len(labels) - 1, count).round().astype(np.int64)]


def _normal_scores(values: Floats) -> Floats:
    scores: Floats = norm.ppf((rankdata(values) - 0.5) / len(values))
    return scores


def _correlation(values: Floats, scores: Floats) -> float:
    if values.min() == values.max():
        return 1.0 if scores.min() == scores.max() else 0.0
    # Relative to the largest value, whose square could overflow.
    return float(np.corrcoef(values / np.abs(values).max(), scores)[0, 1])
