"""Reading a column of times as numbers that put the rows in order.

A column that could put them in the wrong order is refused, because that would leak the future.
"""

import re
from itertools import compress
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError
from geomoe.io.arrays import Array, cell_at, factorize, numpy_kind, text_array
from geomoe.io.cells import as_text, as_text_array, format_cell
from geomoe.io.dates import (
    DATE_PATTERN,
    DateReadings,
    has_date,
    parse_unambiguous_dates,
    utc_seconds,
)
from geomoe.io.numbers import read_numbers
from geomoe.io.table import Table

_ADVICE = "Write dates like 2024-12-31 or 2024-12-31T18:30+01:00."
_ISO_MONTH = re.compile(r"\d{4}-\d\d")
_NUMBER_ENDING_IN_YEAR = re.compile(r"([0-3]?\d[0-3]\d|[01]?\d\.)(19|20)\d\d(\.0)?")
_ZONE_NAME = re.compile(r":\d\d(?:[.,]\d+)? ?(?:[ap]m)? ?(?![ap]m|utc|gmt|z$)([a-z]{2,4})$")
_SAMPLE_ROWS = 100


def read_times(column: Table, subject: str, noun: str = "edge") -> tuple[NDArray[np.float64], bool]:
    """Return the times in a table of one column, and whether they are dates, as Unix times.

    `subject` names the column at the start of a message, and `noun` its rows.

    Raises:
        InputError: If a cell is no time, or the order of the times is in doubt.
    """
    cells, are_dates = column.arrays[0], True
    if (dates := parse_unambiguous_dates(cells)) is not None:
        times = utc_seconds(dates)
    elif DATE_PATTERN.fullmatch(_complete_date(str(cell_at(cells, 0)))):
        times = _read_dates(cells, subject)
    else:
        times, are_dates = _read_numeric_times(column, subject), False
    if len(bad_rows := np.flatnonzero(~np.isfinite(times))):
        cell = f"{format_cell(cell_at(cells, bad_rows[0]))} for {noun} {bad_rows[0] + 1:,}"
        _refuse(subject, cell, "which is no time. Every row needs a number, or every row a date")
    return times, are_dates


def format_time(time: float, is_date: bool) -> str:
    """Return a result of `read_times` as text: a number, a day, or a day and a time in UTC."""
    if not is_date:
        return f"{time:.15g}"
    return str(np.datetime64(int(time // 1), "s")).removesuffix("T00:00:00").replace("T", " ")


def _refuse(subject: str, cell: str, reason: str) -> NoReturn:
    raise InputError(f"{subject} holds {cell}, {reason}. {_ADVICE}")


def _read_numeric_times(column: Table, subject: str) -> NDArray[np.float64]:
    """Parse times that are numbers. Refuse dates like 31122024, which sort wrongly as numbers."""
    cells = column.arrays[0]
    sample_then_all = (text for part in (cells[:_SAMPLE_ROWS], cells) for text in as_text(part))
    if all(map(_NUMBER_ENDING_IN_YEAR.fullmatch, sample_then_all)):
        reason = "which seems to end with its year, so as a number it is out of order"
        _refuse(subject, format_cell(cell_at(cells, 0)), reason)
    # As text, True and False are not taken for numbers.
    cells = cells if numpy_kind(cells) in "iuf" else as_text_array(cells)
    return read_numbers(cells, (column.names or [""])[0], column)


def _complete_date(text: str) -> str:
    """Trim a cell, and make a month such as `2024-12` its first day."""
    text = text.strip()
    return f"{text}-01" if _ISO_MONTH.fullmatch(text) else text


def _read_dates(cells: Array, subject: str) -> NDArray[np.float64]:
    """Return Unix times, or NaN. Cells such as `25/12/2024` must settle any order in doubt."""
    distinct, codes = factorize(as_text_array(cells))
    texts = list(map(_complete_date, as_text(distinct)))
    readings = DateReadings.from_cells(text_array(texts))
    order = next(iter(readings.votes), None)
    is_contradictory = readings.year_may_be_first or len(readings.votes) > 1
    if is_contradictory or (order is None and readings.ambiguous_cells):
        depends_on_order = readings.day_first["clock"] != readings.month_first["clock"]
        rows = depends_on_order if is_contradictory else ~has_date(readings.dates(None))
        cell = next(filter(DATE_PATTERN.match, readings.texts(rows)))
        _refuse(subject, repr(cell), "whose order of day, month and year is unclear")
    dates = readings.dates(order)
    # The parser ignores a name like EST, which keeps the order only if all rows share it.
    example_of_zone = {_zone_name(text): text for text in compress(texts, has_date(dates))}
    if len(example_of_zone) > 1:
        two_cells = "{!r} and {!r}".format(*example_of_zone.values())
        _refuse(subject, two_cells, "whose zones differ and are not given as offsets")
    return utc_seconds(dates).take(codes)


def _zone_name(text: str) -> str | None:
    match = _ZONE_NAME.search(text.lower()) if text[-1].isalpha() else None
    return match[1] if match else None
