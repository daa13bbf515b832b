"""The distinctive step of each baseline that PyG lacks, against its equations written out."""

import inspect
import itertools
import math

import networkx as nx
import pytest
import torch
from scipy.integrate import solve_ivp
from torch.nn import functional
from torch.testing import assert_close
from torch_geometric.utils import from_networkx

from geomoe.config.models import MODELS
from geomoe.config.recipes import DatasetProfile, resolve_settings
from geomoe.nn.adjacency import Adjacency
from geomoe.nn.baselines import (
    ACMP,
    DGMAE,
    RNCGLN,
    GraphCON,
    GraphMoRE,
    MotifRGC,
    dgmae,
    graphmore,
    motifrgc,
    nodeformer,
    rncgln,
)
from geomoe.nn.baselines.ode import DotAttention
from geomoe.nn.sparse import SparseMatrix

NODES = 7
GRAPH = nx.Graph([(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 5), (5, 6)])
EDGES = from_networkx(GRAPH).edge_index
LOOPED = torch.tensor(nx.to_numpy_array(GRAPH), dtype=torch.float32) + torch.eye(NODES)
SIZES = {"hidden_channels": 4, "num_layers": 3, "dropout": 0.0}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def adjacency():
    return Adjacency.from_edge_index(EDGES, NODES)


def dense_attention(module, x):
    heads = zip(
        *(layer(x).chunk(module.heads, 1) for layer in (module.query, module.key)), strict=True
    )
    scores = [q @ k.T / math.sqrt(q.size(1)) for q, k in heads]
    return sum(head.masked_fill(LOOPED == 0, -torch.inf).softmax(1) for head in scores) / len(
        scores
    )


def test_attention_over_neighbours(adjacency):
    module, x = DotAttention(4, 2), torch.randn(NODES, 4)
    assert_close(module(x, adjacency).to_dense(), dense_attention(module, x))


def test_graphcons_oscillation():
    model, x = GraphCON(5, 2, **SIZES, input_dropout=0), torch.randn(NODES, 5)
    model.shares.data = torch.randn(3)
    (a, b, c), start = model.shares.sigmoid(), model.input(x)
    coupling, position, velocity = dense_attention(model.attention, start), start, start
    for _ in range(3):
        velocity = velocity + (1 - b) * (coupling @ position - position - velocity) + b * start
        position = position + (1 - c) * a * velocity + c * start
    assert_close(model(x, EDGES), model.classifier(position.relu()))


@torch.no_grad()
def test_acmp_follows_its_equation_as_an_adaptive_solver_does():
    model, x = ACMP(5, 2, **SIZES, input_dropout=0, repulsion=0.1), torch.randn(NODES, 5)
    model.well.fill_(-1.5)
    model.source.fill_(0.2)
    start = model.input(x)
    coupling = (dense_attention(model.attention, start) - 0.1 * LOOPED).numpy()

    def slope(_, flat):
        state = flat.reshape(NODES, 4)
        well = state * (1 - state**2) / (1 + math.exp(1.5))
        return (0.5 * (coupling @ state - state) + well + 0.2 * start.numpy()).ravel()

    solved = solve_ivp(slope, (0, 3), start.flatten().numpy(), rtol=1e-8, atol=1e-8).y[:, -1]
    assert_close(
        model.run(x, EDGES).embedding.flatten(), torch.tensor(solved).float(), atol=5e-3, rtol=0
    )


def test_nodeformers_features_estimate_the_softmax():
    layer = nodeformer.KernelAttention(4, 1, 40_000, 1, temperature=0.5)
    queries, keys = 0.4 * torch.randn(2, NODES, 1, 4)
    ours = [
        layer.kernel(u, layer.directions, over) for u, over in [(queries, (2,)), (keys, (0, 2))]
    ]
    actual = nodeformer.kernel_attention(*ours, torch.eye(NODES)[:, None], torch.ones(NODES, 1, 1))[
        :, 0
    ]
    assert_close(actual, (queries[:, 0] @ keys[:, 0].T / (0.5 * 2)).softmax(1), atol=0.01, rtol=0)


def test_nodeformers_draws_edge_loss_and_second_hop(adjacency):
    queries, keys, values, weights = torch.rand(4, NODES, 2, 3)
    scores = torch.einsum("ihm,jhm->hij", queries, keys)
    draws = [
        functional.normalize(scores * draw[:, None], 1, 2) for draw in weights.permute(2, 1, 0)
    ]
    expected = torch.einsum("hij,jhd->ihd", sum(draws) / 3, values)
    assert_close(nodeformer.kernel_attention(queries, keys, values, weights), expected)
    logs = functional.normalize(scores, 1, 2).log() / LOOPED.sum(1, keepdim=True)
    assert_close(
        nodeformer.edge_loss(queries, keys, adjacency.pattern), -logs[:, LOOPED > 0].mean()
    )
    near = (LOOPED @ LOOPED > 0).float()
    assert_close(
        nodeformer.two_hops(adjacency).to_dense(), near / near.sum(1).outer(near.sum(1)).sqrt()
    )


def test_rncglns_attention_and_graph_loss(adjacency, monkeypatch):
    monkeypatch.setattr(rncgln, "_ROWS_AT_ONCE", 3)
    model, x = RNCGLN(5, 2, **SIZES, heads=2), torch.randn(NODES, 5)
    block, z = model.blocks[0], torch.randn(NODES, 4)
    heads = zip(*(part.chunk(2, 1) for part in block.maps(z).chunk(3, 1)), strict=True)
    results = [q.softmax(1) @ k.softmax(0).T @ v for q, k, v in heads]
    assert_close(block.attention(z), block.out(torch.cat(results, 1)))
    z, walks = (
        model.state_norm(model.input(model.norm(x))),
        functional.normalize(LOOPED, 1).matrix_power(4),
    )
    likeness = (functional.cosine_similarity(z[:, None], z[None], 2) * (1 - torch.eye(NODES))).exp()
    expected = -((walks * likeness).sum(1) / likeness.sum(1)).log().mean()
    actual = model.penalty(model.run(x, adjacency), adjacency)
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(loss, model.input.weight) for loss in (actual, expected)))


def test_rncgln_without_its_input_norm_and_double_softmax():
    x, logits, labels = torch.randn(NODES, 5), torch.randn(NODES, 2), torch.arange(NODES) % 2
    plain = RNCGLN(5, 2, **SIZES, heads=2, input_norm=False, double_softmax=False)
    assert_close(plain.normed_input(x), plain.input(x))
    for model, scores in [(plain, logits), (RNCGLN(5, 2, **SIZES, heads=2), logits.softmax(1))]:
        expected = -scores.log_softmax(1)[range(NODES), labels].mean()
        assert_close(model.classification_loss(logits, labels), expected)


def test_graphmore_can_freeze_all_but_its_classifier():
    assert not GraphMoRE(5, 2).stages()[0].freezes
    model = GraphMoRE(5, 2, freeze_experts=True)
    still_training = set(model.parameters()) - set(model.stages()[0].freezes)
    assert still_training == {*model.hidden.parameters(), *model.classifier.parameters()}


def test_rncglns_norm_of_sparse_features():
    model, x = RNCGLN(5, 2, **SIZES, heads=2), torch.randn(NODES, 5).relu()
    x[0] = 0
    for parameter in model.norm.parameters():
        parameter.data.normal_()
    assert_close(model.normed_input(SparseMatrix.from_tensor(x)), model.input(model.norm(x)))


@torch.no_grad()
def test_rncgln_teaches_itself_and_a_copy_carries_that_on(adjacency):
    sizes, x = (
        SIZES | {"heads": 2, "self_training_from": 5, "kept_share": 0.3},
        torch.randn(NODES, 5),
    )
    model, other = RNCGLN(5, 2, **sizes), RNCGLN(5, 2, **sizes)
    model.classifier.weight.mul_(20)
    output = model.run(x, adjacency)
    before = model.penalty(output, adjacency)
    model.learn_from_best(4, lambda: output)
    assert model.penalty(output, adjacency) == before
    model.learn_from_best(5, lambda: output)
    assert (model.walks(adjacency) > 0).sum(1).max() == 2
    other.load_state_dict(model.state_dict())
    assert other.penalty(output, adjacency) == model.penalty(output, adjacency) != before


def test_dgmaes_loss_and_gradient_at_the_features_full_width(adjacency, monkeypatch):
    model, x = DGMAE(5, 2, **SIZES, heads=2).eval(), torch.randn(NODES, 5)
    for parameter in (model.token, model.decoder.bias):
        parameter.data.normal_()
    pattern, order = adjacency.pattern, torch.randperm(NODES)
    is_kept = (torch.rand(len(pattern.columns)) < 0.6) & (pattern.rows != order[-1])
    monkeypatch.setattr(torch, "randperm", lambda *_, **__: order)
    monkeypatch.setattr(dgmae, "keep_probabilities", lambda _: is_kept.float())

    def error(actual, wanted, nodes, power):
        return (1 - functional.cosine_similarity(actual, wanted))[nodes].pow(power).mean()

    masked, shown = order[:3], order[3:]
    is_masked = torch.isin(torch.arange(NODES), masked)[:, None]
    hidden = model.bridge(model.represent(torch.where(is_masked, model.token, x), adjacency))
    rebuilt = model.decoder(hidden * ~is_masked, EDGES)
    links = adjacency.weighted(is_kept.float()).to_dense()
    roots = links.sum(1).rsqrt().nan_to_num(posinf=0).diag()
    differences = (torch.eye(NODES) - roots @ links @ roots) @ x
    whole = model.projection(model.projector(model.represent(x, adjacency)))
    expected = 0.9 * error(rebuilt, x, masked, 3)
    expected = expected + 0.1 * error(whole - rebuilt, differences, shown, 4)
    actual, weights = model.pretraining_loss(x, adjacency, None), model.stages()[0].freezes
    assert_close(actual, expected)
    assert_close(
        *(torch.autograd.grad(loss, weights) for loss in (actual, expected)), atol=1e-4, rtol=1e-3
    )


def test_dgmae_more_often_keeps_an_edge_with_little_attention():
    chances = dgmae.keep_probabilities(torch.tensor([0.05, 0.3, 0.9]))
    assert chances.tolist() == sorted(chances.tolist(), reverse=True)
    assert chances.mean() == pytest.approx(0.3)


def test_graphmores_first_stage_scores_links_by_gated_distances(adjacency, monkeypatch):
    model, x = GraphMoRE(5, 2, hidden_channels=4).eval(), torch.randn(NODES, 5)
    others = torch.randint_like(EDGES, NODES)
    monkeypatch.setattr(graphmore, "_sample_edges", lambda _: EDGES)
    monkeypatch.setattr(graphmore, "random_integers", lambda *_: others)
    routing = model.run(x, EDGES).routing

    def distance(i, j):
        ends = (functional.layer_norm(routing.experts[:, node], (5, 4)) for node in (i, j))
        shares = (routing.weights[i] * routing.weights[j]).softmax(0)
        return shares @ torch.sub(*ends).square().mean(1)

    near, far = (torch.stack([distance(*pair) for pair in pairs.T]) for pairs in (EDGES, others))
    errors = -(2 - near).sigmoid().log() - (1 - (2 - far).sigmoid()).log()
    assert_close(
        model.stages()[0].loss(x, adjacency, None), (errors + 0.1 * (near - 1).abs()).mean()
    )


@torch.no_grad()
def test_motifrgcs_features(adjacency):
    model = MotifRGC(5, 2, hidden_channels=4, dropout=0, pretrain_epochs=1, factors=1, dimensions=3)
    model.init_from_data(x := torch.empty(NODES, 5))
    model.tangents.mul_(0.5)
    points, [features] = (
        model.spaces[0].exp0(0.1 * model.tangents[:, 0]),
        model.fourier_features(x, adjacency),
    )
    for node, place in itertools.product(range(NODES), range(3)):
        point, direction = points[node], model.directions[0, place]
        t = math.log((1 - point @ point) / (point - direction).square().sum())
        assert features[node, place] == pytest.approx(
            math.exp(t) * math.cos(t + model.phases[0, place]), abs=1e-4
        )


def test_motifrgcs_triples_and_contrast(adjacency):
    features, errors = torch.randn(NODES, 3), []
    drawn = [motifrgc.sample_triples(adjacency.pattern) for _ in range(20)]
    triples, kinds = (torch.cat(parts, -1) for parts in zip(*drawn, strict=True))
    assert set(kinds.tolist()) == {0, 1, 2}
    for (u, v, w), kind in zip(triples.T.tolist(), kinds, strict=True):
        assert GRAPH.has_edge(v, w)
        assert kind == (1 - GRAPH.has_edge(u, w) if GRAPH.has_edge(u, v) else 2)
        uv, vw, uw = (
            (2 - (features[a] - features[b]).square().sum()).sigmoid()
            for a, b in [(u, v), (v, w), (u, w)]
        )
        errors.append(-[uv * vw * uw, uv * vw * (1 - uw), 1 - uv * vw][kind].log())
    assert_close(motifrgc.triple_loss(features, triples, kinds), torch.stack(errors).mean())
    other = torch.randn(NODES, 3)
    powers = (functional.cosine_similarity(features[:, None], other[None], 2) / 0.2).exp()
    ways = [
        -(matrix.diag() / (matrix.sum(1) - matrix.diag())).log().mean()
        for matrix in (powers, powers.T)
    ]
    assert_close(motifrgc.symmetric_contrast(features, other), sum(ways) / 2, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", [name for name in MODELS if "geomoe" not in name])
def test_a_class_defaults_to_its_recipes_settings(name):
    [settings] = resolve_settings("auto", {"model": name}, DatasetProfile())
    arguments = inspect.signature(MODELS[name].network).parameters
    defaults = {
        key: argument.default for key, argument in arguments.items() if hasattr(settings, key)
    }
    assert defaults == {key: getattr(settings, key) for key in defaults}


@pytest.mark.parametrize("make", [DGMAE, MotifRGC])
def test_a_frozen_representation_follows_its_features_and_thaws(make):
    model, x = make(5, 2, hidden_channels=4, dropout=0), torch.randn(NODES, 5)
    frozen = model.stages()[-1].freezes
    for parameter in frozen:
        parameter.requires_grad_(False)
    first = model.run(x, EDGES).embedding
    assert model.run(x, EDGES).embedding is first
    _, changed, _ = model.run(x.mul_(-3), EDGES)
    assert not torch.allclose(changed, first)
    model.requires_grad_()(x, EDGES).sum().backward()
    assert any(parameter.grad is not None for parameter in frozen)


def test_rncgln_keeps_a_lone_feature_and_unpacks_as_any_output():
    logits, _, routing = RNCGLN(1, 2, **SIZES, heads=2).run(torch.randn(NODES, 1), EDGES)
    assert logits.std(0).min() > 0.01
    assert routing is None
