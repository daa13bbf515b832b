"""Text as numbers, in the spellings that spreadsheets export."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe.errors import InputError
from geomoe.tables.reading import Column, Table

_NUMERIC = (int, float, Decimal, np.integer, np.floating, np.bool_)
_DECORATION = re.compile(r"^[$€£¥]\s*|(?<=^-)[$€£¥]|\s*[$€£¥]$|(?<=\d)[\s'\u2019](?=\d{3}\b)")
_SPELLINGS = {
    point: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}(\{group}\d{{3}})+|\d+)(\{point}\d*)?|\{point}\d+)([eE][+-]?\d+)?"
    )
    for point, group in (".,", ",.")
}


def read_numbers(cells: Column, name: str, table: Table) -> NDArray[np.float64]:
    """Each cell's value, or NaN where it holds none. One decimal mark serves a whole column."""
    if cells.dtype != object:
        return (
            cells.astype(np.float64) if cells.dtype.kind in "biuf" else np.full(len(cells), np.nan)
        )
    distinct = dict.fromkeys(cells.tolist())
    text = {cell: _undecorated(cell) for cell in distinct if isinstance(cell, str)}
    point = _decimal_mark(list(text.values()), name, table)
    values: dict[Any, float] = {cell: _value(digits, point, cell) for cell, digits in text.items()}
    values |= {cell: float(cell) for cell in distinct if isinstance(cell, _NUMERIC)}
    return np.fromiter((values.get(cell, np.nan) for cell in cells), np.float64, len(cells))


def _undecorated(cell: str) -> str:
    digits = cell.replace("\u2212", "-").removesuffix("%").strip()
    if digits.startswith("(") and digits.endswith(")"):
        digits = "-" + digits[1:-1]
    return _DECORATION.sub("", digits)


def _value(digits: str, point: str, cell: str) -> float:
    if not _SPELLINGS[point].fullmatch(digits):
        return np.nan
    value = float(digits.replace("," if point == "." else ".", "").replace(",", "."))
    return value / 100 if cell.endswith("%") else value


def _decimal_mark(cells: list[str], name: str, table: Table) -> str:
    marked = [cell for cell in cells if "," in cell or (table.separator == ";" and "." in cell)]
    if not marked:
        return "."
    by_point, by_comma = ({c for c in cells if _SPELLINGS[p].fullmatch(c)} for p in ".,")
    only_point, only_comma = by_point - by_comma, by_comma - by_point
    if only_point and only_comma:
        raise InputError(
            f"{table.origin}: column {name!r} mixes decimal marks, as in {min(only_point)!r} and "
            f"{min(only_comma)!r}. Write its numbers in one way."
        )
    if only_point or only_comma:
        return "." if only_point else ","
    unclear = [cell for cell in marked if cell in by_point]
    if not unclear:
        return "."
    # Semicolons stand in for commas where those are decimal marks; commas imply decimal points.
    if table.separator == "," or (table.separator == ";" and all("," in c for c in unclear)):
        return "." if table.separator == "," else ","
    raise InputError(
        f"{table.origin}: in column {name!r}, {unclear[0]!r} could have a decimal mark or a "
        "thousands separator. Save the column without thousands separators, or with more decimals."
    )
