"""Finds duplicate nodes, which have the same features and must stay in one part of a split.

Rows can also be equal by coincidence, for example if the table has only a few categorical columns.
To tell the two apart, each row is hashed in two halves. How often each half recurs alone predicts
how often whole rows would recur by chance, and only a large excess over that counts as duplicates.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geomoe._util.chunks import chunk_slices
from geomoe.data.preprocessor import NodeFeatures

Hashes = NDArray[np.uint64]

# A set of equal rows that exceeds either limit is a common value, and not a set of duplicates.
_MAX_GROUP_SIZE, _MAX_GROUP_FRACTION = 20, 0.05
# A row is distinctive if it expects at most this many coincidental copies. Each is tried in turn.
_COINCIDENCE_LIMITS = (0.1, 0.02, 0.004)
# Rows count as duplicates if at least 5 times as many repeat as chance predicts, plus 3.
_MIN_EXCESS_FACTOR, _MIN_REPEATED_ROWS = 5, 3
_MIN_PSEUDOCOUNT = 0.02
# All the features of such a column follow from one value, so they must go in the same half.
_SINGLE_VALUED_KINDS = ("number", "category", "date")


def duplicate_groups(features: NodeFeatures) -> NDArray[np.int64]:
    """Return for each node a group number that it shares with its duplicates, or else -1.

    Equal rows are duplicates if there are only a few of them, and if far more rows that are equally
    distinctive recur than coincidence would explain.
    """
    half_hashes = _hash_halves(features)
    row_ids, distinct_hashes = pd.factorize(half_hashes.sum(axis=0))
    no_groups = np.full(len(row_ids), -1)
    if len(distinct_hashes) == len(row_ids):
        return no_groups
    sizes, first_nodes = np.bincount(row_ids), np.unique(row_ids, return_index=True)[1]
    expected = _expected_coincidences(half_hashes[:, first_nodes])
    is_small = _are_small(sizes)
    for limit in _COINCIDENCE_LIMITS:
        is_distinctive = expected <= limit
        is_duplicate = is_distinctive & is_small & (sizes > 1)
        # If many distinctive rows repeat very often, they describe something that nodes share, such
        # as a city. The commonest row is not counted, since it may be the row of blanks.
        if sizes[is_duplicate].sum() < 2 * np.sort(sizes[is_distinctive & ~is_small])[:-1].sum():
            return no_groups
        threshold = _MIN_EXCESS_FACTOR * expected[is_distinctive].sum() + _MIN_REPEATED_ROWS
        if is_duplicate.sum() >= threshold:
            return np.where(is_duplicate[row_ids], row_ids, -1)
    return no_groups


def identical_graphs(fingerprints: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return for each graph a group number that it shares with its few copies, or else -1."""
    groups = pd.factorize(fingerprints)[0]
    sizes = np.bincount(groups)
    return np.where(((sizes > 1) & _are_small(sizes))[groups], groups, -1)


def _are_small(sizes: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return whether each set of equal rows is small enough to be a set of duplicates."""
    return sizes <= max(min(_MAX_GROUP_SIZE, _MAX_GROUP_FRACTION * sizes.sum()), 2)


def _expected_coincidences(half_hashes: Hashes) -> NDArray[np.float64]:
    """Estimate, for each distinct row, how many other rows would equal it by coincidence.

    Suppose that `a` other rows match a row in its first half only, `b` in its second half only, and
    `c` in neither. If the halves are independent, about `a * b / c` rows would match it in both.
    """
    matches = [np.bincount(ids)[ids] - 1 for ids in (pd.factorize(half)[0] for half in half_hashes)]
    neither = half_hashes.shape[1] - 1 - matches[0] - matches[1]
    # A half with no match could still have had one, so each count gets a pseudocount: the fraction
    # of rows whose half does have a match.
    first, second = (count + max((count > 0).mean(), _MIN_PSEUDOCOUNT) for count in matches)
    return np.where(neither > 0, first * second / np.maximum(neither, 1), np.inf)


def _hash_halves(features: NodeFeatures) -> Hashes:
    """Hash the first and the second half of each node's features, giving shape `(2, nodes)`.

    A half's hash is the sum of its entries' hashes, so the entries can be added in any order.
    """
    half_hashes, matrix = np.zeros((2, features.num_nodes), np.uint64), features.matrix
    # The halves have equally many independent values. Each column of the matrix is one such value.
    starts_value = [
        offset == 0 or column.kind not in _SINGLE_VALUED_KINDS
        for column in features.preprocessor.columns
        for offset in range(column.width)
    ]
    matrix_features = len(starts_value) + np.arange(features.preprocessor.matrix_width)
    value_numbers = np.cumsum([*starts_value, *[True] * len(matrix_features)])
    middle = (sum(starts_value) + len(matrix_features)) / 2
    feature_halves = (value_numbers > middle).astype(np.int64)

    def add_entries(nodes: NDArray[Any], columns: NDArray[Any], values: NDArray[Any]) -> None:
        np.add.at(half_hashes, (feature_halves[columns], nodes), _hash_entries(values, columns))

    for entries in chunk_slices((table := features.table).nnz):
        add_entries(table.row[entries], table.col[entries], table.data[entries])
    if matrix and (x := matrix.tensor).is_sparse:
        nodes, columns = x.indices().numpy()
        add_entries(nodes, matrix_features[columns], x.values().numpy())
    elif matrix:
        start = 0
        for chunk in matrix.chunks():
            hashes = _hash_entries(chunk.numpy(), matrix_features)
            for half in (0, 1):
                in_half = hashes[:, feature_halves[matrix_features] == half]
                half_hashes[half, start : start + len(chunk)] += in_half.sum(axis=1)
            start += len(chunk)
    return half_hashes


def _hash_entries(values: NDArray[Any], columns: NDArray[Any]) -> Hashes:
    """Hash each value together with the position of its column."""
    keys = values.astype(np.float64).view(np.uint64) ^ pd.util.hash_array(columns + 1)
    hashes: Hashes = pd.util.hash_array(keys.ravel()).reshape(keys.shape)
    return hashes
