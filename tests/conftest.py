import math
import shutil
import signal
import socket
from pathlib import Path

import numpy as np
import pytest
import torch

SHARED = Path(__file__).parents[2] / "shared" / "data"


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GEOMOE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("GEOMOE_DATA", raising=False)
        yield


@pytest.fixture
def fixtures_rounding(monkeypatch):
    """Round `log1p` as on the processor that saved the stopped runs, which had no AVX-512.

    With AVX-512, NumPy differs in the last bit, and a run resumes only on identical features.
    """
    monkeypatch.setattr(np, "log1p", np.vectorize(math.log1p, otypes=[float]))


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_works():
    """A shell's background jobs ignore it, and the tests that send it would hang."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        if host not in ("127.0.0.1", "localhost"):
            pytest.fail(f"a test looked up {host}")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture(autouse=True)
def small_graphs_are_shared_among_threads(monkeypatch):
    monkeypatch.setattr("geomoe._jit.workers._MIN_SPAN_COST", 100_000)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real graphs are not beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def copied_datasets(shared, tmp_path_factory):
    # Loaders write beside their input, so they get a copy that can be written to.
    root = tmp_path_factory.mktemp("datasets")
    for raw in (shared / "datasets").glob("*/raw/*"):
        copy = root / raw.relative_to(shared / "datasets")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(raw, copy)
    return root


@pytest.fixture
def real_datasets(copied_datasets, monkeypatch):
    monkeypatch.setenv("GEOMOE_DATA", str(copied_datasets))


@pytest.fixture
def sentence_model(monkeypatch):
    """The folder of a cached sentence model. The hub is offline for the test."""
    name = "sentence-transformers/all-MiniLM-L6-v2"
    hub = pytest.importorskip("huggingface_hub")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    weights = hub.try_to_load_from_cache(name, "model.safetensors")
    if not isinstance(weights, str):
        pytest.skip(f"{name} is not cached; .ci/run has the command that fetches it")
    return Path(weights).parent
