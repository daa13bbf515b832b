"""The library inside a program that has threads, forks, random state and defaults of its own."""

import multiprocessing
import random
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from io import StringIO

import networkx as nx
import numpy as np
import pytest
import sklearn
import torch
from rich.console import Console
from threadpoolctl import ThreadpoolController
from torch import nn
from torch.nn import functional

from geomoe import GraphEmbedder, LinkPredictor, MultilabelClassifier, NodeClassifier, NodeRegressor
from geomoe._util import console
from geomoe._util.arrays import as_writable_view
from geomoe._util.blas import blas_threads, fixed_blas_threads
from geomoe.config.models import MODELS
from geomoe.curvature import ollivier_ricci
from geomoe.nn.threads import torch_threads
from geomoe.training.loop import NetworkTrainer
from tests import samples
from tests.plain_path import random_graph
from tests.test_devices import BRIEF, ONE_NETWORK, predictions, with_words

PATIENCE = 60  # Seconds before a wait counts as a hang.


def global_random_state():
    _, keys, *position = np.random.get_state()  # noqa: NPY002
    return torch.get_rng_state().tolist(), keys.tolist(), position, random.getstate()


@pytest.fixture
def spares_random_state():
    before = global_random_state()
    yield
    assert global_random_state() == before


def in_new_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@contextmanager
def held_by_another_thread(manager):
    """Yields a function that makes the other thread leave ``manager``."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(manager.__enter__).result()
        yield lambda: pool.submit(manager.__exit__, None, None, None).result()


class NoisyExpert(nn.Linear):
    def forward(self, x, edge_index):
        return functional.dropout(super().forward(x))  # It draws when it predicts too.


@pytest.mark.parametrize("name", MODELS)
def test_no_model_draws_from_a_global_generator(name, spares_random_state):
    settings = {"max_epochs": 1} | samples.brief_stages(name, 1)
    settings |= {"num_layers": 3} if name == "mlp" else {}  # Only then has it PyG's dropout.
    model = NodeClassifier(name, recipe="paper", settings=settings).fit(samples.data())
    assert len(model.history_) == 1


@pytest.mark.parametrize(
    ("estimator", "arguments"),
    [
        (NodeClassifier, {"settings": BRIEF | {"preset": "spread", "batch_size": 32}}),
        (NodeClassifier, {"settings": BRIEF, "experts": {"euclidean": NoisyExpert}}),
        (NodeRegressor, {"settings": ONE_NETWORK}),
        (MultilabelClassifier, {"settings": ONE_NETWORK}),
        (LinkPredictor, {"settings": BRIEF}),
        (LinkPredictor, {"settings": BRIEF, "recipe": "paper"}),
    ],
)
def test_overlapping_fits_equal_serial_ones(estimator, arguments, monkeypatch):
    def fitted(seed):
        model = estimator(seed=seed, **arguments).fit(data := with_words(estimator))
        return model.history_, np.asarray(predictions(model, data)).tolist()

    def step_together(self, *arguments):
        in_step.wait(PATIENCE)
        return step(self, *arguments)

    serial, drawn, step = [fitted(1), fitted(2)], [], NetworkTrainer.step
    in_step = threading.Barrier(2, action=lambda: drawn.append(torch.rand(()).item()))
    monkeypatch.setattr(NetworkTrainer, "step", step_together)
    torch.manual_seed(5)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(fitted, [1, 2])) == serial
    assert serial[0] != serial[1]
    drawn.append(torch.rand(()).item())
    torch.manual_seed(5)
    assert drawn == [torch.rand(()).item() for _ in drawn]


def everything(estimator, data, folder):
    model = estimator(settings=BRIEF if estimator is LinkPredictor else ONE_NETWORK).fit(data)
    model._training_data = None  # It takes seconds, and runs the same code as `importance`.
    model.save(folder)
    model = estimator.load(folder)
    return [
        model.history_,
        model.score(data),
        np.asarray(predictions(model, data)).tolist(),
        model.importance(data, top=1, repeats=1).to_csv(),
        model.why(data, node=3).to_csv(),
    ]


@contextmanager
def unusual_defaults():
    torch.set_default_dtype(torch.float64)
    try:
        with (
            torch.autocast("cpu"),
            torch.device("meta"),
            np.errstate(all="raise"),
            sklearn.config_context(transform_output="pandas"),
        ):
            yield
            assert (torch.empty(0).dtype, torch.empty(0).is_meta) == (torch.float64, True)
            assert torch.is_autocast_enabled("cpu")
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("estimator", [NodeClassifier, LinkPredictor])
def test_the_callers_defaults_change_no_result(estimator, tmp_path, spares_random_state):
    data = samples.data()
    usual = everything(estimator, data, tmp_path / "usual")
    with unusual_defaults():
        assert everything(estimator, data, tmp_path / "unusual") == usual


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_forked_child_works_after_a_fit_on_two_threads(spares_random_state):
    data, graph = random_graph(nodes=300, edges=600), nx.cycle_graph(12)

    def fit():
        return NodeClassifier(settings=ONE_NETWORK | {"max_epochs": 1}, threads=2).fit(data)

    def results(model):
        return [
            model.predict_proba(data).tolist(),
            ollivier_ricci(graph, threads=2).edge_values.tolist(),
            GraphEmbedder(2, space="euclidean", threads=2).fit(graph).embedding_.tolist(),
        ]

    model = fit()
    wanted = results(model)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(results(model) != wanted or fit().history_ != model.history_)
    )
    child.start()
    child.join(PATIENCE)
    exit_code = child.exitcode
    child.kill()
    assert exit_code == 0
    assert model.predict_proba(data).tolist() == wanted[0]


def test_a_calls_threads_reach_no_other_thread():
    default = in_new_thread(torch.get_num_threads)
    with torch_threads(default + 1):
        assert torch.get_num_threads() == default + 1
        assert in_new_thread(torch.get_num_threads) == default


def test_a_thread_that_outlives_the_main_one_can_set_its_threads():
    program = """
import threading, torch
from geomoe.nn.threads import torch_threads
def work():
    threading.main_thread().join()
    with torch_threads(torch.get_num_threads() + 1):
        print("done")
threading.Thread(target=work).start()
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.stdout == "done\n", ended.stderr


def test_overlapping_blas_limits_keep_a_fixed_number_and_restore_the_programs():
    blas = ThreadpoolController().select(user_api="blas")

    def counts():
        return {library["num_threads"] for library in blas.info()}

    with blas.limit(limits=3):
        with held_by_another_thread(blas_threads(1)) as leave:
            with fixed_blas_threads():
                assert counts() == {3}
            with blas_threads(2):
                assert counts() == {1}
                leave()
                assert counts() == {2}
        assert counts() == {3}


def test_a_quiet_thread_silences_no_other_and_each_notes_its_own_warnings(caplog):
    with held_by_another_thread(console.quietly()) as leave, console.record_warnings() as noted:
        console.log.warning("ours")
        in_new_thread(lambda: console.log.warning("theirs"))
        with console.quietly():
            leave()
            console.log.warning("repeated")
    console.log.warning("afterwards")
    assert noted == ["ours"]
    assert caplog.messages == ["ours", "theirs", "afterwards"]


def test_overlapping_progress_bars_put_standard_error_back(monkeypatch):
    @contextmanager
    def shown_bar(title):
        with console.progress_bar(title, 2, True) as update:
            update(1, "")
            yield

    monkeypatch.setattr(console, "stderr", Console(file=StringIO(), force_terminal=True))
    monkeypatch.setattr(console, "_QUIET_SECONDS", -1)
    before = sys.stderr
    with held_by_another_thread(shown_bar("first")) as leave, shown_bar("second"):
        leave()
    assert sys.stderr is before
    assert "first" in console.stderr.file.getvalue()
    assert "second" not in console.stderr.file.getvalue()


def test_a_read_only_array_becomes_a_tensor_without_a_copy_or_a_warning():
    array = np.arange(12.0).reshape(3, 4).T
    array.flags.writeable = False
    view = as_writable_view(array)
    with warnings.catch_warnings(action="error"):
        assert torch.as_tensor(view).tolist() == array.tolist()
    assert view.flags.writeable
    assert np.shares_memory(view, array)
