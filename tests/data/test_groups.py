"""Groups and duplicates stay in one part of the split that we draw."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from geomoe import InputError, NodeClassifier
from geomoe.data.labels import TaskOptions
from geomoe.tasks import load_task
from tests.interrupts import interrupt_after

COUNT = 600
EDGES = nx.to_pandas_edgelist(nx.cycle_graph(COUNT))
COPY_OF = np.random.default_rng(0).permutation(COUNT) // 3
LABELS = np.random.default_rng(1).integers(2, size=COUNT)


def features(kind, rng):
    words = np.array(
        [f"{a}{b}word" for a in "abcdefghijklmnopqrst" for b in "abcdefghijklmnopqrst"]
    )
    cities = rng.zipf(1.5, COUNT) % 300
    return pd.DataFrame(
        {
            "two numbers": lambda: rng.normal(size=(COUNT, 2)),
            "many flags": lambda: rng.integers(2, size=(COUNT, 50)),
            "text": lambda: [" ".join(rng.choice(words, 20)) for _ in range(COUNT)],
            "mixed": lambda: {
                "sex": rng.choice([*"mf"], COUNT),
                "region": rng.choice([*"abcd"], COUNT),
                "age": rng.integers(18, 80, COUNT),
                "income": rng.normal(size=COUNT),
            },
            "answers": lambda: rng.integers(1, 6, (COUNT, 10)),
            "a few flags": lambda: rng.integers(2, size=(COUNT, 10)),
            "categories": lambda: rng.choice([*"abc"], (COUNT, 7)),
            "one-hot": lambda: np.eye(7)[rng.integers(7, size=COUNT)],
            "a date": lambda: np.datetime64("2020-01-01") + rng.integers(900, size=COUNT),
            "places": lambda: rng.normal(size=(300, 2))[cities],
        }[kind]()
    ).add_prefix("f")


def split_of(table, task="node", seed=0, label=LABELS, **options):
    if task == "multilabel":
        label = np.array(["a", "a;b"])[label]
    nodes = table.assign(id=range(COUNT), y=label)
    return load_task(task, EDGES, nodes, TaskOptions("y", **options), seed, id="id")[0].split


def parts_per_group(split, groups):
    return pd.Series(split).groupby(groups).nunique()


@pytest.mark.parametrize("task", ["node", "regression", "multilabel"])
@pytest.mark.parametrize("kind", ["two numbers", "many flags", "text", "mixed", "answers"])
def test_duplicates_stay_together_and_the_parts_keep_their_sizes(kind, task):
    table = features(kind, np.random.default_rng(2)).iloc[COPY_OF]
    split = split_of(table, task, label=LABELS[COPY_OF])
    assert parts_per_group(split, COPY_OF).max() == 1
    np.testing.assert_allclose(np.bincount(split) / COUNT, [0.6, 0.2, 0.2], atol=0.015)


@pytest.mark.parametrize("layout", [torch.Tensor.to_dense, torch.Tensor.to_sparse])
def test_duplicates_in_a_matrix_stay_together(layout):
    x = torch.tensor(np.random.default_rng(0).random((COUNT, 400)) < 0.05).float()[COPY_OF]
    data = Data(layout(x), torch.tensor(EDGES.to_numpy().T), y=torch.tensor(LABELS))
    assert parts_per_group(load_task("node", data)[0].split, COPY_OF).max() == 1


@pytest.mark.parametrize("kind", ["a few flags", "categories", "one-hot", "a date", "places"])
def test_rows_that_are_equal_by_chance_keep_the_seeded_split(kind):
    table = features(kind, np.random.default_rng(2))
    assert table.duplicated().sum() > 30
    np.testing.assert_array_equal(split_of(table), split_of(table, keeps_duplicates_together=False))


def test_a_few_duplicates_move_no_other_node():
    table = features("two numbers", np.random.default_rng(2))
    table.iloc[:10] = table.iloc[10:20]
    split = split_of(table)
    np.testing.assert_array_equal(split[:10], split[10:20])
    np.testing.assert_array_equal(split[20:], split_of(table, keeps_duplicates_together=False)[20:])


@pytest.mark.parametrize("sizes", [[200] * 3, [420, 60, 60, 60], [20] * 30])
def test_a_named_group_stays_together_and_every_part_gets_some(sizes):
    groups = np.repeat(range(len(sizes)), sizes)
    table = pd.DataFrame({"home": [f"h{group}" for group in groups]})
    splits = [split_of(table, seed=seed, group="home") for seed in range(4)]
    for split in splits:
        assert parts_per_group(split, groups).max() == 1
        assert set(split) == {0, 1, 2}
    assert len({split.tobytes() for split in splits}) > 1


def test_groups_that_cannot_be_kept_are_refused():
    table = pd.DataFrame({"home": np.arange(COUNT) // 300, "part": ["train", "test"] * 300})
    with pytest.raises(InputError, match="only 2 groups"):
        split_of(table, group="home")
    with pytest.raises(InputError, match="a group in different parts"):
        split_of(table, group="home", split="part")
    with pytest.raises(InputError, match="for labels of nodes"):
        load_task("link", EDGES, options=TaskOptions(group="home"))


def test_random_labels_of_duplicates_score_as_chance_and_a_group_is_no_feature():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(COUNT, 20))[COPY_OF]).add_prefix("f")
    nodes = table.assign(id=range(COUNT), y=LABELS[COPY_OF], home=np.arange(COUNT) % 500)
    settings = {"hidden_channels": 64, "dropout": 0, "max_epochs": 60}
    model = NodeClassifier("mlp", settings=settings).fit(EDGES, nodes, label="y", group="home")
    assert model.scores_["test"]["accuracy"] < 0.65
    assert list(model.feature_names_in_) == list(table)


def test_a_run_that_began_without_grouping_resumes_on_its_own_split(tmp_path, monkeypatch):
    table = features("two numbers", np.random.default_rng(2)).iloc[COPY_OF]
    nodes, model = table.assign(id=range(COUNT), y=LABELS), NodeClassifier("mlp")
    as_in_format_2 = TaskOptions("y", keeps_duplicates_together=False)
    interrupt_after(2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        model._fit(EDGES, nodes, as_in_format_2, {}, out=tmp_path)
    model.set_params(settings={"max_epochs": 3})
    model.fit(EDGES, nodes, label="y", out=tmp_path, resume=True)
    parts = model.explain(EDGES, nodes)["known_split"].map({"train": 0, "val": 1, "test": 2})
    np.testing.assert_array_equal(parts, split_of(table, keeps_duplicates_together=False))
