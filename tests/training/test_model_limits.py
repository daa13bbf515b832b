import networkx as nx
import numpy as np
import pytest
import torch

from geomoe import InputError, LinkPredictor, NodeClassifier, NodeRegressor
from geomoe.config.models import baselines
from geomoe.data import prepared
from geomoe.training import batch_size
from tests import samples
from tests.interrupts import interrupt_after

BRIEF = {"hidden_channels": 8, "max_epochs": 6, "validation_interval": 1}


@pytest.mark.parametrize(("model", "limit"), [("rncgln", "20,000"), ("nodeformer", "100,000,000")])
def test_a_graph_that_is_too_large_is_refused_before_its_curvature(model, limit, monkeypatch):
    monkeypatch.delattr(prepared, "curvature_profile")
    with pytest.raises(InputError, match=f"quadratically.* the limit is {limit}"):
        NodeClassifier(model).fit(nx.star_graph(20_100), np.arange(20_101) % 2)


@pytest.mark.parametrize("model", ["graphcon", "acmp", "nodeformer", "rncgln"])
def test_a_model_says_that_it_takes_no_batches(model):
    with pytest.raises(InputError, match=f"{model} cannot train in mini-batches"):
        NodeClassifier(model, settings={"batch_size": 16}).fit(samples.data())


def test_a_model_says_that_it_cannot_do_a_task():
    with pytest.raises(InputError, match="rncgln cannot do the task regression, only: node"):
        NodeRegressor("rncgln").fit(samples.data())
    with pytest.raises(InputError, match="dgmae cannot do the task link"):
        LinkPredictor("dgmae").fit(samples.data())


def test_weights_for_each_node_serve_no_other_order():
    edges, nodes = samples.tables()
    model = NodeClassifier("motifrgc", settings=BRIEF | {"pretrain_epochs": 1})
    with pytest.raises(InputError, match="in their order"):
        model.fit(edges, nodes, label="kind").predict(edges, nodes[::-1])


def test_nor_another_graph_whose_nodes_are_numbered_alike():
    data = samples.data()
    model = NodeClassifier("motifrgc", settings=BRIEF | {"pretrain_epochs": 1}).fit(data)
    data.edge_index = torch.randperm(90, generator=torch.Generator().manual_seed(0))[
        data.edge_index
    ]
    with pytest.raises(InputError, match="the graph that it was trained on"):
        model.predict(data)


def test_the_limits_hold_for_prediction_and_for_a_full_batch_that_cannot_fit(monkeypatch):
    model = NodeClassifier("nodeformer", settings=BRIEF).fit(data := samples.data())
    monkeypatch.setattr(baselines, "MAX_TWO_HOP_PAIRS", 10)
    with pytest.raises(InputError, match="the limit is 10"):
        model.predict(data)
    monkeypatch.setattr(batch_size, "device_memory", lambda device: 1000)
    with pytest.raises(InputError, match="over half of the memory, and the model acmp cannot"):
        NodeClassifier("acmp").fit(data)


@pytest.mark.parametrize(
    ("name", "epoch"),
    [("dgmae", 2), ("dgmae", 6), ("motifrgc", 4), ("motifrgc", 8), ("graphmore", 2)],
)
def test_pretrained_models_resume_exactly(name, epoch, tmp_path, monkeypatch):
    data, model = samples.data(), NodeClassifier(name, settings=BRIEF | {"pretrain_epochs": 3})
    expected = model.fit(data).predict_proba(data)
    interrupt_after(epoch, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        model.fit(data, out=tmp_path)
    np.testing.assert_array_equal(
        model.fit(data, out=tmp_path, resume=True).predict_proba(data), expected
    )
