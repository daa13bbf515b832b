"""Graph layers, and the name of each as an expert of its geometry."""

from collections.abc import Callable

from geomoe.nn.conv.attention import EuclideanGATConv, HGATConv
from geomoe.nn.conv.base import ManifoldConv
from geomoe.nn.conv.gcn import EuclideanGCNConv, SphericalGCNConv
from geomoe.nn.conv.gil import GILConv
from geomoe.nn.conv.lorentz import HyboNetConv, LGCNConv, LResNetConv
from geomoe.nn.conv.stereographic import HGCNConv, HGNNConv, KappaGCNConv
from geomoe.nn.manifolds import Lorentz, Manifold, Sphere, Stereographic

_FLAT: dict[str, Callable[[int, int], ManifoldConv]] = {
    "gcn": EuclideanGCNConv,
    "gat": EuclideanGATConv,
}
_CURVED: dict[str, tuple[Callable[..., ManifoldConv], type[Manifold]]] = {
    "hgat": (HGATConv, Stereographic),
    "hgnn": (HGNNConv, Stereographic),
    "hgcn": (HGCNConv, Stereographic),
    "gil": (GILConv, Stereographic),
    "kappa-gcn": (KappaGCNConv, Stereographic),
    "lgcn": (LGCNConv, Lorentz),
    "hybonet": (HyboNetConv, Lorentz),
    "lresnet": (LResNetConv, Lorentz),
    "spherical-gcn": (SphericalGCNConv, Sphere),
}

# The first of each is the paper's. A flat layer may stand in anywhere, as a control.
LAYERS = {
    "euclidean": tuple(_FLAT),
    "hyperbolic": (*(name for name in _CURVED if name != "spherical-gcn"), *_FLAT),
    "spherical": ("spherical-gcn", "kappa-gcn", *_FLAT),
}


def make_layer(
    name: str, in_channels: int, out_channels: int, curvature: float, learnable: bool
) -> ManifoldConv:
    if name in _FLAT:
        return _FLAT[name](in_channels, out_channels)
    layer, manifold = _CURVED[name]
    return layer(in_channels, out_channels, manifold(curvature, learnable))
