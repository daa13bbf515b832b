"""The mean of neighbours' messages under graph attention."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from geomoe._jit import Array, kernel
from geomoe.nn.kernels.dispatch import array, empty, is_fusable, launch
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.kernels.lanes import LANES, add_to, load, row_dot, store, zeros
from geomoe.nn.kernels.products import entries_of
from geomoe.nn.kernels.team import BLOCK, block_sums, blocks
from geomoe.nn.sparse import Pattern, SparseMatrix, gather

SLOPE = 0.2


def attention(pattern: Pattern, messages: Tensor, vectors: Tensor) -> Tensor:
    """For each entry ``(i, j)``, the softmax over ``j`` of ``LeakyReLU(a . t_i + b . t_j)``.

    ``messages`` holds the rows ``t``, and ``vectors`` the two rows ``a`` and ``b``.
    """
    own, other = vectors @ messages.T
    summed = gather(own, pattern.rows) + gather(other, pattern.columns)
    return pattern.softmax(functional.leaky_relu(summed, SLOPE))


def attended(
    pattern: Pattern, messages: Tensor, vectors: Tensor, bias: Tensor, rate: float
) -> Tensor:
    """``bias`` and the messages under their :func:`attention`, of which ``rate`` is dropped."""
    if not is_fusable(messages, vectors):
        return plain_attended(pattern, messages, vectors, bias, rate)
    kept = dropout(messages.new_ones(len(pattern.columns) if rate else 0), rate, training=True)
    mean: Tensor = _Attended.apply(pattern, messages, vectors, bias, kept)
    return mean


def plain_attended(
    pattern: Pattern, messages: Tensor, vectors: Tensor, bias: Tensor, rate: float
) -> Tensor:
    shares = dropout(attention(pattern, messages, vectors), rate, training=True)
    return SparseMatrix(pattern, shares) @ messages + bias


def attention_shares(indptr: Array, columns: Array, scores: Array) -> Array:
    """Each entry's, where the largest in a row is 1. A node has a score as receiver and sender."""
    shares = np.empty(len(columns), "f4")
    launch(_shifted_scores, indptr, columns, scores, shares)
    return np.exp(shares, out=shares)  # NumPy's is vectorised.


class _Attended(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, pattern: Pattern, messages: Tensor, vectors: Tensor, bias: Tensor, kept: Tensor
    ) -> Tensor:
        pattern.check_fits(messages)
        messages, out = messages.contiguous(), empty(pattern.height, messages.size(1))
        scores = np.empty((len(messages), 2), "f4")
        links = array(pattern.indptr), array(pattern.columns)
        launch(_score, messages, vectors, scores)
        shares = attention_shares(*links, scores)
        launch(_average, *links, shares, kept, messages, array(bias)[None], out)
        ctx.pattern, ctx.found = pattern, (*links, scores, shares, array(kept))
        ctx.save_for_backward(messages, vectors)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (messages, vectors), (transposed, order) = ctx.saved_tensors, ctx.pattern.transposed
        of_entries, of_own = np.empty((len(order), 2), "f4"), np.empty(len(grad), "f4")
        of_messages, sums = empty(*messages.shape), block_sums(len(messages), 3, grad.size(1))
        given = array(messages), array(grad), of_entries, of_own
        launch(_receiver_backward, *ctx.found, *given)
        links = transposed.indptr, transposed.columns, order
        launch(_sender_backward, *links, vectors, *given, of_messages, sums)
        totals = torch.from_numpy(sums.sum(0))
        return None, of_messages, totals[:2], totals[2], None


@kernel
def _score(team: Array, messages: Array, vectors: Array, scores: Array) -> None:
    for start, stop in blocks(team, len(scores), BLOCK):
        for row in range(start, stop):
            for side in range(2):
                scores[row, side] = row_dot(messages, row, vectors, side)


@kernel
def _shifted_scores(team: Array, indptr: Array, columns: Array, scores: Array, out: Array) -> None:
    for start, stop in blocks(team, len(indptr) - 1, BLOCK):
        for row in range(start, stop):
            largest = np.float32(-math.inf)
            for entry in entries_of(indptr, row):
                summed = scores[row, 0] + scores[np.uint64(columns[entry]), 1]
                out[entry] = max(summed, np.float32(SLOPE) * summed)
                largest = max(largest, out[entry])
            for entry in entries_of(indptr, row):
                out[entry] -= largest


@kernel
def _average(
    team: Array,
    indptr: Array,
    columns: Array,
    shares: Array,
    kept: Array,
    messages: Array,
    bias: Array,
    out: Array,
) -> None:
    """``shares`` need not add up to 1 in a row. ``kept`` is empty if none is dropped."""
    for start, stop in blocks(team, len(out), BLOCK):
        for row in range(start, stop):
            for channel in range(0, out.shape[1], LANES):
                sums, whole = zeros(), np.float32(0)
                for entry in entries_of(indptr, row):
                    share = shares[entry] * kept[entry] if len(kept) else shares[entry]
                    sums += share * load(messages, columns[entry], channel)
                    whole += shares[entry]
                # The largest is 1, so this spares only a row with no entry.
                store(out, row, channel, 1 / np.maximum(whole, 1) * sums + load(bias, 0, channel))


@kernel
def _receiver_backward(
    team: Array,
    indptr: Array,
    columns: Array,
    scores: Array,
    shares: Array,
    kept: Array,
    messages: Array,
    grad: Array,
    of_entries: Array,
    of_own: Array,
) -> None:
    """Finds each entry's weight in the mean, the slope in its score, and a row's sum of those."""
    for start, stop in blocks(team, len(grad), BLOCK):
        for row in range(start, stop):
            whole = mean = slopes = np.float32(0)
            for entry in entries_of(indptr, row):
                share = shares[entry] * kept[entry] if len(kept) else shares[entry]
                along = share * row_dot(grad, row, messages, columns[entry])
                of_entries[entry, 0], of_entries[entry, 1] = share, along
                whole, mean = whole + shares[entry], mean + along
            inverse = np.float32(1) / whole
            for entry in entries_of(indptr, row):
                summed = scores[row, 0] + scores[np.uint64(columns[entry]), 1]
                slope = inverse * (of_entries[entry, 1] - inverse * mean * shares[entry])
                of_entries[entry, 0] *= inverse
                of_entries[entry, 1] = slope * np.float32(1 if summed > 0 else SLOPE)
                slopes += of_entries[entry, 1]
            of_own[row] = slopes


@kernel
def _sender_backward(
    team: Array,
    indptr: Array,
    rows: Array,
    order: Array,
    vectors: Array,
    messages: Array,
    grad: Array,
    of_entries: Array,
    of_own: Array,
    of_messages: Array,
    sums: Array,
) -> None:
    for start, stop in blocks(team, len(messages), BLOCK):
        own_sums = sums[start // BLOCK]
        for node in range(start, stop):
            as_receiver = of_own[node] if node < len(grad) else np.float32(0)
            for channel in range(0, grad.shape[1], LANES):
                lanes, as_sender = as_receiver * load(vectors, 0, channel), np.float32(0)
                for entry in entries_of(indptr, node):
                    place = np.uint64(order[entry])
                    lanes += of_entries[place, 0] * load(grad, rows[entry], channel)
                    as_sender += of_entries[place, 1]
                store(of_messages, node, channel, lanes + as_sender * load(vectors, 1, channel))
                add_to(own_sums, 0, channel, as_receiver * load(messages, node, channel))
                add_to(own_sums, 1, channel, as_sender * load(messages, node, channel))
                if node < len(grad):
                    add_to(own_sums, 2, channel, load(grad, node, channel))
