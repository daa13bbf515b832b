"""Generated graphs of grids, trees, rings and cliques, like the paper's figure 1."""

from collections.abc import Callable, Sequence

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

_CLASSES = 4
_FEATURES = 16
_SIGNAL = 1.6  # The distance of a class's mean from zero, in standard deviations of the noise.
_PATCHES_PER_SHAPE = 3

# Each shape, and how many copies make about 400 nodes.
SHAPES: dict[str, tuple[Callable[[], nx.Graph], int]] = {
    "grid": (lambda: nx.grid_2d_graph(14, 14), 2),
    "tree": (lambda: nx.balanced_tree(2, 6), 3),
    "ring": (lambda: nx.circulant_graph(40, [1, 2, 3]), 10),
    "clique": (lambda: nx.ring_of_cliques(7, 6), 10),
}


def shapes_graph(shapes: Sequence[str] = tuple(SHAPES), seed: int = 0) -> Data:
    """Copies of the shapes, each linked to another by one edge.

    A class is a connected patch within a shape, so the shape does not give it away. Features are a
    faint hint of the class in noise, so a model must pool over neighbours to do well.
    """
    rng = np.random.default_rng(seed)
    scale = len(SHAPES) // len(shapes)
    parts = [SHAPES[name][0]() for name in shapes for _ in range(SHAPES[name][1] * scale)]
    graph = nx.disjoint_union_all(parts)
    starts = np.cumsum([0, *map(len, parts)])
    members = [
        np.arange(start, start + len(part)) for start, part in zip(starts, parts, strict=False)
    ]

    labels = np.empty(len(graph), np.int64)
    for nodes in members:
        centres = rng.choice(nodes, _PATCHES_PER_SHAPE, replace=False).tolist()
        cells = nx.voronoi_cells(graph.subgraph(nodes.tolist()), centres)
        for centre, label in zip(centres, rng.permutation(_CLASSES), strict=False):
            labels[list(cells[centre])] = label
    order = rng.permutation(len(parts))
    for place, part in enumerate(order[1:]):
        graph.add_edge(int(rng.choice(members[part])), int(rng.choice(members[order[place // 4]])))

    features = rng.normal(size=(len(graph), _FEATURES))
    features[np.arange(len(graph)), labels] += _SIGNAL
    return Data(
        x=torch.tensor(features, dtype=torch.float32),
        y=torch.from_numpy(labels),
        edge_index=to_undirected(torch.tensor(list(graph.edges)).T),
    )
