"""Attaches `LinkedTables` to a `Dataset`, from a graph's two tables or from a database."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from geomoe._util.console import log, quietly
from geomoe._util.errors import InputError
from geomoe.data.dataset import EDGES, NODES, Dataset, NodeSet
from geomoe.data.reading import ReadArguments
from geomoe.data.relational.arguments import choices_by_table
from geomoe.data.relational.dating import with_times
from geomoe.data.relational.flatten import flat_graph, flat_table, node_tables
from geomoe.data.relational.tables import Layout, LinkedTables
from geomoe.features.columns import ColumnChoices, plan_columns
from geomoe.graph import EMPTY_GRAPH
from geomoe.io.cells import as_text_list
from geomoe.io.database import Database, ForeignKey, Schema
from geomoe.io.options import ReadOptions
from geomoe.io.table import Table

EDGE_KEYS = [ForeignKey(table=EDGES, column=end, target=NODES) for end in ("source", "target")]
GRAPH_SCHEMA = Schema(tables=[NODES, EDGES], primary_keys={}, foreign_keys=EDGE_KEYS)

_FOR_EDGE_FILES = ("source", "target", "bipartite", "weight", "features", "id")
_INTERNAL_ARGUMENTS = ("id", "default_id", "lenient", "edge_split", "edge_label")


def graph_tables(dataset: Dataset) -> dict[str, Table]:
    """Return the columns of a graph's nodes, and those of its edges that have no other role."""
    tables = {NODES: dataset.nodes.table, EDGES: dataset.relations[EDGES].columns}
    return {k: Table(dataset.title, [], []) if t is None else t for k, t in tables.items()}


def has_edge_features(dataset: Dataset, choices: Mapping[str, ColumnChoices]) -> bool:
    """Return whether any column of a graph's edges makes a feature. If none does, say why."""
    edges, chosen = graph_tables(dataset)[EDGES], choices[EDGES]
    if chosen.text or chosen.category:
        return True
    uses, indices = [], range(edges.num_columns)
    for index in sorted(set(indices) - set(map(edges.pick, chosen.ignore))):
        with quietly():  # One column at a time, since the first usually settles it.
            plan = plan_columns(edges.select([index]), ())
        if plan.encodings:
            return True
        uses += plan.uses
    for use in uses:
        log.info("Column %r: %s.", f"{EDGES}.{use.names[0]}", use.description)
    return False


def link_graph(dataset: Dataset, layout: Layout, choices: Mapping[str, ColumnChoices]) -> Dataset:
    """Link the two tables of a graph. Its edges change only with a time or a label on the edges."""
    tables, nodes, relation = graph_tables(dataset), dataset.nodes, dataset.relations[EDGES]
    if layout.directed and not relation.has_order:
        raise InputError(
            "The model uses the edges' direction, and this graph has none. Pass a table of edges, "
            "a directed networkx graph or a PyG Data, or train with `directed=False`."
        )
    pairs = np.asarray(relation.pairs, np.int64)
    if relation.weights is not None:  # A weight of 0 means that there is no edge.
        pairs = np.where((relation.weights == 0)[:, None], -1, pairs)
    if relation.is_link is not None:
        pairs = np.where(relation.is_link[:, None], pairs, -1)
    references = dict(zip(EDGE_KEYS, np.ascontiguousarray(pairs.T), strict=True))
    ids = {NODES: nodes.ids, EDGES: np.arange(len(pairs))}
    keys = {NODES: set() if nodes.id_index is None else {nodes.id_index}, EDGES: set[int]()}
    if layout.table == EDGES:
        if nodes.matrix or (relation.weights is not None and dataset.read_options.weight):
            raise InputError("`features=`, `weight=` and a PyG x do not apply to a label on edges.")
        for key, ends in zip(EDGE_KEYS, relation.pairs.T, strict=True):
            # Predictions name the two ends of each edge.
            name = f"{key.column} id" if tables[EDGES].has(key.column) else key.column
            keys[EDGES].add(tables[EDGES].num_columns)
            tables[EDGES] = tables[EDGES].with_column(name, nodes.ids[ends])
    linked = LinkedTables(layout, tables, ids, references, keys, dict(choices), relation.times)
    dataset = replace(dataset, column_choices=choices.get(NODES, ColumnChoices()))
    return with_linked_tables(dataset, with_times(linked))


def with_linked_tables(dataset: Dataset, linked: LinkedTables) -> Dataset:
    """Return the dataset with `linked`, and with its flat graph unless it has that already."""
    dataset, layout = replace(dataset, linked=linked), linked.layout
    if not layout.is_database and layout.table == NODES:
        return dataset.with_graph(flat_graph(linked)) if layout.time_columns else dataset
    graph, id_column = flat_graph(linked), layout.keys.primary_keys.get(layout.table)
    table, choices = flat_table(linked, node_tables(layout))
    nodes = NodeSet(graph.ids, table, table.find(id_column) if id_column else None)
    return replace(dataset.with_nodes(nodes).with_graph(graph), column_choices=choices)


def database_tables(
    database: Database, layout: Layout, nodes: Any, reading: Mapping[str, Any]
) -> LinkedTables:
    """Return a database's tables, and refuse the arguments that are for a file of edges."""
    if unknown := reading.keys() - {*ReadArguments.__annotations__, *_INTERNAL_ARGUMENTS}:
        raise TypeError(f"There is no argument {min(unknown)!r}.")
    for name, value in {"nodes": nodes, **{n: reading.get(n) for n in _FOR_EDGE_FILES}}.items():
        if value is not None and value is not False:
            raise InputError(f"`{name}=` is for a file of edges, and this data is several tables.")
    tables, keys = database.tables, dict[str, set[int]]()
    for name, table in tables.items():
        columns = [key.column for key in layout.keys_of(name)]
        columns += filter(None, [layout.keys.primary_keys.get(name)])
        keys[name] = set(map(table.find, columns))
    ids, choices = {name: database.ids(name) for name in tables}, choices_by_table(tables, reading)
    references, is_blank = database.references, database.is_blank
    return with_times(
        LinkedTables(layout, tables, ids, references, keys, choices, is_blank=is_blank)
    )


def link_database(
    database: Database, layout: Layout, nodes: Any, reading: Mapping[str, Any]
) -> Dataset:
    """Return the dataset of a database's flat graph."""
    linked = database_tables(database, layout, nodes, reading)
    if not linked.size(layout.table):
        raise InputError(f"The table {layout.table} has no rows.")
    dataset = Dataset(
        {},
        {},
        EMPTY_GRAPH,
        database.title,
        read_options=ReadOptions(encoding=reading.get("encoding")),
        unlabelled=tuple(as_text_list(reading.get("unlabelled"))),
    )
    return with_linked_tables(dataset, linked)
