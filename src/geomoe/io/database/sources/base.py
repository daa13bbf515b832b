"""What the reader of a source is given, and what it returns."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from geomoe._util.errors import InputError, examples
from geomoe.io.cells import normalise_name
from geomoe.io.table import Table


class Request(NamedTuple):
    """How to read a source.

    Attributes:
        encoding: The encoding of text files, or `None` for UTF-8.
        tables: The tables that a model was trained with, or `None` to read all.
    """

    encoding: str | None = None
    tables: list[str] | None = None

    def choose(self, available: Collection[str], title: str) -> dict[str, str]:
        """Return the tables to read, as a mapping from our name for each to the source's.

        Raises:
            InputError: If the source lacks a table that the model was trained with.
        """
        if self.tables is None:
            return {name: name for name in available}
        found = {name: find_name(name, available) for name in self.tables}
        if missing := [name for name in found if found[name] is None]:
            raise InputError(
                f"{title} has no table {examples(missing, 20)}, which the model was trained with. "
                f"Its tables are {examples(available, 20) or 'none'}."
            )
        return {name: match for name, match in found.items() if match is not None}


class DeclaredKey(NamedTuple):
    """A foreign key as a source declares it. Without `target_column`, it means the primary key."""

    table: str
    columns: list[str]
    target: str
    target_column: str | None = None


@dataclass
class Source:
    """The tables of a source, each with a header, and the keys that it declares.

    Attributes:
        title: A name for the source that is safe to show and to save.
        tables: The tables by name.
        primary_keys: The columns of each table's declared primary key.
        foreign_keys: The declared references.
        declares_all_keys: Whether there is nothing left to infer.
    """

    title: str
    tables: dict[str, Table] = field(default_factory=dict)
    primary_keys: dict[str, list[str]] = field(default_factory=dict)
    foreign_keys: list[DeclaredKey] = field(default_factory=list)
    declares_all_keys: bool = False


def find_name(name: str, names: Collection[str]) -> str | None:
    """Return `name` if it is listed, or else the one that differs only in case or punctuation."""
    if name in names:
        return name
    matches = [other for other in names if normalise_name(other) == normalise_name(name)]
    return matches[0] if len(matches) == 1 else None


def as_path(data: object) -> Path | None:
    """Return a source as a path if something of that name exists."""
    if not isinstance(data, str | os.PathLike) or data == "":
        return None
    try:
        path = Path(data).expanduser()
        return path if path.exists() else None
    except (OSError, RuntimeError):  # The name is too long, or is of an unknown user's home.
        return None
