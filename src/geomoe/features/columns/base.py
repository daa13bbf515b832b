"""The base class of column encoders, and the view of a column that they are fitted to."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel
from scipy import sparse

from geomoe.features.columns.drift import DriftChecker
from geomoe.io.arrays import Array, as_objects, blank, factorize, numpy_kind, take, to_numpy
from geomoe.io.cells import Column, as_text_array, as_text_list, fold_text
from geomoe.io.numbers import plain_numbers
from geomoe.io.table import Table

MAX_FEATURES = 100_000
MAX_DEVIATIONS = 10  # Standardised values are clipped at this many standard deviations.

_SAMPLE_CELLS = 2000


@dataclass
class ColumnChoices:
    """What the user says about a node table's columns, each given by its name or number.

    Attributes:
        ignore: Columns that are not features.
        text: Columns that are text, whatever they look like.
        text_model: The name or folder of a sentence model, which then embeds all text.
        category: Columns that are categories, whatever they look like.
    """

    ignore: Sequence[str] = ()
    text: Sequence[str] = ()
    text_model: str | None = None
    category: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.ignore, self.text = as_text_list(self.ignore), as_text_list(self.text)
        self.category = as_text_list(self.category)
        self.text_model = os.fspath(self.text_model) if self.text_model else None


class RawColumn:
    """A column that may become features. It caches what several encoders ask about it.

    Attributes:
        array: The cells, as the table stores them.
        numbers: The parsed values, if the column holds only plain numbers.
        max_width: The most features that it should make, if its encoder can make fewer.
        is_declared_text: Whether the user named it in `text=`.
        is_declared_category: Whether the user named it in `category=`.
        has_category_type: Whether its frame or file gives it a categorical type.
    """

    def __init__(self, table: Table, index: int, choices: ColumnChoices | None = None) -> None:
        self.table, self.index, self.choices = table, index, choices or ColumnChoices()
        self.name, self.array = (table.names or [])[index], table.arrays[index]
        self.numbers = plain_numbers(table, index)
        self.max_width = MAX_FEATURES
        self.is_declared_text = self.is_declared_category = False
        self.has_category_type = self.name in table.categorical

    @cached_property
    def filled(self) -> Array:
        """The cells that are not blank."""
        is_blank = blank(self.array)
        return take(self.array, ~is_blank) if is_blank.any() else self.array

    @cached_property
    def sample(self) -> list[Any]:
        """A fixed random sample of the filled cells, from which to infer the column's kind."""
        size = len(self.filled)
        rows = np.random.default_rng(0).choice(size, min(size, _SAMPLE_CELLS), replace=False)
        return list(to_numpy(take(self.filled, np.sort(rows))))

    @cached_property
    def counts(self) -> Counter[str]:
        """The number of filled cells with each text, ignoring letter case."""
        texts, codes = factorize_folded(self.filled)
        counts: Counter[str] = Counter()
        for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
            counts[text] += count
        return counts


class FitResult(NamedTuple):
    """A column's fitted encoding, or `None` if it is left out, and what to tell the user."""

    encoding: ColumnEncoder | None
    description: str


def skip_column(reason: str) -> FitResult:
    """Return the result for a column that is left out."""
    return FitResult(None, f"left out, as {reason}")


class ColumnEncoder(BaseModel):
    """How one column becomes features. An instance is a fitted encoding, which a run saves.

    A subclass defines `width`, `fit` and `encode`. To handle many columns at once, it defines
    `fit_all` and `encode_all` in place of the last two.

    Attributes:
        name: The column's name.
        blank_share: The share of rows that were blank in training, if that was recorded.
    """

    name: str
    blank_share: float | None = None

    @property
    def width(self) -> int:
        """The number of features."""
        raise NotImplementedError

    @property
    def feature_names(self) -> list[str]:
        """A name for each feature, as explanations show it."""
        return [f"{self.name}[{index}]" for index in range(self.width)]

    @property
    def sparse_features(self) -> list[bool]:
        """For each feature, whether it is mostly 0, like a word, and not a dense number."""
        return [False] * self.width

    @classmethod
    def fit(cls, column: RawColumn) -> FitResult | None:
        """Fit an encoding to a column. Return `None` to pass the column to the next encoder."""
        raise NotImplementedError

    def encode(self, cells: Array, table: Table, drift: DriftChecker) -> sparse.coo_array:
        """Return the features of a column of `table`, and tell `drift` how it has changed."""
        raise NotImplementedError

    def parsed(self, table: Table) -> Column:
        """Return the column's cells in a form that encodes alike among any other rows.

        How text is read as a number or a date can depend on the rest of its column.
        """
        return as_objects(table.arrays[table.find(self.name)])

    @classmethod
    def fit_all(cls, columns: Sequence[RawColumn]) -> list[FitResult | None]:
        """Return the result of `fit` for each column."""
        return [cls.fit(column) for column in columns]

    @classmethod
    def encode_all(
        cls, encodings: Sequence[Self], table: Table, drift: DriftChecker
    ) -> Iterable[sparse.coo_array]:
        """Return blocks that, side by side, hold the features of these encodings in order."""
        return (e.encode(table.arrays[table.find(e.name)], table, drift) for e in encodings)


def factorize_folded(cells: Array) -> tuple[list[str], Column]:
    """Return `fold_text` of each distinct cell, none of which is blank, and each row's position."""
    # At a finer resolution, NumPy would give a date as a whole number.
    cells = cells.astype("M8[us]") if numpy_kind(cells) == "M" else cells
    texts, codes = factorize(as_text_array(cells))
    return list(map(fold_text, texts)), codes


def texts_or_empty(cells: Array) -> list[str]:
    """Return cells as text, in which a blank is the empty string."""
    return [text or "" for text in to_numpy(as_text_array(cells))]
