"""The gate-weighted sum of the experts (equation 4)."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geomoe._jit import Array, kernel
from geomoe.nn.kernels.dispatch import empty, is_fusable, launch
from geomoe.nn.kernels.lanes import LANES, load, row_dot, store, zeros
from geomoe.nn.kernels.team import BLOCK, blocks


def fuse(experts: Tensor, weights: Tensor) -> Tensor:
    """For shapes ``(experts, nodes, width)`` and ``(experts, nodes)``."""
    if not is_fusable(experts, weights):
        return plain_fuse(experts, weights)
    fused: Tensor = _Fuse.apply(experts, weights)
    return fused


def plain_fuse(experts: Tensor, weights: Tensor) -> Tensor:
    return (weights[..., None] * experts).sum(0)


class _Fuse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, experts: Tensor, weights: Tensor) -> Tensor:
        fused = empty(*experts.shape[1:])
        launch(_forward, experts.flatten(0, 1), weights, fused)
        ctx.save_for_backward(experts, weights)
        return fused

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        experts, weights = ctx.saved_tensors
        grads = empty(*experts.shape), empty(*weights.shape)
        launch(_backward, experts.flatten(0, 1), weights, grad, grads[0].flatten(0, 1), grads[1])
        return grads


@kernel
def _forward(team: Array, experts: Array, weights: Array, fused: Array) -> None:
    nodes = len(fused)
    for start, stop in blocks(team, nodes, BLOCK):
        for node in range(start, stop):
            for column in range(0, fused.shape[1], LANES):
                sums = zeros()
                for expert in range(len(weights)):
                    sums += weights[expert, node] * load(experts, expert * nodes + node, column)
                store(fused, node, column, sums)


@kernel
def _backward(
    team: Array, experts: Array, weights: Array, grad: Array, of_experts: Array, of_weights: Array
) -> None:
    nodes = len(grad)
    for start, stop in blocks(team, nodes, BLOCK):
        for expert in range(len(weights)):
            for node in range(start, stop):
                row = expert * nodes + node
                of_weights[expert, node] = row_dot(experts, row, grad, node)
                for column in range(0, grad.shape[1], LANES):
                    store(of_experts, row, column, weights[expert, node] * load(grad, node, column))
