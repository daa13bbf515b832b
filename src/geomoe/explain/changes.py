"""Changes to a model's inputs, and the blocks of rows that they are made in."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geomoe.data.context_encoding import WORD_COUNT
from geomoe.data.encoding import Encoding
from geomoe.data.graph_data import are_sparse

Nodes = NDArray[np.int64]
Rows = Any  # An array or a CSR array.

_WIDEST_DENSE = 256
_SPARSE_BELOW = 0.4


class Change(NamedTuple):
    """Replaces the inputs of some ``origins``, at the ``nodes`` of a mask or else at all.

    With ``donors`` they become another node's: a place in the pool for each node of the graph.
    Without, they become typical. ``cut`` is an edge to remove.
    """

    origins: NDArray[np.int64] | tuple[int, ...] = ()
    nodes: NDArray[np.bool_] | None = None
    donors: Nodes | None = None
    cut: tuple[int, int] | None = None
    unrouted: bool = False


UNCHANGED = Change()


@dataclass(frozen=True)
class Block:
    """The ``rows`` of some ``nodes``, those of the ``pool`` of donors, and each column's origin."""

    nodes: Nodes
    rows: Rows
    pool: Rows
    origins: NDArray[np.int64]
    is_zero_typical: bool = False

    @cached_property
    def typical(self) -> NDArray[Any]:
        """The mean. Of words it is none at all, and of known labels too."""
        if self.is_zero_typical or sparse.issparse(self.rows):
            return np.zeros(len(self.origins), np.float32)
        return np.asarray(self.pool.mean(axis=0))

    def changed(self, change: Change) -> Rows:
        """The very same ``rows``, if the change does not touch them."""
        columns = np.isin(self.origins, change.origins)
        if not columns.any():
            return self.rows
        where = np.ones(len(self.nodes), bool) if change.nodes is None else change.nodes[self.nodes]
        donors = None if change.donors is None else change.donors[self.nodes]
        if sparse.issparse(self.rows):
            kept = _entries(self.rows, ~_within(self.rows, where, columns))
            if donors is None:
                return kept
            given = _entries(self.pool, columns[self.pool.indices])[donors]
            return kept + _entries(given, _within(given, where, columns))
        rows, places = self.rows.copy(), np.flatnonzero(columns)
        if places[-1] - places[0] + 1 == len(places):  # A slice is several times faster.
            span = slice(places[0], places[-1] + 1)
            rows[where, span] = (
                self.typical[span] if donors is None else self.pool[donors[where], span]
            )
        else:
            new = self.typical[places] if donors is None else self.pool[:, places][donors[where]]
            rows[np.ix_(where, places)] = new
        return rows


def in_best_form(*matrices: Rows) -> list[Rows]:
    """All sparse if the first is wide and mostly zero, and otherwise all dense."""
    height, width = (first := matrices[0]).shape
    filled = first.nnz if sparse.issparse(first) else np.count_nonzero(first)
    if width > _WIDEST_DENSE and filled < _SPARSE_BELOW * height * width:
        return [sparse.csr_array(own) for own in matrices]
    return [own.toarray() if sparse.issparse(own) else own for own in matrices]


class Columns:
    """The user's columns, each with the origins of the inputs that are made from it."""

    def __init__(self, encoding: Encoding) -> None:
        self.names = encoding.column_names
        widths = [column.width for column in encoding.columns] + [1] * encoding.x_width
        self.starts = np.cumsum([0, *widths])
        self.of_feature = np.repeat(np.arange(len(widths)), widths)
        wordy = np.unique(self.of_feature[np.flatnonzero(are_sparse(encoding.columns))])
        # A count of the words in several columns is no single one's.
        self._counted = int(wordy[0]) if len(wordy) == 1 and not encoding.x_width else None

    def __len__(self) -> int:
        return len(self.names)

    def origins(self, columns: Any) -> NDArray[np.int64]:
        chosen = np.isin(np.arange(len(self)), columns)
        has_count = chosen.all() if self._counted is None else chosen[self._counted]
        return np.array([*np.flatnonzero(chosen[self.of_feature]), *[WORD_COUNT] * int(has_count)])

    @property
    def all_origins(self) -> NDArray[np.int64]:
        return self.origins(np.arange(len(self)))

    def leading(self, of_features: NDArray[Any], count: int) -> NDArray[np.int64]:
        """The columns whose features' values add up to most, whatever the sign."""
        totals = np.abs(np.bincount(self.of_feature, of_features, len(self)))
        return np.sort(np.argsort(-totals, kind="stable")[:count])


def _within(matrix: Rows, rows: NDArray[np.bool_], columns: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """For each entry."""
    return np.asarray(rows.repeat(np.diff(matrix.indptr)) & columns[matrix.indices])


def _entries(matrix: Rows, kept: NDArray[np.bool_]) -> Rows:
    indptr = np.append(0, kept.cumsum())[matrix.indptr]
    return sparse.csr_array((matrix.data[kept], matrix.indices[kept], indptr), matrix.shape)
