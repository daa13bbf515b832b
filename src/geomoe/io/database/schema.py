"""Linked tables in memory, and the keys that link them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from geomoe.io.ids import unescape_formula, unify_numbers
from geomoe.io.table import Table


class ForeignKey(BaseModel, frozen=True):
    """A `column` of `table` that holds primary keys of the table `target`."""

    table: str
    column: str
    target: str


class Schema(BaseModel):
    """The names of the tables and their keys, which are saved with a run.

    Attributes:
        tables: The names of the tables.
        primary_keys: The key column of each table that has one.
        foreign_keys: The references, in the order of the tables and then of their columns.
    """

    tables: list[str]
    primary_keys: dict[str, str]
    foreign_keys: list[ForeignKey]


@dataclass(frozen=True, eq=False)
class Database:
    """Tables whose references to each other have been resolved to row positions.

    Attributes:
        title: The name of the folder or file, or a URL without user name, password or query.
        tables: The tables by name. Each has a header.
        schema: The keys.
        references: For each foreign key, each row's position in the target table, or -1 if the
            cell is blank or matches no row.
        is_blank: For each foreign key, which of its cells are blank.
    """

    title: str
    tables: dict[str, Table]
    schema: Schema
    references: dict[ForeignKey, NDArray[np.int64]]
    is_blank: dict[ForeignKey, NDArray[np.bool_]]

    def ids(self, table: str) -> NDArray[Any]:
        """Return a table's primary keys as node ids, or its row numbers if it has no such key."""
        rows, column = self.tables[table], self.schema.primary_keys.get(table)
        if column is None:
            return np.arange(len(rows))
        ids = unify_numbers(rows.arrays[rows.find(column)])
        if ids.dtype != object:
            return ids
        unescaped = (unescape_formula(id) if isinstance(id, str) else id for id in ids.tolist())
        return np.fromiter(unescaped, object, len(ids))
