"""Processes long arrays a chunk at a time, so that little of them is in memory at once."""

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

Item = TypeVar("Item")

_ROWS_AT_ONCE = 1 << 20
_MIN_ON_DISK = 1 << 29  # `large_zeros` maps a file for an array of at least this many bytes.


def chunk_slices(num_rows: int, scale: int = 1) -> list[slice]:
    """Return slices that cover the rows, each `scale` times the usual size of a chunk.

    There is always at least one slice, even for no rows.
    """
    size = scale * _ROWS_AT_ONCE
    return [slice(start, start + size) for start in range(0, num_rows or 1, size)]


def iter_chunks(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Yield an array's chunks of rows. A memory map's pages are released after each chunk."""
    return (array[rows] for rows in releasing_pages(chunk_slices(len(array)), array))


def concatenate_chunks(
    function: Callable[[NDArray[Any]], NDArray[Any]], array: NDArray[Any]
) -> NDArray[Any]:
    """Return `function(array)`, computed a chunk at a time.

    The function must treat each row independently, and return at most one row for each.
    """
    return concatenate_parts(map(function, iter_chunks(array)), len(array))


def concatenate_parts(parts: Iterator[NDArray[Any]], max_rows: int) -> NDArray[Any]:
    """Concatenate arrays with at most `max_rows` rows in all, while holding few of them at a time.

    There must be at least one part. A single part is returned without a copy.
    """
    first, second = next(parts), next(parts, None)
    if second is None:
        return first
    out, stop = large_zeros((max_rows, *first.shape[1:]), first.dtype), 0
    for part in releasing_pages(chain([first, second], parts), out):
        out[stop : stop + len(part)] = part
        stop += len(part)
    return out[:stop]


def releasing_pages(items: Iterable[Item], *arrays: object) -> Iterator[Item]:
    """Yield each item, and then release the pages of those `arrays` that are memory maps."""
    for item in items:
        yield item
        for array in arrays:
            release_pages(array)


def large_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return an array of zeros. A very large one maps a temporary file, if the disk has room."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size >= _MIN_ON_DISK and not np.dtype(dtype).hasobject:
        with suppress(OSError), tempfile.TemporaryFile() as file:
            if hasattr(os, "posix_fallocate"):  # A full disk would otherwise kill the process.
                os.posix_fallocate(file.fileno(), 0, size)
            return np.memmap(file, dtype, "r+", shape=shape)
    return np.zeros(shape, dtype)


def release_pages(array: object) -> None:
    """Release the pages of a memory map, which load again when needed. Ignore any other object."""
    # A copy-on-write map, in mode "c", would lose its changes.
    is_shared_map = isinstance(array, np.memmap) and array.mode in ("r", "r+")
    if is_shared_map and hasattr(mmap, "MADV_DONTNEED"):
        mapping: Any = getattr(array, "_mmap", None)
        mapping.madvise(mmap.MADV_DONTNEED)
