"""Curvature in each period of a graph whose edges have times."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import progress_bar, quietly
from geomoe._util.errors import InputError
from geomoe.curvature.base import Result
from geomoe.curvature.definition import AnyMethod, Definition, Idleness, check_optional_count
from geomoe.curvature.result import Curvature
from geomoe.curvature.updates import update_curvature
from geomoe.graph import Graph, Lengths
from geomoe.graph.editing import edit_between
from geomoe.io.edge_list import EdgeList
from geomoe.io.edges import read_edges, simplify_and_report
from geomoe.io.options import ReadOptions
from geomoe.io.periods import Periods, group_into_periods
from geomoe.io.reading import is_table
from geomoe.io.user_columns import Columns, ListedColumns, UserColumns, join_columns


@dataclass(frozen=True, eq=False, repr=False)
class Timeline(Result):
    """The curvature of a graph in each period, from `curvature_over_time`.

    Iterating yields each period's start and its `Curvature`, which has every node of the whole
    graph. A period is measured when it is reached, as an update of the one before, so only one
    needs to be in memory.

    The tables are those of `Curvature` for all the periods, after a first column `time`. A node
    has a row only in the periods in which it has an edge. A timeline cannot be written as a graph
    file, but one period's `Curvature` can.

    Example:
        >>> import pandas as pd
        >>> from geomoe.curvature import curvature_over_time
        >>> edges = pd.DataFrame({"from": [*"abc"], "to": [*"bca"], "year": [2020, 2020, 2021]})
        >>> curvature_over_time(edges, "year").to_frame("graph").iloc[:, :4]
           time  nodes  edges  mean_curvature
        0  2020      3      2            0.50
        1  2021      3      3            0.75
    """

    _edge_list: EdgeList
    _listed_columns: ListedColumns | None  # The other columns of the table, if there was one.
    _periods: Periods
    _window: int | None
    _definition: Definition
    _threads: int | None
    _progress: bool

    @property
    def times(self) -> list[Any]:
        """The start of each period: a number, or a date as text.

        Example:
            >>> import pandas as pd
            >>> from geomoe.curvature import curvature_over_time
            >>> days = ["2024-01-31", "2024-03-01"]
            >>> edges = pd.DataFrame({"from": ["a", "b"], "to": ["b", "c"], "day": days})
            >>> curvature_over_time(edges, "day", every="month").times
            ['2024-01', '2024-02', '2024-03']
        """
        return self._periods.starts

    def __iter__(self) -> Iterator[tuple[Any, Curvature]]:
        edge_list, listed, definition = self._edge_list, self._listed_columns, self._definition
        is_edge = np.not_equal(*edge_list.pairs.T)
        if edge_list.weights is not None:
            is_edge &= edge_list.weights != 0
        graph, values = _snapshot(edge_list, np.zeros_like(is_edge)), np.empty(0)
        with progress_bar("Periods", len(self.times), self._progress) as show_progress:
            for period, start in enumerate(self.times):
                age = period - self._periods.period_of_row
                row_mask = is_edge & (age >= 0) & (age < (self._window or len(self.times)))
                edit = edit_between(graph, _snapshot(edge_list, row_mask))
                graph, values = update_curvature(graph, values, definition, edit, self._threads)
                columns = listed.align_to(graph, row_mask) if listed else UserColumns()
                show_progress(period + 1, "")
                yield start, Curvature(graph, graph.edges, values, definition, columns)

    def __repr__(self) -> str:
        return f"Timeline(periods={len(self.times)})"

    def _table(self, level: str, parse_numbers: bool) -> Columns:
        tables = []
        for start, result in self:
            columns = result._table(level, parse_numbers)
            if level == "node":
                nodes_with_edges = np.unique(result.edge_positions)
                columns = {name: cells[nodes_with_edges] for name, cells in columns.items()}
            num_rows = len(next(iter(columns.values())))
            tables.append(join_columns({"time": np.full(num_rows, start)}, columns))
        # An empty period's columns may have other types, which would spoil the concatenation.
        tables = [table for table in tables if len(table["time"])] or tables
        return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}

    def _attributed_graph(self) -> tuple[Graph, Columns, Columns]:
        raise InputError("A graph file holds one period. Write a table, or one period's result.")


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
    """Measure, for each period, the curvature of the edges that had appeared by its end.

    Args:
        graph: An edge file, a data frame of edges, a networkx graph or a PyG `Data`.
        time: The column or edge attribute that says when each edge appeared.
        every: The length of a period: `"hour"`, `"day"`, `"week"`, `"month"`, `"year"`, or a number
            in the unit of the times. By default it is chosen to make at most about 50 periods.
        window: The number of periods for which an edge lasts after each row that lists it. By
            default an edge never expires.
        method: A method of `ollivier_ricci`, or `"forman"`, `"augmented-forman"` or
            `"balanced-forman"`.
        idleness: The share of a node's mass that stays on it, from 0 to 1, or `"lin-lu-yau"`.
        lengths: The column or attribute that holds each edge's length, or a number for each row.
        weight: The column or attribute that holds each edge's strength. In each period, an edge
            weighs the sum of its rows that have appeared and not expired.
        base: With `lengths`, a neighbour's mass is proportional to `base ** -(length ** power)`.
        power: The exponent in the formula for `base`.
        directed: Whether mass moves only along the edges' directions, as in `ollivier_ricci`.
        threads: The number of threads, by default one per core.
        progress: Whether a long run shows a progress bar on a terminal.
        source: In a table, the column of each edge's first end, by name or by number from 1.
        target: In a table, the column of each edge's second end.
        encoding: The encoding of a text file, if it is not UTF-8.
        bipartite: Whether a source and a target with the same id are different nodes.

    Returns:
        A timeline, which measures the periods when it is iterated over or exported.

    Raises:
        InputError: If the graph or its times cannot be read, or an argument is invalid.

    Example:
        >>> import pandas as pd
        >>> from geomoe.curvature import curvature_over_time
        >>> edges = pd.DataFrame({"from": [*"abc"], "to": [*"bca"], "year": [2020, 2020, 2021]})
        >>> for year, result in curvature_over_time(edges, "year"):
        ...     print(year, result.edge_values.tolist())
        2020 [0.5, 0.5]
        2021 [0.75, 0.75, 0.75]
    """
    check_optional_count("threads", threads)
    check_optional_count("window", window)
    options = ReadOptions(source, target, encoding, bipartite, weight, str(time))
    definition = Definition(method, idleness, options.weight_name is not None, base, power)
    edge_list = read_edges(graph, (), options, lengths, directed)
    definition.check(simplify_and_report(edge_list, takes_lengths=True, takes_both=True))
    assert edge_list.metadata is not None
    assert edge_list.metadata.times is not None
    periods = group_into_periods(edge_list.metadata.times, edge_list.metadata.are_dates, every)
    listed_columns = ListedColumns(edge_list) if is_table(graph) else None
    return Timeline(edge_list, listed_columns, periods, window, definition, threads, progress)


def _snapshot(edge_list: EdgeList, row_mask: NDArray[np.bool_]) -> Graph:
    """Return the simple graph of all the nodes and the rows in `row_mask`."""
    with quietly():  # Reading the whole graph has already warned of loops and repeats.
        return edge_list.select_rows(row_mask).to_graph()
