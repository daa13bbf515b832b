"""Encoding the columns that GeoMoE derives from linked tables, such as a customer's mean price."""

from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geomoe.features.columns.base import ColumnEncoder, FitResult, RawColumn
from geomoe.features.columns.drift import DriftChecker
from geomoe.features.scaling import NormalScores
from geomoe.io.arrays import Array, blank, from_arrow, take
from geomoe.io.table import Table


class SummaryColumn(ColumnEncoder):
    """The normal score of a summary's rank, or 0 for a blank.

    A summary is blank where there are no rows to summarise, which another summary counts. It is not
    checked for drift, since counts and ages grow with time.

    Attributes:
        scores: The map from a value to its normal score.
        counted: The name of the summary that counts the rows which this one aggregates, if any.
        noun: What those rows are called.
    """

    kind: Literal["summary"] = "summary"
    scores: NormalScores
    counted: str | None = None
    noun: str = ""

    @classmethod
    def from_values(
        cls, name: str, values: NDArray[np.float64], counted: str | None, noun: str
    ) -> Self | None:
        """Fit the scores to the values that are not NaN. Return `None` if they do not vary."""
        filled = values[~np.isnan(values)]
        if not len(filled) or filled.min() == filled.max():
            return None
        return cls(name=name, scores=NormalScores.fit(filled[:, None]), counted=counted, noun=noun)

    @classmethod
    def fit(cls, column: RawColumn) -> FitResult | None:
        """Decline, since none of the user's own columns is a summary."""
        return None

    @property
    def width(self) -> int:
        return 1

    @property
    def feature_names(self) -> list[str]:
        return [self.name]

    def encode(self, cells: Array, table: Table, drift: DriftChecker) -> sparse.coo_array:
        rows = np.flatnonzero(~blank(cells))
        scores = self.scores(from_arrow(take(cells, rows))[:, None])[:, 0]
        return sparse.coo_array((scores, (rows, np.zeros_like(rows))), (len(cells), 1))
