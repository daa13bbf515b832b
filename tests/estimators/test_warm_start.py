"""A warm start keeps the earlier run's weights, and never tests on what that run learned from."""

import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, mean_absolute_error

from geomoe import (
    EdgeRegressor,
    GraphClassifier,
    InputError,
    LinkPredictor,
    MultilabelClassifier,
    NodeClassifier,
    NodeRegressor,
)
from geomoe._util.arrays import unpack_json
from geomoe.io.split_words import TEST, TRAIN, VAL
from tests import samples
from tests.graphs.samples import as_tables, marked_trees
from tests.interrupts import interrupt_after
from tests.relational.shop import shop

FIXTURES = Path(__file__).parents[1] / "fixtures"
BRIEF = {"max_epochs": 6, "hidden_channels": 8}
# Training then changes nothing, so that the result shows which weights it began with.
FROZEN = {"learning_rate": 1e-9, "max_epochs": 1}
EDGES, NODES = samples.tables()


def among(nodes):
    return EDGES[EDGES.isin(set(nodes["id"])).all(axis=1)], nodes


OLDER = among(NODES[NODES.index % 5 > 0])
NEWER = EDGES, NODES.sample(frac=1, random_state=0)


def parts(model, names=None):
    """Return the sets of the training, the validation and the test samples."""
    state = model.pipeline_.training_graph
    ids = np.array(unpack_json(state.ids) if names is None else names, object)
    if state.split is None:
        edges = state.edges, state.val_edges, state.test_edges
        return [set(map(frozenset, ids[pairs])) for pairs in edges]
    return [set(ids[state.split[: len(ids)] == part]) for part in (TRAIN, VAL, TEST)]


def assert_inherited(old, new):
    assert all(before <= after for before, after in zip(old, new, strict=True))
    assert new[TRAIN] > old[TRAIN]
    assert new[TEST] > old[TEST]


def assert_no_leak(old, new):
    assert new[TEST]
    assert not new[TEST] & (old[TRAIN] | old[VAL])
    assert not new[VAL] & old[TRAIN]


def assert_scored_on_the_same_rows(earlier, model, data, truth):
    rows = sorted(parts(model)[TEST])
    for estimator, scores in [(earlier, model.scores_["warm_start"]), (model, model.scores_)]:
        expected = accuracy_score(truth[rows], estimator.predict(*data, only=rows))
        assert scores["test"]["accuracy"] == pytest.approx(expected)


@pytest.fixture(scope="module")
def earlier():
    return NodeClassifier(settings=BRIEF).fit(*OLDER, label="kind")


def test_the_split_is_inherited_and_both_models_are_scored_on_its_test(earlier, tmp_path):
    before = earlier.predict_proba(*OLDER)
    model = NodeClassifier(seed=5).fit(*NEWER, warm_start=earlier)
    assert_inherited(parts(earlier), parts(model))
    assert_scored_on_the_same_rows(earlier, model, NEWER, NODES.set_index("id")["kind"])
    added = parts(model)[TRAIN] - parts(earlier)[TRAIN]
    assert model.scores_["warm_start"]["new_training_samples"] == len(added)
    np.testing.assert_array_equal(earlier.predict_proba(*OLDER), before)

    earlier.save(tmp_path)
    NodeClassifier(seed=5).fit(*NEWER, warm_start=tmp_path, out=tmp_path, overwrite=True)
    assert NodeClassifier.load(tmp_path).scores_ == model.scores_


@pytest.mark.parametrize(
    "settings",
    [{"preset": "blocks"}, {"preset": "positional"}, {"preset": "spread"}, {"model": "gcn"}],
    ids=str,
)
def test_the_weights_follow_their_columns_and_categories(settings):
    earlier = NodeClassifier(settings=samples.QUICK | settings).fit(EDGES, NODES, label="kind")
    nodes = NODES.assign(extra=np.arange(90) % 7)[["extra", *NODES.columns[::-1]]]
    nodes.loc[:5, "colour"] = "amber"
    model = NodeClassifier(settings=FROZEN).fit(EDGES, nodes, warm_start=earlier)
    assert model.n_features_in_ == earlier.n_features_in_ + 1
    assert any("amber" in name for name in model.get_feature_names_out())
    old, new = (estimator.embed(EDGES, nodes).ravel() for estimator in (earlier, model))
    assert np.corrcoef(old, new)[0, 1] > 0.98


def test_a_new_class_is_learned_and_counts_against_the_earlier_model():
    older = among(NODES[NODES["kind"] != "farm"])
    earlier = NodeClassifier(settings={"max_epochs": 20, "hidden_channels": 16})
    model = NodeClassifier().fit(*NEWER, warm_start=earlier.fit(*older, label="kind"))
    assert list(model.classes_) == ["farm", "mill", "port"]
    assert_scored_on_the_same_rows(earlier, model, NEWER, NODES.set_index("id")["kind"])
    assert model.scores_["warm_start"]["test"]["accuracy"] <= 2 / 3
    assert model.scores_["per_class"]["farm"]["recall"] >= 0.8


def test_a_new_label_among_several():
    goods = NODES["kind"].map({"farm": '["a"]', "mill": '["b", "c"]', "port": '["c"]'})
    nodes = NODES.assign(kind=goods)
    earlier = MultilabelClassifier(settings=BRIEF).fit(*among(nodes[30:]), label="kind")
    model = MultilabelClassifier().fit(EDGES, nodes, warm_start=earlier)
    assert list(model.classes_) == ["a", "b", "c"]
    assert_inherited(parts(earlier), parts(model))


def test_a_split_that_holds_out_learned_rows_loses_them(earlier, caplog):
    nodes = NODES.assign(part=np.resize(["train", "val", "test", "test"], 90))
    model = NodeClassifier().fit(EDGES, nodes, split="part", warm_start=earlier)
    assert_no_leak(parts(earlier), parts(model))
    assert "but that the earlier run learned from" in caplog.text


def test_rows_that_return_after_a_gap_are_not_tested(tmp_path):
    first = NodeClassifier("gcn", settings=BRIEF).fit(EDGES, NODES, label="kind")
    NodeClassifier().fit(*among(NODES[::2]), warm_start=first, out=tmp_path)
    third = NodeClassifier(seed=1).fit(EDGES, NODES, warm_start=tmp_path)
    assert not parts(third)[TEST] & (parts(first)[TRAIN] | parts(first)[VAL])
    assert third.settings_.max_epochs > 1


def test_a_new_row_joins_the_part_of_its_group():
    nodes = NODES.assign(home=np.arange(90) // 3)
    earlier = NodeClassifier("gcn", settings=BRIEF)
    earlier.fit(*among(nodes[nodes.index % 3 > 0]), label="kind", group="home")
    model = NodeClassifier().fit(EDGES, nodes, warm_start=earlier)
    old, new = (
        [set(nodes.set_index("id")["home"][list(ids)]) for ids in parts(estimator)]
        for estimator in (earlier, model)
    )
    assert old == new


@pytest.mark.parametrize("has_time", [False, True])
def test_links(has_time):
    edges = EDGES.sample(frac=1, random_state=0).assign(day=np.arange(len(EDGES)))
    edges, options = (edges, {"time": "day"}) if has_time else (edges.iloc[:, :2], {})
    earlier = LinkPredictor(settings=BRIEF).fit(edges[:-40], **options)
    model = LinkPredictor(seed=1).fit(edges[::-1], warm_start=earlier)
    assert_no_leak(parts(earlier), parts(model))
    if has_time:
        day = {frozenset(row[:2]): row[2] for row in edges.itertuples(index=False)}
        assert max(map(day.get, parts(model)[VAL])) < min(map(day.get, parts(model)[TEST]))
    else:
        assert_inherited(parts(earlier), parts(model))
    assert model.scores_["warm_start"]["test"].keys() == model.scores_["test"].keys()


def test_an_unchanged_link_model_has_the_earlier_scores():
    earlier = LinkPredictor(settings=BRIEF).fit(EDGES)
    scores = LinkPredictor(settings=FROZEN).fit(EDGES, warm_start=earlier).scores_
    assert scores["test"] == pytest.approx(scores["warm_start"]["test"], abs=0.02)


def test_labels_on_edges_are_recognised_in_any_order():
    edges = EDGES.assign(load=np.random.default_rng(0).normal(size=len(EDGES)))
    older, newer = edges[:-60], edges.sample(frac=1, random_state=0)
    earlier = EdgeRegressor(settings=BRIEF).fit(older, NODES, label="load")
    model = EdgeRegressor(seed=1).fit(newer, NODES, warm_start=earlier)
    assert_inherited(parts(earlier, older.index), parts(model, newer.index))
    is_test = newer.index.isin(parts(model, newer.index)[TEST])
    error = mean_absolute_error(newer["load"][is_test], earlier.predict(newer, NODES)[is_test])
    assert model.scores_["warm_start"]["test"]["mae"] == pytest.approx(error, rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"time": "date", "horizon": "14d"}], ids=["", "dated"])
def test_linked_tables(options):
    newer = shop(450)
    older = newer | {"orders": newer["orders"][:380]}
    older["products"] = newer["products"].replace({"category": {"books": "coats"}})
    earlier = NodeClassifier(settings=BRIEF).fit(older, label="orders.returned", **options)
    model = NodeClassifier(seed=1).fit(newer, warm_start=earlier)
    old, new = parts(earlier, older["orders"].index), parts(model, newer["orders"].index)
    assert_no_leak(old, new)
    if options:  # The rows are in the order of their dates.
        assert max(old[TRAIN]) < max(new[TRAIN]) < min(new[VAL]) < min(new[TEST])
    else:
        assert_inherited(old, new)
    rows = sorted(new[TEST])
    expected = accuracy_score(newer["orders"]["returned"][rows], earlier.predict(newer)[rows])
    assert model.scores_["warm_start"]["test"]["accuracy"] == pytest.approx(expected)


def test_whole_graphs_are_recognised_by_their_content():
    graphs, labels = marked_trees(70)
    earlier = GraphClassifier(settings=BRIEF).fit(
        as_tables(graphs[:50], labels[:50]), label="label"
    )
    for graph in graphs[50:]:
        graph.add_edge(0, len(graph))
        graph.nodes[len(graph) - 1]["kind"] = "a"
    model = GraphClassifier().fit(as_tables(graphs[::-1], labels[::-1]), warm_start=earlier)
    names = [nx.weisfeiler_lehman_graph_hash(graph, node_attr="kind") for graph in graphs]
    assert_inherited(parts(earlier, names[:50]), parts(model, names[::-1]))


@pytest.mark.parametrize(
    ("run", "estimator", "files"),
    [
        ("format-1/run", NodeClassifier, ["format-1/edges.csv", "format-1/nodes.csv"]),
        ("format-2/regression", NodeRegressor, ["format-2/edges.csv", "format-2/nodes.csv"]),
        ("format-3/coded-labels", NodeClassifier, ["format-2/edges.csv", "format-3/nodes.csv"]),
        ("format-4/link", LinkPredictor, ["format-2/edges.csv"]),
        ("format-5/ensemble", NodeClassifier, ["format-2/edges.csv", "format-3/nodes.csv"]),
        ("format-5/graphs", GraphClassifier, ["format-5/trees"]),
    ],
)
def test_older_runs_are_continued_and_evaluated(run, estimator, files, caplog):
    data, earlier = [FIXTURES / file for file in files], estimator.load(FIXTURES / run)
    model = estimator(settings={"max_epochs": 2}).fit(*data, warm_start=FIXTURES / run)
    evaluated = earlier.evaluate(*data)
    assert evaluated["drift"] == {"columns": [], "is_complete": False}
    if estimator is LinkPredictor:
        assert "did not save its validation edges" in caplog.text
        assert len(model.pipeline_.training_graph.edges) >= len(
            earlier.pipeline_.training_graph.edges
        )
    else:
        assert parts(model) == parts(earlier)
        for scores in (model.scores_["warm_start"], evaluated):
            saved = earlier.scores_["test"]
            assert {name: scores["test"][name] for name in saved} == pytest.approx(saved, rel=1e-3)


def test_a_stopped_warm_start_resumes_to_the_unbroken_result(earlier, tmp_path, monkeypatch):
    def fit(**arguments):
        return NodeClassifier(settings={"max_epochs": 5}, threads=1).fit(*NEWER, **arguments)

    unbroken = fit(warm_start=earlier)
    interrupt_after(3, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        fit(warm_start=earlier, out=tmp_path / "run")
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    with pytest.raises(InputError, match="warm_start="):
        fit(label="kind", out=tmp_path / "run", resume=True)
    with pytest.raises(InputError, match="has not finished"):
        fit(warm_start=tmp_path / "copy")
    resumed = fit(warm_start=earlier, out=tmp_path / "run", resume=True)
    assert resumed.scores_ == unbroken.scores_
    assert resumed.histories_ == unbroken.histories_


def test_rows_with_other_ids_get_a_warning(earlier, caplog):
    NodeClassifier().fit("x" + EDGES, NODES.assign(id="x" + NODES["id"]), warm_start=earlier)
    assert "are not recognised in this data" in caplog.text


@pytest.mark.parametrize(
    ("estimator", "arguments", "message"),
    [
        (NodeClassifier(), {"label": "colour"}, "predicts 'kind', not 'colour'"),
        (NodeClassifier("gcn"), {}, "cannot change"),
        (NodeClassifier(recipe="paper"), {}, "cannot change"),
        (NodeClassifier(settings={"hidden_channels": 12}), {}, "another hidden_channels"),
        (NodeClassifier(), {"nodes": NODES.drop(columns="size")}, "cannot take this data.*size"),
        (NodeClassifier(), {"warm_start": NodeClassifier()}, "a fitted estimator"),
        (NodeRegressor(), {}, "is a node run"),
    ],
)
def test_what_cannot_be_continued_is_refused(earlier, estimator, arguments, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(EDGES, **{"nodes": NODES, "warm_start": earlier} | arguments)


@pytest.mark.parametrize("newer_rows", [slice(None, None, -1), slice(100, None)])
def test_rows_without_ids_are_recognised_in_any_order(newer_rows):
    rng, customers = np.random.default_rng(0), pd.DataFrame({"id": range(30), "age": range(30)})
    orders = pd.DataFrame(
        {"customer_id": rng.integers(30, size=400), "amount": rng.normal(size=400)}
    )
    orders["late"] = rng.choice(["yes", "no"], 400)

    def parts(model, rows):
        table = model.explain({"customers": customers, "orders": rows})
        return pd.Series(table["known_split"].to_numpy(), rows.index)

    old, new = orders[:300], orders[newer_rows]
    first = NodeClassifier(settings={"max_epochs": 2})
    first.fit({"customers": customers, "orders": old}, label="orders.late")
    second = NodeClassifier().fit({"customers": customers, "orders": new}, warm_start=first)
    shared = old.index.intersection(new.index)
    assert parts(second, new)[shared].equals(parts(first, old)[shared])
