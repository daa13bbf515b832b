"""Hyperbolic space as the upper sheet of a hyperboloid."""

import torch
from torch import Tensor

from geomoe.nn.manifolds.base import Manifold
from geomoe.nn.manifolds.radial import TINY, dot, ratio

# The longest step at unit curvature.
# Farther out, float32 cannot tell a point's time from the length of its space part.
_MAX_STEP = 6.0


class Lorentz(Manifold):
    r"""The hyperboloid model of hyperbolic space.

    Points have $d + 1$ coordinates, time first, and satisfy $\kappa \langle x, x \rangle = 1$.
    Tangent vectors at the origin have $d$ coordinates, and those of `exp` and `log` have $d + 1$.

    Args:
        curvature: The sectional curvature $\kappa$, which must be negative.
        learnable: Whether training may change its magnitude.

    Example:
        A step of 1 from the origin leads to `(cosh 1, sinh 1, 0)`.

        >>> import torch
        >>> space = Lorentz()
        >>> x = space.exp0(torch.tensor([1.0, 0.0]))
        >>> x.round(decimals=2)
        tensor([1.5400, 1.1800, 0.0000])
        >>> round(space.inner(x, x).item(), 2)
        -1.0
    """

    def __init__(self, curvature: float = -1.0, learnable: bool = False) -> None:
        if curvature >= 0:
            raise ValueError(f"A hyperboloid has negative curvature, not {curvature}.")
        super().__init__(curvature, learnable)

    @staticmethod
    def inner(x: Tensor, y: Tensor) -> Tensor:
        """Return the Minkowski inner product, keeping the last dimension."""
        return dot(x[..., 1:], y[..., 1:]) - x[..., :1] * y[..., :1]

    @staticmethod
    def flip_time(x: Tensor) -> Tensor:
        """Negate the time coordinate, so that dot products with `x` become Minkowski products."""
        return torch.cat([-x[..., :1], x[..., 1:]], -1)

    def lift(self, space: Tensor) -> Tensor:
        """Return the point that has these space coordinates."""
        return torch.cat([(dot(space, space) + 1 / self.scale**2).sqrt(), space], -1)

    def centroid(self, weighted_sum: Tensor) -> Tensor:
        """Scale a weighted sum of points back onto the hyperboloid, which gives their centroid."""
        time = weighted_sum[..., :1]
        # The floor is what rounding can leave of the difference of two squares.
        floor = torch.finfo(time.dtype).eps * time**2 + TINY
        length = torch.maximum(-self.inner(weighted_sum, weighted_sum), floor).sqrt()
        return self.lift(weighted_sum[..., 1:] / (self.scale * length))

    def stretch(self, squared_norm: Tensor) -> Tensor:
        """Return the factor that takes a tangent vector at the origin to its space coordinates."""
        return ratio(torch.sinh, self.scale**2 * squared_norm, _MAX_STEP)

    def exp0(self, v: Tensor) -> Tensor:
        return self.lift(self.stretch(dot(v, v)) * v)

    def log0(self, x: Tensor) -> Tensor:
        space = x[..., 1:]
        return ratio(torch.asinh, self.scale**2 * dot(space, space)) * space

    def exp(self, x: Tensor, v: Tensor) -> Tensor:
        squared = (self.scale**2 * self.inner(v, v)).clamp_min(0)
        along = ratio(torch.sinh, squared, _MAX_STEP)
        return self.lift(((1 + squared * along**2).sqrt() * x + along * v)[..., 1:])

    def log(self, x: Tensor, y: Tensor) -> Tensor:
        tangent = y - x + self.scale**2 * self.inner(x, y - x) * x
        squared = (self.scale**2 * self.inner(tangent, tangent)).clamp_min(0)
        return ratio(torch.asinh, squared) * tangent

    def distance(self, x: Tensor, y: Tensor) -> Tensor:
        return self._from_chord(self.inner(x - y, x - y).squeeze(-1))

    def distance_matrix(self, x: Tensor, y: Tensor) -> Tensor:
        return self._from_chord(2 * (1 / self.curvature - self.flip_time(x) @ y.T))

    def _from_chord(self, squared: Tensor) -> Tensor:
        """Return the geodesic distance, given the squared Minkowski length of `x - y`."""
        chord = torch.where(squared > TINY, squared.clamp_min(TINY).sqrt(), 0.0)
        return 2 * torch.asinh(self.scale * chord / 2) / self.scale
