"""Reads the data for a label, which may be linked tables or have direction, columns or time."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from geomoe._util.console import log, quietly, withholding
from geomoe._util.errors import InputError, examples
from geomoe.data.dataset import EDGES, NODES, Dataset
from geomoe.data.labels import TaskOptions
from geomoe.data.reading import read_dataset
from geomoe.data.relational.arguments import (
    COLUMN_ROLES,
    arguments_to_save,
    choices_by_table,
    find_label,
    key_choices,
)
from geomoe.data.relational.dating import report_times, time_columns
from geomoe.data.relational.direction import is_directed
from geomoe.data.relational.linking import (
    GRAPH_SCHEMA,
    graph_tables,
    has_edge_features,
    link_database,
    link_graph,
)
from geomoe.data.relational.tables import Layout, LinkedTables
from geomoe.data.relational.time_split import read_horizon
from geomoe.data.splits import split_from_table
from geomoe.graph.simplify import SIMPLIFIED
from geomoe.io.arrays import factorize
from geomoe.io.cells import as_text_list, normalise_name
from geomoe.io.collections import is_collection
from geomoe.io.collections.tables import GRAPH_KEYS
from geomoe.io.database import Database, Schema, is_database, read_database
from geomoe.io.database.sources.server import is_url
from geomoe.io.graph_reader import MAX_EDGES_WITH_COLUMNS

_MIN_GRAPHS = 10
_LINKING_ARGUMENTS = ("time", "horizon", "directed", "key")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_training_data(
    data: Any, nodes: Any, options: TaskOptions, reading: Mapping[str, Any]
) -> tuple[Dataset, TaskOptions]:
    """Read the data, and return it with options whose columns are named without their table."""
    time, horizon, directed = (reading.get(name) for name in ("time", "horizon", "directed"))
    if horizon is not None and time is None:
        raise InputError("`horizon=` needs `time=`, the column that dates the rows.")
    not_keys = [options.label, options.split, *as_text_list(time)]
    if database := read_if_database(data, nodes, reading, not_keys):
        table, options = find_label(database.tables, options, is_database=True)
        # Two keys to one table are different columns, so their order matters unless it is denied.
        layout = Layout(
            keys=database.schema,
            is_database=True,
            table=table,
            directed=directed is not False,
            time_columns=time_columns(database.tables, time),
        )
        dataset = link_database(database, layout, nodes, reading)
        options = options if time else _for_several_graphs(dataset, options)
    else:
        with withholding(SIMPLIFIED) as notices:
            dataset = read_graph(data, nodes, options.label, reading)
        tables, relation = graph_tables(dataset), dataset.relations[EDGES]
        table, options = find_label(tables, options, is_database=False)
        options = _for_several_graphs(dataset, options) if table == NODES and not time else options
        choices = choices_by_table(tables, reading)
        if directed is not None or (
            relation.has_order and len(relation.pairs) < MAX_EDGES_WITH_COLUMNS
        ):
            directed = is_directed(relation.pairs, relation.directed, directed)
        layout = Layout(
            keys=GRAPH_SCHEMA,
            is_database=False,
            table=table,
            directed=bool(directed),
            time_columns=time_columns(tables, time),
        )
        if table == EDGES or directed or time or has_edge_features(dataset, choices):
            dataset = link_graph(dataset, layout, choices)
        else:
            dataset = replace(dataset, column_choices=choices[NODES])
            for notice in notices:  # It holds only for a model that uses nothing but that graph.
                log.handle(notice)
    if linked := dataset.linked:
        _check_roles(linked, options)
        layout.horizon = None if horizon is None else read_horizon(horizon, bool(layout.are_dates))
        if layout.time_columns:
            report_times(linked)
    return replace(dataset, arguments=arguments_to_save(reading)), options


def read_new_data(
    data: Any, nodes: Any, layout: Layout | None, reading: Mapping[str, Any]
) -> Dataset:
    """Read data for prediction as training read its own. A plain graph has no `layout`."""
    columns = layout.time_columns if layout else {}
    known = {normalise_name(name) for t, c in columns.items() for name in (c, f"{t}.{c}")}
    if not known.issuperset(map(normalise_name, as_text_list(reading.get("time")))):
        raise InputError("`time=` is given in training, and prediction uses the same column.")
    if layout and layout.is_database:
        return link_database(read_with_schema(data, layout.keys, reading), layout, nodes, reading)
    refuse_database(data, nodes)
    if layout is None:
        return read_dataset(data, nodes, **_without(reading, _LINKING_ARGUMENTS))
    with withholding(SIMPLIFIED):
        return link_graph(read_graph(data, nodes, None, reading), layout, {})


def read_if_database(
    data: Any, nodes: Any, reading: Mapping[str, Any], not_keys: list[str | None]
) -> Database | None:
    """Read the data and find its keys if it is several tables. `not_keys` have other roles."""
    keys = key_choices(reading.get("key"))
    if not keys and is_collection(data, reading):
        return None
    if (nodes is None or is_url(data)) and (is_database(data) or (keys and _is_workbook(data))):
        encoding = reading.get("encoding")
        return read_database(data, keys=keys, encoding=encoding, not_keys=[*filter(None, not_keys)])
    if keys:
        raise InputError("`key=` is for several tables, such as a folder or a database.")
    return None


def read_with_schema(data: Any, schema: Schema, reading: Mapping[str, Any]) -> Database:
    """Read the tables that a model was trained on, with the keys that they had then."""
    if not (_is_workbook(data) or is_database(data)):
        tables = examples(schema.tables, 20)
        raise InputError(f"This model was trained on several tables, so it needs {tables}.")
    return read_database(data, schema=schema, encoding=reading.get("encoding"))


def refuse_database(data: Any, nodes: Any) -> None:
    """Raise `InputError` if data for a model of one graph is several tables."""
    if nodes is None and not (_is_workbook(data) or is_collection(data, {})) and is_database(data):
        raise InputError("This model was trained on one graph, and this data is several tables.")


def read_graph(data: Any, nodes: Any, label: str | None, reading: Mapping[str, Any]) -> Dataset:
    """Read a graph with its edges' columns, leaving the arguments about columns for later."""
    rest = _without(reading, (*_LINKING_ARGUMENTS, *COLUMN_ROLES, "text_model"))
    label = label.removeprefix(f"{NODES}.") if label else None
    return read_dataset(data, nodes, label=label, uses_edge_columns=True, **rest)


def _without(arguments: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in names}


def _is_workbook(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) and str(data).lower().endswith(_WORKBOOK_SUFFIXES)


def _for_several_graphs(dataset: Dataset, options: TaskOptions) -> TaskOptions:
    """Default to a collection's `y` as the label, and to a column like `graph` as the group."""
    if (table := dataset.nodes.table) is None:
        return options
    if (
        dataset.groups is not None
        and not options.label
        and options.values is None
        and table.has("y")
    ):
        return replace(options, label="y")
    name = next(filter(table.has, GRAPH_KEYS), None)
    if (
        name is None
        or options.group
        or (
            options.label
            and table.has(options.label)
            and table.find(options.label) == table.find(name)
        )
    ):
        return options
    with quietly():
        has_split = split_from_table(table, options.split)[0] is not None
    graphs, owners = factorize(table.arrays[table.find(name)])
    if has_split or len(graphs) < _MIN_GRAPHS or np.diff(owners[dataset.graph.edges], axis=1).any():
        return options
    log.info("No edge joins two values of %r, so the split keeps each graph in one part.", name)
    return replace(options, group=name)


def _check_roles(linked: LinkedTables, options: TaskOptions) -> None:
    name, label = linked.layout.table, options.label
    table = linked.tables[name]
    if label and table.has(label) and table.find(label) in linked.role_columns(name):
        raise InputError(
            f"The label {label!r} cannot also be an id or the time of the table {name}."
        )
    if linked.layout.time_columns and options.group:
        raise InputError("`group=` is for a random split, and with `time=` the split is by time.")
