"""The split of dated rows, in which training comes first and the test last."""

import re

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted
from geomoe.data.relational.arguments import duration_text
from geomoe.data.relational.tables import LinkedTables
from geomoe.data.splits import TRAIN_OR_VAL, UNUSED, Split
from geomoe.io.split_words import TEST, TRAIN, VAL
from geomoe.io.times import format_time

_HELD_OUT_FRACTION = 0.2
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_557_600}
_DURATION = re.compile(r"(\d+\.?\d*(?:e\+?\d+)?) *([a-z]*)")


def read_horizon(horizon: object, are_dates: bool) -> float:
    """Return a duration such as `30d` in seconds, or for numeric times a plain number as it is."""
    match = _DURATION.fullmatch(duration_text(horizon).strip().lower())
    if match and (float(match[1]) == 0 or (not are_dates and not match[2])):
        return float(match[1])
    if match and are_dates and match[2] in _SECONDS:
        return float(match[1]) * _SECONDS[match[2]]
    expected = (
        f"a duration such as 30d, in {', '.join(_SECONDS)}, since the times are dates"
        if are_dates
        else "a number from 0 in the unit of the times, since they are numbers and not dates"
    )
    raise InputError(f"`horizon=` must be {expected}; not {horizon!r}.")


def split_by_time(
    linked: LinkedTables, is_labelled: NDArray[np.bool_], user_split: Split | None
) -> tuple[Split, float]:
    """Return the split, and the time at which validation starts.

    Without a split from the user, the latest fifth of the labelled rows is the test, and the fifth
    before it validates. Rows of the same time stay together. A training row is left out if its
    label is not yet known when validation starts.
    """
    times, horizon = linked.times[linked.layout.table], linked.layout.horizon
    are_dates = bool(linked.layout.are_dates)
    if user_split is None:
        split, parts_to_draw = np.where(is_labelled, TRAIN, UNUSED), [TEST, VAL]
    else:
        split = np.where(
            is_labelled, np.where(user_split == TRAIN_OR_VAL, TRAIN, user_split), UNUSED
        )
        parts_to_draw = [] if VAL in split else [VAL]
    count = round(_HELD_OUT_FRACTION * np.count_nonzero(split == TRAIN))
    for part in parts_to_draw if count else []:
        if len(pool := np.sort(times[split == TRAIN])) > count:
            split[(split == TRAIN) & (times >= pool[-count])] = part
    if VAL not in split or TRAIN not in split:
        raise InputError(
            "The labelled rows have too few different times to train on the earlier ones and "
            "validate on the later ones."
        )
    start = float(times[split == VAL].min())
    if (is_late := (split == TRAIN) & ((times >= start) | (times + (horizon or 0) > start))).any():
        split[is_late] = UNUSED
        date = format_time(start, are_dates)
        if TRAIN not in split:
            raise InputError(
                f"No training label is known when validation starts, at {date}. With `time=`, the "
                "training rows must come first, by at least any `horizon=`."
            )
        log.warning(
            "Training leaves out %s whose label is not known when validation starts, at %s.",
            counted(int(is_late.sum()), "row"),
            date,
        )
    if TEST in split and times[split == TEST].min() < times[split == VAL].max():
        raise InputError(
            "Some test rows are dated before the last validation row, so the model would learn "
            "from their future. Put the test last, or leave `split=` out for a split by time."
        )
    starts = (format_time(times[split == p].min(), are_dates) for p in (VAL, TEST) if p in split)
    log.info("The split is by time. Validation starts at %s.", ", and the test at ".join(starts))
    return split, start
