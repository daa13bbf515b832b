"""Reads the data for link prediction: a graph whose edges may have columns, or one relation.

The columns reach the model as summaries at each node. Those cover only the edges of the graph that
the model is shown, so an edge that is being scored never contributes its own columns.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.data.dataset import EDGES, NODES, Dataset, NodeSet, Relation
from geomoe.data.labels import TaskOptions
from geomoe.data.reading import from_arguments, read_dataset
from geomoe.data.relational.arguments import (
    COLUMN_ROLES,
    arguments_to_save,
    choices_by_table,
    split_name,
)
from geomoe.data.relational.flatten import flat_table
from geomoe.data.relational.linking import (
    GRAPH_SCHEMA,
    database_tables,
    graph_tables,
    has_edge_features,
    link_graph,
)
from geomoe.data.relational.reading import read_if_database, read_with_schema, refuse_database
from geomoe.data.relational.tables import Layout
from geomoe.features.columns import ColumnChoices
from geomoe.graph import Sides
from geomoe.io.cells import as_text, normalise_name
from geomoe.io.database import Database
from geomoe.io.edge_list import EdgeList
from geomoe.io.edge_metadata import read_edge_metadata
from geomoe.io.options import ReadOptions


def read_link_training_data(
    data: Any, nodes: Any, options: TaskOptions, reading: Mapping[str, Any]
) -> Dataset:
    """Read a graph, or the relation of a database that `options.label` names."""
    if reading.get("directed") or reading.get("horizon") is not None:
        name = "directed" if reading.get("directed") else "horizon"
        raise InputError(f"`{name}=` is for predicting a label. Links are predicted undirected.")
    if isinstance(reading.get("time"), list | tuple):
        raise InputError("For links, `time=` names one column of the edges.")
    layout = Layout(keys=GRAPH_SCHEMA, is_database=False, table=NODES, is_for_links=True)
    columns = {"edge_split": options.split, "edge_label": options.label}
    if database := read_if_database(data, nodes, reading, [options.split, reading.get("time")]):
        layout.link_table, columns["edge_label"] = _find_relation(database, options.label)
        layout.link_database = database.schema
        dataset, choices = _relation_graph(
            database, layout.link_table, nodes, {**reading, **columns}
        )
    else:
        dataset = _read_graph(data, nodes, {**reading, **columns})
        choices = choices_by_table(graph_tables(dataset), reading)
    dataset = replace(dataset, column_choices=choices[NODES], arguments=arguments_to_save(reading))
    is_linked = database or has_edge_features(dataset, choices)
    return link_graph(dataset, layout, choices) if is_linked else dataset


def read_new_link_data(
    data: Any, nodes: Any, layout: Layout | None, reading: Mapping[str, Any]
) -> Dataset:
    """Read data for a link model. One that was trained on a plain graph has no `layout`."""
    if layout and layout.link_table and layout.link_database:
        database = read_with_schema(data, layout.link_database, reading)
        return link_graph(
            _relation_graph(database, layout.link_table, nodes, reading)[0], layout, {}
        )
    refuse_database(data, nodes)
    if layout is None:
        return read_dataset(data, nodes, **reading)
    return link_graph(_read_graph(data, nodes, reading), layout, {})


def _read_graph(data: Any, nodes: Any, reading: Mapping[str, Any]) -> Dataset:
    later = (*COLUMN_ROLES, "text_model", "directed")
    rest = {name: value for name, value in reading.items() if name not in later}
    return read_dataset(data, nodes, uses_edge_columns=True, **rest)


def _find_relation(database: Database, label: str | None) -> tuple[str, str | None]:
    """Return the table of the links, and any column of it that says which rows are links."""
    keyed = [key.table for key in database.schema.foreign_keys]
    relations = [table for table in database.tables if keyed.count(table) == 2]
    table, column = split_name(label, database.tables) if label else (None, None)
    if label and table is None:
        named = [name for name in database.tables if normalise_name(name) == normalise_name(label)]
        table, column = (named[0], None) if named else (None, label)
    if table in relations or (table is None and len(relations) == 1):
        return table or relations[0], column
    found = f"Those are {examples(relations, 20)}" if relations else "There is none"
    raise InputError(f"Name the relation to suggest in `label=`, as a table of two keys. {found}.")


def _relation_graph(
    database: Database, relation: str, nodes: Any, reading: Mapping[str, Any]
) -> tuple[Dataset, dict[str, ColumnChoices]]:
    """Return the graph of one relation, and the user's choices for its nodes' and edges' columns.

    If the relation joins two tables, each node's id starts with its table, as in `customers:12`.
    """
    layout = Layout(keys=database.schema, is_database=True, table=relation)
    linked, keys = database_tables(database, layout, nodes, reading), layout.keys_of(relation)
    ends = list(dict.fromkeys(key.target for key in keys))
    pairs = np.stack([linked.references[key] for key in keys], 1)
    whole, ids, sides = np.flatnonzero((pairs >= 0).all(axis=1)), linked.ids[ends[0]], None
    pairs, table = pairs[whole], linked.tables[relation].rows(whole)
    if len(ends) == 2:
        sizes = [*map(linked.size, ends)]
        sides = Sides(
            np.repeat(np.array([0, 1], np.int8), sizes), (ends[0], ends[1]), prefixed=True
        )
        ids = np.array([f"{end}:{id}" for end in ends for id in as_text(linked.ids[end])], object)
        pairs = pairs + np.array([0, sizes[0]])
    options = from_arguments(ReadOptions, reading)
    roles = {
        argument: table.find(split_name(name, {relation: table})[1])
        for argument, name in options.metadata_names(table.has).items()
    }
    role_tables = {argument: table.select([index]) for argument, index in roles.items()}
    metadata = read_edge_metadata(role_tables, "column") if roles else None
    edges = EdgeList(table.origin, ids, pairs, sides=sides, metadata=metadata)
    edges.report(graph := edges.to_graph(), takes_lengths=False)
    if others := set(database.tables) - {relation, *ends}:
        log.info(
            "Links are suggested from %s and its ends alone, without %s.",
            relation,
            examples(sorted(others)),
        )
    taken = linked.role_columns(relation) | set(roles.values())
    columns = table.select([index for index in range(table.num_columns) if index not in taken])
    times, is_link = (metadata.times, metadata.is_link) if metadata else (None, None)
    listed = Relation(NODES, NODES, pairs, times=times, is_link=is_link, columns=columns)
    node_table, node_choices = flat_table(linked, ends)
    own_keys = linked.role_columns(ends[0])  # They are not features, and the ids are known.
    node_table = node_table.select([i for i in range(node_table.num_columns) if i not in own_keys])
    node_set = NodeSet(graph.ids, node_table if node_table.num_columns else None)
    dataset = Dataset(
        {NODES: node_set}, {EDGES: listed}, graph, database.title, read_options=options
    )
    return dataset, {NODES: node_choices, EDGES: linked.choices[relation]}
