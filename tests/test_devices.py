"""Work away from the CPU: on CUDA where there is one, and on a stand-in for it everywhere."""

import numpy as np
import pandas as pd
import pytest
import torch

from geomoe import (
    GraphClassifier,
    GraphRegressor,
    LinkPredictor,
    MultilabelClassifier,
    NodeClassifier,
    NodeRegressor,
)
from geomoe.config.models import MODELS
from geomoe.config.settings import Settings
from geomoe.nn.sparse import SparseMatrix
from geomoe.tasks import load_task
from geomoe.training.ensemble import Ensemble
from geomoe.training.loop import NetworkTrainer
from tests import samples
from tests.graphs.samples import marked_trees
from tests.live.cases import CASES, as_data, change_at_random, present_ids
from tests.stand_in_device import stand_in_device

pytestmark = pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")

BRIEF = {"max_epochs": 2}
ONE_NETWORK = BRIEF | {"preset": "blocks", "num_layers": 1}
ESTIMATORS = [NodeClassifier, NodeRegressor, MultilabelClassifier, LinkPredictor]


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    if request.param == "cuda":
        yield "cuda"
    else:
        with stand_in_device() as name:
            yield name


def with_words(estimator=NodeClassifier):
    data = samples.data()
    data.x = (torch.rand(90, 120, generator=torch.Generator().manual_seed(0)) < 0.05).float()
    if estimator is NodeRegressor:
        data.y = data.y + torch.linspace(0, 1, 90)
    elif estimator is MultilabelClassifier:
        data.y = torch.stack([data.y > 0, data.y < 2], 1).float()
    return data


def copy_on_the_cpu(model, folder):
    if model.device != "cuda":
        model._training_data = None  # The stand-in would take half a minute over the diagnosis.
    model.save(folder)
    return type(model).load(folder, "cpu")


def predictions(model, *data):
    if isinstance(model, LinkPredictor):
        return model.score_pairs(*data, pairs=[(0, 1), (5, 70)])["probability"]
    return (
        model.predict_proba(*data) if len(getattr(model, "classes_", ())) else model.predict(*data)
    )


def assert_scores_match(actual, wanted):
    """Rounding can swap two close predictions, which moves a score of ranks by a step."""
    pd.testing.assert_frame_equal(pd.json_normalize(actual), pd.json_normalize(wanted), atol=0.02)


def assert_predicts_as_on_the_cpu(model, data, folder):
    on_cpu = copy_on_the_cpu(model, folder)
    np.testing.assert_allclose(model.embed(data), on_cpu.embed(data), rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(predictions(model, data), predictions(on_cpu, data), atol=1e-4)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_task_trains_by_default_and_predicts_as_on_the_cpu(estimator, device, tmp_path):
    data = with_words(estimator)
    model = estimator(settings=BRIEF, device=device).fit(data)
    assert next(model.network_.parameters()).device.type == device
    assert_predicts_as_on_the_cpu(model, data, tmp_path)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_trains_on_sparse_features_and_predicts_as_on_the_cpu(name, device, tmp_path):
    data, settings = with_words(), BRIEF | samples.brief_stages(name)
    model = NodeClassifier(name, recipe="paper", settings=settings, device=device).fit(data)
    assert_predicts_as_on_the_cpu(model, data, tmp_path)


@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        (NodeClassifier, ONE_NETWORK | {"batch_size": 32}),
        (LinkPredictor, BRIEF | {"batch_size": 2048}),
    ],
)
def test_mini_batches(estimator, settings, device, tmp_path):
    data = with_words()
    model = estimator(settings=settings, device=device).fit(data)
    assert_predicts_as_on_the_cpu(model, data, tmp_path)


@pytest.mark.parametrize(
    "name", ["tables", "dated tables", "directed", "edge label", "dated edge label", "dated links"]
)
def test_relational_data_is_evaluated_and_predicted_live_as_on_the_cpu(name, device, tmp_path):
    case = CASES[name]
    frames = case.make_frames()
    model = case.estimator(settings=BRIEF, device=device).fit(*as_data(frames), **case.fit)
    assert next(model.network_.parameters()).device.type == device
    on_cpu, live = copy_on_the_cpu(model, tmp_path), model.attach(*as_data(frames))
    change_at_random(live, frames, seed=0, count=1)
    live.refresh()
    data = as_data(frames)
    if case.estimator is LinkPredictor:
        pairs = frames["edges"][["source", "target"]][:5]
        wanted = on_cpu.score_pairs(*data, pairs=pairs)["probability"]
        np.testing.assert_allclose(live.score_pairs(pairs)["probability"], wanted, atol=1e-4)
    else:
        wanted = predictions(on_cpu, *data)
        np.testing.assert_allclose(predictions(model, *data), wanted, atol=1e-4)
        found = predictions(live, present_ids(live))
        np.testing.assert_allclose(found, wanted, atol=1e-4)
    assert_scores_match(model.evaluate(*data), on_cpu.evaluate(*data))


@pytest.mark.parametrize("estimator", [GraphClassifier, GraphRegressor])
def test_whole_graphs_are_predicted_and_evaluated_as_on_the_cpu(estimator, device, tmp_path):
    graphs, labels = marked_trees(40)
    labels = labels if estimator is GraphClassifier else labels + np.linspace(0, 1, 40)
    model = estimator(settings=BRIEF, device=device).fit(graphs, labels)
    assert next(model.network_.parameters()).device.type == device
    assert_predicts_as_on_the_cpu(model, graphs, tmp_path)
    on_cpu, new = estimator.load(tmp_path, "cpu"), marked_trees(20, seed=1)
    assert_scores_match(model.evaluate(*new), on_cpu.evaluate(*new))


def test_boosted_trees_beside_networks_predict_live_as_on_the_cpu(device, tmp_path, monkeypatch):
    weigh = Ensemble.from_coefficients  # Stacking could leave the trees out.
    monkeypatch.setattr(Ensemble, "from_coefficients", lambda *a: weigh(*a[:2], a[2] + 1))
    frames = CASES["plain"].make_frames()
    model = NodeClassifier(settings=BRIEF, device=device).fit(*as_data(frames), label="kind")
    assert {member.settings.is_trees for member in model.run_.members} == {True, False}
    on_cpu = copy_on_the_cpu(model, tmp_path)
    both = [estimator.attach(*as_data(frames)) for estimator in (model, on_cpu)]
    for live in both:  # Without a refresh, a read computes only the nodes that it asks for.
        change_at_random(live, dict(frames), seed=0, count=2)
    np.testing.assert_allclose(*(predictions(live, ["n0", "n80"]) for live in both), atol=1e-4)
    np.testing.assert_allclose(
        *(predictions(m, *as_data(frames)) for m in (model, on_cpu)), atol=1e-4
    )


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_warm_start_takes_over_the_earlier_weights(is_saved, device, tmp_path):
    data = samples.data()
    earlier = NodeClassifier(settings=ONE_NETWORK, device=device).fit(data)
    on_cpu, frozen = copy_on_the_cpu(earlier, tmp_path), {"learning_rate": 1e-9, "max_epochs": 1}
    model = NodeClassifier(settings=frozen, seed=1, device=device)
    model.fit(data, warm_start=tmp_path if is_saved else earlier)
    assert next(model.network_.parameters()).device.type == device
    assert np.corrcoef(model.embed(data).ravel(), on_cpu.embed(data).ravel())[0, 1] > 0.999
    wanted = NodeClassifier(settings=frozen, seed=1, device="cpu").fit(data, warm_start=on_cpu)
    np.testing.assert_allclose(model.embed(data), wanted.embed(data), rtol=1e-3, atol=1e-4)


def test_a_model_from_the_cpu_predicts_the_same(device, tmp_path):
    data = samples.data()
    model = NodeClassifier(settings=samples.QUICK, device="cpu").fit(data)
    model.save(tmp_path)
    moved = NodeClassifier.load(tmp_path, device)
    np.testing.assert_allclose(moved.predict_proba(data), model.predict_proba(data), atol=1e-4)


def test_sparse_features_stay_sparse(device):
    data = with_words()
    settings = Settings(feature_scaling="none")
    x = samples.start_trainer(*load_task("node", data), settings, device).batch.x
    assert isinstance(x, SparseMatrix)
    assert x.values.device.type == x.pattern.columns.device.type == device
    assert torch.equal(x.to_dense().cpu(), data.x)


def test_a_prediction_is_explained_as_on_the_cpu(device, tmp_path):
    data = samples.data()
    model = NodeClassifier(settings=ONE_NETWORK, device=device).fit(data)
    both = model, copy_on_the_cpu(model, tmp_path)
    on_device, wanted = (
        estimator.why(data, node=3).select_dtypes("floating") for estimator in both
    )
    np.testing.assert_allclose(on_device, wanted, atol=1e-3)


@pytest.mark.cuda
def test_a_seed_fixes_the_result_and_spares_the_callers_generator():
    before = torch.get_rng_state()
    first, again, other = (
        NodeClassifier(recipe="paper", settings=samples.QUICK, seed=seed, device="cuda")
        .fit(with_words())
        .history_
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.cuda
@pytest.mark.parametrize("estimator", [NodeClassifier, LinkPredictor])
def test_cuda_waits_only_to_read_the_epochs_results(estimator, monkeypatch):
    def without_waiting(method):
        def guarded(self, *arguments):
            torch.cuda.set_sync_debug_mode("error" if self.predictor.history else "default")
            try:
                return method(self, *arguments)
            finally:
                torch.cuda.set_sync_debug_mode("default")

        return guarded

    monkeypatch.setattr(NetworkTrainer, "step", without_waiting(NetworkTrainer.step))
    monkeypatch.setattr(NetworkTrainer, "validate", without_waiting(NetworkTrainer.validate))
    model = estimator(settings=samples.QUICK, device="cuda").fit(with_words())
    assert len(model.history_) == 30
