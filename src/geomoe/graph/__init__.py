"""The simple graph that the rest of the package works on, and the ways to build one."""

from geomoe.graph.colouring import Sides
from geomoe.graph.core import Graph, heavier_first
from geomoe.graph.edge_values import EdgeRows
from geomoe.graph.simplify import adjacency, arcs_from, listed_pairs, pair_keys, used_ends
from geomoe.graph.sources import Lengths, as_graph, is_instance

__all__ = [
    "EdgeRows",
    "Graph",
    "Lengths",
    "Sides",
    "adjacency",
    "arcs_from",
    "as_graph",
    "heavier_first",
    "is_instance",
    "listed_pairs",
    "pair_keys",
    "used_ends",
]
