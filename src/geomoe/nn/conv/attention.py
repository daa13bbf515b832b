"""Graph attention, flat and hyperbolic. The hyperbolic one is the hyperbolic expert's layer."""

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency
from geomoe.nn.conv.base import TangentConv
from geomoe.nn.kernels.attention import attended
from geomoe.nn.kernels.ball import mobius_bias
from geomoe.nn.manifolds import Euclidean, Manifold, PoincareBall, Stereographic


class AttentionConv(TangentConv):
    """Averages messages under attention. ``heads`` splits the channels into separate groups."""

    def __init__(
        self, in_channels: int, out_channels: int, manifold: Manifold, dropout: float, heads: int
    ) -> None:
        if out_channels % heads:
            raise ValueError(f"{out_channels} channels cannot be split among {heads} heads.")
        super().__init__(in_channels, out_channels, manifold, dropout)
        self.attention_dropout = dropout
        self.attention = nn.Parameter(torch.empty(heads, 2, out_channels // heads))
        AttentionConv.reset_parameters(self)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        heads, _, width = self.attention.shape
        glorot_bound = (6 / (2 * width + heads)) ** 0.5
        nn.init.uniform_(self.attention, -glorot_bound, glorot_bound)

    def attend(self, messages: Tensor, adjacency: Adjacency, bias: Tensor) -> Tensor:
        heads, rate = len(self.attention), self.attention_dropout * self.training
        if heads == 1:
            return attended(adjacency.pattern, messages, self.attention[0], bias, rate)
        each = zip(messages.chunk(heads, 1), self.attention, bias.chunk(heads), strict=True)
        return torch.cat([attended(adjacency.pattern, *head, rate) for head in each], 1)


class EuclideanGATConv(AttentionConv):
    r"""PyG's ``GATConv``, on a prepared graph.

    .. math:: h_i' = \sum_j \alpha_{ij} W h_j + b

    ``dropout`` acts on :math:`\alpha`, and with ``drop_weights`` on :math:`W` too.
    Shapes: ``(nodes, in_channels)`` to ``(nodes, out_channels)``.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        dropout: float = 0.0,
        heads: int = 1,
        drop_weights: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels, Euclidean(), dropout, heads)
        self.dropout = dropout if drop_weights else 0.0

    def propagate(self, mapped: Tensor, adjacency: Adjacency) -> Tensor:
        return self.attend(mapped, adjacency, self.bias)


class HGATConv(AttentionConv):
    r"""Hyperbolic graph attention (Zhang et al. 2021), in the form that Zhu et al. (2020) use.

    .. math::
        t_i &= \log_0((W \otimes h_i) \oplus \exp_0(b)) \\
        \alpha_{ij} &= \mathrm{softmax}_j\, \mathrm{LeakyReLU}(a^\top [t_i; t_j]) \\
        h_i' &= \exp_0(\textstyle\sum_j \alpha_{ij} t_j + b')

    ``heads`` splits the output channels into groups with their own attention. ``dropout`` acts on
    :math:`W` and :math:`\alpha`. Shapes: ``(nodes, in_channels)`` to ``(nodes, out_channels)``.

    Example:
        >>> import torch
        >>> conv = HGATConv(8, 4, heads=2)
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> points = conv(conv.manifold.exp0(torch.randn(3, 8)), edge_index)
        >>> points.shape  # The two heads share the four channels.
        torch.Size([3, 4])
        >>> points.norm(dim=1) < 1  # All lie inside the ball.
        tensor([True, True, True])
    """

    manifold: Stereographic

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        manifold: Stereographic | None = None,
        dropout: float = 0.0,
        heads: int = 1,
    ) -> None:
        super().__init__(in_channels, out_channels, manifold or PoincareBall(), dropout, heads)
        self.out_bias = nn.Parameter(torch.zeros(out_channels))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.zeros_(self.out_bias)

    def propagate(self, mapped: Tensor, adjacency: Adjacency) -> Tensor:
        return self.attend(mobius_bias(self.manifold, mapped, self.bias), adjacency, self.out_bias)
