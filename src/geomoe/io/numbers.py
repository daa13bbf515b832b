"""Parsing numbers as spreadsheets export them, such as `1.234,5`, `$1,200`, `(3)` and `50%`.

Arrow parses a column of plain numbers. Any other column is parsed by distinct value, after its
decimal mark has been inferred. A column whose mark is in doubt is refused.
"""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from geomoe._util.chunks import moved_to_disk
from geomoe._util.errors import InputError
from geomoe.io.arrays import (
    Array,
    TextArray,
    blank,
    compact,
    factorize,
    from_arrow,
    is_text,
    try_cast,
)
from geomoe.io.cells import Column
from geomoe.io.table import Table

DecimalMark = Literal[".", ","]

_NUMERIC_TYPES = (int, float, Decimal, np.integer, np.floating, np.bool_)
_CURRENCY_OR_GROUPING = re.compile(
    r"^[$€£¥]\s*|(?<=^-)[$€£¥]|\s*[$€£¥]$|(?<=\d)[\s'\u2019](?=\d{3}\b)"
)
# With one character as the decimal mark, the other may separate thousands.
_NUMBER_WITH_MARK = {
    mark: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}(\{group}\d{{3}})+|\d+)(\{mark}\d*)?|\{mark}\d+)([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_TO_ASCII = str.maketrans("\u2212\uff0d\uff0e\uff0c", "--.,")
_PLAIN_CHARACTERS = b"0123456789.eE+- "


class PlainNumbers(NamedTuple):
    """A column's values, with NaN for blanks, and its decimal mark if any cell has one."""

    values: Column
    decimal_mark: DecimalMark | None


def plain_numbers(table: Table, index: int) -> PlainNumbers | None:
    """Return `parse_plain_numbers` for a column of a table, which remembers the result."""
    if index not in table.number_cache:
        parsed = parse_plain_numbers(table.arrays[index], table.separator)
        if parsed and parsed.values is not table.arrays[index]:
            parsed = parsed._replace(values=moved_to_disk(parsed.values))
        table.number_cache[index] = parsed
    numbers: PlainNumbers | None = table.number_cache[index]
    return numbers


def parse_plain_numbers(cells: Array, separator: str | None) -> PlainNumbers | None:
    """Parse a column that holds only typed numbers, or only text like `-1.5e3`, and blanks.

    Returns `None` for any other column, which includes codes with leading zeros, such as `007`.
    """
    cells = compact(cells)
    if isinstance(cells, np.ndarray):
        return PlainNumbers(cells, None) if cells.dtype.kind in "biuf" else None
    if cells.null_count == len(cells):
        return None
    filled = cells.drop_null() if cells.null_count else cells
    if is_text(cells):
        numbers = _parse_plain_text(filled, separator)
    elif pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        numbers = PlainNumbers(from_arrow(filled), None)
    else:
        return None
    if numbers is None or not cells.null_count:
        return numbers
    values = np.full(len(cells), np.nan)
    values[~blank(cells)] = numbers.values
    return numbers._replace(values=values)


def _parse_plain_text(texts: TextArray, separator: str | None) -> PlainNumbers | None:
    """Parse text that has no nulls, or return `None` unless it is all plain numbers."""
    # Checking the array's bytes costs far less than a regular expression for each of the
    # thousands of columns that a table may have.
    _, offset_buffer, data_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(texts) + 1, 8 * texts.offset)
    lengths = offsets[1:] - offsets[:-1]
    if np.count_nonzero(lengths) < len(texts):  # An empty string is no number.
        return None
    characters = bytes(memoryview(data_buffer)[offsets[0] : offsets[-1]])
    if characters.translate(None, _PLAIN_CHARACTERS):
        return None
    if len(characters) == len(texts) and characters.isdigit():  # Single digits take a byte each.
        return PlainNumbers(np.frombuffer(characters, np.uint8) - ord("0"), None)
    if b" " in characters and not (trimmed := pc.ascii_trim_whitespace(texts)).equals(texts):
        return _parse_plain_text(trimmed, separator)
    if (floats := try_cast(texts, pa.float64())) is None:
        return None
    values = from_arrow(floats)
    if b"." in characters:  # In a file with semicolons, a point may separate thousands.
        return None if separator == ";" else PlainNumbers(values, ".")
    first_characters = np.frombuffer(data_buffer, np.uint8)[offsets[:-1]]
    has_leading_zero = b"0" in first_characters[lengths > 1].tobytes()
    return None if has_leading_zero else PlainNumbers(values, None)


def read_numbers(
    cells: Array, name: str, table: Table, expected_mark: str | None = None
) -> NDArray[np.float64]:
    """Return each cell's value, or NaN where it holds no number.

    Args:
        cells: The column, all of which must use one decimal mark.
        name: The column's name, for messages.
        table: The table that the column is from, whose separator hints at the mark.
        expected_mark: The column's mark in training. A doubt is never settled against it.

    Raises:
        InputError: If the column mixes decimal marks, or its mark is in doubt.
    """
    plain = parse_plain_numbers(cells, table.separator)
    if plain and (plain.decimal_mark is None or expected_mark != ","):
        return plain.values.astype(np.float64)
    distinct, codes = factorize(cells)
    digits_of = _digits_by_cell(distinct)
    mark = _infer_mark(digits_of.values(), name, table, expected_mark) or "."

    def value(cell: object) -> float:
        if isinstance(cell, str):
            return _parse_digits(digits_of[cell], mark) / (100 if cell.endswith("%") else 1)
        return float(cell) if isinstance(cell, _NUMERIC_TYPES) else np.nan

    return np.fromiter(map(value, distinct), np.float64).take(codes)


def infer_decimal_mark(cells: Array, name: str, table: Table) -> DecimalMark | None:
    """Return a column's decimal mark, or `None` if none of its numbers shows one."""
    return _infer_mark(_digits_by_cell(factorize(cells)[0]).values(), name, table, None)


def _digits_by_cell(cells: Column) -> dict[str, str]:
    return {cell: _strip_symbols(cell) for cell in cells.tolist() if isinstance(cell, str)}


def _strip_symbols(cell: str) -> str:
    """Remove currency signs, `%` and spaces between digits, and move any minus to the front."""
    digits = cell.translate(_TO_ASCII).removesuffix("%").strip()
    if digits.startswith("(") and digits.endswith(")"):
        digits = "-" + digits[1:-1]
    elif digits.endswith("-") and "." in digits.replace(",", "."):  # As in ledgers; 12- is a range.
        digits = "-" + digits[:-1]
    return _CURRENCY_OR_GROUPING.sub("", digits)


def _parse_digits(digits: str, mark: str) -> float:
    """Parse a result of `_strip_symbols` with this decimal mark. A non-number gives NaN."""
    if not _NUMBER_WITH_MARK[mark].fullmatch(digits):
        return np.nan
    return float(digits.replace("," if mark == "." else ".", "").replace(",", "."))


def _infer_mark(
    numbers: Iterable[str], name: str, table: Table, expected_mark: str | None
) -> DecimalMark | None:
    """Return the decimal mark of numbers that `_strip_symbols` has cleaned, if any shows one."""
    marked = [number for number in numbers if "," in number or "." in number]
    fit_point, fit_comma = (set(filter(_NUMBER_WITH_MARK[m].fullmatch, marked)) for m in ".,")
    only_point, only_comma = fit_point - fit_comma, fit_comma - fit_point
    if only_point and only_comma:
        raise InputError(
            f"{table.origin}: column {name!r} mixes decimal marks, as in {min(only_point)!r} and "
            f"{min(only_comma)!r}. Write its numbers in one way."
        )
    if only_point or only_comma:
        return "." if only_point else ","
    ambiguous = fit_point  # These are like 1,234, which is a number with either mark.
    if not ambiguous:
        return None
    # Semicolons separate cells where commas are decimal marks. Elsewhere, points are the rule.
    has_comma = ["," in number for number in ambiguous]
    if table.separator == ";":
        likely_mark: DecimalMark | None = "," if all(has_comma) else None
    else:
        likely_mark = "." if table.separator == "," or not any(has_comma) else None
    if likely_mark and expected_mark in (None, likely_mark):
        return likely_mark
    raise InputError(
        f"{table.origin}: in column {name!r}, {min(ambiguous)!r} could have a decimal mark or a "
        "thousands separator. Save the column without thousands separators, or with more decimals."
    )
