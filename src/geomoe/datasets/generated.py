"""The synthetic `demo` graphs, of grids, trees, rings and cliques as in the paper's figure 1."""

from collections.abc import Callable, Sequence

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

_NUM_CLASSES = 4
_NUM_FEATURES = 16
_SIGNAL = 1.6  # The distance of a class's mean from zero, in standard deviations of the noise.
_PATCHES_PER_SHAPE = 3

# For each shape, a function that makes it, and the number of copies that have about 400 nodes.
SHAPES: dict[str, tuple[Callable[[], nx.Graph], int]] = {
    "grid": (lambda: nx.grid_2d_graph(14, 14), 2),
    "tree": (lambda: nx.balanced_tree(2, 6), 3),
    "ring": (lambda: nx.circulant_graph(40, [1, 2, 3]), 10),
    "clique": (lambda: nx.ring_of_cliques(7, 6), 10),
}


def shapes_graph(shapes: Sequence[str]) -> Data:
    """Return a connected graph of about 1,600 nodes, made of copies of the named shapes.

    Each class is a connected patch within a copy, so a node's shape does not reveal its class. The
    features are a weak signal of the class plus noise, so a model must aggregate over neighbours.
    """
    rng = np.random.default_rng(0)
    scale = len(SHAPES) // len(shapes)
    copies = []
    for make_shape, count in (SHAPES[name] for name in shapes):
        copies += [make_shape() for _ in range(count * scale)]
    graph = nx.disjoint_union_all(copies)
    nodes_by_copy = np.split(np.arange(len(graph)), np.cumsum([len(copy) for copy in copies])[:-1])

    labels = np.empty(len(graph), np.int64)
    for nodes in nodes_by_copy:
        centres = rng.choice(nodes, _PATCHES_PER_SHAPE, replace=False).tolist()
        patches = nx.voronoi_cells(graph.subgraph(nodes.tolist()), centres)
        for centre, label in zip(centres, rng.permutation(_NUM_CLASSES), strict=False):
            labels[list(patches[centre])] = label

    # Single edges join the copies into a random tree, in which a copy has up to four children.
    order = rng.permutation(len(copies))
    for position, child in enumerate(order[1:]):
        parent = order[position // 4]
        graph.add_edge(*(int(rng.choice(nodes_by_copy[copy])) for copy in (child, parent)))

    features = rng.normal(size=(len(graph), _NUM_FEATURES))
    features[np.arange(len(graph)), labels] += _SIGNAL
    return Data(
        x=torch.tensor(features, dtype=torch.float32),
        y=torch.from_numpy(labels),
        edge_index=to_undirected(torch.tensor(list(graph.edges)).T),
    )
