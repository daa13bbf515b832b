"""The nodes that each node might link to, from several lists."""

import numpy as np

from geomoe._jit import Array, kernel
from geomoe.graph import Graph


def gather_candidates(
    graph: Graph, sources: Array, listed: Array, by_degree: Array, popular: int
) -> Array:
    """Each row of ``listed`` without blanks, repeats and neighbours, then the most popular nodes.

    Those fill the row, which has ``popular`` places more. It ends in -1 only if no node is left.
    """
    sides = graph.side_of_each
    found = np.full((len(sources), listed.shape[1] + popular), -1, np.int32)
    for side in np.unique(sides[sources]):
        rows = np.flatnonzero(sides[sources] == side)
        others = by_degree[(sides[by_degree] != side) | (side < 0)]
        barred = np.full(graph.num_nodes, -1)
        _fill(graph.indptr, graph.indices, sources, rows, listed, others, barred, found)
    return found


@kernel
def _fill(
    indptr: Array,
    indices: Array,
    sources: Array,
    rows: Array,
    listed: Array,
    popular: Array,
    barred: Array,
    found: Array,
) -> None:
    width = listed.shape[1]
    for turn in range(len(rows)):
        row, filled = rows[turn], 0
        barred[sources[row]] = row
        for arc in range(indptr[sources[row]], indptr[sources[row] + 1]):
            barred[indices[arc]] = row
        for place in range(width + len(popular)):
            node = listed[row, place] if place < width else popular[place - width]
            if node >= 0 and barred[node] != row:
                barred[node], found[row, filled] = row, node
                filled += 1
                if filled == found.shape[1]:
                    break
