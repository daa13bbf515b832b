"""Shares training and curvature among the ranks that ``torchrun`` starts."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import Any
from uuid import uuid4

import torch

# Imported later, its default arguments would keep the process group, and so its threads, alive.
import torch.distributed.nn.functional
from torch import distributed
from torch.distributed.rendezvous import rendezvous

from geomoe._util.console import quietly
from geomoe._util.errors import RankLostError
from geomoe._util.ranks import ranks_started, using_ranks
from geomoe.distributed.groups import World

# A rank that dies is noticed at once. This bounds the wait for a machine that falls silent. It must
# cover the slowest rank's delay in reading files or measuring curvature.
_TIMEOUT = timedelta(minutes=30)


def _fresh_prefix(store: Any, rank: int, size: int) -> str:
    """Return a key prefix that all ranks agree on, and that no earlier group used.

    torchrun's store outlives its ranks, so any fixed key may hold a dead rank's value. Each rank
    therefore asks under a random name, and rank 0 answers until all have heard.
    """
    name = f"geomoe-{uuid4()}"
    if rank:
        store.set(f"geomoe-asks-{rank}", name)
        prefix: str = store.get(name).decode()
        store.add(prefix, 1)
        return prefix
    deadline = time.monotonic() + _TIMEOUT.total_seconds()
    while store.add(name, 0) < size - 1:
        if time.monotonic() > deadline:
            raise TimeoutError("Some ranks never joined the job.")
        for other in range(1, size):
            store.set(store.get(f"geomoe-asks-{other}").decode(), name)
        time.sleep(0.01)
    return name


def _backend() -> str:
    """Return the backend's name. Without NCCL, Gloo serves the GPUs too, more slowly."""
    has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
    return "cpu:gloo,cuda:nccl" if has_nccl else "gloo"


@contextmanager
def all_ranks() -> Iterator[None]:
    """Share the work of `fit` and `ollivier_ricci` among the processes that `torchrun` started.

    Every process (rank) must make the same calls on the same data. All get the results, and rank 0
    alone writes the run and gives notices. Outside `torchrun`, this changes nothing.

    Returns:
        A context manager. The ranks are connected inside it.

    Example:
        This script gives the same under ``python`` and under ``torchrun``.

        >>> from geomoe.curvature import ollivier_ricci
        >>> with all_ranks():
        ...     triangle = ollivier_ricci([("a", "b"), ("b", "c"), ("c", "a")])
        >>> triangle.edge_values
        array([0.75, 0.75, 0.75])
    """
    if ranks_started() == 1:
        yield
    else:
        with _joined_job():
            yield


@contextmanager
def _joined_job() -> Iterator[None]:
    """Connect to the other ranks, and make `_util.ranks` communicate with them."""
    local_rank, local_size = (int(os.environ[key]) for key in ("LOCAL_RANK", "LOCAL_WORLD_SIZE"))
    if local_rank < torch.cuda.device_count():
        torch.cuda.set_device(local_rank)
    store, rank, size = next(rendezvous("env://", timeout=_TIMEOUT))
    distributed.init_process_group(
        _backend(),
        store=distributed.PrefixStore(_fresh_prefix(store, rank, size), store),  # type: ignore[attr-defined]
        rank=rank,
        world_size=size,
        timeout=_TIMEOUT,
    )
    # Each machine counts only the restarts that its own ranks caused.
    restarts = torch.tensor(int(os.environ.get("TORCHELASTIC_RESTART_COUNT", 0)))
    distributed.all_reduce(restarts)
    ranks = World.from_default_group(local_rank, local_size, bool(restarts))
    try:
        with using_ranks(ranks), quietly() if rank else nullcontext():
            yield
    except RuntimeError as error:
        # Gloo's failures have no class of their own.
        if not (isinstance(error, distributed.DistError) or "gloo" in str(error).lower()):
            raise
        raise RankLostError(
            f"Rank {rank} lost touch with another rank, whose own message says why it stopped."
        ) from error
    finally:
        distributed.destroy_process_group()
        ranks.release_groups()
