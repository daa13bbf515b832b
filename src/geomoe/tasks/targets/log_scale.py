"""Transforms long-tailed regression labels to a log scale, and corrects the bias that this causes.

A model that is trained on the log scale predicts medians. `MeanShift` turns those into means.
"""

from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.optimize import brentq
from scipy.stats import norm, rankdata

Floats = NDArray[np.float64]

# Labels have a long tail if their correlation with their normal scores is below this. Exponential
# labels have about 0.90, and log-normal labels whose log has a standard deviation of 1 have 0.76.
_MIN_NORMALITY = 0.88
_MAX_CLUSTER_MOMENT_RATIO = 1.1
_MAX_OUTLIERS = 3  # This many far labels or fewer are outliers, and not a second cluster.
# A label that is this many median absolute deviations from the median is never part of a cluster.
_EXTREME_DISTANCE = 1e12
_MAX_LABELS_FITTED = 5000
# `LogScale.fit` searches this grid of centres and widths.
_CENTRE_QUANTILES = (0.5, 0.0, 0.05, 0.95, 1.0)
_WIDTH_FACTORS = 2.0 ** np.arange(3, -9, -1)
_OUTLIER_IQRS = 5.0  # The scale ends at most this many interquartile ranges beyond the quartiles.
_MAX_SINH_INPUT = 700  # Beyond about this value, sinh overflows.
_NUM_KNOTS, _NEAREST_FRACTION, _MIN_NEAREST = 21, 0.3, 50


class LogScale(BaseModel):
    """Maps a label `y` to `asinh((y - centre) / width)`, clipped to `[low, high]`.

    The map is logarithmic far from `centre` and linear near it, so it accepts zeros, negative
    labels and a tail on either side. Clipping keeps a few extreme labels from dominating the loss.
    """

    centre: float
    width: float
    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def fit(cls, labels: Floats) -> Self:
        """Return the scale on which the labels are closest to normally distributed."""
        sample = _sample_evenly(labels)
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
        """Map labels to the log scale."""
        with np.errstate(over="ignore"):
            values: Floats = np.arcsinh((labels - self.centre) / self.width)
        return values.clip(self.low, self.high)

    def inverse(self, values: NDArray[Any]) -> Floats:
        """Map values on the log scale back to the units of the labels."""
        labels: Floats = self.centre + self.width * np.sinh(np.clip(values, self.low, self.high))
        return labels

    def _with_limits(self, labels: Floats) -> Self:
        """Return a copy whose limits lie a little beyond the labels, but short of far outliers."""
        values = np.unique(self.forward(labels).clip(-_MAX_SINH_INPUT, _MAX_SINH_INPUT))
        lower_quartile, upper_quartile = np.quantile(values, [0.25, 0.75])
        iqr = upper_quartile - lower_quartile
        margin = min(iqr, 1.0)  # In the tail, a margin of 1 is a factor of e in the label.
        low = max(values[0] - margin, lower_quartile - _OUTLIER_IQRS * iqr, -_MAX_SINH_INPUT)
        high = min(values[-1] + margin, upper_quartile + _OUTLIER_IQRS * iqr, _MAX_SINH_INPUT)
        # If all the labels have one sign, the predictions must have that sign too.
        zero = float(self.forward(np.zeros(1))[0])
        low = max(low, zero) if labels.min() >= 0 else low
        high = min(high, zero) if labels.max() <= 0 else high
        return self.model_copy(update={"low": float(low), "high": float(high)})


class MeanShift(BaseModel):
    """Turns a predicted median into a mean, by adding a piecewise linear shift on the log scale.

    This is Duan's smearing estimate (1983), made separately at each knot. A knot uses the residuals
    of the validation nodes whose predictions are nearest to it, because errors differ along the
    scale, for example near labels of zero. A constant is then added to all the shifts, so that the
    validation nodes' predictions have the same total as their labels.

    Attributes:
        medians: The knots, which are predicted medians on the log scale in ascending order.
        shifts: The shift at each knot.
    """

    medians: list[float]
    shifts: list[float]

    @classmethod
    def fit(cls, scale: LogScale, predicted: Floats, residuals: Floats) -> Self:
        """Fit the shifts to the validation nodes' predictions and residuals, both on `scale`."""
        knots = np.unique(np.quantile(predicted, np.linspace(0, 1, _NUM_KNOTS)))
        count = max(int(_NEAREST_FRACTION * len(predicted)), _MIN_NEAREST)
        nearest = (np.argsort(np.abs(predicted - knot), kind="stable")[:count] for knot in knots)
        means = [
            scale.inverse(knot + residuals[nodes]).mean()
            for knot, nodes in zip(knots, nearest, strict=True)
        ]
        # The running maximum ensures that a higher median never gets a lower mean.
        shifts = scale.forward(np.maximum.accumulate(means)) - knots
        smeared = predicted + np.interp(predicted, knots, shifts)
        total, span = scale.inverse(predicted + residuals).sum(), scale.high - scale.low

        def excess(correction: float) -> float:
            return float(scale.inverse(smeared + correction).sum() - total)

        correction = brentq(excess, -span, span) if excess(-span) < 0 < excess(span) else 0.0
        return cls(medians=knots.tolist(), shifts=(shifts + correction).tolist())

    def __call__(self, medians: Floats) -> Floats:
        """Return the mean for each predicted median. Both are on the log scale."""
        return medians + np.interp(medians, self.medians, self.shifts)


def has_long_tail(labels: Floats) -> bool:
    """Return whether a few of the labels would dominate a squared error."""
    sample = _sample_evenly(labels)
    is_far_from_normal = _correlation(sample, _normal_scores(sample)) < _MIN_NORMALITY
    return is_far_from_normal and not _has_second_cluster(sample)


def _has_second_cluster(labels: Floats) -> bool:
    """Return whether many labels are far from the median, and all about equally far.

    Such labels are far from normal too, but the squared error suits them and a logarithm does not.
    """
    distances = np.sort(np.abs(labels / 2 - np.median(labels) / 2))  # Halving avoids overflow.
    relative = distances / distances[-1]
    second, third, fourth = (np.sum(relative**power) for power in (2, 3, 4))
    are_many = np.sum(relative[-_MAX_OUTLIERS:] ** 2) < second / 2
    are_extreme = 0 < np.median(relative) < 1 / _EXTREME_DISTANCE
    # This ratio of moments is 1 if all large distances are equal, and 1.33 for an exponential.
    are_equally_far = fourth * second < _MAX_CLUSTER_MOMENT_RATIO * third**2
    return bool(are_many and not are_extreme and are_equally_far)


def _sample_evenly(labels: Floats) -> Floats:
    """Return evenly spaced order statistics, which include the lowest and the highest label."""
    count = min(len(labels), _MAX_LABELS_FITTED)
    return np.sort(labels)[np.linspace(0, len(labels) - 1, count).round().astype(np.int64)]


def _normal_scores(values: Floats) -> Floats:
    """Return the quantile of the standard normal distribution at each value's rank."""
    scores: Floats = norm.ppf((rankdata(values) - 0.5) / len(values))
    return scores


def _correlation(values: Floats, scores: Floats) -> float:
    """Return Pearson's correlation. It is 1 if both are constant, and 0 if only `values` is."""
    if values.min() == values.max():
        return 1.0 if scores.min() == scores.max() else 0.0
    # The values are scaled down first, since their squares could overflow.
    return float(np.corrcoef(values / np.abs(values).max(), scores)[0, 1])
