"""What format 4 saved opens whole, and gives what it gave then."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from geomoe import LinkPredictor, MultilabelClassifier, NodeClassifier, NodeRegressor
from geomoe.report import write_report
from tests.store.old_weights import weigh_as_in

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-4"
FILES = FIXTURES.with_name("format-2") / "edges.csv", FIXTURES.with_name("format-3") / "nodes.csv"


def assert_as_saved(table, name, atol=2e-3):
    expected = pd.read_csv(FIXTURES / f"{name}.csv").select_dtypes(float)
    np.testing.assert_allclose(table[list(expected)].astype(float), expected, 1e-3, atol)


@pytest.mark.parametrize(
    ("run", "estimator", "options"),
    [
        ("ensemble", NodeClassifier, {"probabilities": True}),
        ("multilabel", MultilabelClassifier, {"probabilities": True}),
        ("regression", NodeRegressor, {}),
    ],
)
def test_a_node_run_predicts_as_it_did(run, estimator, options):
    assert_as_saved(estimator.load(FIXTURES / run).explain(*FILES, **options), run)


def test_a_link_run_suggests_as_it_did():
    assert_as_saved(LinkPredictor.load(FIXTURES / "link").suggest(FILES[0], top=2), "link")


def test_an_ensemble_has_a_report(tmp_path):
    page = write_report(FIXTURES / "ensemble", tmp_path / "a.html").read_text("utf-8")
    assert "“kind” in" in page


@pytest.mark.usefixtures("fixtures_rounding")
def test_a_run_stopped_in_its_second_member_resumes_to_the_unbroken_result(tmp_path, monkeypatch):
    weigh_as_in(FIXTURES / "ensemble", monkeypatch)
    shutil.copytree(FIXTURES / "unfinished", tmp_path / "run")
    arguments = {"label": "kind", "weight": "trips", "ignore": "home", "out": tmp_path / "run"}
    model = NodeClassifier().fit(*FILES, **arguments, resume=True)
    # Another CPU rounds differently.
    assert_as_saved(model.explain(*FILES, probabilities=True), "ensemble", atol=0.01)
