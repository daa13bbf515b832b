"""Arrays on disk that later runs reuse, and that the machines of a job compute together.

The *store* is the folder that the user names with `store=`. Each *entry* is one file of arrays,
named after a hash of everything that they were computed from, so changed data never finds an old
entry. An entry is written one *span* at a time, which is a slice of its rows. Each span has a
*receipt*, a small file with its checksum. A span without a matching receipt is computed again,
whether it was never finished or was damaged later.

Without a store, the same functions work in memory or in temporary files, and keep nothing. The
package `geomoe.store` is another thing: it saves trained runs.
"""

import hashlib
import json
import math
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from geomoe._util.chunks import chunk_slices, iter_chunks, large_zeros, store_folder
from geomoe._util.errors import InputError
from geomoe._util.files import reporting_write_errors, write_file
from geomoe._util.ranks import (
    all_reduce,
    check_same_on_all_ranks,
    gather,
    is_main_process,
    on_main_process,
    own_share,
    rank_and_world_size,
    single_process,
)

Arrays = Sequence[NDArray[Any]]
Layout = list[tuple[str, list[int]]]  # The dtype and the shape of each array in a file.

_VERSION = 2  # Increase this whenever any entry's values or layout change.
_ALIGNMENT = 1 << 16  # A memory map must start at a multiple of this on Windows.
_BYTES_PER_READ = 1 << 24


class Key(NamedTuple):
    """What identifies an entry.

    Attributes:
        name: What the entry holds, for its file's name.
        inputs: Returns all that the entry depends on: arrays, and values with an exact `repr`. It
            is called only if there is a store.
    """

    name: str
    inputs: Callable[[], Iterable[Any]]

    def path_in(self, folder: Path, *further_inputs: object) -> Path:
        """Return the path at which the on-disk store in `folder` keeps this key's arrays.

        Under `torchrun`, every rank must call this, and the inputs must be the same on all of them.
        """
        name = f"{self.name}-{digest_of(chain([_VERSION], self.inputs(), further_inputs))}"
        # Ranks with different entries would each find zeros in the place of the others' rows.
        check_same_on_all_ranks(name, "data or settings")
        return folder / name / "arrays"


def digest_of(values: Iterable[Any]) -> str:
    """Return a hash of some arrays, and of other values whose `repr` is exact."""
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            digest.update(repr((value.dtype, value.shape)).encode())
            for chunk in iter_chunks(value):
                digest.update(_as_bytes(chunk))
        else:
            digest.update(repr([value]).encode())
    return digest.hexdigest()[:32]


def check_store_is_shared() -> None:
    """Raise `InputError` unless all ranks see one store, or none has any. All must call this."""
    folder = store_folder()
    check_same_on_all_ranks(folder is None, "use of `store=`")
    if folder is None or rank_and_world_size()[1] == 1:
        return
    name = on_main_process(lambda: f".probe-{uuid4().hex}")
    on_main_process(lambda: write_file(folder / name, reported_as=folder))
    is_seen = gather((folder / name).exists())
    on_main_process(lambda: (folder / name).unlink())
    if not all(is_seen):
        raise InputError(
            f"Ranks 0 and {is_seen.index(False)} have different folders as `store=`. Put it on a "
            "file system that all machines share."
        )


def stored(key: Key | None, compute: Callable[[], Arrays]) -> Arrays:
    """Return `compute()`, from the store if it is there, and otherwise adding it to the store.

    All ranks must call this together, and either all of them run `compute` or none does.
    """
    if key is None or (folder := store_folder()) is None:
        return compute()
    path = key.path_in(folder)
    # With the lock, a second job waits for the first one's result, and does not compute it too.
    with _locked(path) if is_main_process() else nullcontext():
        if (layout := on_main_process(lambda: _verified_layout(path, None))) is None:
            arrays = compute()
            layout = on_main_process(lambda: _write_span(path, None, arrays, None))
    return _map(path, layout)


def compute_rows(
    compute: Callable[[slice], Arrays], spans: Sequence[slice], key: Key | None = None
) -> Arrays:
    """Return arrays whose rows are computed a span at a time. Large ones are mapped from disk.

    All ranks must call this together, and each computes its own range of the spans. With a store,
    they write to one shared file, from which each later reads only the rows that it needs.

    Args:
        compute: Returns a span's rows of each array.
        spans: Consecutive slices that start at 0. There must be at least one.
        key: If given, the result is an entry of the store, whose finished spans are reused.

    Returns:
        The arrays. Other ranks may share their memory, so they must not be changed in place.
    """
    folder, own_spans = store_folder(), own_share(spans)

    def compute_alone(span: slice) -> Arrays:
        with single_process():
            return compute(span)

    if folder is not None and key is not None:
        path = key.path_in(folder, [span.stop for span in spans])
        layouts = [
            _verified_layout(path, span)
            or _write_span(path, span, compute_alone(span), spans[-1].stop)
            for span in own_spans
        ]
        return _map(path, _wait_for_layout(layouts))
    if len(spans) == 1:
        return compute_alone(spans[0])
    if folder is not None and rank_and_world_size()[1] > 1:
        with _shared_temporary_file(folder) as file:
            layouts = []
            for span in own_spans:
                parts = compute_alone(span)
                layouts.append(_layout(parts, spans[-1].stop))
                _write(file, layouts[-1], span.start, parts, folder)
            with reporting_write_errors(folder):
                os.fsync(file.fileno())  # A network file system sends the rows only now.
            return _map(file, _wait_for_layout(layouts))
    return _compute_privately(compute_alone, own_spans, spans[-1].stop)


def _compute_privately(
    compute: Callable[[slice], Arrays], spans: Sequence[slice], num_rows: int
) -> Arrays:
    """Do `compute_rows` without a shared file. Any other ranks send their rows over the network."""
    arrays: Arrays = []
    for span in spans:
        parts = compute(span)
        arrays = arrays or _zeros(_layout(parts, num_rows))
        for array, part in zip(arrays, parts, strict=True):
            array[span] = part
    if rank_and_world_size()[1] > 1:
        layout = _wait_for_layout([_layout(arrays, num_rows)] if arrays else [])
        for array in (arrays := arrays or _zeros(layout)):
            for rows in chunk_slices(num_rows) if array.size else ():
                all_reduce(array[rows])  # Each rank has zeros in the others' rows.
    return arrays


def _zeros(layout: Layout) -> Arrays:
    return [large_zeros(tuple(shape), dtype) for dtype, shape in layout]


def _layout(parts: Arrays, num_rows: int | None) -> Layout:
    """Describe the arrays of which `parts` are some rows or, without `num_rows`, all."""
    return [
        (part.dtype.str, [len(part) if num_rows is None else num_rows, *part.shape[1:]])
        for part in parts
    ]


def _wait_for_layout(own_layouts: list[Layout]) -> Layout:
    """Wait until all ranks have finished their spans. A rank that had none learns the layout."""
    layout: Layout = next(layouts[0] for layouts in gather(own_layouts[:1]) if layouts)
    return layout


def _byte_ranges(layout: Layout, span: slice | None) -> Iterator[tuple[int, int]]:
    """Yield where each array's rows of a span, or all its rows, start and stop in the file."""
    origin = 0
    for dtype, (num_rows, *row_shape) in layout:
        row_bytes = np.dtype(dtype).itemsize * math.prod(row_shape)
        start, stop = (0, num_rows) if span is None else (span.start, span.stop)
        yield origin + start * row_bytes, origin + stop * row_bytes
        origin += -(-num_rows * row_bytes // _ALIGNMENT) * _ALIGNMENT


def _map(file: Path | BinaryIO, layout: Layout) -> Arrays:
    return [
        np.memmap(file, dtype, "r+", start, tuple(shape))
        if start < stop
        else np.empty(shape, dtype)
        for (dtype, shape), (start, stop) in zip(layout, _byte_ranges(layout, None), strict=True)
    ]


def _write(file: BinaryIO, layout: Layout, first_row: int, parts: Arrays, folder: Path) -> int:
    """Write some rows of each array, and return their checksum.

    A memory map would write back whole pages, and so overwrite another machine's rows.
    """
    checksum = zlib.crc32(json.dumps(layout).encode())
    ranges = _byte_ranges(layout, slice(first_row, first_row))
    with reporting_write_errors(folder):
        for part, (start, _) in zip(parts, ranges, strict=True):
            file.seek(start)
            for chunk in map(_as_bytes, iter_chunks(part)):
                file.write(chunk)
                checksum = zlib.crc32(chunk, checksum)
        file.flush()
    return checksum


def _write_span(path: Path, span: slice | None, parts: Arrays, num_rows: int | None) -> Layout:
    """Write one span of an entry, or with `None` all of it, and then its receipt."""
    layout, folder = _layout(parts, num_rows), path.parents[1]
    with reporting_write_errors(folder):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        with path.open("r+b") as file:
            checksum = _write(file, layout, span.start if span else 0, parts, folder)
    write_file(_receipt(path, span), json.dumps([layout, checksum]).encode(), reported_as=folder)
    return layout


def _verified_layout(path: Path, span: slice | None) -> Layout | None:
    """Return the entry's layout if a span of it, or with `None` all of it, matches its receipt."""
    try:
        layout, expected = json.loads(_receipt(path, span).read_bytes())
        checksum = zlib.crc32(json.dumps(layout).encode())
        with path.open("rb") as file:
            for start, stop in _byte_ranges(layout, span):
                file.seek(start)
                for position in range(start, stop, _BYTES_PER_READ):
                    data = file.read(min(_BYTES_PER_READ, stop - position))
                    checksum = zlib.crc32(data, checksum)
    except (OSError, ValueError, TypeError):
        return None
    return layout if checksum == expected else None


def _receipt(path: Path, span: slice | None) -> Path:
    return path.with_name(f"rows-{span.start}.json" if span else "rows.json")


def _as_bytes(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Wait for the lock of an entry, and hold it within the block."""
    from filelock import FileLock

    lock = FileLock(path.with_name("lock"))
    with reporting_write_errors(path.parents[1]):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _shared_temporary_file(folder: Path) -> Iterator[BinaryIO]:
    """Open one new file on all ranks. It has no name, so it is gone once all have let go of it.

    Each rank opens and removes a hard link of its own. NFS keeps a removed file only for the
    machine that removed it, and that way it keeps the file for all of them.
    """
    rank, world_size = rank_and_world_size()

    def make_links() -> list[Path]:
        links = [Path(f".temporary-{uuid4().hex}") for _ in range(world_size)]
        with reporting_write_errors(folder):
            (folder / links[0]).touch()
            for link in links[1:]:
                (folder / link).hardlink_to(folder / links[0])
        return links

    path = folder / on_main_process(make_links)[rank]
    with reporting_write_errors(folder):
        descriptor = os.open(path, os.O_RDWR)
        path.unlink()
    with os.fdopen(descriptor, "r+b") as file:
        yield file
