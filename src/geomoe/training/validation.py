"""A validation pass, which leaves out what cannot reach the nodes that it scores."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from geomoe.config.settings import Settings
from geomoe.data.inputs import Inputs
from geomoe.data.sampled import SampledGraph
from geomoe.data.sampler import ALL, Sampler
from geomoe.nn.features import StoredFeatures
from geomoe.nn.network import Network, Output
from geomoe.tasks.base import Task


@dataclass(frozen=True)
class Validation:
    """``rows`` are the places of the validation nodes in the output, if the task scores nodes."""

    network: Network
    inputs: Inputs
    rows: Tensor | slice | None

    @classmethod
    def of(cls, task: Task, inputs: Inputs, network: Network, settings: Settings) -> Self:
        nodes, x, data = task.validated, inputs.x, task.data
        if nodes is None or isinstance(x, StoredFeatures) or not nodes.is_cpu:
            return cls(network, inputs, nodes)
        if not network.is_local:
            return cls(network, inputs.focused(nodes), nodes)
        sampler = Sampler(data.graph, data.arc_weights if settings.edge_weights else None)
        sample = sampler.sample(nodes.numpy(), [ALL] * network.num_hops, np.random.default_rng(0))
        near = torch.from_numpy(sample.nodes)
        x = x[near] if isinstance(x, Tensor) else x.of_rows(near)
        graph = SampledGraph(sample, inputs.curvature)
        # A copy that shares the weights can stay in its mode. On a small graph, switching counts.
        twin = copy.deepcopy(network, {id(own): own for own in network.parameters()})
        return cls(twin, Inputs(x, graph, inputs.curvature[near]), slice(len(nodes)))

    def output(self) -> Output:
        output = self.inputs.through(self.network.eval() if self.network.training else self.network)
        if self.rows is None:
            return output
        logits = output.logits[self.rows]
        return Output(logits, logits[:, :0])
