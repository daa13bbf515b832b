"""Graph layers, and the names by which they are chosen as experts."""

from collections.abc import Callable
from itertools import pairwise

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

# The layers that can be each geometry's expert. The first is the paper's choice, and a flat layer
# may stand in for a curved one as a control.
LAYERS = {
    "euclidean": tuple(_FLAT),
    "hyperbolic": (*(name for name in _CURVED if name != "spherical-gcn"), *_FLAT),
    "spherical": ("spherical-gcn", "kappa-gcn", *_FLAT),
}
# The layers whose authors apply dropout to the weights (and any attention), not to hidden values.
WEIGHT_DROPOUT_LAYERS = ("hgat", "hgcn", "lgcn")


def check_layer_name(geometry: str, name: str) -> None:
    """Raise a `ValueError` unless the named layer can be this geometry's expert."""
    if name not in LAYERS[geometry]:
        raise ValueError(f"A {geometry} expert is one of {LAYERS[geometry]}, not {name!r}.")


def layer_sizes(in_channels: int, hidden_channels: int, num_layers: int) -> list[tuple[int, int]]:
    """Return the input and output width of each layer in a stack of constant width."""
    return list(pairwise([in_channels] + [hidden_channels] * num_layers))


def make_layer(
    name: str,
    in_channels: int,
    out_channels: int,
    curvature: float,
    learnable: bool,
    dropout: float = 0.0,
) -> ManifoldConv:
    """Build the named layer on a new manifold of this curvature, which a flat layer ignores.

    Only the layers in `WEIGHT_DROPOUT_LAYERS` use `dropout`.
    """
    if name in _FLAT:
        return _FLAT[name](in_channels, out_channels)
    layer, manifold = _CURVED[name]
    options = {"dropout": dropout} if name in WEIGHT_DROPOUT_LAYERS else {}
    return layer(in_channels, out_channels, manifold(curvature, learnable), **options)
