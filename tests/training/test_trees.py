"""The boosted trees: their features, what they learn, and that no label leaks into them."""

import signal

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

from geomoe import InputError, LinkPredictor, MultilabelClassifier, NodeClassifier, NodeRegressor
from geomoe.config.settings import Settings
from geomoe.data import message_graphs
from geomoe.nn.adjacency import Adjacency
from geomoe.nn.batch import Batch
from geomoe.nn.models.trees import BoostedTrees
from geomoe.report import write_report
from geomoe.tasks import load_task
from geomoe.tasks.targets.classification import ClassTarget
from geomoe.tasks.targets.multilabel import MultilabelTarget
from geomoe.tasks.targets.regression import NumberTarget
from geomoe.training import boosting
from geomoe.training.tree_samples import tree_samples
from tests import samples
from tests.explain import planted


def test_the_features_are_those_of_a_loop_over_the_neighbours():
    graph = nx.gnp_random_graph(20, 0.15, seed=1)
    assert 0 in dict(graph.degree).values()
    dense, x = torch.randn(2, 20, 3, generator=torch.Generator().manual_seed(0))
    edges = torch.tensor([*graph.to_directed().edges]).T
    adjacency, model = Adjacency.from_edge_index(edges, 20), BoostedTrees(3, 2, 3)
    found = model.graph_features(model.first_hop(Batch(x, adjacency, dense_x=dense)), adjacency)

    def over_neighbours(reduce, values):
        rows = (values[list(graph[n])] if graph[n] else 0 * values[:1] for n in graph)
        return torch.stack([reduce(row, 0) for row in rows])

    own = torch.cat([dense, x], 1)
    mean = over_neighbours(torch.mean, own)
    extremes = (over_neighbours(reduce, dense) for reduce in (torch.amax, torch.amin))
    expected = [own, mean, over_neighbours(torch.mean, mean), *extremes, dense - mean[:, :3]]
    torch.testing.assert_close(found, torch.cat(expected, 1))


@pytest.mark.parametrize(
    ("target", "labels", "settings"),
    [
        (ClassTarget([0, 1, 2]), [0, 0, 0, 1, 2], {}),
        (ClassTarget([0, 1, 2]), [0, 0, 0, 1, 2], {"class_weights": "balanced"}),
        (NumberTarget(), [0.0, 1, 3, 2, 7], {}),
        (NumberTarget(), [0.0, 1, 3, 2, 7], {"point_estimate": "median"}),
        (MultilabelTarget([0, 1]), [[0, 1], [0, 1], [1, 1], [0, 0], [0, 1]], {}),
        (MultilabelTarget([0, 1]), [[0, 1], [0, 1], [1, 0]], {"class_weights": "balanced"}),
    ],
)
def test_boosting_follows_the_gradient_of_the_networks_loss(target, labels, settings):
    labels = np.array(labels)
    criterion = target.criterion(labels, labels, Settings(**settings), torch.device("cpu"))
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(len(labels), len(target.classes) or 1, generator=generator)
    criterion.loss(logits.requires_grad_(), criterion.train_targets).backward()
    gradients, hessians = criterion.derivatives(logits.detach(), criterion.train_targets)
    torch.testing.assert_close(gradients / gradients.norm(), logits.grad / logits.grad.norm())
    assert (hessians > 0).all()


@pytest.fixture(scope="module")
def by_threshold():
    """Return trees for a label that says whether any neighbour has an extreme `cause`."""
    edges, nodes = planted.tables()
    graph, cause = nx.from_pandas_edgelist(edges), nodes.set_index("id")["cause"]
    nodes["label"] = [cause[list(graph[node])].max() > 1.2 for node in nodes["id"]]
    noise = np.random.default_rng(1).normal(size=(len(nodes), 20))
    nodes = pd.concat([nodes, pd.DataFrame(noise).add_prefix("noise")], axis=1)
    return NodeClassifier("trees").fit(edges, nodes, label="label"), edges, nodes


def test_trees_learn_a_threshold_among_the_neighbours(by_threshold):
    assert by_threshold[0].scores_["test"]["accuracy"] > 0.95


def test_explanations_find_the_column_and_the_neighbour_that_the_trees_use(by_threshold):
    model, edges, nodes = by_threshold
    assert model.importance(edges, nodes, top=3, repeats=1)["name"][0] == "cause"
    graph, cause = nx.from_pandas_edgelist(edges), nodes.set_index("id")["cause"]
    extreme = {node: [n for n in graph[node] if cause[n] > 1.2] for node in nodes["id"]}
    for node in [node for node, found in extreme.items() if len(found) == 1][:5]:
        reasons = model.why(edges, nodes, node=node, top=1, for_class=True).set_index("kind")
        assert reasons.loc["neighbours' column", "name"] == "cause"
        assert reasons.loc["neighbour", "name"] == extreme[node][0]


def test_chunks_and_another_order_of_the_nodes_change_nothing(by_threshold, monkeypatch):
    model, edges, nodes = by_threshold
    usual = model.predict_proba(edges, nodes)
    monkeypatch.setattr(message_graphs, "_CHUNK_ENTRIES", 100)
    np.testing.assert_allclose(model.predict_proba(edges, nodes[::-1])[::-1], usual, atol=1e-5)


def test_trees_are_saved_as_text_and_have_a_report(by_threshold, tmp_path):
    model, edges, nodes = by_threshold
    model.save(tmp_path / "run")
    [weights] = (tmp_path / "run").glob("weights-*.safetensors")
    assert b"split_feature=" in weights.read_bytes()
    loaded = NodeClassifier.load(tmp_path / "run")
    np.testing.assert_array_equal(*(m.predict_proba(edges, nodes) for m in (loaded, model)))
    assert "model trees" in write_report(loaded, tmp_path / "a.html").read_text("utf-8")


def test_a_network_supplies_the_embedding_although_the_trees_have_the_weight(by_threshold):
    _, edges, nodes = by_threshold
    model = NodeClassifier(settings={"max_epochs": 20}).fit(edges, nodes, label="label")
    assert model.scores_["candidates"][-1]["share"] > 0.9
    assert model.settings_.model == "geomoe"
    assert "weight_hyperbolic" in model.explain(edges, nodes)


@pytest.mark.parametrize("estimator", [NodeClassifier, MultilabelClassifier])
def test_many_classes_share_their_trees(estimator):
    graph = nx.planted_partition_graph(20, 15, 0.5, 0.003, seed=0)
    nodes = pd.DataFrame({"id": range(300), "y": np.arange(300) // 15})
    model = estimator("trees").fit(nx.to_pandas_edgelist(graph), nodes, label="y")
    assert model.network_.booster.num_trees() <= model.scores_["best_epoch"]
    assert model.scores_["test"]["macro_f1"] > 0.9


@pytest.mark.parametrize(("estimate", "expected"), [("mean", 1.0), ("median", np.log(2))])
def test_a_regression_predicts_the_statistic_that_was_asked_for(estimate, expected):
    edges, nodes = planted.tables(nx.cycle_graph(2000))
    scale = np.where(nodes["cause"] > 0, 3, 1)
    nodes["y"] = scale * np.random.default_rng(1).exponential(size=len(nodes))
    settings = {"point_estimate": estimate, "label_transform": "none"}
    predicted = (
        NodeRegressor("trees", settings=settings).fit(edges, nodes, label="y").predict(edges, nodes)
    )
    assert np.mean(predicted[scale == 3]) / 3 == pytest.approx(expected, abs=0.12)


def test_trees_serve_a_graph_without_known_labels():
    data = samples.data(separation=3)
    predicted = NodeClassifier("trees").fit(data).predict(data, known_labels="none")
    assert (predicted == data.y.numpy()).mean() > 0.95


def test_no_training_row_sees_its_own_label():
    task, prepared = load_task("node", samples.data())
    settings = samples.first_preset(task, prepared, preset="trees")
    trainer = samples.start_trainer(task, prepared, settings)
    batch = trainer.predictor.batch(trainer.prepared, in_chunks=True)
    propagation, _ = trainer.prepared.propagated_labels(settings, trainer.predictor.like, True)

    def rows():
        rng = np.random.default_rng(0)
        return tree_samples(trainer.model, batch, propagation, trainer.nodes, rng)

    usual = rows()
    for position, node in list(enumerate(trainer.nodes.train))[::7]:
        propagation.vectors[node] = propagation.vectors[node].roll(1)
        is_changed = (rows().train_features != usual.train_features).any(1)
        propagation.vectors[node] = propagation.vectors[node].roll(-1)
        assert is_changed.any()
        assert not is_changed[usual.train_rows == position].any()


def test_twins_cannot_read_their_labels_from_what_is_missing():
    """Leaves of one hub differ only by the hidden labels, so random labels cannot be fitted."""
    graph = nx.disjoint_union_all([nx.star_graph(99)] * 4)
    nodes = pd.DataFrame({"id": range(400), "y": np.random.default_rng(0).integers(2, size=400)})
    model = NodeClassifier("trees", settings={"max_epochs": 100, "patience": 100})
    model.fit(nx.to_pandas_edgelist(graph), nodes, label="y")
    assert model.history_[-1].train_loss > 0.6


@pytest.mark.parametrize("estimator", [NodeClassifier, NodeRegressor, MultilabelClassifier])
def test_held_out_labels_are_never_inputs(estimator):
    """Validation labels may choose the best round and the scale, but cannot change the trees."""
    edges, nodes = planted.tables()
    nodes["y"], nodes["split"] = (
        np.arange(500) % 3,
        ["train", "train", "train", "val", "test"] * 100,
    )
    settings = {"max_epochs": 1, "calibrate": False, "threshold": "half"}
    outputs = []
    for y in (nodes["y"], nodes["y"].where(nodes["split"] == "train", (nodes["y"] + 1) % 3)):
        model = estimator("trees", settings=settings).fit(edges, nodes.assign(y=y), label="y")
        outputs.append(getattr(model, "predict_proba", model.predict)(edges, nodes))
    np.testing.assert_array_equal(*outputs)


def test_trees_that_were_interrupted_resume_to_the_same_model(tmp_path, monkeypatch):
    data, epoch = samples.data(separation=0.5), boosting.TreeTrainer.epoch

    def interrupted(self, *arguments):
        if len(self.predictor.history) == 7:
            signal.raise_signal(signal.SIGINT)
        epoch(self, *arguments)

    def fit(**arguments):
        return NodeClassifier(settings={"max_epochs": 12}).fit(data, **arguments)

    with monkeypatch.context() as patch:
        patch.setattr(boosting.TreeTrainer, "epoch", interrupted)
        with pytest.raises(KeyboardInterrupt):
            fit(out=tmp_path)
    assert NodeClassifier.load(tmp_path).settings_.model == "geomoe"
    np.testing.assert_array_equal(
        *(m.predict_proba(data) for m in (fit(out=tmp_path, resume=True), fit()))
    )


def test_trees_do_not_predict_links():
    with pytest.raises(InputError, match="cannot do the task link"):
        LinkPredictor("trees").fit(samples.data())


def test_features_that_are_all_constant_give_the_classes_frequencies():
    nodes = pd.DataFrame({"id": range(60), "y": np.arange(60) % 3})
    edges = nx.to_pandas_edgelist(nx.cycle_graph(60))
    model = NodeClassifier("trees", settings={"label_inputs": False}).fit(edges, nodes, label="y")
    np.testing.assert_allclose(model.predict_proba(edges, nodes), 1 / 3, atol=0.01)
