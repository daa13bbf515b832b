"""Summaries of the rows that a path leads to, as new columns of the labelled table.

With a time, each labelled row is a query at its own time, and sees only what was visible by then.
A row that is aggregated is in turn described as it stood at its own time, which is earlier still.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from geomoe.data.relational.aggregation import GroupHistory, Statistic, Values
from geomoe.data.relational.history import query_history
from geomoe.data.relational.paths import (
    Path,
    num_aggregations,
    parent_phrase,
    rows_phrase,
    short_paths,
    value_phrase,
)
from geomoe.data.relational.tables import Layout, LinkedTables, Rows, Times
from geomoe.data.relational.values import ColumnValues
from geomoe.io.database import ForeignKey

_MAX_SUMMARIES = 320
_SECONDS_PER_DAY = 86_400
_COUNT, _MEAN = Statistic("count"), Statistic("mean")
_SPREAD = [Statistic(kind) for kind in ("lowest", "highest", "total", "deviation")]
_MEAN_OF_LAST_TEN = Statistic("mean", 10)
_RECENT_MEANS = [Statistic("mean", 1), Statistic("mean", 3), _MEAN_OF_LAST_TEN]
_AGES = [Statistic("age", last) for last in (1, 3, 10, None)]
_LABEL_STATISTICS = [_MEAN, *_RECENT_MEANS, Statistic("mean", 30), Statistic("total")]
_INNER_WINDOW = 10  # With a time, an aggregation within another covers this many latest rows.


class SummaryGroup(BaseModel):
    """Some statistics of some values at the end of one path.

    Attributes:
        path: The steps from the labelled table.
        subject: Whether the `rows` themselves are counted, or their `columns` or their `label` are
            read.
        columns: The positions of those columns among the `ColumnValues` of the last table.
        statistics: What the path's first aggregation computes. A later one takes the mean, or the
            count of rows. There are none if the path leads to a single row.
    """

    path: Path
    subject: Literal["rows", "columns", "label"]
    columns: list[int] = []
    statistics: list[Statistic] = []


class Summary(NamedTuple):
    """One new column. If it aggregates, `counted` names the column that counts its `noun`."""

    name: str
    values: Values
    counted: str | None = None
    noun: str = ""


def choose_summaries(
    layout: Layout,
    columns: Mapping[str, Sequence[ColumnValues]],
    label: ColumnValues | None,
    dated_keys: set[ForeignKey],
) -> list[SummaryGroup]:
    """Return the summaries to compute, from the nearest rows outwards, up to a limit in all.

    Args:
        layout: The tables and their keys.
        columns: The values of each table's feature columns.
        label: The values of the label, if other rows' labels are inputs.
        dated_keys: The keys by which a row sees more rows as time passes.
    """
    groups = [
        group
        for path in short_paths(layout)
        for group in _groups_on(path, layout, columns[path[-1].table], label, dated_keys)
    ]
    # Counts and labels are few and strong, so they come first at each depth.
    groups.sort(key=lambda group: (num_aggregations(group.path), group.subject == "columns"))
    chosen, width = [], 0
    for group in groups:
        count = len(_value_names(group, columns, label)) * max(len(group.statistics), 1)
        if width + count <= _MAX_SUMMARIES:
            chosen.append(group)
            width += count
    return chosen


def _groups_on(
    path: Path,
    layout: Layout,
    columns: Sequence[ColumnValues],
    label: ColumnValues | None,
    dated_keys: set[ForeignKey],
) -> Iterator[SummaryGroup]:
    aggregations = [step for step in path if step.aggregates]
    is_dated = bool(aggregations) and aggregations[0].key in dated_keys
    means, is_nested = [_MEAN, *_RECENT_MEANS] if is_dated else [_MEAN], len(aggregations) > 1
    if is_nested and is_dated:
        means = [Statistic("mean", 3)]
    if path[-1].aggregates:
        counts = means if is_nested else [_COUNT, *_AGES] if is_dated else [_COUNT]
        yield SummaryGroup(path=path, subject="rows", statistics=counts)
        if label and path[-1].table == layout.table:
            statistics = means if is_nested else _LABEL_STATISTICS
            yield SummaryGroup(path=path, subject="label", statistics=statistics)
    for index, column in enumerate(columns):
        statistics = means if aggregations else []
        if column.is_number and len(aggregations) == 1 and not is_dated:
            statistics = [_MEAN, *_SPREAD]
        elif is_dated and not (column.is_number and path[-1].aggregates):
            statistics = means if is_nested else [_MEAN, _MEAN_OF_LAST_TEN]
        if is_dated and not column.is_number and not path[-1].aggregates:
            # Categories and words this far away are many, and mostly tell one period from another.
            if column.components or is_nested:
                continue
            statistics = [_MEAN_OF_LAST_TEN]
        yield SummaryGroup(path=path, subject="columns", columns=[index], statistics=statistics)


def _value_names(
    group: SummaryGroup, columns: Mapping[str, Sequence[ColumnValues]], label: ColumnValues | None
) -> Sequence[str | None]:
    if group.subject == "rows":
        return [None]
    if group.subject == "label":
        assert label is not None
        return label.names
    return [name for index in group.columns for name in columns[group.path[-1].table][index].names]


@dataclass
class Summariser:
    """Computes summaries on some tables.

    Attributes:
        linked: The tables.
        columns: How the feature columns of each table become numbers.
        label: How the label becomes numbers, if other rows' labels are inputs.
        values: Those numbers for each feature column, by table.
        label_values: Those numbers for the label.
    """

    linked: LinkedTables
    columns: Mapping[str, Sequence[ColumnValues]]
    label: ColumnValues | None
    values: Mapping[str, Sequence[Values]]
    label_values: Values | None

    def __post_init__(self) -> None:
        self._histories: dict[tuple[Path, bool], GroupHistory] = {}

    def summaries(self, group: SummaryGroup) -> Iterator[Summary]:
        """Yield a group's columns, each with a value for every row of the labelled table."""
        linked, layout = self.linked, self.linked.layout
        events = linked.events[layout.table]
        times = linked.times.get(layout.table, np.full(linked.size(layout.table), np.inf))
        queries = np.arange(len(events.rows))
        results = self._follow(group, 0, queries, times[events.rows], group.statistics)
        statistics: Sequence[Statistic | None] = [*group.statistics] or [None]
        for statistic, values in zip(statistics, results, strict=True):
            if statistic and statistic.kind == "age" and layout.are_dates:
                values = values / _SECONDS_PER_DAY
            value_names = _value_names(group, self.columns, self.label)
            for value_name, column in zip(value_names, values.T, strict=True):
                yield from self._named(group, statistic, value_name, column)

    def _follow(
        self, group: SummaryGroup, depth: int, rows: Rows, times: Times, statistics: list[Statistic]
    ) -> list[Values]:
        """Return the values that the path leads to from step `depth` on, for some events.

        Args:
            group: The path and its values.
            depth: How many steps have been taken.
            rows: The events of the table that they led to, with -1 for none.
            times: The time at which each of those events is described.
            statistics: What the next aggregation computes, each of which gives one result.
        """
        linked, path = self.linked, group.path
        if depth == len(path):
            table = path[-1].table
            blocks = [self.values[table][index] for index in group.columns]
            values = self.label_values if group.subject == "label" else np.hstack(blocks)
            assert values is not None
            values = values[linked.events[table].rows]
            return [np.vstack([values, np.full(values.shape[1], np.nan)])[rows]]
        step, is_last = path[depth], depth == len(path) - 1
        arrival = linked.events[step.table]
        if not step.aggregates:
            parents = linked.visible_parents(step.key, rows, times)
            return self._follow(group, depth + 1, parents, times, statistics)
        history = self._history(
            path[: depth + 1], rows, times, is_last and group.subject == "label"
        )
        if is_last and group.subject == "rows":
            return [
                (history.count() if kind == "count" else history.age(last))[:, None]
                for kind, last in statistics
            ]
        own_times = linked.described_at(step.key)
        inner = Statistic("mean", _INNER_WINDOW if linked.times else None)
        inner = _COUNT if group.subject == "rows" else inner
        [values] = self._follow(group, depth + 1, np.arange(len(arrival.rows)), own_times, [inner])
        return history.reduce(values, statistics)

    def _history(self, path: Path, rows: Rows, times: Times, is_of_labels: bool) -> GroupHistory:
        """Return the history of a path's last step. A path always has the same rows and times."""
        if (path, is_of_labels) not in self._histories:
            linked, known_from = self.linked, None
            if is_of_labels:
                assert self.label_values is not None
                assert linked.layout.horizon is not None
                known_from = linked.times[linked.layout.table] + linked.layout.horizon
                known_from[np.isnan(self.label_values[:, 0])] = np.inf
            history = query_history(linked, path[-1], rows, times, known_from)
            self._histories[path, is_of_labels] = history
        return self._histories[path, is_of_labels]

    def _named(
        self, group: SummaryGroup, statistic: Statistic | None, value: str | None, column: Values
    ) -> Iterator[Summary]:
        """Yield a column under its name. Of an undirected edge's two ends, yield both extremes."""
        layout, path = self.linked.layout, group.path
        start = next((i for i, step in enumerate(path) if step.aggregates), len(path))
        owners = "".join(f" of {parent_phrase(layout, step)}" for step in reversed(path[:start]))
        name, counted, noun = f"{value}", None, ""
        if statistic:
            noun = rows_phrase(layout, path[start])
            name = self._statistic_phrase(
                statistic, noun, value_phrase(layout, path[start:], value)
            )
            if statistic.last is None and statistic.kind not in ("count", "age"):
                counted = f"number of {noun}{owners}" if group.subject == "columns" else None
        if not layout.is_symmetric(layout.table):
            yield Summary(name + owners, column, counted, noun)
            return
        ends, owners = column.reshape(2, -1), owners.removesuffix(" of the other ends")
        if not start:  # The pair is the same from either end.
            yield Summary(name, ends[0], counted, noun)
            return
        yield Summary(f"{name}{owners}, the smaller of the two ends", np.minimum(*ends))
        yield Summary(f"{name}{owners}, the larger of the two ends", np.fmax(*ends))

    def _statistic_phrase(self, statistic: Statistic, noun: str, value: str) -> str:
        kind, last = statistic
        if kind == "count":
            return value
        if kind == "age":
            which = {None: "the first", 1: "the last", 3: "the 3rd last"}.get(
                last, f"the {last}th last"
            )
            return f"{'days' if self.linked.layout.are_dates else 'time'} since {which} of {noun}"
        if last == 1:
            return f"latest {value}"
        phrase = f"{'deviation of' if kind == 'deviation' else kind} {value}"
        return f"{phrase} (last {last})" if last else phrase
