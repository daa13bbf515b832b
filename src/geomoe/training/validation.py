"""The validation pass, which skips work that cannot affect the validation nodes."""

import copy
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe.data.batches import restrict_to_neighbourhood, run_network, with_seed_nodes
from geomoe.data.message_graphs import SampledGraph
from geomoe.data.sampler import ALL_NEIGHBOURS, Sampler
from geomoe.graph import Graph
from geomoe.nn.batch import Batch
from geomoe.nn.features import StoredFeatures
from geomoe.nn.network import Network, Output
from geomoe.tasks.base import ValidationSet


class Validator:
    """Runs a network on the validation samples, with its current weights.

    If the network's output depends on a node's neighbourhood alone, it runs on the validation
    nodes' neighbourhoods. Otherwise it runs on the whole graph, and is told which logits are read.
    """

    def __init__(
        self,
        samples: ValidationSet,
        network: Network,
        batch: Batch,
        graph: Graph,
        arc_weights: NDArray[np.float32] | None,
    ) -> None:
        """`batch` is the network's input for the whole of `graph`."""
        self.samples, self.network, self.batch = samples, network, batch
        self.rows: Tensor | slice | None = samples.nodes  # The validation nodes in the output.
        nodes, x, curvature = samples.nodes, batch.x, batch.curvature
        if batch.graphs and nodes is not None:
            self.batch, self.rows = replace(batch, graphs=batch.graphs.subset(nodes)), slice(None)
        if nodes is None or batch.graphs:
            return
        if isinstance(x, StoredFeatures):
            if network.is_exact_on_subgraph:
                self.batch = restrict_to_neighbourhood(batch, nodes, network.num_hops)
                self.rows = slice(len(nodes))
            return
        if not nodes.is_cpu:
            return
        if not network.is_exact_on_subgraph or batch.dense_x is not None:
            self.batch = with_seed_nodes(batch, nodes)
            return
        assert curvature is not None
        fanouts, unused_rng = [ALL_NEIGHBOURS] * network.num_hops, np.random.default_rng(0)
        subgraph = SampledGraph(
            Sampler(graph, arc_weights).sample(nodes.numpy(), fanouts, unused_rng), curvature
        )
        x = x[subgraph.nodes] if isinstance(x, Tensor) else x.select_rows(subgraph.nodes)
        self.batch, self.rows = Batch(x, subgraph, curvature[subgraph.nodes]), slice(len(nodes))
        # A copy that shares the weights can stay in evaluation mode. On a small graph, switching
        # modes every epoch takes a noticeable share of the time.
        self.network = copy.deepcopy(
            network, {id(weight): weight for weight in network.parameters()}
        )

    def output(self) -> Output:
        """Return the output. If the samples are nodes, it has only their logits."""
        output = run_network(
            self.network.eval() if self.network.training else self.network, self.batch
        )
        if self.rows is None:
            return output
        logits = output.logits[self.rows]
        return Output(logits, logits[:, :0])

    @torch.no_grad()
    def evaluate(self) -> tuple[Tensor, Tensor]:
        """Return the validation loss and score."""
        return self.samples.evaluate(self.network, self.output())
