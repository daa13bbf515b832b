"""The diagnosis has honest intervals, and its verdict follows what decides the labels."""

import json
import logging
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, mannwhitneyu
from sklearn.metrics import r2_score, roc_auc_score

from geomoe import LinkPredictor, NodeClassifier, NodeRegressor
from geomoe.explain.findings import Comparison, Estimate, Verdict
from geomoe.explain.verdict import judge
from geomoe.tasks.metrics import per_sample_auc, per_sample_r2
from geomoe.training.evaluation import scores_below_chance
from tests import samples
from tests.explain import planted
from tests.explain.planted import SINGLE_NETWORK


@pytest.mark.parametrize("kind", ["auc", "pooled auc", "r2"])
def test_a_per_sample_score_has_the_metrics_value_and_the_bootstraps_error(kind):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(400, 3 if kind == "pooled auc" else 1))
    ranking = (truth + rng.normal(size=(400, 1)) / 2).round(1)  # With ties.

    def score(rows):
        if kind == "r2":
            return r2_score(truth[rows], ranking[rows])
        return roc_auc_score(truth[rows].ravel() > 0.8, ranking[rows].ravel())

    per_sample = (
        per_sample_r2(ranking[:, 0], truth[:, 0])
        if kind == "r2"
        else per_sample_auc(ranking, truth > 0.8)
    )
    assert per_sample.values.mean() == pytest.approx(score(slice(None)))
    resampled = [score(rng.integers(400, size=400)) for _ in range(200)]
    assert per_sample.values.std() / 20 == pytest.approx(np.std(resampled), rel=0.15)


@pytest.mark.parametrize("right", [0, 17, 40])
def test_an_accuracys_interval_is_wilsons(right):
    estimate = Estimate.from_proportion((np.arange(40) < right).astype(float), 40)
    expected = binomtest(right, 40).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected), abs=1e-4)


@pytest.mark.parametrize(
    ("cause", "headline"),
    [
        ("nothing", "Is it any good? No"),
        ("own", "Yes: it beats guessing the majority class. The edges add nothing sure."),
        ("around", "Yes: it beats guessing the majority class, and the edges help."),
    ],
)
def test_the_verdict_follows_the_cause(cause, headline):
    edges, nodes = planted.tables()
    values = {
        "nothing": np.random.default_rng(5).normal(size=planted.NODES),
        "own": nodes["cause"] + np.random.default_rng(5).normal(size=planted.NODES) / 2,
        "around": planted.neighbour_mean(edges, nodes, "cause"),
    }
    model = NodeClassifier(settings=SINGLE_NETWORK).fit(
        edges, nodes, label=np.asarray(values[cause] > 0)
    )
    assert headline in model._repr_html_()
    verdict = model.run_.diagnosis.verdict
    assert verdict.score.value == pytest.approx(model.scores_["test"]["roc_auc"], abs=1e-4)
    assert verdict.baseline.score == pytest.approx(0.5)


def test_a_model_that_ignores_its_features_loses_to_no_edges():
    edges, nodes = planted.tables()
    model = NodeRegressor("sgc").fit(edges, nodes, label=nodes["cause"].to_numpy() ** 3)
    assert "but a model with no edges does better" in model._repr_html_()


def test_a_few_lucky_examples_prove_nothing():
    edges, nodes = planted.tables(nx.cycle_graph(12))
    model = NodeClassifier(settings=SINGLE_NETWORK).fit(edges, nodes, label=np.arange(12) < 6)
    assert "Yes" not in model._repr_html_()
    ranking = np.arange(100.0)[:, None]
    _, values, effective_size = per_sample_auc(ranking, ranking == 90)
    assert Estimate.from_mean(values - 0.5, effective_size).low < 0


@pytest.mark.parametrize(
    ("task", "metric", "value", "headline"),
    [
        ("link", "roc_auc", 0.4, "No: it scores under chance."),
        ("multilabel", "roc_auc", 0.4, "No: it scores under chance."),
        ("node", "roc_auc", 0.4, "No: it scores under chance."),
        ("node", "accuracy", 0.15, "No: it scores under chance."),
        ("node", "accuracy", 0.22, "No: it is no better than chance."),
        ("link", "roc_auc", 0.48, "No: it is no better than chance."),
        ("node", "accuracy", 0.3, "Yes"),
        ("link", "roc_auc", 0.52, "Not shown: guessing at random may do as well."),
    ],
)
def test_beating_a_worse_rival_does_not_excuse_a_score_under_chance(task, metric, value, headline):
    def estimate(middle):
        return Estimate(value=middle, low=middle - 0.05, high=middle + 0.05)

    rival = Comparison(name="rival", score=value - 0.1, gain=estimate(0.1))
    verdict = Verdict(
        metric=metric, part="test", count=500, score=estimate(value), baseline=rival, no_edges=None
    )
    scores = {"test": {metric: value}, "baseline": {"test": {}}, "per_class": dict.fromkeys("abcd")}
    assert judge(task, scores, verdict, None).headline.startswith(headline)


@pytest.mark.parametrize("edges", [50, 150, 5000])
@pytest.mark.parametrize("value", [0.499, 0.46, 0.42, 0.3])
def test_a_link_score_is_called_under_chance_only_if_a_rank_test_agrees(edges, value):
    negatives = np.arange(edges)
    beaten = np.diff(np.linspace(0, value * edges**2, edges + 1).round())
    linked = beaten - 1 + (negatives + 0.5) / edges
    scores = {"val": {"roc_auc": value}, "held_out_edges": {"val": edges}}
    sentence = scores_below_chance(scores, "val")["roc_auc"].sentence
    is_significant = mannwhitneyu(linked, negatives).pvalue < 0.05
    assert ("is under chance" if is_significant else "is no better than chance") in sentence


def test_training_warns_of_a_score_under_chance():
    edges, nodes = samples.tables()
    village, is_test = np.arange(90) // 30, np.arange(90) % 5 == 0
    part = np.select([is_test, np.arange(90) % 5 == 1], ["test", "val"], "train")
    nodes = pd.DataFrame(
        {"id": nodes["id"], "x": village, "kind": (village + is_test) % 3, "part": part}
    )
    model = NodeClassifier("gcn", settings=samples.QUICK).fit(
        edges, nodes, label="kind", split="part"
    )
    [warning] = [text for text in model.run_.warnings if "under chance" in text]
    assert warning.startswith("Accuracy on test data")
    assert warning.endswith("33.3%.")
    assert "No: it scores under chance." in model._repr_html_()


def test_one_answer_for_all_is_called_that():
    rival = {"name": "majority class", "test": {"accuracy": 0.9}}
    scores = {"test": {"accuracy": 0.9}, "baseline": rival}
    judgement = judge("node", scores, None, np.zeros(50))
    assert judgement[:2] == ("bad", "No: it gives every node the same answer.")


def test_wrong_labels_are_found_in_training_too(tmp_path):
    graph = nx.planted_partition_graph(4, 100, 0.1, 0.003, seed=0)
    edges, nodes = planted.tables(graph)
    label, wrong = np.arange(400) // 100, np.arange(7, 400, 50)
    label[wrong] = (label[wrong] + 1) % 4
    model = NodeClassifier(settings=SINGLE_NETWORK).fit(edges, nodes, label=label, out=tmp_path)
    listed = model.run_.diagnosis.suspicious[1:]
    assert {row[0] for row in listed} <= set(nodes["id"][wrong])
    assert len(listed) >= 6
    assert "training" in {row[-1] for row in listed}


def test_the_diagnosis_is_the_same_whenever_it_is_made_and_changes_no_prediction(tmp_path):
    data, settings = samples.data(), SINGLE_NETWORK | {"max_epochs": 10}
    at_once = NodeClassifier(settings=settings).fit(data, out=tmp_path / "at once")
    later = NodeClassifier(settings=settings).fit(data)
    assert later.run_.diagnosis is None
    before = later.predict_proba(data)
    assert pickle.loads(pickle.dumps(later))._training_data is None
    later.save(tmp_path / "later")
    assert NodeClassifier.load(tmp_path / "later").run_.diagnosis == at_once.run_.diagnosis
    np.testing.assert_array_equal(later.predict_proba(data), before)


def test_data_that_changed_after_the_fit_is_not_diagnosed(tmp_path, caplog):
    data = samples.data()
    model = NodeClassifier("gcn", settings={"max_epochs": 2}).fit(data)
    data.x *= 2
    model.save(tmp_path)
    assert "changed since `fit`" in caplog.text
    assert json.loads((tmp_path / "run.json").read_text())["diagnosis"] is None


def test_warnings_are_kept_and_still_shown(caplog):
    graph = samples.villages()
    graph.add_edge(0, 0)
    with caplog.at_level(logging.INFO, "geomoe"):
        model = LinkPredictor(settings={"max_epochs": 2}).fit(graph)
    warned = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert model.run_.warnings == warned
    assert "self-loop" in warned[0]
