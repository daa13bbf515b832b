"""Reading a node table, and joining it to the edges on id."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from geomoe._util.chunks import concatenate_chunks
from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.graph import Lengths, endpoint_masks
from geomoe.io.arrays import Array, append_blanks, blank, cell_at, equals, from_arrow, take
from geomoe.io.cells import Column, as_text, is_number, normalise_name
from geomoe.io.edge_list import EdgeList
from geomoe.io.edges import read_edges
from geomoe.io.id_column import ID_NAMES, choose_id_column
from geomoe.io.ids import are_whole_numbers, id_keys, unescape_formula, unify_numbers
from geomoe.io.options import ReadOptions
from geomoe.io.reading import read_table
from geomoe.io.table import MAX_TITLE_ROWS, Table

_TOTAL_ROW_IDS = ("total", "totals", "grandtotal")
_NODE_TABLE_NAMES = ("nodes", "vertices", "nodelist")


@dataclass(frozen=True)
class NodeTable:
    """A table with one row for each node of a graph, in the graph's order.

    Attributes:
        table: The rows.
        id_index: The position of the id column, or `None` if the ids are not a column.
    """

    table: Table
    id_index: int | None

    @property
    def id_name(self) -> str | None:
        """The name of the id column, if there is one."""
        return None if self.id_index is None else (self.table.names or [])[self.id_index]


def join_nodes(
    edges: Any,
    nodes: Any,
    id: str | None,
    default_id: str | None,
    label: str | None,
    options: ReadOptions,
    lengths: Lengths,
) -> tuple[EdgeList, NodeTable]:
    """Read edges and a node table, and renumber the edges so that node `i` is the table's row `i`.

    The arguments are those of `read_graph_and_nodes` and `read_listed_graph`. A row without edges
    is an isolated node. An endpoint that is allowed to lack a row gets a blank one at the end.
    """
    id_name = id or default_id
    raw_table = read_table(nodes, options.encoding, _NODE_TABLE_NAMES)
    expected_names = [name for name in (label, id, default_id) if name]
    table = find_node_header(raw_table, expected_names, id_name, ())
    edge_list = read_edges(edges, _likely_ids(table, id_name), options, lengths)
    edge_ids = as_text(edge_list.ids)
    if raw_table.names is None and not set(table.names or []).isdisjoint(edge_ids):
        # What was taken for the header holds an id, so it may be a node.
        table = find_node_header(raw_table, expected_names, id_name, set(edge_ids))

    is_endpoint = needs_row = np.asarray(endpoint_masks(edge_list.pairs, len(edge_ids)).any(axis=0))
    side, sides = _side_of_table(table, edge_list, id_name), edge_list.sides
    if sides and side is not None:
        needs_row = is_endpoint & (sides.node_sides == side)
        edge_ids = [text.removeprefix(sides.node_id(side, "")) for text in edge_ids]
    edge_id_column = np.array(edge_ids, object)
    are_numbered = are_whole_numbers(edge_id_column[needs_row].tolist())
    edge_keys = id_keys(edge_id_column, are_numbered)
    id_index = choose_id_column(
        table,
        take(edge_keys, needs_row),
        are_numbered,
        id,
        default_id,
        bool(options.endpoint_names),
    )
    table = _drop_total_row(table, id_index, edge_ids)

    matches = pc.index_in(edge_keys, id_keys(table.arrays[id_index], are_numbered))
    rows = np.full(len(edge_ids), -1)
    rows[~blank(matches)] = from_arrow(matches.drop_null())
    ids = _graph_ids(table.arrays[id_index], edge_list, side)
    if (lacks_row := is_endpoint & (rows < 0)).any():
        rows[lacks_row] = len(table) + np.arange(lacks_row.sum())
        ids = np.concatenate([ids.astype(object), edge_list.ids[lacks_row].astype(object)])
        table = _append_blank_rows(table, edge_list.ids[lacks_row])
    if sides:
        side_of_row = np.full(len(ids), -1 if side is None else side, np.int8)
        side_of_row[rows[is_endpoint]] = sides.node_sides[is_endpoint]
        sides = replace(sides, node_sides=side_of_row)
    pairs = concatenate_chunks(rows.take, edge_list.pairs)
    edge_list = replace(edge_list, ids=ids, pairs=pairs, sides=sides, node_rows=rows)
    return edge_list, NodeTable(table, id_index)


def find_node_header(
    table: Table, expected_names: list[str], id_name: str | None, edge_ids: Container[str]
) -> Table:
    """Take as the header the first row that holds an expected name, or else the first full row.

    If that full row is a node, the table has no header, and its columns are named by number.
    """
    if table.names is None and len(table):
        num_filled = np.full(min(len(table), MAX_TITLE_ROWS), table.num_columns)
        num_filled -= sum(blank(a[:MAX_TITLE_ROWS]) for a in table.arrays if a.null_count)
        full_rows = np.flatnonzero(num_filled > num_filled.max() / 2).tolist()
        names = {normalise_name(name) for name in expected_names if name not in table.default_names}
        header = next((row for row in full_rows if _is_header(table.row(row), names)), None)
        if header is None and _is_node_row(table, full_rows[0], id_name, edge_ids):
            return replace(table.rows(slice(full_rows[0], None)), names=table.default_names)
        table = table.with_header_row(full_rows[0] if header is None else header)
    if not len(table):
        raise InputError(f"{table.origin} has no rows of nodes.")
    return table


def _is_header(cells: list[Any], expected_names: set[str]) -> bool:
    """Return whether a row holds one of the expected names.

    If none is expected, the row must hold a name like `id`, and no number.
    """
    if not expected_names and any(map(is_number, cells)):
        return False
    return not (expected_names or set(ID_NAMES)).isdisjoint(map(normalise_name, cells))


def _is_node_row(table: Table, row: int, id_name: str | None, edge_ids: Container[str]) -> bool:
    """Return whether a row starts with an id that no row below it has."""
    if table.row(row) == [str(n) for n in range(table.num_columns)]:  # pandas' default header.
        return False
    ids = table.arrays[table.pick(id_name) if id_name and id_name in table.default_names else 0]
    id = cell_at(ids, row)
    return (is_number(id) or id in edge_ids) and not equals(ids[row + 1 :], id).any()


def _drop_total_row(table: Table, id_index: int, edge_ids: list[str]) -> Table:
    """Drop a spreadsheet's last row of sums, which would be one more node with huge numbers."""
    last_id = cell_at(table.arrays[id_index], -1)
    is_total = isinstance(last_id, str) and normalise_name(last_id) in _TOTAL_ROW_IDS
    if not is_total or last_id in edge_ids:
        return table
    log.warning("%s: the last row, %r, is left out as a row of sums.", table.origin, last_id)
    return table.rows(slice(-1))


def _likely_ids(table: Table, id_name: str | None) -> set[str]:
    """Return the values of the columns that may be the id, before the edges have settled that."""
    id_names = [normalise_name(id_name)] if id_name else ID_NAMES
    indices = [i for i, name in enumerate(table.names or []) if normalise_name(name) in id_names]
    return {id for index in indices or [0] for id in as_text(unify_numbers(table.arrays[index]))}


def _side_of_table(table: Table, edge_list: EdgeList, id_name: str | None) -> int | None:
    """Return the side of a bipartite graph that a table describes, if it describes only one."""
    if not (sides := edge_list.sides):
        return None
    table_ids = _likely_ids(table, id_name)
    ids_by_side = (as_text(edge_list.ids[sides.node_sides == side]) for side in (0, 1))
    has_rows = [not table_ids.isdisjoint(ids) for ids in ids_by_side]
    if all(has_rows):
        return None
    if any(has_rows) and not sides.prefixed:
        return has_rows.index(True)
    column_names = set(map(normalise_name, [id_name] if id_name else table.names or []))
    is_named = [normalise_name(name) in column_names for name in sides.names]
    if sum(is_named) == 1:
        return is_named.index(True)
    if sides.prefixed:
        raise InputError(
            f"{table.origin}: both sides of the graph have the same ids, so say which is meant. "
            f"For a table of one side, name its id column {sides.names[0]!r} or "
            f"{sides.names[1]!r}. For both, write ids like "
            f"{examples(edge_list.ids[edge_list.pairs[0]])}."
        )
    return None


def _graph_ids(id_column: Array, edge_list: EdgeList, side: int | None) -> Column:
    """Return a table's ids as the graph spells them, with any prefix of their side."""
    ids = unify_numbers(id_column)
    if side is not None and edge_list.sides and edge_list.sides.prefixed:
        return np.array([edge_list.sides.node_id(side, text) for text in as_text(ids)], object)
    if ids.dtype != object:
        return ids
    unescaped = (unescape_formula(id) if isinstance(id, str) else id for id in ids.tolist())
    return np.fromiter(unescaped, object)


def _append_blank_rows(table: Table, ids: Column) -> Table:
    log.warning(
        "%s has no row for %s, such as %s. Their cells count as blank.",
        table.origin,
        counted(len(ids), "node"),
        examples(ids, 3),
    )
    return replace(table, arrays=[append_blanks(array, len(ids)) for array in table.arrays])
