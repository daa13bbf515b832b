"""A blend on one graph, prepared once for any number of probes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from geomoe.data.graph_data import GraphData, as_csr
from geomoe.data.inputs import Inputs
from geomoe.explain.changes import Columns, Nodes, Rows, in_best_form
from geomoe.explain.label_cuts import LabelCuts
from geomoe.graph import Graph
from geomoe.tasks.base import Inference
from geomoe.training.blend import Blend, Member
from geomoe.training.preparation import MeasuredGraph, Scene

_MOST_DONORS = 8192


@dataclass
class Bench:
    """``remembered_rows`` are as in :class:`Inference`."""

    blend: Blend
    scene: Scene
    remembered_rows: Nodes

    @property
    def data(self) -> GraphData:
        return self.scene.data

    @property
    def graph(self) -> Graph:
        return self.scene.data.graph

    @cached_property
    def inference(self) -> Inference:
        return next(self.blend.inferences(self.scene, self.remembered_rows))

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.blend.members[0].encoding)

    @cached_property
    def prepared(self) -> list[tuple[Member, Inputs, LabelCuts | None]]:
        """Each member's inputs, as for mini-batches, so that any nodes' rows can be had."""
        found, by_weights = [], dict[bool, LabelCuts]()
        for member in self.blend.members:
            settings = member.settings
            cuts = by_weights.get(settings.edge_weights) if settings.takes_labels else None
            # Known labels are dear to spread, so the first member's serve the others.
            own = {"batch_size": 1, "label_inputs": settings.label_inputs and not cuts}
            graph = MeasuredGraph(self.scene, settings.model_copy(update=own))
            inputs = graph.inputs(member.encoding, member.network)
            if cuts and (context := inputs.context):
                evidence = self.scene.evidence
                prior = cuts.known.prior if evidence and evidence.are_shares else None
                context = context._replace(labels=cuts.labels, prior=prior)
                inputs = replace(inputs, context=context, known=cuts.known)
            elif inputs.known and inputs.context and (labels := inputs.context.labels) is not None:
                cuts = LabelCuts(self.graph, inputs.known, labels)
                by_weights[settings.edge_weights] = cuts
            found.append((member, inputs, cuts))
        return found

    def raw_rows(self, *parts: Nodes) -> list[Rows]:
        """The encoded table and the matrix, before any network's scaling, for each of the parts."""
        encoding = self.blend.members[0].encoding
        blocks = [self.data.encoded(encoding.columns).tocsr()] if encoding.columns else []
        if encoding.x_width and (x := self.data.x) is not None:
            blocks.append(as_csr(x) if x.is_sparse else x.numpy())

        def rows(nodes: Nodes) -> Rows:
            found = [block[nodes].astype(np.float32) for block in blocks]
            return sparse.hstack([*map(sparse.csr_array, found)], "csr") if found[1:] else found[0]

        return in_best_form(*(self.data.scattered(rows, own) for own in parts))

    def read_out(self, logits: Tensor) -> Tensor:
        """Apply the saved calibration to logits, without undoing a regression's log transform.

        They are in double precision, where a label's large mean does not swallow the differences.
        """
        readout, logits = self.blend.readout, logits.to(torch.float64, copy=True)
        return logits.mul_(readout.scale).add_(logits.new_tensor(readout.offsets or [0.0]))

    @property
    def sees_labels(self) -> bool:
        return any(cuts and cuts.known.is_known.any() for *_, cuts in self.prepared)

    @cached_property
    def pool(self) -> Nodes:
        """The nodes whose inputs others may be given."""
        return np.sort(self.generator().permutation(self.graph.num_nodes)[:_MOST_DONORS])

    def shuffle(self, rng: np.random.Generator) -> Nodes:
        """A donor for each node."""
        return rng.permutation(self.graph.num_nodes) % len(self.pool)

    def generator(self) -> np.random.Generator:
        # Not the seed alone, with which the split was drawn.
        return np.random.default_rng([self.scene.seed, 2])
