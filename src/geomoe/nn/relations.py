"""Messages that depend on the type and the columns of each edge, as in R-GCN."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency
from geomoe.nn.kernels.dropout import relu_dropout
from geomoe.nn.sparse import SparseMatrix

_MESSAGE_CHANNELS = 16  # Each relation's messages are this narrow, since there may be many.


@dataclass(frozen=True, eq=False)
class RelationWeights:
    """Several weighted adjacency matrices of one graph, such as one for each type of edge.

    Attributes:
        indptr: The start of each node's arcs in the whole graph.
        indices: The sending node of each arc, sorted within each receiving node.
        weights: A row for each arc, and a column for each relation.
    """

    indptr: NDArray[Any]
    indices: NDArray[Any]
    weights: sparse.csr_array
    _matrices: WeakKeyDictionary[Adjacency, SparseMatrix] = field(default_factory=WeakKeyDictionary)

    def matrix(self, adjacency: Adjacency) -> SparseMatrix:
        """Return the weights of some arcs, with a column for each sending node and relation.

        If `adjacency` is a sample of a node's neighbours, their weights are scaled up to match.
        """
        if adjacency not in self._matrices:
            self._matrices[adjacency] = self._gather(adjacency).to(adjacency.mean.values)
        return self._matrices[adjacency]

    def _gather(self, adjacency: Adjacency) -> SparseMatrix:
        pattern, num_relations = adjacency.pattern, self.weights.shape[1]
        rows, columns = (t.cpu().numpy().astype(np.int64) for t in (pattern.rows, pattern.columns))
        rows, columns = rows[rows != columns], columns[rows != columns]
        nodes = (
            np.arange(pattern.width) if adjacency.column_nodes is None else adjacency.column_nodes
        )
        starts, stops = self.indptr[nodes[rows]], self.indptr[nodes[rows] + 1]
        scales = (stops - starts) / np.bincount(rows, minlength=pattern.height)[rows]
        # This is a binary search for each sender among its receiver's arcs, all in step.
        while (starts < stops - 1).any():
            middles = (starts + stops) // 2
            is_beyond = self.indices[middles] > nodes[columns]
            starts, stops = (
                np.where(is_beyond, starts, middles),
                np.where(is_beyond, middles, stops),
            )
        entries = self.weights[starts].tocoo()
        arcs, relations = entries.coords
        indptr = np.append(0, np.bincount(rows[arcs], minlength=pattern.height).cumsum())
        values = (entries.data * scales[arcs]).astype(np.float32)
        width = pattern.width * num_relations
        return SparseMatrix.from_csr(
            indptr, columns[arcs] * num_relations + relations, values, width
        )


class RelationConv(nn.Module):
    r"""A layer in which each relation has a linear map of its own (Schlichtkrull et al. 2018).

    $$u_i = V \, \mathrm{ReLU}(\sum_r \sum_j w^r_{ij} (W_r \, LN(h_j) + b_r) + U \, LN(h_i))$$

    Args:
        channels: The width of the nodes' states, and of the result.
        num_relations: The number of relations.
        dropout: The dropout rate after the ReLU.
    """

    def __init__(self, channels: int, num_relations: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.norm = dropout, nn.LayerNorm(channels)
        self.messages = nn.Linear(channels, num_relations * _MESSAGE_CHANNELS)
        self.root = nn.Linear(channels, _MESSAGE_CHANNELS)
        self.out = nn.Linear(_MESSAGE_CHANNELS, channels)

    def forward(self, relations: RelationWeights, state: Tensor, adjacency: Adjacency) -> Tensor:
        """Return the update of each node that has a row in `adjacency`."""
        normed = self.norm(state)
        received = relations.matrix(adjacency) @ self.messages(normed).view(-1, _MESSAGE_CHANNELS)
        hidden = received + self.root(normed[: len(received)])
        update: Tensor = self.out(relu_dropout(hidden, self.dropout, self.training))
        return update
