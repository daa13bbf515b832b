"""Reading a dictionary of data frames or paths."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from geomoe._util.errors import InputError
from geomoe.graph import is_instance
from geomoe.io.cells import normalise_name
from geomoe.io.database.sources.base import Request, Source
from geomoe.io.database.sources.header import with_header
from geomoe.io.reading import is_table, read_table
from geomoe.io.table import Table

_TITLE = "The dictionary"


def is_table_mapping(data: Any) -> bool:
    """Return whether a source is a dictionary that holds a data frame, a table or a path."""
    return isinstance(data, Mapping) and any(
        is_table(value) or isinstance(value, Table) for value in data.values()
    )


def read_mapping(data: Mapping[Any, Any], request: Request) -> Source:
    """Read each value of a dictionary as the table that its key names."""
    values, source = {str(name): value for name, value in data.items()}, Source(_TITLE)
    for name, stored_name in request.choose(values, _TITLE).items():
        table = value = values[stored_name]
        if is_table(value):
            table = read_table(value, request.encoding, [normalise_name(stored_name)])
        elif not isinstance(value, Table):
            raise InputError(
                f"The table {name!r} must be a pandas data frame or a path, not a "
                f"{type(value).__name__}."
            )
        if is_instance(value, "pandas", "DataFrame"):
            table = replace(table, origin=f"The table {name!r}")
        source.tables[name] = with_header(table)
    return source
