"""Approximate personalised PageRank (PPR), by local pushes (Andersen, Chung and Lang 2006)."""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe._jit.workers import STOP, Work, Workers
from geomoe.graph import Graph

RESTART_PROBABILITY = 0.15

_MAX_ROUNDS = 12
# A node stops pushing once residual / degree < 1 / (_INVERSE_TOLERANCE * sqrt(source's degree)).
# That bounds the work for each source, whatever the size of the graph.
_INVERSE_TOLERANCE = 2000.0
_NANOSECONDS_PER_SOURCE = 20_000  # A rough figure, by which the sources are divided among threads.


class TopPageRank(NamedTuple):
    """For each source, the nodes of highest PPR, other than the source and its neighbours."""

    nodes: Array  # Each row is in order of falling score, and is padded with -1.
    scores: Array
    self_scores: Array  # Each source's PPR at itself.


class _Scratch(NamedTuple):
    """One thread's arrays. `residual` and `pushed` are indexed by node, and are zero when idle."""

    residual: Array  # The mass that has arrived and has not been pushed on.
    pushed: Array  # The mass that the node has pushed on so far.
    touched: Array  # The nodes that have received any mass.
    active: Array  # The nodes that push in this round.
    outflow: Array  # For each entry of `active`, the mass that it sends along each edge.


def top_pagerank(graph: Graph, sources: Array, k: int, threads: int) -> TopPageRank:
    """Return each source's top `k` nodes. In a bipartite graph, they are on the other side."""
    shape = len(sources), k
    top = TopPageRank(
        np.full(shape, -1, np.int32), np.zeros(shape, np.float32), np.zeros(shape[0], np.float32)
    )
    graph_arrays = graph.indptr, graph.indices, graph.degrees.astype(np.float32), graph.node_sides

    def new_worker() -> Work:
        """Allocate one thread's scratch arrays, and return its function for a slice of sources."""
        residual, pushed, outflow = np.zeros((3, graph.num_nodes), np.float32)
        touched, active = np.empty((2, graph.num_nodes), np.int32)
        scratch = _Scratch(residual, pushed, touched, active, outflow)

        def fill_rows(span: slice, signal: Array) -> None:
            rows = TopPageRank(*(array[span] for array in top))
            _fill_top(*graph_arrays, sources[span], scratch, rows, signal)

        return fill_rows

    if len(sources):
        workers = Workers(threads)
        workers.run(workers.even_spans(len(sources), _NANOSECONDS_PER_SOURCE), new_worker)
    return top


@kernel
def _fill_top(
    indptr: Array,
    indices: Array,
    degrees: Array,
    sides: Array,
    sources: Array,
    scratch: _Scratch,
    top: TopPageRank,
    signal: Array,
) -> None:
    """Fill a row of `top` for each source, and clear the scratch arrays after each.

    `indptr` and `indices` are the graph in CSR form. `sides` is each node's side of a bipartite
    graph, and is negative in any other graph. The main thread sets `signal[STOP]` after Ctrl-C.
    """
    residual, pushed = scratch.residual, scratch.pushed
    for row in range(len(sources)):
        if signal[STOP]:
            return
        source = sources[row]
        num_touched = _push(indptr, indices, degrees, source, scratch)
        top.self_scores[row] = RESTART_PROBABILITY * (residual[source] + pushed[source])
        residual[source] = pushed[source] = 0
        for arc in range(indptr[source], indptr[source + 1]):
            residual[indices[arc]] = pushed[indices[arc]] = 0
        for index in range(num_touched):
            node = scratch.touched[index]
            score = np.float32(RESTART_PROBABILITY) * (residual[node] + pushed[node])
            residual[node] = pushed[node] = 0
            if score > top.scores[row, -1] and (sides[node] < 0 or sides[node] != sides[source]):
                _insert_sorted(top, row, node, score)


@subroutine
def _push(indptr: Array, indices: Array, degrees: Array, source: int, scratch: _Scratch) -> int:
    """Spread a unit of mass from the source, and return the number of nodes that it touched.

    All the nodes of a round push at once, so the result does not depend on their numbering.
    """
    residual, pushed, active = scratch.residual, scratch.pushed, scratch.active
    residual[source], scratch.touched[0], num_touched = 1, source, 1
    if not degrees[source]:
        return num_touched
    tolerance = np.float32(1 / (_INVERSE_TOLERANCE * np.sqrt(degrees[source])))
    for round_index in range(_MAX_ROUNDS):
        num_active = 0
        for index in range(num_touched):
            node = scratch.touched[index]
            if residual[node] >= tolerance * degrees[node] or round_index == 0:
                active[num_active] = node
                outflow = (1 - RESTART_PROBABILITY) * residual[node] / degrees[node]
                scratch.outflow[num_active] = outflow
                pushed[node] += residual[node]
                residual[node] = 0
                num_active += 1
        if not num_active:
            break
        for index in range(num_active):
            mass = scratch.outflow[index]
            for arc in range(indptr[active[index]], indptr[active[index] + 1]):
                neighbour = indices[np.uint64(arc)]
                if residual[neighbour] == 0 and pushed[neighbour] == 0:
                    scratch.touched[num_touched] = neighbour
                    num_touched += 1
                residual[neighbour] += mass
    return num_touched


@subroutine
def _insert_sorted(top: TopPageRank, row: int, node: int, score: np.float32) -> None:
    """Insert a node into one row of `top`, which drops that row's last entry."""
    slot = top.nodes.shape[1] - 1
    while slot and top.scores[row, slot - 1] < score:
        top.nodes[row, slot] = top.nodes[row, slot - 1]
        top.scores[row, slot] = top.scores[row, slot - 1]
        slot -= 1
    top.nodes[row, slot], top.scores[row, slot] = node, score
