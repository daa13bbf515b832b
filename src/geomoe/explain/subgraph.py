"""The parts of a graph that explanations are measured on."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from geomoe.explain.changes import Nodes
from geomoe.graph import Graph, pair_keys
from geomoe.graph.subgraphs import among_nodes, graph_of_rows


def neighbours(graph: Graph, node: int) -> Nodes:
    return graph.indices[graph.indptr[node] : graph.indptr[node + 1]].astype(np.int64)


def part_of(graph: Graph, nodes: Nodes, edges: NDArray[np.bool_] | None = None) -> Graph:
    """Sorted ``nodes`` and the edges among them, or those of a mask, with weights and times."""
    kept = np.isin(graph.edges, nodes).all(axis=1) & (True if edges is None else edges)
    if len(nodes) == graph.num_nodes and kept.all():
        return graph
    if (rows := graph.rows) is not None:
        rows = rows.subset(np.isin(pair_keys(rows.pairs), pair_keys(graph.edges[kept])))
        return graph_of_rows(among_nodes(graph, rows, nodes)[0], np.ones(len(rows.pairs), bool))
    part = Graph.from_positions(nodes.searchsorted(graph.edges[kept]), graph.ids[nodes])
    sides = graph.sides and replace(graph.sides, of_nodes=graph.sides.of_nodes[nodes])
    return replace(
        part, sides=sides, weights=None if graph.weights is None else graph.weights[kept]
    )
