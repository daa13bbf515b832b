"""The geometry that suits each node's curvature (equations 7 and 9 of the GeoMoE paper).

A threshold cuts the curvature axis into three regions: hyperbolic below its negative, spherical
above it, and Euclidean in between.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

GEOMETRIES = ("euclidean", "hyperbolic", "spherical")


def check_curvature(curvature: Tensor, num_nodes: int) -> None:
    """Raise a `ValueError` unless `curvature` has one value for each node."""
    if curvature.shape != (num_nodes,):
        raise ValueError(
            f"curvature must have a value per node, ({num_nodes},), not {curvature.shape}. "
            "Pass edge weights by keyword, as edge_weight."
        )


def regions(curvature: Tensor, threshold: float, geometries: Sequence[str] = GEOMETRIES) -> Tensor:
    """Assign each node to the geometry that suits its curvature (equation 9).

    Args:
        curvature: Each node's curvature, of shape `(nodes,)`.
        threshold: Curvature within this distance of zero counts as flat.
        geometries: The geometries to choose from. A node whose region is absent gets the nearest.

    Returns:
        Each node's index into `geometries`.
    """
    return _margins(curvature, threshold, geometries).T.contiguous().argmax(1)


def log_targets(
    curvature: Tensor, threshold: float, smoothing: float, geometries: Sequence[str] = GEOMETRIES
) -> Tensor:
    """Return the logs of the weights that the gate is trained toward (equation 7).

    Args:
        curvature: Each node's curvature, of shape `(nodes,)`.
        threshold: Curvature within this distance of zero counts as flat.
        smoothing: The range of curvature over which the weight passes between two geometries.
        geometries: The geometries over which each node's weights sum to 1.

    Returns:
        A tensor of shape `(geometries, nodes)`.
    """
    margins = _margins(curvature, threshold, geometries)
    return functional.logsigmoid(margins / smoothing).log_softmax(0)


def _margins(curvature: Tensor, threshold: float, geometries: Sequence[str]) -> Tensor:
    """Return how far inside each region each node lies, with shape `(geometries, nodes)`."""
    margins = {
        "euclidean": threshold - curvature.abs(),
        "hyperbolic": -curvature - threshold,
        "spherical": curvature - threshold,
    }
    return torch.stack([margins[geometry] for geometry in geometries])
