"""Exact curvature along shortest paths, for edges that have lengths or directions.

Mass moves from around an edge's *start* to around its *end*. Edges are solved in batches, and each
batch measures one bounded block of distances between those neighbourhoods.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe._util.errors import InputError, examples
from geomoe._util.machine import usable_memory
from geomoe.curvature.definition import Definition
from geomoe.curvature.ollivier.lanes import SOURCES, WIDTH, gather
from geomoe.curvature.ollivier.many_sources import (
    Sweep,
    measure_distances,
    new_sweep,
    without_detours,
)
from geomoe.curvature.ollivier.masses import Steps, steps_of
from geomoe.curvature.ollivier.shortest_paths import Roads
from geomoe.curvature.ollivier.transport import Transport, least_cost, new_transport, padded
from geomoe.curvature.workers import DONE, STOP, Work, Workers
from geomoe.graph import Graph, arcs_from, heavier_first

MAX_DEGREE_PRODUCT = 1 << 28  # An edge's costs are a dense matrix with this many entries.
_BLOCK_ENTRIES = 1 << 27  # Or a sixteenth of the memory, if that is less.
_SMALL_BLOCK = 1 << 21
_NEGLIGIBLE = 2.0**-53  # Of a measure. Exponential masses are often far smaller.


class Distances(NamedTuple):
    """The distance from ``x`` to ``y`` is ``block[from_node[x] + to_node[y]]``."""

    block: Array
    from_node: Array
    to_node: Array


class Ends(NamedTuple):
    """Scratch for turning two measures into a transport problem."""

    excess: Array  # Per node: one measure less the other. Zero between edges.
    mass: Array  # Of the nodes that send, and then of those that receive.
    offset: Array  # Of the same, in the block.
    row_offset: Array  # Those of the rows, padded.


def exact_along_paths(
    graph: Graph, pairs: Array, idleness: float, definition: Definition, workers: Workers
) -> Array:
    onward = steps_of(graph, definition)
    if graph.directed:
        backward = steps_of(graph.reversed(), definition)
    else:  # Searches start from the smaller neighbourhood.
        backward, pairs = onward, np.ascontiguousarray(heavier_first(graph, pairs)[:, ::-1])
    sizes = np.stack([np.diff(backward.indptr)[pairs[:, 0]], graph.degrees[pairs[:, 1]]], axis=1)
    if len(too_large := pairs[sizes.prod(axis=1) > MAX_DEGREE_PRODUCT]):
        raise InputError(
            "With lengths or directions, the degrees of an edge's ends may multiply to "
            f"{MAX_DEGREE_PRODUCT:,} at most. The edge between "
            f"{examples(graph.ids[too_large[0]])} is past that."
        )
    values, roads = np.empty(len(pairs)), Roads(onward.indptr, onward.indices, onward.lengths)
    roads = roads if graph.directed else without_detours(roads)
    sweeps = cache(lambda _thread: new_sweep(graph.num_nodes))  # Too large to make for each batch.
    order, most = np.lexsort((pairs[:, 1], pairs[:, 0])), min(_BLOCK_ENTRIES, usable_memory() >> 7)
    for batch in _batches(backward, onward, pairs, order, most):
        distances = _measure(backward, onward, roads, sweeps, pairs[batch], workers)
        batch = batch[np.argsort(-(sizes[batch, 1] << 32 | pairs[batch, 1]), kind="stable")]
        values[batch] = _solve(
            backward, onward, distances, pairs[batch], sizes[batch] + 1, idleness, workers
        )
    return values


def _around(steps: Steps, nodes: Array) -> Array:
    """The nodes and their neighbours. Hubs, which most edges need, come together at the front."""
    is_near = np.zeros(len(steps.totals), bool)
    is_near[nodes] = True
    is_near[steps.indices[arcs_from(steps.indptr, np.flatnonzero(is_near))]] = True
    near = np.flatnonzero(is_near)
    return near[np.argsort(steps.indptr[near] - steps.indptr[near + 1], kind="stable")]


def _batches(
    backward: Steps, onward: Steps, pairs: Array, edges: Array, most: int
) -> Iterator[Array]:
    """Halves a batch that would not fit, or whose halves would repeat few searches."""
    starts, ends = pairs[edges].T
    searches = len(_around(backward, starts))
    entries = searches * len(_around(onward, ends))
    is_split = entries > most
    if max(_SMALL_BLOCK, SOURCES * len(onward.totals)) < entries <= most:
        is_split = (
            sum(len(_around(backward, own)) for own in np.array_split(starts, 2)) < 1.3 * searches
        )
    if is_split and len(edges) > 1:
        for half in np.array_split(edges, 2):
            yield from _batches(backward, onward, pairs, half, most)
    else:
        yield edges


def _radii(backward: Steps, onward: Steps, pairs: Array) -> Array:
    """For each node, a bound on every distance asked of it: the way through the edge itself."""
    longest, radii = np.zeros((2, len(onward.totals)))
    ends, starts = np.unique(pairs), np.unique(pairs[:, 0])
    arcs, counts = arcs_from(onward.indptr, ends), np.diff(onward.indptr)[ends]
    np.maximum.at(longest, np.repeat(ends, counts), onward.lengths[arcs])
    keys = np.repeat(ends, counts) << 32 | onward.indices[arcs]
    own = onward.lengths[arcs[keys.searchsorted(pairs[:, 0] << 32 | pairs[:, 1])]]
    np.maximum.at(radii, pairs[:, 0], own + longest[pairs[:, 1]])
    arcs, counts = arcs_from(backward.indptr, starts), np.diff(backward.indptr)[starts]
    farther = np.repeat(radii[starts], counts) + backward.lengths[arcs]
    np.maximum.at(radii, backward.indices[arcs], farther)
    bounds: Array = radii * (1 + 1e-9)
    return bounds


def _measure(
    backward: Steps,
    onward: Steps,
    roads: Roads,
    sweeps: Callable[[int], Sweep],
    pairs: Array,
    workers: Workers,
) -> Distances:
    sources, targets = _around(backward, pairs[:, 0]), _around(onward, pairs[:, 1])
    groups = np.pad(sources, (0, -len(sources) % SOURCES), "edge").reshape(-1, SOURCES)
    radii, nodes = _radii(backward, onward, pairs)[groups], len(onward.totals)
    block = np.empty((len(targets), groups.size))

    threads = count()

    def new_worker() -> Work:
        sweep = sweeps(next(threads))
        return lambda span, signal: measure_distances(
            roads, sweep, groups[span], radii[span], targets, block, span.start, signal
        )

    workers.run(workers.even_spans(len(groups), cost=100 * len(targets)), new_worker)
    from_node, to_node = np.empty((2, nodes), np.uint64)
    from_node[sources] = np.arange(len(sources))
    to_node[targets] = groups.size * np.arange(len(targets))
    return Distances(block.ravel(), from_node, to_node)


def _solve(
    backward: Steps,
    onward: Steps,
    distances: Distances,
    pairs: Array,
    sizes: Array,
    idleness: float,
    workers: Workers,
) -> Array:
    values, cells, vertices = np.empty(len(pairs)), sizes.prod(axis=1), sizes.sum(axis=1)

    def new_worker() -> Work:
        most = int(vertices.max()) + WIDTH
        ends = Ends(np.zeros(len(onward.totals)), np.empty(most), *np.empty((2, most), np.uint64))
        job = new_transport(int(cells.max()), most, 3 * int(sizes.min(axis=1).max()))
        return lambda span, signal: _solve_edges(
            backward, onward, distances, ends, job, pairs[span], idleness, values[span], signal
        )

    workers.run(workers.spans(5 * cells + 100 * vertices), new_worker)
    return values


@kernel
def _solve_edges(
    backward: Steps,
    onward: Steps,
    distances: Distances,
    ends: Ends,
    job: Transport,
    pairs: Array,
    idleness: float,
    values: Array,
    signal: Array,
) -> None:
    for edge in range(len(pairs)):
        if signal[STOP]:
            return
        start, end = pairs[edge, 0], pairs[edge, 1]
        spread = backward.totals[start] * onward.totals[end]
        # Past idleness 1/2, curvature is linear.
        idle = spread * (idleness / (1 - idleness) if idleness < 0.5 else 1.0)
        _add_measure(backward, ends, start, idle, onward.totals[end])
        _add_measure(onward, ends, end, -idle, -backward.totals[start])
        least = _NEGLIGIBLE * spread
        senders = _collect(backward, ends, distances.from_node, start, 1.0, least, 0)
        vertices = _collect(onward, ends, distances.to_node, end, -1.0, least, senders)
        rows, cost = senders if senders < 3 * (vertices - senders) else vertices - senders, 0.0
        if rows:
            _load_problem(distances, ends, job, rows, senders, vertices)
            cost = least_cost(job, rows, vertices - rows, signal)
        apart = distances.block[distances.from_node[start] + distances.to_node[end]]
        values[edge] = (1 - idleness) * (spread + idle - cost / apart) / spread
        signal[DONE] += 1


@subroutine
def _add_measure(steps: Steps, ends: Ends, centre: int, idle: float, unit: float) -> None:
    """A node with nowhere to step keeps all of its mass."""
    ends.excess[centre] += idle + unit * (steps.indptr[centre] == steps.indptr[centre + 1])
    for arc in range(np.uint64(steps.indptr[centre]), np.uint64(steps.indptr[centre + 1])):
        ends.excess[steps.indices[arc]] += unit * steps.masses[arc]


@subroutine
def _collect(
    steps: Steps, ends: Ends, offsets: Array, centre: int, sign: float, least: float, vertex: int
) -> int:
    """Makes vertices of the excesses of one sign around ``centre``. Returns the next vertex."""
    end = steps.indptr[centre + 1]
    for arc in range(steps.indptr[centre], end + 1):
        node = np.uint64(steps.indices[np.uint64(arc)] if arc < end else centre)
        mass = sign * ends.excess[node]
        ends.mass[np.uint64(vertex)], ends.offset[np.uint64(vertex)] = mass, offsets[node]
        ends.excess[node] = 0.0 if mass > 0 else ends.excess[node]
        vertex += mass > least
    return vertex


@subroutine
def _load_problem(
    distances: Distances, ends: Ends, job: Transport, rows: int, senders: int, vertices: int
) -> None:
    """Senders lie together in the block, so they are the rows unless they are far too many."""
    first_row, first_column = (0, senders) if rows == senders else (senders, 0)
    for row in range(rows):
        job.mass[row] = ends.mass[first_row + row]
    for row in range(padded(rows)):
        ends.row_offset[row] = ends.offset[first_row + min(row, rows - 1)]
    for column in range(vertices - rows):
        job.mass[rows + column] = ends.mass[first_column + column]
        offset, width = ends.offset[first_column + column], padded(rows)
        gather(job.cost, column * width, distances.block, offset, ends.row_offset, width)
