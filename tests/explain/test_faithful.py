"""The planted cause comes first, and the user's own edits bear an explanation out."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.metrics import r2_score

from geomoe import LinkPredictor, MultilabelClassifier, NodeClassifier, NodeRegressor
from tests.explain import planted
from tests.explain.planted import SINGLE_NETWORK


def rows_of_kind(table, kind):
    return table[table["kind"] == kind].set_index("name")


def extremes(nodes, values, count=4):
    return nodes["id"].to_numpy()[np.argsort(-np.abs(values))[:count]]


@pytest.fixture(scope="module")
def by_neighbours():
    edges, nodes = planted.tables()
    nodes["label"] = planted.neighbour_mean(edges, nodes, "cause")
    model = NodeRegressor(settings=SINGLE_NETWORK | {"label_inputs": False}).fit(
        edges, nodes, label="label"
    )
    return model, edges, nodes


@pytest.mark.parametrize(
    ("estimator", "label"),
    [
        (NodeClassifier, lambda cause: np.where(cause > 0, "yes", "no")),
        (NodeClassifier, lambda cause: np.digitize(cause, [-0.5, 0.5])),
        (NodeRegressor, lambda cause: 1e6 + 100 * cause),
        (
            MultilabelClassifier,
            lambda c: [["high" if v > 0 else "low"] + ["far"] * (v > 1) for v in c],
        ),
    ],
    ids=["two classes", "three", "number", "labels"],
)
def test_a_nodes_own_column(estimator, label):
    edges, nodes = planted.tables()
    nodes["label"] = label(nodes["cause"])
    model = estimator(settings=SINGLE_NETWORK).fit(edges, nodes, label="label")
    overall = model.importance(edges, nodes, repeats=2)
    columns, sources = rows_of_kind(overall, "column"), rows_of_kind(overall, "source")
    assert (columns.index[0], sources.index[0]) == ("cause", "own features")
    assert columns["importance"].iloc[0] - columns["spread"].iloc[0] > 0.25
    assert pd.concat([columns[1:], sources[1:]])["importance"].abs().max() < 0.06
    ids = extremes(nodes, nodes["cause"])
    firsts = model.why(edges, nodes, node=ids).groupby("id").first()
    assert set(zip(firsts["kind"], firsts["name"], strict=True)) == {("column", "cause")}
    cells = nodes.set_index("id").loc[firsts.index, "cause"]
    assert firsts["value"].astype(float).tolist() == cells.tolist()


def test_the_neighbours_column(by_neighbours):
    model, edges, nodes = by_neighbours
    overall = model.importance(edges, nodes, repeats=2)
    assert rows_of_kind(overall, "column").index[0] == "cause"
    assert rows_of_kind(overall, "source").index[0] == "neighbours' features"
    assert abs(rows_of_kind(overall, "source").loc["own features", "importance"]) < 0.15
    firsts = model.why(edges, nodes, node=extremes(nodes, nodes["label"])).groupby("id").first()
    assert set(zip(firsts["kind"], firsts["name"], strict=True)) == {
        ("neighbours' column", "cause")
    }


def test_importance_is_what_shuffling_the_users_table_gives(by_neighbours):
    model, edges, nodes = by_neighbours
    held_out = model.explain(edges, nodes)["known_split"].isin(["val", "test"]).to_numpy()

    def score(table):
        return r2_score(nodes["label"][held_out], model.predict(edges, table)[held_out])

    rng, overall = np.random.default_rng(0), model.importance(edges, nodes)
    assert overall.attrs["score"] == pytest.approx(score(nodes), abs=1e-5)
    for name in ("cause", "age"):
        shuffled = [score(nodes.assign(**{name: rng.permutation(nodes[name])})) for _ in range(5)]
        row = rows_of_kind(overall, "column").loc[name]
        assert abs(score(nodes) - np.mean(shuffled) - row["importance"]) < row["spread"] + 0.01


def test_removing_the_named_neighbour_changes_more_than_removing_another(by_neighbours):
    model, edges, nodes = by_neighbours
    reasons, claimed, falls = model.why(edges, nodes, node=nodes["id"][:6]), [], []
    for node, rows in reasons[reasons["kind"] == "neighbour"].groupby("id"):
        named, other = rows["name"].iloc[[0, -1]]
        edited = (planted.without_edge(edges, node, name) for name in (named, other))
        falls.append(
            [rows["prediction"].iloc[0] - model.predict(e, nodes, only=node)[0] for e in edited]
        )
        claimed.append(rows["effect"].iloc[0])
    named, other = np.transpose(falls)
    assert np.abs(named).mean() > 2 * np.abs(other).mean()
    assert np.corrcoef(claimed, named)[0, 1] > 0.9


def test_the_neighbours_labels():
    graph = nx.planted_partition_graph(20, 20, 0.3, 0.002, seed=0)
    edges, nodes = planted.tables(graph)
    nodes["label"] = [f"group {n // 20 % 4}" for n in range(400)]
    model = NodeClassifier(settings=SINGLE_NETWORK).fit(edges, nodes, label="label")
    assert (
        rows_of_kind(model.importance(edges, nodes, repeats=1), "source").index[0]
        == "neighbours' labels"
    )
    reasons = model.why(edges, nodes, node="n3", for_class="group 0")
    assert rows_of_kind(reasons, "source").index[0] == "neighbours' labels"
    voting = rows_of_kind(reasons, "neighbour").query("value != ''")
    assert voting["value"].tolist() == [
        f"labelled group {int(n[1:]) // 20 % 4}" for n in voting.index
    ]
    means = voting.groupby("value")["effect"].mean()
    assert means["labelled group 0"] > max(means.drop("labelled group 0").tolist(), default=0)


def test_the_structure():
    graph = nx.gnm_random_graph(400, 1200, seed=0)
    edges, nodes = planted.tables(graph)
    nodes["label"] = [degree > 6 for _, degree in graph.degree]
    model = NodeClassifier(settings=SINGLE_NETWORK).fit(edges, nodes, label="label")
    sources = rows_of_kind(model.importance(edges, nodes, repeats=1), "source")
    assert sources.index[0] == "structure"
    assert sources["importance"].iloc[0] > 5 * sources["importance"].iloc[1]


def test_one_of_many_columns_and_one_word():
    (edges, nodes), rng = planted.tables(), np.random.default_rng(0)
    wide = pd.DataFrame(rng.random((planted.NODES, 300)) < 0.05).add_prefix("flag ").astype(int)
    wide["flag 217"] = label = rng.random(planted.NODES) < 0.15
    words = rng.choice([f"{a}o{b}a" for a in "bcdfgh" for b in "klmnprst"], (planted.NODES, 7))
    words[label, 3] = "corn"
    settings, node = {"preset": "blocks", "max_epochs": 60}, nodes["id"][label].iloc[0]

    table = wide.assign(id=nodes["id"], label=label)
    model = NodeClassifier(settings=settings).fit(edges, table, label="label")
    overall = model.importance(edges, table, top=3, repeats=1)
    assert overall["name"][[0, 3]].tolist() == ["flag 217", "297 other columns"]
    assert model.why(edges, table, node=node)["name"][0] == "flag 217"

    table = nodes.assign(notes=list(map(" ".join, words)), label=label)
    model = NodeClassifier(settings=settings).fit(edges, table, label="label")
    reasons = model.why(edges, table, node=node)
    assert (reasons["name"][0], rows_of_kind(reasons, "word").index[0]) == ("notes", "corn")


def test_links_that_a_column_decides():
    edges, nodes = planted.linked_by_cause()
    model = LinkPredictor(settings={"max_epochs": 80}).fit(edges, nodes)
    overall = model.importance(edges, nodes, repeats=2)
    assert overall["name"][0] == "cause"
    assert overall.attrs["score"] == pytest.approx(model.scores_["test"]["roc_auc"], abs=0.06)
    pairs = [("n0", "n17"), ("n45", "n77"), ("n100", "n101")]
    reasons = model.why(edges, nodes, pairs=pairs)
    columns = reasons[reasons["kind"] == "column"].groupby("source", sort=False).first()
    assert (columns["name"] == "cause").all()
    assert (columns["effect"] > 0).all()
    expected = model.score_pairs(edges, nodes, pairs=pairs)["probability"]
    np.testing.assert_allclose(columns["probability"], expected, atol=1e-6)


def test_a_link_rests_on_a_shared_neighbour():
    graph = nx.powerlaw_cluster_graph(300, 3, 0.9, seed=0)
    model = LinkPredictor(settings={"max_epochs": 60, "link_decoder": "pairs"}).fit(graph)
    far = (pair for pair in nx.non_edges(graph) if min(pair) > 200)
    pair = next(pair for pair in far if len(nx.common_neighbors(graph, *pair)) == 1)
    best = rows_of_kind(model.why(graph, pairs=[pair]), "neighbour").nlargest(1, "effect").iloc[0]
    assert int(best.name) in nx.common_neighbors(graph, *pair)
    before = model.score_pairs(graph, pairs=[pair])["probability"][0]
    graph.remove_edge(int(best.name), int(best["value"].split()[-1]))
    after = model.score_pairs(graph, pairs=[pair])["probability"][0]
    assert best["effect"] == pytest.approx(logit(before) - logit(after), abs=1e-3)
    assert best["effect"] > 0.1
