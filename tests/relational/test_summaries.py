"""The summaries of linked rows, against loops over the rows."""

import numpy as np
import pandas as pd
import pytest

from geomoe.data.labels import TaskOptions
from geomoe.data.relational.aggregation import GroupHistory, Statistic
from geomoe.tasks import load_task
from tests.relational.shop import shop

REDUCTIONS = {
    "mean": np.mean,
    "total": np.sum,
    "lowest": np.min,
    "highest": np.max,
    "deviation": np.std,
}


def summaries(data, nodes=None, label="y", **reading):
    """Return the labelled rows' columns, with the summaries, as a frame."""
    _, prepared = load_task("node", data, nodes, TaskOptions(label), **reading)
    table, count = prepared.dataset.nodes.table, prepared.dataset.num_samples
    return pd.DataFrame({name: table.column(i)[:count] for i, name in enumerate(table.names)})


def assert_column(frame, name, expected):
    np.testing.assert_allclose(frame[name].astype(float), np.array(expected, float), 1e-5, 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_each_statistic_is_that_of_the_events_before_the_query(seed):
    rng = np.random.default_rng(seed)
    groups, times = rng.integers(-1, 4, 60), rng.integers(10, size=60).astype(float)
    values = np.where(rng.random((60, 2)) < 0.2, np.nan, 1e9 + rng.normal(size=(60, 2)))
    query_groups, query_times = rng.integers(-1, 5, 30), rng.integers(11, size=30) - 0.5
    history = GroupHistory(groups, times, np.arange(60), query_groups, query_times)
    statistics = [*map(Statistic, REDUCTIONS), Statistic("mean", 1), Statistic("mean", 3)]
    for (kind, last), found in zip(statistics, history.reduce(values, statistics), strict=True):
        for query, (group, time) in enumerate(zip(query_groups, query_times, strict=True)):
            is_seen = (groups == group) & (group >= 0) & (times <= time)
            assert history.count()[query] == is_seen.sum()
            if last and is_seen.any():  # Events at the same time stay together.
                is_seen &= times >= np.sort(times[is_seen])[-last:][0]
                assert history.age(last)[query] == time - times[is_seen].min()
            for column, cells in enumerate(values[is_seen].T):
                cells = cells[~np.isnan(cells)]
                expected = REDUCTIONS[kind](cells) if len(cells) or kind == "total" else np.nan
                np.testing.assert_allclose(found[query, column], expected, atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def ratings():
    rng = np.random.default_rng(0)
    edges = pd.DataFrame(rng.integers(30, size=(200, 2)), columns=["source", "target"])
    edges["rating"], edges["kind"] = rng.integers(-10, 11, 200), rng.choice(list("abc"), 200)
    return edges, pd.DataFrame({"id": range(32), "y": np.arange(32) % 2, "age": rng.random(32)})


def test_directed_edges_are_summarised_by_what_a_node_gave_and_received(ratings):
    edges, nodes = ratings
    found = summaries(edges, nodes, directed=True)
    for end, word in [("source", "given"), ("target", "received")]:
        by_node = edges.groupby(end)
        assert_column(found, f"mean rating {word}", by_node["rating"].mean().reindex(range(32)))
        assert_column(found, f"lowest rating {word}", by_node["rating"].min().reindex(range(32)))
        shares = (edges["kind"] == "b").groupby(edges[end]).mean()
        assert_column(found, f"mean kind=b {word}", shares.reindex(range(32)))
    counts = np.bincount(edges["target"], minlength=32)  # Repeated edges count separately.
    assert_column(found, "number of incoming edges", counts)
    ages = nodes["age"][edges["source"]].groupby(edges["target"].to_numpy()).mean()
    assert_column(found, "mean age of predecessors", ages.reindex(range(32)))


def test_undirected_edges_are_summarised_at_both_ends(ratings):
    edges, nodes = ratings
    both = pd.concat([edges, edges.rename(columns={"source": "target", "target": "source"})])
    expected = both.groupby("source")["rating"].max().reindex(range(32))
    assert_column(summaries(edges, nodes, directed=False), "highest rating of edges", expected)


def test_columns_with_another_role_are_no_features(ratings):
    edges, nodes = ratings
    edges = edges.assign(
        w=1 + edges["rating"].abs(), edge_id=range(200), split=["train", "test"] * 100
    )
    names = " ".join(summaries(edges, nodes, weight="w", ignore="rating"))
    assert "kind=a" in names
    assert not any(word in names for word in ("rating", " w ", "edge_id", "split"))


@pytest.mark.parametrize("horizon", [0, 14])
def test_a_dated_row_sees_earlier_rows_and_the_labels_that_are_known(horizon):
    tables = shop(300)
    orders = tables["orders"]
    found = summaries(tables, label="returned", time="date", horizon=f"{horizon}d")
    counts, quantities, shares = [], [], []
    for order in orders.itertuples():
        earlier = orders[
            (orders["customer_id"] == order.customer_id) & (orders["date"] < order.date)
        ]
        known = earlier[earlier["date"] + pd.Timedelta(days=horizon) <= order.date]["returned"]
        counts.append(len(earlier))
        quantities.append(earlier["quantity"].mean())
        shares.append((known.dropna() == "yes").mean())
    assert_column(found, "number of orders of the customer", counts)
    assert_column(found, "mean quantity of orders of the customer", quantities)
    [name] = found.filter(regex=r"^mean returned=\w+ of orders of the customer$")
    assert_column(found, name, shares if "=yes" in name else 1 - np.array(shares))


def test_without_a_horizon_no_label_is_summarised():
    for time in ("date", None):
        names = summaries(shop(300), label="returned", time=time).columns
        assert [name for name in names if "returned" in name] == ["returned"]


def test_undated_items_are_seen_by_their_own_order_and_by_later_ones_only():
    tables, rng = shop(300), np.random.default_rng(0)
    orders = tables["orders"] = tables["orders"].drop(columns="product_id")
    items = tables["items"] = pd.DataFrame(
        {
            "order_id": rng.choice(orders["id"], 700),
            "product_id": rng.choice(tables["products"]["id"], 700),
        }
    )
    found = summaries(tables, label="returned", time="date")
    dates = items["order_id"].map(orders.set_index("id")["date"])
    earlier = [
        ((items["product_id"] == p) & (dates < d)).sum()
        for p, d in zip(items["product_id"], dates, strict=True)
    ]
    expected = pd.Series(earlier).groupby(items["order_id"]).mean().reindex(orders["id"])
    assert_column(
        found, "number of items", items["order_id"].value_counts().reindex(orders["id"]).fillna(0)
    )
    assert_column(found, "mean number of items of the product of items", expected)
