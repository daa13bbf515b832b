"""Node tables, and their join with the edges on id."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from geomoe._util.chunks import concatenate_chunks
from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.graph import Graph, Lengths, used_ends
from geomoe.io.cells import Column, as_text, is_number, plain
from geomoe.io.edge_list import EdgeList
from geomoe.io.edges import read_edges
from geomoe.io.id_column import ID_NAMES, choose_id_column
from geomoe.io.ids import are_whole_numbers, id_keys, restored, unify_numbers
from geomoe.io.options import DEFAULT_OPTIONS, ReadOptions
from geomoe.io.reading import read_table
from geomoe.io.table import MOST_TITLE_ROWS, Table

_TOTALS = ("total", "totals", "grandtotal")
_SHEETS = ("nodes", "vertices", "nodelist")


@dataclass(frozen=True)
class NodeTable:
    """A table with one row per node of a graph, in the graph's order."""

    table: Table
    id_index: int | None

    @property
    def id_name(self) -> str | None:
        return None if self.id_index is None else (self.table.names or [])[self.id_index]


def join_nodes(
    edges: Any,
    nodes: Any,
    id: str | None,
    usual_id: str | None,
    label: str | None,
    options: ReadOptions = DEFAULT_OPTIONS,
    lengths: Lengths = None,
    takes_lengths: bool = False,
) -> tuple[Graph, NodeTable]:
    """The graph whose nodes are the table's rows. A row without edges is an isolated node."""
    return join_listed(edges, nodes, id, usual_id, label, options, lengths, takes_lengths)[:2]


def join_listed(
    edges: Any,
    nodes: Any,
    id: str | None,
    usual_id: str | None,
    label: str | None,
    options: ReadOptions,
    lengths: Lengths,
    takes_lengths: bool,
) -> tuple[Graph, NodeTable, EdgeList]:
    listing, table = _joined(edges, nodes, id, usual_id, label, options, lengths)
    graph = listing.graph()
    listing.report(graph, takes_lengths)
    if len(alone := graph.ids[graph.degrees == 0]):
        log.warning(
            "No edge reaches %s, such as %s.", counted(len(alone), "node"), examples(alone, 3)
        )
    return graph, table, listing


def _joined(
    edges: Any,
    nodes: Any,
    id: str | None,
    usual_id: str | None,
    label: str | None,
    options: ReadOptions,
    lengths: Lengths,
) -> tuple[EdgeList, NodeTable]:
    read = read_table(nodes, options.encoding, _SHEETS)
    expected = [name for name in (label, id, usual_id) if name]
    table = _with_header(read, expected, id or usual_id, ())
    listing = read_edges(edges, _likely_ids(table, id or usual_id), options, lengths)
    is_end = used_ends(listing.pairs, len(listing.ids)).any(axis=0)
    texts = as_text(listing.ids)
    if read.names is None and table.names and not set(texts).isdisjoint(table.names):
        table = _with_header(read, expected, id or usual_id, set(texts))

    side = _described_side(table, listing, id or usual_id)
    wanted = is_end
    if side is not None and listing.sides:
        wanted = is_end & (listing.sides.of_nodes == side)
        texts = [text.removeprefix(listing.sides.id(side, "")) for text in texts]
    own = np.array(texts, object)
    numbered = are_whole_numbers(own[wanted].tolist())
    ends = id_keys(own[wanted], numbered)
    id_index = choose_id_column(table, ends, numbered, id, usual_id, bool(options.ends))
    table = _without_totals(table, id_index, texts)

    row_of = {key: row for row, key in enumerate(id_keys(table.columns[id_index], numbered))}
    rows = np.array([row_of.get(key, -1) for key in id_keys(own, numbered)], np.int64)
    rowless = is_end & (rows < 0)
    rows[rowless] = len(table) + np.arange(rowless.sum())
    ids = _own_ids(table.columns[id_index], listing, side)
    if rowless.any():
        ids = np.concatenate([ids.astype(object), listing.ids[rowless].astype(object)])
        table = _with_blank_rows(table, listing.ids[rowless])
    sides = listing.sides
    if sides:
        of_nodes = np.full(len(ids), -1 if side is None else side, np.int8)
        of_nodes[rows[is_end]] = sides.of_nodes[is_end]
        sides = replace(sides, of_nodes=of_nodes)
    joined = replace(
        listing, ids=ids, pairs=concatenate_chunks(rows.take, listing.pairs), sides=sides
    )
    return joined, NodeTable(table, id_index)


def _with_header(table: Table, expected: list[str], id: str | None, ends: Container[str]) -> Table:
    """The header is the first row that holds an expected name, or else the first full row."""
    if table.names is None and len(table):
        top = np.array([cells[:MOST_TITLE_ROWS] for cells in table.columns], object).T
        filled = top.astype(bool).sum(axis=1)
        full = np.flatnonzero(filled > filled.max() / 2).tolist()
        names = {plain(name) for name in expected if name not in table.numerals}
        if names:
            named = (row for row in full if not names.isdisjoint(map(plain, top[row])))
        else:
            worded = (row for row in full if not any(map(is_number, top[row])))
            named = (row for row in worded if not set(ID_NAMES).isdisjoint(map(plain, top[row])))
        header = next(named, None)
        if header is None and _is_node(table, full[0], id, ends):
            return replace(table.rows(slice(full[0], None)), names=table.numerals)
        table = table.under_header(full[0] if header is None else header)
    if not len(table):
        raise InputError(f"{table.origin} has no rows of nodes.")
    return table


def _without_totals(table: Table, id_index: int, ids: list[str]) -> Table:
    """A spreadsheet's last row of sums would be one more node, with huge numbers."""
    last = table.columns[id_index][-1]
    if not isinstance(last, str) or plain(last) not in _TOTALS or last in ids:
        return table
    log.warning("%s: the last row, %r, is left out as a row of sums.", table.origin, last)
    return table.rows(slice(-1))


def _is_node(table: Table, row: int, id: str | None, ends: Container[str]) -> bool:
    """Whether a row starts with an id that no row below it has."""
    if table.row(row) == [str(n) for n in range(len(table.columns))]:  # pandas' default header.
        return False
    ids = table.columns[table.pick(id) if id and id in table.numerals else 0]
    return (is_number(ids[row]) or ids[row] in ends) and ids[row] not in ids[row + 1 :].tolist()


def _likely_ids(table: Table, name: str | None) -> set[str]:
    """Before the id column is known: the values of the one named, or of those that look like it."""
    wanted = [plain(name)] if name else ID_NAMES
    columns = [
        c for n, c in zip(table.names or [], table.columns, strict=True) if plain(n) in wanted
    ]
    return {
        text for cells in columns or table.columns[:1] for text in as_text(unify_numbers(cells))
    }


def _described_side(table: Table, listing: EdgeList, id: str | None) -> int | None:
    """Which side of a bipartite graph the table is about, if it is about only one."""
    if not (sides := listing.sides):
        return None
    known, texts = _likely_ids(table, id), np.array(as_text(listing.ids), object)
    has_rows = [not known.isdisjoint(texts[sides.of_nodes == side].tolist()) for side in (0, 1)]
    if all(has_rows):
        return None
    names = [plain(id)] if id else list(map(plain, table.names or []))
    by_name = [plain(name) in names for name in sides.names]
    if sum(has_rows) == 1 and not sides.prefixed:
        return has_rows.index(True)
    if sum(by_name) == 1:
        return by_name.index(True)
    if sides.prefixed:
        first = listing.ids[listing.pairs[0]]
        raise InputError(
            f"{table.origin}: both sides of the graph have the same ids, so say which is meant. "
            f"For a table of one side, name its id column {sides.names[0]!r} or "
            f"{sides.names[1]!r}. For both, write ids like {examples(first)}."
        )
    return None


def _own_ids(cells: Column, listing: EdgeList, side: int | None) -> Column:
    ids = unify_numbers(cells)
    if side is not None and listing.sides and listing.sides.prefixed:
        return np.array([listing.sides.id(side, text) for text in as_text(ids)], object)
    if ids.dtype != object:
        return ids
    return np.fromiter((restored(id) if isinstance(id, str) else id for id in ids.tolist()), object)


def _with_blank_rows(table: Table, ids: Column) -> Table:
    log.warning(
        "%s has no row for %s, such as %s. Their cells count as blank.",
        table.origin,
        counted(len(ids), "node"),
        examples(ids, 3),
    )
    blanks = np.full(len(ids), None)
    return replace(table, columns=[np.concatenate([cells, blanks]) for cells in table.columns])
