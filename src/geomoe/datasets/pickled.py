"""Readers for the datasets that are published as pickles: Cora, CiteSeer, PubMed and Airport.

A pickle can run any code, so each reader allows only the classes that its files need.
"""

import hashlib
import pickle
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, index_to_mask, remove_self_loops, to_undirected

from geomoe._util.errors import InputError

PLANETOID_PARTS = ("tx", "allx", "y", "ty", "ally", "graph", "test.index")

_PLANETOID_VALIDATION_NODES = 500
_REBUILD_ARRAY = np.empty(0).__reduce__()[0]  # NumPy 2 moved it, and it has no public name.
_PLANETOID_ALLOWED = {
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): np.ndarray,
    ("numpy.core.multiarray", "_reconstruct"): _REBUILD_ARRAY,
    ("numpy._core.multiarray", "_reconstruct"): _REBUILD_ARRAY,
    ("scipy.sparse.csr", "csr_matrix"): sparse.csr_matrix,
    ("scipy.sparse._csr", "csr_matrix"): sparse.csr_matrix,
    ("collections", "defaultdict"): defaultdict,
    ("__builtin__", "list"): list,
    ("builtins", "list"): list,
}

_AIRPORT_SHA256 = "ab16b04cea3666e87dbd8a5bff3de68da61330f4604fa21082f7a17e806e64d8"
_AIRPORT_LABEL_BOUNDARIES = (1, 8 / 7, 9 / 7)
_AIRPORT_ALLOWED = {
    ("networkx.classes.graph", "Graph"): nx.Graph,
    ("networkx.classes.reportviews", "NodeView"): nx.classes.reportviews.NodeView,
    ("builtins", "dict"): dict,
    ("__builtin__", "dict"): dict,
}


def planetoid_file(name: str, part: str) -> str:
    """Return the file name of one of the `PLANETOID_PARTS` of a dataset."""
    return f"ind.{name.lower()}.{part}"


def read_planetoid(folder: Path, name: str) -> Data:
    """Read Cora, CiteSeer or PubMed from the files of Yang et al. (2016).

    The result equals that of PyG's `Planetoid`. It has the public split, in which the first nodes
    are for training and the next 500 for validation.
    """

    def load(part: str) -> Any:
        return _unpickle(folder / planetoid_file(name, part), _PLANETOID_ALLOWED)

    test_nodes = np.loadtxt(folder / planetoid_file(name, "test.index"), np.int64, ndmin=1)
    num_nodes, num_train = int(test_nodes.max()) + 1, len(load("y"))

    def in_node_order(first_rows: Any, test_rows: Any) -> NDArray[np.float32]:
        """Merge the rows of the test nodes and of the others into one matrix in node order.

        Some of CiteSeer's nodes are in neither part, and their rows stay zero.
        """
        rows = np.zeros((num_nodes, first_rows.shape[1]), np.float32)
        rows[: first_rows.shape[0]] = _to_dense(first_rows)
        rows[test_nodes] = _to_dense(test_rows)
        return rows

    edges = [(source, target) for source, targets in load("graph").items() for target in targets]
    validation_nodes = torch.arange(num_train, num_train + _PLANETOID_VALIDATION_NODES)
    return Data(
        x=torch.from_numpy(in_node_order(load("allx"), load("tx"))),
        edge_index=coalesce(torch.tensor(edges).T, num_nodes=num_nodes, sort_by_row=False),
        y=torch.from_numpy(in_node_order(load("ally"), load("ty")).argmax(1)),
        train_mask=index_to_mask(torch.arange(num_train), num_nodes),
        val_mask=index_to_mask(validation_nodes, num_nodes),
        test_mask=index_to_mask(torch.from_numpy(test_nodes), num_nodes),
    )


def read_airport(path: Path) -> Data:
    """Read the Airport graph of Chami et al. (2019), without a split.

    Each node has five numbers. The first four are its features, and the fifth is cut into four
    classes as in the authors' code.
    """
    if hashlib.sha256(path.read_bytes()).hexdigest() != _AIRPORT_SHA256:
        raise InputError(f"{path} is not the published file. Delete it to download it again.")
    graph = vars(_unpickle(path, _AIRPORT_ALLOWED))
    index = {node: position for position, node in enumerate(graph["_node"])}
    values = np.array([attributes["feat"] for attributes in graph["_node"].values()])
    edges = [(index[u], index[v]) for u, neighbours in graph["_adj"].items() for v in neighbours]
    return Data(
        x=torch.tensor(values[:, :4], dtype=torch.float32),
        y=torch.from_numpy(np.digitize(values[:, 4], _AIRPORT_LABEL_BOUNDARIES)),
        edge_index=to_undirected(remove_self_loops(torch.tensor(edges).T)[0]),
    )


def _unpickle(path: Path, allowed: Mapping[tuple[str, str], Any]) -> Any:
    """Load a pickle file, refusing any class or function that `allowed` does not list.

    `allowed` maps each module and name that the file may refer to onto the object to use.
    """

    class Restricted(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (module, name) not in allowed:
                raise pickle.UnpicklingError(f"{path.name} refers to {module}.{name}, not to data")
            return allowed[module, name]

    with path.open("rb") as file:
        return Restricted(file, encoding="latin1").load()  # Python 2 wrote arrays as text.


def _to_dense(matrix: Any) -> Any:
    if not sparse.issparse(matrix):
        return matrix
    matrix.check_format(full_check=True)  # SciPy's conversion trusts the stored indices.
    return matrix.toarray()
