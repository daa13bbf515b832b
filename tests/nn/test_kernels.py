"""Each kernel against its plain twin in double precision, in value and in gradient."""

import copy
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from geomoe.nn import GeoMoE, PoincareBall, Sphere, Stereographic
from geomoe.nn.adjacency import Adjacency
from geomoe.nn.conv import make_layer
from geomoe.nn.gate import Gate
from geomoe.nn.kernels.attention import attended, plain_attended
from geomoe.nn.kernels.ball import mobius_bias, plain_mobius_bias
from geomoe.nn.kernels.contrast import plain_similarities, similarities
from geomoe.nn.kernels.dense import dense, normed_maps, plain_dense, plain_normed_maps
from geomoe.nn.kernels.dropout import Mask, dropout, relu_dropout, sparse_dropout
from geomoe.nn.kernels.fusion import fuse, plain_fuse
from geomoe.nn.kernels.sphere import plain_spherical_mean, spherical_mean
from geomoe.nn.kernels.three_experts import are_three_experts, three_experts
from geomoe.nn.kernels.three_spaces import are_three_spaces, mixed_spaces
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


def assert_twins(fused, plain, *arguments, parameters=()):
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
    assert_twins(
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
    assert_twins(
        partial(spherical_mean, sphere, ADJACENCY.symmetric),
        partial(plain_spherical_mean, sphere, ADJACENCY.symmetric),
        size * torch.randn(NODES, width) / width**0.5,
        size * torch.randn(width) / (2 * width**0.5),
        parameters=list(sphere.parameters()),
    )


@every_width
@pytest.mark.parametrize("size", [0.1, 30])
def test_attention(width, size):
    assert_twins(
        lambda *a: attended(ADJACENCY.pattern, *a, 0),
        lambda *a: plain_attended(ADJACENCY.pattern, *a, 0),
        size * torch.randn(NODES, width),
        torch.randn(2, width),
        torch.randn(width),
    )


def test_attention_on_a_sample_drops_what_its_twin_does():
    pattern = sampled_rows(300, 140).pattern
    tensors = [own.requires_grad_() for own in map(torch.randn, [(300, 37), (2, 37), 37])]

    def results(mean):
        torch.manual_seed(1)
        out = mean(pattern, *tensors, 0.3)
        return out, *torch.autograd.grad(out.square().sum(), tensors)

    assert_close(results(attended), results(plain_attended), rtol=1e-3, atol=1e-3)


@every_width
def test_fusion(width):
    assert_twins(fuse, plain_fuse, torch.randn(3, NODES, width), torch.rand(3, NODES))


@pytest.mark.parametrize("width", [5, 16])
@pytest.mark.parametrize("count", [0, 3])
def test_similarities(width, count):
    others, fused = torch.randint(NODES, (count, NODES)), torch.randn(NODES, width)
    assert_twins(
        lambda *a: similarities(*a, others),
        lambda *a: plain_similarities(*a, others),
        fused,
        torch.randn(3, NODES, width),
    )


def sampled_rows(nodes, rows):
    """As a batch's sample is: only the leading nodes have a row, and they have no symmetry."""
    whole = Adjacency.from_edge_index(random_graph(nodes, 4 * nodes), nodes)
    entries = int(whole.pattern.indptr[rows])
    pattern = whole.pattern.first_rows(rows, entries, nodes)
    return Adjacency(pattern, *(SparseMatrix(pattern, torch.rand(entries)) for _ in range(2)))


def mixed_layers(layers, adjacency, sent, own, weights, rate):
    experts = torch.stack([layer.propagate(sent, adjacency) for layer in layers])
    return dropout((plain_fuse(experts, weights) + own).relu(), rate, True), experts


def three_layers(width, bias_size):
    names = {"gcn": 0, "hgcn": -0.4, "spherical-gcn": 0.7}
    layers = [make_layer(name, width, width, k, False) for name, k in names.items()]
    for layer in layers:
        layer.bias.data = bias_size * torch.randn(width) / width**0.5
    return layers


@every_width
@every_size
@pytest.mark.parametrize("bias_size", [0, 0.6])
@pytest.mark.parametrize("taken", [(0,), (1,), (0, 1)])
def test_three_spaces_in_one_pass(width, size, bias_size, taken):
    adjacency, layers = sampled_rows(300, 140), three_layers(width, bias_size)
    assert are_three_spaces(layers)

    def through(mix, *tensors):
        results = mix(layers, adjacency, *tensors, 0)
        unused = 0 * sum(map(torch.sum, tensors))  # So that each has a gradient.
        return torch.cat([results[place].flatten() for place in taken]) + unused

    assert_twins(
        partial(through, mixed_spaces),
        partial(through, mixed_layers),
        size * torch.randn(300, width) / width**0.5,
        torch.randn(140, width),
        torch.rand(3, 140),
        parameters=[layer.bias for layer in layers],
    )


def test_three_spaces_drop_what_their_twin_does():
    adjacency, layers = sampled_rows(300, 140), three_layers(37, 0.6)
    tensors = [own.requires_grad_() for own in map(torch.randn, [(300, 37), (140, 37), (3, 140)])]

    def results(mix):
        torch.manual_seed(1)
        out = mix(layers, adjacency, *tensors, 0.3)[0]
        return out, *torch.autograd.grad(out.square().sum(), tensors)

    assert_close(results(mixed_spaces), results(mixed_layers), rtol=1e-3, atol=1e-3)


def paper_layers(width, k, bias_size):
    kinds = [("gcn", 0), ("hgat", -k), ("spherical-gcn", k)]
    layers = [make_layer(name, width, width, k, False) for name, k in kinds]
    for bias in [layers[1].out_bias, *(layer.bias for layer in layers)]:
        bias.data = bias_size * torch.randn(width) / width**0.5
    return layers


@every_width
@every_size
@pytest.mark.parametrize(("k", "bias_size", "parts"), [(1.0, 0, 3), (0.3, 0.6, 4)])
def test_the_papers_three_experts(width, size, k, bias_size, parts):
    adjacency, layers = sampled_rows(300, 140), paper_layers(width, k, bias_size)
    assert are_three_experts(layers)
    in_doubles = [copy.deepcopy(layer).double() for layer in layers]
    mapped, gate_bias = size * torch.randn(300, parts, width) / width**0.5, torch.randn(width)

    def fused(mapped, gate_bias):
        if parts == 3:  # As a later layer gets them.
            mapped = mapped.transpose(0, 1).contiguous().transpose(0, 1)
        experts, gated = three_experts(layers, None, gate_bias, mapped, adjacency)
        return torch.cat([*experts, gated])

    def plain(mapped, gate_bias):
        each = zip(in_doubles, mapped.unbind(1), strict=False)
        gated = (adjacency.symmetric @ mapped[:, -1] + gate_bias).relu()[: 140 * (parts - 3)]
        return torch.cat([*(layer.propagate(own, adjacency) for layer, own in each), gated])

    assert_twins(fused, plain, mapped, gate_bias)
    upstream = torch.randn(140 * parts, width)
    ours, theirs = (
        torch.autograd.grad(
            out, [p for own in used for p in own.parameters() if p.dim() != 2], grad
        )
        for out, used, grad in [
            (fused(mapped, gate_bias), layers, upstream),
            (plain(mapped.double(), gate_bias.double()), in_doubles, upstream.double()),
        ]
    )
    assert_close(ours, theirs, rtol=2e-3, atol=5e-3, check_dtype=False)


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("shared_hops", [None, 2])
def test_the_papers_model_trains_alike_when_a_hook_keeps_its_experts_apart(depth, shared_hops):
    model, x = GeoMoE(9, 37, 4, num_layers=depth, shared_hops=shared_hops), torch.randn(NODES, 9)

    def results():
        torch.manual_seed(1)
        output = model.run(x, ADJACENCY)
        loss = output.logits.square().sum() + output.routing.experts.sin().sum()
        return output.logits, *torch.autograd.grad(loss, [*model.parameters()])

    together, heard = results(), []
    model.experts["spherical"].register_forward_hook(lambda *_: heard.append(True))
    assert_close(together, results(), rtol=1e-3, atol=1e-3)
    assert heard


class DoubledGate(Gate):
    def forward(self, *given):
        return 2 * super().forward(*given)


def bend_outward(model):
    for layer in model.experts["hyperbolic"].layers:
        layer.manifold = Stereographic(1.0)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.gate.register_forward_hook(lambda *given: -given[2]),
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
        own.requires_grad_() for own in map(torch.randn, [(3000, 70), (2000, 70), (3, 2000)])
    ]
    vectors, others = torch.randn(2, 70, requires_grad=True), torch.randint(2000, (2, 2000))

    norm, second = torch.nn.LayerNorm(70), torch.nn.Linear(70, 70)
    papers, mapped = paper_layers(70, 1.0, 0.6), torch.randn(3000, 4, 70, requires_grad=True)

    def results(threads):
        with Runtime.choose("cpu", threads=threads).in_use(gradients=True):
            torch.manual_seed(1)
            out, experts = mixed_spaces(layers, adjacency, *tensors, 0.3)
            found = [
                similarities(out, experts, others),
                mobius_bias(PoincareBall(), dropout(tensors[0], 0.5, True), layers[1].bias),
                spherical_mean(Sphere(), adjacency.mean, tensors[0], layers[2].bias),
                attended(adjacency.pattern, tensors[0], vectors, layers[0].bias, 0.2),
                fuse(experts, tensors[2]),
                dense(tensors[0], vectors),
                *normed_maps(tensors[0], norm, second.weight, second, 2000),
                *three_experts(papers, [Mask.draw(0.5)] * 3, second.bias, mapped, adjacency),
            ]
            inputs = [
                *tensors,
                vectors,
                mapped,
                papers[1].attention,
                *norm.parameters(),
                *second.parameters(),
                *(layer.bias for layer in layers),
            ]
            return *found, *torch.autograd.grad(found, inputs, [own.detach() for own in found])

    assert_close(results(3), results(1), rtol=0, atol=0)


@pytest.mark.parametrize("rows", [0, 1, 7, 300])
@pytest.mark.parametrize("shape", [(1, 5), (16, 3), (17, 3), (37, 70), (48, 600), (49, 9)])
@pytest.mark.parametrize("adds", [False, True])
def test_a_narrow_map(rows, shape, adds):
    tensors = [torch.randn(rows, shape[1]), torch.randn(shape)]
    if adds:
        assert_twins(
            dense, plain_dense, *tensors, torch.randn(shape[0]), torch.randn(rows, shape[0])
        )
    else:
        assert_twins(dense, torch.nn.functional.linear, *tensors)


@every_width
@pytest.mark.parametrize("rows", [0, 70, 301])
@pytest.mark.parametrize("has_first", [False, True])
def test_two_maps_of_normed_rows(width, rows, has_first):
    norm, second = torch.nn.LayerNorm(width), torch.nn.Linear(width, width)
    for parameter in norm.parameters():
        parameter.data.normal_()
    x, first = (torch.randn(n, width).add(1).requires_grad_() for n in (301, width))

    def results(maps):
        outs = maps(x, norm, first if has_first else None, second, rows)
        inputs = [x, *[first] * has_first, *norm.parameters(), *second.parameters()]
        return *outs, *torch.autograd.grad(outs, inputs, [out.detach().sin() for out in outs])

    assert_close(results(normed_maps), results(plain_normed_maps), rtol=1e-3, atol=2e-3)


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
    kept = (out > 0).float()
    assert_close(out.unique(), torch.tensor([0, 1 / 0.7]))
    assert kept.mean() == pytest.approx(0.7, abs=0.005)
    assert (kept.mean(0) - 0.7).abs().max() < 0.05
    assert (kept[:, 1:] * kept[:, :-1]).mean() == pytest.approx(0.49, abs=0.005)
    assert (kept * (dropout(x, 0.3, True) > 0)).mean() == pytest.approx(0.49, abs=0.005)
    assert_close(torch.autograd.grad(out.sum(), x)[0], out)
    torch.manual_seed(0)
    assert torch.equal(dropout(x, 0.3, True), out)
    assert dropout(x, 0.3, False) is x


def test_thinning_a_sparse_matrix_is_dropout_on_its_values():
    matrix = SparseMatrix.from_tensor(torch.randn(50, 30).relu())
    torch.manual_seed(1)
    thinned = sparse_dropout(matrix, 0.6, True)
    torch.manual_seed(1)
    zeroed = SparseMatrix(matrix.pattern, dropout(matrix.values, 0.6, True))
    assert len(thinned.values) < len(matrix.values) / 2
    assert torch.equal(thinned.to_dense(), zeroed.to_dense())
