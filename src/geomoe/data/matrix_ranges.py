"""The ranges of a feature matrix's columns, by which its outliers are capped."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse
from torch import Tensor

from geomoe._util.chunks import large_array, passing
from geomoe._util.console import log
from geomoe._util.errors import InputError, counted
from geomoe.features.outliers import GAP, HUGE, usual_range, usual_ranges

Range = tuple[float, float]
Chunks = Callable[[], Iterable[Tensor]]

_MOST_CELLS_SAMPLED, _FEWEST_ROWS_SAMPLED = 1 << 16, 32
_MOST_CELLS_CHECKED_AT_ONCE = 1 << 23
_MOST_COLUMNS_SAVED = 4096
# No outlier is nearer to its column's usual range than about half the gap, in widths of that range.
_FAR = 0.4 * GAP
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class MatrixSummary(NamedTuple):
    """What one pass over a matrix finds.

    Attributes:
        lowest, highest: The extremes of each column.
        sample: Evenly spaced rows of a dense matrix, and its extremes if rows were skipped.
    """

    lowest: NDArray[np.float64]
    highest: NDArray[np.float64]
    sample: NDArray[Any] | None = None

    @classmethod
    def from_matrix(cls, x: Tensor, chunks: Chunks) -> Self:
        """Summarise a matrix, and refuse it if a value is not finite."""
        if x.is_sparse:
            lowest, highest = np.zeros((2, x.size(1)))
            columns, values = x.indices()[1].numpy(), x.values().double().numpy()
            _check_finite(values)
            np.minimum.at(lowest, columns, values)
            np.maximum.at(highest, columns, values)
            return cls(lowest, highest)
        wanted = max(_MOST_CELLS_SAMPLED // x.size(1), _FEWEST_ROWS_SAMPLED)
        step, start, rows = max(len(x) // wanted, 1), 0, []
        lowest, highest = np.full(x.size(1), np.inf), np.full(x.size(1), -np.inf)
        for chunk in map(Tensor.numpy, chunks()):
            rows.append(chunk[-start % step :: step].copy())
            lowest, highest = np.minimum(lowest, chunk.min(0)), np.maximum(highest, chunk.max(0))
            start += len(chunk)
        _check_finite(extremes := np.stack([lowest, highest]))
        return cls(lowest, highest, np.vstack([*rows, extremes] if step > 1 else rows))


class MatrixRanges(BaseModel):
    """The range of each column in training, without its outliers.

    A value far beyond its range is moved to just beyond it, so that it stays the largest or the
    smallest but does not set the column's scale. Without ranges, nothing is moved.

    Attributes:
        columns: The ranges by position. A very wide matrix lists only the columns with outliers.
        overall: The range of the whole matrix, which serves for the columns that are not listed.
    """

    columns: dict[int, Range] = {}
    overall: Range | None = None

    @classmethod
    def fit(cls, x: Tensor, summary: MatrixSummary, chunks: Chunks) -> Self:
        sample = summary.sample
        trimmed = _sparse_ranges(x) if sample is None else _dense_ranges(x, sample, chunks)
        extremes = zip(summary.lowest.tolist(), summary.highest.tolist(), strict=True)
        ranges = dict(enumerate(extremes)) | trimmed
        lows, highs = zip(*ranges.values(), strict=True)
        listed = ranges if len(ranges) <= _MOST_COLUMNS_SAVED else trimmed
        overall = min(lows), max(highs)
        return cls(
            columns={n: ends for n, ends in listed.items() if ends != overall}, overall=overall
        )

    def capped(self, x: Tensor, summary: MatrixSummary, chunks: Chunks) -> Tensor:
        """Return ``x`` itself if it has no outliers, and otherwise a copy with them moved.

        Raises:
            InputError: If values that are no outliers are too large for single precision.
        """
        extremes = np.stack([summary.lowest, summary.highest])
        bounds = self._bounds(x.size(1))
        capped_extremes = _capped(extremes, *bounds)
        if len(too_large := np.flatnonzero((np.abs(capped_extremes) > _LARGEST_FLOAT32).any(0))):
            raise InputError(
                f"Column {too_large[0]} (from 0) of the matrix of features holds values as large "
                f"as {np.abs(extremes[:, too_large[0]]).max():.3g}, and the limit is "
                f"{_LARGEST_FLOAT32:.3g}. Divide the column by a constant, or correct those values."
            )
        if not len(moved := np.flatnonzero((capped_extremes != extremes).any(axis=0))):
            return x
        log.warning(
            "The matrix of features has values far beyond the usual range in %s, such as %.3g in "
            "column %d (from 0). They count as just beyond that range.",
            counted(len(moved), "column"),
            max(extremes[:, moved[0]], key=abs),
            moved[0],
        )
        if x.is_sparse:
            values = _capped(x.values().numpy(), *bounds[:, x.indices()[1].numpy()])
            stored = torch.from_numpy(values).float()
            return torch.sparse_coo_tensor(
                x.indices(), stored, x.shape, check_invariants=False, is_coalesced=True
            )
        copy, start = large_array(tuple(x.shape), np.float32), 0
        for chunk in passing(chunks(), copy):
            copy[start : start + len(chunk)] = _capped(chunk.numpy(), *bounds)
            start += len(chunk)
        return torch.from_numpy(copy)

    def _bounds(self, width: int) -> NDArray[np.float64]:
        """Return each column's range in training without outliers, as shape ``(2, width)``."""
        ranges = np.full((width, 2), self.overall or (-np.inf, np.inf))
        for column, bounds in self.columns.items():
            if column < width:  # The encoding refuses a matrix of another width.
                ranges[column] = bounds
        return ranges.T


def _capped(values: NDArray[Any], low: NDArray[Any], high: NDArray[Any]) -> NDArray[np.float64]:
    with np.errstate(over="ignore"):
        width = np.where(high > low, high - low, np.maximum(np.abs(high), 1))
        # A column that was constant has no range by which a new value could be called far.
        margin = np.where(high > low, _FAR * width, HUGE / 2)
        is_far = (values < low - margin) | (values > high + margin)
        return np.where(is_far, np.clip(values, low - width, high + width), values)


def _dense_ranges(x: Tensor, sample: NDArray[Any], chunks: Chunks) -> dict[int, Range]:
    """The usual range of each column that has outliers.

    The sample only names suspects, as the rows that it lacks may close a gap. Those are read whole.
    """
    suspects, at_once = list(usual_ranges(sample)), _MOST_CELLS_CHECKED_AT_ONCE // len(x) + 1
    ranges: dict[int, Range] = {}
    for start in range(0, len(suspects), at_once):
        columns = suspects[start : start + at_once]
        values = np.vstack([chunk.numpy()[:, columns] for chunk in chunks()])
        ranges |= {columns[place]: found for place, found in usual_ranges(values).items()}
    return ranges


def _sparse_ranges(x: Tensor) -> dict[int, Range]:
    """The usual range of each column that has outliers, without making the matrix dense."""
    matrix = sparse.csc_array((x.values().double().numpy(), tuple(x.indices().numpy())), x.shape)
    matrix.eliminate_zeros()
    filled = np.flatnonzero(np.diff(matrix.indptr))
    sizes, starts = np.abs(matrix.data), matrix.indptr[filled]
    smallest, largest = np.minimum.reduceat(sizes, starts), np.maximum.reduceat(sizes, starts)
    ranges = {}
    for column in filled[(largest / _FAR >= smallest) | (largest >= HUGE)].tolist():
        values = matrix.data[matrix.indptr[column] : matrix.indptr[column + 1]]
        # Once zeros are the majority, more of them change neither the median nor the result.
        zeros = np.zeros(min(len(x) - len(values), len(values) + 1))
        if found := usual_range(np.append(values, zeros)):
            ranges[column] = found
    return ranges


def _check_finite(values: NDArray[Any]) -> None:
    if not np.isfinite(values).all():
        raise InputError("x holds NaN or infinite values. Fill them in first.")
