"""Manifolds, graph layers, the two GeoMoEs and their losses, as plain PyTorch modules."""

from geomoe.nn.conv.attention import HGATConv
from geomoe.nn.conv.gcn import SphericalGCNConv
from geomoe.nn.conv.gil import GILConv
from geomoe.nn.conv.lorentz import HyboNetConv, LGCNConv, LResNetConv
from geomoe.nn.conv.stereographic import HGCNConv, HGNNConv, KappaGCNConv
from geomoe.nn.losses import GeometricLoss
from geomoe.nn.manifolds import Euclidean, Lorentz, Manifold, PoincareBall, Sphere, Stereographic
from geomoe.nn.models.geomoe import GeoMoE
from geomoe.nn.models.layerwise import LayerwiseGeoMoE

__all__ = [
    "Euclidean",
    "GILConv",
    "GeoMoE",
    "GeometricLoss",
    "HGATConv",
    "HGCNConv",
    "HGNNConv",
    "HyboNetConv",
    "KappaGCNConv",
    "LGCNConv",
    "LResNetConv",
    "LayerwiseGeoMoE",
    "Lorentz",
    "Manifold",
    "PoincareBall",
    "Sphere",
    "SphericalGCNConv",
    "Stereographic",
]
