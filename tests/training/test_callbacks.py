"""Callbacks see every epoch in the calling thread, and can stop a candidate or log it."""

import pickle
import sys
import threading

import numpy as np
import pytest
from sklearn.base import clone
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from geomoe import InputError, NodeClassifier
from tests import samples
from tests.interrupts import interrupt_after

SETTINGS = {"max_epochs": 8, "hidden_channels": 8}


def fit(threads=1, **arguments):
    return NodeClassifier(settings=SETTINGS, threads=threads).fit(samples.data(), **arguments)


@pytest.fixture(scope="module")
def plain():
    return fit()


def test_callbacks_see_every_epoch_in_the_calling_thread_and_change_nothing(plain):
    seen, threads = {}, set()

    def record(result):
        seen.setdefault(result.candidate, []).append(result[1:])
        threads.add(threading.current_thread())
        return "an object that is no request to stop"

    model = fit(3, callbacks=[record])
    assert threads == {threading.current_thread()}
    assert model.scores_ == plain.scores_
    epochs = {row["preset"]: row["epochs"] for row in plain.scores_["candidates"]}
    assert {name: len(results) for name, results in seen.items()} == epochs
    for name, history in plain.histories_.items():
        assert seen[name] == [(number, *epoch) for number, epoch in enumerate(history, 1)]
    assert pickle.loads(pickle.dumps(model)).histories_ == plain.histories_
    assert clone(model).get_params() == model.get_params()


def test_a_stopped_training_is_saved_and_is_the_same_on_any_threads(tmp_path):
    callbacks = [lambda result: np.int64(result.epoch) == 3]
    model = fit(3, callbacks=callbacks, out=tmp_path)
    rows = model.scores_["candidates"]
    assert {(row["epochs"], row["stopped_by"]) for row in rows} == {(3, "callback")}
    assert model.scores_ == fit(1, callbacks=callbacks).scores_
    loaded = NodeClassifier.load(tmp_path)
    assert loaded.histories_ == model.histories_
    assert loaded.histories_.keys() >= {row["preset"] for row in rows if row["share"]}
    assert loaded.history_ == loaded.histories_[loaded.settings_.preset]
    assert loaded.score(samples.data()) == model.scores_["test"]["accuracy"]


def test_a_run_with_callbacks_resumes(plain, tmp_path, monkeypatch):
    interrupt_after(4, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        fit(callbacks=[print], out=tmp_path)
    assert fit(callbacks=[print], out=tmp_path, resume=True).scores_ == plain.scores_


def test_an_error_in_a_callback_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        fit(2, callbacks=[lambda _: 1 / 0])


def test_tensorboard_reads_a_run_for_each_candidate(tmp_path):
    model = fit(2, log_dir=tmp_path)
    names = {row["preset"] for row in model.scores_["candidates"]}
    assert {path.name for path in tmp_path.iterdir()} == names
    for name, history in model.histories_.items():
        events = EventAccumulator(str(tmp_path / name)).Reload().Scalars("val_loss")
        assert [event.step for event in events] == list(range(1, len(history) + 1))
        assert [event.value for event in events] == pytest.approx([e.val_loss for e in history])


def test_bad_arguments_are_named(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="list of functions"):
        fit(callbacks=print)
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        fit(log_dir=tmp_path / "file")
    monkeypatch.delitem(sys.modules, "torch.utils.tensorboard")
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(InputError, match='extra named "tensorboard"'):
        fit(log_dir=tmp_path)
