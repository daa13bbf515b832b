"""The table that every file format and data frame is read into."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from geomoe._util.errors import InputError, examples
from geomoe.io.arrays import Array, TextArray, blank, cell_at, compact, take, to_arrow, to_numpy
from geomoe.io.cells import Column, normalise_name

MAX_CELLS = 300_000_000
MAX_TITLE_ROWS = 20  # A header is looked for in this many rows.

_CELLS_PER_BATCH = 100_000


@dataclass(frozen=True)
class Table:
    """Columns of equal length, with what is known of the file that they came from.

    It is not a `pyarrow.Table`, because a column may mix types or be mapped from disk, and
    because a text file or a sheet has no column names until its header is found among its rows.

    Attributes:
        origin: The file's path, or what to call the source in a message.
        arrays: The stored columns; see `geomoe.io.arrays`. `column` converts one to NumPy.
        names: The column names, or `None` while no header has been found.
        separator: The separator of a text file, which hints at its decimal mark.
        comments: The comment lines at the top of a text file.
        column_numbers: Each column's number in a text file or sheet, from 1. Empty columns are
            dropped, so the numbers may have gaps.
        categorical: The names of the columns to which a frame or file gives a categorical type.
        number_cache: The results of `numbers.plain_numbers`, by column position.
    """

    origin: str
    arrays: list[Array]
    names: list[str] | None = None
    separator: str | None = None
    comments: tuple[str, ...] = ()
    column_numbers: list[int] | None = None
    categorical: frozenset[str] = frozenset()
    number_cache: dict[int, Any] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @classmethod
    def from_grid(
        cls,
        origin: str,
        cells: TextArray,
        grid: Column,
        keeps_blank_cells: bool = False,
        **fields: Any,
    ) -> Table:
        """Build a table of text, without the rows and columns that are empty.

        Args:
            origin: The file's path.
            cells: All cells, in any order. The first is null, and stands for every blank.
            grid: For each column and row, in that order, the position of its cell in `cells`.
            keeps_blank_cells: Whether a table of one column keeps the empty rows below its first.
            fields: Other attributes of the table.
        """
        is_filled_row, filled_columns = grid.any(axis=0), np.flatnonzero(grid.any(axis=1))
        if keeps_blank_cells and len(filled_columns) == 1:
            is_filled_row = is_filled_row.cumsum() > 0
        grid = grid if is_filled_row.all() else grid[:, is_filled_row]
        arrays, num_rows = [], grid.shape[1]
        # Each call of `take` has a fixed cost, so short columns are gathered in batches.
        batch_size = _CELLS_PER_BATCH // max(num_rows, 1) + 1
        for start in range(0, len(filled_columns), batch_size):
            batch = cells.take(to_arrow(grid[filled_columns[start : start + batch_size]].ravel()))
            # A slice is copied, because pickle would store its whole batch with it.
            offsets = range(0, len(batch), num_rows)
            arrays += [pa.concat_arrays([batch.slice(offset, num_rows)]) for offset in offsets]
        return cls(origin, arrays, column_numbers=(filled_columns + 1).tolist(), **fields)

    def __len__(self) -> int:
        return len(self.arrays[0]) if self.arrays else 0

    @property
    def num_columns(self) -> int:
        return len(self.arrays)

    @property
    def is_typed(self) -> bool:
        """Whether the source has column types. In a text file or sheet, numbers are text too."""
        return self.separator is None and self.column_numbers is None

    @property
    def default_names(self) -> list[str]:
        """Each column's number as text, which is its name in a table that has no header."""
        return list(map(str, self.column_numbers or range(1, self.num_columns + 1)))

    def column(self, index: int, rows: slice | Column | None = None) -> Column:
        """Return a column, or some of its rows, as numbers or as objects with `None` for blanks.

        Text is converted on each call, so pass `rows` when only a few are needed.
        """
        return to_numpy(self.arrays[index] if rows is None else take(self.arrays[index], rows))

    def row(self, index: int) -> list[Any]:
        """Return the cells of one row."""
        return [cell_at(array, index) for array in self.arrays]

    def head(self, num_rows: int) -> Column:
        """Return the first rows as a two-dimensional array of objects."""
        cells = np.empty((min(num_rows, len(self)), self.num_columns), object)
        for index, array in enumerate(self.arrays):
            cells[:, index] = to_numpy(array[:num_rows])
        return cells

    def rows(self, rows: slice | Column) -> Table:
        """Return a table of the rows that a slice, a mask or an array of positions selects."""
        return replace(self, arrays=[take(array, rows) for array in self.arrays])

    def select(self, indices: Sequence[int]) -> Table:
        """Return a table of the columns at these positions."""
        return replace(
            self,
            arrays=[self.arrays[index] for index in indices],
            names=None if self.names is None else [self.names[index] for index in indices],
            column_numbers=self.column_numbers and [self.column_numbers[i] for i in indices],
        )

    def with_column(self, name: str, cells: Array) -> Table:
        """Return the table with one more column at its end."""
        arrays, names = [*self.arrays, compact(cells)], [*(self.names or []), name]
        return replace(self, arrays=arrays, names=names, column_numbers=None)

    def with_header_row(self, header_row: int) -> Table:
        """Return the rows of a text table below a header row, whose cells become the names.

        Raises:
            InputError: If a row has more cells than the header.
        """
        names = [name or "" for name in self.row(header_row)]
        body = replace(
            self, arrays=[array.slice(header_row + 1) for array in self.arrays], names=names
        )
        width = 1 + max(index for index, name in enumerate(names) if name)
        for array in body.arrays[width:]:
            if (long_rows := np.flatnonzero(~blank(array))).size:
                cells = [cell for cell in body.row(long_rows[0]) if cell is not None]
                raise InputError(
                    f"{self.origin}: the row {examples(cells, 8)} has more cells than the header "
                    f"{examples(names[:width], 8)}. Quote cells that hold the separator."
                )
        return body.select(range(width))

    def has(self, name: str) -> bool:
        """Return whether a column has this name, ignoring case, spaces and punctuation."""
        return bool(self._positions_of(name))

    def find(self, name: str) -> int:
        """Return the position of a named column.

        If no name matches exactly, case, spaces and punctuation are ignored.

        Raises:
            InputError: If no column has the name, or several do.
        """
        positions = self._positions_of(name)
        if len(positions) > 1:
            raise InputError(f"{self.origin} has {len(positions)} columns named {name!r}.")
        if positions:
            return positions[0]
        if self.names in (None, self.default_names):
            last = max(map(int, self.default_names), default=1)
            raise InputError(
                f"{self.origin} has no header, so it has no column {name!r}. Add a header, or give "
                f"the column's number, from 1 to {last}."
            )
        raise InputError(
            f"{self.origin} has no column {name!r}. Its columns are "
            f"{examples(self.names or [], 20)}."
        )

    def can_pick(self, choice: str) -> bool:
        """Return whether a column has this name or number."""
        return self.has(choice) or choice in self.default_names

    def pick(self, choice: str | int) -> int:
        """Return the position of a column that the user gave by name, or by its number from 1."""
        name = str(choice)
        if not self.has(name) and name in self.default_names:
            return self.default_names.index(name)
        return self.find(name)

    def _positions_of(self, name: str) -> list[int]:
        return self._by_name.get(name) or self._by_normalised_name.get(normalise_name(name), [])

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        return _group_positions(self.names or [])

    @cached_property
    def _by_normalised_name(self) -> dict[str, list[int]]:
        return _group_positions(map(normalise_name, self.names or []))


def _group_positions(names: Iterable[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        positions.setdefault(name, []).append(index)
    return positions


def check_size(num_cells: int, origin: object) -> None:
    """Refuse a table of more than `MAX_CELLS` cells."""
    if num_cells > MAX_CELLS:
        raise InputError(f"{origin} has more than {MAX_CELLS:,} cells, which is the limit.")
