"""Reading a collection of many graphs, such as molecules.

`collection` defines the result, and `reading` chooses among the other modules, each of which reads
one kind of source.
"""

from geomoe.io.collections.collection import EDGES, GRAPHS, NODES, Collection
from geomoe.io.collections.reading import (
    is_collection,
    is_column_of_nodes,
    read_chunks,
    read_collection,
)

__all__ = [
    "EDGES",
    "GRAPHS",
    "NODES",
    "Collection",
    "is_collection",
    "is_column_of_nodes",
    "read_chunks",
    "read_collection",
]
