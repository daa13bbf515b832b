"""A table's rows as edges."""

import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from geomoe._util.chunks import joined, pieces
from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe._util.sorting import are_new, distinct_ranges
from geomoe.graph import Lengths, Sides, pair_keys, used_ends
from geomoe.graph.colouring import sides_if_already_bipartite
from geomoe.graph.edge_values import checked_weights
from geomoe.io import misreading
from geomoe.io.cells import Column, as_text, blank, plain
from geomoe.io.edge_header import find_header, without_false_first_edge
from geomoe.io.edge_list import EdgeList
from geomoe.io.edge_metadata import read_marks
from geomoe.io.ends import Ends, guess_ends, is_row_number, named_ends, named_interactors
from geomoe.io.formats.records import from_records
from geomoe.io.ids import restored, unify_numbers
from geomoe.io.numbers import read_numbers
from geomoe.io.options import ReadOptions
from geomoe.io.table import Table

_NULL = "\\N"
_KONECT_BIPARTITE = re.compile(r"%\s*bip\b")
# An item of the dictionary that networkx writes after an edge, like 'weight': np.float64(1.5).
# A comma ends its value, except in a quoted date like 'Dec 31, 2024'.
_ITEM = re.compile(r"""['"]([^'"]+)['"]: (?:np\.\w+\()?['"]?((?<=['"])[^'"]*, [^'"]*|[^,)}'"]*)""")
_SAMPLE_ROWS = 1000


def list_rows(
    table: Table,
    options: ReadOptions,
    known_ids: Container[str],
    lengths: Lengths,
    are_edges: bool = True,
) -> EdgeList:
    """Unless they ``are_edges``, the rows are pairs to look up, and need not look like a graph."""
    table, ends = _locate(table, options, known_ids, lengths)
    table, nodes = _without_rows_of_nodes(table, ends)
    table = _with_both_ends(table, ends)
    ids, pairs = _number_ends(table, ends, nodes)
    if not are_edges:
        return EdgeList(table.origin, ids, pairs)
    if not options.ends:
        misreading.refuse_odd_ids(table, ids, pairs)
        misreading.refuse_lone_edges(table, ids, pairs)
    names = table.names or table.numerals
    others = _other_columns(table, ends)
    numbers = {}
    if isinstance(lengths, str):
        used, lengths = _numbers(table, lengths, ends, "length")
        numbers["lengths"] = used
        others.pop(used, None)
    elif lengths is True:
        raise InputError("For a table, `lengths=` must name a column.")
    marked = _marked_columns(table, ends, options)
    marks = read_marks(marked, "column") if marked else None
    for column in marked.values():
        others.pop((column.names or [])[0], None)
    weights = None
    if (weight := options.weight_name) is not None:
        used, cells = _numbers(table, weight, ends, "weight")
        numbers["weights"] = used
        cells = marks.of_links(cells) if marks else cells
        weights = checked_weights(cells, pairs, ids, f"{table.origin}: column {used!r}")
        others.pop(used, None)
    likely = [name for name in others if len(others) == 1 or "weight" in plain(name)]
    listing = EdgeList(
        table.origin,
        ids,
        pairs,
        None if lengths is False else lengths,
        attributes=nodes if nodes is not None and len(nodes) == len(ids) else None,
        columns=(names[ends[0]], names[ends[1]]),
        unused=tuple(others),
        zero_in=next((name for name in likely if _often_zero(others[name])), None),
        weights=weights,
        marks=marks,
        number_columns={
            kind: _column_name(table, name)
            for kind, name in numbers.items()
            if names.count(name) < 2
        },
        cells=lambda: (_beside_ends(table, ends), None),
    )
    sides = (names[ends[0]], names[ends[1]]) if table.names else ("source", "target")
    sides = sides if len(set(sides) - {""}) == 2 else ("source", "target")
    if any(map(_KONECT_BIPARTITE.match, table.comments)) or _is_plainly_bipartite(pairs, len(ids)):
        return listing.apart(sides)
    if options.bipartite:
        colours = sides_if_already_bipartite(listing.links().pairs, len(ids))
        if colours is None:
            return listing.apart(sides)
        return replace(listing, sides=Sides(colours, sides))
    misreading.warn_of_two_sides(table, ends, ids, pairs)
    return listing


def _locate(
    table: Table, options: ReadOptions, known_ids: Container[str], lengths: Lengths
) -> tuple[Table, Ends]:
    """The rows of edges, and the columns of their ends."""
    if not len(table):
        raise InputError(f"{table.origin} {'has no edges' if table.names else 'is empty'}.")
    if len(table.columns) < 2:
        raise InputError(
            f"{table.origin} has one column, starting {examples(table.columns[0], 2)}, and an edge "
            "needs two. If spaces separate them, give the file the extension .edgelist."
        )
    if not options.ends:
        misreading.refuse_other_layouts(table)
    if table.names is None:
        table = find_header(table, known_ids, options.ends)
    if not len(table):
        raise InputError(f"{table.origin} has no edges.")
    if not options.ends:
        table = table if table.names else without_false_first_edge(table, known_ids)
        given = [options.weight_name, lengths, *options.marks(lambda _: True).values()]
        value_columns = [
            table.pick(name)
            for name in given
            if isinstance(name, str) and (table.has(name) or name in table.numerals)
        ]
        return table, guess_ends(table, value_columns, options.bipartite)
    source, target = map(table.pick, options.ends)
    if source == target:
        raise InputError("`source=` and `target=` must be different columns.")
    return table, (source, target)


def _without_rows_of_nodes(table: Table, ends: Ends) -> tuple[Table, Table | None]:
    """Neo4j exports nodes and edges in one table. The nodes' table starts with their ids."""
    names = table.names or []
    id = next((i for i, name in enumerate(names) if plain(name) == "id" and i not in ends), None)
    if id is None or not _has_blanks(table.columns[ends[0]]):
        return table, None
    is_node = blank(table.columns[ends[0]]) & blank(table.columns[ends[1]])
    edges, nodes = table.rows(~is_node), table.rows(is_node)
    ids = set(as_text(nodes.columns[id]))
    if not len(edges) or len(ids) < len(nodes) or as_text(edges.columns[ends[0]])[0] not in ids:
        return table, None
    kept = [id, *(i for i, cells in enumerate(nodes.columns) if i != id and not blank(cells).all())]
    columns, names = [nodes.columns[i] for i in kept], [names[i] for i in kept]
    return edges, Table(table.origin, columns, names, categorical=table.categorical)


def _has_blanks(cells: Column) -> bool:
    return any(blank(some).any() for some in pieces(cells))


def _with_both_ends(table: Table, ends: Ends) -> Table:
    sources, targets = (table.columns[end] for end in ends)
    if _has_blanks(sources) or _has_blanks(targets):
        incomplete = np.flatnonzero(blank(sources) | blank(targets))
        cells = ["" if cell is None else cell for cell in table.row(incomplete[0])]
        raise InputError(
            f"{table.origin}: an end is missing in {counted(len(incomplete), 'row')}, such as "
            f"{examples(cells)}."
        )
    for column in (sources, targets):
        if isinstance(column[0], list | dict | set | np.ndarray):
            raise InputError(
                f"{table.origin} looks like lists of neighbours, such as {examples(column, 1)}. "
                "Give each edge a row of its own (DataFrame.explode)."
            )
    if object not in (sources.dtype, targets.dtype):
        return table
    names = [table.names[end] for end in ends] if table.names else []
    strays = {"in which an end is \\N, a database's blank": (sources == _NULL) | (targets == _NULL)}
    if named_interactors(names):
        strays["in which an end is '-', BioGRID's blank"] = (sources == "-") | (targets == "-")
    if named_ends(names):  # Files that were joined keep their headers.
        strays["with the header again"] = (sources == names[0]) & (targets == names[1])
    is_stray = np.any(list(strays.values()), axis=0)
    if is_stray.all():
        raise InputError(f"{table.origin} has no edge with two known ends.")
    for what, rows in strays.items():
        if rows.any():
            log.warning("%s: left out %s %s.", table.origin, counted(int(rows.sum()), "row"), what)
    return table.rows(~is_stray) if is_stray.any() else table


def _number_ends(table: Table, ends: Ends, nodes: Table | None) -> tuple[Column, Column]:
    """Ids in order of first appearance, and each edge as two positions among them."""
    sources, targets = (table.columns[end] for end in ends)
    for cells in (sources, targets):  # Before a float32 is widened, which would hide its limit.
        for piece in pieces(cells) if cells.dtype.kind == "f" else ():
            misreading.refuse_rounded_ids(table, piece)
    if sources.dtype != targets.dtype:
        sources, targets = sources.astype(object), targets.astype(object)
    rows = map(np.column_stack, zip(pieces(sources), pieces(targets), strict=True))
    listed = joined(rows, len(table)).reshape(-1)
    if nodes is not None:
        listed = np.concatenate([nodes.columns[0], listed])
    ids, positions = _distinct(listed)
    misreading.refuse_rounded_ids(table, ids)
    if ids.dtype == object and str in (kinds := set(map(type, ids.tolist()))):
        texts = as_text(ids) if len(kinds) > 1 else ids.tolist()
        if len(kinds) > 1 or not "".join(texts).isdigit():
            misreading.warn_of_rounded_ids(table, ids)
            ids, merged = _distinct(unify_numbers(np.array(list(map(restored, texts)), object)))
            positions = merged[positions]
    return ids, positions[-2 * len(table) :].reshape(-1, 2)


def _distinct(cells: Column) -> tuple[Column, Column]:
    if cells.dtype == object:
        position: dict[Any, int] = defaultdict(count().__next__)
        positions = np.fromiter(map(position.__getitem__, cells), np.int64, len(cells))
        return np.fromiter(position, object), positions
    ids = np.concatenate([*distinct_ranges(lambda some: cells[some].copy(), cells)])
    position_of, known = np.full(len(ids), -1), 0

    def numbered(some: Column) -> Column:
        nonlocal known
        order = np.argsort(some)  # A search in order stays in the cache.
        found = ids.searchsorted(some[order])
        starts = np.flatnonzero(are_new(found))
        is_new = position_of[found[starts]] < 0
        new = found[starts[is_new]][np.minimum.reduceat(order, starts)[is_new].argsort()]
        position_of[new], known = known + np.arange(len(new)), known + len(new)
        positions = np.empty(len(some), np.int64)
        positions[order] = position_of[found]
        return positions

    positions = joined(map(numbered, pieces(cells)), len(cells))
    return ids[position_of.argsort()], positions


def _is_plainly_bipartite(pairs: Column, nodes: int) -> bool:
    """No node is both a source and a target, in a graph too dense for that to be chance."""
    sources, targets = used_ends(pairs, nodes)
    if (sources & targets).any() or min(sources.sum(), targets.sum()) <= 2:
        return False
    return sum(map(len, distinct_ranges(lambda some: pair_keys(pairs[some]), pairs))) > nodes


def _other_columns(table: Table, ends: Ends) -> dict[str, Column]:
    """The first cells of what else the rows say, by column or by key of a dictionary."""
    names = table.names or table.numerals
    top = table.rows(slice(_SAMPLE_ROWS))
    if items := _dictionaries(top, ends):
        keys = dict.fromkeys(key for row in items for key in row)
        return {key: np.array([row.get(key) for row in items], object) for key in keys}
    return {
        name: cells
        for index, (name, cells) in enumerate(zip(names, top.columns, strict=True))
        if index not in ends and not is_row_number(name) and not blank(cells).all()
    }


def _beside_ends(table: Table, ends: Ends) -> Table:
    """Every other column, in full, apart from an unnamed row number."""
    if items := _dictionaries(table, ends):
        return replace(from_records(items, table.origin), separator=",")
    names = table.names or table.numerals
    kept = [index for index, name in enumerate(names) if index not in ends and name]
    named = [_column_name(table, names[index]) for index in kept]
    places = table.places and [table.places[index] for index in kept]
    return replace(table, columns=[table.columns[i] for i in kept], names=named, places=places)


def _column_name(table: Table, name: str) -> str:
    return f"column_{name}" if not table.names and name.isdecimal() else name


def _dictionaries(table: Table, ends: Ends) -> list[dict[str, str]]:
    """Each edge's attributes, if networkx wrote them. A separator may have cut them up."""
    others = table.columns[max(ends) + 1 :]
    if table.names or not others or not str(others[0][0]).startswith("{"):
        return []
    rows = zip(*(cells.tolist() for cells in others), strict=True)
    return [dict(_ITEM.findall(", ".join(filter(None, row)))) for row in rows]


def _often_zero(cells: Column) -> bool:
    return sum(text in ("0", "0.0") for text in as_text(cells)) > len(cells) / 10


def _marked_columns(table: Table, ends: Ends, options: ReadOptions) -> dict[str, Table]:
    """Those of the times, the split and the labels, each as a table of its own."""
    if not options.marks(lambda _: True):
        return {}
    taken: Container[int] = ends
    if items := _dictionaries(table, ends):
        table, taken = from_records(items, table.origin), ()
    names, columns = table.names or table.numerals, {}
    for argument, name in options.marks(lambda n: table.has(n) or n in table.numerals).items():
        if (index := table.pick(name)) in taken:
            raise InputError(
                f"{table.origin}: column {name} is an end, so it cannot be `{argument}=` too. "
                "`source=` and `target=` choose the ends."
            )
        columns[argument] = Table(
            table.origin, [table.columns[index]], [names[index]], table.separator
        )
    return columns


def _numbers(table: Table, name: str, ends: Ends, kind: str) -> tuple[str, list[Any]]:
    """The column's name, and its numbers. A cell that holds none is kept, to be shown."""
    if items := _dictionaries(table, ends):
        cells = np.array([row.get(name) for row in items], object)
        table = replace(table, separator=",")
    else:
        index = table.pick(name)
        if index in ends and (kind == "weight" or not table.names):
            raise InputError(f"{table.origin}: column {name} is an end, so it is no {kind}.")
        cells, name = table.columns[index], (table.names or table.numerals)[index]
    numbers = read_numbers(cells, name, table).tolist()
    return name, [cell if n != n else n for cell, n in zip(cells, numbers, strict=True)]
