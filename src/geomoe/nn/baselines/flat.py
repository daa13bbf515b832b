"""The Euclidean baselines, whose embedding is their logits.

They equal PyG's models, but keep sparse features sparse and normalise the graph once, which makes
them several times faster.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

from geomoe.nn.adjacency import average
from geomoe.nn.baselines.common import ACTIVATIONS, Activation
from geomoe.nn.batch import Batch
from geomoe.nn.conv import layer_sizes
from geomoe.nn.conv.attention import EuclideanGATConv
from geomoe.nn.conv.base import ManifoldConv
from geomoe.nn.conv.gcn import EuclideanGCNConv
from geomoe.nn.features import affine, drop_features, first_rows, linear
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.models.experts import LayerStack
from geomoe.nn.network import Network, Output
from geomoe.nn.randomness import redirect_draws

_ATTENTION_DROPOUT = 0.2
_GRAPH_WEIGHT = 0.8  # The weight of SGFormer's GCN branch. Its attention gets the rest.


class FlatStack(Network):
    """The base class of GCN and GAT: a stack of graph layers, whose last gives the logits."""

    def __init__(
        self,
        layers: Sequence[ManifoldConv],
        dropout: float,
        input_dropout: float | None,
        activation: Activation,
    ) -> None:
        super().__init__(num_hops=len(layers))
        self.stack = LayerStack(layers, dropout, activation=activation)
        self.input_dropout = dropout if input_dropout is None else input_dropout

    def encode(self, batch: Batch) -> Output:
        x = drop_features(batch.x, self.input_dropout, self.training)
        logits = self.stack.run(x, batch.graph)
        return Output(logits, logits)


class GCN(FlatStack):
    """The graph convolutional network of Kipf and Welling (2017).

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of graph layers.
        dropout: The dropout rate between layers.
        input_dropout: The dropout rate on the features. `None` follows `dropout`.

    Example:
        >>> import torch
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> GCN(8, 3)(x, edge_index).shape
        torch.Size([3, 3])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 16,
        num_layers: int = 2,
        dropout: float = 0.5,
        input_dropout: float | None = None,
    ) -> None:
        widths = [in_channels, *[hidden_channels] * (num_layers - 1), out_channels]
        layers = [EuclideanGCNConv(*size) for size in pairwise(widths)]
        super().__init__(layers, dropout, input_dropout, nn.ReLU())


class GAT(FlatStack):
    """The graph attention network of Velickovic et al. (2018).

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of graph layers.
        dropout: The dropout rate between layers, and on the attention.
        input_dropout: The dropout rate on the features. `None` follows `dropout`.
        heads: The number of heads in each hidden layer, among which `hidden_channels` is split
            evenly. The last layer has one.
        activation: The activation: `"relu"`, `"elu"`, `"selu"` or `"none"`.

    Example:
        >>> import torch
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> GAT(8, 3)(x, edge_index).shape
        torch.Size([3, 3])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 64,
        num_layers: int = 2,
        dropout: float = 0.6,
        input_dropout: float | None = None,
        heads: int = 8,
        activation: str = "elu",
    ) -> None:
        *inner, last = pairwise([in_channels, *[hidden_channels] * (num_layers - 1), out_channels])
        layers = [EuclideanGATConv(*size, dropout, heads, drop_weights=False) for size in inner]
        layers.append(EuclideanGATConv(*last, dropout, drop_weights=False))
        super().__init__(layers, dropout, input_dropout, ACTIVATIONS[activation]())


class SGC(Network):
    """Simple graph convolution (Wu et al. 2019): a linear map of the averaged features.

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        num_layers: How many times the features are averaged over the neighbours.

    Example:
        >>> import torch
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> SGC(8, 3)(x, edge_index).shape
        torch.Size([3, 3])
    """

    def __init__(self, in_channels: int, out_channels: int, *, num_layers: int = 2) -> None:
        super().__init__(num_hops=num_layers)
        self.map = nn.Linear(in_channels, out_channels)

    def encode(self, batch: Batch) -> Output:
        logits = linear(batch.x, self.map.weight)
        for remaining_hops in reversed(range(self.num_hops)):
            logits = batch.graph.propagate(average, logits, remaining_hops)
        logits = logits + self.map.bias
        return Output(logits, logits)


class MLP(Network):
    """A multilayer perceptron. It reads no edges, and refuses `edge_weight`.

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of linear layers.
        dropout: The dropout rate between layers.
        input_dropout: The dropout rate on the features. `None` follows `dropout`.

    Example:
        >>> import torch
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> MLP(8, 3)(x, edge_index).shape
        torch.Size([3, 3])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 16,
        num_layers: int = 2,
        dropout: float = 0.5,
        input_dropout: float | None = None,
    ) -> None:
        # PyG takes longer to import than PyTorch, so only the models that use it do.
        from torch_geometric.nn.models import MLP as PygMLP

        super().__init__(num_hops=0)
        widths = [in_channels, *[hidden_channels] * (num_layers - 1), out_channels]
        self.first = nn.Linear(widths[0], widths[1])
        self.later = PygMLP(widths[1:], dropout=dropout, norm=None) if widths[2:] else None
        self.dropout = dropout
        self.input_dropout = dropout if input_dropout is None else input_dropout

    def encode(self, batch: Batch) -> Output:
        x = drop_features(batch.x, self.input_dropout, self.training)
        out = affine(x, self.first)
        if self.later:
            hidden = dropout(out.relu(), self.dropout, self.training)
            with redirect_draws():  # PyG's dropout takes no generator.
                out = self.later(hidden)
        return Output(out, out)


class SGFormer(Network):
    """One layer of PyG's linear attention over all nodes, beside a GCN (Wu et al. 2023).

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of layers in the GCN.
        dropout: The dropout rate between the GCN's layers.
        input_dropout: The dropout rate on the features. `None` means 0.

    Example:
        >>> import torch
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> SGFormer(8, 3)(x, edge_index).shape
        torch.Size([3, 3])
    """

    has_global_attention = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 64,
        num_layers: int = 4,
        dropout: float = 0.5,
        input_dropout: float | None = None,
    ) -> None:
        # PyG takes longer to import than PyTorch, so only the models that use it do.
        from torch_geometric.nn.models.sgformer import SGModule

        super().__init__(num_hops=num_layers)
        self.attention = SGModule(in_channels, hidden_channels, 1, dropout=_ATTENTION_DROPOUT)
        # The attention module's first map is applied here, where the features can stay sparse.
        self.input, self.attention.fcs[0] = self.attention.fcs[0], nn.Identity()
        # PyG's own graph branch, with batch norm and a skip from the input, overfits few labels.
        sizes = layer_sizes(in_channels, hidden_channels, num_layers)
        self.graph = LayerStack([EuclideanGCNConv(*size) for size in sizes], dropout)  # The GCN.
        self.classifier = nn.Linear(hidden_channels, out_channels)
        self.input_dropout = input_dropout or 0.0

    def encode(self, batch: Batch) -> Output:
        x, graph = drop_features(batch.x, self.input_dropout, self.training), batch.graph
        mapped = affine(x, self.input)
        with redirect_draws():  # PyG's dropout takes no generator.
            attended = self.attention(mapped, mapped.new_zeros(len(x), dtype=torch.long))
        local = self.graph.run(x, graph)
        logits = self.classifier(first_rows(attended, len(local)).lerp(local, _GRAPH_WEIGHT))
        return Output(logits, logits)
