"""Ollivier-Ricci curvature of graphs. Importing and using this loads no PyTorch."""

from geomoe.curvature.measure import ollivier_ricci
from geomoe.curvature.result import Curvature

__all__ = ["Curvature", "ollivier_ricci"]
