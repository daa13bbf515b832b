"""Lists of text, for files that hold only arrays."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def packed(values: Sequence[str | float]) -> NDArray[np.uint8]:
    """The bytes of the list's JSON."""
    return np.frombuffer(bytearray(json.dumps(values), "ascii"), np.uint8)


def unpacked(array: NDArray[np.uint8]) -> list[Any]:
    values: list[Any] = json.loads(array.tobytes())
    return values
