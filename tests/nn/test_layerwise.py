"""LayerwiseGeoMoE against a dense implementation on geoopt's manifolds, and in a user's loop."""

import copy

import geoopt
import pytest
import torch
from torch.nn.functional import cross_entropy, layer_norm, normalize, one_hot, pad
from torch.testing import assert_close

from geomoe.datasets import load_dataset
from geomoe.nn import GeometricLoss, LayerwiseGeoMoE
from geomoe.transforms import OllivierRicci
from tests.nn.graphs import dense_with_loops, random_graph, weighted_graph

NODES, FEATURES, WIDTH, CLASSES = 12, 5, 6, 3
BALL, SPHERE = 0.05, 0.08  # The magnitudes of the two curvatures.


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_model(**options):
    curvatures = {"hyperbolic_curvature": -BALL, "spherical_curvature": SPHERE}
    model = LayerwiseGeoMoE(FEATURES, WIDTH, CLASSES, **curvatures, **options).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return model


def plain_experts(messages, biases, symmetric, mean):
    ball, unit = geoopt.PoincareBall(torch.tensor(BALL, dtype=torch.float64)), geoopt.Sphere()
    flat = symmetric @ messages + biases[0]
    moved = ball.mobius_add(ball.expmap0(messages), ball.expmap0(biases[1]))
    pole = torch.eye(WIDTH + 1, dtype=torch.float64)[0]
    points = unit.expmap(pole, SPHERE**0.5 * pad(messages + biases[2], (1, 0)))
    spherical = unit.logmap(pole, normalize(symmetric @ points))[:, 1:] / SPHERE**0.5
    return torch.stack([flat, mean @ ball.logmap0(moved), spherical])


def plain_label_summary(matrix, known_labels):
    """Return the smoothed means and the log counts of nearby labels, and the prior."""
    links = matrix.detach() * (1 - torch.eye(NODES))
    step = links / links.sum(1).clamp_min(1e-30)
    walks = [step.matrix_power(length) @ links for length in range(9)]
    known = (known_labels >= 0).double()
    targets = one_hot(known_labels.clamp_min(0), CLASSES) * known[:, None]
    prior, ranges = targets.sum(0) / known.sum(), []
    for reach, pseudo_count in [
        (links, 1),
        (walks[1].triu(1) + walks[1].tril(-1), 0.1),
        (sum(walks), 0.1),
    ]:
        count = (reach @ known)[:, None]
        means = (reach @ targets + pseudo_count * prior) / (count + pseudo_count)
        ranges.append(torch.cat([means - prior, count.log1p() / 2], 1))
    return torch.stack(ranges, 1), prior


def plain_model(model, x, matrix, curvature, known_labels=None):
    """Return the logits, the last experts and the gate's weights, in float64."""

    def affine(layer, values):
        return values @ layer.weight.double().T + layer.bias

    def norm(layer, values):
        return layer_norm(values, (WIDTH,)) * layer.weight + layer.bias

    degrees = matrix.sum(1, keepdim=True)
    symmetric, mean = matrix / (degrees * degrees.T).sqrt(), matrix / degrees
    summary = torch.empty(NODES, 0).double()
    if known_labels is not None:
        summary, prior = plain_label_summary(matrix, known_labels)
    state = x.double() @ model.feature_map.weight.double().T
    state = (state + affine(model.dense_map, summary.flatten(1))).relu()

    gate = model.gate
    hidden = affine(gate.conv, symmetric @ state.detach()).relu()
    logits = affine(gate.out, affine(gate.hidden, hidden).relu())
    if model.gate_lean:
        region = torch.stack([curvature == 0, curvature < 0, curvature > 0, curvature], 1)
        logits = logits + region @ model.gate_lean.weight.to(region).T
    weights = (logits / model.gate_temperature).softmax(1)

    for block in model.blocks:
        normed = norm(block.norm, state)
        biases = [layer.bias.double() for layer in block.layers]
        experts = plain_experts(normed @ block.layers[0].weight.double().T, biases, symmetric, mean)
        update = (affine(block.root, normed) + torch.einsum("ne,enc->nc", weights, experts)).relu()
        state = state + (
            affine(block.feed_forward, update) if hasattr(block.feed_forward, "weight") else update
        )

    state = norm(model.norm, state)
    state = state + affine(model.head_out, affine(model.head_in, state).relu())
    logits = affine(model.classifier, state)
    if known_labels is not None:
        excess = summary[..., :-1]
        votes = torch.cat([excess, ((excess + prior + 0.01) / (prior + 0.01)).log() / 4], 1)
        trust = state @ model.label_votes.weight.double().T + 5 * model.label_votes.bias
        logits = logits + torch.einsum("nr,nrc->nc", trust, votes)
    return logits, experts, weights


def assert_same_values_and_gradients(output, expected, inputs, dtype):
    actual = output.logits, output.routing.experts, output.routing.weights
    probes = [torch.randn_like(part) for part in expected]
    results = []
    for parts in (actual, expected):
        loss = sum((part * probe).sum() for part, probe in zip(parts, probes, strict=True))
        results.append([*parts, *torch.autograd.grad(loss, inputs)])
    tolerance = 1e-3 if dtype == torch.float32 else 1e-5
    assert_close(*results, check_dtype=False, rtol=tolerance, atol=tolerance)


# In float32 the experts run in one kernel, unless the weights need a gradient.
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("weights", ["none", "constant", "learned"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "num_layers": 3,
            "feed_forward": True,
            "gate_sees_curvature": True,
            "gate_temperature": 0.5,
        },
    ],
)
def test_values_and_gradients_match_a_dense_implementation(options, weights, dtype):
    model, edge_index = random_model(**options).to(dtype), random_graph(NODES, 30)
    x, curvature = torch.randn(NODES, FEATURES, dtype=dtype), torch.randint(-2, 3, (NODES,)) / 4
    inputs, edge_weight = [x.requires_grad_(), *model.parameters()], None
    if weights != "none":
        edge_weight = 0.1 + 2 * torch.rand(30, dtype=dtype)
        inputs += [edge_weight.requires_grad_()] if weights == "learned" else []
    output = model.run(x, edge_index, curvature, edge_weight=edge_weight)
    expected = plain_model(model, x, dense_with_loops(edge_index, NODES, edge_weight), curvature)
    assert_same_values_and_gradients(output, expected, inputs, dtype)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_known_labels_match_a_dense_implementation(is_weighted):
    model, x = random_model(label_inputs=True), torch.randn(NODES, FEATURES)
    (edge_index, edge_weight), labels = weighted_graph(NODES, 20), torch.randint(-1, 3, (NODES,))
    edge_weight = edge_weight if is_weighted else None
    output = model.run_with_labels(x, edge_index, labels, edge_weight=edge_weight)
    expected = plain_model(model, x, dense_with_loops(edge_index, NODES, edge_weight), None, labels)
    assert_same_values_and_gradients(output, expected, [*model.parameters()], torch.float32)


@pytest.mark.parametrize("components", [0, 2])
def test_a_call_without_labels_knows_none(components):
    model = random_model(label_inputs=True, label_components=components)
    x, edge_index, unknown = (
        torch.randn(NODES, FEATURES),
        random_graph(NODES, 30),
        -torch.ones(NODES).long(),
    )
    assert_close(model.run_with_labels(x, edge_index, unknown).logits, model(x, edge_index))
    some_known = torch.arange(NODES) % 4 - 1
    assert not torch.allclose(
        model.run_with_labels(x, edge_index, some_known).logits, model(x, edge_index)
    )


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, torch.zeros(NODES).long(), "label_inputs=True"),
        ({"label_inputs": True}, torch.zeros(NODES), "an integer for each node"),
        ({"label_inputs": True}, torch.zeros(NODES - 1).long(), "an integer for each node"),
        ({"label_inputs": True}, torch.full((NODES,), CLASSES), "classes below 3"),
        ({"label_inputs": True, "dense_channels": 2}, torch.zeros(NODES).long(), "dense_x"),
    ],
)
def test_unusable_calls_are_refused(options, labels, message):
    x, edge_index = torch.randn(NODES, FEATURES), random_graph(NODES, 30)
    with pytest.raises(ValueError, match=message):
        random_model(**options).run_with_labels(x, edge_index, labels)


@pytest.mark.parametrize(
    "options",
    [
        {"num_layers": 0},
        {"experts": ["flat"]},
        {"experts": {"spherical": "hgcn"}},
        {"spherical_curvature": -1},
    ],
)
def test_unusable_arguments_are_refused(options):
    with pytest.raises(ValueError, match=r"must be|is one of"):
        LayerwiseGeoMoE(FEATURES, WIDTH, CLASSES, **options)


def test_the_first_call_fits_the_feature_components_and_later_calls_keep_them():
    model, edge_index = random_model(feature_components=2), random_graph(NODES, 30)
    x = torch.randn(NODES, FEATURES)
    logits = model(x, edge_index)
    directions = torch.linalg.svd(x).Vh[:2]
    assert_close(
        (normalize(model.components) @ directions.T).abs(), torch.eye(2), atol=1e-3, rtol=0
    )
    model(torch.randn(NODES, FEATURES), edge_index)
    assert torch.equal(model(x, edge_index), logits)


def test_copies_and_sparse_features_predict_the_same():
    model, other = random_model(), random_model()
    x, edge_index = torch.randn(NODES, FEATURES).relu(), random_graph(NODES, 30)
    logits = model(x, edge_index)
    other.load_state_dict(model.state_dict())
    assert torch.equal(other(x, edge_index), logits)
    assert torch.equal(copy.deepcopy(model)(x, edge_index), logits)
    assert_close(model(x.to_sparse(), edge_index), logits)


def test_reset_parameters_gives_the_distributions_of_a_new_model():
    options = {"label_inputs": True, "gate_sees_curvature": True, "learn_curvature": True}
    new, reset = (LayerwiseGeoMoE(99, 64, 9, feature_components=8, **options) for _ in range(2))
    for tensor in reset.state_dict().values():
        tensor.fill_(9)
    reset.reset_parameters()
    for name, expected in new.state_dict().items():
        actual = reset.state_dict()[name]
        assert actual.abs().max() == pytest.approx(expected.abs().max().item(), rel=0.9), name
        if actual.numel() > 100:
            assert actual.std() == pytest.approx(expected.std().item(), rel=0.15), name


def test_it_learns_in_a_users_loop_and_its_gate_follows_curvature():
    data = OllivierRicci()(load_dataset("demo"))
    model, geometric_loss = LayerwiseGeoMoE(data.num_features, 16, 4), GeometricLoss()
    optimiser, alignment = torch.optim.Adam(model.parameters(), lr=0.01), []
    for _ in range(100):
        optimiser.zero_grad()
        output = model.run(data.x, data.edge_index)
        terms = geometric_loss.terms(output, data.curvature)
        loss = cross_entropy(output.logits[data.train_mask], data.y[data.train_mask])
        sum(terms.values(), loss).backward()
        optimiser.step()
        alignment.append(terms["alignment"].item())
    is_right = model.eval()(data.x, data.edge_index).argmax(1) == data.y
    assert is_right[data.test_mask].float().mean() > 0.8
    assert alignment[-1] < 0.8 * alignment[0]
