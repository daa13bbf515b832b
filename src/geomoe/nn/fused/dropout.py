"""Dropout whose mask is a hash of each position, so that it is quick to draw and never stored."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from geomoe.compiled import Array, kernel
from geomoe.nn.fused.dispatch import array, empty, is_fusable


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """As ``torch.nn.functional.dropout``, and seeded by PyTorch's generator too."""
    if not training or rate == 0:
        return x
    if not (is_fusable(x) and 0 < rate < 1):
        return functional.dropout(x, rate)
    dropped: Tensor = _Dropout.apply(x, rate, int(torch.randint(1 << 32, (), device="cpu")))
    return dropped


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, seed: int) -> Tensor:
        ctx.rate, ctx.seed = rate, seed
        out = empty(*x.shape)
        _drop(array(x).ravel(), rate, seed, array(out).ravel())
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Dropout.apply(grad, ctx.rate, ctx.seed), None, None


@kernel
def _drop(x: Array, rate: float, seed: int, out: Array) -> None:
    threshold, gain = np.uint32(rate * 2**32), np.float32(1 / (1 - rate))
    for index in range(len(x)):
        # The finaliser of MurmurHash3.
        bits = np.uint32(index * 0x9E3779B1 ^ seed)
        bits = np.uint32((bits ^ bits >> 16) * 0x85EBCA6B)
        bits = np.uint32((bits ^ bits >> 13) * 0xC2B2AE35)
        out[index] = x[index] * (gain if bits >= threshold else np.float32(0))
