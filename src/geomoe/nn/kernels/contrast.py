"""The cosine similarities in the contrastive loss, which is equation 10 of the GeoMoE paper.

Each node's fused vector is compared with a list of *partners*. These are the node's vector from
each expert, followed by the fused vectors of its negative nodes.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from geomoe._jit import Array, kernel, subroutine
from geomoe._jit.parallel import BLOCK_ROWS, parallel_blocks
from geomoe._jit.simd import LANES, add_to, load, row_dot, store, zeros
from geomoe.nn.kernels.dispatch import as_array, empty, is_fusable, launch
from geomoe.nn.sparse import gather

_MIN_NORM = 1e-6
_FUSED = -1  # The row of the inverse norms that follows the experts' rows.


def similarities(fused: Tensor, experts: Tensor, negatives: Tensor) -> Tensor:
    """Return the cosine similarity of each node's fused vector with each of its partners.

    Args:
        fused: The fused vectors, with the shape `(nodes, channels)`.
        experts: The experts' vectors, with the shape `(experts, nodes, channels)`.
        negatives: Node indices, with the shape `(negatives, nodes)`.

    Returns:
        A tensor with the shape `(experts + negatives, nodes)`.
    """
    if not is_fusable(fused, experts):
        return plain_contrastive_cosines(fused, experts, negatives)
    cosines: Tensor = _Cosines.apply(fused, experts, negatives)
    return cosines


def plain_contrastive_cosines(fused: Tensor, experts: Tensor, negatives: Tensor) -> Tensor:
    """Return the same as `similarities`, in plain PyTorch."""
    fused, experts = (functional.normalize(v, dim=-1, eps=_MIN_NORM) for v in (fused, experts))
    negative_vectors = gather(fused, negatives.flatten()).view(len(negatives), *fused.shape)
    return (torch.cat([experts, negative_vectors]) * fused).sum(-1)


class _Cosines(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fused: Tensor, experts: Tensor, negatives: Tensor) -> Tensor:
        fused, experts = fused.contiguous(), experts.contiguous()
        cosines = empty(len(experts) + len(negatives), len(fused))
        ctx.inverse_norms = np.empty((len(experts) + 1, len(fused)), np.float32)
        launch(_invert_norms, fused, experts, ctx.inverse_norms)
        launch(_forward, fused, experts, negatives, ctx.inverse_norms, cosines)
        ctx.save_for_backward(fused, experts, negatives, cosines)
        return cosines

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        fused, experts, negatives, cosines = map(as_array, ctx.saved_tensors)
        grad_fused, grad_experts = empty(*fused.shape), empty(*experts.shape)
        shared = negatives, ctx.inverse_norms, cosines, as_array(grad), as_array(grad_fused)
        launch(_backward, fused, experts, *shared, grad_experts)
        _negatives_backward(fused, *shared)
        return grad_fused, grad_experts, None


@kernel
def _invert_norms(schedule: Array, fused: Array, experts: Array, out: Array) -> None:
    """Write the inverse norm of each vector, with a row per expert and a last row for `fused`."""
    for start, stop in parallel_blocks(schedule, len(fused), BLOCK_ROWS):
        for row in range(len(out)):
            vectors = experts[row] if row < len(experts) else fused
            for node in range(start, stop):
                norm = math.sqrt(row_dot(vectors, node, vectors, node))
                out[row, node] = 1 / max(norm, _MIN_NORM)


@subroutine
def _locate(experts: Array, negatives: Array, partner: int, node: int) -> tuple[int, int]:
    """Return the row of the inverse norms, and the node, at which a node's partner is found."""
    if partner < len(experts):
        return partner, node
    return len(experts), negatives[partner - len(experts), node]


@kernel
def _forward(
    schedule: Array,
    fused: Array,
    experts: Array,
    negatives: Array,
    inverse_norms: Array,
    cosines: Array,
) -> None:
    """Write `cosines[partner, node]` for every node and partner."""
    for start, stop in parallel_blocks(schedule, len(fused), BLOCK_ROWS):
        for partner in range(len(cosines)):
            vectors = experts[partner] if partner < len(experts) else fused
            for node in range(start, stop):
                row, other = _locate(experts, negatives, partner, node)
                scale = inverse_norms[_FUSED, node] * inverse_norms[row, other]
                cosines[partner, node] = scale * row_dot(fused, node, vectors, other)


@kernel
def _backward(
    schedule: Array,
    fused: Array,
    experts: Array,
    negatives: Array,
    inverse_norms: Array,
    cosines: Array,
    grad: Array,
    grad_fused: Array,
    grad_experts: Array,
) -> None:
    """Write the gradients that each node's cosines give to the vectors of that same node."""
    for start, stop in parallel_blocks(schedule, len(fused), BLOCK_ROWS):
        for node in range(start, stop):
            for channel in range(0, fused.shape[1], LANES):
                unit, sums = inverse_norms[_FUSED, node] * load(fused, node, channel), zeros()
                for partner in range(len(cosines)):
                    row, other = _locate(experts, negatives, partner, node)
                    vectors = experts[partner] if partner < len(experts) else fused
                    partner_unit = inverse_norms[row, other] * load(vectors, other, channel)
                    sums += grad[partner, node] * (partner_unit + -cosines[partner, node] * unit)
                    if partner < len(experts):
                        orthogonal = unit + -cosines[partner, node] * partner_unit
                        factor = grad[partner, node] * inverse_norms[partner, node]
                        store(grad_experts[partner], node, channel, factor * orthogonal)
                store(grad_fused, node, channel, inverse_norms[_FUSED, node] * sums)


@kernel
def _negatives_backward(
    fused: Array,
    negatives: Array,
    inverse_norms: Array,
    cosines: Array,
    grad: Array,
    grad_fused: Array,
) -> None:
    """Add the gradients that each node's cosines give to the fused vectors of its negatives.

    This runs on one thread, because many nodes can share a negative.
    """
    for negative in range(len(negatives)):
        partner = len(cosines) - len(negatives) + negative
        for node in range(len(fused)):
            other = negatives[negative, node]
            factor = grad[partner, node] * inverse_norms[_FUSED, other]
            projection = -cosines[partner, node] * inverse_norms[_FUSED, other]
            for channel in range(0, fused.shape[1], LANES):
                unit = inverse_norms[_FUSED, node] * load(fused, node, channel)
                orthogonal = unit + projection * load(fused, other, channel)
                add_to(grad_fused, other, channel, factor * orthogonal)
