"""Generated collections, whose labels have a known cause."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data


def marked_trees(count=120, seed=0):
    """Return trees and their labels. In a positive one, an `n` is next to an `o`.

    Every tree has one of each, so only the edges tell the classes apart.
    """
    rng, graphs = np.random.default_rng(seed), []
    labels = np.arange(count) % 2
    for label in labels:
        graph = nx.random_labeled_tree(int(rng.integers(6, 12)), seed=int(rng.integers(1 << 30)))
        nx.set_node_attributes(graph, "c", "kind")
        pairs = list(graph.edges if label else nx.non_edges(graph))
        first, second = pairs[rng.integers(len(pairs))]
        graph.nodes[first]["kind"], graph.nodes[second]["kind"] = "n", "o"
        graphs.append(graph)
    return graphs, labels


def as_tables(graphs, labels, ids_restart=True):
    """Return the three tables of some networkx graphs."""
    starts = [0 if ids_restart else 100 * number for number in range(len(graphs))]
    nodes = [
        {"graph": f"g{number}", "id": starts[number] + node, **row}
        for number, graph in enumerate(graphs)
        for node, row in graph.nodes(data=True)
    ]
    edges = [
        {"graph": f"g{number}", "source": starts[number] + i, "target": starts[number] + j, **row}
        for number, graph in enumerate(graphs)
        for i, j, row in graph.edges(data=True)
    ]
    ids = [f"g{number}" for number in range(len(graphs))]
    tables = {"graphs": {"graph": ids, "label": labels}, "nodes": nodes, "edges": edges}
    return {name: pd.DataFrame(rows) for name, rows in tables.items()}


def as_pyg(graphs, labels):
    """Return the marked trees as PyG graphs, with one-hot kinds."""
    return [
        Data(
            x=torch.eye(3)[["cno".index(kind) for _, kind in graph.nodes(data="kind")]],
            edge_index=torch.tensor(list(graph.to_directed().edges)).T,
            y=torch.tensor([label]),
        )
        for graph, label in zip(graphs, labels, strict=True)
    ]


def molecules():
    """Return the example's molecules, with the label `acid`."""
    return pd.read_csv(Path(__file__).parents[2] / "examples" / "molecules.csv")[["smiles", "acid"]]
