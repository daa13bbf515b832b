"""Settling the schema: the user's keys overrule the declared ones, and the rest are inferred."""

from collections.abc import Collection, Iterator, Mapping

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.io.cells import normalise_name
from geomoe.io.database.inference import ColumnName, KeyInference
from geomoe.io.database.matching import KeyMatcher
from geomoe.io.database.schema import ForeignKey, Schema
from geomoe.io.database.sources.base import Source, find_name
from geomoe.io.table import Table


def find_schema(
    source: Source, matcher: KeyMatcher, keys: Mapping[str, str], not_keys: Collection[str]
) -> Schema:
    """Return the schema of a source. `keys` and `not_keys` are those of `read_database`."""
    tables = source.tables
    given = dict(_parse_key(tables, name, target) for name, target in keys.items())
    reserved = {column for name in not_keys for column in _reserved_columns(tables, name)}
    primary_keys = {
        table: columns[0]
        for table, columns in source.primary_keys.items()
        if len(columns) == 1 and given.get((table, columns[0]), table) is not None
    }
    targets = {column: target for column, target in given.items() if target is not None}
    settled = {*given, *reserved}
    settled |= _add_declared_keys(source, primary_keys, targets, settled)
    keyless = {table for table, columns in source.primary_keys.items() if len(columns) > 1}
    inference = KeyInference(tables, matcher, primary_keys, targets, settled, keyless)
    if not source.declares_all_keys:
        inference.find_primary_keys()
    inference.find_keys_of_targets()
    if not source.declares_all_keys:
        inference.find_foreign_keys()
    return Schema(
        tables=list(tables),
        primary_keys={table: primary_keys[table] for table in tables if table in primary_keys},
        foreign_keys=[
            ForeignKey(table=table, column=column, target=target)
            for table, rows in tables.items()
            for column in rows.names or []
            if (target := targets.get((table, column))) is not None
            and (target, primary_keys[target]) != (table, column)
        ],
    )


def _splits(tables: dict[str, Table], name: str) -> Iterator[tuple[str, str]]:
    """Yield each reading of `TABLE.COLUMN` whose table exists. Both names may hold a period."""
    for position, character in enumerate(name):
        if character == "." and (table := find_name(name[:position], tables)) is not None:
            yield table, name[position + 1 :]


def _exact_name(table: Table, column: str) -> str:
    return (table.names or [])[table.find(column)]


def _parse_key(tables: dict[str, Table], name: str, target: str) -> tuple[ColumnName, str | None]:
    """Return the column that an entry of `key=` names, and its target, or `None` for no key."""
    listing = f"The tables are {examples(tables, 20)}."
    if not (readings := list(_splits(tables, str(name)))):
        raise InputError(f"`key=` names a column as TABLE.COLUMN, not as {name!r}. {listing}")
    table, column = next((r for r in readings if tables[r[0]].has(r[1])), readings[0])
    if not tables[table].has(column):
        raise InputError(
            f"`key=` names the column {column!r}, which the table {table!r} does not have. Its "
            f"columns are {examples(tables[table].names or [], 20)}."
        )
    is_none = normalise_name(str(target)) == "none"
    target_table = None if is_none else find_name(str(target), tables)
    if target_table is None and not is_none:
        raise InputError(f"`key=` links {name!r} to {target!r}, which is no table. {listing}")
    return (table, _exact_name(tables[table], column)), target_table


def _reserved_columns(tables: dict[str, Table], name: str) -> list[ColumnName]:
    readings = [*_splits(tables, name), *((table, name) for table in tables)]
    return [(t, _exact_name(tables[t], column)) for t, column in readings if tables[t].has(column)]


def _add_declared_keys(
    source: Source,
    primary_keys: dict[str, str],
    targets: dict[ColumnName, str],
    overruled: set[ColumnName],
) -> set[ColumnName]:
    """Add the usable declared foreign keys to `targets`, and return all single declared columns."""
    declared = set()
    for key in source.foreign_keys:
        column = (key.table, key.columns[0])
        if len(key.columns) > 1:
            log.warning(
                "The key from %r to %r has several columns (%s), so it is left out.",
                key.table,
                key.target,
                examples(key.columns),
            )
            continue
        declared.add(column)
        if column in overruled:
            continue
        name, target = ".".join(column), find_name(key.target, source.tables)
        if target is None:
            log.warning("The key %r is left out, as there is no table %r.", name, key.target)
            continue
        if key.target_column and source.tables[target].has(key.target_column):
            # SQL lets a key refer to any unique column, which serves if the table has no other.
            referred = _exact_name(source.tables[target], key.target_column)
            if primary_keys.setdefault(target, referred) != referred:
                log.warning(
                    "The key %r is left out, as it refers to %r and not to the primary key.",
                    name,
                    f"{target}.{referred}",
                )
                continue
        if targets.setdefault(column, target) != target:
            raise InputError(
                f"The key {name!r} is declared to refer to both {targets[column]!r} and "
                f"{target!r}. Choose one with `key=`."
            )
    return declared
