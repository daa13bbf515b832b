"""Builds a `Graph` from pairs of ids, a SciPy matrix, a networkx graph or a PyG `Data`.

None of those libraries is imported here, so that reading pairs never loads PyTorch.
"""

import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError, counted, examples
from geomoe.graph.core import Graph
from geomoe.graph.edge_values import checked_weights, merged_weights
from geomoe.graph.simplify import as_pair_list, checked_pairs, transpose_if_edge_index

Lengths = str | bool | Iterable[float] | None

_PYG_DATA = "torch_geometric.data"


def as_graph(
    source: Any, lengths: Lengths = None, weight: str | None = None, directed: bool = False
) -> Graph:
    """Convert a graph in memory to a simple `Graph`.

    Args:
        source: Pairs of ids, a SciPy sparse matrix, a networkx graph, a PyG `Data` or a `Graph`.
        lengths: The name of an edge attribute, a number for each listed edge, or `True` for a
            matrix's values.
        weight: The name of an edge attribute, or `"weight"` for a matrix's values. Without it, an
            undirected graph takes a `Data`'s `edge_weight`.
        directed: Whether to keep each edge's direction.
    """
    if lengths is False:
        lengths = None
    source = single_graph(source)
    if isinstance(source, Graph):
        if lengths is not None or weight is not None or (directed and not source.directed):
            raise InputError("A Graph already carries any lengths, weights and directions.")
        return source
    if is_instance(source, "networkx", "Graph"):
        return _from_networkx(source, lengths, weight, directed)
    if is_instance(source, _PYG_DATA, "Data"):
        return _from_pyg(source, lengths, weight, directed)
    if hasattr(source, "tocoo"):
        return _from_matrix(source, lengths, weight, directed)
    if weight is not None:
        raise InputError("Pairs have no columns for `weight=`. Pass a data frame or a file.")
    ids, pairs = index_pairs(source)
    return Graph.from_positions(pairs, ids, _explicit_lengths(lengths), directed=directed)


def is_instance(value: object, module: str, name: str) -> bool:
    """Return whether `value` is an instance of `module.name`, without importing the module.

    If the module has not been imported, no value can be an instance of its classes.
    """
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def single_graph(data: Any) -> Any:
    """Unwrap a PyG dataset of one graph, or a `HeteroData` of one type, into a `Data`.

    A value that is neither a dataset nor a `HeteroData` is returned unchanged.
    """
    if is_instance(data, _PYG_DATA, "Dataset"):
        if len(data) != 1:
            raise InputError(
                f"The dataset holds {counted(len(data), 'graph')}, and a model learns on one. Pass "
                "dataset[0], or join them with torch_geometric.data.Batch.from_data_list."
            )
        data = data[0]
    if not is_instance(data, _PYG_DATA, "HeteroData"):
        return data
    if len(data.node_types) != 1 or len(data.edge_types) != 1:
        raise InputError(
            f"The HeteroData has {counted(len(data.node_types), 'node type')} and "
            f"{counted(len(data.edge_types), 'edge type')}, and this takes one of each. To "
            "treat them all alike, pass data.to_homogeneous()."
        )
    attributes = data.node_stores[0].to_dict() | data.edge_stores[0].to_dict()
    return sys.modules[_PYG_DATA].Data.from_dict(attributes)


def listed_edges(source: Any) -> tuple[NDArray[Any], NDArray[np.int64], bool]:
    """Return the edges of a networkx graph or a PyG `Data` as stored, with repeats and self-loops.

    Returns:
        The node ids, the edges as pairs of positions in them, and whether such a source stores an
        undirected edge in both directions.
    """
    if is_instance(source, "networkx", "Graph"):
        return *_index_ids(source.edges(), source.nodes), source.is_directed()
    if (edge_index := source.edge_index) is None:
        raise InputError("The Data object has no edge_index.")
    if edge_index.dim() != 2 or len(edge_index) != 2 or edge_index.is_floating_point():
        raise InputError(f"edge_index must be integers of shape (2, m), not {edge_index.shape}.")
    ids = np.arange(source.num_nodes)
    return ids, checked_pairs(edge_index.long().cpu().numpy().T, ids), True


def edge_attribute(source: Any, name: str, argument: str) -> NDArray[Any]:
    """Return an edge attribute of a networkx graph or a `Data`, in the order of `listed_edges`.

    `argument` is the keyword by which the user named the attribute, for the error message.
    """
    if not is_instance(source, "networkx", "Graph"):
        return _pyg_attribute(source, name)
    values = np.fromiter((value for *_, value in source.edges(data=name)), object)
    if len(values) and all(value is None for value in values):
        names = dict.fromkeys(key for *_, row in source.edges(data=True) for key in row)
        raise InputError(
            f"The edges have no attribute {name!r} for `{argument}=`. They have "
            f"{examples(names, 20) if names else 'none'}."
        )
    return values


def with_edge_weight(
    graph: Graph, source: Any, pairs: NDArray[np.int64], is_link: NDArray[np.bool_] | None = None
) -> Graph:
    """Give an unweighted graph the `edge_weight` of the PyG `Data` that it was built from.

    The user did not ask for these weights, so a weight of 0 removes no edge, and invalid weights
    set `Graph.weight_error` instead of raising an error.

    Args:
        graph: The graph that was built from `source`.
        source: The `Data`.
        pairs: The columns of its `edge_index`.
        is_link: False for each pair that is labelled as not a link.
    """
    if graph.weights is not None or "edge_weight" not in source:
        return graph
    if is_link is not None:  # Turning a pair into a self-loop keeps it out of the checks and sums.
        pairs = np.where(is_link[:, None], pairs, 0)
    try:
        weights = checked_weights(_pyg_attribute(source, "edge_weight"), pairs, graph.ids, "It")
    except InputError as error:
        return replace(graph, weight_error=f"The Data's edge_weight cannot be used. {error}")
    graph = replace(graph, weights=merged_weights(graph.edges, pairs, weights))
    if (rows := graph.rows) is None:
        return graph
    row_weights = np.zeros(len(rows.pairs))
    row_weights[rows.is_link] = weights[pairs[:, 0] != pairs[:, 1]]
    return replace(graph, rows=replace(rows, weights=row_weights))


def _from_networkx(source: Any, lengths: Lengths, weight: str | None, directed: bool) -> Graph:
    if isinstance(lengths, str):
        lengths = [length for *_, length in source.edges(data=lengths)]
    weights = None if weight is None else edge_attribute(source, weight, "weight")
    ids, pairs, mirrored = listed_edges(source)
    return Graph.from_positions(pairs, ids, _explicit_lengths(lengths), mirrored, weights, directed)


def _from_pyg(source: Any, lengths: Lengths, weight: str | None, directed: bool) -> Graph:
    ids, pairs, _ = listed_edges(source)
    if isinstance(lengths, str):
        lengths = _pyg_attribute(source, lengths).tolist()
    weights = None if weight is None else _pyg_attribute(source, weight)
    graph = Graph.from_positions(pairs, ids, _explicit_lengths(lengths), True, weights, directed)
    return graph if directed else with_edge_weight(graph, source, pairs)


def _from_matrix(source: Any, lengths: Lengths, weight: str | None, directed: bool) -> Graph:
    if source.ndim != 2 or source.shape[0] != source.shape[1]:
        raise InputError(f"An adjacency matrix must be square, not {source.shape}.")
    if lengths is not None and lengths is not True:
        raise InputError("For a matrix, lengths=True takes its values as the lengths.")
    if weight not in (None, "weight"):
        raise InputError('For a matrix, `weight="weight"` takes its values as the weights.')
    entries, ids = source.tocoo(), np.arange(source.shape[0])
    # A stored zero is not an edge, unless the values are lengths: then it is refused as a length.
    is_edge = slice(None) if lengths else entries.data != 0
    pairs = np.stack([entries.row, entries.col], axis=1)[is_edge]
    edge_lengths = entries.data if lengths else None
    weights = entries.data[is_edge] if weight else None
    return Graph.from_positions(pairs, ids, edge_lengths, True, weights, directed)


def index_pairs(source: Any) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Return the node ids in an array or list of pairs, and the pairs as positions in them."""
    if hasattr(source, "shape"):
        pairs = np.asarray(transpose_if_edge_index(source))
        if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
            raise InputError(
                f"An edge array must have shape (m, 2), not {pairs.shape}. Wrap an "
                "adjacency matrix in scipy.sparse.csr_array."
            )
    else:
        pairs = np.fromiter((end for pair in as_pair_list(source) for end in pair), object)
        if are_int64(pairs):
            pairs = pairs.astype(np.int64)
    pairs = pairs.reshape(-1, 2)
    if pairs.dtype.kind not in "iu" or not pairs.size:
        return _index_ids(pairs.tolist(), ())
    # Node numbers keep their gaps, so that results can be indexed by them. Numbers that are far
    # too sparse for that are treated as names.
    if pairs.min() >= 0 and pairs.max() < 8 * pairs.size + 1024:
        return np.arange(int(pairs.max()) + 1), pairs
    return np.unique(pairs, return_inverse=True)


def _index_ids(
    pairs: Iterable[Any], nodes: Iterable[Any]
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Number `nodes`, and then other ids as they appear. Return the ids and the numbered pairs."""
    positions = {node: position for position, node in enumerate(nodes)}
    ends = [positions.setdefault(end, len(positions)) for pair in pairs for end in pair]
    if any(node is None or node != node for node in positions):
        raise InputError("An edge has a missing end (None or NaN).")
    return np.fromiter(positions, object, len(positions)), np.array(ends, np.int64).reshape(-1, 2)


def are_int64(ids: Iterable[Any]) -> bool:
    """Return whether every id is an integer that fits in 64 bits."""
    return all(isinstance(node, int | np.integer) and abs(int(node)) < 2**63 for node in ids)


def _explicit_lengths(lengths: Lengths) -> Iterable[float] | None:
    """Return `lengths` if it lists numbers or is `None`, and refuse a name or `True`."""
    if isinstance(lengths, str | bool):
        raise InputError(f"lengths={lengths!r} does not fit this graph; give one number per edge.")
    return lengths


def _pyg_attribute(source: Any, name: str) -> NDArray[Any]:
    """Return an attribute of a `Data` as a flat NumPy array."""
    if name not in source:
        raise InputError(f"The Data object has no attribute {name!r}.")
    values = source[name]
    if is_instance(values, "torch", "Tensor"):
        values = values.detach().to_dense().cpu()
        values = values.cdouble().resolve_conj() if values.is_complex() else values.double()
    return np.ravel(values)
