"""Joins the chunks of a long column as they are read, so that it need not fit in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from geomoe._util.chunks import ArrayBuilder
from geomoe.io.arrays import TEXT, Array, blank


class ColumnBuilder:
    """Concatenates Arrow arrays of text, or of one type of number. Long ones go to disk.

    Args:
        arrow_type: The type of the arrays.
        num_blanks: The number of blank cells that the column starts with.
    """

    def __init__(self, arrow_type: Any, num_blanks: int = 0) -> None:
        self._type, self._text_bytes = arrow_type, 0
        self._is_filled, self._offsets, self._values = (ArrayBuilder() for _ in range(3))
        self._offsets.append(np.zeros(1, np.int64))
        self.append(pa.nulls(num_blanks, arrow_type))

    def append(self, cells: Array) -> None:
        """Add cells at the end."""
        if not len(cells):
            return
        self._is_filled.append(~blank(cells))
        if self._type != TEXT:
            dtype = np.dtype(self._type.to_pandas_dtype())
            start = cells.offset * dtype.itemsize
            self._values.append(np.frombuffer(cells.buffers()[1], dtype, len(cells), start))
            return
        _, offset_buffer, text = cells.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64, len(cells) + 1, 8 * cells.offset)
        self._offsets.append(offsets[1:] + (self._text_bytes - offsets[0]))
        self._values.append(np.frombuffer(text or b"", np.uint8)[offsets[0] : offsets[-1]])
        self._text_bytes += int(offsets[-1] - offsets[0])

    def buffers(self) -> list[NDArray[Any]]:
        """Return the column in Arrow's layout: its validity bitmap, any offsets, and its values."""
        bitmap = np.packbits(self._is_filled.result(), bitorder="little")
        return [bitmap, *[self._offsets.result()] * (self._type == TEXT), self._values.result()]

    def result(self) -> Array:
        """Return the column. Numbers without blanks are a NumPy array."""
        if self._type != TEXT and self._is_filled.result().all():
            return self._values.result()
        return column_from_buffers(self._type, self.buffers())


def column_from_buffers(arrow_type: Any, buffers: Sequence[NDArray[Any]]) -> Array:
    """Wrap the result of `ColumnBuilder.buffers` as an Arrow array, without a copy."""
    length = len(buffers[1]) - (arrow_type == TEXT)
    return pa.Array.from_buffers(arrow_type, length, [*map(pa.py_buffer, buffers)])
