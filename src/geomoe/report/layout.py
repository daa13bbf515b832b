"""Chooses a part of a graph that can be drawn, and places its nodes."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from geomoe.graph import adjacency

MOST_NODES = 1600
_MOST_EDGES = 4000
_BRANCHING = 3
_ROUNDS = 60


class Drawing(NamedTuple):
    nodes: NDArray[Any]
    positions: NDArray[Any]
    edges: NDArray[Any]  # As positions in `nodes`.


def draw(edges: NDArray[Any], num_nodes: int) -> Drawing:
    rng = np.random.default_rng(0)
    indptr, indices = adjacency(edges.astype(np.int64), num_nodes)
    matrix = sparse.csr_array((np.ones(len(indices)), indices, indptr), (num_nodes, num_nodes))
    nodes = np.arange(num_nodes) if num_nodes <= MOST_NODES else _snowball(matrix, rng)
    kept = _backbone(matrix[nodes][:, nodes])
    return Drawing(nodes, _minimise_stress(kept, rng), np.stack(kept.coords, axis=1))


def _snowball(matrix: sparse.csr_array, rng: np.random.Generator) -> NDArray[Any]:
    """Grows from a node through a few neighbours at a time, so that the sample hangs together."""
    _, component = csgraph.connected_components(matrix)
    shuffled = rng.permutation(len(component))
    seeds = iter(shuffled[np.argsort(-np.bincount(component)[component[shuffled]], kind="stable")])
    taken, waiting, count = np.zeros(len(component), bool), deque[int](), 0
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


def _minimise_stress(edges: sparse.coo_array, rng: np.random.Generator) -> NDArray[Any]:
    """Stress majorisation (Gansner et al. 2004): drawn distances approach hop distances."""
    hops = csgraph.shortest_path(edges.tocsr(), directed=False, unweighted=True).astype(np.float32)
    reachable = np.isfinite(hops)
    hops[~reachable] = 0.7 * hops[reachable].max() + 2
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    # The constant pins the centre, which makes the Laplacian invertible.
    solve = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1 / len(hops))
    pull = weights * hops
    centred = hops**2 - (hops**2).mean(0)
    centred -= centred.mean(1, keepdims=True)
    positions = rng.normal(size=(len(hops), 2)).astype(np.float32)
    for _ in range(20):  # Classical scaling, by power iteration, is the starting point.
        positions = np.linalg.qr(centred @ positions + 1e-3 * positions)[0]
    positions = positions * hops.sum(1).mean() / len(hops) ** 0.5
    positions += rng.normal(scale=0.1, size=positions.shape)
    for _ in range(_ROUNDS):
        apart = np.hypot(*(axis[:, None] - axis for axis in positions.T))
        forces = pull / np.maximum(apart, 1e-3)
        positions = solve @ (forces.sum(1)[:, None] * positions - forces @ positions)
    return np.round(positions.astype(float), 2)
