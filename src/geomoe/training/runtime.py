"""The device and the threads on which a call runs."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Self

import numpy as np
import torch
from sklearn import config_context

from geomoe._util.blas import blas_threads
from geomoe._util.chunks import using_store
from geomoe._util.errors import InputError, counted
from geomoe._util.files import PathLike, make_folder
from geomoe._util.machine import Placement, allotted_cores, usable_memory, using_placement
from geomoe._util.ranks import current_ranks
from geomoe.graph import Graph
from geomoe.nn.threads import thread_count, torch_threads
from geomoe.tasks.inspection import is_large
from geomoe.training.random_stream import RandomStream
from geomoe.training.torch_state import standard_defaults


@dataclass(frozen=True)
class Runtime:
    """How one call of an estimator runs.

    Attributes:
        device: The device of the networks.
        threads: The number of CPU threads that the user asked for, if any.
        progress: Whether long work shows a progress bar.
        store: The folder of the array store, if the user named one.
        default_threads: The threads to use otherwise. PyTorch's count follows `OMP_NUM_THREADS`,
            but not a CPU quota.
    """

    device: torch.device
    threads: int | None = None
    progress: bool = False
    store: Path | None = None
    default_threads: int = field(default_factory=lambda: min(thread_count(), allotted_cores()))

    @property
    def cores(self) -> int:
        """How many threads may work at once."""
        return int(self.threads or self.default_threads)

    @classmethod
    def choose(
        cls,
        device: str,
        threads: int | None = None,
        progress: bool = False,
        store: PathLike | None = None,
    ) -> Self:
        """Check a user's arguments, and resolve a device name such as `auto` or `cuda`."""
        if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
            raise InputError(f"`threads=` must be a whole number of at least 1, not {threads!r}.")
        if not isinstance(store, str | os.PathLike | None):
            raise InputError(f"`store=` must be the path of a folder, not {store!r}.")
        folder = None if store is None else make_folder(Path(store).expanduser().absolute())
        return cls(_resolve_device(str(device)), threads, progress, folder)

    @contextmanager
    def in_use(self, gradients: bool) -> Iterator[None]:
        """Set this thread's PyTorch modes, defaults and generators, whatever the caller's are."""
        with (
            torch.inference_mode(False),
            torch.set_grad_enabled(gradients),
            standard_defaults(self.device),
            np.errstate(all="warn", under="ignore"),
            config_context(transform_output="default"),
            _operation_threads(self.cores),
            using_store(self.store),
            # A user's expert may draw random numbers in prediction. Training has its own streams.
            RandomStream(0, self.device).in_use(redirect=False),
            using_placement(
                Placement(str(self.device), lambda: RandomStream(0, self.device).in_use())
            ),
        ):
            yield


def threads_for(graph: Graph) -> AbstractContextManager[None]:
    """Return a context in which each tensor operation takes one thread, unless the graph is large.

    Dividing a small operation among threads gains little. It also changes the rounding, and the
    threads spin while they wait for each other, which is very slow on a busy machine.
    """
    return nullcontext() if is_large(graph) else _operation_threads(1)


@contextmanager
def _operation_threads(count: int) -> Iterator[None]:
    with blas_threads(count) if count != thread_count() else nullcontext(), torch_threads(count):
        yield


def device_memory(device: torch.device) -> int:
    """Return this process's share of the device's memory, in bytes.

    It is the total and not what is free, so that repeated runs make the same choices.
    """
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return usable_memory() // current_ranks().local_size


def _resolve_device(name: str) -> torch.device:
    """Return the device of that name. Under `torchrun`, each rank gets a GPU of its own."""
    gpus, ranks = torch.cuda.device_count(), current_ranks()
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
        rank_gpu = f"cuda:{ranks.local_rank}"
        if name not in ("cuda", rank_gpu) and ranks.local_size > 1:
            raise InputError(
                f"Rank {ranks.rank} was given {name}, but its GPU is {rank_gpu}, and ranks cannot "
                'share one. Use `device="cuda"`, and choose the GPUs with CUDA_VISIBLE_DEVICES.'
            )
        name = rank_gpu if name == "cuda" else name
    usable = ["cpu", *(f"cuda:{index}" for index in range(gpus))]
    if name not in usable and not (name == "cuda" and gpus):
        raise InputError(f"The device {name!r} is not available. Choose from {', '.join(usable)}.")
    return torch.device(name)
