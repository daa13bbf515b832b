"""Any file or data frame as a table."""

import os
from collections.abc import Container
from typing import Any

from geomoe._util.errors import InputError
from geomoe.graph import is_instance
from geomoe.io.cells import as_column
from geomoe.io.formats.graphs import GRAPH_FORMATS
from geomoe.io.formats.opening import existing, extension
from geomoe.io.formats.records import json_table, load_json
from geomoe.io.formats.text import read_text
from geomoe.io.formats.unsupported import refuse_by_extension
from geomoe.io.table import Table

FRAME = "The data frame"

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def is_table(source: object) -> bool:
    return isinstance(source, str | os.PathLike) or is_instance(source, "pandas", "DataFrame")


def read_table(source: Any, encoding: str | None = None, sheets: Container[str] = ()) -> Table:
    """``sheets`` are the names of the sheet to prefer in a workbook."""
    if is_instance(source, "pandas", "DataFrame"):
        return _from_frame(source)
    if not is_table(source):
        raise InputError(f"Expected a file or a data frame, not a {type(source).__name__}.")
    path = existing(source)
    kind = extension(path)
    refuse_by_extension(path)
    if kind in GRAPH_FORMATS:
        raise InputError(f"{path} is {GRAPH_FORMATS[kind]}, not a table. Save its rows as CSV.")
    if kind in (".json", ".jsonl", ".ndjson"):
        return json_table(load_json(path, encoding), path)
    # These two load large libraries.
    if kind in (".parquet", ".pq"):
        from geomoe.io.formats.parquet import read_parquet

        return read_parquet(path)
    if kind in _WORKBOOKS:
        from geomoe.io.formats.workbook import read_sheet

        return read_sheet(path, sheets)
    return read_text(path, encoding)


def _from_frame(frame: Any) -> Table:
    if levels := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(levels)
    columns = [
        series.to_numpy()
        if series.dtype.kind in "biuf" and not series.hasnans
        else as_column(series.astype(object).to_numpy(object, na_value=None))
        for _, series in frame.items()
    ]
    # Arrow calls its type for categories a dictionary.
    types = {str(name): dtype.name for name, dtype in frame.dtypes.items()}
    categorical = (name for name in types if types[name].startswith(("category", "dictionary<")))
    names = [str(name) for name in frame.columns]
    return Table(FRAME, columns, names, categorical=frozenset(categorical))
