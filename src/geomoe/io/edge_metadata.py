"""What link prediction reads beside each edge: its time, its part of a split, and its label."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError
from geomoe.graph import EdgeRows
from geomoe.io.arrays import Array, cell_at, factorize
from geomoe.io.cells import Column, as_text, as_text_array, format_cell
from geomoe.io.split_words import SPLIT_CODES
from geomoe.io.table import Table
from geomoe.io.times import format_time, read_times

_LABEL_CODES = {
    **dict.fromkeys(["0", "0.0", "false", "no"], 0),
    **dict.fromkeys(["1", "1.0", "true", "yes"], 1),
}
_LABEL_ADVICE = (
    "1 for a link, or 0 for a pair with no edge. Link prediction does not learn the sign, rating "
    "or class of an edge, so leave `label=` out for such a column"
)


@dataclass(frozen=True)
class EdgeMetadata:
    """A time, a part of the split and a label for each listed edge.

    Attributes:
        times: Each row's time, if `time=` was given.
        parts: Each row's `TRAIN`, `VAL` or `TEST`, if `split=` was given.
        is_link: Whether each row is a link, and not a pair that is known to be none.
        are_dates: Whether the times were read from dates, and so are Unix times.
    """

    times: NDArray[np.float64] | None
    parts: NDArray[np.int8] | None
    is_link: NDArray[np.bool_]
    are_dates: bool

    def zero_non_links(self, weights: Iterable[Any]) -> list[Any]:
        """Return the weights with 0 for each pair that is no link, whatever its cell holds."""
        return [w if is_link else 0 for w, is_link in zip(weights, self.is_link, strict=True)]

    def to_edge_rows(self, pairs: Column, weights: Column | None) -> EdgeRows:
        """Return the rows that a graph keeps: all but self-loops and links of weight 0."""
        rows = pairs[:, 0] != pairs[:, 1]
        if weights is not None:
            rows &= (weights != 0) | ~self.is_link
        pairs = pairs.astype(np.int64, copy=False)
        listed = EdgeRows(pairs, weights, self.times, self.parts, self.is_link, self.are_dates)
        return listed.subset(rows)


def read_edge_metadata(columns: Mapping[str, Table], noun: str) -> EdgeMetadata:
    """Parse the columns that the arguments `time`, `split` and `label` name.

    Args:
        columns: A table of one column for each of those arguments that was given.
        noun: What messages call a column: `"column"` or `"attribute"`.

    Raises:
        InputError: If a cell is blank or invalid, or no row is a link.
    """
    times, parts, are_dates = None, None, False
    is_link = np.ones(len(next(iter(columns.values()))), bool)
    for argument, column in columns.items():
        subject = f"{column.origin}: the {noun} {(column.names or [''])[0]!r} for `{argument}=`"
        if argument == "time":
            times, are_dates = read_times(column, subject)
        elif argument == "split":
            parts = _encode_words(column.arrays[0], SPLIT_CODES, subject, "train, val or test")
        else:
            is_link = _encode_words(column.arrays[0], _LABEL_CODES, subject, _LABEL_ADVICE) == 1
            if not is_link.any():
                raise InputError(f"{subject} marks no row as a link, which leaves no edges.")
    return EdgeMetadata(times, parts, is_link, are_dates)


def _encode_words(
    cells: Array, code_of_word: Mapping[str, int], subject: str, advice: str
) -> NDArray[np.int8]:
    """Return the code of each cell's word. An unknown word is refused, with `advice`."""
    words, word_of_row = factorize(as_text_array(cells))
    word_codes = [code_of_word.get(word.strip().casefold(), -1) for word in as_text(words)]
    codes = np.array(word_codes, np.int8).take(word_of_row)
    if len(bad_rows := np.flatnonzero(codes < 0)):
        raise InputError(
            f"{subject} holds {format_cell(cell_at(cells, bad_rows[0]))} for edge "
            f"{bad_rows[0] + 1:,}. Every row needs {advice}."
        )
    return codes


def describe_edge_rows(rows: EdgeRows) -> list[str]:
    """Return clauses on the range of times, the split and the non-links, for the reading notice."""
    clauses = []
    if rows.times is not None and len(rows.times):
        span = (format_time(time, rows.are_dates) for time in (rows.times.min(), rows.times.max()))
        clauses.append("times run from {} to {}".format(*span))
    if rows.parts is not None:
        sizes = np.bincount(rows.parts, minlength=3)
        clauses.append(
            "the split has {:,} training, {:,} validation and {:,} test rows".format(*sizes)
        )
    if count := np.count_nonzero(~rows.is_link):
        clauses.append("1 row is not a link" if count == 1 else f"{count:,} rows are not links")
    return clauses
