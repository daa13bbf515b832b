"""Each kernel against its plain PyTorch version in double precision, in value and in gradient."""

from functools import partial

import pytest
import torch
from torch.testing import assert_close

from geomoe.nn import GeoMoE, PoincareBall, Sphere, Stereographic
from geomoe.nn.adjacency import Adjacency
from geomoe.nn.conv import make_layer
from geomoe.nn.kernels.attention import attention_mean, plain_attention_mean
from geomoe.nn.kernels.ball import mobius_bias, plain_mobius_bias
from geomoe.nn.kernels.dropout import dropout, relu_dropout, sparse_dropout
from geomoe.nn.kernels.mixture import fused_mixture, supports_fused_mixture
from geomoe.nn.kernels.sphere import plain_spherical_mean, spherical_mean
from geomoe.nn.models.gate import Gate
from geomoe.nn.sparse import SparseMatrix
from geomoe.training.runtime import Runtime
from tests.nn.graphs import random_graph

NODES = 40
ADJACENCY = Adjacency.from_edge_index(random_graph(NODES, 150), NODES)
every_width = pytest.mark.parametrize("width", [1, 5, 16, 37])
every_size = pytest.mark.parametrize("size", [0, 1e-5, 0.1, 1.5, 30])
every_curvature = pytest.mark.parametrize(("k", "learnable"), [(1.0, False), (0.4, True)])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_same_results(fused, plain, *arguments, parameters=()):
    """Compare `fused` in float32 with `plain` in float64, in value and in every gradient."""
    singles = [a.clone().requires_grad_() for a in arguments]
    doubles = [a.double().requires_grad_() for a in arguments]
    got, expected = fused(*singles), plain(*doubles)
    upstream = torch.randn_like(got)
    results = zip(
        [got, *torch.autograd.grad(got, [*singles, *parameters], upstream)],
        [expected, *torch.autograd.grad(expected, [*doubles, *parameters], upstream.double())],
        strict=True,
    )
    for ours, theirs in results:
        tolerance = 3e-4 * max([1, *theirs.detach().abs().flatten().tolist()])
        assert_close(ours.double(), theirs.double(), rtol=1e-3, atol=tolerance)


@every_width
@every_size
@every_curvature
@pytest.mark.parametrize("bias_size", [0, 0.6])
def test_mobius_bias(width, size, k, learnable, bias_size):
    ball = PoincareBall(-k, learnable)
    assert_same_results(
        lambda v, b: mobius_bias(ball, v, b),
        lambda v, b: plain_mobius_bias(ball, v, b),
        size * torch.randn(NODES, width) / width**0.5,
        bias_size * torch.randn(width) / width**0.5,
        parameters=list(ball.parameters()),
    )


@every_width
@every_size
@every_curvature
def test_spherical_mean(width, size, k, learnable):
    sphere = Sphere(k, learnable)
    assert_same_results(
        partial(spherical_mean, sphere, ADJACENCY.symmetric),
        partial(plain_spherical_mean, sphere, ADJACENCY.symmetric),
        size * torch.randn(NODES, width) / width**0.5,
        size * torch.randn(width) / (2 * width**0.5),
        parameters=list(sphere.parameters()),
    )


@every_width
@pytest.mark.parametrize("size", [0.1, 30])
def test_attention(width, size):
    assert_same_results(
        lambda *a: attention_mean(ADJACENCY.pattern, *a, 0),
        lambda *a: plain_attention_mean(ADJACENCY.pattern, *a, 0),
        size * torch.randn(NODES, width),
        torch.randn(2, width),
        torch.randn(width),
    )


def test_attention_on_a_sample_drops_what_the_plain_version_does():
    pattern = sampled_rows(300, 140).pattern
    tensors = [tensor.requires_grad_() for tensor in map(torch.randn, [(300, 37), (2, 37), 37])]

    def results(mean):
        torch.manual_seed(1)
        out = mean(pattern, *tensors, 0.3)
        return out, *torch.autograd.grad(out.square().sum(), tensors)

    assert_close(results(attention_mean), results(plain_attention_mean), rtol=1e-3, atol=1e-3)


def sampled_rows(nodes, rows):
    """Return a graph like a mini-batch's: it is asymmetric, and only the first nodes have a row."""
    whole = Adjacency.from_edge_index(random_graph(nodes, 4 * nodes), nodes)
    entries = int(whole.pattern.indptr[rows])
    pattern = whole.pattern.first_rows(rows, entries, nodes)
    return Adjacency(pattern, *(SparseMatrix(pattern, torch.rand(entries)) for _ in range(2)))


def mixed_layers(layers, adjacency, mapped, root, weights, rate):
    experts = torch.stack([layer.propagate(mapped, adjacency) for layer in layers])
    return dropout(((weights[..., None] * experts).sum(0) + root).relu(), rate, True), experts


def three_layers(width, bias_size):
    names = {"gcn": 0, "hgcn": -0.4, "spherical-gcn": 0.7}
    layers = [make_layer(name, width, width, k, False) for name, k in names.items()]
    for layer in layers:
        layer.bias.data = bias_size * torch.randn(width) / width**0.5
    return layers


@every_width
@every_size
@pytest.mark.parametrize("bias_size", [0, 0.6])
@pytest.mark.parametrize("used_outputs", [(0,), (1,), (0, 1)])
def test_the_fused_mixture_matches_the_layers(width, size, bias_size, used_outputs):
    adjacency, layers = sampled_rows(300, 140), three_layers(width, bias_size)
    assert supports_fused_mixture(layers)

    def through(mix, *tensors):
        results = mix(layers, adjacency, *tensors, 0)
        unused = 0 * sum(map(torch.sum, tensors))  # So that each has a gradient.
        return torch.cat([results[index].flatten() for index in used_outputs]) + unused

    assert_same_results(
        partial(through, fused_mixture),
        partial(through, mixed_layers),
        size * torch.randn(300, width) / width**0.5,
        torch.randn(140, width),
        torch.rand(3, 140),
        parameters=[layer.bias for layer in layers],
    )


def test_the_fused_mixture_drops_what_the_layers_do():
    adjacency, layers = sampled_rows(300, 140), three_layers(37, 0.6)
    tensors = [
        tensor.requires_grad_() for tensor in map(torch.randn, [(300, 37), (140, 37), (3, 140)])
    ]

    def results(mix):
        torch.manual_seed(1)
        out = mix(layers, adjacency, *tensors, 0.3)[0]
        return out, *torch.autograd.grad(out.square().sum(), tensors)

    assert_close(results(fused_mixture), results(mixed_layers), rtol=1e-3, atol=1e-3)


class DoubledGate(Gate):
    def forward(self, *arguments):
        return 2 * super().forward(*arguments)


def bend_outward(model):
    for layer in model.experts["hyperbolic"].layers:
        layer.manifold = Stereographic(1.0)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.gate.register_forward_hook(lambda *arguments: -arguments[2]),
        lambda model: setattr(model, "gate", DoubledGate(8, 5, 3)),
        lambda model: setattr(model, "gate", Gate(8, 7, 3)),
        lambda model: setattr(model.gate, "conv", make_layer("hgat", 8, 5, -1.0, False)),
        lambda model: model.experts["euclidean"].layers.append(make_layer("gcn", 5, 5, 0, False)),
        bend_outward,
    ],
)
def test_a_changed_part_of_the_papers_model_is_honoured(change):
    model, x = GeoMoE(8, 5, 4).eval(), torch.randn(NODES, 8)
    change(model)
    assert_close(model(x, ADJACENCY), model.double()(x.double(), ADJACENCY).float())


def test_attention_refuses_too_few_rows():
    with pytest.raises(ValueError, match="Expected 40 rows, and got 30"):
        make_layer("hgat", 8, 5, -1.0, False).in_tangent_space(torch.randn(30, 8), ADJACENCY)


def test_no_kernel_depends_on_the_number_of_threads():
    adjacency, layers = sampled_rows(3000, 2000), three_layers(70, 0.6)
    tensors = [
        tensor.requires_grad_() for tensor in map(torch.randn, [(3000, 70), (2000, 70), (3, 2000)])
    ]
    vectors = torch.randn(2, 70, requires_grad=True)

    def results(threads):
        with Runtime.choose("cpu", threads=threads).in_use(gradients=True):
            torch.manual_seed(1)
            out, experts = fused_mixture(layers, adjacency, *tensors, 0.3)
            outputs = [
                out,
                experts,
                mobius_bias(PoincareBall(), dropout(tensors[0], 0.5, True), layers[1].bias),
                spherical_mean(Sphere(), adjacency.mean, tensors[0], layers[2].bias),
                attention_mean(adjacency.pattern, tensors[0], vectors, layers[0].bias, 0.2),
            ]
            inputs = [*tensors, vectors, *(layer.bias for layer in layers)]
            return *outputs, *torch.autograd.grad(
                outputs, inputs, [tensor.detach() for tensor in outputs]
            )

    assert_close(results(3), results(1), rtol=0, atol=0)


def test_relu_and_dropout_in_one_pass():
    x = torch.randn(50, 37, requires_grad=True)

    def results(function):
        torch.manual_seed(1)
        out = function(x)
        return out, torch.autograd.grad(out, x, x.detach())

    assert_close(
        results(lambda x: relu_dropout(x, 0.3, True)),
        results(lambda x: dropout(x.relu(), 0.3, True)),
    )


def test_dropout_is_seeded_unbiased_and_the_same_going_back():
    x = torch.ones(2000, 100, requires_grad=True)
    out = dropout(x, 0.3, True)
    is_kept = (out > 0).float()
    assert_close(out.unique(), torch.tensor([0, 1 / 0.7]))
    assert is_kept.mean() == pytest.approx(0.7, abs=0.005)
    assert (is_kept.mean(0) - 0.7).abs().max() < 0.05
    assert (is_kept[:, 1:] * is_kept[:, :-1]).mean() == pytest.approx(0.49, abs=0.005)
    assert (is_kept * (dropout(x, 0.3, True) > 0)).mean() == pytest.approx(0.49, abs=0.005)
    assert_close(torch.autograd.grad(out.sum(), x)[0], out)
    torch.manual_seed(0)
    assert torch.equal(dropout(x, 0.3, True), out)
    assert dropout(x, 0.3, False) is x


def test_sparse_dropout_is_dropout_on_its_values():
    matrix = SparseMatrix.from_tensor(torch.randn(50, 30).relu())
    torch.manual_seed(1)
    thinned = sparse_dropout(matrix, 0.6, True)
    torch.manual_seed(1)
    zeroed = SparseMatrix(matrix.pattern, dropout(matrix.values, 0.6, True))
    assert len(thinned.values) < len(matrix.values) / 2
    assert torch.equal(thinned.to_dense(), zeroed.to_dense())
