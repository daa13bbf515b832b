import copy
from itertools import combinations

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric.nn import SAGEConv

from geomoe.nn import Euclidean, GeometricLoss, GeoMoE, HyboNetConv, PoincareBall, Sphere
from geomoe.nn.conv import LAYERS
from geomoe.nn.pairs import PairList
from geomoe.nn.regions import GEOMETRIES, regions
from tests.nn.graphs import EDGE_INDEX, NODES, dense_with_loops, random_graph

CURVATURE = torch.tensor([0.4, 0.4, -0.2, 0.3, 0.0])
EXTRAS = {
    "residual": True,
    "layer_norm": True,
    "gate_sees_curvature": True,
    "learn_curvature": True,
}


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(NODES, 6).relu()


def test_equations_3_to_6_from_the_layers_themselves(x):
    model, x = GeoMoE(6, 4, 3, gate_temperature=0.5).eval(), 0.3 * x
    tangents = []
    for expert in model.experts.values():
        first, second = expert.layers
        space = first.manifold
        hidden = space.log0(first(space.exp0(x), EDGE_INDEX)).relu()
        tangents.append(space.log0(second(space.exp0(hidden), EDGE_INDEX)))
    matrix, gate = dense_with_loops(EDGE_INDEX, NODES).float(), model.gate
    matrix /= (matrix.sum(1, keepdim=True) * matrix.sum(1)).sqrt()
    aggregated = (matrix @ x @ gate.conv.weight.T + gate.conv.bias).relu()
    weights = (gate.out(gate.hidden(aggregated).relu()) / 0.5).softmax(1)
    fused = sum(weights[:, [index]] * tangent for index, tangent in enumerate(tangents))

    output = model.run(x, EDGE_INDEX)
    assert_close(output.routing.weights, weights)
    assert_close(output.embedding, fused)
    assert_close(model(x, EDGE_INDEX), model.classifier(fused))


def assert_every_parameter_learns(model, x):
    output = model.run(x, EDGE_INDEX, CURVATURE)
    (output.logits.square().sum() + GeometricLoss()(output, CURVATURE)).backward()
    for name, parameter in model.named_parameters():
        assert not parameter.requires_grad or parameter.grad.isfinite().all(), name


@pytest.mark.parametrize("experts", [c for n in (1, 2, 3) for c in combinations(GEOMETRIES, n)])
@pytest.mark.parametrize("extras", [{}, EXTRAS])
def test_any_subset_of_experts(x, experts, extras):
    model = GeoMoE(6, 4, 3, experts=experts, num_layers=3, **extras)
    assert_every_parameter_learns(model, x)
    assert model.run(x, EDGE_INDEX, CURVATURE).routing.weights.shape == (NODES, len(experts))


@pytest.mark.parametrize(("geometry", "layer"), [(g, n) for g in LAYERS for n in LAYERS[g]])
def test_any_layer_is_an_expert(x, geometry, layer):
    experts = {name: LAYERS[name][0] for name in GEOMETRIES} | {geometry: layer}
    assert_every_parameter_learns(GeoMoE(6, 4, 3, experts=experts, **EXTRAS), x.to_sparse())


def test_a_shared_input_layer_feeds_the_experts_and_bypasses_them(x):
    model, plain = GeoMoE(6, 4, 3, shared_hops=2, expert_share=0.3).eval(), GeoMoE(4, 4, 3).eval()
    plain.load_state_dict(model.state_dict(), strict=False)
    walk = dense_with_loops(EDGE_INDEX, NODES).float()
    walk /= (walk.sum(1, keepdim=True) * walk.sum(1)).sqrt()
    shared = (
        ((x + walk @ x + walk @ walk @ x) / 3) @ model.shared.weight.T + model.shared.bias
    ).relu()
    expected = 0.7 * shared + 0.3 * plain.run(shared, EDGE_INDEX).embedding
    assert_close(model.run(x, EDGE_INDEX).embedding, expected)


def test_own_modules_are_experts(x):
    flat, curved = SAGEConv(6, 4), HyboNetConv(6, 4)
    model = GeoMoE(6, 4, 3, experts={"hyperbolic": curved, "euclidean": flat}).eval()
    experts, space = model.run(x, EDGE_INDEX).routing.experts, curved.manifold
    assert_close(experts[0], flat(x, EDGE_INDEX))
    assert_close(experts[1], space.log0(curved(space.exp0(x), EDGE_INDEX)))
    with pytest.raises(ValueError, match="hidden_channels"):
        GeoMoE(6, 5, 3, experts={"euclidean": flat})(x, EDGE_INDEX)


def test_a_gate_that_sees_curvature_routes_by_it(x):
    model = GeoMoE(6, 4, 3, gate_sees_curvature=True)
    heaviest = model.run(x, EDGE_INDEX, CURVATURE).routing.weights.argmax(1)
    assert torch.equal(heaviest, regions(CURVATURE, 1e-4))
    with pytest.raises(ValueError, match="curvature"):
        model(x, EDGE_INDEX)


def test_copies_dtypes_and_sparse_features_predict_the_same(x):
    model, other = GeoMoE(6, 4, 3, **EXTRAS).eval(), GeoMoE(6, 4, 3, **EXTRAS).eval()
    logits = model(x, EDGE_INDEX, CURVATURE)
    other.load_state_dict(model.state_dict())
    assert torch.equal(other(x, EDGE_INDEX, CURVATURE), logits)
    assert torch.equal(copy.deepcopy(model)(x, EDGE_INDEX, CURVATURE), logits)
    assert_close(model(x.to_sparse(), EDGE_INDEX, CURVATURE), logits)
    assert_close(model.double()(x.double(), EDGE_INDEX, CURVATURE).float(), logits)
    other.reset_parameters()
    assert not torch.allclose(other(x, EDGE_INDEX, CURVATURE), logits)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_training_may_follow_inference_mode(x, dtype):
    model = GeoMoE(6, 4, 3).to(dtype)
    with torch.inference_mode():
        model(x.to(dtype), EDGE_INDEX)
    assert_every_parameter_learns(model, x.to(dtype))


def test_no_tensor_has_a_row_of_channels_per_edge():
    sizes = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    model, edge_index = GeoMoE(8, 16, 3), random_graph(100, 5000)
    x, curvature = torch.randn(100, 8), torch.randn(100)
    with Watch():
        output = model.run(x, edge_index)
        (output.logits.sum() + GeometricLoss()(output, curvature)).backward()
    assert max(sizes) <= edge_index.numel()


def test_the_loss_may_follow_inference_mode_and_autocast_changes_nothing(x):
    model, loss = GeoMoE(6, 4, 3).eval(), GeometricLoss()
    with torch.inference_mode(), torch.autocast("cpu"):
        output = model.run(x, EDGE_INDEX)
        loss(output, CURVATURE)
    loss(model.run(x, EDGE_INDEX), CURVATURE).backward()
    assert torch.equal(output.logits, model(x, EDGE_INDEX))


def test_edge_weights_are_not_taken_for_curvature(x):
    with pytest.raises(ValueError, match="a value per node"):
        GeoMoE(6, 4, 3)(x, EDGE_INDEX, torch.ones(EDGE_INDEX.size(1)))


def test_link_distance_is_the_weighted_sum_over_manifolds(x):
    model = GeoMoE(6, 4, 3).eval()
    output = model.run(x, EDGE_INDEX)
    weights, expected = output.routing.weights[[0, 3]].mean(0), 0
    spaces = Euclidean(), PoincareBall(), Sphere()
    for space, vectors, weight in zip(spaces, output.routing.experts, weights, strict=True):
        expected += weight * space.distance(*space.exp0(vectors[[0, 3]])) ** 2
    assert_close(model.squared_distances(output, PairList(torch.tensor([[0], [3]])))[0], expected)
