"""Chooses a part of a graph that can be drawn, and places its nodes."""

from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from geomoe.graph import adjacency

MOST_NODES = 1600
_MOST_EDGES = 4000
_BRANCHING = 3
_SMOOTHING_ROUNDS, _ROUNDS = 15, 200
_REPULSION, _GRAVITY, _INERTIA = 0.3, 0.02, 0.05


class Drawing(NamedTuple):
    nodes: NDArray[Any]
    positions: NDArray[Any]
    edges: NDArray[Any]  # As positions in `nodes`.


def draw(edges: NDArray[Any], num_nodes: int, first: Iterable[int] = ()) -> Drawing:
    """A sample grows from the nodes ``first``, if there are any."""
    rng = np.random.default_rng(0)
    indptr, indices = adjacency(edges.astype(np.int64), num_nodes)
    matrix = sparse.csr_array((np.ones(len(indices)), indices, indptr), (num_nodes, num_nodes))
    nodes = np.arange(num_nodes) if num_nodes <= MOST_NODES else _snowball(matrix, [*first], rng)
    kept = _backbone(matrix[nodes][:, nodes])
    return Drawing(nodes, _place(kept, rng), np.stack(kept.coords, axis=1))


def spread_out(positions: NDArray[Any]) -> NDArray[Any]:
    """Fits the nodes into the unit square, and pushes apart those that would hide each other."""
    positions = (positions - positions.min(0)) / np.maximum(np.ptp(positions, axis=0), 1e-9)
    room = min(0.5 / len(positions) ** 0.5, 0.05)
    positions += np.random.default_rng(0).normal(scale=room / 20, size=positions.shape)
    for _ in range(_ROUNDS):
        pairs = KDTree(positions).query_pairs(room, output_type="ndarray")
        apart = positions[pairs[:, 0]] - positions[pairs[:, 1]]
        push = 0.3 * apart * (room / np.linalg.norm(apart, axis=1, keepdims=True) - 1)
        np.add.at(positions, pairs, np.stack([push, -push], axis=1))
    rounded: NDArray[Any] = positions.round(4)
    return rounded


def _snowball(matrix: sparse.csr_array, first: list[int], rng: np.random.Generator) -> NDArray[Any]:
    """Grows from a node through a few neighbours at a time, so that the sample hangs together."""
    _, component = csgraph.connected_components(matrix)
    shuffled = rng.permutation(len(component))
    seeds = iter(shuffled[np.argsort(-np.bincount(component)[component[shuffled]], kind="stable")])
    taken, waiting, count = np.zeros(len(component), bool), deque(first), len(first)
    taken[first] = True
    while count < MOST_NODES:
        if waiting:
            near = matrix.indices[matrix.indptr[waiting[0]] : matrix.indptr[waiting[0] + 1]]
            fresh = rng.permutation(near[~taken[near]])[: min(_BRANCHING, MOST_NODES - count)]
            if len(fresh):
                waiting.rotate(-1)
            else:
                waiting.popleft()
        else:
            fresh = np.array([next(seed for seed in seeds if not taken[seed])])
        taken[fresh] = True
        waiting.extend(fresh)
        count += len(fresh)
    return np.flatnonzero(taken)


def _backbone(matrix: sparse.csr_array) -> sparse.coo_array:
    """Every edge or, past the limit, a spanning forest and the edges that share most neighbours."""
    upper = sparse.triu(matrix, format="coo")
    if upper.nnz <= _MOST_EDGES:
        return upper
    dense, (first, second) = matrix.toarray().astype(np.float32), upper.coords
    shared, degrees = (dense @ dense)[first, second], dense.sum(1)
    weakness = 2 - shared / (degrees[first] + degrees[second] - shared)
    forest = csgraph.minimum_spanning_tree(sparse.coo_array((weakness, upper.coords), upper.shape))
    in_forest = (forest + forest.T).toarray()[first, second] > 0
    best = np.lexsort((weakness, ~in_forest))[:_MOST_EDGES]
    return sparse.coo_array((np.ones(len(best)), (first[best], second[best])), upper.shape)


def _place(edges: sparse.coo_array, rng: np.random.Generator) -> NDArray[Any]:
    """Edges pull like springs, all nodes repel, and a weak pull keeps loose parts near."""
    nodes = edges.shape[0]
    laplacian = csgraph.laplacian((edges + edges.T).tocsr())
    # Solving for the springs' balance in each round converges far sooner than small steps do.
    balance = splu((laplacian + (_GRAVITY + _INERTIA) * sparse.eye_array(nodes)).tocsc())
    positions = rng.normal(size=(nodes, 2))
    for _ in range(_SMOOTHING_ROUNDS):  # Without repulsion this finds the graph's overall shape.
        positions = balance.solve(positions)
        positions = np.linalg.qr(positions - positions.mean(0))[0] * nodes**0.5
    positions = 5 * positions + rng.normal(scale=0.3, size=(nodes, 2))
    for _ in range(_ROUNDS):
        closeness = 1 / (cdist(positions, positions, "sqeuclidean") + 0.5)
        repulsion = closeness.sum(1)[:, None] * positions - closeness @ positions
        positions = balance.solve(_INERTIA * positions + _REPULSION * repulsion)
    rounded: NDArray[Any] = positions.round(2)
    return rounded
