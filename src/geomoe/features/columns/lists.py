"""Encoding columns whose cells are lists of any length, such as tags."""

import json
import re
from collections import Counter
from typing import Any, Literal

import numpy as np

from geomoe._util.errors import counted
from geomoe.features.columns.bag import Bag, BagColumn
from geomoe.features.columns.base import FitResult, RawColumn, skip_column
from geomoe.io.arrays import Array, to_numpy
from geomoe.io.cells import fold_text
from geomoe.io.spellings import match_spellings, standard_spelling

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
_BRACKETS = {"[]", "()", "{}"}
_SEPARATOR = re.compile(r"[;|]")
_QUOTED = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\""""
_ITEM = re.compile(rf"""{_QUOTED}|([^\s,;|][^,;|]*)""")
_ESCAPE = re.compile(r"""\\(['"\\])""")
_NESTED = re.compile(r"[\[\]{}]|:\s")
_NUMBERS = re.compile(r"[\d\s.eE+-]+")
_MIN_BRACKETED_SHARE = 0.8
_MIN_SEPARATED_SHARE = 0.05
_MAX_WORDS_PER_ITEM = 4


class ListColumn(BagColumn):
    """TF-IDF of a list's items, whatever their letter case and order."""

    kind: Literal["list"] = "list"

    @classmethod
    def fit(cls, column: RawColumn) -> FitResult | None:
        if not _holds_lists(column):
            return None
        bags = _bags(column.array)
        bags = _respell(bags, {item: standard_spelling(item) for item in _distinct_items(bags)})
        encoding = cls.from_bags(column.name, column.array, bags, column.max_width)
        if not encoding.width:
            return skip_column("lists that share no item")
        items = counted(len(encoding.terms), "item")
        return FitResult(encoding, f"lists ({items} in two rows or more)")

    def bags(self, cells: Array) -> list[Bag]:
        bags = _bags(cells)
        return _respell(bags, match_spellings(_distinct_items(bags), self.terms))


def list_items(cell: Any) -> list[str] | None:
    """Return the items of a list however it is written, or `None` for a blank or nested cell.

    >>> list_items('["a", 7]'), list_items("a; b"), list_items("a"), list_items("[]")
    (['a', '7'], ['a', 'b'], ['a'], [])
    """
    if isinstance(cell, str):
        text = cell.strip()
        cell = _parse_bracketed(text) if _is_bracketed(text) else _SEPARATOR.split(text)
    if cell is None or (isinstance(cell, float) and cell != cell):
        return None
    if isinstance(cell, set | frozenset):
        cell = sorted(cell, key=str)
    items = np.atleast_1d(cell).tolist() if isinstance(cell, np.ndarray) else cell
    items = items if isinstance(items, list | tuple) else [items]
    if any(issubclass(kind, (*_COLLECTIONS, dict, bytes)) for kind in set(map(type, items))):
        return None
    texts = (
        str(int(item) if isinstance(item, float) and item.is_integer() else item).strip()
        for item in items
        if item is not None and item == item
    )
    return [text for text in texts if text]


def _is_bracketed(text: str) -> bool:
    return text[:1] + text[-1:] in _BRACKETS


def _parse_bracketed(text: str) -> Any:
    """Parse a list as JSON, Python, NumPy or PostgreSQL writes it. A nested one gives `None`."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        inside = text[1:-1]
    if _NUMBERS.fullmatch(inside):
        return inside.split()
    matches = _ITEM.findall(inside)
    if any(_NESTED.search(bare) for _, _, bare in matches):
        return None
    return [_ESCAPE.sub(r"\1", single or double) or bare for single, double, bare in matches]


def _bags(cells: Array) -> list[Bag]:
    lists = [list_items(cell) or [] for cell in to_numpy(cells).tolist()]
    term_of = {item: fold_text(item) for item in set().union(*lists)}
    return [([term_of[item] for item in items], len(items)) for items in lists]


def _distinct_items(bags: list[Bag]) -> set[str]:
    return {item for items, _ in bags for item in items}


def _respell(bags: list[Bag], spellings: dict[str, str]) -> list[Bag]:
    return [([spellings.get(item, item) for item in items], length) for items, length in bags]


def _holds_lists(column: RawColumn) -> bool:
    """Return whether cells are collections, bracketed text, or items between `;` or `|`."""
    cells = column.sample
    if any(isinstance(cell, _COLLECTIONS) for cell in cells):
        return any(map(list_items, cells))
    texts = [cell for cell in cells if isinstance(cell, str)]
    bracketed = [list_items(text) for text in texts if _is_bracketed(text)]
    if sum(items is not None for items in bracketed) > _MIN_BRACKETED_SHARE * len(cells):
        return any(len(items or ()) > 1 for items in bracketed)
    if sum(bool(_SEPARATOR.search(text)) for text in texts) <= _MIN_SEPARATED_SHARE * len(cells):
        return False
    # Sentences have semicolons too, but their clauses are long and rarely recur in other cells.
    items = Counter(item for text in set(texts) for item in set(list_items(text) or ()))
    if sum(len(item.split()) for item in items) > _MAX_WORDS_PER_ITEM * len(items):
        return False
    return sum(count for count in items.values() if count > 1) > items.total() / 4
