"""Scalings of numeric features, which are fitted once and saved with a run."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import ndtr, ndtri

from geomoe._jit import Array, kernel
from geomoe._util.errors import InputError

MAX_RAMPS = 4096  # `Bins` makes at most this many features, each of which is one ramp.
_ROUNDING_NOISE = 1e-9
_QUANTILE_LEVELS = np.array([0, *ndtr(np.linspace(-3.25, 3.25, 53)), 1])
MAX_RANKED_ROWS = 100_000


def mean_and_deviation(
    values: NDArray[Any], noise: float = 0.0
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each column's mean and standard deviation. A deviation up to `noise` becomes 1."""
    size = np.abs(values).max(axis=0).astype(np.float64)
    size = np.where(size > 0, size, 1)
    relative = values / size  # Squares of large numbers would overflow.
    deviation = size * relative.std(axis=0)
    return size * relative.mean(axis=0), np.where(deviation > noise, deviation, 1)


class Standardiser(BaseModel):
    """A scaling that gives each column a mean of 0 and a standard deviation of 1."""

    means: list[float]
    deviations: list[float]

    @classmethod
    def fit(cls, values: NDArray[Any]) -> Standardiser:
        # Features that are all tiny are in small units, and their variation is not rounding error.
        magnitude = max(values.max(initial=0), -values.min(initial=0))
        means, deviations = mean_and_deviation(values, _ROUNDING_NOISE * min(1, float(magnitude)))
        return cls(means=means.tolist(), deviations=deviations.tolist())

    def __call__(self, values: NDArray[Any]) -> NDArray[np.float32]:
        if values.shape[1:] != (len(self.means),):
            raise ValueError(f"Expected {len(self.means)} columns, and got shape {values.shape}.")
        out = np.empty(values.shape, np.float32)
        _standardise(
            np.ascontiguousarray(values, np.result_type(values, np.float32)),
            np.array(self.means),
            1 / np.array(self.deviations),
            out,
        )
        return out


@kernel
def _standardise(values: Array, means: Array, factors: Array, out: Array) -> None:
    """Write `(values - means) * factors` to `out`, in double precision but with no temporary."""
    for row in range(len(values)):
        for column in range(len(means)):
            out[row, column] = (values[row, column] - means[column]) * factors[column]


class NormalScores(BaseModel):
    """A quantile transform to a normal distribution, after which skew and outliers do not matter.

    Attributes:
        knots: Each column's quantiles. The transform is linear between them.
        scores: The value that each knot is mapped to.
    """

    knots: list[list[float]]
    scores: list[list[float]]

    @classmethod
    def fit(cls, values: NDArray[Any]) -> NormalScores:
        fitted = cls(knots=[], scores=[])
        for column in np.sort(values[:: len(values) // MAX_RANKED_ROWS + 1].T):
            knots = np.unique(np.quantile(column, _QUANTILE_LEVELS, method="nearest"))
            ranks = column.searchsorted(knots) + column.searchsorted(knots, side="right")
            scores = ndtri(ranks / (2 * len(column)))
            transformed = np.interp(column, knots, scores)
            # The floor keeps a rare indicator from becoming huge.
            scores = (scores - transformed.mean()) / max(transformed.std(), 0.5)
            fitted.knots.append(knots.tolist())
            fitted.scores.append(scores.round(4).tolist())
        return fitted

    def __call__(self, values: NDArray[Any]) -> NDArray[np.float32]:
        result = np.empty(values.shape, np.float32)
        for index, (knots, scores) in enumerate(zip(self.knots, self.scores, strict=True)):
            result[:, index] = np.interp(values[:, index], knots, scores)
        return result


class Bins(BaseModel):
    """Piecewise-linear encoding (Gorishniy et al. 2022): a ramp from 0 to 1 across each bin.

    It lets a network learn a jagged function of one number.

    Attributes:
        cuts: The edges of each column's bins.
    """

    cuts: list[list[float]]

    @classmethod
    def fit(cls, values: NDArray[Any], count: int) -> Bins:
        """Cut each column at its quantiles into at most `count` bins."""
        if count * (columns := values.shape[1]) > MAX_RAMPS:
            raise InputError(
                f"feature_bins={count} would make over {MAX_RAMPS:,} features "
                f"from {columns:,} columns."
            )
        quantiles = np.quantile(values, np.linspace(0, 1, count + 1), axis=0)
        distinct = (np.unique(column).tolist() for column in quantiles.astype(np.float32).T)
        # A constant column gets one bin of positive width, so that its ramp is defined.
        return cls(
            cuts=[cuts if cuts[1:] else [cuts[0], abs(cuts[0]) * 2 + 1] for cuts in distinct]
        )

    @property
    def widths(self) -> list[int]:
        """The number of features that each column makes."""
        return [len(cuts) - 1 for cuts in self.cuts]

    @property
    def width(self) -> int:
        """The number of features in all."""
        return sum(self.widths)

    @property
    def centres(self) -> NDArray[np.float32]:
        """Each ramp's mean, if its column's bins are equally full."""
        return np.array([1 - (bin + 0.5) / n for n in self.widths for bin in range(n)], np.float32)

    def __call__(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        starts = np.array([cut for cuts in self.cuts for cut in cuts[:-1]], np.float32)
        stops = np.array([cut for cuts in self.cuts for cut in cuts[1:]], np.float32)
        ramps = (values.repeat(self.widths, axis=1) - starts) / (stops - starts)
        return ramps.clip(0, 1, out=ramps)
