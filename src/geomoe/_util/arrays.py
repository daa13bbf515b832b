"""Hands NumPy arrays to PyTorch."""

from types import SimpleNamespace
from typing import Any

import numpy as np


def marked_writable(values: Any) -> Any:
    """A view of a read-only array that claims to be writable. Anything else is returned as it is.

    PyTorch warns when it wraps a read-only array, such as a memory map, and silencing a warning is
    not thread-safe. The caller must not write to the view.
    """
    if not isinstance(values, np.ndarray) or values.flags.writeable:
        return values
    interface = {**values.__array_interface__, "data": (values.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, keeps_alive=values))
