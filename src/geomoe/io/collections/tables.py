"""Reading a collection from its three tables, of the graphs, the nodes and the edges."""

from collections.abc import Iterable

import numpy as np

from geomoe._util.errors import InputError, counted, examples
from geomoe.io.arrays import Array, blank, cell_at, concatenate
from geomoe.io.cells import format_cell
from geomoe.io.collections.collection import Collection, Rows
from geomoe.io.database.matching import KeyColumn, KeyMatcher
from geomoe.io.ids import unify_numbers
from geomoe.io.table import Table

GRAPH_KEYS = ("graph", "graph_id")
_NODE_KEYS = ("id", "node", "node_id")
_ENDS = (("source", "target"), ("from", "to"), ("src", "dst"), ("u", "v"))


def read_tables(
    title: str,
    graphs: Table,
    nodes: Table | None,
    edges: Table,
    id: str | None = None,
    ends: tuple[str | None, str | None] = (None, None),
) -> Collection:
    """Join the tables. Node ids may start again in each graph, if the edges name their graph.

    Args:
        title: What to call the collection.
        graphs: A row for each graph.
        nodes: A row for each node. Without it, a graph's nodes are the ends of its edges.
        edges: A row for each edge.
        id: The column of the nodes' ids, if the user named it.
        ends: The columns of the edges' ends, if the user named them.
    """
    id_index = _find(graphs, (*GRAPH_KEYS, "id", *(graphs.names or [])[:1]))
    assert id_index is not None
    id_name = (graphs.names or [])[id_index]
    KeyMatcher({"graphs": graphs}).check_primary_key("graphs", id_name)
    graph_ids, key_names = KeyColumn(graphs.arrays[id_index]), [*GRAPH_KEYS]
    key_names += [] if id_name.lower() in _NODE_KEYS else [id_name]

    edge_key, end_columns = _find(edges, key_names), _end_columns(edges, ends)
    graph_of_edge = None if edge_key is None else _graph_rows(edges, edge_key, graph_ids)
    end_cells = concatenate([edges.arrays[index] for index in end_columns])
    if nodes is not None:
        node_key = _require(nodes, key_names, "says which graph each node is in")
        node_id = _require(nodes, [id] if id else _NODE_KEYS, "holds the nodes' ids (`id=`)")
        graph_of_node, id_cells = _graph_rows(nodes, node_key, graph_ids), nodes.arrays[node_id]
        node_columns = nodes.select(_others(nodes, {node_key, node_id}))
    elif graph_of_edge is None:
        raise InputError(f"{edges.origin} needs a column 'graph', or a node table that has one.")
    else:
        graph_of_node, id_cells = _nodes_of_edges(np.tile(graph_of_edge, 2), end_cells)
        node_columns = Table(title, [], [])
    pairs = _edge_ends(edges.origin, end_cells, graph_of_edge, id_cells, graph_of_node)
    if len(crossing := np.flatnonzero(np.diff(graph_of_node[pairs], axis=1))):
        _refuse_crossing(edges.origin, end_cells, crossing[0])
    return Collection(
        title,
        unify_numbers(graphs.arrays[id_index]),
        graphs,
        unify_numbers(id_cells),
        node_columns,
        graph_of_node,
        pairs,
        edges.select(_others(edges, {edge_key, *end_columns})),
        id_index,
    ).tidied()


def _find(table: Table, names: Iterable[str]) -> int | None:
    return next((table.find(name) for name in names if table.has(name)), None)


def _require(table: Table, names: Iterable[str], purpose: str) -> int:
    if (index := _find(table, names)) is None:
        raise InputError(
            f"{table.origin} needs a column that {purpose}, such as {next(iter(names))!r}. Its "
            f"columns are {examples(table.names or [], 20)}."
        )
    return index


def _others(table: Table, taken: set[int | None]) -> list[int]:
    return [index for index in range(table.num_columns) if index not in taken]


def _end_columns(edges: Table, chosen: tuple[str | None, str | None]) -> list[int]:
    if any(chosen):
        return [edges.pick(name or usual) for name, usual in zip(chosen, _ENDS[0], strict=True)]
    if names := next((names for names in _ENDS if all(map(edges.has, names))), None):
        return [*map(edges.find, names)]
    raise InputError(
        f"Name the columns of the edges' ends with `source=` and `target=`. {edges.origin} has "
        f"{examples(edges.names or [], 20)}."
    )


def _graph_rows(table: Table, key: int, graph_ids: KeyColumn) -> Rows:
    """Return the position of the graph that each row names."""
    rows, _ = KeyColumn(table.arrays[key]).match(graph_ids)
    if len(bad := np.flatnonzero(rows < 0)):
        raise InputError(
            f"{table.origin} has {counted(len(bad), 'row')} whose graph is not in the table of "
            f"graphs, such as {format_cell(cell_at(table.arrays[key], bad[0]))} in row "
            f"{bad[0] + 1:,}."
        )
    return rows


def _nodes_of_edges(graph_of_end: Rows, end_cells: Array) -> tuple[Rows, Array]:
    """Return the graph and the id of each distinct end of the edges."""
    ends = KeyColumn(end_cells)
    _, firsts = np.unique(graph_of_end * len(end_cells) + ends.match(ends)[0], return_index=True)
    firsts = firsts[~blank(end_cells)[firsts]]
    return graph_of_end[firsts], Table("", [end_cells]).rows(firsts).arrays[0]


def _edge_ends(
    origin: str, end_cells: Array, graph_of_edge: Rows | None, id_cells: Array, graph_of_node: Rows
) -> Rows:
    """Return each edge's two nodes, given the cells of all sources followed by all targets."""
    ids, stride = KeyColumn(id_cells), len(id_cells) + 1
    # A code is the first row that has an id, so it is the same in every graph.
    node_codes, end_codes = ids.match(ids)[0], KeyColumn(end_cells).match(ids)[0]
    if len(bad := np.flatnonzero(node_codes < 0)):
        raise InputError(f"The node in row {bad[0] + 1:,} has no id.")
    keys = graph_of_node * stride + node_codes
    order = keys.argsort()
    if len(repeats := order[1:][np.diff(keys[order]) == 0]):
        cell = format_cell(cell_at(id_cells, repeats[0]))
        raise InputError(f"A graph has two nodes with the id {cell}, in row {repeats[0] + 1:,}.")
    if len(bad := np.flatnonzero(end_codes < 0)):
        row, cell = bad[0] % (len(end_codes) // 2), format_cell(cell_at(end_cells, bad[0]))
        raise InputError(f"{origin}: row {row + 1:,} has the end {cell}, which is no node.")
    if graph_of_edge is None:
        if not ids.is_unique:
            raise InputError(
                f"The node ids start again in each graph, so {origin} needs a column 'graph'."
            )
        return end_codes.reshape(2, -1).T
    wanted = np.tile(graph_of_edge, 2) * stride + end_codes
    nodes = order[keys[order].searchsorted(wanted).clip(max=len(keys) - 1)]
    if len(bad := np.flatnonzero(keys[nodes] != wanted)):
        _refuse_crossing(origin, end_cells, bad[0] % len(graph_of_edge))
    return np.asarray(nodes.reshape(2, -1).T)


def _refuse_crossing(origin: str, end_cells: Array, row: int) -> None:
    source, target = (format_cell(cell_at(end_cells, row + k)) for k in (0, len(end_cells) // 2))
    raise InputError(
        f"{origin}: the edge from {source} to {target} in row {row + 1:,} leaves its graph. Both "
        "ends of an edge must be nodes of one graph."
    )
