"""Errors that a user can act on, and helpers for writing their messages.

A message names an argument in its Python form and in backticks, such as `label=` or
`overwrite=True`. The command line rewrites those as its flags.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from numbers import Integral

_PASSWORD_IN_URL = re.compile(r"(\w\w:[/\\]+[^:/@\s]*:)\S*@")


class InputError(ValueError):
    """The data, a setting or a saved run cannot be used. The message names the cause.

    Args:
        message: What is wrong, and what to do. The password of any URL in it is hidden.

    Example:
        >>> from geomoe import GraphEmbedder
        >>> try:
        ...     GraphEmbedder(dimensions=0).fit([("a", "b")])
        ... except InputError as error:
        ...     print(error)
        `dimensions=` must be a whole number from 1 to 256, not 0.
    """

    def __init__(self, message: str = "") -> None:
        super().__init__(without_passwords(message))


def without_passwords(text: str) -> str:
    """Hide the password of any URL in a text, even if it has been mistaken for a path."""
    return _PASSWORD_IN_URL.sub(r"\1***@", text)


class DivergenceError(InputError):
    """Training produced a value that is not finite. `epoch` says when."""

    def __init__(self, message: str, epoch: int = 0) -> None:
        super().__init__(message)
        self.epoch = epoch


class OutputError(InputError, OSError):
    """A result cannot be written where it was asked for."""


class RankLostError(RuntimeError):
    """Another process of the job has stopped."""


@contextmanager
def needs_extra(extra: str, *modules: str) -> Iterator[None]:
    """Turn a failed import of one of `modules` into an `InputError` that names the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in modules:
            raise
        raise InputError(
            f'This needs the extra named "{extra}". In the checkout, run: pip install ".[{extra}]"'
        ) from None


def check_seed(seed: object) -> None:
    """Raise `InputError` unless `seed` is an integer that every random generator accepts."""
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
        raise InputError(f"A seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}.")


def examples(values: Iterable[object], limit: int = 5) -> str:
    """Return the first `limit` values in quotes, with an ellipsis if there are more."""
    quoted = [repr(str(value)[:60]) for value in islice(values, limit + 1)]
    return ", ".join(quoted[:limit]) + (", ..." if len(quoted) > limit else "")


def counted(number: int, noun: str) -> str:
    """Return a number with its noun in the singular or plural, as in "1 edge" or "2,000 edges"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
