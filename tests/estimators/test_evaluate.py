"""`evaluate` scores only what a model did not learn from, as scikit-learn would score it."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score, r2_score

from geomoe import EdgeRegressor, GraphClassifier, InputError, LinkPredictor, NodeClassifier
from geomoe.io.split_words import TEST, TRAIN, VAL
from tests.estimators.test_warm_start import BRIEF, EDGES, NEWER, NODES, OLDER, parts
from tests.graphs.samples import marked_trees
from tests.relational.shop import shop


@pytest.fixture(scope="module")
def model():
    return NodeClassifier("gcn", settings=BRIEF).fit(*OLDER, label="kind")


def test_only_new_and_test_rows_count_and_an_unknown_class_is_a_mistake(model, tmp_path, caplog):
    edges, nodes = NEWER[0], NEWER[1].copy()
    nodes.loc[[0, 10], "kind"] = "mine"
    train, val, test = parts(model)
    truth = nodes.set_index("id")["kind"].dropna().drop([*train, *val])
    predicted = model.predict(edges, nodes, only=list(truth.index))
    scores = model.evaluate(edges, nodes)
    assert scores["test"]["accuracy"] == pytest.approx(accuracy_score(truth, predicted))
    assert scores["test"]["macro_f1"] == pytest.approx(f1_score(truth, predicted, average="macro"))
    counts = {"scored": len(truth), "new": len(truth) - len(test), "left_out": len(train | val)}
    assert scores["samples"] == counts
    assert "no class 'mine'" in caplog.text
    model.save(tmp_path)
    renamed = nodes.rename(columns={"kind": "truth"})
    assert NodeClassifier.load(tmp_path).evaluate(edges, renamed, label="truth") == scores


def test_data_without_labels_to_score_is_refused(model):
    with pytest.raises(InputError, match="no column 'kind'"):
        model.evaluate(EDGES, NODES.drop(columns="kind"))
    labels = NODES["kind"].where(NODES["id"].isin(parts(model)[TRAIN]))
    with pytest.raises(InputError, match="nothing to score"):
        model.evaluate(EDGES, NODES.assign(kind=labels))


def test_links():
    older = EDGES.drop(EDGES.index[::10])
    model = LinkPredictor("gcn", settings=BRIEF).fit(older)
    unchanged, (train, val, test) = model.evaluate(older), parts(model)
    assert unchanged["samples"] == {"scored": len(test), "new": 0, "left_out": len(train | val)}
    # The negative pairs are drawn again, but the ranks do not depend on them.
    assert unchanged["test"]["mrr"] == pytest.approx(model.scores_["test"]["mrr"])
    assert model.evaluate(EDGES)["samples"]["new"] == len(EDGES) - len(older)
    with pytest.raises(InputError, match="both the old and the new edges"):
        model.evaluate(EDGES[::10])


def test_labels_on_edges():
    edges = EDGES.assign(load=np.random.default_rng(0).normal(size=len(EDGES)))
    model = EdgeRegressor("gcn", settings=BRIEF).fit(edges[:-60], label="load")
    old, newer = parts(model, edges.index[:-60]), edges[::-1]
    is_scored = ~newer.index.isin(old[TRAIN] | old[VAL])
    expected = r2_score(newer["load"][is_scored], model.predict(newer)[is_scored])
    assert model.evaluate(newer)["test"]["r2"] == pytest.approx(expected, rel=1e-4)


def test_dated_tables_and_drift_in_a_linked_one():
    newer = shop(1500)
    older = newer | {"orders": newer["orders"][:900]}
    model = NodeClassifier("trees", settings={"max_epochs": 5})
    model.fit(older, label="orders.returned", time="date", horizon="14d")
    old = parts(model, older["orders"].index)
    truth = newer["orders"]["returned"].dropna().drop([*old[TRAIN], *old[VAL]])
    scores = model.evaluate(newer)
    expected = accuracy_score(truth, model.predict(newer)[truth.index])
    assert scores["test"]["accuracy"] == pytest.approx(expected)
    assert scores["samples"]["new"] == len(truth) - len(old[TEST])
    assert scores["drift"]["columns"] == []  # Later dates are no drift.
    newer["products"] = newer["products"].assign(price=newer["products"]["price"] * 10)
    assert [row["column"] for row in model.evaluate(newer)["drift"]["columns"]] == [
        "products.price"
    ]


def test_copies_of_whole_graphs_are_left_out():
    graphs, labels = marked_trees(60)
    model = GraphClassifier("trees").fit(graphs[:40], labels[:40])
    scores = model.evaluate(graphs[::-1], pd.Series(labels[::-1]))
    hashes = [nx.weisfeiler_lehman_graph_hash(graph, node_attr="kind") for graph in graphs]
    is_new = ~np.isin(hashes, hashes[:40])
    assert scores["samples"]["scored"] == is_new.sum() < 20
    expected = accuracy_score(labels[is_new], model.predict(graphs)[is_new])
    assert scores["test"]["accuracy"] == pytest.approx(expected)
    assert scores["drift"]["columns"] == []


def test_a_link_model_finds_drift_in_new_nodes():
    model = LinkPredictor("gcn", settings=BRIEF).fit(*OLDER)
    assert model.evaluate(EDGES, NODES)["drift"]["columns"] == []
    nodes = NODES.assign(size=NODES["size"].where(NODES.index % 5 > 0, 50))
    assert [row["column"] for row in model.evaluate(EDGES, nodes)["drift"]["columns"]] == ["size"]
