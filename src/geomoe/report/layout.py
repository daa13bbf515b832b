"""A force-directed layout of a graph, or of a sample of it if it is too large to draw."""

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

MAX_NODES = 1600
_MAX_EDGES = 4000
_BRANCHING = 3  # The number of a node's neighbours that `_snowball_sample` adds at a time.
_SPECTRAL_ITERATIONS, _ITERATIONS = 15, 200
# These forces are relative to an edge's spring. Inertia pulls a node towards its last position.
_REPULSION, _GRAVITY, _INERTIA = 0.3, 0.02, 0.05


class Layout(NamedTuple):
    """The part of a graph that is drawn, and where its nodes lie."""

    nodes: NDArray[Any]  # The nodes that are drawn, as positions in the graph.
    positions: NDArray[Any]  # The x and y of each of `nodes`.
    edges: NDArray[Any]  # The edges that are drawn, as pairs of positions in `nodes`.


def force_layout(edges: NDArray[Any], num_nodes: int, seeds: Iterable[int] = ()) -> Layout:
    """Lay out a graph. A large one is sampled, starting from the nodes `seeds` if any are given."""
    rng = np.random.default_rng(0)
    indptr, indices = adjacency(edges.astype(np.int64), num_nodes)
    matrix = sparse.csr_array((np.ones(len(indices)), indices, indptr), (num_nodes, num_nodes))
    is_small = num_nodes <= MAX_NODES
    nodes = np.arange(num_nodes) if is_small else _snowball_sample(matrix, [*seeds], rng)
    backbone = _backbone(matrix[nodes][:, nodes])
    return Layout(nodes, _spring_positions(backbone, rng), np.stack(backbone.coords, axis=1))


def small_layout(edges: NDArray[Any], num_nodes: int) -> Layout:
    """Lay out a whole small graph by Kamada and Kawai's method, which keeps rings open."""
    import networkx as nx

    graph = nx.empty_graph(num_nodes)
    graph.add_edges_from(edges.tolist())
    distances = nx.floyd_warshall_numpy(graph)
    distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() / 2 + 2
    by_node = {node: dict(enumerate(row)) for node, row in enumerate(distances)}
    start = dict(enumerate(force_layout(edges, num_nodes).positions)) if num_nodes > 2 else None
    with np.errstate(divide="ignore", invalid="ignore"):  # Two nodes may pass through one point.
        positions = np.array([*nx.kamada_kawai_layout(graph, by_node, start).values()])
    return Layout(np.arange(num_nodes), positions.round(3), edges)


def remove_overlaps(positions: NDArray[Any]) -> NDArray[Any]:
    """Scale positions to the unit square, and push apart nodes that would hide each other."""
    positions = (positions - positions.min(0)) / np.maximum(np.ptp(positions, axis=0), 1e-9)
    spacing = min(0.5 / len(positions) ** 0.5, 0.05)
    positions += np.random.default_rng(0).normal(scale=spacing / 20, size=positions.shape)
    for _ in range(_ITERATIONS):
        pairs = KDTree(positions).query_pairs(spacing, output_type="ndarray")
        offsets = positions[pairs[:, 0]] - positions[pairs[:, 1]]
        push = 0.3 * offsets * (spacing / np.linalg.norm(offsets, axis=1, keepdims=True) - 1)
        np.add.at(positions, pairs, np.stack([push, -push], axis=1))
    rounded: NDArray[Any] = positions.round(4)
    return rounded


def _snowball_sample(
    matrix: sparse.csr_array, seeds: list[int], rng: np.random.Generator
) -> NDArray[Any]:
    """Grow a sample through a few neighbours of each node at a time, so that it stays connected.

    When it cannot grow, it restarts from a random node of the largest component that has any left.
    """
    _, labels = csgraph.connected_components(matrix)
    shuffled = rng.permutation(len(labels))
    restarts = iter(shuffled[np.argsort(-np.bincount(labels)[labels[shuffled]], kind="stable")])
    is_sampled, queue, count = np.zeros(len(labels), bool), deque(seeds), len(seeds)
    is_sampled[seeds] = True
    while count < MAX_NODES:
        if queue:
            neighbours = matrix.indices[matrix.indptr[queue[0]] : matrix.indptr[queue[0] + 1]]
            added = rng.permutation(neighbours[~is_sampled[neighbours]])
            added = added[: min(_BRANCHING, MAX_NODES - count)]
            if len(added):
                queue.rotate(-1)
            else:
                queue.popleft()
        else:
            added = np.array([next(node for node in restarts if not is_sampled[node])])
        is_sampled[added] = True
        queue.extend(added)
        count += len(added)
    return np.flatnonzero(is_sampled)


def _backbone(matrix: sparse.csr_array) -> sparse.coo_array:
    """Return the edges to draw, as an upper triangle.

    If there are too many, a spanning forest is kept, and then the edges whose ends have the most
    similar neighbours by the Jaccard index.
    """
    upper = sparse.triu(matrix, format="coo")
    if upper.nnz <= _MAX_EDGES:
        return upper
    dense, (first, second) = matrix.toarray().astype(np.float32), upper.coords
    common, degrees = (dense @ dense)[first, second], dense.sum(1)
    costs = 2 - common / (degrees[first] + degrees[second] - common)  # A cost of 0 means no edge.
    forest = csgraph.minimum_spanning_tree(sparse.coo_array((costs, upper.coords), upper.shape))
    in_forest = (forest + forest.T).toarray()[first, second] > 0
    best = np.lexsort((costs, ~in_forest))[:_MAX_EDGES]
    return sparse.coo_array((np.ones(len(best)), (first[best], second[best])), upper.shape)


def _spring_positions(edges: sparse.coo_array, rng: np.random.Generator) -> NDArray[Any]:
    """Return positions at which edge springs, repulsion between nodes and weak gravity balance."""
    num_nodes = edges.shape[0]
    laplacian = csgraph.laplacian((edges + edges.T).tocsr())
    # Solving for the springs' equilibrium in each iteration converges far sooner than small steps.
    springs = splu((laplacian + (_GRAVITY + _INERTIA) * sparse.eye_array(num_nodes)).tocsc())
    positions = rng.normal(size=(num_nodes, 2))
    for _ in range(_SPECTRAL_ITERATIONS):  # Without repulsion, this approaches a spectral layout.
        positions = springs.solve(positions)
        positions = np.linalg.qr(positions - positions.mean(0))[0] * num_nodes**0.5
    positions = 5 * positions + rng.normal(scale=0.3, size=(num_nodes, 2))
    for _ in range(_ITERATIONS):
        closeness = 1 / (cdist(positions, positions, "sqeuclidean") + 0.5)
        repulsion = closeness.sum(1)[:, None] * positions - closeness @ positions
        positions = springs.solve(_INERTIA * positions + _REPULSION * repulsion)
    rounded: NDArray[Any] = positions.round(2)
    return rounded
