"""Geometry interaction learning: a flat and a hyperbolic state that correct each other."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.conv.attention import EuclideanGATConv, HGATConv
from geomoe.nn.conv.base import ManifoldConv
from geomoe.nn.features import Features
from geomoe.nn.kernels.attention import SLOPE
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.manifolds import PoincareBall, Stereographic
from geomoe.nn.manifolds.radial import dot
from geomoe.nn.sparse import gather


class DistanceGATConv(HGATConv):
    """HGAT with each score scaled by the softmax, over neighbours, of their distance."""

    def attend(self, messages: Tensor, adjacency: Adjacency, bias: Tensor) -> Tensor:
        pattern, ball = adjacency.pattern, self.manifold
        points = ball.exp0(messages)
        factor = ball.conformal_factor(points)[:, 0]
        factors = gather(factor, pattern.rows) * gather(factor, pattern.columns)
        remoteness = pattern.softmax(ball.distance_from_gap(pattern.squared_gaps(points), factors))

        def head(group: Tensor, vectors: Tensor) -> Tensor:
            own, other = vectors @ group.T
            scores = gather(own, pattern.rows) + gather(other, pattern.columns)
            scaled = nn.functional.leaky_relu(remoteness * scores, SLOPE)
            return adjacency.weighted(self.dropped(pattern.softmax(scaled))) @ group

        groups = messages.chunk(len(self.attention), 1)
        return torch.cat(list(map(head, groups, self.attention)), 1) + bias


class GILConv(ManifoldConv):
    r"""The layer of Zhu et al. (2020).

    A flat state :math:`e` passes through GAT, and a ball state :math:`h` through HGAT with scores
    scaled by distance. After ``activation``, if one is given, they interact:

    .. math::
        h' &= h \oplus (p\, d(h, \exp_0(e)) \otimes \exp_0(e)) \\
        e' &= e + q\, \|\log_0(h') - e\|^2 \log_0(h')

    ``dropout`` and ``heads`` are as in :class:`HGATConv`, and ``exchange_dropout`` acts on what is
    added to :math:`e`.

    Calling the layer starts :math:`e` at :math:`\log_0(h)` and returns :math:`h'`; :meth:`interact`
    carries both states. Shapes: ``(nodes, in_channels)`` to ``(nodes, out_channels)``.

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
        self.exchange = nn.Parameter(torch.zeros(2))
        self.activation, self.exchange_dropout = activation, exchange_dropout

    def reset_parameters(self) -> None:
        self.flat.reset_parameters()
        self.curved.reset_parameters()
        nn.init.zeros_(self.exchange)

    def in_tangent_space(self, v: Features, adjacency: Adjacency) -> Tensor:
        return self.interact(v, v, adjacency)[1]

    def interact(
        self, flat: Features, tangent: Features, graph: MessageGraph, later: int = 0
    ) -> tuple[Tensor, Tensor]:
        """Both states' next values, with the ball state as a tangent vector at the origin."""
        ball, (to_ball, to_flat) = self.manifold, self.exchange
        flat = graph.propagate(self.flat.in_tangent_space, flat, later)
        tangent = graph.propagate(self.curved.in_tangent_space, tangent, later)
        if self.activation:
            flat, tangent = self.activation(flat), self.activation(tangent)
        point, flat_point = ball.exp0(tangent), ball.exp0(flat)
        pull = to_ball * ball.distance(point, flat_point)[:, None]
        tangent = ball.log0(ball.add(point, ball.multiply(pull, flat_point)))
        correction = to_flat * dot(tangent - flat, tangent - flat) * tangent
        return flat + dropout(correction, self.exchange_dropout, self.training), tangent
