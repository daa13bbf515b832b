"""Finding the few extreme values, such as 1e300 for "unknown", that would set a column's scale."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

GAP = 100  # An outlier is this many times as far from the median as any other value.
# A column that is otherwise constant has no spread to compare with, so only this much is extreme.
HUGE = 1e12

_MAX_OUTLIER_SHARE = 0.1  # This is a share of the values that differ from the median.


def usual_range(values: NDArray[Any]) -> tuple[float, float] | None:
    """Return the range of a column without its outliers, or `None` if it has none.

    Outliers lie at least 100 times as far from the median as every other value. They must be few,
    or be one repeated value on each side, so that neither a long tail nor a second cluster counts.

    >>> usual_range(np.array([1, 2, 3, 1e300, -1e300])), usual_range(np.array([1, 2, 3, 50]))
    ((1.0, 3.0), None)
    """
    values = np.sort(values.astype(np.float64))
    median = min(values[(len(values) - 1) // 2], values[len(values) // 2], key=abs)
    with np.errstate(over="ignore"):
        distances = np.abs(values - median)
    ascending = np.sort(distances[distances > 0])
    previous = np.append(0, ascending[:-1])
    is_gap = np.where(previous > 0, ascending / GAP >= previous, ascending >= HUGE)
    for radius in previous[is_gap]:
        usual, outliers = values[distances <= radius], values[distances > radius]
        are_few = len(outliers) <= max(2, _MAX_OUTLIER_SHARE * len(ascending))
        sides = outliers[outliers < median], outliers[outliers > median]
        are_repeats = all(len(np.unique(side)) <= 1 for side in sides)
        if (are_few or are_repeats) and len(outliers) < len(usual):
            return float(usual[0]), float(usual[-1])
    return None


def usual_ranges(matrix: NDArray[Any]) -> dict[int, tuple[float, float]]:
    """Return the `usual_range` of each of a matrix's columns that has outliers."""
    middle = len(matrix) // 2
    with np.errstate(over="ignore"):
        distances = np.abs(matrix - np.partition(matrix, middle, axis=0)[middle].astype(np.float64))
    # This quick test rules out nearly every column, so that a wide matrix needs no sorting.
    farthest = distances.max(axis=0)
    is_near = distances <= farthest / GAP
    has_spread = (is_near & (distances > 0)).any(axis=0) | (farthest >= HUGE)
    suspects = np.flatnonzero(has_spread & (is_near.mean(axis=0) > 0.5)).tolist()
    return {column: bounds for column in suspects if (bounds := usual_range(matrix[:, column]))}
