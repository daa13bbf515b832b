"""The sphere, as in section 3.1 of the GeoMoE paper."""

import math

import torch
from torch import Tensor

from geomoe.nn.manifolds.base import Manifold
from geomoe.nn.manifolds.radial import TINY, atan2_ratio, cosine, dot, norm, ratio

# The largest angle from the origin. At the antipode all directions meet, and log0 cannot undo exp0.
SPHERE_MAX_STEP = math.pi - 0.1


class Sphere(Manifold):
    r"""The sphere of radius $1 / \sqrt{\kappa}$, whose points have $d + 1$ coordinates.

    The origin is the pole on the first axis. Tangent vectors there have $d$ coordinates, and those
    of `exp` and `log` have $d + 1$.

    Args:
        curvature: The sectional curvature $\kappa$, which must be positive.
        learnable: Whether training may change its magnitude.

    Example:
        On a sphere of radius 2, the equator is pi away from the pole.

        >>> import torch
        >>> sphere = Sphere(curvature=0.25)
        >>> pole = sphere.exp0(torch.zeros(2))
        >>> pole
        tensor([2., 0., 0.])
        >>> round(sphere.distance(pole, torch.tensor([0.0, 2.0, 0.0])).item(), 2)
        3.14
    """

    def __init__(self, curvature: float = 1.0, learnable: bool = False) -> None:
        if curvature <= 0:
            raise ValueError(f"A sphere has positive curvature, not {curvature}.")
        super().__init__(curvature, learnable)

    def exp0(self, v: Tensor) -> Tensor:
        angle_squared = self.curvature * dot(v, v)
        height = cosine(angle_squared, SPHERE_MAX_STEP) / self.scale
        return torch.cat([height, ratio(torch.sin, angle_squared, SPHERE_MAX_STEP) * v], -1)

    def log0(self, x: Tensor) -> Tensor:
        # Only the direction of `x` counts, so a sum of points can stand for their centroid.
        height, rest = x[..., :1], x[..., 1:]
        return atan2_ratio(self.curvature * dot(rest, rest), self.scale * height) * rest

    def project(self, x: Tensor) -> Tensor:
        """Return the nearest point on the sphere."""
        return x / (self.scale * norm(x)).clamp_min(TINY)

    def exp(self, x: Tensor, v: Tensor) -> Tensor:
        angle_squared = self.curvature * dot(v, v)
        return self.project(cosine(angle_squared) * x + ratio(torch.sin, angle_squared) * v)

    def log(self, x: Tensor, y: Tensor) -> Tensor:
        cosine_minus_one = self.curvature * dot(x, y - x)
        tangent = y - x - cosine_minus_one * x
        return atan2_ratio(self.curvature * dot(tangent, tangent), 1 + cosine_minus_one) * tangent

    def distance(self, x: Tensor, y: Tensor) -> Tensor:
        return 2 * torch.atan2(norm(x - y), norm(x + y)).squeeze(-1) / self.scale

    def distance_matrix(self, x: Tensor, y: Tensor) -> Tensor:
        return 2 * torch.atan2(torch.cdist(x, y), torch.cdist(x, -y)) / self.scale
