"""Labels that come apart from the data, as a Series or an array, made a column of its table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.data.graph_data import GraphData
from geomoe.data.labels import Targets
from geomoe.graph import is_instance
from geomoe.io.cells import Column, as_column, as_text, blank
from geomoe.io.nodes import NodeTable
from geomoe.io.pairs import find_nodes, known_positions
from geomoe.io.table import Table

_FEWEST_ROWS, _MOST_ROWS = 10, 2000
_ERRORS_LEFT = 0.05  # Of a copy, as a share of those of guessing the commonest value.
_MOST_CELLS_COMPARED = 20_000_000


def are_labels(given: Any) -> bool:
    """Rather than a column's name, or a table."""
    return isinstance(given, pd.Series | list) or getattr(given, "ndim", 0) > 0


def as_pandas(labels: Any) -> pd.Series | pd.DataFrame:
    """A frame has a column of 0 and 1 for each of several labels."""
    if isinstance(labels, list) and not _is_matrix(labels):
        return pd.Series(labels, dtype=None if labels else object)
    if isinstance(labels, pd.Series):
        return labels
    labels = labels.cpu() if is_instance(labels, "torch", "Tensor") else labels
    frame = labels if isinstance(labels, pd.DataFrame) else pd.DataFrame(np.asarray(labels))
    if frame.shape[1] == 1:
        return frame.iloc[:, 0].rename(frame.columns[0] if frame is labels else None)
    if not (frame.isna() | frame.isin([0, 1])).all(axis=None) or not frame.columns.is_unique:
        raise InputError(
            "With a column for each label, `label=` must name each once and hold only 0 and 1."
        )
    return frame


def as_cells(labels: pd.Series | pd.DataFrame) -> Column:
    """A frame's rows become lists of their columns' names."""
    if isinstance(labels, pd.Series):
        return as_column(labels.astype(object).to_numpy(object, na_value=None))
    names, rows = np.array([*map(str, labels)]), labels.to_numpy(float, na_value=np.nan)
    return as_column(None if np.isnan(row).any() else names[row > 0].tolist() for row in rows)


def with_labels(data: GraphData, targets: Targets, nodes: Any) -> tuple[GraphData, Targets]:
    """The data with ``targets.values`` as its last column, and targets that name that.

    They take the place of any column that has their name or repeats them. ``nodes`` is the table
    as the user gave it.
    """
    labels, cells = as_pandas(targets.values), np.full(data.graph.num_nodes, None)
    positions = _positions(labels, targets.values, data, nodes)
    cells[positions] = as_cells(labels)
    held = data.nodes or NodeTable(Table(data.title, [], []), None)
    table, names = held.table, list(held.table.names or [])
    is_frame = isinstance(labels, pd.DataFrame)
    parts = [own for _, own in labels.items()] if is_frame else [labels]
    others = [index for index in range(len(names)) if index != held.id_index]
    own_names = {part.name for part in parts if isinstance(part.name, str)}
    named = {index for index in others if names[index] in own_names}
    copies = _copies(table, [i for i in others if i not in named], parts, positions)
    if copies:
        log.warning("Left out, as the label itself: %s.", examples(names[i] for i in copies))
    kept = [index for index in range(len(names)) if index not in {*named, *copies}]
    name = "label" if is_frame or labels.name is None else str(labels.name)
    is_column = not is_frame and any(
        _agree(table.columns[i][positions], cells[positions]) for i in named
    )
    while name in (names[index] for index in kept):
        name += "_"
    columns, names = [*(table.columns[i] for i in kept), cells], [*(names[i] for i in kept), name]
    table = Table(table.origin, columns, names, table.separator, categorical=table.categorical)

    def remaining(chosen: Sequence[str]) -> list[str]:
        """Filter out the names of the columns that were just dropped from the table.

        A name that the table never had stays, so that it is reported as a mistake.
        """
        return [name for name in chosen if table.has(name) or not held.table.has(name)]

    choices = replace(
        data.choices,
        ignore=remaining(data.choices.ignore),
        text=remaining(data.choices.text),
        category=remaining(data.choices.category),
    )
    id_index = None if held.id_index is None else kept.index(held.id_index)
    return (
        replace(data, nodes=NodeTable(table, id_index), choices=choices),
        replace(
            targets,
            label=name,
            values=None,
            came_apart=not is_column,
            classes=tuple(map(str, labels)) if is_frame else (),
        ),
    )


def _is_matrix(rows: list[Any]) -> bool:
    are_lists = all(isinstance(row, list | tuple | np.ndarray) for row in rows)
    is_even = are_lists and len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
    return is_even and all(value in (0, 1) for row in rows for value in row)


def _positions(labels: Any, given: Any, data: GraphData, nodes: Any) -> NDArray[np.int64]:
    """An index holds the rows of the node table, as pandas aligns them, or else ids."""
    index, is_frame = labels.index, isinstance(nodes, pd.DataFrame)
    rows = nodes.index if is_frame else pd.RangeIndex(data.graph.num_nodes)
    if not isinstance(given, pd.Series | pd.DataFrame) or index.is_(rows):
        if len(index) != len(rows):
            raise InputError(
                f"`label=` has {len(index):,} values for {len(rows):,} nodes. Give one for each, "
                "or a Series whose index holds their ids."
            )
        return np.arange(len(index))
    if not index.is_unique:
        raise InputError(f"The labels' index repeats {examples(index[index.duplicated()])}.")
    if nodes is None or not (rows.is_unique and index.name == rows.name and index.isin(rows).all()):
        return find_nodes(data.graph, index.to_numpy(object), "The labels' index")
    by_row: NDArray[np.int64] = rows.get_indexer(index)
    by_id = known_positions(data.graph, index.to_numpy(object))
    if ((by_id >= 0) & (by_id != by_row)).any() and not _is_in_rows(labels, data, by_row):
        raise InputError(
            "The labels' index could hold ids or rows of the node table, and they differ. If ids, "
            'name it: labels.rename_axis("id"). If rows, pass an array with a value for each.'
        )
    return by_row


def _is_in_rows(labels: Any, data: GraphData, rows: NDArray[np.int64]) -> bool:
    """Whether the table has these very labels there, under their name."""
    first = labels.iloc[:, 0] if isinstance(labels, pd.DataFrame) else labels
    if data.nodes is None or not data.nodes.table.has(name := str(first.name)):
        return False
    return _agree(data.nodes.table.columns[data.nodes.table.find(name)][rows], as_cells(first))


def _agree(column: Column, labels: Column) -> bool:
    return bool(_are_equal(column[~blank(labels)], labels[~blank(labels)]).all())


def _are_equal(first: Column, second: Column) -> NDArray[np.bool_]:
    texts = [np.array(as_text(own), object) for own in (first, second)]
    numbers = [pd.to_numeric(own, errors="coerce") for own in texts]
    return np.asarray((texts[0] == texts[1]) | np.isclose(numbers[0], numbers[1], atol=0))


def _copies(
    table: Table, columns: list[int], parts: list[Any], positions: NDArray[np.int64]
) -> list[int]:
    most = min(_MOST_ROWS, _MOST_CELLS_COMPARED // max(len(columns) * len(parts), 1))
    labelled = np.flatnonzero(parts[0].notna())
    some = np.random.default_rng(0).permutation(labelled)[:most]
    labels = [as_cells(part.iloc[some]) for part in parts]
    return [
        i
        for i in columns
        if any(_repeats(table.columns[i][positions[some]], own) for own in labels)
    ]


def _repeats(column: Column, labels: Column) -> bool:
    """Whether it holds the labels, under any names, but for a few that have been corrected."""
    is_filled = ~blank(column)
    if is_filled.sum() < max(_FEWEST_ROWS, len(column) / 2):
        return False
    column, labels = column[is_filled], labels[is_filled]
    ours, theirs = as_text(labels), as_text(column)
    counts = Counter(ours)
    allowed = _ERRORS_LEFT * (len(ours) - max(counts.values()))
    if 2 * len(counts) >= len(ours):  # Any column of distinct values would pair off with these.
        return bool((~_are_equal(column, labels)).sum() < allowed)
    pairs = sorted(Counter(zip(ours, theirs, strict=True)).items(), key=lambda pair: pair[1])
    matched = (sum({pair[side]: count for pair, count in pairs}.values()) for side in (0, 1))
    return len(ours) - min(matched) < allowed
