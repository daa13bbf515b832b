"""Graphs that change: the model learns from the past, and nothing later reaches it."""

import numpy as np
import pandas as pd
import pytest
import torch

from geomoe import InputError, LinkPredictor
from geomoe.data.links.examples import folds
from geomoe.data.links.split import split_links
from geomoe.data.reading import read_dataset

BRIEF = {"max_epochs": 5, "validation_interval": 1}


def waves(rows=1500):
    """Nodes are busy for a while, and then retire. Who links is otherwise random."""
    rng = np.random.default_rng(0)
    busy = np.arange(rows) * 2 // 15
    ends = rng.permutation(300)[busy[:, None] + rng.integers(100, size=(rows, 2))]
    table = pd.DataFrame(ends, columns=["source", "target"]).assign(when=np.arange(rows))
    return table.assign(amount=rng.integers(1, 9, rows)).query("source != target")


def keys(pairs):
    return {frozenset(pair) for pair in np.asarray(pairs).tolist()}


def test_the_future_changes_no_weight():
    edges = waves()
    nodes = pd.DataFrame({"id": range(302), "size": np.arange(302) % 7})
    other, late = edges.copy(), edges.index[-40:]
    other.loc[late, "amount"] *= 1000
    # As many new edges as before, so the cuts stay. They now go to nodes that had none.
    is_new = ~edges[["source", "target"]].apply(frozenset, axis=1).duplicated()
    moved = late[is_new[late]][:2]
    other.loc[moved, "target"] = [300, 301]
    first, second = (
        LinkPredictor(settings=BRIEF).fit(rows, table, time="when", weight="amount")
        for rows, table in [(edges, nodes[:300]), (other, nodes)]
    )
    assert first.history_ == second.history_
    torch.testing.assert_close(first.network_.state_dict(), second.network_.state_dict())
    assert first.scores_["test"] != second.scores_["test"]


def test_every_part_and_fold_lies_after_its_graph():
    edges = waves().sample(frac=1, random_state=0).assign(when=lambda rows: rows["when"] // 10)
    split = split_links(read_dataset(edges, time="when", weight="amount").graph, 0)
    ids, pair = split.train.ids, edges[["source", "target"]].apply(frozenset, axis=1)
    first = edges.groupby(pair)["when"].min()

    def times(pairs):
        return first[list(keys(ids[pairs]))]

    assert times(split.train.edges).max() < times(split.val.positives).min()
    assert times(split.val.positives).max() < times(split.test.positives).min()
    assert len(split.train.edges) / len(first) == pytest.approx(0.85, abs=0.01)
    all_folds = list(folds(split.train, np.random.default_rng(0)))
    assert len(all_folds) == 10
    for graph, hidden in all_folds:
        assert graph.rows.times.max() < times(hidden).min()
        assert graph.weights.sum() <= edges["amount"][edges["when"] < times(hidden).min()].sum()


def test_recency_finds_what_structure_cannot(tmp_path):
    edges = waves()
    model = LinkPredictor(settings={"max_epochs": 60}).fit(edges, time="when", out=tmp_path)
    best_heuristic = max(
        scores["test"]["roc_auc"] for scores in model.scores_["heuristics"].values()
    )
    assert model.scores_["test"]["roc_auc"] > best_heuristic + 0.05
    loaded = LinkPredictor.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.suggest(edges), model.suggest(edges, time="when"))
    with pytest.raises(InputError, match="when"):
        loaded.suggest(edges.drop(columns="when"))


@pytest.mark.parametrize(
    ("columns", "split", "message"),
    [
        ({"when": lambda rows: rows["when"] // 600}, None, "needs four"),
        ({"part": lambda rows: np.where(rows["when"] % 9, "train", "test")}, "part", "come after"),
    ],
)
def test_times_that_leave_no_future(columns, split, message):
    with pytest.raises(InputError, match=message):
        LinkPredictor().fit(waves().assign(**columns), time="when", split=split)
