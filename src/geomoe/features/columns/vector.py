"""As many numbers in every cell, such as an embedding."""

import re
from typing import Any, Literal

import numpy as np
from scipy import sparse

from geomoe._util.errors import InputError, examples
from geomoe.features.columns.base import ColumnKind, Doubts, RawColumn, Use, means_blank
from geomoe.features.columns.number import NumberColumn
from geomoe.io.cells import Column, blank
from geomoe.io.table import Table

_BETWEEN = re.compile(r"\s*[,;]\s*|\s+")
# Without brackets or decimals, a few whole numbers are more likely a code or a telephone number.
_WRITTEN_AS_VECTOR = re.compile(r"^[\[({]|\.|,.*,", re.DOTALL)


class VectorColumn(ColumnKind):
    """Each place in the vector is a number of its own."""

    kind: Literal["vector"] = "vector"
    parts: list[NumberColumn]

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def feature_names(self) -> list[str]:
        return [name for part in self.parts for name in part.feature_names]

    @classmethod
    def fit(cls, column: RawColumn) -> Use | None:
        first = _vector(next((cell for cell in column.filled if not means_blank(cell)), None))
        if first is None or len(first) < 2:
            return None
        if not any(_WRITTEN_AS_VECTOR.search(str(cell)) for cell in column.filled):
            return None
        table, unread = _spread(column.cells, column.name, len(first), column.table.origin)
        if unread:
            return None
        uses = NumberColumn.fit_all([RawColumn(table, index) for index in range(len(first))])
        parts = [use.encoding for use in uses if use and isinstance(use.encoding, NumberColumn)]
        if len(parts) < len(first):
            return None
        encoding = cls(name=column.name, parts=parts, blank_share=_blank_share(table))
        return Use(encoding, f"a vector of {len(parts):,} numbers")

    def encode(self, cells: Column, table: Table, doubts: Doubts) -> sparse.coo_array:
        spread, unread = _spread(cells, self.name, len(self.parts), table.origin)
        if unread:
            raise InputError(
                f"{table.origin}: {self.name!r} should hold {len(self.parts):,} numbers in each "
                f"cell, not {examples(unread, 2)}."
            )
        if _blank_share(spread) == 1:  # The message should name the column, not one of its places.
            doubts.check_blanks(self, 1)
        else:
            doubts.check_varies(self, zip(*spread.columns, strict=True))
        return sparse.hstack(NumberColumn.encode_all(self.parts, spread, doubts), format="coo")


def _blank_share(places: Table) -> float:
    return float(np.isnan(places.columns).all(axis=0).mean())


def _vector(cell: Any) -> list[float] | None:
    if isinstance(cell, str):
        cell = _BETWEEN.split(cell.strip("[](){} \n")) if "_" not in cell else None
    if not isinstance(cell, list | tuple | np.ndarray):
        return None
    try:
        return [np.nan if item is None else float(item) for item in cell]
    except (TypeError, ValueError):
        return None


def _spread(cells: Column, name: str, size: int, origin: str) -> tuple[Table, list[Any]]:
    """A table with a column for each place, or the first cell that does not fit one."""
    values = np.full((size, len(cells)), np.nan)
    for row in np.flatnonzero(~blank(cells)).tolist():
        if means_blank(cells[row]):
            continue
        vector = _vector(cells[row])
        if vector is None or len(vector) != size:
            return Table(origin, []), [cells[row]]
        values[:, row] = vector
    return Table(origin, list(values), [f"{name}[{place}]" for place in range(size)]), []
