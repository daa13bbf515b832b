"""Fitting a loaded run again repeats what the first fit did."""

import numpy as np
import pytest

from geomoe import NodeClassifier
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
