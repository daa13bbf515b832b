"""Shares training and curvature among the processes (ranks) that `torchrun` starts."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import Any
from uuid import uuid4

import torch

# This module must be imported before a process group exists. Otherwise its default arguments would
# hold a reference to the group, and keep the group's threads alive.
import torch.distributed.nn.functional
from torch import distributed
from torch.distributed.rendezvous import rendezvous

from geomoe._util.console import quietly
from geomoe._util.errors import RankLostError
from geomoe._util.ranks import ranks_started, using_ranks
from geomoe.distributed.groups import World

# The timeout bounds the wait for a machine that stops answering; a rank that dies is noticed at
# once. It must cover the slowest rank's delay in reading files or measuring curvature.
_TIMEOUT = timedelta(minutes=30)


def _fresh_prefix(store: Any, rank: int, size: int) -> str:
    """Return a key prefix that all ranks agree on, and that no earlier group used.

    The key-value store of `torchrun` survives a restart, so any fixed key may hold a value from a
    dead rank. Each rank therefore publishes a random key at which it waits for the prefix. Rank 0
    keeps writing the prefix to the published keys until every rank has confirmed that it has it.
    """
    random_key = f"geomoe-{uuid4()}"  # Rank 0's key becomes the prefix.
    if rank:
        store.set(f"geomoe-asks-{rank}", random_key)
        prefix: str = store.get(random_key).decode()
        store.add(prefix, 1)
        return prefix
    deadline = time.monotonic() + _TIMEOUT.total_seconds()
    while store.add(random_key, 0) < size - 1:
        if time.monotonic() > deadline:
            raise TimeoutError("Some ranks never joined the job.")
        for other in range(1, size):
            store.set(store.get(f"geomoe-asks-{other}").decode(), random_key)
        time.sleep(0.01)
    return random_key


def _backend() -> str:
    """Return the name of the backend. If NCCL is unavailable, Gloo is used for GPU tensors too."""
    has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
    return "cpu:gloo,cuda:nccl" if has_nccl else "gloo"


@contextmanager
def all_ranks() -> Iterator[None]:
    """Share the work of `fit`, `predict` and `ollivier_ricci` among the processes of `torchrun`.

    Every process (rank) must make the same calls on the same data. All get the results, and rank 0
    alone writes the run and logs notices. Outside `torchrun`, this changes nothing.

    Returns:
        A context manager. The ranks are connected inside it.

    Example:
        This script gives the same result under `python` and under `torchrun`.

        >>> from geomoe.curvature import ollivier_ricci
        >>> with all_ranks():
        ...     triangle = ollivier_ricci([("a", "b"), ("b", "c"), ("c", "a")])
        >>> triangle.edge_values
        array([0.75, 0.75, 0.75])
    """
    if ranks_started() == 1:
        yield
    else:
        with _connect_ranks():
            yield


@contextmanager
def _connect_ranks() -> Iterator[None]:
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
    # Each machine counts only the restarts that its own ranks caused, so the counts are summed.
    restarts = torch.tensor(int(os.environ.get("TORCHELASTIC_RESTART_COUNT", 0)))
    distributed.all_reduce(restarts)
    ranks = World.from_default_group(local_rank, local_size, bool(restarts))
    try:
        with using_ranks(ranks), quietly() if rank else nullcontext():
            yield
    except RuntimeError as error:
        # Gloo raises a plain `RuntimeError`, so its failures are recognised by their message.
        if not (isinstance(error, distributed.DistError) or "gloo" in str(error).lower()):
            raise
        raise RankLostError(
            f"Rank {rank} lost touch with another rank, whose own message says why it stopped."
        ) from error
    finally:
        distributed.destroy_process_group()
        ranks.release_groups()
