"""The way in: any source of edges, with what is known of its nodes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe.graph import Graph, Lengths, is_instance
from geomoe.io.edges import read_edges, read_graph, simplified
from geomoe.io.nodes import NodeTable, join_nodes
from geomoe.io.options import DEFAULT_OPTIONS, ReadOptions
from geomoe.io.reading import is_table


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
    if nodes is not None:
        return GraphAndNodes(
            *join_nodes(edges, nodes, id, usual_id, label, options, lengths, takes_lengths)
        )
    if id is not None:
        raise InputError("`id=` names a column of a node table (`nodes=`), and there is none.")
    if not is_table(edges) and not is_instance(edges, "networkx", "Graph"):
        return GraphAndNodes(read_graph(edges, lengths, options, takes_lengths), None)
    listing = read_edges(edges, (), options, lengths)
    graph, table = simplified(listing, takes_lengths), listing.attributes
    if table is None or not table.columns:
        return GraphAndNodes(graph, None)
    return GraphAndNodes(graph, NodeTable(table, 0 if listing.columns else None))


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
