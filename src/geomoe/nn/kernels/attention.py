"""The aggregation step of graph attention (GAT), as a weighted mean of neighbours' messages.

A row of the pattern is a *receiver*, and a column is a *sender*. The receivers are the first of the
senders, so both are rows of `messages`.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from geomoe._jit import Array, kernel
from geomoe._jit.parallel import BLOCK_ROWS, block_sums, parallel_blocks
from geomoe._jit.simd import LANES, add_to, load, row_dot, store, zeros
from geomoe.nn.kernels.csr import row_entries
from geomoe.nn.kernels.dispatch import as_array, can_use_kernels, empty, launch
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.sparse import Pattern, SparseMatrix, gather

NEGATIVE_SLOPE = 0.2  # The negative slope of the LeakyReLU in the attention logits.

_RECEIVER, _SENDER, _BIAS = range(3)  # The first two index the attention vectors and the scores.
_COEFFICIENT, _GRAD_SCORE = range(2)  # What the backward pass stores for each entry.


def attention_mean(
    pattern: Pattern, messages: Tensor, vectors: Tensor, bias: Tensor, dropout_rate: float
) -> Tensor:
    """Return each receiver's attention-weighted mean of its senders' messages, plus a bias.

    The coefficient of entry `(i, j)` is the softmax over `j` of `LeakyReLU(a . m_i + b . m_j)`.

    Args:
        pattern: The senders of each receiver.
        messages: The rows `m`, with the shape `(senders, channels)`.
        vectors: The attention vectors `a` and `b`, with the shape `(2, channels)`.
        bias: A vector that is added to each mean.
        dropout_rate: The probability of dropping each coefficient.
    """
    if not can_use_kernels(messages, vectors):
        return plain_attention_mean(pattern, messages, vectors, bias, dropout_rate)
    ones = messages.new_ones(len(pattern.columns) if dropout_rate else 0)
    mask = dropout(ones, dropout_rate, training=True)
    mean: Tensor = _AttentionMean.apply(pattern, messages, vectors, bias, mask)
    return mean


def plain_attention_mean(
    pattern: Pattern, messages: Tensor, vectors: Tensor, bias: Tensor, dropout_rate: float
) -> Tensor:
    """Return the same as `attention_mean`, in plain PyTorch."""
    receiver_scores, sender_scores = vectors @ messages.T
    scores = gather(receiver_scores, pattern.rows) + gather(sender_scores, pattern.columns)
    coefficients = pattern.softmax(functional.leaky_relu(scores, NEGATIVE_SLOPE))
    coefficients = dropout(coefficients, dropout_rate, training=True)
    return SparseMatrix(pattern, coefficients) @ messages + bias


class _AttentionMean(torch.autograd.Function):
    """`mask` holds each entry's dropout factor, and is empty if there is no dropout."""

    @staticmethod
    def forward(
        ctx: Any, pattern: Pattern, messages: Tensor, vectors: Tensor, bias: Tensor, mask: Tensor
    ) -> Tensor:
        pattern.check_operand(messages)
        messages, out = messages.contiguous(), empty(pattern.height, messages.size(1))
        csr = as_array(pattern.indptr), as_array(pattern.columns)
        scores = np.empty((len(messages), 2), np.float32)
        logits = np.empty(len(pattern.columns), np.float32)
        launch(_score_nodes, messages, vectors, scores)
        launch(_shifted_logits, *csr, scores, logits)
        weights = np.exp(logits, out=logits)  # NumPy's exponential is vectorised, unlike Numba's.
        launch(_weighted_mean, *csr, weights, mask, messages, as_array(bias)[None], out)
        ctx.pattern, ctx.arrays = pattern, (*csr, scores, weights, as_array(mask))
        ctx.save_for_backward(messages, vectors)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (messages, vectors), (transposed, order) = ctx.saved_tensors, ctx.pattern.transposed
        entry_terms = np.empty((len(order), 2), np.float32)
        grad_receiver_scores = np.empty(len(grad), np.float32)
        shared = as_array(messages), as_array(grad), entry_terms, grad_receiver_scores
        launch(_receiver_backward, *ctx.arrays, *shared)
        grad_messages, sums = empty(*messages.shape), block_sums(len(messages), 3, grad.size(1))
        csr = transposed.indptr, transposed.columns, order
        launch(_sender_backward, *csr, vectors, *shared, grad_messages, sums)
        totals = torch.from_numpy(sums.sum(0))
        return None, grad_messages, totals[:_BIAS], totals[_BIAS], None


@kernel
def _score_nodes(schedule: Array, messages: Array, vectors: Array, scores: Array) -> None:
    """Write each node's score as a receiver and as a sender, which is `messages @ vectors.T`."""
    for start, stop in parallel_blocks(schedule, len(scores), BLOCK_ROWS):
        for node in range(start, stop):
            for role in range(2):
                scores[node, role] = row_dot(messages, node, vectors, role)


@kernel
def _shifted_logits(
    schedule: Array, indptr: Array, columns: Array, scores: Array, out: Array
) -> None:
    """Write each entry's attention logit, minus the largest logit of its row."""
    for start, stop in parallel_blocks(schedule, len(indptr) - 1, BLOCK_ROWS):
        for row in range(start, stop):
            largest = np.float32(-math.inf)
            for entry in row_entries(indptr, row):
                score = scores[row, _RECEIVER] + scores[np.uint64(columns[entry]), _SENDER]
                out[entry] = max(score, np.float32(NEGATIVE_SLOPE) * score)
                largest = max(largest, out[entry])
            for entry in row_entries(indptr, row):
                out[entry] -= largest


@kernel
def _weighted_mean(
    schedule: Array,
    indptr: Array,
    columns: Array,
    weights: Array,
    mask: Array,
    messages: Array,
    bias: Array,
    out: Array,
) -> None:
    """Write each row's mean of messages plus the bias. A row's `weights` need not sum to 1."""
    for start, stop in parallel_blocks(schedule, len(out), BLOCK_ROWS):
        for row in range(start, stop):
            for channel in range(0, out.shape[1], LANES):
                sums, total = zeros(), np.float32(0)
                for entry in row_entries(indptr, row):
                    weight = weights[entry] * mask[entry] if len(mask) else weights[entry]
                    sums += weight * load(messages, columns[entry], channel)
                    total += weights[entry]
                # A row's largest weight is 1, so the maximum affects only a row without entries.
                store(out, row, channel, 1 / np.maximum(total, 1) * sums + load(bias, 0, channel))


@kernel
def _receiver_backward(
    schedule: Array,
    indptr: Array,
    columns: Array,
    scores: Array,
    weights: Array,
    mask: Array,
    messages: Array,
    grad: Array,
    entry_terms: Array,
    grad_receiver_scores: Array,
) -> None:
    """Backpropagate through the softmax and the LeakyReLU of each row.

    `entry_terms` receives each entry's coefficient after dropout, and the gradient of its score.
    `grad_receiver_scores` receives each row's sum of those gradients.
    """
    for start, stop in parallel_blocks(schedule, len(grad), BLOCK_ROWS):
        for row in range(start, stop):
            total = dot_total = grad_total = np.float32(0)
            for entry in row_entries(indptr, row):
                weight = weights[entry] * mask[entry] if len(mask) else weights[entry]
                dot = weight * row_dot(grad, row, messages, columns[entry])
                entry_terms[entry, _COEFFICIENT], entry_terms[entry, _GRAD_SCORE] = weight, dot
                total, dot_total = total + weights[entry], dot_total + dot
            inverse = np.float32(1) / total
            for entry in row_entries(indptr, row):
                score = scores[row, _RECEIVER] + scores[np.uint64(columns[entry]), _SENDER]
                dot = entry_terms[entry, _GRAD_SCORE]
                grad_logit = inverse * (dot - inverse * dot_total * weights[entry])
                entry_terms[entry, _COEFFICIENT] *= inverse
                entry_terms[entry, _GRAD_SCORE] = grad_logit * np.float32(
                    1 if score > 0 else NEGATIVE_SLOPE
                )
                grad_total += entry_terms[entry, _GRAD_SCORE]
            grad_receiver_scores[row] = grad_total


@kernel
def _sender_backward(
    schedule: Array,
    indptr: Array,
    receivers: Array,
    order: Array,
    vectors: Array,
    messages: Array,
    grad: Array,
    entry_terms: Array,
    grad_receiver_scores: Array,
    grad_messages: Array,
    sums: Array,
) -> None:
    """Write `grad_messages`, and each block's sums for the gradients of the vectors and the bias.

    `indptr`, `receivers` and `order` describe the transposed pattern.
    """
    for start, stop in parallel_blocks(schedule, len(messages), BLOCK_ROWS):
        block = sums[start // BLOCK_ROWS]
        for node in range(start, stop):
            grad_as_receiver = grad_receiver_scores[node] if node < len(grad) else np.float32(0)
            for channel in range(0, grad.shape[1], LANES):
                result = grad_as_receiver * load(vectors, _RECEIVER, channel)
                grad_as_sender = np.float32(0)
                for entry in row_entries(indptr, node):
                    original = np.uint64(order[entry])
                    coefficient = entry_terms[original, _COEFFICIENT]
                    result += coefficient * load(grad, receivers[entry], channel)
                    grad_as_sender += entry_terms[original, _GRAD_SCORE]
                result += grad_as_sender * load(vectors, _SENDER, channel)
                store(grad_messages, node, channel, result)
                add_to(block, _RECEIVER, channel, grad_as_receiver * load(messages, node, channel))
                add_to(block, _SENDER, channel, grad_as_sender * load(messages, node, channel))
                if node < len(grad):
                    add_to(block, _BIAS, channel, load(grad, node, channel))
