"""The measures of all nodes, for graphs whose neighbours get unequal masses or distances."""

from typing import NamedTuple, Self

import numpy as np

from geomoe._jit import Array
from geomoe.curvature.definition import Definition
from geomoe.graph import Graph

# If a node's exponential masses sum to no more than this, its neighbours count as equally near.
# That is GraphRicciCurvature's rule, and its published numbers depend on it.
_MIN_EXPONENTIAL_TOTAL = 1e-7


class RandomWalk(NamedTuple):
    """One step of a random walk from each node, in CSR form.

    Lengths and masses are scaled by powers of two, so they cannot overflow and are not rounded.

    Attributes:
        indptr: Where each node's arcs start.
        indices: The node that each arc leads to.
        lengths: Each arc's length, scaled so that the longest is just under 1.
        masses: Each arc's mass, on a scale that differs from node to node.
        totals: The sum of each node's masses, or 1 for a node without arcs.
    """

    indptr: Array
    indices: Array
    lengths: Array
    masses: Array
    totals: Array

    @classmethod
    def from_graph(cls, graph: Graph, definition: Definition) -> Self:
        """Return the walk whose masses follow the weights and lengths, as `definition` asks."""
        tails = graph.arc_sources()
        lengths, masses = np.ones((2, len(tails)))
        if definition.weighted:
            assert graph.weights is not None
            masses, heaviest = graph.per_arc(graph.weights), np.zeros(graph.num_nodes)
            np.maximum.at(heaviest, tails, masses)
            masses = np.ldexp(masses, -np.frexp(heaviest)[1][tails])
        if graph.lengths is not None:
            lengths = graph.per_arc(graph.lengths)
            if definition.base != 1:
                with np.errstate(over="ignore", under="ignore"):
                    nearness = definition.base ** -(lengths**definition.power)
                has_mass = np.bincount(tails, nearness)[tails] > _MIN_EXPONENTIAL_TOTAL
                masses = masses * np.where(has_mass, nearness, 1)
            lengths = np.ldexp(lengths, -np.frexp(lengths.max())[1])
        totals = np.bincount(tails, masses, graph.num_nodes) + (graph.degrees == 0)
        return cls(graph.indptr, graph.indices, lengths, masses, totals)
