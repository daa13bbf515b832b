"""A graph with what else its file says of its edges and nodes, which results pass on."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from geomoe.graph import Graph, Lengths, as_graph, is_instance
from geomoe.graph.editing import Change
from geomoe.io.cells import Column, blank
from geomoe.io.edge_list import EdgeList
from geomoe.io.edges import read_edges, simplified
from geomoe.io.numbers import plain_numbers
from geomoe.io.options import ReadOptions
from geomoe.io.reading import is_table
from geomoe.io.table import Table

Columns = dict[str, Column]

_LIKE_A_CODE = re.compile(r"(?<!\S)(\+|\d+[eE]\d)")  # A telephone number, or such as 12E3.


@dataclass(frozen=True, eq=False)
class UserColumns:
    """Columns with a cell for each of a graph's edges or nodes.

    Attributes:
        numbers: The names of those that gave the graph its ``lengths`` and ``weights``.
        separator: That of the text file, which tells how its numbers are written.
        are_typed: Whether the source has types, so that its text is meant as text.
    """

    edges: Columns = field(default_factory=dict)
    nodes: Columns = field(default_factory=dict)
    numbers: Mapping[str, str] = field(default_factory=dict)
    separator: str | None = None
    are_typed: bool = False

    def of_edges(self, graph: Graph, typed: bool) -> Columns:
        """Lengths and weights are as they counted, after any repeats were merged."""
        counted = {name: _whole(getattr(graph, kind)) for kind, name in self.numbers.items()}
        return {
            name: counted.get(name, self._typed(cells) if typed else cells)
            for name, cells in self.edges.items()
        }

    def of_nodes(self, typed: bool) -> Columns:
        return {name: self._typed(cells) if typed else cells for name, cells in self.nodes.items()}

    def after(self, change: Change) -> UserColumns:
        """New edges and nodes have blank cells."""
        edges = {
            name: change.carry(cells, np.full(len(change.added), None))
            for name, cells in self.edges.items()
        }
        nodes = {
            name: np.concatenate([cells, np.full(len(change.ids) - len(cells), None)])
            for name, cells in self.nodes.items()
        }
        return replace(self, edges=edges, nodes=nodes)

    def _typed(self, cells: Column) -> Column:
        """Text that is plainly numbers, as numbers. Codes stay text, and so do 1.1 and 1.10."""
        if self.are_typed or cells.dtype != object:
            return cells
        found = plain_numbers(Table("", [cells], separator=self.separator), 0)
        if found is None or (np.abs(found.values) >= 2**53).any():
            return cells
        texts = set(filter(None, cells.tolist()))
        if _LIKE_A_CODE.search(" ".join(texts)) or len(set(map(float, texts))) < len(texts):
            return cells
        return found.values if found.mark else _whole(found.values)


class Described(NamedTuple):
    graph: Graph
    columns: UserColumns


def read_described(
    source: Any, lengths: Lengths, options: ReadOptions, directed: bool = False
) -> Described:
    """Only files and data frames have columns to keep. Weights count only if they are named."""
    is_odd = (
        options.ends or options.bipartite or (directed and is_instance(source, "networkx", "Graph"))
    )
    if not is_table(source) and not is_odd:
        graph, columns = as_graph(source, lengths, options.weight_name, directed), UserColumns()
    else:
        listing = read_edges(source, (), options, lengths, directed)
        graph = simplified(listing, takes_lengths=True, takes_both=True)
        columns = ListedCells(listing).of(graph) if is_table(source) else UserColumns()
    is_unasked = graph.weights is not None and options.weight_name is None
    return Described(replace(graph, weights=None) if is_unasked else graph, columns)


class ListedCells:
    """The other cells of a listing's rows."""

    def __init__(self, listing: EdgeList) -> None:
        table, pairs = listing.cells() if listing.cells else (Table(listing.origin, []), None)
        self._listing, self._table = listing, table
        self._pairs = listing.pairs if pairs is None else pairs
        has_weights = pairs is None and listing.weights is not None
        self._is_edge = listing.weights != 0 if has_weights else np.ones(len(self._pairs), bool)
        if pairs is not None and table.has(name := listing.number_columns.get("weights", "")):
            self._is_edge = np.asarray(table.columns[table.find(name)] != 0)

    def of(self, graph: Graph, rows: Column | bool = True) -> UserColumns:
        """An edge gets the cells of the first of ``rows`` that lists it."""
        listing, edges = self._listing, _by_name(self._table)
        if edges:
            kept = np.flatnonzero(self._is_edge & rows)
            places, first = np.unique(graph.locate(self._pairs[kept]), return_index=True)
            edges = {name: cells[kept[first[places >= 0]]] for name, cells in edges.items()}
        nodes = _by_name(listing.attributes) if listing.attributes is not None else {}
        if listing.columns and nodes:  # The nodes of a table start with their ids.
            del nodes[next(iter(nodes))]
        numbers = {kind: name for kind, name in listing.number_columns.items() if name in edges}
        table = self._table
        return UserColumns(edges, nodes, numbers, table.separator, table.is_typed)


def beside(ours: Columns, theirs: Columns) -> Columns:
    """Our columns and then the user's, where a name that is taken gets ``input_`` in front."""
    joined = dict(ours)
    for name, cells in theirs.items():
        joined[unused_name(name, [*joined, *(other for other in theirs if other != name)])] = cells
    return joined


def unused_name(name: str, taken: list[str]) -> str:
    return unused_name(f"input_{name}", taken) if name in taken else name


def _by_name(table: Table) -> Columns:
    columns: Columns = {}
    for name, cells in zip(table.names or [], table.columns, strict=True):
        columns[unused_name(name, list(columns)) if name in columns else name] = cells
    return columns


def _whole(values: Column) -> Column:
    """As integers, if all are."""
    is_whole = not blank(values).any() and (np.abs(values) < 2**53).all() and not (values % 1).any()
    return values.astype(np.int64) if is_whole else values
