"""A graph prepared once for message passing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor

from geomoe.nn.features import Features, Result
from geomoe.nn.sparse import Pattern, SparseMatrix


class MessageGraph(ABC):
    """A network passes each graph layer through :meth:`propagate`, saying how many hops follow it.

    A sample lists its nodes by their distance from its batch. So each layer need only serve the
    leading nodes, which are within that many hops, and the last layer serves the batch alone.
    """

    spares_memory: ClassVar[bool] = False
    """Whether a network should hold as few results for all nodes as it can. It is not training."""

    @property
    @abstractmethod
    def whole(self) -> Adjacency:
        """All the nodes at once, for a model that cannot go hop by hop."""

    @property
    def nodes(self) -> Tensor | None:
        """For a sample, each node's position in the graph that it came from."""
        return None

    @abstractmethod
    def propagate(
        self, step: Callable[..., Result], x: Features, later: int, *own: Tensor
    ) -> Result:
        """``step(x, adjacency, *own)`` for the first ``within(later)`` nodes.

        The step is a graph layer. It gets a row of ``x`` for each column of the adjacency, and one
        of each of ``own`` for each of its rows.
        """

    def map_rows(self, function: Callable[..., Result], *rows: Any) -> Result:
        """``function(*rows)``, which treats each node's row apart from the others."""
        return function(*rows)

    @abstractmethod
    def within(self, hops: int) -> int:
        """How many nodes lie within so many hops of those whose results are wanted."""


@dataclass(frozen=True, eq=False)
class Adjacency(MessageGraph):
    r"""The matrix :math:`A + I` in CSR form, with its two normalisations.

    Row :math:`i` holds the nodes that send to :math:`i`. Only leading nodes need have a row.
    """

    pattern: Pattern
    symmetric: SparseMatrix
    mean: SparseMatrix
    made_from: Tensor | None = None

    @classmethod
    def from_edge_index(
        cls, edge_index: Tensor, num_nodes: int, edge_weight: Tensor | None = None
    ) -> Adjacency:
        """As in PyG, edges run from ``edge_index[0]`` to ``edge_index[1]``. Repeats count once.

        With ``edge_weight``, repeats add up, and a self-loop weighs 1 unless it is listed.
        """
        if edge_index.dim() != 2 or len(edge_index) != 2 or edge_index.is_floating_point():
            raise ValueError(
                f"edge_index must be integers of shape (2, m), not {edge_index.shape}."
            )
        if ((edge_index < 0) | (edge_index >= num_nodes)).any():
            raise ValueError(f"edge_index names a node outside the {num_nodes} rows of x.")
        if edge_weight is not None and (
            edge_weight.shape != edge_index.shape[1:]
            or not (edge_weight.isfinite() & (edge_weight >= 0)).all()
        ):
            raise ValueError("edge_weight must hold a finite number, 0 or more, for each edge.")
        # Tensors made under inference mode could not be used for training later.
        with torch.inference_mode(False):
            sources, targets = edge_index.long()
            loops = torch.arange(num_nodes, device=edge_index.device)
            keys = torch.cat([targets << 32 | sources, loops << 32 | loops]).unique()
            pattern = Pattern.from_sorted(keys >> 32, keys & 0xFFFFFFFF, num_nodes, num_nodes)
            if edge_weight is None:
                inverse_degree = 1 / pattern.indptr.diff().to(default_float())
                mean = inverse_degree[pattern.rows]
                symmetric = (mean * inverse_degree[pattern.columns]).sqrt()
            else:
                entries = torch.searchsorted(keys, targets << 32 | sources)
                symmetric, mean = _normalised(pattern, entries, edge_weight.detach())
            return cls(
                pattern,
                SparseMatrix(pattern, symmetric),
                SparseMatrix(pattern, mean),
                edge_index.clone(),
            )

    def weighted(self, values: Tensor) -> SparseMatrix:
        """The same entries with other values."""
        return SparseMatrix(self.pattern, values)

    def of_rows(self, rows: Tensor) -> Adjacency:
        """Only for a layer that takes no row's own node to be the column of its number."""
        pattern, entries = self.pattern.of_rows(rows)
        symmetric, mean = (
            SparseMatrix(pattern, own.values.index_select(0, entries))
            for own in (self.symmetric, self.mean)
        )
        return Adjacency(pattern, symmetric, mean)

    @cached_property
    def edge_index(self) -> Tensor:
        if self.made_from is not None:
            return self.made_from
        entries = torch.stack([self.pattern.columns, self.pattern.rows]).long()
        return entries[:, entries[0] != entries[1]]

    @property
    def whole(self) -> Adjacency:
        return self

    def propagate(
        self, step: Callable[..., Result], x: Features, later: int, *own: Tensor
    ) -> Result:
        return step(x, self, *own)

    def within(self, hops: int) -> int:
        return self.pattern.height


def average(x: Tensor, adjacency: Adjacency) -> Tensor:
    """The step of a GCN without its weights."""
    return adjacency.symmetric @ x


def _normalised(pattern: Pattern, entries: Tensor, edge_weight: Tensor) -> tuple[Tensor, Tensor]:
    """The symmetric normalisation and the mean. ``entries`` are the edges' places in the matrix."""
    values = (pattern.rows == pattern.columns).to(default_float())
    values[entries] = 0
    values.index_add_(0, entries, edge_weight.to(values))
    strength = torch.segment_reduce(values, "sum", offsets=pattern.indptr.long())
    root = torch.where(strength > 0, strength.rsqrt(), 0)
    scaled = values * root[pattern.rows]
    return scaled * root[pattern.columns], scaled * root[pattern.rows]


class AdjacencyCache:
    """Prepares an ``edge_index``, and again only when its content changes."""

    def __init__(self) -> None:
        self._last: Adjacency | None = None

    def __call__(
        self, graph: Tensor | Adjacency, num_nodes: int, edge_weight: Tensor | None = None
    ) -> Adjacency:
        if isinstance(graph, Adjacency):
            if graph.pattern.width != num_nodes:
                raise ValueError(
                    f"The graph has {graph.pattern.width} nodes and x {num_nodes} rows."
                )
            return graph
        if graph.layout != torch.strided:
            raise ValueError(
                "Pass the graph as an edge_index of shape (2, m), not as a sparse matrix."
            )
        if edge_weight is not None:
            return Adjacency.from_edge_index(graph, num_nodes, edge_weight)
        last = self._last
        if (
            last is None
            or last.pattern.height != num_nodes
            or last.edge_index.device != graph.device
            or not torch.equal(last.edge_index, graph)
        ):
            last = self._last = Adjacency.from_edge_index(graph, num_nodes)
        return last

    def __reduce__(self) -> tuple[type[AdjacencyCache], tuple[()]]:
        return AdjacencyCache, ()  # A copied or pickled model does not carry the graph along.


def default_float() -> torch.dtype:
    """PyTorch's default type, or float32 within an estimator's call, which overrides that."""
    return torch.empty(0).dtype
