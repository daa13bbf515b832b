"""The way in: any source of edges, with what is known of its nodes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe.graph import Graph, Lengths, is_instance
from geomoe.io.edge_list import EdgeList
from geomoe.io.edges import read_edges, read_graph, simplified
from geomoe.io.nodes import NodeTable, join_listed
from geomoe.io.options import DEFAULT_OPTIONS, ReadOptions
from geomoe.io.reading import is_table
from geomoe.io.table import Table


class GraphAndNodes(NamedTuple):
    graph: Graph
    nodes: NodeTable | None


def read_graph_and_nodes(
    edges: Any,
    nodes: Any = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    id: str | None = None,
    usual_id: str | None = None,
    label: str | None = None,
    lengths: Lengths = None,
    takes_lengths: bool = False,
) -> GraphAndNodes:
    """Reads a graph and its node table, and says what was read.

    Args:
        edges: A file of any format, a data frame, or whatever ``as_graph`` takes.
        nodes: A file or a data frame. Without it, the nodes' own attributes serve, if any.
        id: The column of ``nodes`` that the edges refer to. By default, the one that fits.
        usual_id: The column to take if there is no ``id`` and the table has it.
        label: A column that is expected, which helps to find the header.
        lengths: The column or attribute of the edges' lengths, or one number for each edge.
        takes_lengths: Whether the notice of unused columns should offer them as lengths.
    """
    graph, table, _ = _read(edges, nodes, options, id, usual_id, label, lengths, takes_lengths)
    return GraphAndNodes(graph, table)


class ListedEdges(NamedTuple):
    """The edges as their source lists them, with repeats and self-loops, a row for each.

    Attributes:
        pairs: Each row's source and target, as positions in the graph's `ids`.
        weights: Each row's weight, if there are weights.
        times: Each row's time, if `time=` was given. Dates are seconds since 1970.
        is_link: Whether each row is a link, or `None` if all are.
        columns: The other columns of an edge table, unless it is too large to stay in memory.
    """

    pairs: NDArray[Any]
    weights: NDArray[Any] | None
    times: NDArray[np.float64] | None
    is_link: NDArray[np.bool_] | None
    columns: Table | None


def read_listed_graph(
    edges: Any,
    nodes: Any = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    id: str | None = None,
    usual_id: str | None = None,
    label: str | None = None,
) -> tuple[Graph, NodeTable | None, ListedEdges | None]:
    """Read as `read_graph_and_nodes` does, and also return the edges as they were listed.

    Pairs, a matrix or a PyG `Data` without a node table have no such list.
    """
    graph, table, listing = _read(edges, nodes, options, id, usual_id, label, None, False)
    if listing is None:
        return graph, table, None
    marks, columns = listing.marks, None
    if listing.columns and listing.cells and not isinstance(listing.pairs, np.memmap):
        columns = listing.cells()[0]
    listed = ListedEdges(
        graph.edges if len(listing.pairs) == graph.num_edges else listing.pairs,
        listing.weights,
        marks.times if marks else None,
        None if marks is None or marks.is_link.all() else marks.is_link,
        columns,
    )
    return graph, table, listed


def _read(
    edges: Any,
    nodes: Any,
    options: ReadOptions,
    id: str | None,
    usual_id: str | None,
    label: str | None,
    lengths: Lengths,
    takes_lengths: bool,
) -> tuple[Graph, NodeTable | None, EdgeList | None]:
    if nodes is not None:
        return join_listed(edges, nodes, id, usual_id, label, options, lengths, takes_lengths)
    if id is not None:
        raise InputError("`id=` names a column of a node table (`nodes=`), and there is none.")
    if not is_table(edges) and not is_instance(edges, "networkx", "Graph"):
        return read_graph(edges, lengths, options, takes_lengths), None, None
    listing = read_edges(edges, (), options, lengths)
    graph, table = simplified(listing, takes_lengths), listing.attributes
    if table is None or not table.columns:
        return graph, None, listing
    return graph, NodeTable(table, 0 if listing.columns else None), listing


def with_usual_options(
    data: Any, title: str, usual: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Adds what training was told of its edges, where that can hold for ``data`` too."""
    kept = dict(usual)
    if is_instance(data, "torch_geometric.data", "Data"):
        kept = {k: v for k, v in usual.items() if k in ("time", "edge_split", "edge_label")}
        kept |= {"weight": usual["weight"]} if usual.get("weight") in data.keys() else {}  # noqa: SIM118
    is_same_file = isinstance(data, str | os.PathLike) and Path(data).name == title
    ends = {str(kept.get(end)) for end in ("source", "target")}
    if not is_same_file and not ends <= set(map(str, getattr(data, "columns", ()))):
        if "source" in kept and "source" not in given and is_table(data):
            log.warning(
                "In training the ends were columns %s and %s. If they are here too, give "
                "`source=` and `target=`.",
                kept["source"],
                kept["target"],
            )
        kept.pop("source", None)
        kept.pop("target", None)
    return kept | {"lenient": True} | dict(given)
