"""What the training loop asks of a model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency, AdjacencyCache, MessageGraph
from geomoe.nn.batch import Batch
from geomoe.nn.context import Context
from geomoe.nn.features import Features
from geomoe.nn.manifolds import Euclidean, Manifold
from geomoe.nn.pairs import PairDecoder, Pairs
from geomoe.nn.regions import check_curvature
from geomoe.nn.sparse import SparseMatrix

FLAT = Euclidean()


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

    def first(self, nodes: int) -> "Output":
        """The part that is about the leading nodes."""
        if nodes == len(self.logits):
            return self
        routing = self.routing
        if routing is not None:
            routing = Routing(
                routing[0], routing.experts[:, :nodes], routing.log_weights[:, :nodes]
            )
        return Output(self.logits[:nodes], self.embedding[:nodes], routing)


class ExtendedOutput(Output):
    """With what a model's own :meth:`Network.penalty` needs of the pass. It unpacks as three."""

    own: Tensor

    def keeping(self, own: Tensor) -> "ExtendedOutput":
        self.own = own
        return self


class Stage(NamedTuple):
    """Training that a model asks for before its task's. It sees no labels."""

    name: str
    epochs: int
    loss: Callable[[Features, MessageGraph, Tensor], Tensor]
    """Takes what :meth:`Network.encode` does."""
    freezes: Sequence[nn.Parameter] = ()
    """Weights that stay as this stage leaves them, unless it has no epochs."""
    learning_rate: float | None = None
    weight_decay: float | None = None
    """These two are by default the task's."""


class Network(nn.Module):
    """A whole model. Subclasses write :meth:`encode`."""

    link_length: float | None = None  # If set, only an embedding's direction counts for links.
    measures_pairs = False  # If not, its results on a large graph leave out each expert's own.
    is_local = False  # Whether a node's neighbourhood alone is known to give its exact result.
    sees_all = False  # Whether a node's result depends on nodes beyond num_hops too.

    def __init__(self, num_hops: int) -> None:
        """A node's result depends on the nodes within ``num_hops`` hops."""
        super().__init__()
        self.num_hops = num_hops
        self.prepare = AdjacencyCache()
        self.pair_decoder: PairDecoder | None = None

    def forward(
        self,
        x: Features,
        edge_index: Tensor | MessageGraph,
        curvature: Tensor | None = None,
        *,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        """The class logits of each node."""
        return self.run(x, edge_index, curvature, edge_weight=edge_weight).logits

    def run(
        self,
        x: Features,
        edge_index: Tensor | MessageGraph,
        curvature: Tensor | None = None,
        context: Context | None = None,
        *,
        edge_weight: Tensor | None = None,
    ) -> Output:
        """The logits with the embedding and the routing behind them."""
        if isinstance(x, Tensor) and x.layout != torch.strided:
            x = SparseMatrix.from_tensor(x)
        if curvature is not None:
            check_curvature(curvature, len(x))
        graph = edge_index
        if not isinstance(graph, MessageGraph) or isinstance(graph, Adjacency):
            graph = self.prepare(graph, len(x), edge_weight)
        return self.run_batch(Batch(x, graph, curvature, *(context or ())))

    def run_batch(self, batch: Batch) -> Output:
        """Return the output for a prepared batch. Training calls this method."""
        # Half precision cannot tell a point near the ball's rim from one on it.
        with torch.autocast(next(self.parameters()).device.type, enabled=False):
            return self.encode(batch)

    def encode(self, batch: Batch) -> Output:
        """The result has a row for at least the first ``graph.within(0)`` nodes."""
        raise NotImplementedError

    def adapt_to(self, x: Features) -> None:
        """Fits whatever it derives from the features, once, before training."""

    def classification_loss(
        self, logits: Tensor, labels: Tensor, class_weights: Tensor | None = None
    ) -> Tensor:
        return nn.functional.cross_entropy(logits, labels, class_weights)

    def stages(self) -> Sequence[Stage]:
        """Its pre-training, in order."""
        return ()

    def learn_from_best(self, epoch: int, predict: Callable[[], Output]) -> None:
        """Is called after each epoch that is the best so far, for a model that teaches itself."""

    def spared_from_decay(self) -> list[nn.Parameter]:
        return []

    def penalty(self, output: Output, graph: MessageGraph) -> Tensor | None:
        """A loss term of the model's own."""
        return None

    def squared_distances(self, output: Output, pairs: Pairs) -> Tensor:
        """Between the nodes of each pair, in the model's geometry."""
        return self.squared_distances_on(FLAT, output.embedding, pairs)

    @property
    def distance_count(self) -> int:
        return 1

    def distance_terms(self, output: Output, pairs: Pairs) -> Tensor:
        """What :meth:`squared_distances` is the sum of, along a first axis of that count."""
        return self.squared_distances(output, pairs)[None]

    def squared_distances_on(self, manifold: Manifold, vectors: Tensor, pairs: Pairs) -> Tensor:
        if self.link_length is not None:
            vectors = self.link_length * nn.functional.normalize(vectors, eps=1e-6)
        return pairs.distance(manifold, manifold.exp0(vectors)).square()
