"""What the training loop asks of a model."""

from typing import NamedTuple

from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency, AdjacencyCache
from geomoe.nn.features import Features
from geomoe.nn.sparse import SparseMatrix, gather


class Routing(NamedTuple):
    """What a mixture did with each node."""

    geometries: tuple[str, ...]
    """The geometry of each expert."""
    experts: Tensor
    """Shape ``(experts, nodes, width)``: tangent vectors at the origin."""
    log_weights: Tensor
    """Shape ``(experts, nodes)``."""

    @property
    def weights(self) -> Tensor:
        """Shape ``(nodes, experts)``; each row sums to 1."""
        return self.log_weights.exp().T


class Output(NamedTuple):
    """Everything that one pass of a model gives."""

    logits: Tensor
    embedding: Tensor
    routing: Routing | None = None


class Network(nn.Module):
    """A whole model. Subclasses write :meth:`encode`."""

    takes_sparse = True
    embedding_length: float | None = None  # If set, embeddings keep only their direction.

    def __init__(self) -> None:
        super().__init__()
        self.prepare = AdjacencyCache()

    def forward(
        self, x: Features, edge_index: Tensor | Adjacency, curvature: Tensor | None = None
    ) -> Tensor:
        """The class logits of each node."""
        return self.run(x, edge_index, curvature).logits

    def run(
        self, x: Features, edge_index: Tensor | Adjacency, curvature: Tensor | None = None
    ) -> Output:
        """The logits with the embedding and the routing behind them."""
        if isinstance(x, Tensor) and (x.is_sparse or x.is_sparse_csr):
            x = SparseMatrix.from_tensor(x)
        adjacency = self.prepare(edge_index, len(x))
        output = self.encode(x if self.takes_sparse else x.to_dense(), adjacency, curvature)
        if self.embedding_length is None:
            return output
        direction = nn.functional.normalize(output.embedding, eps=1e-6)
        return output._replace(embedding=self.embedding_length * direction)

    def encode(self, x: Features, adjacency: Adjacency, curvature: Tensor | None) -> Output:
        raise NotImplementedError

    def classification_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, labels)

    def penalty(self, output: Output, adjacency: Adjacency) -> Tensor | None:
        """A loss term of the model's own."""
        return None

    def squared_distances(self, output: Output, pairs: Tensor) -> Tensor:
        """Between the nodes of each of ``pairs``, shape ``(2, count)``, in the model's geometry."""
        first, second = (gather(output.embedding, ends) for ends in pairs)
        return (first - second).square().sum(1)
