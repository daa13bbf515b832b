"""The table that every reader returns."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from geomoe._util.errors import InputError, examples
from geomoe.io.cells import Column, blank, plain

MAX_CELLS = 300_000_000
MOST_TITLE_ROWS = 20


@dataclass(frozen=True)
class Table:
    """Columns of equal length. In a column of objects, a blank cell is ``None``.

    Text files and sheets have no ``names`` until the header is found among their rows.

    Attributes:
        comments: The comment lines at the top of a text file.
        places: Each column's number in the file, from 1, if empty columns were left out.
        categorical: The names of the columns whose type, in a frame or a file, is a category.
        parsed: Columns that have been read as numbers, by position, so that each is read once.
    """

    origin: str
    columns: list[Column]
    names: list[str] | None = None
    separator: str | None = None
    comments: tuple[str, ...] = ()
    places: list[int] | None = None
    categorical: frozenset[str] = frozenset()
    parsed: dict[int, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def from_grid(cls, origin: str, grid: Column, **details: Any) -> Table:
        """Rows of text or ``None``, without the rows and columns that are empty."""
        filled = grid.astype(bool)
        rows, kept = filled.any(axis=1), np.flatnonzero(filled.any(axis=0))
        grid = grid if rows.all() else grid[rows]
        return cls(origin, [grid[:, i] for i in kept], places=(kept + 1).tolist(), **details)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    @property
    def num_columns(self) -> int:
        return len(self.columns)

    def column(self, index: int, rows: slice | Column | None = None) -> Column:
        """Return a column, or some of its rows, as numbers or as objects with `None` for blanks."""
        return self.columns[index] if rows is None else self.columns[index][rows]

    def select(self, indices: list[int]) -> Table:
        """Return a table of the columns at these positions."""
        return replace(
            self,
            columns=[self.columns[index] for index in indices],
            names=None if self.names is None else [self.names[index] for index in indices],
            places=self.places and [self.places[index] for index in indices],
        )

    def with_column(self, name: str, cells: Column) -> Table:
        """Return the table with one more column at its end."""
        names = [*(self.names or []), name]
        return replace(self, columns=[*self.columns, cells], names=names, places=None)

    def row(self, index: int) -> list[Any]:
        return [column[index] for column in self.columns]

    def rows(self, which: slice | Column) -> Table:
        return replace(self, columns=[column[which] for column in self.columns])

    @property
    def is_typed(self) -> bool:
        """Not so for a text file or a sheet, whose numbers are text too."""
        return self.separator is None and self.places is None

    @property
    def numerals(self) -> list[str]:
        """Each column's number, which is its name where there is no header."""
        return list(map(str, self.places or range(1, len(self.columns) + 1)))[: len(self.columns)]

    def under_header(self, header: int) -> Table:
        """The rows below row ``header``, which names them."""
        names = [name or "" for name in self.row(header)]
        body = self.rows(slice(header + 1, None))
        width = 1 + max(index for index, name in enumerate(names) if name)
        for column in body.columns[width:]:
            if (longer := np.flatnonzero(~blank(column))).size:
                cells = [cell for cell in body.row(longer[0]) if cell is not None]
                raise InputError(
                    f"{self.origin}: the row {examples(cells, 8)} has more cells than the header "
                    f"{examples(names[:width], 8)}. Quote cells that hold the separator."
                )
        return replace(body, columns=body.columns[:width], names=names[:width])

    def has(self, name: str) -> bool:
        return bool(self._named(name))

    def find(self, name: str) -> int:
        """The position of a column. Letter case, spaces and punctuation matter only in a tie."""
        found = self._named(name)
        if len(found) > 1:
            raise InputError(f"{self.origin} has {len(found)} columns named {name!r}.")
        if found:
            return found[0]
        if self.names in (None, self.numerals):
            raise InputError(
                f"{self.origin} has no header, so it has no column {name!r}. Add a header, or give "
                f"the column's number, from 1 to {max(map(int, self.numerals), default=1)}."
            )
        raise InputError(
            f"{self.origin} has no column {name!r}. Its columns are "
            f"{examples(self.names or [], 20)}."
        )

    def pick(self, choice: str | int) -> int:
        """The position of a column that the user gave by name, or by its number from 1."""
        name = str(choice)
        if not self._named(name) and name in (numerals := self.numerals):
            return numerals.index(name)
        return self.find(name)

    def _named(self, name: str) -> list[int]:
        return self._by_name.get(name) or self._by_plain_name.get(plain(name), [])

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        return _positions(self.names or [])

    @cached_property
    def _by_plain_name(self) -> dict[str, list[int]]:
        return _positions(list(map(plain, self.names or [])))


def _positions(names: list[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        positions.setdefault(name, []).append(index)
    return positions


def check_size(cells: int, origin: object) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{origin} has more than {MAX_CELLS:,} cells, which is the limit.")
