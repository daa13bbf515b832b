"""Result tables out, as CSV, TSV or Parquet."""

import csv
import gzip
import sys
from collections.abc import Iterable, Mapping
from itertools import compress
from pathlib import Path
from typing import Any, TextIO

from geomoe._util.errors import InputError
from geomoe._util.files import check_writable, replacing, writing_to
from geomoe.io.cells import Column
from geomoe.io.ids import inert

TABLE_OUTPUTS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
_ROWS_AT_ONCE = 50_000


def check_destination(
    path: Path | None, inputs: list[Path | None], formats: tuple[str, ...] = TABLE_OUTPUTS
) -> None:
    """Refuses, before any long work, a file that could not or should not be written."""
    if path is None:
        return
    if not path.name.lower().endswith(formats):
        raise InputError(f"Cannot tell the format of {path}. End it with {', '.join(formats)}.")
    if any(read is not None and read.resolve() == path.resolve() for read in inputs):
        raise InputError(f"{path} is an input. Write the result to another file.")
    check_writable(path)


def write_table(columns: Mapping[str, Column], path: Path | None) -> None:
    """Writes in the format that the extension names, or CSV to standard output."""
    if path is None:
        _write_text(columns, sys.stdout, ",")
        return
    name = path.name.lower()
    with writing_to(path), replacing(path) as draft:
        if name.endswith(".parquet"):
            from geomoe.io.formats.parquet import write_parquet

            write_parquet(columns, draft)
            return
        opener: Any = gzip.open if name.endswith(".gz") else open
        with opener(draft, "wt", encoding="utf-8", newline="") as stream:
            _write_text(columns, stream, "\t" if name.removesuffix(".gz").endswith(".tsv") else ",")


def _inert(cell: Any) -> Any:
    return inert(cell) if isinstance(cell, str) else cell


def _cells(column: Column) -> list[Any]:
    # A float32 gets its own shortest digits, not those of the nearest double.
    if column.dtype == "float32" or column.dtype.kind in "Mm":
        return list(column.astype(str))
    return (
        list(map(_inert, column.tolist())) if column.dtype.kind in "OU" else list(column.tolist())
    )


def _write_text(columns: Mapping[str, Column], stream: TextIO, separator: str) -> None:
    def write(chunks: list[list[Any]], texts: Iterable[list[Any]]) -> None:
        # The writer quotes a line feed by itself, but not a lone carriage return.
        has_return = any(isinstance(cell, str) and "\r" in cell for own in texts for cell in own)
        quoting: Any = csv.QUOTE_ALL if has_return else csv.QUOTE_MINIMAL
        writer = csv.writer(stream, delimiter=separator, lineterminator="\n", quoting=quoting)
        writer.writerows(zip(*chunks, strict=True))

    write(header := [[inert(name)] for name in columns], header)
    are_text = [column.dtype.kind in "OU" for column in columns.values()]
    for start in range(0, len(next(iter(columns.values()))), _ROWS_AT_ONCE):
        chunks = [_cells(column[start : start + _ROWS_AT_ONCE]) for column in columns.values()]
        write(chunks, compress(chunks, are_text))
