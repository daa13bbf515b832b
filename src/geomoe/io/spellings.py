"""Deciding when two spellings are one category, list item or class.

Programs rewrite values as they load and save a table: pandas turns `2` into `2.0` beside a
blank and `007` into `7`, and a database turns `True` into `1`.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal

import numpy as np

_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)(?:\.0+|,00?)")
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[ tT]00:00(?::00(?:\.0+)?)?")
_NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
_GROUPED_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}([, '][0-9]{3})+")
_BOOLEAN_VALUES = {"false": 0, "true": 1}


def standard_spelling(text: str) -> str:
    """Return the text without the differences that never tell two values apart.

    Leading zeros and other trailing zeros stay, as `007` and `7` may be two codes, and
    `1.1` and `1.10` two versions.

    >>> [standard_spelling(text) for text in ["2.0", "TRUE", "007", "1.10", "2024-03-01 00:00:00"]]
    ['2', 'true', '007', '1.10', '2024-03-01']
    """
    text = text.strip()
    if match := _WHOLE_NUMBER.fullmatch(text) or _MIDNIGHT.fullmatch(text):
        return match[1]
    return text.lower() if text.lower() in _BOOLEAN_VALUES else text


def shortest_spellings(texts: Iterable[str]) -> dict[str, str]:
    """Map each text to the shortest of those that share its `standard_spelling`.

    >>> shortest_spellings(["2", "2.0", "3.0"])
    {'2': '2', '2.0': '2', '3.0': '3.0'}
    """
    shortest: dict[str, str] = {}
    by_length = sorted(set(texts), key=lambda text: (len(text), text))
    return {text: shortest.setdefault(standard_spelling(text), text) for text in by_length}


def match_spellings(texts: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Map each of the `texts` to the `known` text that it stands for, if there is one.

    The same text matches first, and then the same `standard_spelling`. Last, a number or a
    truth value matches by its value, provided that neither side spells that value in two ways.

    >>> match_spellings(["2.0", "7", "1", "9"], ["2", "007", "true"])
    {'2.0': '2', '7': '007', '1': 'true'}
    """
    standard_of = {text: standard_spelling(text) for text in texts}
    known_by_standard = {standard_spelling(text): text for text in known}
    new_by_value = _group_by_value(set(standard_of.values()))
    for value, spellings in _group_by_value(known_by_standard).items():
        if len(spellings) == len(new_by_value.get(value, ())) == 1:
            known_by_standard[new_by_value[value][0]] = known_by_standard[spellings[0]]
    exact = set(known)
    return {
        text: text if text in exact else known_by_standard[standard]
        for text, standard in standard_of.items()
        if standard in known_by_standard
    }


def _group_by_value(texts: Iterable[str]) -> dict[Decimal | float, list[str]]:
    groups = defaultdict(list)
    for text in texts:
        if (value := _numeric_value(text)) is not None:
            groups[value].append(text)
    return groups


def _numeric_value(text: str) -> Decimal | float | None:
    """Return the number that a text spells. A fraction is rounded as a 32-bit float would be."""
    if _GROUPED_THOUSANDS.fullmatch(text):
        text = re.sub("[, ']", "", text)
    if not _NUMBER.fullmatch(text):
        return _BOOLEAN_VALUES.get(text)
    number = Decimal(text.replace(",", "."))
    is_exact = number == number.to_integral_value() or abs(number) > 2**23
    return number if is_exact else float(np.float32(float(number)))
