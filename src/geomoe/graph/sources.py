"""Graphs from the objects of other libraries."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError, counted, examples
from geomoe.graph.core import Graph
from geomoe.graph.edge_values import checked_weights, merged_weights
from geomoe.graph.simplify import as_rows, checked_pairs, listed_pairs

Lengths = str | bool | Iterable[float] | None


def as_graph(
    source: Any, lengths: Lengths = None, weight: str | None = None, directed: bool = False
) -> Graph:
    """Converts pairs of ids, a SciPy sparse matrix, a networkx graph or a PyG ``Data``.

    ``lengths`` names an edge attribute, or gives one number per listed edge, or is ``True`` for a
    matrix's own values. ``weight`` names an edge attribute too, and is ``"weight"`` for a matrix's
    values. A ``Data``'s ``edge_weight`` is taken without it. ``directed`` keeps each edge's way.
    """
    if lengths is False:
        lengths = None
    if isinstance(source, Graph):
        if lengths is not None or weight is not None or directed > source.directed:
            raise InputError("A Graph already carries any lengths, weights and directions.")
        return source
    if is_instance(source, "networkx", "Graph"):
        return _from_networkx(source, lengths, weight, directed)
    if is_instance(source, "torch_geometric.data", "Data"):
        return _from_pyg(source, lengths, weight, directed)
    if hasattr(source, "tocoo"):
        return _from_matrix(source, lengths, weight, directed)
    if weight is not None:
        raise InputError("Pairs have no columns for `weight=`. Pass a data frame or a file.")
    return _from_pairs(source, lengths, directed)


def is_instance(value: object, module: str, name: str) -> bool:
    """``isinstance`` without the import: a library that is not loaded made no value."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def single_graph(data: Any) -> Any:
    """The one graph in a PyG container."""
    if is_instance(data, "torch_geometric.data", "Dataset"):
        if len(data) != 1:
            raise InputError(
                f"The dataset holds {counted(len(data), 'graph')}, and a model learns on one. Pass "
                "dataset[0], or join them with torch_geometric.data.Batch.from_data_list."
            )
        data = data[0]
    if not is_instance(data, "torch_geometric.data", "HeteroData"):
        return data
    if len(data.node_types) != 1 or len(data.edge_types) != 1:
        raise InputError(
            f"The HeteroData has {counted(len(data.node_types), 'node type')} and "
            f"{counted(len(data.edge_types), 'edge type')}, and a model takes one of each. To "
            "treat them all alike, pass data.to_homogeneous()."
        )
    stored = data.node_stores[0].to_dict() | data.edge_stores[0].to_dict()
    return sys.modules["torch_geometric.data"].Data.from_dict(stored)


def _listed_lengths(lengths: Lengths) -> Iterable[float] | None:
    if isinstance(lengths, str | bool):
        raise InputError(f"lengths={lengths!r} does not fit this graph; give one number per edge.")
    return lengths


def _from_ids(
    pairs: Iterable[Any],
    nodes: Iterable[Any],
    lengths: Lengths,
    directed: bool,
    mirrored: bool = False,
    weights: Iterable[Any] | None = None,
) -> Graph:
    ids, ends = _numbered(pairs, nodes)
    return Graph.from_positions(ends, ids, _listed_lengths(lengths), mirrored, weights, directed)


def _numbered(pairs: Iterable[Any], nodes: Iterable[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    position = {node: index for index, node in enumerate(nodes)}
    ends = [position.setdefault(end, len(position)) for pair in pairs for end in pair]
    if any(node is None or node != node for node in position):
        raise InputError("An edge has a missing end (None or NaN).")
    return np.fromiter(position, object, len(position)), np.array(ends, np.int64).reshape(-1, 2)


def _from_pairs(source: Any, lengths: Lengths, directed: bool) -> Graph:
    if hasattr(source, "shape"):
        pairs = np.asarray(as_rows(source))
        if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
            raise InputError(
                f"An edge array must have shape (m, 2), not {pairs.shape}. Wrap an "
                "adjacency matrix in scipy.sparse.csr_array."
            )
    else:
        pairs = np.fromiter((end for pair in listed_pairs(source) for end in pair), object)
        if all(isinstance(end, int | np.integer) and abs(int(end)) < 2**63 for end in pairs):
            pairs = pairs.astype(np.int64)
    pairs = pairs.reshape(-1, 2)
    if pairs.dtype.kind not in "iu" or not pairs.size:
        return _from_ids(pairs.tolist(), (), lengths, directed)
    # Node numbers keep their gaps, so that results can be indexed by them. Numbers far too
    # sparse for that are names.
    if pairs.min() >= 0 and pairs.max() < 8 * pairs.size + 1024:
        ids = np.arange(int(pairs.max()) + 1)
    else:
        ids, pairs = np.unique(pairs, return_inverse=True)
    return Graph.from_positions(pairs, ids, _listed_lengths(lengths), directed=directed)


def listed_edges(source: Any) -> tuple[NDArray[Any], NDArray[np.int64], bool]:
    """A networkx graph's or a ``Data``'s ids, its stored pairs, and whether those are mirrored."""
    if is_instance(source, "networkx", "Graph"):
        return *_numbered(source.edges(), source.nodes), source.is_directed()
    if source.edge_index is None:
        raise InputError("The Data object has no edge_index.")
    if (
        source.edge_index.dim() != 2
        or len(source.edge_index) != 2
        or source.edge_index.is_floating_point()
    ):
        raise InputError(
            f"edge_index must be integers of shape (2, m), not {source.edge_index.shape}."
        )
    ids = np.arange(source.num_nodes)
    return ids, checked_pairs(source.edge_index.long().cpu().numpy().T, ids), True


def edge_attribute(source: Any, name: str, argument: str) -> NDArray[Any]:
    """A networkx graph's or a ``Data``'s values, in the order of :func:`listed_edges`."""
    if not is_instance(source, "networkx", "Graph"):
        return _attribute(source, name)
    values = np.fromiter((value for *_, value in source.edges(data=name)), object)
    if len(values) and all(value is None for value in values):
        held = dict.fromkeys(key for *_, row in source.edges(data=True) for key in row)
        raise InputError(
            f"The edges have no attribute {name!r} for `{argument}=`. They have "
            f"{examples(held, 20) if held else 'none'}."
        )
    return values


def _from_networkx(source: Any, lengths: Lengths, weight: str | None, directed: bool) -> Graph:
    if isinstance(lengths, str):
        lengths = [length for _, _, length in source.edges(data=lengths)]
    weights = None if weight is None else edge_attribute(source, weight, "weight")
    return _from_ids(source.edges(), source.nodes, lengths, directed, source.is_directed(), weights)


def _from_pyg(source: Any, lengths: Lengths, weight: str | None, directed: bool) -> Graph:
    ids, pairs, _ = listed_edges(source)
    if isinstance(lengths, str):
        lengths = _attribute(source, lengths).tolist()
    weights = None if weight is None else _attribute(source, weight)
    graph = Graph.from_positions(pairs, ids, _listed_lengths(lengths), True, weights, directed)
    return graph if directed else with_edge_weight(graph, source, pairs)


def with_edge_weight(
    graph: Graph, source: Any, pairs: NDArray[np.int64], is_link: NDArray[np.bool_] | None = None
) -> Graph:
    """Gives a graph that has no weights the ``edge_weight`` of the ``Data`` that it came from."""
    if graph.weights is not None or "edge_weight" not in source:
        return graph
    if is_link is not None:  # As a self-loop, a pair that is no link is neither checked nor summed.
        pairs = np.where(is_link[:, None], pairs, 0)
    # Nobody asked for these, so they neither remove an edge nor stop a run.
    try:
        values = checked_weights(_attribute(source, "edge_weight"), pairs, graph.ids, "It")
    except InputError as error:
        return replace(graph, weight_fault=f"The Data's edge_weight cannot be used. {error}")
    graph = replace(graph, weights=merged_weights(graph.edges, pairs, values))
    if (rows := graph.rows) is None:
        return graph
    of_rows = np.zeros(len(rows.pairs))
    of_rows[rows.is_link] = values[pairs[:, 0] != pairs[:, 1]]
    return replace(graph, rows=replace(rows, weights=of_rows))


def _attribute(source: Any, name: str) -> NDArray[Any]:
    if name not in source:
        raise InputError(f"The Data object has no attribute {name!r}.")
    values = source[name]
    if is_instance(values, "torch", "Tensor"):
        values = values.detach().to_dense().cpu()
        values = values.cdouble().resolve_conj() if values.is_complex() else values.double()
    return np.ravel(values)


def _from_matrix(source: Any, lengths: Lengths, weight: str | None, directed: bool) -> Graph:
    if source.ndim != 2 or source.shape[0] != source.shape[1]:
        raise InputError(f"An adjacency matrix must be square, not {source.shape}.")
    if lengths is not None and lengths is not True:
        raise InputError("For a matrix, lengths=True takes its values as the lengths.")
    if weight not in (None, "weight"):
        raise InputError('For a matrix, `weight="weight"` takes its values as the weights.')
    entries = source.tocoo()
    # A stored zero is no edge, unless values are lengths: then it is refused as a length.
    kept = slice(None) if lengths else entries.data != 0
    pairs = np.stack([entries.row, entries.col], axis=1)[kept]
    values = entries.data if lengths else None
    weights = entries.data[kept] if weight else None
    return Graph.from_positions(pairs, np.arange(source.shape[0]), values, True, weights, directed)
