"""Everything that depends on Numba's internals or on LLVM.

The rest of GeoMoE writes its compiled loops in ordinary Python, with two decorators:

- `@kernel` marks a function that Python calls. It is compiled on its first call and cached on disk.
- `@subroutine` marks a helper that compiled code calls. It is inlined into its caller. If Python
  calls it, it runs uncompiled.

Both kinds follow four rules.

1. They do not allocate. The caller passes every array, including outputs and scratch space. That
   lets Numba drop reference counting from the inner loops.
2. They check no bounds, so the caller validates its input. In hot loops an index is often cast to
   `np.uint64`, which spares Numba's test for a negative index.
3. They use plain loops. Slice assignments, reshapes and array methods can make a kernel take tens
   of seconds to compile.
4. They release the GIL and never use `parallel=True`, which shares OpenMP with PyTorch and silently
   resets its thread count. Graph kernels run on a pool of Python threads (`workers`), and neural
   network kernels run on PyTorch's threads (`parallel`).

| Module | Provides | Why Numba's public interface is not enough |
|---|---|---|
| `kernels` | `@kernel` | Its cache misses edits in other files, and cannot be read-only. |
| `subroutines` | `@subroutine` | It fully compiles each helper, and copies tuples of arrays. |
| `instructions` | Bit counts, prefetching | It does not expose these instructions. |
| `simd` | Vectors of floats | Its automatic vectoriser fails on short rows and on minima. |
| `bitsets` | Operations on rows of bits | A loop over a few words costs more than its work. |
| `parallel` | A parallel loop | It cannot run on another library's threads. |
| `workers` | A thread pool | Its own pool has no progress or interruption. |

Because of these modules, `pyproject.toml` gives Numba an upper bound. To raise the bound, run
`tests/test_compiled.py`, `tests/nn/test_kernels.py` and `tests/curvature` on the new version.
Nothing here imports PyTorch.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._jit.instructions import lowest_bit, optimise_for_size, popcount, prefetch, select
from geomoe._jit.kernels import kernel
from geomoe._jit.subroutines import subroutine

__all__ = [
    "Array",
    "Index",
    "kernel",
    "lowest_bit",
    "optimise_for_size",
    "popcount",
    "prefetch",
    "select",
    "subroutine",
]

Array = NDArray[Any]
Index = int | np.integer[Any]  # A position in an array, which may be unsigned.
