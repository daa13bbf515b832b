"""The entry point for reading linked tables from any source.

To add a kind of source, write a module of `sources`, and add a line to `_READERS`.
"""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.io.database.keys import find_schema
from geomoe.io.database.matching import KeyMatcher
from geomoe.io.database.names import has_id_word
from geomoe.io.database.schema import Database, Schema
from geomoe.io.database.sources import folder, frames, hetero, server, sqlite, workbook
from geomoe.io.database.sources.base import Request, Source
from geomoe.io.table import Table

# A URL comes first, so that no message about a missing file can show its password.
_READERS: list[tuple[Callable[[Any], bool], Callable[[Any, Request], Source]]] = [
    (server.is_url, server.read_url),
    (frames.is_table_mapping, frames.read_mapping),
    (hetero.is_hetero_data, hetero.read_hetero_data),
    (folder.is_folder, folder.read_folder),
    (sqlite.is_sqlite_file, sqlite.read_sqlite),
    (workbook.is_workbook, workbook.read_workbook),
]


def is_database(data: Any) -> bool:
    """Return whether a source holds linked tables, and is not one that is read as a single graph.

    Only a workbook has to be parsed to tell. No connection to a server is made.
    """
    if server.is_url(data) or frames.is_table_mapping(data) or sqlite.is_sqlite_file(data):
        return True
    if hetero.is_hetero_data(data):
        return len(data.node_types) != 1 or len(data.edge_types) != 1
    if folder.is_folder(data):
        return folder.has_several_tables(Path(data).expanduser())
    return workbook.is_workbook(data) and workbook.has_linked_sheets(Path(data).expanduser())


def read_database(
    data: Any,
    *,
    keys: Mapping[str, str] | None = None,
    schema: Schema | None = None,
    encoding: str | None = None,
    not_keys: Collection[str] = (),
) -> Database:
    """Read linked tables, find their keys, and log the schema.

    Args:
        data: A folder of tables, a workbook, a SQLite file, a SQLAlchemy URL, a PyG `HeteroData`,
            or a dictionary of data frames or paths.
        keys: The target table of each `"TABLE.COLUMN"`, or `"none"` for a column that is no key.
            These overrule the declared and the inferred keys.
        schema: The schema of training. If it is given, only its tables are read, nothing is
            inferred, and `keys` and `not_keys` have no effect.
        encoding: The encoding of text files, if it is not UTF-8.
        not_keys: The columns that have another role, such as the label. They are never inferred to
            be keys, and link to no table unless `keys` says so. A name without a table stands for
            that column of every table, and a name that matches nothing is ignored.

    Raises:
        InputError: If the source cannot be read, a key is ambiguous, a primary key is repeated, or
            a declared key mostly matches nothing.
    """
    read = next((read for accepts, read in _READERS if accepts(data)), None)
    if read is None:
        raise InputError(
            "Linked tables must be a folder, a workbook, a SQLite file, a database URL, a "
            "HeteroData or a dictionary of data frames."
        )
    source = read(data, Request(encoding, schema.tables if schema else None))
    if not source.tables:
        raise InputError(f"{source.title} has no tables.")
    matcher, is_new = KeyMatcher(source.tables), schema is None
    if schema is None:
        schema = find_schema(source, matcher, keys or {}, not_keys)
    else:
        _check_key_columns(source.tables, schema)
    for table, column in schema.primary_keys.items():
        matcher.check_primary_key(table, column)
    references, is_blank = {}, {}
    for key in schema.foreign_keys:
        references[key], is_blank[key] = matcher.resolve(key, schema.primary_keys[key.target])
    database = Database(source.title, source.tables, schema, references, is_blank)
    if is_new:
        _log_schema(database)
    return database


def _check_key_columns(tables: dict[str, Table], schema: Schema) -> None:
    foreign_columns = [(key.table, key.column) for key in schema.foreign_keys]
    for table, column in [*schema.primary_keys.items(), *foreign_columns]:
        if not tables[table].has(column):
            raise InputError(
                f"The table {table!r} has no column {column!r}, which was a key in training. Its "
                f"columns are {examples(tables[table].names or [], 20)}."
            )


def _log_schema(database: Database) -> None:
    """Log each table's keys, and point out what looks as if it should be linked and is not."""
    schema, unused = database.schema, []
    lines = [f"{database.title} has {counted(len(schema.tables), 'table')}:"]
    for name, table in database.tables.items():
        primary_key = schema.primary_keys.get(name)
        targets = {key.column: key.target for key in schema.foreign_keys if key.table == name}
        parts = [counted(len(table), "row"), *([f"key {primary_key}"] if primary_key else [])]
        parts += [f"{column} -> {target}" for column, target in targets.items()]
        lines.append(f"  {name}: {', '.join(parts)}")
        others = (column for column in table.names or [] if column not in (primary_key, *targets))
        unused += [f"{name}.{column}" for column in others if has_id_word(column)]
    log.info("%s", "\n".join(lines))
    if unused:
        log.info("Named like keys, but linked to no table (`key=`): %s.", examples(unused, 10))
    linked = {name for key in schema.foreign_keys for name in (key.table, key.target)}
    if len(schema.tables) > 1 and (isolated := [t for t in schema.tables if t not in linked]):
        log.warning(
            "No key links %s to another table. Name one with `key=`.", examples(isolated, 10)
        )
