"""Adds labels that were passed separately, as a Series or an array, to the node table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.data.dataset import Dataset
from geomoe.data.labels import TaskOptions
from geomoe.graph import is_instance
from geomoe.io.cells import Column, as_column, as_text, blank
from geomoe.io.pairs import find_nodes, known_positions
from geomoe.io.table import Table

_MIN_ROWS_COMPARED, _MAX_ROWS_COMPARED, _MAX_CELLS_COMPARED = 10, 2000, 20_000_000
# A column is a copy of the label if it errs less than this share as often as the commonest value.
_COPY_ERROR_SHARE = 0.05


def are_label_values(argument: Any) -> bool:
    """Return whether an argument holds the labels themselves, and not a column's name."""
    return isinstance(argument, pd.Series | list) or getattr(argument, "ndim", 0) > 0


def as_pandas(labels: Any) -> pd.Series | pd.DataFrame:
    """Return labels as a Series, or as a frame with a column of 0 and 1 for each of several."""
    if isinstance(labels, list) and labels and is_instance(labels[0], "torch", "Tensor"):
        labels = np.array([label.reshape(-1).tolist() for label in labels])
    if isinstance(labels, list) and not _is_indicator_matrix(labels):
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
    """Return labels as one table column. A frame's row becomes the list of its columns with a 1."""
    if isinstance(labels, pd.Series):
        return as_column(labels.astype(object).to_numpy(object, na_value=None))
    names, rows = np.array([*map(str, labels)]), labels.to_numpy(float, na_value=np.nan)
    return as_column(None if np.isnan(row).any() else names[row > 0].tolist() for row in rows)


def attach_labels(
    dataset: Dataset, options: TaskOptions, user_nodes: Any
) -> tuple[Dataset, TaskOptions]:
    """Append `options.values` to the node table, and return options that name the new column.

    Columns that have the labels' name or are a copy of them are dropped, since they would leak.

    Args:
        dataset: The data that the labels belong to.
        options: Options whose `values` are set.
        user_nodes: The node table as the user passed it, whose index the labels may share.
    """
    labels, nodes = as_pandas(options.values), dataset.nodes
    rows, cells = (
        _node_rows(labels, options.values, dataset, user_nodes),
        np.full(len(nodes.ids), None),
    )
    cells[rows] = as_cells(labels)
    old_table = Table(dataset.title, [], []) if nodes.table is None else nodes.table
    names, is_frame = old_table.names or [], isinstance(labels, pd.DataFrame)
    series = [column for _, column in labels.items()] if is_frame else [labels]

    candidates = [index for index in range(len(names)) if index != nodes.id_index]
    label_names = {column.name for column in series if isinstance(column.name, str)}
    namesakes = [index for index in candidates if names[index] in label_names]
    copies = find_copies(old_table, [i for i in candidates if i not in namesakes], series, rows)
    if copies:
        log.warning("Left out, as the label itself: %s.", examples(names[i] for i in copies))
    remaining = [index for index in range(len(names)) if index not in {*namesakes, *copies}]
    name = "label" if is_frame or labels.name is None else str(labels.name)
    while name in (names[index] for index in remaining):
        name += "_"
    table = old_table.select(remaining).with_column(name, cells)

    def without_dropped(chosen: Sequence[str]) -> list[str]:
        # A name that the table never had stays, so that it is reported as a mistake.
        return [column for column in chosen if table.has(column) or not old_table.has(column)]

    choices = dataset.column_choices
    choices = replace(
        choices,
        ignore=without_dropped(choices.ignore),
        text=without_dropped(choices.text),
        category=without_dropped(choices.category),
    )
    id_index = None if nodes.id_index is None else remaining.index(nodes.id_index)
    dataset = dataset.with_nodes(replace(nodes, table=table, id_index=id_index))
    is_in_table = not is_frame and any(
        _agrees(old_table.column(index, rows), cells[rows]) for index in namesakes
    )
    classes = tuple(map(str, labels)) if is_frame else ()
    return replace(dataset, column_choices=choices), replace(
        options, label=name, values=None, is_external=not is_in_table, classes=classes
    )


def _is_indicator_matrix(rows: list[Any]) -> bool:
    are_lists = all(isinstance(row, list | tuple | np.ndarray) for row in rows)
    is_rectangular = are_lists and len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
    return is_rectangular and all(value in (0, 1) for row in rows for value in row)


def _node_rows(labels: Any, original: Any, dataset: Dataset, user_nodes: Any) -> NDArray[np.int64]:
    """Return the node that each label belongs to.

    An array has a label for each node. A pandas index holds either node ids or, as pandas would
    align it, the index values of the user's node table.
    """
    index, is_frame = labels.index, isinstance(user_nodes, pd.DataFrame)
    rows = user_nodes.index if is_frame else pd.RangeIndex(dataset.graph.num_nodes)
    if not isinstance(original, pd.Series | pd.DataFrame) or index.is_(rows):
        if len(index) != len(rows):
            raise InputError(
                f"`label=` has {len(index):,} values for {len(rows):,} nodes. Give one for each, "
                "or a Series whose index holds their ids."
            )
        return np.arange(len(index))
    if not index.is_unique:
        raise InputError(f"The labels' index repeats {examples(index[index.duplicated()])}.")
    could_be_rows = rows.is_unique and index.name == rows.name and index.isin(rows).all()
    if user_nodes is None or not could_be_rows:
        return find_nodes(dataset.graph, index.to_numpy(object), "The labels' index")
    by_row: NDArray[np.int64] = rows.get_indexer(index)
    by_id = known_positions(dataset.graph, index.to_numpy(object))
    is_ambiguous = ((by_id >= 0) & (by_id != by_row)).any()
    if is_ambiguous and not _table_has_labels(dataset.nodes.table, labels, by_row):
        raise InputError(
            "The labels' index could hold ids or rows of the node table, and they differ. If ids, "
            'name it: labels.rename_axis("id"). If rows, pass an array with a value for each.'
        )
    return by_row


def _table_has_labels(table: Table | None, labels: Any, rows: NDArray[np.int64]) -> bool:
    """Return whether the table holds these same labels in `rows`, under their name."""
    first = labels.iloc[:, 0] if isinstance(labels, pd.DataFrame) else labels
    if table is None or not table.has(name := str(first.name)):
        return False
    return _agrees(table.column(table.find(name), rows), as_cells(first))


def _agrees(column: Column, labels: Column) -> bool:
    """Return whether the column equals the labels wherever those are not blank."""
    return bool(_are_equal(column[~blank(labels)], labels[~blank(labels)]).all())


def _are_equal(first: Column, second: Column) -> NDArray[np.bool_]:
    """Return, for each row, whether two cells are the same text or the same number."""
    texts = [np.array(as_text(cells), object) for cells in (first, second)]
    numbers = [pd.to_numeric(cells, errors="coerce") for cells in texts]
    return np.asarray((texts[0] == texts[1]) | np.isclose(numbers[0], numbers[1], atol=0))


def find_copies(
    table: Table, columns: list[int], series: list[Any], rows: NDArray[np.int64]
) -> list[int]:
    """Return those of `columns` that repeat any of the label `series`, on a sample of rows."""
    count = min(_MAX_ROWS_COMPARED, _MAX_CELLS_COMPARED // max(len(columns) * len(series), 1))
    sample = np.random.default_rng(0).permutation(np.flatnonzero(series[0].notna()))[:count]
    sampled_labels = [as_cells(labels.iloc[sample]) for labels in series]
    return [
        index
        for index in columns
        if any(_is_copy(table.column(index, rows[sample]), labels) for labels in sampled_labels)
    ]


def _is_copy(column: Column, labels: Column) -> bool:
    """Return whether the column holds the labels, perhaps renamed and with a few corrections."""
    is_filled = ~blank(column)
    if is_filled.sum() < max(_MIN_ROWS_COMPARED, len(column) / 2):
        return False
    column, labels = column[is_filled], labels[is_filled]
    label_texts, column_texts = as_text(labels), as_text(column)
    counts = Counter(label_texts)
    allowed_errors = _COPY_ERROR_SHARE * (len(labels) - max(counts.values()))
    if 2 * len(counts) >= len(labels):  # Any column of distinct values would look like a renaming.
        return bool((~_are_equal(column, labels)).sum() < allowed_errors)
    # In ascending order, so that each value keeps the count of its commonest partner.
    pairs = sorted(Counter(zip(label_texts, column_texts, strict=True)).items(), key=lambda p: p[1])
    matched = (sum({pair[side]: count for pair, count in pairs}.values()) for side in (0, 1))
    return len(labels) - min(matched) < allowed_errors
