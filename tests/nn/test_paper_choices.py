"""The graph head and the deep gate of `GeoMoE`, against their equations and the baselines."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from torch_geometric.nn import GCNConv

from geomoe.nn import GeometricLoss, GeoMoE
from geomoe.nn.baselines import GCN, HGAT
from tests.nn.graphs import EDGE_INDEX, NODES, dense_with_loops

CURVATURE = torch.tensor([0.4, 0.4, -0.2, 0.3, 0.0])


@pytest.fixture
def x():
    torch.manual_seed(0)
    return 3 + torch.randn(NODES, 6)


def as_pyg(layer):
    conv = GCNConv(layer.in_channels, layer.out_channels)
    conv.lin.weight, conv.bias = layer.weight, layer.bias
    return conv


def test_the_graph_head_is_pygs_gcn_layer_on_the_mixture(x):
    model = GeoMoE(6, 4, 3, graph_head=True).eval()
    output = model.run(x, EDGE_INDEX)
    head = as_pyg(model.classifier.stack.layers[0])
    assert_close(output.logits, head(output.embedding.relu(), EDGE_INDEX))


@pytest.mark.parametrize("num_layers", [1, 2])
@pytest.mark.parametrize("geometry", ["euclidean", "hyperbolic"])
def test_one_expert_with_a_graph_head_is_the_baseline_even_under_dropout(x, geometry, num_layers):
    sizes = {"hidden_channels": 4, "num_layers": num_layers + 1, "dropout": 0.3}
    builders = [
        lambda: GeoMoE(
            6, 4, 3, experts=[geometry], num_layers=num_layers, dropout=0.3, graph_head=True
        ),
        lambda: (
            GCN(6, 3, **sizes)
            if geometry == "euclidean"
            else HGAT(6, 3, **sizes, heads=1, activation="relu", input_dropout=0.3)
        ),
    ]
    logits = []
    for build in builders:
        torch.manual_seed(1)
        logits.append(build()(0.1 * x, EDGE_INDEX))
    assert torch.equal(*logits)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_deep_gate_is_a_gcn_and_an_mlp_on_standardised_features(x, is_sparse):
    model = GeoMoE(6, 4, 3, deep_gate=True, gate_temperature=0.5).eval()
    given, gate = x.to_sparse() if is_sparse else x, model.gate
    model.init_from_data(given)
    centred = x - x.mean(0)
    standard = centred * (4 / centred.square().sum(1).mean()).sqrt()
    matrix = dense_with_loops(EDGE_INDEX, NODES).float()
    matrix /= (matrix.sum(1, keepdim=True) * matrix.sum(1)).sqrt()
    hidden = matrix @ (standard @ gate.conv.weight.T + gate.message_bias) + gate.conv.bias
    for linear in gate.mlp[1::2]:
        hidden = linear(functional.gelu(hidden))
    assert_close(model.run(given, EDGE_INDEX).routing.weights, (hidden / 0.5).softmax(1))


def test_the_deep_gate_survives_constant_features():
    model, x = GeoMoE(6, 4, 3, deep_gate=True), torch.full((NODES, 6), 0.3)
    model.init_from_data(x)
    assert model.gate.feature_scale == 1


def test_an_unregularised_gate_has_no_dropout_and_no_decay(x):
    for regularise in (False, True):
        model = GeoMoE(6, 4, 3, regularise_gate=regularise)
        first, second = (model.run(x, EDGE_INDEX) for _ in range(2))
        assert not torch.equal(first.embedding, second.embedding)
        assert torch.equal(first.routing.weights, second.routing.weights) != regularise
        exempt = set() if regularise else set(model.gate.parameters())
        assert set(model.no_decay_parameters()) == exempt


def test_the_warm_up_minimises_the_alignment_loss_and_moves_only_the_gate(x):
    options = {"regularise_gate": False, "curvature_smoothing": 0.1, "graph_head": True}
    model = GeoMoE(6, 4, 3, gate_warmup=7, **options)
    [stage], graph = model.stages(), model.prepare(EDGE_INDEX, NODES)
    loss = stage.loss(x, graph, CURVATURE)
    alignment = GeometricLoss(alignment_weight=1, contrastive_weight=0, curvature_smoothing=0.1)
    assert_close(loss, alignment(model.run(x, graph), CURVATURE))
    loss.backward()
    assert {p for p in model.parameters() if p.grad is not None} == set(model.gate.parameters())
    with pytest.raises(ValueError, match="learns from curvature"):
        stage.loss(x, graph, None)


def test_experts_start_from_the_same_matrices_after_a_reset_too():
    model = GeoMoE(6, 4, 3, same_initial_weights=True)
    before = model.experts["euclidean"].layers[0].weight.clone()
    for _ in range(2):
        for first, *others in zip(*(e.layers for e in model.experts.values()), strict=True):
            assert all(torch.equal(first.weight, other.weight) for other in others)
        model.reset_parameters()
    assert not torch.equal(before, model.experts["euclidean"].layers[0].weight)
