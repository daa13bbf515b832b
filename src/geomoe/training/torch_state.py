"""Protects training and prediction from the autocast mode and tensor defaults of the caller.

Every change here applies only to the calling thread, so the program's other threads are unaffected.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

# These functions create tensors of the default float type unless they are given a `dtype`.
_FLOAT_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.eye, torch.rand, torch.randn}
_FLOAT_FACTORIES |= {torch.linspace, torch.logspace}
# These functions infer the type from their arguments, and use the default type for Python floats.
_INFERRING_FACTORIES = {torch.tensor, torch.as_tensor, torch.full, torch.arange}
_CONVERSIONS = {Tensor.double, Tensor.half, Tensor.bfloat16, Tensor.type}


@contextmanager
def standard_defaults(device: torch.device) -> Iterator[None]:
    """Within the context, turn autocast off and create tensors as float32 on the CPU by default.

    Autocast is turned off for the CPU and for `device`.
    """
    with ExitStack() as changes:
        for device_type in {"cpu", device.type}:
            changes.enter_context(torch.autocast(device_type, enabled=False))
        # The next two modes slow every operation down, so they are entered only if needed.
        if torch.get_default_device().type != "cpu":
            changes.enter_context(torch.device("cpu"))
        if torch.get_default_dtype() != torch.float32:
            changes.enter_context(_Float32Factories())
        yield


class _Float32Factories(TorchFunctionMode):
    """Makes operations return float32 wherever they would return PyTorch's default float type.

    `torch.set_default_dtype` would do the same, but for every thread.
    """

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _FLOAT_FACTORIES and kwargs.get("dtype") is None:
            return function(*args, **kwargs | {"dtype": torch.float32})
        result = function(*args, **kwargs)
        has_default_type = isinstance(result, Tensor) and result.dtype == torch.get_default_dtype()
        if not has_default_type or function in _CONVERSIONS:
            return result
        if any(map(_decides_float_type, tree_leaves((args, kwargs)))):
            return result
        if function in _INFERRING_FACTORIES:
            return function(*args, **kwargs | {"dtype": torch.float32})
        return result.float()  # The operation promoted integers to floats, as division does.


def _decides_float_type(argument: Any) -> bool:
    """Return whether an argument fixes the result's float type, so that the default is unused."""
    if isinstance(argument, np.ndarray | np.generic):
        return argument.dtype.kind in "fc"
    if isinstance(argument, Tensor):
        return argument.is_floating_point() or argument.is_complex()
    return isinstance(argument, torch.dtype)
