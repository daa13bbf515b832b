"""The direction and the columns of edges, as inputs and as labels."""

import logging

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from geomoe import (
    EdgeClassifier,
    EdgeRegressor,
    InputError,
    LinkPredictor,
    NodeClassifier,
    NodeRegressor,
)
from geomoe.data.batches import run_network, sample_neighbourhoods
from geomoe.data.labels import TaskOptions
from geomoe.data.relational.direction import is_directed
from geomoe.data.sampler import ALL_NEIGHBOURS
from geomoe.report import write_report
from geomoe.tasks import load_task
from tests import samples

BRIEF = {"max_epochs": 15}


def ratings(seed=0):
    """Return signed ratings, in which a fraud receives low ones, and the accounts."""
    rng = np.random.default_rng(seed)
    is_fraud = rng.random(200) < 0.4
    edges = pd.DataFrame(rng.integers(200, size=(1500, 2)), columns=["source", "target"])
    edges["rating"] = np.where(is_fraud[edges["target"]], -3, 3) + rng.integers(-4, 5, 1500)
    return edges, pd.DataFrame({"id": range(200), "y": np.where(is_fraud, "fraud", "fair")})


def with_random_order(edges):
    flipped = edges.rename(columns={"source": "target", "target": "source"})
    return edges.mask(
        np.broadcast_to(np.random.default_rng(0).random((len(edges), 1)) < 0.5, edges.shape),
        flipped,
    )


@pytest.mark.parametrize(
    ("both_ways", "expected"), [(0, False), (5, False), (30, True), (995, False), (1000, False)]
)
def test_direction_is_inferred_only_from_a_substantial_mix(both_ways, expected):
    pairs = np.stack([np.arange(1000), np.arange(1000) + 1], 1)
    assert is_directed(np.concatenate([pairs, pairs[:both_ways, ::-1]]), False, None) == expected
    assert is_directed(pairs, False, not expected) != expected


@pytest.fixture(scope="module")
def fitted():
    return NodeClassifier(settings=BRIEF).fit(*ratings(), label="y", directed=True)


def test_the_ratings_that_a_node_received_tell_its_label(fitted):
    blind = NodeClassifier(settings=BRIEF).fit(*ratings(), label="y", ignore="rating")
    assert fitted.scores_["test"]["roc_auc"] > 0.97 > 0.75 > blind.scores_["test"]["roc_auc"]


def test_an_explanation_is_in_the_users_words(fitted):
    edges, nodes = ratings()
    reasons = fitted.why(edges, nodes, node=3, top=30).set_index("name")
    received = edges["rating"][edges["target"] == 3]
    assert (
        reasons.loc["mean rating received", "value"]
        == f"{received.mean():.4g} over {len(received)} edges"
    )


def test_a_saved_run_keeps_its_direction_and_has_a_report(fitted, tmp_path):
    edges, nodes = ratings()
    fitted.save(tmp_path)
    loaded = NodeClassifier.load(tmp_path)
    np.testing.assert_array_equal(*(m.predict_proba(edges, nodes) for m in (loaded, fitted)))
    page = write_report(tmp_path).read_text("utf-8")
    assert "rating received" in page
    assert "and the edges help" in page
    assert loaded.fit(edges, nodes, label="y").scores_ == fitted.scores_
    with pytest.raises(InputError, match="no column 'rating'"):
        loaded.predict(edges[["source", "target"]], nodes)
    with pytest.raises(InputError, match="this graph has none"):
        loaded.predict(nx.from_pandas_edgelist(edges, edge_attr=True), nodes)


def test_without_direction_the_order_of_an_edges_ends_changes_nothing():
    edges, nodes = ratings()
    model = NodeClassifier(settings=BRIEF).fit(edges, nodes, label="y", directed=False)
    np.testing.assert_allclose(
        *(model.predict_proba(e, nodes) for e in (edges, with_random_order(edges))), atol=1e-5
    )


def test_a_directed_graph_object_declares_its_direction(caplog):
    edges, nodes = ratings()
    graph = nx.from_pandas_edgelist(edges, edge_attr=True, create_using=nx.MultiDiGraph)
    with caplog.at_level(logging.INFO, "geomoe"):
        model = NodeClassifier("trees").fit(graph, nodes, label="y")
    assert "the graph says that it is" in caplog.text
    np.testing.assert_allclose(*(model.predict_proba(g, nodes) for g in (graph, edges)), atol=1e-5)


def test_the_edge_attr_of_a_pyg_data_is_a_feature():
    edges, nodes = ratings()
    index, y = (
        torch.tensor(edges[["source", "target"]].to_numpy().T),
        torch.tensor(nodes["y"] == "fraud"),
    )
    data = Data(None, index, torch.tensor(edges[["rating"]].to_numpy()), y.long(), num_nodes=200)
    assert NodeClassifier("trees").fit(data, directed=True).scores_["test"]["roc_auc"] > 0.97


def test_messages_carry_what_no_summary_holds():
    """The label is the mean of a neighbour's feature times the sign of the edge from it."""
    rng = np.random.default_rng(0)
    edges = pd.DataFrame({"source": rng.integers(600, size=1800), "target": np.arange(1800) % 600})
    edges["sign"], x = rng.choice([-1, 1], 1800), rng.normal(size=600)
    y = (edges["sign"] * x[edges["source"]]).groupby(edges["target"]).mean()
    nodes = pd.DataFrame({"id": range(600), "x": x, "y": y})
    typed, plain = (
        NodeRegressor(settings={"preset": "relational", "relations": flag, "label_inputs": False})
        .fit(edges, nodes, label="y", directed=True)
        .scores_["test"]["r2"]
        for flag in (True, False)
    )
    assert typed > 0.7 > 0.4 > plain


def test_chunks_and_samples_give_the_messages_of_the_full_batch(monkeypatch):
    monkeypatch.setattr("geomoe.data.message_graphs._CHUNK_ENTRIES", 300)
    task, prepared = load_task("node", *ratings(), TaskOptions("y"), directed=True)
    full, chunked = (
        samples.start_trainer(
            task,
            prepared,
            samples.first_preset(task, prepared, preset="relational", batch_size=size),
        )
        for size in ("full", 8)
    )
    seeds = torch.tensor([5, 120, 17])
    with torch.no_grad():
        expected = run_network(full.network.eval(), full.batch).logits
        torch.testing.assert_close(
            run_network(chunked.network.eval(), chunked.batch).logits, expected
        )
        sample = sample_neighbourhoods(chunked.batch, seeds, [ALL_NEIGHBOURS] * 2)
        torch.testing.assert_close(run_network(chunked.network, sample).logits[:3], expected[seeds])


def test_test_labels_do_not_reach_training_along_the_paths():
    edges, nodes = ratings()
    nodes["split"] = ["train", "train", "train", "val", "test"] * 40
    changed = nodes.assign(y=nodes["y"].where(nodes["split"] != "test", "fair"))
    first, second = (
        NodeClassifier(settings=BRIEF).fit(edges, n, label="y", directed=True)
        for n in (nodes, changed)
    )
    np.testing.assert_array_equal(*(m.predict_proba(edges, nodes) for m in (first, second)))


@pytest.mark.parametrize("estimator", [EdgeClassifier, EdgeRegressor])
def test_a_label_on_the_edges_is_learned_from_the_other_edges_at_its_ends(estimator):
    edges, _ = ratings()
    edges["y"] = edges.pop("rating") if estimator is EdgeRegressor else edges.pop("rating") > 0
    model = estimator(settings=BRIEF).fit(edges, label="y", directed=True)
    assert model.score(edges) > (0.7 if estimator is EdgeClassifier else 0.35)
    table = model.explain(edges)
    assert table["id"].tolist() == list(range(1500))
    assert table[["source", "target"]].astype(int).equals(edges[["source", "target"]])
    assert len(model.why(edges, node=7))


def test_random_labels_on_the_edges_stay_at_chance():
    edges, _ = ratings()
    edges["y"] = np.random.default_rng(1).integers(2, size=len(edges))
    assert EdgeClassifier(settings=BRIEF).fit(edges, label="y").scores_["test"]["roc_auc"] < 0.58


def test_an_undirected_labelled_edge_is_the_same_from_either_end():
    edges, nodes = ratings()
    nodes, edges["y"] = nodes.assign(y=np.arange(200) % 7), edges["rating"] % 2
    model = EdgeClassifier(settings=BRIEF).fit(edges, nodes, label="y", directed=False)
    np.testing.assert_allclose(
        *(model.predict_proba(e, nodes) for e in (edges, with_random_order(edges))), atol=1e-5
    )


def test_a_column_named_target_can_be_the_label_of_edges():
    edges, _ = ratings()
    edges = edges.set_axis(["a", "b", "target"], axis=1)
    model = EdgeRegressor("trees").fit(edges, label="target", source="a", target="b")
    assert {"source", "target id"} <= set(model.explain(edges))


def test_the_columns_of_a_held_out_or_scored_link_are_hidden():
    edges = nx.to_pandas_edgelist(nx.planted_partition_graph(3, 30, 0.3, 0.02, seed=0))
    rng = np.random.default_rng(0)
    edges["amount"], edges["split"] = (
        rng.normal(size=len(edges)),
        rng.choice(["train"] * 8 + ["val", "test"], len(edges)),
    )
    changed = edges.assign(amount=edges["amount"].where(edges["split"] == "train", 50))
    first, second = (LinkPredictor(settings=BRIEF).fit(e, split="split") for e in (edges, changed))
    assert first.scores_ == second.scores_
    assert "mean amount of edges" in first.run_.preprocessor.column_names

    def probability(row):
        amounts = edges["amount"].mask(edges.index == row, 50)
        return first.score_pairs(
            edges.assign(amount=amounts), pairs=edges[["source", "target"]][:1]
        )

    np.testing.assert_array_equal(probability(0), probability(None))
    assert not np.array_equal(probability(1), probability(None))


@pytest.mark.parametrize("directed", [None, True])
def test_an_edge_that_is_listed_both_ways_does_not_give_its_label_away(directed, caplog):
    rng = np.random.default_rng(0)
    once = nx.to_pandas_edgelist(nx.gnm_random_graph(150, 600, seed=0))
    once["y"] = rng.integers(2, size=600)
    edges = pd.concat([once, once.rename(columns={"source": "target", "target": "source"})])
    model = EdgeClassifier("trees").fit(edges, label="y", directed=directed)
    assert model.scores_["test"]["roc_auc"] < 0.62
    assert "Made the graph simple" not in caplog.text
    edges["split"] = rng.choice(["train", "val", "test"], 1200)
    EdgeClassifier("trees", settings=BRIEF).fit(edges, label="y", directed=directed)
    assert "held-out rows share both ends with a training row" in caplog.text
