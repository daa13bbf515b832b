"""What format 2 saved opens whole, and gives what it gave then."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from geomoe import GraphEmbedder, LinkPredictor, MultilabelClassifier, NodeClassifier, NodeRegressor
from geomoe.report import write_report
from tests.store.old_weights import weigh_as_in

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-2"
FILES = FIXTURES / "edges.csv", FIXTURES / "nodes.csv"
MORE_FILES = FIXTURES / "edges.csv", FIXTURES / "more-nodes.csv"
TWO_SIDED = FIXTURES / "two-sided-edges.csv"
RUNS = {
    "blend": (NodeClassifier, FILES),
    "unfinished": (NodeClassifier, FILES),
    "regression": (NodeRegressor, FILES),
    "multilabel": (MultilabelClassifier, FILES),
    "long-tail": (NodeRegressor, MORE_FILES),
    "long-tail-unfinished": (NodeRegressor, MORE_FILES),
    "text": (NodeClassifier, MORE_FILES),
    "sentences": (NodeClassifier, MORE_FILES),
    "dgmae": (NodeClassifier, MORE_FILES),
    "paper": (NodeClassifier, MORE_FILES),
}


@pytest.mark.parametrize("run", RUNS)
def test_a_run_predicts_as_it_did(run, request):
    if run == "sentences":
        request.getfixturevalue("sentence_model")
    estimator, files = RUNS[run]
    details = {} if estimator is NodeRegressor else {"probabilities": True}
    expected = pd.read_csv(FIXTURES / f"{run}.csv").drop(columns=["id", "known_label"])
    found = estimator.load(FIXTURES / run).explain(*files, **details)[list(expected)]
    tolerance = 0.01 if run.startswith("long-tail") else 1e-4  # Its label runs into the thousands.
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=tolerance)


def test_a_blend_has_a_report(tmp_path):
    assert "“kind” in" in write_report(FIXTURES / "blend", tmp_path / "a.html").read_text("utf-8")


def test_an_unfinished_blend_resumes_to_the_unbroken_result(tmp_path, monkeypatch):
    weigh_as_in(FIXTURES / "blend", monkeypatch)
    shutil.copytree(FIXTURES / "unfinished", tmp_path / "run")
    given = {"label": "kind", "weight": "trips", "out": tmp_path / "run", "resume": True}
    found = NodeClassifier().fit(*FILES, **given).predict_proba(*FILES)
    expected = pd.read_csv(FIXTURES / "blend.csv").filter(like="probability_")
    np.testing.assert_allclose(found, expected, atol=0.01)  # Another CPU rounds differently.


def test_an_unfinished_regression_resumes_to_the_unbroken_result(tmp_path, monkeypatch):
    weigh_as_in(FIXTURES / "long-tail", monkeypatch)
    shutil.copytree(FIXTURES / "long-tail-unfinished", tmp_path / "run")
    given = {"label": "visits", "weight": "trips", "out": tmp_path / "run", "resume": True}
    found = NodeRegressor().fit(*MORE_FILES, **given).predict(*MORE_FILES)
    expected = pd.read_csv(FIXTURES / "long-tail.csv")["prediction"]
    # It finishes as runs do today, which keeps a label that is never negative so.
    np.testing.assert_allclose(found, expected.clip(lower=0), atol=0.01 * expected.std())


@pytest.mark.parametrize("run", ["long-tail", "long-tail-unfinished"])
def test_a_blend_is_fitted_again_as_it_was_asked_for(run):
    params = NodeRegressor.load(FIXTURES / run).get_params()
    assert (params["recipe"], params["settings"]) == (
        "auto",
        {"hidden_channels": 8, "max_epochs": 20},
    )


@pytest.mark.usefixtures("fixtures_rounding")
def test_a_run_that_began_with_an_outlier_uncapped_resumes_so(tmp_path):
    shutil.copytree(FIXTURES / "outlier-unfinished", tmp_path / "run")
    model, matrix = NodeClassifier("gcn"), {"features": FIXTURES / "outlier.npy"}
    model.fit(*MORE_FILES, **matrix, label="kind", out=tmp_path / "run", resume=True)
    expected = pd.read_csv(FIXTURES / "outlier.csv").filter(like="probability_")
    np.testing.assert_allclose(model.predict_proba(*MORE_FILES, **matrix), expected, atol=0.01)


@pytest.mark.usefixtures("fixtures_rounding")
def test_a_baseline_stopped_in_pretraining_resumes_to_the_unbroken_result(tmp_path):
    shutil.copytree(FIXTURES / "dgmae-unfinished", tmp_path / "run")
    model = NodeClassifier("dgmae").fit(
        *MORE_FILES, label="kind", out=tmp_path / "run", resume=True
    )
    expected = pd.read_csv(FIXTURES / "dgmae.csv").filter(like="probability_")
    np.testing.assert_allclose(model.predict_proba(*MORE_FILES), expected, atol=0.01)


@pytest.mark.parametrize(
    ("run", "saved", "files"),
    [("link", "link-suggestions", FILES), ("link-distance", "link-distance", MORE_FILES)],
)
def test_a_link_run_suggests_as_it_did(run, saved, files):
    expected = pd.read_csv(FIXTURES / f"{saved}.csv").select_dtypes(float)
    found = LinkPredictor.load(FIXTURES / run).suggest(*files, top=2)
    np.testing.assert_allclose(found[list(expected)], expected, atol=2e-3)


def assert_suggests_without_sides(model):
    expected = pd.read_csv(FIXTURES / "two-sided.csv")
    found = model.suggest(TWO_SIDED, top=2)
    np.testing.assert_allclose(found["probability"], expected["probability"], atol=2e-3)
    return found["chance"], expected["chance"]


def test_a_link_run_gets_no_sides_that_it_was_trained_without():
    found, expected = assert_suggests_without_sides(LinkPredictor.load(FIXTURES / "two-sided"))
    np.testing.assert_allclose(found, expected, rtol=0.01)


def test_an_unfinished_link_run_resumes_without_sides(tmp_path):
    shutil.copytree(FIXTURES / "two-sided-unfinished", tmp_path / "run")
    assert_suggests_without_sides(LinkPredictor().fit(TWO_SIDED, out=tmp_path / "run", resume=True))
    assert_suggests_without_sides(LinkPredictor.load(tmp_path / "run"))


def test_a_link_run_scores_pairs_as_it_did():
    expected = pd.read_csv(
        FIXTURES / "link.csv", dtype={"source": str, "target": str}, na_filter=False
    )
    pairs = expected[["source", "target"]].to_numpy()
    found = LinkPredictor.load(FIXTURES / "link").score_pairs(*FILES, pairs=pairs)
    np.testing.assert_allclose(found["probability"], expected["probability"], atol=2e-3)


def test_an_embedding_measures_as_it_did_and_has_a_report(tmp_path):
    expected = pd.read_csv(FIXTURES / "embed.csv")
    found = GraphEmbedder.load(FIXTURES / "embed").distance(FIXTURES / "embed.csv")
    np.testing.assert_allclose(found, expected["distance"], rtol=1e-9)
    assert "by kind" in write_report(FIXTURES / "embed", tmp_path / "a.html").read_text("utf-8")
