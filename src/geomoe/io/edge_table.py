"""Listing the edges of a table, in which each row is an edge."""

import re
from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np

from geomoe._util.chunks import iter_chunks
from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe._util.sorting import external_unique
from geomoe.graph import Lengths, Sides, endpoint_masks, pair_keys
from geomoe.graph.bipartite import sides_if_already_bipartite
from geomoe.graph.edge_values import checked_weights
from geomoe.io import misreading
from geomoe.io.arrays import Array, blank, cell_at, equals, numpy_kind, take, to_numpy
from geomoe.io.cells import Column, as_text, normalise_name
from geomoe.io.edge_header import drop_false_first_edge, find_edge_header
from geomoe.io.edge_list import EdgeList
from geomoe.io.edge_metadata import EdgeMetadata, read_edge_metadata
from geomoe.io.endpoint_evidence import ColumnPair
from geomoe.io.endpoints import (
    endpoints_by_name,
    infer_endpoints,
    interactor_columns,
    is_index_name,
)
from geomoe.io.formats.records import table_from_records
from geomoe.io.numbering import number_nodes
from geomoe.io.numbers import read_numbers
from geomoe.io.options import ReadOptions
from geomoe.io.table import Table

_SQL_NULL = "\\N"
_KONECT_BIPARTITE = re.compile(r"%\s*bip\b")
# An item of the dictionary that networkx writes after an edge, like 'weight': np.float64(1.5).
# A comma ends its value, except in a quoted date like 'Dec 31, 2024'.
_DICTIONARY_ITEM = re.compile(
    r"""['"]([^'"]+)['"]: (?:np\.\w+\()?['"]?((?<=['"])[^'"]*, [^'"]*|[^,)}'"]*)"""
)
_SAMPLE_ROWS = 1000


def pairs_from_table(table: Table, options: ReadOptions, known_ids: Container[str]) -> Column:
    """Return the two ids of each row, for pairs to look up, which need not look like a graph."""
    table, endpoints, nodes = _find_edge_rows(table, options, known_ids, None)
    ids, pairs = number_nodes(table, endpoints, nodes)
    return np.asarray(ids[pairs])


def edges_from_table(
    table: Table, options: ReadOptions, known_ids: Container[str], lengths: Lengths
) -> EdgeList:
    """List a table's rows as edges, with the arguments of `read_edges`.

    Raises:
        InputError: If the table is not a list of edges, or a column that was asked for is invalid.
    """
    table, endpoints, nodes = _find_edge_rows(table, options, known_ids, lengths)
    ids, pairs = number_nodes(table, endpoints, nodes)
    if not options.endpoint_names:
        misreading.refuse_odd_ids(table, ids, pairs)
        misreading.refuse_lone_edges(table, ids, pairs)
    if lengths is True:
        raise InputError("For a table, `lengths=` must name a column.")

    column_of, weights = {}, None
    if isinstance(lengths, str):
        column_of["lengths"], lengths = _read_values(table, lengths, endpoints, "length")
    metadata, metadata_names = _read_metadata(table, endpoints, options)
    if options.weight_name is not None:
        name, values = _read_values(table, options.weight_name, endpoints, "weight")
        values = metadata.zero_non_links(values) if metadata else values
        weights = checked_weights(values, pairs, ids, f"{table.origin}: column {name!r}")
        column_of["weights"] = name

    names = table.names or table.default_names
    unused = _sample_other_columns(table, endpoints, {*column_of.values(), *metadata_names})
    edge_list = EdgeList(
        table.origin,
        ids,
        pairs,
        None if lengths is False else lengths,
        node_attributes=nodes if nodes is not None and len(nodes) == len(ids) else None,
        endpoint_names=(names[endpoints[0]], names[endpoints[1]]),
        unused_names=() if options.uses_edge_columns else tuple(unused),
        often_zero_name=_find_often_zero_weight(unused),
        weights=weights,
        metadata=metadata,
        column_of={
            kind: _output_name(table, name)
            for kind, name in column_of.items()
            if names.count(name) < 2
        },
        load_edge_columns=lambda: (_other_columns(table, endpoints), None),
    )
    return _with_sides(edge_list, table, endpoints, options.bipartite)


def _find_edge_rows(
    table: Table, options: ReadOptions, known_ids: Container[str], lengths: Lengths
) -> tuple[Table, ColumnPair, Table | None]:
    """Return the rows of edges, their source and target columns, and any rows of nodes."""
    if not len(table):
        raise InputError(f"{table.origin} {'has no edges' if table.names else 'is empty'}.")
    if table.num_columns < 2:
        raise InputError(
            f"{table.origin} has one column, starting {examples(table.column(0, slice(3)), 2)}, "
            "and an edge needs two. If spaces separate them, give the file the extension .edgelist."
        )
    if not options.endpoint_names:
        misreading.refuse_other_layouts(table)
    if table.names is None:
        table = find_edge_header(table, known_ids, options.endpoint_names)
    if not len(table):
        raise InputError(f"{table.origin} has no edges.")
    if options.endpoint_names:
        source, target = map(table.pick, options.endpoint_names)
        if source == target:
            raise InputError("`source=` and `target=` must be different columns.")
    else:
        table = table if table.names else drop_false_first_edge(table, known_ids)
        names = [options.weight_name, lengths, *options.metadata_names().values()]
        value_columns = [table.pick(n) for n in names if isinstance(n, str) and table.can_pick(n)]
        source, target = infer_endpoints(table, value_columns, options.bipartite)
    table, nodes = _split_off_node_rows(table, (source, target))
    _check_endpoints(table, (source, target))
    return _drop_stray_rows(table, (source, target)), (source, target), nodes


def _split_off_node_rows(table: Table, endpoints: ColumnPair) -> tuple[Table, Table | None]:
    """Split a Neo4j export into its edges and its nodes, whose first column is then their id."""
    names = map(normalise_name, table.names or [])
    id_index = next((i for i, n in enumerate(names) if n == "id" and i not in endpoints), None)
    sources, targets = (table.arrays[index] for index in endpoints)
    if id_index is None or not _has_blanks(sources):
        return table, None
    is_node = blank(sources) & blank(targets)
    edges, nodes = table.rows(~is_node), table.rows(is_node)
    ids = set(as_text(nodes.arrays[id_index]))
    first_source = as_text(edges.column(endpoints[0], slice(1)))
    if len(ids) < len(nodes) or ids.isdisjoint(first_source):
        return table, None
    filled = [i for i, array in enumerate(nodes.arrays) if i != id_index and not blank(array).all()]
    return edges, replace(nodes.select([id_index, *filled]), separator=None, column_numbers=None)


def _has_blanks(array: Array) -> bool:
    if isinstance(array, np.ndarray):  # It may be mapped from disk.
        return any(blank(chunk).any() for chunk in iter_chunks(array))
    return bool(array.null_count)


def _check_endpoints(table: Table, endpoints: ColumnPair) -> None:
    """Refuse a blank source or target, and cells that hold lists."""
    sources, targets = (table.arrays[index] for index in endpoints)
    if _has_blanks(sources) or _has_blanks(targets):
        incomplete_rows = np.flatnonzero(blank(sources) | blank(targets))
        cells = ["" if cell is None else cell for cell in table.row(incomplete_rows[0])]
        raise InputError(
            f"{table.origin}: an end is missing in {counted(len(incomplete_rows), 'row')}, such as "
            f"{examples(cells)}."
        )
    for array in (sources, targets):
        if isinstance(cell_at(array, 0), list | dict | set | np.ndarray):
            raise InputError(
                f"{table.origin} looks like lists of neighbours, such as {examples(array, 1)}. "
                "Give each edge a row of its own (DataFrame.explode)."
            )


def _drop_stray_rows(table: Table, endpoints: ColumnPair) -> Table:
    """Drop, with a warning, the rows that repeat the header or have a database's blank as an id."""
    sources, targets = (table.arrays[index] for index in endpoints)
    if "O" not in (numpy_kind(sources), numpy_kind(targets)):
        return table
    names = [table.names[index] for index in endpoints] if table.names else []

    def rows_with(id: str) -> Column:
        return equals(sources, id) | equals(targets, id)

    strays = {"in which an end is \\N, a database's blank": rows_with(_SQL_NULL)}
    if interactor_columns(names):
        strays["in which an end is '-', BioGRID's blank"] = rows_with("-")
    if endpoints_by_name(names):  # Files that were concatenated keep their headers.
        strays["with the header again"] = equals(sources, names[0]) & equals(targets, names[1])
    is_stray = np.any(list(strays.values()), axis=0)
    if is_stray.all():
        raise InputError(f"{table.origin} has no edge with two known ends.")
    for description, rows in strays.items():
        if count := int(rows.sum()):
            log.warning("%s: left out %s %s.", table.origin, counted(count, "row"), description)
    return table.rows(~is_stray) if is_stray.any() else table


def _with_sides(
    edge_list: EdgeList, table: Table, endpoints: ColumnPair, bipartite: bool
) -> EdgeList:
    """Give the nodes two sides if the user or the file says so, or the edges plainly have them."""
    ids, pairs = edge_list.ids, edge_list.pairs
    names = (table.names[endpoints[0]], table.names[endpoints[1]]) if table.names else ("", "")
    names = names if len(set(names) - {""}) == 2 else ("source", "target")
    if any(map(_KONECT_BIPARTITE.match, table.comments)) or _is_plainly_bipartite(pairs, len(ids)):
        return edge_list.to_bipartite(names)
    if not bipartite:
        misreading.warn_of_two_sides(table, endpoints, ids, pairs)
        return edge_list
    if (colours := sides_if_already_bipartite(edge_list.links().pairs, len(ids))) is None:
        return edge_list.to_bipartite(names)
    return replace(edge_list, sides=Sides(colours, names))


def _is_plainly_bipartite(pairs: Column, num_nodes: int) -> bool:
    """Return whether no node is both a source and a target, in a graph too dense for chance."""
    is_source, is_target = endpoint_masks(pairs, num_nodes)
    if (is_source & is_target).any() or min(is_source.sum(), is_target.sum()) <= 2:
        return False
    distinct_edges = external_unique(lambda rows: pair_keys(pairs[rows]), pairs)
    return sum(map(len, distinct_edges)) > num_nodes


def _parse_dictionaries(table: Table, endpoints: ColumnPair) -> Table | None:
    """Return the attributes that networkx writes after each edge, if the table has them."""
    arrays = table.arrays[max(endpoints) + 1 :]
    if table.names or not arrays or not str(cell_at(arrays[0], 0)).startswith("{"):
        return None
    # The file's separator may have cut each dictionary into several cells.
    rows = zip(*map(to_numpy, arrays), strict=True)
    records = [dict(_DICTIONARY_ITEM.findall(", ".join(filter(None, row)))) for row in rows]
    return replace(table_from_records(records, table.origin), separator=",")


def _other_columns(table: Table, endpoints: ColumnPair) -> Table:
    """Return every named column other than the source and the target."""
    if (attributes := _parse_dictionaries(table, endpoints)) is not None:
        return attributes
    names = table.names or table.default_names
    indices = [index for index, name in enumerate(names) if index not in endpoints and name]
    return replace(table.select(indices), names=[_output_name(table, names[i]) for i in indices])


def _output_name(table: Table, name: str) -> str:
    """Return the name that a column gets in results. An unnamed column 3 is `column_3`."""
    return f"column_{name}" if not table.names and name.isdecimal() else name


def _sample_other_columns(table: Table, endpoints: ColumnPair, used: set[str]) -> dict[str, Array]:
    """Return the first cells of each column or attribute that holds something and is not `used`."""
    sample, skipped = table.rows(slice(_SAMPLE_ROWS)), set(endpoints)
    if (attributes := _parse_dictionaries(sample, endpoints)) is not None:
        sample, skipped = attributes, set()
    columns = enumerate(zip(sample.names or sample.default_names, sample.arrays, strict=True))
    return {
        name: cells
        for index, (name, cells) in columns
        if not (index in skipped or name in used or is_index_name(name) or blank(cells).all())
    }


def _find_often_zero_weight(unused: dict[str, Array]) -> str | None:
    """Return an unused column that may be a weight and is 0 in over a tenth of the rows."""
    for name, cells in unused.items():
        may_be_weight = len(unused) == 1 or "weight" in normalise_name(name)
        if may_be_weight and sum(text in ("0", "0.0") for text in as_text(cells)) > len(cells) / 10:
            return name
    return None


def _read_metadata(
    table: Table, endpoints: ColumnPair, options: ReadOptions
) -> tuple[EdgeMetadata | None, list[str]]:
    """Return the edges' times, split and labels, and the names of the columns that held them."""
    if not options.metadata_names():
        return None, []
    reserved: Container[int] = endpoints
    if (attributes := _parse_dictionaries(table, endpoints)) is not None:
        table, reserved = attributes, ()
    columns, names = {}, []
    for argument, choice in options.metadata_names(table.can_pick).items():
        if (index := table.pick(choice)) in reserved:
            raise InputError(
                f"{table.origin}: column {choice} is an end, so it cannot be `{argument}=` too. "
                "`source=` and `target=` choose the ends."
            )
        names.append((table.names or table.default_names)[index])
        columns[argument] = replace(table.select([index]), names=names[-1:])
    return read_edge_metadata(columns, "column") if columns else None, names


def _read_values(table: Table, name: str, endpoints: ColumnPair, noun: str) -> tuple[str, Any]:
    """Return the name and the numbers of a column of weights or lengths.

    A cell that holds no number is returned as it is, so that a later error can show it.
    """
    if (attributes := _parse_dictionaries(table, endpoints)) is not None:
        array_of_key = dict(zip(attributes.names or [], attributes.arrays, strict=True))
        cells, table = array_of_key.get(name, np.full(len(table), None)), attributes
    else:
        index = table.pick(name)
        if index in endpoints:
            raise InputError(f"{table.origin}: column {name} is an end, so it is no {noun}.")
        cells, name = table.arrays[index], (table.names or table.default_names)[index]
    values: Column = read_numbers(cells, name, table)
    if (is_unread := np.isnan(values)).any():
        values = values.astype(object)
        values[is_unread] = to_numpy(take(cells, is_unread))
    return name, values
