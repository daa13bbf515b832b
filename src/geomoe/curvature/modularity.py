"""Modularity (Newman and Girvan 2004), and the Louvain moves that raise it (Blondel et al. 2008).

Throughout, `labels` gives each node's community, numbered from 0 without gaps.
"""

from typing import NamedTuple, Self

import numpy as np

from geomoe._jit import Array, kernel, subroutine
from geomoe.graph import Graph

_MIN_GAIN = 1e-12  # A move must gain more than rounding can, or the moves might never end.


class WeightedAdjacency(NamedTuple):
    """An undirected graph in CSR form, whose nodes may stand for whole communities.

    Attributes:
        indptr: The CSR row offsets.
        indices: The CSR column indices, with each edge in both directions.
        weights: The weight of each arc, as a fraction of the original graph's total weight.
        volumes: Each node's weighted degree, including the edges inside it. They sum to 1.
    """

    indptr: Array
    indices: Array
    weights: Array
    volumes: Array

    @classmethod
    def from_graph(cls, graph: Graph) -> Self:
        """Normalise a graph's weights. The edges of an unweighted graph all weigh the same."""
        weights = np.ones(graph.num_edges) if graph.weights is None else graph.weights
        weights = graph.per_arc(weights / weights.max())  # The sum of huge weights would overflow.
        weights /= weights.sum()
        volumes = np.bincount(graph.arc_sources(), weights, graph.num_nodes)
        return cls(graph.indptr, graph.indices, weights, volumes)


def modularity(graph: WeightedAdjacency, labels: Array) -> float:
    """Return the share of the weight that is inside communities, less that expected by chance."""
    is_inside = np.repeat(labels, np.diff(graph.indptr)) == labels[graph.indices]
    return float(graph.weights[is_inside].sum() - (np.bincount(labels, graph.volumes) ** 2).sum())


def num_communities(labels: Array) -> int:
    return int(labels.max()) + 1


def modularity_curve(graph: WeightedAdjacency, edges: Array) -> tuple[Array, Array]:
    """Score the partition into connected components that each prefix of `edges` makes.

    Returns:
        The modularity and the number of components, after each edge is added.
    """
    num_nodes = len(graph.volumes)
    labels, next_member = np.arange(num_nodes), np.arange(num_nodes)
    sizes, volumes = np.ones(num_nodes, np.int64), graph.volumes.copy()
    gains, counts = np.empty(len(edges)), np.empty(len(edges), np.int64)
    _union_edges(graph, edges, labels, next_member, sizes, volumes, gains, counts)
    return gains - (graph.volumes**2).sum(), counts


@kernel
def _union_edges(
    graph: WeightedAdjacency,
    edges: Array,
    labels: Array,
    next_member: Array,
    sizes: Array,
    volumes: Array,
    gains: Array,
    counts: Array,
) -> None:
    """Merge the components at the ends of each edge in turn, relabelling the smaller one.

    Args:
        graph: The whole graph, on which the modularity is measured.
        edges: The pairs of nodes to join, in order.
        labels: Each node's component. At the start every node is alone.
        next_member: Links the nodes of each component in a circular list.
        sizes: The number of nodes in each component.
        volumes: The total volume of each component.
        gains: Receives, for each edge, the modularity gained since the start.
        counts: Receives, for each edge, the number of components that are left.
    """
    gain, count = 0.0, len(labels)
    for edge in range(len(edges)):
        small, large = labels[edges[edge, 0]], labels[edges[edge, 1]]
        if small != large:
            small, large = (small, large) if sizes[small] < sizes[large] else (large, small)
            node = small  # A component's label is one of its nodes.
            for _ in range(sizes[small]):
                for arc in range(graph.indptr[node], graph.indptr[node + 1]):
                    gain += 2 * graph.weights[arc] * (labels[graph.indices[arc]] == large)
                node = next_member[node]
            for _ in range(sizes[small]):
                labels[node], node = large, next_member[node]
            gain -= 2 * volumes[small] * volumes[large]
            next_member[small], next_member[large] = next_member[large], next_member[small]
            sizes[large] += sizes[small]
            volumes[large] += volumes[small]
            count -= 1
        gains[edge], counts[edge] = gain, count


def refine(graph: WeightedAdjacency, labels: Array, min_communities: int) -> Array:
    """Move single nodes, and then whole communities, for as long as that raises the modularity.

    No move takes the number of communities below `min_communities`.
    """
    while True:
        labels = _local_moves(graph, labels, min_communities)
        singletons = np.arange(num_communities(labels))
        merged = _local_moves(_contract(graph, labels), singletons, min_communities)
        if num_communities(merged) == len(singletons):
            return labels
        labels = merged[labels]


def merge_greedily(graph: WeightedAdjacency, labels: Array, count: int) -> Array:
    """Merge the two adjacent communities that lose the least modularity, until `count` remain."""
    graph, groups = _contract(graph, labels), np.arange(num_communities(labels))
    for remaining in range(len(groups), count, -1):
        nodes = np.arange(remaining)
        sources = np.repeat(nodes, np.diff(graph.indptr))
        arc = np.argmax(graph.weights - graph.volumes[sources] * graph.volumes[graph.indices])
        merged = _close_gaps(np.where(nodes == sources[arc], graph.indices[arc], nodes))
        graph, groups = _contract(graph, merged), merged[groups]
    return groups[labels]


def _close_gaps(labels: Array) -> Array:
    """Renumber labels from 0, so that every number is in use."""
    return np.unique(labels, return_inverse=True)[1]


def _contract(graph: WeightedAdjacency, labels: Array) -> WeightedAdjacency:
    """Return the graph whose nodes are the communities, with the weights between them summed."""
    from scipy.sparse import csr_array

    sources, targets = np.repeat(labels, np.diff(graph.indptr)), labels[graph.indices]
    crosses, count = sources != targets, num_communities(labels)
    entries = graph.weights[crosses], (sources[crosses], targets[crosses])
    matrix = csr_array(entries, (count, count))
    indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
    return WeightedAdjacency(indptr, indices, matrix.data, np.bincount(labels, graph.volumes))


def _local_moves(graph: WeightedAdjacency, labels: Array, min_communities: int) -> Array:
    """Return the labels after moving nodes to better communities until none gains by moving."""
    labels, sizes = labels.copy(), np.bincount(labels)
    volumes = np.bincount(labels, graph.volumes)
    _move_nodes(graph, labels, sizes, volumes, np.zeros(len(sizes)), len(sizes) - min_communities)
    return _close_gaps(labels)


@kernel
def _move_nodes(
    graph: WeightedAdjacency,
    labels: Array,
    sizes: Array,
    volumes: Array,
    weight_to: Array,
    max_emptied: int,
) -> None:
    """Sweep over the nodes, moving each to its best community, until a sweep moves none.

    `labels`, and the communities' `sizes` and `volumes`, are updated in place. `weight_to` is
    scratch, with a zero for each community. At most `max_emptied` communities may be emptied.
    """
    has_moved = True
    while has_moved:
        has_moved = False
        for node in range(len(labels)):
            current = labels[node]
            if sizes[current] == 1 and max_emptied <= 0:
                continue
            volumes[current] -= graph.volumes[node]
            labels[node] = best = _best_community(graph, labels, volumes, weight_to, node)
            volumes[best] += graph.volumes[node]
            sizes[current] -= 1
            sizes[best] += 1
            max_emptied -= sizes[current] == 0
            has_moved |= best != current


@subroutine
def _best_community(
    graph: WeightedAdjacency, labels: Array, volumes: Array, weight_to: Array, node: int
) -> int:
    """Return the community, the node's own or a neighbour's, that gains most by holding `node`.

    `volumes` must not include the node. `weight_to` is scratch that starts and ends as zeros.
    """
    for arc in range(graph.indptr[node], graph.indptr[node + 1]):
        weight_to[labels[graph.indices[arc]]] += graph.weights[arc]
    best: int = labels[node]
    best_gain = weight_to[best] - volumes[best] * graph.volumes[node] + _MIN_GAIN
    for arc in range(graph.indptr[node], graph.indptr[node + 1]):
        label = labels[graph.indices[arc]]
        gain = weight_to[label] - volumes[label] * graph.volumes[node]
        if gain > best_gain:
            best, best_gain = label, gain
    for arc in range(graph.indptr[node], graph.indptr[node + 1]):
        weight_to[labels[graph.indices[arc]]] = 0.0
    return best
