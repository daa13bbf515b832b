"""Errors that a user can act on, and the words that their messages share.

A message names an argument as Python has it, in backticks: `label=`, `overwrite=True`. The command
line rewrites those as its flags.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice


class InputError(ValueError):
    """The data, a setting or a saved run cannot be used. The message names the cause.

    Example:
        >>> from geomoe import GraphEmbedder
        >>> try:
        ...     GraphEmbedder(dimensions=0).fit([("a", "b")])
        ... except InputError as error:
        ...     print(error)
        `dimensions=` must be a whole number from 1 to 256, not 0.
    """


class DivergenceError(InputError):
    """Training produced a value that is not finite."""

    def __init__(self, message: str, epoch: int = 0) -> None:
        super().__init__(message)
        self.epoch = epoch


class OutputError(InputError, OSError):
    """A result cannot be written where it was asked for."""


class RankLostError(RuntimeError):
    """Another process of the job has stopped."""


@contextmanager
def needs_extra(extra: str, *modules: str) -> Iterator[None]:
    """Turns the failed import of one of ``modules`` into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in modules:
            raise
        raise InputError(
            f'This needs the extra named "{extra}". In the checkout, run: pip install ".[{extra}]"'
        ) from None


def examples(values: Iterable[object], most: int = 5) -> str:
    """The first few values, quoted, for a message."""
    shown = [repr(str(value)[:60]) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def counted(number: int, noun: str) -> str:
    """``1 edge``, ``2,000 edges``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
