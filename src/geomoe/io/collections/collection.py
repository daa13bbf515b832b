"""Many graphs in three tables: of the graphs, of all their nodes, and of all their edges."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log, quietly
from geomoe._util.errors import InputError, counted, examples
from geomoe.graph import Graph, pair_keys
from geomoe.io.cells import as_text, as_text_list
from geomoe.io.table import Table

GRAPHS, NODES, EDGES = "graphs", "nodes", "edges"
Rows = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Collection:
    """Simple undirected graphs. The nodes and the edges are sorted by their graph.

    A graph without nodes, such as an invalid molecule, keeps its row but is not learned from or
    predicted.

    Attributes:
        title: What reports call the data.
        ids: Each graph's id.
        graphs: The graphs' own columns. Like the other two tables, it may have none.
        node_ids: Each node's id, which is unique at least within its graph.
        nodes: The nodes' columns, without their ids.
        graph_of_node: The position of each node's graph.
        pairs: The two ends of each edge, as positions among all the nodes.
        edges: The edges' columns, without their ends.
        id_index: The position of the id among the graphs' columns, if it is one of them.
        scaffolds: For molecules, each one's Bemis-Murcko scaffold.
        smiles_column: For molecules, the column that they were read from.
        x_width: For PyG graphs, the width of their `x`.
        node_labels: For PyG graphs, the columns of the nodes that hold their `y` and their split.
        omits_blank_columns: Whether a column is missing if all its cells are blank, as an attribute
            of networkx graphs is.
    """

    title: str
    ids: NDArray[Any]
    graphs: Table
    node_ids: NDArray[Any]
    nodes: Table
    graph_of_node: Rows
    pairs: Rows
    edges: Table
    id_index: int | None = None
    scaffolds: NDArray[Any] | None = None
    smiles_column: str | None = None
    x_width: int | None = None
    node_labels: tuple[str, ...] = ()
    omits_blank_columns: bool = False

    def __len__(self) -> int:
        return len(self.ids)

    def tidied(self) -> Self:
        """Return the collection in sorted order, without self-loops and repeated edges.

        A reader calls this last. Of the listings of one edge, the first gives its columns.
        """
        order = np.argsort(self.graph_of_node, kind="stable")
        pairs = np.sort(np.argsort(order)[self.pairs], axis=1)
        is_loop = pairs[:, 0] == pairs[:, 1]
        if is_loop.any():
            log.warning("Dropped %s.", counted(int(is_loop.sum()), "self-loop"))
        _, firsts = np.unique(pair_keys(pairs), return_index=True)
        edges = firsts[~is_loop[firsts]]
        edges = edges[np.lexsort(pairs[edges].T[::-1])]
        return replace(
            self,
            node_ids=self.node_ids[order],
            nodes=self.nodes.rows(order),
            graph_of_node=self.graph_of_node[order],
            pairs=pairs[edges],
            edges=self.edges.rows(edges),
        )

    @property
    def tables(self) -> dict[str, Table]:
        return {GRAPHS: self.graphs, NODES: self.nodes, EDGES: self.edges}

    @cached_property
    def graph_of_edge(self) -> Rows:
        return self.graph_of_node[self.pairs[:, 0]]

    @cached_property
    def node_starts(self) -> Rows:
        """The position of each graph's first node, followed by the number of all nodes."""
        return self.graph_of_node.searchsorted(np.arange(len(self) + 1))

    @cached_property
    def edge_starts(self) -> Rows:
        """The position of each graph's first edge, followed by the number of all edges."""
        return self.graph_of_edge.searchsorted(np.arange(len(self) + 1))

    @property
    def is_empty(self) -> NDArray[np.bool_]:
        """Whether each graph has no nodes."""
        return np.asarray(np.diff(self.node_starts) == 0)

    @cached_property
    def union(self) -> Graph:
        """The disjoint union of the graphs, with the nodes and the edges in their order here."""
        with quietly():
            return Graph.from_positions(self.pairs, np.arange(len(self.node_ids)))

    def take(self, rows: Rows) -> Self:
        """Return the graphs at some positions, which may be repeated."""
        nodes, graph_of_node = concatenated_ranges(self.node_starts, rows)
        edges, graph_of_edge = concatenated_ranges(self.edge_starts, rows)
        shifts = graph_of_node.searchsorted(np.arange(len(rows))) - self.node_starts[rows]
        return replace(
            self,
            ids=self.ids[rows],
            graphs=self.graphs.rows(rows),
            node_ids=self.node_ids[nodes],
            nodes=self.nodes.rows(nodes),
            graph_of_node=graph_of_node,
            pairs=self.pairs[edges] + shifts[graph_of_edge, None],
            edges=self.edges.rows(edges),
            scaffolds=None if self.scaffolds is None else self.scaffolds[rows],
        )

    def with_tables(self, tables: dict[str, Table]) -> Self:
        """Return the same graphs with other columns."""
        return replace(self, graphs=tables[GRAPHS], nodes=tables[NODES], edges=tables[EDGES])

    def without(self, nodes: Rows, edges: Rows) -> Self:
        """Return the same graphs without some edges, and without some nodes and their edges."""
        has_node = ~np.isin(np.arange(len(self.node_ids)), nodes)
        has_edge = has_node[self.pairs].all(axis=1) & ~np.isin(np.arange(len(self.pairs)), edges)
        return replace(
            self,
            node_ids=self.node_ids[has_node],
            nodes=self.nodes.rows(has_node),
            graph_of_node=self.graph_of_node[has_node],
            pairs=(has_node.cumsum() - 1)[self.pairs[has_edge]],
            edges=self.edges.rows(has_edge),
        )


def find_graphs(ids: NDArray[Any], wanted: Any) -> Rows:
    """Return the position among `ids` of one id or of each of several, or raise `InputError`."""
    row_of, texts = {id: row for row, id in enumerate(as_text(ids))}, as_text_list(wanted)
    if missing := [text for text in texts if text not in row_of]:
        raise InputError(
            f"There is no graph {examples(missing)}. The ids are {examples(row_of, 3)}."
        )
    return np.array([row_of[text] for text in texts], np.int64)


def concatenated_ranges(starts: NDArray[Any], rows: Rows) -> tuple[Rows, Rows]:
    """Return the numbers from `starts[row]` up to `starts[row + 1]` for each row, in one array.

    The second result says for each number which of the `rows` it came from, by position.
    """
    lengths = starts[rows + 1] - starts[rows]
    owners = np.repeat(np.arange(len(rows)), lengths)
    return np.arange(len(owners)) + (starts[rows] - (lengths.cumsum() - lengths))[owners], owners
