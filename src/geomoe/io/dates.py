"""Reading dates as they are written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from functools import cached_property
from typing import Any, Literal, Self

Order = Literal["day first", "month first"]
Moments = list[datetime | None]

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
DATE = re.compile(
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
_MONTH_OR_QUARTER = [
    re.compile(spelling)
    for spelling in (
        rf"{_YEAR}[-/ ](?P<month>0[1-9]|1[0-2]|{_MONTH})",
        rf"(?P<month>0?[1-9]|1[0-2]|{_MONTH})[-/ ]{_YEAR}",
        rf"{_YEAR}[- ]?q(?P<quarter>[1-4])",
        rf"q(?P<quarter>[1-4])[-/ ]?{_YEAR}",
        _EXCEL_MONTH.pattern,
    )
]
_TIME = re.compile(
    r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([ap]m)? ?[a-z]{0,4} ?(?:([+-])(\d\d):?(\d\d)?)?"
)
_PART = re.compile(r"\d+|[a-z]+")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_ALL_SHORT = re.compile(r"(\d\d)[-/.](0[1-9]|1[0-2])[-/.](0[1-9]|[12]\d|3[01])\b")
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d")
_NEARLY_ALL = 0.9
_LAST_YEAR_AFTER_2000 = 68  # As in POSIX, for years of two digits.


@dataclass(frozen=True)
class DateReadings:
    """Cells read as dates in both orders of day and month. A reading that fails is ``None``."""

    cells: Sequence[Any]
    day_first: Moments
    month_first: Moments

    @classmethod
    def of(cls, cells: Sequence[Any]) -> Self:
        plain = [_moment(cell, None) for cell in cells]

        def read(order: Order) -> Moments:
            return [found or _moment(cell, order) for cell, found in zip(cells, plain, strict=True)]

        return cls(cells, read("day first"), read("month first"))

    def under(self, order: Order | None) -> Moments:
        """Return each cell's date. Without an order, a cell that could be two dates has none."""
        if order:
            return self.day_first if order == "day first" else self.month_first
        return [None if _differ(day, month) else day or month for day, month in self._pairs]

    @cached_property
    def unclear(self) -> list[str]:
        """The cells that are another date in each order, such as 01/02/2024."""
        cells = zip(self.cells, self._pairs, strict=True)
        return [str(cell) for cell, pair in cells if _differ(*pair)]

    @cached_property
    def votes(self) -> dict[Order, int]:
        """The number of cells that are a date in one order alone, for each order that has any."""
        votes: dict[Order, int] = {
            "day first": sum(bool(day and not month) for day, month in self._pairs),
            "month first": sum(bool(month and not day) for day, month in self._pairs),
        }
        return {order: count for order, count in votes.items() if count}

    @cached_property
    def may_start_with_the_year(self) -> bool:
        """Whether cells such as 24-01-15 are as likely to start with the year as to end with it."""
        if not (self.votes or self.unclear):
            return False
        texts = [text for cell in self.cells if _YEAR_LAST.match(text := str(cell).strip())]
        found = [tuple(map(int, m.groups())) for text in texts if (m := _ALL_SHORT.match(text))]
        if len(found) <= _NEARLY_ALL * len(texts):
            return False
        firsts, middles, lasts = map(set, zip(*found, strict=True))
        if len(lasts) == 1:
            # These are monthly dates, unless they are a few days of each month of one year.
            is_run = len(firsts) > 1 and max(firsts) - min(firsts) < len(firsts)
            are_years = lasts == {1} or (is_run and max(firsts) > 12 and len(middles) > 3)
            return are_years and len(firsts) < 28
        start_months = firsts == {1} or (middles == {1} and max(firsts) <= 12)
        end_months = min(firsts) >= 28 and max(firsts) == 31
        # Other than monthly dates, a table has more different days than years.
        return len(firsts) < len(lasts) and not (start_months or end_months)

    @cached_property
    def _pairs(self) -> list[tuple[datetime | None, datetime | None]]:
        return list(zip(self.day_first, self.month_first, strict=True))


def _differ(first: datetime | None, second: datetime | None) -> bool:
    return first is not None and second is not None and first != second


def read_moments(cells: Sequence[Any]) -> tuple[Moments, Order | None, bool]:
    """Each cell's moment, the order of day and month if it matters, and whether that is unclear.

    Cells such as 25/12/2024 settle the order. If none do, or they disagree, the cells that depend
    on it are ``None``.
    """
    readings = DateReadings.of(cells)
    if readings.may_start_with_the_year or len(readings.votes) > 1:
        return [_moment(cell, None) for cell in cells], None, True
    order = next(iter(readings.votes), None)
    return readings.under(order), order, order is None and bool(readings.unclear)


def are_months_or_quarters(texts: Sequence[str]) -> bool:
    """Whether every text names a month or a quarter, and they are not more likely something else.

    ``2010-11`` beside ``2011-12`` is a season, and ``Jan-05`` beside ``Mar-31`` is a day.
    """
    if not all(map(_period_start, texts)) or all(map(_is_season, texts)):
        return False
    years = [int(m["year"]) for text in texts if (m := _EXCEL_MONTH.fullmatch(text.lower()))]
    return not (years and 1 <= min(years) <= 12 and 28 <= max(years) <= 31)


def _is_season(text: str) -> bool:
    found = _SEASON.fullmatch(text)
    return found is not None and int(found[2]) == int(found[1]) + 1


def _period_start(text: str) -> datetime | None:
    """Return the start of a month or a quarter, such as ``2024-03``, ``Mar-24`` or ``2024Q1``."""
    for spelling in _MONTH_OR_QUARTER:
        if found := spelling.fullmatch(text.lower()):
            parts = found.groupdict()
            month = 3 * int(parts["quarter"]) - 2 if "quarter" in parts else _month(parts["month"])
            return datetime(_year(parts["year"]), month, 1)
    return None


def _year(text: str) -> int:
    century = 0 if len(text) == 4 else 2000 if int(text) <= _LAST_YEAR_AFTER_2000 else 1900
    return century + int(text)


def _month(text: str) -> int:
    return _MONTHS.index(text[:3]) + 1 if text.isalpha() else int(text)


def _moment(cell: Any, order: Order | None) -> datetime | None:
    if isinstance(cell, date):
        return cell if isinstance(cell, datetime) else datetime.combine(cell, time())
    if cell is None:
        return None
    text = str(cell).strip()
    try:
        if _ISO.match(text):
            return datetime.fromisoformat(text)
    except ValueError:
        pass
    if not (found := DATE.fullmatch(text.lower())):
        return _period_start(text)
    try:
        return datetime.combine(_day(found["day"], order), _time(found["time"]))
    except ValueError:
        return None


def _day(text: str, order: Order | None) -> date:
    first, second, third = _PART.findall(text)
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
    if len(year) not in (2, 4):
        raise ValueError(text)
    return date(_year(year), _month(month), int(day))


def _time(text: str | None) -> time:
    if not (found := _TIME.fullmatch(text or "0:00")):
        raise ValueError(text)
    hour, minute, second, half, sign, zone_hours, zone_minutes = found.groups("")
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    offset = timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0))
    zone = timezone(-offset if sign == "-" else offset)
    return time(hours, int(minute), int(second or 0), tzinfo=zone)
