"""Graph convolutions in the stereographic model."""

from typing import Literal

import torch
from torch import Tensor

from geomoe.nn.adjacency import Adjacency
from geomoe.nn.conv.base import TangentConv
from geomoe.nn.kernels.ball import mobius_bias
from geomoe.nn.manifolds import PoincareBall, Stereographic
from geomoe.nn.manifolds.radial import TINY, dot

_LEAST_DENOMINATOR = 1e-4


class HGNNConv(TangentConv):
    r"""The layer of Liu et al. (2019), which propagates in the tangent space at the origin.

    .. math:: h_i' = \exp_0(\textstyle\sum_j \hat A_{ij} W \log_0(h_j))

    Shapes: ``(nodes, in_channels)`` to ``(nodes, out_channels)``.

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
    r"""The layer of Chami et al. (2019). ``dropout`` acts on :math:`W`.

    .. math::
        u_i = (W \otimes h_i) \oplus \exp_0(b), \qquad
        h_i' = \exp_0(\textstyle\sum_j w_{ij} \log_0(u_j))

    By ``normalisation``, the weights :math:`w` are a ``"mean"`` over neighbours, or GCN's
    ``"symmetric"`` ones as in GraphMoRE.

    Shapes: ``(nodes, in_channels)`` to ``(nodes, out_channels)``.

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

    .. math::
        u_j = W \otimes h_j, \qquad
        h_i' = \frac{\sum_j \hat A_{ij}}{2} \otimes
            \frac{\sum_j \hat A_{ij} \lambda_{u_j} u_j}{\sum_j \hat A_{ij} (\lambda_{u_j} - 1)}

    Shapes: ``(nodes, in_channels)`` to ``(nodes, out_channels)``.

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
        above, below, row_sum = (adjacency.symmetric @ terms).split([self.out_channels, 1, 1], 1)
        # Halving in closed form never visits the doubled point, which may lie past the ball's rim
        # or, where `below` is zero, at the sphere's infinity.
        squared = below**2 + self.manifold.curvature * dot(above, above)
        length = squared.clamp_min(row_sum**2 if self.manifold.is_ball else TINY).sqrt()
        middle = above / (below + length).clamp_min(_LEAST_DENOMINATOR)
        return self.manifold.log0(middle).mul(row_sum)
