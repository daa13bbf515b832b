"""Encoding columns of dates, with or without a time of day."""

import re
from typing import Literal

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from geomoe._util.errors import InputError, examples
from geomoe.features.columns.base import (
    MAX_DEVIATIONS,
    ColumnEncoder,
    FitResult,
    RawColumn,
    skip_column,
)
from geomoe.features.columns.date_order import EXAMPLE_DATE, DateOrder
from geomoe.features.columns.drift import BLANK_SHARE_TOLERANCE, DriftChecker
from geomoe.io.arrays import Array, blank, text_array
from geomoe.io.cells import BLANK_WORDS, Column, as_text_array, means_blank
from geomoe.io.dates import (
    DATE_PATTERN,
    DateReadings,
    Dates,
    are_months_or_quarters,
    calendar_fields,
    clock_seconds,
    has_date,
    is_timestamps,
    iso_texts,
    utc_seconds,
)
from geomoe.io.table import Table

Cycle = Literal["year", "week", "day"]
Seconds = NDArray[np.float64]

_SECONDS_PER_DAY = 86_400
_MIN_DATE_SHARE = 0.8
_MAX_FAR_SHARE = 0.1
_VERSION = re.compile(r"\d+\.\d+\.\d+")
_ADVICE = f"write them like {EXAMPLE_DATE}"


class DateColumn(ColumnEncoder, DateOrder):
    """The standardised time, a sine and a cosine for each cycle, and a flag if training saw blanks.

    The time is in UTC where a zone is given. Cycles follow the clock as it is written.

    Attributes:
        mean: The mean of training's dates. It and the next three are in seconds since 1970.
        deviation: Their standard deviation.
        lowest: The earliest of them.
        highest: The latest of them.
        cycles: The cycles within which they varied.
        flags_blanks: Whether a last feature marks the rows that have no date.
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
    def fit(cls, column: RawColumn) -> FitResult | None:
        if column.numbers or not _holds_dates(column):
            return None
        readings = _parse(column.array)
        if readings.year_may_be_first and _may_be_versions(readings):
            return None
        subject = f"{column.table.origin}: column {column.name!r}"
        order = DateOrder.infer(readings, subject)
        all_dates = order.resolve(readings, subject)
        dates, unreadable = all_dates[has_date(all_dates)], _unreadable_cells(readings, all_dates)
        if len(dates) <= _MIN_DATE_SHARE * (len(dates) + len(unreadable)):
            return skip_column(f"{examples(unreadable, 1)} cannot be read; {_ADVICE}")
        times = utc_seconds(dates)
        # A placeholder such as 9999-12-31 would squeeze all other dates into one value.
        low, high = np.quantile(times, [0.1, 0.9])
        inliers = times[np.abs(times - low) <= (MAX_DEVIATIONS * (high - low) or np.inf)]
        encoding = cls(
            name=column.name,
            blank_share=1 - len(dates) / len(all_dates),
            mean=inliers.mean(),
            deviation=inliers.std() or _SECONDS_PER_DAY,
            lowest=times.min(),
            highest=times.max(),
            # A date whose day and month may have been swapped has no certain weekday.
            cycles=[c for c in _varying_cycles(dates) if c != "week" or not order.ignores_order],
            flags_blanks=len(dates) < len(all_dates),
            **order.model_dump(),
        )
        description = order.description + ", with blanks flagged" * encoding.flags_blanks
        if unreadable:
            description += f"; {examples(unreadable, 2)} counted as blank"
        return FitResult(encoding, description)

    def parsed(self, table: Table) -> Column:
        return iso_texts(self._read(table.arrays[table.find(self.name)], table)[0])

    def _read(self, cells: Array, table: Table) -> tuple[Dates, list[str]]:
        """Return the dates and the cells that are none. Refuse a column with too many of those."""
        readings, subject = _parse(cells), f"{table.origin}: column {self.name!r}"
        dates = self.resolve(readings, subject)
        unreadable = _unreadable_cells(readings, dates)
        if len(unreadable) / len(cells) > (self.blank_share or 0) + BLANK_SHARE_TOLERANCE:
            fault, faulty = "that are no dates", unreadable
            if not set(unreadable).isdisjoint(readings.ambiguous_cells):
                fault, faulty = "whose order of day and month is unclear", readings.ambiguous_cells
            raise InputError(
                f"{subject} holds cells {fault}, such as {examples(dict.fromkeys(faulty), 3)}. "
                f"Write them like {EXAMPLE_DATE}."
            )
        return dates, unreadable

    def encode(self, cells: Array, table: Table, drift: DriftChecker) -> sparse.coo_array:
        dates, unreadable = self._read(cells, table)
        rows = has_date(dates)
        times, clocks = utc_seconds(dates[rows]), clock_seconds(dates[rows])
        self._check_drift(times, len(cells), unreadable, drift)
        scaled = ((times - self.mean) / self.deviation).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        angles = [2 * np.pi * _phase(cycle, clocks) for cycle in self.cycles]
        waves = [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
        features = np.zeros((len(cells), self.width))
        features[rows, : 1 + len(waves)] = np.column_stack([scaled, *waves])
        features[~rows, -1] = self.flags_blanks
        return sparse.coo_array(features)

    def _check_drift(
        self, times: Seconds, num_rows: int, unreadable: list[str], drift: DriftChecker
    ) -> None:
        """Tell `drift` about blank and unreadable cells, and dates far outside training's range."""
        blank_share = 1 - len(times) / num_rows
        drift.check_blanks(self, blank_share)
        if unreadable and blank_share > (self.blank_share or 0):
            problem = "Dates that are unclear or cannot be read count as blank"
            drift.add(problem, self.name, f"such as {examples(unreadable[:1])}; {_ADVICE}")
        span = self.highest - self.lowest
        num_far = np.count_nonzero(np.maximum(self.lowest - times, times - self.highest) > span)
        if num_far > _MAX_FAR_SHARE * num_rows:
            days = (int(time // _SECONDS_PER_DAY) for time in (self.lowest, self.highest))
            first, last = (np.datetime64(day, "D") for day in days)
            detail = f"{num_far / num_rows:.0%} of rows, against {first} to {last}"
            drift.add("Far outside its range in training", self.name, detail)


def _holds_dates(column: RawColumn) -> bool:
    texts = [str(cell) for cell in column.sample if not means_blank(cell)]
    num_dates = sum(DATE_PATTERN.fullmatch(text) is not None for text in texts)
    return num_dates > _MIN_DATE_SHARE * len(texts) or are_months_or_quarters(texts)


def _parse(cells: Array) -> DateReadings:
    """Parse a column in which words such as `NA` count as blank."""
    if is_timestamps(cells):
        return DateReadings.from_cells(cells)
    texts = as_text_array(cells)
    words = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    is_blank = pc.is_in(words, text_array(["", *BLANK_WORDS]))
    return DateReadings.from_cells(pc.if_else(is_blank, None, texts))


def _may_be_versions(readings: DateReadings) -> bool:
    """Return whether most cells are three numbers between dots, like `10.12.25`."""
    texts = readings.texts(~blank(readings.cells))
    return sum(bool(_VERSION.fullmatch(text)) for text in texts) > _MIN_DATE_SHARE * len(texts)


def _unreadable_cells(readings: DateReadings, dates: Dates) -> list[str]:
    return readings.texts(~has_date(dates) & ~blank(readings.cells))


def _varying_cycles(dates: Dates) -> list[Cycle]:
    """Return the cycles (year, week or day) within which the dates do not all coincide."""
    fields = calendar_fields(dates)
    day_varies = fields.day.nunique() > 1
    varies: dict[Cycle, bool] = {
        "year": day_varies or fields.month.nunique() > 1,
        # The weekday of the first of each month says nothing.
        "week": day_varies and fields.day_of_week.nunique() > 1,
        "day": bool(np.ptp(clock_seconds(dates) % _SECONDS_PER_DAY)),
    }
    return [cycle for cycle in varies if varies[cycle]]


def _phase(cycle: Cycle, clocks: Seconds) -> NDArray[np.float64]:
    """Return the fraction of a cycle that has passed since 1 January, Monday or midnight."""
    days = clocks / _SECONDS_PER_DAY
    if cycle == "year":
        year = np.floor(days).astype(np.int64).astype("M8[D]").astype("M8[Y]")
        bounds = year, year + np.timedelta64(1, "Y")
        start, end = (bound.astype("M8[D]").astype(np.float64) for bound in bounds)
        return np.asarray((days - start) / (end - start))
    return (days + 3) / 7 % 1 if cycle == "week" else days % 1  # 1970 began on a Thursday.
