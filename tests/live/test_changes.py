"""A live model is compared with the estimator, which reads the changed frames afresh."""

import numpy as np
import pandas as pd
import pytest

from tests.live.cases import (
    LINK_CASES,
    NODE_CASES,
    append,
    as_data,
    attached,
    change_at_random,
    node_rows,
    present_ids,
)


def assert_same_tables(found, expected, tolerance):
    pd.testing.assert_frame_equal(
        found, expected, check_dtype=False, atol=tolerance, rtol=tolerance
    )


def touch(live, frames):
    """Make an update that changes nothing, after which reads compute their nodes alone."""
    name = "nodes" if "nodes" in frames else "products"
    live.update(**{name: frames[name][-1:]})


@pytest.mark.parametrize("name", NODE_CASES)
def test_after_random_changes_and_a_refresh_predictions_equal_fresh_ones(name):
    model, live, frames = attached(name)
    for seed in range(2):
        change_at_random(live, frames, seed, 10)
        live.refresh()
        found = live.explain(present_ids(live), embeddings=True)
        expected = model.explain(*as_data(frames), embeddings=True)
        if "edge label" in name:  # Live ids stay, and fresh ones are positions.
            found, expected = found.drop(columns="id"), expected.drop(columns="id")
        assert_same_tables(found, expected, 1e-5)


@pytest.mark.parametrize("name", LINK_CASES)
def test_after_random_changes_and_a_refresh_suggestions_equal_fresh_ones(name):
    model, live, frames = attached(name)
    change_at_random(live, frames, 0, 15)
    live.refresh()
    expected = model.suggest(*as_data(frames))
    assert_same_tables(live.suggest(expected["source"]), expected, 1e-5)


@pytest.mark.parametrize("name", NODE_CASES)
def test_a_few_nodes_alone_get_the_whole_graphs_predictions(name):
    model, live, frames = attached(name)
    touch(live, frames)
    expected = model.explain(*as_data(frames), embeddings=True)
    for rows in ([0], [7, 3, 7], [60], range(len(expected))):
        wanted = expected.iloc[list(rows)].reset_index(drop=True)
        assert_same_tables(live.explain(wanted["id"], embeddings=True), wanted, 2e-3)


@pytest.mark.parametrize("name", LINK_CASES)
def test_a_few_nodes_alone_get_the_whole_graphs_suggestions(name):
    model, live, frames = attached(name)
    touch(live, frames)
    expected = model.suggest(*as_data(frames), top=3)[:30]
    assert_same_tables(live.suggest(expected["source"], top=3), expected, 1e-4)
    pairs = expected[["source", "target"]]
    assert_same_tables(live.score_pairs(pairs), expected.iloc[:, :3], 1e-4)


@pytest.mark.parametrize("name", NODE_CASES)
def test_without_a_refresh_predictions_stay_near_fresh_ones(name):
    model, live, frames = attached(name)
    change_at_random(live, frames, 0, 25)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    expected = getattr(model, method)(*as_data(frames))
    found = getattr(live, method)(present_ids(live))
    assert np.abs(found - expected).mean() < 0.1 * expected.std(axis=0).mean()


@pytest.mark.parametrize("name", LINK_CASES)
def test_without_a_refresh_suggestions_stay_near_fresh_ones(name):
    model, live, frames = attached(name)
    change_at_random(live, frames, 0, 25)
    found = live.suggest(present_ids(live), top=3)
    # This raises for a removed node, and scores an existing edge differently.
    expected = model.score_pairs(*as_data(frames), pairs=found[["source", "target"]])
    assert np.abs(found["probability"] - expected["probability"]).mean() < 0.02


def test_a_new_node_gets_its_exact_curvature():
    model, live, frames = attached("plain")
    edges = pd.DataFrame({"source": "new", "target": ["n0", "n5", "n80"]})
    append(live, frames, nodes=node_rows(["new"], np.random.default_rng(0)), edges=edges)
    expected = model.explain(*as_data(frames), only="new")["curvature"]
    assert live.explain("new")["curvature"].item() == pytest.approx(expected.item())
