"""What several ranks do together."""

import gc
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import torch
from torch import distributed

from geomoe._util.errors import InputError, OutputError, RankLostError
from geomoe._util.files import writing_to
from geomoe._util.machine import allotted_cores
from geomoe._util.ranks import Ranks, Value
from geomoe.distributed.mapped import Parcel, read_mapped, write_mapped
from geomoe.nn.threads import torch_threads

# The ranks of one machine cannot fall silent on each other, and their first may work for hours.
_LOCAL_PATIENCE = timedelta(days=30)


@dataclass(frozen=True)
class Group(Ranks):
    """Ranks that work together. ``None`` is the group of all."""

    group: Any = None

    def add_up(self, values: Any) -> None:
        distributed.all_reduce(torch.as_tensor(values), group=self.group)

    def from_leader(self, work: Callable[[], Value]) -> Value:
        return _from_first(work, self.leads, self.group)

    def check_same(self, value: object, what: str) -> None:
        values = _of_each(value, self.group)
        if odd := [rank for rank, own in enumerate(values) if own != values[0]]:
            raise InputError(f"Ranks 0 and {odd[0]} differ in their {what}. Give all the same.")


@dataclass(frozen=True)
class AllRanks(Group):
    """All ranks. ``machines`` are each machine's first, and ``local`` is this machine's group."""

    machines: Any = None
    local: Any = None

    @classmethod
    def joined(cls, local_rank: int, local_size: int, is_restart: bool) -> Self:
        rank, size = distributed.get_rank(), distributed.get_world_size()
        first_of = _of_each(rank - local_rank, None)
        firsts = sorted(set(first_of))
        members = [[other for other in range(size) if first_of[other] == own] for own in firsts]
        # Every rank must take part in making every group.
        groups = [distributed.new_group(own, _LOCAL_PATIENCE, "gloo") for own in members]
        place, machines = firsts.index(rank - local_rank), Ranks(stands_for=local_size)
        if len(firsts) > 1:
            of_firsts = distributed.new_group(firsts, backend="gloo")
            machines = Group(place, len(firsts), stands_for=local_size, group=of_firsts)
        return cls(
            rank, size, local_rank, local_size, is_restart, machines=machines, local=groups[place]
        )

    def release_groups(self) -> None:
        """Drop the process groups, so that their threads end even if a model keeps these ranks.

        A Gloo thread that frees a tensor while Python is shutting down aborts the process.
        """
        object.__setattr__(self, "machines", None)
        object.__setattr__(self, "local", None)
        gc.collect()  # The traceback of an error that was passed between ranks holds a group too.

    def agree_locally(self, value: object) -> bool:
        return all(own == value for own in _of_each(value, self.local))

    def once_per_machine(self, work: Callable[[Ranks], Value]) -> Value:
        if self.local_size == 1:
            return work(self.machines)
        with ExitStack() as cleanup:

            def written() -> tuple[Path, Parcel]:
                found = self._with_all_threads(work)
                with writing_to(Path(tempfile.gettempdir())):
                    folder = tempfile.TemporaryDirectory(
                        prefix="geomoe-", ignore_cleanup_errors=True
                    )
                    path = Path(cleanup.enter_context(folder), "shared")
                    with path.open("wb") as file:
                        return path, write_mapped(found, file)

            value: Value = self._mapped(*_from_first(written, not self.local_rank, self.local))
        return value

    def _mapped(self, path: Path, parcel: Parcel) -> Any:
        with path.open("rb") as file:
            value = read_mapped(parcel, file)
        distributed.barrier(self.local)  # Then the file may go.
        return value

    def _with_all_threads(self, work: Callable[[Ranks], Value]) -> Value:
        own = torch.get_num_threads()
        with torch_threads(max(own, min(own * self.local_size, allotted_cores()))):
            return work(self.machines)


def _from_first(work: Callable[[], Value], is_first: bool, group: Any) -> Value:
    """Any fault reaches the others too, or a script that went on would leave them waiting."""
    outcome: list[Any] = [None, None]
    try:
        outcome[0] = work() if is_first else None
    except Exception as error:
        is_ours = type(error) in (InputError, OutputError)  # Others may not survive pickling.
        outcome[1] = error if is_ours else RankLostError(f"Another rank failed: {error!r}")
        distributed.broadcast_object_list(outcome, group=group, group_src=0)
        raise
    distributed.broadcast_object_list(outcome, group=group, group_src=0)
    if outcome[1]:
        raise outcome[1]
    result: Value = outcome[0]
    return result


def _of_each(value: object, group: Any) -> list[Any]:
    values: list[Any] = [None] * distributed.get_world_size(group)
    distributed.all_gather_object(values, value, group)
    return values
