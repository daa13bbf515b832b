"""GIL (Zhu et al. 2020): flat and hyperbolic states that interact, each with a classifier."""

import torch
from torch import nn

from geomoe.nn.baselines.common import ACTIVATIONS
from geomoe.nn.baselines.curved import ManifoldNetwork
from geomoe.nn.batch import Batch
from geomoe.nn.conv import layer_sizes
from geomoe.nn.conv.attention import EuclideanGATConv
from geomoe.nn.conv.gil import DistanceGATConv, GILConv
from geomoe.nn.features import drop_features
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.manifolds import PoincareBall, Stereographic
from geomoe.nn.manifolds.radial import TINY
from geomoe.nn.network import Output


class GIL(ManifoldNetwork):
    """Graph attention in flat space and in a ball, whose states interact (Zhu et al. 2020).

    Each state has a classifier, and learned weights mix the two for each node.

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of `GILConv` layers. The classifiers take one more hop.
        dropout: The dropout rate on the flat features, the weight matrices and the attention.
        hyperbolic_curvature: The curvature of the space, which is negative.
        learn_curvature: Whether the magnitude of the curvature is learned.
        activation: The activation: `"relu"`, `"elu"`, `"selu"` or `"none"`.
        heads: The number of attention heads, among which `hidden_channels` is split evenly.
        exchange_dropout: The dropout rate on the ball's correction to the flat state, and on the
            weight of the ball's classifier.

    Example:
        >>> import torch
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> GIL(8, 3)(x, edge_index).shape
        torch.Size([3, 3])
    """

    manifold: Stereographic

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 16,
        num_layers: int = 1,
        dropout: float = 0.6,
        hyperbolic_curvature: float = -1.0,
        learn_curvature: bool = False,
        activation: str = "elu",
        heads: int = 8,
        exchange_dropout: float = 0.9,
    ) -> None:
        super().__init__(PoincareBall(hyperbolic_curvature, learn_curvature), num_layers + 1)
        width, function = hidden_channels, ACTIVATIONS[activation]()
        self.layers = nn.ModuleList(
            GILConv(*size, self.manifold, dropout, heads, function, exchange_dropout)
            for size in layer_sizes(in_channels, width, num_layers)
        )
        self.dropout, self.exchange_dropout, self.activation = dropout, exchange_dropout, function
        self.flat_head = EuclideanGATConv(width, out_channels, dropout)
        self.curved_head = DistanceGATConv(width, width, self.manifold, dropout)
        # The ball's classifier has a hyperplane for each class: a point (`offsets`), a normal, and
        # the log of a factor on its distances (`log_sizes`).
        self.offsets = nn.Parameter(torch.zeros(out_channels, width))
        self.normals = nn.Parameter(torch.randn(out_channels, width))
        self.log_sizes = nn.Parameter(torch.zeros(out_channels))
        # These give the logit of the weight that each classifier gets at a node.
        self.flat_trust = nn.Linear(out_channels, 1, bias=False)
        self.curved_trust = nn.Linear(width, 1, bias=False)

    def encode(self, batch: Batch) -> Output:
        ball, graph = self.manifold, batch.graph
        flat, tangent = drop_features(batch.x, self.dropout, self.training), batch.x
        for depth, layer in enumerate(self.layers, 1):
            assert isinstance(layer, GILConv)
            flat, tangent = layer.interact(flat, tangent, graph, self.num_hops - depth)
        flat_scores = graph.propagate(self.flat_head.in_tangent_space, flat, 0)
        embedding = graph.propagate(self.curved_head.in_tangent_space, tangent, 0)
        active = self.activation(embedding)
        plane_distances = ball.plane_distance(
            ball.exp0(active)[:, None], ball.exp0(self.offsets), self.normals
        )
        flat_weight = self.flat_trust(flat_scores).sigmoid()
        curved_weight = self.curved_trust(active).sigmoid()
        curved_weight = dropout(curved_weight, self.exchange_dropout, self.training)
        mixed = flat_weight * flat_scores + curved_weight * self.log_sizes.exp() * plane_distances
        return Output(mixed / (flat_weight + curved_weight + TINY**0.5), embedding)
