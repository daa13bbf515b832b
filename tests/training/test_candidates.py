import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss

from geomoe import InputError, NodeClassifier
from geomoe._util.errors import DivergenceError
from geomoe.estimators import fitting
from geomoe.training import boosting, candidate, scheduler, time_limit
from geomoe.training.boosting import TreeTrainer
from geomoe.training.loop import NetworkTrainer
from tests import samples
from tests.interrupts import interrupt_after

PRESETS = ["positional", "blocks", "plain", "deep-blocks", "trees"]


def fit(out=None, resume=False, minutes=None, **settings):
    model = NodeClassifier(settings={"max_epochs": 15, "num_layers": 1} | settings, minutes=minutes)
    return model.fit(samples.data(), out=out, resume=resume)


def tried(model):
    return [row["preset"] for row in model.scores_["candidates"]]


@pytest.fixture(scope="module")
def combined():
    return fit()


def test_the_ensemble_is_the_weighted_sum_of_its_members_logits(combined):
    assert tried(combined) == PRESETS
    data, total = samples.data(), 0
    for row in combined.scores_["candidates"]:
        alone = fit(preset=row["preset"], calibrate=False)
        total += row["share"] * np.log(alone.predict_proba(data))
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
    step = NetworkTrainer.step

    def spoiled(self, *arguments):
        terms = step(self, *arguments)
        return terms if self.settings.preset == sound else terms | {"task": terms["task"] / 0}

    monkeypatch.setattr(NetworkTrainer, "step", spoiled)
    assert tried(fit()) == [sound, "trees"]
    assert caplog.text.count("diverged, and is left out") == 3


def test_only_when_all_networks_diverge_does_training_fail():
    with pytest.raises(DivergenceError):
        fit(learning_rate=1e30)


@pytest.mark.parametrize("minutes", ["1", -1, float("nan")])
def test_minutes_are_checked_first(minutes):
    with pytest.raises(InputError, match="must be a number"):
        fit(minutes=minutes)


@pytest.fixture
def clock(monkeypatch):
    """Return a clock, in a list, on which each epoch of a network takes a second."""
    now, epoch = [0.0], NetworkTrainer.epoch

    def timed_epoch(self, *arguments):
        epoch(self, *arguments)
        now[0] += 1

    monkeypatch.setattr(NetworkTrainer, "epoch", timed_epoch)
    for module in (fitting, candidate, scheduler, time_limit):
        monkeypatch.setattr(module, "monotonic", lambda: now[0])
    return now


def test_spare_minutes_buy_variations_that_keep_what_was_fixed(clock, tmp_path):
    model = fit(minutes=3, dropout=0.15)
    assert 90 < clock[0] < 180
    assert tried(model)[:5] == PRESETS
    assert [name.partition("+")[2] for name in tried(model)[5:8]] == ["5", "6", "7"]
    assert {member.settings.dropout for member in model.pipeline_.ensemble.members} == {0.15}
    model.save(tmp_path)
    assert NodeClassifier.load(tmp_path).scores_ == model.scores_


def test_minutes_cut_the_presets_short(clock):
    rows = fit(minutes=0.75).scores_["candidates"]
    assert clock[0] < 45
    assert [(row["preset"], row["stopped_by"]) for row in rows] == [
        ("positional", None),
        ("blocks", "time"),
        ("trees", None),
    ]


def test_one_network_is_trained_however_short_the_time():
    model = fit(minutes=1e-9)
    assert [(row["preset"], row["epochs"]) for row in model.scores_["candidates"]] == [
        ("positional", 1)
    ]
    assert model.embed(samples.data()).shape == (90, 48)


def noisy_fit(threads, out=None, resume=False, **settings):
    """Train for long enough, on features that say so little, that `plain` is hopeless."""
    settings = {"max_epochs": 80, "patience": 80, "hidden_channels": 8} | settings
    model = NodeClassifier(settings=settings, threads=threads)
    return model.fit(samples.data(separation=0), out=out, resume=resume)


@pytest.fixture(scope="module")
def on_one_thread():
    return noisy_fit(1)


def test_a_hopeless_network_stops_early_unless_that_is_turned_off(on_one_thread):
    def row_of_plain(model):
        return next(row for row in model.scores_["candidates"] if row["preset"] == "plain")

    stopped, patient = map(row_of_plain, (on_one_thread, noisy_fit(1, stop_hopeless=False)))
    assert (stopped["stopped_by"], patient["stopped_by"]) == ("hopeless", None)
    assert stopped["epochs"] < patient["epochs"] == 80


@pytest.mark.parametrize("threads", [2, 5])
def test_any_number_of_threads_gives_the_same_model(on_one_thread, threads, monkeypatch):
    workers, epoch = set(), NetworkTrainer.epoch
    monkeypatch.setattr(
        NetworkTrainer, "epoch", lambda *a: workers.add(threading.get_ident()) or epoch(*a)
    )
    monkeypatch.setattr(scheduler, "_SLICE_SECONDS", 0.01)
    model, data = noisy_fit(threads), samples.data(separation=0)
    assert len(workers) > 1
    assert model.scores_ == on_one_thread.scores_
    np.testing.assert_array_equal(model.predict_proba(data), on_one_thread.predict_proba(data))


def test_ctrl_c_among_several_workers_resumes_to_the_same_model(
    on_one_thread, tmp_path, monkeypatch
):
    interrupt_after(10, monkeypatch, "blocks")
    with pytest.raises(KeyboardInterrupt):
        noisy_fit(4, tmp_path)
    assert sum(member.is_training for member in NodeClassifier.load(tmp_path).run_.members) > 1
    assert noisy_fit(2, tmp_path, resume=True).scores_ == on_one_thread.scores_


def test_an_error_in_a_worker_reaches_the_caller_and_ends_the_others(monkeypatch):
    before = threading.active_count()
    interrupt_after(3, monkeypatch, "blocks", stop=lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        noisy_fit(3, max_epochs=10**6, patience=10**6)
    assert threading.active_count() == before


def test_the_networks_are_the_same_without_the_trees(combined):
    def rows(model):
        return [(row["val_score"], row["epochs"]) for row in model.scores_["candidates"]]

    assert rows(fit(trees=False)) == rows(combined)[:-1]


def test_a_slow_set_up_is_not_taken_for_the_time_of_an_epoch(clock, monkeypatch):
    fit_linear_logits = boosting.fit_linear_logits

    def slowly(*arguments):
        clock[0] += 100
        return fit_linear_logits(*arguments)

    monkeypatch.setattr(boosting, "fit_linear_logits", slowly)
    rows = fit(minutes=4).scores_["candidates"][:5]
    assert [(row["preset"], row["stopped_by"]) for row in rows] == [(p, None) for p in PRESETS]


def test_asking_for_trees_where_there_are_none_gives_a_warning(caplog):
    fit(preset="plain", trees=True, max_epochs=1)
    assert "The setting trees has no effect" in caplog.text


def test_trees_print_nothing_when_their_epochs_move_to_another_thread(monkeypatch, capfd):
    epoch = TreeTrainer.epoch

    def in_a_new_thread(*arguments):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(epoch, *arguments).result()

    monkeypatch.setattr(TreeTrainer, "epoch", in_a_new_thread)
    NodeClassifier(model="trees", settings={"max_epochs": 5}).fit(samples.data())
    assert capfd.readouterr().out == ""
