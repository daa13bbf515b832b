"""Distortion and mean average precision: exact on a small graph, and sampled on a large one."""

from typing import NamedTuple

import numpy as np

from geomoe._jit import Array
from geomoe.embedding.components import Block, Components, blocks_by_component
from geomoe.embedding.pairwise import PairwiseDistances
from geomoe.embedding.points import Points
from geomoe.embedding.runner import Runner
from geomoe.embedding.shortest_paths import GraphDistances

_SAMPLED_SOURCES = 1024
_PLOTTED_PAIRS = 3000


class Score(NamedTuple):
    """One metric of a fit, for the whole graph and for each node."""

    value: float
    interval: tuple[float, float] | None  # The 95% confidence interval, or `None` if exact.
    by_node: Array  # This is NaN for a node that the sample did not cover.


class Evaluation(NamedTuple):
    """Points, in the order of `Components`, with their scores."""

    points: Points
    distortion: Score
    precision: Score
    sampled_pairs: Array  # Each row has the true and the embedded distance of a random pair.


def evaluate(
    components: Components, fits: list[Points], exact: bool, runner: Runner
) -> list[Evaluation]:
    """Score several fits at once, so that they share the searches of the graph.

    Distortion is the mean of `|embedded - true| / true` over the pairs that a path joins. Unless
    `exact`, it is estimated from the pairs of some sources. These are drawn independently of the
    landmarks, each in proportion to its number of pairs.
    """
    num_nodes, labels = len(components.nodes), components.labels
    sources, num_pairs = np.arange(num_nodes), components.sizes[labels] - 1
    if not exact:
        weights = num_pairs / num_pairs.sum()
        sources = np.sort(runner.rng("pairs").choice(num_nodes, _SAMPLED_SOURCES, p=weights))
    graph_distances, embedded = GraphDistances(components), list(map(PairwiseDistances, fits))
    blocks = list(blocks_by_component(sources, components.bounds))
    # One pair in this many is sampled for the report's plot.
    pairs_per_sample = 1 + num_pairs[sources].sum() // _PLOTTED_PAIRS

    def score_block(block: Block, signal: Array) -> list[tuple[Array, Array, Array]]:
        true = graph_distances.compute(block, signal)
        rng = np.random.default_rng([runner.seed, block.sources[0]])
        sample = rng.integers(true.size, size=rng.poisson(true.size / pairs_per_sample))
        sample = np.unique(sample[true.flat[sample] > 0])
        return [_relative_errors(distances, block, true, sample) for distances in embedded]

    by_fit = zip(*runner.map("Scoring", score_block, blocks), strict=True)
    # Each node was compared with every source in its component, other than itself.
    num_comparisons = np.bincount(labels[sources], minlength=len(components.sizes))[labels]
    num_comparisons -= np.bincount(sources, minlength=num_nodes)
    evaluations = []
    for points, block_results in zip(fits, by_fit, strict=True):
        source_sums, target_sums, pairs = zip(*block_results, strict=True)
        by_source, by_node = np.concatenate(source_sums), np.zeros(num_nodes)
        for block, sums in zip(blocks, target_sums, strict=True):
            by_node[block.start : block.end] += sums
        by_node /= np.where(num_comparisons, num_comparisons, np.nan)
        if exact:
            distortion = Score(float(by_source.sum() / num_pairs.sum()), None, by_node)
        else:
            distortion = _estimate_mean(by_source / num_pairs[sources], by_node)
        precision = mean_average_precision(components, points, exact, runner)
        evaluations.append(Evaluation(points, distortion, precision, np.concatenate(pairs)))
    return evaluations


def mean_average_precision(
    components: Components, points: Points, exact: bool, runner: Runner
) -> Score:
    """Return the mean over nodes of the average precision with which neighbours are retrieved.

    The precision at a neighbour is the fraction of neighbours among all the nodes that are no
    further away. Unless `exact`, a large graph is scored on a sample of its nodes.
    """
    sources = np.arange(len(components.nodes))
    by_node = np.full(len(sources), np.nan)
    exact = exact or len(sources) <= _SAMPLED_SOURCES
    if not exact:
        sources = np.sort(runner.rng("ranks").choice(sources, _SAMPLED_SOURCES, replace=False))
    distances, (indptr, indices, _) = PairwiseDistances(points), components.neighbours
    for block in blocks_by_component(sources, components.bounds):
        for source, row in zip(block.sources, distances.compute(*block), strict=True):
            row[source - block.start] = np.inf
            to_neighbours = np.sort(row[indices[indptr[source] : indptr[source + 1]] - block.start])
            ranks = np.sort(row[row <= to_neighbours[-1]]).searchsorted(to_neighbours, "right")
            by_node[source] = (to_neighbours.searchsorted(to_neighbours, "right") / ranks).mean()
    score = _estimate_mean(by_node[sources], by_node)
    return score._replace(interval=None) if exact else score


def _relative_errors(
    distances: PairwiseDistances, block: Block, true: Array, sample: Array
) -> tuple[Array, Array, Array]:
    """Return a block's errors summed by source and by target, and both distances at `sample`."""
    values = distances.compute(*block)  # These become ratios and then errors, in place.
    pairs = np.stack([true.flat[sample], values.flat[sample].astype(float) * distances.unit], 1)
    with np.errstate(divide="ignore"):
        values *= distances.unit / true
    values[np.arange(len(true)), block.sources - block.start] = 1  # A node's own error is 0.
    np.abs(np.subtract(values, 1, out=values), out=values)
    return values.sum(1, float), values.sum(0), pairs


def _estimate_mean(sample: Array, by_node: Array) -> Score:
    """Return a sample's mean, with its 95% confidence interval by the normal approximation."""
    mean, margin = float(sample.mean()), float(1.96 * sample.std(ddof=1) / np.sqrt(len(sample)))
    return Score(mean, (max(mean - margin, 0), mean + margin), by_node)
