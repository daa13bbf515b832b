"""The entry point for reading a collection of graphs from any source."""

import os
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from geomoe._util.console import log, quietly
from geomoe._util.errors import InputError, counted, examples
from geomoe.graph import is_instance
from geomoe.io.arrays import compact
from geomoe.io.cells import as_column, is_number, normalise_name
from geomoe.io.collections.collection import EDGES, GRAPHS, NODES, Collection
from geomoe.io.collections.molecules import find_molecule, read_molecules
from geomoe.io.collections.objects import is_graph_object, read_graph_objects, unbatched
from geomoe.io.collections.tables import read_tables
from geomoe.io.collections.tu import find_indicator, read_tu
from geomoe.io.database.sources.base import as_path
from geomoe.io.database.sources.folder import is_folder, table_files
from geomoe.io.database.sources.header import with_header
from geomoe.io.reading import is_table, read_table
from geomoe.io.table import Table

Arguments = Mapping[str, Any]  # Those of `fit`, such as `graphs`, `smiles` and `encoding`.

_SMILES = "smiles"


def is_collection(data: Any, arguments: Arguments) -> bool:
    """Return whether some data is many graphs, without reading it."""
    if arguments.get("graphs") is not None or arguments.get("smiles") is not None:
        return True
    if is_instance(data, "torch_geometric.data", "Dataset"):
        return len(data) > 1
    if isinstance(data, list | tuple):
        return bool(data) and is_graph_object(data[0])
    if is_folder(data) and find_indicator(Path(data).expanduser()):
        return True
    return {GRAPHS, EDGES} <= _named_tables(data).keys()


def is_column_of_nodes(name: str, data: Any, nodes: Any, arguments: Arguments) -> bool:
    """Return whether a name is like `nodes.kind`, or is that of a column which only nodes have."""
    if name.lower().startswith(f"{NODES}."):
        return True
    sources = _named_tables(data) | {
        k: v for k, v in [(GRAPHS, arguments.get("graphs")), (NODES, nodes)] if v is not None
    }

    def has_column(table: str) -> bool:
        return with_header(read_table(sources[table], arguments.get("encoding"), [table])).has(name)

    with quietly():
        return {GRAPHS, NODES} <= sources.keys() and not has_column(GRAPHS) and has_column(NODES)


def read_collection(data: Any, nodes: Any, arguments: Arguments) -> Collection:
    """Read all the graphs, and say what was read. `read_chunks` describes the arguments."""
    [collection] = read_chunks(data, nodes, arguments, None)
    log.info(
        "Read %s, with %s and %s in all.",
        counted(len(collection), "graph"),
        counted(len(collection.node_ids), "node"),
        counted(len(collection.pairs), "edge"),
    )
    if collection.scaffolds is None and len(empty := collection.ids[collection.is_empty]):
        log.warning("No node belongs to the graph %s, so it gets no prediction.", examples(empty))
    return collection


def read_chunks(
    data: Any, nodes: Any, arguments: Arguments, size: int | None
) -> Iterator[Collection]:
    """Yield the graphs in order, at most `size` at a time or else all at once.

    Graph objects and molecules are converted a chunk at a time. Tables are read whole first.

    Args:
        data: A list or dataset of graphs; SMILES strings, or a table of them; a TU folder; a folder
            or dictionary of the three tables; or the table of edges.
        nodes: The table of nodes, if `data` is that of the edges.
        arguments: The user's `graphs`, `smiles`, `id`, `source`, `target` and `encoding`.
        size: The most graphs in a chunk.
    """
    is_path = isinstance(data, str | os.PathLike)
    title = Path(data).expanduser().resolve().name if is_path else "the graphs"
    is_three_tables = arguments.get("graphs") is not None
    if nodes is not None and not is_three_tables:
        raise InputError("With a table of nodes, `graphs=` must give the table of the graphs.")
    if is_instance(data, "torch_geometric.data", "Batch"):
        data = [data]
    if is_three_tables or is_folder(data) or isinstance(data, Mapping):
        whole = _read_tables(title, data, nodes, arguments)
        for start in range(0, len(whole), size or len(whole)):
            yield whole.take(np.arange(start, len(whole))[:size]) if size else whole
    elif is_table(data) or isinstance(_first(data), str | float | None):
        table, column = _smiles_table(data, arguments)
        for start in range(0, len(table), size := size or len(table)):
            yield read_molecules(title, table.rows(slice(start, start + size)), column, start)
    else:
        graphs, start = unbatched(data), 0
        while chunk := list(islice(graphs, size)):
            yield read_graph_objects(chunk, start)
            start += len(chunk)


def _first(data: Any) -> Any:
    if is_graph_object(data) or not hasattr(data, "__len__"):
        raise InputError(f"Expected a list of graphs, not one {type(data).__name__}.")
    if not len(data):
        raise InputError("There are no graphs.")
    return next(iter(data))


def _named_tables(data: Any) -> dict[str, Any]:
    """Return the tables of a folder or of a dictionary, unread and by their names in lower case."""
    if isinstance(data, Mapping):
        return {normalise_name(str(k)): table for k, table in data.items() if is_table(table)}
    files = table_files(Path(data).expanduser()) if is_folder(data) else {}
    return {normalise_name(name): paths[0] for name, paths in files.items()}


def _read_tables(title: str, data: Any, nodes: Any, arguments: Arguments) -> Collection:
    if arguments.get("smiles") is not None:
        raise InputError("`smiles=` names a column of a single table, which holds the molecules.")
    if (path := as_path(data)) and path.is_dir() and (indicator := find_indicator(path)):
        return read_tu(indicator)
    sources = {GRAPHS: arguments.get("graphs"), NODES: nodes, EDGES: data}
    if is_folder(data) or isinstance(data, Mapping):
        named = _named_tables(data)
        given = {
            name: source for name, source in sources.items() if source is not None and name != EDGES
        }
        sources = {name: named.pop(name, None) for name in sources} | given
        if named:
            log.warning("Left out %s, as only graphs, nodes and edges are read.", examples(named))
    if missing := [name for name in (GRAPHS, EDGES) if sources[name] is None]:
        raise InputError(f"{title} has no table named {missing[0]!r}.")
    tables = {
        name: with_header(read_table(source, arguments.get("encoding"), [name]))
        for name, source in sources.items()
        if source is not None
    }
    if not len(tables[GRAPHS]):
        raise InputError(f"{tables[GRAPHS].origin} has no rows.")
    ends = arguments.get("source"), arguments.get("target")
    return read_tables(
        title, tables[GRAPHS], tables.get(NODES), tables[EDGES], arguments.get("id"), ends
    )


def _smiles_table(data: Any, arguments: Arguments) -> tuple[Table, str]:
    """Return a table of molecules, and the column that holds them."""
    column = str(arguments.get("smiles") or _SMILES)
    if not is_table(data):
        cells = as_column(cell if isinstance(cell, str) else None for cell in data)
        return Table("The list of molecules", [compact(cells)], [column]), column
    table = with_header(read_table(data, arguments.get("encoding"), keeps_blank_cells=True))
    if not len(table):
        raise InputError(f"{table.origin} has no rows.")
    if not table.has(column) and (first := find_molecule(table.names or [])):
        raise InputError(
            f"{table.origin} seems to have no header, as it starts with the molecule {first!r}. "
            f"Add a row that names the columns, one of them {_SMILES!r}."
        )
    if not table.has(column) and not (is_number(column) and table.can_pick(column)):
        raise InputError(
            f"{table.origin} has no column {column!r} of molecules. Name one with `smiles=`, or "
            "give the tables of the graphs and their nodes in `graphs=` and `nodes=`. Its columns "
            f"are {examples(table.names or [], 20)}."
        )
    return table, column
