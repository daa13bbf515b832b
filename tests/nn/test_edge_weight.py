"""The argument `edge_weight` of every layer and model."""

import pytest
import torch
from torch.nn.functional import leaky_relu, normalize
from torch.testing import assert_close
from torch_geometric.nn import GCNConv, SAGEConv

from geomoe.nn import GeoMoE, LayerwiseGeoMoE, baselines
from geomoe.nn.adjacency import Adjacency
from geomoe.nn.conv import make_layer
from tests.nn.graphs import dense_with_loops, weighted_graph
from tests.nn.test_conv import every_layer

NODES = 8
WITHOUT_MESSAGES = ["MLP", "RNCGLN"]
MODELS = {
    "GeoMoE": lambda: GeoMoE(3, 8, 2),
    "GeoMoE, shared": lambda: GeoMoE(3, 8, 2, shared_hops=2),
    "GeoMoE, graph head": lambda: GeoMoE(3, 8, 2, graph_head=True, deep_gate=True),
    "LayerwiseGeoMoE": lambda: LayerwiseGeoMoE(3, 8, 2),
} | {
    name: lambda name=name: getattr(baselines, name)(
        3, 2, **({} if name == "SGC" else {"hidden_channels": 8})
    )
    for name in baselines.__all__
    if name not in WITHOUT_MESSAGES
}


@pytest.fixture(autouse=True)
def graph():
    torch.manual_seed(0)
    return weighted_graph(NODES, 14)


@pytest.fixture
def x(graph):
    return 0.4 * torch.randn(NODES, 3)


def random_layer(name, curvature, x):
    """Return a layer in float64 with random parameters, and points for it."""
    layer = make_layer(name, 3, 3, curvature, False).double()
    for parameter in layer.parameters():
        if parameter.requires_grad:
            torch.nn.init.normal_(parameter, std=0.4)
    return layer, layer.manifold.exp0(x.double())


def test_gcn_and_its_gradient_are_pygs(graph, x):
    edge_index = torch.cat([graph[0][:, ::2], graph[0][:, :3], torch.tensor([[2], [2]])], 1)
    weight = torch.rand(
        edge_index.size(1), requires_grad=True
    )  # Directed, with repeats and a loop.
    ours, theirs = make_layer("gcn", 3, 4, 0, False), GCNConv(3, 4)
    theirs.lin.weight = ours.weight
    outputs = [conv(x, edge_index, weight) for conv in (ours, theirs)]
    assert_close(*outputs)
    assert_close(*(torch.autograd.grad(out.sin().sum(), weight) for out in outputs))


def test_attention_is_proportional_to_the_weights(graph, x):
    layer, x = random_layer("gat", 0, x)
    messages, (receiver, sender) = x @ layer.weight.T, layer.attention[0]
    scores = leaky_relu((messages @ receiver)[:, None] + messages @ sender, 0.2)
    attention = normalize(dense_with_loops(graph[0], NODES, graph[1]) * scores.exp(), p=1)
    assert_close(layer(x, *graph), attention @ messages + layer.bias)


def test_an_edge_of_weight_zero_cannot_crowd_out_the_others():
    adjacency = Adjacency.from_edge_index(torch.tensor([[1], [0]]), 2)
    attention = adjacency.with_edge_weight(torch.zeros(1)).softmax(torch.tensor([0.0, 500, 0]))
    assert attention.tolist() == [1, 0, 1]


@every_layer
def test_weights_of_one_and_zero_keep_and_remove_edges(name, k, graph, x):
    (layer, points), edge_index = random_layer(name, k, x), graph[0]
    is_present = torch.rand(edge_index.size(1)) < 0.6
    expected = layer(points, edge_index[:, is_present])
    assert_close(layer(points, edge_index, is_present.long()), expected, rtol=1e-5, atol=1e-6)


@every_layer
def test_a_layers_gradient_in_the_weights_matches_finite_differences(name, k, graph, x):
    (layer, points), weight = random_layer(name, k, x), graph[1].double().requires_grad_()
    assert not torch.allclose(layer(points, *graph), layer(points, graph[0]), atol=1e-3)
    assert torch.autograd.gradcheck(lambda w: layer(points, graph[0], w), weight, fast_mode=True)


@every_layer
def test_a_node_with_no_weight_at_all_stays_finite(name, k, x):
    (layer, points), weight = (
        random_layer(name, k, x),
        torch.tensor([0.0, 0, 1], requires_grad=True),
    )
    out = layer(points, torch.tensor([[0, 1, 0], [0, 0, 2]]), weight)
    gradients = torch.autograd.grad(out.sum(), [weight, next(layer.parameters())])
    assert all(tensor.isfinite().all() for tensor in [out, *gradients])


@pytest.mark.parametrize("name", MODELS)
def test_a_model_uses_the_weights_and_passes_gradients_to_them(name, graph, x, request):
    model, (edge_index, weight) = MODELS[name]().eval(), graph
    unweighted = model(x, edge_index)
    ones = torch.ones_like(weight)
    assert_close(model(x, edge_index, edge_weight=ones), unweighted, rtol=1e-3, atol=1e-4)
    weighted = model(x, edge_index, edge_weight=weight)
    assert not torch.allclose(weighted, unweighted, atol=1e-5)
    assert_close(model(x, edge_index, edge_weight=weight.double()), weighted, rtol=1e-3, atol=1e-4)
    assert torch.equal(model(x, model.prepare(edge_index, NODES, weight)), weighted)
    assert torch.equal(model(x, edge_index), unweighted)
    if name == "SGFormer":  # PyG's attention makes a tensor of the default dtype.
        request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
        torch.set_default_dtype(torch.float64)
    model, weight = model.double(), weight.double().requires_grad_()
    assert torch.autograd.gradcheck(
        lambda w: model(x.double(), edge_index, edge_weight=w), weight, fast_mode=True
    )


@pytest.mark.parametrize("name", WITHOUT_MESSAGES)
def test_a_model_that_passes_no_messages_refuses_weights(name, graph, x):
    with pytest.raises(ValueError, match="cannot use edge_weight"):
        getattr(baselines, name)(3, 2)(x, graph[0], edge_weight=graph[1])


def test_a_custom_expert_gets_the_weights_or_refuses_them(graph, x):
    conv = GCNConv(3, 4)
    output = (
        GeoMoE(3, 4, 2, experts={"euclidean": conv}).eval().run(x, graph[0], edge_weight=graph[1])
    )
    assert_close(output.embedding, conv(x, *graph))
    with pytest.raises(ValueError, match="SAGEConv has no argument edge_weight"):
        GeoMoE(3, 4, 2, experts={"euclidean": SAGEConv(3, 4)})(x, graph[0], edge_weight=graph[1])


def test_the_weights_of_a_training_run_do_not_reach_attention(graph, x):
    model = baselines.GAT(3, 2).eval()
    assert torch.equal(
        model(x, Adjacency.from_edge_index(graph[0], NODES, graph[1])), model(x, graph[0])
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weight: weight[1:], "a number for each edge"),
        (lambda weight: weight[:, None], "a number for each edge"),
        (lambda weight: -weight, "0 or more"),
        (lambda weight: weight / 0, "finite"),
    ],
)
def test_unusable_weights_are_refused(change, message, graph, x):
    with pytest.raises(ValueError, match=message):
        make_layer("hgat", 3, 3, -1, False)(x, graph[0], change(graph[1]))
    with pytest.raises(ValueError, match=message):
        LayerwiseGeoMoE(3, 8, 2)(x, graph[0], edge_weight=change(graph[1]))
