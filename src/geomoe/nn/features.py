"""Node features that are dense, sparse or on disk, and the operations of a first layer on them."""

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

_MAX_SPARSE_DENSITY = 0.4  # Features with a smaller fraction of non-zero values are held sparse.
_ROWS_AT_ONCE = 1 << 13
_MAX_SVD_ROWS = 20_000


@dataclass(frozen=True)
class StoredFeatures:
    """Features that stay in their store, perhaps on disk, until some rows are needed.

    Attributes:
        rows: A function that loads the rows of the given nodes.
        height: The number of nodes.
    """

    rows: Callable[[Tensor | slice], Tensor | SparseMatrix]
    height: int

    def __len__(self) -> int:
        return self.height

    def to_dense(self) -> Tensor:
        """Load all rows into one tensor."""
        return by_chunks(lambda chunk: chunk.to_dense(), self)  # type: ignore[no-any-return]


Features = Tensor | SparseMatrix | StoredFeatures
"""A matrix with a row for each node, in any of the forms that a model accepts."""

Result = TypeVar("Result", bound=Tensor | tuple[Tensor, ...])
"""What a layer returns: one tensor or several, each with a row for each node."""

_AnyFeatures = TypeVar("_AnyFeatures", bound=Features)


def by_chunks(function: Callable[..., Result], *inputs: Features | None) -> Result:
    """Return `function(*inputs)`, computed a chunk of rows at a time to keep temporaries small.

    The function must treat each row independently. An input of `None` is passed on as it is.
    """

    def select(x: Features | None, chunk: slice) -> Features | None:
        if isinstance(x, StoredFeatures):
            return x.rows(chunk)
        return None if x is None else x.to_dense()[chunk]

    assert inputs[0] is not None
    height = len(inputs[0])
    chunks = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, height, _ROWS_AT_ONCE))
    return stack_rows((function(*(select(x, chunk) for x in inputs)) for chunk in chunks), height)


def stack_rows(chunks: Iterator[Result], height: int, start: int = 0) -> Result:
    """Write consecutive chunks into a result of `height` rows, beginning at row `start`.

    All other rows are 0. Unlike `torch.cat`, this never holds all chunks beside the result.
    """
    first = next(chunks)
    results = [_zeros_like(part, height) for part in as_tuple(first)]
    for chunk in map(as_tuple, chain([first], chunks)):
        for result, part in zip(results, chunk, strict=True):
            result[start : start + len(part)] = part
        start += len(chunk[0])
    return cast(Result, results[0] if isinstance(first, Tensor) else tuple(results))


def as_tuple(result: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Wrap a single tensor in a tuple, and return a tuple as it is."""
    return (result,) if isinstance(result, Tensor) else result


def _zeros_like(rows: Tensor, height: int) -> Tensor:
    shape = height, *rows.shape[1:]
    if rows.is_cpu and rows.dtype == torch.float32:
        # NumPy asks for huge pages, which make scattered reads of a large array far quicker.
        return torch.from_numpy(np.zeros(shape, np.float32))
    return rows.new_zeros(shape)


def first_rows(x: _AnyFeatures, count: int) -> _AnyFeatures:
    """Return the first `count` rows. Taking all rows costs nothing, even in the backward pass."""
    if len(x) == count:
        return x
    assert not isinstance(x, StoredFeatures)
    return cast(_AnyFeatures, x.first_rows(count) if isinstance(x, SparseMatrix) else x[:count])


def evenly_spaced_rows(x: Features, max_rows: int) -> Tensor:
    """Return at most `max_rows` rows, as a dense tensor or, for sparse features, a COO tensor."""
    nodes = torch.arange(0, len(x), len(x) // max_rows + 1)
    if isinstance(x, StoredFeatures):
        return evenly_spaced_rows(x.rows(nodes), max_rows)
    if isinstance(x, SparseMatrix):
        indices = torch.stack([x.pattern.rows, x.pattern.columns]).long()
        shape = len(x), x.pattern.width
        x = torch.sparse_coo_tensor(indices, x.values, shape, check_invariants=False)
    return x if len(nodes) == len(x) else x.index_select(0, nodes.to(x.device))


def svd_components(x: Features, count: int) -> Tensor:
    """Return up to `count` leading right singular vectors as rows, by a randomised SVD.

    They are scaled so that the projections of `x` have a mean variance of 1.
    """
    rows = evenly_spaced_rows(x, _MAX_SVD_ROWS)
    oversampled_rank = min(count + 10, *rows.shape)
    directions = torch.svd_lowrank(rows, oversampled_rank, niter=4)[2][:, :count]
    deviation = (rows @ directions).var(0, correction=0).mean().sqrt().clamp_min(1e-6)
    return directions.T / deviation


def is_mostly_zero(x: Tensor) -> bool:
    """Return whether a tensor on the CPU has enough zeros to be worth holding sparse."""
    nonzeros = len(x.coalesce().values()) if x.is_sparse else np.count_nonzero(x.numpy())
    return bool(nonzeros < _MAX_SPARSE_DENSITY * x.numel())


def sparse_or_dense(x: Tensor, like: Tensor) -> Tensor | SparseMatrix:
    """Move `x` from the CPU to the device and dtype of `like`, sparse if it is mostly zero."""
    return (SparseMatrix.from_tensor(x) if is_mostly_zero(x) else x.to_dense()).to(like)


def linear(x: Features, weight: Tensor) -> Tensor:
    """Return `x @ weight.T` for features in any form."""
    if isinstance(x, StoredFeatures):
        return by_chunks(lambda chunk: linear(chunk, weight), x)
    return x @ weight.T if isinstance(x, SparseMatrix) else functional.linear(x, weight)


def affine(x: Features, layer: nn.Linear) -> Tensor:
    """Return `layer(x)` for features in any form."""
    return linear(x, layer.weight) + layer.bias


def drop_features(x: Features, rate: float, training: bool) -> Features:
    """Apply dropout to features in any form."""
    if isinstance(x, StoredFeatures):  # These occur only in inference: training loads its rows.
        return x
    if isinstance(x, SparseMatrix):
        return sparse_dropout(x, rate, training)
    return dropout(x, rate, training)


def squared_norms(x: SparseMatrix) -> Tensor:
    """Return the squared length of each row, with shape `(nodes, 1)`."""
    return x.pattern.sum(x.values**2)[:, None]


def scale_rows(x: SparseMatrix, factors: Tensor) -> SparseMatrix:
    """Multiply each row by its factor. `factors` has shape `(nodes, 1)`."""
    return SparseMatrix(x.pattern, x.values * gather(factors[:, 0], x.pattern.rows))
