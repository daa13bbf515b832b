"""Graphs made of some of another's edges, rows or nodes."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from geomoe.graph.core import Graph
from geomoe.graph.edge_values import merged_weights
from geomoe.graph.rows import EdgeRows
from geomoe.graph.simplify import pair_keys

Pairs = NDArray[np.int64]


def first_times(rows: EdgeRows) -> NDArray[np.float64]:
    """When each edge first appeared, sorted."""
    assert rows.times is not None
    order = np.flatnonzero(rows.is_link)[np.argsort(rows.times[rows.is_link])]
    return np.sort(rows.times[order[np.unique(pair_keys(rows.pairs[order]), True)[1]]])


def graph_of_rows(graph: Graph, kept: NDArray[np.bool_]) -> Graph:
    """The same nodes, with the edges, weights and times of some rows alone."""
    rows = graph.rows
    assert rows is not None
    rows = rows.subset(kept & rows.is_link)
    made = Graph.from_positions(distinct(rows.pairs), graph.ids)
    weights = None if rows.weights is None else merged_weights(made.edges, rows.pairs, rows.weights)
    return replace(made, sides=graph.sides, weights=weights, rows=rows)


def graph_of_edges(graph: Graph, kept: NDArray[np.int64]) -> Graph:
    """The same nodes, with the edges at some positions."""
    made = Graph.from_positions(np.sort(graph.edges[kept], axis=1), graph.ids)
    weights = None if graph.weights is None else graph.weights[kept]
    return replace(made, sides=graph.sides, weights=weights)


def distinct(pairs: Pairs, *known: Pairs) -> Pairs:
    """Sorted, and without those that are ``known``, in either direction."""
    keys = np.unique(pair_keys(pairs))
    for others in known:
        keys = keys[~np.isin(keys, pair_keys(others))]
    return pairs_of(keys)


def among_nodes(
    graph: Graph, rows: EdgeRows, nodes: NDArray[np.int64]
) -> tuple[Graph, NDArray[np.bool_]]:
    """Some nodes with the rows between them, not yet made edges; and which rows those are."""
    is_kept = np.asarray(np.isin(rows.pairs, nodes).all(axis=1))
    rows = replace(rows.subset(is_kept), pairs=nodes.searchsorted(rows.pairs[is_kept]))
    sides = graph.sides and replace(graph.sides, of_nodes=graph.sides.of_nodes[nodes])
    bare = Graph.from_positions(np.empty((0, 2)), graph.ids[nodes])
    return replace(bare, sides=sides, rows=rows), is_kept


def pairs_of(keys: NDArray[np.int64]) -> Pairs:
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1)


def components(pairs: Pairs, num_nodes: int) -> NDArray[np.int64]:
    """The number of each node's component, in the graph that the pairs make."""
    from scipy.sparse import coo_array, csgraph

    matrix = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (num_nodes, num_nodes))
    return np.asarray(csgraph.connected_components(matrix, directed=False)[1], np.int64)
