"""Reading several linked tables, and finding their keys."""

from collections.abc import Collection, Mapping
from typing import Any

from geomoe.io.database.schema import Database, ForeignKey, Schema

__all__ = ["Database", "ForeignKey", "Schema", "is_database", "read_database"]


def is_database(data: Any) -> bool:
    """Return whether a source holds several tables."""
    return False


def read_database(
    data: Any,
    *,
    keys: Mapping[str, str] | None = None,
    schema: Schema | None = None,
    encoding: str | None = None,
    not_keys: Collection[str] = (),
) -> Database:
    """Read linked tables, and find their keys."""
    raise NotImplementedError
