"""Edges as their source lists them, before they are made a simple graph."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from geomoe._util.chunks import concatenate_chunks
from geomoe._util.console import log
from geomoe._util.errors import counted
from geomoe.graph import Graph, Sides, endpoint_masks
from geomoe.io.cells import Column, as_text
from geomoe.io.edge_metadata import EdgeMetadata, describe_edge_rows
from geomoe.io.table import Table

_TIME_NAME = re.compile(r"(?<![a-z])(time(stamp)?|date(time)?|year|ts)(?![a-z])", re.IGNORECASE)
_MAX_NAMES_SHOWN = 8


@dataclass(frozen=True)
class EdgeList:
    """A row for each listed edge, with repeats and self-loops, and what else the source holds.

    Attributes:
        origin: The file's path, or what to call the source in a message.
        ids: The nodes' ids.
        pairs: Each row's source and target, as positions in `ids`.
        lengths: Each row's length, unchecked, if lengths were asked for.
        mirrored: Whether the source lists each edge both ways by design, as a matrix does.
        sides: Each node's side, if the graph is bipartite.
        node_attributes: A row for each of `ids`, if the source describes its nodes.
        endpoint_names: The names or numbers of the source and target columns of a table.
        unused_names: The edges' other columns or attributes, which were not asked for.
        often_zero_name: An unused column that is 0 in many rows, which may then not be edges.
        weights: Each row's weight, if there are weights.
        metadata: Each row's time, part of the split and label, if any was asked for.
        directed: Whether the graph keeps each edge's direction.
        declares_direction: Whether the source says that it is directed.
        node_rows: If the nodes have been renumbered, the new position of each of the source's.
        column_of: The names of the edge columns that gave the `"lengths"` and the `"weights"`.
        load_edge_columns: Returns the edges' other columns. If their rows are not those of
            `pairs`, it returns each row's pair too, and otherwise `None`.
    """

    origin: str
    ids: Column
    pairs: Column
    lengths: Any = None
    mirrored: bool = False
    sides: Sides | None = None
    node_attributes: Table | None = None
    endpoint_names: tuple[str, str] | None = None
    unused_names: tuple[str, ...] = ()
    often_zero_name: str | None = None
    weights: Column | None = None
    metadata: EdgeMetadata | None = None
    directed: bool = False
    declares_direction: bool = False
    node_rows: Column | None = None
    column_of: Mapping[str, str] = field(default_factory=dict)
    load_edge_columns: Callable[[], tuple[Table, Column | None]] | None = None

    def to_graph(self) -> Graph:
        """Return the simple graph of the rows that are links."""
        links = self.links()
        graph = Graph.from_positions(
            links.pairs, self.ids, links.lengths, self.mirrored, links.weights, self.directed
        )
        rows = self.metadata.to_edge_rows(self.pairs, self.weights) if self.metadata else None
        return replace(graph, sides=self.sides, rows=rows)

    def links(self) -> EdgeList:
        """Return the list without the pairs that are known not to be links."""
        if self.metadata is None or self.metadata.is_link.all():
            return self
        return self.select_rows(self.metadata.is_link)

    def select_rows(self, mask: Column) -> EdgeList:
        """Return the pairs, lengths and weights of some rows, without their metadata."""
        lengths = self.lengths
        if lengths is not None and not isinstance(lengths, np.ndarray):
            lengths = np.fromiter(lengths, object)
        return replace(
            self,
            pairs=self.pairs[mask],
            lengths=None if lengths is None else lengths[mask],
            weights=None if self.weights is None else self.weights[mask],
            metadata=None,
        )

    def to_bipartite(self, side_names: tuple[str, str]) -> EdgeList:
        """Make sources and targets different nodes. If any id is both, all ids get a prefix."""
        is_on_side = endpoint_masks(self.pairs, len(self.ids))
        members = list(map(np.flatnonzero, is_on_side))
        if not is_on_side.all(axis=0).any():
            side_of_node = np.full(len(self.ids), -1, np.int8)
            side_of_node[members[0]], side_of_node[members[1]] = 0, 1
            return replace(self, sides=Sides(side_of_node, side_names))
        side_of_node = np.repeat(np.arange(2, dtype=np.int8), list(map(len, members)))
        sides = Sides(side_of_node, side_names, True)
        ids = [
            sides.node_id(side, id) for side in (0, 1) for id in as_text(self.ids[members[side]])
        ]
        new_position = is_on_side.cumsum().reshape(2, -1) - 1
        pairs = concatenate_chunks(lambda chunk: new_position[[0, 1], chunk], self.pairs)
        return replace(
            self, ids=np.array(ids, object), pairs=pairs, sides=sides, node_attributes=None
        )

    def report(self, graph: Graph, takes_lengths: bool, takes_both: bool = False) -> None:
        """Log what was read, and warn of the columns that were not.

        Args:
            graph: The result of `to_graph`.
            takes_lengths: Whether the warning suggests `lengths=` in place of `weight=`.
            takes_both: Whether it also suggests `weight=`. Only curvature can use both at once.
        """
        nodes = counted(graph.num_nodes, "node")
        if graph.sides:
            sizes = (np.count_nonzero(graph.sides.node_sides == side) for side in (0, 1))
            nodes += " (two sides of {:,} and {:,})".format(*sizes)
        clauses = [f"{self.origin}: {nodes} and {counted(graph.num_edges, 'edge')}"]
        if self.endpoint_names:
            clauses[0] += ", from columns {} and {}".format(*map(_quote, self.endpoint_names))
        if len((links := self.links()).pairs):
            first = links.pairs[0 if links.weights is None else np.argmax(links.weights != 0)]
            clauses.append("the first is {!r} to {!r}".format(*as_text(self.ids[first])))
        if self.weights is not None and graph.weights is not None and graph.num_edges:
            clauses.append(f"weights run from {graph.weights.min():g} to {graph.weights.max():g}")
        clauses += describe_edge_rows(graph.rows) if graph.rows else []
        log.info("%s.", "; ".join(clauses))
        takes_weights = takes_both or not takes_lengths
        warnings = (
            [self._describe_unused(takes_lengths, takes_weights)] if self.unused_names else []
        )
        if self.often_zero_name and self.weights is None:
            remedy = (
                "With `weight=`, 0 is no edge" if takes_weights else "Remove any that should not"
            )
            name = _quote(self.often_zero_name)
            warnings.append(f"A row counts as an edge even where {name} is 0. {remedy}.")
        if warnings:
            log.warning("%s", " ".join(warnings))

    def _describe_unused(self, takes_lengths: bool, takes_weights: bool) -> str:
        names = list(map(_quote, self.unused_names[:_MAX_NAMES_SHOWN]))
        noun = ("column" if self.endpoint_names else "attribute") + "s" * (len(names) > 1)
        if len(self.unused_names) > _MAX_NAMES_SHOWN:
            names.append("...")
        message = f"{self.origin}: not used: the edges' {noun} {', '.join(names)}."

        hints = ["`source=` and `target=` choose the ends"] if self.endpoint_names else []
        if takes_lengths and self.lengths is None:
            hints.append("`lengths=` takes one as the edges' lengths")
        if takes_weights and self.weights is None:
            hints.append("`weight=` takes one as the edges' weights")
        time_name = next(filter(_TIME_NAME.search, self.unused_names), None)
        has_times = self.metadata is not None and self.metadata.times is not None
        if time_name and not takes_lengths and not has_times:
            hints.append(f"for link prediction `time=` takes {_quote(time_name)}")
        if len(hints) > 1:
            hints[-1] = f"and {hints[-1]}"
        if hints:
            message += f" {', '.join(hints)}."
        return message


def _quote(name: str) -> str:
    """Return a column's name in quotes, or its number as it is."""
    return name if name.isdecimal() else repr(name[:60])
