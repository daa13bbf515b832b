"""Signs that a table, if it were read as a list of edges, would not give the user's graph.

The `refuse_` functions raise `InputError`, and the `warn_` functions log a warning.
"""

import re
from typing import NoReturn

import numpy as np

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.graph import endpoint_masks
from geomoe.io.arrays import blank, factorize
from geomoe.io.cells import Column, as_text, is_number, warn_of_lookalikes
from geomoe.io.endpoint_evidence import ColumnPair
from geomoe.io.endpoints import endpoints_by_name, name_stem
from geomoe.io.ids import rounded_ids, rounding_advice, whole_number
from geomoe.io.table import Table

_SAMPLE_SIZE = 1000
_CORNER_SIZE = 30
_LIST_PUNCTUATION = re.compile(r"""[\s,;|\[\](){}'"]+""")
_NULL_WORDS = {"NULL", "null", "nan", "NaN", "None", "N/A", "#N/A", "<NA>"}
_ITEM_NAME = re.compile(r"item|product|movie|film|book|song|track|artist|business")
_SPREADSHEET_NOTATION = re.compile(r"\d\.\d{2,5}E\+\d\d")
_ADJLIST_ADVICE = "Give it the extension .adjlist, and no header."


def _refuse(table: Table, looks_like: str, remedy: str) -> NoReturn:
    raise InputError(
        f"{table.origin} looks like {looks_like}. {remedy} If it does have an edge in each row, "
        "name the ends with `source=` and `target=`."
    )


def refuse_other_layouts(table: Table) -> None:
    """Refuse an adjacency matrix, an `edge_index` or an adjacency list.

    The table is as it was read, so a text file's header is still among its rows.
    """
    width = table.num_columns
    if width < 3 or endpoints_by_name(table.names or table.row(0)):
        return
    corner = table.select(range(min(width, _CORNER_SIZE))).head(_CORNER_SIZE)
    values = set(as_text(corner[1:, 1:].ravel())) - _NULL_WORDS - {"NA", "True", "False"}
    if all(map(is_number, values)):
        if _is_adjacency_matrix(table, corner, values):
            remedy = "Save a row for each edge, or a Matrix Market file (scipy.io.mmwrite)."
            _refuse(table, "an adjacency matrix", remedy)
        has_no_header = all(map(is_number, (table.names or corner[0])[1:]))
        if len(table) in (2, 3) and width > 2 * len(table) + 1 and has_no_header:
            _refuse(table, "an edge_index, with a column for each edge", "Transpose it.")
    if table.names is None:
        _refuse_adjacency_list(table)


def _is_adjacency_matrix(table: Table, corner: Column, values: set[str]) -> bool:
    """Return whether a table looks like an adjacency matrix.

    `corner` is its top left corner, and `values` holds the numbers in that corner, apart from its
    first row and column.
    """
    width, is_binary = table.num_columns, values <= {"0", "1", "0.0", "1.0"}
    header, first_column = table.names or as_text(corner[0]), as_text(corner[:, 0])
    row_names = first_column if table.names else first_column[1:]
    if len(set(row_names)) > 2 and header[1:_CORNER_SIZE] == row_names[: _CORNER_SIZE - 1]:
        return True
    second_column = set(as_text(corner[1:, 1]))
    if abs(len(table) - width) > 1:  # It is not square.
        has_row_names = corner[0, 0] is None and not any(map(is_number, row_names))
        is_small = width <= 4 or len(table) <= 3
        return not is_small and (has_row_names or (is_binary and len(second_column) <= 2))
    may_be_ids = len(second_column) > 2 and all(map(whole_number, second_column))
    if may_be_ids and not all(map(whole_number, values)):
        return False
    if width > 7 or (is_binary and len(set(first_column[1:])) <= 2 and None not in corner[1:]):
        return True
    square = corner[-min(corner.shape) :, -min(corner.shape) :]
    is_symmetric = bool((square == square.T).all())
    return len(square) > 3 and (is_symmetric or len(set(square.diagonal())) == 1)


def _refuse_adjacency_list(table: Table) -> None:
    """Refuse rows whose later cells are nodes too, if the rows are ragged or mirror each other."""
    top = table.head(100)
    neighbours = {row[0]: set(row[1:]) - {None} for row in top.tolist()}
    num_widths = len(np.unique(sum(~blank(array[:_SAMPLE_SIZE]) for array in table.arrays)))
    first_cells = table.column(0, slice(_SAMPLE_SIZE)).tolist()
    has_row_per_node = len(set(first_cells)) == len(first_cells)
    if len(neighbours) < 4 or not (has_row_per_node or num_widths > 3):
        return
    sources, targets = (factorize(array)[0] for array in table.arrays[:2])
    nodes = {*(source.rstrip(":") for source in sources if source), *targets}
    later_cells = set(top[:, 2:].flat) - {None}
    num_later_nodes = len(later_cells & nodes)
    if num_later_nodes <= len(later_cells) / 2:
        return
    if not has_row_per_node:
        _refuse(table, "a list of nodes in each row", "Give each edge a row of its own.")
    is_mutual = [a in neighbours[b] for a in neighbours for b in neighbours[a] if b in neighbours]
    if num_widths > 2 or (len(is_mutual) > len(neighbours) and all(is_mutual)):
        layout = "an adjacency list, with a node and all its neighbours in each row"
        _refuse(table, layout, _ADJLIST_ADVICE)
    are_all_nodes = num_later_nodes > max(0.9 * len(later_cells), len(neighbours) / 2, 8)
    if table.num_columns > 3 and are_all_nodes:
        _refuse(table, "an adjacency list, as its other columns hold nodes too", _ADJLIST_ADVICE)


def refuse_odd_ids(table: Table, ids: Column, pairs: Column) -> None:
    """Refuse ids that were cut at the wrong separator, or that are lists of other ids."""
    sample = ids[:_SAMPLE_SIZE]
    texts = [id for id in sample.tolist() if isinstance(id, str)]
    unclosed = [t for t in texts if sum(map(t.count, "([{")) > sum(map(t.count, ")]}"))]
    if len(unclosed) > max(1, len(texts) / 5):
        _refuse(
            table,
            f"text cut at the wrong places, as ids like {examples(unclosed, 2)} have unclosed "
            "brackets",
            "If spaces separate its cells, give it the extension .edgelist; or quote the cells.",
        )
    max_lists = max(1, len(sample) / 10)
    if sum(bool(_LIST_PUNCTUATION.search(str(id))) for id in sample.tolist()) <= max_lists:
        return
    all_ids = set(as_text(ids))
    is_list = np.zeros(len(ids), bool)
    is_list[:_SAMPLE_SIZE] = [_is_list_of_ids(text, all_ids) for text in as_text(sample)]
    # A node's name may hold other names, but then such names are both sources and targets.
    if is_list.sum() > max_lists and not is_list[pairs].any(axis=0).all():
        _refuse(
            table,
            f"lists of neighbours, as cells like {examples(ids[is_list], 2)} hold other ids",
            "Give each edge a row of its own (DataFrame.explode).",
        )


def _is_list_of_ids(text: str, ids: set[str]) -> bool:
    """Return whether one cell looks like a list of other nodes, such as `[a, b]` or `a;b`."""
    items = [item for item in _LIST_PUNCTUATION.split(text) if item]
    if len(items) < 2 or (len(items) == 2 and text[0] == "("):  # A pair names a node of a grid.
        return False
    if text[0] + text[-1] in ("[]", "{}") and "," in text:
        return True
    if text in (" ".join(items), ", ".join(items)) and not all(map(is_number, items)):
        return len(items) > 2 and ids.issuperset(items)  # Two words are more likely a name.
    return sum(item in ids for item in items) > len(items) / 2


def warn_of_odd_ids(ids: Column) -> None:
    """Warn of ids that look mistyped or missing. Without a node table, each becomes a node."""
    if ids.dtype != object or "".join(texts := as_text(ids)).isdigit():
        return
    words = [text for text in texts if not (text.isascii() and is_number(text))]
    warn_of_lookalikes(words, "ids")
    placeholders = [word for word in words if word in _NULL_WORDS]
    if [text for text in texts if text.startswith("-")] == ["-1"]:
        placeholders.append("-1")
    if 0 < len(words) < len(ids) / 10:
        log.warning("Nearly all ids are numbers, but these are nodes too: %s.", examples(words))
    elif placeholders:
        shown = examples(placeholders)
        log.warning("%s counts as a node. If it means none, remove its rows.", shown)


def refuse_lone_edges(table: Table, ids: Column, pairs: Column) -> None:
    """Refuse two columns that determine each other, such as a name and its code."""
    if endpoints_by_name(table.names or []) or table.num_columns <= 2 or len(ids) <= 20:
        return
    partner, pairs = np.zeros(len(ids), np.int64), pairs[: 100 * _SAMPLE_SIZE]
    partner[pairs] = pairs[:, ::-1]
    if (partner[pairs] == pairs[:, ::-1]).all():
        layout = "a table whose first columns are not the ends, as no two of their edges meet"
        _refuse(table, layout, "Check that it is the file of edges.")


def refuse_rounded_ids(table: Table, ids: Column) -> None:
    """Refuse numeric ids that floats have rounded, because different nodes may have merged."""
    if rounded := rounded_ids(ids):
        raise InputError(f"{table.origin}: {rounding_advice(rounded)}")


def warn_of_rounded_ids(table: Table, ids: Column) -> None:
    """Warn of ids like `2.31E+13`. Among names, one may be damaged or be a real name."""
    if rounded := list(filter(_SPREADSHEET_NOTATION.fullmatch, as_text(ids))):
        log.warning(
            "%s: a spreadsheet seems to have rounded ids like %s, which may merge nodes.",
            table.origin,
            examples(rounded, 2),
        )


def warn_of_two_sides(table: Table, endpoints: ColumnPair, ids: Column, pairs: Column) -> None:
    """Warn if sources and targets seem to be different things, both numbered from 0 or 1."""
    names = [table.names[index] for index in endpoints] if table.names else []
    stems = set(map(name_stem, names))
    if endpoints_by_name(names) or len(stems) == 1 or len(pairs) < 10:
        return
    texts = as_text(ids)
    if not "".join(texts).isdecimal() or max(map(len, texts)) > 18:  # Longer ones overflow int64.
        return
    numbers = np.array(texts, np.int64)
    sides = [numbers[is_on_side] for is_on_side in endpoint_masks(pairs, len(ids))]
    smaller, larger = sorted(map(len, sides))
    are_two_counts = sides[0].min() == sides[1].min() <= 1 and smaller < 0.9 * larger
    have_no_gaps = all(len(side) == np.ptp(side) + 1 for side in sides)
    are_named_as_ids = bool(names) and all(stem.endswith("id") for stem in stems)
    one_names_items = sum(bool(_ITEM_NAME.search(stem)) for stem in stems) == 1
    are_two_kinds = one_names_items or (are_two_counts and (have_no_gaps or are_named_as_ids))
    if are_two_kinds and np.isin(sides[0], sides[1]).any():
        log.warning(
            "%s: equal numbers at the two ends were taken for one node. If they are different "
            "things, like users and items, use `bipartite=True`.",
            table.origin,
        )
