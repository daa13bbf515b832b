"""Finds the columns whose values differ from those that a model learned from.

A run saves a few points of the cumulative distribution of each column's features. New rows are
compared with them at each point, as in a Kolmogorov-Smirnov test. A column has drifted if a share
has moved far enough to matter, and too far for chance given the number of comparisons.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse

from geomoe._util.console import quietly
from geomoe.data.prepared import PreparedGraph
from geomoe.features.columns import ColumnEncoding, encode_columns
from geomoe.features.columns.drift import BLANK_SHARE_TOLERANCE
from geomoe.io.collections import NODES

Rows = NDArray[np.int64]

_MAX_ROWS, _MAX_FEATURES_PER_COLUMN, _MAX_MATRIX_COLUMNS = 5000, 32, 256
_LEVELS = np.linspace(0.1, 0.9, 9)
_MIN_DISTANCE, _FALSE_ALARM_RATE = 0.1, 0.01
_MIN_MEAN_SHIFT = 0.25  # In standard deviations. A normal distribution then moves by 0.1.
_ROUNDING = 1e-5  # Each cut is raised by this share, so that rounding cannot move a tie across it.
_ANY_VALUE = -1
_HIGHER, _LOWER = "higher values", "lower values"


class FeatureProfile(BaseModel):
    """The `shares` of the rows in which a feature is at most each of the `cuts`.

    `feature` is a position among its column's features, or -1 for whether the row has any value.
    """

    feature: int
    cuts: list[float]
    shares: list[float]


class ColumnProfile(BaseModel):
    """The distribution of a column's commonest features, among `size` independent samples."""

    size: int
    features: list[FeatureProfile]


class Drift(NamedTuple):
    """A column that has drifted.

    Attributes:
        column: The column's name.
        distance: The largest change in a share of the rows, from 0 to 1.
        change: What has changed, in words.
    """

    column: str
    distance: float
    change: str


class _Column(NamedTuple):
    """A column's features in a sample of rows, of which `size` are independent of each other."""

    name: str
    encoding: ColumnEncoding | None
    x: sparse.csc_array
    size: int

    @property
    def is_sparse(self) -> list[bool]:
        """For each feature, whether it marks a category or a word."""
        if self.encoding is None or self.encoding.kind == "number":
            return [False] * self.x.shape[1]
        return self.encoding.sparse_features

    def values(self, feature: int) -> NDArray[Any]:
        values, x = np.zeros(self.x.shape[0]), self.x
        if feature == _ANY_VALUE:
            values[x.indices[np.repeat(self.is_sparse, np.diff(x.indptr))]] = 1
        else:
            entries = slice(*x.indptr[feature : feature + 2])
            values[x.indices[entries]] = x.data[entries]
        return values

    def shares(self, feature: int, cuts: Sequence[float]) -> NDArray[Any]:
        return np.asarray((self.values(feature)[:, None] <= np.array(cuts)).mean(axis=0))


def profile_columns(prepared: PreparedGraph, rows: Rows) -> dict[str, ColumnProfile]:
    """Return the profile of each column, among the samples that a model learns from."""
    profiles = {}
    for column in _columns(prepared, rows):
        is_sparse, features = column.is_sparse, []
        commonest = np.argsort(-np.diff(column.x.indptr), kind="stable")[:_MAX_FEATURES_PER_COLUMN]
        for feature in commonest.tolist() + [_ANY_VALUE] * any(is_sparse):
            cuts = [0.0]
            if feature != _ANY_VALUE and not is_sparse[feature]:
                points = np.sort(column.values(feature))[(_LEVELS * column.x.shape[0]).astype(int)]
                cuts = [float(f"{cut + _ROUNDING * abs(cut):.7g}") for cut in np.unique(points)]
                # A fall from the lowest of these values would otherwise change no share.
                cuts.insert(0, float(f"{points[0] - _ROUNDING * (abs(points[0]) or 1):.7g}"))
            shares = column.shares(feature, cuts).round(4).tolist()
            features.append(FeatureProfile(feature=feature, cuts=cuts, shares=shares))
        profiles[column.name] = ColumnProfile(size=column.size, features=features)
    return profiles


def find_drift(
    profiles: dict[str, ColumnProfile] | None, prepared: PreparedGraph, samples: Sequence[Rows]
) -> list[Drift]:
    """Return the columns that have drifted in any of the `samples`, the largest change first.

    A run that saved no `profiles` is judged by what its encodings hold.
    """
    columns = [column for rows in samples for column in _columns(prepared, rows)]
    if profiles is None:
        found = [_drift_by_encoding(column, _FALSE_ALARM_RATE / len(columns)) for column in columns]
    else:
        count = sum(len(f.cuts) for profile in profiles.values() for f in profile.features)
        count *= len(samples)
        found = [
            _drift_by_profile(column, profiles[column.name], _FALSE_ALARM_RATE / count)
            for column in columns
            if column.name in profiles
        ]
    largest: dict[str, Drift] = {}
    for drift in sorted(filter(None, found), key=lambda drift: -drift.distance):
        largest.setdefault(drift.column, drift)
    return [*largest.values()]


def _drift_by_profile(column: _Column, profile: ColumnProfile, level: float) -> Drift | None:
    from scipy.stats import hypergeom

    found, old_size, size = list[Drift](), profile.size, column.size
    for saved in profile.features:
        before, now = np.array(saved.shares), column.shares(saved.feature, saved.cuts)
        # New rows always have some rare values that training lacked, if a column has very many.
        has_long_tail = saved.feature == _ANY_VALUE and column.x.shape[1] > _MAX_FEATURES_PER_COLUMN
        limit = BLANK_SHARE_TOLERANCE if has_long_tail else _MIN_DISTANCE
        moved = []
        for index in np.flatnonzero(np.abs(now - before) >= limit):
            old, new = float(before[index]), float(now[index])
            count = round(new * size)
            exact_test = old_size + size, round(old * old_size) + count, size  # Fisher's.
            tails = hypergeom.cdf(count, *exact_test), hypergeom.sf(count - 1, *exact_test)
            if 2 * min(tails) < level:
                moved.append((old, new))
        if moved:
            old, new = max(moved, key=lambda shares: abs(shares[1] - shares[0]))
            change = _describe(column, saved.feature, 1 - old, 1 - new)
            has_more_low, has_fewer_high = (new > old for old, new in (moved[0], moved[-1]))
            if has_more_low != has_fewer_high and change in (_HIGHER, _LOWER):
                change = "more widely spread" if has_more_low else "less widely spread"
            found.append(Drift(column.name, abs(new - old), change))
    return max(found, key=lambda drift: drift.distance, default=None)


def _drift_by_encoding(column: _Column, level: float) -> Drift | None:
    """Compare a number's mean, or a category's share of blank and new values, with training's."""
    from scipy.special import ndtr

    encoding, root = column.encoding, math.sqrt(column.size)
    if encoding and encoding.kind == "number" and not encoding.mostly_zero:
        values = column.values(0)  # In training, their mean was 0 and their deviation 1.
        shift = abs(values.mean())
        if shift >= _MIN_MEAN_SHIFT and 2 * ndtr(-shift * root / max(values.std(), 1)) < level:
            change = _HIGHER if values.mean() > 0 else _LOWER
            return Drift(column.name, float(2 * ndtr(shift / 2) - 1), change)
    if encoding and encoding.kind == "category" and encoding.blank_share is not None:
        before, now = 1 - encoding.blank_share, float(column.values(_ANY_VALUE).mean())
        if before - now >= BLANK_SHARE_TOLERANCE and ndtr(-2 * (before - now) * root) < level:
            return Drift(column.name, before - now, _describe(column, _ANY_VALUE, before, now))
    return None


def _describe(column: _Column, feature: int, before: float, now: float) -> str:
    """Return a change in words, given the shares of the rows that lie above a cut."""
    if feature == _ANY_VALUE:
        return f"blank or new in {1 - now:.0%} of rows, against {1 - before:.0%}"
    encoding = column.encoding
    if encoding and (column.is_sparse[feature] or (encoding.kind == "number" and feature)):
        return f"{encoding.feature_names[feature]} in {now:.0%} of rows, against {before:.0%}"
    if encoding and encoding.kind not in ("number", "date"):
        return "other values"
    return _HIGHER if now > before else _LOWER


def _columns(prepared: PreparedGraph, rows: Rows) -> Iterator[_Column]:
    """Yield the user's columns for some samples, and those of any other tables for all rows.

    Summaries of linked rows are left out, since counts and ages grow with time.
    """
    preprocessor, sample = prepared.preprocessor, _thinned(rows)
    features, linked = prepared.features.subset(sample), prepared.dataset.linked
    yield from _split(features.table, preprocessor.columns, "", len(sample))
    if features.matrix:
        step = features.matrix.width // _MAX_MATRIX_COLUMNS + 1
        matrix = sparse.csc_array(features.matrix.to_numpy_or_csr()[:, ::step], dtype=np.float64)
        for index in range(matrix.shape[1]):
            yield _Column(f"x[{index * step}]", None, matrix[:, index : index + 1], len(sample))
    if graphs := prepared.encoded_graphs:
        collection = graphs.collection
        for part, x in graphs.features.items():
            owners = collection.graph_of_node
            owners = owners if part == NODES else owners[collection.pairs[:, 0]]
            if len(members := _thinned(np.flatnonzero(np.isin(owners, rows)))):
                size = len(np.unique(owners[members]))  # The nodes of one graph are alike.
                yield from _split(x[members], graphs.plan.parts[part].encodings, f"{part}.", size)
    if linked and (plan := preprocessor.relational):
        for name, columns in plan.columns.items():
            table, encodings = linked.tables[name], [column.encoding for column in columns]
            encodings = [e for e in encodings if e.kind in ("number", "category")]
            if name != plan.layout.table and encodings and len(table):
                table = table.rows(_thinned(np.arange(len(table))))
                with quietly():
                    x = encode_columns(table, encodings, checks_drift=False)
                yield from _split(x, encodings, f"{name}.", len(table))


def _split(
    x: Any, encodings: Sequence[ColumnEncoding], prefix: str, size: int
) -> Iterator[_Column]:
    """Yield each column of a table, given all the table's features side by side."""
    x, start = sparse.csc_array(x), 0
    for encoding in encodings:
        if encoding.kind != "summary":
            yield _Column(
                prefix + encoding.name, encoding, x[:, start : start + encoding.width], size
            )
        start += encoding.width


def _thinned(rows: Rows) -> Rows:
    """Return a fixed random sample of the rows. Evenly spaced ones could follow a pattern."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:_MAX_ROWS])
