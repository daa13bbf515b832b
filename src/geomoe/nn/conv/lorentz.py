"""Graph convolutions on the hyperboloid, which average neighbours by their centroid."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency
from geomoe.nn.conv.base import ManifoldConv, TangentConv
from geomoe.nn.features import (
    Features,
    drop_features,
    first_rows,
    linear,
    scale_rows,
    squared_norms,
)
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.manifolds import Lorentz
from geomoe.nn.sparse import SparseMatrix


class LGCNConv(TangentConv):
    r"""The Lorentzian graph convolution of Zhang et al. (2021), with attention by distance.

    $$\begin{aligned}
    u_i &= \exp_0(W \log_0(h_i) + b), \qquad q_i = \exp_0(M \log_0(u_i) + c) \\
    h_i' &= \mathrm{centroid}(\textstyle\sum_j e^{-\min(d_L^2(q_i, q_j) / 2,\, 1)} u_j)
    \end{aligned}$$

    Args:
        in_channels: The dimension of the input space. Its points have one more coordinate.
        out_channels: The dimension of the output space. Its points have one more coordinate.
        manifold: The space of the points. `None` gives a `Lorentz` hyperboloid of curvature -1.
        dropout: The dropout rate on $W$ and on $M$.

    Example:
        >>> import torch
        >>> conv = LGCNConv(8, 4)
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> points = conv(conv.manifold.exp0(torch.randn(3, 8)), edge_index)
        >>> points.shape  # Time comes first.
        torch.Size([3, 5])
        >>> conv.manifold.log0(points).shape
        torch.Size([3, 4])
    """

    manifold: Lorentz

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        manifold: Lorentz | None = None,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(in_channels, out_channels, manifold or Lorentz(), dropout)
        self.query = nn.Linear(out_channels, out_channels)  # The M and c of the equations.

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.query.reset_parameters()

    def propagate(self, mapped: Tensor, adjacency: Adjacency) -> Tensor:
        space = self.manifold
        points = space.exp0(mapped + self.bias)
        query_weight = dropout(self.query.weight, self.dropout, self.training)
        queries = space.exp0(space.log0(points) @ query_weight.T + self.query.bias)
        receivers = first_rows(queries, adjacency.pattern.height)
        inner = adjacency.pattern.dots(space.flip_time(receivers), queries)
        # The exponent is minus half the squared distance, which rounding can take above 0.
        weights = (inner - 1 / space.curvature).clamp(-1, 0).exp()
        if adjacency.entry_weights is not None:
            weights = weights * adjacency.entry_weights
        return space.log0(space.centroid(adjacency.weighted(weights) @ points))


class HyboNetConv(ManifoldConv):
    r"""The fully hyperbolic layer of Chen et al. (2022), which uses no tangent space.

    $$\begin{aligned}
    (v_0, v_s) &= W \mathrm{dropout}(\sigma(h_j)) + b, \qquad
    t = e^g \mathrm{sigmoid}(v_0) + R + 0.1 \\
    h_i' &= \mathrm{centroid}(\mathrm{mean}_j (t, \sqrt{t^2 - R^2}\, v_s / \|v_s\|))
    \end{aligned}$$

    Here $R = 1 / \sqrt{-\kappa}$, $g$ is learned, and $\sigma$ is the `activation`.

    Args:
        in_channels: The dimension of the input space. Its points have one more coordinate.
        out_channels: The dimension of the output space. Its points have one more coordinate.
        manifold: The space of the points. `None` gives a `Lorentz` hyperboloid of curvature -1.
        dropout: The dropout rate on the input's coordinates.
        activation: A function to apply to the input's coordinates first.

    Example:
        The activation acts on a layer's input, so the first of a stack has none.

        >>> import torch
        >>> first, second = HyboNetConv(8, 4), HyboNetConv(4, 2, activation=torch.relu)
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> points = first.manifold.exp0(torch.randn(3, 8))
        >>> second(first(points, edge_index), edge_index).shape
        torch.Size([3, 3])
    """

    manifold: Lorentz
    time_margin = 0.1  # The least by which an output's time exceeds the origin's.

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        manifold: Lorentz | None = None,
        dropout: float = 0.0,
        activation: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        super().__init__(in_channels, out_channels, manifold or Lorentz())
        self.dropout, self.activation = dropout, activation
        self.weight = nn.Parameter(torch.empty(out_channels + 1, in_channels + 1))
        self.bias = nn.Parameter(torch.empty(out_channels + 1))
        self.log_time_range = nn.Parameter(torch.empty(()))  # The g of the equations.
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.uniform_(self.weight, -(len(self.weight) ** -0.5), len(self.weight) ** -0.5)
        nn.init.zeros_(self.weight[:, 0])
        nn.init.zeros_(self.bias)
        nn.init.constant_(self.log_time_range, math.log(10))

    def _convolve(self, x: Tensor, adjacency: Adjacency) -> Tensor:
        active = self.activation(x) if self.activation else x
        return self._map_and_average(active[:, :1], active[:, 1:], adjacency)

    def in_tangent_space(self, v: Features, adjacency: Adjacency) -> Tensor:
        # An activation, or LResNet's residual between equal widths, needs the points themselves.
        needs_points = self.activation or self.in_channels == self.out_channels
        if needs_points or not isinstance(v, SparseMatrix):
            return self.manifold.log0(self(self.manifold.exp0(v.to_dense()), adjacency))
        # exp0 only scales rows, so sparse features can stay sparse.
        squared = squared_norms(v)
        stretch = self.manifold.stretch(squared)
        time = (stretch**2 * squared + 1 / self.manifold.scale**2).sqrt()
        return self.manifold.log0(self._map_and_average(time, scale_rows(v, stretch), adjacency))

    def _map_and_average(self, time: Tensor, space: Features, adjacency: Adjacency) -> Tensor:
        """Apply the layer to points whose time and space coordinates are given separately."""
        mapped = self.bias + sum(
            linear(drop_features(part, self.dropout, self.training), weight)
            for part, weight in [(time, self.weight[:, :1]), (space, self.weight[:, 1:])]
        )
        radius = 1 / self.manifold.scale
        time_above_origin = self.log_time_range.exp() * mapped[:, :1].sigmoid() + self.time_margin
        length = (time_above_origin * (time_above_origin + 2 * radius)).sqrt()
        points = self.manifold.lift(length * nn.functional.normalize(mapped[:, 1:], eps=1e-4))
        return self.manifold.centroid(adjacency.mean @ points)


class LResNetConv(HyboNetConv):
    r"""A `HyboNetConv` layer $f$ with the residual connection of He et al. (2025).

    $$h_i' = \mathrm{centroid}(h_i + f(h)_i)$$

    The residual applies only if the two channel counts match. The constant 0.1 in $f$ is 0.5 here.

    Args:
        in_channels: The dimension of the input space. Its points have one more coordinate.
        out_channels: The dimension of the output space. Its points have one more coordinate.
        manifold: The space of the points. `None` gives a `Lorentz` hyperboloid of curvature -1.
        dropout: The dropout rate on the input's coordinates.
        activation: A function to apply to the input's coordinates first.

    Example:
        >>> import torch
        >>> conv = LResNetConv(8, 8)  # Equal widths, so the residual applies.
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> points = conv(conv.manifold.exp0(torch.randn(3, 8)), edge_index)
        >>> points.shape
        torch.Size([3, 9])
    """

    time_margin = 0.5

    def _convolve(self, x: Tensor, adjacency: Adjacency) -> Tensor:
        out = super()._convolve(x, adjacency)
        if self.in_channels != self.out_channels:
            return out
        return self.manifold.centroid(first_rows(x, len(out)) + out)
