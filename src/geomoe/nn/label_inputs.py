"""Known labels as a model's input: the labels around each node, and the layer that reads them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from geomoe._util.chunks import node_spans
from geomoe.nn.batch import Batch
from geomoe.nn.features import first_rows, stack_rows
from geomoe.nn.sparse import SparseMatrix

LABEL_RANGES = 3
"""The number of distances at which labels are summarised: one step, two steps, and longer walks."""

_LONGEST_WALK = 9
_PSEUDO_COUNTS = (1.0, 0.1, 0.1)  # How many labels the prior is worth, at each range.
_PATH_PSEUDO_COUNT = 0.01  # A path takes means, so its counts are shares of at most 1.
_VOTE_BIAS_SCALE = 5  # Lets the votes' weights grow within a few steps.
_SMOOTHING = 0.01  # Keeps the ratio of two small proportions, or lengths, bounded.


def label_codes(classes: int, components: int) -> NDArray[np.float32] | None:
    """Return a unit vector of `components` numbers for each class, or `None` to stay one-hot.

    The vectors are nearly orthogonal, so the mean code of some labels, multiplied by a class's
    code, is close to that class's proportion among them. They are rows of a discrete cosine
    transform at random frequencies, which become orthogonal as `components` nears `classes`.
    """
    if not 0 < components < classes:
        return None
    # Saved runs rely on these numbers, and only the legacy generator's never change.
    frequencies = np.random.RandomState(0).permutation(classes)[:components] + 0.5
    codes = np.cos(np.pi / classes * np.outer(np.arange(classes) + 0.5, frequencies))
    return np.asarray(codes / np.linalg.norm(codes, axis=1, keepdims=True), np.float32)


def nearby_labels(
    links: SparseMatrix,
    targets: Tensor,
    known: Tensor,
    prior: Tensor,
    paths: Sequence[Sequence[Tensor]] = (),
    with_senders: Callable[[Tensor], Tensor] | None = None,
) -> tuple[Tensor, ...]:
    """Summarise the known targets around each node, at each of `LABEL_RANGES` ranges.

    The ranges are one step, two steps that do not return, and all walks of up to nine steps. A walk
    that passes through a node is divided by that node's degree, so hubs do not drown the rest. The
    longer walks can return to their start, so a node must not be trained on while it is `known`.

    Args:
        links: The adjacency matrix, without self-loops or normalisation.
        targets: The targets, such as one-hot classes, of shape `(nodes, targets)`.
        known: One or more masks of the nodes whose targets count, of shape `(nodes, masks)`.
        prior: The mean target, of shape `(targets,)`.
        paths: Each adds a range. It has, for each of its steps, other weights for the entries of
            `links`, which average over the neighbours by one relation.
        with_senders: If `links` has only some nodes' rows, a function that is given those nodes'
            values before each step, and appends the values of the other columns.

    Returns:
        For each mask, a tensor of shape `(nodes, ranges, targets + 1)`. It holds the smoothed mean
        of the targets minus the prior, and in its last column half the log of 1 plus their count.
    """
    spans = node_spans(links.pattern.indptr.numpy()) if prior.is_cpu else [slice(0, len(links))]
    senders = with_senders or (lambda values: values)

    def start(rows: slice) -> tuple[Tensor, Tensor]:
        degrees = (own := links.row_range(rows)).pattern.sum(own.values)[:, None]
        # The column of ones counts the labels as they spread.
        values = torch.cat([targets[rows] - prior, torch.ones_like(degrees)], 1)
        masked = values[:, None] * known[rows, :, None]
        return masked.flatten(1), torch.where(degrees > 0, 1 / degrees, 0)

    sources, inverse_degrees = stack_rows(start, spans)

    def step(sent: Tensor, total: Tensor | None) -> tuple[Tensor, Tensor]:
        """Lengthen the walks. Return what each node sends on, and `total` plus the new walks."""
        sent = senders(sent)

        def compute(rows: slice) -> tuple[Tensor, Tensor]:
            walks = links.row_range(rows) @ sent
            return walks * inverse_degrees[rows], walks if total is None else total[rows] + walks

        return stack_rows(compute, spans)

    def along(path: Sequence[Tensor]) -> Tensor:
        def compute(weights: Tensor, sent: Tensor, rows: slice) -> Tensor:
            own = links.with_values(weights).row_range(rows)
            # An edge that an explanation has removed has the value 0.
            return own.with_values(own.values * (links.row_range(rows).values != 0)) @ sent

        sums = sources
        for weights in path:
            sums = stack_rows(partial(compute, weights, senders(sums)), spans)
        return sums

    sent, one_step = step(sources, None)
    sent, two_steps = step(sent, None)
    longer_walks = two_steps
    for _ in range(2, _LONGEST_WALK):
        sent, longer_walks = step(sent, longer_walks)
    along_paths, senders_inverse_degrees = [*map(along, paths)], senders(inverse_degrees)
    pseudo_counts = prior.new_tensor(_PSEUDO_COUNTS + (_PATH_PSEUDO_COUNT,) * len(paths))[:, None]

    def summarise(rows: slice) -> tuple[Tensor, ...]:
        own = links.row_range(rows)
        round_trips = own.with_values(own.values.square()) @ senders_inverse_degrees
        ranges = [
            one_step[rows],
            two_steps[rows] - round_trips * sources[rows],
            one_step[rows] + longer_walks[rows],
            *(sums[rows] for sums in along_paths),
        ]
        sums = torch.stack([r.unflatten(1, (known.size(1), -1)).transpose(0, 1) for r in ranges], 2)
        count = sums[..., -1:].clamp_min(0)
        sums /= count + pseudo_counts
        sums[..., -1:] = count.log1p() / 2
        return sums.unbind()

    return stack_rows(summarise, spans)


@torch.no_grad()
def with_known_labels(
    batch: Batch, labels: Tensor, num_classes: int, codes: Tensor | None, dtype: torch.dtype
) -> Batch:
    """Return a batch of a whole graph with its `nearby_labels` and `label_prior` filled in.

    `labels` holds each node's class, or -1 if it is unknown. `codes` is from `label_codes`.
    """
    if labels.shape != (len(batch.x),) or labels.is_floating_point():
        raise ValueError(f"known_labels must hold an integer for each node, ({len(batch.x)},).")
    if ((labels < -1) | (labels >= num_classes)).any():
        raise ValueError(f"known_labels must be classes below {num_classes}, or -1 for unknown.")
    classes, known = labels.long().clamp_min(0), (labels >= 0).to(dtype)
    targets = (
        functional.one_hot(classes, num_classes).to(dtype) if codes is None else codes[classes]
    )
    prior = known @ targets / known.sum().clamp_min(1)
    adjacency = batch.graph.full_adjacency
    weights = (adjacency.pattern.rows != adjacency.pattern.columns).to(dtype)
    if adjacency.entry_weights is not None:
        weights *= adjacency.entry_weights
    [summary] = nearby_labels(adjacency.weighted(weights), targets, known[:, None], prior)
    return replace(batch, nearby_labels=summary, label_prior=prior if codes is None else None)


class LabelVotes(nn.Module):
    """A layer that adds each target's proportion among the nearby labels to that target's logit.

    A node's state decides how much each range counts. The same few weights serve all targets, so a
    class with two labelled nodes gains as much as any other.

    Args:
        channels: The width of the nodes' states.
        codes: The result of `label_codes`. If given, the nearby labels are means of these codes.
        ranges: The number of ranges at which the labels are summarised.
    """

    codes: Tensor | None

    def __init__(
        self, channels: int, codes: NDArray[np.float32] | None, ranges: int = LABEL_RANGES
    ) -> None:
        super().__init__()
        self.register_buffer(
            "codes", None if codes is None else torch.from_numpy(codes), persistent=False
        )
        self.weight = nn.Parameter(torch.zeros(2 * ranges, channels))
        self.bias = nn.Parameter(torch.zeros(2 * ranges))

    def reset_parameters(self) -> None:
        """Give the votes no weight."""
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, state: Tensor, labels: Tensor, prior: Tensor | None) -> Tensor:
        """Return the term to add to the logits. `labels` and `prior` are as in `Batch`."""
        labels = first_rows(labels, len(state))
        if prior is not None:
            # Log ratios to the prior vote too. They are computed on whole rows, which is quicker,
            # and the column of counts is dropped at the end.
            priors = functional.pad(prior, (0, 1)).repeat(labels.size(1))
            proportions = (labels.flatten(1) + priors).clamp_min(0)
            ratios = (proportions + _SMOOTHING) / (priors + _SMOOTHING)
            labels = torch.cat([labels, (ratios.log() / 4).view_as(labels)], 1)
        elif self.codes is not None:
            # Like the log ratios, the directions of the codes let a few distant labels count.
            lengths = labels[..., :-1].norm(dim=2, keepdim=True)
            labels = torch.cat([labels, labels / (lengths + _SMOOTHING)], 1)
        range_weights = functional.linear(state, self.weight, _VOTE_BIAS_SCALE * self.bias)
        votes = torch.bmm(range_weights[:, None, : labels.size(1)], labels)[:, 0, :-1]
        return votes if self.codes is None else votes @ self.codes.T
