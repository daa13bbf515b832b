"""The cosine similarities that equation 10 compares."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from geomoe._jit import Array, kernel, subroutine
from geomoe.nn.kernels.dispatch import array, empty, is_fusable, launch
from geomoe.nn.kernels.lanes import LANES, add_to, load, row_dot, store, zeros
from geomoe.nn.kernels.team import BLOCK, blocks
from geomoe.nn.sparse import gather

_LEAST_NORM = 1e-6


def similarities(fused: Tensor, experts: Tensor, others: Tensor) -> Tensor:
    """Each node's fused vector against its own experts' vectors, then other nodes' fused vectors.

    The shapes are ``(nodes, width)``, ``(experts, nodes, width)`` and ``(others, nodes)``.
    The result has shape ``(experts + others, nodes)``.
    """
    if not is_fusable(fused, experts):
        return plain_similarities(fused, experts, others)
    cosines: Tensor = _Similarities.apply(fused, experts, others)
    return cosines


def plain_similarities(fused: Tensor, experts: Tensor, others: Tensor) -> Tensor:
    fused, experts = (functional.normalize(v, dim=-1, eps=_LEAST_NORM) for v in (fused, experts))
    of_others = gather(fused, others.flatten()).view(len(others), *fused.shape)
    return (torch.cat([experts, of_others]) * fused).sum(-1)


class _Similarities(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fused: Tensor, experts: Tensor, others: Tensor) -> Tensor:
        fused, experts = fused.contiguous(), experts.contiguous()
        cosines = empty(len(experts) + len(others), len(fused))
        # Inverse norms, with the fused vectors' in the last row.
        inverses = ctx.inverses = np.empty((len(experts) + 1, len(fused)), "f4")
        launch(_invert_norms, fused, experts, inverses)
        launch(_forward, fused, experts, others, inverses, cosines)
        ctx.save_for_backward(fused, experts, others, cosines)
        return cosines

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        fused, experts, others, cosines = map(array, ctx.saved_tensors)
        of_fused, of_experts = empty(*fused.shape), empty(*experts.shape)
        given = others, ctx.inverses, cosines, array(grad), array(of_fused)
        launch(_backward, fused, experts, *given, of_experts)
        _others_backward(fused, *given)
        return of_fused, of_experts, None


@subroutine
def _inverse_norm(vectors: Array, row: int) -> float:
    return 1 / max(math.sqrt(row_dot(vectors, row, vectors, row)), _LEAST_NORM)


@kernel
def _invert_norms(team: Array, fused: Array, experts: Array, out: Array) -> None:
    for start, stop in blocks(team, len(fused), BLOCK):
        for slot in range(len(out)):
            vectors = experts[slot] if slot < len(experts) else fused
            for node in range(start, stop):
                out[slot, node] = _inverse_norm(vectors, node)


@subroutine
def _partner(experts: Array, others: Array, slot: int, node: int) -> tuple[int, int]:
    """Its row of the inverse norms, and its node."""
    return (
        (slot, node) if slot < len(experts) else (len(experts), others[slot - len(experts), node])
    )


@kernel
def _forward(
    team: Array, fused: Array, experts: Array, others: Array, inverses: Array, cosines: Array
) -> None:
    for start, stop in blocks(team, len(fused), BLOCK):
        for slot in range(len(cosines)):
            vectors = experts[slot] if slot < len(experts) else fused
            for node in range(start, stop):
                kind, other = _partner(experts, others, slot, node)
                scale = inverses[-1, node] * inverses[kind, other]
                cosines[slot, node] = scale * row_dot(fused, node, vectors, other)


@kernel
def _backward(
    team: Array,
    fused: Array,
    experts: Array,
    others: Array,
    inverses: Array,
    cosines: Array,
    grad: Array,
    of_fused: Array,
    of_experts: Array,
) -> None:
    """All that a node gives to its own vectors."""
    for start, stop in blocks(team, len(fused), BLOCK):
        for node in range(start, stop):
            for channel in range(0, fused.shape[1], LANES):
                own, sums = inverses[-1, node] * load(fused, node, channel), zeros()
                for slot in range(len(cosines)):
                    kind, other = _partner(experts, others, slot, node)
                    vectors = experts[slot] if slot < len(experts) else fused
                    unit = inverses[kind, other] * load(vectors, other, channel)
                    sums += grad[slot, node] * (unit + -cosines[slot, node] * own)
                    if slot < len(experts):
                        across = own + -cosines[slot, node] * unit
                        store(
                            of_experts[slot],
                            node,
                            channel,
                            grad[slot, node] * inverses[slot, node] * across,
                        )
                store(of_fused, node, channel, inverses[-1, node] * sums)


@kernel
def _others_backward(
    fused: Array, others: Array, inverses: Array, cosines: Array, grad: Array, of_fused: Array
) -> None:
    """On one thread, since many nodes give to the same other."""
    for place in range(len(others)):
        slot = len(cosines) - len(others) + place
        for node in range(len(fused)):
            other = others[place, node]
            factor, along = (
                grad[slot, node] * inverses[-1, other],
                -cosines[slot, node] * inverses[-1, other],
            )
            for channel in range(0, fused.shape[1], LANES):
                across = inverses[-1, node] * load(fused, node, channel) + along * load(
                    fused, other, channel
                )
                add_to(of_fused, other, channel, factor * across)
