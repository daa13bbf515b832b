"""Summaries of the curvature of each graph in a collection."""

import numpy as np
from numpy.typing import NDArray

from geomoe.curvature.result import ZERO_TOLERANCE
from geomoe.io.cells import Column
from geomoe.io.collections import Collection


def collection_table(
    graphs: Collection,
    edge_values: NDArray[np.float64],
    node_values: NDArray[np.float64],
    level: str,
) -> dict[str, Column]:
    """Return a row for each graph, node or edge, given the curvatures of the graphs' union.

    A graph's row has the columns that `Curvature` gives for one graph, or blanks without edges.
    """
    if level == "node":
        return {
            "graph": graphs.ids[graphs.graph_of_node],
            "id": graphs.node_ids,
            "curvature": node_values,
        }
    owners = graphs.graph_of_edge
    if level == "edge":
        source, target = graphs.node_ids[graphs.pairs.T]
        return {
            "graph": graphs.ids[owners],
            "source": source,
            "target": target,
            "curvature": edge_values,
        }
    num_edges = np.diff(graphs.edge_starts)

    def per_graph(reduce: np.ufunc, values: Column) -> NDArray[np.float64]:
        results = np.full(len(graphs), np.nan)
        results[num_edges > 0] = reduce.reduceat(values, graphs.edge_starts[:-1][num_edges > 0])
        return results

    return {
        "graph": graphs.ids,
        "nodes": np.diff(graphs.node_starts),
        "edges": num_edges,
        "mean_curvature": per_graph(np.add, edge_values) / num_edges,
        "least_curvature": per_graph(np.minimum, edge_values),
        "greatest_curvature": per_graph(np.maximum, edge_values),
        "negative_share": per_graph(np.add, 1.0 * (edge_values < -ZERO_TOLERANCE)) / num_edges,
    }
