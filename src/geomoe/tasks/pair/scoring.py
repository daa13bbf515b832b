"""Computes the logits of node pairs from a network's output, with either link decoder."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe.features.pairs import PairFeaturizer
from geomoe.graph import Graph
from geomoe.nn.network import Network, Output
from geomoe.nn.pairs import NodePairs, PairBlock, PairList
from geomoe.tasks.prediction import Prediction

_FERMI_DIRAC_RADIUS = 2.0  # The squared distance at which a link has a probability of one half.
_IMPOSSIBLE_LOGIT = -1000.0  # Its probability is 0, but unlike -inf it can be ranked.
_PAIRS_PER_CHUNK = 1 << 15
_PAIRS_FEATURIZED_PER_CHUNK = 1 << 20
_CELLS_PER_CHUNK = 1 << 21


def pair_logits(
    network: Network, output: Output, pairs: NodePairs, features: Tensor | None = None
) -> Tensor:
    """Return each pair's logit of being a link.

    A network with a pair decoder needs the pairs' structural `features`. Any other uses the
    Fermi-Dirac decoder, by which nearer nodes are likelier to be linked.
    """
    if (decoder := network.pair_decoder) is None:
        return _FERMI_DIRAC_RADIUS - network.squared_distances(output, pairs)
    learned = None
    if decoder.node_map:
        learned = network.distance_terms(output, pairs).T, *pairs.ends(output.logits)
    logits: Tensor = decoder(features, learned)
    return logits


def chunked_pair_logits(
    network: Network, output: Output, pairs: Tensor, features: Tensor | None = None
) -> Tensor:
    """Return `pair_logits` for pairs of shape `(2, count)`, in bounded memory."""
    size = max(_PAIRS_PER_CHUNK, len(output.embedding) // 2)
    pair_chunks = pairs.split(size, 1)
    feature_chunks = [None] * len(pair_chunks) if features is None else features.split(size)
    chunks = zip(map(PairList, pair_chunks), feature_chunks, strict=True)
    return torch.cat([pair_logits(network, output, *chunk) for chunk in chunks])


def source_chunks(sources: NDArray[np.int64], num_nodes: int) -> Iterator[slice]:
    """Yield slices of `sources` that are small enough to score against all nodes at once."""
    size = max(1, _CELLS_PER_CHUNK // num_nodes)
    return (slice(start, start + size) for start in range(0, len(sources), size))


def excluded_targets(graph: Graph, sources: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return a mask of shape `(sources, nodes)` of the targets that cannot be suggested.

    Those are the source itself, its neighbours and, in a bipartite graph, nodes of its own side.
    """
    is_excluded = ~_join_sides(graph, sources[:, None], np.arange(graph.num_nodes))
    for row, source in enumerate(sources):
        is_excluded[row, graph.neighbours(source)] = True
        is_excluded[row, source] = True
    return is_excluded


def are_impossible(graph: Graph, pairs: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return which pairs name one node twice, or two nodes on one side of a bipartite graph."""
    first, second = graph.node_sides[pairs].T
    return np.asarray((pairs[:, 0] == pairs[:, 1]) | ((first == second) & (first >= 0)))


def _join_sides(graph: Graph, sources: NDArray[Any], targets: NDArray[Any]) -> NDArray[np.bool_]:
    """Return which pairs are known to join the two sides. In a graph without sides, all do."""
    sums = graph.node_sides[sources] + graph.node_sides[targets]
    return np.asarray(sums == 1 if graph.sides else np.ones_like(sums, bool))


class PairScorer:
    """Scores and ranks pairs of nodes, given a link model's prediction on a graph."""

    def __init__(self, prediction: Prediction, featurizer: PairFeaturizer | None = None) -> None:
        """By default, the pairs' features are measured on the prediction's own graph."""
        self.prediction, self.graph = prediction, prediction.graph
        self.network, self.output = prediction.network, prediction.output
        if featurizer is not None:
            self.featurizer = featurizer

    @cached_property
    def featurizer(self) -> PairFeaturizer:
        return self.prediction.prepared.pair_featurizer(self.prediction.settings)

    def logits(self, pairs: NDArray[np.int64]) -> NDArray[np.float32]:
        """Return the logit of each pair, given with shape `(pairs, 2)`."""
        logits, like = np.empty(len(pairs), np.float32), self.output.logits
        for start in range(0, len(pairs), _PAIRS_FEATURIZED_PER_CHUNK):
            chunk, features = pairs[start : start + _PAIRS_FEATURIZED_PER_CHUNK], None
            if self.network.pair_decoder:
                measured = self.featurizer.features(chunk, self.prediction.settings.pair_curvature)
                features = torch.from_numpy(measured).to(like)
            index = torch.from_numpy(chunk).to(like.device).T
            values = chunked_pair_logits(self.network, self.output, index, features)
            logits[start : start + len(chunk)] = values.cpu().numpy()
        if self.network.pair_decoder:  # It was never trained on such pairs.
            logits[are_impossible(self.graph, pairs)] = _IMPOSSIBLE_LOGIT
        return logits

    def ranked_targets(
        self, sources: NDArray[np.int64], top: int
    ) -> tuple[NDArray[Any], NDArray[np.float32]]:
        """Return at least `top` targets for each source, best first, and their logits.

        The distance decoder ranks all nodes, and the pair decoder a shortlist of candidates. A
        source with too few targets has its row padded, with logits of -inf.
        """
        if not self.network.pair_decoder:
            chunks = source_chunks(sources, self.graph.num_nodes)
            targets, logits = zip(*(self._nearest(sources[c], top) for c in chunks), strict=True)
            return np.concatenate(targets), np.concatenate(logits)
        candidates = self.featurizer.candidates(sources, top)
        scores = np.full(candidates.shape, -np.inf, np.float32)
        is_valid = (candidates >= 0) & _join_sides(self.graph, sources[:, None], candidates)
        scores[is_valid] = self.logits(_to_pairs(sources, candidates, is_valid))
        order = np.argsort(-scores, kind="stable")
        return np.take_along_axis(candidates, order, 1), np.take_along_axis(scores, order, 1)

    def top_pairs(
        self, sources: NDArray[np.int64], top: int
    ) -> tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.int64]]:
        """Return each source's best `top` pairs in one list, with logits and ranks from 0."""
        targets, logits = (rows[:, :top] for rows in self.ranked_targets(sources, top))
        is_valid = np.isfinite(logits)
        return _to_pairs(sources, targets, is_valid), logits[is_valid], np.nonzero(is_valid)[1]

    def _nearest(self, sources: NDArray[np.int64], top: int) -> tuple[NDArray[Any], NDArray[Any]]:
        device = self.output.logits.device
        logits = pair_logits(
            self.network, self.output, PairBlock(torch.from_numpy(sources).to(device))
        )
        logits[torch.from_numpy(excluded_targets(self.graph, sources)).to(device)] = -torch.inf
        values, targets = logits.topk(min(top, self.graph.num_nodes))
        return targets.cpu().numpy(), values.cpu().numpy()


def _to_pairs(
    sources: NDArray[np.int64], targets: NDArray[Any], is_valid: NDArray[np.bool_]
) -> NDArray[np.int64]:
    """Return the valid entries of a table that has a row of targets for each source, as pairs."""
    return np.stack([np.repeat(sources, is_valid.sum(axis=1)), targets[is_valid]], axis=1)
