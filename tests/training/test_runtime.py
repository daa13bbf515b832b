"""The choice of a device. GPUs here are only counted, never used."""

import pytest
import torch
from threadpoolctl import ThreadpoolController

from geomoe import InputError, NodeClassifier, distributed
from geomoe._util.ranks import Ranks, using_ranks
from geomoe.config.settings import Settings
from geomoe.tasks import load_task
from geomoe.training import batch_size, runtime
from geomoe.training.runtime import Runtime, device_memory
from geomoe.training.scheduler import Scheduler
from tests import samples
from tests.interrupts import interrupt_after
from tests.plain_path import peak_bytes, random_graph, without_kernels


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)


def device_of(name, ranks):
    with using_ranks(ranks):
        return Runtime.choose(name).device


def test_each_rank_gets_a_gpu_of_its_own_or_all_are_refused(two_gpus):
    assert device_of("auto", Ranks(3, 4, 1, 2)) == torch.device("cuda:1")
    with pytest.raises(InputError, match="3 ranks and 2 GPUs"):
        device_of("auto", Ranks(0, 3, 0, 3))


def test_a_gpu_that_is_named_cannot_be_shared_either(two_gpus):
    with pytest.raises(InputError, match="Rank 1 was given cuda:0, but its GPU is cuda:1"):
        device_of("cuda:0", Ranks(1, 2, 1, 2))
    with pytest.raises(InputError, match="3 ranks and 2 GPUs"):
        device_of("cuda:0", Ranks(0, 3, 0, 3))
    assert device_of("cuda:1", Ranks(1, 2, 1, 2)).index == 1
    assert device_of("cuda:1", Ranks(1, 2, 0, 1)).index == 1  # Each machine has one rank.


def test_the_estimate_for_a_gpu_covers_the_plain_path(monkeypatch):
    task, prepared = load_task("node", random_graph(nodes=300, edges=15_000))
    chosen = {"hidden_channels": 64, "contrastive_weight": 0, "batch_size": "full"}
    settings = Settings(**chosen)
    with without_kernels():
        peak = peak_bytes(samples.start_trainer(task, prepared, settings).epoch)

    def takes_full_batch(device, times_peak):
        memory = 2 * times_peak * peak  # Half of it may be used.
        monkeypatch.setattr(batch_size, "device_memory", lambda device: memory)
        undecided = settings.model_copy(update={"batch_size": "auto"})
        return (
            batch_size.choose_batch_size(undecided, prepared, 16, 4, torch.device(device)) is None
        )

    assert not takes_full_batch("cuda", 1)
    assert takes_full_batch("cuda", 2)
    assert takes_full_batch("cpu", 1)


def test_nccl_is_chosen_only_where_it_is_built_in(two_gpus, monkeypatch):
    for built in (False, True):
        monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda built=built: built)
        assert ("nccl" in distributed._backend()) == built


def test_apples_gpu_is_refused_with_the_reason():
    with pytest.raises(InputError, match="segment_reduce"):
        Runtime.choose("mps")


def test_ranks_on_one_machine_share_its_memory():
    whole = device_memory(torch.device("cpu"))
    with using_ranks(Ranks(size=8, local_size=4)):
        assert device_memory(torch.device("cpu")) == whole // 4


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(("asked", "quota", "cores"), [(3, 1, 3), (None, 1, 1), (None, 8, 2)])
def test_threads_follow_the_user_or_the_quota_and_are_put_back(
    asked, quota, cores, is_large, monkeypatch
):
    """A small graph has a candidate on each core, and a large one all cores on each operation."""
    usual, seen, run = torch.get_num_threads(), [], Scheduler.run
    monkeypatch.setattr(runtime, "allotted_cores", lambda: quota)
    monkeypatch.setattr(Scheduler, "run", lambda self: seen.append(self.workers) or run(self))
    if is_large:
        monkeypatch.setattr("geomoe.tasks.inspection._LARGE_GRAPH", 10)
    interrupt_after(1, monkeypatch, stop=lambda: seen.append(torch.get_num_threads()))
    torch.set_num_threads(2)
    try:
        NodeClassifier(settings={"max_epochs": 1}, threads=asked).fit(samples.data())
        assert (seen[:2], torch.get_num_threads()) == ([1, cores] if is_large else [cores, 1], 2)
    finally:
        torch.set_num_threads(usual)


def test_numpy_keeps_to_the_threads_too():
    asked, blas = torch.get_num_threads() + 1, ThreadpoolController().select(user_api="blas")
    before = blas.info()
    with Runtime.choose("cpu", threads=asked).in_use(gradients=False):
        assert {library["num_threads"] for library in blas.info()} == {asked}
    assert blas.info() == before
