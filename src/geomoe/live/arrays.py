"""Arrays that grow by rows, and whose changes can be undone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Rows = NDArray[np.int64]

_BLANKS = {"O": None, "f": np.nan, "i": -1, "b": False}  # By the kind of an array's dtype.
_SPARE_SHARE, _MIN_SPARE_ROWS = 0.25, 64


class Journal:
    """An undo log, which makes an update all or nothing."""

    def __init__(self) -> None:
        self._undo_steps: list[Callable[[], object]] = []

    @contextmanager
    def transaction(self, commit: bool = True) -> Iterator[None]:
        """Undo the block's changes if it raises, or in any case unless they are to `commit`."""
        try:
            yield
            if commit:
                self._undo_steps.clear()
        finally:
            while self._undo_steps:
                self._undo_steps.pop()()

    def on_rollback(self, undo: Callable[[], object]) -> None:
        """Register the function that undoes a change which is about to be made."""
        self._undo_steps.append(undo)

    def set(self, owner: object, name: str, value: Any) -> None:
        """Set an attribute."""
        self.on_rollback(partial(setattr, owner, name, getattr(owner, name)))
        setattr(owner, name, value)

    def set_item(self, mapping: dict[Any, Any], key: Any, value: Any) -> None:
        """Set an item of a dictionary."""
        if key in mapping:
            self.on_rollback(partial(mapping.__setitem__, key, mapping[key]))
        else:
            self.on_rollback(partial(mapping.pop, key, None))
        mapping[key] = value


class GrowingArray:
    """An array that grows when a row is written. Unwritten rows are blank: `None`, NaN or -1."""

    def __init__(self, values: NDArray[Any], journal: Journal) -> None:
        self._values, self._journal = _with_spare_rows(values, len(values)), journal

    def __getitem__(self, rows: Rows) -> Any:
        try:
            return self._values.take(rows, axis=0)
        except IndexError:
            self._reserve(rows.max() + 1)
            return self[rows]

    def __setitem__(self, rows: Rows, values: Any) -> None:
        self._reserve(max(rows.tolist(), default=0) + 1)
        self._journal.on_rollback(partial(self._restore, rows, self[rows]))
        self._values[rows] = values.toarray() if sparse.issparse(values) else values

    def first(self, count: int) -> NDArray[Any]:
        """Return a view of the first rows, which is valid until the next write."""
        self._reserve(count)
        return self._values[:count]

    def _restore(self, rows: Rows, values: Any) -> None:
        self._values[rows] = values

    def _reserve(self, count: int) -> None:
        if count >= len(self._values):  # The last row stays blank, for the position -1.
            self._values = _with_spare_rows(self._values, count)


class GrowingSparseArray:
    """A `GrowingArray` for a sparse matrix, whose rows are read and written in CSR form."""

    def __init__(self, values: sparse.csr_array, journal: Journal) -> None:
        self._first_values, self._journal = sparse.csr_array(values, copy=True), journal
        self._written: dict[int, sparse.csr_array] = {}

    def __getitem__(self, rows: Rows) -> sparse.csr_array:
        is_written = np.fromiter(map(self._written.__contains__, rows.tolist()), bool, len(rows))
        written = [self._written[row] for row in rows[is_written].tolist()]
        stacked = sparse.vstack([self._first_values[rows[~is_written]], *written], "csr")
        return stacked[is_written.argsort(kind="stable").argsort()]

    def __setitem__(self, rows: Rows, values: Any) -> None:
        values = sparse.csr_array(values, dtype=self._first_values.dtype)
        for index, row in enumerate(rows.tolist()):
            self._journal.set_item(self._written, row, values[index : index + 1])


def growing(values: Any, journal: Journal) -> GrowingArray | GrowingSparseArray:
    """Return a copy of a dense or a sparse array that can grow."""
    return (GrowingSparseArray if sparse.issparse(values) else GrowingArray)(values, journal)


def _with_spare_rows(values: NDArray[Any], count: int) -> NDArray[Any]:
    height = count + int(_SPARE_SHARE * count) + _MIN_SPARE_ROWS
    result = np.empty((height, *values.shape[1:]), values.dtype)
    result[: len(values)], result[len(values) :] = values, _BLANKS[values.dtype.kind]
    return result
