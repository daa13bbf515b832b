"""What a cell holds, and how cells and names are compared."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import repeat
from operator import is_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log

Column = NDArray[Any]

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_NOT_A_LETTER = re.compile(r"[\W_]")


def plain(name: object) -> str:
    """A column's name without case, spaces or punctuation."""
    return _NOT_A_LETTER.sub("", str(name or "").casefold())


def blank(column: Column) -> NDArray[np.bool_]:
    if column.dtype == object:  # Not ==, which a cell that holds an array would answer per item.
        return np.fromiter(map(is_, column.tolist(), repeat(None)), bool, len(column))
    missing: NDArray[np.bool_] = column != column
    return missing


def as_column(values: Iterable[Any]) -> Column:
    """Typed values as a column of objects, in which empty text and NaN are blanks too."""
    return np.fromiter((None if _is_blank(value) else value for value in values), object)


def _is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return isinstance(value, float) and value != value


def is_number(cell: object) -> bool:
    return _NUMBER.fullmatch(str(cell)) is not None


def as_text(values: Column) -> list[str]:
    """Cells as text, in which the numbers 7 and 7.0 are both ``"7"``."""
    if values.dtype.kind in "iu":
        return list(map(str, values.tolist()))
    return [
        str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
        for value in values.tolist()
    ]


def shown_cell(cell: object) -> str:
    """For a message."""
    return "a blank" if str(cell) in ("None", "nan", "NaT", "") else repr(str(cell)[:60])


def listed(given: Any) -> list[str]:
    """Names or values as text, whether one was given, several or none."""
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    return [] if given is None else as_text(np.fromiter([given] if is_one else given, object))


def folded(text: str) -> str:
    """Text without the differences that a reader would not count: case, width, a final period."""
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".") or text


def warn_of_lookalikes(texts: Iterable[str], kind: str) -> None:
    first_of: dict[str, str] = {}
    alike = [(first, t) for t in texts if (first := first_of.setdefault(folded(t), t)) != t]
    if alike:
        log.warning(
            "Some %s look alike but count as different, such as %r and %r.", kind, *alike[0]
        )
