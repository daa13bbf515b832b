"""Writing result tables as CSV, TSV or Parquet."""

import csv
import gzip
import sys
from collections.abc import Iterable, Mapping
from itertools import chain, compress
from pathlib import Path
from typing import Any, TextIO

from geomoe._util.errors import InputError
from geomoe._util.files import atomic_path, check_writable, reporting_write_errors
from geomoe.io.cells import Column
from geomoe.io.formats.parquet import write_parquet
from geomoe.io.ids import escape_formula

TABLE_OUTPUTS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
_ROWS_PER_CHUNK = 50_000


def check_destination(
    path: Path | None, inputs: list[Path | None], formats: tuple[str, ...] = TABLE_OUTPUTS
) -> None:
    """Refuse an output file that has none of the `formats`, is an input, or cannot be written.

    Call this before any long work. A `path` of `None` stands for standard output.
    """
    if path is None:
        return
    if not path.name.lower().endswith(formats):
        raise InputError(f"Cannot tell the format of {path}. End it with {', '.join(formats)}.")
    sources = [source.resolve() for source in inputs if isinstance(source, Path)]
    if path.resolve() in sources:
        raise InputError(f"{path} is an input. Write the result to another file.")
    if path.resolve().parent in sources:
        raise InputError(
            f"{path} would become one of the folder's tables. Write the result to another folder."
        )
    check_writable(path)


def write_table(columns: Mapping[str, Column], path: Path | None) -> None:
    """Write columns atomically in the format that the extension names, or as CSV to stdout."""
    if path is None:
        _write_text(columns, sys.stdout, ",")
        return
    name = path.name.lower()
    with reporting_write_errors(path), atomic_path(path) as draft:
        if name.endswith(".parquet"):
            write_parquet(columns, draft)
            return
        opener: Any = gzip.open if name.endswith(".gz") else open
        with opener(draft, "wt", encoding="utf-8", newline="") as stream:
            _write_text(columns, stream, "\t" if name.removesuffix(".gz").endswith(".tsv") else ",")


def _write_text(columns: Mapping[str, Column], stream: TextIO, separator: str) -> None:
    def write_rows(rows: Iterable[Iterable[Any]], text_cells: Iterable[Any]) -> None:
        # The writer quotes a line feed by itself, but not a lone carriage return.
        has_return = any(isinstance(cell, str) and "\r" in cell for cell in text_cells)
        quoting: Any = csv.QUOTE_ALL if has_return else csv.QUOTE_MINIMAL
        writer = csv.writer(stream, delimiter=separator, lineterminator="\n", quoting=quoting)
        writer.writerows(rows)

    write_rows([list(map(escape_formula, columns))], columns)
    may_hold_text = [column.dtype.kind in "OU" for column in columns.values()]
    for start in range(0, len(next(iter(columns.values()))), _ROWS_PER_CHUNK):
        rows = slice(start, start + _ROWS_PER_CHUNK)
        chunks = [_cells_to_write(column[rows]) for column in columns.values()]
        write_rows(zip(*chunks, strict=True), chain(*compress(chunks, may_hold_text)))


def _cells_to_write(column: Column) -> list[Any]:
    # A float32 gets its own shortest digits, not those of the nearest double.
    if column.dtype == "float32" or column.dtype.kind in "Mm":
        return list(column.astype(str))
    if column.dtype.kind not in "OU":
        return list(column.tolist())
    return [escape_formula(cell) if isinstance(cell, str) else cell for cell in column.tolist()]
