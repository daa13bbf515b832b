"""Linked tables as arrays: which row refers to which, and from when each row may be seen."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from geomoe.features.columns import ColumnChoices
from geomoe.graph import Graph, pair_keys
from geomoe.io.cells import as_text
from geomoe.io.database import ForeignKey, Schema
from geomoe.io.table import Table

Rows = NDArray[np.int64]  # Positions in a table, with -1 for no row.
Times = NDArray[np.float64]

_NEARLY_ALL = 0.98


class Layout(BaseModel):
    """How a run reads its tables. It is saved, so that prediction reads new data in the same way.

    Attributes:
        keys: The tables and their keys.
        is_database: Whether the data is several tables, and not an edge file with a node table.
        table: The table that has the label.
        directed: Whether the order matters of two keys in one table that refer to the same table.
        time_columns: For each dated table, the column that dates its rows.
        are_dates: Whether those times are dates and not numbers, once training has read them.
        horizon: How long after its row's time a label becomes known, in seconds or in the unit of
            numeric times. Without one, the labels of other rows are no input when there is a time.
        is_for_links: Whether links are predicted, so that only the visible edges may be summarised.
        link_table: If links are predicted in a database, the table that lists them. The model
            takes it and its two ends as the tables `edges` and `nodes`, which `keys` describes.
        link_database: The tables and the keys of that database.
    """

    keys: Schema
    is_database: bool
    table: str
    directed: bool = False
    time_columns: dict[str, str] = {}
    are_dates: bool | None = None
    horizon: float | None = None
    is_for_links: bool = False
    link_table: str | None = None
    link_database: Schema | None = None

    def keys_of(self, table: str) -> list[ForeignKey]:
        """Return the foreign keys that are columns of a table."""
        return [key for key in self.keys.foreign_keys if key.table == table]

    def keys_to(self, table: str) -> list[ForeignKey]:
        """Return the foreign keys that refer to a table."""
        return [key for key in self.keys.foreign_keys if key.target == table]

    def is_relation(self, table: str) -> bool:
        """Return whether a table's rows are edges: it has two keys, and nothing refers to it."""
        return len(self.keys_of(table)) == 2 and not self.keys_to(table)

    def is_symmetric(self, table: str) -> bool:
        """Return whether a table's rows are edges whose two ends may be swapped."""
        targets = {key.target for key in self.keys_of(table)}
        return not self.directed and self.is_relation(table) and len(targets) == 1


class Events(NamedTuple):
    """The rows of one table, dated or not, in the form in which paths pass through them.

    An event is a row, except that a symmetric relation has two for each row, one in each direction.

    Attributes:
        rows: For each event, its row of the table.
        references: By key column, the row that each event refers to.
        visible_from: The earliest time at which a prediction may see each event.
        visible_to_parent_from: By key column, the same time for the row that the event refers to.
            It can be earlier: others see an order's undated items only after the order's time, but
            the order itself always sees them.
    """

    rows: Rows
    references: dict[str, Rows]
    visible_from: Times
    visible_to_parent_from: dict[str, Times]


@dataclass(frozen=True, eq=False)
class LinkedTables:
    """The user's tables, with their keys resolved.

    Attributes:
        layout: The keys, and the roles that the user gave.
        tables: The tables by name.
        ids: The id of each row, for the tables whose rows can be nodes.
        references: For each foreign key, the position in its target of each row's value.
        key_columns: The positions of each table's ids and keys.
        choices: What the user said about the columns of each table.
        link_times: In link prediction, when each edge appeared, if that is known.
        times: Each row's time, for the dated tables and the labelled one. Dates are Unix times.
        is_blank: For each foreign key of a database, which of its cells are blank. The others that
            refer to no row are dangling.
    """

    layout: Layout
    tables: dict[str, Table]
    ids: dict[str, NDArray[Any]]
    references: dict[ForeignKey, Rows]
    key_columns: dict[str, set[int]]
    choices: dict[str, ColumnChoices]
    link_times: Times | None = None
    times: dict[str, Times] = field(default_factory=dict)
    is_blank: dict[ForeignKey, NDArray[np.bool_]] = field(default_factory=dict)

    def size(self, table: str) -> int:
        """Return the number of rows of a table, which may have no column but its keys."""
        keys = self.layout.keys_of(table)
        return len(self.references[keys[0]] if keys else self.ids[table])

    def role_columns(self, table: str) -> set[int]:
        """Return the positions of a table's keys and of its time, which are never features."""
        time = self.layout.time_columns.get(table)
        return self.key_columns[table] | ({self.tables[table].find(time)} if time else set())

    def pair_groups(self) -> Rows | None:
        """Return a number for the two ends of each labelled row, if those rows are edges.

        The order of the ends counts, unless the edges are undirected or all listed both ways.
        """
        keys = self.layout.keys_of(self.layout.table)
        if len(keys) != 2 or not self.layout.is_relation(self.layout.table):
            return None
        pairs = np.stack([self.references[key] for key in keys], 1)
        if keys[0].target == keys[1].target:
            forward, backward = (pairs[:, ::order] @ [1 << 32, 1] for order in (1, -1))
            if not self.layout.directed or np.isin(backward, forward).mean() > _NEARLY_ALL:
                pairs = np.sort(pairs, axis=1)
        _, groups, counts = np.unique(pairs @ [1 << 32, 1], return_inverse=True, return_counts=True)
        return np.where((pairs < 0).any(axis=1) | (counts[groups] == 1), -1, groups)

    def row_identities(self, hash_cells: Callable[[], NDArray[Any]]) -> list[str] | None:
        """Return text by which to recognise each labelled row, if its id is only its position.

        The text has the row's keys, its time and the hash of its other cells. It also counts the
        earlier rows that are the same in all those.
        """
        layout, table = self.layout, self.layout.table
        if table in layout.keys.primary_keys or not layout.keys_of(table):
            return None
        ends = [
            np.array([*as_text(self.ids[key.target]), ""], object)[self.references[key]]
            for key in layout.keys_of(table)
        ]
        if layout.is_symmetric(table):
            ends = [np.minimum(*ends), np.maximum(*ends)]
        times = [self.times[table]] if self.times else []
        frame = pd.DataFrame(dict(enumerate([*ends, *times, hash_cells()[: self.size(table)]])))
        frame["count"] = frame.groupby(list(frame)).cumcount()
        return [json.dumps(row) for row in frame.itertuples(index=False)]

    def within(self, graph: Graph, nodes: Rows | None) -> Self:
        """Return a link task's two tables, with only those edges that a smaller graph has.

        Args:
            graph: The smaller graph. If its edges have times, any later rows are left out too.
            nodes: The positions of the nodes that it keeps, if it does not keep all.
        """
        [node_table, _], tables, ids = self.tables, dict(self.tables), dict(self.ids)
        pairs = np.stack([*self.references.values()], 1)
        if nodes is not None:
            positions = np.full(len(ids[node_table]) + 1, -1)
            positions[nodes] = np.arange(len(nodes))
            pairs, ids[node_table] = positions[pairs], ids[node_table][nodes]
            tables[node_table] = tables[node_table].rows(nodes)
        is_visible = (pairs >= 0).all(axis=1) & np.isin(pair_keys(pairs), pair_keys(graph.edges))
        if self.link_times is not None and graph.rows is not None and graph.rows.times is not None:
            is_visible &= self.link_times <= graph.rows.times.max(initial=-np.inf)
        references = dict(zip(self.references, np.where(is_visible, pairs.T, -1), strict=True))
        return replace(self, tables=tables, ids=ids, references=references)

    @cached_property
    def events(self) -> dict[str, Events]:
        """The events of each table."""
        events = {}
        for table in self.tables:
            rows, keys = np.arange(self.size(table)), self.layout.keys_of(table)
            references = [self.references[key] for key in keys]
            if self.layout.is_symmetric(table):
                rows = np.tile(rows, 2)
                references = [np.concatenate(references), np.concatenate(references[::-1])]
            by_column = {key.column: values for key, values in zip(keys, references, strict=True)}
            if table in self.times:
                own = np.nextafter(self.times[table], np.inf)[rows]
                events[table] = Events(rows, by_column, own, dict.fromkeys(by_column, own))
                continue
            inherited = {
                key.column: self._inherited(key, rows, by_column[key.column], (table,))
                for key in keys
            }
            latest = partial(np.max, axis=0)
            undated = np.full(len(rows), -np.inf)
            to_parent = {
                column: latest([undated, *(t for c, t in inherited.items() if c != column)])
                for column in inherited
            }
            events[table] = Events(
                rows, by_column, latest([undated, *inherited.values()]), to_parent
            )
        return events

    def visible_parents(self, key: ForeignKey, rows: Rows, times: Times) -> Rows:
        """Return the row that each of some events refers to, or -1 if it is not yet visible."""
        parents = np.append(self.events[key.table].references[key.column], -1)[rows]
        if key.table not in self.layout.time_columns:  # The event is then as old as its parents.
            return parents
        is_visible = np.append(self.events[key.target].visible_from, np.inf)[parents] <= times
        return np.where(is_visible, parents, -1)

    def described_at(self, key: ForeignKey) -> Times:
        """Return the time as of which each event's own summaries are computed, within a summary.

        For example, a customer's summary may average each order's number of earlier orders. `key`
        leads from the events to the summarised row. Every query that sees an event is at least as
        late as this time, so nothing comes from its future.
        """
        events = self.events[key.table]
        if not self.times:
            return np.full(len(events.rows), np.inf)
        times = events.visible_to_parent_from[key.column]
        if key.table not in self.times and key.target in self.times:
            parents = events.references[key.column]
            times = np.maximum(times, np.append(self.times[key.target], -np.inf)[parents])
        return times

    def _inherited(
        self, key: ForeignKey, rows: Rows, parents: Rows, visited: tuple[str, ...]
    ) -> Times:
        """Return the time from which the `parents` that some `rows` refer to by a key may be seen.

        A row without a time cannot be older than a dated row that it refers to, as an order's item
        is not older than the order. So it takes the latest time of such rows. If its key dangles,
        the missing row may be of any time, so it is never seen. A blank key sets no limit.
        """
        table, times = key.target, np.full(len(parents), -np.inf)
        if table in self.times:
            times = np.append(np.nextafter(self.times[table], np.inf), np.inf)[parents]
        elif self.times and table not in visited:
            for above in self.layout.keys_of(table):
                grandparents = np.append(self.references[above], -1)[parents]
                inherited = self._inherited(above, parents, grandparents, (*visited, table))
                times = np.maximum(times, inherited)
        if key in self.is_blank:
            times[np.append(self.is_blank[key], False)[rows] & (parents < 0)] = -np.inf
        return times
