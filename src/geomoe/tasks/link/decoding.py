"""From a network's output to the logits of pairs, by either decoder."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe.config.settings import Settings
from geomoe.data.graph_data import GraphData
from geomoe.features.columns import ColumnEncoding
from geomoe.features.pairs import PairFeaturizer
from geomoe.graph import Graph
from geomoe.nn.network import Network, Output
from geomoe.nn.pairs import Block, Listed, Pairs
from geomoe.tasks.base import Inference

_LINK_RADIUS_SQUARED = 2.0
_IMPOSSIBLE = -1000.0  # A logit whose probability is 0, and that scores can still sort.
_PAIRS_AT_ONCE = 1 << 15
_PAIRS_MEASURED_AT_ONCE = 1 << 20
_CELLS_AT_ONCE = 1 << 21


def survey_of(
    data: GraphData, columns: list[ColumnEncoding], with_matrix: bool, settings: Settings
) -> PairFeaturizer:
    weights = data.arc_weights if settings.edge_weights else None
    likeness = data.likeness(columns, with_matrix)
    return PairFeaturizer(data.graph, weights, likeness, torch.get_num_threads())


def survey_for(inference: Inference, data: GraphData) -> PairFeaturizer:
    """Return a survey of ``data`` with a trained model's columns and settings."""
    encoding = inference.encoding
    return survey_of(data, encoding.columns, encoding.x_width > 0, inference.settings)


def pair_logits(
    network: Network, output: Output, pairs: Pairs, structure: Tensor | None = None
) -> Tensor:
    """Without a pair decoder it is Fermi-Dirac's: the nearer two nodes, the likelier their link."""
    if (decoder := network.pair_decoder) is None:
        return _LINK_RADIUS_SQUARED - network.squared_distances(output, pairs)
    learned = None
    if decoder.of_nodes:
        learned = network.distance_terms(output, pairs).T, *pairs.ends(output.logits)
    logits: Tensor = decoder(structure, learned)
    return logits


def listed_logits(
    network: Network, output: Output, pairs: Tensor, structure: Tensor | None = None
) -> Tensor:
    """For any number of pairs, of shape ``(2, count)``, in bounded memory."""
    size = max(_PAIRS_AT_ONCE, len(output.embedding) // 2)
    chunks = pairs.split(size, 1)
    rows = [None] * len(chunks) if structure is None else structure.split(size)
    each = zip(chunks, rows, strict=True)
    return torch.cat([pair_logits(network, output, Listed(own), of) for own, of in each])


def blocks(sources: NDArray[np.int64], nodes: int) -> Iterator[slice]:
    """Of the sources, so that a row of all nodes for each is small."""
    rows = max(1, _CELLS_AT_ONCE // nodes)
    return (slice(start, start + rows) for start in range(0, len(sources), rows))


def _are_across(graph: Graph, sources: NDArray[Any], targets: NDArray[Any]) -> NDArray[np.bool_]:
    """Known to be on opposite sides, if there are sides."""
    sums = graph.side_of_each[sources] + graph.side_of_each[targets]
    return np.asarray(sums == 1 if graph.sides else np.ones_like(sums, bool))


def barred(graph: Graph, sources: NDArray[np.int64]) -> NDArray[np.bool_]:
    """For each source and node: whether it is the source, a neighbour, or not across from it."""
    found = ~_are_across(graph, sources[:, None], np.arange(graph.num_nodes))
    for row, source in enumerate(sources):
        found[row, graph.indices[graph.indptr[source] : graph.indptr[source + 1]]] = True
        found[row, source] = True
    return found


class Ranker:
    """A trained network on one graph. A given ``survey`` supplies the pairs' features."""

    def __init__(self, inference: Inference, survey: PairFeaturizer | None = None) -> None:
        self.inference, self.graph = inference, inference.graph
        self.network, self.output = inference.network, inference.output
        if survey is not None:
            self.survey = survey

    @cached_property
    def survey(self) -> PairFeaturizer:
        return survey_for(self.inference, self.inference.data)

    def logits(self, pairs: NDArray[np.int64]) -> NDArray[np.float32]:
        found, device = np.empty(len(pairs), np.float32), self.output.logits.device
        for start in range(0, len(pairs), _PAIRS_MEASURED_AT_ONCE):
            own, structure = pairs[start : start + _PAIRS_MEASURED_AT_ONCE], None
            if self.network.pair_decoder:
                features = self.survey.features(own, self.inference.settings.pair_curvature)
                structure = torch.from_numpy(features).to(self.output.logits)
            index = torch.from_numpy(own).to(device).T
            logits = listed_logits(self.network, self.output, index, structure)
            found[start : start + len(own)] = logits.cpu().numpy()
        if self.network.pair_decoder:  # It never saw a pair that cannot be a link.
            first, second = self.graph.side_of_each[pairs].T
            found[(pairs[:, 0] == pairs[:, 1]) | ((first == second) & (first >= 0))] = _IMPOSSIBLE
        return found

    def shortlists(
        self, sources: NDArray[np.int64], top: int
    ) -> tuple[NDArray[Any], NDArray[np.float32]]:
        """Each source's ``top`` or more targets, best first, and their logits. Blanks have -inf."""
        if not self.network.pair_decoder:
            found = [self._of_all(sources[b], top) for b in blocks(sources, self.graph.num_nodes)]
            return np.concatenate([f[0] for f in found]), np.concatenate([f[1] for f in found])
        targets = self.survey.candidates(sources, top)
        logits = np.full(targets.shape, -np.inf, np.float32)
        is_real = (targets >= 0) & _are_across(self.graph, sources[:, None], targets)
        pairs = np.stack([np.repeat(sources, is_real.sum(axis=1)), targets[is_real]], axis=1)
        logits[is_real] = self.logits(pairs)
        order = np.argsort(-logits, kind="stable")
        return np.take_along_axis(targets, order, 1), np.take_along_axis(logits, order, 1)

    def _of_all(self, sources: NDArray[np.int64], top: int) -> tuple[NDArray[Any], NDArray[Any]]:
        device = self.output.logits.device
        logits = pair_logits(self.network, self.output, Block(torch.from_numpy(sources).to(device)))
        logits[torch.from_numpy(barred(self.graph, sources)).to(device)] = -torch.inf
        values, targets = logits.topk(min(top, self.graph.num_nodes))
        return targets.cpu().numpy(), values.cpu().numpy()
