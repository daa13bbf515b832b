"""Turning a table's columns into features, by encodings that are saved and applied to new rows.

`plan_columns` chooses and fits an encoding for each column, and `encode_columns` applies them. To
add a kind of column, subclass `base.ColumnEncoder` in a new module and add it to `_Encoders`.
"""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Annotated, NamedTuple, cast, get_args

import numpy as np
from pydantic import BaseModel, Field
from scipy import sparse

from geomoe._util.chunks import ArrayBuilder
from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.features.columns.base import (
    MAX_FEATURES,
    ColumnChoices,
    ColumnEncoder,
    FitResult,
    RawColumn,
    skip_column,
)
from geomoe.features.columns.category import CategoryColumn
from geomoe.features.columns.dates import DateColumn
from geomoe.features.columns.drift import DriftChecker
from geomoe.features.columns.lists import ListColumn, list_items
from geomoe.features.columns.number import NumberColumn
from geomoe.features.columns.sentence import SentenceColumn
from geomoe.features.columns.summary import SummaryColumn
from geomoe.features.columns.text import TextColumn
from geomoe.features.columns.vector import VectorColumn
from geomoe.io.arrays import numpy_kind
from geomoe.io.cells import normalise_name
from geomoe.io.split_words import SPLIT_CODES
from geomoe.io.table import Table

__all__ = [
    "ColumnChoices",
    "ColumnEncoding",
    "ColumnPlan",
    "ColumnUse",
    "encode_columns",
    "list_items",
    "plan_columns",
]

# The registry. A column goes to the first encoder that accepts it.
_Encoders = (
    DateColumn
    | NumberColumn
    | VectorColumn
    | ListColumn
    | SentenceColumn
    | TextColumn
    | CategoryColumn
    | SummaryColumn
)

ColumnEncoding = Annotated[_Encoders, Field(discriminator="kind")]

_TEXT_ENCODERS = (SentenceColumn, TextColumn)
# If a table would make too many features, these columns shrink or are left out.
_SHRINKABLE_ENCODERS = (DateColumn, ListColumn, TextColumn)
_NO_CHOICES = ColumnChoices()
_MAX_SAVED_NAMES = 40
_NO_ENCODER = skip_column(
    "text that differs in most rows and is like a code (see `text=` and `category=`)"
)
_MASK_NAME = re.compile(r"(is|in)?(train|val|valid|test)mask|(is|in)(train|test)")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|idx|key|uuid)$|^unnamed|^index$|^__index)|[a-z]I[dD]$")


class ColumnUse(BaseModel):
    """A group of columns that are used in one way, or left out for one reason.

    Attributes:
        description: The use or the reason, for the user.
        names: The names of the group's first columns.
        count: The number of columns in the group.
    """

    description: str
    names: list[str]
    count: int


class ColumnPlan(NamedTuple):
    """The fitted encodings in the table's order, and an account of every column for the report."""

    encodings: list[ColumnEncoding]
    uses: list[ColumnUse]


def plan_columns(
    table: Table, reserved: Container[int | None], choices: ColumnChoices = _NO_CHOICES
) -> ColumnPlan:
    """Choose and fit an encoding for each column of a table, and log the choices.

    Args:
        table: The training table.
        reserved: The positions of columns that are not features, such as the id and the label.
        choices: What the user said about particular columns.

    Raises:
        InputError: If a column could be misread, or the table makes too many features.
    """
    names = table.names or []
    indices = [index for index in range(len(names)) if index not in reserved]
    ignored = {table.pick(name) for name in choices.ignore}
    columns = {i: RawColumn(table, i, choices) for i in indices if i not in ignored}
    for column in _named_columns(table, "text", choices.text, columns, ignored):
        column.is_declared_text = True
    for column in _named_columns(table, "category", choices.category, columns, ignored):
        if column.is_declared_text:
            raise InputError(f"Column {column.name!r} cannot be in both `text=` and `category=`.")
        column.is_declared_category = True
    results = dict.fromkeys(ignored, skip_column("asked")) | _fit_all(list(columns.values()))
    _shrink_to_limit(columns, results)

    encodings: list[ColumnEncoding] = []
    names_by_use: dict[str, list[str]] = {}
    for index in indices:
        encoding, description = results.get(index, _NO_ENCODER)
        names_by_use.setdefault(description, []).append(names[index])
        if encoding:
            encodings.append(cast(_Encoders, encoding))
    if (width := sum(encoding.width for encoding in encodings)) > MAX_FEATURES:
        raise InputError(f"{table.origin} makes {width:,} features; the limit is {MAX_FEATURES:,}.")
    uses = []
    for description, group in names_by_use.items():
        subject = f"{len(group):,} columns" if len(group) > 1 else "Column"
        log.info("%s %s: %s.", subject, examples(group, 12), description)
        saved_names = group[:_MAX_SAVED_NAMES]
        uses.append(ColumnUse(description=description, names=saved_names, count=len(group)))
    if choices.text_model and not any(isinstance(e, SentenceColumn) for e in encodings):
        log.warning("No column is text, so `text_model=` is not used. Name one with `text=`.")
    return ColumnPlan(encodings, uses)


def _named_columns(
    table: Table,
    argument: str,
    names: Sequence[str],
    columns: dict[int, RawColumn],
    ignored: Container[int],
) -> Iterator[RawColumn]:
    """Yield the columns that an argument names, and refuse any that cannot become features."""
    for index in map(table.pick, names):
        if index not in columns:
            name = (table.names or [])[index]
            role = "also in `ignore=`" if index in ignored else "the id, the label or the split"
            raise InputError(f"Column {name!r} cannot be in `{argument}=`, as it is {role}.")
        yield columns[index]


def _fit_all(columns: list[RawColumn]) -> dict[int, FitResult]:
    """Offer the columns to each encoder in turn, and return the results by column position."""
    reasons = {column.index: _reason_to_skip(column) for column in columns}
    results = {index: skip_column(reason) for index, reason in reasons.items() if reason}
    encoder: type[ColumnEncoder]
    for encoder in get_args(_Encoders):
        columns = [column for column in columns if column.index not in results]
        if offered := [column for column in columns if _is_allowed(encoder, column)]:
            fitted = zip(offered, encoder.fit_all(offered), strict=True)
            results |= {column.index: result for column, result in fitted if result}
    return results


def _reason_to_skip(column: RawColumn) -> str | None:
    """Return why no encoder should be offered a column, or `None` if it may be a feature."""
    # Counting values is slow in a wide table, so it is skipped for numbers that plainly vary.
    values = column.numbers.values if column.numbers else None
    varies = values is not None and bool(np.fmin.reduce(values) < np.fmax.reduce(values))
    if not varies and not len(column.filled):
        return "all blank"
    if column.name and (column.is_declared_text or column.is_declared_category):
        return None
    if not column.name or (
        _ID_NAME.search(column.name) and len(column.counts) > 0.9 * len(column.filled)
    ):
        return "another id"
    if not varies and len(column.counts) == 1 and len(column.filled) == len(column.array):
        return "the same in every row"
    if _MASK_NAME.fullmatch(normalise_name(column.name)) or (
        not varies and len(column.counts) > 1 and column.counts.keys() <= SPLIT_CODES.keys()
    ):
        return "a split (see `split=`)"
    if numpy_kind(column.array) == "m":
        return "durations; give them as a number of days or seconds"
    return None


def _is_allowed(encoder: type[ColumnEncoder], column: RawColumn) -> bool:
    """Return whether the user's choices and the column's dtype permit this encoder."""
    if column.is_declared_text:
        return encoder in _TEXT_ENCODERS
    if column.is_declared_category:
        return encoder is CategoryColumn
    # A categorical dtype turns numbers into codes. Dates, lists and text often have that dtype
    # only to save memory, so they keep their own encoders.
    return not (column.has_category_type and encoder in (NumberColumn, VectorColumn))


def _shrink_to_limit(columns: dict[int, RawColumn], results: dict[int, FitResult]) -> None:
    """Refit or drop date, list and text columns, in place, to stay within `MAX_FEATURES`.

    They share equally what the other columns leave. The narrowest goes first, so that what it does
    not need passes to the wider ones.
    """
    fitted = {index: result.encoding for index, result in results.items() if result.encoding}
    shrinkable = sorted((e.width, i) for i, e in fitted.items() if type(e) in _SHRINKABLE_ENCODERS)
    fixed_width = sum(e.width for e in fitted.values() if type(e) not in _SHRINKABLE_ENCODERS)
    budget = MAX_FEATURES - fixed_width
    for num_done, (width, index) in enumerate(shrinkable):
        column = columns[index]
        column.max_width = budget // (len(shrinkable) - num_done)
        result = results[index] if width <= column.max_width else fitted[index].fit(column)
        if result and result.encoding and result.encoding.width <= column.max_width:
            results[index] = result
            budget -= result.encoding.width
        else:
            reason = f"the limit is {MAX_FEATURES:,} features; make room with `ignore=`"
            results[index] = skip_column(reason)


def encode_columns(
    table: Table, encodings: Sequence[ColumnEncoder], checks_drift: bool = True
) -> sparse.coo_array:
    """Return a table's features.

    Args:
        table: The rows to encode.
        encodings: The fitted encodings.
        checks_drift: Whether to compare the columns with those of training. That suits only rows
            that are a fair sample of new data, and not copies of one row, for example.

    Raises:
        InputError: If a column is missing, or the check finds that nothing can be read from it.
    """
    if missing := [encoding.name for encoding in encodings if not table.has(encoding.name)]:
        present = "It has no header"
        if table.names not in (None, table.default_names):
            present = f"Its columns are {examples(table.names or [], 20)}"
        raise InputError(
            f"{table.origin} has no column {examples(missing, 20)}, which the model was trained "
            f"with. {present}. Add what is missing, or train again with it in `ignore=`."
        )
    drift = DriftChecker(table, can_refuse=checks_drift)
    groups = (list(group) for _, group in groupby(encodings, type))
    blocks = (block for group in groups for block in group[0].encode_all(group, table, drift))
    features = _side_by_side(blocks, len(table))
    if checks_drift:
        drift.warn()
    return features


def _side_by_side(blocks: Iterable[sparse.coo_array], num_rows: int) -> sparse.coo_array:
    """Do as `scipy.sparse.hstack` does, but one block at a time, and on disk if they are large."""
    (values, rows, columns), width = (ArrayBuilder() for _ in range(3)), 0
    for block in map(sparse.coo_array, blocks):
        values.append(block.data)
        rows.append(block.row)
        columns.append(block.col + width)
        width += block.shape[1]
    return sparse.coo_array((values.result(), (rows.result(), columns.result())), (num_rows, width))
