"""Parquet files in and out, with their types."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from geomoe._util.chunks import chunk_slices, large_array, let_go
from geomoe.io.cells import Column, as_column
from geomoe.io.formats.opening import read_as
from geomoe.io.table import Table, check_size

_BUFFER_BYTES = 1 << 20


def read_parquet(path: Path) -> Table:
    with read_as("Parquet", path), path.open("rb") as stream:
        file = pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        check_size(file.metadata.num_rows * file.metadata.num_columns, path)
        columns = _long_numbers(file) or list(map(_cells, file.read().columns))
        indexes = _range_indexes(file)
        table = Table(
            str(path),
            [*columns, *indexes.values()],
            [*file.schema_arrow.names, *indexes],
            categorical=_categorical(file),
        )
    del file
    pa.default_memory_pool().release_unused()  # Nothing else would use what it has freed.
    return table


def _range_indexes(file: Any) -> dict[str, Column]:
    """Returns a named index of evenly spaced integers, which pandas keeps in the metadata alone."""
    indexes = {}
    for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", []):
        if (
            isinstance(index, dict)
            and index["name"]
            and index["name"] not in file.schema_arrow.names
        ):
            bounds = index["start"], index["stop"], index["step"]
            # Another program may have dropped rows and kept the metadata.
            if len(range(*bounds)) == file.metadata.num_rows:
                indexes[str(index["name"])] = np.arange(*bounds)
    return indexes


def _categorical(file: Any) -> frozenset[str]:
    """Return the names of a Parquet file's categorical columns.

    PyArrow reads a dictionary of numbers as plain numbers, so the metadata must be asked.
    """
    schema = file.schema_arrow
    described = (schema.pandas_metadata or {}).get("columns", [])
    names = {str(column["name"]) for column in described if column["pandas_type"] == "categorical"}
    if stored := (file.metadata.metadata or {}).get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
    return frozenset(names | {field.name for field in schema if pa.types.is_dictionary(field.type)})


def _long_numbers(file: Any) -> list[Column]:
    """The columns, a portion at a time, if they are long and hold nothing but numbers."""
    rows, start = file.metadata.num_rows, 0
    first, *others = chunk_slices(rows)
    if not others or not all(map(_is_number, file.schema_arrow.types)):
        return []
    columns: list[Column] = []
    for batch in file.iter_batches(first.stop):
        if any(stored.null_count for stored in batch.columns):
            return []
        parts = list(map(np.from_dlpack, batch.columns))
        columns = columns or [large_array((rows,), part.dtype) for part in parts]
        for column, part in zip(columns, parts, strict=True):
            column[start : start + len(part)] = part
            let_go(column)
        start += len(batch)
    return [column[:start] for column in columns]


def _is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _cells(stored: Any) -> Column:
    kind = stored.type
    if pa.types.is_decimal(kind):  # A float would round long whole numbers.
        texts = stored.cast(pa.string())
        return _cells(texts.cast(pa.float64()) if kind.scale else texts)
    if _is_number(kind) and not stored.null_count:
        # PyArrow's own way would load pandas.
        return np.concatenate([*map(np.from_dlpack, stored.chunks or [stored.combine_chunks()])])
    if pa.types.is_primitive(kind) and not stored.null_count:
        return np.asarray(stored)
    return as_column(map(_value, stored.to_pylist()))


def _value(cell: Any) -> Any:
    """Text that was stored as bytes is still text. Other bytes keep apart as escapes."""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return str(cell) if hasattr(cell, "urn") else cell  # A UUID.


def write_parquet(columns: Mapping[str, Column], path: Path) -> None:
    with path.open("wb") as stream:
        pq.write_table(pa.table({name: _array(cells) for name, cells in columns.items()}), stream)


def _array(cells: Column) -> Any:
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Ids of several types have only text in common.
        return pa.array([None if cell is None else str(cell) for cell in cells.tolist()])
