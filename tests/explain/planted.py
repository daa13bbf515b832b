"""Generated graphs in which one known thing decides the answer."""

import networkx as nx
import numpy as np
import pandas as pd

NODES = 500
NOISE = ["age", "weight", "score"]
SINGLE_NETWORK = {"preset": "positional", "graph_positions": False, "max_epochs": 60}


def tables(graph=None, seed=0):
    """Return edges and a table of random columns. `cause` is not first, so order cannot help."""
    graph = graph or nx.random_regular_graph(5, NODES, seed=seed)
    rng, ids = np.random.default_rng(seed), np.array([f"n{n}" for n in range(len(graph))], object)
    nodes = pd.DataFrame(rng.normal(size=(len(graph), 4)).round(3), columns=[*NOISE, "cause"])
    nodes.insert(0, "id", ids)
    nodes["colour"] = rng.choice(["red", "green", "blue"], len(graph))
    return pd.DataFrame(ids[np.array(graph.edges)], columns=["source", "target"]), nodes


def neighbour_mean(edges, nodes, column):
    """Return each node's mean of a column over its neighbours."""
    both = pd.concat([edges, edges.set_axis(["target", "source"], axis=1)])
    values = nodes.set_index("id")[column]
    return both["target"].map(values).groupby(both["source"].to_numpy()).mean()[nodes["id"]].array


def linked_by_cause():
    """Return tables whose links follow the category `cause`, too sparsely for paths to tell."""
    graph = nx.planted_partition_graph(8, 40, 0.07, 0.0005, seed=0)
    edges, nodes = tables(graph)
    return edges, nodes.assign(cause=[f"kind {n // 40}" for n in range(len(graph))])


def without_edge(edges, first, second):
    return edges[~(edges.isin([first, second]).all(axis=1))]
