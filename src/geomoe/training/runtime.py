"""Where a network runs: its device, its threads and the ranks beside it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Self

import torch
from threadpoolctl import threadpool_limits

from geomoe._util.errors import InputError, counted
from geomoe._util.machine import allotted_cores, usable_memory
from geomoe._util.ranks import ALONE, Ranks


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    ranks: Ranks = ALONE
    threads: int | None = None
    progress: bool = False

    @classmethod
    def choose(
        cls, device: str, ranks: Ranks = ALONE, threads: int | None = None, progress: bool = False
    ) -> Self:
        if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
            raise InputError(f"`threads=` must be a whole number of at least 1, not {threads!r}.")
        return cls(_device(str(device), ranks), ranks, threads, progress and ranks.leads)

    @property
    def memory(self) -> int:
        """A rank's share of all of it, not of what is free, so that every run chooses alike."""
        if self.device.type == "cuda":
            return int(torch.cuda.get_device_properties(self.device).total_memory)
        return usable_memory() // self.ranks.local_size

    @contextmanager
    def in_use(self, gradients: bool) -> Iterator[None]:
        """Sets PyTorch's and NumPy's threads and PyTorch's mode, whatever the caller's were."""
        usual = torch.get_num_threads()  # Which follows OMP_NUM_THREADS, but no CPU quota.
        threads = self.threads or min(usual, allotted_cores())
        with ExitStack() as changes, torch.inference_mode(False), torch.set_grad_enabled(gradients):
            if threads != usual:
                changes.callback(torch.set_num_threads, usual)
                changes.enter_context(threadpool_limits(int(threads), "blas"))
                torch.set_num_threads(threads)
            yield


def _device(name: str, ranks: Ranks) -> torch.device:
    gpus = torch.cuda.device_count()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("mps"):
        raise InputError(
            "Apple's mps is not supported, since PyTorch's segment_reduce has no kernel for it. "
            'Use `device="cpu"`.'
        )
    if name == "cuda" and gpus and ranks.size > 1:
        if ranks.local_size > gpus:
            raise InputError(
                f"This machine has {ranks.local_size} ranks and {counted(gpus, 'GPU')}, and ranks "
                'cannot share one. Start a rank for each GPU, or use `device="cpu"`.'
            )
        name = f"cuda:{ranks.local_rank}"
    usable = ["cpu", *(f"cuda:{index}" for index in range(gpus))]
    if name not in usable and not (name == "cuda" and gpus):
        raise InputError(f"The device {name!r} is not available. Choose from {', '.join(usable)}.")
    return torch.device(name)
