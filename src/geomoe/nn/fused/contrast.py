"""The cosine similarities that equation 10 compares."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from geomoe._util.compiled import Array, kernel
from geomoe.nn.fused.dispatch import array, empty, is_fusable, launch
from geomoe.nn.fused.lanes import add_scaled_row, row_dot
from geomoe.nn.fused.team import BLOCK, blocks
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
    """Stacks all vectors in one table, the fused ones last, and names each cosine's partner row."""

    @staticmethod
    def forward(ctx: Any, fused: Tensor, experts: Tensor, others: Tensor) -> Tensor:
        vectors = torch.cat([experts.flatten(0, 1), fused])
        first = len(vectors) - len(fused)
        partners = torch.cat([torch.arange(first).view(len(experts), -1), others + first])
        cosines, inverse_norms = empty(*partners.shape), empty(len(vectors))
        launch(_invert_norms, vectors, inverse_norms)
        launch(_forward, vectors, partners, inverse_norms, cosines)
        ctx.save_for_backward(vectors, partners, inverse_norms, cosines)
        ctx.experts_shape = experts.shape
        return cosines

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        out = torch.zeros_like(ctx.saved_tensors[0])
        _backward(*map(array, [*ctx.saved_tensors, grad, out]))
        first = len(out) - grad.size(1)
        return out[first:], out[:first].view(ctx.experts_shape), None


@kernel
def _invert_norms(team: Array, vectors: Array, out: Array) -> None:
    for start, stop in blocks(team, len(out), BLOCK):
        for row in range(start, stop):
            out[row] = 1 / max(math.sqrt(row_dot(vectors, row, vectors, row)), _LEAST_NORM)


@kernel
def _forward(
    team: Array, vectors: Array, partners: Array, inverse_norms: Array, cosines: Array
) -> None:
    nodes = partners.shape[1]
    for start, stop in blocks(team, nodes, BLOCK):
        for slot in range(len(partners)):
            for node in range(start, stop):
                anchor, partner = len(vectors) - nodes + node, partners[slot, node]
                product = row_dot(vectors, anchor, vectors, partner)
                cosines[slot, node] = product * inverse_norms[anchor] * inverse_norms[partner]


@kernel
def _backward(
    vectors: Array, partners: Array, inverse_norms: Array, cosines: Array, grad: Array, out: Array
) -> None:
    first = len(vectors) - partners.shape[1]
    for slot in range(len(partners)):
        for node in range(partners.shape[1]):
            anchor, partner = first + node, partners[slot, node]
            across = grad[slot, node] * inverse_norms[anchor] * inverse_norms[partner]
            along = grad[slot, node] * cosines[slot, node]
            add_scaled_row(out, anchor, across, vectors, partner)
            add_scaled_row(out, partner, across, vectors, anchor)
            add_scaled_row(out, anchor, -along * inverse_norms[anchor] ** 2, vectors, anchor)
            add_scaled_row(out, partner, -along * inverse_norms[partner] ** 2, vectors, partner)
