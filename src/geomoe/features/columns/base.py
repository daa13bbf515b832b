"""What every kind of column has, and what it is shown of a table."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel
from scipy import sparse

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.io.cells import Column, as_text, blank, folded, is_number, listed
from geomoe.io.numbers import plain_numbers
from geomoe.io.table import Table

MAX_FEATURES = 100_000
MOST_DEVIATIONS = 10

# At prediction, a column's share of blank rows may exceed training's by this much.
BLANK_SHARE_TOLERANCE = 0.25
NO_VALUE = {"na", "n/a", "#n/a", "nan", "null", "none", "nil", "\\n", "--", *"-?.\u2013"}

_FEWEST_ROWS_TO_REFUSE = 20  # In a shorter table, a column may be all blank by chance.
_SAMPLE = 2000


@dataclass
class ColumnChoices:
    """What the user says of a node table's columns, each by its name or number.

    Attributes:
        text: Columns that are text, whatever they look like.
        text_model: The name or folder of a sentence model, which then embeds all text.
        category: Columns that are categories, whatever they look like.
    """

    ignore: Sequence[str] = ()
    text: Sequence[str] = ()
    text_model: str | None = None
    category: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.ignore, self.text = listed(self.ignore), listed(self.text)
        self.category = listed(self.category)
        self.text_model = os.fspath(self.text_model) if self.text_model else None


class RawColumn:
    """A column that may become features. What kinds ask about it is worked out once.

    Attributes:
        room: The most features that it should make, if its kind can make fewer.
        is_said_to_be_text, is_said_to_be_category: Whether the user's choices name it so.
        has_category_type: Whether its frame or file gives it the type of a category.
    """

    def __init__(self, table: Table, index: int, choices: ColumnChoices | None = None) -> None:
        self.table, self.index, self.choices = table, index, choices or ColumnChoices()
        self.room, self.is_said_to_be_text = MAX_FEATURES, False
        self.name, self.cells = (table.names or [])[index], table.columns[index]
        self.is_said_to_be_category = False
        self.has_category_type = self.name in table.categorical
        self.numbers = plain_numbers(table, index)

    @cached_property
    def filled(self) -> Column:
        return self.cells[~blank(self.cells)]

    @cached_property
    def sample(self) -> list[Any]:
        """Enough filled cells to guess a kind by."""
        filled = self.filled
        rows = np.random.default_rng(0).choice(len(filled), min(len(filled), _SAMPLE), False)
        return list(filled[np.sort(rows)])

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(words(self.filled))


class Use(NamedTuple):
    """A column's encoding, or ``None`` to leave it out, and how to say so."""

    encoding: ColumnKind | None
    description: str


class ColumnKind(BaseModel):
    """How one column becomes features. A kind defines ``width``, ``fit`` and ``encode``.

    To handle many columns at once, it defines ``fit_all`` and ``encode_all`` instead.

    Attributes:
        blank_share: The share of rows that were blank in training, if that was recorded.
    """

    name: str
    blank_share: float | None = None

    @property
    def width(self) -> int:
        raise NotImplementedError

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}[{place}]" for place in range(self.width)]

    @property
    def sparse_features(self) -> list[bool]:
        """For each feature, whether it is mostly 0, like a word, and not a dense number."""
        return [False] * self.width

    @classmethod
    def fit(cls, column: RawColumn) -> Use | None:
        """``None`` if the column is not of this kind."""
        raise NotImplementedError

    def encode(self, cells: Column, table: Table, doubts: Doubts) -> sparse.coo_array:
        raise NotImplementedError

    @classmethod
    def fit_all(cls, columns: Sequence[RawColumn]) -> list[Use | None]:
        return [cls.fit(column) for column in columns]

    @classmethod
    def encode_all(
        cls, encodings: Sequence[Self], table: Table, doubts: Doubts
    ) -> list[sparse.coo_array]:
        return [
            encoding.encode(table.columns[table.find(encoding.name)], table, doubts)
            for encoding in encodings
        ]


class Doubts:
    """Collects the ways in which a table's columns differ from those seen in training.

    It refuses a column from which nothing can be read, because a model that relies on the column
    would be wrong with high confidence. Lesser differences are gathered into one warning each.
    """

    def __init__(self, table: Table) -> None:
        self._origin, self._can_refuse = table.origin, len(table) >= _FEWEST_ROWS_TO_REFUSE
        self._columns: dict[str, list[str]] = {}

    def add(self, doubt: str, name: str, detail: str) -> None:
        self._columns.setdefault(doubt, []).append(f"{name!r} ({detail})")

    def check_blanks(self, encoding: ColumnKind, share: float, usual: float | None = None) -> None:
        """Refuse or warn of a column that has far more blank rows than it had in training.

        ``share`` is the fraction of blank rows now. ``usual`` is taken as the fraction in training
        if the encoding did not record one.
        """
        usual = usual if encoding.blank_share is None else encoding.blank_share
        if share == 1 and (usual or 0) < 0.5:
            self._refuse(encoding, "is blank in every row", "Fill it in")
        self.check_unused_rows(encoding, share, usual)

    def check_unused_rows(self, encoding: ColumnKind, share: float, usual: float | None) -> None:
        """Warns if far more rows than in training give the model no value."""
        is_emptied = share == 1 and usual != 1
        if is_emptied or (usual is not None and share > usual + BLANK_SHARE_TOLERANCE):
            before = "" if usual is None else f", against {usual:.0%}"
            self.add("Far blanker than in training", encoding.name, f"{share:.0%} of rows{before}")

    def check_varies(self, encoding: ColumnKind, values: Iterable[Hashable]) -> None:
        """Warns of one value in every row, like "No description" or a vector of zeros."""
        remaining = iter(values)
        first = next(remaining, None)
        if self._can_refuse and all(value == first for value in remaining):
            detail = "it may hold a placeholder"
            self.add("The same in every row, unlike in training", encoding.name, detail)

    def check_all_unknown(
        self, encoding: ColumnKind, found: Collection[str], known: Collection[str]
    ) -> None:
        """Checks a column in which none of the ``found`` values is ``known`` from training.

        New values are legitimate, but words for a blank are not, nor are numbers in place of names.
        """
        values = [value for value in found if value not in NO_VALUE]
        if not values:
            self.check_blanks(encoding, 1)
        elif {*map(is_number, values)}.isdisjoint(map(is_number, known)):
            fault = f"holds {examples(values, 3)} where training had {examples(known, 3)}"
            self._refuse(encoding, fault, "Write its values as they were in training")

    def _refuse(self, encoding: ColumnKind, fault: str, fix: str) -> None:
        if self._can_refuse:
            raise InputError(
                f"{self._origin}: column {encoding.name!r} {fault}, and the model needs it. "
                f"{fix}, or train again with the column in `ignore=`."
            )

    def warn(self) -> None:
        for doubt, columns in self._columns.items():
            more = f" and {len(columns) - 5:,} more" if len(columns) > 5 else ""
            log.warning("%s, so predictions may be off: %s%s.", doubt, ", ".join(columns[:5]), more)


def means_blank(cell: object) -> bool:
    """Return whether a table cell is a missing value: ``None``, empty, or text such as ``NA``."""
    if not isinstance(cell, str):
        return cell is None
    text = cell.strip().lower()
    return not text or text in NO_VALUE


def words(cells: Column) -> list[str]:
    # At a finer resolution, NumPy would give a date as a whole number.
    found = as_text(cells.astype("M8[us]") if cells.dtype.kind == "M" else cells)
    word_of = {text: folded(text) for text in set(found)}
    return [word_of[text] for text in found]


def texts(cells: Column) -> list[str]:
    """Cells as text, in which a blank is empty."""
    return ["" if gap else text for gap, text in zip(blank(cells), as_text(cells), strict=True)]
