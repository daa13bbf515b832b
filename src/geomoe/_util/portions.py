"""Work on long arrays, a portion at a time, so that its temporaries stay small."""

import mmap
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ROWS_AT_ONCE = 1 << 20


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
    for portion in others:
        out[portion] = function(rows[portion])
    return out


def let_go(matrix: object) -> None:
    """Gives back the pages of a file that is mapped for reading. They load again when needed."""
    if isinstance(matrix, np.memmap) and matrix.mode == "r" and hasattr(mmap, "MADV_DONTNEED"):
        mapping: Any = getattr(matrix, "_mmap", None)
        mapping.madvise(mmap.MADV_DONTNEED)
