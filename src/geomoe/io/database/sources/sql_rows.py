"""Turning the rows of a SQL query into a table."""

import json
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from geomoe.io.arrays import Array, compact, from_arrow
from geomoe.io.cells import as_column
from geomoe.io.table import Table, check_size

_BATCH_ROWS = 10_000
_PLAIN_TYPES = {type(None), str, bool, int, float, date, datetime}


def table_from_cursor(
    fetch: Callable[[int], Sequence[Sequence[Any]]], names: list[str], origin: str
) -> Table:
    """Return all rows as a table. `fetch` is the `fetchmany` method of a cursor."""
    columns: list[list[Any]] = [[] for _ in names]
    while rows := fetch(_BATCH_ROWS):
        for column, cells in zip(columns, zip(*rows, strict=True), strict=True):
            column.extend(cells)
        check_size(len(columns[0]) * len(columns), origin)
    return Table(origin, list(map(_to_array, columns)), names)


def _to_array(cells: list[Any]) -> Array:
    if not set(map(type, cells)) <= _PLAIN_TYPES:
        cells = list(map(_plain_cell, cells))
    types = set(map(type, cells)) - {type(None)}
    if types == {datetime}:
        return pa.array(cells)
    if types == {int, float} and all(abs(cell) < 2**53 for cell in cells if type(cell) is int):
        cells = [cell if cell is None else float(cell) for cell in cells]
    column = as_column(cells)
    if types == {bool} and None not in cells:
        return column.astype(bool)
    array = compact(column)
    is_numeric = isinstance(array, pa.Array) and pa.types.is_primitive(array.type)
    return from_arrow(array) if is_numeric and not array.null_count else array


def _plain_cell(cell: Any) -> Any:
    """Return a driver's value as one of the types that a file can hold."""
    if type(cell) in _PLAIN_TYPES:
        return cell
    if isinstance(cell, Decimal):  # A float would round a long id.
        return int(cell) if cell.is_finite() and cell == cell.to_integral_value() else float(cell)
    if isinstance(cell, bytes | memoryview):
        return bytes(cell).decode(errors="backslashreplace")
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, list):
        return list(map(_plain_cell, cell))
    return json.dumps(cell, default=str) if isinstance(cell, dict) else str(cell)
