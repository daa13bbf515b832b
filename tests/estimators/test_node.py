import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score

from geomoe import InputError, NodeClassifier
from geomoe.curvature import ollivier_ricci
from geomoe.datasets import load_dataset
from tests import samples


def quick(**settings):
    return NodeClassifier(settings=samples.QUICK | settings)


@pytest.fixture(scope="module")
def fitted():
    return quick().fit(*samples.tables(), label="kind")


def test_blank_labels_are_filled_in(fitted):
    edges, nodes = samples.tables()
    truth = np.repeat(["farm", "mill", "port"], 30)
    assert (fitted.predict(edges, nodes) == truth)[nodes["kind"].isna()].mean() > 0.8


def test_explain(fitted):
    edges, nodes = samples.tables()
    table = fitted.explain(edges, nodes, probabilities=True, embeddings=True)
    weights = ["weight_euclidean", "weight_hyperbolic", "weight_spherical"]
    assert list(table)[:7] == ["id", "prediction", "confidence", "curvature", *weights]
    assert table["id"].tolist() == nodes["id"].tolist()
    exact = ollivier_ricci(edges, 0).to_frame("node").set_index("id")["curvature"]
    np.testing.assert_allclose(table["curvature"], exact[table["id"]], atol=1e-12)
    np.testing.assert_allclose(table[weights].sum(axis=1), 1, atol=1e-6)
    chances = table.filter(like="probability_")
    assert ("probability_" + table["prediction"] == chances.idxmax(axis=1)).all()
    np.testing.assert_array_equal(table["confidence"], chances.max(axis=1))
    np.testing.assert_array_equal(table.filter(like="embedding_"), fitted.embed(edges, nodes))


def test_neither_id_label_nor_split_is_a_feature():
    edges, nodes = samples.tables()
    nodes["part"] = ["train", "val", "test"] * 30
    model = quick().fit(edges, nodes, label="kind", split="part")
    assert [column.name for column in model.run_.preprocessor.columns] == [
        "size",
        "colour",
        "active",
    ]


def test_files_frames_and_networkx_give_one_result(fitted, tmp_path):
    (edges, nodes), files = samples.tables(), samples.write_tables(tmp_path)
    graph = nx.Graph()
    graph.add_nodes_from(nodes.set_index("id").to_dict("index").items())
    graph.add_edges_from(edges.values)
    for inputs in (files, (graph,)):
        assert quick().fit(*inputs, label="kind").history_ == fitted.history_
        np.testing.assert_array_equal(
            fitted.predict_proba(*inputs), fitted.predict_proba(edges, nodes)
        )


def test_a_grown_graph_in_another_order(fitted):
    edges, nodes = samples.tables()
    before = fitted.explain(edges, nodes).set_index("id")
    newcomers = pd.DataFrame({"id": ["x", "y"], "size": [9.0, None], "colour": ["pink", "red"]})
    nodes = pd.concat([newcomers, nodes.drop(columns="kind")])[::-1].iloc[:, ::-1]
    edges = pd.concat([edges, pd.DataFrame({"source": ["x"], "target": ["y"]})])
    after = fitted.explain(edges, nodes).set_index("id")
    pd.testing.assert_frame_equal(after.loc[before.index], before, atol=1e-5)
    assert after.loc[["x", "y"], "confidence"].notna().all()


def test_a_missing_column_or_table_is_named(fitted):
    edges, nodes = samples.tables()
    with pytest.raises(InputError, match="no column 'size'"):
        fitted.predict(edges, nodes.drop(columns="size"))
    with pytest.raises(InputError, match="needs a node table with the columns 'size'"):
        fitted.predict(edges)


def test_without_features_structure_is_used():
    graph = nx.barabasi_albert_graph(200, 2, seed=0)
    nx.set_node_attributes(graph, {n: "hub" if d > 3 else "small" for n, d in graph.degree}, "role")
    assert quick(max_epochs=100).fit(graph, label="role").scores_["test"]["accuracy"] > 0.9


def test_scores_match_scikit_learn():
    data = load_dataset("demo")
    model = quick().fit(data)
    truth, predicted = data.y[data.test_mask].numpy(), model.predict(data)[data.test_mask]
    scores, commonest = model.scores_, int(data.y[data.train_mask].mode().values)
    assert scores["test"]["accuracy"] == (truth == predicted).mean()
    assert scores["test"]["macro_f1"] == f1_score(truth, predicted, average="macro")
    assert scores["baseline"]["test"]["accuracy"] == (truth == commonest).mean()
    table = model.explain(data)
    by_curvature = np.select([table["curvature"] < -1e-4, table["curvature"] > 1e-4], [1, 2], 0)
    heaviest = table.filter(like="weight_").to_numpy().argmax(1)
    assert scores["routing"]["agreement"] == (by_curvature == heaviest).mean()


@pytest.mark.parametrize("scaling", ["auto", "row", "standard"])
def test_sparse_x_gives_what_dense_x_does(scaling):
    dense = samples.data()
    dense.x = (dense.x - 1).relu()
    sparse = dense.clone().update({"x": dense.x.to_sparse()})
    first, second = (
        quick(feature_scaling=scaling, structural_features=True).fit(d) for d in (dense, sparse)
    )
    np.testing.assert_allclose(first.predict_proba(dense), second.predict_proba(sparse), atol=1e-3)


def test_a_graph_without_edges_trains():
    data = samples.data()
    data.edge_index = torch.empty(2, 0, dtype=torch.long)
    assert quick().fit(data).scores_["routing"]["by_curvature"]["euclidean"] == 1


def test_missing_values_in_x_are_refused():
    data = samples.data()
    data.x[3, 1] = torch.nan
    with pytest.raises(InputError, match="NaN"):
        quick().fit(data)


def test_scikit_learns_habits(fitted):
    fresh = clone(fitted).set_params(seed=3)
    assert fresh.get_params() == fitted.get_params() | {"seed": 3}
    with pytest.raises(NotFittedError):
        fresh.predict(samples.data())
