"""Graph convolutions in the stereographic model, which includes the Poincare ball."""

from typing import Literal

import torch
from torch import Tensor

from geomoe.nn.adjacency import Adjacency
from geomoe.nn.conv.base import TangentConv
from geomoe.nn.kernels.ball import mobius_bias
from geomoe.nn.manifolds import PoincareBall, Stereographic
from geomoe.nn.manifolds.radial import TINY, dot

_MIN_DENOMINATOR = 1e-4


class HGNNConv(TangentConv):
    r"""The layer of Liu et al. (2019), which propagates in the tangent space at the origin.

    $$h_i' = \exp_0(\textstyle\sum_j \hat A_{ij} W \log_0(h_j))$$

    Here $\hat A$ is the adjacency matrix with self-loops, normalised symmetrically as in a GCN.

    Args:
        in_channels: The dimension of the input space.
        out_channels: The dimension of the output space.
        manifold: The space of the points. `None` gives a `PoincareBall` of curvature -1.

    Example:
        >>> import torch
        >>> conv = HGNNConv(8, 4)
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> points = conv(conv.manifold.exp0(torch.randn(3, 8)), edge_index)
        >>> points.shape
        torch.Size([3, 4])
        >>> points.norm(dim=1) < 1  # All lie inside the ball.
        tensor([True, True, True])
    """

    manifold: Stereographic

    def __init__(
        self, in_channels: int, out_channels: int, manifold: Stereographic | None = None
    ) -> None:
        super().__init__(in_channels, out_channels, manifold or PoincareBall(), bias=False)

    def propagate(self, mapped: Tensor, adjacency: Adjacency) -> Tensor:
        return self.manifold.log0(self.manifold.exp0(adjacency.symmetric @ mapped))


class HGCNConv(TangentConv):
    r"""The hyperbolic graph convolution of Chami et al. (2019), aggregating at the origin.

    $$u_i = (W \otimes h_i) \oplus \exp_0(b), \qquad
    h_i' = \exp_0(\textstyle\sum_j w_{ij} \log_0(u_j))$$

    Args:
        in_channels: The dimension of the input space.
        out_channels: The dimension of the output space.
        manifold: The space of the points. `None` gives a `PoincareBall` of curvature -1.
        dropout: The dropout rate on $W$.
        normalisation: Whether the weights $w$ take the `"mean"` over the neighbours, or are the
            `"symmetric"` weights of a GCN, as in GraphMoRE.

    Example:
        >>> import torch
        >>> from geomoe.nn import PoincareBall
        >>> conv = HGCNConv(8, 4, PoincareBall(curvature=-4.0))
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> points = conv(conv.manifold.exp0(torch.randn(3, 8)), edge_index)
        >>> points.shape
        torch.Size([3, 4])
        >>> points.norm(dim=1) < 0.5  # This ball's radius is a half.
        tensor([True, True, True])
    """

    manifold: Stereographic

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        manifold: Stereographic | None = None,
        dropout: float = 0.0,
        normalisation: Literal["mean", "symmetric"] = "mean",
    ) -> None:
        super().__init__(in_channels, out_channels, manifold or PoincareBall(), dropout)
        self.normalisation = normalisation

    def propagate(self, mapped: Tensor, adjacency: Adjacency) -> Tensor:
        weights = {"mean": adjacency.mean, "symmetric": adjacency.symmetric}[self.normalisation]
        return weights @ mobius_bias(self.manifold, mapped, self.bias)


class KappaGCNConv(TangentConv):
    r"""The layer of Bachmann et al. (2020): a weighted gyro-midpoint, for curvature of either sign.

    $$u_j = W \otimes h_j, \qquad
    h_i' = \frac{\sum_j \hat A_{ij}}{2} \otimes
    \frac{\sum_j \hat A_{ij} \lambda_{u_j} u_j}{\sum_j \hat A_{ij} (\lambda_{u_j} - 1)}$$

    Here $\hat A$ is the adjacency matrix with self-loops, normalised symmetrically as in a GCN.
    $\lambda$ is the conformal factor.

    Args:
        in_channels: The dimension of the input space.
        out_channels: The dimension of the output space.
        manifold: Any `Stereographic` space. `None` gives a `PoincareBall` of curvature -1.

    Example:
        >>> import torch
        >>> from geomoe.nn import Stereographic
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> for space in (Stereographic(-1.0), Stereographic(1.0)):  # Hyperbolic, then spherical.
        ...     conv = KappaGCNConv(8, 4, space)
        ...     print(conv(space.exp0(torch.randn(3, 8)), edge_index).shape)
        torch.Size([3, 4])
        torch.Size([3, 4])
    """

    manifold: Stereographic

    def __init__(
        self, in_channels: int, out_channels: int, manifold: Stereographic | None = None
    ) -> None:
        super().__init__(in_channels, out_channels, manifold or PoincareBall(), bias=False)

    def propagate(self, mapped: Tensor, adjacency: Adjacency) -> Tensor:
        points = self.manifold.exp0(mapped)
        factor = self.manifold.conformal_factor(points)
        terms = torch.cat([factor * points, factor - 1, torch.ones_like(factor)], 1)
        sums = adjacency.symmetric @ terms
        numerator, denominator, row_sum = sums.split([self.out_channels, 1, 1], 1)
        # Halving in closed form never visits the doubled point, which may lie past the ball's rim
        # or, where `denominator` is zero, at the sphere's infinity.
        squared = denominator**2 + self.manifold.curvature * dot(numerator, numerator)
        floor = (row_sum**2).clamp_min(TINY) if self.manifold.is_ball else TINY
        length = squared.clamp_min(floor).sqrt()
        midpoint = numerator / (denominator + length).clamp_min(_MIN_DENOMINATOR)
        return self.manifold.log0(midpoint).mul(row_sum)
