"""The processes that share a job. Unless :mod:`geomoe.distributed` says otherwise, there is one."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    """A process that works alone. With others, every rank must make the same calls in turn."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1  # Ranks on this machine.
    is_restart: bool = False
    stands_for: int = 1  # Ranks whose cores this one may use, while they wait for it.

    @property
    def leads(self) -> bool:
        """Only the leader writes and prints."""
        return self.rank == 0

    def add_up(self, values: Any) -> None:
        """Replaces an array or a tensor by its sum over the ranks."""

    def from_leader(self, work: Callable[[], Value]) -> Value:
        """The leader alone does the work. All get its result, or its ``InputError``."""
        return work()

    def once_per_machine(self, work: Callable[["Ranks"], Value]) -> Value:
        """Each machine's first rank does the work, with the other firsts. All map its result."""
        return work(self)

    def agree_locally(self, value: object) -> bool:
        """Whether every rank on this machine has this value."""
        return True

    def check_same(self, value: object, what: str) -> None:
        """Raises ``InputError`` unless every rank has the leader's value."""


ALONE = Ranks()

joined_ranks = ContextVar("joined_ranks", default=ALONE)
"""What ``all_ranks`` has set. Public entry points read it, and pass it to what needs it."""


def ranks_started() -> int:
    """How many processes ``torchrun`` has started for this job."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_WORLD_SIZE" in os.environ else 1


@contextmanager
def using_ranks(ranks: Ranks) -> Iterator[None]:
    """Make the functions of this module communicate among ``ranks``, in this thread."""
    token = joined_ranks.set(ranks)
    try:
        yield
    finally:
        joined_ranks.reset(token)


def single_process() -> AbstractContextManager[None]:
    """Return a context for work that this process does without the other ranks."""
    return using_ranks(ALONE)


def is_main_process() -> bool:
    """Return whether this process is rank 0, which alone writes files and prints."""
    return joined_ranks.get().rank == 0


def rank_and_world_size() -> tuple[int, int]:
    """Return this process's rank and the number of ranks."""
    ranks = joined_ranks.get()
    return ranks.rank, ranks.size


def pooled_processes() -> int:
    """Return how many ranks' cores this process may use, because those ranks wait for it."""
    return joined_ranks.get().stands_for


def all_reduce(values: Any) -> None:
    """Replace an array or a tensor, in place, by its sum over the ranks."""
    joined_ranks.get().add_up(values)


def check_same_on_all_ranks(value: object, description: str) -> None:
    """Raise ``InputError``, naming ``description``, unless every rank has the same value."""
    joined_ranks.get().check_same(value, description)


def on_main_process(work: Callable[[], Value]) -> Value:
    """Run ``work`` on rank 0 alone. Every rank gets its result or its error."""
    return joined_ranks.get().from_leader(lambda: _run_among(ALONE, work))


def once_per_machine(work: Callable[[], Value]) -> Value:
    """Run ``work`` on the first rank of each machine. The other ranks memory-map its result.

    Inside ``work``, the ranks are those first ranks, so the machines can divide it among them.
    """
    return joined_ranks.get().once_per_machine(lambda machines: _run_among(machines, work))


def _run_among(ranks: Ranks, work: Callable[[], Value]) -> Value:
    with using_ranks(ranks):
        return work()
