"""Finds nodes whose features are copies of each other, which a split must keep on one side."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geomoe.data.preprocessor import NodeFeatures

Hashes = NDArray[np.uint64]

_LARGEST_GROUP, _LARGEST_GROUP_SHARE = 20, 0.05
# The limits that are tried, in turn, on the chance that a duplicate's row recurs by coincidence.
_CHANCE_LIMITS = (0.1, 0.02, 0.004)
# Rows count as duplicates if at least 5 times as many repeat as chance predicts, plus 3.
_LEAST_EXCESS, _LEAST_REPEATS = 5, 3
_RAREST_MATCH = 0.02
# The features of these kinds of column all follow from one value, so they are not separate details.
_SINGLE_VALUED = ("number", "category", "date")


def duplicate_groups(features: NodeFeatures) -> NDArray[np.int64]:
    """Return a number for each node that it shares with its evident duplicates, or -1.

    Equal rows are duplicates if there are only a few of them, and if far more rows that are as
    detailed recur than coincidence would explain.
    """
    halves = _hashed_halves(features)
    rows, distinct = pd.factorize(halves.sum(axis=0))
    none = np.full(len(rows), -1)
    if len(distinct) == len(rows):
        return none
    sizes, first = np.bincount(rows), np.unique(rows, return_index=True)[1]
    chances = _chances_of_recurring(halves[:, first])
    is_small = sizes <= max(min(_LARGEST_GROUP, _LARGEST_GROUP_SHARE * len(rows)), 2)
    for limit in _CHANCE_LIMITS:
        is_detailed = chances <= limit
        is_duplicate = is_detailed & is_small & (sizes > 1)
        # If many detailed rows repeat very often, they describe something shared, such as a city.
        # The commonest row is no sign of that, since it may be the blank one.
        if sizes[is_duplicate].sum() < 2 * np.sort(sizes[is_detailed & ~is_small])[:-1].sum():
            return none
        if is_duplicate.sum() >= _LEAST_EXCESS * chances[is_detailed].sum() + _LEAST_REPEATS:
            return np.where(is_duplicate[rows], rows, -1)
    return none


def _chances_of_recurring(halves: Hashes) -> NDArray[np.float64]:
    """Estimate how many other rows would equal each distinct row by coincidence.

    Some rows match a row in its first half alone, some in its second, and the rest in neither.
    If the halves are independent, the product of the first two over the third would match in both.
    """
    matches = [np.bincount(codes)[codes] - 1 for codes in (pd.factorize(h)[0] for h in halves)]
    neither = halves.shape[1] - 1 - matches[0] - matches[1]
    # A half that matches no other still might have, the more so if other rows' halves often do.
    first, second = (count + max((count > 0).mean(), _RAREST_MATCH) for count in matches)
    return np.where(neither > 0, first * second / np.maximum(neither, 1), np.inf)


def _hashed_halves(features: NodeFeatures) -> Hashes:
    """Hash the first and the second half of each node's features, giving shape ``(2, nodes)``."""
    halves, matrix = np.zeros((2, features.num_nodes), np.uint64), features.matrix
    starts_detail = [
        place == 0 or column.kind not in _SINGLE_VALUED
        for column in features.preprocessor.columns
        for place in range(column.width)
    ]
    of_matrix = len(starts_detail) + np.arange(features.preprocessor.matrix_width)
    details = np.cumsum([*starts_detail, *[True] * len(of_matrix)])
    half_of = (details > sum(starts_detail) / 2 + len(of_matrix) / 2).astype(np.int64)

    def add(nodes: NDArray[Any], columns: NDArray[Any], values: NDArray[Any]) -> None:
        np.add.at(halves, (half_of[columns], nodes), _hashed(values, columns))

    add(features.table.row, features.table.col, features.table.data)
    if matrix and (x := matrix.tensor).is_sparse:
        nodes, places = x.indices().numpy()
        add(nodes, of_matrix[places], x.values().numpy())
    elif matrix:
        start = 0
        for chunk in matrix.chunks():
            hashes = _hashed(chunk.numpy(), of_matrix)
            for half in (0, 1):
                in_half = hashes[:, half_of[of_matrix] == half]
                halves[half, start : start + len(chunk)] += in_half.sum(axis=1)
            start += len(chunk)
    return halves


def _hashed(values: NDArray[Any], features: NDArray[Any]) -> Hashes:
    """Hash each value together with the number of its feature."""
    keys = values.astype(np.float64).view(np.uint64) ^ pd.util.hash_array(features + 1)
    hashes: Hashes = pd.util.hash_array(keys.ravel()).reshape(keys.shape)
    return hashes
