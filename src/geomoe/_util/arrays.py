"""Conversions that let arrays pass to PyTorch, and let lists be saved as arrays."""

import json
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_writable_view(values: Any) -> Any:
    """Return a view of a read-only array that claims to be writable, and anything else unchanged.

    PyTorch warns when it wraps a read-only array, such as a memory map, and silencing a warning is
    not thread-safe. The caller must not write to the view.
    """
    if not isinstance(values, np.ndarray) or values.flags.writeable:
        return values
    interface = {**values.__array_interface__, "data": (values.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, keeps_alive=values))


def pack_json(values: Sequence[str | float]) -> NDArray[np.uint8]:
    """Return the bytes of a list's JSON, so that a file that holds only arrays can store text."""
    return np.frombuffer(bytearray(json.dumps(values), "ascii"), np.uint8)


def unpack_json(array: NDArray[np.uint8]) -> list[Any]:
    """Return the list whose JSON is stored in an array of bytes."""
    values: list[Any] = json.loads(array.tobytes())
    return values
