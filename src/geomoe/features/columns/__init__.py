"""Columns into features, by an encoding that can be saved and applied to new rows."""

from collections.abc import Container, Iterator, Sequence
from itertools import groupby
from typing import Annotated, NamedTuple, cast, get_args

from pydantic import BaseModel, Field
from scipy import sparse

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.features.columns.base import (
    MAX_FEATURES,
    ColumnChoices,
    ColumnKind,
    Doubts,
    RawColumn,
    Use,
)
from geomoe.features.columns.category import CategoryColumn
from geomoe.features.columns.dates import DateColumn
from geomoe.features.columns.left_out import reason_to_leave_out
from geomoe.features.columns.lists import ListColumn, list_items
from geomoe.features.columns.number import NumberColumn
from geomoe.features.columns.sentence import SentenceColumn
from geomoe.features.columns.text import TextColumn
from geomoe.features.columns.vector import VectorColumn
from geomoe.io.table import Table

__all__ = [
    "ColumnChoices",
    "ColumnEncoding",
    "ColumnPlan",
    "ColumnUse",
    "encode_columns",
    "fit_columns",
    "list_items",
    "plan_columns",
]

# The registry. A column goes to the first kind that takes it.
Kinds = (
    DateColumn
    | NumberColumn
    | VectorColumn
    | ListColumn
    | SentenceColumn
    | TextColumn
    | CategoryColumn
)

ColumnEncoding = Annotated[Kinds, Field(discriminator="kind")]

_TEXT_KINDS = (SentenceColumn, TextColumn)
# In a table that is too wide, these shrink or are left out.
_YIELDING_KINDS = (DateColumn, ListColumn, TextColumn)
_NO_CHOICES = ColumnChoices()
_MOST_NAMED = 40
_UNCLAIMED = Use(
    None,
    "left out, as text that differs in most rows and is like a code (see `text=` and `category=`)",
)


class ColumnUse(BaseModel):
    """How ``count`` columns are used, or why they are not, with the first of their ``names``."""

    description: str
    names: list[str]
    count: int


class ColumnPlan(NamedTuple):
    encodings: list[ColumnEncoding]
    uses: list[ColumnUse]


def fit_columns(
    table: Table, reserved: Container[int | None], choices: ColumnChoices = _NO_CHOICES
) -> list[ColumnEncoding]:
    return plan_columns(table, reserved, choices).encodings


def plan_columns(
    table: Table, reserved: Container[int | None], choices: ColumnChoices
) -> ColumnPlan:
    """Decides how each column is used, and says so. ``reserved`` holds positions."""
    names = table.names or []
    indices = [index for index in range(len(names)) if index not in reserved]
    ignored = {table.pick(name) for name in choices.ignore}
    columns = {i: RawColumn(table, i, choices) for i in indices if i not in ignored}
    for column in _chosen(table, "text", choices.text, columns, ignored):
        column.is_said_to_be_text = True
    for column in _chosen(table, "category", choices.category, columns, ignored):
        if column.is_said_to_be_text:
            raise InputError(f"Column {column.name!r} cannot be in both `text=` and `category=`.")
        column.is_said_to_be_category = True
    uses = dict.fromkeys(ignored, Use(None, "left out, as asked")) | _uses(list(columns.values()))
    _make_room(columns, uses)

    encodings: list[ColumnEncoding] = []
    names_by_use: dict[str, list[str]] = {}
    for index in indices:
        encoding, description = uses.get(index, _UNCLAIMED)
        names_by_use.setdefault(description, []).append(names[index])
        encodings += [cast(Kinds, encoding)] if encoding else []
    if (width := sum(encoding.width for encoding in encodings)) > MAX_FEATURES:
        raise InputError(f"{table.origin} makes {width:,} features; the limit is {MAX_FEATURES:,}.")
    for description, alike in names_by_use.items():
        many = f"{len(alike):,} columns" if len(alike) > 1 else "Column"
        log.info("%s %s: %s.", many, examples(alike, 12), description)
    if choices.text_model and not any(isinstance(each, SentenceColumn) for each in encodings):
        log.warning("No column is text, so `text_model=` is not used. Name one with `text=`.")
    told = (
        ColumnUse(description=description, names=alike[:_MOST_NAMED], count=len(alike))
        for description, alike in names_by_use.items()
    )
    return ColumnPlan(encodings, list(told))


def _chosen(
    table: Table,
    argument: str,
    names: Sequence[str],
    columns: dict[int, RawColumn],
    ignored: Container[int],
) -> Iterator[RawColumn]:
    """The columns that an argument names, each of which must be able to become features."""
    for index in map(table.pick, names):
        if index not in columns:
            name = (table.names or [])[index]
            role = "also in `ignore=`" if index in ignored else "the id, the label or the split"
            raise InputError(f"Column {name!r} cannot be in `{argument}=`, as it is {role}.")
        yield columns[index]


def _may_be(column: RawColumn, kind: type[ColumnKind]) -> bool:
    if column.is_said_to_be_text:
        return kind in _TEXT_KINDS
    if column.is_said_to_be_category:
        return kind is CategoryColumn
    # Dates, lists and text are often given that type only to save memory, so they keep their kind.
    return not (column.has_category_type and kind in (NumberColumn, VectorColumn))


def _uses(columns: list[RawColumn]) -> dict[int, Use]:
    reasons = {column.index: reason_to_leave_out(column) for column in columns}
    uses = {index: Use(None, f"left out, as {why}") for index, why in reasons.items() if why}
    kind: type[ColumnKind]
    for kind in get_args(Kinds):
        columns = [column for column in columns if column.index not in uses]
        if offered := [column for column in columns if _may_be(column, kind)]:
            found = zip(offered, kind.fit_all(offered), strict=True)
            uses |= {column.index: use for column, use in found if use}
    return uses


def _make_room(columns: dict[int, RawColumn], uses: dict[int, Use]) -> None:
    """Shares what the other kinds leave among those that yield, the narrowest first."""
    fitted = {index: use.encoding for index, use in uses.items() if use.encoding}
    yielding = sorted((e.width, i) for i, e in fitted.items() if type(e) in _YIELDING_KINDS)
    if not yielding:
        return
    room = MAX_FEATURES - sum(e.width for e in fitted.values()) + sum(w for w, _ in yielding)
    for place, (width, index) in enumerate(yielding):
        column = columns[index]
        column.room = room // (len(yielding) - place)
        use = uses[index] if width <= column.room else fitted[index].fit(column)
        if use and use.encoding and use.encoding.width <= column.room:
            uses[index], room = use, room - use.encoding.width
        else:
            advice = f"the limit is {MAX_FEATURES:,} features; make room with `ignore=`"
            uses[index] = Use(None, f"left out, as {advice}")


def encode_columns(table: Table, encodings: Sequence[ColumnKind]) -> sparse.coo_array:
    """Encodes a table, and warns of columns unlike those that the encodings were fitted to.

    Raises:
        InputError: If a column is missing, or nothing can be read from it.
    """
    if missing := [encoding.name for encoding in encodings if not table.has(encoding.name)]:
        has_header = table.names not in (None, table.numerals)
        found = f"Its columns are {examples(table.names or [], 20)}" * has_header
        raise InputError(
            f"{table.origin} has no column {examples(missing, 20)}, which the model was trained "
            f"with. {found or 'It has no header'}. Add what is missing, or train again with it in "
            "`ignore=`."
        )
    doubts = Doubts(table)
    runs = (list(alike) for _, alike in groupby(encodings, type))
    blocks = [block for run in runs for block in run[0].encode_all(run, table, doubts)]
    doubts.warn()
    return sparse.hstack(blocks, format="coo")
