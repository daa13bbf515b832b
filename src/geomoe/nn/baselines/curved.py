"""The baselines that embed the nodes in one hyperbolic space."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import average
from geomoe.nn.baselines.common import ACTIVATIONS
from geomoe.nn.batch import Batch
from geomoe.nn.conv import layer_sizes
from geomoe.nn.conv.attention import HGATConv
from geomoe.nn.conv.base import ManifoldConv
from geomoe.nn.conv.lorentz import HyboNetConv, LGCNConv, LResNetConv
from geomoe.nn.conv.stereographic import HGCNConv, HGNNConv, KappaGCNConv
from geomoe.nn.features import affine, drop_features, first_rows
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.manifolds import Lorentz, Manifold, PoincareBall, Stereographic
from geomoe.nn.manifolds.radial import TINY, norm
from geomoe.nn.models.experts import LayerStack
from geomoe.nn.network import Network, Output
from geomoe.nn.pairs import NodePairs


class ManifoldNetwork(Network):
    """A model whose embedding is tangent to one manifold, where it measures links' distances."""

    def __init__(self, manifold: Manifold, num_hops: int) -> None:
        super().__init__(num_hops)
        self.manifold = manifold

    def squared_distances(self, output: Output, pairs: NodePairs) -> Tensor:
        return self.squared_distances_on(self.manifold, output.embedding, pairs)


class TangentClassifier(ManifoldNetwork):
    """The base class of HGCN, HGAT and LGCN: graph layers, then a classifier in tangent space."""

    def __init__(
        self,
        layers: Sequence[ManifoldConv],
        out_channels: int,
        activation: str,
        dropout: float,
        input_dropout: float | None,
    ) -> None:
        super().__init__(layers[-1].manifold, len(layers))
        self.stack = LayerStack(layers, activation=ACTIVATIONS[activation]())
        self.input_dropout = dropout if input_dropout is None else input_dropout
        self.classifier = nn.Linear(layers[-1].out_channels, out_channels)

    def encode(self, batch: Batch) -> Output:
        x = drop_features(batch.x, self.input_dropout, self.training)
        embedding = self.stack.run(x, batch.graph)
        return Output(self.classifier(self.stack.activation(embedding)), embedding)


class HGCN(TangentClassifier):
    """Graph convolutions in the Poincare ball (Chami et al. 2019).

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of graph layers.
        dropout: The dropout rate on the layers' weight matrices.
        hyperbolic_curvature: The curvature of the space, which is negative.
        learn_curvature: Whether the magnitude of the curvature is learned.
        input_dropout: The dropout rate on the features. `None` follows `dropout`.
        activation: The activation: `"relu"`, `"elu"`, `"selu"` or `"none"`.

    Example:
        >>> import torch
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> HGCN(8, 3)(x, edge_index).shape
        torch.Size([3, 3])
    """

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
        input_dropout: float | None = 0.0,
        activation: str = "relu",
    ) -> None:
        layers = [
            HGCNConv(*size, PoincareBall(hyperbolic_curvature, learn_curvature), dropout)
            for size in layer_sizes(in_channels, hidden_channels, num_layers)
        ]
        super().__init__(layers, out_channels, activation, dropout, input_dropout)


class HGAT(TangentClassifier):
    """Graph attention in the Poincare ball (Zhang, Wang, Shi, Jiang and Ye 2021).

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of graph layers.
        dropout: The dropout rate on the layers' weight matrices and attention.
        hyperbolic_curvature: The curvature of the space, which is negative.
        learn_curvature: Whether the magnitude of the curvature is learned.
        input_dropout: The dropout rate on the features. `None` follows `dropout`.
        activation: The activation: `"relu"`, `"elu"`, `"selu"` or `"none"`.
        heads: The number of attention heads, among which `hidden_channels` is split evenly.

    Example:
        >>> import torch
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> HGAT(8, 3)(x, edge_index).shape
        torch.Size([3, 3])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 16,
        num_layers: int = 2,
        dropout: float = 0.6,
        hyperbolic_curvature: float = -1.0,
        learn_curvature: bool = False,
        input_dropout: float | None = 0.0,
        activation: str = "elu",
        heads: int = 8,
    ) -> None:
        layers = [
            HGATConv(*size, PoincareBall(hyperbolic_curvature, learn_curvature), dropout, heads)
            for size in layer_sizes(in_channels, hidden_channels, num_layers)
        ]
        super().__init__(layers, out_channels, activation, dropout, input_dropout)


class LGCN(TangentClassifier):
    """Centroids of neighbours on the hyperboloid (Zhang, Wang, Shi, Liu and Song 2021).

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of graph layers.
        dropout: The dropout rate on the layers' weight matrices.
        hyperbolic_curvature: The curvature of the space, which is negative.
        learn_curvature: Whether the magnitude of the curvature is learned.
        input_dropout: The dropout rate on the features. `None` follows `dropout`.
        activation: The activation: `"relu"`, `"elu"`, `"selu"` or `"none"`.

    Example:
        >>> import torch
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> LGCN(8, 3)(x, edge_index).shape
        torch.Size([3, 3])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 63,
        num_layers: int = 1,
        dropout: float = 0.5,
        hyperbolic_curvature: float = -1.0,
        learn_curvature: bool = False,
        input_dropout: float | None = 0.0,
        activation: str = "elu",
    ) -> None:
        layers = [
            LGCNConv(*size, Lorentz(hyperbolic_curvature, learn_curvature), dropout)
            for size in layer_sizes(in_channels, hidden_channels, num_layers)
        ]
        super().__init__(layers, out_channels, activation, dropout, input_dropout)


class HGNN(ManifoldNetwork):
    """One layer in the ball, repeated, and then distances to learned centroids (Liu et al. 2019).

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of the layer, and the number of centroids.
        num_layers: How many times the layer is applied.
        dropout: The dropout rate after each application.
        activation: The activation: `"relu"`, `"elu"`, `"selu"` or `"none"`.
        centroid_head: Whether the classifier reads the distances to the centroids. If not, it
            reads the tangent vector, which works far better at a small width.

    Example:
        >>> import torch
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> HGNN(8, 3)(x, edge_index).shape
        torch.Size([3, 3])
    """

    manifold: PoincareBall

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 600,
        num_layers: int = 2,
        dropout: float = 0.5,
        activation: str = "selu",
        centroid_head: bool = True,
    ) -> None:
        super().__init__(PoincareBall(), num_layers)
        self.input = nn.Linear(in_channels, hidden_channels)
        self.conv = HGNNConv(hidden_channels, hidden_channels, self.manifold)
        self.classifier = nn.Linear(hidden_channels, out_channels)
        centroids = nn.init.xavier_uniform_(torch.empty(hidden_channels, hidden_channels))
        self.centroids = nn.Parameter(centroids) if centroid_head else None
        self.dropout, self.activation = dropout, ACTIVATIONS[activation]()

    def encode(self, batch: Batch) -> Output:
        ball, graph = self.manifold, batch.graph
        tangent = self.activation(affine(batch.x, self.input))
        for remaining_hops in reversed(range(self.num_hops)):
            mean = graph.propagate(self.conv.in_tangent_space, tangent, remaining_hops)
            active = self.activation(ball.exp0(dropout(mean, self.dropout, self.training)))
            points = ball.project(active)
            tangent = ball.log0(points)
        if self.centroids is None:
            return Output(self.classifier(tangent), tangent)
        distances = ball.distance_matrix(points, ball.exp0(self.centroids))
        return Output(self.classifier(distances), tangent)


class KappaGCN(ManifoldNetwork):
    """Gyro-midpoint layers and a hyperplane for each class (Bachmann et al. 2020).

    The class scores are averaged over one more hop.

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of graph layers.
        dropout: The dropout rate on the features, and after each layer.
        hyperbolic_curvature: The curvature of the space, which is negative.
        learn_curvature: Whether the magnitude of the curvature is learned.

    Example:
        >>> import torch
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> KappaGCN(8, 3)(x, edge_index).shape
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
        dropout: float = 0.5,
        hyperbolic_curvature: float = -1.0,
        learn_curvature: bool = True,
    ) -> None:
        super().__init__(PoincareBall(hyperbolic_curvature, learn_curvature), num_layers + 1)
        sizes, self.dropout = layer_sizes(in_channels, hidden_channels, num_layers), dropout
        self.stack = LayerStack([KappaGCNConv(*size, self.manifold) for size in sizes], dropout)
        # Each class has a hyperplane, given by a tangent vector to a point on it and by a normal.
        self.offsets = nn.Parameter(torch.zeros(out_channels, hidden_channels))
        self.normals = nn.Parameter(nn.init.xavier_uniform_(torch.empty_like(self.offsets)))

    def encode(self, batch: Batch) -> Output:
        space, graph = self.manifold, batch.graph
        x = drop_features(batch.x, self.dropout, self.training)
        embedding = self.stack.run(x, graph, remaining_hops=1)
        points = space.exp0(dropout(embedding.relu(), self.dropout, self.training))
        plane_points = space.exp0(self.offsets)
        normal_lengths = space.conformal_factor(plane_points) * norm(self.normals).clamp_min(TINY)
        distances = space.plane_distance(points[:, None], plane_points, self.normals)
        logits = graph.propagate(average, normal_lengths.T * distances, 0)
        return Output(logits, first_rows(embedding, len(logits)))


class PrototypeClassifier(ManifoldNetwork):
    """The base class of HyboNet and LResNet, which score each class by distance to a prototype."""

    manifold: Lorentz

    def __init__(self, layers: Sequence[HyboNetConv], out_channels: int, margin: float) -> None:
        super().__init__(layers[-1].manifold, len(layers))
        # The `first` layer takes tangent vectors, which may be sparse. The `later` take points.
        self.first, self.later, self.margin = layers[0], nn.ModuleList(layers[1:]), margin
        width = layers[-1].out_channels
        self.prototypes = nn.Parameter(torch.randn(out_channels, width) / (width + 1) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def encode(self, batch: Batch) -> Output:
        x, graph, space = batch.x, batch.graph, self.manifold
        points = space.exp0(graph.propagate(self.first.in_tangent_space, x, len(self.later)))
        for depth, layer in enumerate(self.later, 1):
            points = graph.propagate(layer, points, len(self.later) - depth)
        # A class scores minus the squared Lorentzian distance to its prototype.
        inner = space.flip_time(points) @ space.exp0(self.prototypes).T
        return Output(2 * (inner - 1 / space.curvature) + self.bias, space.log0(points))

    def no_decay_parameters(self) -> list[nn.Parameter]:
        return [p for name, p in self.named_parameters() if not name.endswith("weight")]

    def classification_loss(
        self, logits: Tensor, labels: Tensor, class_weights: Tensor | None = None
    ) -> Tensor:
        """Return the multi-class hinge loss that the authors train with."""
        shortfalls = (self.margin - logits.gather(1, labels[:, None]) + logits).relu()
        if class_weights is None:
            return shortfalls.mean()
        return shortfalls.mean(1) @ class_weights[labels] / class_weights[labels].sum()


class HyboNet(PrototypeClassifier):
    """A network whose layers never leave the hyperboloid (Chen et al. 2022).

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of graph layers.
        dropout: The dropout rate on each layer's input.
        hyperbolic_curvature: The curvature of the space, which is negative.
        learn_curvature: Whether the magnitude of the curvature is learned.
        activation: The activation: `"relu"`, `"elu"`, `"selu"` or `"none"`.
        margin: The margin of the hinge loss by which the true class should lead.

    Example:
        >>> import torch
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> HyboNet(8, 3)(x, edge_index).shape
        torch.Size([3, 3])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 15,
        num_layers: int = 2,
        dropout: float = 0.9,
        hyperbolic_curvature: float = -1.0,
        learn_curvature: bool = False,
        activation: str = "none",
        margin: float = 1.0,
    ) -> None:
        space = Lorentz(hyperbolic_curvature, learn_curvature)
        first, *rest = layer_sizes(in_channels, hidden_channels, num_layers)
        # The first layer is built last. Another order would change the weights that a seed gives.
        layers = [HyboNetConv(*size, space, dropout, ACTIVATIONS[activation]()) for size in rest]
        layers.insert(0, HyboNetConv(*first, space, dropout))
        super().__init__(layers, out_channels, margin)


class LResNet(PrototypeClassifier):
    """HyboNet with residual connections on the hyperboloid (He et al. 2025).

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of graph layers.
        dropout: The dropout rate on each layer's input.
        hyperbolic_curvature: The curvature of the space, which is negative.
        learn_curvature: Whether the magnitude of the curvature is learned.
        activation: The activation: `"relu"`, `"elu"`, `"selu"` or `"none"`.
        margin: The margin of the hinge loss by which the true class should lead.

    Example:
        >>> import torch
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> LResNet(8, 3)(x, edge_index).shape
        torch.Size([3, 3])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 15,
        num_layers: int = 5,
        dropout: float = 0.9,
        hyperbolic_curvature: float = -0.8,
        learn_curvature: bool = False,
        activation: str = "none",
        margin: float = 1.0,
    ) -> None:
        space = Lorentz(hyperbolic_curvature, learn_curvature)
        # With no activation at all, the first layer keeps sparse features sparse.
        function = None if activation == "none" else ACTIVATIONS[activation]()
        first, *rest = layer_sizes(in_channels, hidden_channels, num_layers)
        layers = [LResNetConv(*size, space, dropout, function) for size in rest]
        layers.insert(0, LResNetConv(*first, space, dropout, function))
        super().__init__(layers, out_channels, margin)
