"""Decides whether the kernels can serve some tensors, and passes tensors to them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from geomoe._jit import Array
from geomoe._jit.parallel import new_schedule
from geomoe.nn.manifolds import Manifold


def can_use_kernels(*tensors: Tensor) -> bool:
    """Return whether all the tensors are float32 on the CPU, outside of `torch.compile`."""
    return not torch.compiler.is_compiling() and all(
        tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors
    )


def as_array(tensor: Tensor) -> Array:
    """Return a NumPy view of a contiguous tensor, or a contiguous copy of any other."""
    return tensor.contiguous().numpy(force=True)


def empty(*shape: int) -> Tensor:
    """Return an uninitialised float32 tensor on the CPU, whatever PyTorch's defaults are."""
    return torch.empty(shape, dtype=torch.float32, device="cpu")


def launch(kernel: Callable[..., None], *arguments: Any) -> None:
    """Run a kernel on PyTorch's threads.

    The kernel receives a schedule for `parallel_blocks`, and then the arguments. Each tensor goes
    through `as_array`, so a tensor that the kernel writes to must be contiguous.
    """
    schedule = new_schedule(torch._C.__file__, torch.get_num_threads())
    kernel(schedule, *(as_array(arg) if isinstance(arg, Tensor) else arg for arg in arguments))


def at_unit_curvature(manifold: Manifold, apply: Callable[..., Tensor], *vectors: Tensor) -> Tensor:
    """Apply a function that assumes a curvature of 1 or -1 to tangent vectors of `manifold`.

    Any other curvature is only a change of units, so the inputs and the result are rescaled.
    """
    if manifold.has_unit_curvature:
        return apply(*vectors)
    return apply(*(manifold.scale * vector for vector in vectors)) / manifold.scale
