"""How the cells of a column are stored, and conversions between Arrow and NumPy.

A stored column, or `Array`, is one of three things:

- An Arrow array of text, numbers or timestamps, in which a blank cell is null.
- A NumPy array of numbers, booleans or times, which may be mapped from a file.
- A NumPy array of Python objects, for cells of mixed or nested types. A blank cell is `None`.

`pyarrow.array`, `pyarrow.scalar` and `Array.to_numpy` import pandas, which takes longer than
reading most edge files. The conversions here go through buffers instead.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import count, repeat
from operator import is_
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Array: TypeAlias = Any
TextArray: TypeAlias = Any  # An Arrow array of type TEXT.

TEXT = pa.large_string()  # The plain string type holds at most 2 GB.

_SHORT_COLUMN = 1000


def is_text(array: Array) -> bool:
    """Return whether a column is stored as Arrow text."""
    return isinstance(array, pa.Array) and array.type == TEXT


def numpy_kind(array: Array) -> str:
    """Return the `dtype.kind` that `to_numpy` would give a column, without converting it."""
    return array.dtype.kind if isinstance(array, np.ndarray) else "O"


def blank(array: Array) -> NDArray[np.bool_]:
    """Return a mask of the blank cells: nulls, `None`, NaN and NaT."""
    if isinstance(array, pa.Array):
        return from_arrow(array.is_null()) if array.null_count else np.zeros(len(array), bool)
    if array.dtype == object:  # With ==, a cell that holds an array would answer for each item.
        return np.fromiter(map(is_, array.tolist(), repeat(None)), bool, len(array))
    return np.asarray(array != array)


def from_arrow(array: Array) -> NDArray[Any]:
    """Return a read-only NumPy view of Arrow numbers or booleans that have no nulls."""
    if array.type == pa.bool_():
        return np.from_dlpack(array.cast(pa.uint8())).view(bool)
    return np.from_dlpack(array)


def to_arrow(numbers: NDArray[Any], is_blank: NDArray[np.bool_] | None = None) -> Array:
    """Return NumPy numbers as an Arrow array, which is null where `is_blank` is true."""
    buffers = [_validity_bitmap(is_blank), pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def text_array(texts: Sequence[str | None]) -> TextArray:
    """Return Python strings as Arrow text. A lone surrogate, which UTF-8 lacks, is escaped."""
    encoded = [text.encode(errors="backslashreplace") if text else b"" for text in texts]
    offsets = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(texts)), out=offsets[1:])
    is_blank = blank(np.fromiter(texts, object)) if None in texts else None
    buffers = [_validity_bitmap(is_blank), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(TEXT, len(texts), buffers)


def _validity_bitmap(is_blank: NDArray[np.bool_] | None) -> Any:
    return None if is_blank is None else pa.py_buffer(np.packbits(~is_blank, bitorder="little"))


def to_numpy(array: Array) -> NDArray[Any]:
    """Return a column as a NumPy array. Arrow cells become objects, with `None` for blanks."""
    if isinstance(array, np.ndarray):
        return array
    if len(array) > _SHORT_COLUMN and array.type == TEXT:
        distinct, codes = factorize(array)  # Equal cells then share one Python string.
        return distinct.take(codes)
    return np.fromiter(array.to_pylist(), object, len(array))


def as_objects(array: Array) -> NDArray[np.object_]:
    """Return a copy of a column as Python objects, with `None` for blanks."""
    if numpy_kind(array) == "M":  # At a finer resolution, NumPy would give whole numbers.
        array = array.astype("M8[us]")
    return np.where(blank(array), np.array(None), to_numpy(array).astype(object))


def compact(array: Array) -> Array:
    """Return a column of objects as an Arrow array if its cells are all text, ints or floats."""
    if not isinstance(array, np.ndarray) or array.dtype != object:
        return array
    cells = array.tolist()
    types = set(map(type, cells)) - {type(None)}
    try:
        if types == {str}:
            "".join(filter(None, cells)).encode()  # Escaping a surrogate would change its cell.
            return text_array(cells)
        if types in ({int}, {float}):
            is_blank = blank(array)
            return to_arrow(np.where(is_blank, 0, array).astype(types.pop()), is_blank)
    except (OverflowError, UnicodeEncodeError):
        pass
    return array


def with_null_blanks(array: Array) -> Array:
    """Return Arrow text or numbers in which empty text, spaces alone and NaN have become null."""
    if array.type == TEXT:
        is_filled = pc.binary_length(pc.utf8_trim_whitespace(array)).cast(pa.bool_())
    elif pa.types.is_floating(array.type):
        is_filled = pc.invert(pc.is_nan(array))
    else:
        return array
    return pc.if_else(is_filled, array, pa.nulls(len(array), array.type))


def try_cast(texts: TextArray, arrow_type: Any) -> Array | None:
    """Return text parsed as another Arrow type, or `None` if any cell does not fit that type."""
    try:
        if len(texts) > _SHORT_COLUMN:  # Arrow would build an error for every cell that fails.
            texts[:_SHORT_COLUMN].cast(arrow_type)
        return pc.call_function("cast", [texts], _cast_options(arrow_type))
    except pa.ArrowInvalid:
        return None


@cache
def _cast_options(arrow_type: Any) -> Any:
    return pc.CastOptions(arrow_type)  # `Array.cast` builds these anew for each short column.


def take(array: Array, rows: slice | NDArray[Any]) -> Array:
    """Return the cells that a slice, a mask or an array of positions selects."""
    if isinstance(array, np.ndarray) or isinstance(rows, slice):
        return array[rows]
    positions = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64, copy=False)
    return array.take(to_arrow(np.where(positions < 0, positions + len(array), positions)))


def cell_at(array: Array, row: int) -> Any:
    """Return one cell, as `to_numpy` would give it."""
    return array[row] if isinstance(array, np.ndarray) else array[row].as_py()


def concatenate(arrays: Sequence[Array]) -> Array:
    """Join columns end to end: in Arrow if all have one Arrow type, and otherwise as objects."""
    if all(isinstance(array, pa.Array) and array.type == arrays[0].type for array in arrays):
        return pa.concat_arrays(arrays)
    return np.concatenate([to_numpy(array).astype(object) for array in arrays])


def append_blanks(array: Array, num_blanks: int) -> Array:
    """Return a column with blank cells added at its end."""
    if isinstance(array, pa.Array):
        return pa.concat_arrays([array, pa.nulls(num_blanks, array.type)])
    return compact(np.concatenate([array, np.full(num_blanks, None)]))


def factorize(array: Array) -> tuple[NDArray[Any], NDArray[np.integer[Any]]]:
    """Return a column's distinct cells in order of appearance, and each row's position among them.

    Python code that runs on the distinct cells, and is then indexed by the positions, takes time
    in proportion to the values and not the rows. A blank is the distinct cell `None`.

    >>> distinct, codes = factorize(text_array(["b", None, "a", "b"]))
    >>> distinct.tolist(), codes.tolist()
    (['b', None, 'a'], [0, 1, 2, 0])
    """
    if isinstance(array, pa.Array):
        encoded = array.dictionary_encode("encode")
        return np.fromiter(encoded.dictionary.to_pylist(), object), from_arrow(encoded.indices)
    code_of: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(code_of.__getitem__, array.tolist()), np.int64, len(array))
    return np.fromiter(code_of, object), codes


def factorize_together(arrays: Sequence[Array]) -> tuple[NDArray[Any], list[NDArray[Any]]]:
    """Do `factorize` for several columns as if they were one, and return the positions of each."""
    if all(isinstance(a, pa.Array) and a.type == arrays[0].type and len(a) for a in arrays):
        encoded = pa.chunked_array(arrays).dictionary_encode("encode").chunks  # It copies no text.
        distinct = np.fromiter(encoded[0].dictionary.to_pylist(), object)
        return distinct, [from_arrow(chunk.indices) for chunk in encoded]
    distinct, codes = factorize(concatenate(arrays))
    return distinct, np.split(codes, np.cumsum([*map(len, arrays[:-1])]))


def equals(array: Array, text: str) -> NDArray[np.bool_]:
    """Return a mask of the cells that hold exactly this text."""
    if is_text(array):
        return from_arrow(pc.is_in(array, text_array([text])))
    return np.asarray(to_numpy(array) == text)
