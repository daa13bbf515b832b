"""The one boundary between the package and the other processes (ranks) of a `torchrun` job.

Other code calls the functions here and never handles ranks itself. In a single process they do
nothing special. Inside `geomoe.all_ranks`, every rank must call them in the same order.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from geomoe._util.errors import InputError

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    """A group of one process. `geomoe.distributed` subclasses it for groups of several.

    Each method serves the function of this module that has a similar name.

    Attributes:
        rank: This process's number in the group.
        size: The number of processes in the group.
        local_rank: This process's number on its machine.
        local_size: The number of processes on this machine.
        is_restart: Whether `torchrun` has restarted the job after a failure.
        pooled: The number of processes whose cores this one may use while they wait for it.
    """

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1
    is_restart: bool = False
    pooled: int = 1

    def all_reduce(self, values: Any) -> None:
        pass

    def on_main(self, work: Callable[[], Value]) -> Value:
        return work()

    def once_per_machine(self, work: Callable[["Ranks"], Value]) -> Value:
        return work(self)

    def gather(self, value: object, local: bool) -> list[Any]:
        """Return every process's `value`, or if `local` that of each process on this machine."""
        return [value]


_SINGLE = Ranks()
_current = ContextVar("ranks", default=_SINGLE)


def current_ranks() -> Ranks:
    """Return the group that this thread communicates with."""
    return _current.get()


@contextmanager
def using_ranks(ranks: Ranks) -> Iterator[None]:
    """Make the functions of this module communicate among `ranks`, in this thread."""
    token = _current.set(ranks)
    try:
        yield
    finally:
        _current.reset(token)


def single_process() -> AbstractContextManager[None]:
    """Return a context for work that this process does without the other ranks."""
    return using_ranks(_SINGLE)


def ranks_started() -> int:
    """Return how many processes `torchrun` has started for this job."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_WORLD_SIZE" in os.environ else 1


def is_main_process() -> bool:
    """Return whether this process is rank 0, which alone writes files and prints."""
    return current_ranks().rank == 0


def rank_and_world_size() -> tuple[int, int]:
    """Return this process's rank and the number of ranks."""
    return current_ranks().rank, current_ranks().size


def own_share(items: Sequence[Value]) -> Sequence[Value]:
    """Return this rank's range of some items, which all ranks divide among them."""
    rank, size = rank_and_world_size()
    return items[len(items) * rank // size : len(items) * (rank + 1) // size]


def pooled_processes() -> int:
    """Return how many ranks' cores this process may use, because those ranks wait for it."""
    return current_ranks().pooled


def all_reduce(values: Any) -> None:
    """Replace an array or a tensor, in place, by its sum over the ranks."""
    current_ranks().all_reduce(values)


def gather(value: Value) -> list[Value]:
    """Wait for all ranks, and return the value of each."""
    return current_ranks().gather(value, local=False)


def check_same_on_all_ranks(value: object, description: str) -> None:
    """Raise `InputError`, naming `description`, unless every rank has the same value."""
    values = gather(value)
    if others := [rank for rank in range(1, len(values)) if values[rank] != values[0]]:
        raise InputError(
            f"Ranks 0 and {others[0]} differ in their {description}. Give all the same."
        )


def is_same_on_machine(value: object) -> bool:
    """Return whether every rank on this machine has the same value."""
    first, *others = current_ranks().gather(value, local=True)
    return all(other == first for other in others)


def on_main_process(work: Callable[[], Value]) -> Value:
    """Run `work` on rank 0 alone. Every rank gets its result or its error."""
    return current_ranks().on_main(lambda: _run_among(_SINGLE, work))


def once_per_machine(work: Callable[[], Value]) -> Value:
    """Run `work` on the first rank of each machine. The other ranks memory-map its result.

    Inside `work`, the ranks are those first ranks, so the machines can divide it among them.
    """
    return current_ranks().once_per_machine(lambda machines: _run_among(machines, work))


def _run_among(ranks: Ranks, work: Callable[[], Value]) -> Value:
    with using_ranks(ranks):
        return work()
