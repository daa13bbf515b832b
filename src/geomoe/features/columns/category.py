"""One-hot encoding of text that repeats, and of any column that is declared a category."""

from collections import Counter
from typing import Literal

import numpy as np
from scipy import sparse

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.features.columns.base import (
    ColumnEncoder,
    FitResult,
    RawColumn,
    factorize_folded,
    skip_column,
)
from geomoe.features.columns.drift import DriftChecker
from geomoe.io.arrays import Array, blank, take
from geomoe.io.spellings import match_spellings, standard_spelling
from geomoe.io.table import Table

MAX_CATEGORIES = 10_000

_COLLECTIONS = (list, tuple, set, dict, np.ndarray)


class CategoryColumn(ColumnEncoder):
    """One indicator for each category, however it is spelled. Blank and unknown cells set none.

    Attributes:
        categories: The values that were in at least two rows of training, in sorted order.
    """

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
    def fit(cls, column: RawColumn) -> FitResult | None:
        cells = column.filled
        if isinstance(cells, np.ndarray) and any(isinstance(c, _COLLECTIONS) for c in cells):
            return skip_column("nested values; give each a column of its own")
        counts: Counter[str] = Counter()
        for text, count in column.counts.items():
            counts[standard_spelling(text)] += count
        repeated = sorted(text for text, count in counts.items() if count > 1)
        is_declared = column.is_declared_category or column.has_category_type
        if not is_declared and len(counts) - len(repeated) > counts.total() / 2:
            return None
        if not repeated:
            return skip_column("categories of which none is in two rows")
        if len(repeated) > MAX_CATEGORIES:
            raise InputError(
                f"Column {column.name!r} has {len(repeated):,} categories; the limit is "
                f"{MAX_CATEGORIES:,}. Group them, or leave the column out with `ignore=`."
            )
        blank_share = 1 - sum(counts[text] for text in repeated) / len(column.array)
        encoding = cls(name=column.name, categories=repeated, blank_share=blank_share)
        return FitResult(encoding, f"categories ({len(repeated):,})")

    def encode(self, cells: Array, table: Table, drift: DriftChecker) -> sparse.coo_array:
        filled_rows = np.flatnonzero(~blank(cells))
        texts, text_of_row = factorize_folded(take(cells, filled_rows))
        category_of = match_spellings(texts, self.categories)
        feature_of = {category: index for index, category in enumerate(self.categories)}
        text_features = [feature_of[category_of[t]] if t in category_of else -1 for t in texts]
        features = np.array(text_features, np.int64)[text_of_row]
        unknown = dict.fromkeys(text for text in texts if text not in category_of)
        rows, features = filled_rows[features >= 0], features[features >= 0]
        if unknown:
            log.info(
                "Column %r: %s with a rare or new category, such as %s, count as blank.",
                self.name,
                counted(len(filled_rows) - len(rows), "row"),
                examples(unknown, 3),
            )
        if texts:
            drift.check_unused_rows(self, 1 - len(rows) / len(cells), self.blank_share)
        if not len(rows):
            drift.check_all_unknown(self, unknown, self.categories)
        return sparse.coo_array((np.ones(len(rows)), (rows, features)), (len(cells), self.width))
