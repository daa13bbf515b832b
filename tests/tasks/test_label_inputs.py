"""Known labels as inputs: very many classes, and labels that have changed since training."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from geomoe import InputError, MultilabelClassifier, NodeClassifier, NodeRegressor
from geomoe.nn.label_inputs import label_codes
from geomoe.tasks import load_task
from tests import samples


def cliquish(nodes, classes):
    """A graph whose labels can only be told from the neighbours' labels."""
    rng, sources = np.random.default_rng(0), np.arange(nodes).repeat(3)
    alike = (sources + classes * rng.integers(1, nodes // classes, len(sources))) % nodes
    targets = np.where(rng.random(len(sources)) < 0.7, alike, rng.integers(nodes, size=len(alike)))
    edges = torch.tensor(np.stack([sources, targets]))
    return Data(edge_index=edges, y=torch.arange(nodes) % classes, num_nodes=nodes)


def test_label_codes_are_nearly_orthogonal_unit_vectors():
    products = (codes := label_codes(1000, 128)) @ codes.T
    np.testing.assert_allclose(products.diagonal(), 1, atol=1e-5)
    assert np.abs(products - np.eye(1000)).max() < 0.4
    assert label_codes(1000, 0) is label_codes(128, 128) is None


@pytest.mark.parametrize(("nodes", "width"), [(5000, 0), (49_000, 130), (51_000, 125)])
def test_label_inputs_stay_on_and_narrow_as_the_graph_grows(nodes, width):
    settings = samples.first_preset(*load_task("node", cliquish(nodes, 1000)))
    assert (settings.takes_labels, settings.label_components) == (True, width)


def test_coded_labels_predict_as_well_as_one_hot_ones_and_are_explained(tmp_path):
    data, settings = cliquish(1500, 100), {"preset": "positional", "graph_positions": False}
    exact, coded = (
        NodeClassifier(settings=settings | {"label_components": width}).fit(data)
        for width in (0, 48)
    )
    assert coded.scores_["test"]["accuracy"] > exact.scores_["test"]["accuracy"] - 0.03 > 0.8
    coded.save(tmp_path)
    loaded = NodeClassifier.load(tmp_path)
    np.testing.assert_array_equal(loaded.predict_proba(data), coded.predict_proba(data))
    reasons = loaded.why(data, node=0).query("kind == 'neighbour' and value != ''")
    assert len(reasons)
    assert list(reasons["value"]) == [f"labelled {int(name) % 100}" for name in reasons["name"]]


@pytest.fixture(scope="module", params=[NodeClassifier, NodeRegressor, MultilabelClassifier])
def trained(request):
    edges, nodes = samples.tables()
    label = "size" if request.param is NodeRegressor else "kind"
    model = request.param(settings={"preset": "positional", "max_epochs": 5})
    return model.fit(edges, nodes, label=label), edges, nodes, label


def test_contradicting_labels_stop_a_prediction_until_the_user_chooses(trained):
    model, edges, nodes, label = trained
    changed = nodes.assign(**{label: np.roll(nodes[label], 30)})
    with pytest.raises(InputError, match=r"differ from those.*known_labels="):
        model.predict(edges, changed)
    with pytest.raises(InputError, match="differ from those"):
        model.importance(edges, changed.assign(split=["train", "holdout"] * 45))
    usual = model.explain(edges, nodes)
    pd.testing.assert_frame_equal(model.explain(edges, changed, known_labels="trained"), usual)
    assert not model.explain(edges, changed, known_labels="given").equals(usual)


def test_one_new_class_for_many_training_nodes_is_a_contradiction():
    edges, nodes = samples.tables()
    model = NodeClassifier(settings={"preset": "positional", "max_epochs": 1})
    with pytest.raises(InputError, match="differ from those"):
        model.fit(edges, nodes, label="kind").predict(edges, nodes.replace({"farm": "town"}))


def test_labels_that_are_absent_blank_or_mended_here_and_there_stop_nothing(trained):
    model, edges, nodes, label = trained
    usual, mended = model.explain(edges, nodes), nodes.copy()
    mended.loc[[0, 1, 2], label] = nodes.loc[80, label]
    for table in (
        mended,
        nodes.drop(columns=label),
        nodes.assign(**{label: None}),
        nodes.assign(**{label: "?"}),
    ):
        pd.testing.assert_frame_equal(model.explain(edges, table), usual)
