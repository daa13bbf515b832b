"""A probe gives what predicting on the changed data gives."""

import networkx as nx
import numpy as np
import pytest
import torch
from geomoe.explain.changes import Block, Change
from geomoe.explain.probe import Probe
from scipy import sparse

from geomoe import LinkPredictor, NodeClassifier
from geomoe.config.models import MODELS
from geomoe.explain import label_cuts, pair_probe, surroundings
from tests import samples

BRIEF = {"max_epochs": 3, "validation_interval": 1}


def bench_of(model, data, nodes=None, **reading):
    return model._bench(data, nodes, None, reading)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_on_a_nodes_surroundings(name):
    data = samples.data()
    model = NodeClassifier(name, settings=BRIEF | samples.brief_stages(name)).fit(data)
    reasons = model.why(data, node=5, top=2)
    assert reasons["probability"][0] == pytest.approx(model.predict_proba(data)[5].max(), abs=1e-4)
    assert reasons["effect"].abs().max() > 0
    assert ("neighbour" in set(reasons["kind"])) == (name not in ("mlp", "rncgln"))


@pytest.mark.parametrize(
    "settings",
    [{"preset": "blocks"}, {"model": "gcn", "feature_bins": 4}, {"preset": "spread"}],
    ids=str,
)
def test_giving_a_column_other_nodes_cells(settings):
    edges, nodes = samples.tables()
    matrix = np.random.default_rng(0).normal(size=(90, 3))
    model = NodeClassifier(settings=settings | BRIEF).fit(
        edges, nodes, label="kind", features=matrix
    )
    assert model.feature_names_in_.tolist() == ["size", "colour", "active", "x[0]", "x[1]", "x[2]"]
    bench, donors = bench_of(model, edges, nodes, features=matrix), np.roll(np.arange(90), 1)
    donors[:60] = np.arange(60)  # Most stay, so that the model still knows the graph.
    with torch.no_grad():
        probe = Probe(bench, np.arange(90)[:, None])
        for column, name in enumerate(model.feature_names_in_):
            table, x = nodes.copy(), matrix.copy()
            if name in table:
                table[name] = table[name].to_numpy()[donors]
            else:
                x[:, column - 3] = x[donors, column - 3]
            found = probe.logits(Change(bench.columns.origins(column), donors=donors))
            expected = bench_of(model, edges, table, features=x).inference.logits
            np.testing.assert_allclose(found, expected, atol=1e-4)
            assert np.abs(found - probe.unchanged).max() > 1e-4


@pytest.mark.parametrize("name", ["geomoe", "gcn", "gat"])
def test_cutting_an_edge(name):
    """Exact where curvature and degree are no inputs, since a cut leaves those as they are."""
    plain = {"preset": "blocks", "structural_features": False, "experts": "euclidean"}
    data = samples.data()
    model = NodeClassifier(name, settings=BRIEF | (plain if name == "geomoe" else {})).fit(data)
    for _, row in model.why(data, node=4, for_class=1).query("kind == 'neighbour'").iterrows():
        cut = data.clone()
        cut.edge_index = data.edge_index[:, ~np.isin(data.edge_index, [4, int(row["name"])]).all(0)]
        assert row["without"] == pytest.approx(model.predict_proba(cut)[4, 1], abs=1e-5)
        assert abs(row["effect"]) > 1e-5


def test_a_blends_networks_share_the_known_labels():
    data = samples.data()
    model = NodeClassifier(settings={"max_epochs": 10}).fit(data)
    assert sum(member.settings.takes_labels for member in model.blend_.members) > 1
    with torch.no_grad():
        found = Probe(bench := bench_of(model, data), np.arange(90)[:, None]).unchanged
        np.testing.assert_allclose(found, bench.inference.logits, atol=1e-4)


@pytest.mark.parametrize("donors", [None, np.array([2, 0, 0, 1, 3])])
def test_sparse_rows_change_as_dense_ones_do(donors):
    rng = np.random.default_rng(0)
    rows, pool = (rng.random((n, 6), np.float32) * (rng.random((n, 6)) < 0.5) for n in (3, 4))
    nodes, origins = np.array([4, 0, 2]), np.array([0, 1, 1, 2, 3, 0])
    change = Change((0, 2), np.array([1, 1, 0, 1, 1], bool), donors)
    expected = rows.copy()
    expected[:2, [0, 3, 5]] = 0 if donors is None else pool[[3, 2]][:, [0, 3, 5]]
    dense = Block(nodes, rows, pool, origins, is_zero_typical=True).changed(change)
    thin = Block(nodes, sparse.csr_array(rows), sparse.csr_array(pool), origins).changed(change)
    np.testing.assert_array_equal(dense, expected)
    np.testing.assert_array_equal(thin.toarray(), expected)


def test_sampled_surroundings_still_state_the_true_prediction(monkeypatch):
    data = samples.data()
    model = NodeClassifier(settings={"preset": "blocks", "max_epochs": 20}).fit(data)
    whole = model.why(data, node=4)
    monkeypatch.setattr(surroundings, "_MOST_ENTRIES", 300)
    monkeypatch.setattr(label_cuts, "_MOST_WORK", 1)
    monkeypatch.setattr(label_cuts, "_FEWEST_TARGETS", 2)
    sampled = model.why(data, node=4)
    assert sampled["probability"][0] == pytest.approx(whole["probability"][0], abs=1e-5)
    both = whole.merge(sampled, on=["kind", "name"])
    assert 0.9 < both["effect_x"].corr(both["effect_y"]) < 1 - 1e-9


def test_a_pair_in_a_graph_that_is_surveyed_only_near_it(monkeypatch):
    graph = nx.connected_watts_strogatz_graph(400, 6, 0.02, seed=0)
    nx.set_node_attributes(graph, {n: np.sin(n / 20) for n in graph}, "wave")
    model = LinkPredictor(settings={"max_epochs": 30}).fit(graph)
    whole = model.why(graph, pairs=[(10, 14)])
    monkeypatch.setattr(pair_probe, "_NEAR_ONE_PAIR", 100)
    both = whole.merge(model.why(graph, pairs=[(10, 14)]), on=["kind", "name", "value"])
    assert 0.9 < both["effect_x"].corr(both["effect_y"]) < 1 - 1e-9
