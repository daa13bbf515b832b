"""A blend's predictions for some nodes, under any change to its inputs."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe.data.context_encoding import KNOWN_LABELS
from geomoe.explain.bench import Bench
from geomoe.explain.changes import UNCHANGED, Block, Change, Nodes
from geomoe.explain.surroundings import Surroundings
from geomoe.nn.network import Output
from geomoe.nn.sparse import SparseMatrix


class Leads(NamedTuple):
    """Rough effects, to first order. They say what is worth measuring."""

    own: NDArray[np.float64]
    """Of each feature at the examples' own nodes."""
    around: NDArray[np.float64]
    """Of each feature at the other nodes."""
    nodes: NDArray[np.float64]
    """Of each node of the graph."""


class Probe:
    """``examples`` has a row for each prediction, with the nodes that it is about."""

    def __init__(self, bench: Bench, examples: Nodes) -> None:
        self.bench, self.examples = bench, examples
        self.ends, places = np.unique(examples, return_inverse=True)
        self.places = torch.from_numpy(places.reshape(examples.shape)).to(
            bench.scene.runtime.device
        )
        self.views = [Surroundings(bench, *own, self.ends) for own in bench.prepared]

    @property
    def is_whole(self) -> bool:
        """Whether :attr:`unchanged` is what predicting on the whole graph gives."""
        return all(view.is_whole for view in self.views)

    def on_whole_graph(self) -> NDArray[np.float64]:
        logits = self.bench.inference.output.logits[torch.from_numpy(self.examples[:, 0])]
        return self.bench.read_out(logits).cpu().numpy()

    @cached_property
    def unchanged(self) -> NDArray[np.float64]:
        return self.logits(UNCHANGED)

    def logits(self, change: Change) -> NDArray[np.float64]:
        """A row for each example."""
        return self._from([view.output(change) for view in self.views], change).cpu().numpy()

    def mask(self, nodes: Nodes) -> NDArray[np.bool_]:
        is_among = np.zeros(self.bench.graph.num_nodes, bool)
        is_among[nodes] = True
        return is_among

    def leads(self, objective: Callable[[Tensor], Tensor]) -> Leads:
        """How the inputs bear on a number that is made from the logits."""
        features = len(self.bench.columns.of_feature)
        leads = Leads(np.zeros(features), np.zeros(features), np.zeros(self.bench.graph.num_nodes))
        for view in self.views:  # One at a time, to keep one network's intermediate results only.
            with torch.enable_grad():
                tensors, leaves = zip(*map(_tracked, view.tensors), strict=True)
                outputs = [own.run(tensors) if own is view else own.unchanged for own in self.views]
                value = objective(self._from(outputs, UNCHANGED))
                if not value.requires_grad:
                    continue
                slopes = torch.autograd.grad(value, leaves, materialize_grads=True)
            for block, slope in zip(view.blocks, slopes, strict=True):
                self._add(leads, view, block, slope.cpu().numpy())
        return leads

    def _add(self, leads: Leads, view: Surroundings, block: Block, slope: NDArray[Any]) -> None:
        if slope.ndim == 1:
            effects = block.rows.copy()
            effects.data = effects.data * slope
        else:
            effects = slope * (block.rows - block.typical)
        is_feature, ends = block.origins >= 0, len(self.ends)
        for total, part in [(leads.own, effects[:ends]), (leads.around, effects[ends:])]:
            np.add.at(total, block.origins[is_feature], part.sum(axis=0)[is_feature])
        leads.nodes[block.nodes] += effects.sum(axis=1)
        if KNOWN_LABELS in block.origins and (evidence := self.bench.scene.evidence):
            known, count = np.flatnonzero(evidence.is_known), len(evidence.prior)
            votes = (evidence.targets[known] - evidence.prior) @ slope[0, :count]
            leads.nodes[known] += votes / (self.bench.graph.degrees[self.ends[0]] + 1)

    def _from(self, outputs: Sequence[Output], change: Change) -> Tensor:
        shares = (view.member.share for view in self.views)
        parts = [share * own.logits for share, own in zip(shares, outputs, strict=True)]
        return self.bench.read_out(torch.stack(parts).sum(0)[self.places[:, 0]])


def _tracked(x: Tensor | SparseMatrix) -> tuple[Tensor | SparseMatrix, Tensor]:
    """The same input, and the leaf in it that gets the gradient."""
    leaf = (x if isinstance(x, Tensor) else x.values).detach().requires_grad_()
    return (leaf if isinstance(x, Tensor) else x.with_values(leaf)), leaf
