"""Gives the rows of linked tables their times, and notices dates that the user did not name."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from geomoe._util.console import log, quietly
from geomoe._util.errors import InputError, counted, examples
from geomoe.data.dataset import Dataset
from geomoe.data.relational.arguments import Tables, split_name
from geomoe.data.relational.paths import short_paths
from geomoe.data.relational.tables import Layout, LinkedTables, Times
from geomoe.features.columns import plan_columns
from geomoe.features.columns.dates import DateColumn
from geomoe.features.columns.number import NumberColumn
from geomoe.io.arrays import blank
from geomoe.io.cells import as_text_list, is_number, normalise_name
from geomoe.io.table import Table
from geomoe.io.times import read_times

_TIME_NAMES = ("time", "timestamp", "date", "datetime", "year")
_UNIX_TIME_NAME = re.compile(r"(?i:(^|[\W_])(at|ts|time|timestamp|date)$)|[a-z](At|Time|Date)$")
_UNIX_TIMES = (3e8, 5e12)  # From 1979 in seconds, to 2128 in milliseconds.
_BIRTH_NAME = re.compile(r"birth|born|^dob$")
_ROWS_SAMPLED = 1000


def time_columns(tables: Tables, time: Any) -> dict[str, str]:
    """Return the time column of each table that `time=` dates. A bare name applies to every one."""
    columns = {}
    # A name with its table comes last, so that it overrules a bare one.
    names = sorted(
        (split_name(name, tables) for name in as_text_list(time)), key=lambda n: bool(n[0])
    )
    for owner, column in names:
        owners = [owner] if owner else [name for name in tables if tables[name].has(column)]
        if not owners:
            raise InputError(f"No table has a column {column!r}, which `time=` names.")
        for name in owners:
            columns[name] = (tables[name].names or [])[tables[name].find(column)]
    return columns


def with_times(linked: LinkedTables) -> LinkedTables:
    """Return the tables with the times in the layout's `time_columns`.

    In training, this records in the layout whether those are dates. In prediction it checks that.
    """
    layout, times, are_dates = linked.layout, {}, {}
    for name in layout.time_columns:
        times[name], is_date = table_times(layout, name, linked.tables[name])
        if is_date is not None:
            are_dates[name] = is_date
    if len(kinds := set(are_dates.values())) > 1:
        dated, numeric = (
            examples(t for t in are_dates if are_dates[t] == k) for k in (True, False)
        )
        raise InputError(f"The times are dates in {dated}, and numbers in {numeric}.")
    if layout.are_dates is None:
        layout.are_dates = any(kinds)
    return with_inherited_times(replace(linked, times=times))


def table_times(layout: Layout, name: str, table: Table) -> tuple[Times, bool | None]:
    """Return the times of a dated table's rows, and whether they are dates, if any row has one.

    A row without a time gets infinity, so that no prediction sees it.
    """
    if not table.has(column := layout.time_columns[name]):
        raise InputError(f"The table {name} has no column {column!r}, which dates its rows.")
    cells, times = table.select([table.find(column)]), np.full(len(table), np.inf)
    is_dated = ~blank(cells.arrays[0]) | (name == layout.table)  # A labelled row needs a time.
    if count := int((~is_dated).sum()):
        rows = counted(count, "row")
        log.warning("No prediction sees the %s of %s with no %r.", rows, name, column)
    if not is_dated.any():
        return times, None
    subject = f"{table.origin}: the column {column!r} for `time=`"
    times[is_dated], are_dates = read_times(cells.rows(is_dated), subject, "row")
    if layout.are_dates not in (None, are_dates):
        now, before = ("dates", "numbers") if are_dates else ("numbers", "dates")
        raise InputError(f"The times are {now}, and in training they were {before}.")
    return times, are_dates


def with_inherited_times(linked: LinkedTables) -> LinkedTables:
    """Return the tables with times for the labelled rows, if only other tables have their own."""
    times, table = linked.times, linked.layout.table
    if times and table not in times:
        return replace(linked, times=times | {table: _inherited_times(linked)})
    return linked


def _inherited_times(linked: LinkedTables) -> Times:
    """Return the time of each undated labelled row: that of the latest row that it refers to."""
    table = linked.layout.table
    visible_from = linked.events[table].visible_from[: linked.size(table)]
    if np.isneginf(visible_from).all():
        raise InputError(
            f"`time=` must say when each labelled row is predicted, but the table {table} has no "
            "such column, and refers to no table that has."
        )
    if len(rows := np.flatnonzero(np.isinf(visible_from))):
        raise InputError(
            f"The rows of {table} take their time from the rows that they refer to, and "
            f"{counted(len(rows), 'row')} cannot, such as row {rows[0] + 1:,}."
        )
    return np.nextafter(visible_from, -np.inf)


def report_times(linked: LinkedTables) -> None:
    """Say which tables are dated, and warn if labelled rows cannot see what they refer to."""
    layout = linked.layout
    columns = (f"{table}.{column}" for table, column in layout.time_columns.items())
    log.info("Rows are dated by %s.", examples(columns, 20))
    for key in layout.keys_of(layout.table) if layout.table in layout.time_columns else []:
        parents, times = linked.references[key], linked.times[layout.table]
        visible = linked.visible_parents(key, np.arange(len(parents)), times)
        if count := int((visible != parents).sum()):
            log.warning(
                "In %s of %s, %r refers to a row that is not dated strictly earlier, and that is "
                "therefore hidden. If they belong together, as an item does to its order, let only "
                "%s have the time.",
                counted(count, "row"),
                layout.table,
                key.column,
                key.target,
            )


def unused_date_column(dataset: Dataset, excluded: Collection[int | None]) -> str | None:
    """Return a column whose dates show that a labelled row may see its future, if there is one.

    `excluded` holds the positions of the labelled table's label and split.
    """
    linked = dataset.linked
    if linked is None:
        table = dataset.nodes.table
        return next(_date_columns(table, excluded), None) if table else None
    layout, tables = linked.layout, linked.tables
    if layout.is_for_links:
        return None
    if layout.time_columns:  # A static table that has many rows for each key may be a log.
        steps = [step for path in short_paths(layout) for step in path if step.aggregates]
        static = (
            step.table
            for step in steps
            if np.isneginf(linked.events[step.table].visible_to_parent_from[step.key.column]).all()
            and np.isneginf(linked.events[step.table].visible_from).all()
        )
        found = (f"{t}.{c}" for t in dict.fromkeys(static) for c in _date_columns(tables[t], ()))
        return next(found, None)
    of_parents = (
        f"{key.target}.{column}"
        for key in layout.keys_of(layout.table)
        for column in _date_columns(tables[key.target], ())
        # The date of an item's order is the item's, but a customer's sign-up is not an order's.
        if normalise_name(column).removeprefix(normalise_name(key.target).rstrip("s"))
        in _TIME_NAMES
    )
    return next(_date_columns(tables[layout.table], excluded), None) or next(of_parents, None)


def _date_columns(table: Table, excluded: Collection[int | None]) -> Iterator[str]:
    """Yield the columns that could date a table's rows, even if the user ignores them."""
    sample = table.rows(slice(_ROWS_SAMPLED))
    for index, name in enumerate(table.names or []):
        if index in excluded or _BIRTH_NAME.search(normalise_name(name)):
            continue
        first = sample.column(index, np.flatnonzero(~blank(sample.arrays[index]))[:1])
        is_named = normalise_name(name) in _TIME_NAMES or _UNIX_TIME_NAME.search(name)
        if not len(first) or (is_number(str(first[0])) and not is_named):
            continue  # This is quick, and a table may have thousands of columns of numbers.
        try:
            with quietly():
                encodings, _ = plan_columns(sample.select([index]), ())
        except InputError:  # The user has ignored a column that cannot be read.
            continue
        for encoding in encodings:
            if isinstance(encoding, DateColumn) or (is_named and _are_times(encoding, sample)):
                yield name


def _are_times(encoding: Any, table: Table) -> bool:
    if not isinstance(encoding, NumberColumn):
        return False
    low, high = _UNIX_TIMES
    is_unix = low < np.nanmedian(encoding.read(table)) < high
    return bool(is_unix or normalise_name(encoding.name) in _TIME_NAMES)
