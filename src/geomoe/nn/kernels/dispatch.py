"""Chooses between a kernel and its twin, and hands tensors to kernels."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from geomoe._jit import Array
from geomoe.nn.kernels.team import new_team
from geomoe.nn.manifolds import Manifold


def is_fusable(*tensors: Tensor) -> bool:
    return not torch.compiler.is_compiling() and all(
        tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors
    )


def array(tensor: Tensor) -> Array:
    """A view of a contiguous tensor; a copy of any other."""
    return tensor.contiguous().numpy(force=True)


def empty(*shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu")


def launch(function: Callable[..., None], *arguments: Any) -> None:
    """Runs a kernel whose first argument is its team."""
    function(new_team(), *(array(own) if isinstance(own, Tensor) else own for own in arguments))


def at_unit_curvature(manifold: Manifold, apply: Callable[..., Tensor], *vectors: Tensor) -> Tensor:
    """For kernels that assume curvature of magnitude 1. Any other is a change of units."""
    if manifold.has_unit_curvature:
        return apply(*vectors)
    return apply(*(manifold.scale * own for own in vectors)) / manifold.scale
