"""A perturbation gives the same logits as making that edit in the data and predicting again."""

import networkx as nx
import numpy as np
import pytest
import torch
from scipy import sparse

from geomoe import LinkPredictor, NodeClassifier
from geomoe.config.models import MODELS
from geomoe.explain.perturbations import InputBlock, Perturbation
from geomoe.explain.registry import DIAGNOSTICS, EXPLAINERS
from geomoe.explain.runner import NodeRunner
from geomoe.explain.session import InferenceSession
from geomoe.tasks import TASKS
from tests import samples

BRIEF = {"max_epochs": 3, "validation_interval": 1}


def session_for(model, data, nodes=None, **reading):
    prepared = model._read_and_prepare(data, nodes, None, reading)
    return InferenceSession(model.pipeline_, prepared, model._runtime())


def whole_graph_logits(session):
    return session.calibration.logits(session.prediction.output.logits)


def test_every_task_can_be_explained_and_diagnosed():
    assert DIAGNOSTICS.keys() == TASKS.keys()
    assert EXPLAINERS.keys() == {task.level for task in TASKS.values()}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_on_a_nodes_subgraph(name):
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
    session, donors = session_for(model, edges, nodes, features=matrix), np.roll(np.arange(90), 1)
    donors[:60] = np.arange(60)  # Most stay, so that the model still knows the graph.
    with torch.no_grad():
        runner = NodeRunner(session, np.arange(90)[:, None])
        for column, name in enumerate(model.feature_names_in_):
            table, x = nodes.copy(), matrix.copy()
            if name in table:
                table[name] = table[name].to_numpy()[donors]
            else:
                x[:, column - 3] = x[donors, column - 3]
            logits = runner.logits(Perturbation(session.columns.sources(column), donors=donors))
            expected = whole_graph_logits(session_for(model, edges, table, features=x))
            np.testing.assert_allclose(logits, expected, atol=1e-4)
            assert np.abs(logits - runner.unperturbed).max() > 1e-4


@pytest.mark.parametrize("name", ["geomoe", "gcn", "gat"])
def test_removing_an_edge(name):
    """Curvature and degree are not measured again, so this is exact if they are not inputs."""
    plain = {"preset": "blocks", "structural_features": False, "experts": "euclidean"}
    data = samples.data()
    model = NodeClassifier(name, settings=BRIEF | (plain if name == "geomoe" else {})).fit(data)
    for _, row in model.why(data, node=4, for_class=1).query("kind == 'neighbour'").iterrows():
        edited = data.clone()
        edited.edge_index = data.edge_index[
            :, ~np.isin(data.edge_index, [4, int(row["name"])]).all(0)
        ]
        assert row["without"] == pytest.approx(model.predict_proba(edited)[4, 1], abs=1e-5)
        assert abs(row["effect"]) > 1e-5


def test_an_ensembles_networks_share_the_known_labels():
    data = samples.data()
    model = NodeClassifier(settings={"max_epochs": 10}).fit(data)
    assert sum(member.settings.takes_labels for member in model.pipeline_.ensemble.members) > 1
    with torch.no_grad():
        logits = NodeRunner(session := session_for(model, data), np.arange(90)[:, None]).unperturbed
        np.testing.assert_allclose(logits, whole_graph_logits(session), atol=1e-4)


@pytest.mark.parametrize("donors", [None, np.array([2, 0, 0, 1, 3])])
def test_sparse_rows_change_as_dense_ones_do(donors):
    rng = np.random.default_rng(0)
    rows, background = (rng.random((n, 6), np.float32) * (rng.random((n, 6)) < 0.5) for n in (3, 4))
    nodes, sources = np.array([4, 0, 2]), np.array([0, 1, 1, 2, 3, 0])
    perturbation = Perturbation((0, 2), np.array([1, 1, 0, 1, 1], bool), donors)
    expected = rows.copy()
    expected[:2, [0, 3, 5]] = 0 if donors is None else background[[3, 2]][:, [0, 3, 5]]
    from_dense = InputBlock(nodes, rows, background, sources, has_zero_reference=True).perturbed(
        perturbation
    )
    from_sparse = InputBlock(
        nodes, sparse.csr_array(rows), sparse.csr_array(background), sources
    ).perturbed(perturbation)
    np.testing.assert_array_equal(from_dense, expected)
    np.testing.assert_array_equal(from_sparse.toarray(), expected)


def test_a_sampled_subgraph_still_states_the_true_prediction(monkeypatch):
    data = samples.data()
    model = NodeClassifier(settings={"preset": "blocks", "max_epochs": 20}).fit(data)
    whole = model.why(data, node=4)
    monkeypatch.setattr("geomoe.explain.subgraph._MAX_ENTRIES", 300)
    monkeypatch.setattr("geomoe.explain.session._MAX_PROPAGATION_WORK", 1)
    monkeypatch.setattr("geomoe.explain.session._MIN_PROPAGATED_COLUMNS", 2)
    sampled = model.why(data, node=4)
    assert sampled["probability"][0] == pytest.approx(whole["probability"][0], abs=1e-5)
    both = whole.merge(sampled, on=["kind", "name"])
    assert 0.9 < both["effect_x"].corr(both["effect_y"]) < 1 - 1e-9


def test_a_pair_in_a_graph_whose_pair_features_are_measured_only_locally(monkeypatch):
    graph = nx.connected_watts_strogatz_graph(400, 6, 0.02, seed=0)
    nx.set_node_attributes(graph, {n: np.sin(n / 20) for n in graph}, "wave")
    model = LinkPredictor(settings={"max_epochs": 30}).fit(graph)
    whole = model.why(graph, pairs=[(10, 14)])
    monkeypatch.setattr("geomoe.explain.pair_runner._LOCAL_NODES_FOR_ONE_PAIR", 100)
    both = whole.merge(model.why(graph, pairs=[(10, 14)]), on=["kind", "name", "value"])
    assert 0.9 < both["effect_x"].corr(both["effect_y"]) < 1 - 1e-9
