"""A second device for machines without one: tensors that claim to be on `meta`, and hold values.

As on a GPU, they cannot become NumPy arrays or meet the CPU's tensors, and no kernel takes them.
"""

import sys
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from geomoe.nn.network import Network
from geomoe.training import runtime

DEVICE = torch.device("meta")
aten = torch.ops.aten
CROSSING = {aten._to_copy, aten.copy_, aten.to}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Elsewhere(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        strides = None if held.is_sparse else held.stride()
        wrapper = cls._make_wrapper_subclass(
            cls, held.shape, strides, dtype=held.dtype, device=DEVICE, layout=held.layout
        )
        wrapper.held = held
        return wrapper

    def tolist(self):
        return self.held.tolist()

    def __repr__(self):
        return f"Elsewhere({self.held})"

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


class _Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


class _Literals(TorchFunctionMode):
    """What makes or swaps a tensor before any dispatch."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if args and isinstance(tensor := args[0], Elsewhere):
            if function is torch.Tensor.new_tensor:
                return Elsewhere(tensor.held.new_tensor(*args[1:], **kwargs))
            if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
                args = tensor, _as_index(args[1]), *(_as_value(tensor, value) for value in args[2:])
            if function == torch.Tensor.data.__set__:
                tensor.held = args[1].held
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": None}).to(DEVICE)
        return function(*args, **kwargs)


def _as_index(index):
    if isinstance(index, tuple):
        return tuple(map(_as_index, index))
    return torch.as_tensor(index) if isinstance(index, list | np.ndarray) else index


def _as_value(tensor, value):
    return value if torch.is_tensor(value) else Elsewhere(tensor.held.new_tensor(value))


def _move(network, device):
    """As `Module.to`, which would untie shared weights when their type changes."""
    moved = {}
    for module in network.modules():
        for name, tensor in module.named_parameters(recurse=False):
            there = torch.nn.Parameter(tensor.detach().to(device), tensor.requires_grad)
            setattr(module, name, moved.setdefault(tensor, there))
        for name, tensor in module.named_buffers(recurse=False):
            setattr(module, name, tensor.to(device))
    return network


def _inference_mode(mode=True):
    """Only turn gradients off, since views of a wrapper subclass fail in real inference mode."""
    return torch.no_grad() if mode else torch.autograd.inference_mode(False)


@contextmanager
def stand_in_device():
    with pytest.MonkeyPatch.context() as patch, _Literals(), _Operations():
        patch.setattr(runtime, "_resolve_device", torch.device)
        patch.setattr(Network, "to", _move)
        patch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
        patch.setattr(torch, "inference_mode", _inference_mode)
        patch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda _: 0)
        yield DEVICE.type


def _run(operation, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    moved = [tensor for tensor in tensors if isinstance(tensor, Elsewhere)]
    assert len(moved) == sum(tensor.is_meta for tensor in tensors), "a tensor has lost its values"
    wanted = kwargs.get("device")
    if not moved and wanted != DEVICE:
        return operation(*args, **kwargs)
    if operation.overloadpacket in INDEXING:  # An index may stay on the CPU.
        tensors = [args[0], *(value for value in args[2:3] if isinstance(value, torch.Tensor))]
    stayed = [tensor for tensor in tensors if tensor.is_cpu and tensor.dim()]
    if moved and stayed and operation.overloadpacket not in CROSSING:
        raise RuntimeError(f"{operation} was given tensors on two devices.")
    inputs = {id(tensor.held): tensor for tensor in moved} | {
        id(tensor): tensor for tensor in stayed
    }
    args, kwargs = tree_map_only(Elsewhere, lambda tensor: tensor.held, (args, kwargs))
    result = operation(*args, **kwargs | ({"device": torch.device("cpu")} if wanted else {}))
    if wanted and wanted != DEVICE:
        return result
    return tree_map_only(
        torch.Tensor,
        lambda tensor: inputs[id(tensor)] if id(tensor) in inputs else Elsewhere(tensor),
        result,
    )
