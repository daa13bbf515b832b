"""A model that is one class and one entry in the registry, with a stage of pre-training."""

import numpy as np
import pytest
import torch
from torch import nn

from geomoe import NodeClassifier
from geomoe.config.models import MODELS
from geomoe.config.models.spec import ModelSpec
from geomoe.nn.adjacency import average
from geomoe.nn.features import linear
from geomoe.nn.network import Network, Output, Stage
from tests import samples
from tests.interrupts import interrupt_after

PRETRAINING = 40


class Autoencoder(Network):
    def __init__(self, in_channels, out_channels, *, hidden_channels):
        super().__init__(num_hops=1)
        self.encoder = nn.Linear(in_channels, hidden_channels, bias=False)
        self.classifier = nn.Linear(hidden_channels, out_channels)

    def encode(self, batch):
        embedding = batch.graph.propagate(average, linear(batch.x, self.encoder.weight), 0)
        return Output(self.classifier(embedding), embedding)

    def stages(self):
        def error(x, graph, curvature):
            return (self.encoder(x) @ self.encoder.weight - x).square().mean()

        return [Stage("reconstruction", PRETRAINING, error, [self.encoder.weight])]


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(MODELS, "autoencoder", ModelSpec(Autoencoder, ("hidden_channels",)))


def model(**settings):
    usual = {"hidden_channels": 8, "max_epochs": 20, "learning_rate": 0.05, "weight_decay": 0}
    return NodeClassifier("autoencoder", settings=usual | settings)


@pytest.mark.parametrize("size", ["full", 32])
def test_a_stage_learns_first_and_its_frozen_weights_then_stay(size):
    brief, long = (model(max_epochs=n, batch_size=size).fit(samples.data()) for n in (1, 20))
    weight = long.network_.encoder.weight
    # At full width, only an orthogonal map reconstructs its input.
    torch.testing.assert_close(weight.T @ weight, torch.eye(8), atol=0.25, rtol=0)
    assert torch.equal(weight, brief.network_.encoder.weight)
    assert len(long.history_) == 20
    assert long.scores_["test"]["accuracy"] > 0.8


@pytest.mark.parametrize("epoch", [7, PRETRAINING, PRETRAINING + 5])
def test_training_resumes_exactly_in_any_stage(epoch, tmp_path, monkeypatch):
    data = samples.data()
    whole = model().fit(data)
    interrupt_after(epoch, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        model().fit(data, out=tmp_path)
    assert model().fit(data, out=tmp_path, resume=True).history_ == whole.history_
    np.testing.assert_array_equal(NodeClassifier.load(tmp_path).embed(data), whole.embed(data))
