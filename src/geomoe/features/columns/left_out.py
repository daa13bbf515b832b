"""Columns that are no features, whatever kind they are."""

import re

import numpy as np

from geomoe.features.columns.base import RawColumn
from geomoe.io.cells import plain
from geomoe.io.split_words import SPLIT_WORDS

_MASK_NAME = re.compile(r"(is|in)?(train|val|valid|test)mask|(is|in)(train|test)")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|idx|key|uuid)$|^unnamed|^index$|^__index)|[a-z]I[dD]$")


def reason_to_leave_out(column: RawColumn) -> str | None:
    # Numbers that vary are spared the counting of their words, which is slow in a wide table.
    values = column.numbers.values if column.numbers else None
    varies = values is not None and bool(np.fmin.reduce(values) < np.fmax.reduce(values))
    if not varies and not len(column.filled):
        return "all blank"
    if column.name and (column.is_said_to_be_text or column.is_said_to_be_category):
        return None
    if not column.name or (
        _ID_NAME.search(column.name) and len(column.counts) > 0.9 * len(column.filled)
    ):
        return "another id"
    if not varies and len(column.counts) == 1 and len(column.filled) == len(column.cells):
        return "the same in every row"
    if _MASK_NAME.fullmatch(plain(column.name)) or (
        not varies and len(column.counts) > 1 and column.counts.keys() <= SPLIT_WORDS.keys()
    ):
        return "a split (see `split=`)"
    if column.cells.dtype.kind == "m":
        return "durations; give them as a number of days or seconds"
    return None
