"""Graphs prepared for message passing: the interface that models use, and the whole graph."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe.nn.features import Features, Result
from geomoe.nn.sparse import Pattern, SparseMatrix, gather

_MAX_EXPONENT = 50.0  # Keeps `exp` finite in float32.


class MessageGraph(ABC):
    """A graph that a model passes messages over: whole, sampled, or split into chunks.

    A model runs each graph layer through `propagate`, and says how many hops follow that layer. A
    sample lists its nodes in order of their distance from its seed nodes. Each layer therefore
    computes only the first rows, which the remaining hops can reach, and the last layer computes
    only the seed nodes. PyG's `trim_to_layer` does the same.
    """

    is_chunked: ClassVar[bool] = False
    """Whether this is inference in chunks, where a model should hold few tensors for all nodes."""

    @property
    @abstractmethod
    def full_adjacency(self) -> Adjacency:
        """The square adjacency of all the nodes, for a model that cannot work layer by layer."""

    @property
    def nodes(self) -> Tensor | None:
        """Each node's index in the full graph if this is a sample, and otherwise `None`."""
        return None

    @property
    def has_constant_weights(self) -> bool:
        """Whether the weights are float32 and need no gradient, as the fused kernels require."""
        return True

    @abstractmethod
    def num_nodes_within(self, hops: int) -> int:
        """Return the number of nodes within `hops` hops of the seed nodes."""

    @abstractmethod
    def propagate(
        self, step: Callable[..., Result], x: Features, remaining_hops: int, /, *row_inputs: Tensor
    ) -> Result:
        """Run one graph layer for the nodes within `remaining_hops` hops of the seed nodes.

        Args:
            step: The layer, which is called as `step(x, adjacency, *row_inputs)`.
            x: What the nodes send. The layer gets a row for each column of its adjacency.
            remaining_hops: How many hops the model takes after this layer.
            *row_inputs: Inputs of the receiving nodes, such as a skip connection. The layer gets
                a row of each for each row of its adjacency.
        """

    def map_rows(self, function: Callable[..., Result], *inputs: Any) -> Result:
        """Return `function(*inputs)`. The function must treat each node's row independently."""
        return function(*inputs)


@dataclass(frozen=True, eq=False)
class Adjacency(MessageGraph):
    """The matrix $A + I$ in CSR form, with its two normalisations.

    Row $i$ holds the nodes that send to node $i$. In a sample, only the first nodes have a row.

    Attributes:
        pattern: The positions of the entries.
        symmetric: GCN's normalisation, $D^{-1/2} (A + I) D^{-1/2}$.
        mean: The row normalisation, $D^{-1} (A + I)$.
        source_edge_index: The `edge_index` that the matrix was built from, if there was one.
        edge_weight: The weights that were passed to a layer or a model, one for each edge.
        entry_weights: The same weights as unnormalised entries of the matrix, for attention.
        column_nodes: In a sample, the index in the whole graph of each column's node.
    """

    pattern: Pattern
    symmetric: SparseMatrix
    mean: SparseMatrix
    source_edge_index: Tensor | None = None
    edge_weight: Tensor | None = None
    entry_weights: Tensor | None = None
    column_nodes: NDArray[Any] | None = None

    @classmethod
    def from_edge_index(
        cls, edge_index: Tensor, num_nodes: int, edge_weight: Tensor | None = None
    ) -> Adjacency:
        """Build the matrix from edges that run from `edge_index[0]` to `edge_index[1]`, as in PyG.

        Without `edge_weight`, a repeated edge counts once. With it, only the two normalisations
        are weighted and attention is not, which is what the setting `edge_weights` specifies. Use
        `with_edge_weight` to weight attention too.
        """
        if edge_index.layout != torch.strided:
            raise ValueError(
                "Pass the graph as an edge_index of shape (2, m), not as a sparse matrix."
            )
        if edge_index.dim() != 2 or len(edge_index) != 2 or edge_index.is_floating_point():
            raise ValueError(
                f"edge_index must be integers of shape (2, m), not {edge_index.shape}."
            )
        if ((edge_index < 0) | (edge_index >= num_nodes)).any():
            raise ValueError(f"edge_index names a node outside the {num_nodes} rows of x.")
        # Tensors made under inference mode could not be used for training later.
        with torch.inference_mode(False):
            sources, targets = edge_index
            loops = torch.arange(num_nodes, device=edge_index.device)
            keys = torch.cat([_sort_keys(targets, sources), _sort_keys(loops, loops)]).unique()
            pattern = Pattern.from_sorted(keys >> 32, keys & 0xFFFFFFFF, num_nodes, num_nodes)
            if edge_weight is None:
                inverse_degree = 1 / pattern.indptr.diff().to(default_float())
                mean = inverse_degree[pattern.rows]
                symmetric = (mean * inverse_degree[pattern.columns]).sqrt()
                matrices = SparseMatrix(pattern, symmetric), SparseMatrix(pattern, mean)
            else:
                matrices = _normalise(pattern, _entry_weights(pattern, edge_index, edge_weight))
            return cls(pattern, *matrices, edge_index.clone())

    def with_edge_weight(self, edge_weight: Tensor) -> Adjacency:
        """Return this graph with a weight for each column of its `edge_index`.

        The weights of a repeated edge add up, and a self-loop weighs 1 unless it is listed. The
        result is differentiable in `edge_weight`.
        """
        weights = _entry_weights(self.pattern, self.edge_index, edge_weight)
        symmetric, mean = _normalise(self.pattern, weights)
        return replace(
            self, symmetric=symmetric, mean=mean, edge_weight=edge_weight, entry_weights=weights
        )

    def weighted(self, values: Tensor) -> SparseMatrix:
        """Return a matrix with this one's pattern and the given values."""
        return SparseMatrix(self.pattern, values)

    def softmax(self, scores: Tensor) -> Tensor:
        r"""Turn a score $s_{ij}$ for each entry into attention, $\alpha_{ij} \propto w e^{s_{ij}}$.

        Here $w$ is the entry's weight, or 1. A row sums to 1, unless all of its weights are 0.
        """
        pattern = self.pattern
        if self.entry_weights is None:
            return pattern.softmax(scores)
        weights = self.entry_weights.to(scores)
        # A high score on an edge of weight 0 must not make the rest of its row underflow.
        counted = scores.detach().masked_fill(weights == 0, -torch.inf)
        row_max = torch.segment_reduce(counted, "max", offsets=pattern.indptr)
        shifted = scores - gather(row_max.nan_to_num(neginf=0), pattern.rows)
        powers = weights * shifted.clamp_max(_MAX_EXPONENT).exp()
        totals = pattern.sum(powers)
        return powers / gather(torch.where(totals > 0, totals, 1), pattern.rows)

    def select_rows(self, rows: Tensor) -> Adjacency:
        """Return the given rows, with all columns.

        Row $i$ is then not node $i$, so the result does not suit a layer with attention.
        """
        pattern, entries = self.pattern.select_rows(rows)
        symmetric, mean = (
            SparseMatrix(pattern, matrix.values.index_select(0, entries))
            for matrix in (self.symmetric, self.mean)
        )
        return Adjacency(pattern, symmetric, mean)

    @cached_property
    def edge_index(self) -> Tensor:
        """The edges in PyG's form, without the self-loops that were added."""
        if self.source_edge_index is not None:
            return self.source_edge_index
        entries = torch.stack([self.pattern.columns, self.pattern.rows]).long()
        return entries[:, entries[0] != entries[1]]

    @property
    def full_adjacency(self) -> Adjacency:
        return self

    @property
    def has_constant_weights(self) -> bool:
        values = self.symmetric.values
        return values.dtype == torch.float32 and not values.requires_grad

    def num_nodes_within(self, hops: int) -> int:
        return self.pattern.height

    def propagate(
        self, step: Callable[..., Result], x: Features, remaining_hops: int, /, *row_inputs: Tensor
    ) -> Result:
        return step(x, self, *row_inputs)


class AdjacencyCache:
    """A callable that builds an `Adjacency`, and reuses it until the edges change."""

    def __init__(self) -> None:
        self._last: Adjacency | None = None

    def __call__(
        self, edge_index: Tensor | Adjacency, num_nodes: int, edge_weight: Tensor | None = None
    ) -> Adjacency:
        """Return the prepared graph. Weights are applied in every call, as they may be learned."""
        if isinstance(edge_index, Adjacency):
            adjacency = edge_index
            if (width := adjacency.pattern.width) != num_nodes:
                raise ValueError(f"The graph has {width} nodes and x {num_nodes} rows.")
        elif self._last is not None and _has_edges(self._last, edge_index, num_nodes):
            adjacency = self._last
        else:
            adjacency = self._last = Adjacency.from_edge_index(edge_index, num_nodes)
        return adjacency if edge_weight is None else adjacency.with_edge_weight(edge_weight)

    def __reduce__(self) -> tuple[type[AdjacencyCache], tuple[()]]:
        return AdjacencyCache, ()  # A copied or pickled model does not carry the graph along.


def average(x: Tensor, adjacency: Adjacency) -> Tensor:
    """Average each node with its neighbours under GCN's symmetric normalisation."""
    return adjacency.symmetric @ x


def default_float() -> torch.dtype:
    """Return PyTorch's default dtype, or float32 inside an estimator, which overrides it."""
    return torch.empty(0).dtype


def _has_edges(adjacency: Adjacency, edge_index: Tensor, num_nodes: int) -> bool:
    return (
        adjacency.pattern.height == num_nodes
        and edge_index.layout == torch.strided
        and adjacency.edge_index.device == edge_index.device
        and torch.equal(adjacency.edge_index, edge_index)
    )


def _sort_keys(rows: Tensor, columns: Tensor) -> Tensor:
    """Pack each position into one integer, so that the integers sort in CSR order."""
    return rows.long() << 32 | columns.long()


def _entry_weights(pattern: Pattern, edge_index: Tensor, edge_weight: Tensor) -> Tensor:
    """Sum the edges' weights into the entries of $A + I$. An added self-loop weighs 1."""
    if not isinstance(edge_weight, Tensor):
        raise TypeError(f"edge_weight must be a tensor, not {type(edge_weight).__name__}.")
    if edge_weight.shape != edge_index.shape[1:]:
        raise ValueError(
            f"edge_weight must hold a number for each edge, ({edge_index.size(1)},), "
            f"not {tuple(edge_weight.shape)}."
        )
    if not (edge_weight.isfinite() & (edge_weight >= 0)).all():
        raise ValueError("edge_weight must hold a finite number, 0 or more, for each edge.")
    sources, targets = edge_index
    keys = _sort_keys(pattern.rows, pattern.columns)
    entries = torch.searchsorted(keys, _sort_keys(targets, sources))
    dtype = torch.promote_types(default_float(), edge_weight.dtype)
    added_loops = (pattern.rows == pattern.columns).to(dtype).index_fill_(0, entries, 0)
    return added_loops.index_add_(0, entries, edge_weight.to(added_loops))


def _normalise(pattern: Pattern, weights: Tensor) -> tuple[SparseMatrix, SparseMatrix]:
    """Return the symmetric and the row normalisation. A node of degree 0 gets zeros in both."""
    degrees = pattern.sum(weights)
    # Masking the input of `rsqrt`, and not its result, keeps the gradient finite at degree 0.
    inverse_roots = degrees.masked_fill(degrees == 0, torch.inf).rsqrt()
    row_factors = gather(inverse_roots, pattern.rows)
    scaled = weights * row_factors
    symmetric = scaled * gather(inverse_roots, pattern.columns)
    return SparseMatrix(pattern, symmetric), SparseMatrix(pattern, scaled * row_factors)
