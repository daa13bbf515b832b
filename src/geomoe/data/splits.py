"""Which nodes train, validate and test."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.data.grouped_splits import Groups, with_whole_groups
from geomoe.io.cells import as_text, blank, folded, plain
from geomoe.io.split_words import SPLIT_CODES, TEST, TRAIN, VAL
from geomoe.io.table import Table

UNUSED, TRAIN_OR_VAL = -1, -2

Split = NDArray[np.int64]

_HELD_OUT_SHARE = 0.2
_MASK_NAME = re.compile(r"(is|in)?([a-z]+?)(mask)?")
_YES, _NO = {"true", "1", "1.0", "yes", "y", "t"}, {"false", "0", "0.0", "no", "n", "f"}


def split_from_masks(masks: dict[int, tuple[str, NDArray[Any]]]) -> Split | None:
    """Takes each role's name and mask. Without one for training, nodes in no mask train."""
    if not masks:
        return None
    split = np.full(len(next(iter(masks.values()))[1]), UNUSED)
    for role, (name, mask) in masks.items():
        if (split[mask] != UNUSED).any():
            raise InputError(f"{name} overlaps another mask. Each node may be in one only.")
        split[mask] = role
    return split if TRAIN in masks else np.where(split == UNUSED, TRAIN, split)


def split_from_table(table: Table, name: str | None) -> tuple[Split | None, list[int]]:
    """The split in the column of that name, or in one called split; and the columns it took."""
    column = _usual_column(table) if name is None else table.pick(name)
    if column is None:
        return _from_mask_columns(table)
    cells = table.column(column)
    role_of = {cell: SPLIT_CODES.get(plain(cell)) for cell in set(cells[~blank(cells)].tolist())}
    if unknown := sorted(str(cell) for cell, role in role_of.items() if role is None):
        raise InputError(
            f"The split column holds {examples(unknown)}. Use train, val, test, or leave it blank."
        )
    return np.array([role_of.get(cell, UNUSED) for cell in cells.tolist()], np.int64), [column]


def _from_mask_columns(table: Table) -> tuple[Split | None, list[int]]:
    """Columns like ``train_mask``, ``is_test`` or ``val``, which hold yes or no."""
    names = table.names or []
    masks, columns, is_plain = {}, {}, False
    for index, name in enumerate(map(plain, names)):
        if (match := _MASK_NAME.fullmatch(name)) and match[2] in SPLIT_CODES:
            words = [folded(text) for text in as_text(table.column(index))]
            role, mask = SPLIT_CODES[match[2]], np.array([word in _YES for word in words])
            if set(words) <= _YES | _NO | {"none", "nan"} and (role not in masks or match[3]):
                masks[role], columns[role] = mask, index
                is_plain |= bool(match[3]) or name in ("istrain", "istest")
    # Alone, a column like is_valid or in_training is an ordinary feature.
    if len(masks) < 2 and not is_plain:
        return None, []
    shown = examples(names[index] for index in columns.values())
    if np.sum(list(masks.values()), axis=0).max() > 1:
        if is_plain and TRAIN in masks:
            raise InputError(
                f"The columns {shown} overlap, so they cannot be the split. Put each node in "
                "one at most, or rename them if they are features."
            )
        log.warning("Columns %s overlap, so they are features and not the split.", shown)
        return None, []
    log.info("Using the split in %s.", shown)
    named = {role: (names[columns[role]], mask) for role, mask in masks.items()}
    return split_from_masks(named), list(columns.values())


def _usual_column(table: Table) -> int | None:
    for index, name in enumerate(table.names or []):
        if plain(name) == "split" and TRAIN in {
            SPLIT_CODES.get(plain(cell)) for cell in set(table.column(index).tolist())
        }:
            log.info("Using the split in column %r.", name)
            return index
    return None


def complete_split(
    strata: NDArray[np.int64],
    given: Split | None,
    seed: int,
    find_groups: Callable[[], Groups] | None = None,
) -> Split:
    """Draws whichever held-out nodes were not given, within each stratum. -1 is unlabelled.

    If any are drawn, ``find_groups`` is asked which nodes must stay together.
    """
    rng, drawn = np.random.default_rng(seed), [VAL, TEST] if given is None else []
    if given is not None and TRAIN_OR_VAL in given:
        given, drawn = None, [VAL]
    split = np.where(strata >= 0, TRAIN if given is None else given, UNUSED)
    if not drawn and VAL not in split:
        log.warning("The split has no validation nodes, so a fifth of the training nodes serve.")
        drawn = [VAL]
    for stratum in range(strata.max() + 1 if drawn else 0):
        members = rng.permutation(np.flatnonzero((strata == stratum) & (split == TRAIN)))
        each = round(_HELD_OUT_SHARE * len(members))
        for place, role in enumerate(drawn):
            split[members[place * each : (place + 1) * each]] = role
    if drawn and find_groups and VAL in split:
        split = with_whole_groups(split, strata, find_groups(), drawn, rng)
    if TRAIN not in split:
        raise InputError("The split has no labelled node to train on.")
    if VAL not in split:
        raise InputError("Too few labels to validate on: no class has three labelled nodes.")
    return split
