"""Converts between a `Dataset` and `LiveTables`, and selects the rows that some nodes depend on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import quietly
from geomoe.data.dataset import EDGES, NODES, Dataset, NodeSet, Relation
from geomoe.data.labels import blank_out
from geomoe.data.matrix import FeatureMatrix
from geomoe.data.preprocessor import Preprocessor
from geomoe.data.relational.dating import with_inherited_times
from geomoe.data.relational.linking import (
    EDGE_KEYS,
    GRAPH_SCHEMA,
    graph_tables,
    with_linked_tables,
)
from geomoe.data.relational.paths import Path, Step
from geomoe.data.relational.plan import RelationalPlan
from geomoe.data.relational.tables import Layout, LinkedTables
from geomoe.features.columns.base import ColumnEncoder
from geomoe.graph import EMPTY_GRAPH, Graph, Sides
from geomoe.io.arrays import as_objects, blank, compact
from geomoe.io.edge_list import EdgeList
from geomoe.io.edge_metadata import EdgeMetadata
from geomoe.io.table import Table
from geomoe.live.arrays import Rows
from geomoe.live.tables import (
    BLANK,
    DANGLING,
    NO_ROWS,
    Attribute,
    Fields,
    LiveTables,
    Selection,
    TableSpec,
)


class DatasetConverter:
    """Moves one graph's data between the form that models read and the form that can change.

    Attributes:
        template: The attached dataset with its data removed. It keeps the options for reading.
        sides: The names of the two sides, if the graph is bipartite.
        are_dates: Whether the times of a link model's edges are dates.
        is_featureless: For the sources and for the targets of a graph's edges, whether the model
            knows nothing of such a node but its edges. An edge can then bring a new one.
    """

    def __init__(self, dataset: Dataset, preprocessor: Preprocessor) -> None:
        self.preprocessor, self.plan = preprocessor, preprocessor.relational
        plain = Layout(keys=GRAPH_SCHEMA, is_database=False, table=NODES)
        self.layout = self.plan.layout if self.plan else plain
        self.template = replace(
            dataset, node_sets={}, relations={}, graph=EMPTY_GRAPH, linked=None, groups=None
        )
        sides, rows = dataset.graph.sides or dataset.sides, dataset.graph.rows
        self.sides = sides and Sides(np.empty(0, np.int8), sides.names, sides.prefixed)
        self.are_dates = bool(rows and rows.are_dates)
        self.is_featureless = [self._is_featureless(dataset, sides, side) for side in (0, 1)]

    def to_tables(self, dataset: Dataset, label_fields: Fields) -> LiveTables:
        """Return a copy of the data, with some further fields for the rows that are predicted."""
        linked, tables = dataset.linked, {}
        for name, table in (linked.tables if linked else graph_tables(dataset)).items():
            spec = self._spec(dataset, name, table)
            fields = _linked_fields(linked, name) if linked else {}
            if not self.layout.is_database:
                fields = _graph_fields(dataset, name) | fields
            fields |= {column: stored_cells(spec, table, column) for column in spec.columns}
            fields |= label_fields if name == self.layout.table else {}
            ids = fields[Attribute.ID]
            fields[Attribute.ID] = ids.astype(object) if spec.has_ids else np.arange(len(ids))
            if name == EDGES and not self.layout.is_database and name != self.layout.table:
                is_edge = fields[EDGE_KEYS[0]] >= 0  # A row of weight 0 or label 0 is no edge.
                fields = {key: values[is_edge] for key, values in fields.items()}
            tables[name] = spec, fields, len(ids)
        return LiveTables(self.layout, tables)

    def to_dataset(self, tables: LiveTables, selection: Selection | None = None) -> Dataset:
        """Return the dataset that reading the present rows, or some of them, would give."""
        layout, dataset = self.layout, self.template
        fields = tables.read(selection or {n: t.present_rows() for n, t in tables.tables.items()})
        if not layout.is_database:
            nodes = self.node_set(tables[NODES].spec, fields[NODES])
            graph = self._graph(nodes.ids, fields)
            relations = {EDGES: Relation.from_graph(graph)}
            dataset = replace(dataset, node_sets={NODES: nodes}, relations=relations, graph=graph)
        if not self.plan:
            return dataset
        references = {key: fields[key.table][key] for key in layout.keys.foreign_keys}
        stored = {name: self._table(tables[name].spec, fields[name]) for name in fields}
        linked = LinkedTables(
            layout,
            stored,
            {name: typed_ids(fields[name][Attribute.ID]) for name in fields},
            {key: np.maximum(rows, -1) for key, rows in references.items()},
            {name: _key_positions(tables[name].spec) for name in fields},
            {},
            fields[EDGES].get(Attribute.TIME) if layout.is_for_links else None,
            {name: fields[name][Attribute.TIME] for name in layout.time_columns},
            {key: rows == BLANK for key, rows in references.items() if layout.is_database},
        )
        return with_linked_tables(dataset, with_inherited_times(linked))

    def node_set(self, spec: TableSpec, fields: Fields) -> NodeSet:
        """Return some rows of a graph's table `nodes`."""
        table = self._table(spec, fields) if spec.columns else None
        id_index = spec.columns.index(spec.id_column) if spec.id_column else None
        matrix = FeatureMatrix(fields[Attribute.MATRIX]) if Attribute.MATRIX in fields else None
        return NodeSet(typed_ids(fields[Attribute.ID]), table, id_index, matrix)

    def _is_featureless(self, dataset: Dataset, sides: Sides | None, side: int) -> bool:
        if self.layout.is_database or self.layout.link_table or self.preprocessor.matrix_width:
            return False
        table = (dataset.linked.tables if dataset.linked else graph_tables(dataset))[NODES]
        rows = sides.node_sides == side if sides else slice(None)
        columns = self._spec(dataset, NODES, table).encodings
        return all(blank(table.arrays[table.find(name)])[rows].all() for name in columns)

    def _table(self, spec: TableSpec, fields: Fields) -> Table:
        arrays = [compact(fields[column]) for column in spec.columns]
        return Table(f"The table {spec.name}", arrays, [*spec.columns])

    def _graph(self, ids: NDArray[Any], fields: dict[str, Fields]) -> Graph:
        edges, sides, metadata = fields[EDGES], self.sides, None
        pairs = np.stack([edges[key] for key in EDGE_KEYS], 1)
        if Attribute.TIME in edges and not self.layout.time_columns:
            metadata = EdgeMetadata(
                edges[Attribute.TIME], None, np.ones(len(pairs), bool), self.are_dates
            )
        sides = sides and replace(sides, node_sides=fields[NODES][Attribute.SIDE])
        weights, is_edge = edges.get(Attribute.WEIGHT), pairs[:, 0] >= 0
        listed = EdgeList(EDGES, ids, pairs, sides=sides, weights=weights, metadata=metadata)
        with quietly():
            return (listed if is_edge.all() else listed.select_rows(is_edge)).to_graph()

    def _spec(self, dataset: Dataset, name: str, table: Table) -> TableSpec:
        layout, names = self.layout, table.names or []
        encodings = {
            names[table.find(encoding.name)]: encoding
            for encoding in self._encodings(name)
            if table.has(encoding.name)
        }
        keys = {key: key.column for key in layout.keys_of(name)}
        id_column = layout.keys.primary_keys.get(name)
        if layout.is_database:
            keys = {key: names[table.find(column)] for key, column in keys.items()}
        elif name == EDGES:
            keys = dict(zip(keys, dataset.end_names or keys.values(), strict=True))
        roles = dataset.linked.role_columns(name) if dataset.linked else set()
        if name == NODES and not layout.is_database:
            # With a label on the edges, the dataset's own nodes are those of the flat graph.
            ids = dataset.linked.key_columns[NODES] if dataset.linked else {dataset.nodes.id_index}
            id_column = next((names[index] for index in ids if index is not None), None)
        id_column = id_column and names[table.find(id_column)]
        columns = [n for i, n in enumerate(names) if n in encodings or n == id_column or i in roles]
        has_ids = name in layout.keys.primary_keys if layout.is_database else name == NODES
        spec = TableSpec(name, has_ids, id_column, keys, encodings, columns, names)
        if name == layout.table and self.plan and (label := self.plan.label):
            column = names[table.find(label.encoding.name)]
            spec = replace(spec, label_column=column, unlabelled=dataset.unlabelled)
        if name == layout.table == EDGES and not layout.is_database:
            spec = replace(spec, end_columns=dict(zip(keys, names[-2:], strict=True)))
        return spec

    def _encodings(self, name: str) -> Iterator[ColumnEncoder]:
        """Yield the encodings that read a table, under its own names for their columns."""
        prefix = "" if name == self.layout.table else f"{name}."
        for encoding in self.preprocessor.columns:
            if encoding.kind != "summary" and encoding.name.startswith(prefix):
                yield encoding.model_copy(update={"name": encoding.name.removeprefix(prefix)})
        if self.plan:
            yield from (values.encoding for values in self.plan.columns[name])
            yield from [self.plan.label.encoding] if self.plan.label and not prefix else []


def stored_cells(spec: TableSpec, table: Table, column: str) -> NDArray[Any]:
    """Return a column of the user's rows in the form in which it is stored."""
    if column == spec.label_column:
        with quietly():
            cells = blank_out(table.column(table.find(column)), spec.unlabelled)
        table = replace(table.select([table.find(column)]), arrays=[compact(cells)])
    if encoding := spec.encodings.get(column):
        return encoding.parsed(table)
    return as_objects(table.arrays[table.find(column)])


def typed_ids(ids: NDArray[Any]) -> NDArray[Any]:
    """Return ids as integers if they all are, as reading them would."""
    are_integers = all(type(id) is int and abs(id) < 1 << 63 for id in ids.tolist())
    return ids.astype(np.int64) if are_integers else ids


def dependencies(tables: LiveTables, plan: RelationalPlan, nodes: Rows) -> Selection:
    """Return the rows that determine the summaries and the edges of some ascending nodes."""
    layout, own = tables.layout, tables.rows_of(nodes)
    found = [*own.items()] if plan.dated_graph else [*tables.incident_rows(nodes)]
    reached: dict[Path, Rows] = {(): own[layout.table]}
    paths = [group.path for group in plan.summaries]
    for path in paths + (plan.dated_graph.paths if plan.dated_graph else []):
        for depth, step in enumerate(path):
            if path[: depth + 1] not in reached:
                reached[path[: depth + 1]] = rows = _follow(tables, step, reached[path[:depth]])
                found.append((step.table, rows))
    # A row's time and its edges depend on the rows that it refers to, so those are always added.
    selection = dict.fromkeys(tables.tables, NO_ROWS)
    while found:
        name, rows = found.pop()
        if len(new := np.setdiff1d(rows[rows >= 0], selection[name])):
            selection[name] = np.union1d(selection[name], new)
            found += [(key.target, tables[name].fields[key][new]) for key in layout.keys_of(name)]
    return selection


def _follow(tables: LiveTables, step: Step, rows: Rows) -> Rows:
    """Return the rows that a step leads to from some rows, or a few more."""
    table, keys = tables[step.key.table], [step.key]
    if tables.layout.is_symmetric(step.key.table) or step.kind == "reverse pair":
        keys = tables.layout.keys_of(step.key.table)
    if step.kind != "children":
        rows = np.unique(np.concatenate([table.fields[key][rows] for key in keys]))
        rows = rows[rows >= 0]
    if step.kind != "parent":
        rows = np.unique(np.concatenate([table.referring(key, rows) for key in keys]))
    return rows


def _key_positions(spec: TableSpec) -> set[int]:
    return {i for i, column in enumerate(spec.columns) if column not in spec.encodings}


def _linked_fields(linked: LinkedTables, name: str) -> Fields:
    fields: Fields = {Attribute.ID: linked.ids[name]}
    for key in linked.layout.keys_of(name):
        rows = linked.references[key]
        fields[key] = np.where(
            (rows < 0) & ~np.asarray(linked.is_blank.get(key, True)), DANGLING, rows
        )
    if name in linked.layout.time_columns:
        fields[Attribute.TIME] = linked.times[name]
    return fields


def _graph_fields(dataset: Dataset, name: str) -> Fields:
    """Return what a graph's nodes or edges have beside their columns."""
    graph, fields = dataset.graph, Fields()
    if name == NODES:
        sides = graph.sides or dataset.sides
        fields = {Attribute.ID: graph.ids, Attribute.SIDE: sides and sides.node_sides}
        if matrix := dataset.nodes.matrix:
            values = matrix.to_numpy_or_csr()
            fields[Attribute.MATRIX] = values.astype(np.promote_types(values.dtype, np.float32))
    else:
        listed = graph.rows if graph.rows and not dataset.linked else dataset.relations[EDGES]
        pairs = np.array(listed.pairs, np.int64)
        pairs[False if listed.is_link is None else ~listed.is_link] = BLANK
        pairs[False if listed.weights is None else listed.weights == 0] = BLANK
        fields = {
            Attribute.ID: pairs[:, 0],
            Attribute.WEIGHT: listed.weights,
            Attribute.TIME: listed.times,
        }
        fields |= zip(EDGE_KEYS, pairs.T, strict=True)
    return {attribute: values for attribute, values in fields.items() if values is not None}
