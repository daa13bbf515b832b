"""Reading dictionaries as rows: JSON, JSON Lines, and the attributes of a graph's nodes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from geomoe._util.errors import InputError
from geomoe.io.arrays import compact
from geomoe.io.cells import as_column
from geomoe.io.formats.opening import TableFile, explain_read_errors, extension, read_whole_text
from geomoe.io.table import Table, check_size


def read_json_table(file: TableFile) -> Table:
    """Read a JSON or JSON Lines file that holds an object or a list for each row."""
    return table_from_json(load_json(file.path, file.encoding), file.path)


def load_json(path: Path, encoding: str | None) -> Any:
    """Return a file's one JSON value, or a list if it has a value on each line."""
    text = read_whole_text(path, encoding).strip()
    with explain_read_errors("JSON", path):
        first_value, end = json.JSONDecoder().raw_decode(text)
    if end == len(text):
        return first_value
    values = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            values += [json.loads(line)] if line.strip() else []
        except ValueError:
            raise InputError(f"{path}: line {number:,} is not JSON: {line[:60]}") from None
    return values


def table_from_json(value: Any, path: Path) -> Table:
    """Return the result of `load_json` as a table. A nested key is named like `start.id`."""
    is_single_row = isinstance(value, dict) and (
        extension(path) != ".json" or not any(isinstance(v, list | dict) for v in value.values())
    )
    rows = [value] if is_single_row else value
    if isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        rows = [dict(enumerate(row, 1)) for row in rows]
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InputError(
            f"{path} must hold a JSON object for each row, as from DataFrame.to_json("
            'orient="records"), or a graph as from networkx.node_link_data.'
        )
    return table_from_records([dict(_flatten(row)) for row in rows], str(path))


def _flatten(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def table_from_records(records: Sequence[Mapping[Any, Any]], origin: str) -> Table:
    """Return a table with a row for each dictionary. A key that a row lacks is a blank cell."""
    keys = list(dict.fromkeys(key for record in records for key in record))
    check_size(len(keys) * len(records), origin)
    arrays = [compact(as_column(record.get(key) for record in records)) for key in keys]
    return Table(origin, arrays, list(map(str, keys)))
