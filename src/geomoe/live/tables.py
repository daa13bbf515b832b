"""The user's rows, in tables that can change. A plain graph is the tables `nodes` and `edges`.

Rows are only ever appended or marked as removed, so their positions stay valid until the tables
are compacted. The same holds for the nodes, which are numbered across the tables.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from geomoe.data.relational.flatten import node_tables
from geomoe.data.relational.tables import Layout
from geomoe.features.columns.base import ColumnEncoder
from geomoe.graph import arcs_from
from geomoe.io.cells import as_text
from geomoe.io.database import ForeignKey
from geomoe.io.ids import are_whole_numbers, unescape_formula, whole_number
from geomoe.live.arrays import Journal, Rows, growing

BLANK, DANGLING = -1, -2  # A reference whose cell is blank, and one that matches no row.
NO_ROWS: Rows = np.empty(0, np.int64)

_MIN_UNINDEXED_ROWS = 20_000  # New rows are scanned, until there are enough to rebuild the index.


class Attribute(Enum):
    """What a table holds for each row, beside its columns and its references."""

    ID = auto()
    IS_PRESENT = auto()
    NODE = auto()  # The row's number among the model's nodes.
    TIME = auto()
    WEIGHT = auto()
    SIDE = auto()  # The node's side of a bipartite graph.
    MATRIX = auto()  # The row of the feature matrix.
    LABEL = auto()  # A label that became known after training, as the target type stores it.
    HAS_LABEL = auto()


Fields = dict[str | ForeignKey | Attribute, Any]  # An array for each column, key and attribute.
ChangedRows = list[tuple[str, Rows]]  # The rows that were added, altered or removed, by table.
Selection = dict[str, Rows]  # Some rows of each table, in ascending order.


@dataclass(frozen=True)
class TableSpec:
    """What a table's rows consist of.

    Attributes:
        name: The table's name.
        has_ids: Whether the user names the rows. Otherwise they are numbered as they come.
        id_column: The column of the ids, if they have one.
        key_columns: The column of each foreign key, in the rows that the user passes.
        encodings: The encoding of each column that the model reads.
        columns: The columns that are stored: those, and any that identify a row.
        known_columns: All the columns that the table had, whether or not they are used.
        label_column: The column of the labels, if it is among the encoded ones, as with a horizon.
        unlabelled: The values of that column that stand for a missing label.
        end_columns: For a graph's labelled edges, the columns that name their ends in results.
    """

    name: str
    has_ids: bool
    id_column: str | None = None
    key_columns: dict[ForeignKey, str] = field(default_factory=dict)
    encodings: dict[str, ColumnEncoder] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    known_columns: list[str] = field(default_factory=list)
    label_column: str | None = None
    unlabelled: tuple[str, ...] = ()
    end_columns: dict[ForeignKey, str] = field(default_factory=dict)


class LiveTable:
    """One table, with an array for each of its fields.

    Attributes:
        size: The number of rows, including the removed ones.
        next_id: The id of the next row, if rows are numbered.
    """

    def __init__(self, spec: TableSpec, fields: Fields, next_id: int, journal: Journal) -> None:
        self.spec, self.size, self.next_id = spec, len(fields[Attribute.ID]), next_id
        self.num_removed, self._journal = 0, journal
        fields = fields | {Attribute.IS_PRESENT: np.ones(self.size, bool)}
        self.fields = {name: growing(values, journal) for name, values in fields.items()}
        self._indexes = {key: self._index(key) for key in spec.key_columns}
        self._row_of_id: dict[str, int] = {}
        if spec.has_ids:
            self._row_of_id = {
                key: row for row, key in enumerate(self.id_keys(fields[Attribute.ID]))
            }

    def read(self, rows: Rows) -> Fields:
        """Return all the fields of some rows."""
        return {name: values[rows] for name, values in self.fields.items()}

    def column(self, name: str | ForeignKey | Attribute) -> NDArray[Any]:
        """Return a view of a field for all rows, including the removed ones."""
        return self.fields[name].first(self.size)  # type: ignore[union-attr]

    def present_rows(self) -> Rows:
        """Return the rows that have not been removed."""
        return np.flatnonzero(self.column(Attribute.IS_PRESENT))

    def id_keys(self, ids: NDArray[Any]) -> list[str]:
        """Return the text by which ids are matched, as `io.ids.id_keys` does for a file."""
        respell = whole_number if self._has_numbered_ids else unescape_formula
        return [respell(text) or text for text in as_text(ids)]

    def find(self, ids: NDArray[Any]) -> Rows:
        """Return the row that has each id, or -1."""
        keys = self.id_keys(ids)
        if self.spec.has_ids:
            rows = np.array([self._row_of_id.get(key, -1) for key in keys], np.int64)
        else:
            numbers = [int(key) if key.isdecimal() and len(key) < 19 else -1 for key in keys]
            rows = self.rows_with(Attribute.ID, np.array(numbers, np.int64))
        return np.where(self.fields[Attribute.IS_PRESENT][rows], rows, -1)

    def rows_with(self, attribute: Attribute, values: Rows) -> Rows:
        """Return the row in which an ascending field has each value, or -1."""
        rows = self.column(attribute).searchsorted(values)
        return np.where((self.fields[attribute][rows] == values) & (values >= 0), rows, -1)

    def referring(self, key: ForeignKey, parents: Rows) -> Rows:
        """Return the present rows whose key refers to any of some distinct rows."""
        starts, order = self._indexes[key]
        indexed = order[arcs_from(starts, parents[parents < len(starts) - 1])]
        later = np.flatnonzero(np.isin(self.column(key)[len(order) :], parents)) + len(order)
        rows = np.concatenate([indexed, later])
        return np.asarray(rows[self.fields[Attribute.IS_PRESENT][rows]])

    def append(self, fields: Fields) -> Rows:
        """Add rows, which are blank in any field that is not given, and return their positions."""
        rows = self.size + np.arange(len(fields[Attribute.ID]))
        self._journal.set(self, "size", self.size + len(rows))
        self._journal.set(self, "next_id", self.next_id + len(rows))
        self.write(rows, fields | {Attribute.IS_PRESENT: True})
        if self.spec.has_ids:
            for key, row in zip(self.id_keys(fields[Attribute.ID]), rows.tolist(), strict=True):
                self._journal.set_item(self._row_of_id, key, row)
        return rows

    def write(self, rows: Rows, fields: Fields) -> None:
        """Overwrite some fields of some rows."""
        for name, values in fields.items():
            self.fields[name][rows] = values
        for key in self.spec.key_columns.keys() & fields.keys():
            indexed = len(self._indexes[key][1])
            if (rows < indexed).any() or self.size - indexed > _MIN_UNINDEXED_ROWS + indexed // 8:
                self._journal.set_item(self._indexes, key, self._index(key))

    def remove(self, rows: Rows) -> None:
        """Mark distinct present rows as removed."""
        self.fields[Attribute.IS_PRESENT][rows] = False
        self._journal.set(self, "num_removed", self.num_removed + len(rows))

    @cached_property
    def _has_numbered_ids(self) -> bool:
        return not self.spec.has_ids or are_whole_numbers(as_text(self.column(Attribute.ID)))

    def _index(self, key: ForeignKey) -> tuple[Rows, Rows]:
        """Return the rows in the order of their references, and where each parent's rows start."""
        references = self.column(key)
        order = references.argsort(kind="stable")
        return references[order].searchsorted(np.arange(references.max(initial=-1) + 2)), order


class LiveTables:
    """All the tables of a live model, and the graph that their keys make.

    Attributes:
        layout: The tables' keys. A plain graph has those of `GRAPH_SCHEMA`.
        node_tables: The names of the tables whose rows are the model's nodes.
        num_nodes: The number of nodes, including the removed ones.
        journal: The undo log of these tables, and of all that is computed from them.
    """

    def __init__(self, layout: Layout, tables: Mapping[str, tuple[TableSpec, Fields, int]]) -> None:
        """Take each table's specification, its fields, and the id of its next row."""
        self.layout, self.node_tables = layout, node_tables(layout)
        self.journal, self.num_nodes = Journal(), 0
        for name in self.node_tables:
            size = len((fields := tables[name][1])[Attribute.ID])
            fields[Attribute.NODE] = self.num_nodes + np.arange(size)
            self.num_nodes += size
        self.tables = {name: LiveTable(*parts, self.journal) for name, parts in tables.items()}

    def __getitem__(self, name: str) -> LiveTable:
        return self.tables[name]

    @property
    def labelled(self) -> LiveTable:
        """The table whose rows are predicted."""
        return self[self.layout.table]

    @property
    def removed_share(self) -> float:
        """The largest share of the rows, or of the nodes, that have been removed."""
        return max(
            sum(table.num_removed for table in group) / max(sum(table.size for table in group), 1)
            for group in ([*self.tables.values()], [self[name] for name in self.node_tables])
        )

    def append(self, name: str, fields: Fields) -> Rows:
        """Add rows to a table, and number them as nodes if they are."""
        if name in self.node_tables:
            count = len(fields[Attribute.ID])
            fields = fields | {Attribute.NODE: self.num_nodes + np.arange(count)}
            self.journal.set(self, "num_nodes", self.num_nodes + count)
        return self[name].append(fields)

    def compacted(self) -> Self:
        """Return a copy without the removed rows."""
        selection = {name: table.present_rows() for name, table in self.tables.items()}
        fields = self.read(selection)
        tables = {n: (t.spec, fields[n], t.next_id) for n, t in self.tables.items()}
        return type(self)(self.layout, tables)

    def read(self, selection: Selection) -> dict[str, Fields]:
        """Return the fields of some rows, which include all that they refer to, renumbered."""
        tables = {name: self[name].read(rows) for name, rows in selection.items()}
        for key in self.layout.keys.foreign_keys:
            parents = tables[key.table][key]
            renumbered = selection[key.target].searchsorted(parents)
            tables[key.table][key] = np.where(parents < 0, parents, renumbered)
        return tables

    def nodes_of(self, name: str, rows: Rows) -> Rows:
        """Return the node of each row of a table, with -1 for a blank or dangling reference."""
        return np.asarray(self[name].fields[Attribute.NODE][np.maximum(rows, -1)])

    def rows_of(self, nodes: Rows) -> Selection:
        """Return the rows that some ascending nodes are."""
        found = {name: self[name].rows_with(Attribute.NODE, nodes) for name in self.node_tables}
        return {name: rows[rows >= 0] for name, rows in found.items()}

    def incident_rows(self, nodes: Rows) -> Iterator[tuple[str, Rows]]:
        """Yield the rows that make the edges at some ascending nodes. A row may come twice."""
        own = self.rows_of(nodes)
        yield from own.items()
        for key in self.layout.keys.foreign_keys:
            if key.target in own:
                yield key.table, self[key.table].referring(key, own[key.target])

    def edges_of(self, name: str, rows: Rows) -> tuple[Rows, NDArray[np.float64]]:
        """Return the edges that some rows make, as pairs of nodes, and their weights."""
        table = self[name]
        ends = [self.nodes_of(k.target, table.fields[k][rows]) for k in table.spec.key_columns]
        if name in self.node_tables:
            own = np.tile(self.nodes_of(name, rows), len(ends))
            ends = [own, np.concatenate([NO_ROWS, *ends])]
        pairs = np.stack(ends or [NO_ROWS, NO_ROWS], 1)
        has_weights = Attribute.WEIGHT in table.fields
        weights = table.fields[Attribute.WEIGHT][rows] if has_weights else np.ones(len(pairs))
        is_edge = (pairs >= 0).all(axis=1) & (pairs[:, 0] != pairs[:, 1])
        return pairs[is_edge], weights[is_edge]
