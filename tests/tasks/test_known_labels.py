"""Labels as input: what they add, and every way in which they could leak."""

import logging
from dataclasses import replace
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

from geomoe import MultilabelClassifier, NodeClassifier, NodeRegressor
from geomoe.data.observed_labels import LabelPropagation, ObservedLabels
from geomoe.graph import as_graph
from geomoe.tasks import load_task
from tests import samples

BRIEF = {"preset": "blocks", "max_epochs": 30}
PARTS = np.array(["train", "train", "train", "val", "test"] * 48)


def cliques(seed=0):
    """Return communities without features, in which the labels around a node tell its own."""
    graph = nx.planted_partition_graph(12, 20, 0.4, 0.005, seed=seed)
    nodes = pd.DataFrame({"id": range(240), "y": np.arange(240) // 20, "split": PARTS})
    return nx.to_pandas_edgelist(graph), nodes


@pytest.fixture(scope="module")
def fitted():
    return NodeClassifier(settings=BRIEF).fit(*cliques(), label="y")


def test_labels_of_neighbours_tell_more_than_the_structure(fitted):
    blind = NodeClassifier(settings=BRIEF | {"label_inputs": False}).fit(*cliques(), label="y")
    assert fitted.scores_["test"]["accuracy"] > max(0.95, blind.scores_["test"]["accuracy"] + 0.05)


def test_labels_of_neighbours_tell_what_nothing_else_does():
    """Random communities differ a little in structure, which a model can learn. Copies do not."""
    copies = nx.disjoint_union_all([nx.gnp_random_graph(20, 0.4, seed=0)] * 12)
    edges, nodes = nx.to_pandas_edgelist(copies), cliques()[1]
    seeing, blind = (
        NodeClassifier(settings=BRIEF | {"label_inputs": flag}).fit(edges, nodes, label="y")
        for flag in (True, False)
    )
    assert seeing.scores_["test"]["accuracy"] > 0.95 > 0.2 > blind.scores_["test"]["accuracy"]


def test_the_nearby_labels_are_those_of_dense_products():
    graph, rng = nx.gnp_random_graph(30, 0.1, seed=0), np.random.default_rng(0)
    targets, known = rng.random((30, 2), np.float32), rng.random(30) < 0.6
    observed = ObservedLabels(targets, targets, known, np.float32([0.3, 0.6]), True)
    nearby = LabelPropagation.from_labels(
        observed, as_graph(graph), None, torch.empty(0)
    ).propagate()
    links = nx.to_numpy_array(graph)
    step = links / np.maximum(links.sum(0), 1)
    twice = step @ links
    walks = sum(np.linalg.matrix_power(step, n) for n in range(9)) @ links
    ranges = [(links, 1), (twice - np.diag(twice.diagonal()), 0.1), (walks, 0.1)]
    for place, (weights, pseudo_count) in enumerate(ranges):
        count = weights @ known[:, None]
        mean = ((weights * known) @ targets + pseudo_count * observed.prior) / (
            count + pseudo_count
        )
        expected = np.hstack([mean - observed.prior, np.log1p(count) / 2])
        np.testing.assert_allclose(nearby[:, place], expected, atol=1e-5)


@pytest.mark.parametrize("size", ["full", 8])
def test_no_step_is_shown_a_label_that_it_learns_on(size):
    """Swapping the labels that a step learns on leaves all its inputs as they were."""
    task, prepared = load_task("node", samples.data())
    settings = samples.first_preset(task, prepared, **BRIEF, batch_size=size)
    [loader] = samples.start_trainer(task, prepared, settings).loaders
    training_set, vectors = loader.training_set, loader.propagation.vectors
    nodes_of, has_shown_labels = {training_set.loss: training_set.nodes}, False

    def recorded(method, positions):
        nodes, loss = method(positions)
        nodes_of[loss] = nodes
        return nodes, loss

    for name in ("mini_batch", "subset"):
        setattr(training_set, name, partial(recorded, getattr(training_set, name)))

    def steps(epoch):
        torch.manual_seed(0)
        for step in replace(loader).steps(epoch, 0, None):  # A copy has no steps planned ahead.
            yield step.batch.nearby_labels, nodes_of[step.loss]

    for epoch in (1, 2, 3):
        for place, (labels, nodes) in enumerate(list(steps(epoch))):
            original = vectors.clone()
            vectors[nodes] = vectors[nodes].roll(1, 1)
            assert torch.equal(list(steps(epoch))[place][0], labels)
            vectors.copy_(original)
            has_shown_labels |= bool(labels.any())
    assert has_shown_labels


def test_random_labels_stay_at_chance():
    edges, nodes = cliques()
    nodes["y"] = np.random.default_rng(0).integers(2, size=240)
    model = NodeClassifier(settings=BRIEF).fit(edges, nodes, label="y")
    assert min(epoch.train_loss for epoch in model.history_[:8]) > 0.5
    assert model.scores_["test"]["accuracy"] < 0.72


@pytest.mark.parametrize("estimator", [NodeClassifier, NodeRegressor, MultilabelClassifier])
def test_held_out_labels_change_nothing_at_prediction_nor_test_labels_in_training(estimator):
    edges, nodes = cliques()
    model = estimator(settings={"max_epochs": 5}).fit(edges, nodes, label="y")
    usual = model.explain(edges, nodes)
    changed = nodes.assign(y=nodes["y"].where(PARTS == "train", 3))
    for table in (changed, nodes.drop(columns=["y", "split"])):
        pd.testing.assert_frame_equal(model.explain(edges, table), usual)
    changed = nodes.assign(y=nodes["y"].where(PARTS != "test", 3))
    other = estimator(settings={"max_epochs": 5}).fit(edges, changed, label="y")
    pd.testing.assert_frame_equal(
        other.explain(edges, nodes).drop(columns="known_label"), usual.drop(columns="known_label")
    )


def test_labels_can_be_offered_on_purpose(fitted):
    edges, nodes = cliques(seed=1)
    truth = (nodes["y"] + 5) % 12
    offered = nodes.assign(y=truth.where(PARTS == "train"))
    assert (fitted.predict(edges, offered, known_labels="given") == truth).mean() > 0.8


def test_another_graph_with_the_same_ids_inherits_nothing_and_says_so(fitted, caplog):
    edges, nodes = cliques(seed=1)
    table = fitted.explain(edges, nodes)
    assert "not the graph that the model was trained on" in caplog.text
    assert table["known_label"].isna().all()
    assert table["known_split"].isna().all()
    assert (table["prediction"] == fitted.predict(edges, nodes, known_labels="none")).all()
    assert (table["prediction"] == nodes["y"]).mean() < 0.5


def test_a_grown_graph_keeps_its_labels_and_places_its_newcomers(caplog):
    edges, nodes = cliques()
    model = NodeClassifier(settings={"preset": "positional"}).fit(edges, nodes, label="y")
    grown = pd.concat([edges[10:], pd.DataFrame({"source": 999, "target": [40, 41, 42, 45]})])
    with caplog.at_level(logging.INFO, "geomoe"):
        table = model.explain(grown, pd.DataFrame({"id": [999, *range(239, -1, -1)]}))
    assert "shown the 144 labels" in caplog.text
    assert table["prediction"][0] == 2
    assert table["known_split"].tolist()[1:] == PARTS[::-1].tolist()


def test_with_no_labels_the_features_still_serve(caplog):
    data = samples.data()
    model = NodeClassifier().fit(data)
    assert (model.predict(data, known_labels="none") == data.y.numpy()).mean() > 0.85
    assert "no known labels" in caplog.text


@pytest.mark.parametrize("as_table", [False, True])
def test_other_features_on_the_same_edges_are_another_graph_but_drifted_ones_are_not(as_table):
    def given(x):
        if not as_table:
            return (samples.data().update({"x": x}),)
        nodes = pd.DataFrame(x.numpy()).add_prefix("x").assign(id=range(90), y=np.arange(90) // 30)
        return nx.to_pandas_edgelist(samples.villages()), nodes

    x, noise = samples.data().x, torch.randn(90, 8, generator=torch.Generator().manual_seed(1))
    model = NodeClassifier(settings=BRIEF).fit(*given(x), label="y" if as_table else None)
    assert model.explain(*given(1.2 * x + noise / 2))["known_label"].notna().all()
    assert model.explain(*given(noise))["known_label"].isna().all()


def test_a_complete_graph_is_known_in_any_order():
    edges, nodes = nx.to_pandas_edgelist(nx.complete_graph(40)), cliques()[1][:40]
    model = NodeClassifier(settings=BRIEF).fit(edges, nodes, label="y")
    assert model.explain(edges, nodes[::-1])["known_label"].tolist() == nodes["y"][::-1].tolist()


def test_what_stood_for_no_label_in_training_does_so_among_given_labels():
    edges, nodes = cliques()
    marked, blanked = (nodes.assign(y=nodes["y"].where(nodes["id"] % 7 > 0, v)) for v in (-9, None))
    model = NodeRegressor(settings=BRIEF).fit(edges, marked, label="y", unlabelled="-9")
    first, second = (model.predict(edges, n, known_labels="given") for n in (marked, blanked))
    np.testing.assert_array_equal(first, second)
