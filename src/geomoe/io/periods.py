"""Times, gathered into periods."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted
from geomoe.io.times import shown_time

MAX_PERIODS = 10_000
_USUAL_PERIODS = 50
_UNITS = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}
_UNIX_TIMES = (1e8, 1e10)  # From 1973 to 2286. Years, 20241231 and milliseconds are outside.
_TO_THURSDAY = np.timedelta64(3, "D")  # On which NumPy's weeks start.


class Periods(NamedTuple):
    starts: list[Any]  # Numbers, or dates as text.
    of_rows: NDArray[np.int64]


def periods_of(times: NDArray[np.float64], are_dates: bool, every: Any) -> Periods:
    """``every`` is a unit of the calendar, a number, or ``None`` to choose one."""
    if every is None:
        distinct, of_rows = np.unique(times, return_inverse=True)
        if len(distinct) <= _USUAL_PERIODS:
            return Periods([_shown(time, are_dates) for time in distinct], of_rows)
        every = _usual_period(distinct, are_dates)
        log.info(
            "Each period is %s. `every=` sets another.",
            f"{every:g}" if every not in _UNITS else f"one {every}",
        )
    if every in _UNITS:
        if not are_dates and not _are_unix_times(times):
            raise InputError(
                f"A period of one {every} needs dates or Unix times, and these run from "
                f"{times.min():.15g} to {times.max():.15g}. Give `every=` as a number."
            )
        numbers = _calendar_numbers(times, every)
    elif isinstance(every, Real) and 0 < float(every) < math.inf:
        with np.errstate(over="ignore"):  # Rounded, so that 0.3 starts the third tenth.
            numbers = np.floor(np.round(times / float(every), 9))
        if np.isinf(numbers).any():
            raise InputError(f"`every=` is too short for these times: {every!r}.")
    else:
        raise InputError(f"`every=` takes {', '.join(_UNITS)} or a positive number, not {every!r}.")
    first, count = numbers.min(), np.ptp(numbers) + 1
    if not count <= MAX_PERIODS:
        raise InputError(
            f"That makes {counted(int(min(count, 1e18)), 'period')}, and the limit is "
            f"{MAX_PERIODS:,}. Give a longer `every=`."
        )
    each = first + np.arange(int(count))
    if every in _UNITS:
        starts = each.astype(f"M8[{_UNITS[every]}]")
        starts = starts - _TO_THURSDAY if every == "week" else starts
        shown = starts.astype("M8[m]" if every == "hour" else starts.dtype).astype(str).tolist()
    else:
        shown = [_shown(number * float(every), are_dates) for number in each]
    return Periods(shown, (numbers - first).astype(np.int64))


def _usual_period(times: NDArray[np.float64], are_dates: bool) -> str | float:
    if are_dates:
        fine = (u for u in _UNITS if np.ptp(_calendar_numbers(times, u)) < _USUAL_PERIODS)
        return next(fine, "year")
    least = float(np.ptp(times)) / (_USUAL_PERIODS - 1)
    decade = 10.0 ** math.floor(math.log10(least))
    return next(step * decade for step in (1, 2, 5, 10) if step * decade >= least)


def _are_unix_times(times: NDArray[np.float64]) -> bool:
    return bool(_UNIX_TIMES[0] <= times.min() and times.max() < _UNIX_TIMES[1])


def _calendar_numbers(times: NDArray[np.float64], unit: str) -> NDArray[Any]:
    moments = np.floor(times).astype(np.int64).astype("M8[s]") + _TO_THURSDAY * (unit == "week")
    return np.asarray(moments.astype(f"M8[{_UNITS[unit]}]"), np.int64)


def _shown(time: float, is_date: bool) -> Any:
    if is_date:
        return shown_time(time, True)
    return int(time) if time.is_integer() else float(f"{time:.15g}")
