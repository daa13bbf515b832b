"""Parsing dates as people write them, without guessing the order of day and month.

Arrow parses a column of ISO 8601 dates, and pandas converts typed timestamps. Any other column is
parsed by distinct value, once with the day first and once with the month first, so that the caller
can see whether the cells settle the order. `pandas.to_datetime` would guess it silently.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from geomoe.io.arrays import (
    Array,
    blank,
    factorize,
    from_arrow,
    is_text,
    numpy_kind,
    take,
    try_cast,
)
from geomoe.io.cells import as_text, as_text_array

Order = Literal["day first", "month first"]
# A record for each row. `clock` is the date and time as written, or NaT for a cell without a date.
# `offset` is the number of seconds by which that clock is ahead of UTC.
Dates = NDArray[np.void]

_DATE_RECORD = np.dtype([("clock", "M8[us]"), ("offset", np.float64)])
_SECOND = np.timedelta64(1, "s")

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
DATE_PATTERN = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<day>\d{{1,4}}(?:[-/.]\d{{1,2}}[-/.]|[- ]{_MONTH},?[- ])\d{{2,4}}"
    rf"|\d{{4}}[-/.]\d\d?[-/.]\d|{_MONTH} \d{{1,2}},? \d{{2,4}})\.?(?:,?[ t](?P<time>.*))?",
    re.IGNORECASE,
)
_MONTH_NAME = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_EXCEL_MONTH = re.compile(rf"(?P<month>{_MONTH_NAME})-(?P<year>\d\d)")
_SEASON = re.compile(r"\d\d(\d\d)[-/](\d\d)")
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_MONTH_OR_QUARTER_PATTERNS = [
    re.compile(rf"{_YEAR}[-/ ](?P<month>0[1-9]|1[0-2]|{_MONTH})"),
    re.compile(rf"(?P<month>0?[1-9]|1[0-2]|{_MONTH})[-/ ]{_YEAR}"),
    re.compile(rf"{_YEAR}[- ]?q(?P<quarter>[1-4])"),
    re.compile(rf"q(?P<quarter>[1-4])[-/ ]?{_YEAR}"),
    _EXCEL_MONTH,
]
_TIME_OF_DAY = re.compile(
    r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([ap]m)? ?[a-z]{0,4} ?(?:([+-])(\d\d):?(\d\d)?)?"
)
_DATE_FIELD = re.compile(r"\d+|[a-z]+")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ISO_OFFSET = r"(Z|[+-]\d\d(:?\d\d)?)$"
_THREE_SHORT_FIELDS = re.compile(r"(\d\d)[-/.](0[1-9]|1[0-2])[-/.](0[1-9]|[12]\d|3[01])\b")
_SHORT_FIELD_FIRST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d")
_NEARLY_ALL = 0.9
_LAST_YEAR_AFTER_2000 = 68  # As in POSIX, for years of two digits.


def has_date(dates: Dates) -> NDArray[np.bool_]:
    """Return a mask of the rows that hold a date."""
    return np.asarray(~np.isnat(dates["clock"]))


def clock_seconds(dates: Dates) -> NDArray[np.float64]:
    """Return the seconds since 1970 by the clock as it is written, or NaN."""
    return np.asarray((dates["clock"] - np.datetime64(0, "us")) / _SECOND)


def utc_seconds(dates: Dates) -> NDArray[np.float64]:
    """Return the Unix times, or NaN. A date without an offset counts as UTC."""
    return np.asarray(clock_seconds(dates) - dates["offset"])


def iso_texts(dates: Dates) -> NDArray[np.object_]:
    """Return the dates as the shortest ISO 8601 text, and `None` where there is no date."""
    minutes, rows = np.unique(np.nan_to_num(dates["offset"]) // 60, return_inverse=True)
    zones = ["{}{:02.0f}:{:02.0f}".format("+-"[int(m < 0)], *divmod(abs(m), 60)) for m in minutes]
    texts = np.datetime_as_string(dates["clock"], "auto").astype(object)
    if (has_zone := minutes[rows] != 0).any():
        clocks = np.datetime_as_string(dates["clock"][has_zone]).astype(object)
        texts[has_zone] = clocks + np.array(zones, object)[rows[has_zone]]
    return np.where(has_date(dates), texts, np.array(None))


def calendar_fields(dates: Dates) -> Any:
    """Return the clocks as a `pandas.DatetimeIndex`, for their `year`, `month` and `day`."""
    import pandas as pd  # Reading only a graph should not wait for pandas to load.

    return pd.DatetimeIndex(dates["clock"])


def is_timestamps(cells: Array) -> bool:
    """Return whether a column has NumPy's or Arrow's type for times."""
    return (
        pa.types.is_timestamp(cells.type)
        if isinstance(cells, pa.Array)
        else numpy_kind(cells) == "M"
    )


def parse_unambiguous_dates(cells: Array) -> Dates | None:
    """Parse a column of typed timestamps or of ISO 8601 text. Return `None` for any other."""
    dates = np.zeros(len(cells), _DATE_RECORD)
    if numpy_kind(cells) == "M":
        dates["clock"] = cells
    elif is_timestamps(cells):
        stamps = cells.to_pandas().dt
        dates["clock"] = clock = stamps.tz_localize(None).to_numpy()
        if stamps.tz is not None:
            dates["offset"] = (clock - stamps.tz_convert(None).to_numpy()) / _SECOND
    elif is_text(cells):
        texts, rows = cells.drop_null(), ~blank(cells)
        clock = utc = _parse_iso(texts, None)
        if clock is None and (utc := _parse_iso(texts, "UTC")) is not None:
            clock = _parse_iso(pc.replace_substring_regex(texts, _ISO_OFFSET, ""), None)
        if clock is None or utc is None or (clock < np.datetime64("0001")).any():
            return None  # Arrow accepts the year 0, which is only ever a placeholder.
        dates["clock"] = np.datetime64("NaT", "us")
        dates["clock"][rows], dates["offset"][rows] = clock, (clock - utc) / _SECOND
    else:
        return None
    return dates


def _parse_iso(texts: Array, zone: str | None) -> NDArray[np.datetime64] | None:
    """Parse ISO 8601 text. With a `zone` every cell must have an offset, and otherwise none may."""
    stamps = try_cast(texts, pa.timestamp("us", zone))
    return None if stamps is None else from_arrow(stamps.cast(pa.int64())).view("M8[us]")


@dataclass(frozen=True)
class DateReadings:
    """A column's dates under each order of day and month.

    A cell such as `2024-12-25` has the same date under both. `25/12/2024` has a date only with the
    day first, and `01/02/2024` has a different date under each, which makes it ambiguous.
    """

    cells: Array
    day_first: Dates
    month_first: Dates

    @classmethod
    def from_cells(cls, cells: Array) -> Self:
        """Parse a column under both orders."""
        if (dates := parse_unambiguous_dates(cells)) is not None:
            return cls(cells, dates, dates)
        texts, codes = factorize(as_text_array(cells))
        orderless = [_parse_date(text, None) for text in texts]

        def parse(order: Order) -> Dates:
            pairs = zip(texts, orderless, strict=True)
            stamps = [stamp or _parse_date(text, order) for text, stamp in pairs]
            return _to_records(stamps).take(codes)

        return cls(cells, parse("day first"), parse("month first"))

    def dates(self, order: Order | None) -> Dates:
        """Return each row's date under an order. Without one, an ambiguous cell has no date."""
        if order:
            return self.day_first if order == "day first" else self.month_first
        dates = self.dates_in_either_order()
        dates["clock"][self._is_ambiguous] = np.datetime64("NaT", "us")
        return dates

    def dates_in_either_order(self) -> Dates:
        """Return each row's date with the day first or, failing that, with the month first."""
        return np.where(has_date(self.day_first), self.day_first, self.month_first)

    def texts(self, rows: NDArray[np.bool_]) -> list[str]:
        """Return the cells of some rows as text."""
        return as_text(take(self.cells, rows))

    @cached_property
    def ambiguous_cells(self) -> list[str]:
        """The cells that are a different date under each order, such as `01/02/2024`."""
        return self.texts(self._is_ambiguous)

    @cached_property
    def votes(self) -> dict[Order, int]:
        """The number of cells that are a date under one order alone, for each order with any."""
        fits_day_first, fits_month_first = has_date(self.day_first), has_date(self.month_first)
        votes: dict[Order, int] = {
            "day first": int(np.count_nonzero(fits_day_first & ~fits_month_first)),
            "month first": int(np.count_nonzero(fits_month_first & ~fits_day_first)),
        }
        return {order: count for order, count in votes.items() if count}

    @cached_property
    def year_may_be_first(self) -> bool:
        """Whether cells such as `24-01-15` could as well start with the year as end with it."""
        if not (self.votes or self.ambiguous_cells):
            return False
        texts = list(filter(_SHORT_FIELD_FIRST.match, map(str.strip, as_text(self.cells))))
        matches = filter(None, map(_THREE_SHORT_FIELDS.match, texts))
        fields = [tuple(map(int, match.groups())) for match in matches]
        if len(fields) <= _NEARLY_ALL * len(texts):
            return False
        firsts, middles, lasts = map(set, zip(*fields, strict=True))
        if len(lasts) == 1:
            # These are monthly dates, unless they are a few days of each month of one year.
            are_consecutive = len(firsts) > 1 and max(firsts) - min(firsts) < len(firsts)
            are_years = lasts == {1} or (are_consecutive and max(firsts) > 12 and len(middles) > 3)
            return are_years and len(firsts) < 28
        are_month_starts = firsts == {1} or (middles == {1} and max(firsts) <= 12)
        are_month_ends = min(firsts) >= 28 and max(firsts) == 31
        # Unless its dates are monthly, a table has more different days than years.
        return len(firsts) < len(lasts) and not (are_month_starts or are_month_ends)

    @cached_property
    def _is_ambiguous(self) -> NDArray[np.bool_]:
        differ = self.day_first["clock"] != self.month_first["clock"]
        return np.asarray(differ & has_date(self.day_first) & has_date(self.month_first))


def _to_records(stamps: Sequence[datetime | None]) -> Dates:
    records = [
        (stamp.replace(tzinfo=None), (stamp.utcoffset() or timedelta()).total_seconds())
        if stamp
        else (None, 0.0)
        for stamp in stamps
    ]
    return np.array(records, _DATE_RECORD)


def are_months_or_quarters(texts: Sequence[str]) -> bool:
    """Return whether every text names a month or a quarter, and nothing else is likelier.

    `2010-11` beside `2011-12` is a season, and `Jan-05` beside `Mar-31` is a day.
    """
    if not all(map(_parse_month_or_quarter, texts)) or all(map(_is_season, texts)):
        return False
    years = [int(m["year"]) for text in texts if (m := _EXCEL_MONTH.fullmatch(text.lower()))]
    return not (years and 1 <= min(years) <= 12 and 28 <= max(years) <= 31)


def _is_season(text: str) -> bool:
    """Return whether a text names two consecutive years, like `2010-11`."""
    match = _SEASON.fullmatch(text)
    return match is not None and int(match[2]) == int(match[1]) + 1


def _parse_date(text: str | None, order: Order | None) -> datetime | None:
    """Parse one cell. Without an `order`, a cell such as `25/12/2024` has no date."""
    if text is None:
        return None
    text = text.strip()
    if _ISO_DATE.match(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    if not (match := DATE_PATTERN.fullmatch(text.lower())):
        return _parse_month_or_quarter(text)
    try:
        return datetime.combine(_parse_day(match["day"], order), _parse_time(match["time"]))
    except ValueError:
        return None


def _parse_month_or_quarter(text: str) -> datetime | None:
    """Return the start of a month or a quarter, such as `2024-03`, `Mar-24` or `2024Q1`."""
    for pattern in _MONTH_OR_QUARTER_PATTERNS:
        if match := pattern.fullmatch(text.lower()):
            quarter = match.groupdict().get("quarter")
            month = 3 * int(quarter) - 2 if quarter else _parse_month(match["month"])
            return datetime(_parse_year(match["year"]), month, 1)
    return None


def _parse_year(text: str) -> int:
    if len(text) not in (2, 4):
        raise ValueError(text)
    century = 0 if len(text) == 4 else 2000 if int(text) <= _LAST_YEAR_AFTER_2000 else 1900
    return century + int(text)


def _parse_month(text: str) -> int:
    return _MONTHS.index(text[:3]) + 1 if text.isalpha() else int(text)


def _parse_day(text: str, order: Order | None) -> date:
    first, second, third = _DATE_FIELD.findall(text)
    if first.isalpha():
        month, day, year = first, second, third
    elif len(first) > 2:
        year, month, day = first, second, third
    elif second.isalpha() or order == "day first":
        day, month, year = first, second, third
    elif order == "month first":
        month, day, year = first, second, third
    else:
        raise ValueError(text)
    return date(_parse_year(year), _parse_month(month), int(day))


def _parse_time(text: str | None) -> time:
    """Parse a time of day. An offset such as `+01:00` counts, but a zone's name is ignored."""
    if not (match := _TIME_OF_DAY.fullmatch(text or "0:00")):
        raise ValueError(text)
    hour, minute, second, am_or_pm, sign, offset_hours, offset_minutes = match.groups("")
    hours = int(hour) % 12 + 12 * (am_or_pm == "pm") if am_or_pm else int(hour)
    offset = timedelta(hours=int(offset_hours or 0), minutes=int(offset_minutes or 0))
    zone = timezone(-offset if sign == "-" else offset)
    return time(hours, int(minute), int(second or 0), tzinfo=zone)
