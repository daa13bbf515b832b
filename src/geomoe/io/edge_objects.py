"""Listing the edges of what is not a table: networkx graphs, PyG `Data`, pairs and matrices."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from geomoe._util.errors import InputError, counted
from geomoe.graph import Lengths, Sides, as_graph, is_instance
from geomoe.graph.bipartite import sides_if_already_bipartite, two_colouring
from geomoe.graph.edge_values import checked_weights
from geomoe.graph.simplify import checked_pairs
from geomoe.graph.sources import edge_attribute, index_pairs, listed_edges
from geomoe.io.cells import Column
from geomoe.io.edge_list import EdgeList
from geomoe.io.edge_metadata import read_edge_metadata
from geomoe.io.formats.records import table_from_records
from geomoe.io.options import ReadOptions
from geomoe.io.table import Table, check_size

IN_MEMORY_ORIGIN = "The graph"


def is_pair_list(source: object) -> bool:
    """Return whether a source of edges is a list, a tuple or a NumPy array."""
    return isinstance(source, list | tuple | np.ndarray)


def metadata_attributes(source: Any, origin: str, options: ReadOptions) -> dict[str, str]:
    """Return the edge attribute to read for each of the arguments `time`, `split` and `label`.

    Raises:
        InputError: If one was given for pairs or a matrix, which have no attributes.
    """
    if is_instance(source, "networkx", "Graph"):
        edges = source.edges(data=True)
        return options.metadata_names(lambda name: any(name in row for *_, row in edges))
    if is_instance(source, "torch_geometric.data", "Data"):
        return options.metadata_names(lambda name: name in source)
    if argument := next(iter(options.metadata_names(lambda _: False)), None):
        raise InputError(
            f"{origin} holds only pairs or a matrix, so it has no column for `{argument}=`. Pass a "
            "table, or a networkx graph or a PyG Data whose edges have that attribute."
        )
    return {}


def edges_from_object(
    source: Any, origin: str, options: ReadOptions, lengths: Lengths, directed: bool
) -> EdgeList:
    """List the edges of anything that `as_graph` takes.

    The repeats in a list or array of pairs stay apart. A graph object's parallel edges do so only
    if they have times, splits or labels.
    """
    if not (attribute_of_argument := metadata_attributes(source, origin, options)):
        if is_pair_list(source) and lengths is None and options.weight_name is None:
            ids, pairs = index_pairs(source)
            return EdgeList(origin, ids, checked_pairs(pairs, ids))
        graph = as_graph(source, lengths, options.weight_name, directed)
        return EdgeList(
            origin, graph.ids, graph.edges, graph.lengths, sides=graph.sides, weights=graph.weights
        )
    ids, pairs, mirrored = listed_edges(source)
    if not len(pairs):
        raise InputError(f"{origin} has no edges.")
    columns = {
        argument: Table(origin, [_attribute_values(source, name, argument, len(pairs))], [name])
        for argument, name in attribute_of_argument.items()
    }
    metadata, weights = read_edge_metadata(columns, "attribute"), None
    if options.weight_name is not None:
        values = _attribute_values(source, options.weight_name, "weight", len(pairs))
        weights = checked_weights(metadata.zero_non_links(values), pairs, ids)
    if isinstance(lengths, str):
        lengths = _attribute_values(source, lengths, "lengths", len(pairs))
    lengths = None if lengths is False else lengths
    return EdgeList(origin, ids, pairs, lengths, mirrored, weights=weights, metadata=metadata)


def _attribute_values(source: Any, name: str, argument: str, num_edges: int) -> Column:
    values = edge_attribute(source, name, argument)
    if len(values) != num_edges:
        raise InputError(
            f"{name!r} has {counted(len(values), 'value')} for {counted(num_edges, 'edge')}, "
            f"and `{argument}=` needs one for each."
        )
    # RandomLinkSplit's labels are about other pairs, yet may be just as many as the edges.
    if is_instance(source, "torch_geometric.data", "Data") and f"{name}_index" in source:
        raise InputError(
            f"{name!r} describes {name}_index, and `{argument}=` needs a value for each column "
            "of edge_index."
        )
    return values


def edges_from_networkx(
    network: Any,
    origin: str,
    options: ReadOptions,
    lengths: Lengths,
    directed: bool,
    declared_sides: list[int] | None = None,
) -> EdgeList:
    """List the edges of a networkx graph, with the attributes of its nodes and edges.

    The nodes' sides come from `declared_sides`, or else from their attribute `bipartite`.
    """
    if directed and not network.is_directed():
        raise InputError(f"{origin} is undirected, so `directed=True` cannot hold.")
    edge_list = edges_from_object(network, origin, options, lengths, directed)
    arguments = {"lengths": lengths, "weights": options.weight_name}
    column_of = {kind: name for kind, name in arguments.items() if isinstance(name, str)}
    used = {"id", *column_of.values(), *options.metadata_names().values()}
    # Only a file's unused attributes deserve a warning, as the user may not know of them.
    edges = (
        network.edges(data=True)
        if origin != IN_MEMORY_ORIGIN and not options.uses_edge_columns
        else ()
    )
    edge_keys = dict.fromkeys(key for *_, row in edges for key in row)
    node_sides = declared_sides or [row.get("bipartite") for row in network.nodes.values()]
    return replace(
        edge_list,
        sides=_find_sides(edge_list, node_sides, options.bipartite),
        node_attributes=table_from_records(list(network.nodes.values()), origin),
        unused_names=tuple(str(key) for key in edge_keys if key not in used),
        column_of=column_of,
        declares_direction=network.is_directed(),
        load_edge_columns=lambda: (
            table_from_records([row for *_, row in network.edges(data=True)], origin),
            listed_edges(network)[1],
        ),
    )


def _find_sides(edge_list: EdgeList, node_sides: list[Any], bipartite: bool) -> Sides | None:
    """Take the sides from each node's 0 or 1 or, if the user asks for sides, from a colouring."""
    pairs = edge_list.links().pairs
    edges = pairs[pairs[:, 0] != pairs[:, 1]]
    if all(isinstance(side, int) and side in (0, 1) for side in node_sides) and len(edges):
        side_of_node = np.array(node_sides, np.int8)
        if np.not_equal(*side_of_node[edges].T).all():
            return Sides(side_of_node)
    if not bipartite:
        return None
    if (colours := two_colouring(edges, len(edge_list.ids))) is None:
        raise InputError(
            f"{edge_list.origin} has a cycle of odd length, so `bipartite=True` cannot hold."
        )
    return Sides(colours)


def edges_from_matrix(
    matrix: Any, path: Path | None, options: ReadOptions, lengths: Lengths
) -> EdgeList:
    """List the entries of a COO matrix. The nodes of a Matrix Market file are numbered from 1."""
    origin, first_id = str(path or IN_MEMORY_ORIGIN), int(path is not None)
    metadata_attributes(matrix, origin, options)  # Refuses `time=` and the like.
    (num_rows, num_columns), weight = matrix.shape, options.weight_name
    check_size(num_rows + num_columns, origin)
    if num_rows != num_columns and not options.bipartite:
        raise InputError(
            f"{origin} is a Matrix Market matrix of {num_rows:,} rows by {num_columns:,} columns, "
            "and an adjacency matrix is square. If rows and columns are different things, use "
            "`bipartite=True`."
        )
    if lengths not in (None, False, True, "weight", "3"):
        raise InputError(f'{origin} is a matrix, whose values are `lengths="weight"`.')
    if weight not in (None, "weight", "3"):
        raise InputError(f'{origin} is a matrix, whose values are `weight="weight"`.')
    entries = slice(None) if lengths else matrix.data != 0  # A length of 0 must raise its error.
    pairs = np.stack([matrix.row, matrix.col], axis=1)[entries].astype(np.int64)
    values = matrix.data[entries]
    edge_list = EdgeList(
        origin,
        np.arange(num_rows) + first_id,
        pairs,
        values if lengths else None,
        mirrored=True,
        unused_names=() if lengths or weight or (values == 1).all() else ("weight",),
        weights=values if weight else None,
    )
    if not options.bipartite:
        return edge_list
    # A square matrix may be the whole adjacency matrix of a graph with two sides.
    colours = sides_if_already_bipartite(pairs, num_rows) if num_rows == num_columns else None
    if colours is not None:
        return replace(edge_list, sides=Sides(colours))
    pairs[:, 1] += num_rows
    sides = Sides(np.repeat(np.arange(2, dtype=np.int8), matrix.shape), ("row", "column"), True)
    ids = [
        sides.node_id(side, str(n + first_id)) for side in (0, 1) for n in range(matrix.shape[side])
    ]
    return replace(edge_list, ids=np.array(ids, object), pairs=pairs, sides=sides, mirrored=False)
