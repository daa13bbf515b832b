"""When two spellings are one id or one label."""

import re
from collections.abc import Iterable
from decimal import Decimal

import numpy as np

from geomoe._util.errors import examples
from geomoe.io.cells import Column, as_text, blank, is_number

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]*)?([eE][+-]?[0-9]{1,2})?")
_SHORTENED = re.compile(r"\d[.,](\d{1,5})E\+(\d\d)")  # As a spreadsheet shows a long number.


def inert(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    is_formula = _FORMULA.match(text) and not (text[0] == "-" and is_number(text))
    return "'" + text if is_formula else text


def restored(text: str) -> str:
    """Undoes ``inert``."""
    return text[1:] if text[:1] == "'" and inert(text[1:]) == text else text


def whole_number(text: str) -> str | None:
    """``17`` for ``17``, ``17.0`` or ``1.7e+01``. ``None`` for ``017``, ``17.5`` or a word."""
    if text.isdigit() and text.isascii():
        return text if text[0] != "0" or text == "0" else None
    if not _NUMERAL.fullmatch(text):
        return None
    value = Decimal(text)
    return str(int(value)) if value == value.to_integral_value() else None


def rounded_ids(ids: Column) -> list[str]:
    """Returns the numeric ids that have lost their last digits, or may have, by being floats."""
    if ids.dtype.kind == "f":
        return list(map(str, ids[np.abs(ids) >= 2 ** (np.finfo(ids.dtype).nmant + 1)]))
    if ids.dtype != object:
        return []
    texts = [str(id) for id in ids.tolist() if id is not None]
    sample = texts[:1000]  # Among hashes, one like 12e34 is no number.
    if "".join(texts).isdigit() or sum(map(is_number, sample)) < len(sample) / 2:
        return []
    return list(filter(_is_rounded, texts))


def _is_rounded(text: str) -> bool:
    if text.lstrip("+-").isdigit() or not is_number(text):
        return False
    if shortened := _SHORTENED.fullmatch(text):
        return len(shortened[1]) < int(shortened[2])
    return abs(float(text.replace(",", "."))) >= 2**53


def rounding_advice(rounded: list[str]) -> str:
    return (
        f"ids like {examples(rounded, 2)} were saved as floating-point numbers, which rounds long "
        "ids. Export them again as text or as integers (in pandas, with dtype=str)."
    )


def are_whole_numbers(texts: Iterable[str]) -> bool:
    return all(map(whole_number, texts))


def unify_numbers(cells: Column) -> Column:
    """If every id or label is a whole number, spells each in one way. Blanks stay blank."""
    if cells.dtype != object:
        return cells
    filled = ~blank(cells)
    texts = as_text(cells[filled])
    distinct = dict.fromkeys(texts)
    if "".join(distinct).isdigit() or not are_whole_numbers(distinct):
        return cells
    spelling = {text: whole_number(text) for text in distinct}
    unified = cells.copy()
    unified[filled] = np.fromiter(
        (
            spelling[text] if isinstance(cell, str) else cell
            for cell, text in zip(cells[filled].tolist(), texts, strict=True)
        ),
        object,
    )
    return unified


def id_keys(ids: Column, numbered: bool) -> list[str]:
    """Ids as they are matched to a graph's nodes, which are ``numbered`` if all are whole."""
    texts = as_text(ids)
    if not numbered:
        return list(map(restored, texts))
    return texts if "".join(texts).isdigit() else [whole_number(text) or text for text in texts]
