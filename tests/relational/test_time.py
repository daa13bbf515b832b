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
    model = NodeClassifier("trees").fit(shop(), label="returned", ignore="date")
    assert "sees rows from their future" in caplog.text
    page = write_report(model, tmp_path / "a.html").read_text("utf-8")
    assert "may come from their future" in page


@pytest.mark.parametrize(
    ("name", "values", "is_date"),
    [
        ("created_at", 1.7e9 + 1e4 * np.arange(300), True),
        ("year", 2000 + np.arange(300) // 20, True),
        ("cooking_time", np.arange(300), False),
        ("birth_date", np.datetime64("1980-01-01") + np.arange(300), False),
    ],
)
def test_a_column_that_may_date_the_rows_is_noticed(name, values, is_date):
    tables = shop(300)
    tables["orders"] = tables["orders"].drop(columns="date").assign(**{name: values})
    _, prepared = load_task("node", tables, None, TaskOptions("returned"))
    assert prepared.preprocessor.unused_date_column == (name if is_date else None)


def churn_tables():
    """Return the shop with a table that says whether a customer orders in the next 60 days."""
    tables = shop()
    orders = tables["orders"].rename(columns={"date": "order_date"}).drop(columns="returned")
    dates = pd.DataFrame({"date": pd.date_range("2023-03-01", "2024-10-01", freq="60D")})
    task = tables["customers"][["id"]].set_axis(["customer_id"], axis=1).merge(dates, how="cross")
    both = task.reset_index().merge(orders)
    is_soon = (both["order_date"] - both["date"]).dt.days.between(0, 60)
    task["active"] = task.index.isin(both["index"][is_soon])
    return tables | {"orders": orders, "task": task}


def test_tables_may_name_their_times_differently_and_a_forgotten_one_is_noticed(caplog):
    tables, model = churn_tables(), NodeClassifier("trees", settings=BRIEF)
    model.fit(tables, label="active", time="date")
    assert model.run_.preprocessor.unused_date_column == "orders.order_date"
    assert "even those from the future" in caplog.text
    model.fit(tables, label="active", time=["date", "orders.order_date"])
    assert model.run_.preprocessor.unused_date_column is None
    orders, is_early = tables["orders"], tables["task"]["date"] <= CUT
    np.testing.assert_array_equal(
        model.predict_proba(tables | {"orders": orders[orders["order_date"] < CUT]})[is_early],
        model.predict_proba(tables)[is_early],
    )
    with pytest.raises(InputError, match="no column 'order_date', which dates its rows"):
        model.predict(tables | {"orders": orders.drop(columns="order_date")})
    with_more = tables | {"customers": tables["customers"].assign(date=CUT)}
    np.testing.assert_array_equal(model.predict_proba(with_more), model.predict_proba(tables))
    numbered = {"orders": orders.assign(order_date=1), "task": tables["task"].assign(date=2)}
    with pytest.raises(InputError, match="numbers, and in training they were dates"):
        model.predict(tables | numbered)


def test_undated_items_take_the_time_of_their_order_and_see_it(caplog):
    tables = shop(600)
    orders = tables["orders"].drop(columns="returned")
    items = pd.DataFrame(
        {"order_id": orders["id"].repeat(2), "big": orders["quantity"].repeat(2) > 1}
    )
    tables |= {"orders": orders, "items": items}
    model = NodeClassifier("trees").fit(tables, label="big", time="date", horizon=0)
    assert model.scores_["test"]["accuracy"] == 1
    blind = NodeClassifier("trees").fit(
        tables, label="big", time="date", horizon=0, ignore="quantity"
    )
    assert blind.scores_["test"]["roc_auc"] < 0.65  # An item does not see its sibling's label.
    tables["items"] = items.assign(date=orders["date"].repeat(2))
    load_task("node", tables, None, TaskOptions("big"), time="date")
    assert "In 1,200 rows of items, 'order_id' refers to a row that is not" in caplog.text


def test_a_blank_key_or_time_in_another_table_hides_no_more_than_it_must(caplog):
    tables = shop(600)
    tables["campaigns"] = pd.DataFrame({"id": ["k1", "k2"], "date": ["2020-01-01", None]})
    tables["customers"]["campaign_id"] = ["k1", None] * 20
    regions = tables["customers"].set_index("id")["region"][tables["orders"]["customer_id"]]
    tables["orders"]["returned"] = regions.isin(["north", "east"]).to_numpy()
    model = NodeClassifier("trees").fit(tables, label="returned", time="date")
    assert model.scores_["test"]["accuracy"] == 1
    assert "No prediction sees the 1 row of campaigns" in caplog.text


def test_a_split_whose_validation_follows_the_test_is_refused():
    tables = shop(300)
    tables["orders"]["split"] = np.repeat(["train", "val", "test", "val"], [200, 20, 40, 40])
    with pytest.raises(InputError, match="before the last validation row"):
        NodeClassifier().fit(tables, **DATED)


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
        ({}, {"time": "when"}, "No table has a column 'when'"),
        ({"label_inputs": True, "preset": "positional"}, {}, None),
        ({"model": "sgformer"}, {}, "the model must be one of"),
    ],
)
def test_what_would_leak_or_is_unclear_is_refused(settings, arguments, message):
    with pytest.raises(InputError, match=message or "would show a row its future"):
        NodeClassifier(settings=settings).fit(shop(300), **DATED | arguments)
