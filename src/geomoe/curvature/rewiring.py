"""Graph rewiring by curvature, for the transforms `SDRF` and `BORF`.

Both algorithms add edges around the most negatively curved edges, which are bottlenecks for
message passing, and remove the most positively curved. For an edge `(u, v)`, `left` holds the
neighbours of `u` and `right` those of `v`, and a matrix has a row for each of `left` and a column
for each of `right`.
"""

from typing import Any

import numpy as np

from geomoe._jit import Array
from geomoe._util.errors import InputError
from geomoe.curvature.forman import balanced_forman
from geomoe.curvature.ollivier.transport import cheapest_plan
from geomoe.curvature.result import Curvature
from geomoe.graph import Graph, arcs_from
from geomoe.graph.editing import GraphEdit

# Rewiring an edge builds dense matrices with an entry for each pair of its ends' neighbours.
MAX_DEGREE_PRODUCT = 1 << 25
_NO_PAIRS = np.empty((0, 2), np.int64)
_NO_INDICES = np.empty(0, np.int64)


def sdrf(
    result: Curvature, rounds: int, tau: float, removal_bound: float | None, seed: int
) -> Curvature:
    """Rewire by stochastic discrete Ricci flow (Topping et al. 2022, algorithm 1).

    `result` is the graph's balanced Forman curvature, and the rewired graph's is returned. The
    other arguments are those of `geomoe.transforms.SDRF`.
    """
    rng = np.random.default_rng(seed)
    for _ in range(rounds if result.graph.num_edges else 0):
        before = result
        bottleneck = result.edge_positions[result.edge_values.argmin()]
        candidates, curvatures = supporting_edges(result.graph, *bottleneck)
        if len(candidates):
            # The Gumbel-max trick draws from the softmax, and cannot overflow.
            choice = np.argmax(curvatures + rng.gumbel(size=len(curvatures)) / tau)
            result = result._after_edit(GraphEdit(result.nodes, _NO_INDICES, candidates[[choice]]))
        if removal_bound is not None and result.edge_values.max() > removal_bound:
            removed = np.array([result.edge_values.argmax()])
            result = result._after_edit(GraphEdit(result.nodes, removed, _NO_PAIRS))
        if result is before or not result.graph.num_edges:
            break
    return result


def borf(result: Curvature, rounds: int, add: int, remove: int) -> Curvature:
    """Rewire by batch Ollivier-Ricci flow (Nguyen et al. 2023, algorithm 1).

    `result` is the graph's Ollivier-Ricci curvature at idleness 0, and the rewired graph's is
    returned. The other arguments are those of `geomoe.transforms.BORF`.
    """
    for _ in range(rounds):
        graph, order = result.graph, np.argsort(result.edge_values, kind="stable")
        shortcuts = (_costliest_transport(graph, *edge) for edge in graph.edges[order[:add]])
        added = np.unique(np.sort(np.concatenate([_NO_PAIRS, *shortcuts]), axis=1), axis=0)
        result = result._after_edit(GraphEdit(result.nodes, np.sort(order[::-1][:remove]), added))
    return result


def supporting_edges(graph: Graph, u: int, v: int) -> tuple[Array, Array]:
    """List the new edges that SDRF could add around the edge `(u, v)`.

    A candidate joins `u` or one of its neighbours to `v` or one of its neighbours.

    Returns:
        The candidates as pairs of positions, and for each the balanced Forman curvature that
        `(u, v)` would have if that candidate alone were added.
    """
    left, right = (np.setdiff1d(graph.neighbours(end), [u, v]) for end in (u, v))
    is_adjacent = _adjacency_between(graph, left, right)
    only_left, only_right = ~np.isin(left, right), ~np.isin(right, left)
    is_square = is_adjacent & only_left[:, None] & only_right
    left_squares, right_squares = is_square.sum(axis=1), is_square.sum(axis=0)
    degrees, triangles = (len(left) + 1, len(right) + 1), int(np.count_nonzero(~only_left))

    # An edge between two neighbours adds a square, unless either of them is on a triangle.
    rows, columns = np.nonzero(~is_adjacent & (left[:, None] != right))
    # Two common neighbours appear in the matrix in both orders, and one order is enough.
    is_first = only_left[rows] | only_right[columns] | (left[rows] < right[columns])
    rows, columns = rows[is_first], columns[is_first]
    adds_square = only_left[rows] & only_right[columns]
    squares = np.concatenate([left_squares, right_squares])
    new_nodes = (left_squares[rows] == 0).astype(np.int64) + (right_squares[columns] == 0)
    square_nodes = np.count_nonzero(squares) + adds_square * new_nodes
    new_max = adds_square * (np.maximum(left_squares[rows], right_squares[columns]) + 1)
    max_squares = np.maximum(squares.max(initial=0), new_max)
    candidates = [np.stack([left[rows], right[columns]], axis=1)]
    curvatures = [balanced_forman(*degrees, triangles, square_nodes, max_squares)]

    # An edge from one end to the other's neighbour adds a triangle, and is a diagonal of every
    # square through that neighbour, so those squares stop counting.
    for end, (degree, end_degree), neighbours, is_candidate, square_matrix in [
        (v, degrees, left, only_left, is_square),
        (u, degrees[::-1], right, only_right, is_square.T),
    ]:
        by_row, by_column = square_matrix.sum(axis=1), square_matrix.sum(axis=0)
        for row in np.flatnonzero(is_candidate):
            squares = np.concatenate([np.delete(by_row, row), by_column - square_matrix[row]])
            counts = np.array([[np.count_nonzero(squares)], [squares.max(initial=0)]])
            candidates.append(np.array([[neighbours[row], end]]))
            curvatures.append(balanced_forman(degree, end_degree + 1, triangles + 1, *counts))
    return np.concatenate(candidates), np.concatenate(curvatures)


def _costliest_transport(graph: Graph, u: int, v: int) -> Array:
    """Return the edge that BORF adds around `(u, v)`, as an array of one pair or of none.

    It joins the two non-adjacent neighbours that contribute most to the cost of an optimal
    transport plan from the neighbours of `u` to those of `v`.
    """
    left, right = graph.neighbours(u), graph.neighbours(v)
    is_adjacent = _adjacency_between(graph, left, right)
    share_a_neighbour = (_adjacency_rows(graph, left) @ _adjacency_rows(graph, right).T).toarray()
    hops = np.where(is_adjacent, 1.0, np.where(share_a_neighbour, 2, 3))
    hops[left[:, None] == right] = 0
    # Both uniform distributions are scaled to whole numbers with the same total.
    supply, demand = np.full(len(left), len(right)), np.full(len(right), len(left))
    rows, columns, masses = cheapest_plan(hops, supply, demand)
    costs = masses * hops[rows, columns] * (hops[rows, columns] > 1)
    best = costs.round(6).argmax()
    # A real cost is at least 2, for a mass of 1 moved two hops. Anything less is rounding error.
    return np.array([[left[rows[best]], right[columns[best]]]]) if costs[best] > 0.5 else _NO_PAIRS


def _adjacency_rows(graph: Graph, nodes: Array) -> Any:
    """Return the rows of the adjacency matrix at `nodes`, as a sparse array of booleans."""
    from scipy.sparse import csr_array

    indices = graph.indices[arcs_from(graph.indptr, nodes)]
    indptr = np.concatenate([[0], np.cumsum(graph.degrees[nodes])])
    return csr_array((np.ones(len(indices), bool), indices, indptr), (len(nodes), graph.num_nodes))


def _adjacency_between(graph: Graph, left: Array, right: Array) -> Array:
    """Return a dense matrix that says which of the nodes `left` and `right` are adjacent."""
    if len(left) * len(right) > MAX_DEGREE_PRODUCT:
        raise InputError(
            "To rewire an edge, the degrees of its ends may multiply to "
            f"{MAX_DEGREE_PRODUCT:,} at most."
        )
    return np.asarray(_adjacency_rows(graph, left)[:, right].toarray())
