"""Aggregates groups of rows as they stood at given times, from running totals within each group."""

from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geomoe.data.relational.tables import Rows, Times

Values = NDArray[np.float64]  # It has a row for each event or query, and NaN for a blank.


class Statistic(NamedTuple):
    """A way to reduce a group of rows. With `last`, it covers only that many of the latest.

    `count` and `age` are about the rows themselves. `age` is the time since the earliest of them.
    """

    kind: Literal["count", "age", "mean", "total", "lowest", "highest", "deviation"]
    last: int | None = None


class GroupHistory:
    """Answers queries about the events of a group that were visible at some time.

    Every running total restarts with its group. So no answer depends, even by rounding, on a later
    event or on another group.

    Args:
        groups: Each event's group, or -1 for none.
        visible_from: The time from which each event counts.
        tie_order: What orders the events of one group and time.
        query_groups: The group that each query asks about, or -1 for none.
        query_times: The time of each query.
    """

    def __init__(
        self,
        groups: Rows,
        visible_from: Times,
        tie_order: Rows,
        query_groups: Rows,
        query_times: Times,
    ) -> None:
        events = np.flatnonzero(groups >= 0)
        self.order = events[np.lexsort((tie_order[events], visible_from[events], groups[events]))]
        self.groups, self.times = groups[self.order], visible_from[self.order]
        self.query_times = query_times
        # One integer for each group and time lets one binary search serve all the queries.
        distinct = np.unique(self.times)
        stride = len(distinct) + 1
        self._keys = self.groups * stride + distinct.searchsorted(self.times)
        self.starts = self._keys.searchsorted(query_groups * stride)
        visible = distinct.searchsorted(query_times, side="right")
        self.stops = self._keys.searchsorted(query_groups * stride + visible)

    def count(self) -> Values:
        """Return how many events each query sees."""
        return (self.stops - self.starts).astype(np.float64)

    def age(self, last: int | None) -> Values:
        """Return the time since the earliest of the `last` latest events."""
        first_times = np.append(self.times, np.nan)[self.window_starts(last)]
        with np.errstate(invalid="ignore"):
            return np.where(self.stops > self.starts, self.query_times - first_times, np.nan)

    def latest(self, count: int) -> tuple[Rows, Rows]:
        """Return pairs of a query and an event, for the `count` latest events that each sees."""
        positions = self.stops[:, None] - 1 - np.arange(count)
        is_seen = positions >= self.starts[:, None]
        return np.nonzero(is_seen)[0], self.order[positions[is_seen]]

    def window_starts(self, last: int | None) -> Rows:
        """Return where the `last` latest events begin. Events at the same time stay together."""
        if last is None or not len(self.order):
            return self.starts
        firsts = np.maximum(self.stops - last, self.starts).clip(max=len(self.order) - 1)
        return np.where(self.stops > self.starts, self._first_of_its_time[firsts], self.starts)

    @cached_property
    def _first_of_its_time(self) -> Rows:
        return self._keys.searchsorted(self._keys)

    def reduce(self, values: Values, statistics: list[Statistic]) -> list[Values]:
        """Return each statistic of each column of the events' `values`, ignoring blanks."""
        totals = _RunningTotals(self, values[self.order])
        with np.errstate(over="ignore", invalid="ignore"):  # What overflows becomes a blank later.
            return [totals.statistic(statistic) for statistic in statistics]


class _RunningTotals:
    def __init__(self, history: GroupHistory, values: Values) -> None:
        self.history, self.values, self.is_filled = history, values, ~np.isnan(values)

    def statistic(self, statistic: Statistic) -> Values:
        kind, last = statistic
        counts = self._window(self._counts, last)
        counts = np.where(counts > 0, counts, np.nan)
        if kind == "mean":
            return self._window(self._sums, last) / counts
        if kind == "total":
            return self._window(self._sums, last)
        if kind == "deviation":
            # Large values such as Unix times would cancel, so each group's first is subtracted.
            shifted = np.nan_to_num(
                self.values - self._by_group(self.values).transform("first").to_numpy()
            )
            mean, square = (
                self._window(self._cumsum(v), last) / counts for v in (shifted, shifted**2)
            )
            return np.sqrt(np.maximum(square - mean**2, 0))
        sign = 1 if kind == "highest" else -1
        extremes = self._by_group(np.where(self.is_filled, sign * self.values, -np.inf)).cummax()
        return np.where(
            counts > 0, sign * self._before(extremes.to_numpy(), self.history.stops), np.nan
        )

    @cached_property
    def _counts(self) -> Values:
        return self._cumsum(self.is_filled.astype(np.float64))

    @cached_property
    def _sums(self) -> Values:
        return self._cumsum(np.where(self.is_filled, self.values, 0))

    def _by_group(self, values: Values) -> Any:
        return pd.DataFrame(values).groupby(self.history.groups, sort=False)

    def _cumsum(self, values: Values) -> Values:
        return np.asarray(self._by_group(values).cumsum())

    def _before(self, running: Values, positions: Rows) -> Values:
        """Return each query's running value just before a position, or 0 at its group's start."""
        rows = np.where(positions > self.history.starts, positions - 1, len(running))
        return np.vstack([running, np.zeros(running.shape[1])])[rows]

    def _window(self, running: Values, last: int | None) -> Values:
        starts = self.history.window_starts(last)
        return self._before(running, self.history.stops) - self._before(running, starts)
