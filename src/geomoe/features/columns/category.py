"""Text that repeats, and any column that is declared a category."""

from collections import Counter
from typing import Literal

import numpy as np
from scipy import sparse

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.features.columns.base import ColumnKind, Doubts, RawColumn, Use, words
from geomoe.io.cells import Column, blank
from geomoe.io.spellings import match_spellings, standard_spelling
from geomoe.io.table import Table

MAX_CATEGORIES = 10_000

_COLLECTIONS = (list, tuple, set, dict, np.ndarray)


class CategoryColumn(ColumnKind):
    """One indicator per category, however it is spelt. Blank and unknown cells set none."""

    kind: Literal["category"] = "category"
    categories: list[str]

    @property
    def width(self) -> int:
        return len(self.categories)

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories]

    @property
    def sparse_features(self) -> list[bool]:
        return [True] * self.width

    @classmethod
    def fit(cls, column: RawColumn) -> Use | None:
        if any(isinstance(cell, _COLLECTIONS) for cell in column.filled):
            return Use(None, "left out, as nested values; give each a column of its own")
        counts: Counter[str] = Counter()
        for word, count in column.counts.items():
            counts[standard_spelling(word)] += count
        repeated = sorted(word for word, count in counts.items() if count > 1)
        is_declared = column.is_said_to_be_category or column.has_category_type
        if not is_declared and len(counts) - len(repeated) > counts.total() / 2:
            return None
        if not repeated:
            return Use(None, "left out, as categories of which none is in two rows")
        if len(repeated) > MAX_CATEGORIES:
            raise InputError(
                f"Column {column.name!r} has {len(repeated):,} categories; the limit is "
                f"{MAX_CATEGORIES:,}. Group them, or leave the column out with `ignore=`."
            )
        unset = 1 - sum(counts[word] for word in repeated) / len(column.cells)
        encoding = cls(name=column.name, categories=repeated, blank_share=unset)
        return Use(encoding, f"categories ({len(repeated):,})")

    def encode(self, cells: Column, table: Table, doubts: Doubts) -> sparse.coo_array:
        filled = np.flatnonzero(~blank(cells))
        found = words(cells[filled])
        place_of = {category: place for place, category in enumerate(self.categories)}
        matches = match_spellings(set(found), self.categories)
        code_of = {word: place_of[category] for word, category in matches.items()}
        codes = np.array([code_of.get(word, -1) for word in found], np.int64)
        if unknown := [word for word in found if word not in code_of]:
            log.info(
                "Column %r: %s with a rare or new category, such as %s, count as blank.",
                self.name,
                counted(len(unknown), "row"),
                examples(dict.fromkeys(unknown), 3),
            )
        places = filled[codes >= 0], codes[codes >= 0]
        if len(places[0]) or found:
            doubts.check_unused_rows(self, 1 - len(places[0]) / len(cells), self.blank_share)
        if not len(places[0]):
            doubts.check_all_unknown(self, dict.fromkeys(found), self.categories)
        return sparse.coo_array((np.ones(len(places[0])), places), (len(cells), self.width))
