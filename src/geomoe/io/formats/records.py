"""Dictionaries as rows: JSON, JSON Lines, and the attributes of a graph's nodes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from geomoe._util.errors import InputError
from geomoe.io.cells import as_column
from geomoe.io.formats.opening import extension, read_as, read_whole_text
from geomoe.io.table import Table, check_size


def load_json(path: Path, encoding: str | None) -> Any:
    """The file's one value, or a list if it has a value on each line."""
    text = read_whole_text(path, encoding).strip()
    with read_as("JSON", path):
        first, end = json.JSONDecoder().raw_decode(text)
    if end == len(text):
        return first
    values = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            values += [json.loads(line)] if line.strip() else []
        except ValueError:
            raise InputError(f"{path}: line {number:,} is not JSON: {line[:60]}") from None
    return values


def json_table(value: Any, path: Path) -> Table:
    is_row = isinstance(value, dict) and (
        extension(path) != ".json" or not any(isinstance(v, list | dict) for v in value.values())
    )
    rows = [value] if is_row else value
    if isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        rows = [dict(enumerate(row, 1)) for row in rows]
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InputError(
            f"{path} must hold a JSON object for each row, as from DataFrame.to_json("
            'orient="records"), or a graph as from networkx.node_link_data.'
        )
    return from_records([dict(_flat(row)) for row in rows], str(path))


def _flat(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def from_records(records: Sequence[Mapping[Any, Any]], origin: str) -> Table:
    keys = list(dict.fromkeys(key for record in records for key in record))
    check_size(len(keys) * len(records), origin)
    columns = [as_column(record.get(key) for record in records) for key in keys]
    return Table(origin, columns, list(map(str, keys)))
