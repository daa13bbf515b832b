"""Cells and column names as text: how they are converted, compared and shown."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe.io.arrays import TEXT, Array, TextArray, is_text, text_array, to_arrow, to_numpy
from geomoe.io.arrays import blank as blank

Column = NDArray[Any]  # Numbers, or objects with None for blanks.

BLANK_WORDS = {"na", "n/a", "#n/a", "nan", "null", "none", "nil", "\\n", "--", *"-?.\u2013"}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]")


def normalise_name(name: object) -> str:
    """Return a column's name in lower case, without spaces or punctuation."""
    text = str(name or "").casefold()
    return text if text.isalnum() else _NOT_ALPHANUMERIC.sub("", text)


def fold_text(text: str) -> str:
    """Return text without the differences that a reader ignores: case, width, a final period."""
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".") or text


def as_column(values: Iterable[Any]) -> Column:
    """Return Python values as an array of objects, with `None` in place of empty text and NaN."""
    return np.fromiter((None if _is_blank(value) else value for value in values), object)


def _is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return isinstance(value, float) and value != value


def means_blank(cell: object) -> bool:
    """Return whether a cell is a missing value: `None`, empty, or text such as `NA`."""
    if not isinstance(cell, str):
        return cell is None
    text = cell.strip().lower()
    return not text or text in BLANK_WORDS


def is_number(cell: object) -> bool:
    """Return whether a cell is written as a plain number, with a decimal point or comma."""
    return _NUMBER.fullmatch(str(cell)) is not None


def as_text(cells: Array) -> list[str]:
    """Return cells as Python strings. Both 7 and 7.0 become `"7"`, and a blank is `"None"`."""
    if is_text(cells) and not cells.null_count:
        return list(cells.to_pylist())
    values = to_numpy(cells)
    if values.dtype.kind in "iu":
        return list(map(str, values.tolist()))
    return [
        str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
        for value in values.tolist()
    ]


def as_text_array(cells: Array) -> TextArray:
    """Return cells as Arrow text, written as by `as_text`, except that a blank is null."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "iu":
        cells = to_arrow(cells)
    if isinstance(cells, pa.Array) and (cells.type == TEXT or pa.types.is_integer(cells.type)):
        return cells.cast(TEXT)
    texts = np.fromiter(as_text(cells), object, len(cells))
    texts[blank(cells)] = None
    return text_array(texts.tolist())


def as_text_list(argument: Any) -> list[str]:
    """Return an argument that holds one value, several or `None` as a list of strings."""
    if argument is None:
        return []
    is_single = isinstance(argument, str) or not isinstance(argument, Iterable)
    return as_text(np.fromiter([argument] if is_single else argument, object))


def format_cell(cell: object) -> str:
    """Return a cell as a message shows it: quoted and shortened, or as "a blank"."""
    return "a blank" if str(cell) in ("None", "nan", "NaT", "") else repr(str(cell)[:60])


def warn_of_lookalikes(texts: Iterable[str], noun: str) -> None:
    """Warn if two texts differ only in case or padding. `noun` names them, in the plural."""
    first_spelling: dict[str, str] = {}
    for text in texts:
        if (first := first_spelling.setdefault(fold_text(text.strip()), text)) != text:
            log.warning(
                "Some %s look alike but count as different, such as %r and %r.", noun, first, text
            )
            return
