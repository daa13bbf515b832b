"""Finds nodes whose features are copies of each other, which a split must keep on one side."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geomoe.data.graph_data import GraphData
from geomoe.features.columns import ColumnEncoding

Hashes = NDArray[np.uint64]

_LARGEST_GROUP, _LARGEST_GROUP_SHARE = 20, 0.05
# The features of these kinds of column all follow from one value, so they are not separate details.
_SINGLE_VALUED = ("number", "category", "date")


def duplicate_groups(data: GraphData, columns: list[ColumnEncoding]) -> NDArray[np.int64]:
    """Return a number for each node that it shares with its evident duplicates, or -1.

    Equal rows are duplicates if they are few and too detailed to be equal by chance. The test of
    detail is that each half of the features alone tells the row from all different rows.
    """
    halves = _hashed_halves(data, columns)
    rows, distinct = pd.factorize(halves.sum(axis=0))
    if len(distinct) == len(rows):
        return np.full(len(rows), -1)
    sizes, first = np.bincount(rows), np.unique(rows, return_index=True)[1]
    is_detailed = ~np.any([pd.Index(half[first]).duplicated(False) for half in halves], axis=0)
    is_small = sizes <= max(min(_LARGEST_GROUP, _LARGEST_GROUP_SHARE * len(rows)), 2)
    is_duplicate = is_detailed & is_small & (sizes > 1)
    # Where many detailed rows repeat very often, they describe something shared, such as a city.
    # The commonest row is no sign of that, since it may be the blank one.
    if sizes[is_duplicate].sum() < 2 * np.sort(sizes[is_detailed & ~is_small])[:-1].sum():
        return np.full(len(rows), -1)
    return np.where(is_duplicate[rows], rows, -1)


def _hashed_halves(data: GraphData, columns: list[ColumnEncoding]) -> Hashes:
    """Hash every other detail of each node, and then the rest. The shape is ``(2, nodes)``."""
    halves, details = np.zeros((2, data.graph.num_nodes), np.uint64), 0
    if columns:
        starts = [
            place == 0 or column.kind not in _SINGLE_VALUED
            for column in columns
            for place in range(column.width)
        ]
        cells, detail_of = data.encoded(columns), np.cumsum(starts) - 1
        nodes, features = cells.coords
        np.add.at(halves, (detail_of[features] % 2, nodes), _hashed(cells.data, features))
        details = len(starts)
    if (x := data.x) is not None and x.is_sparse:
        nodes, features = x.indices().numpy()
        np.add.at(halves, (features % 2, nodes), _hashed(x.values().numpy(), details + features))
    elif x is not None:
        start = 0
        for chunk in data.chunks(x):
            hashes = _hashed(chunk.numpy(), details + np.arange(x.size(1)))
            for half in (0, 1):
                halves[half, start : start + len(chunk)] += hashes[:, half::2].sum(axis=1)
            start += len(chunk)
    return halves


def _hashed(values: NDArray[Any], features: NDArray[Any]) -> Hashes:
    """Hash each value together with the number of its feature."""
    keys = values.astype(np.float64).view(np.uint64) ^ pd.util.hash_array(features + 1)
    hashes: Hashes = pd.util.hash_array(keys.ravel()).reshape(keys.shape)
    return hashes
