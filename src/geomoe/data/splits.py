"""Reads or draws the split of nodes into training, validation and test parts."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.data.grouped_splits import Groups, with_whole_groups
from geomoe.io.cells import as_text, blank, fold_text, normalise_name
from geomoe.io.split_words import SPLIT_CODES, TEST, TRAIN, VAL
from geomoe.io.table import Table

UNUSED = -1  # The node is in no part of the split.
TRAIN_OR_VAL = -2  # Asks `complete_split` to draw validation nodes, but no test nodes.
OTHER_TABLE = -3  # In a saved run, marks a node that is no row of the labelled table.

Split = NDArray[np.int64]  # Holds each node's part: `TRAIN`, `VAL`, `TEST` or `UNUSED`.

_HELD_OUT_FRACTION = 0.2  # The validation part and the test part are each this large.
_MASK_NAME = re.compile(r"(is|in)?(?P<part>[a-z]+?)(?P<mask>mask)?")
_TRUE_WORDS = {"true", "1", "1.0", "yes", "y", "t"}
_MASK_WORDS = _TRUE_WORDS | {"false", "0", "0.0", "no", "n", "f", "none", "nan"}


def split_from_masks(masks: dict[int, tuple[str, NDArray[Any]]]) -> Split | None:
    """Return the split that boolean masks describe, or `None` if there are no masks.

    Args:
        masks: Maps a part, such as `TRAIN`, to the name of its mask and the mask itself. If there
            is no training mask, the nodes that are in no mask are the training nodes.
    """
    if not masks:
        return None
    _, first_mask = next(iter(masks.values()))
    split = np.full(len(first_mask), UNUSED)
    for part, (name, mask) in masks.items():
        if (split[mask] != UNUSED).any():
            raise InputError(f"{name} overlaps another mask. Each node may be in one only.")
        split[mask] = part
    return split if TRAIN in masks else np.where(split == UNUSED, TRAIN, split)


def split_from_table(table: Table, name: str | None) -> tuple[Split | None, list[int]]:
    """Read the split from a node table.

    Args:
        table: The node table.
        name: The column that holds the split. If it is `None`, a column called "split" is used,
            or failing that, mask columns such as "train_mask".

    Returns:
        The split, or `None` if the table has none, and the positions of the columns that held it.
    """
    column = _find_split_column(table) if name is None else table.pick(name)
    if column is None:
        return _split_from_mask_columns(table)
    cells = table.column(column)
    parts = {
        cell: SPLIT_CODES.get(normalise_name(cell)) for cell in set(cells[~blank(cells)].tolist())
    }
    if unknown := sorted(str(cell) for cell, part in parts.items() if part is None):
        raise InputError(
            f"The split column holds {examples(unknown)}. Use train, val, test, or leave it blank."
        )
    return np.array([parts.get(cell, UNUSED) for cell in cells.tolist()], np.int64), [column]


def _split_from_mask_columns(table: Table) -> tuple[Split | None, list[int]]:
    """Read the split from boolean columns with names such as "train_mask", "is_test" or "val"."""
    names = table.names or []
    masks, columns, has_explicit_name = {}, {}, False
    for index, name in enumerate(map(normalise_name, names)):
        if (match := _MASK_NAME.fullmatch(name)) and match["part"] in SPLIT_CODES:
            words = [fold_text(text) for text in as_text(table.column(index))]
            part = SPLIT_CODES[match["part"]]
            if set(words) <= _MASK_WORDS and (part not in masks or match["mask"]):
                masks[part] = np.array([word in _TRUE_WORDS for word in words])
                columns[part] = index
                has_explicit_name |= bool(match["mask"]) or name in ("istrain", "istest")
    # A single column with a name such as "is_valid" or "in_training" is an ordinary feature.
    if len(masks) < 2 and not has_explicit_name:
        return None, []
    column_names = examples(names[index] for index in columns.values())
    if np.sum(list(masks.values()), axis=0).max() > 1:
        if has_explicit_name and TRAIN in masks:
            raise InputError(
                f"The columns {column_names} overlap, so they cannot be the split. Put each node "
                "in one at most, or rename them if they are features."
            )
        log.warning("Columns %s overlap, so they are features and not the split.", column_names)
        return None, []
    log.info("Using the split in %s.", column_names)
    named_masks = {part: (names[columns[part]], mask) for part, mask in masks.items()}
    return split_from_masks(named_masks), list(columns.values())


def _find_split_column(table: Table) -> int | None:
    """Return the position of a column called "split" that marks some node as a training node."""
    for index, name in enumerate(table.names or []):
        if normalise_name(name) == "split" and TRAIN in {
            SPLIT_CODES.get(normalise_name(cell)) for cell in set(table.column(index).tolist())
        }:
            log.info("Using the split in column %r.", name)
            return index
    return None


def complete_split(
    strata: NDArray[np.int64],
    user_split: Split | None,
    seed: int,
    find_groups: Callable[[], Groups] | None = None,
    earlier: Split | None = None,
) -> Split:
    """Return a split of the labelled nodes, with any missing held-out part drawn at random.

    Without a split from the user, this draws a stratified 60/20/20 split. If the user's split has
    no validation nodes, this draws a fifth of its training nodes for validation.

    Args:
        strata: Each node's stratum, such as its class, or -1 if the node has no label.
        user_split: The user's split, or `None`. It may also be `TRAIN_OR_VAL` for every node.
        seed: The seed of the draw.
        find_groups: Returns the groups of nodes that must stay in one part. It is called only if
            some nodes are drawn.
        earlier: Each node's part in the run that a warm start continues. A node keeps that part
            if it could have been drawn for it, and takes its group along.

    Raises:
        InputError: If the training part or the validation part would be empty.
    """
    rng = np.random.default_rng(seed)
    parts_to_draw = [VAL, TEST] if user_split is None else []
    if user_split is not None and TRAIN_OR_VAL in user_split:
        user_split, parts_to_draw = None, [VAL]
    split = np.where(strata >= 0, TRAIN if user_split is None else user_split, UNUSED)
    if not parts_to_draw and VAL not in split:
        log.warning("The split has no validation nodes, so a fifth of the training nodes serve.")
        parts_to_draw = [VAL]
    is_drawn, groups = split == TRAIN, None
    if earlier is not None and parts_to_draw:
        groups = find_groups() if find_groups else None
        inherited = spread_over_groups(earlier, groups)
        is_inherited = is_drawn & np.isin(inherited, [TRAIN, *parts_to_draw])
        split[is_inherited], is_drawn = inherited[is_inherited], is_drawn & ~is_inherited
    for stratum in range(strata.max() + 1 if parts_to_draw else 0):
        nodes = rng.permutation(np.flatnonzero((strata == stratum) & is_drawn))
        part_size = round(_HELD_OUT_FRACTION * len(nodes))
        for index, part in enumerate(parts_to_draw):
            split[nodes[index * part_size : (index + 1) * part_size]] = part
    if parts_to_draw and find_groups and VAL in split:
        groups = np.where(is_drawn, find_groups() if groups is None else groups, -1)
        split = with_whole_groups(split, strata, groups, parts_to_draw, rng)
    if TRAIN not in split:
        raise InputError("The split has no labelled node to train on.")
    if VAL not in split:
        raise InputError("Too few labels to validate on: no class has three labelled nodes.")
    return split


def spread_over_groups(earlier: Split, groups: Groups | None) -> Split:
    """Give every node of a group the earliest part, from training to test, that one of them had."""
    if groups is None:
        return earlier
    is_placed, first = (groups >= 0) & (earlier >= 0), np.full(groups.max() + 2, TEST + 1)
    np.minimum.at(first, groups[is_placed], earlier[is_placed])
    return np.where(first[groups] <= TEST, first[groups], earlier)


def without_learned(split: NDArray[Any], earlier: Split) -> NDArray[Any]:
    """Leave out of the held-out parts what an earlier run learned from, which would flatter them.

    A sample may move from the test to validation or training, but never the other way.

    Raises:
        InputError: If no validation sample remains.
    """
    is_learned = (earlier >= 0) & (split > earlier)
    if not is_learned.any():
        return split
    if not ((split == VAL) & ~is_learned).any():
        raise InputError(
            "The earlier run trained on every validation row of this split. Hold out other rows, "
            "or leave `warm_start=` out to train afresh."
        )
    log.warning(
        "Left out: %s that this split holds out, but that the earlier run learned from.",
        counted(int(is_learned.sum()), "row"),
    )
    return np.where(is_learned, UNUSED, split).astype(split.dtype)
