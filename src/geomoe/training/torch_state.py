"""Shields a call from the modes and defaults that its caller has given PyTorch.

Each change here holds for the calling thread alone, so the program's other threads see none.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

_FLOAT_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.eye, torch.rand, torch.randn}
_FLOAT_FACTORIES |= {torch.linspace, torch.logspace}
_INFERRING_FACTORIES = {torch.tensor, torch.as_tensor, torch.full, torch.arange}
_CONVERSIONS = {Tensor.double, Tensor.half, Tensor.bfloat16, Tensor.type}


@contextmanager
def standard_defaults(device: torch.device) -> Iterator[None]:
    """Turns autocast off, and makes new tensors float32 on the CPU unless they say otherwise."""
    with ExitStack() as changes:
        for device_type in {"cpu", device.type}:
            changes.enter_context(torch.autocast(device_type, enabled=False))
        # These two slow every operation down, so they are entered only where they are needed.
        if torch.get_default_device().type != "cpu":
            changes.enter_context(torch.device("cpu"))
        if torch.get_default_dtype() != torch.float32:
            changes.enter_context(_Float32Factories())
        yield


class _Float32Factories(TorchFunctionMode):
    """Stands in for ``torch.set_default_dtype``, which would change every thread's default."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _FLOAT_FACTORIES and kwargs.get("dtype") is None:
            return function(*args, **kwargs | {"dtype": torch.float32})
        result = function(*args, **kwargs)
        has_default = isinstance(result, Tensor) and result.dtype == torch.get_default_dtype()
        if not has_default or function in _CONVERSIONS:
            return result
        if any(map(_decides_float_type, tree_leaves((args, kwargs)))):
            return result
        if function in _INFERRING_FACTORIES:
            return function(*args, **kwargs | {"dtype": torch.float32})
        return result.float()  # Integers were promoted, as in a division.


def _decides_float_type(argument: Any) -> bool:
    if isinstance(argument, np.ndarray | np.generic):
        return argument.dtype.kind in "fc"
    if isinstance(argument, Tensor):
        return argument.is_floating_point() or argument.is_complex()
    return isinstance(argument, torch.dtype)
