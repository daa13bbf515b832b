"""Finding where the edges of a text file or sheet start, below any title and header."""

import re
from collections.abc import Container
from pathlib import Path
from typing import Any

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.io.arrays import Array, concatenate, equals, factorize, to_numpy
from geomoe.io.cells import as_text, is_number, normalise_name
from geomoe.io.endpoints import endpoints_by_name
from geomoe.io.formats.opening import extension
from geomoe.io.ids import whole_number
from geomoe.io.table import MAX_TITLE_ROWS, Table

_SAMPLE_ROWS = 1000
_DIGITS = re.compile(r"\d+")


def find_edge_header(
    table: Table, known_ids: Container[str], endpoint_names: tuple[str, str] | None
) -> Table:
    """Return the rows from the first edge on, named by the header above them if there is one.

    Args:
        table: A table that has no names yet.
        known_ids: Ids from a node table. A row that holds one is an edge.
        endpoint_names: The source and target columns, if the user gave them.

    Raises:
        InputError: If a row could be a title, a header or an edge.
    """
    top_rows = range(min(MAX_TITLE_ROWS, len(table)))
    choices = endpoint_names or ()
    if names := {normalise_name(name) for name in choices if name not in table.default_names}:
        for row in top_rows:
            if names <= set(map(normalise_name, table.row(row))):
                return table.with_header_row(row)
        choices = ()
    first, *others = table.row(0)
    if first is None and others[1:] and others == [str(n) for n in range(len(others))]:
        return table.with_header_row(0)  # pandas numbers the columns that have no names.
    if extension(Path(table.origin)) == ".ncol" and not endpoints_by_name(table.row(0)):
        return table  # The format has no header.
    endpoints = [table.pick(name) for name in choices] or [0, 1]
    order = endpoints + [index for index in range(table.num_columns) if index not in endpoints]
    start, has_header = _find_first_edge(table.select(order), top_rows, known_ids)
    return table.with_header_row(start - 1) if has_header else table.rows(slice(start, None))


def _find_first_edge(table: Table, top_rows: range, known_ids: Container[str]) -> tuple[int, bool]:
    """Return the row of the first edge, and whether the row above it is a header.

    Here and in the helpers below, the source and the target are the table's first two columns.
    """
    first_edge = next((row for row in top_rows if _is_edge(table, row, known_ids)), None)
    rows_above = range(len(top_rows) if first_edge is None else first_edge)
    for row in top_rows:  # A title can pass for an edge, and an edge between words for a header.
        if endpoints_by_name(table.row(row)) and (
            row in rows_above or _has_no_nodes_down_to(table, row, known_ids)
        ):
            return row + 1, True
    candidates = [row for row in rows_above if sum(cell is not None for cell in table.row(row)) > 1]
    if not candidates:
        return len(rows_above), False
    if first_edge is not None and all(map(_holds_numbers, table.arrays[:2])):
        return candidates[-1] + 1, True
    shown_row = examples(table.row(candidates[-1 if known_ids else 0])[:2])
    if first_edge is None or (len(candidates) > 1 and not known_ids):
        raise InputError(
            f"{table.origin}: cannot tell whether the row {shown_row} is a title, a header or an "
            "edge. Put the header 'source,target' just above the edges."
        )
    log.warning(
        "%s: took the row %s for a header, since neither name appears again. If it is an edge, "
        "put the header 'source,target' above it.",
        table.origin,
        shown_row,
    )
    return candidates[-1] + 1, True


def _holds_numbers(array: Array) -> bool:
    """Return whether a column holds only numbers, judging by cells below any title."""
    sample = to_numpy(array[min(MAX_TITLE_ROWS, len(array) // 2) :][:_SAMPLE_ROWS])
    filled = [cell for cell in sample if cell is not None]
    return bool(filled) and all(map(is_number, filled))


def _is_edge(table: Table, row: int, known_ids: Container[str]) -> bool:
    """Return whether a row looks like an edge, and not like a title or a header."""
    cells = table.row(row)
    if None in cells[:2]:  # This is a title, a header with an unnamed column, or a faulty edge.
        return any(is_number(id) or id in known_ids for id in cells[:2])
    if any(id in known_ids for id in cells[:2]):
        return True
    columns = zip(cells, table.arrays, strict=True)
    if any(is_number(cell) and _holds_numbers(array) for cell, array in columns):
        return True
    if endpoints_by_name(cells):
        return False
    has_dictionary = len(cells) > 2 and str(cells[2]).startswith("{")  # networkx writes no header.
    return has_dictionary or _recurs_below(table, cells[:2], row) or _is_like_ids_below(table, row)


def _is_like_ids_below(table: Table, row: int) -> bool:
    """Return whether both cells differ only in their digits from the ids below, as `u7` does."""
    cells = table.row(row)[:2]
    if [_DIGITS.findall(cell) for cell in cells] in ([["0"], ["1"]], [["1"], ["2"]]):
        return False  # As in the header user1,user2.
    return all(
        _DIGITS.search(cell)
        and {_DIGITS.sub("0", id) for id in as_text(array[row + 1 :][:_SAMPLE_ROWS])}
        == {_DIGITS.sub("0", cell)}
        for cell, array in zip(cells, table.arrays, strict=False)
    )


def _recurs_below(table: Table, cells: list[Any], row: int) -> bool:
    """Return whether any of these cells is a source or a target below a row."""
    below = [array[row + 1 :] for array in table.arrays[:2]]
    nearest_first = [array[:_SAMPLE_ROWS] for array in below] + below
    return any(equals(array, cell).any() for array in nearest_first for cell in filter(None, cells))


def _has_no_nodes_down_to(table: Table, row: int, known_ids: Container[str]) -> bool:
    """Return whether neither this row nor the first cell of any row above it names a node."""
    cells = [*table.column(0, slice(row + 1)), table.row(row)[1]]
    return not any(cell in known_ids for cell in cells) and not _recurs_below(table, cells, row)


def drop_false_first_edge(table: Table, known_ids: Container[str]) -> Table:
    """Drop a first row that counts the nodes and edges, or that numbers the columns.

    The table has no header. If the row may be an edge after all, it stays, with a warning.
    """
    cells = [cell for cell in table.row(0) if cell is not None]
    if len(table) < 5 or len(cells) < 2 or not all(map(whole_number, cells)):
        return table
    counts_edges = str(len(table) - 1) in cells[1:3] and len(cells) <= 3
    numbers_columns = cells == [str(n) for n in range(table.num_columns)]
    if not counts_edges and (not numbers_columns or _recurs_below(table, cells[:2], 0)):
        return table
    ids = set(factorize(concatenate([array[1:] for array in table.arrays[:2]]))[0])
    num_unknown = sum(cell not in ids and cell not in known_ids for cell in cells[:2])
    counts_nodes = counts_edges and cells[0] == str(len(ids))
    if (counts_nodes and (num_unknown or len(cells) == 3)) or (known_ids and num_unknown == 2):
        log.warning("%s: left out the first row, %s, as no edge.", table.origin, examples(cells))
        return table.rows(slice(1, None))
    if counts_nodes or num_unknown == 2 or (counts_edges and num_unknown):
        log.warning(
            "%s: read the first row, %s, as an edge. If it %s, remove it.",
            table.origin,
            examples(cells),
            "counts the nodes and edges" if counts_edges else "is a header",
        )
    return table
