"""Runs an ensemble on some samples under any perturbation, and screens inputs by gradient."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe._util.errors import InputError
from geomoe.explain.held_out import HeldOutSamples
from geomoe.explain.perturbations import UNPERTURBED, InputBlock, Nodes, Perturbation
from geomoe.explain.session import InferenceSession
from geomoe.explain.subgraph import KHopSubgraph
from geomoe.graph import Graph
from geomoe.io.pairs import find_nodes
from geomoe.nn.network import Output
from geomoe.nn.sparse import SparseMatrix

_MAX_SAMPLES, _MAX_SAMPLES_IN_LARGE_GRAPH = 5000, 1500
_LARGE_GRAPH_NODES = 50_000


class EstimatedEffects(NamedTuple):
    """First-order estimates of the inputs' effects. They only decide what is worth measuring.

    Attributes:
        own_features: The effect of each feature at the samples' own nodes.
        neighbour_features: The effect of each feature at all other nodes.
        nodes: The effect of each node of the graph, through all its inputs.
    """

    own_features: NDArray[np.float64]
    neighbour_features: NDArray[np.float64]
    nodes: NDArray[np.float64]


class PerturbationRunner(ABC):
    """Computes the ensemble's logits for fixed samples, under any perturbation.

    Each subclass serves one level of prediction, nodes or pairs, and says how the outputs for nodes
    become logits for samples.

    Attributes:
        samples: A row for each prediction, with the nodes that the prediction is about.
        seed_nodes: The distinct nodes in `samples`, sorted.
        output_rows: `samples`, with each node replaced by its row in a subgraph's output.
        subgraphs: The neighbourhood of the seed nodes, for each network of the ensemble.
    """

    def __init__(self, session: InferenceSession, samples: Nodes) -> None:
        self.session, self.samples = session, samples
        self.seed_nodes, rows = np.unique(samples, return_inverse=True)
        self.output_rows = torch.from_numpy(rows.reshape(samples.shape)).to(session.runtime.device)
        self.subgraphs = [
            KHopSubgraph(session, member, self.seed_nodes) for member in session.members
        ]

    @classmethod
    @abstractmethod
    def from_held_out(
        cls, session: InferenceSession, held_out: HeldOutSamples
    ) -> tuple[Self, NDArray[Any]]:
        """Return a runner for at most `max_samples` random samples, and their true answers."""

    @classmethod
    @abstractmethod
    def find_samples(cls, session: InferenceSession, node: Any, pairs: Any) -> Nodes:
        """Return the samples that the user named in the arguments of `why`."""

    @classmethod
    def for_each(cls, session: InferenceSession, samples: Nodes) -> Iterator[tuple[int, Self]]:
        """Yield the position of each sample, in any order, with a runner for that sample alone."""
        return ((index, cls(session, sample[None])) for index, sample in enumerate(samples))

    @abstractmethod
    def exact_logits(self) -> NDArray[np.float64]:
        """Return the logits that prediction gives, even if the subgraphs had to be sampled."""

    @abstractmethod
    def _sample_logits(self, outputs: Sequence[Output], perturbation: Perturbation) -> Tensor:
        """Return the samples' calibrated logits, given each network's output on the seed nodes."""

    def logits(self, perturbation: Perturbation) -> NDArray[np.float64]:
        """Return the calibrated logits under a perturbation, with a row for each sample."""
        outputs = [subgraph.output(perturbation) for subgraph in self.subgraphs]
        return self._sample_logits(outputs, perturbation).cpu().numpy()

    @cached_property
    def unperturbed(self) -> NDArray[np.float64]:
        """The logits on the subgraphs without any perturbation, to compare the others with."""
        return self.logits(UNPERTURBED)

    def node_mask(self, nodes: Nodes) -> NDArray[np.bool_]:
        """Return a mask over the graph's nodes that selects `nodes`."""
        mask = np.zeros(self.session.graph.num_nodes, bool)
        mask[nodes] = True
        return mask

    def screen(self, objective: Callable[[Tensor], Tensor]) -> EstimatedEffects:
        """Estimate each input's effect on `objective`, a scalar function of the samples' logits.

        The estimate is the gradient times the input's difference from its reference value.
        """
        num_features, num_nodes = self.session.columns.num_features, self.session.graph.num_nodes
        effects = EstimatedEffects(*map(np.zeros, (num_features, num_features, num_nodes)))
        # One network is differentiated at a time, so that only its activations are held in memory.
        for subgraph in self.subgraphs:
            with torch.enable_grad():
                inputs, leaves = zip(*map(_with_gradient, subgraph.inputs.values()), strict=True)
                tracked = subgraph.run(dict(zip(subgraph.inputs, inputs, strict=True)))
                outputs = [tracked if s is subgraph else s.unperturbed for s in self.subgraphs]
                value = objective(self._sample_logits(outputs, UNPERTURBED))
                if not value.requires_grad:
                    continue
                gradients = torch.autograd.grad(value, leaves, materialize_grads=True)
            for (name, block), gradient in zip(subgraph.blocks.items(), gradients, strict=True):
                self._add_input_effects(effects, block, gradient.cpu().numpy())
                if name == "nearby_labels":
                    self._add_label_effects(effects, gradient[0].cpu().numpy())
        return effects

    def _add_input_effects(
        self, effects: EstimatedEffects, block: InputBlock, gradient: NDArray[Any]
    ) -> None:
        """Add one block's gradient times input to `effects`, summed by feature and by node."""
        if gradient.ndim == 1:  # A sparse block has a gradient for each stored entry.
            products = block.values.copy()
            products.data = products.data * gradient
        else:
            products = gradient * (block.values - block.reference)
        is_feature, num_seeds = block.sources >= 0, len(self.seed_nodes)
        for totals, rows in [
            (effects.own_features, products[:num_seeds]),
            (effects.neighbour_features, products[num_seeds:]),
        ]:
            np.add.at(totals, block.sources[is_feature], rows.sum(axis=0)[is_feature])
        effects.nodes[block.nodes] += products.sum(axis=1)

    def _add_label_effects(self, effects: EstimatedEffects, gradient: NDArray[Any]) -> None:
        """Add the effect that each labelled node's label has if it neighbours the first seed node.

        Labels are averaged before the network sees them, so no gradient reaches a neighbour's
        label. `gradient` is that of the first seed node's average.
        """
        observed = self.session.prepared.observed_labels
        assert observed is not None
        labelled, width = np.flatnonzero(observed.is_known), len(observed.prior)
        votes = (observed.vectors[labelled] - observed.prior) @ gradient[:width]
        effects.nodes[labelled] += votes / (self.session.graph.degrees[self.seed_nodes[0]] + 1)


class NodeRunner(PerturbationRunner):
    """The runner for the node level, at which each sample is one node."""

    @classmethod
    def from_held_out(
        cls, session: InferenceSession, held_out: HeldOutSamples
    ) -> tuple[Self, NDArray[Any]]:
        order = session.new_rng().permutation(len(held_out.nodes))
        rows = np.sort(order[: max_samples(session.graph)])
        truth = session.calibration.to_learned_scale(held_out.truth[rows])
        return cls(session, held_out.nodes[rows]), truth

    @classmethod
    def find_samples(cls, session: InferenceSession, node: Any, pairs: Any) -> Nodes:
        if pairs is not None or node is None:
            raise InputError("Name the nodes with `node=`. Only a link run takes `pairs=`.")
        return find_nodes(session.graph, node, "`node=`")[:, None]

    def exact_logits(self) -> NDArray[np.float64]:
        if all(subgraph.is_exact for subgraph in self.subgraphs):
            return self.unperturbed
        logits = self.session.prediction.output.logits[torch.from_numpy(self.samples[:, 0])]
        return self.session.calibration.double_logits(logits).cpu().numpy()

    def _sample_logits(self, outputs: Sequence[Output], perturbation: Perturbation) -> Tensor:
        logits = self.session.combine_logits([output.logits for output in outputs])
        return logits[self.output_rows[:, 0]]


def max_samples(graph: Graph) -> int:
    """Return how many held-out samples permutation importance can afford on a graph."""
    return _MAX_SAMPLES if graph.num_nodes <= _LARGE_GRAPH_NODES else _MAX_SAMPLES_IN_LARGE_GRAPH


def _with_gradient(x: Tensor | SparseMatrix) -> tuple[Tensor | SparseMatrix, Tensor]:
    """Return an equal input that tracks gradients, and the leaf tensor that receives them."""
    leaf = (x if isinstance(x, Tensor) else x.values).detach().requires_grad_()
    return (leaf if isinstance(x, Tensor) else x.with_values(leaf)), leaf
