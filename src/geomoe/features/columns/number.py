"""Encoding columns of numbers, and of yes or no.

Columns are handled in blocks, because a table may have thousands.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geomoe._util.errors import InputError, examples
from geomoe.features.columns.base import (
    MAX_DEVIATIONS,
    ColumnEncoder,
    FitResult,
    RawColumn,
    factorize_folded,
)
from geomoe.features.columns.drift import DriftChecker
from geomoe.features.outliers import usual_ranges
from geomoe.features.scaling import mean_and_deviation
from geomoe.io.arrays import Array, blank, cell_at, numpy_kind, take
from geomoe.io.cells import BLANK_WORDS, Column
from geomoe.io.numbers import DecimalMark, infer_decimal_mark, plain_numbers, read_numbers
from geomoe.io.table import Table

Block = NDArray[np.float64]  # It has a row for each of the table's columns, and NaN for blanks.

_MAX_LINEAR_SKEW = 2  # A column with more skewness than this gets a log scale.
_MOSTLY_ZERO_SHARE = 0.8
_MAX_FAR_SHARE = 0.1
_CELLS_PER_BLOCK = 1 << 18
_MAX_FLOAT_BITS = 1023
_BOOLEAN_VALUES = {
    **dict.fromkeys(["true", "yes", "y", "t"], 1.0),
    **dict.fromkeys(["false", "no", "n", "f"], 0.0),
}
_LEADING_ZERO = re.compile(r"0\d+")


class _ParsedColumn(NamedTuple):
    values: Column
    decimal_mark: DecimalMark | None
    is_boolean: bool


class NumberColumn(ColumnEncoder):
    """A standardised number, and a flag for blanks if training saw any. Yes is 1 and no is 0.

    Attributes:
        logarithmic: Whether values first become `sign(x) * log1p(|x|)`, because they are skewed.
        mean: What is subtracted. Outliers, such as 1e300, have no part in it or in `deviation`.
        deviation: What the difference is divided by.
        flags_blanks: Whether a second feature marks blank cells.
        decimal_mark: The decimal mark of training's cells, if any showed one.
        mostly_zero: Whether most values are 0. The feature then stays sparse, as `mean` is 0 and
            `deviation` is the mean size of the other values.
        lowest: The smallest value in training, if that was recorded.
        highest: The largest value in training.
    """

    kind: Literal["number"] = "number"
    logarithmic: bool
    mean: float
    deviation: float
    flags_blanks: bool
    decimal_mark: DecimalMark | None = None
    mostly_zero: bool = False
    lowest: float | None = None
    highest: float | None = None

    @property
    def width(self) -> int:
        return 1 + self.flags_blanks

    @property
    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name} is blank"][: self.width]

    @property
    def sparse_features(self) -> list[bool]:
        return [self.mostly_zero] + [False] * self.flags_blanks

    @classmethod
    def fit_all(cls, columns: Sequence[RawColumn]) -> list[FitResult | None]:
        results: dict[int, FitResult] = {}
        for batch in _batches(columns, len(columns[0].array)):
            parsed = [(column, numbers) for column in batch if (numbers := _try_parse(column))]
            scales = _fit_block(_stack([numbers.values for _, numbers in parsed])) if parsed else []
            for (column, numbers), fields in zip(parsed, scales, strict=True):
                if fields is not None:
                    fitted = cls(name=column.name, decimal_mark=numbers.decimal_mark, **fields)
                    results[column.index] = FitResult(fitted, fitted._describe(numbers.is_boolean))
        return [results.get(column.index) for column in columns]

    @classmethod
    def encode_all(
        cls, encodings: Sequence[Self], table: Table, drift: DriftChecker
    ) -> Iterator[sparse.coo_array]:
        for batch in _batches(encodings, len(table)):
            yield _encode_block(batch, _stack([encoding.read(table) for encoding in batch]), drift)

    def _describe(self, is_boolean: bool) -> str:
        use = "yes or no" if is_boolean else "a number" + " on a log scale" * self.logarithmic
        return use + ", mostly 0" * self.mostly_zero + ", with blanks flagged" * self.flags_blanks

    def parsed(self, table: Table) -> Column:
        return self.read(table).astype(np.float64)

    def read(self, table: Table) -> Column:
        """Return this column's values in `table`, with NaN for blanks. Refuse any other text."""
        index = table.find(self.name)
        if self.decimal_mark != "," and (numbers := plain_numbers(table, index)):
            return numbers.values
        values, unreadable = numbers_in(table.arrays[index], self.name, table, self.decimal_mark)
        if unreadable:
            raise InputError(
                f"{table.origin}: {self.name!r} should hold numbers, not {examples(unreadable)}."
            )
        return values


def numbers_in(
    cells: Array, name: str, table: Table, expected_mark: str | None = None
) -> tuple[NDArray[np.float64], list[str]]:
    """Parse a column as `read_numbers` does, with yes as 1, no as 0, and infinity as blank.

    Returns:
        The values, with NaN for blanks, and the distinct cells that are neither number nor blank.
    """
    if isinstance(cells, np.ndarray) and cells.dtype == object:
        cells = np.fromiter(map(_as_scalar, cells), object, len(cells))
    values = read_numbers(cells, name, table, expected_mark)
    values[np.isinf(values)] = np.nan
    if numpy_kind(cells) in "biuf":
        return values, []
    other_rows = np.flatnonzero(np.isnan(values) & ~blank(cells))
    words, codes = factorize_folded(take(cells, other_rows))
    values[other_rows] = np.array([_BOOLEAN_VALUES.get(word, np.nan) for word in words])[codes]
    understood = _BOOLEAN_VALUES.keys() | BLANK_WORDS | {"inf", "-inf"}
    return values, [word for word in dict.fromkeys(words) if word not in understood]


def _as_scalar(cell: Any) -> Any:
    """Return a list, or an integer that no float can hold, as text."""
    is_huge = isinstance(cell, int) and cell.bit_length() > _MAX_FLOAT_BITS
    return str(cell) if is_huge or isinstance(cell, list | dict | set | np.ndarray) else cell


def _batches(columns: Sequence[Any], num_rows: int) -> Iterator[Sequence[Any]]:
    """Split the columns into batches of about `_CELLS_PER_BLOCK` cells."""
    size = _CELLS_PER_BLOCK // max(num_rows, 1) + 1
    return (columns[start : start + size] for start in range(0, len(columns), size))


def _stack(columns: list[Column]) -> Block:
    """Stack columns into a `Block`, in which infinity counts as blank."""
    block = np.array(columns, np.float64)
    block[np.isinf(block)] = np.nan
    return block


def _try_parse(column: RawColumn) -> _ParsedColumn | None:
    """Parse a column if it holds numbers. Refuse one that holds numbers and a few stray words."""
    if column.numbers:
        return _ParsedColumn(*column.numbers, is_boolean=numpy_kind(column.array) == "b")
    counts, name, table = column.counts, column.name, column.table
    has_codes = any(map(_LEADING_ZERO.fullmatch, counts))
    if has_codes and not any("." in text or "," in text for text in counts):
        return None
    if isinstance(cell_at(column.filled, 0), list | tuple | set | dict | np.ndarray):
        return None
    values, unreadable = numbers_in(column.array, name, table)
    num_read = np.count_nonzero(~np.isnan(values))
    if num_read and not unreadable:
        is_boolean = counts.keys() <= _BOOLEAN_VALUES.keys() | BLANK_WORDS
        return _ParsedColumn(values, infer_decimal_mark(column.array, name, table), is_boolean)
    has_many_values = len(counts) - len(unreadable) > max(20, 4 * len(unreadable))
    if num_read > len(column.filled) / 2 and has_many_values:
        raise InputError(
            f"{table.origin}: column {name!r} holds numbers, but also {examples(unreadable)}. "
            "Correct those cells or leave them blank, or leave the column out with `ignore=`."
        )
    return None


def _fit_block(block: Block) -> list[dict[str, Any] | None]:
    """Return each column's `NumberColumn` fields, or `None` for a column that is all NaN.

    Columns with the same number of filled cells are fitted together, as one dense matrix.
    """
    scales: list[dict[str, Any] | None] = [None] * len(block)
    num_filled, num_rows = np.count_nonzero(~np.isnan(block), axis=1), block.shape[1]
    for count in set(num_filled.tolist()) - {0}:
        indices = np.flatnonzero(num_filled == count)
        values = block[indices]
        fields = _fit_without_outliers(values[~np.isnan(values)].reshape(-1, count))
        blank_fields = {"flags_blanks": count < num_rows, "blank_share": 1 - count / num_rows}
        by_column = zip(*(field.tolist() for field in fields.values()), strict=True)
        for index, field_values in zip(indices.tolist(), by_column, strict=True):
            scales[index] = dict(zip(fields, field_values, strict=True), **blank_fields)
    return scales


def _fit_without_outliers(block: Block) -> dict[str, NDArray[Any]]:
    """Fit the scaling of columns that have no blanks, with their outliers left out.

    Outliers would squeeze a column's other values into one. Encoding clips them instead.
    """
    extremes = {"lowest": block.min(axis=1), "highest": block.max(axis=1)}
    refitted = {}
    for index, (low, high) in usual_ranges(block.T).items():
        values = block[index]
        refitted[index] = _fit_scaling(values[None, (low <= values) & (values <= high)])
    fields = _fit_scaling(block)
    for index, inlier_fields in refitted.items():
        for name, (value,) in inlier_fields.items():
            fields[name][index] = value
    return fields | extremes


def _fit_scaling(block: Block) -> dict[str, NDArray[Any]]:
    """Fit the scaling of columns that have no blanks. Skewed rows of `block` are overwritten."""
    lowest, highest = block.min(axis=1), block.max(axis=1)
    size = np.maximum(-lowest, highest)
    relative = block / np.where(size, size, 1)[:, None]  # Cubes of large numbers would overflow.
    centred, cube = relative - relative.mean(axis=1, keepdims=True), relative.std(axis=1) ** 3
    skew = (centred * centred * centred).mean(axis=1) / np.where(cube, cube, 1)
    has_three_values = ((block > lowest[:, None]) & (block < highest[:, None])).any(axis=1)
    logarithmic = has_three_values & (np.abs(skew) > _MAX_LINEAR_SKEW)
    block[logarithmic] = _signed_log(block[logarithmic])
    mean, deviation = mean_and_deviation(block.T)
    num_rows, num_nonzero = block.shape[1], np.count_nonzero(block, axis=1)
    mostly_zero = (num_nonzero > 0) & (num_rows - num_nonzero > _MOSTLY_ZERO_SHARE * num_rows)
    with np.errstate(over="ignore"):
        mean_nonzero_size = np.abs(block).sum(axis=1) / np.maximum(num_nonzero, 1)
    return {
        "logarithmic": logarithmic,
        "mean": np.where(mostly_zero, 0, mean),
        "deviation": np.where(mostly_zero, mean_nonzero_size, deviation),
        "mostly_zero": mostly_zero,
    }


def _signed_log(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.sign(values) * np.log1p(np.abs(values)))


def _encode_block(
    encodings: Sequence[NumberColumn], block: Block, drift: DriftChecker
) -> sparse.coo_array:
    """Return a block's features.

    The sparse entries are listed column by column. A run's fingerprint depends on that order.
    """
    fields = [(e.logarithmic, e.flags_blanks, e.mean, e.deviation) for e in encodings]
    logarithmic, flags_blanks, mean, deviation = map(np.array, zip(*fields, strict=True))
    scaled, is_blank = block.copy(), np.isnan(block)
    scaled[logarithmic] = _signed_log(block[logarithmic])
    with np.errstate(over="ignore"):
        scaled = (scaled - mean[:, None]) / deviation[:, None]
    _check_drift(encodings, block, scaled, drift)
    entries = np.nan_to_num(scaled).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
    # A blank's value is 0, so each cell has at most one entry: its value or its flag.
    entries[is_blank & flags_blanks[:, None]] = 1
    column, row = np.nonzero(entries)
    first_feature = np.cumsum(1 + flags_blanks) - 1 - flags_blanks
    feature = first_feature[column] + is_blank[column, row]
    coordinates = row.astype(np.int32), feature.astype(np.int32)
    shape = block.shape[1], len(encodings) + int(flags_blanks.sum())
    return sparse.coo_array((entries[column, row], coordinates), shape)


def _check_drift(
    encodings: Sequence[NumberColumn], block: Block, scaled: Block, drift: DriftChecker
) -> None:
    """Tell `drift` about blanks, and about values that are far outside training's range.

    A value is far if it is clipped, or lies more than the range's width beyond the range.
    """
    lowest, highest = np.array([(e.lowest, e.highest) for e in encodings], np.float64).T[..., None]
    with np.errstate(over="ignore"):
        is_far = np.maximum(lowest - block, block - highest) > highest - lowest
    is_far |= (np.abs(scaled) > MAX_DEVIATIONS) & ~((block >= lowest) & (block <= highest))
    blank_share, far_share = np.isnan(block).mean(axis=1), is_far.mean(axis=1)
    for index in np.flatnonzero(blank_share).tolist():
        encoding = encodings[index]
        drift.check_blanks(encoding, blank_share[index], None if encoding.flags_blanks else 0)
    for index in np.flatnonzero(far_share > _MAX_FAR_SHARE).tolist():
        encoding = encodings[index]
        detail = f"{far_share[index]:.0%} of rows, such as {block[index][is_far[index]][0]:g}"
        if encoding.lowest is not None:
            detail += f", against {encoding.lowest:g} to {encoding.highest:g}"
        drift.add("Far outside its range in training", encoding.name, detail)
