"""An ensemble needs only the `Predictor` interface of its members, and none of them is special."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from sklearn.metrics import accuracy_score, log_loss, r2_score, roc_auc_score
from torch import Tensor
from torch_geometric.data import Data

from geomoe import NodeRegressor
from geomoe.config.settings import Settings
from geomoe.io.split_words import TEST, VAL
from geomoe.nn.network import Output
from geomoe.tasks import load_task
from geomoe.training.ensemble_trainer import EnsembleTrainer
from geomoe.training.evaluation import evaluate, weigh_candidates
from geomoe.training.predictor import Epoch, Predictor
from geomoe.training.runtime import Runtime
from tests import samples


@dataclass(eq=False, kw_only=True)
class FixedLogits(Predictor):
    """A predictor that is no network."""

    logits: Tensor

    def predict(self, prepared, routing=True, nodes=None):
        logits = self.logits if nodes is None else self.logits[nodes]
        return Output(logits, logits[:, :0])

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
    for pipeline, scores, prediction, _ in (first, second):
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
        for prediction in (first.prediction, second.prediction)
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
    harmful.predict = lambda *arguments, **options: network.predict(*arguments, **options)._replace(
        logits=-perfect.predict(*arguments, **options).logits
    )
    _, scores, prediction, _ = evaluate(trainer, [harmful, perfect])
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
    ensemble, _ = weigh_candidates(task, [candidates[index] for index in order], prepared)
    assert (ensemble.members, ensemble.weights) == (candidates[:1], [1.0])
    assert ensemble.calibration.scale == pytest.approx(4, abs=0.3)


def validation_task(y, kind="node"):
    """Return a task whose nodes all validate, but for the last 30."""
    is_val = torch.arange(len(y)) < len(y) - 30
    data = Data(None, torch.tensor([[0], [1]]), y=y, num_nodes=len(y), val_mask=is_val)
    task, prepared = load_task(kind, data)
    return task, prepared, is_val


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", ["classes", "binary", "regression"])
def test_the_ensemble_is_never_worse_on_validation_than_its_best_member(kind, seed):
    generator, width = torch.Generator().manual_seed(seed), {"classes": 4, "binary": 2}.get(kind, 1)
    truth = torch.randn(130, width, generator=generator)
    y = truth[:, 0] if kind == "regression" else truth.argmax(1)
    task, prepared, is_val = validation_task(y, "regression" if width == 1 else "node")
    candidates = [
        fixed(scale * (truth + noise * torch.randn(130, width, generator=generator)))
        for scale, noise in [(0.1, 0.5), (1, 0.6), (3, 0.7), (1, 3)]
    ]

    def score(members):
        ensemble, _ = weigh_candidates(task, members, prepared)
        logits = sum(w * m.logits for m, w in zip(ensemble.members, ensemble.weights, strict=True))
        logits = ensemble.calibration.logits(logits)[is_val]
        if kind == "binary":
            return roc_auc_score(y[is_val], logits[:, 1] - logits[:, 0])
        return (
            r2_score(y[is_val], logits)
            if width == 1
            else accuracy_score(y[is_val], logits.argmax(1))
        )

    assert score(candidates) >= max(score([candidate]) for candidate in candidates) - 1e-6


def test_a_far_less_accurate_member_gets_no_weight_although_it_lowers_the_loss():
    generator = torch.Generator().manual_seed(0)
    y = torch.randint(3, (1030,), generator=generator)
    good, poor = (
        gain * torch.eye(3)[y] + torch.randn(1030, 3, generator=generator) for gain in (2, 1)
    )
    task, prepared, _ = validation_task(y)
    assert log_loss(y, (2 * good + poor).softmax(1)) < log_loss(y, (2 * good).softmax(1))
    ensemble, _ = weigh_candidates(task, [fixed(poor), best := fixed(good)], prepared)
    assert ensemble.members == [best]


def test_the_validation_score_is_out_of_fold_and_so_does_not_reward_luck():
    """The best of eight random guessers beats chance only on the nodes that chose it."""
    in_sample, out_of_fold = [], []
    for seed in range(10):
        generator = torch.Generator().manual_seed(seed)
        y = torch.randint(3, (90,), generator=generator)
        task, prepared, _ = validation_task(y)
        guessers = [fixed(torch.randn(90, 3, generator=generator)) for _ in range(8)]
        _, held_out = weigh_candidates(task, guessers, prepared)
        in_sample.append(held_out.summary["in_sample_score"])
        out_of_fold.append(accuracy_score(y[held_out.nodes], held_out.logits.argmax(1)))
    assert np.mean(in_sample) > 0.41
    assert np.mean(out_of_fold) == pytest.approx(1 / 3, abs=0.04)


def test_the_printed_validation_score_is_the_out_of_fold_one(trainer_and_network):
    trainer, network = trainer_and_network
    labels, generator = samples.data().y, torch.Generator().manual_seed(0)
    candidates = [network, *(fixed(torch.randn(90, 3, generator=generator)) for _ in range(7))]
    _, held_out = weigh_candidates(trainer.task, candidates, trainer.prepared)
    expected = accuracy_score(labels[held_out.nodes], held_out.logits.argmax(1))
    assert evaluate(trainer, candidates).scores["val"]["accuracy"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_folds_that_lack_a_rare_class_do_not_spoil_the_validation_auc(seed):
    """Each member ranks perfectly, on a scale and at an offset of its own."""
    generator = torch.Generator().manual_seed(seed)
    y = torch.zeros(100, dtype=torch.long).index_fill(0, torch.tensor([0, 80, 90]), 1)
    task, prepared, _ = validation_task(y)
    candidates = []
    for scale, offset in [(1, -1), (3, -9), (0.5, -4)]:
        log_odds = scale * (2 * y + torch.rand(100, generator=generator)) + offset
        candidates.append(fixed(torch.stack([torch.zeros(100), log_odds], 1)))
    _, held_out = weigh_candidates(task, candidates, prepared)
    assert roc_auc_score(y[held_out.nodes], held_out.logits.diff()) == 1


def test_without_test_nodes_the_verdict_has_the_printed_validation_score(tmp_path):
    edges, nodes = samples.tables()
    nodes["split"] = ["train", "train", "val"] * 30
    model = NodeRegressor(settings={"max_epochs": 10}).fit(edges, nodes, label="size")
    model.save(tmp_path)
    printed, in_sample = model.scores_["val"]["r2"], model.scores_["ensemble"]["in_sample_score"]
    assert printed < in_sample
    assert model.run_.diagnosis.verdict.score.value == pytest.approx(printed, abs=1e-5)
