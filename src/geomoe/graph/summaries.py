"""The mean, least, greatest and standard deviation of the values around each node."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ARCS_AT_ONCE, _MOST_RUNS = 1 << 21, 16


def summarised(
    indptr: NDArray[np.int64], values_of: Callable[[int, int], NDArray[Any]]
) -> NDArray[np.float64]:
    """``values_of(start, stop)`` gives those of a run of nodes. An isolated node gets zeros."""
    summary, runs = np.zeros((len(indptr) - 1, 4)), min(indptr[-1] // _ARCS_AT_ONCE + 1, _MOST_RUNS)
    cuts = indptr.searchsorted(np.linspace(0, indptr[-1], runs + 1)).tolist()
    for start, stop in pairwise(cuts):
        values, counts = values_of(start, stop), np.diff(indptr[start : stop + 1])
        linked = counts > 0
        starts, counts = indptr[start:stop][linked] - indptr[start], counts[linked]
        mean = np.add.reduceat(values, starts) / counts
        variance = np.add.reduceat((values - np.repeat(mean, counts)) ** 2, starts) / counts
        extremes = [extreme.reduceat(values, starts) for extreme in (np.minimum, np.maximum)]
        summary[start:stop][linked] = np.stack([mean, *extremes, np.sqrt(variance)], axis=1)
    return summary


def at_ends(
    edges: NDArray[np.int64], per_edge: NDArray[Any], directed: bool, start: int, stop: int
) -> NDArray[Any]:
    """In a fixed order, so that sums do not depend on how the edges were listed."""
    listed = edges.ravel()
    places = np.flatnonzero((start <= listed) & (listed < stop))
    ends, values = listed[places], per_edge[places >> 1]
    # Two directed edges may join the same nodes.
    order = np.lexsort((values, ends)) if directed else np.argsort(ends << 32 | listed[places ^ 1])
    return np.asarray(values[order])
