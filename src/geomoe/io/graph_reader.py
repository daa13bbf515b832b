"""The entry point for reading: a graph from any source of edges, with its node table."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.graph import Graph, Lengths, is_instance, pair_keys
from geomoe.graph.sources import edge_attribute, listed_edges
from geomoe.io.edge_list import EdgeList
from geomoe.io.edge_objects import is_pair_list
from geomoe.io.edges import read_edges, read_graph, simplify_and_report
from geomoe.io.nodes import NodeTable, join_nodes
from geomoe.io.numbers import read_numbers
from geomoe.io.options import DEFAULT_OPTIONS, ReadOptions
from geomoe.io.reading import is_table
from geomoe.io.table import Table

# From this many edges on, their direction and columns are left out, since those need memory.
MAX_EDGES_WITH_COLUMNS = 1 << 25


class GraphAndNodes(NamedTuple):
    """A simple graph, and its node table if it has one."""

    graph: Graph
    nodes: NodeTable | None


class ListedEdges(NamedTuple):
    """The edges as their source lists them, a row for each, with repeats and self-loops.

    Attributes:
        pairs: Each row's source and target, as positions in the graph's `ids`.
        weights: Each row's weight, if there are weights.
        times: Each row's time, if `time=` was given. Dates are seconds since 1970.
        is_link: Whether each row is a link, or `None` if all are.
        columns: The other columns of an edge table, unless it is too large to stay in memory.
        directed: Whether a graph object or graph file is directed. A table does not say.
        end_names: The names of a table's source and target columns.
    """

    pairs: NDArray[Any]
    weights: NDArray[Any] | None
    times: NDArray[np.float64] | None
    is_link: NDArray[np.bool_] | None
    columns: Table | None
    directed: bool | None = None
    end_names: tuple[str, str] | None = None


def read_graph_and_nodes(
    edges: Any,
    nodes: Any = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    id: str | None = None,
    label: str | None = None,
    lengths: Lengths = None,
    takes_lengths: bool = False,
) -> GraphAndNodes:
    """Read a graph and its node table, and log what was read.

    Args:
        edges: A file of any format, a data frame, or anything that `as_graph` takes.
        nodes: A file or a data frame. Without it, the nodes' own attributes serve, if any.
        options: How to read the files.
        id: The column of `nodes` that the edges refer to. By default, the one that fits.
        label: A column that `nodes` should have, which helps to find its header.
        lengths: The column or attribute of the edges' lengths, or a number for each edge.
        takes_lengths: Whether the warning about unused columns suggests `lengths=`.

    Raises:
        InputError: If a file cannot be read, could be misread, or does not match the other.
    """
    graph, table, _ = _read(edges, nodes, options, id, None, label, lengths, takes_lengths)
    return GraphAndNodes(graph, table)


def read_listed_graph(
    edges: Any,
    nodes: Any = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    id: str | None = None,
    default_id: str | None = None,
    label: str | None = None,
) -> tuple[Graph, NodeTable | None, ListedEdges | None]:
    """Read as `read_graph_and_nodes` does, and also return the edges as they were listed.

    A table, pairs and a PyG `Data` give every row, but a networkx graph's parallel edges may be
    merged. A sparse matrix gives `None`, and so does a `Data` whose rows are in `graph.rows`.

    `default_id` is the id column that training used. It is taken if `id` is not given and the node
    table has it.
    """
    graph, table, edge_list = _read(edges, nodes, options, id, default_id, label, None, False)
    if (
        edge_list is None
        and graph.rows is None
        and is_instance(edges, "torch_geometric.data", "Data")
    ):
        name = options.weight_name or "edge_weight"
        weights = None if graph.weights is None else edge_attribute(edges, name, "weight")
        columns = _edge_attr_columns(edges) if options.uses_edge_columns else None
        return graph, None, ListedEdges(listed_edges(edges)[1], weights, None, None, columns)
    if edge_list is None:
        return graph, table, None
    metadata, columns, is_huge = (
        edge_list.metadata,
        None,
        len(edge_list.pairs) >= MAX_EDGES_WITH_COLUMNS,
    )
    if edge_list.endpoint_names and edge_list.load_edge_columns and not is_huge:
        columns, _ = edge_list.load_edge_columns()
        if options.uses_edge_columns:
            columns = _without_roles(columns, edge_list, options)
    elif options.uses_edge_columns and edge_list.load_edge_columns and not is_huge:
        return graph, table, _with_attributes(edge_list, graph, options)
    if options.uses_edge_columns and is_huge and edge_list.load_edge_columns:
        log.info(
            "The edges are too many to keep in memory, so their columns are not used. "
            "Their direction is used only with `directed=True`."
        )
    listed = ListedEdges(
        graph.edges if len(edge_list.pairs) == graph.num_edges else edge_list.pairs,
        edge_list.weights,
        metadata.times if metadata else None,
        None if metadata is None or metadata.is_link.all() else metadata.is_link,
        columns,
        end_names=edge_list.endpoint_names,
    )
    return graph, table, listed


def _with_attributes(edge_list: EdgeList, graph: Graph, options: ReadOptions) -> ListedEdges:
    """Return the edges of a networkx graph, parallel ones too, with their attributes as columns."""
    assert edge_list.load_edge_columns is not None
    columns, pairs = edge_list.load_edge_columns()
    if edge_list.node_rows is not None:
        pairs = edge_list.node_rows[pairs]
    assert pairs is not None
    weights, metadata = None, edge_list.metadata
    if graph.weights is not None:
        name, is_edge = (
            edge_list.column_of["weights"],
            np.isin(pair_keys(pairs), pair_keys(graph.edges)),
        )
        weights = np.where(
            is_edge, read_numbers(columns.arrays[columns.find(name)], name, columns), 0
        )
    times, is_link = (metadata.times, metadata.is_link) if metadata else (None, None)
    columns = _without_roles(columns, edge_list, options, "id")
    return ListedEdges(pairs, weights, times, is_link, columns, edge_list.declares_direction)


def _without_roles(
    columns: Table, edge_list: EdgeList, options: ReadOptions, *others: str
) -> Table:
    """Return the edges' columns without those that are their weights, times, split or labels."""
    chosen = options.metadata_names().values()
    # A column without a header is called `column_3` here, and 3 by the user.
    names = [*edge_list.column_of.values(), *chosen, *(f"column_{c}" for c in chosen), *others]
    taken = {columns.find(name) for name in names if columns.has(name)}
    taken |= {columns.pick(c) for c in chosen if c.isdecimal() and columns.can_pick(c)}
    return columns.select([index for index in range(columns.num_columns) if index not in taken])


def _edge_attr_columns(data: Any) -> Table | None:
    """Return the `edge_attr` of a PyG `Data` as the columns `edge_attr[0]` and so on."""
    if (values := getattr(data, "edge_attr", None)) is None or len(values) != data.num_edges:
        return None
    arrays = [*values.detach().cpu().to_dense().double().numpy().reshape(len(values), -1).T.copy()]
    return Table("The Data's edge_attr", arrays, [f"edge_attr[{i}]" for i in range(len(arrays))])


def _read(
    edges: Any,
    nodes: Any,
    options: ReadOptions,
    id: str | None,
    default_id: str | None,
    label: str | None,
    lengths: Lengths,
    takes_lengths: bool,
) -> tuple[Graph, NodeTable | None, EdgeList | None]:
    """Return the graph, its node table, and its `EdgeList` if reading the source made one."""
    if nodes is not None:
        edge_list, table = join_nodes(edges, nodes, id, default_id, label, options, lengths)
        graph = edge_list.to_graph()
        edge_list.report(graph, takes_lengths)
        if len(isolated := graph.ids[graph.degrees == 0]):
            count = counted(len(isolated), "node")
            log.warning("No edge reaches %s, such as %s.", count, examples(isolated, 3))
        return graph, table, edge_list
    if id is not None:
        raise InputError("`id=` names a column of a node table (`nodes=`), and there is none.")
    if is_pair_list(edges) and lengths is None and not options.bipartite:
        edge_list = read_edges(edges, (), options)
        return edge_list.to_graph(), None, edge_list
    if not is_table(edges) and not is_instance(edges, "networkx", "Graph"):
        return read_graph(edges, lengths, options, takes_lengths), None, None
    edge_list = read_edges(edges, (), options, lengths)
    graph, attributes = simplify_and_report(edge_list, takes_lengths), edge_list.node_attributes
    if attributes is None or not attributes.num_columns:
        return graph, None, edge_list
    return graph, NodeTable(attributes, 0 if edge_list.endpoint_names else None), edge_list


def with_training_options(
    data: Any, training_name: str, training: Mapping[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the reading options for new data: those of training that can apply, then the user's.

    Args:
        data: The new source of edges.
        training_name: The name of the edge file that training read.
        training: The `ReadOptions` fields that training was given.
        overrides: The fields that the user gives now.
    """
    options = dict(training)
    if is_instance(data, "torch_geometric.data", "Data"):
        applicable = ["time", "edge_split", "edge_label"]
        if training.get("weight") in data.keys():  # noqa: SIM118
            applicable.append("weight")
        options = {name: value for name, value in training.items() if name in applicable}
    is_same_file = isinstance(data, str | os.PathLike) and Path(data).name == training_name
    endpoint_names = {str(options.get(name)) for name in ("source", "target")}
    if not is_same_file and not endpoint_names <= set(map(str, getattr(data, "columns", ()))):
        source, target = options.pop("source", None), options.pop("target", None)
        if source is not None and "source" not in overrides and is_table(data):
            log.warning(
                "In training the ends were columns %s and %s. If they are here too, give "
                "`source=` and `target=`.",
                source,
                target,
            )
    return options | {"lenient": True} | dict(overrides)
