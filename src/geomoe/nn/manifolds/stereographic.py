"""The stereographic model: the Poincare ball, or for positive curvature the projected sphere."""

import math

import torch
from torch import Tensor

from geomoe.nn.manifolds.base import Manifold
from geomoe.nn.manifolds.radial import TINY, dot, norm, ratio

# Points stay within this fraction of the ball's radius. One margin serves every dtype, so that a
# model predicts the same in each.
BALL_LIMIT = 1 - 1e-4
BALL_MAX_STEP = 4.9  # The longest tangent vector at the origin. It ends just short of the limit.
_PROJECTED_MAX_STEP = math.pi / 2 - 0.05  # The same for positive curvature, where tan diverges.


class Stereographic(Manifold):
    r"""The $\kappa$-stereographic model (Bachmann et al. 2020), for curvature of either sign.

    Args:
        curvature: The sectional curvature $\kappa$, which must not be 0.
        learnable: Whether training may change its magnitude.

    Example:
        Along one line, Mobius addition is `(x + y) / (1 - curvature * x * y)`.

        >>> import torch
        >>> x = torch.tensor([0.5, 0.0])
        >>> Stereographic(-1.0).add(x, x)
        tensor([0.8000, 0.0000])
        >>> Stereographic(1.0).add(x, x)
        tensor([1.3333, 0.0000])
    """

    def __init__(self, curvature: float, learnable: bool = False) -> None:
        if curvature == 0:
            raise ValueError("For curvature 0, use Euclidean.")
        super().__init__(curvature, learnable)

    @property
    def is_ball(self) -> bool:
        """Whether the curvature is negative, so that the space is a Poincare ball."""
        return self.initial_curvature < 0

    def exp0(self, v: Tensor) -> Tensor:
        function, max_step = (
            (torch.tanh, BALL_MAX_STEP) if self.is_ball else (torch.tan, _PROJECTED_MAX_STEP)
        )
        return ratio(function, self.scale**2 * dot(v, v), max_step) * v

    def log0(self, x: Tensor) -> Tensor:
        function, limit = (torch.atanh, BALL_LIMIT) if self.is_ball else (torch.atan, torch.inf)
        return ratio(function, self.scale**2 * dot(x, x), limit) * x

    def project(self, x: Tensor) -> Tensor:
        """Pull points that have reached the ball's rim back inside.

        Args:
            x: Coordinates that may lie on or beyond the rim.

        Returns:
            The points, unchanged if they are well inside or the curvature is positive.
        """
        if not self.is_ball:
            return x
        return x / (self.scale * norm(x) / BALL_LIMIT).clamp_min(1)

    def conformal_factor(self, x: Tensor) -> Tensor:
        r"""Return $\lambda_x = 2 / (1 + \kappa \|x\|^2)$, keeping the last dimension."""
        return 2 / (1 + self.curvature * dot(x, x)).clamp_min(TINY)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        r"""Apply Mobius addition, which is not commutative.

        Args:
            x: Points on the manifold.
            y: Points on the manifold, in a shape that broadcasts with `x`.

        Returns:
            The points $x \oplus y$.
        """
        # Written around x + y, which keeps its precision when y is close to -x.
        k, total = self.curvature, x + y
        x_term, y_term, total_term = 1 + k * dot(x, x), 1 + k * dot(y, y), k * dot(total, total)
        denominator = (x_term * y_term - total_term).clamp_min(TINY)
        return self.project((x_term * total - total_term * x) / denominator)

    def multiply(self, factor: Tensor | float, x: Tensor) -> Tensor:
        r"""Apply Mobius scalar multiplication, which scales a point's distance from the origin.

        Args:
            factor: The scalar $r$, or a tensor of scalars that broadcasts with `x`.
            x: Points on the manifold.

        Returns:
            The points $r \otimes x$.
        """
        return self.exp0(factor * self.log0(x))

    def exp(self, x: Tensor, v: Tensor) -> Tensor:
        return self.add(x, self.exp0(self.conformal_factor(x) * v / 2))

    def log(self, x: Tensor, y: Tensor) -> Tensor:
        return 2 / self.conformal_factor(x) * self.log0(self.add(-x, y))

    def distance(self, x: Tensor, y: Tensor) -> Tensor:
        chord = norm(x - y) * (self.conformal_factor(x) * self.conformal_factor(y)).sqrt() / 2
        return 2 * self._arcsine(chord).squeeze(-1)

    def distance_matrix(self, x: Tensor, y: Tensor) -> Tensor:
        factors = self.conformal_factor(x) * self.conformal_factor(y).T
        return 2 * self._arcsine(torch.cdist(x, y) * factors.sqrt() / 2)

    def distance_from_gap(self, squared_gap: Tensor, factors: Tensor) -> Tensor:
        """Return the geodesic distance between pairs of points, without needing the points.

        `squared_gap` is their squared Euclidean distance, and `factors` is the product of their
        conformal factors.
        """
        return 2 * self._arcsine((squared_gap * factors).clamp_min(TINY).sqrt() / 2)

    def plane_distance(self, x: Tensor, point: Tensor, normal: Tensor) -> Tensor:
        """Return the signed distance of `x` from the hyperplane through `point` with `normal`."""
        moved = self.add(-point, x)
        height = self.conformal_factor(moved) * dot(moved, normal) / norm(normal).clamp_min(TINY)
        return self._arcsine(height).squeeze(-1)

    def _arcsine(self, value: Tensor) -> Tensor:
        """Return the arcsine, or in a ball the inverse sinh, at this curvature's scale."""
        if self.is_ball:
            return torch.asinh(self.scale * value) / self.scale
        return torch.asin((self.scale * value).clamp(-1 + 1e-6, 1 - 1e-6)) / self.scale


class PoincareBall(Stereographic):
    r"""Hyperbolic space as the open ball of radius $1 / \sqrt{-\kappa}$.

    Args:
        curvature: The sectional curvature $\kappa$, which must be negative.
        learnable: Whether training may change its magnitude.

    Example:
        Distances grow without bound toward the rim.

        >>> import torch
        >>> points = torch.tensor([[0.5, 0.0], [0.9, 0.0], [0.99, 0.0]])
        >>> PoincareBall().distance(torch.zeros(2), points).round(decimals=2)
        tensor([1.1000, 2.9400, 5.2900])
    """

    def __init__(self, curvature: float = -1.0, learnable: bool = False) -> None:
        if curvature >= 0:
            raise ValueError(f"A Poincare ball has negative curvature, not {curvature}.")
        super().__init__(curvature, learnable)
