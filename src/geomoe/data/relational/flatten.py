"""Makes one graph of linked tables, with the labelled table's rows as its first nodes.

A table of two keys that nothing refers to is a relation, and its rows become edges. Any other
table's rows become nodes, and each of their keys becomes an edge. The labelled table's rows are
always nodes, so a labelled edge is a node that is joined to its two ends.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from geomoe._util.console import quietly
from geomoe.data.relational.tables import Layout, LinkedTables, Rows, Times
from geomoe.features.columns import ColumnChoices
from geomoe.graph import Graph
from geomoe.io.arrays import append_blanks, take, text_array
from geomoe.io.cells import as_text
from geomoe.io.table import Table

TABLE_COLUMN = "(the row's table)"  # A column of the joint table.


class EdgeType(NamedTuple):
    """The edges that one relation or one key makes.

    Attributes:
        table: The table that has a row for each edge.
        ends: The tables of the edges' sources and of their targets.
        pairs: Each row's source and target in the graph, or -1 where a key refers to nothing.
        visible_from: The time from which each of them may be seen.
        is_symmetric: Whether the two ends of an edge may be swapped.
        has_columns: Whether the table's other columns belong to the edges, and not to a node.
    """

    table: str
    ends: tuple[str, str]
    pairs: Rows
    visible_from: Times
    is_symmetric: bool = False
    has_columns: bool = False


def node_tables(layout: Layout) -> list[str]:
    """Return the tables whose rows are the model's nodes, in order. With a time, there is one."""
    return [layout.table] if layout.time_columns else _entity_tables(layout)


def _entity_tables(layout: Layout) -> list[str]:
    others = [t for t in layout.keys.tables if t != layout.table and not layout.is_relation(t)]
    return [layout.table, *(t for t in others if layout.keys_of(t) or layout.keys_to(t))]


def node_starts(linked: LinkedTables) -> dict[str, int]:
    """Return the position in the flat graph of each table's first row, if its rows are nodes."""
    tables = _entity_tables(linked.layout)
    return dict(zip(tables, np.cumsum([0, *map(linked.size, tables)]).tolist(), strict=False))


def edge_types(linked: LinkedTables) -> Iterator[EdgeType]:
    """Yield the flat graph's edges by their type, in an order that depends only on the layout."""
    layout, starts = linked.layout, node_starts(linked)
    for table in layout.keys.tables:
        keys, times = layout.keys_of(table), linked.events[table].visible_from
        ends = [
            np.where((rows := linked.references[key]) < 0, -1, rows + starts[key.target])
            for key in keys
        ]
        if table not in starts:
            if keys:
                names = keys[0].target, keys[1].target
                pairs, is_symmetric = np.stack(ends, 1), layout.is_symmetric(table)
                yield EdgeType(table, names, pairs, times[: len(pairs)], is_symmetric, True)
            continue
        own = starts[table] + np.arange(linked.size(table))
        if layout.is_symmetric(table):  # Its two keys are one type.
            own, ends, keys = np.tile(own, 2), [np.concatenate(ends)], keys[:1]
        for key, rows in zip(keys, ends, strict=True):
            yield EdgeType(table, (table, key.target), np.stack([own, rows], 1), times)


def flat_graph(linked: LinkedTables) -> Graph:
    """Return the simple undirected graph. A node of another table has an id like `author:12`."""
    first, *others = node_tables(linked.layout)
    ids = linked.ids[first]
    if others:
        prefixed = [f"{table}:{id}" for table in others for id in as_text(linked.ids[table])]
        ids = np.concatenate([ids.astype(object), np.array(prefixed, object)])
    types = [] if linked.times else edge_types(linked)  # `DatedGraph` adds the edges of dated rows.
    pairs = np.concatenate([np.empty((0, 2), np.int64), *(edges.pairs for edges in types)])
    pairs = np.sort(pairs[(pairs >= 0).all(axis=1)], axis=1)
    # Sorting makes the graph independent of the order of an edge's ends.
    with quietly():  # Repeated edges are merged only here, and count in the summaries.
        return Graph.from_positions(pairs[np.lexsort(pairs.T[::-1])], ids)


def flat_table(linked: LinkedTables, tables: list[str]) -> tuple[Table, ColumnChoices]:
    """Return one table of the rows of several, and the user's choices for its columns.

    The first table's columns keep their names and positions. Those of other tables follow with
    names like `author.age`, and are blank in every other table's rows. So each type of node has
    features of its own, and with them its own weights in a network's input layer.
    """
    first, *others = tables
    sizes, labelled = [*map(linked.size, tables)], linked.tables[first]
    own = linked.choices.get(first, ColumnChoices())
    if not others:
        return labelled, own
    total, names, categorical = sum(sizes), [*(labelled.names or [])], set(labelled.categorical)
    arrays = [append_blanks(array, total - sizes[0]) for array in labelled.arrays]
    chosen = {role: [*getattr(own, role)] for role in ("ignore", "text", "category")}
    for name, start, size in zip(others, np.cumsum(sizes), sizes[1:], strict=False):
        table, rows = linked.tables[name], np.full(total, size)
        rows[start : start + size] = np.arange(size)
        for index in sorted(set(range(table.num_columns)) - linked.role_columns(name)):
            names.append(f"{name}.{(table.names or [])[index]}")
            arrays.append(take(append_blanks(table.arrays[index], 1), rows))
        categorical |= {f"{name}.{column}" for column in table.categorical}
        for role, columns in chosen.items():
            theirs = getattr(linked.choices.get(name, ColumnChoices()), role)
            columns += [f"{name}.{column}" for column in theirs]
    kinds: pa.Array = take(text_array(tables), np.repeat(np.arange(len(tables)), sizes))
    chosen["category"].append(TABLE_COLUMN)
    joint = Table(
        labelled.origin,
        [*arrays, kinds],
        [*names, TABLE_COLUMN],
        labelled.separator,
        categorical=frozenset(categorical),
    )
    return joint, ColumnChoices(text_model=own.text_model, **chosen)
