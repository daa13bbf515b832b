"""Spaces of constant curvature. Points and tangent vectors lie along a tensor's last dimension."""

from geomoe.nn.manifolds.base import Euclidean, Manifold
from geomoe.nn.manifolds.lorentz import Lorentz
from geomoe.nn.manifolds.sphere import Sphere
from geomoe.nn.manifolds.stereographic import PoincareBall, Stereographic

__all__ = ["Euclidean", "Lorentz", "Manifold", "PoincareBall", "Sphere", "Stereographic"]
