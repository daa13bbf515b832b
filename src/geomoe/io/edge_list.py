"""Edges as a source lists them, before they are made a simple graph."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from geomoe._util.chunks import concatenate_chunks
from geomoe._util.console import log
from geomoe._util.errors import counted
from geomoe.graph import Graph, Sides, used_ends
from geomoe.io.cells import Column, as_text
from geomoe.io.edge_metadata import Marks, summary
from geomoe.io.table import Table

_LIKE_TIME = re.compile(r"(?<![a-z])(time(stamp)?|date(time)?|year|ts)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class EdgeList:
    """Each edge as two positions in ``ids``, and what else its source holds.

    Attributes:
        attributes: A row for each of ``ids``, if the source describes its nodes.
        columns: The names or numbers of the ends' columns, if the source is a table.
        unused: The edges' other columns or attributes.
        zero_in: One of those that is 0 for many edges, which may mean that they are not edges.
        marks: Each row's time, part and label, if any were asked for.
        directed: Whether each edge keeps its way.
        number_columns: The names in ``cells`` of the ``lengths`` and the ``weights``.
        cells: Gives all else that the source says of its edges, by column, and the pair of each
            row if those are not ``pairs``.
    """

    origin: str
    ids: Column
    pairs: Column
    lengths: Any = None
    mirrored: bool = False
    sides: Sides | None = None
    attributes: Table | None = None
    columns: tuple[str, str] | None = None
    unused: tuple[str, ...] = ()
    zero_in: str | None = None
    weights: Column | None = None
    marks: Marks | None = None
    directed: bool = False
    number_columns: Mapping[str, str] = field(default_factory=dict)
    cells: Callable[[], tuple[Table, Column | None]] | None = None

    def graph(self) -> Graph:
        links = self.links()
        simple = Graph.from_positions(
            links.pairs, self.ids, links.lengths, self.mirrored, links.weights, self.directed
        )
        rows = self.marks.rows(self.pairs, self.weights) if self.marks else None
        return replace(simple, sides=self.sides, rows=rows)

    def links(self) -> EdgeList:
        """Without the pairs that are known not to be links."""
        if not self.marks or (kept := self.marks.is_link).all():
            return self
        lengths = None if self.lengths is None else list(compress(self.lengths, kept))
        weights = None if self.weights is None else self.weights[kept]
        return replace(self, pairs=self.pairs[kept], lengths=lengths, weights=weights, marks=None)

    def apart(self, names: tuple[str, str]) -> EdgeList:
        """Makes sources and targets different nodes. If any id is both, all get a prefix."""
        is_used = used_ends(self.pairs, len(self.ids))
        used = list(map(np.flatnonzero, is_used))
        if not is_used.all(axis=0).any():
            of_nodes = np.full(len(self.ids), -1, np.int8)
            of_nodes[used[0]], of_nodes[used[1]] = 0, 1
            return replace(self, sides=Sides(of_nodes, names))
        sides = Sides(np.repeat(np.arange(2, dtype=np.int8), list(map(len, used))), names, True)
        ids = [sides.id(side, text) for side in (0, 1) for text in as_text(self.ids[used[side]])]
        renamed = is_used.cumsum().reshape(2, -1) - 1
        pairs = concatenate_chunks(lambda some: renamed[[0, 1], some], self.pairs)
        return replace(self, ids=np.array(ids, object), pairs=pairs, sides=sides, attributes=None)

    def report(self, graph: Graph, takes_lengths: bool, takes_both: bool = False) -> None:
        """Says what was read, and what was not. Only curvature takes both lengths and weights."""
        nodes = counted(graph.num_nodes, "node")
        if graph.sides:
            sizes = (np.count_nonzero(graph.sides.of_nodes == side) for side in (0, 1))
            nodes += " (two sides of {:,} and {:,})".format(*sizes)
        said = f"{self.origin}: {nodes} and {counted(graph.num_edges, 'edge')}"
        if self.columns:
            said += ", from columns {} and {}".format(*map(_shown, self.columns))
        if len((links := self.links()).pairs):
            first = links.pairs[0 if links.weights is None else np.argmax(links.weights != 0)]
            said += "; the first is {!r} to {!r}".format(*as_text(self.ids[first]))
        if self.weights is not None and graph.weights is not None and graph.num_edges:
            said += f"; weights run from {graph.weights.min():g} to {graph.weights.max():g}"
        log.info("%s.", "; ".join([said, *(summary(graph.rows) if graph.rows else [])]))
        if not self.unused:
            return
        shown = ", ".join([*map(_shown, self.unused[:8]), *["..."] * (len(self.unused) > 8)])
        uses = ["`source=` and `target=` choose the ends"] * bool(self.columns)
        if takes_lengths and self.lengths is None:
            uses.append("`lengths=` takes one as the edges' lengths")
        if (takes_both or not takes_lengths) and self.weights is None:
            uses.append("`weight=` takes one as the edges' weights")
        has_times = self.marks is not None and self.marks.times is not None
        if (time := next(filter(_LIKE_TIME.search, self.unused), None)) and not (
            takes_lengths or has_times
        ):
            uses.append(f"for link prediction `time=` takes {_shown(time)}")
        remedy = (
            "remove any that should not"
            if takes_lengths > takes_both
            else "as a weight, 0 is no edge"
        )
        log.warning(
            "%s: not used: the edges' %s %s.%s%s",
            self.origin,
            ("column" if self.columns else "attribute") + "s" * (len(self.unused) > 1),
            shown,
            f" {', '.join([*uses[:-1], 'and ' * (len(uses) > 1) + uses[-1]])}." if uses else "",
            f" A row counts as an edge even where {_shown(self.zero_in)} is 0; {remedy}."
            if self.zero_in and self.weights is None
            else "",
        )


def _shown(name: str) -> str:
    return name if name.isdecimal() else repr(name[:60])
