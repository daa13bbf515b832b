"""Work on long arrays, a portion at a time, so that little of them is in memory at once."""

import math
import mmap
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Part = TypeVar("Part")

_ROWS_AT_ONCE = 1 << 20
_LEAST_ON_DISK = 1 << 29  # Bytes.


def chunk_slices(rows: int, times: int = 1) -> list[slice]:
    """At least one, which may be empty. Each is so many ``times`` the usual size."""
    size = times * _ROWS_AT_ONCE
    return [slice(start, start + size) for start in range(0, rows or 1, size)]


def pieces(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """The array's portions."""
    return (array[some] for some in passing(chunk_slices(len(array)), array))


def concatenate_chunks(
    function: Callable[[NDArray[Any]], NDArray[Any]], rows: NDArray[Any]
) -> NDArray[Any]:
    """``function(rows)``, for one that treats each row apart from the others, and may drop it."""
    return joined(map(function, pieces(rows)), len(rows))


def joined(parts: Iterator[NDArray[Any]], most_rows: int) -> NDArray[Any]:
    """``np.concatenate``, holding few parts at a time. If there is only one, it is the result."""
    first, second = next(parts), next(parts, None)
    if second is None:
        return first
    out, stop = large_array((most_rows, *first.shape[1:]), first.dtype), 0
    for part in passing(chain([first, second], parts), out):
        out[stop : stop + len(part)] = part
        stop += len(part)
    return out[:stop]


def passing(parts: Iterable[Part], *arrays: object) -> Iterator[Part]:
    """The parts of a pass over arrays. Of a mapped file, what was passed is not kept."""
    for part in parts:
        yield part
        for array in arrays:
            let_go(array)


def large_array(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros. Very many lie in a temporary file, whose pages :func:`let_go` can give back."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size >= _LEAST_ON_DISK and not np.dtype(dtype).hasobject:
        with suppress(OSError), tempfile.TemporaryFile() as file:
            if hasattr(os, "posix_fallocate"):  # A full disk would otherwise kill the process.
                os.posix_fallocate(file.fileno(), 0, size)
            return np.memmap(file, dtype, "r+", shape=shape)
    return np.zeros(shape, dtype)


def let_go(array: object) -> None:
    """Gives back the pages of a mapped file. They load again when they are needed."""
    if (
        isinstance(array, np.memmap)
        and array.mode in ("r", "r+")
        and hasattr(mmap, "MADV_DONTNEED")
    ):
        mapping: Any = getattr(array, "_mmap", None)
        mapping.madvise(mmap.MADV_DONTNEED)
