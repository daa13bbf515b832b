"""The Airport graph of Chami et al. (2019), which is published as a pickled networkx graph."""

import hashlib
from pathlib import Path

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils import remove_self_loops, to_undirected

from geomoe._util.errors import InputError
from geomoe.datasets.unpickling import load_restricted

URL = (
    "https://raw.githubusercontent.com/HazyResearch/hgcn/"
    "a526385744da25fc880f3da346e17d0fe33817f8/data/airport"
)
SHA256 = "ab16b04cea3666e87dbd8a5bff3de68da61330f4604fa21082f7a17e806e64d8"

_LABEL_CUTS = (1, 8 / 7, 9 / 7)
_ALLOWED = {
    ("networkx.classes.graph", "Graph"): nx.Graph,
    ("networkx.classes.reportviews", "NodeView"): nx.classes.reportviews.NodeView,
    ("builtins", "dict"): dict,
    ("__builtin__", "dict"): dict,
}


def read_airport(path: Path) -> Data:
    if hashlib.sha256(path.read_bytes()).hexdigest() != SHA256:
        raise InputError(f"{path} is not the published file. Delete it to download it again.")
    stored = vars(load_restricted(path, _ALLOWED))
    position = {node: index for index, node in enumerate(stored["_node"])}
    values = np.array([attributes["feat"] for attributes in stored["_node"].values()])
    arcs = [(position[u], position[v]) for u, near in stored["_adj"].items() for v in near]
    return Data(
        x=torch.tensor(values[:, :4], dtype=torch.float32),
        y=torch.from_numpy(np.digitize(values[:, 4], _LABEL_CUTS)),
        edge_index=to_undirected(remove_self_loops(torch.tensor(arcs).T)[0]),
    )
