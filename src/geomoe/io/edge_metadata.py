"""What link prediction reads beside each edge: its time, its part of a split, and its label."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError
from geomoe.graph import EdgeRows
from geomoe.io.cells import Column, as_text, shown_cell
from geomoe.io.split_words import SPLIT_CODES
from geomoe.io.table import Table
from geomoe.io.times import read_times, shown_time

_LABELS = {
    **dict.fromkeys(["0", "0.0", "false", "no"], 0),
    **dict.fromkeys(["1", "1.0", "true", "yes"], 1),
}
_LABEL_ADVICE = (
    "1 for a link, or 0 for a pair with no edge. Link prediction does not learn the sign, rating "
    "or class of an edge, so leave `label=` out for such a column"
)


@dataclass(frozen=True)
class Marks:
    """A value for each listed edge, as in ``EdgeRows``."""

    times: NDArray[np.float64] | None
    parts: NDArray[np.int8] | None
    is_link: NDArray[np.bool_]
    are_dates: bool

    def of_links(self, weights: Iterable[Any]) -> list[Any]:
        """A pair that is no link weighs 0, whatever its cell holds."""
        return [w if is_link else 0 for w, is_link in zip(weights, self.is_link, strict=True)]

    def rows(self, pairs: Column, weights: Column | None) -> EdgeRows:
        """Without self-loops, and without the links that weigh 0."""
        kept = pairs[:, 0] != pairs[:, 1]
        if weights is not None:
            kept &= (weights != 0) | ~self.is_link
        return EdgeRows(
            pairs[kept].astype(np.int64),
            None if weights is None else weights[kept],
            None if self.times is None else self.times[kept],
            None if self.parts is None else self.parts[kept],
            self.is_link[kept],
            self.are_dates,
        )


def read_marks(columns: Mapping[str, Table], kind: str) -> Marks:
    """Takes a table of one column for each argument. ``kind`` is what the source calls those."""
    times, parts, are_dates = None, None, False
    is_link = np.ones(len(next(iter(columns.values()))), bool)
    for argument, column in columns.items():
        holder = f"{column.origin}: the {kind} {(column.names or [''])[0]!r} for `{argument}=`"
        if argument == "time":
            times, are_dates = read_times(column, holder)
        elif argument == "split":
            parts = _coded(column.columns[0], SPLIT_CODES, holder, "train, val or test")
        else:
            is_link = _coded(column.columns[0], _LABELS, holder, _LABEL_ADVICE) == 1
            if not is_link.any():
                raise InputError(f"{holder} marks no row as a link, which leaves no edges.")
    return Marks(times, parts, is_link, are_dates)


def _coded(cells: Column, codes: Mapping[str, int], holder: str, advice: str) -> NDArray[np.int8]:
    texts = as_text(cells)
    code_of = {text: codes.get(text.strip().casefold(), -1) for text in set(texts)}
    coded = np.fromiter(map(code_of.__getitem__, texts), np.int8, len(texts))
    if len(bad := np.flatnonzero(coded < 0)):
        raise InputError(
            f"{holder} holds {shown_cell(cells[bad[0]])} for edge {bad[0] + 1:,}. Every row needs "
            f"{advice}."
        )
    return coded


def summary(rows: EdgeRows) -> list[str]:
    """For the notice of what was read."""
    said = []
    if rows.times is not None and len(rows.times):
        span = (shown_time(time, rows.are_dates) for time in (rows.times.min(), rows.times.max()))
        said.append("times run from {} to {}".format(*span))
    if rows.parts is not None:
        counts = np.bincount(rows.parts, minlength=3)
        said.append(
            "the split has {:,} training, {:,} validation and {:,} test rows".format(*counts)
        )
    if others := np.count_nonzero(~rows.is_link):
        said.append("1 row is not a link" if others == 1 else f"{others:,} rows are not links")
    return said
