"""With a time, no prediction depends on the future."""

import numpy as np
import pandas as pd
import pytest

from geomoe import EdgeClassifier, InputError, NodeClassifier
from geomoe.data.labels import TaskOptions
from geomoe.io.split_words import TEST, TRAIN, VAL
from geomoe.report import write_report
from geomoe.tasks import load_task
from tests.interrupts import interrupt_after
from tests.relational.shop import shop

DATED = {"label": "orders.returned", "time": "date", "horizon": "14d"}
BRIEF = {"max_epochs": 8}
CUT = pd.Timestamp("2024-03-01")


def scrambled_after(orders, is_late):
    """Give the late orders other keys, labels and absurd quantities."""
    rng, orders = np.random.default_rng(1), orders.copy()
    for column in ("customer_id", "product_id", "returned"):
        orders.loc[is_late, column] = rng.choice(orders[column].dropna(), is_late.sum())
    orders.loc[is_late, "quantity"] = 10**12
    return orders


@pytest.mark.parametrize("model", ["geomoe", "gcn", "gat", "mlp", "trees"])
def test_deleting_or_scrambling_the_future_changes_no_earlier_prediction(model):
    tables = shop()
    fitted = NodeClassifier(model, settings=BRIEF).fit(tables, **DATED)
    orders, is_late = tables["orders"], tables["orders"]["date"] > CUT

    def early_outputs(orders):
        table = fitted.explain(tables | {"orders": orders}, probabilities=True, embeddings=True)
        return table[: (~is_late).sum()].select_dtypes("floating")

    usual = early_outputs(orders)
    assert usual["curvature"].std() > 0
    for changed in (orders[~is_late], scrambled_after(orders, is_late)):
        pd.testing.assert_frame_equal(early_outputs(changed), usual, atol=1e-5)


@pytest.mark.parametrize(("horizon", "days"), [("14d", 14), (0, 1), (None, 10_000)])
def test_a_label_is_an_input_only_once_it_is_known(horizon, days):
    tables = shop()
    model = NodeClassifier(settings=BRIEF).fit(tables, **DATED | {"horizon": horizon})
    orders = tables["orders"]
    flipped = orders["returned"].mask(
        orders["date"] >= CUT, orders["returned"].map({"yes": "no", "no": "yes"})
    )
    before, after = (
        model.predict_proba(tables | {"orders": o})
        for o in (orders, orders.assign(returned=flipped))
    )
    is_changed = (before != after).any(1)
    assert not is_changed[(orders["date"] - CUT).dt.days < days].any()
    assert is_changed.any() == (horizon is not None)


def test_nothing_is_fitted_to_the_test_period():
    tables = shop()
    first = NodeClassifier(settings=BRIEF).fit(tables, **DATED)
    is_test = (first.explain(tables)["known_split"] == "test").to_numpy()
    changed = tables | {"orders": scrambled_after(tables["orders"], is_test)}
    second = NodeClassifier(settings=BRIEF).fit(changed, **DATED)
    assert first.run_.preprocessor == second.run_.preprocessor
    np.testing.assert_allclose(*(m.predict_proba(tables) for m in (first, second)), atol=1e-4)


def test_the_split_is_by_time_and_leaves_out_labels_that_are_not_yet_known():
    tables = shop()
    task, _ = load_task("node", tables, None, TaskOptions("returned"), time="date", horizon="14d")
    train, val, test = (tables["orders"]["date"][task.split == part] for part in (TRAIN, VAL, TEST))
    assert pd.Timedelta(days=14) <= val.min() - train.max() < pd.Timedelta(days=17)
    assert val.max() < test.min()
    assert len(test) == pytest.approx(0.2 * 1500, rel=0.1)


def test_known_labels_help_and_the_run_resumes_and_reloads(tmp_path, monkeypatch):
    tables = shop()
    model = NodeClassifier().fit(tables, **DATED)
    blind = NodeClassifier("trees").fit(tables, **DATED | {"horizon": None})
    assert model.scores_["test"]["roc_auc"] > max(0.78, blind.scores_["test"]["roc_auc"] + 0.1)
    interrupt_after(2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        NodeClassifier().fit(tables, **DATED, out=tmp_path)
    with pytest.raises(InputError, match="another direction, time or horizon"):
        NodeClassifier().fit(tables, **DATED | {"horizon": "15d"}, out=tmp_path, resume=True)
    assert NodeClassifier().fit(tables, **DATED, out=tmp_path, resume=True).scores_ == model.scores_
    loaded = NodeClassifier.load(tmp_path)
    assert loaded.score(tables) == model.scores_["test"]["accuracy"]
    assert "Yes: it beats" in write_report(tmp_path).read_text("utf-8")
    assert loaded.fit(tables, label="orders.returned").scores_ == model.scores_


def test_a_score_on_dated_rows_is_not_endorsed_without_their_time(tmp_path, caplog):
    model = NodeClassifier(settings={"max_epochs": 30}).fit(shop(), label="returned")
    assert "sees rows from their future" in caplog.text
    assert "may come from their future" in write_report(model, tmp_path / "a.html").read_text(
        "utf-8"
    )


@pytest.mark.parametrize("directed", [True, False])
def test_dated_edges_see_only_earlier_edges(directed):
    rng = np.random.default_rng(0)
    edges = pd.DataFrame(rng.integers(40, size=(800, 2)), columns=["source", "target"])
    edges["t"], edges["y"] = np.arange(800) // 2, rng.normal(size=40)[edges["target"]] > 0
    model = EdgeClassifier(settings=BRIEF).fit(
        edges, label="y", time="t", horizon=0, directed=directed
    )
    usual = model.predict_proba(edges)
    assert model.scores_["test"]["roc_auc"] > (0.95 if directed else 0.7)
    np.testing.assert_allclose(model.predict_proba(edges[:501]), usual[:501], atol=1e-5)
    if not directed:
        swapped = edges.rename(columns={"source": "target", "target": "source"})
        np.testing.assert_allclose(model.predict_proba(swapped), usual, atol=1e-5)


def test_a_dated_node_sees_its_undated_edges_to_earlier_nodes_only():
    rng = np.random.default_rng(0)
    cites = pd.DataFrame(
        np.sort(rng.integers(300, size=(1200, 2)))[:, ::-1], columns=["source", "target"]
    )
    papers = pd.DataFrame(
        {"id": range(300), "year": np.arange(300) // 10, "x": rng.normal(size=300)}
    )
    papers["y"] = (
        papers["x"][cites["target"]].groupby(cites["source"].to_numpy()).mean().reindex(range(300))
        > 0
    )
    model = NodeClassifier(settings={"max_epochs": 30}).fit(
        cites, papers, label="y", time="year", directed=True
    )
    assert model.scores_["test"]["roc_auc"] > 0.85
    early = model.predict_proba(cites[cites["source"] < 150], papers[:150])
    np.testing.assert_allclose(early, model.predict_proba(cites, papers)[:150], atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"time": None}, "`horizon=` needs `time=`"),
        ({}, {"horizon": 14}, "a duration such as 30d"),
        ({}, {"horizon": "9y"}, "No training label is known"),
        ({}, {"time": "price"}, "orders has no column 'price'"),
        ({"label_inputs": True, "preset": "positional"}, {}, None),
        ({"model": "sgformer"}, {}, "the model must be one of"),
    ],
)
def test_what_would_leak_or_is_unclear_is_refused(settings, arguments, message):
    with pytest.raises(InputError, match=message or "would show a row its future"):
        NodeClassifier(settings=settings).fit(shop(300), **DATED | arguments)
