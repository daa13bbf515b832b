"""Labels that come apart from the data, as a Series or an array, made a column of its table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.data.graph_data import GraphData
from geomoe.graph import is_instance
from geomoe.tables.cells import Column, as_column, as_text, blank
from geomoe.tables.nodes import NodeTable
from geomoe.tables.pairs import find_nodes, known_positions
from geomoe.tables.table import Table

_ROWS_TRIED_FIRST, _FEWEST_ROWS = 20, 10


def are_labels(given: Any) -> bool:
    """Rather than a column's name, or a table."""
    return isinstance(given, pd.Series | list) or getattr(given, "ndim", 0) > 0


def as_series(labels: Any) -> pd.Series:
    """Rows of 0 and 1 become lists of their columns' names. An array's index is meaningless."""
    if isinstance(labels, pd.Series):
        return labels
    if isinstance(labels, list):
        return pd.Series(labels, dtype=None if labels else object)
    labels = labels.cpu() if is_instance(labels, "torch", "Tensor") else labels
    frame = labels if isinstance(labels, pd.DataFrame) else pd.DataFrame(np.asarray(labels))
    if frame.shape[1] == 1:
        return frame.iloc[:, 0].rename(frame.columns[0] if frame is labels else None)
    if not (frame.isna() | frame.isin([0, 1])).all(axis=None):
        raise InputError("With a column for each label, `label=` must hold only 0 and 1.")
    names, rows = np.array(list(map(str, frame.columns))), frame.to_numpy(float, na_value=np.nan)
    lists = [None if np.isnan(row).any() else names[row > 0].tolist() for row in rows]
    return pd.Series(lists, frame.index, object)


def with_labels(data: GraphData, labels: Any, nodes: Any) -> tuple[GraphData, str]:
    """The data with the labels as its last column, and that column's name.

    They take the place of any column that has their name or repeats them. ``nodes`` is the table
    as the user gave it.
    """
    series, count = as_series(labels), data.graph.num_nodes
    cells = np.full(count, None)
    has_index = isinstance(labels, pd.Series | pd.DataFrame)
    positions = _by_index(series.index, data, nodes) if has_index else np.arange(len(series))
    if not has_index and len(series) != (rows := len(nodes) if _is_frame(nodes) else count):
        raise InputError(
            f"`label=` has {len(series):,} values for {rows:,} nodes. Give one for each, or a "
            "Series whose index holds their ids."
        )
    cells[positions] = as_column(series.astype(object).to_numpy(object, na_value=None))
    held = data.nodes or NodeTable(Table(data.title, [], []), None)
    table, names = held.table, list(held.table.names or [])
    name = "label" if series.name is None else str(series.name)
    while name in names and (series.name is None or names.index(name) == held.id_index):
        name += "_"
    others = [index for index in range(len(names)) if index != held.id_index]
    copies = [i for i in others if names[i] != name and _repeats(table.columns[i], cells)]
    if copies:
        log.warning("Left out, as the label itself: %s.", examples(names[i] for i in copies))
    kept = [i for i in range(len(names)) if i not in copies and names[i] != name]
    table = Table(
        table.origin,
        [*(table.columns[i] for i in kept), cells],
        [*(names[i] for i in kept), name],
        table.separator,
    )
    ignore = [own for own in data.choices.ignore if table.has(own) or not held.table.has(own)]
    id_index = None if held.id_index is None else kept.index(held.id_index)
    choices = replace(data.choices, ignore=ignore)
    return replace(data, nodes=NodeTable(table, id_index), choices=choices), name


def _is_frame(nodes: Any) -> bool:
    return isinstance(nodes, pd.DataFrame)


def _by_index(index: pd.Index, data: GraphData, nodes: Any) -> NDArray[np.int64]:
    """An index holds the rows of the node table, as pandas aligns them, or else ids."""
    rows = nodes.index if _is_frame(nodes) else pd.RangeIndex(data.graph.num_nodes)
    if index.is_(rows):
        return np.arange(len(index))
    if not index.is_unique:
        raise InputError(f"The labels' index repeats {examples(index[index.duplicated()])}.")
    by_id = known_positions(data.graph, index.to_numpy(object))
    could_be_rows = rows.is_unique and index.name == rows.name and index.isin(rows).all()
    if not could_be_rows:
        return find_nodes(data.graph, index.to_numpy(object), "The labels' index")
    by_row: NDArray[np.int64] = rows.get_indexer(index)
    if (by_id >= 0).all() and (by_id != by_row).any():
        raise InputError(
            "The labels' index could hold ids or rows of the node table, and they differ. If ids, "
            'name it: labels.rename_axis("id"). If rows, make the labels a column of the table.'
        )
    return by_row


def _repeats(column: Column, labels: Column) -> bool:
    """Whether it holds the labels, under their own names or others."""
    rows = np.flatnonzero(~blank(labels))

    def pairs_off(some: NDArray[np.int64]) -> tuple[bool, bool]:
        ours, theirs = as_text(labels[some]), as_text(column[some])
        distinct = len(set(ours))
        is_one_to_one = distinct == len(set(theirs)) == len(set(zip(ours, theirs, strict=True)))
        return is_one_to_one, 2 * distinct < len(some) or _are_equal(ours, theirs)

    # A few rows rule out nearly every column of a wide table.
    return (
        len(rows) >= _FEWEST_ROWS
        and pairs_off(rows[:_ROWS_TRIED_FIRST])[0]
        and all(pairs_off(rows))
    )


def _are_equal(ours: list[str], theirs: list[str]) -> bool:
    numbers = [pd.to_numeric(np.array(own, object), errors="coerce") for own in (ours, theirs)]
    return ours == theirs or bool(np.allclose(numbers[0], numbers[1], atol=0))
