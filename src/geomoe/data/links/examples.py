"""Makes the pair decoder's training examples.

The decoder must learn to score links that the graph lacks. So each fold hides some training edges
from the graph, and those hidden edges are the fold's positives. Its negatives are a mixture of
uniformly random pairs and hard negatives, which are pairs that the model might suggest as links.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError
from geomoe.features.pairs import PairFeaturizer
from geomoe.graph import Graph, pair_keys
from geomoe.graph.subgraphs import (
    Pairs,
    edge_subgraph,
    first_edge_times,
    row_subgraph,
    unique_pairs,
)

NUM_FOLDS = 10
_ENOUGH_HIDDEN_EDGES = 40_000  # A large graph gets only as many folds as hide this many edges.
_RANDOM_PER_POSITIVE, _HARD_PER_POSITIVE = 1.5, 3
_MIN_POSITIVES = 400  # With fewer positives, negatives are still drawn as if for this many.


class Fold(NamedTuple):
    """A graph from which some edges were removed, and those `hidden` edges."""

    graph: Graph
    hidden: Pairs


class Examples(NamedTuple):
    """Positive and negative pairs for training the pair decoder.

    Attributes:
        pairs: Shape `(examples, 2)`, with the positives first.
        is_positive: Whether each pair is a positive.
        offsets: The correction for drawing hard negatives far more often than uniform sampling
            would. The decoder's logit plus the offset is a pair's log odds within these examples.
            The logit itself then remains the log odds of an edge against a uniformly random pair.
    """

    pairs: Pairs
    is_positive: NDArray[np.bool_]
    offsets: NDArray[np.float32]


def folds(graph: Graph, rng: np.random.Generator) -> Iterator[Fold]:
    """Yield up to ten folds, each of which hides a different tenth of the edges.

    If the edges have times, each fold hides the latest tenth of the edges that the previous fold's
    graph had. Its graph holds only earlier edges, and it omits hidden edges to nodes that are new.
    """
    num_folds = min(NUM_FOLDS, math.ceil(_ENOUGH_HIDDEN_EDGES * NUM_FOLDS / graph.num_edges))
    if (rows := graph.rows) is None or rows.times is None:
        order = rng.permutation(graph.num_edges)
        for hidden in np.array_split(order, NUM_FOLDS)[:num_folds]:
            yield Fold(edge_subgraph(graph, np.setdiff1d(order, hidden)), graph.edges[hidden])
        return
    times, previous = first_edge_times(rows), graph
    if times[0] == times[-1]:
        raise InputError("All training edges have one time, so `time=` leaves no past to learn by.")
    second_time = times[times > times[0]][0]  # An earlier cutoff would leave no edges.
    for _ in range(num_folds):
        cutoff = max(times[previous.num_edges * (NUM_FOLDS - 1) // NUM_FOLDS], second_time)
        past = row_subgraph(graph, rows.times < cutoff)
        hidden = unique_pairs(previous.edges, past.edges)
        if len(hidden := hidden[(past.degrees[hidden] > 0).all(axis=1)]):
            yield Fold(past, hidden)
        previous = past


def possible_endpoints(graph: Graph) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
    """Return the nodes that can be a link's first end and its second, and the number of such pairs.

    The two sets are the sides of a bipartite graph, and are otherwise the same. If the edges have
    times, a node without edges does not exist yet, and is left out.
    """
    has_times = graph.rows is not None and graph.rows.times is not None
    nodes = np.flatnonzero(graph.degrees >= (1 if has_times else 0))
    first, second = (nodes[graph.node_sides[nodes] == side] for side in (0, 1))
    if len(first) and len(second):
        return first, second, len(first) * len(second)
    return nodes, nodes, max(len(nodes) ** 2 // 2, 1)


def draw_examples(
    featurizer: PairFeaturizer, hidden: Pairs, max_positives: int, rng: np.random.Generator
) -> Examples:
    """Draw positives from the hidden edges, and add random and hard negatives.

    Args:
        featurizer: The featurizer of the graph that lacks the hidden edges. Its candidates for
            suggestions are the hard negatives.
        hidden: The hidden edges.
        max_positives: The largest number of hidden edges to use.
        rng: The source of the draws.
    """
    graph, positives = featurizer.graph, rng.permutation(hidden)[:max_positives]
    num_random = int(_RANDOM_PER_POSITIVE * max(len(positives), _MIN_POSITIVES))
    num_hard = _HARD_PER_POSITIVE * max(len(positives), _MIN_POSITIVES)
    first, second, num_pairs = possible_endpoints(graph)
    sampler = _HardNegativeSampler(featurizer, np.union1d(first, second))
    random_pairs = np.stack([rng.choice(first, num_random), rng.choice(second, num_random)], 1)
    drawn = np.concatenate([random_pairs, sampler.draw(num_hard, rng)])
    edge_keys = pair_keys(np.concatenate([graph.edges, hidden]))
    negatives = drawn[(drawn[:, 0] != drawn[:, 1]) & ~np.isin(pair_keys(drawn), edge_keys)]
    pairs = np.concatenate([positives, negatives])
    # Uniform sampling would need this many draws to give each pair as often as this mixture does.
    equivalent_draws = num_random + num_hard * num_pairs * sampler.probabilities(pairs)
    offsets = np.log(len(positives) / equivalent_draws)
    return Examples(pairs, np.arange(len(pairs)) < len(positives), offsets.astype(np.float32))


class _HardNegativeSampler:
    """Draws a source node, favouring high degrees, and then one of its candidate targets."""

    def __init__(self, featurizer: PairFeaturizer, sources: NDArray[np.int64]) -> None:
        self.sources, self.candidates = sources, featurizer.candidates(sources)
        self.num_candidates = (self.candidates >= 0).sum(axis=1)
        weights = np.sqrt(featurizer.graph.degrees[sources] + 1) * (self.num_candidates > 0)
        self.source_probabilities = weights / max(weights.sum(), 1)

    def draw(self, count: int, rng: np.random.Generator) -> Pairs:
        """Return `count` pairs drawn with replacement, or none if no source has a candidate."""
        if not self.source_probabilities.any():
            return np.empty((0, 2), np.int64)
        rows = rng.choice(len(self.sources), count, p=self.source_probabilities)
        targets = self.candidates[rows, rng.integers(self.num_candidates[rows])]
        return np.stack([self.sources[rows], targets], axis=1)

    def probabilities(self, pairs: Pairs) -> NDArray[np.float64]:
        """Return the probability that one draw gives each pair, with either end as the source."""
        total = np.zeros(len(pairs))
        for source, target in (pairs.T, pairs.T[::-1]):
            rows = self.sources.searchsorted(source).clip(max=len(self.sources) - 1)
            is_candidate = (self.candidates[rows] == target[:, None]).any(axis=1)
            is_candidate &= self.sources[rows] == source
            num_candidates = np.maximum(self.num_candidates[rows], 1)
            total += is_candidate * self.source_probabilities[rows] / num_candidates
        return total
