"""The simple graph that the rest of the package works on, and the ways to build one."""

from geomoe.graph.bipartite import Sides
from geomoe.graph.core import EMPTY_GRAPH, Graph, higher_degree_first
from geomoe.graph.edge_values import EdgeRows
from geomoe.graph.simplify import adjacency, arcs_from, as_pair_list, endpoint_masks, pair_keys
from geomoe.graph.sources import Lengths, as_graph, is_instance

__all__ = [
    "EMPTY_GRAPH",
    "EdgeRows",
    "Graph",
    "Lengths",
    "Sides",
    "adjacency",
    "arcs_from",
    "as_graph",
    "as_pair_list",
    "endpoint_masks",
    "higher_degree_first",
    "is_instance",
    "pair_keys",
]
