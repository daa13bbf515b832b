"""Whether a column's dates put the day or the month first, in training and at prediction."""

from datetime import datetime
from typing import get_args

from pydantic import BaseModel

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.io.dates import DateReadings, Moments, Order

EXAMPLE = "2024-12-31"

_DECISIVE_VOTES = 0.95  # A few mistyped dates should not put the order of the others in doubt.
_MANY_UNCLEAR = 0.1
_FEWEST_FOR_A_PATTERN = 3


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
        if self.ignores_order:
            return "dates whose day and month cannot be told apart, and so count in either order"
        if self.years_assumed_monthly:
            return f"monthly dates, on day {self.usual_day} of each month"
        return f"dates, {self.order}" if self.order else "dates"

    @staticmethod
    def infer(readings: DateReadings, place: str) -> "DateOrder":
        """Infer the order from training's cells. ``place`` names their column in an error."""
        _check_year(readings, place)
        order = _settled_order(readings)
        if order or not readings.unclear:
            return DateOrder(order=order, usual_day=_usual_day(readings.under(order)))
        if len(monthly := _monthly_orders(readings)) == 1:
            [(order, day)] = monthly.items()
            years = {moment.year for moment in readings.under(order) if moment}
            return DateOrder(order=order, usual_day=day, years_assumed_monthly=len(years))
        filled = sum(cell is not None for cell in readings.cells)
        return DateOrder(order=None, ignores_order=len(readings.unclear) > _MANY_UNCLEAR * filled)

    def read(self, readings: DateReadings, place: str) -> Moments:
        """Return each cell's date, or ``None`` if it is blank, unreadable or unclear."""
        if self.order is None:
            _check_year(readings, place)
        if self.ignores_order:
            pairs = zip(readings.day_first, readings.month_first, strict=True)
            return [_with_smaller_day(first or second) for first, second in pairs]
        order = self._order_of(readings)
        moments = readings.under(order)
        if self.years_assumed_monthly and _settled_order(readings) != self.order:
            self._check_monthly(moments, readings, place)
        if self.order and order not in (None, self.order):
            log.info("%s is read %s, though training's was %s.", place, order, self.order)
        return moments

    def _order_of(self, readings: DateReadings) -> Order | None:
        """Choose whether to read new dates day first or month first.

        An order that the dates themselves show overrides the order used in training.
        """
        if readings.votes:
            return _settled_order(readings)
        fitting = [o for o, day in _monthly_orders(readings).items() if day == self.usual_day]
        is_pattern = self.order is None or len(set(readings.unclear)) >= _FEWEST_FOR_A_PATTERN
        return fitting[0] if len(fitting) == 1 and is_pattern else self.order

    def _check_monthly(self, moments: Moments, readings: DateReadings, place: str) -> None:
        """Refuse new dates which suggest that training's were daily, like 1 to 12 January."""
        dates = [(m, cell) for m, cell in zip(moments, readings.cells, strict=True) if m]
        # The first days of one month, year after year, are unlikely unless these dates say so.
        doubtful = [
            cell
            for moment, cell in dates
            if moment.day != self.usual_day
            and (self.years_assumed_monthly == 1 or moment.month == self.usual_day)
        ]
        if 2 * len(doubtful) > len(dates):
            raise InputError(
                f"{place} holds {examples(dict.fromkeys(doubtful), 3)}. In training, day and month "
                f"could not be told apart, and the dates were taken as day {self.usual_day} of "
                "each month, which these put in doubt. Write the training dates like "
                f"{EXAMPLE}, and train again."
            )


def _check_year(readings: DateReadings, place: str) -> None:
    if readings.may_start_with_the_year:
        shown = examples(dict.fromkeys(cell for cell in readings.cells if cell is not None), 3)
        raise InputError(
            f"{place} holds dates such as {shown}, whose year could come first or last. Write "
            f"them like {EXAMPLE}, or train with the column in `ignore=`."
        )


def _settled_order(readings: DateReadings) -> Order | None:
    needed = _DECISIVE_VOTES * sum(readings.votes.values())
    return next((order for order, votes in readings.votes.items() if votes >= needed), None)


def _usual_day(moments: Moments) -> int | None:
    days = {moment.day for moment in moments if moment}
    return days.pop() if len(days) == 1 else None


def _monthly_orders(readings: DateReadings) -> dict[Order, int]:
    """The orders in which all dates fall on one day of the month, each with that day."""
    days = {order: _usual_day(readings.under(order)) for order in get_args(Order)}
    return {order: day for order, day in days.items() if day and not readings.votes}


def _with_smaller_day(moment: datetime | None) -> datetime | None:
    if moment is None or not moment.month < moment.day <= 12:
        return moment
    return moment.replace(month=moment.day, day=moment.month)
