"""Where an edge table's edges start, and which row names their columns."""

import re
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import Any

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.io.cells import Column, blank, is_number, plain
from geomoe.io.ends import named_ends
from geomoe.io.formats.opening import extension
from geomoe.io.ids import whole_number
from geomoe.io.table import MOST_TITLE_ROWS, Table

_SAMPLE_ROWS = 1000
_DIGITS = re.compile(r"\d+")


def find_header(table: Table, known_ids: Container[str], chosen: tuple[str, str] | None) -> Table:
    """Leaves out the title and the header, which are the rows above the first edge."""
    top = range(min(MOST_TITLE_ROWS, len(table)))
    if chosen and (names := {plain(name) for name in chosen if name not in table.numerals}):
        for row in top:
            if names <= set(map(plain, table.row(row))):
                return table.under_header(row)
        chosen = None
    first, *others = table.row(0)
    if first is None and others[1:] and others == [str(n) for n in range(len(others))]:
        return table.under_header(0)  # pandas numbers the columns that have no names.
    if extension(Path(table.origin)) == ".ncol" and not named_ends(table.row(0)):
        return table  # The format has no header.
    ends = [table.pick(name) for name in chosen] if chosen else [0, 1]
    order = ends + [index for index in range(len(table.columns)) if index not in ends]
    ends_first = replace(table, columns=[table.columns[index] for index in order])
    start, has_header = _first_edge(ends_first, top, known_ids)
    return table.under_header(start - 1) if has_header else table.rows(slice(start, None))


def _first_edge(table: Table, top: range, known_ids: Container[str]) -> tuple[int, bool]:
    """The row at which the edges start, and whether the one above it is their header."""
    first_edge = next((row for row in top if _is_edge(table, row, known_ids)), None)
    above = range(len(top) if first_edge is None else first_edge)
    for row in top:  # A title can pass for an edge, and an edge between words for a header.
        if named_ends(table.row(row)) and (row in above or _is_title_end(table, row, known_ids)):
            return row + 1, True
    filled = [row for row in above if sum(cell is not None for cell in table.row(row)) > 1]
    if not filled:
        return len(above), False
    ends = examples(table.row(filled[-1 if known_ids else 0])[:2])
    if first_edge is not None and all(map(_all_numbers, table.columns[:2])):
        return filled[-1] + 1, True
    if first_edge is None or (len(filled) > 1 and not known_ids):
        raise InputError(
            f"{table.origin}: cannot tell whether the row {ends} is a title, a header or an edge. "
            "Put the header 'source,target' just above the edges."
        )
    log.warning(
        "%s: took the row %s for a header, since neither name appears again. If it is an edge, "
        "put the header 'source,target' above it.",
        table.origin,
        ends,
    )
    return filled[-1] + 1, True


def _all_numbers(column: Column) -> bool:
    cells = column[min(MOST_TITLE_ROWS, len(column) // 2) :][:_SAMPLE_ROWS]
    filled = cells[~blank(cells)]
    return len(filled) > 0 and all(map(is_number, filled))


def _is_edge(table: Table, row: int, known_ids: Container[str]) -> bool:
    cells = table.row(row)
    if None in cells[:2]:  # An end is missing, or else it is a title or an unnamed column's header.
        return any(is_number(end) or end in known_ids for end in cells[:2])
    if any(end in known_ids for end in cells[:2]):
        return True
    if any(is_number(c) and _all_numbers(n) for c, n in zip(cells, table.columns, strict=True)):
        return True
    if named_ends(cells):
        return False
    has_attributes = len(cells) > 2 and str(cells[2]).startswith("{")  # networkx writes no header.
    return has_attributes or _recurs(table, cells[:2], row) or _is_numbered_like_below(table, row)


def _is_numbered_like_below(table: Table, row: int) -> bool:
    """Whether both cells differ only in their digits from the ids below, as ``u7`` from ``u12``."""
    names = table.row(row)[:2]
    if [_DIGITS.findall(name) for name in names] in ([["0"], ["1"]], [["1"], ["2"]]):
        return False  # As in the header user1,user2.
    return all(
        _DIGITS.search(name)
        and {_DIGITS.sub("0", str(cell)) for cell in column[row + 1 :][:_SAMPLE_ROWS]}
        == {_DIGITS.sub("0", name)}
        for name, column in zip(names, table.columns, strict=False)
    )


def _recurs(table: Table, names: list[Any], row: int) -> bool:
    below = [column[row + 1 :] for column in table.columns[:2]]
    nearest_first = [column[:_SAMPLE_ROWS] for column in below] + below
    return any((cells == name).any() for cells in nearest_first for name in filter(None, names))


def _is_title_end(table: Table, row: int, known_ids: Container[str]) -> bool:
    """Whether nothing in the first column, down to this row, is a node."""
    names = [*table.columns[0][: row + 1], table.columns[1][row]]
    return not any(name in known_ids for name in names) and not _recurs(table, names, row)


def without_false_first_edge(table: Table, known_ids: Container[str]) -> Table:
    """With no header, the first row may count the nodes and edges, or number the columns."""
    cells = [cell for cell in table.row(0) if cell is not None]
    if len(table) < 5 or len(cells) < 2 or not all(map(whole_number, cells)):
        return table
    is_counts = str(len(table) - 1) in cells[1:3] and len(cells) <= 3
    if not is_counts and cells != [str(n) for n in range(len(table.columns))]:
        return table
    if not is_counts and _recurs(table, cells[:2], 0):
        return table
    nodes = {*table.columns[0][1:].tolist(), *table.columns[1][1:].tolist()}
    strangers = [end for end in cells[:2] if end not in nodes and end not in known_ids]
    counts_nodes = is_counts and cells[0] == str(len(nodes))
    if (counts_nodes and (strangers or len(cells) == 3)) or (known_ids and len(strangers) == 2):
        log.warning("%s: left out the first row, %s, as no edge.", table.origin, examples(cells))
        return table.rows(slice(1, None))
    if counts_nodes or len(strangers) == 2 or (is_counts and strangers):
        log.warning(
            "%s: read the first row, %s, as an edge. If it %s, remove it.",
            table.origin,
            examples(cells),
            "counts the nodes and edges" if is_counts else "is a header",
        )
    return table
