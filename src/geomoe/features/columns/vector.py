"""Encoding columns that hold the same number of numbers in every cell, such as embeddings."""

import re
from typing import Any, Literal

import numpy as np
from scipy import sparse

from geomoe._util.errors import InputError, examples
from geomoe.features.columns.base import ColumnEncoder, FitResult, RawColumn
from geomoe.features.columns.drift import DriftChecker
from geomoe.features.columns.number import NumberColumn
from geomoe.io.arrays import Array, cell_at, to_numpy
from geomoe.io.cells import means_blank
from geomoe.io.table import Table

_ITEM_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
# Without brackets or decimals, a few whole numbers are more likely a code or a telephone number.
_WRITTEN_AS_VECTOR = re.compile(r"^[\[({]|\.|,.*,", re.DOTALL)


class VectorColumn(ColumnEncoder):
    """Each component of the vector, encoded as a column of numbers.

    Attributes:
        parts: The encoding of each component.
    """

    kind: Literal["vector"] = "vector"
    parts: list[NumberColumn]

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def feature_names(self) -> list[str]:
        return [name for part in self.parts for name in part.feature_names]

    @classmethod
    def fit(cls, column: RawColumn) -> FitResult | None:
        cells = (cell_at(column.filled, row) for row in range(len(column.filled)))
        size = len(_parse_vector(next((c for c in cells if not means_blank(c)), None)) or [])
        if size < 2 or not any(_WRITTEN_AS_VECTOR.search(str(c)) for c in to_numpy(column.filled)):
            return None
        components, unreadable = _to_components(column.array, column.name, size, column.table)
        if unreadable:
            return None
        results = NumberColumn.fit_all([RawColumn(components, index) for index in range(size)])
        parts = [r.encoding for r in results if r and isinstance(r.encoding, NumberColumn)]
        if len(parts) < size:
            return None
        encoding = cls(name=column.name, parts=parts, blank_share=_blank_share(components))
        return FitResult(encoding, f"a vector of {size:,} numbers")

    def encode(self, cells: Array, table: Table, drift: DriftChecker) -> sparse.coo_array:
        components, unreadable = _to_components(cells, self.name, len(self.parts), table)
        if unreadable:
            raise InputError(
                f"{table.origin}: {self.name!r} should hold {len(self.parts):,} numbers in each "
                f"cell, not {examples(unreadable, 2)}."
            )
        if _blank_share(components) == 1:  # The message should name the column, not a component.
            drift.check_blanks(self, 1)
        else:
            drift.check_varies(self, zip(*components.arrays, strict=True))
        return sparse.hstack(
            [*NumberColumn.encode_all(self.parts, components, drift)], format="coo"
        )


def _blank_share(components: Table) -> float:
    return float(np.isnan(components.arrays).all(axis=0).mean())


def _parse_vector(cell: Any) -> list[float] | None:
    """Return the numbers in a list, an array or text like `[1.5, 2]`, or else `None`."""
    if isinstance(cell, str):  # `float` would read 1_000 as a number.
        cell = _ITEM_SEPARATOR.split(cell.strip("[](){} \n")) if "_" not in cell else None
    if not isinstance(cell, list | tuple | np.ndarray):
        return None
    try:
        return [np.nan if item is None else float(item) for item in cell]
    except (TypeError, ValueError):
        return None


def _to_components(cells: Array, name: str, size: int, table: Table) -> tuple[Table, list[Any]]:
    """Return a table with a column for each component, and a list of unreadable cells.

    Reading stops at the first cell that is not `size` numbers, and the table is then empty.
    """
    values = np.full((size, len(cells)), np.nan)
    for row, cell in enumerate(to_numpy(cells).tolist()):
        if means_blank(cell) or (isinstance(cell, float) and cell != cell):
            continue
        vector = _parse_vector(cell)
        if vector is None or len(vector) != size:
            return Table(table.origin, []), [cell]
        values[:, row] = vector
    return Table(table.origin, list(values), [f"{name}[{index}]" for index in range(size)]), []
