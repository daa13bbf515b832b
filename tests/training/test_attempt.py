import logging

import pytest

from geomoe import NodeClassifier
from geomoe.training import attempt
from tests import samples
from tests.test_runs import interrupt_after

LONG_ENOUGH = {"max_epochs": 90, "patience": 90}
PRESETS = ["residual", "deep", "smooth"]


def fit(out=None, resume=False, **settings):
    model = NodeClassifier(settings=LONG_ENOUGH | settings)
    return model.fit(samples.data(), out=out, resume=resume)


@pytest.fixture(scope="module")
def chosen():
    return fit()


def test_the_best_start_on_validation_data_is_carried_on(chosen):
    alone = {name: fit(preset=name).history_ for name in PRESETS}
    starts = {name: min(run[:30], key=lambda epoch: epoch.val_loss) for name, run in alone.items()}
    assert chosen.settings_.preset == max(PRESETS, key=lambda name: starts[name].merit)
    assert chosen.history_ == alone[chosen.settings_.preset]


def test_a_resumed_run_keeps_its_choice(chosen, tmp_path, monkeypatch, caplog):
    interrupt_after(50, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        fit(out=tmp_path)
    with caplog.at_level(logging.INFO, "geomoe"):
        assert fit(out=tmp_path, resume=True).history_ == chosen.history_
    assert "Preset" not in caplog.text


def test_a_graph_too_large_for_trials_takes_the_first_preset(monkeypatch, caplog):
    monkeypatch.setattr(attempt, "_MOST_TRIAL_WORK", 1000)
    with caplog.at_level(logging.INFO, "geomoe"):
        assert fit().settings_.preset == PRESETS[0]
    assert "Preset" not in caplog.text
