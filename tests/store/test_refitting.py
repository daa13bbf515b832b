"""Fitting a loaded run again repeats what the first fit did."""

import numpy as np
import pytest

from geomoe import NodeClassifier
from geomoe.config.recipes import DatasetProfile, resolve_settings
from geomoe.store.migrations import migrate_manifest
from tests import samples
from tests.interrupts import interrupt_after

BRIEF = {"max_epochs": np.int64(3)}


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"recipe": "tuned"},
        {"model": "gcn", "seed": 3, "split_seed": 4},
        {"recipe": "mine.toml"},
    ],
)
def test_a_refit_gives_the_same_scores(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (recipe := tmp_path / "mine.toml").write_text('extends = "none"\ndropout = 0.1')
    first = NodeClassifier(settings=BRIEF, **arguments).fit(samples.data(), out="run")
    recipe.unlink()
    assert NodeClassifier.load("run").fit(samples.data()).scores_ == first.scores_
    assert (len(first.scores_["candidates"]) > 1) == (arguments in ({}, {"recipe": "tuned"}))


def test_a_resumed_run_remembers_the_settings_that_it_started_with(tmp_path, monkeypatch):
    settings = {"preset": "plain", "dropout": 0.1, "max_epochs": 9}
    interrupt_after(2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        NodeClassifier(settings=settings).fit(samples.data(), out=tmp_path)
    NodeClassifier(settings={"max_epochs": 4}).fit(samples.data(), out=tmp_path, resume=True)
    assert NodeClassifier.load(tmp_path).settings == settings | {"max_epochs": 4}


def test_a_refit_remembers_what_was_said_of_the_columns(tmp_path):
    edges, nodes = samples.tables()
    nodes = nodes.assign(home=np.arange(90) // 2)
    edges.assign(trips=1 + np.arange(len(edges)) % 3).to_csv(
        path := tmp_path / "e.csv", index=False
    )
    given = {"ignore": ["size", "active"], "group": "home", "weight": "trips"}
    first = NodeClassifier("gcn", settings=BRIEF).fit(path, nodes, label="kind", **given)
    first.save(tmp_path / "run")
    loaded = NodeClassifier.load(tmp_path / "run")
    assert loaded.fit(path, nodes.drop(columns="size"), label="kind").history_ == first.history_
    assert "size" in loaded.fit(path, nodes, label="kind", ignore=[]).feature_names_in_


def test_a_format_2_run_that_a_setting_switched_to_whole_stacks_keeps_both():
    presets = resolve_settings("tuned", {"residual": True}, DatasetProfile())
    first, *others = (
        {"settings": preset.model_dump(mode="json"), "encoding": {}} for preset in presets
    )
    fields = migrate_manifest(first | {"members": others, "format": 2, "task": "node"})
    assert fields["procedure"] == {
        "recipe": "tuned",
        "settings": {"residual": True},
        "minutes": None,
    }


def test_a_run_of_whole_stacks_resumes_with_a_setting_that_only_they_have(tmp_path, monkeypatch):
    model = NodeClassifier(settings=BRIEF | {"residual": True, "layerwise": False})
    interrupt_after(2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        model.fit(samples.data(), out=tmp_path)
    model.set_params(settings={"residual": True}).fit(samples.data(), out=tmp_path, resume=True)
    assert [entry["preset"] for entry in model.scores_["candidates"]] == [
        "residual",
        "deep",
        "smooth",
    ]
