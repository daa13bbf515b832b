"""The mean, minimum, maximum and standard deviation of the values around each node.

Results have shape `(num_nodes, 4)`, and an isolated node gets zeros. Nodes are processed in
chunks, so that a large graph never needs a value for every arc in memory at once.
"""

from collections.abc import Callable
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.array_store import compute_rows
from geomoe._util.chunks import chunk_slices
from geomoe._util.ranks import single_process

_ARCS_AT_ONCE = 1 << 21
_MAX_CHUNKS = 16  # `edge_statistics` scans all the edges once for each chunk.


def neighbour_statistics(
    indptr: NDArray[np.int64], indices: NDArray[np.uint32], per_node: NDArray[Any]
) -> NDArray[np.float64]:
    """Return the four statistics of `per_node` over the neighbours of each row of `indptr`."""
    return _statistics(indptr, lambda start, stop: per_node[indices[indptr[start] : indptr[stop]]])


def edge_statistics(
    indptr: NDArray[np.int64],
    edges: NDArray[np.int64],
    per_edge: NDArray[Any],
    directed: bool,
    among_ranks: bool,
) -> NDArray[np.float64]:
    """Return the four statistics of `per_edge` over the edges at each node, in either direction."""
    if directed:
        indptr = np.cumsum(np.bincount(edges.ravel() + 1, minlength=len(indptr)))

    def incident_values(start: int, stop: int) -> NDArray[Any]:
        ends = edges.ravel()  # Entry i belongs to edge i >> 1, whose other end is entry i ^ 1.
        entries = np.concatenate(
            [
                rows.start + np.flatnonzero((start <= ends[rows]) & (ends[rows] < stop))
                for rows in chunk_slices(len(ends))
            ]
        )
        nodes, values = ends[entries], per_edge[entries >> 1]
        # A fixed order keeps sums independent of how the edges were listed. Two directed edges
        # may join the same nodes, so those are ordered by value and not by their other end.
        if directed:
            order = np.lexsort((values, nodes))
        else:
            order = np.argsort(nodes << 32 | ends[entries ^ 1])
        return np.asarray(values[order])

    return _statistics(indptr, incident_values, among_ranks)


def _statistics(
    indptr: NDArray[np.int64], gather: Callable[[int, int], NDArray[Any]], among_ranks: bool = False
) -> NDArray[np.float64]:
    """Reduce each node's values. `gather(start, stop)` returns those of a range of nodes."""
    num_chunks = min((indptr[-1] - indptr[0]) // _ARCS_AT_ONCE + 1, _MAX_CHUNKS)
    bounds = indptr.searchsorted(np.linspace(indptr[0], indptr[-1], num_chunks + 1)[1:-1])

    def compute(nodes: slice) -> list[NDArray[np.float64]]:
        values, starts = gather(nodes.start, nodes.stop), indptr[nodes.start : nodes.stop + 1]
        counts, statistics = np.diff(starts), np.zeros((len(starts) - 1, 4))
        has_values = counts > 0
        offsets, counts = starts[:-1][has_values] - starts[0], counts[has_values]
        mean = np.add.reduceat(values, offsets) / counts
        variance = np.add.reduceat((values - np.repeat(mean, counts)) ** 2, offsets) / counts
        extremes = [extreme.reduceat(values, offsets) for extreme in (np.minimum, np.maximum)]
        statistics[has_values] = np.stack([mean, *extremes, np.sqrt(variance)], axis=1)
        return [statistics]

    spans = [slice(*ends) for ends in pairwise([0, *bounds.tolist(), len(indptr) - 1])]
    with nullcontext() if among_ranks else single_process():
        return compute_rows(compute, spans)[0]
