"""Reading several linked tables, and finding their keys.

Start at `reading`. Each module of `sources` reads one kind of source. `keys` combines the keys that
the user and the source declare with those from `inference`, and `matching` resolves them to rows.
"""

from geomoe.io.database.reading import is_database, read_database
from geomoe.io.database.schema import Database, ForeignKey, Schema

__all__ = ["Database", "ForeignKey", "Schema", "is_database", "read_database"]
