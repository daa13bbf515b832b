"""Models that live on one curved manifold."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from geomoe.nn.conv.base import ManifoldConv
from geomoe.nn.conv.lorentz import HyboNetConv
from geomoe.nn.conv.stereographic import HGNNConv, KappaGCNConv
from geomoe.nn.expert import Expert
from geomoe.nn.features import Features, drop_features, leading, linear
from geomoe.nn.fused.dropout import dropout
from geomoe.nn.hops import Hops, average
from geomoe.nn.manifolds import Lorentz, Manifold, PoincareBall, Stereographic
from geomoe.nn.manifolds.radial import TINY, norm
from geomoe.nn.network import Network, Output
from geomoe.nn.pairs import Pairs

Activation = Callable[[Tensor], Tensor]


class Curved(Network):
    """Embeds nodes as tangent vectors at the origin, and measures distance on the manifold."""

    def __init__(self, manifold: Manifold, reach: int) -> None:
        super().__init__(reach)
        self.manifold = manifold

    def squared_distances(self, output: Output, pairs: Pairs) -> Tensor:
        return self.squared_distances_on(self.manifold, output.embedding, pairs)


class TangentClassifier(Curved):
    """HGCN, HGAT and LGCN: a stack of layers, then a linear map in the tangent space."""

    def __init__(
        self,
        layers: Sequence[ManifoldConv],
        out_channels: int,
        activation: Activation,
        input_dropout: float,
    ) -> None:
        super().__init__(layers[-1].manifold, len(layers))
        self.stack, self.input_dropout = Expert(layers, activation=activation), input_dropout
        self.classifier = nn.Linear(layers[-1].out_channels, out_channels)

    def encode(self, x: Features, hops: Hops, curvature: Tensor | None) -> Output:
        x = drop_features(x, self.input_dropout, self.training)
        embedding = self.stack.alone(x, hops)
        return Output(self.classifier(self.stack.activation(embedding)), embedding)


class HGNN(Curved):
    """One layer applied repeatedly, and a classifier on distances to learned centroids."""

    manifold: PoincareBall

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        layers: int,
        dropout: float,
        activation: Activation,
    ) -> None:
        super().__init__(PoincareBall(), layers)
        self.input = nn.Linear(in_channels, hidden_channels)
        self.conv = HGNNConv(hidden_channels, hidden_channels, self.manifold)
        self.centroids = nn.Parameter(torch.empty(hidden_channels, hidden_channels))
        self.classifier = nn.Linear(hidden_channels, out_channels)
        nn.init.xavier_uniform_(self.centroids)
        self.dropout, self.activation = dropout, activation

    def encode(self, x: Features, hops: Hops, curvature: Tensor | None) -> Output:
        ball = self.manifold
        tangent = self.activation(linear(x, self.input.weight) + self.input.bias)
        for later in reversed(range(self.reach)):
            mean = hops.take(self.conv.in_tangent_space, tangent, later)
            active = self.activation(ball.exp0(dropout(mean, self.dropout, self.training)))
            points = ball.project(active)
            tangent = ball.log0(points)
        distances = ball.distance_matrix(points, ball.exp0(self.centroids))
        return Output(self.classifier(distances), tangent)


class KappaGCN(Curved):
    """Gyro-midpoint layers, and class hyperplanes whose scores are propagated once more."""

    manifold: Stereographic

    def __init__(self, layers: Sequence[KappaGCNConv], out_channels: int, dropout: float) -> None:
        super().__init__(layers[-1].manifold, len(layers) + 1)
        self.dropout = dropout
        self.stack = Expert(layers, dropout)
        self.offsets = nn.Parameter(torch.zeros(out_channels, layers[-1].out_channels))
        self.normals = nn.Parameter(nn.init.xavier_uniform_(torch.empty_like(self.offsets)))

    def encode(self, x: Features, hops: Hops, curvature: Tensor | None) -> Output:
        x, space = drop_features(x, self.dropout, self.training), self.manifold
        embedding = self.stack.alone(x, hops, later=1)
        points = space.exp0(dropout(embedding.relu(), self.dropout, self.training))
        through = space.exp0(self.offsets)
        sizes = (space.conformal_factor(through) * norm(self.normals).clamp_min(TINY)).T
        scores = sizes * space.plane_distance(points[:, None], through, self.normals)
        logits = hops.take(average, scores, 0)
        return Output(logits, leading(embedding, len(logits)))


class PrototypeClassifier(Curved):
    """HyboNet and LResNet: a class scores by Lorentzian distance to its prototype."""

    manifold: Lorentz

    def __init__(self, layers: Sequence[HyboNetConv], out_channels: int, margin: float) -> None:
        super().__init__(layers[-1].manifold, len(layers))
        self.first, self.later, self.margin = layers[0], nn.ModuleList(layers[1:]), margin
        width = layers[-1].out_channels
        self.prototypes = nn.Parameter(torch.randn(out_channels, width) / (width + 1) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def encode(self, x: Features, hops: Hops, curvature: Tensor | None) -> Output:
        space = self.manifold
        points = space.exp0(hops.take(self.first.in_tangent_space, x, len(self.later)))
        for depth, layer in enumerate(self.later, 1):
            points = hops.take(layer, points, len(self.later) - depth)
        inner = space.flip_time(points) @ space.exp0(self.prototypes).T
        return Output(2 * (inner - 1 / space.curvature) + self.bias, space.log0(points))

    def spared_from_decay(self) -> list[nn.Parameter]:
        return [p for name, p in self.named_parameters() if not name.endswith("weight")]

    def classification_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return (self.margin - logits.gather(1, labels[:, None]) + logits).relu().mean()
