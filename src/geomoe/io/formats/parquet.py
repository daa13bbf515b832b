"""Reading and writing Parquet files, whose columns keep their types."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from geomoe._util.chunks import chunk_slices
from geomoe.io.arrays import TEXT, Array, compact, from_arrow, with_null_blanks
from geomoe.io.cells import Column, as_column
from geomoe.io.column_builder import ColumnBuilder
from geomoe.io.formats.opening import TableFile, explain_read_errors
from geomoe.io.table import Table, check_size

_BUFFER_BYTES = 1 << 20


def read_parquet(file: TableFile) -> Table:
    """Read a Parquet file. A named pandas index becomes a column."""
    import pyarrow.parquet as pq  # It also loads the clients of cloud file systems.

    with explain_read_errors("Parquet", file.path), file.path.open("rb") as stream:
        reader = pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        check_size(reader.metadata.num_rows * reader.metadata.num_columns, file.path)
        arrays = _read_columns(reader)
        indexes = _range_indexes(reader)
        table = Table(
            str(file.path),
            [*arrays, *indexes.values()],
            [*reader.schema_arrow.names, *indexes],
            categorical=_categorical_names(reader),
        )
    del reader
    pa.default_memory_pool().release_unused()  # NumPy and PyTorch cannot reuse Arrow's pool.
    return table


def _range_indexes(reader: Any) -> dict[str, Column]:
    """Return each named index of evenly spaced integers, which pandas keeps only as metadata."""
    schema, indexes = reader.schema_arrow, {}
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] and index["name"] not in schema.names:
            bounds = index["start"], index["stop"], index["step"]
            # Another program may have dropped rows and kept the metadata.
            if len(range(*bounds)) == reader.metadata.num_rows:
                indexes[str(index["name"])] = np.arange(*bounds)
    return indexes


def _categorical_names(reader: Any) -> frozenset[str]:
    """Return the names of the categorical columns.

    PyArrow reads a dictionary of numbers as plain numbers, so the metadata must be consulted.
    """
    schema = reader.schema_arrow
    columns = (schema.pandas_metadata or {}).get("columns", [])
    names = {str(column["name"]) for column in columns if column["pandas_type"] == "categorical"}
    if stored := (reader.metadata.metadata or {}).get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
    return frozenset(names | {field.name for field in schema if pa.types.is_dictionary(field.type)})


def _read_columns(reader: Any) -> list[Array]:
    """Read all columns. In a long file, those of numbers or text go to disk a chunk at a time."""
    first_chunk, *other_chunks = chunk_slices(reader.metadata.num_rows)
    if not other_chunks:
        return list(map(_to_array, reader.read().columns))
    columns: list[Any] = [
        _builder_for(arrow_type) or [] for arrow_type in reader.schema_arrow.types
    ]
    for batch in reader.iter_batches(first_chunk.stop):
        for column, cells in zip(columns, batch.columns, strict=True):
            if isinstance(column, ColumnBuilder) and not _is_number(cells.type):
                cells = with_null_blanks(cells.cast(TEXT))
            column.append(cells)
    return [
        _to_array(pa.chunked_array(column)) if isinstance(column, list) else _finish(column)
        for column in columns
    ]


def _builder_for(arrow_type: Any) -> ColumnBuilder | None:
    if _is_text(arrow_type):
        return ColumnBuilder(TEXT)
    is_plain = _is_number(arrow_type) and arrow_type != pa.float16()
    return ColumnBuilder(arrow_type) if is_plain else None


def _finish(builder: ColumnBuilder) -> Array:
    column = builder.result()
    has_null_numbers = isinstance(column, pa.Array) and column.type != TEXT
    return with_null_blanks(column) if has_null_numbers else column


def _is_text(arrow_type: Any) -> bool:
    value_type = arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type
    return value_type in (pa.string(), TEXT)


def _is_number(arrow_type: Any) -> bool:
    return bool(pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type))


def _to_array(chunked: Any) -> Array:
    """Convert a column of a `pyarrow.Table` to the way in which a `Table` stores it."""
    arrow_type = chunked.type
    if pa.types.is_decimal(arrow_type):  # A float would round long whole numbers.
        texts = chunked.cast(TEXT)
        return _to_array(texts.cast(pa.float64()) if arrow_type.scale else texts)
    if _is_number(arrow_type) and not chunked.null_count:
        return np.concatenate([*map(from_arrow, chunked.chunks or [chunked.combine_chunks()])])
    if pa.types.is_primitive(arrow_type) and not chunked.null_count:
        return np.asarray(chunked)
    if _is_text(arrow_type):
        return with_null_blanks(chunked.cast(TEXT).combine_chunks())
    if (_is_number(arrow_type) and arrow_type != pa.float16()) or pa.types.is_timestamp(arrow_type):
        return with_null_blanks(chunked.combine_chunks())
    return compact(as_column(map(_decode, chunked.to_pylist())))


def _decode(cell: Any) -> Any:
    """Return bytes and UUIDs as text. Bytes that are not UTF-8 stay distinct, as escapes."""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return str(cell) if hasattr(cell, "urn") else cell


def write_parquet(columns: Mapping[str, Column], path: Path) -> None:
    """Write columns as a Parquet file. A column of mixed types is written as text."""
    import pyarrow.parquet as pq

    arrays = {name: _infer_arrow_array(cells) for name, cells in columns.items()}
    with path.open("wb") as stream:
        pq.write_table(pa.table(arrays), stream)


def _infer_arrow_array(cells: Column) -> Array:
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if cell is None else str(cell) for cell in cells.tolist()])
