"""What a pair decoder learns from: graphs that lack some of the training edges, and those edges."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError
from geomoe.features.pairs import PairFeaturizer
from geomoe.graph import Graph, pair_keys
from geomoe.graph.subgraphs import Pairs, distinct, first_times, graph_of_edges, graph_of_rows

FOLDS = 10
_ENOUGH_EDGES = 40_000  # Hidden ones, over all folds.
_RANDOM_EACH, _HARD_EACH = 1.5, 3  # Negatives for each edge.
_LEAST_DRAWN = 400  # So many edges' worth of negatives, even in a tiny graph.


class Fold(NamedTuple):
    graph: Graph
    hidden: Pairs


class Examples(NamedTuple):
    """Edges come first.

    Near pairs are drawn far more often than their share. ``offsets`` undo that: added to the
    decoder's logit they give the odds within this sample, so the logit itself stays that of an
    edge against a uniformly random pair.
    """

    pairs: Pairs
    is_linked: NDArray[np.bool_]
    offsets: NDArray[np.float32]


def folds(graph: Graph, rng: np.random.Generator) -> Iterator[Fold]:
    """Each hides a tenth of the edges. In time, it is the last tenth of an ever shorter past."""
    count = min(FOLDS, -(-_ENOUGH_EDGES * FOLDS // graph.num_edges))
    if (rows := graph.rows) is None or rows.times is None:
        order = rng.permutation(graph.num_edges)
        for hidden in np.array_split(order, FOLDS)[:count]:
            yield Fold(graph_of_edges(graph, np.setdiff1d(order, hidden)), graph.edges[hidden])
        return
    times, later = first_times(rows), graph
    if times[0] == times[-1]:
        raise InputError("All training edges have one time, so `time=` leaves no past to learn by.")
    for _ in range(count):
        cut = max(times[later.num_edges * (FOLDS - 1) // FOLDS], times[times > times[0]][0])
        past = graph_of_rows(graph, rows.times < cut)
        hidden = distinct(later.edges, past.edges)
        if len(hidden := hidden[(past.degrees[hidden] > 0).all(axis=1)]):
            yield Fold(past, hidden)
        later = past


def possible_ends(graph: Graph) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
    """The nodes that a link's two ends may be, and how many such pairs there are.

    In time, a node exists from its first edge on.
    """
    in_time = graph.rows is not None and graph.rows.times is not None
    nodes = np.flatnonzero(graph.degrees >= in_time)
    first, second = (nodes[graph.side_of_each[nodes] == side] for side in (0, 1))
    if len(first) and len(second):
        return first, second, len(first) * len(second)
    return nodes, nodes, max(len(nodes) ** 2 // 2, 1)


def draw_examples(
    survey: PairFeaturizer, hidden: Pairs, most: int, rng: np.random.Generator
) -> Examples:
    """At most ``most`` of the hidden edges, with random negatives and hard ones."""
    graph, linked = survey.graph, rng.permutation(hidden)[:most]
    random, hard = (int(n * max(len(linked), _LEAST_DRAWN)) for n in (_RANDOM_EACH, _HARD_EACH))
    first, second, possible = possible_ends(graph)
    near = _NearPairs(survey, np.union1d(first, second))
    drawn = np.concatenate(
        [np.stack([rng.choice(first, random), rng.choice(second, random)], 1), near.draw(hard, rng)]
    )
    taken = pair_keys(np.concatenate([graph.edges, hidden]))
    apart = drawn[(drawn[:, 0] != drawn[:, 1]) & ~np.isin(pair_keys(drawn), taken)]
    pairs = np.concatenate([linked, apart])
    offsets = np.log(len(linked) / (random + hard * possible * near.chances(pairs)))
    return Examples(pairs, np.arange(len(pairs)) < len(linked), offsets.astype(np.float32))


class _NearPairs:
    """Draws from the candidates for suggestions, more often those of nodes with many edges."""

    def __init__(self, survey: PairFeaturizer, sources: NDArray[np.int64]) -> None:
        self.sources, self.candidates = sources, survey.candidates(sources)
        self.counts = (self.candidates >= 0).sum(axis=1)
        weights = np.sqrt(survey.graph.degrees[sources] + 1) * (self.counts > 0)
        self.shares = weights / max(weights.sum(), 1)

    def draw(self, count: int, rng: np.random.Generator) -> Pairs:
        if not self.shares.any():
            return np.empty((0, 2), np.int64)
        rows = rng.choice(len(self.sources), count, p=self.shares)
        targets = self.candidates[rows, rng.integers(self.counts[rows])]
        return np.stack([self.sources[rows], targets], axis=1)

    def chances(self, pairs: Pairs) -> NDArray[np.float64]:
        """That one draw gives each pair, from either end."""
        total = np.zeros(len(pairs))
        for source, target in (pairs.T, pairs.T[::-1]):
            rows = self.sources.searchsorted(source).clip(max=len(self.sources) - 1)
            is_listed = (self.candidates[rows] == target[:, None]).any(axis=1)
            is_listed &= self.sources[rows] == source
            total += is_listed * self.shares[rows] / np.maximum(self.counts[rows], 1)
        return total
