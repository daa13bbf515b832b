"""The memory, the cores and the device that this process may use.

A container or a job scheduler can limit the memory and the cores through Linux's cgroups.
"""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_ROOT = Path("/")


class Placement(NamedTuple):
    """How a package that does not import PyTorch should run a pretrained model.

    Attributes:
        device: The model's device. `None` leaves the choice to the model's library.
        private_random_state: Returns a context in which initialising the model's layers does not
            advance any other random generator.
    """

    device: str | None = None
    private_random_state: Callable[[], AbstractContextManager[None]] = nullcontext


_placement: ContextVar[Placement] = ContextVar("placement")


def current_placement() -> Placement:
    """Return this thread's placement, or the default one if none is set."""
    return _placement.get(Placement())


@contextmanager
def using_placement(placement: Placement) -> Iterator[None]:
    """Set this thread's placement within the block. An estimator does so around its calls."""
    token = _placement.set(placement)
    try:
        yield
    finally:
        _placement.reset(token)


def usable_memory() -> int:
    """Return the bytes of physical memory, within the limits of this process's cgroups."""
    limits = [
        limit
        for group in _cgroups("memory")
        for limit in _read_numbers(group / "memory.max", group / "memory.limit_in_bytes")
    ]
    return min([int(psutil.virtual_memory().total), *limits])


def allotted_cores() -> int:
    """Return the number of cores that both the CPU affinity and the cgroups' quotas allow."""
    # joblib.cpu_count would miss a quota below the root cgroup, where Slurm and systemd put theirs.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_cpu_quotas()])


def usable_cores(processes: int = 1) -> int:
    """Return how many threads each process should run, if `processes` share this machine.

    The processes divide `NUMBA_NUM_THREADS` among them if it is set. Otherwise they divide the
    allotted cores, and each takes no more than `OMP_NUM_THREADS`.
    """
    requested = _thread_variable("NUMBA_NUM_THREADS")
    share = max(1, (requested or allotted_cores()) // processes)
    return share if requested else min(_thread_variable("OMP_NUM_THREADS") or share, share)


def _thread_variable(variable: str) -> int:
    """Return the thread count in an environment variable, or 0 if it holds none."""
    # OpenMP allows a list, whose first entry is for the outermost level.
    first = os.environ.get(variable, "").split(",")[0].strip()
    return int(first) if first.isdecimal() else 0


def _cpu_quotas() -> Iterator[int]:
    """Yield the CPU quota of each of this process's cgroups that has one, in whole cores."""
    for group in _cgroups("cpu"):
        match _read_numbers(
            group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"
        ):
            case [quota, period]:
                yield math.ceil(quota / period)


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the folder of this process's cgroup and of each ancestor, in cgroups v1 and v2."""
    groups = {}
    for line in _read_text(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _read_text(_ROOT / "proc/self/mountinfo").splitlines():
        _, _, _, top, mount, *_, filesystem, _, options = line.split(" ")
        if filesystem in groups and (filesystem == "cgroup2" or controller in options.split(",")):
            # A container may be shown only the part of the tree from `top` down.
            group = groups[filesystem]
            below = group.relative_to(top if group.is_relative_to(top) else group)
            yield from (_ROOT / mount.lstrip("/") / level for level in (below, *below.parents))


def _read_numbers(*paths: Path) -> list[int]:
    """Return the numbers in some files, without "max" and -1, which stand for no limit."""
    return [int(word) for path in paths for word in _read_text(path).split() if word.isdecimal()]


def _read_text(path: Path) -> str:
    """Return a file's text, or an empty string if the file is missing or cannot be read."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
