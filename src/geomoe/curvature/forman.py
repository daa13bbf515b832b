"""Forman's curvatures, which count the degrees, triangles and squares at an edge."""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe.curvature.definition import Definition
from geomoe.curvature.workers import DONE, STOP, Work, Workers
from geomoe.graph import Graph, heavier_first


class _Marks(NamedTuple):
    """One thread's scratch, with a place per node. All are zero between edges."""

    by_heavy: Array  # The term of its edge to the heavier end, if it has one.
    by_light: Array  # Whether it is next to the lighter end.
    squares: Array  # How many squares pass through it.


def forman(graph: Graph, pairs: Array, definition: Definition, workers: Workers) -> Array:
    """With weights, each other edge at an end counts as the root of this one's over its own."""
    pairs = heavier_first(graph, pairs)
    high, low = graph.degrees[pairs].T
    weights, terms, around = np.ones(len(pairs)), np.empty(0), high + low
    if definition.weighted:
        assert graph.weights is not None
        weights, terms = graph.weights[graph.locate(pairs)], graph.per_arc(graph.weights**-0.5)
        tails = np.repeat(np.arange(graph.num_nodes), graph.degrees)
        around = np.bincount(tails, terms)[pairs].sum(axis=1)
    values: Array = 4 - np.sqrt(weights) * around
    if definition.method == "forman":
        return values
    is_balanced = definition.method == "balanced-forman"
    triangles, sides, corners, most = _survey(graph, pairs, terms, is_balanced, workers).T
    if is_balanced:
        return balanced(high, low, triangles, corners, most)
    values += triangles * weights**2 + np.sqrt(weights) * sides
    return values


def balanced(
    degree: Array | int, other: Array | int, triangles: Array | int, corners: Array, most: Array
) -> Array:
    """Definition 1 of Topping et al. (2022).

    ``corners`` counts the nodes on the edge's squares that have no diagonal, and ``most`` is the
    greatest number of those squares through one node.
    """
    high, low = np.maximum(degree, other), np.minimum(degree, other)
    cycles = 2 * triangles / high + triangles / low + corners / (np.maximum(most, 1) * high)
    return np.where(low > 1, 2 / high + 2 / low - 2 + cycles, 0.0)


def _survey(graph: Graph, pairs: Array, terms: Array, squares: bool, workers: Workers) -> Array:
    """For each edge: triangles, the terms of their other sides, ``corners`` and ``most``."""
    order = np.argsort(pairs[:, 0])  # Edges at one hub share its marks.
    grouped, found = pairs[order], np.zeros((len(pairs), 4))

    def new_worker() -> Work:
        nodes = graph.num_nodes
        marks = _Marks(np.zeros(nodes), np.zeros(nodes, bool), np.zeros(nodes, np.int32))
        return lambda span, signal: _count_cycles(
            graph.indptr, graph.indices, terms, marks, grouped[span], squares, found[span], signal
        )

    workers.run(workers.spans((200 if squares else 5) * graph.degrees[grouped[:, 1]]), new_worker)
    found[order] = found.copy()
    return found


@kernel
def _count_cycles(
    indptr: Array,
    indices: Array,
    terms: Array,
    marks: _Marks,
    pairs: Array,
    squares: bool,
    found: Array,
    signal: Array,
) -> None:
    for edge in range(len(pairs)):
        if signal[STOP]:
            return
        heavy, light = pairs[edge, 0], pairs[edge, 1]
        if edge == 0 or pairs[edge - 1, 0] != heavy:
            for arc in range(indptr[heavy], indptr[heavy + 1]):
                marks.by_heavy[indices[arc]] = terms[arc] if len(terms) else 1.0
        for arc in range(indptr[light], indptr[light + 1]):
            if marks.by_heavy[indices[arc]]:
                found[edge, 0] += 1
                found[edge, 1] += marks.by_heavy[indices[arc]] + (terms[arc] if len(terms) else 1.0)
        if squares:
            found[edge, 2], found[edge, 3] = _count_squares(indptr, indices, marks, heavy, light)
        if edge + 1 == len(pairs) or pairs[edge + 1, 0] != heavy:
            for arc in range(indptr[heavy], indptr[heavy + 1]):
                marks.by_heavy[indices[arc]] = 0.0
        signal[DONE] += 1


@subroutine
def _count_squares(
    indptr: Array, indices: Array, marks: _Marks, heavy: int, light: int
) -> tuple[int, int]:
    for arc in range(indptr[light], indptr[light + 1]):
        marks.by_light[indices[arc]] = True
    corners = most = 0
    for arc in range(indptr[light], indptr[light + 1]):
        node, own = indices[arc], 0
        if node == heavy or marks.by_heavy[node]:
            continue
        for onward in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            corner = indices[onward]
            if marks.by_heavy[corner] and corner != light and not marks.by_light[corner]:
                corners += marks.squares[corner] == 0
                marks.squares[corner] += 1
                most = max(most, marks.squares[corner])
                own += 1
        corners, most = corners + (own > 0), max(most, own)
    for arc in range(indptr[light], indptr[light + 1]):
        marks.by_light[indices[arc]] = False
    for arc in range(indptr[heavy], indptr[heavy + 1] if corners else 0):
        marks.squares[indices[arc]] = 0
    return corners, most
