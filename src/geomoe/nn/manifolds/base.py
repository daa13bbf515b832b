"""What every manifold offers, and the flat one."""

import math

import torch
from torch import Tensor, nn

from geomoe.nn.manifolds.radial import norm

_MOST_LOG_STRETCH = 7.0


class Manifold(nn.Module):
    """A space of constant curvature.

    Args:
        curvature: The sectional curvature.
        learnable: Whether training may change its magnitude. Its sign never changes.

    Example:
        Walk two steps from the origin along each axis. The ends lie farthest apart in hyperbolic
        space, and closest on the sphere.

        >>> import torch
        >>> from geomoe.nn import Euclidean, Lorentz, Sphere
        >>> for space in (Lorentz(), Euclidean(), Sphere()):
        ...     x, y = space.exp0(2 * torch.eye(2))
        ...     print(f"curvature {space.curvature:.0f}: {space.distance(x, y):.2f}")
        curvature -1: 3.34
        curvature 0: 2.83
        curvature 1: 1.40
    """

    def __init__(self, curvature: float, learnable: bool = False) -> None:
        super().__init__()
        if not math.isfinite(curvature):
            raise ValueError(f"curvature must be finite, not {curvature}.")
        self.initial_curvature = curvature
        self.log_stretch = nn.Parameter(torch.zeros(())) if learnable else None

    def reset_parameters(self) -> None:
        if self.log_stretch is not None:
            nn.init.zeros_(self.log_stretch)

    @property
    def scale(self) -> Tensor | float:
        """The square root of the curvature's magnitude."""
        scale = math.sqrt(abs(self.initial_curvature))
        if self.log_stretch is None:
            return scale
        return scale * self.log_stretch.clamp(-_MOST_LOG_STRETCH, _MOST_LOG_STRETCH).exp()

    @property
    def curvature(self) -> Tensor | float:
        """Its value now, which is a tensor if it is learned."""
        return math.copysign(1, self.initial_curvature) * self.scale**2

    @property
    def has_unit_curvature(self) -> bool:
        return self.log_stretch is None and abs(self.initial_curvature) == 1

    def exp0(self, v: Tensor) -> Tensor:
        """The point that a tangent vector at the origin leads to."""
        raise NotImplementedError

    def log0(self, x: Tensor) -> Tensor:
        """The tangent vector at the origin that leads to a point."""
        raise NotImplementedError

    def exp(self, x: Tensor, v: Tensor) -> Tensor:
        """The point that the tangent vector ``v`` at ``x`` leads to."""
        raise NotImplementedError

    def log(self, x: Tensor, y: Tensor) -> Tensor:
        """The tangent vector at ``x`` that leads to ``y``."""
        raise NotImplementedError

    def distance(self, x: Tensor, y: Tensor) -> Tensor:
        """The geodesic distance, without the last dimension."""
        raise NotImplementedError

    def distance_matrix(self, x: Tensor, y: Tensor) -> Tensor:
        """From each row of ``x`` to each row of ``y``. It is less precise for close points."""
        raise NotImplementedError

    def extra_repr(self) -> str:
        return f"curvature={self.initial_curvature}, learnable={self.log_stretch is not None}"


class Euclidean(Manifold):
    """Flat space.

    Example:
        >>> import torch
        >>> x, y = torch.tensor([[1.0, 1.0], [4.0, 5.0]])
        >>> Euclidean().log(x, y)
        tensor([3., 4.])
        >>> Euclidean().distance(x, y)
        tensor(5.)
    """

    def __init__(self) -> None:
        super().__init__(0.0)

    def exp0(self, v: Tensor) -> Tensor:
        return v

    def log0(self, x: Tensor) -> Tensor:
        return x

    def exp(self, x: Tensor, v: Tensor) -> Tensor:
        return x + v

    def log(self, x: Tensor, y: Tensor) -> Tensor:
        return y - x

    def distance(self, x: Tensor, y: Tensor) -> Tensor:
        return norm(x - y).squeeze(-1)

    def distance_matrix(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.cdist(x, y)
