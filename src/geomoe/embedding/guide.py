"""Where each node's gate starts: at its Ollivier-Ricci curvature."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from geomoe._jit import Array
from geomoe.curvature.definition import Definition, Method
from geomoe.curvature.measuring import measure_edges
from geomoe.graph import Graph

Guide = Callable[[Graph, Array, int], Array]
"""A number for each of some linked nodes of a graph, given a count of threads."""

_MOST_EDGES = 16
_EXACT_PRODUCT = 10_000  # Of an edge's degrees. Past it, a bound stands in for the transport.


def node_curvature(graph: Graph, nodes: Array, threads: int) -> Array:
    """The mean over a few of each node's edges, spread evenly among them. Lengths are ignored."""
    counts = np.minimum(graph.degrees[nodes], _MOST_EDGES)
    owner = np.repeat(np.arange(len(nodes)), counts)
    turn = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
    arcs = graph.indptr[nodes][owner] + turn * graph.degrees[nodes][owner] // counts[owner]
    pairs, values = np.stack([nodes[owner], graph.indices[arcs]], axis=1), np.zeros(len(owner))
    is_exact, in_hops = graph.degrees[pairs].prod(1) <= _EXACT_PRODUCT, replace(graph, lengths=None)
    ways: dict[Method, Array] = {"exact": is_exact, "jost-liu": ~is_exact}
    for method, own in ways.items():
        values[own] = measure_edges(in_hops, pairs[own], Definition(method), threads=threads)
    means: Array = np.bincount(owner, values) / counts
    return means


def standardised(values: Array) -> Array:
    scaled: Array = np.clip((values - values.mean()) / (values.std() + 1e-6), -3, 3)
    return scaled
