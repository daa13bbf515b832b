"""The other columns of a user's edge file, which curvature results carry into their output."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from geomoe.graph import Graph, Lengths, as_graph, is_instance
from geomoe.graph.editing import GraphEdit
from geomoe.io.arrays import Array, append_blanks, blank, factorize, take, to_numpy
from geomoe.io.cells import Column
from geomoe.io.edge_list import EdgeList
from geomoe.io.edges import read_edges, simplify_and_report
from geomoe.io.numbers import parse_plain_numbers
from geomoe.io.options import ReadOptions
from geomoe.io.reading import is_table
from geomoe.io.table import Table

Columns = dict[str, Column]

_CODE = re.compile(r"(?<!\S)(\+|\d+[eE]\d)")  # A telephone number, or a code such as 12E3.


@dataclass(frozen=True, eq=False)
class UserColumns:
    """The user's columns, with a cell for each edge or node of a graph.

    Attributes:
        edges: The edges' columns by name, as a `Table` stores them.
        nodes: The nodes' columns.
        column_of: The names of the edge columns that gave the graph's `"lengths"` and `"weights"`.
        separator: The separator of the text file, which hints at its decimal mark.
        are_typed: Whether the source has column types, so that its text is meant as text.
    """

    edges: dict[str, Array] = field(default_factory=dict)
    nodes: dict[str, Array] = field(default_factory=dict)
    column_of: Mapping[str, str] = field(default_factory=dict)
    separator: str | None = None
    are_typed: bool = False

    def edge_columns(self, graph: Graph, parse_numbers: bool) -> Columns:
        """Return the user's edge columns by name. `parse_numbers` turns text like "3" into 3.

        Lengths and weights are those of the graph, in which repeated edges have been merged.
        """
        merged = {name: getattr(graph, kind) for kind, name in self.column_of.items()}
        return {
            name: _ints_if_whole(merged[name])
            if name in merged
            else self._convert(cells, parse_numbers)
            for name, cells in self.edges.items()
        }

    def node_columns(self, parse_numbers: bool) -> Columns:
        """Return the user's node columns by name. `parse_numbers` turns text like "3" into 3."""
        return {name: self._convert(cells, parse_numbers) for name, cells in self.nodes.items()}

    def after(self, change: GraphEdit) -> UserColumns:
        """Return the columns of an edited graph, in which new edges and nodes have blank cells."""
        blanks, num_nodes = np.full(len(change.added), None), len(change.ids)
        edges = {
            name: change.edit_values(to_numpy(cells), blanks) for name, cells in self.edges.items()
        }
        nodes = {name: append_blanks(c, num_nodes - len(c)) for name, c in self.nodes.items()}
        return replace(self, edges=edges, nodes=nodes)

    def _convert(self, cells: Array, parse_numbers: bool) -> Column:
        """Return a column for output. With `parse_numbers`, an untyped source may be parsed.

        Codes stay text, and so does a column in which 1.1 and 1.10 would become one number.
        """
        should_parse = parse_numbers and not self.are_typed
        numbers = parse_plain_numbers(cells, self.separator) if should_parse else None
        if numbers is None or (np.abs(numbers.values) >= 2**53).any():
            return to_numpy(cells)
        texts = [str(cell) for cell in factorize(cells)[0] if cell is not None]
        if _CODE.search(" ".join(texts)) or len(set(map(float, texts))) < len(texts):
            return to_numpy(cells)
        return numbers.values if numbers.decimal_mark else _ints_if_whole(numbers.values)


class GraphWithColumns(NamedTuple):
    """A simple graph, and the other columns of the file that it was read from."""

    graph: Graph
    columns: UserColumns


def read_graph_with_columns(
    source: Any, lengths: Lengths, options: ReadOptions, directed: bool = False
) -> GraphWithColumns:
    """Read a graph for curvature, with the arguments of `read_edges`.

    Only files and data frames have columns to keep. Weights count only if `options` names them.
    """
    is_directed_networkx = directed and is_instance(source, "networkx", "Graph")
    if is_table(source) or options.endpoint_names or options.bipartite or is_directed_networkx:
        edge_list = read_edges(source, (), options, lengths, directed)
        graph = simplify_and_report(edge_list, takes_lengths=True, takes_both=True)
        columns = ListedColumns(edge_list).align_to(graph) if is_table(source) else UserColumns()
    else:
        graph, columns = as_graph(source, lengths, options.weight_name, directed), UserColumns()
    if graph.weights is not None and options.weight_name is None:
        graph = replace(graph, weights=None)
    return GraphWithColumns(graph, columns)


class ListedColumns:
    """The other columns of an edge list, with a row for each listed edge, repeats included."""

    def __init__(self, edge_list: EdgeList) -> None:
        load = edge_list.load_edge_columns
        table, pairs = load() if load else (Table(edge_list.origin, []), None)
        self._edge_list, self._table = edge_list, table
        self._pairs = edge_list.pairs if pairs is None else pairs
        self._is_edge = np.ones(len(self._pairs), bool)  # A row of weight 0 is no edge.
        if pairs is None and edge_list.weights is not None:
            self._is_edge = edge_list.weights != 0
        elif pairs is not None and table.has(name := edge_list.column_of.get("weights", "")):
            self._is_edge = np.asarray(table.column(table.find(name)) != 0)

    def align_to(self, graph: Graph, rows: Column | bool = True) -> UserColumns:
        """Give each edge of a graph the cells of its first row among those in the mask `rows`."""
        edge_list, table = self._edge_list, self._table
        if edges := _arrays_by_name(table):
            candidates = np.flatnonzero(self._is_edge & rows)
            positions, first = np.unique(graph.locate(self._pairs[candidates]), return_index=True)
            row_of_edge = candidates[first[positions >= 0]]
            edges = {name: take(cells, row_of_edge) for name, cells in edges.items()}
        attributes = edge_list.node_attributes
        nodes = {} if attributes is None else _arrays_by_name(attributes)
        if edge_list.endpoint_names and nodes:  # A table's node attributes start with their ids.
            del nodes[next(iter(nodes))]
        column_of = {kind: name for kind, name in edge_list.column_of.items() if name in edges}
        return UserColumns(edges, nodes, column_of, table.separator, table.is_typed)


def join_columns(results: Columns, inputs: Columns) -> Columns:
    """Return result columns and then the user's, with `input_` before any name that is taken."""
    columns = dict(results)
    for name, cells in inputs.items():
        columns[_unused_name(name, {*columns, *inputs.keys() - {name}})] = cells
    return columns


def _unused_name(name: str, taken: Container[str]) -> str:
    return _unused_name(f"input_{name}", taken) if name in taken else name


def _arrays_by_name(table: Table) -> dict[str, Array]:
    """Return a table's columns by name, with `input_` before a name that repeats."""
    arrays: dict[str, Array] = {}
    for name, array in zip(table.names or [], table.arrays, strict=True):
        arrays[_unused_name(name, arrays)] = array
    return arrays


def _ints_if_whole(values: Column) -> Column:
    is_whole = not blank(values).any() and (np.abs(values) < 2**53).all() and not (values % 1).any()
    return values.astype(np.int64) if is_whole else values
