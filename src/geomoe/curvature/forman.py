"""Forman curvature, which counts the degrees, triangles and squares (4-cycles) at an edge.

The plain variant is Forman's (2003), the augmented one adds triangles (Samal et al. 2018), and the
balanced one is that of Topping et al. (2022). An edge's end of higher degree is called its hub.
"""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe._jit.workers import DONE, STOP, Work, Workers
from geomoe.curvature.definition import Definition
from geomoe.graph import Graph, higher_degree_first


class _Scratch(NamedTuple):
    """One thread's working arrays, each with an entry per node. All are zero when not in use.

    Attributes:
        hub_terms: For a neighbour of the hub, its edge's `1 / sqrt(weight)`, or 1 without weights.
        is_near_other: Whether the node is a neighbour of the edge's other end.
        num_squares: For a neighbour of the hub, how many of the edge's squares pass through it.
    """

    hub_terms: Array
    is_near_other: Array
    num_squares: Array


def forman(graph: Graph, pairs: Array, definition: Definition, workers: Workers) -> Array:
    """Return the Forman curvature of the edges `pairs`, in the variant that `definition` names.

    The plain variant is `4 - deg(u) - deg(v)`. With weights, each edge `f` at an end of the edge
    `e` adds `sqrt(weight(e) / weight(f))` to that end's degree, in place of 1.
    """
    pairs = higher_degree_first(graph, pairs)
    hub_degrees, other_degrees = graph.degrees[pairs].T
    weights, arc_terms, degree_sums = np.ones(len(pairs)), np.empty(0), hub_degrees + other_degrees
    if definition.weighted:
        assert graph.weights is not None
        weights, arc_terms = graph.weights[graph.locate(pairs)], graph.per_arc(graph.weights**-0.5)
        degree_sums = np.bincount(graph.arc_sources(), arc_terms)[pairs].sum(axis=1)
    values: Array = 4 - np.sqrt(weights) * degree_sums
    if definition.method == "forman":
        return values
    is_balanced = definition.method == "balanced-forman"
    counts = _cycle_counts(graph, pairs, arc_terms, is_balanced, workers)
    triangles, triangle_terms, square_nodes, max_squares = counts.T
    if is_balanced:
        return balanced_forman(hub_degrees, other_degrees, triangles, square_nodes, max_squares)
    values += triangles * weights**2 + np.sqrt(weights) * triangle_terms
    return values


def balanced_forman(
    degree: Array | int,
    other_degree: Array | int,
    triangles: Array | int,
    square_nodes: Array,
    max_squares: Array,
) -> Array:
    """Return balanced Forman curvature from an edge's counts (Topping et al. 2022, definition 1).

    Args:
        degree: The degree of one end of the edge.
        other_degree: The degree of its other end.
        triangles: The number of triangles on the edge.
        square_nodes: The number of neighbours of either end that lie on a square of the edge.
            Only squares without a diagonal count.
        max_squares: The greatest number of those squares that pass through one neighbour.
    """
    high, low = np.maximum(degree, other_degree), np.minimum(degree, other_degree)
    square_term = square_nodes / (np.maximum(max_squares, 1) * high)
    cycles = 2 * triangles / high + triangles / low + square_term
    return np.where(low > 1, 2 / high + 2 / low - 2 + cycles, 0.0)


def _cycle_counts(
    graph: Graph, pairs: Array, arc_terms: Array, with_squares: bool, workers: Workers
) -> Array:
    """Return the four counts of `_count_cycles` for each pair, whose hub must come first."""
    order = np.argsort(pairs[:, 0])  # The edges at one hub share the marks on its neighbours.
    by_hub, counts = pairs[order], np.zeros((len(pairs), 4))
    indptr, indices, size = graph.indptr, graph.indices, graph.num_nodes

    def new_worker() -> Work:
        scratch = _Scratch(np.zeros(size), np.zeros(size, bool), np.zeros(size, np.int32))
        return lambda span, signal: _count_cycles(
            indptr, indices, arc_terms, scratch, by_hub[span], with_squares, counts[span], signal
        )

    costs = (200 if with_squares else 5) * graph.degrees[by_hub[:, 1]]
    workers.run(workers.spans(costs), new_worker)
    counts[order] = counts.copy()
    return counts


@kernel
def _count_cycles(
    indptr: Array,
    indices: Array,
    arc_terms: Array,
    scratch: _Scratch,
    pairs: Array,
    with_squares: bool,
    counts: Array,
    signal: Array,
) -> None:
    """Count the triangles, and optionally the squares, on each edge.

    Args:
        indptr: The graph's CSR row offsets.
        indices: The graph's CSR column indices.
        arc_terms: Each arc's `1 / sqrt(weight)`, or an empty array for an unweighted graph.
        scratch: This thread's working arrays.
        pairs: The edges, each with its hub first, and grouped by hub.
        with_squares: Whether to fill the last two columns of `counts`.
        counts: Zeros of shape `(len(pairs), 4)`. The columns receive the number of triangles, the
            sum of `arc_terms` over their other sides, and the two results of `_count_squares`.
        signal: The progress counter and the stop flag of `Workers`.
    """
    hub_terms, is_weighted = scratch.hub_terms, len(arc_terms) > 0
    for edge in range(len(pairs)):
        if signal[STOP]:
            return
        hub, other = pairs[edge, 0], pairs[edge, 1]
        if edge == 0 or pairs[edge - 1, 0] != hub:
            for arc in range(indptr[hub], indptr[hub + 1]):
                hub_terms[indices[arc]] = arc_terms[arc] if is_weighted else 1.0
        for arc in range(indptr[other], indptr[other + 1]):
            if hub_terms[indices[arc]]:
                other_term = arc_terms[arc] if is_weighted else 1.0
                counts[edge, 0] += 1
                counts[edge, 1] += hub_terms[indices[arc]] + other_term
        if with_squares:
            counts[edge, 2], counts[edge, 3] = _count_squares(indptr, indices, scratch, hub, other)
        if edge + 1 == len(pairs) or pairs[edge + 1, 0] != hub:
            for arc in range(indptr[hub], indptr[hub + 1]):
                hub_terms[indices[arc]] = 0.0
        signal[DONE] += 1


@subroutine
def _count_squares(
    indptr: Array, indices: Array, scratch: _Scratch, hub: int, other: int
) -> tuple[int, int]:
    """Return one edge's `square_nodes` and `max_squares`, as `balanced_forman` defines them.

    A square is a cycle `hub - other - node - corner`. The hub's neighbours must be marked already.
    """
    for arc in range(indptr[other], indptr[other + 1]):
        scratch.is_near_other[indices[arc]] = True
    square_nodes = max_squares = 0
    for arc in range(indptr[other], indptr[other + 1]):
        node, through_node = indices[arc], 0
        if node == hub or scratch.hub_terms[node]:
            continue
        for next_arc in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            corner = indices[next_arc]
            if scratch.hub_terms[corner] and corner != other and not scratch.is_near_other[corner]:
                square_nodes += scratch.num_squares[corner] == 0
                scratch.num_squares[corner] += 1
                max_squares = max(max_squares, scratch.num_squares[corner])
                through_node += 1
        square_nodes += through_node > 0
        max_squares = max(max_squares, through_node)
    for arc in range(indptr[other], indptr[other + 1]):
        scratch.is_near_other[indices[arc]] = False
    if square_nodes:
        for arc in range(indptr[hub], indptr[hub + 1]):
            scratch.num_squares[indices[arc]] = 0
    return square_nodes, max_squares
