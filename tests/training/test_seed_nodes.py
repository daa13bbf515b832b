"""A step that computes only its seed nodes learns the same as one that computes all nodes."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv

from geomoe import NodeClassifier
from geomoe.config.settings import Settings
from geomoe.data.batches import run_network
from geomoe.nn.models.layerwise import ResidualBlock
from geomoe.tasks import load_task
from geomoe.training import loader, validation
from tests import samples
from tests.nn.graphs import random_graph


@pytest.mark.parametrize("preset", ["positional", "blocks", "plain"])
def test_training_is_as_with_all_nodes_and_with_separate_layers(preset, monkeypatch):
    def losses():
        model = NodeClassifier(settings={"preset": preset, "max_epochs": 7}).fit(samples.data())
        return [(epoch.train_loss, epoch.val_loss) for epoch in model.history_]

    seed_sets, forward_seeds = [], ResidualBlock.forward_seeds
    monkeypatch.setattr(
        ResidualBlock,
        "forward_seeds",
        lambda *args: seed_sets.append(args[1]) or forward_seeds(*args),
    )
    with_seeds = losses()
    assert len(seed_sets) == 7 + 3  # The steps, and the validation passes.
    assert max(len(seeds.nodes) for seeds in seed_sets) < samples.data().num_nodes
    for module in (loader, validation):
        monkeypatch.setattr(module, "with_seed_nodes", lambda batch, nodes: batch)
    np.testing.assert_allclose(losses(), with_seeds, rtol=1e-4)
    assert len(seed_sets) == 7 + 3
    monkeypatch.setattr(ResidualBlock, "is_fused", lambda self, state: False)
    np.testing.assert_allclose(losses(), with_seeds, rtol=1e-4)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(
    ("changes", "custom_experts"),
    [
        ({}, {}),
        ({"edge_weights": True, "gate_sees_curvature": True}, {}),
        ({"shared_hops": 2, "num_layers": 1, "residual": True}, {}),
        ({"graph_head": True, "deep_gate": True, "num_layers": 1}, {}),
        ({}, {"euclidean": GCNConv}),  # It counts degrees, which a subgraph would get wrong.
    ],
)
def test_validation_gives_the_whole_graphs_logits(changes, custom_experts, is_sparse):
    torch.manual_seed(0)
    edges, x, part = random_graph(600, 900), torch.randn(600, 9), torch.arange(600) % 30
    masks = {"train_mask": part > 1, "val_mask": part == 0}
    weights = 1 + (edges[0] + edges[1]) % 3
    x, y = (x - 1).relu() if is_sparse else x, torch.randint(3, (600,))
    task, prepared = load_task("node", Data(x, edges, y=y, edge_weight=weights.float(), **masks))
    trainer = samples.start_trainer(task, prepared, Settings(**changes), experts=custom_experts)
    validator = trainer.validator
    assert (len(validator.batch.x) == 600) == bool(custom_experts)
    trainer.epoch()  # The validator must follow the changing weights.
    expected = run_network(trainer.network.eval(), trainer.batch).logits[validator.samples.nodes]
    torch.testing.assert_close(validator.output().logits, expected)
