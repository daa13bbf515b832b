"""Curvature at each period of a graph whose edges have times."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from geomoe._util.console import progress_bar, quietly
from geomoe._util.errors import InputError
from geomoe.curvature.definition import AnyMethod, Definition, Idleness, check_count, check_threads
from geomoe.curvature.result import Curvature
from geomoe.curvature.saving import Result
from geomoe.curvature.updates import updated
from geomoe.graph import Graph, Lengths
from geomoe.graph.editing import change_between
from geomoe.io.described import Columns, ListedCells, UserColumns, beside
from geomoe.io.edge_list import EdgeList
from geomoe.io.edges import read_edges, simplified
from geomoe.io.options import ReadOptions
from geomoe.io.periods import Periods, periods_of
from geomoe.io.reading import is_table


@dataclass(frozen=True, eq=False, repr=False)
class Timeline(Result):
    """The result of :func:`curvature_over_time`. Its tables start with the column ``time``.

    Iterating gives when each period starts, and its :class:`Curvature`, which has every node of the
    graph. Each is made then, as an update of the one before, so only one need be in memory.

    Example:
        >>> import pandas as pd
        >>> from geomoe.curvature import curvature_over_time
        >>> edges = pd.DataFrame({"from": [*"abc"], "to": [*"bca"], "year": [2020, 2020, 2021]})
        >>> curvature_over_time(edges, "year").to_frame("graph").iloc[:, :4]
           time  nodes  edges  mean_curvature
        0  2020      3      2            0.50
        1  2021      3      3            0.75
    """

    _listing: EdgeList
    _cells: ListedCells | None
    _periods: Periods
    _window: int | None
    _definition: Definition
    _threads: int | None
    _progress: bool

    @property
    def times(self) -> list[Any]:
        """When each period starts: a number, or a date as text."""
        return self._periods.starts

    def __iter__(self) -> Iterator[tuple[Any, Curvature]]:
        listing, definition = self._listing, self._definition
        is_edge = np.not_equal(*listing.pairs.T) & (listing.weights is None or listing.weights != 0)
        graph, values = _graph_of(listing, np.zeros_like(is_edge)), np.empty(0)
        with progress_bar("Periods", len(self.times), self._progress) as update:
            for period, start in enumerate(self.times):
                age = period - self._periods.of_rows
                rows = is_edge & (age >= 0) & (age < (self._window or len(self.times)))
                change = change_between(graph, _graph_of(listing, rows))
                graph, values = updated(graph, values, definition, change, self._threads)
                columns = self._cells.of(graph, rows) if self._cells else UserColumns()
                update(period + 1, "")
                yield start, Curvature(graph, graph.edges, values, definition, columns)

    def _columns(self, level: str, typed: bool) -> Columns:
        """A node has a row only while it has an edge."""
        parts = []
        for start, result in self:
            columns = result._columns(level, typed)
            if level == "node":
                present = np.unique(result.edge_positions)
                columns = {name: cells[present] for name, cells in columns.items()}
            parts.append(
                beside({"time": np.full(len(next(iter(columns.values()))), start)}, columns)
            )
        parts = [part for part in parts if len(part["time"])] or parts
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _attributes(self) -> tuple[Graph, Columns, Columns]:
        raise InputError("A graph file holds one period. Write a table, or one period's result.")

    def __repr__(self) -> str:
        return f"Timeline(periods={len(self.times)})"


def curvature_over_time(
    graph: Any,
    time: str | int,
    *,
    every: str | float | None = None,
    window: int | None = None,
    method: AnyMethod = "exact",
    idleness: Idleness = 0.5,
    lengths: Lengths = None,
    weight: str | int | None = None,
    base: float = 1,
    power: float = 2,
    directed: bool = False,
    threads: int | None = None,
    progress: bool = True,
    source: str | int | None = None,
    target: str | int | None = None,
    encoding: str | None = None,
    bipartite: bool = False,
) -> Timeline:
    """For each period, the curvature of the edges that had appeared by its end.

    Args:
        graph: An edge file, a data frame, a networkx graph or a PyG ``Data``.
        time: The column or attribute that says when each edge appeared.
        every: A period: ``"hour"``, ``"day"``, ``"week"``, ``"month"``, ``"year"``, or a number in
            the unit of the times. By default, one that makes at most 50 periods.
        window: An edge lasts for so many periods, unless it is listed again. By default it stays.
        method: One of :func:`ollivier_ricci`'s, whose other arguments follow; or ``"forman"``,
            ``"augmented-forman"`` or ``"balanced-forman"``.

    Example:
        >>> import pandas as pd
        >>> from geomoe.curvature import curvature_over_time
        >>> edges = pd.DataFrame({"from": [*"abc"], "to": [*"bca"], "year": [2020, 2020, 2021]})
        >>> {year: now.edge_values.tolist() for year, now in curvature_over_time(edges, "year")}
        {2020: [0.5, 0.5], 2021: [0.75, 0.75, 0.75]}
    """
    check_threads(threads)
    if window is not None:
        check_count("window", window, 1)
    options = ReadOptions(source, target, encoding, bipartite, weight, str(time))
    definition = Definition(method, idleness, options.weight_name is not None, base, power)
    listing = read_edges(graph, (), options, lengths, directed)
    definition.check(simplified(listing, takes_lengths=True, takes_both=True))
    assert listing.marks is not None
    assert listing.marks.times is not None
    periods = periods_of(listing.marks.times, listing.marks.are_dates, every)
    cells = ListedCells(listing) if is_table(graph) else None
    return Timeline(listing, cells, periods, window, definition, threads, progress)


def _graph_of(listing: EdgeList, rows: Any) -> Graph:
    lengths, weights = (
        None if own is None else np.asarray(own, object)[rows].astype(float)
        for own in (listing.lengths, listing.weights)
    )
    some = replace(listing, pairs=listing.pairs[rows], lengths=lengths, weights=weights, marks=None)
    with quietly():
        return some.graph()
