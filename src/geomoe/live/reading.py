"""Reads the rows that a user passes to a live model, in any of their forms, as `Table`s."""

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np

from geomoe._util.errors import InputError, examples
from geomoe.data.dataset import EDGES, NODES
from geomoe.data.relational.flatten import TABLE_COLUMN
from geomoe.graph import as_pair_list, is_instance
from geomoe.io.arrays import compact
from geomoe.io.cells import as_column, as_text, blank, normalise_name
from geomoe.io.edge_header import find_edge_header
from geomoe.io.endpoints import endpoints_by_name
from geomoe.io.formats.records import table_from_records
from geomoe.io.ids import rounded_ids, rounding_advice
from geomoe.io.nodes import find_node_header
from geomoe.io.reading import is_table, read_table
from geomoe.io.table import Table
from geomoe.live.datasets import DatasetConverter
from geomoe.live.tables import LiveTables, TableSpec

ID = "id"  # The column of the ids, for a table that had none.


def read_tables(
    converter: DatasetConverter, tables: LiveTables, given: Mapping[str, Any]
) -> Iterator[tuple[str, Table]]:
    """Yield the rows that the user gave for each table, under that table's name in `tables`."""
    layout, encoding = converter.layout, converter.template.read_options.encoding
    specs = {name: table.spec for name, table in tables.tables.items()}
    if layout.link_table:
        specs = _specs_of_link_database(converter)
    by_name = {normalise_name(name): spec for name, spec in specs.items()}
    for name, value in given.items():
        if value is None:
            continue
        if not (spec := specs.get(name) or by_name.get(normalise_name(name))):
            raise InputError(f"The model has no table {name!r}. It has {examples(specs, 20)}.")
        if not len(table := as_table(value, spec, encoding)):
            continue
        if layout.link_table:
            yield _as_nodes_or_edges(converter, tables, spec, table)
        else:
            yield spec.name, table if layout.is_database else with_named_ends(spec, table)


def as_table(value: Any, spec: TableSpec, encoding: str | None = None) -> Table:
    """Read a file, a data frame, one or more dictionaries, pairs of keys, or one or more ids."""
    keys, id_column = [*spec.key_columns.values()], spec.id_column or ID
    origin = f"``{spec.name}=``"
    if is_table(value):
        table = read_table(value, encoding)
        if table.names is None and len(table) and spec.name == EDGES and not spec.has_ids:
            return find_edge_header(table, (), (keys[0], keys[1]))
        if isinstance(value, str | os.PathLike):
            return find_node_header(table, [id_column, *keys], None, ())
        return replace(table, origin=origin)
    if isinstance(value, Mapping) and not isinstance(value, Set):  # networkx's views are both.
        identifier = next((value[name] for name in (id_column, *keys) if name in value), None)
        if not _is_list(identifier):
            return table_from_records([value], origin)
        if len({len(cells) if _is_list(cells) else -1 for cells in value.values()}) > 1:
            raise InputError(f"{origin} is a dictionary of columns, which must be equally long.")
        return Table(origin, [compact(as_column(c)) for c in value.values()], [*map(str, value)])
    if is_instance(value, "torch", "Tensor") and len(keys) == value.ndim == len(value) == 2:
        value = value.T.tolist()  # It is a PyG `edge_index`, even if it has only two edges.
    elif len(keys) == 2 == getattr(value, "ndim", 0):
        value = as_pair_list(value)
    elif len(keys) == 2 and isinstance(value, tuple) and not any(map(_is_list, value)):
        value = [value] if len(value) == 2 and not spec.has_ids else value  # One pair.
    rows = as_list(value)
    if all(isinstance(row, Mapping) for row in rows):
        return table_from_records(rows, origin)
    if len(keys) == 2 and any(map(_is_list, rows)):
        columns = zip(*as_pair_list(rows), strict=True)
        return Table(origin, [compact(as_column(cells)) for cells in columns], keys)
    return Table(origin, [as_column(rows)], [id_column])


def as_list(values: Any) -> list[Any]:
    """Return one value, or an iterable of several, as a list of plain Python values."""
    values = values.tolist() if hasattr(values, "tolist") else values
    is_single = isinstance(values, str | bytes) or not isinstance(values, Iterable)
    return [
        v.item() if isinstance(v, np.generic) else v for v in ([values] if is_single else values)
    ]


def id_cells(table: Table, column: str, allows_blanks: bool = False) -> Any:
    """Return a column of ids as objects, and refuse cells that cannot be ids."""
    cells = as_column(table.column(table.find(column)).tolist())
    subject = f"{table.origin}: the column {column!r}"
    if not allows_blanks and (is_blank := blank(cells)).any():
        raise InputError(f"{subject} is blank in row {is_blank.argmax() + 1:,}.")
    if odd := [cell for cell in cells if not isinstance(cell, Hashable)]:
        raise InputError(f"{subject} holds {examples(odd, 1)}, which is not one id.")
    numbers = np.array([cell for cell in cells if isinstance(cell, float)], np.float64)
    if rounded := rounded_ids(numbers):
        raise InputError(f"{subject} cannot be matched: {rounding_advice(rounded)}")
    return cells


def with_named_ends(spec: TableSpec, table: Table) -> Table:
    """Give the ends of a graph's new edges the names that those of the first edges had."""
    ends, names = [*spec.key_columns.values()], [*(table.names or table.default_names)]
    if not ends or all(name in names or (table.names and table.has(name)) for name in ends):
        return replace(table, names=names)
    found = endpoints_by_name(names)
    # Any other pair of names might be the same two in the other order.
    if found is None and (table.names is None or names == ["0", "1"]) and names[1:]:
        found = 0, 1
    if found is None and names == [ID]:
        return table
    if found is None:
        raise InputError(
            f"{table.origin} needs the columns {examples(ends)} for the ends of the edges. Its "
            f"columns are {examples(names, 20)}."
        )
    for index, name in zip(found, ends, strict=True):
        names[index] = name
    return replace(table, names=names)


def _is_list(cell: Any) -> bool:
    is_array = isinstance(cell, np.ndarray) or is_instance(cell, "pandas", "Series")
    return is_array or (isinstance(cell, Sequence) and not isinstance(cell, str | bytes))


def _specs_of_link_database(converter: DatasetConverter) -> dict[str, TableSpec]:
    """Describe the relation of a database in which links are suggested, and its two ends."""
    relation, schema = converter.layout.link_table, converter.layout.link_database
    assert relation is not None
    assert schema is not None
    keys = {key: key.column for key in schema.foreign_keys if key.table == relation}
    ends = {
        key.target: TableSpec(key.target, True, schema.primary_keys[key.target]) for key in keys
    }
    return ends | {relation: TableSpec(relation, False, key_columns=keys)}


def _as_nodes_or_edges(
    converter: DatasetConverter, tables: LiveTables, spec: TableSpec, table: Table
) -> tuple[str, Table]:
    """Turn a database's rows into rows of `nodes` or `edges`, as `link_reading` does."""
    names, sides = [*(table.names or [])], converter.sides
    if spec.key_columns:
        for column, end in zip(
            *(s.key_columns.values() for s in (spec, tables[EDGES].spec)), strict=True
        ):
            names[table.find(column)] = end
        return EDGES, replace(table, names=names)
    assert spec.id_column is not None
    ids, id_index = id_cells(table, spec.id_column), table.find(spec.id_column)
    table = table.select([index for index in range(len(names)) if index != id_index])
    if sides:
        side, prefix = sides.names.index(spec.name), f"{sides.names[1]}."
        ids = as_column(sides.node_id(side, id) for id in as_text(ids))
        table = replace(table, names=[prefix * side + name for name in table.names or []])
        for name in tables[NODES].spec.columns:
            if name == TABLE_COLUMN:
                table = table.with_column(name, np.full(len(ids), spec.name, object))
            elif name.startswith(prefix) != side:  # It is a column of the other end.
                table = table.with_column(name, np.full(len(ids), None))
    return NODES, table.with_column(ID, ids)
