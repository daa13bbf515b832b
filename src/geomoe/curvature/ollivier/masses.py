"""How a node's measure spreads over its neighbours."""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array
from geomoe.curvature.definition import Definition
from geomoe.graph import Graph

# GraphRicciCurvature's rule, which its published numbers depend on.
_LEAST_EXPONENTIAL_TOTAL = 1e-7


class Steps(NamedTuple):
    """Where a walk can go from each node, in CSR form."""

    indptr: Array
    indices: Array
    lengths: Array  # Per arc, in a unit that puts the longest just under 1.
    masses: Array  # Per arc, in a unit of its node's own.
    totals: Array  # Per node: the sum of its masses, or 1 if it has no arc.


def steps_of(graph: Graph, definition: Definition) -> Steps:
    """Units are powers of two, which round nothing, so whole weights give round results."""
    tails = np.repeat(np.arange(graph.num_nodes), graph.degrees)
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
            has_mass = np.bincount(tails, nearness)[tails] > _LEAST_EXPONENTIAL_TOTAL
            masses = masses * np.where(has_mass, nearness, 1)
        lengths = np.ldexp(lengths, -np.frexp(lengths.max())[1])
    totals = np.bincount(tails, masses, graph.num_nodes) + (graph.degrees == 0)
    return Steps(graph.indptr, graph.indices, lengths, masses, totals)
