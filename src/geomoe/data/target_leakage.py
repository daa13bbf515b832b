"""Warns of features that predict the label so well that they were probably derived from it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geomoe._util.console import log
from geomoe._util.errors import examples
from geomoe.data.prepared import PreparedGraph
from geomoe.io.cells import as_text

Rows = NDArray[np.int64]

_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 30, 2000, 1 << 21
# Features leak if a small tree on them errs at most this share as often as the majority class.
_LEAK_ERROR_SHARE = 0.05


def warn_of_target_leakage(prepared: PreparedGraph, codes: NDArray[np.int64]) -> None:
    """Warn of table columns and matrix columns that give the label away.

    `codes` holds each node's class, or a range of its numeric label, or -1 if it has no label.
    """
    rows = np.random.default_rng(0).permutation(np.flatnonzero(codes >= 0))[:_MAX_ROWS]
    table, matrix = prepared.features.table, prepared.features.matrix
    if table.shape[1] and not _warn_of_copies(prepared, rows, codes):
        names = [c.name for c in prepared.preprocessor.columns for _ in range(c.width)]
        by_row = sparse.csr_matrix(prepared.features.table_by_row)
        if leaking := _leaking_features(by_row.__getitem__, len(names), rows, codes):
            log.warning(
                "The label is all but given away by %s. If that was made from the label, leave "
                "it out with `ignore=`.",
                examples(dict.fromkeys(names[feature] for feature in leaking)),
            )
    if matrix is None:
        return

    def read_matrix(nodes: Rows) -> NDArray[Any]:
        return matrix.rows(nodes).to_dense().float().numpy()

    if leaking := _leaking_features(read_matrix, matrix.width, rows, codes):
        log.warning(
            "The label is all but given away by the matrix of features, in columns %s (from 0). "
            "If those were made from the label, remove them.",
            ", ".join(map(str, leaking[:10])),
        )


def _warn_of_copies(prepared: PreparedGraph, rows: Rows, codes: NDArray[np.int64]) -> bool:
    """Warn of columns whose values map one to one to the labels. Return whether there are any."""
    table = prepared.dataset.nodes.table
    assert table is not None
    if not 1 < len(set(codes[rows])) < len(rows):  # A constant or an id would then seem a copy.
        return False

    def is_one_to_one(name: str, nodes: Rows) -> bool:
        texts, labels = as_text(table.column(table.find(name), nodes)), codes[nodes].tolist()
        return len(set(texts)) == len(set(labels)) == len(set(zip(texts, labels, strict=True)))

    # Twenty rows rule out nearly every column of a wide table.
    names = (column.name for column in prepared.preprocessor.columns)
    copies = [n for n in names if is_one_to_one(n, rows[:20]) and is_one_to_one(n, rows)]
    for name in copies:
        log.warning(
            "Column %r tells the label exactly. If it is a copy, leave it out with `ignore=`.", name
        )
    return bool(copies)


def _leaking_features(
    read: Callable[[Rows], Any], width: int, rows: Rows, codes: NDArray[np.int64]
) -> list[int]:
    """Return the features of a tree with one leaf per class, if it is nearly perfect on new rows.

    `read` returns the `width` features of some nodes.
    """
    from sklearn.tree import DecisionTreeClassifier  # Prediction does not need it.

    rows = rows[: max(_MAX_CELLS // width, 4 * _MIN_ROWS)]
    train, test = np.array_split(rows, [2 * len(rows) // 3])
    num_classes = len(set(codes[train]))
    if len(rows) < _MIN_ROWS or not 1 < num_classes < len(train) / 2:
        return []
    tree = DecisionTreeClassifier(max_leaf_nodes=num_classes, criterion="entropy", random_state=0)
    tree.fit(read(train), codes[train])
    errors = np.count_nonzero(tree.predict(read(test)) != codes[test])
    majority_errors = len(test) - np.bincount(codes[test]).max()
    leaks = majority_errors >= 5 and errors <= _LEAK_ERROR_SHARE * majority_errors
    return np.flatnonzero(tree.feature_importances_).tolist() if leaks else []
