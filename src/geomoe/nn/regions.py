"""Which geometry a node's curvature calls for."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

GEOMETRIES = ("euclidean", "hyperbolic", "spherical")


def check_curvature(curvature: Tensor, nodes: int) -> None:
    if curvature.shape != (nodes,):
        raise ValueError(
            f"curvature must have a value per node, ({nodes},), not {curvature.shape}."
        )


def _margins(curvature: Tensor, threshold: float, geometries: Sequence[str]) -> Tensor:
    """How far inside each geometry's region each node lies; shape ``(geometries, nodes)``."""
    inside = {
        "euclidean": threshold - curvature.abs(),
        "hyperbolic": -curvature - threshold,
        "spherical": curvature - threshold,
    }
    return torch.stack([inside[geometry] for geometry in geometries])


def log_targets(
    curvature: Tensor, threshold: float, smoothing: float, geometries: Sequence[str] = GEOMETRIES
) -> Tensor:
    """Logs of equation 7, normalised over ``geometries``; shape ``(geometries, nodes)``."""
    margins = _margins(curvature, threshold, geometries)
    return functional.logsigmoid(margins / smoothing).log_softmax(0)


def regions(curvature: Tensor, threshold: float, geometries: Sequence[str] = GEOMETRIES) -> Tensor:
    """Equation 9: each node's position in ``geometries``, or the nearest if its own is absent."""
    return _margins(curvature, threshold, geometries).T.contiguous().argmax(1)
