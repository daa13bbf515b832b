"""Features that tell the label, which usually means that they were made from it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier

from geomoe._util.console import log
from geomoe._util.errors import examples
from geomoe.data.graph_data import GraphData
from geomoe.features.columns import ColumnEncoding
from geomoe.io.cells import as_text

_MOST_ROWS, _MOST_CELLS = 2000, 1 << 21
_LEAST_ROWS = 30
_ERRORS_LEFT = 0.05  # As a share of those of guessing the commonest class.


def warn_of_giveaways(
    data: GraphData,
    columns: Sequence[ColumnEncoding],
    cells: sparse.coo_array | None,
    codes: NDArray[np.int64],
) -> None:
    """``cells`` are the encoded ``columns``. ``codes`` number the labels, with -1 for none."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(codes >= 0))[:_MOST_ROWS]
    if cells is not None and cells.shape[1] and not _warn_of_copies(data, columns, rows, codes):
        names = [column.name for column in columns for _ in range(column.width)]
        if found := _telling(
            sparse.csr_matrix((cells.data, cells.coords), cells.shape).__getitem__,
            rows,
            codes,
            len(names),
        ):
            shown = examples(dict.fromkeys(names[feature] for feature in found))
            log.warning(
                "The label is all but given away by %s. If that was made from the label, leave "
                "it out with `ignore=`.",
                shown,
            )
    if (x := data.x) is None:
        return

    def of_matrix(some: NDArray[np.int64]) -> NDArray[Any]:
        return data.x_rows(some).to_dense().float().numpy()

    if found := _telling(of_matrix, rows, codes, x.size(1)):
        log.warning(
            "The label is all but given away by the matrix of features, in columns %s (from 0). "
            "If those were made from the label, remove them.",
            ", ".join(map(str, found[:10])),
        )


def _warn_of_copies(
    data: GraphData,
    columns: Sequence[ColumnEncoding],
    rows: NDArray[np.int64],
    codes: NDArray[np.int64],
) -> bool:
    assert data.nodes is not None
    table, classes = data.nodes.table, len(set(codes[rows]))
    if classes == len(rows):  # Then any column of distinct values would seem a copy.
        return False

    def matches(name: str, some: NDArray[np.int64]) -> bool:
        texts, own = as_text(table.columns[table.find(name)][some]), codes[some].tolist()
        return len(set(texts)) == len(set(own)) == len(set(zip(texts, own, strict=True)))

    # A few rows rule out nearly every column of a wide table.
    copies = [c.name for c in columns if matches(c.name, rows[:20]) and matches(c.name, rows)]
    for name in copies:
        log.warning(
            "Column %r tells the label exactly. If it is a copy, leave it out with `ignore=`.", name
        )
    return bool(copies)


def _telling(
    read: Callable[[NDArray[np.int64]], Any],
    rows: NDArray[np.int64],
    codes: NDArray[np.int64],
    width: int,
) -> list[int]:
    """The features of a tree with a leaf per class, if it is nearly perfect on other rows."""
    rows = rows[: max(_MOST_CELLS // width, 4 * _LEAST_ROWS)]
    learned, checked = np.array_split(rows, [2 * len(rows) // 3])
    classes = len(set(codes[learned]))
    if len(rows) < _LEAST_ROWS or not 1 < classes < len(learned) / 2:
        return []
    tree = DecisionTreeClassifier(max_leaf_nodes=classes, criterion="entropy", random_state=0)
    tree.fit(read(learned), codes[learned])
    errors = np.count_nonzero(tree.predict(read(checked)) != codes[checked])
    guessed = len(checked) - np.bincount(codes[checked]).max()
    is_telling = guessed >= 5 and errors <= _ERRORS_LEFT * guessed
    return np.flatnonzero(tree.feature_importances_).tolist() if is_telling else []
