"""Noticing, at prediction, that a column differs from what training saw."""

from collections.abc import Collection, Hashable, Iterable
from typing import Protocol

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.io.cells import BLANK_WORDS, is_number
from geomoe.io.table import Table

BLANK_SHARE_TOLERANCE = 0.25  # A column's share of blank rows may exceed training's by this much.
MIN_ROWS_TO_REFUSE = 20  # In a shorter table, a column may be all blank by chance.

_MAX_COLUMNS_SHOWN = 5


class _Encoding(Protocol):
    """The fields of a fitted `ColumnEncoder` that the checks read."""

    name: str
    blank_share: float | None


class DriftChecker:
    """Collects the ways in which a table's columns differ from those seen in training.

    It refuses a column from which nothing can be read, because a model that relies on the column
    would be wrong with high confidence. Lesser differences are gathered into one warning each.
    """

    def __init__(self, table: Table, can_refuse: bool = True) -> None:
        self._origin = table.origin
        self._is_long = can_refuse and len(table) >= MIN_ROWS_TO_REFUSE
        self._columns_by_problem: dict[str, list[str]] = {}

    def add(self, problem: str, name: str, detail: str) -> None:
        """Record a problem with a column, for `warn`."""
        self._columns_by_problem.setdefault(problem, []).append(f"{name!r} ({detail})")

    def check_blanks(
        self, encoding: _Encoding, share: float, default_share: float | None = None
    ) -> None:
        """Refuse or warn of a column that has far more blank rows than it had in training.

        `share` is the fraction of blank rows now. `default_share` is taken as the fraction in
        training if the encoding did not record one.
        """
        training_share = default_share if encoding.blank_share is None else encoding.blank_share
        if share == 1 and (training_share or 0) < 0.5:
            self._refuse(encoding, "is blank in every row", "Fill it in")
        self.check_unused_rows(encoding, share, training_share)

    def check_unused_rows(
        self, encoding: _Encoding, share: float, training_share: float | None
    ) -> None:
        """Warn if a far larger share of rows than in training gives the model no value."""
        is_emptied = share == 1 and training_share != 1
        has_grown = training_share is not None and share > training_share + BLANK_SHARE_TOLERANCE
        if is_emptied or has_grown:
            before = "" if training_share is None else f", against {training_share:.0%}"
            self.add("Far blanker than in training", encoding.name, f"{share:.0%} of rows{before}")

    def check_varies(self, encoding: _Encoding, values: Iterable[Hashable]) -> None:
        """Warn of one value in every row, such as "No description" or a vector of zeros."""
        remaining = iter(values)
        first = next(remaining, None)
        if self._is_long and all(value == first for value in remaining):
            detail = "it may hold a placeholder"
            self.add("The same in every row, unlike in training", encoding.name, detail)

    def check_all_unknown(
        self, encoding: _Encoding, new_values: Collection[str], known: Collection[str]
    ) -> None:
        """Check a column in which none of the `new_values` is `known` from training.

        New values are legitimate, but words for a blank are not, nor are numbers in place of names.
        """
        values = [value for value in new_values if value not in BLANK_WORDS]
        if not values:
            self.check_blanks(encoding, 1)
        elif {*map(is_number, values)}.isdisjoint(map(is_number, known)):
            fault = f"holds {examples(values, 3)} where training had {examples(known, 3)}"
            self._refuse(encoding, fault, "Write its values as they were in training")

    def warn(self) -> None:
        """Log one warning for each kind of problem that was recorded."""
        for problem, columns in self._columns_by_problem.items():
            shown = ", ".join(columns[:_MAX_COLUMNS_SHOWN])
            if (num_more := len(columns) - _MAX_COLUMNS_SHOWN) > 0:
                shown += f" and {num_more:,} more"
            log.warning("%s, so predictions may be off: %s.", problem, shown)

    def _refuse(self, encoding: _Encoding, fault: str, fix: str) -> None:
        """Raise `InputError`, unless the table is so short that the fault may be chance."""
        if self._is_long:
            raise InputError(
                f"{self._origin}: column {encoding.name!r} {fault}, and the model needs it. "
                f"{fix}, or train again with the column in `ignore=`."
            )
