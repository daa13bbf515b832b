"""Two estimates of curvature that need only an edge's degrees and its number of triangles."""

import numpy as np

from geomoe._jit import Array, kernel, prefetch, subroutine
from geomoe._jit.workers import DONE, STOP, Workers
from geomoe.graph import Graph

_TRIANGLES, _JOST_LIU, _JACCARD = range(3)  # The formulas that the kernel can apply.
_LOOKAHEAD = 4  # The kernel prefetches the neighbours of the pair that is this far ahead.
_BISECT_RATIO = 16  # Past this ratio of degrees, binary search beats a merge.


def jost_liu(graph: Graph, pairs: Array, idleness: float, workers: Workers) -> Array:
    """Return Jost and Liu's lower bound on the curvature of each edge.

    Their bound is for idleness 0. Multiplied by `1 - idleness`, it holds for any idleness.
    """
    return _estimate(graph, pairs, idleness, workers, _JOST_LIU)


def jaccard(graph: Graph, pairs: Array, idleness: float, workers: Workers) -> Array:
    """Return the estimate `(1 - idleness) * (2 * J - 1)` for each edge.

    `J` is the Jaccard index of the two ends' closed neighbourhoods. The estimate supposes that the
    share `J` of the mass stays in place, and that the rest travels two hops.
    """
    return _estimate(graph, pairs, idleness, workers, _JACCARD)


def common_neighbours(graph: Graph, pairs: Array) -> Array:
    """Return how many neighbours each pair of nodes shares, whether or not the pair is an edge."""
    return _estimate(graph, np.ascontiguousarray(pairs), 0, Workers(1), _TRIANGLES)


def _estimate(graph: Graph, pairs: Array, idleness: float, workers: Workers, formula: int) -> Array:
    """Return `1 - idleness` times the value of a formula for each pair."""
    values = np.empty(len(pairs))

    def work(span: slice, signal: Array) -> None:
        _apply_formula(graph.indptr, graph.indices, pairs[span], formula, values[span], signal)
        values[span] *= 1 - idleness

    workers.run(workers.even_spans(len(pairs), cost=100), lambda: work)
    return values


@kernel
def _apply_formula(
    indptr: Array, indices: Array, pairs: Array, formula: int, values: Array, signal: Array
) -> None:
    """Count each pair's common neighbours, and write the formula's result to `values`."""
    for pair in range(len(pairs)):
        if signal[STOP]:
            return
        if pair + 2 * _LOOKAHEAD < len(pairs):  # A large graph's rows are scattered in memory.
            for end in range(2):
                prefetch(indptr, pairs[pair + 2 * _LOOKAHEAD, end])
                upcoming = pairs[pair + _LOOKAHEAD, end]
                start, stop = indptr[upcoming], indptr[upcoming + 1]
                prefetch(indices, start)
                prefetch(indices, (start + stop) >> 1)
                prefetch(indices, stop - 1)
        low, high = pairs[pair, 0], pairs[pair, 1]
        if indptr[low + 1] - indptr[low] > indptr[high + 1] - indptr[high]:
            low, high = high, low
        low_degree, high_degree = indptr[low + 1] - indptr[low], indptr[high + 1] - indptr[high]
        triangles = _count_common(indices, indptr[low], low_degree, indptr[high], high_degree)
        if formula == _JACCARD:  # Both closed neighbourhoods also hold the edge's two ends.
            values[pair] = 2 * (triangles + 2) / (low_degree + high_degree - triangles) - 1
        elif formula == _JOST_LIU:
            values[pair] = _jost_liu_bound(low_degree, high_degree, triangles)
        else:
            values[pair] = triangles
        signal[DONE] += 1


@subroutine
def _jost_liu_bound(low_degree: int, high_degree: int, triangles: int) -> float:
    """Return Jost and Liu's (2014) lower bound on an edge's curvature at idleness 0."""
    outward = 1 - 1 / low_degree - 1 / high_degree
    shared = triangles / high_degree
    return shared - max(outward - triangles / low_degree, 0.0) - max(outward - shared, 0.0)


@subroutine
def _count_common(indices: Array, short: int, short_size: int, long: int, long_size: int) -> int:
    """Count the values that two sorted slices of `indices` share, given their starts and sizes."""
    short_end, long_end, count = short + short_size, long + long_size, 0
    uses_bisection = long_size > _BISECT_RATIO * short_size
    while short < short_end and long < long_end:
        short_value = indices[np.uint64(short)]
        upper = long_end - 1
        while uses_bisection and long < upper:
            middle = (long + upper) >> 1
            if indices[middle] < short_value:
                long = middle + 1
            else:
                upper = middle
        long_value = indices[np.uint64(long)]
        count += short_value == long_value
        short += short_value <= long_value
        long += short_value >= long_value
    return count
