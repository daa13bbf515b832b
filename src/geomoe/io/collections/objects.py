"""Reading a list or a dataset of PyG or networkx graphs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError
from geomoe.graph import is_instance
from geomoe.io.collections.collection import Collection
from geomoe.io.formats.records import table_from_records
from geomoe.io.table import Table

_TITLE, _PYG_DATA = "the graphs", "torch_geometric.data"
_NODE_ATTRIBUTES, _EDGE_ATTRIBUTES = ("x", "z"), ("edge_attr", "edge_type", "edge_weight")
_PART_OF_MASK = {"train_mask": "train", "val_mask": "val", "test_mask": "test"}


def is_graph_object(value: Any) -> bool:
    """Return whether a value is one PyG or networkx graph."""
    return is_instance(value, _PYG_DATA, "Data") or is_instance(value, "networkx", "Graph")


def unbatched(graphs: Iterable[Any]) -> Iterator[Any]:
    """Yield each graph, including those of any PyG `Batch`, such as a `DataLoader` gives."""
    for graph in graphs:
        yield from graph.to_data_list() if is_instance(graph, _PYG_DATA, "Batch") else [graph]


def read_graph_objects(graphs: Sequence[Any], first_id: int) -> Collection:
    """Return some graphs as a collection, with ids that count from `first_id`."""
    is_pyg = is_instance(graphs[0], _PYG_DATA, "Data")
    for row, graph in enumerate(graphs, first_id):
        if not is_graph_object(graph) or is_instance(graph, _PYG_DATA, "Data") != is_pyg:
            raise InputError(
                f"The graphs must all be PyG Data or all be networkx graphs, but number {row} is "
                f"a {type(graph).__name__}."
            )
    read = _from_pyg if is_pyg else _from_networkx
    return read(graphs, first_id + np.arange(len(graphs))).tidied()


def _from_networkx(graphs: Sequence[Any], ids: NDArray[np.int64]) -> Collection:
    node_ids, node_rows, pairs, edge_rows = list[Any](), [], [], []
    for graph in graphs:
        position = {node: index for index, node in enumerate(graph, len(node_ids))}
        node_ids += [*graph]
        node_rows += graph.nodes.values()
        for source, target, row in graph.edges(data=True):
            pairs.append((position[source], position[target]))
            edge_rows.append(row)
    return Collection(
        _TITLE,
        ids,
        table_from_records([graph.graph for graph in graphs], "The graphs' attributes"),
        np.fromiter(node_ids, object, len(node_ids)),
        table_from_records(node_rows, "The nodes' attributes"),
        np.repeat(np.arange(len(graphs)), [*map(len, graphs)]),
        np.array(pairs, np.int64).reshape(-1, 2),
        table_from_records(edge_rows, "The edges' attributes"),
        omits_blank_columns=True,
    )


def _from_pyg(graphs: Sequence[Any], ids: NDArray[np.int64]) -> Collection:
    sizes, pairs = np.array([graph.num_nodes or 0 for graph in graphs]), []
    starts = sizes.cumsum() - sizes
    for id, graph, size, start in zip(ids, graphs, sizes, starts, strict=True):
        index = graph.edge_index
        ends = _to_numpy(index).T if index is not None else np.empty((0, 2))
        if ends.size and (ends.shape[1:] != (2,) or ends.min() < 0 or ends.max() >= size):
            raise InputError(f"The edge_index of graph {id} must hold pairs of its {size:,} nodes.")
        pairs.append(ends.reshape(-1, 2).astype(np.int64) + start)
    # A y with a row for each node labels the nodes, unless every graph has just one node.
    y_sizes = [len(y) if getattr(y := graph.y, "ndim", 0) else 1 for graph in graphs]
    is_y_of_nodes = y_sizes == sizes.tolist() and sizes.max() > 1
    nodes = _stack(graphs, ids, [*_NODE_ATTRIBUTES, *["y"] * int(is_y_of_nodes)], sizes)
    if is_y_of_nodes and (masks := _stack(graphs, ids, [*_PART_OF_MASK], sizes)).num_columns:
        nodes = nodes.with_column("split", _split_words(masks))
    attributes = [name.partition("[")[0] for name in nodes.names or []]
    labels = [n for n, a in zip(nodes.names or [], attributes, strict=True) if a in ("y", "split")]
    graph_table = _stack(graphs, ids, [] if is_y_of_nodes else ["y"], np.ones_like(sizes))
    graph_of_node = np.repeat(np.arange(len(graphs)), sizes)
    return Collection(
        _TITLE,
        ids,
        replace(graph_table, categorical=frozenset()),
        np.arange(sizes.sum()) - starts[graph_of_node],
        nodes,
        graph_of_node,
        np.concatenate(pairs),
        _stack(graphs, ids, _EDGE_ATTRIBUTES, np.array([*map(len, pairs)])),
        x_width=attributes.count("x"),
        node_labels=tuple(labels),
    )


def _split_words(masks: Table) -> NDArray[Any]:
    """Return each node's part of the split, or `None`, given a column for each PyG mask."""
    if others := [name for name in masks.names or [] if name not in _PART_OF_MASK]:
        raise InputError(f"{others[0].partition('[')[0]} holds several splits. Choose one.")
    is_in = np.array([masks.column(index) for index in range(masks.num_columns)], bool)
    if (is_in.sum(axis=0) > 1).any():
        raise InputError("A node is in more than one of train_mask, val_mask and test_mask.")
    words = np.array([_PART_OF_MASK[name] for name in masks.names or []], object)
    return np.where(is_in.any(axis=0), words[is_in.argmax(axis=0)], np.array(None))


def _stack(
    graphs: Sequence[Any], ids: NDArray[Any], names: Sequence[str], sizes: NDArray[Any]
) -> Table:
    """Return a table of some attributes, with `sizes` rows from each graph. Integers are codes."""
    columns, categorical = dict[str, NDArray[Any]](), set[str]()
    for name in names:
        owners = np.flatnonzero(sizes).tolist()
        values = [getattr(graphs[owner], name, None) for owner in owners]
        if all(value is None for value in values):
            continue
        blocks = [np.empty(0) if value is None else _to_numpy(value) for value in values]
        width = next((b.size // sizes[o] for o, b in zip(owners, blocks, strict=True) if b.size), 0)
        for index, owner in enumerate(owners):
            if name == "y" and values[index] is None:
                blocks[index] = np.full(sizes[owner] * width, np.nan)
            if blocks[index].size != sizes[owner] * width:
                raise InputError(
                    f"The {name} of graph {ids[owner]} must have the shape "
                    f"({sizes[owner]}, {width}), to match the other graphs."
                )
        matrix = np.concatenate(
            [b.reshape(sizes[o], -1) for o, b in zip(owners, blocks, strict=True)]
        )
        labels = [name] if width == 1 else [f"{name}[{index}]" for index in range(width)]
        columns |= dict(zip(labels, np.ascontiguousarray(matrix.T), strict=True))
        categorical |= set(labels) if matrix.dtype.kind in "iu" else set()
    return Table("The graphs", [*columns.values()], [*columns], categorical=frozenset(categorical))


def _to_numpy(value: Any) -> NDArray[Any]:
    if not is_instance(value, "torch", "Tensor"):
        return np.asarray(value)
    tensor = value.detach().cpu().to_dense()
    is_half = tensor.is_floating_point() and tensor.element_size() < 4
    return np.asarray((tensor.float() if is_half else tensor).numpy())
