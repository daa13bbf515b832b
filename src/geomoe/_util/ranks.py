"""The processes that share a job. Unless :mod:`geomoe.distributed` says otherwise, there is one."""

import os
from collections.abc import Callable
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
