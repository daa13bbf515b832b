"""Node features, dense or sparse, behind the few operations that a first layer needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.fused.dropout import dropout, sparse_dropout
from geomoe.nn.sparse import SparseMatrix, gather

_SPARSE_BELOW = 0.4
_ROWS_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class StoredFeatures:
    """Features that stay where they are kept, perhaps on disk, until rows are asked for."""

    rows: Callable[[Tensor], "Tensor | SparseMatrix"]
    height: int

    def __len__(self) -> int:
        return self.height

    def map(self, function: Callable[["Tensor | SparseMatrix"], Tensor]) -> Tensor:
        """Applies a function of each row alone, to a chunk of rows at a time."""
        chunks = torch.arange(self.height).split(_ROWS_AT_ONCE)
        return stack_rows((function(self.rows(chunk)) for chunk in chunks), self.height)

    def to_dense(self) -> Tensor:
        return self.map(lambda chunk: chunk.to_dense())


Features = Tensor | SparseMatrix | StoredFeatures


def stack_rows(chunks: Iterator[Tensor], height: int) -> Tensor:
    """``torch.cat``, without holding every chunk beside the result."""
    first = next(chunks)
    out, done = first.new_empty(height, first.size(1)), 0
    for chunk in chain([first], chunks):
        out[done : done + len(chunk)] = chunk
        done += len(chunk)
    return out


_Rows = TypeVar("_Rows", bound=Features)


def leading(x: _Rows, count: int) -> _Rows:
    """The first rows. Taking them all costs nothing, in the backward pass too."""
    if len(x) == count:
        return x
    assert not isinstance(x, StoredFeatures)
    return cast(_Rows, x.first_rows(count) if isinstance(x, SparseMatrix) else x[:count])


def spaced_rows(x: Features, most: int) -> Tensor:
    """Evenly spaced rows, dense or in PyTorch's sparse layout."""
    nodes = torch.arange(0, len(x), len(x) // most + 1)
    if isinstance(x, StoredFeatures):
        return spaced_rows(x.rows(nodes), most)
    if isinstance(x, SparseMatrix):
        places = torch.stack([x.pattern.rows, x.pattern.columns]).long()
        shape = len(x), x.pattern.width
        x = torch.sparse_coo_tensor(places, x.values, shape, check_invariants=False)
    return x if len(nodes) == len(x) else x.index_select(0, nodes.to(x.device))


def is_mostly_zero(x: Tensor) -> bool:
    """For a tensor on the CPU."""
    filled = len(x.coalesce().values()) if x.is_sparse else np.count_nonzero(x.numpy())
    return bool(filled < _SPARSE_BELOW * x.numel())


def compact(x: Tensor, like: Tensor) -> Tensor | SparseMatrix:
    """Takes ``x`` from the CPU to where ``like`` is, without its zeros if they are most of it."""
    return (SparseMatrix.from_tensor(x) if is_mostly_zero(x) else x.to_dense()).to(like)


def linear(x: Features, weight: Tensor) -> Tensor:
    if isinstance(x, StoredFeatures):
        return x.map(lambda chunk: linear(chunk, weight))
    return x @ weight.T if isinstance(x, SparseMatrix) else functional.linear(x, weight)


def affine(x: Features, layer: nn.Linear) -> Tensor:
    """``layer(x)``, for features in any form."""
    return linear(x, layer.weight) + layer.bias


def drop_features(x: Features, rate: float, training: bool) -> Features:
    if isinstance(x, StoredFeatures):  # Training takes its rows out first.
        return x
    if isinstance(x, SparseMatrix):
        return sparse_dropout(x, rate, training)
    return dropout(x, rate, training)


def squared_norms(x: SparseMatrix) -> Tensor:
    """Of each row, with shape ``(nodes, 1)``."""
    return x.pattern.sum(x.values**2)[:, None]


def scale_rows(x: SparseMatrix, factors: Tensor) -> SparseMatrix:
    """``factors`` has shape ``(nodes, 1)``."""
    return SparseMatrix(x.pattern, x.values * gather(factors[:, 0], x.pattern.rows))
