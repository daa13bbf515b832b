"""Regression on labels with long tails, absurd values and errors of varying size."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from geomoe import NodeRegressor
from geomoe.explain.verdict import judge
from geomoe.report import write_report
from geomoe.tasks.targets.log_scale import LogScale, has_long_tail

COUNT = 2000
EDGES = nx.to_pandas_edgelist(nx.cycle_graph(COUNT))
SIGNAL, OTHER, NOISE = np.random.default_rng(0).normal(size=(3, COUNT))
PARTS = np.array(["train", "train", "val", "test"] * (COUNT // 4))
IS_TEST = PARTS == "test"
LOG_NORMAL = np.exp(5 + 1.5 * SIGNAL + 0.8 * NOISE)


def fitted(label, **settings):
    nodes = pd.DataFrame({"id": range(COUNT), "a": SIGNAL, "b": OTHER, "y": label, "split": PARTS})
    model = NodeRegressor(settings={"preset": "plain", "max_epochs": 50} | settings)
    table = model.fit(EDGES, nodes, label="y").explain(EDGES, nodes)
    return model, nodes, table.assign(is_covered=nodes["y"].between(table["lower"], table["upper"]))


def verdict_on(model, folder):
    model.save(folder)
    run = NodeRegressor.load(folder).run_
    return judge(model.task, run.scores, run.diagnosis.verdict, None)


@pytest.fixture(scope="module")
def log_normal():
    return fitted(LOG_NORMAL)


@pytest.mark.parametrize(
    ("label", "is_long"),
    [
        (SIGNAL, False),
        (np.random.default_rng(0).exponential(size=COUNT), False),
        (SIGNAL > 2, False),
        (np.ones(5), False),
        (100 * (OTHER > 1) + NOISE, False),
        (np.where(OTHER > 1.9, 1e7, 10) * (1 + NOISE / 10), False),
        (np.exp(4 * SIGNAL), True),
        (LOG_NORMAL, True),
        (-LOG_NORMAL, True),
        (LOG_NORMAL * (OTHER > 0.5), True),
        (np.sinh(2 * SIGNAL), True),
        (np.append(SIGNAL, [1e300, -1e300]), True),
    ],
)
def test_long_tails_are_told_from_short_ones(label, is_long):
    assert has_long_tail(label.astype(float)) == is_long


@pytest.mark.parametrize(
    "make", [np.exp, lambda z: 1000 - np.exp(z), np.sinh, lambda z: 1e-9 * np.exp(z)]
)
def test_the_log_scale_undoes_what_made_the_tail(make):
    label = make(2 * SIGNAL)
    scale = LogScale.fit(label)
    assert abs(np.corrcoef(scale.forward(label), SIGNAL)[0, 1]) > 0.995
    assert np.ptp(scale.inverse(np.array([-np.inf, np.inf]))) < 3 * np.ptp(label)
    np.testing.assert_allclose(scale.inverse(scale.forward(label)), label, rtol=1e-6)


def test_a_long_tail_gets_its_median_in_its_own_units(log_normal):
    model, _, table = log_normal
    assert model.scores_["point_estimate"] == "median"
    assert table["lower"].min() >= 0
    assert np.median(np.abs(np.log(table["prediction"]) - (5 + 1.5 * SIGNAL))) < 0.2
    truth, predicted = LOG_NORMAL[IS_TEST], table["prediction"][IS_TEST]
    assert model.scores_["test"]["r2"] == pytest.approx(r2_score(truth, predicted))
    of_median = np.abs(truth - np.median(LOG_NORMAL[PARTS == "train"])).mean()
    assert model.scores_["heuristics"]["median"]["test"]["mae"] == pytest.approx(of_median)


def test_intervals_hold_along_the_tail(log_normal):
    model, _, table = log_normal
    test = table[IS_TEST]
    assert test["is_covered"].mean() == pytest.approx(0.9, abs=0.05)
    assert test.nlargest(len(test) // 10, "prediction")["is_covered"].mean() > 0.8
    half_width = (test["upper"] - test["lower"]).median() / 2
    assert model.scores_["interval"]["half_width"] == pytest.approx(half_width)


def test_reasons_and_the_verdict_speak_of_the_label_and_the_median(log_normal, tmp_path):
    model, nodes, table = log_normal
    reasons = model.why(EDGES, nodes, node=7)
    np.testing.assert_allclose(reasons["prediction"], table["prediction"][7], rtol=1e-4)
    np.testing.assert_allclose(reasons["without"] + reasons["effect"], reasons["prediction"])
    judged = verdict_on(model, tmp_path)
    assert "it beats guessing the median" in judged.headline
    assert "R² on a log scale" in write_report(tmp_path).read_text("utf-8")
    pd.testing.assert_frame_equal(
        NodeRegressor.load(tmp_path).explain(EDGES, nodes), table.drop(columns="is_covered")
    )


@pytest.mark.parametrize("label", [LOG_NORMAL, LOG_NORMAL * (SIGNAL + OTHER + NOISE > 0.5)])
def test_means_add_up_to_the_total(label):
    model, _, table = fitted(label, point_estimate="mean")
    assert model.scores_["point_estimate"] == "mean"
    assert table["prediction"].sum() == pytest.approx(label.sum(), rel=0.2)


def test_a_model_that_errs_more_than_the_median_gets_no_yes(tmp_path):
    label = 1.0 * (0.6 * SIGNAL + NOISE > 1)  # Its mean has a fair R², and its median is always 0.
    judged = verdict_on(fitted(label)[0], tmp_path)
    assert judged.grade == "unsure"
    assert "errs more than guessing the median" in judged.headline


def test_counts_are_never_negative():
    model, _, table = fitted(np.random.default_rng(0).poisson(np.exp(SIGNAL - 1)))
    assert model.scores_["point_estimate"] == "mean"
    assert table["lower"].min() == 0 <= table["prediction"].min()


def test_intervals_are_wider_where_the_noise_is():
    table = fitted(10 * SIGNAL + 2 * np.exp(0.7 * OTHER) * NOISE)[2]
    widths = table["upper"] - table["lower"]
    assert widths[OTHER > 1].median() > 2 * widths[OTHER < -1].median()


@pytest.mark.parametrize("part", ["train", "val", "test"])
def test_two_absurd_labels_spoil_neither_the_others_nor_the_run(part, tmp_path):
    usual, absurd = 50 + 10 * SIGNAL + 3 * NOISE, np.flatnonzero(part == PARTS)[:2]
    label = usual.copy()
    label[absurd] = 1e300, -1e300
    model, _, table = fitted(label)
    assert r2_score(usual, table["prediction"]) > 0.85
    assert table["is_covered"][IS_TEST].mean() == pytest.approx(0.9, abs=0.05)
    model.save(tmp_path)
    scores = NodeRegressor.load(tmp_path).scores_
    assert np.isfinite([*scores["val"].values(), *scores["test"].values()]).all()
    assert write_report(tmp_path).is_file()
