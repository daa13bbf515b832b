"""Reading a SQLite file with Python's own driver, so that it needs no extra."""

import sqlite3
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any

from geomoe.io.database.sources.base import DeclaredKey, Request, Source, as_path
from geomoe.io.database.sources.sql_rows import table_from_cursor
from geomoe.io.formats.opening import existing_file, explain_read_errors

_MAGIC = b"SQLite format 3\0"
# A virtual table, such as a full-text index, keeps its data in tables with these endings.
_SHADOW_ENDINGS = (
    *("data", "idx", "content", "docsize", "config", "segments", "segdir", "stat"),
    *("node", "parent", "rowid"),
)


def is_sqlite_file(data: Any) -> bool:
    """Return whether a source is the path of a SQLite file, whatever its extension."""
    if (path := as_path(data)) is None or not path.is_file():
        return False
    try:
        with path.open("rb") as stream:
            return stream.read(len(_MAGIC)) == _MAGIC
    except OSError:
        return False


def read_sqlite(data: Any, request: Request) -> Source:
    """Read the tables and the declared keys of a SQLite file, which is opened read-only."""
    path = existing_file(data)
    source = Source(path.name)
    with explain_read_errors("a SQLite database", path), closing(_connect(path)) as connection:
        connection.execute("BEGIN")  # All tables are read as of one moment.
        for name, stored_name in request.choose(_table_names(connection), str(path)).items():
            quoted_name = '"' + stored_name.replace('"', '""') + '"'
            cursor = connection.execute(f"SELECT * FROM {quoted_name}")
            columns = [description[0] for description in cursor.description]
            origin = f"{path}, table {stored_name!r}"
            source.tables[name] = table_from_cursor(cursor.fetchmany, columns, origin)
            query = "SELECT name FROM pragma_table_info(?) WHERE pk"
            source.primary_keys[name] = [row[0] for row in connection.execute(query, [stored_name])]
            source.foreign_keys += _foreign_keys(connection, name, stored_name)
    return source


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)


def _table_names(connection: sqlite3.Connection) -> list[str]:
    rows = connection.execute("SELECT name, rootpage FROM sqlite_master WHERE type = 'table'")
    is_stored = {name: bool(page) for name, page in rows if not name.startswith("sqlite_")}
    virtual = [name for name in is_stored if not is_stored[name]]
    shadows = {f"{name}_{ending}" for name in virtual for ending in _SHADOW_ENDINGS}
    return sorted(is_stored.keys() - {*virtual, *shadows})


def _foreign_keys(connection: sqlite3.Connection, name: str, stored_name: str) -> list[DeclaredKey]:
    query = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
    keys = []
    for _, rows in groupby(connection.execute(query, [stored_name]), key=lambda row: row[0]):
        _, targets, columns, target_columns = zip(*rows, strict=True)
        keys.append(DeclaredKey(name, list(columns), targets[0], target_columns[0]))
    return keys
