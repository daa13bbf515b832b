"""Reads whatever a user passes as data into a `Dataset`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

import numpy as np
from torch import Tensor

from geomoe._util.errors import InputError
from geomoe.data.collections.reading import dataset_of_nodes
from geomoe.data.dataset import EDGES, NODES, Dataset, NodeSet, Relation
from geomoe.data.matrix import FeatureMatrix
from geomoe.features.columns import ColumnChoices
from geomoe.graph import is_instance
from geomoe.graph.sources import single_graph
from geomoe.io.cells import as_text_list
from geomoe.io.collections import is_collection, read_collection
from geomoe.io.graph_reader import read_listed_graph
from geomoe.io.options import ReadOptions
from geomoe.io.reading import read_matrix

Options = TypeVar("Options", ReadOptions, ColumnChoices)

MASKS = ("train_mask", "val_mask", "test_mask")


class ReadArguments(TypedDict, total=False):
    """The keyword arguments of every estimator method that takes data, apart from `id`."""

    source: str | int | None
    target: str | int | None
    encoding: str | None
    bipartite: bool
    weight: str | int | None
    time: str | int | Sequence[str] | None
    graphs: Any
    smiles: str
    horizon: Any
    directed: bool | None
    key: Mapping[str, str] | Sequence[str] | str
    features: Any
    unlabelled: Any
    ignore: str | Sequence[str]
    category: str | Sequence[str]
    text: str | Sequence[str]
    text_model: str | None


def read_dataset(
    data: Any,
    nodes: Any = None,
    *,
    id: str | None = None,
    default_id: str | None = None,
    label: str | None = None,
    edge_split: str | None = None,
    edge_label: str | None = None,
    lenient: bool = False,
    uses_edge_columns: bool = False,
    **reading: Unpack[ReadArguments],
) -> Dataset:
    """Read a graph and what is known about its nodes.

    Args:
        data: A PyG `Data`, a networkx graph, or edges as a file, a data frame or pairs.
        nodes: The node table, as a file or a data frame.
        id: The column of `nodes` that the edges refer to.
        default_id: The id column to prefer if `id` is not given, such as the one used in training.
        label: A column that `nodes` is expected to have, which helps to find its header.
        edge_split: The edge column that holds a link task's split.
        edge_label: The edge column that says which rows are links.
        lenient: Whether `edge_split` and `edge_label` may be missing from the edges.
        uses_edge_columns: Whether the caller uses the edges' direction and their other columns.
        **reading: The user's other arguments.
    """
    if is_collection(data, reading):
        return _read_nodes_of_collection(data, nodes, {**reading, "id": id})
    if unknown := reading.keys() - ReadArguments.__annotations__.keys():
        raise TypeError(f"There is no argument {min(unknown)!r}.")
    data, id, features = (
        single_graph(data),
        None if id is None else str(id),
        reading.get("features"),
    )
    is_pyg = is_instance(data, "torch_geometric.data", "Data")
    options = from_arguments(ReadOptions, reading)
    options = replace(
        options,
        edge_split=edge_split,
        edge_label=edge_label,
        lenient=lenient,
        uses_edge_columns=uses_edge_columns,
    )
    if is_pyg and (nodes is not None or features is not None):
        raise InputError("A dataset or a PyG Data carries its own features and labels.")
    graph, table, listed_edges = read_listed_graph(
        data, nodes, options, id=id, default_id=default_id, label=label
    )
    if not graph.num_nodes:
        raise InputError("The graph has no nodes.")
    choices = from_arguments(ColumnChoices, reading)
    if choices != ColumnChoices() and table is None:
        raise InputError("There is no node table (`nodes=`) to choose columns from.")
    if features is not None and table is None and not is_instance(data, "networkx", "Graph"):
        raise InputError("`features=` needs a node table (`nodes=`), which orders its rows.")

    title, name, attributes = "graph", None, None
    matrix = None if features is None else read_matrix(features, graph.num_nodes)
    if is_pyg:
        name, matrix = getattr(data, "name", "graph"), data.x
        title, attributes = str(name), {key: data[key] for key in ("y", *MASKS) if key in data}
    elif isinstance(data, str | os.PathLike):
        title = Path(data).name
    node_set = NodeSet(graph.ids, matrix=_checked(matrix, graph.num_nodes), attributes=attributes)
    if table is not None:
        node_set = replace(node_set, table=table.table, id_index=table.id_index)
    relation = Relation.from_graph(graph)
    if rows := listed_edges:
        relation = Relation(
            NODES,
            NODES,
            rows.pairs,
            bool(rows.directed),
            rows.weights,
            rows.times,
            rows.is_link,
            rows.columns,
        )
        if rows.directed is not None:
            relation = replace(relation, has_order=rows.directed)
    batch = getattr(data, "batch", None) if is_pyg else None  # Of joined graphs.
    return Dataset(
        {NODES: node_set},
        {EDGES: relation},
        graph,
        title=title,
        name=name if isinstance(name, str) else None,
        read_options=options,
        column_choices=choices,
        unlabelled=tuple(as_text_list(reading.get("unlabelled"))),
        groups=None if batch is None or not batch.any() else batch.cpu().numpy(),
        end_names=listed_edges.end_names if listed_edges else None,
        sides=graph.sides,
    )


def _read_nodes_of_collection(data: Any, nodes: Any, reading: Mapping[str, Any]) -> Dataset:
    for name in ("weight", "time", "features", "bipartite"):
        if reading.get(name) is not None and reading[name] is not False:
            raise InputError(f"`{name}=` does not apply to a collection of graphs.")
    return replace(
        dataset_of_nodes(read_collection(data, nodes, reading)),
        column_choices=from_arguments(ColumnChoices, reading),
        unlabelled=tuple(as_text_list(reading.get("unlabelled"))),
    )


def _checked(matrix: Any, num_nodes: int) -> FeatureMatrix | None:
    """Wrap a matrix of real numbers that has a row for each node. An empty one is no matrix."""
    if matrix is None or 0 in (shape := np.shape(matrix)):
        return None
    if shape[0] != num_nodes:
        raise InputError(f"x has {shape[0]:,} rows for {num_nodes:,} nodes.")
    is_tensor = isinstance(matrix, Tensor)
    dtype: Any = matrix.dtype if hasattr(matrix, "dtype") else np.asarray(matrix).dtype
    if dtype.is_complex if is_tensor else dtype.kind not in "fiub":
        raise InputError(f"x must be a matrix of numbers, not {dtype}.")
    return FeatureMatrix(matrix)


def from_arguments(options: type[Options], reading: Mapping[str, Any]) -> Options:
    """Build a dataclass of options from the arguments that are named after its fields."""
    return options(**{f.name: reading[f.name] for f in fields(options) if f.name in reading})
