"""Ollivier-Ricci and Forman curvature, Ricci flow and communities, without loading PyTorch."""

from geomoe.curvature.communities import Communities, ricci_communities
from geomoe.curvature.flow import Flow, ricci_flow
from geomoe.curvature.result import Curvature
from geomoe.curvature.ricci import forman_ricci, ollivier_ricci
from geomoe.curvature.timeline import Timeline, curvature_over_time

__all__ = [
    "Communities",
    "Curvature",
    "Flow",
    "Timeline",
    "curvature_over_time",
    "forman_ricci",
    "ollivier_ricci",
    "ricci_communities",
    "ricci_flow",
]
