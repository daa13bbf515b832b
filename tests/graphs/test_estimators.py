"""Learning a label of whole graphs."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from torch_geometric.data import Batch, InMemoryDataset

from geomoe import GraphClassifier, GraphRegressor, InputError, NodeClassifier
from geomoe.estimators import graph as graph_estimators
from geomoe.report import write_report
from tests.graphs.samples import as_pyg, as_tables, marked_trees
from tests.interrupts import interrupt_after

GRAPHS, LABELS = marked_trees(200)
NEW_GRAPHS, NEW_LABELS = marked_trees(60, seed=1)
BRIEF = {"max_epochs": 6, "hidden_channels": 16}
NETWORK = {"preset": "pooled", "hidden_channels": 32, "batch_size": 16, "max_epochs": 25}


@pytest.fixture(scope="module")
def fitted():
    return GraphClassifier(settings={"max_epochs": 30, "batch_size": 16}).fit(GRAPHS, LABELS)


def test_each_candidate_learns_a_motif_and_nothing_is_held_out_for_a_test(fitted):
    candidates = {row["preset"]: row["val_score"] for row in fitted.scores_["candidates"]}
    assert list(candidates) == ["pooled", "forest", "trees"]
    assert min(candidates.values()) > 0.9
    assert fitted.scores_["test"] is None
    assert (
        fitted.score(NEW_GRAPHS, NEW_LABELS)
        == np.mean(fitted.predict(NEW_GRAPHS) == NEW_LABELS)
        > 0.95
    )


def test_a_prediction_depends_on_neither_the_other_graphs_nor_the_order_of_nodes(
    fitted, monkeypatch
):
    usual, embedding = fitted.predict_proba(NEW_GRAPHS), fitted.embed(NEW_GRAPHS)
    reordered = []
    for graph in NEW_GRAPHS[::-1]:
        reordered.append(copy := nx.Graph())
        copy.add_nodes_from(list(graph.nodes(data=True))[::-1])
        copy.add_edges_from((j, i) for i, j in graph.edges)
    monkeypatch.setattr(graph_estimators, "_GRAPHS_PER_CHUNK", 7)
    np.testing.assert_allclose(fitted.predict_proba(reordered)[::-1], usual, atol=1e-4)
    np.testing.assert_allclose(fitted.embed(reordered)[::-1], embedding, atol=1e-3)
    np.testing.assert_allclose(
        fitted.predict_proba(as_tables(NEW_GRAPHS, NEW_LABELS)), usual, atol=1e-4
    )


def test_graphs_without_edges_work_and_one_without_nodes_is_blank(fitted):
    lone = nx.empty_graph(1)
    lone.nodes[0]["kind"] = "c"
    assert fitted.predict([lone, nx.Graph(), NEW_GRAPHS[1]]).tolist() == [0, None, 1]
    assert np.isfinite(fitted.predict_proba([lone])).all()
    assert np.isnan(fitted.predict_proba([nx.Graph()])).all()


def test_why_names_the_edge_of_the_motif(fitted):
    table = fitted.why(NEW_GRAPHS, graph=[1, 3, 5, 7], top=2)
    for id, rows in table.groupby("id"):
        marked = {str(node) for node, kind in NEW_GRAPHS[id].nodes(data="kind") if kind != "c"}
        assert set(rows["name"][rows["kind"] == "node"]) == marked
        edge = rows[rows["kind"] == "edge"].iloc[0]
        assert set(edge["name"].split(" - ")) == marked
        edited = NEW_GRAPHS[id].copy()
        edited.remove_edge(*map(int, marked))
        assert edge["without"] == pytest.approx(fitted.predict_proba([edited])[0, 1], abs=1e-4)


def test_the_report_draws_graphs_and_says_that_the_edges_help(fitted, tmp_path):
    page = write_report(fitted, tmp_path / "a.html").read_text("utf-8")
    assert "and the edges help" in page
    assert "200 graphs" in page
    assert 'id="drawing-0"' in page
    importance = fitted.importance(GRAPHS, repeats=1).set_index("name")["importance"]
    assert min(importance["nodes.kind"], importance["structure"]) > 0.2


def test_a_pyg_dataset_works_in_cross_validation_and_its_y_is_no_feature():
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate(as_pyg(GRAPHS, LABELS))
    assert cross_val_score(GraphClassifier("trees"), dataset, dataset.y, cv=2).min() > 0.9
    noise = np.random.default_rng(0).integers(2, size=200)
    assert (
        cross_val_score(GraphClassifier("trees"), as_pyg(GRAPHS, noise), noise, cv=2).max() < 0.65
    )
    model = GraphClassifier("trees").fit(dataset)
    assert model.score(dataset) == model.scores_["test"]["accuracy"] > 0.95


def test_a_run_resumes_reloads_and_refits(tmp_path, monkeypatch):
    tables = as_tables(GRAPHS, LABELS)
    data, arguments = (
        (tables["edges"], tables["nodes"]),
        {"graphs": tables["graphs"], "label": "label"},
    )
    model = GraphClassifier(settings=BRIEF).fit(*data, **arguments)
    interrupt_after(2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        GraphClassifier(settings=BRIEF).fit(*data, **arguments, out=tmp_path)
    with pytest.raises(InputError, match="other edges, features or labels"):
        GraphClassifier().fit(tables | {"edges": tables["edges"][1:]}, out=tmp_path, resume=True)
    assert GraphClassifier().fit(tables, out=tmp_path, resume=True).scores_ == model.scores_
    loaded = GraphClassifier.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.explain(tables), model.explain(tables))
    num_tested = sum(row["nodes"] for row in loaded.scores_["per_class"].values())
    assert loaded.explain(tables)["known_split"].value_counts()["test"] == num_tested
    known = {nx.weisfeiler_lehman_graph_hash(graph, node_attr="kind") for graph in GRAPHS}
    is_new = [nx.weisfeiler_lehman_graph_hash(g, node_attr="kind") not in known for g in NEW_GRAPHS]
    parts = loaded.explain(as_tables(NEW_GRAPHS, NEW_LABELS))["known_split"]
    assert parts.isna().tolist() == is_new
    assert loaded.fit(tables, label="label").scores_ == model.scores_


def test_the_network_reads_the_edges_columns_and_the_graphs_own():
    rng, graphs, y = np.random.default_rng(0), [], []
    for _ in range(240):
        graphs.append(graph := nx.cycle_graph(6))
        values, graph.graph["dose"] = rng.normal(size=6), rng.normal()
        nx.set_edge_attributes(graph, dict(zip(graph.edges, values, strict=True)), "length")
        y.append(values.sum() + 2 * graph.graph["dose"])
    model = GraphRegressor(settings=NETWORK).fit(graphs[:180], y[:180])
    assert model.score(graphs[180:], y[180:]) > 0.85
    lower, upper = model.predict_interval(graphs[180:]).T
    assert np.mean((lower <= y[180:]) & (y[180:] <= upper)) > 0.75


@pytest.mark.parametrize("model", ["geomoe", "gcn"])
def test_blanks_among_several_labels_are_neither_learned_nor_scored(model, tmp_path):
    tables = as_tables(GRAPHS, LABELS)
    is_large = np.array([len(graph) > 8 for graph in GRAPHS])
    is_given = np.random.default_rng(0).random(200) < 0.4
    tables["graphs"]["large"] = np.where(is_given, is_large, np.nan)
    settings = {"max_epochs": 30, "batch_size": 16}
    fitted = GraphClassifier(model, settings=settings).fit(tables, label=["label", "large"])
    assert fitted.feature_names_in_.tolist() == []
    probabilities = fitted.predict_proba(tables)
    assert probabilities[~is_given & is_large, 1].mean() > 0.45  # With blanks as 0, it is 0.4.
    test = (fitted.explain(tables)["known_split"] == "test").to_numpy()
    areas = [
        roc_auc_score(LABELS[test], probabilities[test, 0]),
        roc_auc_score(is_large[test & is_given], probabilities[test & is_given, 1]),
    ]
    assert fitted.scores_["test"]["macro_roc_auc"] == pytest.approx(np.mean(areas))
    assert fitted.score(tables) == fitted.scores_["test"]["micro_f1"]
    fitted.save(tmp_path)
    np.testing.assert_array_equal(
        GraphClassifier.load(tmp_path).predict(tables), fitted.predict(tables)
    )


def test_several_labels_may_be_a_matrix_with_gaps():
    y = np.column_stack([LABELS, 1 - LABELS]).astype(float)
    y[::3, 1] = np.nan
    model = GraphClassifier("trees").fit(GRAPHS, y)
    assert model.predict(NEW_GRAPHS)[:2].tolist() == [[0, 1], [1, 0]]
    assert model.score(GRAPHS, y) > 0.95
    graphs = as_pyg(GRAPHS, LABELS)
    for graph, row in zip(graphs, y, strict=True):
        graph.y = torch.tensor(row)[None]
    assert GraphClassifier("trees").fit(graphs).scores_["test"]["macro_roc_auc"] > 0.95


@pytest.mark.parametrize("form", ["tables", "one graph", "list", "batch"])
def test_a_graphs_label_that_is_copied_to_its_nodes_does_not_leak(form):
    noise = np.random.default_rng(0).integers(2, size=200)
    tables, graphs = as_tables(GRAPHS, noise, ids_restart=False), as_pyg(GRAPHS, noise)
    tables["nodes"] = tables["nodes"].merge(tables["graphs"])
    for graph in graphs:
        graph.y = graph.y.repeat(graph.num_nodes)
    data, label = {
        "tables": ([tables], "nodes.label"),
        "one graph": ([tables["edges"].drop(columns="graph"), tables["nodes"]], "label"),
        "list": ([graphs], None),
        "batch": ([Batch.from_data_list(graphs)], None),
    }[form]
    model = NodeClassifier(settings=BRIEF).fit(*data, label=label)
    parts = model.explain(*data)["known_split"].groupby(tables["nodes"]["graph"].to_numpy())
    assert (parts.nunique() == 1).all()
    assert model.scores_["test"]["accuracy"] < 0.7


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"model": "sgformer"}, {"y": LABELS}, "For whole graphs, the model must be one of"),
        ({"label_inputs": True}, {"y": LABELS}, "label_inputs is for the nodes of one graph"),
        ({}, {"y": LABELS[1:]}, "199 labels for 200 graphs"),
        ({}, {"y": LABELS, "time": "when"}, "`time=` does not apply"),
        ({}, {}, "Give the labels"),
    ],
)
def test_what_does_not_apply_is_refused(settings, arguments, message):
    with pytest.raises(InputError, match=message):
        GraphClassifier(settings=settings).fit(GRAPHS, **arguments)
