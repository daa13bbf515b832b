"""Reads a task's files once for all the ranks of a machine."""

from functools import partial
from pathlib import PurePath

from geomoe._util.ranks import Ranks
from geomoe.data.labels import Targets
from geomoe.tasks.base import Task


def read_once(read: partial[Task], ranks: Ranks) -> Task:
    """A rank that was given data in memory, or other files than the rest, reads for itself."""
    arguments = [*read.args, *read.keywords.values()]
    named = arguments if all(map(_is_a_name, arguments)) else None
    if not ranks.agree_locally(named) or named is None:
        return read()

    def prepared(_machines: Ranks) -> Task:
        task = read()
        _ = task.data.graph.degrees, task.facts  # Computed now, they are shared too.
        return task

    return ranks.once_per_machine(prepared)


def _is_a_name(value: object) -> bool:
    """Of a file, a column or a choice."""
    if isinstance(value, Targets):
        return value.values is None
    if isinstance(value, list | tuple):
        return all(isinstance(item, str) for item in value)
    return isinstance(value, str | PurePath | int | None)
