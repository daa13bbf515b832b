"""GraphMoRE (Guo et al. 2025): five Riemannian experts, a topology gate and a distortion loss."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.batch import Batch
from geomoe.nn.conv.base import ManifoldConv
from geomoe.nn.conv.gcn import EuclideanGCNConv
from geomoe.nn.conv.stereographic import HGCNConv
from geomoe.nn.features import Features, drop_features, linear
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.manifolds import Stereographic
from geomoe.nn.models.experts import Expert, shared_products
from geomoe.nn.network import FLAT, Network, Output, Routing, Stage
from geomoe.nn.pairs import Listed, Pairs
from geomoe.nn.randomness import random_integers

CURVATURES = (-3.0, -1.0, 0.0, 1.0, 3.0)
_RADII = (2, 3)
_RADIUS_SQUARED, _LINK_DISTORTION = 2.0, 0.1


def _linear_stack(widths: list[int], curvature: float) -> Expert:
    manifold = Stereographic(curvature, learnable=True) if curvature else None
    layers: list[ManifoldConv] = [
        HGCNConv(*size, manifold, normalisation="symmetric")
        if manifold
        else EuclideanGCNConv(*size)
        for size in pairwise(widths)
    ]
    return Expert(layers, activation=nn.Identity())


def _some_edges(adjacency: Adjacency) -> Tensor:
    """At most one for each node, drawn anew."""
    edges, nodes = adjacency.edge_index, adjacency.pattern.height
    if edges.size(1) <= nodes:
        return edges
    return edges[:, random_integers(edges.size(1), edges.new_empty(nodes, dtype=torch.long))]


class GraphMoRE(Network):
    """The experts and the gate first learn links. Then they learn the task, under a GCN.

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
    ) -> None:
        super().__init__(num_hops=2 + max(_RADII) + 2)
        widths = [in_channels, 2 * hidden_channels, hidden_channels]
        self.experts = nn.ModuleList(_linear_stack(widths, curvature) for curvature in CURVATURES)
        self.topology = _linear_stack(widths, 0)
        self.gate = nn.Linear(len(_RADII) * hidden_channels, len(CURVATURES))
        self.hidden = EuclideanGCNConv(
            in_channels + len(CURVATURES) * hidden_channels, hidden_channels
        )
        self.classifier = EuclideanGCNConv(hidden_channels, out_channels)
        self.in_channels, self.distortion_weight = in_channels, distortion_weight
        self.dropout, self.edge_dropout = dropout, edge_dropout
        self.input_dropout = dropout if input_dropout is None else input_dropout
        self.epochs = pretrain_epochs

    def encode(self, batch: Batch) -> Output:
        x, graph = batch.x, batch.graph
        routed = self.route(x, graph.whole)
        return routed._replace(logits=self._classify(x, routed.embedding, graph.whole))

    def route(self, x: Features, adjacency: Adjacency) -> Output:
        """The experts and the gate, without logits."""
        stacks = [stack for stack in (*self.experts, self.topology) if isinstance(stack, Expert)]
        thinned = drop_features(x, self.input_dropout, self.training)
        pairs = zip(stacks, shared_products(thinned, adjacency, stacks), strict=True)
        *results, local = (stack(thinned, adjacency, products) for stack, products in pairs)
        experts, log_weights = torch.stack(results), self._gate(local, adjacency)
        embedding = (log_weights.exp()[..., None] * experts).transpose(0, 1).flatten(1)
        names = tuple(f"curvature_{curvature:g}" for curvature in CURVATURES)
        return Output(embedding[:, :0], embedding, Routing(names, experts, log_weights))

    def stages(self) -> Sequence[Stage]:
        return [Stage("links", self.epochs, self.link_loss, (), 0.01, 5e-4)]

    def link_loss(self, x: Features, graph: MessageGraph, curvature: Tensor | None) -> Tensor:
        output, edges = self.route(x, graph.whole), _some_edges(graph.whole)
        pairs = Listed(torch.cat([edges, random_integers(len(x), edges)], 1))
        linked, unlinked = self.squared_distances(output, pairs).view(2, -1)
        errors: Tensor = functional.softplus(linked - _RADIUS_SQUARED)
        errors = errors + functional.softplus(_RADIUS_SQUARED - unlinked)
        return errors.add((linked - 1).abs(), alpha=_LINK_DISTORTION).sum() / max(len(linked), 1)

    def spared_from_decay(self) -> list[nn.Parameter]:
        return [*self.hidden.parameters(), *self.classifier.parameters()]

    def _gate(self, local: Tensor, adjacency: Adjacency) -> Tensor:
        # A random walk of r steps stands in for the ego graph of radius r, which is not linear.
        walks = [local]
        for _ in range(max(_RADII)):
            walks.append(adjacency.mean @ walks[-1])
        logits: Tensor = self.gate(torch.cat([walks[radius] for radius in _RADII], 1))
        return logits.T.log_softmax(0)

    def _classify(self, x: Features, embedding: Tensor, adjacency: Adjacency) -> Tensor:
        kept = dropout(adjacency.symmetric.values, self.edge_dropout, self.training)
        thinned = adjacency.weighted(kept)
        weights = self.hidden.weight.split([self.in_channels, embedding.size(1)], 1)
        parts = (drop_features(part, self.input_dropout, self.training) for part in (x, embedding))
        of_features, of_experts = map(linear, parts, weights)
        hidden = (thinned @ (of_features + of_experts) + self.hidden.bias).relu()
        scores = linear(dropout(hidden, self.dropout, self.training), self.classifier.weight)
        return thinned @ scores + self.classifier.bias

    def squared_distances(self, output: Output, pairs: Pairs) -> Tensor:
        assert output.routing is not None
        experts, weights = output.routing.experts.transpose(0, 1), output.routing.weights
        normed = nn.functional.layer_norm(experts, experts.shape[1:]) / experts.size(2) ** 0.5
        shares = torch.mul(*pairs.ends(weights)).softmax(-1)
        gaps = torch.stack(
            [self.squared_distances_on(FLAT, v, pairs) for v in normed.unbind(1)], -1
        )
        return (shares * gaps).sum(-1)

    def penalty(self, output: Output, graph: MessageGraph) -> Tensor | None:
        """Distortion: an edge's ends should be one unit apart."""
        distortion = (self.squared_distances(output, Listed(_some_edges(graph.whole))) - 1).abs()
        return self.distortion_weight * distortion.sum() / max(len(distortion), 1)
