"""Text as numbers, in the spellings that spreadsheets export."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError
from geomoe.io.cells import Column
from geomoe.io.table import Table

Mark = Literal[".", ","]

_NUMERIC = (int, float, Decimal, np.integer, np.floating, np.bool_)
_DECORATION = re.compile(r"^[$€£¥]\s*|(?<=^-)[$€£¥]|\s*[$€£¥]$|(?<=\d)[\s'\u2019](?=\d{3}\b)")
_SPELLINGS = {
    point: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}(\{group}\d{{3}})+|\d+)(\{point}\d*)?|\{point}\d+)([eE][+-]?\d+)?"
    )
    for point, group in (".,", ",.")
}
_AS_ASCII = str.maketrans("\u2212\uff0d\uff0e\uff0c", "--.,")
_PLAIN_CHARACTERS = b"0123456789.eE+- "
_PADDED = re.compile(r" 0[0-9]+ ")


class PlainNumbers(NamedTuple):
    values: Column
    mark: Mark | None


def plain_numbers(table: Table, index: int) -> PlainNumbers | None:
    """A column in which nothing needs a second look, with NaN for blanks. It is the quick way."""
    if index not in table.parsed:
        table.parsed[index] = _plain_numbers(table.columns[index], table.separator)
    found: PlainNumbers | None = table.parsed[index]
    return found


def _plain_numbers(cells: Column, separator: str | None) -> PlainNumbers | None:
    if cells.dtype.kind in "biuf":
        return PlainNumbers(cells, None)
    texts = cells.tolist()
    try:
        joined = " ".join(texts)
    except TypeError:
        if not set(map(type, texts)) <= {str, type(None)}:
            return None
        joined = " ".join(filter(None, texts))
        texts = [text or "nan" for text in texts]
    else:
        if len(joined) == 2 * len(texts) - 1 and joined.isascii() and joined[::2].isdigit():
            return PlainNumbers(np.frombuffer(joined[::2].encode(), np.uint8) - ord("0"), None)
    if not joined or not joined.isascii() or joined.encode().translate(None, _PLAIN_CHARACTERS):
        return None
    try:
        values = np.fromiter(map(float, texts), np.float64, len(texts))
    except ValueError:
        return None
    if "." in joined:  # Between semicolons, a point may separate thousands.
        return None if separator == ";" else PlainNumbers(values, ".")
    return None if _PADDED.search(f" {joined} ") else PlainNumbers(values, None)


def read_numbers(
    cells: Column, name: str, table: Table, usual_mark: str | None = None
) -> NDArray[np.float64]:
    """Each cell's value, or NaN where it holds none. One decimal mark serves a whole column."""
    if cells.dtype.kind in "biuf":
        return cells.astype(np.float64)
    cells = cells.astype(object)
    distinct = dict.fromkeys(cells.tolist())
    text = _undecorated_texts(distinct)
    point = _mark_among(text.values(), name, table, usual_mark) or "."
    values: dict[Any, float] = {cell: _value(digits, point, cell) for cell, digits in text.items()}
    values |= {cell: float(cell) for cell in distinct if isinstance(cell, _NUMERIC)}
    return np.fromiter((values.get(cell, np.nan) for cell in cells), np.float64, len(cells))


def _undecorated_texts(cells: Iterable[Any]) -> dict[str, str]:
    return {cell: _undecorated(cell) for cell in cells if isinstance(cell, str)}


def _undecorated(cell: str) -> str:
    digits = cell.translate(_AS_ASCII).removesuffix("%").strip()
    if digits.startswith("(") and digits.endswith(")"):
        digits = "-" + digits[1:-1]
    elif digits.endswith("-") and "." in digits.replace(",", "."):  # As in ledgers; 12- is a range.
        digits = "-" + digits[:-1]
    return _DECORATION.sub("", digits)


def _value(digits: str, point: str, cell: str) -> float:
    if not _SPELLINGS[point].fullmatch(digits):
        return np.nan
    value = float(digits.replace("," if point == "." else ".", "").replace(",", "."))
    return value / 100 if cell.endswith("%") else value


def decimal_mark(column: Column, name: str, table: Table) -> Mark | None:
    """``None`` if no number shows it."""
    distinct = set(column.tolist()) if column.dtype == object else set()
    return _mark_among(_undecorated_texts(distinct).values(), name, table, None)


def _mark_among(cells: Iterable[str], name: str, table: Table, usual: str | None) -> Mark | None:
    """A doubt is never settled against the ``usual`` mark."""
    marked = sorted(cell for cell in cells if "," in cell or "." in cell)
    if not marked:
        return None
    by_point, by_comma = ({c for c in marked if _SPELLINGS[p].fullmatch(c)} for p in ".,")
    only_point, only_comma = by_point - by_comma, by_comma - by_point
    if only_point and only_comma:
        raise InputError(
            f"{table.origin}: column {name!r} mixes decimal marks, as in {min(only_point)!r} and "
            f"{min(only_comma)!r}. Write its numbers in one way."
        )
    if only_point or only_comma:
        return "." if only_point else ","
    unclear = sorted(by_point)
    if not unclear:
        return None
    # Semicolons stand in for commas where those are decimal marks. Elsewhere, points are the rule.
    with_commas = ["," in cell for cell in unclear]
    if table.separator == ";":
        likely: Mark | None = "," if all(with_commas) else None
    else:
        likely = "." if table.separator == "," or not any(with_commas) else None
    if likely and usual in (None, likely):
        return likely
    raise InputError(
        f"{table.origin}: in column {name!r}, {unclear[0]!r} could have a decimal mark or a "
        "thousands separator. Save the column without thousands separators, or with more decimals."
    )
