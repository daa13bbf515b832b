"""Pools the vectors of a graph's nodes into the logits of the whole graph."""

import torch
from torch import Tensor, nn

from geomoe.nn.kernels.dropout import relu_dropout

Membership = tuple[Tensor, int]  # The position of each node's graph, and the number of graphs.


def pool(x: Tensor, membership: Membership, reduce: str) -> Tensor:
    """Return the `sum`, `mean` or `amax` of each graph's rows, or 0 for a graph that has none."""
    graph_of_node, num_graphs = membership
    index = graph_of_node[:, None].expand_as(x)
    return x.new_zeros(num_graphs, x.size(1)).scatter_reduce(
        0, index, x, reduce, include_self=False
    )


class GraphReadout(nn.Module):
    """A small MLP on the mean, the maximum and a damped sum of the nodes' vectors.

    Args:
        channels: The width of the nodes' vectors, and of a graph's embedding.
        out_channels: The number of logits of each graph.
        dropout: The dropout rate after the ReLU.
    """

    def __init__(self, channels: int, out_channels: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.norm = dropout, nn.LayerNorm(channels)
        self.hidden = nn.Linear(3 * channels, channels)
        self.classifier = nn.Linear(channels, out_channels)

    def embed(self, x: Tensor, membership: Membership) -> Tensor:
        """Return a vector for each graph, given one for each node."""
        x, (graph_of_node, num_graphs) = self.norm(x), membership
        sizes = x.new_zeros(num_graphs).index_add(0, graph_of_node, x.new_ones(len(x)))
        sizes = sizes.clamp_min(1)[:, None]
        total = x.new_zeros(num_graphs, x.size(1)).index_add(0, graph_of_node, x)
        pooled = torch.cat([total / sizes, total / sizes.sqrt(), pool(x, membership, "amax")], 1)
        return relu_dropout(self.hidden(pooled), self.dropout, self.training)

    def forward(self, x: Tensor, membership: Membership) -> Tensor:
        """Return the logits of each graph."""
        logits: Tensor = self.classifier(self.embed(x, membership))
        return logits
