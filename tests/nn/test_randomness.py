"""A fit's generator gives what `torch.manual_seed` would, and leaves the global one alone."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from geomoe.nn import GeoMoE
from geomoe.nn.kernels.dropout import plain_dropout
from geomoe.nn.randomness import random_integers, random_permutation
from geomoe.training.random_stream import RandomStream

CPU = torch.device("cpu")
X = torch.linspace(0.1, 0.9, 40).view(5, 8)
NODES = torch.arange(40, dtype=torch.int32)


def from_stream(draw, redirect):
    before = torch.get_rng_state()
    with RandomStream(7, CPU).in_use(redirect):
        drawn = draw()
    assert torch.equal(torch.get_rng_state(), before)
    return drawn


def from_manual_seed(draw):
    with torch.random.fork_rng():
        torch.manual_seed(7)
        return draw()


def mixture_step():
    return GeoMoE(8, 4, 3)(X, torch.tensor([[0, 1], [1, 0]]), torch.zeros(5))


@pytest.mark.parametrize(
    "draw",
    [
        lambda: torch.rand(3) + torch.randn(3) + torch.randperm(3),
        lambda: torch.randint(9, (5,)) + torch.randint(2, 9, (5,)),
        lambda: torch.rand_like(X) + torch.randn_like(X) + torch.randint_like(X, 9),
        lambda: torch.bernoulli(X) + torch.normal(X, 1.0) + torch.poisson(X),
        lambda: torch.multinomial(X, 2),
        lambda: functional.dropout(X, 0.5) + functional.gumbel_softmax(X),
        lambda: functional.rrelu(-X, training=True),
        lambda: torch.native_dropout(X, 0.5, True)[0],
        lambda: functional.scaled_dot_product_attention(X, X, X, dropout_p=0.5),
        lambda: torch.distributions.Beta(X, X).sample(),
        lambda: torch.rand(3, generator=torch.Generator().manual_seed(1)),
        lambda: nn.GRU(8, 4, 2, dropout=0.5)(X)[0],
        lambda: nn.LazyLinear(2)(X),
        lambda: torch.compile(nn.Dropout(), backend="eager")(X),
        mixture_step,
    ],
)
def test_code_that_takes_no_generator_is_redirected(draw):
    assert torch.equal(from_stream(draw, redirect=True), from_manual_seed(draw))


@pytest.mark.parametrize(
    ("ours", "pytorchs"),
    [
        (lambda: plain_dropout(X.T, 0.3), lambda: functional.dropout(X.T, 0.3)),
        (lambda: random_integers(9, NODES), lambda: torch.randint_like(NODES, 9)),
        (lambda: random_permutation(9, CPU), lambda: torch.randperm(9)),
    ],
)
def test_our_draws_are_pytorchs(ours, pytorchs):
    assert torch.equal(from_stream(ours, redirect=False), from_manual_seed(pytorchs))
    assert torch.equal(from_manual_seed(ours), from_manual_seed(pytorchs))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointed_dropout_has_one_mask_forward_and_backward(reentrant):
    x = torch.ones(100, requires_grad=True)
    with RandomStream(7, CPU).in_use():
        dropped = checkpoint(functional.dropout, x, use_reentrant=reentrant)
    dropped.sum().backward()
    assert torch.equal(x.grad, dropped)
