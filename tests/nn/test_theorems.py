"""The paper's three theorems, each on a case that meets its premises."""

import math

import pytest
import torch

from geomoe.nn.fused.fusion import fuse
from geomoe.nn.losses import alignment_loss, contrastive_loss
from geomoe.nn.regions import log_targets, regions


@pytest.mark.parametrize("seed", range(3))
def test_fusion_beats_every_single_expert(seed):
    torch.manual_seed(seed)
    curvature = torch.tensor([0, -0.4, 0.4]).repeat(100)
    is_own = regions(curvature, 0.1) == torch.arange(3)[:, None]
    # Each expert is 0.1 from the truth in its own region and 1 from it elsewhere. The loss,
    # distance from the truth, is 1-Lipschitz.
    truth, error = torch.randn(300, 4), torch.nn.functional.normalize(torch.randn(3, 300, 4), dim=2)
    experts = truth + torch.where(is_own, 0.1, 1.0)[..., None] * error
    weights = log_targets(curvature, 0.1, 0.02).exp()
    gating_error = (weights - is_own.float()).abs().sum(0).mean()
    assert 0 < gating_error < 0.05

    fused_loss = (fuse(experts, weights) - truth).norm(dim=1).mean()
    assert fused_loss < (experts - truth).norm(dim=2).mean(1).min()
    assert fused_loss <= 0.1 + gating_error  # Equation 36, with L = 1 and M = 2.


@pytest.mark.parametrize(("threshold", "smoothing"), [(0.1, 0.05), (0.3, 0.1), (1e-4, 0.2)])
def test_weights_that_minimise_alignment_are_monotone_in_curvature(threshold, smoothing):
    outside = torch.linspace(threshold, 1, 20).double()
    inside = torch.linspace(0, threshold, 20).double()
    for expert, curvature, sign in [
        (2, outside, 1),
        (1, -outside, 1),
        (0, inside, -1),
        (0, -inside, -1),
    ]:
        target = log_targets(curvature, threshold, smoothing)
        assert (sign * target[expert].diff() > 0).all()
        # The loss is convex in the gate's logits, and flat at the target.
        logits = target.clone().requires_grad_()
        alignment_loss(logits.log_softmax(0), target).backward()
        assert logits.grad.abs().max() < 1e-12


@pytest.mark.parametrize("correlation", [0.0, 0.5, 0.9])
@pytest.mark.parametrize("temperature", [0.1, 0.5])
def test_the_contrastive_loss_bounds_mutual_information(correlation, temperature):
    torch.manual_seed(0)
    nodes, width, negatives = 20_000, 3, 8
    fused, noise = torch.randn(2, nodes, width)
    positive = correlation * fused + math.sqrt(1 - correlation**2) * noise
    information = -width / 2 * math.log(1 - correlation**2)
    # Two other experts and six other nodes, all drawn independently from the positive's marginal.
    experts = torch.cat([positive[None], torch.randn(2, nodes, width)])
    others = (torch.arange(nodes) + torch.arange(1, negatives - 1)[:, None]) % nodes
    loss = contrastive_loss(fused, experts, torch.zeros(nodes).long(), others, temperature)
    bound = math.log(negatives + 1) - loss
    assert bound <= information
    assert bound > 0.5 or correlation < 0.9  # It is not met merely by being useless.
