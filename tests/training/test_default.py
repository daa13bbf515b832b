"""What the default recipe promises."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.utils import from_networkx

from geomoe import InputError, NodeClassifier, NodeRegressor
from geomoe.datasets import load_dataset
from tests import samples

BRIEF = {"max_epochs": 10}


@pytest.mark.parametrize("model", ["geomoe", "gcn"])
def test_a_name_changes_nothing(model):
    named = samples.data().update({"name": "airport"})
    first, second = (NodeClassifier(model, settings=BRIEF).fit(d) for d in (samples.data(), named))
    assert (first.settings_, first.scores_) == (second.settings_, second.scores_)


@pytest.mark.parametrize(
    ("graph", "geometry"),
    [
        (nx.balanced_tree(3, 4), "hyperbolic"),
        (nx.grid_2d_graph(12, 12), "euclidean"),
        (nx.ring_of_cliques(12, 10), "spherical"),
    ],
)
def test_trees_go_hyperbolic_grids_flat_and_cliques_spherical(graph, geometry):
    data = from_networkx(graph)
    data.y = torch.arange(len(graph)) * 2 // len(graph)
    assert NodeClassifier(settings=BRIEF).fit(data).scores_["routing"]["by_gate"][geometry] > 0.95


def test_the_demo_tree_goes_hyperbolic():
    routing = NodeClassifier(settings=BRIEF).fit(load_dataset("demo-tree")).scores_["routing"]
    assert routing["by_gate"]["hyperbolic"] > 0.95


@pytest.mark.parametrize("size", ["full", 64])
def test_edge_weights_tell_which_neighbours_count(size):
    rng, graph = np.random.default_rng(0), nx.random_regular_graph(8, 400, seed=0)
    feature, edges = rng.normal(size=400), nx.to_pandas_edgelist(graph)
    edges["strength"] = np.where(rng.random(len(edges)) < 0.25, 100, 1)
    weighted = nx.from_pandas_edgelist(edges, edge_attr="strength")
    links = nx.to_numpy_array(weighted, range(400), weight="strength")
    nodes = pd.DataFrame({"id": range(400), "own": feature, "y": links @ feature / links.sum(1)})
    settings = {
        "preset": "plain",
        "num_layers": 1,
        "batch_size": size,
        "max_epochs": 50 if size == "full" else 12,
    }
    plain, heeding = (
        NodeRegressor(settings=settings).fit(edges, nodes, label="y", weight=weight)
        for weight in (None, "strength")
    )
    assert heeding.scores_["test"]["r2"] > 0.8 > 0.5 > plain.scores_["test"]["r2"]
    np.testing.assert_array_equal(
        heeding.predict(edges, nodes), heeding.predict(edges, nodes, weight="strength")
    )


def test_structure_and_labels_that_say_nothing_do_no_harm():
    rng, graph = np.random.default_rng(0), nx.random_regular_graph(4, 400, seed=0)
    feature, links = rng.normal(size=400), nx.to_numpy_array(graph, range(400))
    amount = feature + links @ feature / 2 + 0.3 * rng.normal(size=400)  # So R² is at most 0.957.
    nodes = pd.DataFrame({"id": range(400), "own": feature, "y": amount})
    model = NodeRegressor().fit(nx.to_pandas_edgelist(graph), nodes, label="y")
    assert model.scores_["test"]["r2"] > 0.88


def test_a_datas_named_weights_are_remembered_and_missed():
    data = samples.data()
    data.w = 1 + data.edge_index.sum(0) % 5
    model = NodeClassifier(settings=BRIEF).fit(data, weight="w")
    np.testing.assert_array_equal(model.predict_proba(data), model.predict_proba(data, weight="w"))
    with pytest.raises(InputError, match="trained with edge weights"):
        model.predict(samples.data())
    assert len(model.predict(samples.data(), weight=None)) == 90


def test_a_datas_edge_weight_counts_except_under_the_papers_recipe():
    plain, weighted = samples.data(), samples.data()
    weighted.edge_weight = 1 + plain.edge_index.sum(0) % 5
    for recipe in ("auto", "paper"):
        first, second = (
            NodeClassifier(recipe=recipe, settings=BRIEF).fit(d).history_ for d in (plain, weighted)
        )
        assert (first == second) == (recipe == "paper")


@pytest.mark.parametrize(
    ("task", "least"), [("eu-email", 0.74), ("cora-text", 0.85), ("chameleon-filtered", 0.42)]
)
def test_the_default_keeps_its_accuracy_on_real_graphs(shared, task, least):
    nodes, splits = (
        pd.read_csv(shared / "nodes" / task / f"{n}.csv.gz") for n in ("nodes", "splits")
    )
    nodes = pd.concat([nodes, splits["split0"].rename("split")], axis=1)
    model = NodeClassifier().fit(shared / "nodes" / task / "edges.csv.gz", nodes, label="label")
    assert model.scores_["val"]["accuracy"] > least
    assert model.scores_["calibration_error"] < 0.12
