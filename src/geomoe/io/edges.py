"""Edges from any source: a table, a graph file, or a graph in memory."""

import os
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from geomoe._util.errors import InputError
from geomoe.graph import Graph, Lengths, Sides, as_graph, is_instance, listed_pairs
from geomoe.graph.colouring import sides_if_already_bipartite, two_colouring
from geomoe.graph.sources import listed_edges, with_edge_weight
from geomoe.io.edge_attributes import list_marked, marked_attributes
from geomoe.io.edge_list import EdgeList
from geomoe.io.edge_table import list_rows
from geomoe.io.formats import graphs
from geomoe.io.formats.graph_file import GraphFile
from geomoe.io.formats.graph_json import is_graph_json, read_graph_json
from geomoe.io.formats.opening import existing, extension, read_as
from geomoe.io.formats.records import from_records, json_table, load_json
from geomoe.io.misreading import warn_of_odd_ids
from geomoe.io.options import DEFAULT_OPTIONS, ReadOptions
from geomoe.io.reading import is_table, read_table
from geomoe.io.table import Table, check_size

SHEETS = ("edges", "links", "edgelist", "relationships")

_IN_MEMORY = "The graph"


def read_graph(
    source: Any,
    lengths: Lengths = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    takes_lengths: bool = True,
) -> Graph:
    """The graph alone. ``takes_lengths`` lets the notice of unused columns offer them as such."""
    is_plain = not is_table(source) and not options.ends and not options.bipartite
    if is_plain and not marked_attributes(source, _IN_MEMORY, options):
        return as_graph(source, lengths, options.weight_name)
    listing = read_edges(source, (), options, lengths)
    graph = simplified(listing, takes_lengths)
    if listing.marks and is_instance(source, "torch_geometric.data", "Data"):
        return with_edge_weight(graph, source, listing.pairs, listing.marks.is_link)
    return graph


def simplified(listing: EdgeList, takes_lengths: bool, takes_both: bool = False) -> Graph:
    """The graph of edges that have no node table, with the notices about them."""
    if listing.columns:
        warn_of_odd_ids(listing.ids)
    graph = listing.graph()
    listing.report(graph, takes_lengths, takes_both)
    return graph


def read_edges(
    source: Any,
    known_ids: Container[str] = (),
    options: ReadOptions = DEFAULT_OPTIONS,
    lengths: Lengths = None,
    directed: bool = False,
) -> EdgeList:
    """``known_ids`` help to tell a first edge from a header."""
    return replace(_list_edges(source, known_ids, options, lengths, directed), directed=directed)


def _list_edges(
    source: Any, known_ids: Container[str], options: ReadOptions, lengths: Lengths, directed: bool
) -> EdgeList:
    path = existing(source) if isinstance(source, str | os.PathLike) else None
    content = _load(path, options) if path else source
    content = read_table(content) if is_table(content) else content
    if isinstance(content, Table):
        return list_rows(content, options, known_ids, lengths)
    origin = str(path or _IN_MEMORY)
    if options.ends:
        raise InputError(f"{origin} is no table, so it has no columns for `source=` and `target=`.")
    declared_sides = None
    if isinstance(content, GraphFile):
        needs_weights = options.weight_name == "weight" or (
            isinstance(lengths, str) and lengths == "weight"
        )
        content, declared_sides = content.to_networkx(directed, needs_weights), content.sides
    marked = marked_attributes(content, origin, options)
    if is_instance(content, "networkx", "Graph"):
        listing = _from_networkx(content, origin, options, lengths, marked, directed)
        side_marks = declared_sides or [row.get("bipartite") for row in content.nodes.values()]
        return replace(listing, sides=_sides(listing, side_marks, options.bipartite))
    if hasattr(content, "tocoo") and (path or options.bipartite):
        return _from_matrix(content.tocoo(), path, options, lengths)
    if options.bipartite and isinstance(content, list | tuple | np.ndarray):
        rows = from_records([dict(enumerate(pair)) for pair in listed_pairs(content)], origin)
        return list_rows(replace(rows, names=["source", "target"]), options, (), lengths)
    if options.bipartite:
        raise InputError("`bipartite=True` needs a file, a table, pairs, a matrix or networkx.")
    return _from_object(content, origin, options, lengths, marked, directed)


def _from_object(
    source: Any,
    origin: str,
    options: ReadOptions,
    lengths: Lengths,
    marked: dict[str, str],
    directed: bool,
) -> EdgeList:
    if marked:
        return list_marked(source, origin, marked, options.weight_name, lengths)
    graph = as_graph(source, lengths, options.weight_name, directed)
    return EdgeList(
        origin, graph.ids, graph.edges, graph.lengths, sides=graph.sides, weights=graph.weights
    )


def _load(path: Path, options: ReadOptions) -> Any:
    kind, encoding = extension(path), options.encoding
    if kind == ".sif" and not options.ends and (file := graphs.read_sif_file(path, encoding)):
        return file
    if kind in graphs.GRAPH_FORMATS:
        return graphs.read_graph_file(path, encoding)
    if kind == ".mtx":
        return graphs.read_matrix_market(path)
    if kind in (".json", ".cyjs"):
        if not is_graph_json(value := load_json(path, encoding)):
            return json_table(value, path)
        with read_as("a graph in JSON", path):
            return read_graph_json(value)
    table = read_table(path, encoding, SHEETS)
    if table.comments and table.comments[0].lstrip("%").startswith("MatrixMarket"):
        return graphs.read_matrix_market(path)
    return table


def _from_networkx(
    source: Any,
    origin: str,
    options: ReadOptions,
    lengths: Lengths,
    marked: dict[str, str],
    directed: bool,
) -> EdgeList:
    if directed and not source.is_directed():
        raise InputError(f"{origin} is undirected, so `directed=True` cannot hold.")
    is_file = origin != _IN_MEMORY
    keys = dict.fromkeys(key for *_, row in source.edges(data=True) for key in row if is_file)
    used = ("id", options.weight_name, lengths if isinstance(lengths, str) else None)
    numbers = {"lengths": lengths, "weights": options.weight_name}
    listing = _from_object(source, origin, options, lengths, marked, directed)
    return replace(
        listing,
        attributes=from_records(list(source.nodes.values()), origin),
        unused=tuple(str(key) for key in keys if key not in (*used, *marked.values())),
        number_columns={k: v for k, v in numbers.items() if isinstance(v, str)},
        cells=lambda: (
            from_records([row for *_, row in source.edges(data=True)], origin),
            listed_edges(source)[1],
        ),
    )


def _sides(listing: EdgeList, marks: list[Any], bipartite: bool) -> Sides | None:
    """Takes the sides from each node's mark of 0 or 1 or, if the user asks, from a colouring."""
    pairs = listing.links().pairs
    edges = pairs[pairs[:, 0] != pairs[:, 1]]
    if all(isinstance(mark, int) and mark in (0, 1) for mark in marks) and len(edges):
        of_nodes = np.array(marks, np.int8)
        if np.not_equal(*of_nodes[edges].T).all():
            return Sides(of_nodes)
    if not bipartite:
        return None
    if (colours := two_colouring(edges, len(listing.ids))) is None:
        raise InputError(
            f"{listing.origin} has a cycle of odd length, so `bipartite=True` cannot hold."
        )
    return Sides(colours)


def _from_matrix(
    matrix: Any, path: Path | None, options: ReadOptions, lengths: Lengths
) -> EdgeList:
    """A file's rows and columns keep their numbers, which start from 1."""
    origin, start = str(path or _IN_MEMORY), int(path is not None)
    (rows, columns), bipartite, weight = matrix.shape, options.bipartite, options.weight_name
    check_size(rows + columns, origin)
    if rows != columns and not bipartite:
        raise InputError(
            f"{origin} is a Matrix Market matrix of {rows:,} rows by {columns:,} columns, and an "
            "adjacency matrix is square. If rows and columns are different things, use "
            "`bipartite=True`."
        )
    if lengths not in (None, False, True, "weight", "3"):
        raise InputError(f'{origin} is a matrix, whose values are `lengths="weight"`.')
    if weight not in (None, "weight", "3"):
        raise InputError(f'{origin} is a matrix, whose values are `weight="weight"`.')
    kept = slice(None) if lengths else matrix.data != 0
    pairs = np.stack([matrix.row, matrix.col], axis=1)[kept].astype(np.int64)
    # A square matrix may be the whole adjacency matrix of a graph with two sides.
    colours = sides_if_already_bipartite(pairs, rows) if bipartite and rows == columns else None
    bipartite = bipartite and colours is None
    pairs[:, 1] += rows * bipartite
    listing = EdgeList(
        origin,
        np.arange(rows) + start,
        pairs,
        matrix.data if lengths else None,
        mirrored=not bipartite,
        unused=() if lengths or weight or (matrix.data[kept] == 1).all() else ("weight",),
        weights=matrix.data[kept] if weight else None,
    )
    if not bipartite:
        return listing if colours is None else replace(listing, sides=Sides(colours))
    sides = Sides(np.repeat(np.arange(2, dtype=np.int8), matrix.shape), ("row", "column"), True)
    ids = [sides.id(side, str(n + start)) for side in (0, 1) for n in range(matrix.shape[side])]
    return replace(listing, ids=np.array(ids, object), sides=sides)
