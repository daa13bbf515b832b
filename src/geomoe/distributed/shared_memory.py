"""Shares a value among processes through a memory-mapped file, so its arrays are held once.

Only the current user can read the file, and it is deleted as soon as all the processes have opened
it. So it is safe to use pickle here, although a saved run never does.
"""

import io
import mmap
import pickle
from typing import IO, Any, NamedTuple

import numpy as np
import torch

_ALIGNMENT = 64


class Layout(NamedTuple):
    """The pickle of a value without its arrays, and the byte range of each array in the file."""

    pickled: bytes
    spans: list[tuple[int, int]]


class _Pickler(pickle.Pickler):
    """Pickles CPU tensors as out-of-band buffers, and a memory-mapped array as its file's name."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is torch.Tensor and value.is_cpu and value.layout == torch.strided:
            return torch.from_numpy, (value.contiguous().numpy(),)
        if isinstance(value, np.memmap):
            # A view or a copy of a mapped array cannot be reopened from the file's name.
            if value.filename is None or not isinstance(value.base, mmap.mmap):
                return np.asarray, (np.asarray(value),)
            order = "C" if value.flags.c_contiguous else "F"
            mode = "r+" if value.mode == "r+" else "r"  # Kernels are compiled for writable arrays.
            return np.memmap, (value.filename, value.dtype, mode, value.offset, value.shape, order)
        return NotImplemented


def write_mapped(value: object, file: IO[bytes]) -> Layout:
    """Write the arrays of `value` to `file`, and return what `read_mapped` needs to rebuild it."""
    pickled, spans = io.BytesIO(), []

    def write(buffer: pickle.PickleBuffer) -> None:
        start = file.tell()
        spans.append((start, start + file.write(buffer.raw())))
        file.write(bytes(-file.tell() % _ALIGNMENT))

    file.write(bytes(_ALIGNMENT))  # An empty file cannot be mapped.
    _Pickler(pickled, protocol=5, buffer_callback=write).dump(value)
    file.flush()
    return Layout(pickled.getvalue(), spans)


def read_mapped(layout: Layout, file: IO[bytes]) -> Any:
    """Rebuild a value that `write_mapped` wrote, with its arrays mapped copy-on-write."""
    pages = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return pickle.loads(layout.pickled, buffers=[pages[start:stop] for start, stop in layout.spans])
