"""The paper's three theorems, each on a case that meets its premises."""

import math

import pytest
import torch
from torch.nn.functional import cross_entropy, one_hot

from geomoe.datasets import load_dataset
from geomoe.nn import GeometricLoss, GeoMoE
from geomoe.nn.losses import alignment_loss, contrastive_loss
from geomoe.nn.regions import log_targets, regions
from geomoe.transforms import OllivierRicci


def trained_on(data):
    model = GeoMoE(data.num_features, 16, 4, gate_sees_curvature=True)
    geometric_loss = GeometricLoss(alignment_weight=5, contrastive_weight=0)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(60):
        optimiser.zero_grad()
        output = model.run(data.x, data.edge_index, data.curvature)
        loss = cross_entropy(output.logits[data.train_mask], data.y[data.train_mask])
        (loss + geometric_loss(output, data.curvature)).backward()
        optimiser.step()
    return model.eval().requires_grad_(False)


@pytest.mark.parametrize("seed", range(3))
def test_a_trained_mixture_beats_each_of_its_experts(seed):
    """Its own experts, that is: the theorem says nothing of one that is trained alone."""
    torch.manual_seed(seed)
    data = OllivierRicci()(load_dataset("demo", seed))
    model = trained_on(data)
    output = model.run(data.x, data.edge_index, data.curvature)
    _, experts, log_weights = output.routing
    region = regions(data.curvature, model.curvature_threshold)
    regional = experts[region, torch.arange(data.num_nodes)]

    def losses(logits):
        return cross_entropy(logits, data.y, reduction="none")[data.test_mask]

    # The premise. Without the alignment loss, this error is above 1.
    gating_error = (log_weights.exp() - one_hot(region).T).abs().sum(0)
    assert gating_error.mean() < 0.1

    fused_loss = losses(output.logits)
    assert fused_loss.mean() < min(losses(model.classifier(expert)).mean() for expert in experts)
    # Equation 36, node by node. Cross-entropy is sqrt(2)-Lipschitz in the logits.
    lipschitz = math.sqrt(2) * torch.linalg.matrix_norm(model.classifier.weight, 2)
    spread = (experts - regional).norm(dim=2).amax(0)
    slack = (lipschitz * spread * gating_error / 2)[data.test_mask]
    assert (fused_loss <= losses(model.classifier(regional)) + slack + 1e-5).all()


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
