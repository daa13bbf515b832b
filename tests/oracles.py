"""Slow, obvious versions of the paper's equations 1 and 13 to 15."""

from collections import Counter

import networkx as nx
import numpy as np
import ot
from scipy.optimize import linprog


def measure(graph, node, idleness):
    """Equation 15."""
    return {node: idleness} | dict.fromkeys(graph[node], (1 - idleness) / graph.degree(node))


def transport_problems(graph, edges, idleness, length=None):
    distance = dict(nx.all_pairs_dijkstra_path_length(graph, weight=length))
    for u, v in edges:
        source, target = measure(graph, u, idleness), measure(graph, v, idleness)
        cost = np.array([[distance[x][y] for y in target] for x in source], float)
        yield np.array([*source.values()]), np.array([*target.values()]), cost, distance[u][v]


def by_linear_programme(source, target, cost):
    rows, columns = cost.shape
    marginals = np.vstack(
        [np.kron(np.eye(rows), np.ones(columns)), np.kron(np.ones(rows), np.eye(columns))]
    )
    return linprog(cost.ravel(), A_eq=marginals, b_eq=np.concatenate([source, target])).fun


def curvature(graph, edges, idleness, length=None, solver=ot.emd2):
    problems = transport_problems(graph, edges, idleness, length)
    return np.array([1 - solver(a, b, cost) / apart for a, b, cost, apart in problems])


def hubs(seed):
    """Several masks wide: hubs that share neighbours, over a sparse background."""
    graph = nx.gnp_random_graph(260, 0.008, seed=seed)
    rng = np.random.default_rng(seed)
    for hub, size in enumerate([200, 128, 65, 64, 63]):
        others = rng.choice(np.arange(5, 260), size - 4, replace=False).tolist()
        graph.remove_edges_from(list(graph.edges(hub)))
        graph.add_edges_from((hub, other) for other in others)
    graph.add_edges_from(nx.complete_graph(5).edges)
    return graph


GENERATORS = {
    "sparse": lambda seed: nx.gnp_random_graph(40, 0.08, seed=seed),
    "medium": lambda seed: nx.gnp_random_graph(36, 0.2, seed=seed),
    "dense": lambda seed: nx.gnp_random_graph(18, 0.6, seed=seed),
    "clustered": lambda seed: nx.powerlaw_cluster_graph(50, 3, 0.5, seed=seed),
    "geometric": lambda seed: nx.random_geometric_graph(40, 0.26, seed=seed),
    "bipartite": lambda seed: nx.bipartite.random_graph(10, 22, 0.3, seed=seed),
    "hubs": hubs,
}


def with_numbers(graph, seed=0):
    """Gives each edge a length ``km`` and a strength ``calls``."""
    rng = np.random.default_rng(seed)
    for *_, attributes in graph.edges(data=True):
        attributes.update(km=rng.lognormal(0, 0.8), calls=rng.lognormal(0, 2))
    return graph


def general_curvature(graph, edges, idleness=0.5, lengths=None, weight=None, base=1, power=2):
    """With weights, exponential masses and directions, as docs/guides/curvature.md defines them."""
    distance = dict(nx.all_pairs_dijkstra_path_length(graph, weight=lengths))

    def spread(node, around):
        nearness = np.array([base ** -(edge.get(lengths, 1) ** power) for edge in around.values()])
        masses = np.array([edge.get(weight, 1) for edge in around.values()], float)
        masses *= nearness if nearness.sum() > 1e-7 else 1
        if not around:
            return [node], np.ones(1)
        return [node, *around], np.array([idleness, *(1 - idleness) * masses / masses.sum()])

    values = []
    for u, v in edges:
        sources, supply = spread(u, graph.pred[u] if graph.is_directed() else graph[u])
        targets, demand = spread(v, graph[v])
        cost = np.array([[distance[x][y] for y in targets] for x in sources], float)
        values.append(1 - ot.emd2(supply, demand, cost) / distance[u][v])
    return np.array(values)


def balanced_forman(graph, u, v):
    """Definition 1 of Topping et al. (2022)."""
    low, high = sorted([graph.degree(u), graph.degree(v)])
    if low == 1:
        return 0.0
    near, far = set(graph[u]) - {v}, set(graph[v]) - {u}
    squares = [(k, w) for k in near - far for w in far - near if graph.has_edge(k, w)]
    through = Counter(node for square in squares for node in square)
    value = 2 / low + 2 / high - 2 + len(near & far) * (2 / high + 1 / low)
    return value + len(through) / (max(through.values(), default=1) * high)
