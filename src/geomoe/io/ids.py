"""Deciding when two spellings are one node id or label, and detecting ids that were rounded."""

import re
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pyarrow.compute as pc

from geomoe._util.errors import examples
from geomoe.io.arrays import Array, TextArray, blank, text_array, to_numpy
from geomoe.io.cells import Column, as_text, as_text_array, is_number

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]*)?([eE][+-]?[0-9]{1,2})?")
# This matches the text that `whole_number` may spell differently.
_MAY_BE_RESPELLED = r"^-0$|^-?[0-9]+(\.0*$|(\.[0-9]*)?[eE])"
_SPREADSHEET_NOTATION = re.compile(r"\d[.,](\d{1,5})E\+(\d\d)")
_SAMPLE_IDS = 1000


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = _FORMULA.match(text) and not (text[0] == "-" and is_number(text))
    return "'" + text if is_formula else text


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that `escape_formula` added, so that results can be read again."""
    return text[1:] if text[:1] == "'" and escape_formula(text[1:]) == text else text


def whole_number(text: str) -> str | None:
    """Return the plain spelling of a whole number, or `None` for any other text.

    >>> [whole_number(text) for text in ["17", "17.0", "1.7e+01", "017", "17.5", "x"]]
    ['17', '17', '17', None, None, None]
    """
    if text.isdigit() and text.isascii():
        return text if text[0] != "0" or text == "0" else None
    if not _NUMERAL.fullmatch(text):
        return None
    value = Decimal(text)
    return str(int(value)) if value == value.to_integral_value() else None


def are_whole_numbers(texts: Iterable[str]) -> bool:
    """Return whether every text is a whole number without a leading zero."""
    return all(map(whole_number, texts))


def unify_numbers(array: Array) -> Column:
    """Respell text like `17.0` as `17`, if every id or label in a column is a whole number."""
    cells = to_numpy(array)
    if cells.dtype != object:
        return cells
    rows = np.flatnonzero(~blank(cells))
    distinct = set(as_text(cells[rows]))
    if "".join(distinct).isdigit() or not are_whole_numbers(distinct):
        return cells
    spelling_of = {text: whole_number(text) for text in distinct}
    unified = (spelling_of[cell] if isinstance(cell, str) else cell for cell in cells.tolist())
    return np.fromiter(unified, object, len(cells))


def id_keys(ids: Array, are_numbered: bool) -> TextArray:
    """Return the text by which ids are matched to a graph's nodes. A blank id is null.

    If the graph's ids `are_numbered`, which means that all are whole numbers, `17.0` matches `17`.
    Otherwise text matches exactly, apart from the apostrophe of `escape_formula`.
    """
    keys = as_text_array(ids)
    needs_respelling = pc.match_substring_regex(keys, _MAY_BE_RESPELLED if are_numbered else "^'")
    if not (texts := keys.filter(needs_respelling).to_pylist()):
        return keys
    respell = whole_number if are_numbered else unescape_formula
    respelled = text_array([respell(text) or text for text in texts])
    return pc.replace_with_mask(keys, needs_respelling, respelled)


def rounded_ids(ids: Column) -> list[str]:
    """Return the numeric ids that have lost their last digits, or may have, by being floats."""
    if ids.dtype.kind == "f":
        return list(map(str, ids[np.abs(ids) >= 2 ** (np.finfo(ids.dtype).nmant + 1)]))
    if ids.dtype != object:
        return []
    texts = [str(id) for id in ids.tolist() if id is not None]
    sample = texts[:_SAMPLE_IDS]  # Among hashes, one like 12e34 is not a number.
    if "".join(texts).isdigit() or sum(map(is_number, sample)) < len(sample) / 2:
        return []
    return list(filter(_is_rounded, texts))


def _is_rounded(text: str) -> bool:
    """Return whether a number has lost digits, like `2.31E+13` or a float beyond 2**53."""
    if text.lstrip("+-").isdigit() or not is_number(text):
        return False
    if match := _SPREADSHEET_NOTATION.fullmatch(text):
        decimals, exponent = match.groups()
        return len(decimals) < int(exponent)
    return abs(float(text.replace(",", "."))) >= 2**53


def rounding_advice(rounded: list[str]) -> str:
    """Return the part of a message that shows rounded ids and says how to avoid them."""
    return (
        f"ids like {examples(rounded, 2)} were saved as floating-point numbers, which rounds long "
        "ids. Export them again as text or as integers (in pandas, with dtype=str)."
    )
