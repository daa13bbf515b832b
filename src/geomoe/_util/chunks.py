"""Processes long arrays a chunk at a time, so that little of them is in memory at once."""

import math
import mmap
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from geomoe._util.files import reporting_write_errors

Item = TypeVar("Item")

_ROWS_AT_ONCE = 1 << 20
_MIN_ON_DISK = 1 << 25  # `large_zeros` maps a file for an array of at least this many bytes.
_ARCS_PER_SPAN = 1 << 21  # `node_spans` aims at this much work in each span.
_ARCS_PER_NODE = 16  # A node's own row is about as much work as this many arcs.

_store_folder: ContextVar[Path | None] = ContextVar("store_folder", default=None)


def store_folder() -> Path | None:
    """Return the folder that this thread keeps large arrays in, if the user has named one."""
    return _store_folder.get()


@contextmanager
def using_store(folder: Path | None) -> Iterator[None]:
    """Set `store_folder` within the block. An estimator does so around its calls."""
    token = _store_folder.set(folder)
    try:
        yield
    finally:
        _store_folder.reset(token)


def chunk_slices(num_rows: int, scale: int = 1) -> list[slice]:
    """Return slices that cover the rows, each `scale` times the usual size of a chunk.

    There is always at least one slice, even for no rows.
    """
    size = scale * _ROWS_AT_ONCE
    return [slice(start, start + size) for start in range(0, num_rows or 1, size)]


def node_spans(indptr: NDArray[Any]) -> list[slice]:
    """Divide the rows of a CSR matrix into spans of about equal work. There is at least one."""
    num_rows = len(indptr) - 1
    if (total := int(indptr[-1]) + _ARCS_PER_NODE * num_rows) <= _ARCS_PER_SPAN:
        return [slice(0, num_rows)]
    work = indptr + _ARCS_PER_NODE * np.arange(num_rows + 1)
    bounds = work.searchsorted(np.linspace(0, total, total // _ARCS_PER_SPAN + 2))
    return [slice(*ends) for ends in pairwise(np.unique(bounds).tolist())]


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
    """Return an array of zeros. A large one maps a temporary file, in the store if there is one.

    Raises:
        OutputError: If the store has no room. If the system's temporary folder has none, the array
            is in memory.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size >= _MIN_ON_DISK and not np.dtype(dtype).hasobject:
        folder = store_folder()
        with (
            reporting_write_errors(folder) if folder else suppress(OSError),
            tempfile.TemporaryFile(dir=folder) as file,
        ):
            if hasattr(os, "posix_fallocate"):  # A full disk would otherwise kill the process.
                os.posix_fallocate(file.fileno(), 0, size)
            return np.memmap(file, dtype, "r+", shape=shape)
    return np.zeros(shape, dtype)


def moved_to_disk(array: NDArray[Any]) -> NDArray[Any]:
    """Return a copy of a large array that is mapped from a file, and a small array as it is."""
    if array.nbytes < _MIN_ON_DISK or isinstance(array, np.memmap):
        return array
    copy = large_zeros(array.shape, array.dtype)
    copy[:] = array
    return copy


class ArrayBuilder:
    """Concatenates one-dimensional arrays of unknown total length, on disk once they are long."""

    def __init__(self) -> None:
        self._buffer: NDArray[Any] = np.empty(0, bool)  # Any other dtype takes precedence.
        self._length = 0

    def append(self, part: NDArray[Any]) -> None:
        """Add an array at the end. The first is not copied until a second one comes."""
        stop, dtype = self._length + len(part), np.result_type(self._buffer, part)
        if not self._length:
            self._buffer, self._length = part.astype(dtype, copy=False), stop
            return
        if stop > len(self._buffer) or dtype != self._buffer.dtype:
            filled, self._buffer = self.result(), large_zeros((2 * stop,), dtype)
            self._buffer[: self._length] = filled
        if len(part):
            self._buffer[self._length : stop], self._length = part, stop

    def result(self) -> NDArray[Any]:
        """Return all that has been appended."""
        release_pages(self._buffer)
        return self._buffer[: self._length]


def release_pages(array: object) -> None:
    """Release the pages of a memory map, which load again when needed. Ignore any other object."""
    # A copy-on-write map, in mode "c", would lose its changes.
    is_shared_map = isinstance(array, np.memmap) and array.mode in ("r", "r+")
    if is_shared_map and hasattr(mmap, "MADV_DONTNEED"):
        mapping: Any = getattr(array, "_mmap", None)
        mapping.madvise(mmap.MADV_DONTNEED)
