"""An ensemble needs only the `Predictor` interface of its members, and none of them is special."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss
from torch import Tensor
from torch_geometric.data import Data

from geomoe.config.settings import Settings
from geomoe.io.split_words import TEST, VAL
from geomoe.nn.network import Output
from geomoe.tasks import load_task
from geomoe.training.ensemble import Ensemble
from geomoe.training.ensemble_trainer import EnsembleTrainer
from geomoe.training.evaluation import evaluate
from geomoe.training.predictor import Epoch, Predictor
from geomoe.training.runtime import Runtime
from tests import samples


@dataclass(eq=False, kw_only=True)
class FixedLogits(Predictor):
    """A predictor that is no network."""

    logits: Tensor

    def predict(self, prepared, routing=True):
        return Output(self.logits, self.logits[:, :0])

    def state_dict(self):
        return {"logits": self.logits}


def fixed(logits):
    settings, history = Settings(calibrate=True), [Epoch(1.0, 1.0, 0.5)]
    return FixedLogits(settings=settings, history=history, best_epoch=1, logits=logits)


@pytest.fixture(scope="module")
def trainer_and_network():
    """Return an `EnsembleTrainer`, and a network that is trained too briefly to be sure."""
    task, prepared = load_task("node", samples.data())
    settings = samples.first_preset(task, prepared, preset="plain", max_epochs=4)
    trainer = EnsembleTrainer(task, prepared, [settings], 0, Runtime.choose("cpu"))
    [network] = trainer.train()
    return trainer, network


def test_fixed_logits_combine_with_a_network_in_either_order(trainer_and_network):
    trainer, network = trainer_and_network
    labels = samples.data().y
    # These logits tell only whether a node is in the first class.
    partial = fixed(torch.outer(torch.where(labels == 0, 3.0, -3.0), torch.eye(3)[0]))
    first, second = (evaluate(trainer, order) for order in ([network, partial], [partial, network]))
    network_output = network.predict(trainer.prepared)
    for pipeline, scores, prediction in (first, second):
        ensemble = pipeline.ensemble
        weights = dict(zip(ensemble.members, ensemble.weights, strict=True))
        assert weights.keys() == {network, partial}
        assert sum(ensemble.weights) == pytest.approx(1)
        expected = weights[network] * network_output.logits + weights[partial] * partial.logits
        torch.testing.assert_close(prediction.output.logits, expected)
        torch.testing.assert_close(prediction.output.embedding, network_output.embedding)
        is_right = (expected.argmax(1) == labels)[trainer.task.split == TEST]
        assert scores["test"]["accuracy"] == pytest.approx(is_right.double().mean().item())
    probabilities = [
        prediction.calibration.probabilities(prediction.node_outputs)
        for *_, prediction in (first, second)
    ]
    np.testing.assert_allclose(*probabilities, atol=1e-4)
    is_val = trainer.task.split == VAL
    alone = evaluate(trainer, [network]).prediction
    combined_loss, network_loss = (
        log_loss(labels[is_val], values[is_val])
        for values in (probabilities[0], alone.calibration.probabilities(alone.node_outputs))
    )
    assert combined_loss < network_loss


def test_a_model_predicts_although_no_network_adds_anything(trainer_and_network):
    trainer, network = trainer_and_network
    labels = samples.data().y
    perfect, harmful = fixed(5 * torch.eye(3)[labels]), deepcopy(network)
    harmful.predict = lambda *_: network.predict(trainer.prepared)._replace(logits=-perfect.logits)
    _, scores, prediction = evaluate(trainer, [harmful, perfect])
    assert scores["test"]["accuracy"] == 1
    assert torch.equal(prediction.output.logits.argmax(1), labels)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_weights_find_the_useful_member_and_its_true_scale(order):
    rng = np.random.default_rng(0)
    logits = torch.tensor(2 * rng.normal(size=(2, 3030, 3)), dtype=torch.float32)
    y = torch.tensor([rng.choice(3, p=p / p.sum()) for p in logits[0].double().exp().numpy()])
    is_val = torch.arange(3030) < 3000
    data = Data(None, torch.tensor([[0], [1]]), y=y, num_nodes=3030, val_mask=is_val)
    task, prepared = load_task("node", data)
    candidates = [fixed(member_logits / 4) for member_logits in logits]
    ensemble = Ensemble.fit(task, [candidates[index] for index in order], prepared)
    assert (ensemble.members, ensemble.weights) == (candidates[:1], [1.0])
    assert ensemble.calibration.scale == pytest.approx(4, abs=0.3)
