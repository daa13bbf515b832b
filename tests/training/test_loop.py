import numpy as np
import pytest
import torch
from torch_geometric.nn import GCNConv

from geomoe import LinkPredictor, NodeClassifier
from geomoe._util.errors import DivergenceError, InputError
from geomoe.config.models import MODELS
from geomoe.datasets import load_dataset
from geomoe.training.loop import NetworkTrainer
from tests import samples

SMALL = {"hidden_channels": 16, "dropout": 0.1, "num_layers": 2, "learning_rate": 0.02}


def fit(data=None, seed=0, recipe="paper", **settings):
    if "model" not in settings:
        settings.setdefault("gate_warmup", 0)
    model = NodeClassifier(
        recipe=recipe, settings=samples.QUICK | settings, seed=seed, device="cpu"
    )
    return model.fit(samples.data() if data is None else data)


def test_a_seed_fixes_the_result_and_spares_the_callers_generator():
    before = torch.get_rng_state()
    first, again, other = (fit(seed=seed) for seed in (1, 1, 2))
    assert first.history_ == again.history_ != other.history_
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("monitor", ["score", "loss"])
def test_training_stops_early_and_restores_the_best_epoch(monitor):
    model = fit(max_epochs=500, patience=5, monitor=monitor, learning_rate=0.05)
    history, best = model.history_, model.scores_["best_epoch"]
    assert len(history) == best + 5 < 500
    if monitor == "loss":
        assert history[best - 1].val_loss == min(epoch.val_loss for epoch in history)
    else:
        assert history[best - 1].val_score == max(epoch.val_score for epoch in history)
    stopped_there = fit(max_epochs=best, monitor=monitor, learning_rate=0.05)
    np.testing.assert_array_equal(model.embed(samples.data()), stopped_there.embed(samples.data()))


def test_the_step_follows_equation_12(monkeypatch):
    minimised, terms, step = [], [], NetworkTrainer.step
    monkeypatch.setattr(torch.autograd, "backward", lambda loss: minimised.append(loss.item()))
    monkeypatch.setattr(
        NetworkTrainer, "step", lambda *args: terms.append(step(*args)) or terms[-1]
    )
    for alpha, beta, gamma in [(1, 1, 1), (2, 3, 5)]:
        fit(max_epochs=1, task_weight=alpha, alignment_weight=beta, contrastive_weight=gamma)
    task, alignment, contrastive = terms[0].values()
    assert minimised[1] == pytest.approx(2 * task + 3 * alignment + 5 * contrastive)


def test_consistency_warms_up_linearly(monkeypatch):
    terms, step = [], NetworkTrainer.step
    monkeypatch.setattr(
        NetworkTrainer, "step", lambda *args: terms.append(step(*args)) or terms[-1]
    )
    for weight, warmup in [(1, 0), (2, 8)]:
        fit(max_epochs=1, consistency_weight=weight, consistency_warmup=warmup)
    assert terms[1]["consistency"] == pytest.approx(terms[0]["consistency"] / 4)


def test_validating_less_often_changes_no_step():
    every, fifth = (
        fit(max_epochs=12, validation_interval=1),
        fit(max_epochs=12, validation_interval=5),
    )
    for number, checked in enumerate([1, 1, 1, 1, 5, 5, 5, 5, 5, 10, 10, 12]):
        assert fifth.history_[number].train_loss == every.history_[number].train_loss
        assert fifth.history_[number][1:] == every.history_[checked - 1][1:]


def test_roc_auc_can_pick_the_epoch():
    data = samples.data()
    with pytest.raises(InputError, match="two classes"):
        fit(data, monitor="roc_auc")
    data.y = (torch.arange(90) % 4 == 0).long()
    model = fit(data, monitor="roc_auc")
    best = max(epoch.val_score for epoch in model.history_)
    assert best == pytest.approx(model.scores_["val"]["roc_auc"])


def test_shuffled_curvature_keeps_the_values_and_moves_them():
    original, moved = (
        fit(shuffle_curvature=flag).explain(samples.data()) for flag in (False, True)
    )
    assert sorted(original["curvature"]) == sorted(moved["curvature"])
    assert abs(original["curvature"].corr(moved["curvature"])) < 0.3


@pytest.mark.parametrize("settings", [{}, {"shared_hops": 1}, {"layerwise": True}])
def test_the_share_changed_without_experts_is_that_of_a_gate_held_flat(settings):
    data, model = samples.data(), fit(max_epochs=3, **settings)
    routed = model.predict(data)
    *_, output_layer = model.network_.gate.modules()
    output_layer.bias.data[0] = 1e4
    changed = (model.predict(data) != routed).mean()
    assert 0 < changed == model.scores_["routing"]["changed_without_experts"]


def test_test_labels_change_nothing():
    data, with_a_choice = load_dataset("demo"), {"recipe": "auto", "max_epochs": 10}
    honest = fit(data, **with_a_choice).predict_proba(data)
    data.y[data.test_mask] = 0
    np.testing.assert_array_equal(fit(data, **with_a_choice).predict_proba(data), honest)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_learns_both_tasks_and_reloads(model, tmp_path):
    # The logits of these two models ignore the edges. The best rule on the usual features is right
    # for only 77% of nodes, so they get features on which it is right for 99%.
    data = samples.data(separation=3.5) if model in ("mlp", "rncgln") else samples.data()
    settings = SMALL | samples.brief_stages(model, 20) | {"max_epochs": 60}
    nodes = NodeClassifier(model, settings=settings).fit(data, out=tmp_path)
    assert nodes.scores_["test"]["accuracy"] > 0.8
    np.testing.assert_array_equal(
        NodeClassifier.load(tmp_path).predict_proba(data), nodes.predict_proba(data)
    )
    if "link" in (MODELS[model].tasks or ["link"]):
        scores = LinkPredictor(model, settings=settings).fit(data).scores_
        assert scores["test"]["roc_auc_uniform"] > 0.6


@pytest.mark.parametrize("model", MODELS)
def test_huge_features_zero_rows_and_a_huge_step(model):
    data = samples.data()
    data.x = 1e4 * data.x * (torch.arange(90) % 3 > 0)[:, None]
    wild = SMALL | {"learning_rate": 1, "feature_scaling": "none", "learn_curvature": True}
    assert np.isfinite(
        fit(data, model=model, **wild, **samples.brief_stages(model)).predict_proba(data)
    ).all()


def test_divergence_says_what_diverged():
    with pytest.raises(DivergenceError, match=r"the \w+ loss is not finite in epoch"):
        fit(learning_rate=1e30)


def test_divergence_advises_scaling_only_where_that_would_do_something():
    with pytest.raises(DivergenceError, match="or set feature_scaling=standard"):
        fit(learning_rate=1e30, feature_scaling="none")
    with pytest.raises(DivergenceError, match=r"Lower learning_rate\.$"):
        NodeClassifier(settings={"learning_rate": 1e30}).fit(*samples.tables(), label="kind")


@pytest.mark.parametrize("method", ["sinkhorn", "jost-liu", "jaccard", "augmented-forman"])
def test_training_can_use_another_curvature(method):
    explained = [m.explain(samples.data()) for m in (fit(), fit(curvature_method=method))]
    assert not explained[0]["curvature"].equals(explained[1]["curvature"])


def test_the_demo_is_not_trivial_and_uses_every_expert():
    data = load_dataset("demo")
    scores = NodeClassifier().fit(data).scores_
    without_edges = (data.x[:, :4].argmax(1) == data.y).float().mean()  # The best rule on x alone.
    assert without_edges + 0.1 < scores["test"]["accuracy"] < 0.99
    assert min(scores["routing"]["by_gate"].values()) > 0.05


def test_a_plain_gcn_reaches_81_on_cora(real_datasets):
    data = load_dataset("cora")
    runs = [NodeClassifier("gcn", seed=seed).fit(data).scores_ for seed in range(5)]
    assert np.mean([scores["test"]["accuracy"] for scores in runs]) >= 0.81


class Normalised(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv, self.norm = (
            GCNConv(in_channels, out_channels),
            torch.nn.BatchNorm1d(out_channels),
        )

    def forward(self, x, edge_index):
        return self.norm(self.conv(x, edge_index))


def test_averaged_weights_keep_the_statistics_of_a_users_expert():
    settings = {"max_epochs": 8, "weight_averaging": 0.9, "experts": "euclidean"}
    model = NodeClassifier(recipe="paper", settings=settings, experts={"euclidean": Normalised})
    norm = model.fit(samples.data()).network_.experts["euclidean"].module.norm
    assert norm.num_batches_tracked == model.scores_["best_epoch"]
