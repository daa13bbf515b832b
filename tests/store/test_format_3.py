"""What format 3 saved opens whole, and gives what it gave then."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from geomoe import LinkPredictor, NodeClassifier, NodeRegressor

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-3"
FILES = FIXTURES.with_name("format-2") / "edges.csv", FIXTURES / "nodes.csv"


def assert_as_saved(found, name, rtol=1e-3):
    expected = pd.read_csv(FIXTURES / f"{name}.csv").select_dtypes(float)
    np.testing.assert_allclose(found[list(expected)].astype(float), expected, rtol, atol=2e-3)


@pytest.mark.parametrize("run", ["median", "mean"])
def test_a_regression_predicts_as_it_did(run):
    assert_as_saved(NodeRegressor.load(FIXTURES / run).explain(*FILES), run)


def test_coded_labels_predict_as_they_did():
    model = NodeClassifier.load(FIXTURES / "coded-labels")
    assert_as_saved(model.explain(*FILES, probabilities=True), "coded-labels")


def test_a_link_run_suggests_as_it_did():
    assert_as_saved(LinkPredictor.load(FIXTURES / "link").suggest(FILES[0], top=2), "link")


def test_an_unfinished_run_resumes_to_the_unbroken_result(tmp_path):
    shutil.copytree(FIXTURES / "unfinished", tmp_path / "run")
    given = {"label": "visits", "weight": "trips", "split": "part", "ignore": "home"}
    model = NodeRegressor().fit(*FILES, **given, out=tmp_path / "run", resume=True)
    assert_as_saved(model.explain(*FILES), "median", rtol=0.02)  # Another CPU rounds differently.
