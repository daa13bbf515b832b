"""Runs a link model on some pairs under any perturbation.

A pair decoder takes pair features, such as common neighbours and feature similarities, as well as
the network's output. A perturbation must change those too. Measuring them again on the whole graph
would be slow, so they are measured on a local graph around the pairs, with and without the
perturbation. The difference is then added to the pair features from the whole graph.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from geomoe._util.errors import InputError, examples
from geomoe.data.dense_encoder import STRUCTURE
from geomoe.data.links.split import HeldOutPairs
from geomoe.explain.held_out import HeldOutSamples
from geomoe.explain.perturbations import InputBlock, Matrix, Nodes, Perturbation
from geomoe.explain.runner import EstimatedEffects, PerturbationRunner, max_samples
from geomoe.explain.session import InferenceSession
from geomoe.features.pairs import COSINES, FeatureSimilarity, PairFeaturizer
from geomoe.graph import Graph, pair_keys
from geomoe.graph.subgraphs import induced_subgraph
from geomoe.io.pairs import find_nodes, find_pairs
from geomoe.nn.network import Output
from geomoe.tasks.pair.existing_edges import scorers_without_edges
from geomoe.tasks.pair.scoring import PairScorer, are_impossible, chunked_pair_logits

# The size of the local graph, and the number of neighbours that it samples at each hop.
_LOCAL_NODES_FOR_ONE_PAIR, _LOCAL_NODES_FOR_MANY = 3000, 30_000
_LOCAL_FANOUTS = [200, 20, 5, 3]


class PairRunner(PerturbationRunner):
    """The runner for the pair level, at which each sample is a pair of nodes."""

    def __init__(
        self, session: InferenceSession, samples: Nodes, scorer: PairScorer | None = None
    ) -> None:
        """Pair features are measured on the graph of `scorer`, or else on the session's."""
        super().__init__(session, samples)
        self.scorer = scorer or PairScorer(session.prediction)
        self.decoder = self.scorer.network.pair_decoder
        self._uses_curvature = self.scorer.prediction.settings.pair_curvature

    @classmethod
    def from_held_out(
        cls, session: InferenceSession, held_out: HeldOutSamples
    ) -> tuple[Self, NDArray[Any]]:
        (pairs, is_link), rng = held_out, session.new_rng()
        count = max_samples(session.graph) // 2
        chosen = HeldOutPairs(
            *(rng.permutation(pairs[mask])[:count] for mask in (is_link, ~is_link))
        )
        return cls(session, chosen.pairs), chosen.truth

    @classmethod
    def find_samples(cls, session: InferenceSession, node: Any, pairs: Any) -> Nodes:
        """Return the pairs that the user listed, or else each node with its best suggestion."""
        graph = session.graph
        if (node is None) == (pairs is None):
            raise InputError("Give either `pairs=`, or `node=` for the best suggestion of each.")
        if pairs is None:
            sources = find_nodes(graph, node, "`node=`")
            targets, logits = PairScorer(session.prediction).ranked_targets(sources, 1)
            if len(unmatched := sources[~np.isfinite(logits[:, 0])]):
                raise InputError(f"No link can be suggested for {examples(graph.ids[unmatched])}.")
            return np.stack([sources, targets[:, 0]], axis=1)
        samples = find_pairs(graph, pairs, session.prepared.dataset.read_options)
        if len(impossible := samples[are_impossible(graph, samples)]):
            ids = examples(graph.ids[impossible[0]])
            raise InputError(f"The pair {ids} is one node, or on one side.")
        if not len(samples):
            raise InputError("`pairs=` lists no pair.")
        return samples

    @classmethod
    def for_each(cls, session: InferenceSession, samples: Nodes) -> Iterator[tuple[int, Self]]:
        """Yield a runner for each pair. A pair that is an edge gets a graph without that edge."""
        for indices, scorer in scorers_without_edges(PairScorer(session.prediction), samples):
            if (prediction := scorer.prediction) is not session.prediction:
                session = InferenceSession(
                    session.pipeline, prediction.prepared, session.runtime, prediction
                )
            for index in indices.tolist():
                yield index, cls(session, samples[[index]], scorer)

    def exact_logits(self) -> NDArray[np.float64]:
        return self.scorer.logits(self.samples)[:, None].astype(np.float64)

    def screen(self, objective: Callable[[Tensor], Tensor]) -> EstimatedEffects:
        """Estimate the effects, with heuristics for the pair features, which have no gradient."""
        effects, graph = super().screen(objective), self.session.graph
        if self.decoder and (block := self._local_features):
            agreement = self._feature_agreement(block)
            effects.own_features[:] = _unit_max(np.abs(effects.own_features)) + _unit_max(agreement)
            effects.neighbour_features[:] = _unit_max(effects.neighbour_features)
        # A neighbour matters most if both ends share it, and next if it has few other neighbours.
        sampler, every_neighbour = self.subgraphs[0].sampler, [len(graph.indices)]
        first_hop = sampler.sample(self.seed_nodes, every_neighbour, self.session.new_rng())
        adjacent_seeds = np.bincount(first_hop.nodes[first_hop.columns], minlength=graph.num_nodes)
        closeness = adjacent_seeds - 1 + 1 / np.log2(graph.degrees + 2)
        return effects._replace(nodes=np.where(adjacent_seeds > 0, closeness, 0))

    def _feature_agreement(self, block: InputBlock) -> NDArray[Any]:
        """Return how much each feature makes the two ends similar.

        With several pairs, it is how much that similarity varies with the pairs' logits.
        """
        first, second = (block.values[block.nodes.searchsorted(ends)] for ends in self.samples.T)
        if not sparse.issparse(first):
            deviation = block.background.std(axis=0) + 1e-12
            first, second = ((rows - block.reference) / deviation for rows in (first, second))
        logits = self.unperturbed[:, 0]
        weights = logits - logits.mean() if len(logits) > 1 else np.ones(1)
        return np.asarray(np.abs(weights @ (first * second)))

    def _sample_logits(self, outputs: Sequence[Output], perturbation: Perturbation) -> Tensor:
        [output], features = outputs, None  # A link model has a single network.
        if self.decoder:
            features = torch.from_numpy(self._perturbed_features(perturbation)).to(output.logits)
        logits = chunked_pair_logits(self.scorer.network, output, self.output_rows.T, features)
        return logits[:, None].double()

    def _perturbed_features(self, perturbation: Perturbation) -> NDArray[Any]:
        """Return the pair features under a perturbation."""
        assert self.decoder is not None
        features, donors = self._pair_features.copy(), perturbation.donors
        if edge := perturbation.removed_edge:
            return np.asarray(features + self._measure_locally(edge) - self._local_pair_features)
        if STRUCTURE in perturbation.sources:
            # All pair features but the cosines are structure. Several pairs exchange theirs, in a
            # random order that the first donors seed. A single pair gets the means from training.
            features[:] = self.decoder.means.cpu().numpy()
            if donors is not None and len(features) > 1:
                features[:] = np.random.default_rng(donors[:9]).permutation(self._pair_features)
            features[:, COSINES] = self._pair_features[:, COSINES]
        block = self._local_features
        if block and (values := block.perturbed(perturbation)) is not block.values:
            features[:, COSINES] += self._measure_cosines(values) - self._local_cosines
        return features

    @cached_property
    def _pair_features(self) -> NDArray[Any]:
        """The unperturbed pair features, measured on the whole graph."""
        return self.scorer.featurizer.features(self.samples, self._uses_curvature)

    @cached_property
    def _local_nodes(self) -> Nodes:
        """Some random nodes around the pairs, and the first pair's common neighbours."""
        graph = self.session.graph
        count = _LOCAL_NODES_FOR_ONE_PAIR if len(self.samples) == 1 else _LOCAL_NODES_FOR_MANY
        if graph.num_nodes <= count:
            return np.arange(graph.num_nodes)
        sampler = self.subgraphs[0].sampler
        nearby = sampler.sample(self.seed_nodes, _LOCAL_FANOUTS, self.session.new_rng()).nodes
        first, second = self.samples[0]
        common = np.intersect1d(graph.neighbours(first), graph.neighbours(second))
        return np.union1d(nearby[:count], common[:count])

    @cached_property
    def _local_graph(self) -> Graph:
        return induced_subgraph(self.session.graph, self._local_nodes)

    @cached_property
    def _local_features(self) -> InputBlock | None:
        """The local nodes' features as `FeatureSimilarity` takes them, if there are features."""
        if self.scorer.featurizer.similarity is None:
            return None
        session, nodes = self.session, self._local_nodes
        background, values = session.unscaled_features(session.background_nodes, nodes)
        return InputBlock(nodes, values, background, np.arange(values.shape[1]))

    @cached_property
    def _local_cosines(self) -> NDArray[Any]:
        """The unperturbed cosine similarities, measured on the local graph."""
        assert self._local_features is not None
        return self._measure_cosines(self._local_features.values)

    @cached_property
    def _local_pair_features(self) -> NDArray[Any]:
        """The unperturbed pair features, measured on the local graph."""
        return self._measure_locally(None)

    def _similarity(self, node_features: Matrix) -> FeatureSimilarity:
        """Return the model's `FeatureSimilarity`, applied to other node features."""
        assert self.scorer.featurizer.similarity is not None
        return self.scorer.featurizer.similarity.transform(node_features)

    def _measure_cosines(self, node_features: Matrix) -> NDArray[Any]:
        """Return the pairs' cosine similarities, if the local nodes had these features."""
        similarity = self._similarity(node_features)
        ends = self._local_nodes.searchsorted(self.scorer.featurizer.order_by_degree(self.samples))
        return similarity.cosines(similarity.smoothed(self._local_graph), *ends)

    def _measure_locally(self, removed_edge: tuple[int, int] | None) -> NDArray[Any]:
        """Return the pair features on the local graph, without an edge if one is given."""
        graph, nodes, block = self._local_graph, self._local_nodes, self._local_features
        if removed_edge and np.isin(removed_edge, nodes).all():
            is_kept = pair_keys(graph.edges) != pair_keys(nodes.searchsorted([removed_edge]))
            graph = induced_subgraph(graph, np.arange(graph.num_nodes), is_kept)
        weights = None if self.scorer.featurizer.arc_weights is None else graph.arc_weights()
        similarity = self._similarity(block.values) if block else None
        featurizer = PairFeaturizer(graph, weights, similarity, self.scorer.featurizer.threads)
        return featurizer.features(nodes.searchsorted(self.samples), self._uses_curvature)


def _unit_max(values: NDArray[Any]) -> NDArray[Any]:
    """Return the values scaled so that the largest magnitude is 1, unless all are zero."""
    return np.asarray(values / (np.abs(values).max() or 1))
