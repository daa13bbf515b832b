"""Matching the cells of key columns, by the same rules as edges are matched to nodes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.io.arrays import (
    Array,
    TextArray,
    blank,
    from_arrow,
    is_text,
    take,
    text_array,
    to_numpy,
)
from geomoe.io.cells import BLANK_WORDS, as_text_array, is_number
from geomoe.io.database.schema import ForeignKey
from geomoe.io.dates import DATE_PATTERN
from geomoe.io.ids import are_whole_numbers, id_keys, rounded_ids, rounding_advice
from geomoe.io.table import Table

MIN_SHARE = 0.5  # A key of which a smaller share matches "mostly matches nothing".

_SAMPLE_ROWS = 1000
_MIN_LARGE_ID = 100_000
_MAX_DENSITY = 0.01


@dataclass(frozen=True, eq=False)
class KeyColumn:
    """A column that may be a key, with what is worked out about it on demand."""

    cells: Array

    @cached_property
    def are_numbered(self) -> bool:
        """Whether all ids are whole numbers, so that `17.0` is the id `17`."""
        return are_whole_numbers(as_text_array(self.cells).drop_null().to_pylist())

    @cached_property
    def keys(self) -> TextArray:
        """The text by which each row is found."""
        return id_keys(self.cells, self.are_numbered)

    @cached_property
    def num_distinct(self) -> int:
        return len(self.keys.drop_null().unique())

    @property
    def is_unique(self) -> bool:
        """Whether no cell is blank or repeated."""
        return self.num_distinct == len(self.cells)

    @cached_property
    def sample(self) -> "KeyColumn":
        """Evenly spaced cells that are not blank, to rule out a match quickly."""
        rows = np.flatnonzero(~blank(self.cells))
        return KeyColumn(take(self.cells, rows[:: len(rows) // _SAMPLE_ROWS + 1]))

    @cached_property
    def is_distinctive(self) -> bool:
        """Whether the values are unlikely to be in another column by chance.

        That holds for text and for large, scattered whole numbers. It does not hold for small
        numbers, dates or single letters.
        """
        texts = self.sample.keys.to_pylist()
        if self.sample.are_numbered and texts:
            low, high = min(map(int, texts)), max(map(int, texts))
            return low >= _MIN_LARGE_ID and self.num_distinct < _MAX_DENSITY * (high - low)
        num_plain = sum(
            len(text) < 2 or _is_quantity(text) or bool(DATE_PATTERN.fullmatch(text))
            for text in texts
        )
        return num_plain < len(texts) / 2

    def match(self, target: "KeyColumn") -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Return each cell's row in `target` or -1, and a mask of the dangling references.

        Text such as `NULL` is a blank, unless the target has it as an id.
        """
        keys = id_keys(self.cells, target.are_numbered)
        matches = pc.index_in(keys, target.keys, skip_nulls=True)
        is_unmatched, rows = blank(matches), np.full(len(keys), -1, np.int64)
        if not is_unmatched.all():
            rows[~is_unmatched] = from_arrow(matches.drop_null())
        is_dangling = is_unmatched & ~blank(keys)
        if is_dangling.any():
            words = pc.utf8_lower(take(keys, is_dangling))
            is_dangling[is_dangling] = ~from_arrow(pc.is_in(words, text_array([*BLANK_WORDS])))
        return rows, is_dangling

    def share_in(self, target: "KeyColumn") -> float:
        """Return the share of the filled cells that `target` holds, or 0 if none is filled."""
        rows, is_dangling = self.match(target)
        num_matched = int((rows >= 0).sum())
        return num_matched / max(num_matched + int(is_dangling.sum()), 1)


def _is_quantity(text: str) -> bool:
    """Return whether text is a number, and not a code with leading zeros such as `00417`."""
    return is_number(text) and not (text.isdigit() and text[0] == "0" and len(text) > 3)


class KeyMatcher:
    """Checks and resolves the keys of some tables, and keeps what it learns about each column."""

    def __init__(self, tables: dict[str, Table]) -> None:
        self._tables = tables
        self._columns: dict[tuple[str, str], KeyColumn] = {}

    def column(self, table: str, name: str) -> KeyColumn:
        """Return a column of a table."""
        if (table, name) not in self._columns:
            rows = self._tables[table]
            self._columns[table, name] = KeyColumn(rows.arrays[rows.find(name)])
        return self._columns[table, name]

    def check_primary_key(self, table: str, name: str) -> None:
        """Raise `InputError` if a primary key has a rounded, repeated or blank cell."""
        column, subject = self.column(table, name), f"The primary key '{table}.{name}'"
        _refuse_rounded(column.cells, subject)
        if column.is_unique:
            return
        advice = "If the column is no key, link it to none with `key=`."
        if column.keys.null_count:
            raise InputError(
                f"{subject} is blank in {counted(column.keys.null_count, 'row')}, such as row "
                f"{blank(column.keys).argmax() + 1:,}. {advice}"
            )
        distinct, counts = column.keys.value_counts().flatten()
        repeated = take(distinct, from_arrow(counts) > 1).to_pylist()
        raise InputError(
            f"{subject} has more than one row for {counted(len(repeated), 'id')}, such as "
            f"{examples(repeated)}. {advice}"
        )

    def resolve(
        self, key: ForeignKey, primary_key: str
    ) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Return each row's position in the target table or -1, and a mask of the blank cells.

        Dangling references get a warning.

        Raises:
            InputError: If the key mostly matches nothing, or has been rounded.
        """
        column, target = self.column(key.table, key.column), self.column(key.target, primary_key)
        subject = f"The key '{key.table}.{key.column}'"
        rows, is_dangling = column.match(target)
        # Text that matches a row is as exact as that row's id, but a float may match by rounding.
        cells = column.cells
        _refuse_rounded(take(cells, is_dangling) if is_text(cells) else cells, subject)
        is_blank = (rows < 0) & ~is_dangling
        if not (num_dangling := int(is_dangling.sum())):
            return rows, is_blank
        num_filled = num_dangling + int((rows >= 0).sum())
        dangling = as_text_array(take(column.cells, is_dangling)).unique()
        message = (
            f"{subject} matches no '{key.target}.{primary_key}' in {num_dangling:,} of "
            f"{counted(num_filled, 'row')}, with values such as {examples(dangling, 3)}."
        )
        if num_dangling > (1 - MIN_SHARE) * num_filled:
            ids = f" The ids there are like {examples(target.keys, 3)}." if len(target.keys) else ""
            raise InputError(f"{message}{ids} Correct the data, or the key with `key=`.")
        log.warning("%s Those references count as blank.", message)
        return rows, is_blank


def _refuse_rounded(cells: Array, subject: str) -> None:
    if rounded := rounded_ids(to_numpy(cells)):
        raise InputError(f"{subject} cannot be matched: {rounding_advice(rounded)}")
