"""The recipe `paper`: its single experts, its routing, and its independence of a graph's name."""

from itertools import product

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.utils import from_networkx

from geomoe import NodeClassifier
from geomoe.config.recipes import DatasetProfile, resolve_settings
from geomoe.datasets import DATASETS, load_dataset
from geomoe.tasks import load_task
from tests import samples
from tests.interrupts import interrupt_after

SHARED_WITH_BASELINES = {"learning_rate", "dropout", "weight_decay", "hyperbolic_curvature"}
BRIEF = {"max_epochs": 12, "validation_interval": 1}


@pytest.mark.parametrize(
    ("geometry", "baseline"),
    [
        ("euclidean", {"model": "gcn"}),
        ("hyperbolic", {"model": "hgat", "heads": 1, "activation": "relu", "input_dropout": None}),
    ],
)
def test_variants_a_and_b_train_exactly_as_gcn_and_hgat(geometry, baseline):
    data = samples.data()
    variant = NodeClassifier(recipe="paper", settings=BRIEF | {"experts": geometry}).fit(data)
    chosen = variant.settings_
    shared = chosen.model_dump(include=SHARED_WITH_BASELINES)
    settings = BRIEF | shared | baseline | {"num_layers": chosen.num_layers + 1}
    plain = NodeClassifier(settings=settings).fit(data)
    assert [e.train_loss for e in variant.history_] == [e.train_loss for e in plain.history_]
    np.testing.assert_array_equal(variant.predict_proba(data), plain.predict_proba(data))


def test_the_gate_follows_curvature_if_the_features_tell_nodes_apart():
    data = from_networkx(nx.powerlaw_cluster_graph(200, 2, 0.7, seed=0))
    data.x = torch.randn(200, 200, generator=torch.Generator().manual_seed(0))
    data.y = torch.arange(200) % 2
    scores = NodeClassifier(recipe="paper", settings=BRIEF).fit(data).scores_
    constant_guess = max(scores["routing"]["by_curvature"].values())
    assert constant_guess < 0.8
    assert scores["routing"]["agreement"] > 0.9


@pytest.mark.parametrize("epochs", [3, 8])
def test_a_run_resumes_during_and_after_the_gates_warm_up(epochs, tmp_path, monkeypatch):
    def fit(**options):
        model = NodeClassifier(recipe="paper", settings=BRIEF | {"gate_warmup": 5})
        return model.fit(samples.data(), **options)

    unbroken = fit()
    interrupt_after(epochs, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        fit(out=tmp_path)
    assert fit(out=tmp_path, resume=True).history_ == unbroken.history_
    loaded = NodeClassifier.load(tmp_path).predict_proba(samples.data())
    np.testing.assert_array_equal(loaded, unbroken.predict_proba(samples.data()))


def test_the_warm_up_counts_steps_and_finishes_its_last_epoch():
    task, prepared = load_task("node", samples.data())
    for batch_size, steps in [("full", 20), (10, 27)]:  # An epoch of 90 nodes has 1 step, or 9.
        settings = samples.first_preset(
            task, prepared, "paper", gate_warmup=20, batch_size=batch_size
        )
        trainer = samples.start_trainer(task, prepared, settings)
        while trainer.stage:
            trainer.epoch()
        assert trainer.steps == steps


def test_no_setting_depends_on_the_name():
    for task, name, facts in product(["node", "link"], DATASETS, product([False, True], repeat=3)):
        named, unnamed = (DatasetProfile(task, dataset, *facts) for dataset in (name, None))
        assert resolve_settings("paper", {}, named) == resolve_settings("paper", {}, unnamed)


@pytest.mark.parametrize("choice", [{"layerwise": "true"}, {"shared_hops": 0}])
def test_a_gate_that_shares_layers_with_the_experts_gets_no_large_alignment_weight(choice):
    [settings] = resolve_settings("paper", choice, DatasetProfile(few_labels=True))
    assert settings.alignment_weight < 1
    assert not settings.gate_warmup


@pytest.mark.parametrize(
    ("recipe", "model", "is_said"),
    [("tuned", None, True), ("paper", "gcn", True), ("paper", None, False), ("auto", "gcn", False)],
)
def test_settings_that_were_chosen_by_name_are_announced(
    real_datasets, recipe, model, is_said, caplog
):
    settings = {"max_epochs": 1} | ({} if model else {"gate_warmup": 0})
    NodeClassifier(model, recipe=recipe, settings=settings).fit(load_dataset("airport"))
    assert ("chosen for airport by name" in caplog.text) == is_said


@pytest.mark.parametrize(("name", "least"), [("cora", 0.80), ("airport", 0.89)])
def test_real_graphs(real_datasets, name, least):
    scores = NodeClassifier(recipe="paper").fit(load_dataset(name)).scores_
    assert scores["test"]["accuracy"] >= least
    assert scores["routing"]["agreement"] >= 0.85
    assert scores["calibration_error"] < 0.1
