"""Node features, dense or sparse, behind the few operations that a first layer needs."""

import numpy as np
from torch import Tensor
from torch.nn import functional

from geomoe.nn.fused.dropout import dropout, sparse_dropout
from geomoe.nn.sparse import SparseMatrix, gather

Features = Tensor | SparseMatrix

_SPARSE_BELOW = 0.4


def is_mostly_zero(x: Tensor) -> bool:
    """For a tensor on the CPU."""
    filled = len(x.coalesce().values()) if x.is_sparse else np.count_nonzero(x.numpy())
    return bool(filled < _SPARSE_BELOW * x.numel())


def compact(x: Tensor) -> Features:
    """The form in which products with ``x`` are fastest."""
    return SparseMatrix.from_tensor(x) if x.is_cpu and is_mostly_zero(x) else x.to_dense()


def linear(x: Features, weight: Tensor) -> Tensor:
    return x @ weight.T if isinstance(x, SparseMatrix) else functional.linear(x, weight)


def drop_features(x: Features, rate: float, training: bool) -> Features:
    if isinstance(x, SparseMatrix):
        return sparse_dropout(x, rate, training)
    return dropout(x, rate, training)


def squared_norms(x: SparseMatrix) -> Tensor:
    """Of each row, with shape ``(nodes, 1)``."""
    return x.pattern.sum(x.values**2)[:, None]


def scale_rows(x: SparseMatrix, factors: Tensor) -> SparseMatrix:
    """``factors`` has shape ``(nodes, 1)``."""
    return SparseMatrix(x.pattern, x.values * gather(factors[:, 0], x.pattern.rows))
