"""The short paths of keys along which the labelled table's rows are summarised, and their names."""

import re
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from geomoe.data.relational.tables import Layout
from geomoe.io.database import ForeignKey

_MAX_STEPS, _MAX_AGGREGATIONS = 4, 2
_MAX_PATHS = 200  # A densely linked schema has very many, of which the shortest are kept.
ID_SUFFIX = re.compile(r"(^|[_ -])[iI][dD]$|(?<=[a-z])I[dD]$")
_NEIGHBOURS = {"source": "predecessors", "target": "successors"}
_EDGE_WORDS = {"source": ("given", "outgoing edges"), "target": ("received", "incoming edges")}


class Step(BaseModel, frozen=True):
    """One move from the rows of a table to related rows.

    Attributes:
        key: The foreign key that is followed.
        kind: `parent` goes to the row that the key refers to. `children` goes the other way, to
            all the rows whose key refers to this one. From a row with two keys, `same pair` goes
            to the rows that have the same two, and `reverse pair` to those that have them swapped.
    """

    key: ForeignKey
    kind: Literal["parent", "children", "same pair", "reverse pair"]

    @property
    def table(self) -> str:
        """The table in which the step arrives."""
        return self.key.target if self.kind == "parent" else self.key.table

    @property
    def aggregates(self) -> bool:
        """Whether the step may lead to several rows."""
        return self.kind != "parent"


Path = tuple[Step, ...]


def short_paths(layout: Layout) -> list[Path]:
    """Return the paths from the labelled table, those with the fewest aggregations first."""
    paths: list[Path] = []
    frontier: list[Path] = [()]
    for _ in range(_MAX_STEPS):
        longer = ((*path, step) for path in frontier for step in _next_steps(layout, path))
        frontier = [p for p in longer if num_aggregations(p) <= _MAX_AGGREGATIONS][:_MAX_PATHS]
        paths += frontier
    return sorted(paths, key=num_aggregations)[:_MAX_PATHS]


def num_aggregations(path: Path) -> int:
    """Return how many steps of a path lead to several rows."""
    return sum(step.aggregates for step in path)


def _next_steps(layout: Layout, path: Path) -> Iterator[Step]:
    table, last = (path[-1].table, path[-1]) if path else (layout.table, None)
    if last and last.kind.endswith("pair"):
        return
    keys = layout.keys_of(table)
    if last is None:
        # A symmetric relation has each row in both directions, so one key reaches both ends.
        keys = keys[:1] if layout.is_symmetric(table) else keys
        if len(layout.keys_of(table)) == 2:
            yield Step(key=keys[0], kind="same pair")
            if len(keys) == 2 and keys[0].target == keys[1].target:
                yield Step(key=keys[0], kind="reverse pair")
    for key in keys:
        if last != Step(key=key, kind="children"):  # That would lead back to the same row.
            yield Step(key=key, kind="parent")
    for key in layout.keys_to(table):
        if not layout.is_symmetric(key.table) or key == layout.keys_of(key.table)[0]:
            yield Step(key=key, kind="children")


def rows_phrase(layout: Layout, step: Step) -> str:
    """Return what the user would call the rows that an aggregating step leads to."""
    key = step.key
    if step.kind != "children":
        return f"{key.table} with the {step.kind}"
    siblings = [other for other in layout.keys_of(key.table) if other.target == key.target]
    if len(siblings) == 1 or layout.is_symmetric(key.table):
        return key.table
    return f"{key.table} as {key.column}" if layout.is_database else _EDGE_WORDS[key.column][1]


def value_phrase(layout: Layout, path: Path, value: str | None) -> str:
    """Return what the user would call a column at the end of a path, or with `None` its count.

    `path` has no parent step before its first aggregation. Examples are `rating received` and
    `price of the product of orders`.
    """
    steps = list(path)
    if value is None:
        phrase = f"number of {rows_phrase(layout, steps.pop())}"
    elif not layout.is_database and layout.directed and steps[-1].kind == "children":
        phrase = f"{value} {_EDGE_WORDS[steps.pop().key.column][0]}"
    else:
        phrase = value
    while steps:
        step = steps.pop()
        if step.aggregates:
            phrase += f" of {rows_phrase(layout, step)}"
        elif steps and steps[-1].aggregates and not layout.is_database:
            phrase += f" of {_NEIGHBOURS[step.key.column] if layout.directed else 'neighbours'}"
            steps.pop()
        else:
            phrase += f" of {parent_phrase(layout, step)}"
    return phrase


def parent_phrase(layout: Layout, step: Step) -> str:
    """Return what the user would call the row that a parent step leads to."""
    key = step.key
    if layout.is_symmetric(key.table):
        return "the other ends"
    return f"the {ID_SUFFIX.sub('', key.column) or f'row of {key.target}'}"
