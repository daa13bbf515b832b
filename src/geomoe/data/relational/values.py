"""Turns the columns of any table into a few numbers for each row, which can be aggregated."""

from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from geomoe._util.blas import fixed_blas_threads
from geomoe._util.console import quietly
from geomoe.data.relational.aggregation import Values
from geomoe.features.columns import ColumnEncoding, encode_columns
from geomoe.features.columns.category import CategoryColumn
from geomoe.features.columns.dates import DateColumn
from geomoe.features.columns.number import NumberColumn
from geomoe.io.arrays import blank
from geomoe.io.table import Table

_MAX_CATEGORIES, _COMPONENTS = 12, 8


class ColumnValues(BaseModel):
    """How one column becomes numbers.

    A number stays as it is, and a date becomes its standardised time. A category becomes an
    indicator for each of its commonest values. Text, lists and vectors are reduced by SVD.

    Attributes:
        encoding: The column's encoding, as a node column would have it.
        features: The encoded features that are kept, unless they are reduced.
        components: The directions onto which the features are reduced, if they are.
    """

    encoding: ColumnEncoding
    features: list[int] = [0]
    components: list[list[float]] = []

    @classmethod
    def fit(cls, encoding: ColumnEncoding, table: Table) -> Self:
        """Choose the features or the components from the rows of `table`."""
        if isinstance(encoding, NumberColumn | DateColumn):
            return cls(encoding=encoding)
        x = _encoded(table, encoding)
        if isinstance(encoding, CategoryColumn) or encoding.width <= _MAX_CATEGORIES:
            commonest = np.argsort(-abs(x).sum(axis=0), kind="stable")[:_MAX_CATEGORIES]
            if isinstance(encoding, CategoryColumn) and encoding.width == 2:
                commonest = commonest[1:]  # The rarer value's share tells the other's.
            return cls(encoding=encoding, features=sorted(commonest.tolist()))
        with fixed_blas_threads(1):  # The rounding of BLAS depends on its number of threads.
            directions = randomized_svd(x, _COMPONENTS, n_iter=3, random_state=0)[2]
        return cls(encoding=encoding, components=directions.round(5).tolist())

    @property
    def names(self) -> list[str]:
        """A name for each of the numbers."""
        if self.components:
            return [
                f"{self.encoding.name} (component {i + 1})" for i in range(len(self.components))
            ]
        return [self.encoding.feature_names[feature] for feature in self.features]

    @property
    def is_number(self) -> bool:
        """Whether the column's extremes and totals mean something, and not only its mean."""
        return isinstance(self.encoding, NumberColumn | DateColumn)

    def read(self, table: Table) -> Values:
        """Return the numbers of each row, with NaN where the cell is blank."""
        encoding = self.encoding
        is_blank = blank(table.arrays[table.find(encoding.name)])
        if is_blank.all():
            return np.full((len(table), len(self.names)), np.nan)
        if isinstance(encoding, NumberColumn):
            return encoding.read(table)[:, None].astype(np.float64)
        x = _encoded(table.rows(~is_blank), encoding)
        values = np.full((len(table), len(self.names)), np.nan)
        values[~is_blank] = (
            x @ np.array(self.components).T if self.components else x[:, self.features].toarray()
        )
        return values


def _encoded(table: Table, encoding: ColumnEncoding) -> sparse.csr_array:
    with quietly():  # Later rows always have later dates and new categories.
        return encode_columns(table, [encoding]).tocsr()
