"""Dates, with or without a time of day."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geomoe._util.errors import InputError, examples
from geomoe.features.columns.base import (
    BLANK_SHARE_TOLERANCE,
    MOST_DEVIATIONS,
    ColumnKind,
    Doubts,
    RawColumn,
    Use,
    means_blank,
)
from geomoe.features.columns.date_order import EXAMPLE, DateOrder
from geomoe.io.cells import Column, blank
from geomoe.io.dates import DATE, DateReadings, are_months_or_quarters
from geomoe.io.table import Table

Cycle = Literal["year", "week", "day"]
Values = NDArray[np.float64]

_DAY = 86_400
_MOSTLY = 0.8
_MANY = 0.1
_VERSION = re.compile(r"\d+\.\d+\.\d+")
_REWRITE = f"write them like {EXAMPLE}"


class DateColumn(ColumnKind, DateOrder):
    """The scaled time, a sine and a cosine for each cycle, and a flag if training saw blanks.

    The time is in UTC where a zone is given. Cycles follow the clock as it is written.

    Attributes:
        mean, deviation, lowest, highest: Of training, in seconds since 1970.
    """

    kind: Literal["date"] = "date"
    mean: float
    deviation: float
    lowest: float
    highest: float
    cycles: list[Cycle]
    flags_blanks: bool

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.cycles) + self.flags_blanks

    @property
    def feature_names(self) -> list[str]:
        waves = [f"{self.name}: {w} of the {c}" for c in self.cycles for w in ("sine", "cosine")]
        return [self.name, *waves, f"{self.name} is blank"][: self.width]

    @classmethod
    def fit(cls, column: RawColumn) -> Use | None:
        if column.numbers or not _holds_dates(column):
            return None
        cells = _cells(column.cells)
        readings, place = DateReadings.of(cells), f"{column.table.origin}: column {column.name!r}"
        if readings.may_start_with_the_year and _may_be_versions(cells):
            return None
        order = DateOrder.infer(readings, place)
        moments = order.read(readings, place)
        known, unread = [moment for moment in moments if moment], _unread(cells, moments)
        if len(known) <= _MOSTLY * (len(known) + len(unread)):
            return Use(None, f"left out, as {examples(unread, 1)} cannot be read; {_REWRITE}")
        instants, clocks = _seconds(known)
        # A stand-in such as 9999-12-31 would squeeze all other dates into one value.
        low, high = np.quantile(instants, [0.1, 0.9])
        usual = instants[np.abs(instants - low) <= (MOST_DEVIATIONS * (high - low) or np.inf)]
        encoding = cls(
            name=column.name,
            blank_share=1 - len(known) / len(cells),
            mean=usual.mean(),
            deviation=usual.std() or _DAY,
            lowest=instants.min(),
            highest=instants.max(),
            # A date whose day and month may have been swapped has no certain weekday.
            cycles=[c for c in _cycles(known, clocks) if c != "week" or not order.ignores_order],
            flags_blanks=len(known) < len(cells),
            **order.model_dump(),
        )
        use = order.description + ", with blanks flagged" * encoding.flags_blanks
        return Use(encoding, use + f"; {examples(unread, 2)} counted as blank" * bool(unread))

    def encode(self, cells: Column, table: Table, doubts: Doubts) -> sparse.coo_array:
        given = _cells(cells)
        readings, place = DateReadings.of(given), f"{table.origin}: column {self.name!r}"
        moments = self.read(readings, place)
        unread = _unread(given, moments)
        if len(unread) / len(cells) > (self.blank_share or 0) + BLANK_SHARE_TOLERANCE:
            is_unclear = not set(unread).isdisjoint(readings.unclear)
            fault = "whose order of day and month is unclear" if is_unclear else "that are no dates"
            shown = examples(dict.fromkeys(readings.unclear if is_unclear else unread), 3)
            raise InputError(
                f"{place} holds cells {fault}, such as {shown}. Write them like {EXAMPLE}."
            )
        is_known = np.array([moment is not None for moment in moments], bool)
        instants, clocks = _seconds([moment for moment in moments if moment])
        self._check(instants, len(cells), unread, doubts)
        scaled = ((instants - self.mean) / self.deviation).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        angles = [2 * np.pi * _phase(cycle, clocks) for cycle in self.cycles]
        waves = [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
        features = np.zeros((len(cells), self.width))
        features[is_known, : 1 + len(waves)] = np.column_stack([scaled, *waves])
        features[~is_known, -1] = self.flags_blanks
        return sparse.coo_array(features)

    def _check(self, instants: Values, rows: int, unread: list[str], doubts: Doubts) -> None:
        blanks = 1 - len(instants) / rows
        doubts.check_blanks(self, blanks)
        if unread and blanks > (self.blank_share or 0):
            doubt = "Dates that are unclear or cannot be read count as blank"
            doubts.add(doubt, self.name, f"such as {examples(unread[:1])}; {_REWRITE}")
        span = self.highest - self.lowest
        far = np.count_nonzero(np.maximum(self.lowest - instants, instants - self.highest) > span)
        if far > _MANY * rows:
            first, last = (np.datetime64(int(s // _DAY), "D") for s in (self.lowest, self.highest))
            detail = f"{far / rows:.0%} of rows, against {first} to {last}"
            doubts.add("Far outside its range in training", self.name, detail)


def _holds_dates(column: RawColumn) -> bool:
    cells = [cell for cell in _cells(column.sample) if cell is not None]
    dates = sum(isinstance(cell, date) or bool(DATE.fullmatch(str(cell))) for cell in cells)
    return dates > _MOSTLY * len(cells) or are_months_or_quarters(list(map(str, cells)))


def _may_be_versions(cells: Sequence[object]) -> bool:
    """Whether most cells are three numbers between dots, like ``10.12.25``."""
    texts = [str(cell) for cell in cells if cell is not None]
    return sum(bool(_VERSION.fullmatch(text)) for text in texts) > _MOSTLY * len(texts)


def _cells(cells: Column | list[object]) -> list[object]:
    """With ``None`` for blanks, and for words such as ``NA``."""
    if isinstance(cells, np.ndarray):
        objects = (cells.astype("M8[us]") if cells.dtype.kind == "M" else cells).astype(object)
        objects[blank(cells)] = None
        cells = objects.tolist()
    return [None if means_blank(cell) else cell for cell in cells]


def _unread(cells: Sequence[object], moments: Sequence[datetime | None]) -> list[str]:
    return [str(c) for c, moment in zip(cells, moments, strict=True) if not (moment or c is None)]


def _seconds(moments: Sequence[datetime]) -> tuple[Values, Values]:
    """Since 1970: in UTC, and by the local clock."""
    clocks = np.array([moment.replace(tzinfo=UTC).timestamp() for moment in moments])
    offsets = [(moment.utcoffset() or timedelta()).total_seconds() for moment in moments]
    return clocks - offsets, clocks


def _cycles(moments: Sequence[datetime], clocks: Values) -> list[Cycle]:
    varies: dict[Cycle, bool] = {
        "year": len({(moment.month, moment.day) for moment in moments}) > 1,
        # The weekday of the first of each month says nothing.
        "week": len({m.weekday() for m in moments}) > 1 and len({m.day for m in moments}) > 1,
        "day": bool(np.ptp(clocks % _DAY)),
    }
    return [cycle for cycle, does in varies.items() if does]


def _phase(cycle: Cycle, clocks: Values) -> Values:
    """From 0 to 1, starting on 1 January, on Monday and at midnight."""
    days = clocks / _DAY
    if cycle == "year":
        year = np.floor(days).astype(np.int64).astype("M8[D]").astype("M8[Y]")
        start, end = (
            each.astype("M8[D]").astype(np.float64)
            for each in (year, year + np.timedelta64(1, "Y"))
        )
        return np.asarray((days - start) / (end - start))
    return (days + 3) / 7 % 1 if cycle == "week" else days % 1  # 1970 began on a Thursday.
