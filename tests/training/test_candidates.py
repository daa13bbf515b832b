import logging
from itertools import count

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss

from geomoe import InputError, NodeClassifier
from geomoe._util.errors import DivergenceError
from geomoe.config.settings import Settings
from geomoe.training import ensemble_trainer
from geomoe.training.loop import Trainer
from geomoe.training.predictor import Epoch, NetworkPredictor
from tests import samples
from tests.interrupts import interrupt_after

PRESETS = ["positional", "blocks", "plain", "deep-blocks"]


def fit(out=None, resume=False, minutes=None, **settings):
    model = NodeClassifier(settings={"max_epochs": 15, "num_layers": 1} | settings, minutes=minutes)
    return model.fit(samples.data(), out=out, resume=resume)


def tried(model):
    return [candidate["preset"] for candidate in model.scores_["candidates"]]


@pytest.fixture(scope="module")
def combined():
    return fit()


def test_the_ensemble_is_the_weighted_sum_of_its_members_logits(combined):
    assert tried(combined) == PRESETS
    data, total = samples.data(), 0
    for candidate in combined.scores_["candidates"]:
        alone = fit(preset=candidate["preset"], calibrate=False)
        total += candidate["share"] * np.log(alone.predict_proba(data))
    expected = torch.tensor(combined.run_.calibration.scale * total).softmax(1)
    np.testing.assert_allclose(combined.predict_proba(data), expected, atol=1e-5)


def test_calibration_lowers_the_validation_loss():
    data = samples.data()
    models = [fit(preset="blocks", max_epochs=4, calibrate=flag) for flag in (False, True)]
    is_val = models[0].explain(data)["known_split"] == "val"
    raw, calibrated = (log_loss(data.y[is_val], m.predict_proba(data)[is_val]) for m in models)
    assert calibrated < raw


@pytest.mark.parametrize("preset", PRESETS[:2])
def test_ctrl_c_in_any_preset_keeps_a_model_and_resumes(combined, preset, tmp_path, monkeypatch):
    data = samples.data()
    interrupt_after(2, monkeypatch, preset)
    with pytest.raises(KeyboardInterrupt):
        fit(out=tmp_path)
    assert len(NodeClassifier.load(tmp_path).history_) == (2 if preset == PRESETS[0] else 15)
    assert fit(out=tmp_path, resume=True).scores_ == combined.scores_
    np.testing.assert_array_equal(
        NodeClassifier.load(tmp_path).predict_proba(data), combined.predict_proba(data)
    )


@pytest.mark.parametrize("sound", PRESETS[:2])
def test_a_preset_that_diverges_is_left_out(sound, monkeypatch, caplog):
    step = Trainer.step

    def spoiled(self, *arguments):
        terms = step(self, *arguments)
        return terms if self.settings.preset == sound else terms | {"task": terms["task"] / 0}

    monkeypatch.setattr(Trainer, "step", spoiled)
    assert tried(fit()) == [sound]
    assert caplog.text.count("diverged, and is left out") == 3


def test_only_when_all_diverge_does_training_fail():
    with pytest.raises(DivergenceError):
        fit(learning_rate=1e30)


@pytest.mark.parametrize("minutes", ["1", -1, float("nan")])
def test_minutes_are_checked_first(minutes):
    with pytest.raises(InputError, match="must be a number"):
        fit(minutes=minutes)


def test_minutes_buy_variations_that_keep_what_was_fixed(monkeypatch, caplog, tmp_path):
    clock = count(step=10)
    monkeypatch.setattr(ensemble_trainer, "monotonic", clock.__next__)
    with caplog.at_level(logging.INFO, "geomoe"):
        model = fit(tmp_path, minutes=3, dropout=0.15)
    assert tried(model)[:4] == PRESETS
    assert [name.partition("+")[2] for name in tried(model)[4:]] == ["4", "5", "6", "7"]
    assert {member.settings.dropout for member in model.pipeline_.ensemble.members} == {0.15}
    assert NodeClassifier.load(tmp_path).scores_ == model.scores_


@pytest.mark.parametrize(("loss", "skipped"), [(0.5, False), (0.99, True), (2.0, True)])
def test_more_depth_is_tried_only_where_depth_has_clearly_helped(loss, skipped):
    members = [
        NetworkPredictor(
            settings=Settings(num_layers=depth),
            history=[Epoch(0, val_loss, 0)],
            best_epoch=1,
            encoder=None,
            network=None,
            num_classes=2,
        )
        for depth, val_loss in [(1, 1.0), (3, loss)]
    ]
    assert ensemble_trainer._is_needlessly_deep(Settings(num_layers=8), members) == skipped
    assert not ensemble_trainer._is_needlessly_deep(Settings(num_layers=2), members)
