"""Where a network runs: its device, its threads and the ranks beside it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np
import torch
from sklearn import config_context

from geomoe._util.blas import blas_threads
from geomoe._util.errors import InputError, counted
from geomoe._util.machine import allotted_cores, usable_memory
from geomoe._util.placement import Placement, placed
from geomoe._util.ranks import ALONE, Ranks
from geomoe.nn.threads import thread_count, torch_threads
from geomoe.training.random_stream import RandomStream
from geomoe.training.torch_state import standard_defaults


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
        """Sets the threads, modes, defaults and generators of a call, whatever the caller's are."""
        usual = thread_count()  # Which follows OMP_NUM_THREADS, but no CPU quota.
        threads = int(self.threads or min(usual, allotted_cores()))
        with (
            torch.inference_mode(False),
            torch.set_grad_enabled(gradients),
            standard_defaults(self.device),
            np.errstate(all="warn", under="ignore"),
            config_context(transform_output="default"),
            torch_threads(threads),
            blas_threads(threads) if threads != usual else nullcontext(),
            # A user's expert may draw when it predicts. Training has streams of its own.
            RandomStream(0, self.device).in_use(redirect=False),
            placed(Placement(str(self.device), lambda: RandomStream(0, self.device).in_use())),
        ):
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
    if name.startswith("cuda") and gpus and ranks.size > 1:
        if ranks.local_size > gpus:
            raise InputError(
                f"This machine has {ranks.local_size} ranks and {counted(gpus, 'GPU')}, and ranks "
                'cannot share one. Start a rank for each GPU, or use `device="cpu"`.'
            )
        of_rank = f"cuda:{ranks.local_rank}"
        if name not in ("cuda", of_rank) and ranks.local_size > 1:
            raise InputError(
                f"Rank {ranks.rank} was given {name}, but its GPU is {of_rank}, and ranks cannot "
                'share one. Use `device="cuda"`, and choose the GPUs with CUDA_VISIBLE_DEVICES.'
            )
        name = of_rank if name == "cuda" else name
    usable = ["cpu", *(f"cuda:{index}" for index in range(gpus))]
    if name not in usable and not (name == "cuda" and gpus):
        raise InputError(f"The device {name!r} is not available. Choose from {', '.join(usable)}.")
    return torch.device(name)
