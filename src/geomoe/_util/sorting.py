"""An external sample sort, for more keys than fit in memory."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.chunks import chunk_slices, concatenate_parts, release_pages, releasing_pages

_CHUNKS_PER_RUN = 4  # A run is the amount that is sorted in memory at once.


def external_sort(
    make_records: Callable[[slice], NDArray[Any]], rows: NDArray[Any], per_row: int = 1
) -> Iterator[NDArray[Any]]:
    """Sort the records that are made from an array's rows.

    Args:
        make_records: Returns a new array of records for a slice of `rows`. A record is a key, or a
            row that starts with a key.
        rows: The array that the records come from. If it is a memory map, its pages are released
            as it is read.
        per_row: The number of records for each row.

    Yields:
        The records in rising order of key, a range of keys at a time. Equal keys are in one range.
    """
    spans = chunk_slices(len(rows), _CHUNKS_PER_RUN)
    sorted_runs = (_sorted(make_records(span)) for span in releasing_pages(spans, rows))
    stored = concatenate_parts(sorted_runs, per_row * len(rows))
    if len(spans) == 1:
        yield stored
        return
    runs = [stored[per_row * span.start : per_row * span.stop] for span in spans]
    # With this many evenly spaced keys from each run, a range holds about two runs at most, plus
    # the repeats of one key.
    step = len(runs[0]) // len(runs) + 1
    sample = np.concatenate([_keys(run)[::step].copy() for run in releasing_pages(runs, stored)])
    bounds = np.sort(sample)[len(runs) :: len(runs)]
    split_runs = [
        np.split(run, _keys(run).searchsorted(bounds)) for run in releasing_pages(runs, stored)
    ]
    for parts in zip(*split_runs, strict=True):
        records = np.concatenate(parts)
        release_pages(stored)
        yield _sorted(records)


def external_unique(
    make_keys: Callable[[slice], NDArray[Any]], rows: NDArray[Any], per_row: int = 1
) -> Iterator[NDArray[Any]]:
    """Yield the distinct keys in rising order. The arguments are those of `external_sort`."""
    for keys in external_sort(make_keys, rows, per_row):
        is_first = differs_from_previous(keys)
        yield keys if is_first.all() else keys[is_first]


def differs_from_previous(keys: NDArray[Any]) -> NDArray[np.bool_]:
    """Return whether each key differs from the one before it. The first key always does."""
    differs = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=differs[1:])
    return differs


def _keys(records: NDArray[Any]) -> NDArray[Any]:
    return records if records.ndim == 1 else records[:, 0]


def _sorted(records: NDArray[Any]) -> NDArray[Any]:
    """Return the records sorted by key. Bare keys are sorted in place."""
    if records.ndim > 1:
        return records.take(records[:, 0].argsort(), axis=0)
    records.sort()
    return records
