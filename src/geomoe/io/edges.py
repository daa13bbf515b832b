"""Listing the edges of any source: a table, a graph file, a matrix or a graph object."""

import os
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import Any

from geomoe._util.errors import InputError
from geomoe.graph import Graph, Lengths, as_graph, as_pair_list, is_instance
from geomoe.graph.sources import with_edge_weight
from geomoe.io.edge_list import EdgeList
from geomoe.io.edge_objects import (
    IN_MEMORY_ORIGIN,
    edges_from_matrix,
    edges_from_networkx,
    edges_from_object,
    is_pair_list,
    metadata_attributes,
)
from geomoe.io.edge_table import edges_from_table
from geomoe.io.formats import graphs
from geomoe.io.formats.graph_file import GraphFile
from geomoe.io.formats.graph_json import is_graph_json, read_graph_json
from geomoe.io.formats.opening import existing_file, explain_read_errors, extension
from geomoe.io.formats.records import load_json, table_from_json, table_from_records
from geomoe.io.misreading import warn_of_odd_ids
from geomoe.io.options import DEFAULT_OPTIONS, ReadOptions
from geomoe.io.reading import is_table, read_table
from geomoe.io.table import Table

_EDGE_TABLE_NAMES = ("edges", "links", "edgelist", "relationships")


def read_graph(
    source: Any,
    lengths: Lengths = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    takes_lengths: bool = True,
) -> Graph:
    """Read a simple graph that has no node table, and log what was read.

    Args:
        source: A file, a data frame, or anything that `as_graph` takes.
        lengths: The column or attribute of the edges' lengths, or a number for each edge.
        options: How to read the source.
        takes_lengths: Whether the warning about unused columns suggests `lengths=`.
    """
    needs_edge_list = is_table(source) or options.endpoint_names or options.bipartite
    if not needs_edge_list and not metadata_attributes(source, IN_MEMORY_ORIGIN, options):
        return as_graph(source, lengths, options.weight_name)
    edge_list = read_edges(source, (), options, lengths)
    graph = simplify_and_report(edge_list, takes_lengths)
    if edge_list.metadata and is_instance(source, "torch_geometric.data", "Data"):
        return with_edge_weight(graph, source, edge_list.pairs, edge_list.metadata.is_link)
    return graph


def simplify_and_report(
    edge_list: EdgeList, takes_lengths: bool, takes_both: bool = False
) -> Graph:
    """Return the simple graph of edges that have no node table, and log `EdgeList.report`."""
    if edge_list.endpoint_names:
        warn_of_odd_ids(edge_list.ids)
    graph = edge_list.to_graph()
    edge_list.report(graph, takes_lengths, takes_both)
    return graph


def read_edges(
    source: Any,
    known_ids: Container[str] = (),
    options: ReadOptions = DEFAULT_OPTIONS,
    lengths: Lengths = None,
    directed: bool = False,
) -> EdgeList:
    """Return the edges as a source lists them.

    Args:
        source: A file, a data frame, or anything that `as_graph` takes.
        known_ids: Ids from a node table, which help to tell a first edge from a header.
        options: How to read the source.
        lengths: The column or attribute of the edges' lengths, or a number for each edge.
        directed: Whether to keep each edge's direction.
    """
    path = existing_file(source) if isinstance(source, str | os.PathLike) else None
    content = _load_file(path, options) if path else source
    content = read_table(content) if is_table(content) else content
    origin = str(path or IN_MEMORY_ORIGIN)
    if isinstance(content, Table):
        edge_list = edges_from_table(content, options, known_ids, lengths)
    elif options.endpoint_names:
        raise InputError(f"{origin} is no table, so it has no columns for `source=` and `target=`.")
    elif isinstance(content, GraphFile):
        names = (options.weight_name, lengths if isinstance(lengths, str) else None)
        network = content.to_networkx(directed, needs_weights="weight" in names)
        edge_list = edges_from_networkx(network, origin, options, lengths, directed, content.sides)
    elif is_instance(content, "networkx", "Graph"):
        edge_list = edges_from_networkx(content, origin, options, lengths, directed)
    elif hasattr(content, "tocoo") and (path or options.bipartite):
        edge_list = edges_from_matrix(content.tocoo(), path, options, lengths)
    elif options.bipartite:
        edge_list = edges_from_table(_table_of_pairs(content, options), options, (), lengths)
    else:
        edge_list = edges_from_object(content, origin, options, lengths, directed)
    return replace(edge_list, directed=directed)


def _table_of_pairs(pairs: Any, options: ReadOptions) -> Table:
    metadata_attributes(pairs, IN_MEMORY_ORIGIN, options)  # Refuses `time=` and the like.
    if not is_pair_list(pairs):
        raise InputError("`bipartite=True` needs a file, a table, pairs, a matrix or networkx.")
    records = [{"source": source, "target": target} for source, target in as_pair_list(pairs)]
    return replace(table_from_records(records, IN_MEMORY_ORIGIN), names=["source", "target"])


def _load_file(path: Path, options: ReadOptions) -> Any:
    """Return a file's content as a `Table`, a `GraphFile`, a networkx graph or a sparse matrix."""
    suffix, encoding = extension(path), options.encoding
    may_be_sif = suffix == ".sif" and not options.endpoint_names
    if may_be_sif and (graph_file := graphs.read_sif_file(path, encoding)):
        return graph_file
    if suffix in graphs.GRAPH_FORMATS:
        return graphs.read_graph_file(path, encoding)
    if suffix == ".mtx":
        return graphs.read_matrix_market(path)
    if suffix in (".json", ".cyjs"):
        if not is_graph_json(value := load_json(path, encoding)):
            return table_from_json(value, path)
        with explain_read_errors("a graph in JSON", path):
            return read_graph_json(value)
    table = read_table(path, encoding, _EDGE_TABLE_NAMES)
    if table.comments and table.comments[0].lstrip("%").startswith("MatrixMarket"):
        return graphs.read_matrix_market(path)
    return table
