"""How this package uses Numba: two decorators and a few machine instructions.

Kernels release the GIL and run on ordinary threads. ``parallel=True`` is avoided because it shares
OpenMP with PyTorch and resets its thread count. Kernels never allocate: callers pass in every
array, which lets Numba drop reference counting from inner loops.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._jit.instructions import (
    broadcast,
    keep_loops_small,
    lowest_bit,
    popcount,
    prefetch,
)
from geomoe._jit.kernels import kernel
from geomoe._jit.subroutines import subroutine

__all__ = [
    "Array",
    "Index",
    "broadcast",
    "keep_loops_small",
    "kernel",
    "lowest_bit",
    "popcount",
    "prefetch",
    "subroutine",
]

Array = NDArray[Any]
Index = int | np.integer[Any]
