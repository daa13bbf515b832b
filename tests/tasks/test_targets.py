"""Regression, several labels a node, and rare classes."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from torch_geometric.utils import from_networkx

from geomoe import InputError, MultilabelClassifier, NodeClassifier, NodeRegressor
from geomoe.report import write_report
from geomoe.tasks.metrics import best_threshold, calibration_error
from tests.interrupts import interrupt_after

NODES = 900
BRIEF = {"preset": "plain", "max_epochs": 40}
PARTS = np.array(["train", "val", "test"] * (NODES // 3))
IS_TEST = PARTS == "test"


def world():
    """A number made of a node's own feature and its neighbours', and labels cut from those."""
    graph, rng = nx.watts_strogatz_graph(NODES, 4, 0.2, seed=0), np.random.default_rng(0)
    feature, links = rng.normal(size=NODES), nx.to_numpy_array(graph)
    around = links @ feature / np.sqrt(links.sum(1))
    nodes = pd.DataFrame({"id": range(NODES), "own": feature, "split": PARTS})
    amount = 1e6 + 100 * (feature + around + 0.3 * rng.normal(size=NODES))
    tags = np.column_stack([feature > 0, around > 0, feature > 1])
    return nx.to_pandas_edgelist(graph), nodes, amount, tags


def labelled(estimator):
    edges, nodes, amount, tags = world()
    lists = [json.dumps(np.array(["a", "b", "c"])[row].tolist()) for row in tags]
    return edges, nodes.assign(y=amount if estimator is NodeRegressor else lists)


def test_regression_scores_are_scikit_learns_and_its_intervals_hold():
    edges, nodes = labelled(NodeRegressor)
    model = NodeRegressor(settings=BRIEF | {"interval_coverage": 0.8}).fit(edges, nodes, label="y")
    truth, predicted = nodes["y"][IS_TEST], model.predict(edges, nodes)[IS_TEST]
    assert model.scores_["test"] == pytest.approx(
        {
            "r2": metrics.r2_score(truth, predicted),
            "mae": metrics.mean_absolute_error(truth, predicted),
            "rmse": metrics.root_mean_squared_error(truth, predicted),
        }
    )
    assert model.scores_["test"]["r2"] > 0.85 > 0.01 > model.scores_["baseline"]["test"]["r2"]
    lower, upper = model.predict_interval(edges, nodes)[IS_TEST].T
    coverage = ((lower <= truth) & (truth <= upper)).mean()
    assert coverage == pytest.approx(model.scores_["interval"]["coverage"])
    assert coverage == pytest.approx(0.8, abs=0.08)


def test_a_label_that_is_no_number_is_named():
    edges, nodes = labelled(NodeRegressor)
    nodes["y"] = ["about 7", "NA", *nodes["y"][2:].astype(str)]
    with pytest.raises(InputError, match="should hold numbers, not 'about 7'"):
        NodeRegressor().fit(edges, nodes, label="y")


def test_several_labels_score_as_in_scikit_learn():
    (edges, nodes), truth = labelled(MultilabelClassifier), world()[3][IS_TEST]
    model = MultilabelClassifier(settings=BRIEF).fit(edges, nodes, label="y")
    chances, decided = (f(edges, nodes)[IS_TEST] for f in (model.predict_proba, model.predict))
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.scores_["test"] == pytest.approx(
        {
            "roc_auc": metrics.roc_auc_score(truth, chances, average="micro"),
            "average_precision": metrics.average_precision_score(truth, chances, average="micro"),
            "macro_roc_auc": metrics.roc_auc_score(truth, chances, average="macro"),
            "micro_f1": metrics.f1_score(truth, decided, average="micro"),
            "macro_f1": metrics.f1_score(truth, decided, average="macro"),
        }
    )
    assert model.scores_["test"]["micro_f1"] > 0.85
    written = model.explain(edges, nodes)["prediction"][IS_TEST]
    assert [["abc"[n] for n in np.flatnonzero(row)] for row in decided] == [
        *map(json.loads, written)
    ]


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["a,b", "b, c", "a"], ["a", "b", "c"]),
        (["Lee, A;b", "b", "c"], ["Lee, A", "b", "c"]),
        (['["Lee, A"]', '["b"]', "[]"], ["Lee, A", "b"]),
    ],
)
def test_commas_separate_labels_unless_something_else_does(cells, classes):
    edges, nodes, *_ = world()
    nodes["y"] = np.repeat(cells, NODES // 3)
    model = MultilabelClassifier(settings=BRIEF | {"max_epochs": 1}).fit(edges, nodes, label="y")
    assert model.classes_.tolist() == classes


@pytest.mark.parametrize("estimator", [NodeRegressor, MultilabelClassifier])
def test_a_pyg_data_gives_what_a_table_does(estimator):
    (edges, nodes), (*_, amount, tags) = labelled(estimator), world()
    data = from_networkx(nx.watts_strogatz_graph(NODES, 4, 0.2, seed=0))
    data.x = torch.tensor(nodes[["own"]].values)
    data.y = torch.tensor(amount if estimator is NodeRegressor else tags)
    for part in ("train", "val", "test"):
        data[f"{part}_mask"] = torch.tensor(part == PARTS)
    model = estimator(settings=BRIEF | {"max_epochs": 10})
    assert model.fit(data).scores_["test"] == pytest.approx(
        model.fit(edges, nodes, label="y").scores_["test"], rel=0.02
    )


@pytest.mark.parametrize("size", ["full", 100])
@pytest.mark.parametrize("estimator", [NodeRegressor, MultilabelClassifier])
def test_it_saves_resumes_and_reports(estimator, size, tmp_path, monkeypatch):
    edges, nodes = labelled(estimator)
    settings = BRIEF | {"batch_size": size, "max_epochs": 40 if size == "full" else 10}
    settings |= {"label_inputs": True}
    whole = estimator(settings=settings).fit(edges, nodes, label="y")
    assert whole.scores_["test"].get("r2", whole.scores_["test"].get("micro_f1")) > 0.7
    interrupt_after(3, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        estimator(settings=settings).fit(edges, nodes, label="y", out=tmp_path)
    assert len(estimator.load(tmp_path).explain(edges, nodes)) == NODES
    estimator(settings=settings).fit(edges, nodes, label="y", out=tmp_path, resume=True)
    pd.testing.assert_frame_equal(
        estimator.load(tmp_path).explain(edges, nodes), whole.explain(edges, nodes)
    )
    if size == "full":
        assert "“y” in" in write_report(tmp_path).read_text("utf-8")


@pytest.mark.parametrize("model", ["gcn", "hybonet"])
def test_baselines_do_regression(model):
    settings = {"max_epochs": 60, "dropout": 0.1}
    fitted = NodeRegressor(model, settings=settings).fit(*labelled(NodeRegressor), label="y")
    assert fitted.scores_["test"]["r2"] > 0.4


def rare():
    edges, nodes, *_ = world()
    noise = np.random.default_rng(1).normal(size=NODES)
    return edges, nodes.assign(y=np.where(nodes["own"] + noise > 2.2, "fraud", "honest"))


def test_a_rare_class_is_found_by_a_threshold_or_by_weights():
    edges, nodes = rare()
    truth = nodes["y"][IS_TEST] == "fraud"
    half, auto, weighted = (
        NodeClassifier(settings=BRIEF | overrides).fit(edges, nodes, label="y")
        for overrides in (
            {"threshold": "half"},
            {},
            {"threshold": "half", "class_weights": "balanced"},
        )
    )
    recalls = [model.scores_["per_class"]["fraud"]["recall"] for model in (half, auto, weighted)]
    assert recalls[0] < min(recalls[1:])
    is_flagged = auto.predict(edges, nodes)[IS_TEST] == "fraud"
    assert auto.scores_["per_class"]["fraud"] == pytest.approx(
        {
            "precision": metrics.precision_score(truth, is_flagged),
            "recall": metrics.recall_score(truth, is_flagged),
            "nodes": truth.sum(),
        }
    )
    chances = auto.predict_proba(edges, nodes)[IS_TEST, 0]
    expected = metrics.average_precision_score(truth, chances)
    assert auto.scores_["test"]["average_precision"] == pytest.approx(expected, abs=1e-4)


def test_the_threshold_is_the_best_of_all():
    rng = np.random.default_rng(0)
    chances = rng.random(200)
    truth = rng.random(200) < chances**3
    best = max(metrics.f1_score(truth, chances >= level) for level in chances)
    assert metrics.f1_score(truth, chances >= best_threshold(truth, chances)) == pytest.approx(best)


def test_calibration_error_by_hand():
    confidence, is_right = np.array([0.95, 0.95, 0.55, 0.55]), np.array([1, 0, 1, 1])
    assert calibration_error(confidence, is_right) == pytest.approx((0.45 + 0.45) / 2)


def test_a_useless_model_and_one_cut_short_are_warned_of(caplog):
    edges, nodes = rare()
    settings, nodes["own"] = {"max_epochs": 30, "learning_rate": 0.05}, np.arange(NODES) % 2
    NodeClassifier("sgc", settings=settings).fit(edges, nodes, label="y")
    assert "no better than the majority class" in caplog.text
    NodeRegressor("gcn", settings={"max_epochs": 5}).fit(*labelled(NodeRegressor), label="y")
    assert "still improving at its last epoch, 5" in caplog.text
