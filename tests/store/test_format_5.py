"""What format 5 saved opens whole, and gives what it gave then."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from geomoe import GraphClassifier, NodeClassifier, NodeRegressor
from geomoe.report import write_report

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-5"
FILES = FIXTURES.with_name("format-2") / "edges.csv", FIXTURES.with_name("format-3") / "nodes.csv"


def assert_as_saved(table, name, atol=2e-3):
    expected = pd.read_csv(FIXTURES / f"{name}.csv").select_dtypes(float)
    np.testing.assert_allclose(table[list(expected)].astype(float), expected, 1e-3, atol)


@pytest.mark.parametrize(
    ("run", "estimator", "data"),
    [
        ("ensemble", NodeClassifier, FILES),
        ("dated", NodeClassifier, [FIXTURES / "shop"]),
        ("linked", NodeRegressor, [FIXTURES / "shop"]),
        ("graphs", GraphClassifier, [FIXTURES / "trees"]),
    ],
)
def test_a_run_predicts_as_it_did_and_has_a_report(run, estimator, data, tmp_path):
    options = {} if estimator is NodeRegressor else {"probabilities": True}
    assert_as_saved(estimator.load(FIXTURES / run).explain(*data, **options), run)
    assert "Is it any good?" in write_report(FIXTURES / run, tmp_path / "a.html").read_text("utf-8")


def test_a_stopped_run_resumes_to_the_unbroken_result(tmp_path):
    shutil.copytree(FIXTURES / "unfinished", tmp_path / "run")
    arguments = {"label": "kind", "ignore": ["home", "visits", "since"], "directed": True}
    model = NodeClassifier().fit(*FILES, **arguments, out=tmp_path / "run", resume=True)
    # Another CPU rounds differently.
    assert_as_saved(model.explain(*FILES, probabilities=True), "ensemble", atol=0.05)
