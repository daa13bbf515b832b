import math

import geoopt
import pytest
import torch
from torch.autograd import gradcheck
from torch.func import functional_call
from torch.testing import assert_close

from geomoe.nn import Euclidean, Lorentz, PoincareBall, Sphere, Stereographic

KINDS = [(PoincareBall, -1), (Stereographic, 1), (Sphere, 1), (Lorentz, -1)]
every_kind = pytest.mark.parametrize(("kind", "sign"), KINDS)
every_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


def vectors(seed, size=0.25, dtype=torch.float64):
    generator = torch.Generator().manual_seed(seed)
    return (size * torch.randn(2, 8, 3, generator=generator, dtype=torch.float64)).to(dtype)


def assert_on(manifold, x):
    assert x.isfinite().all()
    x, k = x.double(), float(torch.as_tensor(manifold.curvature).detach())
    if isinstance(manifold, Sphere):
        assert_close(k * x.square().sum(-1), torch.ones(len(x)).double(), atol=1e-5, rtol=0)
    elif isinstance(manifold, Lorentz):
        assert_close(x[:, 0], (x[:, 1:].square().sum(-1) - 1 / k).sqrt(), atol=0, rtol=1e-6)
    elif k < 0:
        assert (-k * x.square().sum(-1) < 1).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("k", [-2.0, -1.0, -0.3, 0.5, 1.0])
def test_the_stereographic_model_matches_geoopt(k, seed):
    ours, theirs = Stereographic(k), geoopt.Stereographic(torch.tensor(k, dtype=torch.float64))
    u, v = vectors(seed)
    x, y = ours.exp0(u), ours.exp0(v)
    assert_close(x, theirs.expmap0(u))
    assert_close(ours.log0(y), theirs.logmap0(y))
    assert_close(ours.add(x, y), theirs.mobius_add(x, y))
    assert_close(ours.exp(x, v), theirs.expmap(x, v))
    assert_close(ours.log(x, y), theirs.logmap(x, y))
    assert_close(ours.distance(x, y), theirs.dist(x, y))
    assert_close(ours.plane_distance(x, y, u), theirs.dist2plane(x, y, u, signed=True))


@pytest.mark.parametrize("k", [0.25, 1.0, 3.0])
def test_the_sphere_matches_geoopt(k):
    ours, unit, s = Sphere(k), geoopt.Sphere(), math.sqrt(k)
    u, v = vectors(0, 0.5)
    x, y, pole = ours.exp0(u), ours.exp0(v), torch.eye(4).double()[0]
    assert_close(s * x, unit.expmap(pole, s * torch.nn.functional.pad(u, (1, 0))))
    assert_close(s * ours.log0(x), unit.logmap(pole, s * x)[:, 1:])
    assert_close(s * ours.log(x, y), unit.logmap(s * x, s * y))
    assert_close(s * ours.exp(x, ours.log(x, y) / 2), unit.expmap(s * x, s * ours.log(x, y) / 2))
    assert_close(s * ours.distance(x, y), unit.dist(s * x, s * y))


@pytest.mark.parametrize("k", [-0.25, -1.0, -2.0])
def test_the_hyperboloid_matches_geoopt(k):
    ours, theirs = Lorentz(k), geoopt.Lorentz(torch.tensor(-1 / k, dtype=torch.float64))
    u, v = vectors(0, 0.6)
    x, y = ours.exp0(u), ours.exp0(v)
    assert_close(x, theirs.expmap0(torch.nn.functional.pad(u, (1, 0))))
    assert_close(ours.log0(x), theirs.logmap0(x)[:, 1:])
    assert_close(ours.log(x, y), theirs.logmap(x, y))
    assert_close(ours.exp(x, ours.log(x, y) / 2), theirs.expmap(x, ours.log(x, y) / 2))
    assert_close(ours.distance(x, y), theirs.dist(x, y))


@every_kind
def test_the_distance_matrix_holds_each_distance(kind, sign):
    manifold = kind(0.7 * sign)
    x, y = manifold.exp0(vectors(0))
    assert_close(manifold.distance_matrix(x[:3], y), manifold.distance(x[:3, None], y))


def test_flat_space():
    flat, (u, v) = Euclidean(), vectors(0)
    assert_close(flat.exp(flat.exp0(u), flat.log(u, v)), flat.log0(v))
    assert_close(flat.distance(u, v), torch.cdist(u, v).diagonal())


class AllMaps(torch.nn.Module):
    def __init__(self, manifold):
        super().__init__()
        self.manifold = manifold

    def forward(self, u, v):
        m = self.manifold
        x, y = m.exp0(u), m.exp0(v)
        return x, m.log0(y), m.log(x, y), m.exp(x, m.log(x, y) / 3), m.distance(x, y)


@every_kind
@pytest.mark.parametrize("size", [1e-4, 0.3])
def test_gradcheck_in_points_and_curvature(kind, sign, size):
    maps = AllMaps(kind(0.7 * sign, learnable=True))
    arguments = [*vectors(0, size)[:, :3], torch.tensor(0.1).double()]
    assert gradcheck(
        lambda u, v, stretch: functional_call(maps, {"manifold.log_stretch": stretch}, (u, v)),
        [argument.clone().requires_grad_() for argument in arguments],
        eps=1e-8,
    )


@every_kind
@every_dtype
@pytest.mark.parametrize("size", [0.0, 0.5])
def test_equal_points_and_the_zero_vector_have_finite_gradients(kind, sign, dtype, size):
    u, maps = vectors(0, size, dtype)[0].requires_grad_(), AllMaps(kind(float(sign), True))
    results = maps(u, u)
    assert not results[-1].any()
    for result in results:
        grads = torch.autograd.grad(result.sum(), [u, *maps.parameters()], retain_graph=True)
        assert all(grad.isfinite().all() for grad in grads)


@every_dtype
def test_opposite_points_on_the_sphere_have_finite_gradients(dtype):
    sphere = Sphere()
    x = sphere.exp0(torch.tensor([[0, 0], [0.3, -1.0]], dtype=dtype)).requires_grad_()
    assert_close(sphere.distance(x, -x), torch.full((2,), math.pi, dtype=dtype))
    for result in (sphere.distance(x, -x), sphere.log(x, -x), sphere.log0(-x), sphere.log0(x - x)):
        assert result.isfinite().all()
        assert torch.autograd.grad(result.sum(), x)[0].isfinite().all()


@every_kind
def test_any_tangent_norm_lands_on_the_manifold_in_both_dtypes(kind, sign):
    manifold = kind(float(sign))
    v = torch.logspace(-8, 3, 45).double()[:, None] * torch.tensor([0.6, -0.8]).double()
    single, double = manifold.exp0(v.float()), manifold.exp0(v)
    assert_on(manifold, single)
    assert_on(manifold, double)
    assert_close(single.double(), double, rtol=2e-5, atol=1e-6)
    assert_close(manifold.log0(single).double(), manifold.log0(double), rtol=1e-3, atol=0)
    assert_close(manifold.log0(double)[:32], v[:32], rtol=1e-10, atol=0)


@every_kind
@every_dtype
def test_tiny_curvature_is_the_euclidean_limit(kind, sign, dtype):
    manifold, (u, v) = kind(sign * 1e-12), vectors(0, 1.0, dtype)
    x, y = manifold.exp0(u), manifold.exp0(v)
    stretch = 2 if isinstance(manifold, Stereographic) else 1  # Its metric is 2|dx| at the origin.
    assert_close(x[:, -3:], u)
    assert_close(manifold.log0(x), u)
    assert_close(manifold.log(x, y)[:, -3:], v - u)
    assert_close(manifold.distance(x, y), stretch * (u - v).norm(dim=1))


@every_kind
@pytest.mark.parametrize("direction", [-1, 1])
def test_learned_curvature_keeps_its_sign_under_a_huge_step(kind, sign, direction):
    manifold = kind(float(sign), learnable=True)
    (direction * manifold.curvature).backward()
    torch.optim.SGD(manifold.parameters(), 1e6).step()
    assert 0 < sign * manifold.curvature < math.inf
    assert manifold.curvature != sign
    assert_on(manifold, manifold.exp0(vectors(0, dtype=torch.float32)[0]))


@pytest.mark.parametrize(("kind", "k"), [(PoincareBall, 1), (Sphere, -1), (Lorentz, 0)])
def test_curvature_of_the_wrong_sign_is_refused(kind, k):
    with pytest.raises(ValueError, match="curvature"):
        kind(k)
