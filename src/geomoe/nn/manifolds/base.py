"""The interface of a manifold, and Euclidean space."""

import math

import torch
from torch import Tensor, nn

from geomoe.nn.manifolds.radial import norm

_MAX_LOG_STRETCH = 7.0  # Bounds how far a learned curvature moves from its start.


class Manifold(nn.Module):
    """The base class of the spaces of constant curvature.

    The coordinates of points and vectors lie along the last dimension. The others broadcast.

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
        # A learned curvature multiplies the initial `scale` by the exponential of this parameter.
        self.log_stretch = nn.Parameter(torch.zeros(())) if learnable else None

    def reset_parameters(self) -> None:
        """Return a learned curvature to its initial value."""
        if self.log_stretch is not None:
            nn.init.zeros_(self.log_stretch)

    @property
    def scale(self) -> Tensor | float:
        """The square root of the curvature's magnitude."""
        scale = math.sqrt(abs(self.initial_curvature))
        if self.log_stretch is None:
            return scale
        return scale * self.log_stretch.clamp(-_MAX_LOG_STRETCH, _MAX_LOG_STRETCH).exp()

    @property
    def curvature(self) -> Tensor | float:
        """The current sectional curvature: a tensor if it is learned, and otherwise a float."""
        return math.copysign(1, self.initial_curvature) * self.scale**2

    @property
    def has_unit_curvature(self) -> bool:
        """Whether the curvature is fixed at 1 or -1."""
        return self.log_stretch is None and abs(self.initial_curvature) == 1

    def exp0(self, v: Tensor) -> Tensor:
        """Apply the exponential map at the origin.

        Args:
            v: Tangent vectors at the origin, such as ordinary features.

        Returns:
            The points that the geodesics from the origin with these velocities reach.
        """
        raise NotImplementedError

    def log0(self, x: Tensor) -> Tensor:
        """Apply the logarithmic map at the origin, which is the inverse of `exp0`.

        Args:
            x: Points on the manifold.

        Returns:
            The tangent vectors at the origin that lead to these points.
        """
        raise NotImplementedError

    def exp(self, x: Tensor, v: Tensor) -> Tensor:
        """Apply the exponential map at any point.

        Args:
            x: Points on the manifold.
            v: A tangent vector at each of those points.

        Returns:
            The points that the geodesics from `x` with velocities `v` reach.
        """
        raise NotImplementedError

    def log(self, x: Tensor, y: Tensor) -> Tensor:
        """Apply the logarithmic map at any point, which is the inverse of `exp`.

        Args:
            x: The points to start from.
            y: The points to reach.

        Returns:
            The tangent vectors at `x` that lead to `y`.
        """
        raise NotImplementedError

    def distance(self, x: Tensor, y: Tensor) -> Tensor:
        """Measure the geodesic distance between corresponding points.

        Args:
            x: Points on the manifold.
            y: Points on the manifold, in a shape that broadcasts with `x`.

        Returns:
            The distances, in the broadcast shape without its last dimension.
        """
        raise NotImplementedError

    def distance_matrix(self, x: Tensor, y: Tensor) -> Tensor:
        """Measure the geodesic distance between all pairs of rows.

        This is less precise than `distance` for points that are close together.

        Args:
            x: A matrix of `n` points.
            y: A matrix of `m` points.

        Returns:
            The distances, of shape `(n, m)`.
        """
        raise NotImplementedError

    def extra_repr(self) -> str:
        return f"curvature={self.initial_curvature}, learnable={self.log_stretch is not None}"


class Euclidean(Manifold):
    """Flat space, where points and tangent vectors are the same.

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
