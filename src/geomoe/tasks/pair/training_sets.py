"""The pairs that each link decoder trains and validates on, and their losses."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from geomoe._util.errors import InputError
from geomoe.config.settings import Settings
from geomoe.data.links.examples import Examples, draw_examples, folds
from geomoe.data.links.split import HeldOutPairs, LinkSplit
from geomoe.data.prepared import PreparedGraph
from geomoe.nn.network import Network, Output
from geomoe.nn.pairs import PairList
from geomoe.nn.randomness import random_integers, random_permutation
from geomoe.tasks.base import Loss, TrainingSet, ValidationSet
from geomoe.tasks.metrics import roc_auc
from geomoe.tasks.pair.scoring import chunked_pair_logits, pair_logits

_MIN_PAIRS_PER_STEP = 2048
# The most hidden edges that become examples, in each fold and for validation.
_MAX_FOLD_EDGES, _MAX_VALIDATION_EDGES = 60_000, 4000


class HiddenEdges(TrainingSet):
    """Examples for the pair decoder, on a graph from which their positive edges were removed.

    Attributes:
        pairs: Shape `(2, examples)`.
        features: Each pair's structural features, measured on that graph.
        offsets: What corrects each logit for the oversampling of hard negatives.
    """

    def __init__(
        self, prepared: PreparedGraph, examples: Examples, features: Tensor, device: torch.device
    ) -> None:
        self.prepared, self.features = prepared, features.to(device, torch.float32)
        self.pairs = torch.from_numpy(examples.pairs.T.copy()).to(device)
        self.is_positive = torch.from_numpy(examples.is_positive).to(self.features)
        self.offsets = torch.from_numpy(examples.offsets).to(self.features)

    def __len__(self) -> int:
        return len(self.offsets)

    def loss(self, network: Network, output: Output) -> Tensor:
        """Return the loss on a random sample that costs about as much as the pass over nodes."""
        count = max(_MIN_PAIRS_PER_STEP, len(output.logits) // 4)
        samples = random_permutation(len(self), self.pairs.device)[:count]
        return self._loss(samples, self.pairs[:, samples], network, output)

    def mini_batch(self, samples: Tensor) -> tuple[Tensor, Loss]:
        nodes, local_pairs = self.pairs[:, samples].unique(return_inverse=True)
        return nodes, partial(self._loss, samples, local_pairs)

    def full_loss(self, network: Network, output: Output) -> Tensor:
        """Return the loss on all examples."""
        logits = chunked_pair_logits(network, output, self.pairs, self.features)
        return functional.binary_cross_entropy_with_logits(logits + self.offsets, self.is_positive)

    def _loss(self, samples: Tensor, pairs: Tensor, network: Network, output: Output) -> Tensor:
        logits = pair_logits(network, output, PairList(pairs), self.features[samples])
        logits = logits + self.offsets[samples]
        return functional.binary_cross_entropy_with_logits(logits, self.is_positive[samples])


class VisibleEdges(TrainingSet):
    """All training edges against fresh random negatives, for the distance decoder.

    The edges stay in the graph that the network sees, as in the baselines' papers.
    """

    def __init__(self, prepared: PreparedGraph, split: LinkSplit, device: torch.device) -> None:
        self.prepared = prepared
        self.edges = torch.from_numpy(split.train.edges.T.copy()).to(device)
        self.excluded_keys = torch.from_numpy(split.excluded_keys()).to(device)
        self.sides = torch.from_numpy(split.train.node_sides).to(device)

    def __len__(self) -> int:
        return self.edges.size(1)

    def draw_negatives(self, count: int) -> tuple[Tensor, Tensor]:
        """Return random pairs, and a mask of those that are valid negatives."""
        pairs = random_integers(len(self.sides), self.edges.new_empty(2, count, dtype=torch.long))
        keys, excluded = torch.minimum(*pairs) << 32 | torch.maximum(*pairs), self.excluded_keys
        is_free = excluded[torch.searchsorted(excluded, keys).clamp_max(len(excluded) - 1)] != keys
        first, second = self.sides[pairs]
        return pairs, is_free & (pairs[0] != pairs[1]) & ((first != second) | (first < 0))

    def loss(self, network: Network, output: Output) -> Tensor:
        negatives, is_valid = self.draw_negatives(len(self))
        return _balanced_loss(torch.cat([self.edges, negatives], 1), is_valid, network, output)

    def mini_batch(self, samples: Tensor) -> tuple[Tensor, Loss]:
        negatives, is_valid = self.draw_negatives(len(samples))
        pairs = torch.cat([self.edges[:, samples], negatives], 1)
        nodes, local_pairs = pairs.unique(return_inverse=True)
        return nodes, partial(_balanced_loss, local_pairs, is_valid)


def _balanced_loss(pairs: Tensor, is_valid: Tensor, network: Network, output: Output) -> Tensor:
    """Return the logistic loss of edges followed by as many negatives, of which the valid count."""
    positive, negative = pair_logits(network, output, PairList(pairs)).chunk(2)
    negative_loss = (functional.softplus(negative) * is_valid).sum() / is_valid.sum().clamp_min(1)
    return (functional.softplus(-positive).mean() + negative_loss) / 2


class _ValidationPairs(ValidationSet):
    """Scores held-out pairs by ROC AUC. With `examples`, the loss includes hard negatives."""

    metric = "roc_auc"

    def __init__(
        self,
        held_out: HeldOutPairs,
        device: torch.device,
        features: Tensor | None = None,
        examples: HiddenEdges | None = None,
    ) -> None:
        self.pairs = torch.from_numpy(held_out.pairs.T.copy()).to(device)
        self.counts, self.features, self.examples = [*map(len, held_out)], features, examples

    def evaluate(self, network: Network, output: Output) -> tuple[Tensor, Tensor]:
        logits = chunked_pair_logits(network, output, self.pairs, self.features)
        positive, negative = logits.split(self.counts)
        if self.examples is None:
            loss = functional.softplus(torch.cat([-positive, negative])).mean()
        else:
            loss = self.examples.full_loss(network, output)
        return loss, roc_auc(negative, positive)


def distance_decoder_data(
    prepared: PreparedGraph, split: LinkSplit, device: torch.device
) -> tuple[list[VisibleEdges], ValidationSet]:
    """Return the distance decoder's sets. Both use uniform negatives, as published work does."""
    return [VisibleEdges(prepared, split, device)], _ValidationPairs(split.uniform_val, device)


def pair_decoder_data(
    prepared: PreparedGraph,
    split: LinkSplit,
    settings: Settings,
    rng: np.random.Generator,
    device: torch.device,
) -> tuple[list[HiddenEdges], ValidationSet]:
    """Return a training set for each fold of the training edges, and the validation set.

    No training set depends on a held-out edge, so held-out edges may be drawn as negatives.
    """
    training_sets = []
    for graph, hidden in folds(prepared.graph, rng):
        fold = prepared.with_graph(graph)
        featurizer = fold.pair_featurizer(settings, cached=False)
        examples = draw_examples(featurizer, hidden, _MAX_FOLD_EDGES, rng)
        features = torch.from_numpy(featurizer.features(examples.pairs, settings.pair_curvature))
        training_sets.append(HiddenEdges(fold, examples, features, device))
    if not training_sets:
        raise InputError("By `time=`, no training edge joins two nodes that were there before.")
    featurizer = prepared.pair_featurizer(settings, cached=False)
    examples = draw_examples(featurizer, split.val.positives, _MAX_VALIDATION_EDGES, rng)
    features, val_features = (
        torch.from_numpy(featurizer.features(pairs, settings.pair_curvature)).to(
            device, torch.float32
        )
        for pairs in (examples.pairs, split.val.pairs)
    )
    hard_examples = HiddenEdges(prepared, examples, features, device)
    return training_sets, _ValidationPairs(split.val, device, val_features, hard_examples)
