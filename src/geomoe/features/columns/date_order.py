"""Deciding whether a column's dates put the day or the month first, in training and prediction."""

from typing import get_args

import numpy as np
from pydantic import BaseModel

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.io.arrays import blank
from geomoe.io.dates import DateReadings, Dates, Order, calendar_fields, has_date

EXAMPLE_DATE = "2024-12-31"

_DECISIVE_VOTE_SHARE = 0.95  # A few mistyped dates should not put the order of the others in doubt.
_MAX_AMBIGUOUS_SHARE = 0.1
_MIN_DATES_FOR_A_PATTERN = 3


class DateOrder(BaseModel):
    """How training read dates such as 01/03/2024, so that prediction gives them the same meaning.

    Attributes:
        order: The order of day and month in training, if any cell depended on it.
        usual_day: The day of the month on which all of training's dates fell, if they did.
        years_assumed_monthly: The number of calendar years that training's dates fell in, if
            their order was only assumed, because it makes them monthly. Otherwise 0.
        ignores_order: Whether nothing showed the order. Then 03/07 and 07/03 both become 3 July,
            which keeps the year and the pair of numbers, as those are certain.
    """

    order: Order | None
    usual_day: int | None = None
    years_assumed_monthly: int = 0
    ignores_order: bool = False

    @property
    def description(self) -> str:
        """How the dates are read, for the user."""
        if self.ignores_order:
            return "dates whose day and month cannot be told apart, and so count in either order"
        if self.years_assumed_monthly:
            return f"monthly dates, on day {self.usual_day} of each month"
        return f"dates, {self.order}" if self.order else "dates"

    @staticmethod
    def infer(readings: DateReadings, subject: str) -> "DateOrder":
        """Infer the order from training's cells. `subject` names their column in an error."""
        _refuse_ambiguous_year(readings, subject)
        order = _voted_order(readings)
        if order or not readings.ambiguous_cells:
            return DateOrder(order=order, usual_day=_common_day(readings.dates(order)))
        if len(monthly_orders := _monthly_orders(readings)) == 1:
            [(order, day)] = monthly_orders.items()
            num_years = calendar_fields(readings.dates(order)).year.nunique()
            return DateOrder(order=order, usual_day=day, years_assumed_monthly=num_years)
        max_ambiguous = _MAX_AMBIGUOUS_SHARE * int(np.count_nonzero(~blank(readings.cells)))
        return DateOrder(order=None, ignores_order=len(readings.ambiguous_cells) > max_ambiguous)

    def resolve(self, readings: DateReadings, subject: str) -> Dates:
        """Return each cell's date. A cell that is blank, unreadable or ambiguous has none."""
        if self.order is None:
            _refuse_ambiguous_year(readings, subject)
        if self.ignores_order:
            return _with_smaller_number_as_day(readings.dates_in_either_order())
        order = self._choose_order(readings)
        dates = readings.dates(order)
        if self.years_assumed_monthly and _voted_order(readings) != self.order:
            self._refuse_daily_dates(dates, readings, subject)
        if self.order and order not in (None, self.order):
            log.info("%s is read %s, though training's was %s.", subject, order, self.order)
        return dates

    def _choose_order(self, readings: DateReadings) -> Order | None:
        """Choose whether to read new dates day first or month first.

        An order that the dates themselves show overrides the order used in training.
        """
        if readings.votes:
            return _voted_order(readings)
        fitting = [o for o, day in _monthly_orders(readings).items() if day == self.usual_day]
        has_pattern = len(set(readings.ambiguous_cells)) >= _MIN_DATES_FOR_A_PATTERN
        is_decided = len(fitting) == 1 and (self.order is None or has_pattern)
        return fitting[0] if is_decided else self.order

    def _refuse_daily_dates(self, dates: Dates, readings: DateReadings, subject: str) -> None:
        """Refuse new dates that contradict the assumption that training's dates were monthly.

        Cells from 01/01 to 01/12 could be the first of each month, or 1 to 12 January.
        """
        fields = calendar_fields(dates)
        is_doubtful = has_date(dates) & (fields.day != self.usual_day)
        if self.years_assumed_monthly > 1:
            # The first days of one month, year after year, are unlikely unless these dates say so.
            is_doubtful &= fields.month == self.usual_day
        if 2 * is_doubtful.sum() > has_date(dates).sum():
            raise InputError(
                f"{subject} holds {examples(dict.fromkeys(readings.texts(is_doubtful)), 3)}. In "
                "training, day and month could not be told apart, and the dates were taken as day "
                f"{self.usual_day} of each month, which these put in doubt. Write the training "
                f"dates like {EXAMPLE_DATE}, and train again."
            )


def _refuse_ambiguous_year(readings: DateReadings, subject: str) -> None:
    if readings.year_may_be_first:
        shown = examples(dict.fromkeys(readings.texts(~blank(readings.cells))), 3)
        raise InputError(
            f"{subject} holds dates such as {shown}, whose year could come first or last. Write "
            f"them like {EXAMPLE_DATE}, or train with the column in `ignore=`."
        )


def _voted_order(readings: DateReadings) -> Order | None:
    """Return the order that nearly all cells such as 25/12/2024 agree on, if there is one."""
    needed = _DECISIVE_VOTE_SHARE * sum(readings.votes.values())
    return next((order for order, votes in readings.votes.items() if votes >= needed), None)


def _common_day(dates: Dates) -> int | None:
    """Return the day of the month on which all the dates fall, if there is one."""
    days = calendar_fields(dates).day.dropna().unique()
    return int(days[0]) if len(days) == 1 else None


def _monthly_orders(readings: DateReadings) -> dict[Order, int]:
    """Return the orders in which all dates fall on one day of the month, each with that day."""
    days = {order: _common_day(readings.dates(order)) for order in get_args(Order)}
    return {order: day for order, day in days.items() if day and not readings.votes}


def _with_smaller_number_as_day(dates: Dates) -> Dates:
    """Swap day and month, in place, wherever the day is the larger and could be a month."""
    fields = calendar_fields(dates)
    rows = (fields.month < fields.day) & (fields.day <= 12)
    clock, shift = dates["clock"][rows], np.asarray(fields.day - fields.month)[rows].astype(int)
    month = clock.astype("M8[M]")
    dates["clock"][rows] = month + shift.astype("m8[M]") + (clock - month) - shift.astype("m8[D]")
    return dates
