"""The simple undirected graph that everything works on, and the ways to make one."""

from geomoe.graph.core import MAX_NODES, Graph, Sides, heavier_first
from geomoe.graph.rows import EdgeRows
from geomoe.graph.simplify import adjacency, arcs_from, listed_pairs, pair_keys, used_ends
from geomoe.graph.sources import Lengths, as_graph, is_instance

__all__ = [
    "MAX_NODES",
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
