"""Numbers, and yes or no. Columns are handled in blocks, as a table may have thousands."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geomoe._util.errors import InputError, examples
from geomoe.features.columns.base import (
    MOST_DEVIATIONS,
    NO_VALUE,
    ColumnKind,
    Doubts,
    RawColumn,
    Use,
    words,
)
from geomoe.features.outliers import usual_ranges
from geomoe.features.scaling import mean_and_deviation
from geomoe.io.cells import Column, blank
from geomoe.io.numbers import Mark, decimal_mark, plain_numbers, read_numbers
from geomoe.io.table import Table

Block = NDArray[np.float64]  # A row for each column of the table, with NaN for blanks.

_SKEWED_ABOVE = 2
_MOSTLY = 0.8
_MANY_OUTSIDE = 0.1
_CELLS_AT_ONCE = 1 << 18
_TRUTH = dict.fromkeys(["true", "yes", "y", "t"], 1.0) | dict.fromkeys(
    ["false", "no", "n", "f"], 0.0
)
_CODE = re.compile(r"0\d+")


class _Reading(NamedTuple):
    values: Column
    mark: Mark | None
    is_flag: bool = False


class NumberColumn(ColumnKind):
    """A scaled number, and a flag for blanks if training saw any. Yes is 1 and no is 0.

    Attributes:
        mean, deviation: What is subtracted, and what it is then divided by. For a column that is
            mostly 0 they are 0 and the typical size of its other values, so that it stays sparse.
            Outliers, such as 1e300, have no part in either.
        lowest, highest: Its range in training, if that was recorded.
    """

    kind: Literal["number"] = "number"
    logarithmic: bool
    mean: float
    deviation: float
    flags_blanks: bool
    decimal_mark: Mark | None = None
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
    def fit_all(cls, columns: Sequence[RawColumn]) -> list[Use | None]:
        uses: list[Use | None] = [None] * len(columns)
        for batch in _batches(len(columns), len(columns[0].cells)):
            read = {place: found for place in batch if (found := _recognise(columns[place]))}
            if not read:
                continue
            block = _block([reading.values for reading in read.values()])
            for (place, reading), scale in zip(read.items(), _scales(block), strict=True):
                if scale is not None:
                    fitted = cls(name=columns[place].name, decimal_mark=reading.mark, **scale)
                    uses[place] = Use(fitted, fitted._describe(reading.is_flag))
        return uses

    def _describe(self, is_flag: bool) -> str:
        use = "yes or no" if is_flag else "a number" + " on a log scale" * self.logarithmic
        return use + ", mostly 0" * self.mostly_zero + ", with blanks flagged" * self.flags_blanks

    @classmethod
    def encode_all(
        cls, encodings: Sequence[Self], table: Table, doubts: Doubts
    ) -> list[sparse.coo_array]:
        batches = (encodings[b.start : b.stop] for b in _batches(len(encodings), len(table)))
        return [
            _encode(batch, _block([e._read(table) for e in batch]), doubts) for batch in batches
        ]

    def _read(self, table: Table) -> Column:
        index = table.find(self.name)
        if self.decimal_mark != "," and (found := plain_numbers(table, index)):
            return found.values
        values, unread = numbers_in(table.columns[index], self.name, table, self.decimal_mark)
        if unread:
            raise InputError(
                f"{table.origin}: {self.name!r} should hold numbers, not {examples(unread)}."
            )
        return values


def _batches(columns: int, rows: int) -> Iterator[range]:
    step = _CELLS_AT_ONCE // max(rows, 1) + 1
    return (range(start, min(start + step, columns)) for start in range(0, columns, step))


def _block(columns: list[Column]) -> Block:
    block = np.array(columns, np.float64)
    block[np.isinf(block)] = np.nan
    return block


def _recognise(column: RawColumn) -> _Reading | None:
    if column.numbers:
        return _Reading(*column.numbers, is_flag=column.cells.dtype == bool)
    counts, name, table = column.counts, column.name, column.table
    if any(map(_CODE.fullmatch, counts)) and not any("." in w or "," in w for w in counts):
        return None
    if isinstance(column.filled[0], list | tuple | set | dict | np.ndarray):
        return None
    values, unread = numbers_in(column.cells, name, table)
    readable = np.count_nonzero(~np.isnan(values))
    if readable and not unread:
        is_flag = counts.keys() <= _TRUTH.keys() | NO_VALUE
        return _Reading(values, decimal_mark(column.cells, name, table), is_flag)
    if readable > len(column.filled) / 2 and len(counts) - len(unread) > max(20, 4 * len(unread)):
        raise InputError(
            f"{table.origin}: column {name!r} holds numbers, but also {examples(unread)}. "
            "Correct those cells or leave them blank, or leave the column out with `ignore=`."
        )
    return None


def numbers_in(
    cells: Column, name: str, table: Table, usual_mark: str | None = None
) -> tuple[NDArray[np.float64], list[str]]:
    """The values, with NaN for blanks, and the cells that are neither numbers nor blanks."""
    values = read_numbers(cells, name, table, usual_mark)
    values[np.isinf(values)] = np.nan
    if cells.dtype.kind in "biuf":
        return values, []
    others = np.flatnonzero(np.isnan(values) & ~blank(cells))
    found = words(cells[others])
    values[others] = [_TRUTH.get(word, np.nan) for word in found]
    understood = _TRUTH.keys() | NO_VALUE | {"inf", "-inf"}
    return values, [word for word in dict.fromkeys(found) if word not in understood]


def _scales(block: Block) -> list[dict[str, Any] | None]:
    """Each column's fitted fields. Those with as many known values are fitted together."""
    scales: list[dict[str, Any] | None] = [None] * len(block)
    counts, rows = np.count_nonzero(~np.isnan(block), axis=1), block.shape[1]
    for count in set(counts.tolist()) - {0}:
        places = np.flatnonzero(counts == count)
        values = block[places]
        fields = _fit_without_outliers(values[~np.isnan(values)].reshape(-1, count))
        blanks = {"flags_blanks": count < rows, "blank_share": 1 - count / rows}
        for place, *row in zip(
            places.tolist(), *(f.tolist() for f in fields.values()), strict=True
        ):
            scales[place] = dict(zip(fields, row, strict=True), **blanks)
    return scales


def _fit_without_outliers(known: Block) -> dict[str, NDArray[Any]]:
    """Fit the scaling of numeric columns with their outliers left out.

    Outliers would squeeze a column's other values into one. Encoding caps them instead.
    """
    extremes = {"lowest": known.min(axis=1), "highest": known.max(axis=1)}
    refitted = {}
    for place, (low, high) in usual_ranges(known.T).items():
        values = known[place]
        refitted[place] = _fit_known(values[None, (low <= values) & (values <= high)])
    fields = _fit_known(known)
    for place, usual_fields in refitted.items():
        for name, (value,) in usual_fields.items():
            fields[name][place] = value
    return fields | extremes


def _fit_known(known: Block) -> dict[str, NDArray[Any]]:
    lowest, highest = known.min(axis=1), known.max(axis=1)
    size = np.maximum(-lowest, highest)
    relative = known / np.where(size, size, 1)[:, None]  # Cubes of large numbers would overflow.
    centred, cube = relative - relative.mean(axis=1, keepdims=True), relative.std(axis=1) ** 3
    skew = (centred * centred * centred).mean(axis=1) / np.where(cube, cube, 1)
    has_middle = ((known > lowest[:, None]) & (known < highest[:, None])).any(axis=1)
    logarithmic = has_middle & (np.abs(skew) > _SKEWED_ABOVE)
    known[logarithmic] = _signed_log(known[logarithmic])
    mean, deviation = mean_and_deviation(known.T)
    nonzero = np.count_nonzero(known, axis=1)
    mostly_zero = (nonzero > 0) & (known.shape[1] - nonzero > _MOSTLY * known.shape[1])
    with np.errstate(over="ignore"):
        typical = np.abs(known).sum(axis=1) / np.maximum(nonzero, 1)
    return {
        "logarithmic": logarithmic,
        "mean": np.where(mostly_zero, 0, mean),
        "deviation": np.where(mostly_zero, typical, deviation),
        "mostly_zero": mostly_zero,
    }


def _signed_log(values: NDArray[Any]) -> NDArray[Any]:
    result: NDArray[Any] = np.sign(values) * np.log1p(np.abs(values))
    return result


def _encode(encodings: Sequence[NumberColumn], block: Block, doubts: Doubts) -> sparse.coo_array:
    """Entries go column by column, and in each row by row: a run's fingerprint hashes the order."""
    fields = [(e.logarithmic, e.flags_blanks, e.mean, e.deviation) for e in encodings]
    logarithmic, flags, mean, deviation = map(np.array, zip(*fields, strict=True))
    scaled, missing = block.copy(), np.isnan(block)
    scaled[logarithmic] = _signed_log(block[logarithmic])
    with np.errstate(over="ignore"):
        scaled = (scaled - mean[:, None]) / deviation[:, None]
    _check(encodings, block, scaled, doubts)
    filled = np.nan_to_num(scaled).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
    # A blank's value is 0, so each cell has at most one entry: its value or its flag.
    filled[missing & flags[:, None]] = 1
    column, row = np.nonzero(filled)
    starts = np.cumsum(1 + flags) - 1 - flags
    places = row.astype(np.int32), (starts[column] + missing[column, row]).astype(np.int32)
    shape = block.shape[1], len(encodings) + int(flags.sum())
    return sparse.coo_array((filled[column, row], places), shape)


def _check(encodings: Sequence[NumberColumn], block: Block, scaled: Block, doubts: Doubts) -> None:
    """A value is far out if it is beyond training's range by as much again, or is capped."""
    lowest, highest = np.array([(e.lowest, e.highest) for e in encodings], np.float64).T[..., None]
    with np.errstate(over="ignore"):
        is_far = np.maximum(lowest - block, block - highest) > highest - lowest
    is_far |= (np.abs(scaled) > MOST_DEVIATIONS) & ~((block >= lowest) & (block <= highest))
    blanks, far = np.isnan(block).mean(axis=1), is_far.mean(axis=1)
    for place in np.flatnonzero(blanks).tolist():
        encoding = encodings[place]
        doubts.check_blanks(encoding, blanks[place], None if encoding.flags_blanks else 0)
    for place in np.flatnonzero(far > _MANY_OUTSIDE).tolist():
        encoding = encodings[place]
        detail = f"{far[place]:.0%} of rows, such as {block[place][is_far[place]][0]:g}"
        if encoding.lowest is not None:
            detail += f", against {encoding.lowest:g} to {encoding.highest:g}"
        doubts.add("Far outside its range in training", encoding.name, detail)
