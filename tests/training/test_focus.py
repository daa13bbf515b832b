"""A step that works out only the nodes that it scores learns what a whole step does."""

import numpy as np
import pytest
import torch
from geomoe.data.inputs import Inputs
from geomoe.nn.layerwise import Block
from geomoe.training.candidates import Candidate, Job
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv

from geomoe import NodeClassifier
from geomoe.config.settings import Settings
from geomoe.tasks.node import NodeTask
from geomoe.training.runtime import Runtime
from geomoe.training.validation import Validation
from tests import samples
from tests.nn.graphs import random_graph


@pytest.mark.parametrize("preset", ["positional", "blocks", "plain"])
def test_training_is_as_with_all_nodes_and_with_separate_layers(preset, monkeypatch):
    def losses():
        model = NodeClassifier(settings={"preset": preset, "max_epochs": 7}).fit(samples.data())
        return [(epoch.train_loss, epoch.val_loss) for epoch in model.history_]

    focuses, at = [], Block.at
    monkeypatch.setattr(Block, "at", lambda *given: focuses.append(given[1]) or at(*given))
    focused = losses()
    assert len(focuses) == 7 + 3  # The steps, and the validation passes.
    assert max(len(focus.nodes) for focus in focuses) < samples.data().num_nodes
    monkeypatch.setattr(Inputs, "focused", lambda self, nodes: self)
    np.testing.assert_allclose(losses(), focused, rtol=1e-4)
    monkeypatch.setattr(Block, "is_fused", lambda self, state: False)
    np.testing.assert_allclose(losses(), focused, rtol=1e-4)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(
    ("changes", "own_experts"),
    [
        ({}, {}),
        ({"edge_weights": True, "gate_sees_curvature": True}, {}),
        ({"shared_hops": 2, "num_layers": 1, "residual": True}, {}),
        ({}, {"euclidean": GCNConv}),  # It counts degrees, which the surroundings would get wrong.
    ],
)
def test_validation_gives_the_whole_graphs_logits(changes, own_experts, is_sparse):
    torch.manual_seed(0)
    edges, x, part = random_graph(600, 900), torch.randn(600, 9), torch.arange(600) % 30
    masks = {"train_mask": part > 1, "val_mask": part == 0}
    weights = 1 + (edges[0] + edges[1]) % 3
    x, y = (x - 1).relu() if is_sparse else x, torch.randint(3, (600,))
    task = NodeTask.read(Data(x, edges, y=y, edge_weight=weights.float(), **masks))
    settings = Settings(**changes)
    job = Job.of(task, [settings], 0, Runtime.choose("cpu"), own_experts)
    trainer = Candidate(job, settings).trainer
    network, inputs = trainer.network, trainer.inputs
    validation = Validation.of(trainer.task, inputs, network, settings)
    assert (len(validation.inputs.x) == 600) == bool(own_experts)
    trainer.epoch()  # It must follow the weights.
    expected = inputs.through(network.eval()).logits[task.val]
    torch.testing.assert_close(validation.output().logits, expected)
