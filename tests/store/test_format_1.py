"""What commit 021e5fa saved opens whole, and gives what it gave then."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import classification_report

from geomoe import LinkPredictor, NodeClassifier
from geomoe.data.labels import TaskOptions
from geomoe.experiments.tuning import Search, tune_to_file
from geomoe.report import write_report
from geomoe.tasks import load_task
from geomoe.training.runtime import Runtime

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
FILES = FIXTURES / "edges.csv", FIXTURES / "nodes.csv"
FINISHED = ["run", "gcn", "hybonet", "sgformer", "graphmore", "shared-hops", "feature-bins", "link"]


def assert_gives(found, name, ids=("id",)):
    expected = pd.read_csv(FIXTURES / f"{name}.csv").drop(columns=list(ids))
    pd.testing.assert_frame_equal(found[list(expected)], expected, check_dtype=False, atol=1e-5)


@pytest.mark.parametrize("run", [*FINISHED[:-1], "unfinished"])
def test_a_node_run_predicts_as_it_did(run):
    features = FIXTURES / "x.npy" if run == "feature-bins" else None
    model = NodeClassifier.load(FIXTURES / run)
    found = model.explain(*FILES, features=features, probabilities=True)
    assert_gives(found, "predictions" if run == "run" else run)


def test_a_link_run_suggests_as_it_did():
    found = LinkPredictor.load(FIXTURES / "link").suggest(*FILES, top=2)
    assert_gives(found, "link", ["source", "target"])
    expected = pd.read_csv(FIXTURES / "link.csv", dtype=str, keep_default_na=False)
    assert found["target"].tolist() == expected["target"].tolist()


@pytest.mark.parametrize("run", FINISHED)
def test_a_run_has_a_report(run, tmp_path):
    assert "n80" in write_report(FIXTURES / run, tmp_path / "report.html").read_text()


def test_the_scores_of_each_class_are_recovered_from_the_saved_predictions():
    table = pd.read_csv(FIXTURES / "predictions.csv")
    known = NodeClassifier.load(FIXTURES / "run").explain(*FILES)
    is_test = known["known_split"] == "test"
    expected = classification_report(
        known["known_label"][is_test],
        table["prediction"][is_test],
        output_dict=True,
        zero_division=0,
    )
    per_class = NodeClassifier.load(FIXTURES / "run").scores_["per_class"]
    assert len(per_class) == 3
    for name, scores in per_class.items():
        wanted = [expected[name][key] for key in ("precision", "recall", "support")]
        assert list(scores.values()) == pytest.approx(wanted)


def test_an_unfinished_run_resumes_to_the_unbroken_result(tmp_path):
    shutil.copytree(FIXTURES / "unfinished", tmp_path / "run")
    settings = {"max_epochs": 12, "hidden_channels": 4, "validation_interval": 1}
    model = NodeClassifier(settings=settings)
    model.fit(*FILES, label="kind", out=tmp_path / "run", resume=True)
    assert_gives(model.explain(*FILES, probabilities=True), "resumed")


@pytest.mark.parametrize(
    ("name", "model"), [("searched", {}), ("searched-graphmore", {"model": "graphmore"})]
)
def test_a_search_goes_on_though_its_recipe_has_changed(name, model, tmp_path):
    for path in FIXTURES.glob(f"{name}.*"):
        shutil.copy(path, tmp_path)
    task, out = load_task("node", *FILES, TaskOptions("kind")), tmp_path / f"{name}.toml"
    fixed = {"max_epochs": 5} | model
    tune_to_file(lambda: task, 0, Runtime.choose("cpu"), "auto", fixed, out, False, 3, 60)
    before, after = ((f / f"{name}.trials.jsonl").read_text() for f in (FIXTURES, tmp_path))
    assert after.startswith(before)
    assert after.count("\n") == 3


def test_a_search_finds_its_trials_and_its_recipe_trains():
    job = *load_task("node", *FILES, TaskOptions("kind")), 0, Runtime.choose("cpu")
    fixed = {"max_epochs": 5, "model": "gcn"}
    trials = Search(*job, "auto", fixed, FIXTURES / "tuned.trials.jsonl").trials
    model = NodeClassifier(recipe=FIXTURES / "tuned.toml").fit(*FILES, label="kind")
    assert len(trials) == 2
    assert model.history_[model.scores_["best_epoch"] - 1].val_loss == pytest.approx(
        trials[1].val_loss, abs=1e-4
    )
