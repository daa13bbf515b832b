import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import f1_score, r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score

from geomoe import (
    GraphEmbedder,
    InputError,
    LinkPredictor,
    MultilabelClassifier,
    NodeClassifier,
    NodeRegressor,
    OnGraph,
)
from tests import samples

BRIEF = {"preset": "positional", "max_epochs": 20}


@pytest.fixture(scope="module")
def fitted():
    edges, nodes = samples.tables()
    return NodeClassifier(settings=BRIEF).fit(edges, nodes, label="kind"), edges, nodes


def test_tags():
    kinds = [NodeClassifier(), MultilabelClassifier(), NodeRegressor(), LinkPredictor()]
    kinds += [OnGraph(kinds[0], None), OnGraph(kinds[2], None)]
    assert [*map(is_classifier, kinds)] == [True, True, False, False, True, False]
    assert [*map(is_regressor, kinds)] == [False, False, True, False, False, True]


def test_nested_parameters():
    shared = {"dropout": 0.1}
    model = NodeClassifier(settings=shared).set_params(settings__num_layers=3, seed=2)
    assert shared == {"dropout": 0.1}
    assert clone(model).get_params()["settings__num_layers"] == 3
    assert NodeClassifier().set_params(**model.get_params()).settings == model.settings
    with pytest.raises(ValueError, match="settings__depth"):
        model.set_params(settings__depth=1)


def test_names_of_features(fitted):
    model = fitted[0]
    assert (model.feature_names_in_.tolist(), model.n_features_in_) == (
        ["size", "colour", "active"],
        3,
    )
    colours = [f"colour={name}" for name in ("blue", "green", "red")]
    assert model.get_feature_names_out().tolist() == ["size", "size is blank", *colours, "active"]


def test_score_is_that_of_the_test_nodes_or_of_those_named(fitted):
    model, edges, nodes = fitted
    expected = model.scores_["test"]["accuracy"]
    assert model.score(edges, nodes) == model.score(edges, nodes.drop(columns="kind")) == expected
    selected = nodes[nodes["kind"].notna()][:20]
    turned = nodes["kind"].map({"farm": "mill", "mill": "port", "port": "farm"})
    right = model.predict(edges, nodes)[selected.index] == turned[selected.index]
    assert model.score(edges, nodes, label=turned, only=selected["id"]) == right.mean()
    with pytest.raises(InputError, match="no label to score 'n5'"):
        model.score(edges, nodes, only="n5")


def test_the_scores_of_the_other_tasks():
    data = samples.data()
    numbers = data.x[:, 0].numpy()
    model = NodeRegressor(settings=BRIEF).fit(data, numbers)
    assert model.score(data, numbers) == pytest.approx(model.scores_["test"]["r2"])
    expected = r2_score(numbers, model.predict(data))
    assert model.score(data, numbers, only=range(90)) == pytest.approx(expected)
    data.y = (data.x[:, :3] > 0.5).long()
    model = MultilabelClassifier(settings=BRIEF).fit(data)
    assert model.score(data) == model.scores_["test"]["micro_f1"]
    model = LinkPredictor(settings={"max_epochs": 20}).fit(data)
    assert model.score(data) == pytest.approx(model.scores_["test"]["roc_auc"], abs=0.1)


def test_only_some_ids_in_their_order(fitted):
    model, edges, nodes = fitted
    ids, rows = ["n9", "007", "7", "n9"], [9, 0, 1, 9]
    for method in (model.predict, model.predict_proba, model.embed):
        np.testing.assert_array_equal(method(edges, nodes, only=ids), method(edges, nodes)[rows])
    expected = model.explain(edges, nodes).iloc[rows].reset_index(drop=True)
    pd.testing.assert_frame_equal(model.explain(edges, nodes, only=ids), expected)
    with pytest.raises(InputError, match="lacks: 'n900'"):
        model.predict(edges, nodes, only=["n900"])


@pytest.mark.parametrize(
    "labels",
    [
        lambda nodes: nodes["kind"],
        lambda nodes: nodes["kind"].dropna().sample(frac=1, random_state=0),
        lambda nodes: nodes.set_index("id")["kind"].dropna()[::-1],
        lambda nodes: nodes["kind"].to_numpy(),
        lambda nodes: nodes["kind"].tolist(),
    ],
    ids=["column", "some rows", "by id", "array", "list"],
)
def test_labels_apart_from_the_table_give_the_columns_model(fitted, labels):
    model, edges, nodes = fitted
    other = clone(model).fit(edges, nodes, label=labels(nodes))
    np.testing.assert_array_equal(
        other.predict_proba(edges, nodes), model.predict_proba(edges, nodes)
    )


def test_labels_that_fit_no_nodes_or_fit_in_two_ways():
    edges = pd.DataFrame(samples.villages().edges, columns=["source", "target"])
    nodes, model = (
        pd.DataFrame({"id": np.arange(90)[::-1]}),
        NodeClassifier("gcn", settings={"max_epochs": 1}),
    )
    by_id = pd.Series(np.arange(90) // 30)
    with pytest.raises(InputError, match="could hold ids or rows"):
        model.fit(edges, nodes, label=by_id)
    table = model.fit(edges, nodes, label=by_id.rename_axis("id")).explain(edges, nodes)
    assert (table["known_label"] == table["id"] // 30).all()
    with pytest.raises(InputError, match="89 values for 90 nodes"):
        model.fit(edges, nodes, label=by_id.to_numpy()[1:])
    with pytest.raises(InputError, match="index names 1 node that the graph lacks: '90'"):
        model.fit(edges, nodes, label=by_id.set_axis(range(1, 91)))


@pytest.mark.parametrize("values", [[False, True, True], [3, 10, 7], [0.5, 1.0, 2.0]], ids=str)
@pytest.mark.parametrize("has_blanks", [False, True])
def test_a_run_from_files_answers_in_a_frames_type(tmp_path, values, has_blanks):
    edges, nodes = samples.tables()
    known = nodes["kind"].notna() | (not has_blanks)
    nodes["kind"] = pd.Series(np.repeat(values, 30), dtype=object).where(known)
    nodes.to_csv(path := tmp_path / "nodes.csv", index=False)
    model = NodeClassifier(settings=BRIEF).fit(edges, path, label="kind")
    frame = nodes.assign(kind=pd.read_csv(path)["kind"])
    assert (model.predict(edges, frame) == frame["kind"])[known].mean() > 0.8
    table = model.explain(edges, frame)
    assert (table["known_label"] == frame["kind"])[known].all()
    assert (
        model.why(edges, frame, node="n9")["prediction"][0] == table["prediction"][9] == values[0]
    )
    assert isinstance(model.predict(edges, path)[0], str)


def test_a_series_index_is_ids_unless_a_table_has_those_rows():
    edges = pd.DataFrame(samples.villages().edges, columns=["source", "target"])
    model, by_id = NodeClassifier("gcn", settings={"max_epochs": 1}), pd.Series(np.arange(90) // 30)
    table = model.fit(edges, by_id).explain(edges)
    assert (table["known_label"] == table["id"] // 30).all()
    with pytest.raises(InputError, match="that the graph lacks: '0'"):
        model.fit(edges + 1, by_id)
    nodes = pd.DataFrame({"id": np.arange(1, 91), "kind": by_id})
    table = model.fit(edges + 1, nodes, label=nodes["kind"][1::2]).explain(edges + 1, nodes)
    assert table["known_label"].dropna().to_dict() == nodes["kind"][1::2].to_dict()


def test_labels_passed_apart_are_not_confused_with_the_datas(tmp_path):
    edges, nodes = samples.tables()
    NodeRegressor(settings=BRIEF).fit(edges, nodes, label=np.exp(nodes["size"]), out=tmp_path)
    model = NodeRegressor.load(tmp_path)
    assert "size" not in model.feature_names_in_
    assert model.score(edges, nodes) == pytest.approx(model.scores_["test"]["r2"])
    with pytest.raises(InputError, match="passed apart"):
        model.predict(edges, nodes, known_labels="given")
    model = NodeClassifier(settings=BRIEF).fit(data := samples.data(), 2 - data.y)
    assert model.score(data) == model.scores_["test"]["accuracy"]


@pytest.mark.parametrize(
    "form", [lambda y: y, pd.DataFrame.to_numpy, lambda y: y.to_numpy().tolist()]
)
def test_a_matrix_of_labels_keeps_its_order_and_leaves_the_features(form):
    edges, nodes = samples.tables()
    nodes["z"], nodes["a"] = (np.arange(90) < 30).astype(int), (np.arange(90) >= 60).astype(int)
    model = MultilabelClassifier(settings=BRIEF).fit(edges, nodes, label=form(nodes[["z", "a"]]))
    assert not {"z", "a"} & set(model.feature_names_in_)
    assert (model.predict(edges, nodes) == nodes[["z", "a"]].to_numpy()).mean() > 0.9


def test_a_column_is_left_out_though_some_labels_were_corrected():
    edges, nodes = samples.tables()
    nodes["kind"] = np.arange(90) // 30
    y = nodes["kind"].astype(str)
    model = OnGraph(NodeClassifier(settings=BRIEF), edges, nodes)
    assert model.fit(nodes["id"], y).score(nodes["id"], y) > 0.8
    model.fit(nodes["id"], ["1", *y[1:]])
    assert "kind" not in model.estimator_.feature_names_in_


@pytest.mark.parametrize("as_data", [False, True])
def test_no_label_of_a_fold_reaches_its_fit(as_data):
    """Its predictions are the same, whatever the data says of its nodes."""
    probabilities, y = [], np.arange(90) // 30
    for held_out in (y[::3], y[::-3]):
        (edges, nodes), data, labels = samples.tables(), samples.data(), y.copy()
        labels[::3] = held_out
        nodes = nodes.assign(kind=np.array(["a", "b", "c"])[labels], split="test")
        data.y, data.test_mask = torch.tensor(labels), torch.ones(90, dtype=bool)
        ids = np.arange(90) if as_data else nodes["id"].to_numpy()
        model = OnGraph(NodeClassifier(settings=BRIEF), *([data] if as_data else [edges, nodes]))
        model.fit(np.delete(ids, np.s_[::3]), np.delete(y, np.s_[::3]))
        assert model.estimator_.scores_["test"] is None
        probabilities.append(model.predict_proba(ids[::3]))
    np.testing.assert_array_equal(*probabilities)
    assert (probabilities[0].argmax(1) == y[::3]).mean() > 0.8


def test_random_labels_cross_validate_at_chance():
    edges, nodes = samples.tables()
    nodes["kind"] = np.random.default_rng(0).choice(["B", "a"], 90)
    model = OnGraph(NodeClassifier(settings=BRIEF), edges, nodes)
    scores = cross_val_score(model, nodes[["id"]], nodes["kind"], cv=3, scoring="roc_auc")
    assert 0.25 < scores.mean() < 0.7


def test_a_grid_search_finds_the_setting_that_learns():
    edges, nodes = samples.tables()
    known = nodes.dropna(subset="kind")
    model = OnGraph(NodeClassifier(settings=BRIEF), edges, nodes, {"ignore": ["colour"]})
    grid = {"estimator__settings__learning_rate": [1e-7, 0.02]}
    search = GridSearchCV(model, grid, cv=2, scoring="neg_log_loss", error_score="raise")
    search.fit(known["id"], known["kind"])
    assert search.best_estimator_.estimator_.settings_.learning_rate == 0.02
    assert (search.predict(["n5", "n89"]) == ["farm", "port"]).all()


def test_numbers_and_several_labels_cross_validate():
    data, folds = samples.data(), KFold(2, shuffle=True, random_state=0)
    settings, x = {"preset": "plain", "max_epochs": 60}, data.x.numpy()
    model = OnGraph(NodeRegressor(settings=settings), data)
    assert cross_val_score(model, range(90), x[:, 0], cv=folds).mean() > 0.4
    model, y = OnGraph(MultilabelClassifier(settings=settings), data), (x[:, :3] > 0.7).astype(int)
    assert f1_score(y, cross_val_predict(model, np.arange(90), y, cv=folds), average="micro") > 0.6
    assert model.fit(range(90), y).score(range(90), y) > 0.6


def test_a_notebook_shows_a_summary_with_text_as_text():
    edges, nodes = samples.tables()
    nodes = nodes.rename(columns={"size": "<b>size"})
    model = NodeClassifier(settings=BRIEF)
    assert "Is it any good?" not in model._repr_mimebundle_()["text/html"]
    shown = model.fit(edges, nodes, label="kind")._repr_mimebundle_()["text/html"]
    assert "Is it any good? Yes" in shown
    assert "&lt;b&gt;size" in shown
    assert "<b>" not in shown
    assert "Distortion" in GraphEmbedder(2, space="euclidean").fit(edges)._repr_html_()
