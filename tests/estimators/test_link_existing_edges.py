"""A pair that is already an edge gets the score that it has once that edge is really removed."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from geomoe import LinkPredictor
from geomoe.tasks.pair import existing_edges
from tests import samples

EDGES, NODES = samples.tables()
ENDS = ["source", "target"]


@pytest.fixture(scope="module")
def fitted():
    return LinkPredictor(settings=samples.QUICK).fit(EDGES, NODES)


def after_removal(model, edges, rows):
    """Score each of the rows' pairs on the table without that row."""
    scored = (model.score_pairs(edges.drop(n), NODES, pairs=edges.loc[[n], ENDS]) for n in rows)
    return pd.concat(scored)["probability"].to_numpy()


@pytest.mark.parametrize(
    ("settings", "reading"),
    [({}, {}), ({}, {"time": "when", "weight": "strength"}), ({"link_decoder": "distance"}, {})],
)
def test_a_few_edges_score_exactly_as_without_them(settings, reading):
    rng = np.random.default_rng(0)
    edges = EDGES.assign(when=rng.random(len(EDGES)), strength=1 + rng.random(len(EDGES)))
    model = LinkPredictor(settings={"max_epochs": 10} | settings).fit(edges, NODES, **reading)
    rows, apart = [0, 1, 150], ("n6", "n80")
    pairs = [*edges.loc[rows, ENDS].to_numpy(), apart, edges.loc[0, ENDS].to_numpy()[::-1]]
    expected = after_removal(model, edges, rows)
    alone = model.score_pairs(edges, NODES, pairs=[apart])["probability"].item()
    together = model.score_pairs(edges, NODES, pairs=pairs)["probability"]
    np.testing.assert_allclose(together, [*expected, alone, expected[0]], atol=1e-5)


def test_the_whole_edge_list_takes_few_passes_and_stays_close(fitted, monkeypatch):
    for name in ("_NETWORK_BUDGET", "_FEATURES_BUDGET"):  # As for a very large graph.
        monkeypatch.setattr(existing_edges, name, getattr(existing_edges, name)._replace(work=0))
    graphs, without = [], existing_edges._remove_edges
    monkeypatch.setattr(existing_edges, "_remove_edges", lambda *a: graphs.append(a) or without(*a))
    fitted.embed(EDGES, NODES)  # This caches the whole graph's curvature.
    cached = set(Path(os.environ["GEOMOE_CACHE"]).rglob("*"))
    together = fitted.score_pairs(EDGES, NODES, pairs=EDGES)["probability"]
    assert set(Path(os.environ["GEOMOE_CACHE"]).rglob("*")) == cached
    assert len(graphs) <= 60 < len(EDGES)
    rows = EDGES.index[::20]
    assert np.abs(together[rows] - after_removal(fitted, EDGES, rows)).mean() < 0.02


def test_an_edge_is_explained_as_without_it(fitted):
    pairs = [("n6", "n80"), *EDGES.loc[[7, 3]].to_numpy()]
    graphs = [EDGES, EDGES.drop(7), EDGES.drop(3)]
    separately = (
        fitted.why(g, NODES, pairs=[pair], top=2) for g, pair in zip(graphs, pairs, strict=True)
    )
    together = fitted.why(EDGES, NODES, pairs=pairs, top=2)
    pd.testing.assert_frame_equal(together, pd.concat(separately, ignore_index=True), atol=1e-4)
    scored = fitted.score_pairs(EDGES, NODES, pairs=pairs)
    np.testing.assert_allclose(together["probability"].unique(), scored["probability"], atol=1e-5)
