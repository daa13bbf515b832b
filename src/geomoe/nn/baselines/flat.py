"""The Euclidean baselines. Their logits are their embedding.

They equal PyG's models, but keep sparse features sparse and normalise the graph once, which makes
them several times faster.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch_geometric.nn.models import MLP
from torch_geometric.nn.models.sgformer import SGModule

from geomoe.nn.adjacency import Adjacency
from geomoe.nn.conv.base import ManifoldConv
from geomoe.nn.conv.gcn import EuclideanGCNConv
from geomoe.nn.expert import Expert, shared_products
from geomoe.nn.features import Features, drop_features, linear
from geomoe.nn.fused.dropout import dropout
from geomoe.nn.network import Network, Output

_ATTENTION_DROPOUT = 0.2
_GRAPH_SHARE = 0.8


class FlatStack(Network):
    """GCN and GAT: the last layer gives the logits."""

    def __init__(
        self,
        layers: Sequence[ManifoldConv],
        dropout: float,
        input_dropout: float,
        activation: Callable[[Tensor], Tensor],
    ) -> None:
        super().__init__()
        self.stack = Expert(layers, dropout, activation=activation)
        self.input_dropout = input_dropout

    def encode(self, x: Features, adjacency: Adjacency, curvature: Tensor | None) -> Output:
        x = drop_features(x, self.input_dropout, self.training)
        logits = self.stack(x, adjacency, *shared_products(x, [self.stack]))
        return Output(logits, logits)


class SGC(Network):
    """A linear map of the features, averaged ``hops`` times."""

    def __init__(self, in_channels: int, out_channels: int, hops: int) -> None:
        super().__init__()
        self.map, self.hops = nn.Linear(in_channels, out_channels), hops

    def encode(self, x: Features, adjacency: Adjacency, curvature: Tensor | None) -> Output:
        logits = linear(x, self.map.weight)
        for _ in range(self.hops):
            logits = adjacency.symmetric @ logits
        logits = logits + self.map.bias
        return Output(logits, logits)


class Perceptron(Network):
    """An MLP, which reads no edges. ``widths`` run from the features to the logits."""

    def __init__(self, widths: list[int], dropout: float, input_dropout: float) -> None:
        super().__init__()
        self.first = nn.Linear(widths[0], widths[1])
        self.later = MLP(widths[1:], dropout=dropout, norm=None) if widths[2:] else None
        self.dropout, self.input_dropout = dropout, input_dropout

    def encode(self, x: Features, adjacency: Adjacency, curvature: Tensor | None) -> Output:
        x = drop_features(x, self.input_dropout, self.training)
        out = linear(x, self.first.weight) + self.first.bias
        if self.later:
            out = self.later(dropout(out.relu(), self.dropout, self.training))
        return Output(out, out)


class GraphTransformer(Network):
    """SGFormer: PyG's attention over all nodes, beside a GCN."""

    def __init__(
        self, in_channels: int, hidden_channels: int, out_channels: int, layers: int, dropout: float
    ) -> None:
        super().__init__()
        self.attention = SGModule(in_channels, hidden_channels, 1, dropout=_ATTENTION_DROPOUT)
        # Its first map is applied here, where the features can stay sparse.
        self.input, self.attention.fcs[0] = self.attention.fcs[0], nn.Identity()
        # PyG's own graph branch, with batch norm and a skip from the input, overfits few labels.
        widths = pairwise([in_channels] + [hidden_channels] * layers)
        self.graph = Expert([EuclideanGCNConv(*size) for size in widths], dropout)
        self.classifier = nn.Linear(hidden_channels, out_channels)

    def encode(self, x: Features, adjacency: Adjacency, curvature: Tensor | None) -> Output:
        one_graph = adjacency.edge_index.new_zeros(len(x))
        attended = self.attention(linear(x, self.input.weight) + self.input.bias, one_graph)
        local = self.graph(x, adjacency, *shared_products(x, [self.graph]))
        logits = self.classifier(attended.lerp(local, _GRAPH_SHARE))
        return Output(logits, logits)
