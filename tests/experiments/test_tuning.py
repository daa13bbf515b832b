import hashlib
import json
from itertools import count

import pytest
import torch

from geomoe import InputError, NodeClassifier
from geomoe.config.models.mixtures import LEFT_OPEN_WITH_DEEP_GATE
from geomoe.config.settings import Settings
from geomoe.config.space import PAPER_GRID
from geomoe.experiments import tuning
from geomoe.experiments.journal import Trial, append_record, best_trial
from geomoe.experiments.tuning import Search, tune_to_file
from geomoe.tasks import load_task
from geomoe.tasks.inspection import data_fingerprint
from geomoe.training.runtime import Runtime
from tests import samples

BRIEF = {"max_epochs": 6}


def search_arguments(data, task="node"):
    return *load_task(task, data), 0, Runtime.choose("cpu")


def masked():
    data, place = samples.data(), torch.arange(90) % 3
    return data.update(
        {f"{part}_mask": place == i for i, part in enumerate(["train", "val", "test"])}
    )


def search(journal, trials, data=None, recipe="paper", task="node", seconds=float("inf"), **fixed):
    tuner = Search(*search_arguments(data or masked(), task), recipe, BRIEF | fixed, journal)
    tuner.run(trials, seconds)
    return tuner.trials


def without_names(trials):
    return [trial.model_dump(exclude={"search"}) for trial in trials]


@pytest.fixture(scope="module")
def six(tmp_path_factory):
    return search(tmp_path_factory.mktemp("search") / "trials", 6)


def test_test_labels_change_no_trial(six, tmp_path):
    data = masked()
    data.y[data.test_mask] = 0
    assert without_names(search(tmp_path / "trials", 6, data)) == without_names(six)


def test_a_resumed_search_equals_an_unbroken_one(six, tmp_path):
    search(tmp_path / "trials", 3)
    assert search(tmp_path / "trials", 6) == six
    assert len((tmp_path / "trials").read_text().splitlines()) == 6


def test_the_papers_search_stays_on_its_grid_and_never_repeats(six):
    tried = [Settings.checked(trial.settings) for trial in six]
    assert len(set(tried)) == 6
    grid = PAPER_GRID | LEFT_OPEN_WITH_DEEP_GATE
    for settings in tried:
        for key, value in settings:
            assert value in grid.get(key, [getattr(tried[0], key)])


def test_the_best_trial_is_what_training_with_its_settings_gives(six):
    best = best_trial(six)
    assert best.val_score == max(trial.val_score for trial in six)
    scores = NodeClassifier(recipe="paper", settings=best.settings).fit(masked()).scores_
    assert scores["val"]["accuracy"] == pytest.approx(best.val_score, abs=1e-6)


def test_auto_tries_its_presets_first_and_leaves_fixed_settings_alone(tmp_path):
    tried = [t.settings for t in search(tmp_path / "trials", 6, recipe="auto", dropout=0.25)]
    assert [settings["preset"] for settings in tried[:3]] == ["positional", "blocks", "plain"]
    assert {settings["dropout"] for settings in tried} == {0.25}


def test_other_data_or_settings_start_afresh(tmp_path):
    journal, other = tmp_path / "trials", masked()
    other.x[0, 0] += 1
    search(journal, 2)
    assert search(journal, 0, other) == search(journal, 0, max_epochs=7) == []
    assert search(journal, 0, dropout=Settings().dropout) == []
    assert len(search(journal, 1, task="link")) == 1


def test_a_link_search_that_began_with_pair_curvature_resumes(tmp_path):
    # With that setting at its default, the search has the name that earlier releases gave it.
    out, fixed = tmp_path / "best.toml", {"max_epochs": 1}
    journal = out.with_suffix(".trials.jsonl")
    [first] = search(journal, 1, recipe="auto", task="link", pair_curvature=True, **fixed)
    *loaded, seed, runtime = search_arguments(masked(), "link")
    summary = tune_to_file(lambda: loaded, seed, runtime, "auto", fixed, out, False, 2, 600)
    assert "of 2 was best" in summary
    assert journal.read_text().count(first.search) == 2


@pytest.mark.parametrize(
    ("fixed", "earlier_recipe"),
    [
        ({}, {"patience": 60, "validation_interval": 4}),
        ({"model": "hgnn", "hidden_channels": 16}, {"gradient_clip": 1.0, "activation": "selu"}),
    ],
)
def test_a_search_that_began_under_an_earlier_recipe_resumes(fixed, earlier_recipe, tmp_path):
    # `earlier_recipe` is what commit b44a441 set, apart from the settings that a search varies.
    out, arguments = tmp_path / "best.toml", search_arguments(masked())
    fixed = fixed | {"max_epochs": 1}
    settings = Settings.checked(earlier_recipe | fixed).changes
    identity = [data_fingerprint(*arguments[:2]), 0, True, [settings]]
    name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]
    trial = Trial(search=name, settings=settings, val_score=1.0, val_loss=0.0, epochs=1)
    append_record(out.with_suffix(".trials.jsonl"), trial)
    summary = tune_to_file(lambda: arguments[:2], *arguments[2:], "paper", fixed, out, False, 2, 60)
    assert "Trial 1 of 2 was best" in summary
    assert out.with_suffix(".trials.jsonl").read_text().count(name) == 2


def test_a_trial_that_runs_out_of_time_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "monotonic", count().__next__)
    assert len(search(tmp_path / "trials", 99, seconds=3)) == 1


def test_a_space_that_runs_out_ends_the_search(tmp_path):
    fixed = {"model": "sgc", "learning_rate": 0.1, "weight_decay": 0}
    trials = search(tmp_path / "trials", 99, **fixed)
    assert sorted(Settings.checked(t.settings).num_layers for t in trials) == [1, 2, 3]


def test_divergence_is_recorded_and_does_not_stop_the_search(tmp_path):
    trials = search(tmp_path / "trials", 2, learning_rate=1e30)
    assert [trial.val_score for trial in trials] == [None, None]
    wild = BRIEF | {"learning_rate": 1e30}
    with pytest.raises(InputError, match="Every trial diverged"):
        Search(*search_arguments(masked()), "paper", wild, tmp_path / "trials").describe()


def test_a_damaged_journal_is_named(tmp_path):
    (tmp_path / "trials").write_text("\n{oops")
    with pytest.raises(InputError, match="Line 2 of"):
        search(tmp_path / "trials", 1)


def test_a_diverged_trial_ranks_last_among_negative_scores(tmp_path):
    tuner = Search(*search_arguments(masked()), "paper", BRIEF, tmp_path / "trials")
    tuner.trials = [
        Trial(search=tuner.name, settings={}, epochs=1, val_score=score, val_loss=score and 1.0)
        for score in (-0.5, None, -0.2)
    ]
    assert [trial.value for trial in tuner._study({}, None, 0).trials] == [-0.5, -0.5, -0.2]
