"""Drift is found where a distribution has moved, by the right distance, and nowhere else."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp, norm

from geomoe import NodeClassifier

SIZE = 2000


def graph(seed, size=SIZE):
    rng, ids = np.random.default_rng(seed), [f"{seed}-{row}" for row in range(size)]
    nodes = {
        "id": ids,
        "normal": rng.normal(size=size),
        "skewed": rng.lognormal(0, 2, size),
        "count": rng.poisson(0.5, size),
        "gappy": np.where(rng.random(size) < 0.2, np.nan, rng.random(size)),
        "colour": rng.choice(["red", "green", "blue"], size, p=[0.6, 0.3, 0.1]),
        "town": [f"t{number}" for number in rng.zipf(1.5, size)],
        "label": rng.choice(["yes", "no"], size),
    }
    return pd.DataFrame({"source": ids[1:], "target": ids[:-1]}), pd.DataFrame(nodes)


@pytest.fixture(scope="module")
def model():
    return NodeClassifier("mlp", settings={"max_epochs": 1}).fit(*graph(0), label="label")


def drift(model, edges, nodes):
    return {row["column"]: row for row in model.evaluate(edges, nodes)["drift"]["columns"]}


@pytest.mark.parametrize("size", [20, 150, 1000])
def test_the_same_distribution_gives_no_alarm(model, size):
    assert [seed for seed in range(1, 6) if drift(model, *graph(seed, size))] == []


@pytest.mark.parametrize(("shift", "change"), [(0.5, "higher values"), (-1.5, "lower values")])
def test_a_shift_has_the_distance_of_kolmogorov_and_smirnov(model, shift, change):
    edges, nodes = graph(1)
    nodes["normal"] += shift
    (found,) = drift(model, edges, nodes).values()
    assert (found["column"], found["change"]) == ("normal", change)
    statistic = ks_2samp(graph(0)[1]["normal"], nodes["normal"]).statistic
    assert found["distance"] == pytest.approx(statistic, abs=0.02)
    assert found["distance"] == pytest.approx(2 * norm.cdf(abs(shift) / 2) - 1, abs=0.04)


def test_a_wider_spread_more_blanks_and_a_new_category_are_found(model):
    edges, nodes = graph(1)
    nodes["normal"] *= 3
    nodes.loc[::2, "gappy"] = np.nan
    nodes["colour"] = nodes["colour"].replace("green", "lime")
    found = drift(model, edges, nodes)
    assert found.keys() == {"normal", "gappy", "colour"}
    assert found["normal"]["change"] == "more widely spread"
    assert found["gappy"]["distance"] == pytest.approx(0.4, abs=0.04)
    assert found["colour"]["distance"] == pytest.approx(0.3, abs=0.04)


def test_old_rows_do_not_hide_a_change_in_a_few_new_ones(model):
    (edges, nodes), (new_edges, new_nodes) = graph(0), graph(1, 100)
    new_nodes["normal"] += 1
    found = drift(model, pd.concat([edges, new_edges]), pd.concat([nodes, new_nodes]))
    assert found.keys() == {"normal"}
