"""Reading a PyG `HeteroData` as a table for each type of node and of edge."""

from collections import Counter
from typing import Any

import numpy as np

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.graph import is_instance
from geomoe.io.arrays import Array, compact
from geomoe.io.cells import Column, as_column
from geomoe.io.database.sources.base import DeclaredKey, Request, Source
from geomoe.io.table import Table, check_size

EdgeType = tuple[str, str, str]
Columns = dict[str, Array]

_TITLE = "The HeteroData"
_ENDS = ("source", "target")


def is_hetero_data(data: Any) -> bool:
    """Return whether a source is a PyG `HeteroData`."""
    return is_instance(data, "torch_geometric.data", "HeteroData")


def read_hetero_data(data: Any, request: Request) -> Source:
    """Return the tables of a `HeteroData`. A node's `id` is its row number."""
    edges = {edge_type: _edge_columns(edge_type, store) for edge_type, store in data.edge_items()}
    columns = _node_columns(dict(data.node_items()), edges)
    source = Source(_TITLE, primary_keys={name: ["id"] for name in columns}, declares_all_keys=True)
    name_of = _edge_table_names(list(edges), set(columns))
    for edge_type in _without_mirrors(edges) if request.tables is None else edges:
        name = name_of[edge_type]
        for end, node_type in zip(_ENDS, edge_type[::2], strict=True):
            positions, num_nodes = edges[edge_type][end], len(columns[node_type]["id"])
            if len(positions) and not 0 <= positions.min() <= positions.max() < num_nodes:
                raise InputError(
                    f"{_TITLE}: the edge_index of {edge_type} refers to nodes that do not exist, "
                    f"as {node_type!r} has {num_nodes:,}."
                )
            source.foreign_keys.append(DeclaredKey(name, [end], node_type))
        columns[name] = edges[edge_type]
    for name, stored_name in request.choose(columns, _TITLE).items():
        arrays = columns[stored_name]
        source.tables[name] = Table(f"The table {name!r}", list(arrays.values()), list(arrays))
    return source


def _node_columns(stores: dict[str, Any], edges: dict[EdgeType, Columns]) -> dict[str, Columns]:
    """Return each node type's columns. A type of unknown size ends at its last linked node."""
    linked_sizes: Counter[str] = Counter()
    for edge_type, columns in edges.items():
        for end, node_type in zip(_ENDS, edge_type[::2], strict=True):
            size = int(columns[end].max(initial=-1)) + 1
            linked_sizes[node_type] = max(linked_sizes[node_type], size)
    tables = {}
    for node_type in dict.fromkeys([*stores, *linked_sizes]):
        store: Any = stores.get(node_type) or {}
        num_nodes = store.num_nodes if store else None
        if num_nodes is None:
            num_nodes = len(store["y"]) if "y" in store else linked_sizes[node_type]
        tables[node_type] = _with_attributes({"id": np.arange(num_nodes)}, store, node_type)
    return tables


def _edge_columns(edge_type: EdgeType, store: Any) -> Columns:
    index = _to_numpy(store["edge_index"]) if "edge_index" in store else None
    if index is None or index.ndim != 2 or len(index) != 2 or index.dtype.kind not in "iu":
        raise InputError(f"{_TITLE}: {edge_type} needs an edge_index of integers, of shape (2, m).")
    return _with_attributes(dict(zip(_ENDS, index, strict=True)), store, str(edge_type))


def _with_attributes(keys: Columns, store: Any, owner: str) -> Columns:
    """Return the key columns, then each attribute that has a value or a vector for each row."""
    columns, num_rows, skipped = dict(keys), len(next(iter(keys.values()))), []
    for name, value in store.items():
        if name in ("edge_index", "num_nodes"):
            continue
        is_sequence = isinstance(value, list | tuple) or getattr(value, "ndim", 0) in (1, 2)
        # RandomLinkSplit's labels are about other pairs, yet may be just as many as the edges.
        is_about_pairs = name.endswith("label_index") or f"{name}_index" in store
        if name in keys or is_about_pairs or not is_sequence or len(value) != num_rows:
            skipped.append(name)
        elif isinstance(value, list | tuple):
            columns[name] = compact(as_column(value))
        else:
            columns |= _components(name, value, owner)
    if skipped:
        log.warning("%s: left out %s of %s, as no columns.", _TITLE, examples(skipped), owner)
    return columns


def _components(name: str, value: Any, owner: str) -> Columns:
    """Return a vector as one column, and a matrix as the columns `x[0]`, `x[1]` and so on.

    A `y` of zeros and ones holds several labels, and becomes one column of lists.
    """
    check_size(int(np.prod(value.shape)), f"{_TITLE}'s {name} of {owner}")
    values = _to_numpy(value)
    if values.dtype.kind in "OU":
        values = as_column(values.ravel().tolist()).reshape(values.shape)
    if values.ndim == 1 or values.shape[1] == 1:
        return {name: compact(values.reshape(-1))}
    if name == "y" and values.dtype != object and np.isin(values, (0, 1)).all():
        return {name: as_column(np.flatnonzero(row).astype(str).tolist() for row in values)}
    if name.endswith("_mask"):
        raise InputError(
            f"{_TITLE}: the {name} of {owner} holds {values.shape[1]:,} splits. Choose one, as in "
            f"{name}[:, 0]."
        )
    return {f"{name}[{i}]": compact(row) for i, row in enumerate(np.ascontiguousarray(values.T))}


def _to_numpy(value: Any) -> Column:
    if not is_instance(value, "torch", "Tensor"):
        return np.asarray(value)
    tensor = value.detach().cpu().to_dense()
    is_half = tensor.is_floating_point() and tensor.element_size() < 4
    return np.asarray((tensor.float() if is_half else tensor).numpy())


def _edge_table_names(edge_types: list[EdgeType], node_types: set[str]) -> dict[EdgeType, str]:
    """Name each edge table after its relation, or in full if something else has that name."""
    uses = Counter([*node_types, *(relation for _, relation, _ in edge_types)])
    return {t: t[1] if uses[t[1]] == 1 else "__".join(t) for t in edge_types}


def _without_mirrors(edges: dict[EdgeType, Columns]) -> list[EdgeType]:
    """Return the edge types that are not just another type's edges in reverse."""
    originals: list[EdgeType] = []
    for edge_type in sorted(edges, key=lambda t: (-len(edges[t]), t[1].startswith("rev_"))):
        opposites = (other for other in originals if other[::-2] == edge_type[::2])
        if any(_mirrors(edges[edge_type], edges[other]) for other in opposites):
            log.info("%s only reverses another type of edge, so it is left out.", edge_type)
        else:
            originals.append(edge_type)
    return [edge_type for edge_type in edges if edge_type in originals]


def _mirrors(reverse: Columns, forward: Columns) -> bool:
    """Return whether `reverse` has the flipped edges of `forward`, and no values of its own."""
    flipped = reverse | {"source": reverse["target"], "target": reverse["source"]}
    if not flipped.keys() <= forward.keys() or len(flipped["source"]) != len(forward["source"]):
        return False
    order, forward_order = (np.lexsort([c["target"], c["source"]]) for c in (flipped, forward))
    for name in flipped:
        cells, forward_cells = np.asarray(flipped[name]), np.asarray(forward[name])
        are_floats = cells.dtype.kind == forward_cells.dtype.kind == "f"
        if not np.array_equal(cells[order], forward_cells[forward_order], equal_nan=are_floats):
            return False
    return True
