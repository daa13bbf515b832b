"""Node features, dense or sparse, behind the few operations that a first layer needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.kernels.dropout import dropout, sparse_dropout
from geomoe.nn.sparse import SparseMatrix, gather

Result = TypeVar("Result", bound=Tensor | tuple[Tensor, ...])

_SPARSE_BELOW = 0.4
_ROWS_AT_ONCE = 1 << 13


@dataclass(frozen=True)
class StoredFeatures:
    """Features that stay where they are kept, perhaps on disk, until rows are asked for."""

    rows: Callable[[Tensor | slice], "Tensor | SparseMatrix"]
    height: int

    def __len__(self) -> int:
        return self.height

    def map(self, function: Callable[["Tensor | SparseMatrix"], Tensor]) -> Tensor:
        """Applies a function of each row alone, to a chunk of rows at a time."""
        return by_chunks(function, self)

    def to_dense(self) -> Tensor:
        return self.map(lambda chunk: chunk.to_dense())


Features = Tensor | SparseMatrix | StoredFeatures


def by_chunks(function: Callable[..., Result], *rows: Features | None) -> Result:
    """``function(*rows)``, for one that treats each row apart, with small temporaries."""

    def part(x: Features | None, chunk: slice) -> Features | None:
        if isinstance(x, StoredFeatures):
            return x.rows(chunk)
        return None if x is None else x.to_dense()[chunk]

    assert rows[0] is not None
    height = len(rows[0])
    chunks = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, height, _ROWS_AT_ONCE))
    return stack_rows((function(*(part(x, chunk) for x in rows)) for chunk in chunks), height)


def stack_rows(chunks: Iterator[Result], height: int, start: int = 0) -> Result:
    """``torch.cat`` of each result, without holding every chunk beside it. Other rows are 0."""
    first = next(chunks)
    outs = [_zeros_like(own, height) for own in as_tuple(first)]
    for chunk in map(as_tuple, chain([first], chunks)):
        for out, own in zip(outs, chunk, strict=True):
            out[start : start + len(own)] = own
        start += len(chunk[0])
    return cast(Result, outs[0] if isinstance(first, Tensor) else tuple(outs))


def as_tuple(result: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return (result,) if isinstance(result, Tensor) else result


def _zeros_like(rows: Tensor, height: int) -> Tensor:
    shape = height, *rows.shape[1:]
    if rows.is_cpu and rows.dtype == torch.float32:
        # NumPy asks for huge pages, which make scattered reads of a large array far quicker.
        return torch.from_numpy(np.zeros(shape, np.float32))
    return rows.new_zeros(shape)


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


class LinearOrBias(nn.Linear):
    """A linear layer that may have no inputs, and is then a bias that starts at zero.

    ``nn.Linear`` would warn of its empty weight, and silencing that is not thread-safe.
    """

    def reset_parameters(self) -> None:
        if self.in_features:
            super().reset_parameters()
        else:
            nn.init.uniform_(self.bias, 0, 0)  # This advances the generator as ``nn.Linear`` does.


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
