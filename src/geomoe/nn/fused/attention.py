"""Graph attention coefficients between neighbours."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from geomoe._util.compiled import Array, kernel
from geomoe.nn.fused.dispatch import array, empty, is_fusable, launch
from geomoe.nn.fused.lanes import LANES, load, row_dot, store, zeros
from geomoe.nn.fused.products import entries_of
from geomoe.nn.fused.team import BLOCK, block_sums, blocks
from geomoe.nn.sparse import Pattern, gather

SLOPE = 0.2


def attention(pattern: Pattern, messages: Tensor, vectors: Tensor) -> Tensor:
    """For each entry ``(i, j)``, the softmax over ``j`` of ``LeakyReLU(a . t_i + b . t_j)``.

    ``messages`` holds the rows ``t``, and ``vectors`` the two rows ``a`` and ``b``.
    """
    if not is_fusable(messages, vectors):
        return plain_attention(pattern, messages, vectors)
    coefficients: Tensor = _Attention.apply(pattern, messages.contiguous(), vectors)
    return coefficients


def plain_attention(pattern: Pattern, messages: Tensor, vectors: Tensor) -> Tensor:
    own, other = vectors @ messages.T
    summed = gather(own, pattern.rows) + gather(other, pattern.columns)
    return pattern.softmax(functional.leaky_relu(summed, SLOPE))


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, messages: Tensor, vectors: Tensor) -> Tensor:
        indptr, columns = ctx.csr = array(pattern.indptr), array(pattern.columns)
        scores = ctx.scores = np.empty((len(messages), 2), np.float32)
        coefficients = empty(len(columns))
        values = array(coefficients)
        launch(_score, messages, vectors, scores)
        launch(_shifted_scores, indptr, columns, scores, values)
        launch(_normalise, indptr, np.exp(values, out=values))  # NumPy's exp is vectorised.
        ctx.save_for_backward(messages, vectors, coefficients)
        return coefficients

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        messages, vectors, coefficients = map(array, ctx.saved_tensors)
        grad_scores = np.zeros_like(ctx.scores)
        indptr, columns = ctx.csr
        _backward(indptr, columns, ctx.scores, coefficients, array(grad), grad_scores)
        of_messages, of_vectors = empty(*messages.shape), block_sums(len(messages), *vectors.shape)
        launch(_score_backward, messages, vectors, grad_scores, of_messages, of_vectors)
        return None, of_messages, torch.from_numpy(of_vectors.sum(0))


@kernel
def _score(team: Array, messages: Array, vectors: Array, scores: Array) -> None:
    for start, stop in blocks(team, len(scores), BLOCK):
        for row in range(start, stop):
            for side in range(2):
                scores[row, side] = row_dot(messages, row, vectors, side)


@kernel
def _score_backward(
    team: Array, messages: Array, vectors: Array, grad: Array, of_messages: Array, of_vectors: Array
) -> None:
    for start, stop in blocks(team, len(grad), BLOCK):
        for column in range(0, messages.shape[1], LANES):
            own, other = load(vectors, 0, column), load(vectors, 1, column)
            of_own = of_other = zeros()
            for row in range(start, stop):
                store(of_messages, row, column, grad[row, 0] * own + grad[row, 1] * other)
                message = load(messages, row, column)
                of_own += grad[row, 0] * message
                of_other += grad[row, 1] * message
            store(of_vectors[start // BLOCK], 0, column, of_own)
            store(of_vectors[start // BLOCK], 1, column, of_other)


@kernel
def _shifted_scores(team: Array, indptr: Array, columns: Array, scores: Array, out: Array) -> None:
    rows = len(indptr) - 1
    for start, stop in blocks(team, rows, BLOCK):
        for row in range(start, stop):
            largest = np.float32(-math.inf)
            for entry in entries_of(indptr, row):
                summed = scores[row, 0] + scores[np.uint64(columns[entry]), 1]
                out[entry] = max(summed, np.float32(SLOPE) * summed)
                largest = max(largest, out[entry])
            for entry in entries_of(indptr, row):
                out[entry] -= largest


@kernel
def _normalise(team: Array, indptr: Array, values: Array) -> None:
    rows = len(indptr) - 1
    for start, stop in blocks(team, rows, BLOCK):
        for row in range(start, stop):
            total = np.float32(0)
            for entry in entries_of(indptr, row):
                total += values[entry]
            for entry in entries_of(indptr, row):
                values[entry] /= total


@kernel
def _backward(
    indptr: Array, columns: Array, scores: Array, coefficients: Array, grad: Array, out: Array
) -> None:
    for row in range(len(indptr) - 1):
        mean, row_total = np.float32(0), np.float32(0)
        for entry in entries_of(indptr, row):
            mean += coefficients[entry] * grad[entry]
        for entry in entries_of(indptr, row):
            column = np.uint64(columns[entry])
            slope = np.float32(1 if scores[row, 0] + scores[column, 1] > 0 else SLOPE)
            share = coefficients[entry] * (grad[entry] - mean) * slope
            row_total += share
            out[column, 1] += share
        out[row, 0] = row_total
