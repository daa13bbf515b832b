"""Signs that a table, read as a list of edges, would not give the user's graph."""

import re
from typing import NoReturn

import numpy as np

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.graph import used_ends
from geomoe.io.cells import Column, as_text, blank, is_number, warn_of_lookalikes
from geomoe.io.ends import Ends, named_ends, stem
from geomoe.io.ids import rounded_ids, rounding_advice, whole_number
from geomoe.io.table import Table

_SAMPLE = 1000
_CORNER = 30
_LIST_MARKS = re.compile(r"""[\s,;|\[\](){}'"]+""")
_NO_ID = {"NULL", "null", "nan", "NaN", "None", "N/A", "#N/A", "<NA>"}
_THINGS = re.compile(r"item|product|movie|film|book|song|track|artist|business")
_ROUNDED = re.compile(r"\d\.\d{2,5}E\+\d\d")


def _refuse(table: Table, looks_like: str, remedy: str) -> NoReturn:
    raise InputError(
        f"{table.origin} looks like {looks_like}. {remedy} If it does have an edge in each row, "
        "name the ends with `source=` and `target=`."
    )


def refuse_other_layouts(table: Table) -> None:
    """Takes the table as it was read, with any header still among its rows."""
    width = len(table.columns)
    if width < 3 or named_ends(table.names or table.row(0)):
        return
    corner = np.array([cells[:_CORNER] for cells in table.columns[:_CORNER]], object).T
    body = set(as_text(corner[1:, 1:].ravel())) - _NO_ID - {"NA", "True", "False"}
    if all(map(is_number, body)):
        if _is_matrix(table, corner, body):
            _refuse(
                table,
                "an adjacency matrix",
                "Save a row for each edge, or a Matrix Market file (scipy.io.mmwrite).",
            )
        has_no_header = all(map(is_number, (table.names or corner[0])[1:]))
        if len(table) in (2, 3) and width > 2 * len(table) + 1 and has_no_header:
            _refuse(table, "an edge_index, with a column for each edge", "Transpose it.")
    if table.names is None:
        _refuse_rows_of_nodes(table)


def _is_matrix(table: Table, corner: Column, values: set[str]) -> bool:
    width, is_binary = len(table.columns), values <= {"0", "1", "0.0", "1.0"}
    header, first = table.names or as_text(corner[0]), as_text(corner[:, 0])
    row_names = first if table.names else first[1:]
    if len(set(row_names)) > 2 and header[1:_CORNER] == row_names[: _CORNER - 1]:
        return True
    second = set(as_text(corner[1:, 1]))
    if abs(len(table) - width) > 1:
        is_crossed = corner[0, 0] is None and not any(map(is_number, row_names))
        is_narrow = width <= 4 or len(table) <= 3
        return not is_narrow and (is_crossed or (is_binary and len(second) <= 2))
    if len(second) > 2 and all(map(whole_number, second)) and not all(map(whole_number, values)):
        return False  # Ids, and then other numbers.
    if width > 7 or (is_binary and len(set(first[1:])) <= 2 and None not in corner[1:]):
        return True
    body = corner[-min(corner.shape) :, -min(corner.shape) :]
    return len(body) > 3 and (bool((body == body.T).all()) or len(set(body.diagonal())) == 1)


def _refuse_rows_of_nodes(table: Table) -> None:
    """The cells after the second are nodes too, and the rows are ragged or mirror each other."""
    heads = table.columns[0].tolist()
    rows = {cells[0]: set(cells[1:]) - {None} for cells in map(table.row, range(len(heads[:100])))}
    further = {cell for cells in table.columns[2:] for cell in cells[:100].tolist()} - {None}
    widths = len(np.unique(sum(~blank(cells[:_SAMPLE]) for cells in table.columns)))
    has_heads = len(set(heads[:_SAMPLE])) == len(heads[:_SAMPLE])
    if len(rows) < 4 or not (has_heads or widths > 3):
        return
    nodes = {*(head.rstrip(":") for head in heads if head), *table.columns[1].tolist()}
    if len(further & nodes) <= len(further) / 2:
        return
    if not has_heads:
        _refuse(table, "a list of nodes in each row", "Give each edge a row of its own.")
    mutual = [node in rows[other] for node in rows for other in rows[node] if other in rows]
    if widths > 2 or (len(mutual) > len(rows) and all(mutual)):
        _refuse(
            table,
            "an adjacency list, with a node and all its neighbours in each row",
            "Give it the extension .adjlist, and no header.",
        )
    if len(table.columns) > 3 and len(further & nodes) > max(0.9 * len(further), len(rows) / 2, 8):
        _refuse(
            table,
            "an adjacency list, as its other columns hold nodes too",
            "Give it the extension .adjlist, and no header.",
        )


def refuse_odd_ids(table: Table, ids: Column, pairs: Column) -> None:
    texts = [text for text in ids[:_SAMPLE].tolist() if isinstance(text, str)]
    unclosed = [t for t in texts if sum(map(t.count, "([{")) > sum(map(t.count, ")]}"))]
    if len(unclosed) > max(1, len(texts) / 5):
        _refuse(
            table,
            f"text cut at the wrong places, as ids like {examples(unclosed, 2)} have unclosed "
            "brackets",
            "If spaces separate its cells, give it the extension .edgelist; or quote the cells.",
        )
    lists = [cell for cell in ids[:_SAMPLE].tolist() if _LIST_MARKS.search(str(cell))]
    if len(lists) <= max(1, len(ids[:_SAMPLE]) / 10):
        return
    known = set(as_text(ids))
    is_list = np.zeros(len(ids), bool)
    is_list[:_SAMPLE] = [_is_list_of(text, known) for text in as_text(ids[:_SAMPLE])]
    lists = ids[is_list].tolist()
    # A node's name may hold other names, but then such names stand at both ends.
    if len(lists) > max(1, len(ids[:_SAMPLE]) / 10) and not is_list[pairs].any(axis=0).all():
        _refuse(
            table,
            f"lists of neighbours, as cells like {examples(lists, 2)} hold other ids",
            "Give each edge a row of its own (DataFrame.explode).",
        )


def _is_list_of(text: str, known: set[str]) -> bool:
    items = [item for item in _LIST_MARKS.split(text) if item]
    if len(items) < 2 or (len(items) == 2 and text[0] == "("):  # A pair names a node of a grid.
        return False
    if text[0] + text[-1] in ("[]", "{}") and "," in text:
        return True
    if text in (" ".join(items), ", ".join(items)) and not all(map(is_number, items)):
        return len(items) > 2 and known.issuperset(items)  # Two words are more likely a name.
    return sum(item in known for item in items) > len(items) / 2


def warn_of_odd_ids(ids: Column) -> None:
    """With no node table to check against, a mistyped id would silently become a node."""
    if ids.dtype != object or "".join(texts := as_text(ids)).isdigit():
        return
    words = [text for text in texts if not (text.isascii() and is_number(text))]
    negative = [text for text in texts if text.startswith("-")]
    warn_of_lookalikes(words, "ids")
    if 0 < len(words) < len(ids) / 10:
        log.warning("Nearly all ids are numbers, but these are nodes too: %s.", examples(words))
    elif vague := [word for word in words if word in _NO_ID] + negative * (negative == ["-1"]):
        log.warning("%s counts as a node. If it means none, remove its rows.", examples(vague))


def refuse_lone_edges(table: Table, ids: Column, pairs: Column) -> None:
    """Two columns that determine each other, like a name and its code, are not an edge's ends."""
    if named_ends(table.names or []):
        return
    partner, pairs = np.zeros(len(ids), np.int64), pairs[: 100 * _SAMPLE]
    partner[pairs] = pairs[:, ::-1]
    if len(table.columns) > 2 and len(ids) > 20 and (partner[pairs] == pairs[:, ::-1]).all():
        _refuse(
            table,
            "a table whose first columns are not the ends, as no two of their edges meet",
            "Check that it is the file of edges.",
        )


def refuse_rounded_ids(table: Table, ids: Column) -> None:
    if rounded := rounded_ids(ids):
        raise InputError(f"{table.origin}: {rounding_advice(rounded)}")


def warn_of_rounded_ids(table: Table, ids: Column) -> None:
    """Warn of node ids that a spreadsheet seems to have rounded to scientific notation.

    Among names, an id like ``2.31E+13`` may be a spreadsheet's damage or a name of its own.
    """
    if ids.dtype == object and (rounded := list(filter(_ROUNDED.fullmatch, as_text(ids)))):
        log.warning(
            "%s: a spreadsheet seems to have rounded ids like %s, which may merge nodes.",
            table.origin,
            examples(rounded, 2),
        )


def warn_of_two_sides(table: Table, ends: Ends, ids: Column, pairs: Column) -> None:
    """Users and items that are both numbered from 0 or 1 would pass for the same nodes."""
    names = [table.names[end] for end in ends] if table.names else []
    stems = set(map(stem, names))
    if named_ends(names) or len(stems) == 1 or len(pairs) < 10:
        return
    texts = as_text(ids)
    if not "".join(texts).isdecimal() or max(map(len, texts)) > 18:
        return
    numbers = np.array(texts, np.int64)
    sides = [numbers[used] for used in used_ends(pairs, len(ids))]
    fewer, more = sorted(map(len, sides))
    are_two_counts = sides[0].min() == sides[1].min() <= 1 and fewer < 0.9 * more
    has_no_gaps = all(len(side) == np.ptp(side) + 1 for side in sides)
    are_ids = bool(names) and all(name.endswith("id") for name in stems)
    is_one_a_thing = sum(bool(_THINGS.search(name)) for name in stems) == 1
    are_two_kinds = is_one_a_thing or (are_two_counts and (has_no_gaps or are_ids))
    if are_two_kinds and np.isin(sides[0], sides[1]).any():
        log.warning(
            "%s: equal numbers at the two ends were taken for one node. If they are different "
            "things, like users and items, use `bipartite=True`.",
            table.origin,
        )
