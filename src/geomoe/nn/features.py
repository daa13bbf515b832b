"""Node features that are dense, sparse or on disk, and the operations of a first layer on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe._util.array_store import compute_rows
from geomoe._util.ranks import all_reduce, own_share, single_process
from geomoe.nn.kernels.dropout import dropout, sparse_dropout
from geomoe.nn.sparse import SparseMatrix, gather

_MAX_SPARSE_DENSITY = 0.4  # Features with a smaller fraction of non-zero values are held sparse.
_ROWS_AT_ONCE = 1 << 13
_MAX_SVD_ROWS = 20_000


@dataclass(frozen=True)
class StoredFeatures:
    """Features that are not loaded or scaled until some rows are needed.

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

    The function must treat each row independently. The first input sets the number of rows, and
    an input of `None` is passed on as it is. All ranks must call this together.
    """

    def select(x: Features | None, rows: slice) -> Features | None:
        if isinstance(x, StoredFeatures):
            return x.rows(rows)
        return None if x is None else x.to_dense()[rows]

    assert inputs[0] is not None
    height = len(inputs[0])
    spans = [slice(*ends) for ends in pairwise([0, *range(0, height, _ROWS_AT_ONCE)[1:], height])]
    return stack_rows(lambda rows: function(*(select(x, rows) for x in inputs)), spans)


def stack_rows(compute: Callable[[slice], Result], spans: Sequence[slice]) -> Result:
    """Return tensors whose rows are computed a span at a time, as `compute_rows` does for arrays.

    All ranks must call this together. The result has no gradient, and stays on its device.
    """
    if len(spans) == 1:
        return compute(spans[0])
    with single_process():  # One row shows the device, and whether the result is a tuple.
        example = compute(slice(0, 1))
    if as_tuple(example)[0].is_cpu:
        arrays = compute_rows(
            lambda s: [t.detach().cpu().numpy() for t in as_tuple(compute(s))], spans
        )
        results = [torch.from_numpy(array) for array in arrays]
    else:
        results = [part.new_zeros(spans[-1].stop, *part.shape[1:]) for part in as_tuple(example)]
        for span in own_share(spans):
            with single_process():
                for result, part in zip(results, as_tuple(compute(span)), strict=True):
                    result[span] = part
        for result in results:
            all_reduce(result)  # Each rank has zeros in the others' rows.
    return cast(Result, results[0] if isinstance(example, Tensor) else tuple(results))


def as_tuple(result: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Wrap a single tensor in a tuple, and return a tuple as it is."""
    return (result,) if isinstance(result, Tensor) else result


def first_rows(x: _AnyFeatures, count: int) -> _AnyFeatures:
    """Return the first `count` rows. Taking all rows costs nothing, even in the backward pass."""
    if len(x) == count:
        return x
    if isinstance(x, StoredFeatures):
        return cast(_AnyFeatures, StoredFeatures(x.rows, min(count, len(x))))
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
