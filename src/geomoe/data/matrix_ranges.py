"""Finds the range of each column of a feature matrix, and caps the outliers far beyond it.

The matrix may be a memory-mapped file, so a dense one is read in chunks of rows.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse
from torch import Tensor

from geomoe._util.chunks import large_zeros, releasing_pages
from geomoe._util.console import log
from geomoe._util.errors import InputError, counted
from geomoe.features.outliers import GAP, HUGE, usual_range, usual_ranges

Range = tuple[float, float]
Chunks = Callable[[], Iterable[Tensor]]  # Each call starts a pass over the matrix's rows.

_MAX_CELLS_SAMPLED, _MIN_ROWS_SAMPLED = 1 << 16, 32
_MAX_CELLS_PER_PASS = 1 << 23
_MAX_COLUMNS_SAVED = 4096
# A value is capped if it lies this many widths beyond its column's range. The outliers that
# `usual_range` finds lie at least about `GAP / 2` widths beyond it, so all of them are capped.
_OUTLIER_MARGIN = 0.4 * GAP
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class MatrixSummary(NamedTuple):
    """The statistics that one pass over a matrix collects.

    Attributes:
        minima: The minimum of each column. For a sparse matrix, it is at most 0.
        maxima: The maximum of each column. For a sparse matrix, it is at least 0.
        sample: Evenly spaced rows of a dense matrix, followed by the minima and the maxima if any
            rows were skipped. It is `None` for a sparse matrix.
    """

    minima: NDArray[np.float64]
    maxima: NDArray[np.float64]
    sample: NDArray[Any] | None = None

    @classmethod
    def from_matrix(cls, x: Tensor, chunks: Chunks) -> Self:
        """Summarise the matrix `x`, or raise `InputError` if a value is not finite."""
        if x.is_sparse:
            minima, maxima = np.zeros((2, x.size(1)))
            columns, values = x.indices()[1].numpy(), x.values().double().numpy()
            _check_finite(values)
            np.minimum.at(minima, columns, values)
            np.maximum.at(maxima, columns, values)
            return cls(minima, maxima)
        sample_size = max(_MAX_CELLS_SAMPLED // x.size(1), _MIN_ROWS_SAMPLED)
        step, start, rows = max(len(x) // sample_size, 1), 0, []
        minima, maxima = np.full(x.size(1), np.inf), np.full(x.size(1), -np.inf)
        for chunk in map(Tensor.numpy, chunks()):
            rows.append(chunk[-start % step :: step].copy())
            minima, maxima = np.minimum(minima, chunk.min(0)), np.maximum(maxima, chunk.max(0))
            start += len(chunk)
        _check_finite(extremes := np.stack([minima, maxima]))
        return cls(minima, maxima, np.vstack([*rows, extremes] if step > 1 else rows))


class MatrixRanges(BaseModel):
    """The range that each column of a feature matrix had in training, without its outliers.

    A value far beyond its range is capped at one width of the range beyond it. So it stays the
    largest or the smallest, but does not set the column's scale. Without ranges, nothing is capped.

    Attributes:
        columns: Maps a column's position to its range. A very wide matrix lists only the columns
            that have outliers.
        overall: The range of the whole matrix, which serves for the columns that are not listed.
    """

    columns: dict[int, Range] = {}
    overall: Range | None = None

    @classmethod
    def fit(cls, x: Tensor, summary: MatrixSummary, chunks: Chunks) -> Self:
        """Find the ranges of the training matrix `x`."""
        sample = summary.sample
        trimmed = _sparse_ranges(x) if sample is None else _dense_ranges(x, sample, chunks)
        extremes = zip(summary.minima.tolist(), summary.maxima.tolist(), strict=True)
        ranges = dict(enumerate(extremes)) | trimmed
        lows, highs = zip(*ranges.values(), strict=True)
        saved = ranges if len(ranges) <= _MAX_COLUMNS_SAVED else trimmed
        overall = min(lows), max(highs)
        columns = {column: bounds for column, bounds in saved.items() if bounds != overall}
        return cls(columns=columns, overall=overall)

    def capped(self, x: Tensor, summary: MatrixSummary, chunks: Chunks) -> Tensor:
        """Return `x` itself if it has no outliers, and otherwise a copy with them capped.

        Raises:
            InputError: If values that are not outliers are too large for single precision.
        """
        extremes = np.stack([summary.minima, summary.maxima])
        bounds = self._bounds(x.size(1))
        capped_extremes = _cap(extremes, *bounds)
        if len(too_large := np.flatnonzero((np.abs(capped_extremes) > _FLOAT32_MAX).any(0))):
            raise InputError(
                f"Column {too_large[0]} (from 0) of the matrix of features holds values as large "
                f"as {np.abs(extremes[:, too_large[0]]).max():.3g}, and the limit is "
                f"{_FLOAT32_MAX:.3g}. Divide the column by a constant, or correct those values."
            )
        if not len(changed := np.flatnonzero((capped_extremes != extremes).any(axis=0))):
            return x
        log.warning(
            "The matrix of features has values far beyond the usual range in %s, such as %.3g in "
            "column %d (from 0). They count as just beyond that range.",
            counted(len(changed), "column"),
            max(extremes[:, changed[0]], key=abs),
            changed[0],
        )
        if x.is_sparse:
            values = _cap(x.values().numpy(), *bounds[:, x.indices()[1].numpy()])
            stored = torch.from_numpy(values).float()
            return torch.sparse_coo_tensor(
                x.indices(), stored, x.shape, check_invariants=False, is_coalesced=True
            )
        copy, start = large_zeros(tuple(x.shape), np.float32), 0
        for chunk in releasing_pages(chunks(), copy):
            copy[start : start + len(chunk)] = _cap(chunk.numpy(), *bounds)
            start += len(chunk)
        return torch.from_numpy(copy)

    def _bounds(self, width: int) -> NDArray[np.float64]:
        """Return each column's range in training without outliers, as shape `(2, width)`."""
        ranges = np.full((width, 2), self.overall or (-np.inf, np.inf))
        for column, bounds in self.columns.items():
            if column < width:  # A matrix of another width is refused elsewhere.
                ranges[column] = bounds
        return ranges.T


def _cap(values: NDArray[Any], low: NDArray[Any], high: NDArray[Any]) -> NDArray[np.float64]:
    """Return `values`, with those far outside `[low, high]` moved to one width outside it."""
    with np.errstate(over="ignore"):
        width = np.where(high > low, high - low, np.maximum(np.abs(high), 1))
        # A column that was constant has no width to measure by, so only huge values are capped.
        margin = np.where(high > low, _OUTLIER_MARGIN * width, HUGE / 2)
        is_far = (values < low - margin) | (values > high + margin)
        return np.where(is_far, np.clip(values, low - width, high + width), values)


def _dense_ranges(x: Tensor, sample: NDArray[Any], chunks: Chunks) -> dict[int, Range]:
    """Return the range without outliers of each column of a dense matrix that has outliers.

    The sample only selects suspect columns, which are then read in full. A value that looks like an
    outlier in the sample may not be one, since the other rows may fill the gap below it.
    """
    suspects, per_pass = list(usual_ranges(sample)), _MAX_CELLS_PER_PASS // len(x) + 1
    ranges: dict[int, Range] = {}
    for start in range(0, len(suspects), per_pass):
        columns = suspects[start : start + per_pass]
        values = np.vstack([chunk.numpy()[:, columns] for chunk in chunks()])
        ranges |= {columns[index]: bounds for index, bounds in usual_ranges(values).items()}
    return ranges


def _sparse_ranges(x: Tensor) -> dict[int, Range]:
    """Return the range without outliers of each column of a sparse matrix that has outliers."""
    matrix = sparse.csc_array((x.values().double().numpy(), tuple(x.indices().numpy())), x.shape)
    matrix.eliminate_zeros()
    nonzero_columns = np.flatnonzero(np.diff(matrix.indptr))
    magnitudes, starts = np.abs(matrix.data), matrix.indptr[nonzero_columns]
    smallest = np.minimum.reduceat(magnitudes, starts)
    largest = np.maximum.reduceat(magnitudes, starts)
    ranges = {}
    # Only a column whose non-zero values differ widely in size, or are huge, can have outliers.
    is_suspect = (largest / _OUTLIER_MARGIN >= smallest) | (largest >= HUGE)
    for column in nonzero_columns[is_suspect].tolist():
        values = matrix.data[matrix.indptr[column] : matrix.indptr[column + 1]]
        # Once zeros are the majority, more of them change neither the median nor the result.
        zeros = np.zeros(min(len(x) - len(values), len(values) + 1))
        if bounds := usual_range(np.append(values, zeros)):
            ranges[column] = bounds
    return ranges


def _check_finite(values: NDArray[Any]) -> None:
    if not np.isfinite(values).all():
        raise InputError("x holds NaN or infinite values. Fill them in first.")
