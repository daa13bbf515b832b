"""The pairs that each decoder trains on, and their loss."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from geomoe.data.graph_data import GraphData
from geomoe.data.link_examples import Examples
from geomoe.data.links import LinkSplit
from geomoe.features.pairs import PairFeaturizer
from geomoe.nn.network import Network, Output
from geomoe.nn.pairs import Listed
from geomoe.nn.randomness import random_integers, random_permutation
from geomoe.tasks.base import Exercise, Loss
from geomoe.tasks.link.decoding import listed_logits, pair_logits

_LEAST_IN_A_STEP = 2048


class HiddenEdges(Exercise):
    """For a pair decoder. ``data`` lacks the edges that the examples ask about."""

    def __init__(
        self,
        data: GraphData,
        survey: PairFeaturizer,
        examples: Examples,
        with_curvature: bool,
        device: torch.device,
    ) -> None:
        self.data = data
        features = survey.features(examples.pairs, with_curvature)
        self.pairs = torch.from_numpy(examples.pairs.T.copy()).to(device)
        self.structure, self.is_linked, self.offsets = (
            torch.from_numpy(own).to(device, torch.float32)
            for own in (features, examples.is_linked, examples.offsets)
        )

    @property
    def examples(self) -> int:
        return len(self.offsets)

    def loss(self, network: Network, output: Output) -> Tensor:
        """On a sample that costs no more than the pass over the nodes did."""
        count = max(_LEAST_IN_A_STEP, len(output.logits) // 4)
        chosen = random_permutation(self.examples, self.pairs.device)[:count]
        return self._loss(chosen, self.pairs[:, chosen], network, output)

    def batch(self, positions: Tensor) -> tuple[Tensor, Loss]:
        nodes, places = self.pairs[:, positions].unique(return_inverse=True)
        return nodes, partial(self._loss, positions, places)

    def whole_loss(self, network: Network, output: Output) -> Tensor:
        logits = listed_logits(network, output, self.pairs, self.structure)
        return functional.binary_cross_entropy_with_logits(logits + self.offsets, self.is_linked)

    def _loss(self, chosen: Tensor, pairs: Tensor, network: Network, output: Output) -> Tensor:
        logits = pair_logits(network, output, Listed(pairs), self.structure[chosen])
        logits = logits + self.offsets[chosen]
        return functional.binary_cross_entropy_with_logits(logits, self.is_linked[chosen])


class AllEdges(Exercise):
    """For the distance decoder, as in the baselines' papers: the edges stay in the graph."""

    def __init__(self, data: GraphData, split: LinkSplit, device: torch.device) -> None:
        self.data = data
        self.edges = torch.from_numpy(split.train.edges.T.copy()).to(device)
        self.taken = torch.from_numpy(split.taken_keys()).to(device)
        self.sides = torch.from_numpy(split.train.side_of_each).to(device)

    @property
    def examples(self) -> int:
        return self.edges.size(1)

    def draw_negatives(self, count: int) -> tuple[Tensor, Tensor]:
        """Random pairs, and which of them are usable."""
        pairs = random_integers(len(self.sides), self.edges.new_empty(2, count, dtype=torch.long))
        keys = torch.minimum(*pairs) << 32 | torch.maximum(*pairs)
        nearest = self.taken[torch.searchsorted(self.taken, keys).clamp_max(len(self.taken) - 1)]
        first, second = self.sides[pairs]
        return pairs, (nearest != keys) & (pairs[0] != pairs[1]) & ((first != second) | (first < 0))

    def loss(self, network: Network, output: Output) -> Tensor:
        negatives, usable = self.draw_negatives(self.examples)
        return _balanced_loss(torch.cat([self.edges, negatives], 1), usable, network, output)

    def batch(self, positions: Tensor) -> tuple[Tensor, Loss]:
        negatives, usable = self.draw_negatives(len(positions))
        ends = torch.cat([self.edges[:, positions], negatives], 1)
        nodes, places = ends.unique(return_inverse=True)
        return nodes, partial(_balanced_loss, places, usable)


def _balanced_loss(pairs: Tensor, usable: Tensor, network: Network, output: Output) -> Tensor:
    """``pairs`` holds edges and then as many negatives, of which only the ``usable`` count."""
    linked, apart = pair_logits(network, output, Listed(pairs)).chunk(2)
    missed = (functional.softplus(apart) * usable).sum() / usable.sum().clamp_min(1)
    return (functional.softplus(-linked).mean() + missed) / 2
