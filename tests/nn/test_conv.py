"""Each layer against a dense version of its equation, with geoopt for the stereographic model."""

import copy

import geoopt
import pytest
import torch
from torch.nn.functional import leaky_relu, normalize, pad
from torch.testing import assert_close
from torch_geometric.nn import GATConv, GCNConv

from geomoe.nn import (
    GILConv,
    HGATConv,
    HGCNConv,
    HGNNConv,
    HyboNetConv,
    KappaGCNConv,
    LGCNConv,
    Lorentz,
    LResNetConv,
    PoincareBall,
    Sphere,
    SphericalGCNConv,
    Stereographic,
)
from geomoe.nn.adjacency import Adjacency
from geomoe.nn.conv import LAYERS, make_layer
from geomoe.nn.sparse import SparseMatrix
from tests.nn.graphs import EDGE_INDEX, NODES, dense_with_loops, random_graph
from tests.nn.test_manifolds import assert_on

A = dense_with_loops(EDGE_INDEX, NODES)
A_ROW = A / A.sum(1, keepdim=True)
A_SYM = A / (A.sum(1, keepdim=True) * A.sum(1)).sqrt()
K = 0.7
EVERY_LAYER = sorted(
    {(name, K if g == "spherical" else -K) for g in LAYERS for name in LAYERS[g]}
    - {("gcn", K), ("gat", K)}
)
every_layer = pytest.mark.parametrize(("name", "k"), EVERY_LAYER)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def run(layer):
    """Gives a layer random parameters. Returns some points, and what it makes of them."""
    for parameter in layer.double().parameters():
        if parameter.requires_grad:
            torch.nn.init.normal_(parameter, std=0.4)
    x = layer.manifold.exp0(0.4 * torch.randn(NODES, layer.in_channels).double())
    return x, layer.eval()(x, EDGE_INDEX)


def reference(k):
    return geoopt.Stereographic(torch.tensor(k, dtype=torch.float64))


def softmax_over_neighbours(scores):
    return scores.masked_fill(A == 0, -torch.inf).softmax(1)


def dense_attention(t, vectors, stretch=1):
    heads = zip(t.chunk(len(vectors), 1), vectors, strict=True)
    scored = [(part, (part @ a)[:, None] + part @ b) for part, (a, b) in heads]
    return torch.cat(
        [softmax_over_neighbours(leaky_relu(stretch * s, 0.2)) @ p for p, s in scored], 1
    )


def mobius_linear(ball, layer, x):
    return ball.mobius_add(ball.mobius_matvec(layer.weight, x), ball.expmap0(layer.bias))


def minkowski(x, y):
    return x[:, 1:] @ y[:, 1:].T - x[:, :1] @ y[:, :1].T


def on_hyperboloid(u):
    return u / (K * minkowski(u, u).diagonal().abs()).sqrt()[:, None]


def test_gcn_is_pygs():
    ours, theirs = make_layer("gcn", 3, 4, 0, False), GCNConv(3, 4).double()
    x, out = run(ours)
    theirs.load_state_dict({"lin.weight": ours.weight, "bias": ours.bias})
    assert_close(out, theirs(x, EDGE_INDEX))


def test_gat_is_pygs():
    ours, theirs = make_layer("gat", 3, 4, 0, False), GATConv(3, 4).double()
    x, out = run(ours)
    receiver, sender = ours.attention[None].unbind(2)
    weights = {"lin.weight": ours.weight, "bias": ours.bias, "att_dst": receiver, "att_src": sender}
    theirs.load_state_dict(weights)
    assert_close(out, theirs(x, EDGE_INDEX))


def test_spherical_gcn():
    layer, unit, s = SphericalGCNConv(3, 4, Sphere(K)), geoopt.Sphere(), K**0.5
    x, out = run(layer)
    tangent = unit.logmap(torch.eye(4).double()[0], s * x)[:, 1:] / s @ layer.weight.T + layer.bias
    points = unit.expmap(torch.eye(5).double()[0], s * pad(tangent, (1, 0)))
    assert_close(out, normalize(A_SYM @ points) / s)


@pytest.mark.parametrize("heads", [1, 2])
def test_hgat(heads):
    layer, ball = HGATConv(3, 4, PoincareBall(-K), heads=heads), reference(-K)
    x, out = run(layer)
    t = ball.logmap0(mobius_linear(ball, layer, x))
    assert_close(out, ball.expmap0(dense_attention(t, layer.attention) + layer.out_bias))


def test_hgnn():
    layer, ball = HGNNConv(3, 4, PoincareBall(-K)), reference(-K)
    x, out = run(layer)
    assert_close(out, ball.expmap0(A_SYM @ ball.logmap0(x) @ layer.weight.T))


@pytest.mark.parametrize(("k", "name", "weights"), [(-K, "mean", A_ROW), (K, "symmetric", A_SYM)])
def test_hgcn(k, name, weights):
    layer, space = HGCNConv(3, 4, Stereographic(k), normalisation=name), reference(k)
    x, out = run(layer)
    assert_close(out, space.expmap0(weights @ space.logmap0(mobius_linear(space, layer, x))))


@pytest.mark.parametrize("k", [-K, K])
def test_kappa_gcn(k):
    layer, space = KappaGCNConv(3, 4, Stereographic(k)), reference(k)
    x, out = run(layer)
    u = space.mobius_matvec(layer.weight, x)
    factor = space.lambda_x(u, keepdim=True)
    middle = space.mobius_scalar_mul(
        torch.tensor(0.5), A_SYM @ (factor * u) / (A_SYM @ (factor - 1))
    )
    assert_close(out, space.mobius_scalar_mul(A_SYM.sum(1, keepdim=True), middle))


def test_lgcn():
    layer, sheet = (
        LGCNConv(3, 4, Lorentz(-K)),
        geoopt.Lorentz(torch.tensor(1 / K, dtype=torch.float64)),
    )
    x, out = run(layer)
    u = sheet.expmap0(pad(sheet.logmap0(x)[:, 1:] @ layer.weight.T + layer.bias, (1, 0)))
    q = sheet.expmap0(pad(layer.query(sheet.logmap0(u)[:, 1:]), (1, 0)))
    squared_distance = -2 / K - 2 * minkowski(q, q)
    assert_close(out, on_hyperboloid(A * (-(squared_distance / 2).clamp_max(1)).exp() @ u))


@pytest.mark.parametrize(("kind", "margin"), [(HyboNetConv, 0.1), (LResNetConv, 0.5)])
@pytest.mark.parametrize("width", [3, 4])
def test_hybonet_and_lresnet(kind, margin, width):
    layer = kind(3, width, Lorentz(-K), activation=torch.relu)
    x, out = run(layer)
    v = x.relu() @ layer.weight.T + layer.bias
    time = layer.log_time_range.exp() * v[:, :1].sigmoid() + K**-0.5 + margin
    mapped = torch.cat([time, (time**2 - 1 / K).sqrt() * normalize(v[:, 1:])], 1)
    expected = on_hyperboloid(A_ROW @ mapped)
    has_residual = kind is LResNetConv and width == 3
    assert_close(out, on_hyperboloid(x + expected) if has_residual else expected)


def test_gil():
    layer, ball = GILConv(3, 4, PoincareBall(-K), heads=2, activation=torch.tanh), reference(-K)
    x, out = run(layer)
    flat, curved, (p, q), start = layer.flat, layer.curved, layer.exchange, ball.logmap0(x)
    e = (dense_attention(start @ flat.weight.T, flat.attention) + flat.bias).tanh()
    u = mobius_linear(ball, curved, x)
    r = softmax_over_neighbours(ball.dist(u[:, None], u))
    h = ball.expmap0(
        (dense_attention(ball.logmap0(u), curved.attention, r) + curved.out_bias).tanh()
    )
    pull = p * ball.dist(h, ball.expmap0(e), keepdim=True)
    h = ball.mobius_add(h, ball.mobius_scalar_mul(pull, ball.expmap0(e)))
    e = e + q * (ball.logmap0(h) - e).square().sum(1, keepdim=True) * ball.logmap0(h)
    assert_close(out, h)
    assert_close(layer.interact(start, start, Adjacency.from_edge_index(EDGE_INDEX, NODES))[0], e)


@every_layer
def test_renumbering_nodes_renumbers_the_result(name, k):
    layer, edge_index = make_layer(name, 3, 4, k, True), random_graph(20, 60)
    x, order = layer.manifold.exp0(0.3 * torch.randn(20, 3)), torch.randperm(20)
    assert_close(layer(x[order], order.argsort()[edge_index]), layer(x, edge_index)[order])


@every_layer
@pytest.mark.parametrize("size", [0, 1e-8, 1, 1e4])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_extreme_inputs_stay_on_the_manifold_with_finite_gradients(name, k, size, dtype):
    layer = make_layer(name, 4, 4, k, True).to(dtype)
    v = size * torch.randn(NODES, 4, dtype=dtype)
    v[0], v[2], v[3] = v[1], -v[1], 0  # Equal points, opposite points and a row of zeros.
    out = layer(layer.manifold.exp0(v.requires_grad_()), EDGE_INDEX)
    assert_on(layer.manifold, out)
    out.sum().backward()
    assert all(t.grad.isfinite().all() for t in [v, *layer.parameters()] if t.requires_grad)


@every_layer
def test_copies_dtypes_and_sparse_input_agree(name, k):
    layer, v = make_layer(name, 6, 4, k, True), 0.3 * torch.randn(NODES, 6).relu()
    adjacency = Adjacency.from_edge_index(EDGE_INDEX, NODES)
    out = layer.manifold.log0(layer(layer.manifold.exp0(v), EDGE_INDEX))
    close = {"rtol": 1e-3, "atol": 1e-4}
    assert_close(layer.in_tangent_space(SparseMatrix.from_tensor(v), adjacency), out, **close)
    double = copy.deepcopy(layer).double()
    assert_close(double.in_tangent_space(v.double(), adjacency).float(), out, **close)


@pytest.mark.parametrize(
    ("name", "k", "weights"),
    [
        ("hgnn", -1e-12, A_SYM),
        ("hgcn", -1e-12, A_ROW),
        ("kappa-gcn", -1e-12, A_SYM),
        ("kappa-gcn", 1e-12, A_SYM),
        ("spherical-gcn", 1e-12, A_SYM / A_SYM.sum(1, keepdim=True)),
    ],
)
def test_tiny_curvature_gives_a_flat_convolution(name, k, weights):
    layer, v = make_layer(name, 3, 4, k, False), torch.randn(NODES, 3)
    out = layer.manifold.log0(layer(layer.manifold.exp0(v), EDGE_INDEX))
    assert_close(out, weights.float() @ v @ layer.weight.T)


@every_layer
def test_tiny_curvature_is_finite_in_every_layer(name, k):
    layer = make_layer(name, 3, 3, 1e-12 * k, False)
    assert layer(layer.manifold.exp0(torch.randn(NODES, 3)), EDGE_INDEX).isfinite().all()


@every_layer
def test_reset_parameters_undoes_training(name, k):
    layer = make_layer(name, 3, 4, k, True)
    for parameter in layer.parameters():
        torch.nn.init.constant_(parameter, 9)
    layer.reset_parameters()
    assert all((parameter != 9).all() for parameter in layer.parameters())


def test_kappa_gcn_leaves_a_lone_far_point_where_it_is():
    layer, v = KappaGCNConv(2, 2).double(), torch.tensor([[0, 4.5]]).double()
    torch.nn.init.eye_(layer.weight)
    out = layer(layer.manifold.exp0(v), torch.empty(2, 0).long())
    assert_close(layer.manifold.log0(out), v, rtol=1e-6, atol=1e-6)


def test_a_layer_refuses_another_manifold_and_half_precision():
    with pytest.raises(TypeError, match="needs a Sphere"):
        SphericalGCNConv(3, 4, PoincareBall())
    with pytest.raises(TypeError, match="float32 or float64"):
        HGCNConv(3, 4).bfloat16()(torch.zeros(NODES, 3).bfloat16(), EDGE_INDEX)
