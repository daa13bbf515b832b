"""Adds edges around the most negatively curved ones, and removes the most positive."""

from typing import Any

import numpy as np

from geomoe._jit import Array
from geomoe._util.errors import InputError
from geomoe.curvature.forman import balanced
from geomoe.curvature.ollivier.transport import cheapest_plan
from geomoe.curvature.result import Curvature
from geomoe.graph import Graph, arcs_from
from geomoe.graph.editing import Change

MAX_DEGREE_PRODUCT = 1 << 25  # Of an edge that is rewired. Each pair of neighbours is weighed.
_NO_PAIRS = np.empty((0, 2), np.int64)


def stochastic_flow(
    result: Curvature, rounds: int, tau: float, removal_bound: float | None, seed: int
) -> Curvature:
    """Algorithm 1 of Topping et al. (2022), from a graph's balanced Forman curvature."""
    rng = np.random.default_rng(seed)
    for _ in range(rounds if result.graph.num_edges else 0):
        before = result
        pairs, gains = supports(result.graph, *result.edge_positions[result.edge_values.argmin()])
        if len(pairs):
            # The greatest after Gumbel noise is a draw from the softmax, and cannot overflow.
            drawn = np.argmax(gains + rng.gumbel(size=len(gains)) / tau)
            result = _changed(result, pairs[[drawn]], np.empty(0, np.int64))
        if removal_bound is not None and result.edge_values.max() > removal_bound:
            result = _changed(result, _NO_PAIRS, np.array([result.edge_values.argmax()]))
        if result is before or not result.graph.num_edges:
            break
    return result


def batch_flow(result: Curvature, rounds: int, add: int, remove: int) -> Curvature:
    """Algorithm 1 of Nguyen et al. (2023), from a graph's curvature at idleness 0."""
    for _ in range(rounds):
        graph, order = result.graph, np.argsort(result.edge_values, kind="stable")
        shortcuts = (_shortcut(graph, *edge) for edge in graph.edges[order[:add]])
        pairs = np.unique(np.sort(np.concatenate([_NO_PAIRS, *shortcuts]), axis=1), axis=0)
        result = _changed(result, pairs, np.sort(order[::-1][:remove]))
    return result


def _changed(result: Curvature, added: Array, removed: Array) -> Curvature:
    return result._after(Change(result.nodes, removed, added), None, False)


def supports(graph: Graph, one: int, other: int) -> tuple[Array, Array]:
    """Each edge that could be added across this one, and its balanced Forman curvature then."""
    near, far = (np.setdiff1d(_neighbours(graph, end), [one, other]) for end in (one, other))
    joined = _joined(graph, near, far)
    is_own, is_others = ~np.isin(near, far), ~np.isin(far, near)
    in_square = joined & is_own[:, None] & is_others
    by_row, by_column = in_square.sum(axis=1), in_square.sum(axis=0)
    ends, triangles = (len(near) + 1, len(far) + 1), int(np.count_nonzero(~is_own))
    # Between two neighbours: one more square, unless either is on a triangle.
    rows, columns = np.nonzero(~joined & (near[:, None] != far))
    is_once = is_own[rows] | is_others[columns] | (near[rows] < far[columns])
    rows, columns = rows[is_once], columns[is_once]
    counts, closes = np.concatenate([by_row, by_column]), is_own[rows] & is_others[columns]
    opened = (by_row[rows] == 0).astype(np.int64) + (by_column[columns] == 0)
    most = np.maximum(
        counts.max(initial=0), closes * (np.maximum(by_row[rows], by_column[columns]) + 1)
    )
    pairs = [np.stack([near[rows], far[columns]], axis=1)]
    values = [balanced(*ends, triangles, np.count_nonzero(counts) + closes * opened, most)]
    # From an end to the other's neighbour: one more triangle, and that node's squares are gone.
    for end, degrees, nodes, is_free, squares in [
        (other, ends, near, is_own, in_square),
        (one, ends[::-1], far, is_others, in_square.T),
    ]:
        own, opposite = squares.sum(axis=1), squares.sum(axis=0)
        for row in np.flatnonzero(is_free):
            left = np.concatenate([np.delete(own, row), opposite - squares[row]])
            corners, most = np.array([[np.count_nonzero(left)], [left.max(initial=0)]])
            pairs.append(np.array([[nodes[row], end]]))
            values.append(balanced(degrees[0], degrees[1] + 1, triangles + 1, corners, most))
    return np.concatenate(pairs), np.concatenate(values)


def _shortcut(graph: Graph, one: int, other: int) -> Array:
    """The two neighbours, not yet joined, whose part of the cheapest transport costs most."""
    near, far = _neighbours(graph, one), _neighbours(graph, other)
    is_joined = _joined(graph, near, far)
    hops = np.where(is_joined, 1.0, np.where(_share_neighbours(graph, near, far), 2, 3))
    hops[near[:, None] == far] = 0
    rows, columns, moved = cheapest_plan(
        hops, np.full(len(near), len(far)), np.full(len(far), len(near))
    )
    costs = moved * hops[rows, columns] * (hops[rows, columns] > 1)
    best = costs.round(6).argmax()
    return np.array([[near[rows[best]], far[columns[best]]]]) if costs[best] > 0.5 else _NO_PAIRS


def _neighbours(graph: Graph, node: int) -> Array:
    return graph.indices[graph.indptr[node] : graph.indptr[node + 1]].astype(np.int64)


def _rows(graph: Graph, nodes: Array) -> Any:
    """Some rows of the adjacency matrix, as a sparse array."""
    from scipy.sparse import csr_array

    heads = graph.indices[arcs_from(graph.indptr, nodes)]
    starts = np.concatenate([[0], np.cumsum(graph.degrees[nodes])])
    return csr_array((np.ones(len(heads), bool), heads, starts), (len(nodes), graph.num_nodes))


def _joined(graph: Graph, near: Array, far: Array) -> Array:
    if len(near) * len(far) > MAX_DEGREE_PRODUCT:
        raise InputError(
            "To rewire an edge, the degrees of its ends may multiply to "
            f"{MAX_DEGREE_PRODUCT:,} at most."
        )
    return np.asarray(_rows(graph, near)[:, far].toarray())


def _share_neighbours(graph: Graph, near: Array, far: Array) -> Array:
    return np.asarray((_rows(graph, near) @ _rows(graph, far).T).toarray())
