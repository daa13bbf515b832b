"""Graph attention in flat space, and in the Poincare ball as GeoMoE's hyperbolic expert."""

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency
from geomoe.nn.conv.base import TangentConv
from geomoe.nn.kernels.attention import NEGATIVE_SLOPE, attention_mean
from geomoe.nn.kernels.ball import mobius_bias
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.manifolds import Euclidean, Manifold, PoincareBall, Stereographic
from geomoe.nn.sparse import gather


def attention_weights(
    messages: Tensor, vectors: Tensor, adjacency: Adjacency, scale: Tensor | None = None
) -> Tensor:
    r"""Return one head's attention for each entry $(i, j)$ of the adjacency.

    That is the softmax over $j$ of $\mathrm{LeakyReLU}(s_{ij} (a^T t_i + b^T t_j))$. `messages`
    holds the rows $t$, `vectors` the two rows $a$ and $b$, and `scale` the optional factors $s$.
    """
    pattern = adjacency.pattern
    as_receiver, as_sender = vectors @ messages.T
    scores = gather(as_receiver, pattern.rows) + gather(as_sender, pattern.columns)
    scores = scores if scale is None else scale * scores
    return adjacency.softmax(nn.functional.leaky_relu(scores, NEGATIVE_SLOPE))


class AttentionConv(TangentConv):
    """A layer that averages messages under GAT's attention.

    The output channels are split evenly among `heads`, each with its own attention.
    """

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
        """Return the attention-weighted mean of each node's incoming messages, plus `bias`."""
        heads, rate = len(self.attention), self.attention_dropout * self.training

        def one_head(messages: Tensor, vectors: Tensor, bias: Tensor) -> Tensor:
            if adjacency.entry_weights is None:  # The fused kernel takes no edge weights.
                return attention_mean(adjacency.pattern, messages, vectors, bias, rate)
            attention = dropout(attention_weights(messages, vectors, adjacency), rate, True)
            return adjacency.weighted(attention) @ messages + bias

        if heads == 1:
            return one_head(messages, self.attention[0], bias)
        outputs = map(one_head, messages.chunk(heads, 1), self.attention, bias.chunk(heads))
        return torch.cat(list(outputs), 1)


class EuclideanGATConv(AttentionConv):
    r"""The graph attention of Velickovic et al. (2018), equal to PyG's `GATConv`.

    $$h_i' = \sum_j \alpha_{ij} W h_j + b$$

    `dropout` acts on $\alpha$, and with `drop_weights` on $W$ too. Unlike in PyG, `out_channels` is
    the total over all `heads`.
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

    $$\begin{aligned}
    t_i &= \log_0((W \otimes h_i) \oplus \exp_0(b)) \\
    \alpha_{ij} &= \mathrm{softmax}_j\, \mathrm{LeakyReLU}(a^\top [t_i; t_j]) \\
    h_i' &= \exp_0(\textstyle\sum_j \alpha_{ij} t_j + b')
    \end{aligned}$$

    Args:
        in_channels: The dimension of the input space.
        out_channels: The dimension of the output space.
        manifold: The space of the points. `None` gives a `PoincareBall` of curvature -1.
        dropout: The dropout rate on $W$ and on $\alpha$.
        heads: The number of attention heads, among which `out_channels` is split evenly.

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
        self.out_bias = nn.Parameter(torch.zeros(out_channels))  # The b' of the equations.

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.zeros_(self.out_bias)

    def propagate(self, mapped: Tensor, adjacency: Adjacency) -> Tensor:
        return self.attend(mobius_bias(self.manifold, mapped, self.bias), adjacency, self.out_bias)
