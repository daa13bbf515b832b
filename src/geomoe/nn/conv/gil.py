"""Geometry interaction learning (Zhu et al. 2020): flat and hyperbolic states that interact."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.conv.attention import EuclideanGATConv, HGATConv, attention_weights
from geomoe.nn.conv.base import ManifoldConv
from geomoe.nn.features import Features
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.manifolds import PoincareBall, Stereographic
from geomoe.nn.manifolds.radial import dot
from geomoe.nn.sparse import gather


class DistanceGATConv(HGATConv):
    """An HGAT layer that scales each score by the softmax of the neighbours' distances."""

    def attend(self, messages: Tensor, adjacency: Adjacency, bias: Tensor) -> Tensor:
        pattern, ball = adjacency.pattern, self.manifold
        points = ball.exp0(messages)
        factor = ball.conformal_factor(points)[:, 0]
        factors = gather(factor, pattern.rows) * gather(factor, pattern.columns)
        scale = adjacency.softmax(
            ball.distance_from_gap(pattern.squared_distances(points), factors)
        )

        def one_head(group: Tensor, vectors: Tensor) -> Tensor:
            attention = attention_weights(group, vectors, adjacency, scale)
            return adjacency.weighted(dropout(attention, self.dropout, self.training)) @ group

        groups = messages.chunk(len(self.attention), 1)
        return torch.cat(list(map(one_head, groups, self.attention)), 1) + bias


class GILConv(ManifoldConv):
    r"""The layer of geometry interaction learning (Zhu et al. 2020).

    A flat state $e$ passes through GAT. A state $h$ in the ball passes through HGAT, with scores
    scaled by distance. The two then correct each other, by learned amounts $p$ and $q$:

    $$\begin{aligned}
    h' &= h \oplus (p\, d(h, \exp_0(e)) \otimes \exp_0(e)) \\
    e' &= e + q\, \|\log_0(h') - e\|^2 \log_0(h')
    \end{aligned}$$

    Calling the layer starts $e$ at $\log_0(h)$ and returns $h'$. `interact` carries both states.

    Args:
        in_channels: The dimension of the input space.
        out_channels: The dimension of the output space.
        manifold: The space of the points. `None` gives a `PoincareBall` of curvature -1.
        dropout: The dropout rate on the weight matrices and on the attention.
        heads: The number of attention heads, among which `out_channels` is split evenly.
        activation: A function to apply to both states before they interact.
        exchange_dropout: The dropout rate on the correction that is added to $e$.

    Example:
        >>> import torch
        >>> conv = GILConv(8, 4, heads=2, activation=torch.relu)
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> points = conv(conv.manifold.exp0(torch.randn(3, 8)), edge_index)
        >>> conv.manifold.log0(points).shape  # Plain vectors again, for a classifier.
        torch.Size([3, 4])
    """

    manifold: Stereographic

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        manifold: Stereographic | None = None,
        dropout: float = 0.0,
        heads: int = 1,
        activation: Callable[[Tensor], Tensor] | None = None,
        exchange_dropout: float = 0.0,
    ) -> None:
        super().__init__(in_channels, out_channels, manifold or PoincareBall())
        self.flat = EuclideanGATConv(in_channels, out_channels, dropout, heads)
        self.curved = DistanceGATConv(in_channels, out_channels, self.manifold, dropout, heads)
        self.exchange = nn.Parameter(torch.zeros(2))  # The p and q of the equations.
        self.activation, self.exchange_dropout = activation, exchange_dropout

    def reset_parameters(self) -> None:
        self.flat.reset_parameters()
        self.curved.reset_parameters()
        nn.init.zeros_(self.exchange)

    def in_tangent_space(self, v: Features, adjacency: Adjacency) -> Tensor:
        return self.interact(v, v, adjacency)[1]

    def interact(
        self, flat: Features, tangent: Features, graph: MessageGraph, remaining_hops: int = 0
    ) -> tuple[Tensor, Tensor]:
        """Return the next flat state, and the next ball state as tangent vectors at the origin."""
        ball, (p, q) = self.manifold, self.exchange
        flat = graph.propagate(self.flat.in_tangent_space, flat, remaining_hops)
        tangent = graph.propagate(self.curved.in_tangent_space, tangent, remaining_hops)
        if self.activation:
            flat, tangent = self.activation(flat), self.activation(tangent)
        point, flat_point = ball.exp0(tangent), ball.exp0(flat)
        step = p * ball.distance(point, flat_point)[:, None]
        tangent = ball.log0(ball.add(point, ball.multiply(step, flat_point)))
        correction = q * dot(tangent - flat, tangent - flat) * tangent
        return flat + dropout(correction, self.exchange_dropout, self.training), tangent
