"""Each kernel against its plain twin in double precision, in value and in gradient."""

import pytest
import torch
from torch.testing import assert_close

from geomoe.nn import PoincareBall, Sphere
from geomoe.nn.adjacency import Adjacency
from geomoe.nn.fused.attention import attention, plain_attention
from geomoe.nn.fused.ball import mobius_bias, plain_mobius_bias
from geomoe.nn.fused.contrast import plain_similarities, similarities
from geomoe.nn.fused.dropout import dropout, sparse_dropout
from geomoe.nn.fused.fusion import fuse, plain_fuse
from geomoe.nn.fused.sphere import plain_spherical_mean, spherical_mean
from geomoe.nn.sparse import SparseMatrix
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
        tolerance = 3e-4 * max(float(theirs.detach().abs().max()), 1)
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
        lambda v: spherical_mean(sphere, ADJACENCY.symmetric, v),
        lambda v: plain_spherical_mean(sphere, ADJACENCY.symmetric, v),
        size * torch.randn(NODES, width) / width**0.5,
        parameters=list(sphere.parameters()),
    )


@every_width
@pytest.mark.parametrize("size", [0.1, 30])
def test_attention(width, size):
    assert_twins(
        lambda *a: attention(ADJACENCY.pattern, *a),
        lambda *a: plain_attention(ADJACENCY.pattern, *a),
        size * torch.randn(NODES, width),
        torch.randn(2, width),
    )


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
