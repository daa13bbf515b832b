"""Link-prediction heuristics for pairs: common neighbours, paths of length 3, PPR and distance.

In a pair `(u, v)`, `u` is the node of higher degree. Sums over the two-hop neighbourhood of `u` are
computed once for all its pairs, so that each pair costs only the degree of `v`. An edge between
`u` and `v` themselves is not counted as part of any path. PPR is personalised PageRank.
"""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, Index, kernel, subroutine
from geomoe._jit.workers import STOP, Work, Workers
from geomoe.features.pairs.pagerank import RESTART_PROBABILITY

# Paths of length 3 through a larger hub say little, and counting them would take quadratic time.
_MAX_INNER_DEGREE = 2048
_MAX_SEARCHED_ARCS = 1024

# These are the columns of `PathStatistics.measures`.
(
    COMMON_NEIGHBOURS,  # The number of common neighbours.
    RESOURCE_ALLOCATION,  # The sum of 1 / degree over the common neighbours.
    ADAMIC_ADAR,  # The sum of 1 / log(degree) over the common neighbours.
    WEIGHTED_ALLOCATION,  # Resource allocation, with each term times its two edges' weights.
    RECENT_ALLOCATION,  # Resource allocation, with each term times its two edges' recency.
    COMMON_NEIGHBOUR_ARCS,  # Twice the number of edges among the common neighbours.
    THREE_PATHS,  # The number of paths of length 3.
    THREE_PATH_ALLOCATION,  # The sum over those paths of 1 / the product of the two inner degrees.
    THREE_PATH_NORMALISED,  # The sum over those paths of 1 / the square root of that product.
    THREE_PATH_NEIGHBOURS,  # The number of neighbours of `v` that lie on such a path.
    PPR_FROM_U,  # An estimate of the PPR from `u` at `v`, divided by the degree of `v`.
    PPR_FROM_V,  # An estimate of the PPR from `v` at `u`, divided by the degree of `u`.
    PPR_OVERLAP,  # The inner product of the two PPR vectors, with each term divided by a degree.
    DISTANCE,  # The hops between the nodes or a lower bound on them, and 0 between components.
    HAS_PATH,  # Whether a path was found, so that `DISTANCE` is exact.
    IS_LINKED,  # Whether the pair is an edge.
) = range(_NUM_MEASURES := 16)
# These are the columns of `_Scratch.from_u`. The first three are sums over the paths of length 2
# from `u` to a node: of 1, of 1 / the middle node's degree, and of the square root of that.
_COUNT, _ALLOCATION, _NORMALISED, _PPR = range(4)


class GraphArrays(NamedTuple):
    """A graph in the form that the kernel takes."""

    indptr: Array
    indices: Array
    arc_values: Array  # The weight and the recency of each entry of `indices`, in two columns.
    components: Array
    ppr_nodes: Array  # This and `ppr_scores` are from `TopPageRank`, with a row for each node.
    ppr_scores: Array


class PathStatistics(NamedTuple):
    """The results for some pairs, with a row for each pair."""

    measures: Array
    rarest: Array  # The two common neighbours of lowest degree, padded with -1.


class _Scratch(NamedTuple):
    """One thread's arrays. All but `queues` have a row for each node."""

    arc_from_u: Array  # The position in `indices` of the arc from `u` to the node, or -1.
    from_u: Array
    visited_by: Array  # In a bidirectional search, 1 if reached from `u`, 2 if from `v`, else 0.
    queues: Array


def measure_paths(graph: GraphArrays, us: Array, vs: Array, threads: int) -> PathStatistics:
    """Return the statistics of each pair `(us[i], vs[i])`, whose `u` has the higher degree."""
    num_nodes, order = len(graph.components), np.argsort(us, kind="stable")
    us, vs = us[order], vs[order]
    out = PathStatistics(np.zeros((len(us), _NUM_MEASURES), np.float32), np.full((len(us), 2), -1))

    def new_worker() -> Work:
        scratch = _Scratch(
            np.full(num_nodes, -1),
            np.zeros((num_nodes, 4), np.float32),
            np.zeros(num_nodes, np.int8),
            np.empty((2, _MAX_SEARCHED_ARCS + 1), np.int64),
        )
        return lambda span, signal: _measure_pairs(
            graph, us[span], vs[span], order[span], scratch, out, signal
        )

    if len(us):
        workers = Workers(threads, lambda _: None)
        workers.run(workers.even_spans(len(us), cost=1000), new_worker)
    return out


@kernel
def _measure_pairs(
    graph: GraphArrays,
    us: Array,
    vs: Array,
    rows: Array,
    scratch: _Scratch,
    out: PathStatistics,
    signal: Array,
) -> None:
    """Fill row `rows[i]` of `out` for each pair `(us[i], vs[i])`. The pairs are sorted by `u`."""
    for pair in range(len(us)):
        if signal[STOP]:
            return
        u, v, row = us[pair], vs[pair], rows[pair]
        if not pair or u != us[pair - 1]:
            _index_neighbourhood(graph, scratch, u, 1)
        _count_paths(graph, scratch, u, v, out, row)
        _compare_pageranks(graph, scratch, u, v, out.measures, row)
        distance = 0
        if out.measures[row, COMMON_NEIGHBOURS]:
            distance = 2
        elif out.measures[row, THREE_PATHS]:
            distance = 3
        elif graph.components[u] == graph.components[v]:
            distance = _bidirectional_search(graph, scratch, u, v)
        out.measures[row, DISTANCE], out.measures[row, HAS_PATH] = abs(distance), distance > 0
        if pair + 1 == len(us) or u != us[pair + 1]:
            _index_neighbourhood(graph, scratch, u, 0)


@subroutine
def _degree(graph: GraphArrays, node: Index) -> int:
    degree: int = graph.indptr[node + 1] - graph.indptr[node]
    return degree


@subroutine
def _index_neighbourhood(graph: GraphArrays, scratch: _Scratch, u: int, fill: int) -> None:
    """Fill `scratch.arc_from_u` and `scratch.from_u` if `fill` is 1, or clear them if it is 0."""
    indptr, indices, from_u = graph.indptr, graph.indices, scratch.from_u
    mask = np.float32(fill)
    for arc in range(indptr[u], indptr[u + 1]):
        middle = np.int64(indices[arc])
        scratch.arc_from_u[middle] = arc if fill else -1
        degree = _degree(graph, middle)
        if degree <= _MAX_INNER_DEGREE:
            inverse, inverse_sqrt = np.float32(1 / degree), np.float32(1 / np.sqrt(degree))
            for second_arc in range(indptr[middle], indptr[middle + 1]):
                node = indices[np.uint64(second_arc)]
                from_u[node, _COUNT] = mask * (from_u[node, _COUNT] + np.float32(1))
                from_u[node, _ALLOCATION] = mask * (from_u[node, _ALLOCATION] + inverse)
                from_u[node, _NORMALISED] = mask * (from_u[node, _NORMALISED] + inverse_sqrt)
    for slot in range(graph.ppr_nodes.shape[1]):
        if graph.ppr_nodes[u, slot] >= 0:
            from_u[graph.ppr_nodes[u, slot], _PPR] = mask * graph.ppr_scores[u, slot]


@subroutine
def _count_paths(
    graph: GraphArrays, scratch: _Scratch, u: int, v: int, out: PathStatistics, row: int
) -> None:
    """Add up the measures that are sums over the neighbours of `v`."""
    measures, from_u, values = out.measures, scratch.from_u, graph.arc_values
    measures[row, IS_LINKED] = is_linked = scratch.arc_from_u[v] >= 0
    # If the pair is an edge, `from_u` counts a path through `v` itself, which must be taken out.
    via_v = np.float32(is_linked and _degree(graph, v) <= _MAX_INNER_DEGREE)
    v_degree = max(_degree(graph, v), 1)
    for arc in range(graph.indptr[v], graph.indptr[v + 1]):
        node = np.int64(graph.indices[arc])
        if node == u:
            continue
        degree, num_paths = _degree(graph, node), from_u[node, _COUNT] - via_v
        measures[row, PPR_FROM_U] += from_u[node, _PPR] / (degree * v_degree)
        u_arc = scratch.arc_from_u[node]
        if u_arc >= 0:
            measures[row, COMMON_NEIGHBOURS] += 1
            measures[row, RESOURCE_ALLOCATION] += 1 / degree
            measures[row, ADAMIC_ADAR] += 1 / np.log(max(degree, 2))
            measures[row, WEIGHTED_ALLOCATION] += values[u_arc, 0] * values[arc, 0] / degree
            measures[row, RECENT_ALLOCATION] += values[u_arc, 1] * values[arc, 1] / degree
            measures[row, COMMON_NEIGHBOUR_ARCS] += num_paths
            _insert_by_degree(graph, out.rarest, row, node)
        if num_paths and degree <= _MAX_INNER_DEGREE:
            allocation = from_u[node, _ALLOCATION] - via_v / v_degree
            normalised = from_u[node, _NORMALISED] - via_v / np.sqrt(v_degree)
            measures[row, THREE_PATHS] += num_paths
            measures[row, THREE_PATH_ALLOCATION] += allocation / degree
            measures[row, THREE_PATH_NORMALISED] += normalised / np.sqrt(degree)
            measures[row, THREE_PATH_NEIGHBOURS] += 1


@subroutine
def _insert_by_degree(graph: GraphArrays, rarest: Array, row: int, node: Index) -> None:
    """Insert a node into a row of `rarest`, which keeps the nodes of lowest degree in order."""
    for slot in range(rarest.shape[1]):
        current = rarest[row, slot]
        if node >= 0 and (current < 0 or _degree(graph, node) < _degree(graph, current)):
            rarest[row, slot], node = node, current


@subroutine
def _compare_pageranks(
    graph: GraphArrays, scratch: _Scratch, u: int, v: int, measures: Array, row: int
) -> None:
    """Complete the PPR measures, after `_count_paths` has run."""
    u_degree = max(_degree(graph, u), 1)
    for slot in range(graph.ppr_nodes.shape[1]):
        node = graph.ppr_nodes[v, slot]
        if node < 0:
            break
        score_per_edge = graph.ppr_scores[v, slot] / _degree(graph, node)
        measures[row, PPR_OVERLAP] += score_per_edge * scratch.from_u[node, _PPR]
        if scratch.arc_from_u[node] >= 0:
            measures[row, PPR_FROM_V] += score_per_edge / u_degree
    # The stored PPR leaves out a source's neighbours, so add the mass that passes through the
    # common ones after a single step.
    direct = (
        RESTART_PROBABILITY
        * (1 - RESTART_PROBABILITY)
        * measures[row, RESOURCE_ALLOCATION]
        / u_degree
    )
    direct /= max(_degree(graph, v), 1)
    measures[row, PPR_FROM_U] += direct
    measures[row, PPR_FROM_V] += direct


@subroutine
def _bidirectional_search(graph: GraphArrays, scratch: _Scratch, u: int, v: int) -> int:
    """Return the hops from `u` to `v`, by a breadth-first search from both that skips their edge.

    If the search runs out of nodes or of its budget of arcs, the result is minus a lower bound.
    """
    queues, visited_by = scratch.queues, scratch.visited_by
    queues[0, 0], queues[1, 0] = u, v
    visited_by[u], visited_by[v] = 1, 2
    # Each side's frontier is a range of its queue. The side with fewer arcs to follow goes next.
    side, start, end, arcs = 0, 0, 1, _degree(graph, u)
    other_start, other_end, other_arcs = 0, 1, _degree(graph, v)
    distance, budget, has_met = 1, _MAX_SEARCHED_ARCS, False
    while not has_met:
        if other_arcs < arcs:
            side, arcs, other_arcs = 1 - side, other_arcs, arcs
            start, end, other_start, other_end = other_start, other_end, start, end
        if not 0 < arcs <= budget:
            break
        budget, arcs, frontier_end = budget - arcs, 0, end
        for index in range(start, frontier_end):
            node = queues[side, index]
            for arc in range(graph.indptr[node], graph.indptr[node + 1]):
                neighbour = np.int64(graph.indices[arc])
                if not visited_by[neighbour]:
                    visited_by[neighbour], queues[side, end] = 1 + side, neighbour
                    end, arcs = end + 1, arcs + _degree(graph, neighbour)
                if visited_by[neighbour] == 2 - side:
                    has_met |= index > 0 or neighbour != queues[1 - side, 0]
        start, distance = frontier_end, distance + (not has_met)
    for index in range(end):
        visited_by[queues[side, index]] = 0
    for index in range(other_end):
        visited_by[queues[1 - side, index]] = 0
    return distance if has_met else -max(distance, 3)
