"""Formats 1 and 2 scored links against uniform negatives alone."""

import json
from pathlib import Path

import pytest

from geomoe import LinkPredictor

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("run", ["format-1/link", "format-2/link", "format-2/two-sided"])
def test_an_old_link_run_says_that_its_scores_are_the_uniform_ones(run, tmp_path):
    saved = json.loads((FIXTURES / run / "run.json").read_text("utf-8"))["scores"]
    LinkPredictor.load(FIXTURES / run).save(tmp_path)
    model = LinkPredictor.load(tmp_path)
    for found, expected in [(model.scores_, saved), (model.scores_["baseline"], saved["baseline"])]:
        for metric in ("roc_auc", "average_precision"):
            assert found["test"][f"{metric}_uniform"] == expected["test"][metric]
    assert "can flatter a sparse graph" in model._repr_html_()
