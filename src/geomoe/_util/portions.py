"""Work on long arrays, a portion at a time, so that little of them is in memory at once."""

import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Part = TypeVar("Part")

_ROWS_AT_ONCE = 1 << 20
_LEAST_ON_DISK = 1 << 29  # Bytes.


def portions(rows: int) -> list[slice]:
    """At least one, which may be empty."""
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, rows or 1, _ROWS_AT_ONCE)]


def by_portions(
    function: Callable[[NDArray[Any]], NDArray[Any]], rows: NDArray[Any]
) -> NDArray[Any]:
    """``function(rows)``, for one that treats each row apart from the others."""
    first, *others = portions(len(rows))
    found = function(rows[first])
    if not others:
        return found
    out = np.empty((len(rows), *found.shape[1:]), found.dtype)
    out[first] = found
    for portion in passing(others, rows):
        out[portion] = function(rows[portion])
    return out


def passing(parts: Iterable[Part], array: object) -> Iterator[Part]:
    """The parts of a pass over an array. If it is a mapped file, what was passed is not kept."""
    for part in parts:
        yield part
        let_go(array)


def on_disk(array: NDArray[Any]) -> NDArray[Any]:
    """A very large array moves to a temporary file, whose pages :func:`let_go` can give back."""
    if array.nbytes >= _LEAST_ON_DISK:
        with suppress(OSError), tempfile.TemporaryFile() as file:
            array.tofile(file)
            return np.memmap(file, array.dtype, "r+", shape=array.shape)
    return array


def let_go(array: object) -> None:
    """Gives back the pages of a mapped file. They load again when they are needed."""
    if (
        isinstance(array, np.memmap)
        and array.mode in ("r", "r+")
        and hasattr(mmap, "MADV_DONTNEED")
    ):
        mapping: Any = getattr(array, "_mmap", None)
        mapping.madvise(mmap.MADV_DONTNEED)
