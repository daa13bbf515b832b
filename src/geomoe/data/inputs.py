"""The tensors that a network takes: a whole graph at once, or a large one piece by piece."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe._util.ranks import ALONE, Ranks, Value
from geomoe.data.encoding import FeatureRows
from geomoe.data.known import KnownLabels
from geomoe.data.sampled import ChunkedGraph, SampledGraph
from geomoe.data.sampler import Sampler
from geomoe.graph import Graph
from geomoe.nn.adjacency import Adjacency
from geomoe.nn.context import Context, Focus
from geomoe.nn.features import Features, StoredFeatures, compact
from geomoe.nn.message_graph import MessageGraph
from geomoe.nn.network import Network, Output
from geomoe.nn.randomness import current_generator
from geomoe.nn.sparse import SparseMatrix


@dataclass(frozen=True)
class Inputs:
    """``batch_size`` counts the examples in a step, unless a step takes the whole graph.

    The context's last ``remembered`` numbers hold only in the graph that was trained on.
    """

    x: Features
    graph: MessageGraph
    curvature: Tensor
    batch_size: int | None = None
    context: Context | None = None
    known: KnownLabels | None = None
    remembered: int = 0

    @classmethod
    def prepare(
        cls,
        graph: Graph,
        arc_weights: NDArray[Any] | None,
        features: FeatureRows,
        curvature: NDArray[Any],
        like: Tensor,
        batch_size: int | None,
        ranks: Ranks,
    ) -> Inputs:
        """Puts the graph where ``like`` is; or for batches, leaves it and its features be."""
        placed = torch.tensor(curvature).to(like)
        if batch_size is None:
            edge_index = torch.from_numpy(graph.edge_index()).to(like.device)
            weights = None if arc_weights is None else torch.from_numpy(arc_weights).to(like)
            adjacency = Adjacency.from_edge_index(edge_index, graph.num_nodes, weights)
            return cls(compact(features(slice(None)), like), adjacency, placed)

        def rows(nodes: Tensor | slice) -> Tensor | SparseMatrix:
            x = features(nodes if isinstance(nodes, slice) else nodes.numpy())
            return compact(x, like) if x.is_sparse else x.to(like)

        chunks = ChunkedGraph(Sampler(graph, arc_weights), like, ranks)
        return cls(StoredFeatures(rows, graph.num_nodes), chunks, placed, batch_size)

    def once(self, work: Callable[[Ranks], Value]) -> Value:
        """Work on all nodes. With mini-batches on the CPU, a machine's ranks share one result."""
        if not isinstance(graph := self.graph, ChunkedGraph):
            return work(ALONE)
        return graph.ranks.once_per_machine(work) if graph.like.is_cpu else work(graph.ranks)

    def hiding(self, *groups: Tensor) -> list[Inputs]:
        """For each group of nodes, as if their labels had never been known."""
        if (known := self.known) is None or self.context is None:
            return [self] * len(groups)
        each = self.once(lambda _: known.nearby_without(groups))
        return [replace(self, context=self.context._replace(labels=labels)) for labels in each]

    def unfamiliar(self) -> Inputs:
        """As on a graph that the model has not seen, with no labels and no positions."""
        if self.context is None:
            return self
        numbers, labels = self.context.numbers, self.context.labels
        if self.remembered:
            numbers = numbers.clone()
            numbers[:, -self.remembered :] = 0
        labels = None if labels is None else torch.zeros_like(labels)
        return replace(self, context=self.context._replace(numbers=numbers, labels=labels))

    def focused(self, nodes: Tensor | None) -> Inputs:
        """A network may then leave out all that does not reach the logits of these nodes."""
        if nodes is None or self.context is None or not nodes.is_cpu:  # A GPU would have to wait.
            return self
        nodes = nodes.sort().values
        focus = Focus(nodes, self.graph.whole.of_rows(nodes))
        return replace(self, context=self.context._replace(focus=focus))

    def around(self, batch: Tensor, fanouts: list[int]) -> Inputs:
        """A sample of the neighbourhoods of distinct nodes, seeded by the current generator."""
        assert isinstance(self.graph, ChunkedGraph)
        assert isinstance(self.x, StoredFeatures)
        rng = np.random.default_rng(int(torch.randint(1 << 62, (), generator=current_generator())))
        sample = self.graph.sampler.sample(batch.cpu().numpy(), fanouts, rng)
        nodes = torch.from_numpy(sample.nodes)
        placed = nodes.to(self.curvature.device)
        return Inputs(
            self.x.rows(nodes),
            SampledGraph(sample, self.graph.like),
            self.curvature[placed],
            context=self.context and self.context.rows(placed),
            remembered=self.remembered,
        )

    def through(self, network: Network) -> Output:
        def run(ranks: Ranks) -> Output:
            graph = self.graph
            if isinstance(graph, ChunkedGraph) and ranks is not graph.ranks:
                graph = replace(graph, ranks=ranks)
            return network.run(self.x, graph, self.curvature, self.context)

        return self.once(run)
