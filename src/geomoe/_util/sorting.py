"""An external sort, for more keys than fit in memory."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.chunks import chunk_slices, joined, let_go, passing

_PORTIONS_IN_A_RUN = 4


def sorted_ranges(
    records_of: Callable[[slice], NDArray[Any]], rows: NDArray[Any], per_row: int = 1
) -> Iterator[NDArray[Any]]:
    """All records by rising key, a range of keys at a time. Equal keys are in one range.

    ``records_of`` gives ``per_row`` records for each of some ``rows``, in a new array. A record is
    a key, or a row that starts with one.
    """
    spans = chunk_slices(len(rows), _PORTIONS_IN_A_RUN)
    stored = joined((_sorted(records_of(own)) for own in passing(spans, rows)), per_row * len(rows))
    if len(spans) == 1:
        yield stored
        return
    runs = [stored[per_row * span.start : per_row * span.stop] for span in spans]
    # With this many evenly spaced keys of each run, a range is about two runs at most, plus the
    # repeats of one key.
    step = len(runs[0]) // len(runs) + 1
    sample = np.concatenate([_keys(run)[::step].copy() for run in passing(runs, stored)])
    bounds = np.sort(sample)[len(runs) :: len(runs)]
    cut = [np.split(run, _keys(run).searchsorted(bounds)) for run in passing(runs, stored)]
    for parts in zip(*cut, strict=True):
        records = np.concatenate(parts)
        let_go(stored)
        yield _sorted(records)


def distinct_ranges(
    keys_of: Callable[[slice], NDArray[Any]], rows: NDArray[Any], per_row: int = 1
) -> Iterator[NDArray[Any]]:
    """The same, with each key once."""
    for keys in sorted_ranges(keys_of, rows, per_row):
        is_new = are_new(keys)
        yield keys if is_new.all() else keys[is_new]


def are_new(keys: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether each key differs from the one before it."""
    is_new = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
    return is_new


def _keys(records: NDArray[Any]) -> NDArray[Any]:
    return records if records.ndim == 1 else records[:, 0]


def _sorted(records: NDArray[Any]) -> NDArray[Any]:
    if records.ndim > 1:
        return records.take(records[:, 0].argsort(), axis=0)
    records.sort()
    return records
