"""A run stays in use until the one that overwrites it has finished."""

import pytest

from geomoe import InputError, NodeClassifier
from geomoe._util.errors import DivergenceError
from geomoe.store.disk import REPLACEMENT
from tests import samples
from tests.interrupts import interrupt_after


def quick(seed=0, **settings):
    return NodeClassifier(settings={"preset": "blocks", "max_epochs": 8} | settings, seed=seed)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def earlier(tmp_path):
    quick().fit(samples.data(), out=tmp_path)
    return contents(tmp_path)


def test_a_training_that_diverges_leaves_the_earlier_run(earlier, tmp_path):
    with pytest.raises(DivergenceError):
        quick(learning_rate=1e6, max_epochs=50).fit(samples.data(), out=tmp_path, overwrite=True)
    assert contents(tmp_path) == earlier
    assert not (tmp_path / REPLACEMENT).exists()


def test_a_training_that_diverges_leaves_no_model_to_predict_with(tmp_path):
    with pytest.raises(DivergenceError):
        quick(learning_rate=1e6, max_epochs=50).fit(samples.data(), out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_a_late_divergence_keeps_the_best_model_before_it(tmp_path, monkeypatch):
    def diverge():
        raise DivergenceError("Training diverged.")

    monkeypatch.setattr("geomoe.training.scheduler._SLICE_SECONDS", 0)
    monkeypatch.setattr("geomoe.training.scheduler._MAX_SAVING_SHARE", float("inf"))
    interrupt_after(12, monkeypatch, stop=diverge)
    with pytest.raises(DivergenceError):
        quick(max_epochs=50).fit(samples.data(), out=tmp_path)
    assert len(NodeClassifier.load(tmp_path).history_) == 11


@pytest.mark.parametrize("overwrite", [False, True])
def test_after_ctrl_c_the_earlier_run_serves_and_the_new_one_resumes(
    overwrite, earlier, tmp_path, monkeypatch
):
    data = samples.data()
    interrupt_after(3, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        quick(seed=1).fit(data, out=tmp_path, overwrite=True)
    assert contents(tmp_path) == earlier
    assert len(NodeClassifier.load(tmp_path / REPLACEMENT).history_) == 3

    quick(seed=1).fit(data, out=tmp_path, resume=True, overwrite=overwrite)
    assert NodeClassifier.load(tmp_path).history_ == quick(seed=1).fit(data).history_
    assert not (tmp_path / REPLACEMENT).exists()
    with pytest.raises(InputError, match="nothing to resume"):
        quick(seed=1).fit(data, out=tmp_path, resume=True)
