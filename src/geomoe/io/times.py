"""A column of times, as numbers that put its rows in order."""

import re
from datetime import UTC
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError
from geomoe.io.cells import as_text, shown_cell
from geomoe.io.dates import DATE, read_moments
from geomoe.io.numbers import plain_numbers, read_numbers
from geomoe.io.table import Table

_REWRITE = "Write dates like 2024-12-31 or 2024-12-31T18:30+01:00."
_UNREAD = f"which is no time. Every row needs a number, or every row a date. {_REWRITE}"
_MONTH = re.compile(r"\d{4}-\d\d")
_YEAR_LAST = re.compile(r"([0-3]?\d[0-3]\d|[01]?\d\.)(19|20)\d\d")
_ZONE_NAME = re.compile(r":\d\d(?:[.,]\d+)? ?(?:[ap]m)? ?(?![ap]m|utc|gmt|z$)([a-z]{2,4})$")


def read_times(column: Table, holder: str) -> tuple[NDArray[np.float64], bool]:
    """The times in a table of one column, and whether they are dates. ``holder`` names it."""
    cells = column.columns[0]
    if are_dates := cells.dtype.kind == "M":
        times = (cells.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    elif are_dates := bool(DATE.fullmatch(_whole_date(str(cells[0]).strip()))):
        times = _dates([text.strip() for text in as_text(cells)], holder)
    else:
        times = _numbers(column, holder)
    if len(bad := np.flatnonzero(~np.isfinite(times))):
        _refuse(holder, f"{shown_cell(cells[bad[0]])} for edge {bad[0] + 1:,}", _UNREAD)
    return times, are_dates


def _refuse(holder: str, cell: str, why: str) -> NoReturn:
    raise InputError(f"{holder} holds {cell}, {why}")


def _numbers(column: Table, holder: str) -> NDArray[np.float64]:
    cells = column.columns[0]
    if all(_YEAR_LAST.fullmatch(str(cell).removesuffix(".0")) for cell in cells):
        why = f"which seems to end with its year, so as a number it is out of order. {_REWRITE}"
        _refuse(holder, shown_cell(cells[0]), why)
    if cells.dtype != bool and (quick := plain_numbers(column, 0)):
        return quick.values.astype(np.float64)
    return read_numbers(np.array(as_text(cells), object), (column.names or [""])[0], column)


def _whole_date(text: str) -> str:
    return f"{text}-01" if _MONTH.fullmatch(text) else text


def _dates(texts: list[str], holder: str) -> NDArray[np.float64]:
    """Seconds since 1970, or NaN. A date without an offset counts as UTC."""
    distinct = list(dict.fromkeys(texts))
    moments, _, is_unclear = read_moments(list(map(_whole_date, distinct)))
    if is_unclear:
        cell = next(t for t, m in zip(distinct, moments, strict=True) if not m and DATE.match(t))
        _refuse(holder, repr(cell), f"whose order of day, month and year is unclear. {_REWRITE}")
    # The parser ignores a name like EST, which keeps the order only if all rows share it.
    zones = {_zone_name(text): text for text, m in zip(distinct, moments, strict=True) if m}
    if len(zones) > 1:
        cells = "{!r} and {!r}".format(*zones.values())
        _refuse(holder, cells, f"whose zones differ and are not given as offsets. {_REWRITE}")
    seconds = {
        text: moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else np.nan
        for text, moment in zip(distinct, moments, strict=True)
    }
    return np.fromiter(map(seconds.__getitem__, texts), np.float64, len(texts))


def _zone_name(text: str) -> str | None:
    found = _ZONE_NAME.search(text.lower()) if text[-1].isalpha() else None
    return found[1] if found else None


def shown_time(time: float, is_date: bool) -> str:
    if not is_date:
        return f"{time:.15g}"
    return str(np.datetime64(int(time // 1), "s")).removesuffix("T00:00:00").replace("T", " ")
