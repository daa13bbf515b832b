"""Graph attention coefficients from two scores per node."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from geomoe.compiled import Array, kernel
from geomoe.nn.fused.dispatch import array, empty, is_fusable
from geomoe.nn.sparse import Pattern, gather

SLOPE = 0.2


def attention(pattern: Pattern, scores: Tensor) -> Tensor:
    """For each entry ``(i, j)``, the softmax over ``j`` of ``LeakyReLU(scores[i, 0] + scores[j, 1])``."""
    if not is_fusable(scores):
        return plain_attention(pattern, scores)
    coefficients: Tensor = _Attention.apply(pattern, scores)
    return coefficients


def plain_attention(pattern: Pattern, scores: Tensor) -> Tensor:
    summed = gather(scores[:, 0], pattern.rows) + gather(scores[:, 1], pattern.columns)
    return pattern.softmax(functional.leaky_relu(summed, SLOPE))


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, scores: Tensor) -> Tensor:
        ctx.csr = array(pattern.indptr), array(pattern.columns)
        coefficients = empty(len(pattern.columns))
        _shifted_scores(*ctx.csr, array(scores), array(coefficients))
        _normalise(ctx.csr[0], array(coefficients.exp_()))  # PyTorch's exp is vectorised.
        ctx.save_for_backward(scores, coefficients)
        return coefficients

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        scores, coefficients = ctx.saved_tensors
        grad_scores = empty(*scores.shape).zero_()
        _backward(*ctx.csr, array(scores), array(coefficients), array(grad), array(grad_scores))
        return None, grad_scores


@kernel
def _shifted_scores(indptr: Array, columns: Array, scores: Array, out: Array) -> None:
    for row in range(len(indptr) - 1):
        start, end = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        largest = np.float32(-math.inf)
        for entry in range(start, end):
            summed = scores[row, 0] + scores[np.uint64(columns[entry]), 1]
            out[entry] = max(summed, np.float32(SLOPE) * summed)
            largest = max(largest, out[entry])
        for entry in range(start, end):
            out[entry] -= largest


@kernel
def _normalise(indptr: Array, values: Array) -> None:
    for row in range(len(indptr) - 1):
        start, end = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        total = np.float32(0)
        for entry in range(start, end):
            total += values[entry]
        for entry in range(start, end):
            values[entry] /= total


@kernel
def _backward(
    indptr: Array, columns: Array, scores: Array, coefficients: Array, grad: Array, out: Array
) -> None:
    for row in range(len(indptr) - 1):
        start, end = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        mean, row_total = np.float32(0), np.float32(0)
        for entry in range(start, end):
            mean += coefficients[entry] * grad[entry]
        for entry in range(start, end):
            column = np.uint64(columns[entry])
            slope = np.float32(1 if scores[row, 0] + scores[column, 1] > 0 else SLOPE)
            share = coefficients[entry] * (grad[entry] - mean) * slope
            row_total += share
            out[column, 1] += share
        out[row, 0] = row_total
