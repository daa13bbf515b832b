"""The base class of all models, and the types that a model returns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency, AdjacencyCache, MessageGraph
from geomoe.nn.batch import Batch
from geomoe.nn.features import Features
from geomoe.nn.manifolds import Euclidean, Manifold
from geomoe.nn.pairs import NodePairs, PairDecoder
from geomoe.nn.readout import GraphReadout
from geomoe.nn.regions import check_curvature
from geomoe.nn.sparse import SparseMatrix

EUCLIDEAN = Euclidean()


class Routing(NamedTuple):
    """The experts' outputs and the gate's weights in one pass of a mixture.

    Attributes:
        geometries: The name of each expert's geometry.
        experts: Each expert's output as tangent vectors at the origin, of shape
            `(experts, nodes, channels)`.
        log_weights: The logs of the gate's weights, of shape `(experts, nodes)`.
    """

    geometries: tuple[str, ...]
    experts: Tensor
    log_weights: Tensor

    @property
    def weights(self) -> Tensor:
        """The gate's weights, of shape `(nodes, experts)`. Each row sums to 1."""
        return self.log_weights.exp().T


class Output(NamedTuple):
    """The result of one pass of a model.

    Attributes:
        logits: The scores, of shape `(nodes, out_channels)`.
        embedding: The node vectors that the scores were computed from.
        routing: The experts' outputs and weights, or `None` if the model is not a mixture.
    """

    logits: Tensor
    embedding: Tensor
    routing: Routing | None = None

    def first_rows(self, count: int) -> "Output":
        """Return the output of the first `count` nodes, which in a sample are the seed nodes."""
        if count == len(self.logits) == len(self.embedding):
            return self
        routing = self.routing
        if routing is not None:
            geometries, experts, log_weights = routing
            routing = Routing(geometries, experts[:, :count], log_weights[:, :count])
        return Output(self.logits[:count], self.embedding[:count], routing)


class Stage(NamedTuple):
    """A phase of pre-training, which comes before the task's training and sees no labels.

    Attributes:
        name: The name of the loss in the history.
        epochs: The length of the stage.
        loss: The function to minimise, called as `loss(x, graph, curvature)`.
        freezes: The parameters to freeze after the stage, unless it has no epochs.
        learning_rate: The stage's learning rate, or `None` for the task's.
        weight_decay: The stage's weight decay, or `None` for the task's.
        counts_steps: Whether `epochs` counts optimiser steps, so that the stage does not take many
            times as long in mini-batches. Its last epoch is still finished.
    """

    name: str
    epochs: int
    loss: Callable[[Features, MessageGraph, Tensor | None], Tensor]
    freezes: Sequence[nn.Parameter] = ()
    learning_rate: float | None = None
    weight_decay: float | None = None
    counts_steps: bool = False


class Network(nn.Module):
    """The base class of all models. A subclass implements `encode`.

    Args:
        num_hops: How many hops of message passing the model takes.

    Attributes:
        prepare: Call it as `prepare(edge_index, num_nodes, edge_weight=None)` to get the graph that
            `penalty` and `stages` take. The graph can also be passed in place of `edge_index`.
    """

    is_exact_on_subgraph = False
    """Whether the subgraph within `num_hops` of a node is known to give the node's exact output."""
    has_global_attention = False
    """Whether a node's output also depends on nodes beyond `num_hops`."""
    needs_expert_outputs = False
    """Whether inference in chunks must keep each expert's output. Link prediction sets this."""
    link_length: float | None = None
    """If set, embeddings are scaled to this length before their distances are measured."""

    def __init__(self, num_hops: int) -> None:
        super().__init__()
        self.num_hops = num_hops
        self.prepare = AdjacencyCache()
        self.pair_decoder: PairDecoder | None = None  # Link prediction may attach one.
        self.readout: GraphReadout | None = None  # A task on whole graphs attaches one.

    def forward(
        self,
        x: Features,
        edge_index: Tensor | Adjacency,
        curvature: Tensor | None = None,
        *,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        """Compute the logits of every node.

        Args:
            x: The node features, dense or sparse, of shape `(nodes, in_channels)`.
            edge_index: The edges, of shape `(2, edges)`, or a graph from `prepare`. Self-loops are
                added.
            curvature: Each node's curvature, of shape `(nodes,)`. Only a model with
                `gate_sees_curvature` reads it.
            edge_weight: A weight of 0 or more for each edge, of shape `(edges,)`. Gradients flow
                to it. The weights of a repeated edge add up; without weights it counts once.

        Returns:
            The logits, of shape `(nodes, out_channels)`.

        Raises:
            ValueError: If a shape is wrong, if a weight is negative or not finite, or if weights
                are given to a model that passes no messages.
        """
        return self.run(x, edge_index, curvature, edge_weight=edge_weight).logits

    def run(
        self,
        x: Features,
        edge_index: Tensor | Adjacency,
        curvature: Tensor | None = None,
        *,
        edge_weight: Tensor | None = None,
    ) -> Output:
        """Compute the logits of every node, with the embedding and the routing behind them.

        Args:
            x: The node features, as in `forward`.
            edge_index: The edges, as in `forward`.
            curvature: Each node's curvature, as in `forward`.
            edge_weight: Each edge's weight, as in `forward`.

        Returns:
            A named tuple of `logits`, `embedding` and `routing`. For a mixture, the routing has the
            experts' `geometries`, their outputs as `experts`, and the gate's `weights`. For any
            other model it is `None`.
        """
        return self.run_batch(self._make_batch(x, edge_index, curvature, edge_weight))

    def run_batch(self, batch: Batch) -> Output:
        """Return the output for a batch, which is not checked. Training calls this method.

        With `Batch.membership`, the logits are those of the graphs, and the rest is of the nodes.
        """
        # Half precision cannot tell a point near the ball's rim from one on it.
        with torch.autocast(next(self.parameters()).device.type, enabled=False):
            output = self.encode(batch)
            if self.readout is None or batch.membership is None:
                return output
            return output._replace(logits=self.readout(output.logits, batch.membership))

    def encode(self, batch: Batch) -> Output:
        """Return the output for at least the first `graph.num_nodes_within(0)` nodes."""
        raise NotImplementedError

    def _make_batch(
        self,
        x: Features,
        edge_index: Tensor | Adjacency,
        curvature: Tensor | None,
        edge_weight: Tensor | None,
    ) -> Batch:
        """Check the arguments of `forward`, and convert them to a batch."""
        if isinstance(x, Tensor) and x.layout != torch.strided:
            x = SparseMatrix.from_tensor(x)
        if curvature is not None:
            check_curvature(curvature, len(x))
        if edge_weight is not None and not self.num_hops:
            raise ValueError(
                f"{type(self).__name__} passes no messages, so its logits cannot use edge_weight."
            )
        return Batch(x, self.prepare(edge_index, len(x), edge_weight), curvature)

    # Training. Two rarer hooks are protocols in `baselines.hooks`.

    def init_from_data(self, x: Features) -> None:
        """Initialise any weights that depend on the features. Call it once, before training."""

    def add_relations(self, num_relations: int, num_label_paths: int) -> None:
        """Add the weights that read `Batch.relations`, and the labels along paths of relations."""
        raise NotImplementedError

    def stages(self) -> Sequence[Stage]:
        """List the model's stages of pre-training.

        Returns:
            The stages in order, which for most models are none. Minimise each one's
            `loss(x, graph, None)` for its `epochs`, and then freeze its `freezes`.
        """
        return ()

    def penalty(self, output: Output, graph: MessageGraph) -> Tensor | None:
        """Compute the model's auxiliary loss, which is added to the task's.

        Args:
            output: The result of `run`.
            graph: The graph that `run` was given, from `prepare`.

        Returns:
            A scalar, or `None` if the model has no such loss.
        """
        return None

    def no_decay_parameters(self) -> list[nn.Parameter]:
        """Return the parameters that weight decay must leave alone."""
        return []

    # Link prediction.

    def squared_distances(self, output: Output, pairs: NodePairs) -> Tensor:
        """Return the squared distance between the nodes of each pair, in the model's geometry."""
        return self.squared_distances_on(EUCLIDEAN, output.embedding, pairs)

    def distance_terms(self, output: Output, pairs: NodePairs) -> Tensor:
        """Return the terms that sum to `squared_distances`, stacked along a first axis."""
        return self.squared_distances(output, pairs)[None]

    @property
    def num_distance_terms(self) -> int:
        """The number of terms that `distance_terms` returns."""
        return 1

    def squared_distances_on(self, manifold: Manifold, vectors: Tensor, pairs: NodePairs) -> Tensor:
        """Return each pair's squared distance on a manifold, from tangent vectors at its origin."""
        if self.link_length is not None:
            vectors = self.link_length * nn.functional.normalize(vectors, eps=1e-6)
        return pairs.distance(manifold, manifold.exp0(vectors)).square()
