"""Two estimates that need only each edge's degrees and triangles."""

import numpy as np

from geomoe._jit import Array, kernel, prefetch, subroutine
from geomoe.curvature.workers import DONE, STOP, Workers
from geomoe.graph import Graph

_COUNT, _JOST_LIU, _JACCARD = range(3)
_LOOKAHEAD = 4
_BISECT_RATIO = 16  # Past this ratio of degrees, binary search beats a merge.


def jost_liu(graph: Graph, pairs: Array, idleness: float, workers: Workers) -> Array:
    """Jost and Liu's lower bound at idleness 0, which times ``1 - p`` bounds idleness ``p``."""
    return _estimate(graph, pairs, idleness, workers, formula=_JOST_LIU)


def jaccard(graph: Graph, pairs: Array, idleness: float, workers: Workers) -> Array:
    """``(1 - p)(2J - 1)``: the shared part ``J`` stays put, and the rest travels two hops."""
    return _estimate(graph, pairs, idleness, workers, formula=_JACCARD)


def common_neighbours(graph: Graph, pairs: Array) -> Array:
    """How many neighbours each pair of nodes shares, whether or not it is an edge."""
    return _estimate(graph, np.ascontiguousarray(pairs), 0, Workers(1, lambda _: None), _COUNT)


def _estimate(graph: Graph, pairs: Array, idleness: float, workers: Workers, formula: int) -> Array:
    values = np.empty(len(pairs))

    def work(span: slice, signal: Array) -> None:
        _estimate_edges(graph.indptr, graph.indices, pairs[span], formula, values[span], signal)
        values[span] *= 1 - idleness

    workers.run(workers.even_spans(len(pairs), cost=100), lambda: work)
    return values


@kernel
def _estimate_edges(
    indptr: Array, indices: Array, pairs: Array, formula: int, values: Array, signal: Array
) -> None:
    for edge in range(len(pairs)):
        if signal[STOP]:
            return
        if edge + 2 * _LOOKAHEAD < len(pairs):  # A large graph's rows are scattered in memory.
            for end in range(2):
                prefetch(indptr, pairs[edge + 2 * _LOOKAHEAD, end])
                start, stop = (
                    indptr[pairs[edge + _LOOKAHEAD, end]],
                    indptr[pairs[edge + _LOOKAHEAD, end] + 1],
                )
                prefetch(indices, start)
                prefetch(indices, (start + stop) >> 1)
                prefetch(indices, stop - 1)
        few, many = pairs[edge, 0], pairs[edge, 1]
        if indptr[few + 1] - indptr[few] > indptr[many + 1] - indptr[many]:
            few, many = many, few
        low, high = indptr[few + 1] - indptr[few], indptr[many + 1] - indptr[many]
        triangles = _count_shared(indices, indptr[few], low, indptr[many], high)
        if formula == _JACCARD:
            values[edge] = _jaccard_estimate(low, high, triangles)
        elif formula == _JOST_LIU:
            values[edge] = _jost_liu_bound(low, high, triangles)
        else:
            values[edge] = triangles
        signal[DONE] += 1


@subroutine
def _jost_liu_bound(low: int, high: int, triangles: int) -> float:
    outward = 1 - 1 / low - 1 / high
    shared = triangles / high
    return shared - max(outward - triangles / low, 0.0) - max(outward - shared, 0.0)


@subroutine
def _jaccard_estimate(low: int, high: int, triangles: int) -> float:
    """``J`` compares closed neighbourhoods, which both hold the edge's two ends."""
    return 2 * (triangles + 2) / (low + high - triangles) - 1


@subroutine
def _count_shared(indices: Array, short: int, short_size: int, long: int, long_size: int) -> int:
    """How many values two sorted runs of ``indices`` share."""
    short_end, long_end, shared = short + short_size, long + long_size, 0
    bisect = long_size > _BISECT_RATIO * short_size
    while short < short_end and long < long_end:
        wanted = indices[np.uint64(short)]
        upper = long_end - 1
        while bisect and long < upper:
            middle = (long + upper) >> 1
            if indices[middle] < wanted:
                long = middle + 1
            else:
                upper = middle
        found = indices[np.uint64(long)]
        shared += wanted == found
        short += wanted <= found
        long += wanted >= found
    return shared
