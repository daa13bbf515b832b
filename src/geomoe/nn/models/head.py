"""A classifier that is itself a graph layer, as the last layer of a GCN is."""

from collections.abc import Callable

from torch import Tensor, nn

from geomoe.nn.adjacency import MessageGraph
from geomoe.nn.conv.base import ManifoldConv
from geomoe.nn.kernels.dropout import relu_dropout
from geomoe.nn.models.experts import LayerStack


class GraphHead(nn.Module):
    """ReLU, dropout and one more graph layer, which turn an embedding into logits.

    As in the baselines, a flat layer gives the logits itself. A curved layer keeps the embedding's
    width, and a ReLU and a linear map follow it.

    Args:
        make_layer: Builds the graph layer from its input and output widths.
        in_channels: The width of the embedding.
        out_channels: The number of logits.
        is_flat: Whether the layer is Euclidean.
        dropout: The dropout rate on the embedding.
    """

    def __init__(
        self,
        make_layer: Callable[[int, int], ManifoldConv],
        in_channels: int,
        out_channels: int,
        is_flat: bool,
        dropout: float,
    ) -> None:
        super().__init__()
        self.stack = LayerStack([make_layer(in_channels, out_channels if is_flat else in_channels)])
        self.linear = None if is_flat else nn.Linear(in_channels, out_channels)
        self.dropout = dropout

    def forward(self, embedding: Tensor, graph: MessageGraph) -> Tensor:
        out = self.stack.run(relu_dropout(embedding, self.dropout, self.training), graph)
        logits: Tensor = self.linear(out.relu()) if self.linear else out
        return logits
