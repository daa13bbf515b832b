from math import exp, log, sqrt

import pytest
import torch
from torch.nn.functional import cosine_similarity

from geomoe.nn import GeometricLoss, losses
from geomoe.nn.losses import alignment_loss, consistency_loss, contrastive_loss, hard_negatives
from geomoe.nn.network import Output, Routing
from geomoe.nn.regions import GEOMETRIES, log_targets, regions


def sigmoid(value):
    return 1 / (1 + exp(-value))


def test_equation_7():
    raw = [sigmoid((0.1 - 0.3) / 0.2), sigmoid((0.3 - 0.1) / 0.2), sigmoid((-0.3 - 0.1) / 0.2)]
    targets = log_targets(torch.tensor([-0.3]), 0.1, 0.2).exp()[:, 0]
    assert targets.tolist() == pytest.approx([value / sum(raw) for value in raw])


def test_equation_9_and_a_missing_expert():
    curvature = torch.tensor([-0.5, -0.25, 0, 0.125, 0.25, 0.5])
    assert regions(curvature, 0.25).tolist() == [1, 0, 0, 0, 0, 2]
    assert regions(curvature, 0.25, ("euclidean", "hyperbolic")).tolist() == [1, 0, 0, 0, 0, 0]
    targets = log_targets(curvature, 1e-4, 1e-6, ("euclidean", "hyperbolic")).exp()
    assert targets[:, -1].tolist() == pytest.approx([1, 0])


def test_equation_8():
    target = torch.tensor([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]]).T
    weights = torch.tensor([[0.25, 0.5, 0.25], [0.1, 0.1, 0.8]]).T
    expected = (0.5 * log(2) + 0.25 * log(0.5) + 0) / 2
    assert alignment_loss(weights.log(), target.log()) == pytest.approx(expected)


def two_nodes():
    """Node 0 is flat and node 1 hyperbolic. Returns the output, and equation 10 worked by hand."""
    fused = torch.tensor([[1.0, 0], [1, 1]])
    experts = torch.tensor([[[2.0, 0], [1, 0]], [[0, 1], [3, 3]], [[-1, 0], [1, -1]]])
    cosines = [[1, 0, -1, sqrt(0.5)], [1, sqrt(0.5), 0, sqrt(0.5)]]  # The positive comes first.
    by_hand = sum(-log(exp(row[0] / 0.5) / sum(exp(c / 0.5) for c in row)) for row in cosines) / 2
    return Output(fused, fused, Routing(GEOMETRIES, experts, torch.full((3, 2), -log(3)))), by_hand


def test_equation_10_passes_over_absent_negatives():
    output, by_hand = two_nodes()
    negatives = torch.tensor([[1, 0], [-1, -1]])
    region = torch.tensor([0, 1])
    loss = contrastive_loss(output.embedding, output.routing.experts, region, negatives, 0.5)
    assert loss == pytest.approx(by_hand)


def test_the_weighted_sum_of_both():
    output, by_hand = two_nodes()
    loss = GeometricLoss(2, 3, curvature_threshold=0.1, curvature_smoothing=1e-3)
    assert loss(output, torch.tensor([0, -0.5])) == pytest.approx(2 * log(3) + 3 * by_hand)


@pytest.mark.parametrize("by_region", [True, False])
def test_mining_finds_what_sorting_finds(by_region, monkeypatch):
    monkeypatch.setattr(losses, "_SIMILARITIES_AT_ONCE", 100)
    torch.manual_seed(0)
    positives, fused = torch.randn(2, 30, 5)
    groups = torch.randint(3, (30,)) if by_region else torch.arange(30)
    actual = hard_negatives(positives, fused, groups, 3, None)
    for node in range(30):
        others = [other for other in range(30) if groups[other] != groups[node]]
        others.sort(key=lambda other: -cosine_similarity(positives[node], fused[other], dim=0))
        assert actual[:, node].tolist() == others[:3]


def test_mining_in_a_pool_and_without_candidates():
    positives, fused = torch.randn(2, 500, 5)
    groups = torch.arange(500) % 2
    actual = hard_negatives(positives, fused, groups, 2, 40)
    assert len(actual.unique()) <= 40
    assert (groups[actual] != groups).all()
    assert (hard_negatives(positives, fused, 0 * groups, 2, 40) == -1).all()


def test_negatives_are_mined_on_schedule_and_for_each_new_graph(monkeypatch):
    searches = []
    monkeypatch.setattr(
        "geomoe.nn.losses.hard_negatives", lambda *a: searches.append(1) or hard_negatives(*a)
    )
    output, curvature, loss = (
        two_nodes()[0],
        torch.tensor([0, -0.5]),
        GeometricLoss(mining_interval=3),
    )
    before = [loss(output, curvature) for _ in range(7)][-1]
    assert len(searches) == 3
    assert loss(output, curvature.neg_()) != before
    loss(output, curvature.clone())
    assert len(searches) == 5


def test_consistency_is_grands():
    views = [torch.randn(5, 3, requires_grad=True) for _ in range(3)]
    probabilities = [view.softmax(1) for view in views]
    powers = (sum(probabilities) / 3).detach() ** (1 / 0.3)
    target = powers / powers.sum(1, keepdim=True)
    expected = sum((view - target).square().sum(1).mean() for view in probabilities) / 3
    actual = consistency_loss(views, 0.3)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, views) for loss in (actual, expected)))
