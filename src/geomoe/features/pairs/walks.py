"""Personalised PageRank from each node, by local pushes (Andersen, Chung and Lang 2006)."""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe.curvature.workers import STOP, Work, Workers
from geomoe.graph import Graph

RESTART = 0.15
_ROUNDS = 12
# A node passes its mass on if each arc gets 1 / (this * the root of the source's degree) or more.
# That bounds a source's work whatever the size of the graph.
_FINENESS = 2000.0


class Walks(NamedTuple):
    """For each source, where its walks most often end, apart from itself and its neighbours."""

    ends: Array
    """Best first, and then -1."""
    masses: Array
    returns: Array
    """The source's own PageRank."""


class _Scratch(NamedTuple):
    waiting: Array  # Mass that has arrived and has not been passed on.
    passed: Array
    touched: Array
    frontier: Array
    leaving: Array


def walk(graph: Graph, sources: Array, count: int, threads: int) -> Walks:
    """In a bipartite graph, the ends are on the other side."""
    nodes, shape = graph.num_nodes, (len(sources), count)
    found = Walks(
        np.full(shape, -1, np.int32), np.zeros(shape, np.float32), np.zeros(shape[0], np.float32)
    )
    arrays = graph.indptr, graph.indices, graph.degrees.astype(np.float32), graph.side_of_each

    def new_worker() -> Work:
        waiting, passed, leaving = np.zeros((3, nodes), np.float32)
        touched, frontier = np.empty((2, nodes), np.int32)
        scratch = _Scratch(waiting, passed, touched, frontier, leaving)
        return lambda span, signal: _walk_from(
            *arrays, sources[span], scratch, Walks(*(own[span] for own in found)), signal
        )

    if len(sources):
        workers = Workers(threads, lambda _: None)
        workers.run(workers.even_spans(len(sources), cost=20_000), new_worker)
    return found


@kernel
def _walk_from(
    indptr: Array,
    indices: Array,
    degrees: Array,
    sides: Array,
    sources: Array,
    scratch: _Scratch,
    found: Walks,
    signal: Array,
) -> None:
    waiting, passed = scratch.waiting, scratch.passed
    for row in range(len(sources)):
        if signal[STOP]:
            return
        source = sources[row]
        touched = _spread(indptr, indices, degrees, source, scratch)
        found.returns[row] = RESTART * (waiting[source] + passed[source])
        waiting[source] = passed[source] = 0
        for arc in range(indptr[source], indptr[source + 1]):
            waiting[indices[arc]] = passed[indices[arc]] = 0
        for place in range(touched):
            node = scratch.touched[place]
            mass = np.float32(RESTART) * (waiting[node] + passed[node])
            waiting[node] = passed[node] = 0
            if mass > found.masses[row, -1] and (sides[node] < 0 or sides[node] != sides[source]):
                _insert(found, row, node, mass)


@subroutine
def _spread(indptr: Array, indices: Array, degrees: Array, source: int, scratch: _Scratch) -> int:
    """In rounds, so that the order of the nodes does not matter. Returns how many it touched."""
    waiting, passed, frontier = scratch.waiting, scratch.passed, scratch.frontier
    waiting[source], scratch.touched[0], touched = 1, source, 1
    if not degrees[source]:
        return touched
    least = np.float32(1 / (_FINENESS * np.sqrt(degrees[source])))
    for turn in range(_ROUNDS):
        active = 0
        for place in range(touched):
            node = scratch.touched[place]
            if waiting[node] >= least * degrees[node] or not turn:
                frontier[active] = node
                scratch.leaving[active] = (1 - RESTART) * waiting[node] / degrees[node]
                passed[node] += waiting[node]
                waiting[node] = 0
                active += 1
        if not active:
            break
        for place in range(active):
            share = scratch.leaving[place]
            for arc in range(indptr[frontier[place]], indptr[frontier[place] + 1]):
                onward = indices[np.uint64(arc)]
                if waiting[onward] == 0 and passed[onward] == 0:
                    scratch.touched[touched] = onward
                    touched += 1
                waiting[onward] += share
    return touched


@subroutine
def _insert(found: Walks, row: int, node: int, mass: np.float32) -> None:
    slot = found.ends.shape[1] - 1
    while slot and found.masses[row, slot - 1] < mass:
        found.ends[row, slot] = found.ends[row, slot - 1]
        found.masses[row, slot] = found.masses[row, slot - 1]
        slot -= 1
    found.ends[row, slot], found.masses[row, slot] = node, mass
