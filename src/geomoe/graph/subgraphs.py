"""Subgraphs of a `Graph`, chosen by edge, by listed row or by node, and helpers for pairs."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from geomoe.graph.core import Graph
from geomoe.graph.edge_values import EdgeRows, merged_weights
from geomoe.graph.simplify import pair_keys

Pairs = NDArray[np.int64]  # Shape (k, 2), holding node positions.


def edge_subgraph(graph: Graph, edge_indices: NDArray[np.int64]) -> Graph:
    """Return a graph with all of the nodes, and only the edges at `edge_indices`."""
    subgraph = Graph.from_positions(np.sort(graph.edges[edge_indices], axis=1), graph.ids)
    weights = None if graph.weights is None else graph.weights[edge_indices]
    return replace(subgraph, sides=graph.sides, weights=weights)


def row_subgraph(graph: Graph, row_mask: NDArray[np.bool_]) -> Graph:
    """Return a graph with all of the nodes, and the links that `row_mask` picks from `graph.rows`.

    The weights and times of the new graph come from those rows alone.
    """
    assert graph.rows is not None
    rows = graph.rows.subset(row_mask & graph.rows.is_link)
    subgraph = Graph.from_positions(unique_pairs(rows.pairs), graph.ids)
    if rows.weights is not None:
        weights = merged_weights(subgraph.edges, rows.pairs, rows.weights)
        subgraph = replace(subgraph, weights=weights)
    return replace(subgraph, sides=graph.sides, rows=rows)


def node_subgraph(
    graph: Graph, rows: EdgeRows, nodes: NDArray[np.int64]
) -> tuple[Graph, NDArray[np.bool_]]:
    """Restrict a graph and its listed rows to the sorted positions `nodes`.

    Returns:
        A graph of those nodes, renumbered, and the mask of the rows that join two of them. The
        graph holds those rows but no edges, so that the caller can choose which become edges.
    """
    row_mask = np.asarray(np.isin(rows.pairs, nodes).all(axis=1))
    rows = replace(rows.subset(row_mask), pairs=nodes.searchsorted(rows.pairs[row_mask]))
    sides = graph.sides and replace(graph.sides, node_sides=graph.sides.node_sides[nodes])
    edgeless = Graph.from_positions(np.empty((0, 2)), graph.ids[nodes])
    return replace(edgeless, sides=sides, rows=rows), row_mask


def induced_subgraph(
    graph: Graph, nodes: NDArray[np.int64], edge_mask: NDArray[np.bool_] | None = None
) -> Graph:
    """Return the graph on the sorted `nodes`, with its weights, times and sides.

    If `edge_mask` is given, the edges outside it are left out too.
    """
    is_kept = np.isin(graph.edges, nodes).all(axis=1) & (True if edge_mask is None else edge_mask)
    if len(nodes) == graph.num_nodes and is_kept.all():
        return graph
    if (rows := graph.rows) is not None:
        rows = rows.subset(np.isin(pair_keys(rows.pairs), pair_keys(graph.edges[is_kept])))
        return row_subgraph(node_subgraph(graph, rows, nodes)[0], np.ones(len(rows.pairs), bool))
    subgraph = Graph.from_positions(nodes.searchsorted(graph.edges[is_kept]), graph.ids[nodes])
    sides = graph.sides and replace(graph.sides, node_sides=graph.sides.node_sides[nodes])
    weights = None if graph.weights is None else graph.weights[is_kept]
    return replace(subgraph, sides=sides, weights=weights)


def first_edge_times(rows: EdgeRows) -> NDArray[np.float64]:
    """Return the time at which each distinct edge first appeared, in ascending order."""
    assert rows.times is not None
    by_time = np.flatnonzero(rows.is_link)[np.argsort(rows.times[rows.is_link])]
    _, first = np.unique(pair_keys(rows.pairs[by_time]), return_index=True)
    return np.sort(rows.times[by_time[first]])


def unique_pairs(pairs: Pairs, *excluded: Pairs) -> Pairs:
    """Return each unordered pair once, sorted, without those that are in any of `excluded`."""
    keys = np.unique(pair_keys(pairs))
    for excluded_pairs in excluded:
        keys = keys[~np.isin(keys, pair_keys(excluded_pairs))]
    return pairs_from_keys(keys)


def pairs_from_keys(keys: NDArray[np.int64]) -> Pairs:
    """Unpack the keys from `pair_keys` or `arc_keys` into pairs of positions."""
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1)


def components(pairs: Pairs, num_nodes: int) -> NDArray[np.int64]:
    """Return the label of each node's connected component, taking `pairs` as undirected edges."""
    from scipy.sparse import coo_array, csgraph

    matrix = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (num_nodes, num_nodes))
    return np.asarray(csgraph.connected_components(matrix, directed=False)[1], np.int64)
