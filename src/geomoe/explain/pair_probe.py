"""A link model's predictions for some pairs, under any change to its inputs."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from geomoe.data.context_encoding import STRUCTURE
from geomoe.explain.bench import Bench
from geomoe.explain.changes import Block, Change, Nodes, Rows
from geomoe.explain.probe import Leads, Probe
from geomoe.explain.subgraph import neighbours, part_of
from geomoe.features.pairs import COSINES, FeatureSimilarity, PairFeaturizer
from geomoe.graph import Graph, pair_keys
from geomoe.nn.network import Output
from geomoe.tasks.link.decoding import Ranker, listed_logits

_NEAR_ONE_PAIR, _NEAR_MANY = 3000, 30_000  # Nodes.
_FANOUTS = [200, 20, 5, 3]


class PairProbe(Probe):
    """What a change does to a pair's own features is measured among the nodes ``near`` it."""

    def __init__(self, bench: Bench, examples: Nodes, ranker: Ranker) -> None:
        super().__init__(bench, examples)
        self.ranker, self.decoder = ranker, ranker.network.pair_decoder

    @property
    def is_whole(self) -> bool:
        return False  # The ranker has the whole graph's results already.

    def on_whole_graph(self) -> NDArray[np.float64]:
        return self.ranker.logits(self.examples)[:, None].astype(np.float64)

    def leads(self, objective: Callable[[Tensor], Tensor]) -> Leads:
        """No gradient passes through the ends' likeness or their paths, so those are guessed."""
        leads, graph = super().leads(objective), self.bench.graph
        if self.decoder and (raw := self._raw):
            first, second = (raw.rows[raw.nodes.searchsorted(own)] for own in self.examples.T)
            if not sparse.issparse(first):
                scale = raw.pool.std(axis=0) + 1e-12
                first, second = ((own - raw.typical) / scale for own in (first, second))
            logits = self.unchanged[:, 0]
            weights = logits - logits.mean() if len(logits) > 1 else np.ones(1)
            agreement = np.abs(weights @ (first * second))
            leads.own[:] = _relative(np.abs(leads.own)) + _relative(agreement)
            leads.around[:] = _relative(leads.around)
        links = self.views[0].sampler.sample(
            self.ends, [len(graph.indices)], self.bench.generator()
        )
        ends_reached = np.bincount(links.nodes[links.columns], minlength=graph.num_nodes)
        closeness = ends_reached - 1 + 1 / np.log2(graph.degrees + 2)
        return leads._replace(nodes=np.where(ends_reached > 0, closeness, 0))

    def _from(self, outputs: Sequence[Output], change: Change) -> Tensor:
        structure = None
        if self.decoder:
            structure = torch.from_numpy(self._features_under(change)).to(outputs[0].logits)
        return listed_logits(self.ranker.network, outputs[0], self.places.T, structure)[
            :, None
        ].double()

    def _features_under(self, change: Change) -> NDArray[Any]:
        assert self.decoder is not None
        features = self._features.copy()
        if change.cut:
            return np.asarray(features + self._surveyed(change.cut) - self._surveyed_whole)
        if STRUCTURE in change.origins:
            features[:] = self.decoder.means.cpu().numpy()
            if change.donors is not None and len(features) > 1:
                features[:] = np.random.default_rng(change.donors[:9]).permutation(self._features)
            features[:, COSINES] = self._features[:, COSINES]
        if (raw := self._raw) and (rows := raw.changed(change)) is not raw.rows:
            features[:, COSINES] += self._cosines(rows) - self._cosines_unchanged
        return features

    @cached_property
    def _features(self) -> NDArray[Any]:
        return self.ranker.survey.features(self.examples, self._is_curved)

    @property
    def _is_curved(self) -> bool:
        return self.ranker.inference.settings.pair_curvature

    @cached_property
    def _near(self) -> Nodes:
        graph, most = self.bench.graph, _NEAR_ONE_PAIR if len(self.examples) == 1 else _NEAR_MANY
        if graph.num_nodes <= most:
            return np.arange(graph.num_nodes)
        sample = self.views[0].sampler.sample(self.ends, _FANOUTS, self.bench.generator())
        first, second = self.examples[0]
        shared = np.intersect1d(neighbours(graph, first), neighbours(graph, second))
        return np.union1d(sample.nodes[:most], shared[:most])

    @cached_property
    def _near_graph(self) -> Graph:
        return part_of(self.bench.graph, self._near)

    @cached_property
    def _raw(self) -> Block | None:
        """The features as their likeness takes them."""
        if self.ranker.survey.likeness is None:
            return None
        pooled, near = self.bench.raw_rows(self.bench.pool, self._near)
        return Block(self._near, near, pooled, np.arange(near.shape[1]))

    def _likeness(self, rows: Rows) -> FeatureSimilarity:
        assert self.ranker.survey.likeness is not None
        return self.ranker.survey.likeness.of_other(rows)

    def _cosines(self, rows: Rows) -> NDArray[Any]:
        likeness, ends = self._likeness(rows), self.ranker.survey.ordered(self.examples)
        return likeness.cosines(likeness.smoothed(self._near_graph), *self._near.searchsorted(ends))

    @cached_property
    def _cosines_unchanged(self) -> NDArray[Any]:
        assert self._raw is not None
        return self._cosines(self._raw.rows)

    def _surveyed(self, cut: tuple[int, int] | None) -> NDArray[Any]:
        graph, whole = self._near_graph, self.ranker.survey
        if cut and np.isin(cut, self._near).all():
            key = pair_keys(self._near.searchsorted([cut]))
            graph = part_of(graph, np.arange(graph.num_nodes), pair_keys(graph.edges) != key)
        weights = None if whole.arc_weights is None else graph.arc_weights()
        likeness = self._likeness(self._raw.rows) if self._raw else None
        survey = PairFeaturizer(graph, weights, likeness, whole.threads)
        return survey.features(self._near.searchsorted(self.examples), self._is_curved)

    @cached_property
    def _surveyed_whole(self) -> NDArray[Any]:
        return self._surveyed(None)


def _relative(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(values / (np.abs(values).max() or 1))
