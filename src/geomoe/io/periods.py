"""Grouping edge times into periods, such as months, for curvature over time."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted
from geomoe.io.times import format_time

MAX_PERIODS = 10_000
_MAX_DEFAULT_PERIODS = 50
_CALENDAR_UNITS = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}
_UNIX_TIME_RANGE = (1e8, 1e10)  # From 1973 to 2286. Years, 20241231 and milliseconds are outside.
_MONDAY_TO_THURSDAY = np.timedelta64(3, "D")  # NumPy's weeks start on Thursday.


class Periods(NamedTuple):
    """Consecutive periods of time.

    Attributes:
        starts: When each period starts, as a number or as the text of a date.
        period_of_row: The position in `starts` of each row's period.
    """

    starts: list[Any]
    period_of_row: NDArray[np.int64]


def group_into_periods(times: NDArray[np.float64], are_dates: bool, every: Any) -> Periods:
    """Group times into periods of equal length, or into calendar units.

    Args:
        times: Each row's time.
        are_dates: Whether the times were read from dates, and so are Unix times.
        every: A unit such as `"month"`, or a length in the unit of the times. With `None`, each
            distinct time is a period if there are at most 50, and otherwise a length is chosen.

    Raises:
        InputError: If `every` does not suit the times, or makes too many periods.
    """
    if every is None:
        distinct, period_of_row = np.unique(times, return_inverse=True)
        if len(distinct) <= _MAX_DEFAULT_PERIODS:
            return Periods([_format_start(time, are_dates) for time in distinct], period_of_row)
        every = _default_period(distinct, are_dates)
        length = f"one {every}" if every in _CALENDAR_UNITS else f"{every:g}"
        log.info("Each period is %s. `every=` sets another.", length)
    row_numbers = _period_numbers(times, are_dates, every)
    first, count = row_numbers.min(), np.ptp(row_numbers) + 1
    if not count <= MAX_PERIODS:
        raise InputError(
            f"That makes {counted(int(min(count, 1e18)), 'period')}, and the limit is "
            f"{MAX_PERIODS:,}. Give a longer `every=`."
        )
    numbers = first + np.arange(int(count))
    if every in _CALENDAR_UNITS:
        dates = numbers.astype(f"M8[{_CALENDAR_UNITS[every]}]")
        dates = dates - _MONDAY_TO_THURSDAY if every == "week" else dates
        starts = dates.astype("M8[m]" if every == "hour" else dates.dtype).astype(str).tolist()
    else:
        starts = [_format_start(number * float(every), are_dates) for number in numbers]
    return Periods(starts, (row_numbers - first).astype(np.int64))


def _period_numbers(times: NDArray[np.float64], are_dates: bool, every: Any) -> NDArray[Any]:
    """Return the number of whole periods from time 0 to each time."""
    if every in _CALENDAR_UNITS:
        earliest, latest = _UNIX_TIME_RANGE
        if not are_dates and not (earliest <= times.min() and times.max() < latest):
            raise InputError(
                f"A period of one {every} needs dates or Unix times, and these run from "
                f"{times.min():.15g} to {times.max():.15g}. Give `every=` as a number."
            )
        dates = np.floor(times).astype(np.int64).astype("M8[s]")
        dates = dates + _MONDAY_TO_THURSDAY if every == "week" else dates
        return np.asarray(dates.astype(f"M8[{_CALENDAR_UNITS[every]}]"), np.int64)
    if not (isinstance(every, Real) and 0 < float(every) < math.inf):
        units = ", ".join(_CALENDAR_UNITS)
        raise InputError(f"`every=` takes {units} or a positive number, not {every!r}.")
    with np.errstate(over="ignore"):  # Without rounding, 0.3 / 0.1 would fall short of 3.
        numbers: NDArray[Any] = np.floor(np.round(times / float(every), 9))
    if np.isinf(numbers).any():
        raise InputError(f"`every=` is too short for these times: {every!r}.")
    return numbers


def _default_period(times: NDArray[np.float64], are_dates: bool) -> str | float:
    """Return the shortest calendar unit or round number that makes at most 50 periods."""
    if are_dates:
        spans = ((unit, np.ptp(_period_numbers(times, True, unit))) for unit in _CALENDAR_UNITS)
        return next((unit for unit, span in spans if span < _MAX_DEFAULT_PERIODS), "year")
    shortest = float(np.ptp(times)) / (_MAX_DEFAULT_PERIODS - 1)
    decade = 10.0 ** math.floor(math.log10(shortest))
    return next(step * decade for step in (1, 2, 5, 10) if step * decade >= shortest)


def _format_start(time: float, is_date: bool) -> Any:
    if is_date:
        return format_time(time, True)
    return int(time) if time.is_integer() else float(f"{time:.15g}")
