"""Implements the operations of `_util.ranks` with `torch.distributed`."""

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
from geomoe._util.files import reporting_write_errors
from geomoe._util.machine import allotted_cores
from geomoe._util.ranks import Ranks, Value
from geomoe.distributed.shared_memory import Layout, read_mapped, write_mapped
from geomoe.nn.threads import torch_threads

# A machine's ranks notice at once if one of them dies, and their first may work for hours.
_LOCAL_TIMEOUT = timedelta(days=30)


@dataclass(frozen=True)
class Group(Ranks):
    """Ranks that share a process group. `None` is the default group, which has all ranks."""

    group: Any = None

    def all_reduce(self, values: Any) -> None:
        distributed.all_reduce(torch.as_tensor(values), group=self.group)

    def on_main(self, work: Callable[[], Value]) -> Value:
        return _broadcast_result(work, self.rank == 0, self.group)

    def gather(self, value: object, local: bool) -> list[Any]:
        return [value] if local else _all_gather(value, self.group)


@dataclass(frozen=True)
class World(Group):
    """All ranks of the job.

    Attributes:
        machines: The `Ranks` made up of each machine's first rank.
        local_group: The process group of this machine's ranks.
    """

    machines: Any = None
    local_group: Any = None

    @classmethod
    def from_default_group(cls, local_rank: int, local_size: int, is_restart: bool) -> Self:
        """Create the groups within and between machines. Every rank must call this."""
        rank, size = distributed.get_rank(), distributed.get_world_size()
        first_of = _all_gather(rank - local_rank, None)  # The first rank of each rank's machine.
        firsts = sorted(set(first_of))
        members = [[other for other in range(size) if first_of[other] == first] for first in firsts]
        # Every rank must take part in making every group.
        groups = [distributed.new_group(ranks, _LOCAL_TIMEOUT, "gloo") for ranks in members]
        machine, machines = firsts.index(rank - local_rank), Ranks(pooled=local_size)
        if len(firsts) > 1:
            group = distributed.new_group(firsts, backend="gloo")
            machines = Group(machine, len(firsts), pooled=local_size, group=group)
        return cls(
            rank,
            size,
            local_rank,
            local_size,
            is_restart,
            machines=machines,
            local_group=groups[machine],
        )

    def release_groups(self) -> None:
        """Drop the process groups, so that their threads end even if this object lives on.

        A Gloo thread that frees a tensor while Python is shutting down aborts the process.
        """
        object.__setattr__(self, "machines", None)
        object.__setattr__(self, "local_group", None)
        gc.collect()  # The traceback of an error that was passed between ranks holds a group too.

    def gather(self, value: object, local: bool) -> list[Any]:
        return _all_gather(value, self.local_group if local else None)

    def once_per_machine(self, work: Callable[[Ranks], Value]) -> Value:
        if self.local_size == 1:
            return work(self.machines)
        with ExitStack() as cleanup:

            def work_into_file() -> tuple[Path, Layout]:
                result = self._with_pooled_threads(work)
                with reporting_write_errors(Path(tempfile.gettempdir())):
                    folder = tempfile.TemporaryDirectory(
                        prefix="geomoe-", ignore_cleanup_errors=True
                    )
                    path = Path(cleanup.enter_context(folder), "shared")
                    with path.open("wb") as file:
                        return path, write_mapped(result, file)

            path, layout = _broadcast_result(work_into_file, self.local_rank == 0, self.local_group)
            with path.open("rb") as file:
                value: Value = read_mapped(layout, file)
            distributed.barrier(self.local_group)  # The file may go once every rank has mapped it.
        return value

    def _with_pooled_threads(self, work: Callable[[Ranks], Value]) -> Value:
        """Run `work` with the threads of all this machine's ranks, since the others are waiting."""
        threads = torch.get_num_threads()
        with torch_threads(max(threads, min(threads * self.local_size, allotted_cores()))):
            return work(self.machines)


def _broadcast_result(work: Callable[[], Value], is_first: bool, group: Any) -> Value:
    """Run `work` on the group's first rank, and return its result on all.

    An error is raised on all ranks too. Otherwise a script that caught it would leave them waiting.
    """
    message: list[Any] = [None, None]  # The result and the error.
    try:
        message[0] = work() if is_first else None
    except Exception as error:
        is_picklable = type(error) in (InputError, OutputError)
        message[1] = error if is_picklable else RankLostError(f"Another rank failed: {error!r}")
        distributed.broadcast_object_list(message, group=group, group_src=0)
        raise
    distributed.broadcast_object_list(message, group=group, group_src=0)
    if message[1]:
        raise message[1]
    result: Value = message[0]
    return result


def _all_gather(value: object, group: Any) -> list[Any]:
    values: list[Any] = [None] * distributed.get_world_size(group)
    distributed.all_gather_object(values, value, group)
    return values
