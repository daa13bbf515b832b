"""GraphMoRE (Guo et al. 2025): five Riemannian experts, a topology gate and a distortion loss."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.baselines.common import map_features_and_embedding
from geomoe.nn.batch import Batch
from geomoe.nn.conv.base import ManifoldConv
from geomoe.nn.conv.gcn import EuclideanGCNConv
from geomoe.nn.conv.stereographic import HGCNConv
from geomoe.nn.features import Features, drop_features, linear
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.manifolds import Stereographic
from geomoe.nn.models.experts import LayerStack, project_inputs
from geomoe.nn.network import EUCLIDEAN, Network, Output, Routing, Stage
from geomoe.nn.pairs import NodePairs, PairList
from geomoe.nn.randomness import random_integers

CURVATURES = (-3.0, -1.0, 0.0, 1.0, 3.0)
_RADII = (2, 3)  # The sizes, in hops, of the neighbourhoods that the gate reads.
_RADIUS_SQUARED = 2.0  # The squared distance at which a link has a probability of one half.
_LINK_DISTORTION_WEIGHT = 0.1


def _linear_stack(widths: list[int], curvature: float) -> LayerStack:
    """Build a stack with no activations: of GCN layers at curvature 0, and otherwise of HGCN's."""
    make_layer: Callable[[int, int], ManifoldConv] = EuclideanGCNConv
    if curvature:
        manifold = Stereographic(curvature, learnable=True)
        make_layer = partial(HGCNConv, manifold=manifold, normalisation="symmetric")
    return LayerStack([make_layer(*size) for size in pairwise(widths)], activation=nn.Identity())


def _sample_edges(adjacency: Adjacency) -> Tensor:
    """Draw as many edges as there are nodes, or return all edges if there are no more than that."""
    edges, nodes = adjacency.edge_index, adjacency.pattern.height
    if edges.size(1) <= nodes:
        return edges
    return edges[:, random_integers(edges.size(1), edges.new_empty(nodes, dtype=torch.long))]


class GraphMoRE(Network):
    """Five Riemannian experts under a gate that reads the local topology (Guo et al. 2025).

    The experts and the gate first learn to predict links, as `stages` describes. They then learn
    the task together with a GCN classifier, and `penalty` gives their distortion loss.

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of each expert's output, and of the classifier.
        dropout: The dropout rate between the classifier's layers.
        edge_dropout: The dropout rate on the classifier's edges.
        distortion_weight: The weight of `penalty`.
        input_dropout: The dropout rate on the features. `None` follows `dropout`.
        pretrain_epochs: The length of the pre-training on links.
        freeze_experts: Whether only the classifier trains after that. With few labels, experts
            that go on training memorise them within a few epochs.

    Example:
        >>> import torch
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> GraphMoRE(8, 3)(x, edge_index).shape
        torch.Size([3, 3])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 32,
        dropout: float = 0.7,
        edge_dropout: float = 0.4,
        distortion_weight: float = 0.0001,
        input_dropout: float | None = None,
        pretrain_epochs: int = 200,
        freeze_experts: bool = False,
    ) -> None:
        # Two layers come before the gate's walks, and the classifier has two more.
        super().__init__(num_hops=2 + max(_RADII) + 2)
        widths = [in_channels, 2 * hidden_channels, hidden_channels]
        self.experts = nn.ModuleList(_linear_stack(widths, curvature) for curvature in CURVATURES)
        self.topology = _linear_stack(widths, 0)  # It encodes the nodes for the gate.
        self.gate = nn.Linear(len(_RADII) * hidden_channels, len(CURVATURES))
        # `hidden` and `classifier` are the two layers of the classifying GCN.
        self.hidden = EuclideanGCNConv(
            in_channels + len(CURVATURES) * hidden_channels, hidden_channels
        )
        self.classifier = EuclideanGCNConv(hidden_channels, out_channels)
        self.distortion_weight = distortion_weight
        self.dropout, self.edge_dropout = dropout, edge_dropout
        self.input_dropout = dropout if input_dropout is None else input_dropout
        self.epochs, self.freeze_experts = pretrain_epochs, freeze_experts

    def encode(self, batch: Batch) -> Output:
        adjacency = batch.graph.full_adjacency
        output = self._run_experts(batch.x, adjacency)
        return output._replace(logits=self._classify(batch.x, output.embedding, adjacency))

    def _run_experts(self, x: Features, adjacency: Adjacency) -> Output:
        """Return the experts' weighted outputs, side by side, as an embedding with no logits."""
        stacks = [*cast(Sequence[LayerStack], self.experts), self.topology]
        x = drop_features(x, self.input_dropout, self.training)
        projections = project_inputs(x, adjacency, stacks)
        *outputs, topology = (stack(x, adjacency, projections.pop(0)) for stack in stacks)
        experts, log_weights = torch.stack(outputs), self._gate(topology, adjacency)
        embedding = (log_weights.exp()[..., None] * experts).transpose(0, 1).flatten(1)
        names = tuple(f"curvature_{curvature:g}" for curvature in CURVATURES)
        return Output(embedding[:, :0], embedding, Routing(names, experts, log_weights))

    def stages(self) -> Sequence[Stage]:
        """List the model's one stage of pre-training.

        Returns:
            The stage `"links"`. With `freeze_experts`, it then freezes all but the classifier.
        """
        modules = [self.experts, self.topology, self.gate] if self.freeze_experts else []
        frozen = [parameter for module in modules for parameter in module.parameters()]
        rates: dict[str, Any] = {"learning_rate": 0.01, "weight_decay": 5e-4}
        return [Stage("links", self.epochs, self.link_loss, frozen, **rates)]

    def link_loss(self, x: Features, graph: MessageGraph, curvature: Tensor | None) -> Tensor:
        """Return the logistic loss on sampled edges and random pairs, plus their distortion."""
        output = self._run_experts(x, graph.full_adjacency)
        edges = _sample_edges(graph.full_adjacency)
        pairs = PairList(torch.cat([edges, random_integers(len(x), edges)], 1))
        linked, unlinked = self.squared_distances(output, pairs).view(2, -1)
        errors: Tensor = functional.softplus(linked - _RADIUS_SQUARED)
        errors = errors + functional.softplus(_RADIUS_SQUARED - unlinked)
        errors = errors.add((linked - 1).abs(), alpha=_LINK_DISTORTION_WEIGHT)
        return errors.sum() / max(len(linked), 1)

    def no_decay_parameters(self) -> list[nn.Parameter]:
        return [*self.hidden.parameters(), *self.classifier.parameters()]

    def _gate(self, topology: Tensor, adjacency: Adjacency) -> Tensor:
        """Return the experts' log weights, of shape `(experts, nodes)`."""
        # A random walk of r steps stands in for the ego graph of radius r, whose cost is not
        # linear in the edges.
        walks = [topology]
        for _ in range(max(_RADII)):
            walks.append(adjacency.mean @ walks[-1])
        logits: Tensor = self.gate(torch.cat([walks[radius] for radius in _RADII], 1))
        return logits.T.log_softmax(0)

    def _classify(self, x: Features, embedding: Tensor, adjacency: Adjacency) -> Tensor:
        """Run a two-layer GCN, with edge dropout, on the features and the embedding."""
        values = dropout(adjacency.symmetric.values, self.edge_dropout, self.training)
        matrix = adjacency.weighted(values)
        weight, rate = self.hidden.weight, self.input_dropout
        mapped = map_features_and_embedding(x, embedding, weight, rate, self.training)
        hidden = (matrix @ mapped + self.hidden.bias).relu()
        scores = linear(dropout(hidden, self.dropout, self.training), self.classifier.weight)
        return matrix @ scores + self.classifier.bias

    def squared_distances(self, output: Output, pairs: NodePairs) -> Tensor:
        """Average the experts' squared distances, favouring experts that both nodes use."""
        assert output.routing is not None
        experts, weights = output.routing.experts.transpose(0, 1), output.routing.weights
        normed = functional.layer_norm(experts, experts.shape[1:]) / experts.size(2) ** 0.5
        pair_weights = torch.mul(*pairs.ends(weights)).softmax(-1)
        distances = torch.stack(
            [self.squared_distances_on(EUCLIDEAN, v, pairs) for v in normed.unbind(1)], -1
        )
        return (pair_weights * distances).sum(-1)

    def penalty(self, output: Output, graph: MessageGraph) -> Tensor | None:
        """Compute the distortion loss, which asks the ends of each edge to be one unit apart.

        Args:
            output: The result of `run`.
            graph: The graph that `run` was given, from `prepare`.

        Returns:
            A scalar to add to the loss, estimated from a sample of the edges.
        """
        edges = PairList(_sample_edges(graph.full_adjacency))
        distortion = (self.squared_distances(output, edges) - 1).abs()
        return self.distortion_weight * distortion.sum() / max(len(distortion), 1)
