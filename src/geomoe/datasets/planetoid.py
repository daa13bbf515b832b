"""Cora, CiteSeer and PubMed as Yang et al. (2016) publish them, which is as pickles.

The result equals that of PyG's ``Planetoid``, whose unpickler would run any code in the files.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, index_to_mask

from geomoe.datasets.unpickling import load_restricted

PARTS = ("tx", "allx", "y", "ty", "ally", "graph", "test.index")

_VALIDATION_NODES = 500
_REBUILD_ARRAY = np.empty(0).__reduce__()[0]  # NumPy 2 moved it, and it has no public name.
_ALLOWED = {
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


def file_name(name: str, part: str) -> str:
    return f"ind.{name.lower()}.{part}"


def read_planetoid(folder: Path, name: str) -> Data:
    """Read a Planetoid dataset, such as Cora, from its raw files.

    It has the public split: the first nodes train, and the next 500 validate.
    """

    def load(part: str) -> Any:
        return load_restricted(folder / file_name(name, part), _ALLOWED)

    test_nodes = np.loadtxt(folder / file_name(name, "test.index"), np.int64, ndmin=1)
    num_nodes, num_train = int(test_nodes.max()) + 1, len(load("y"))

    def by_node(of_first_nodes: Any, of_test_nodes: Any) -> NDArray[np.float32]:
        """Merge the rows of the test nodes and of the others into one matrix in node order.

        Some of CiteSeer's nodes are in neither part, and their rows stay zero.
        """
        rows = np.zeros((num_nodes, of_first_nodes.shape[1]), np.float32)
        rows[: of_first_nodes.shape[0]] = _dense(of_first_nodes)
        rows[test_nodes] = _dense(of_test_nodes)
        return rows

    arcs = [(node, other) for node, others in load("graph").items() for other in others]
    validation_nodes = torch.arange(num_train, num_train + _VALIDATION_NODES)
    return Data(
        x=torch.from_numpy(by_node(load("allx"), load("tx"))),
        edge_index=coalesce(torch.tensor(arcs).T, num_nodes=num_nodes, sort_by_row=False),
        y=torch.from_numpy(by_node(load("ally"), load("ty")).argmax(1)),
        train_mask=index_to_mask(torch.arange(num_train), num_nodes),
        val_mask=index_to_mask(validation_nodes, num_nodes),
        test_mask=index_to_mask(torch.from_numpy(test_nodes), num_nodes),
    )


def _dense(matrix: Any) -> Any:
    if not sparse.issparse(matrix):
        return matrix
    matrix.check_format(full_check=True)  # SciPy's conversion trusts the stored indices.
    return matrix.toarray()
