"""Chooses between a kernel and its twin, and hands tensors to kernels."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from geomoe.compiled import Array, subroutine
from geomoe.nn.manifolds import Manifold


def is_fusable(*tensors: Tensor) -> bool:
    return not torch.compiler.is_compiling() and all(
        tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors
    )


def array(tensor: Tensor) -> Array:
    """A view of a contiguous tensor; a copy of any other."""
    return tensor.detach().contiguous().numpy()


def empty(*shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu")


def at_unit_curvature(manifold: Manifold, apply: Callable[[Tensor], Tensor], v: Tensor) -> Tensor:
    """Kernels assume curvature of magnitude 1; any other is a change of units around them."""
    scale = manifold.scale
    return apply(v) if isinstance(scale, float) and scale == 1 else apply(scale * v) / scale


@subroutine
def row_dot(left: Array, left_row: int, right: Array, right_row: int) -> float:
    total = np.float32(0)
    for column in range(left.shape[1]):
        total += left[left_row, column] * right[right_row, column]
    return np.float64(total)
