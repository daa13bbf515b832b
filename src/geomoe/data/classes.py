"""Labels as numbered classes."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.data.graph_data import GraphData
from geomoe.data.grouped_splits import Groups
from geomoe.data.labels import GivenLabels, Targets, read_labels
from geomoe.data.splits import Split, complete_split
from geomoe.io.cells import as_text, blank, is_number, warn_of_lookalikes
from geomoe.io.ids import unify_numbers
from geomoe.io.spellings import shortest_spellings
from geomoe.io.split_words import TRAIN

MAX_CLASSES = 1000

_RARE_BELOW = 5
_MOST_LISTED = 20
PLACEHOLDER = re.compile(
    r"-(1|9+)|[-?.]+|n/?a|#n/a|<na>|nan|null|none|nil|\\n|unk(nown)?|un(labell?ed|defined|assigned)|"
    r"missing|tbd",
    re.IGNORECASE,
)
_BETWEEN_LABELS = re.compile(r"\s*[;,|]\s*")


@dataclass(frozen=True)
class ClassLabels:
    """``codes`` index ``classes``, with -1 for no label. ``columns`` are those that were read."""

    classes: list[Any]
    codes: NDArray[np.int64]
    split: Split
    columns: tuple[int, ...]


def read_classes(
    data: GraphData,
    targets: Targets,
    split_seed: int,
    find_groups: Callable[[GivenLabels], Groups] | None = None,
) -> ClassLabels:
    given = read_labels(data, targets)
    classes, codes = _number_classes(class_cells(given))
    split = complete_split(
        codes, given.split, split_seed, find_groups and partial(find_groups, given)
    )
    _report_rare_classes(classes, codes[split == TRAIN])
    return ClassLabels(classes, codes, split, given.columns)


def class_cells(given: GivenLabels) -> NDArray[Any]:
    """Each node's class, or a blank."""
    if given.columns:
        return unify_numbers(given.values)
    y = given.values.astype(np.float64)
    if (y[~np.isnan(y)] % 1).any():
        raise InputError(
            "y must hold class numbers, with -1 or NaN for a node without one. To predict a "
            'number, use `task="regression"`.'
        )
    return np.where(y >= 0, np.nan_to_num(y).astype(np.int64), np.array(None))


def _number_classes(cells: NDArray[Any]) -> tuple[list[Any], NDArray[np.int64]]:
    labelled = ~blank(cells)
    texts = as_text(cells[labelled])
    written = dict(zip(texts, cells[labelled].tolist(), strict=True))
    spelling = shortest_spellings(written)
    texts = [spelling[text] for text in texts]
    value_of = {text: value for text, value in written.items() if spelling[text] == text}
    doubt = _doubt_of_task(texts, value_of)
    if not 2 <= len(value_of) <= MAX_CLASSES:
        raise InputError(
            f"The label has {counted(len(value_of), 'distinct value')} ({examples(value_of)}). "
            f"It needs from 2 to {MAX_CLASSES:,} classes. {doubt}".strip()
        )
    numeric = all(map(is_number, value_of))
    names = sorted(
        value_of, key=lambda t: (float(t.replace(",", ".")) if numeric else 0, t.lower(), t)
    )
    counts, more = Counter(texts), ", ..." * (len(names) > _MOST_LISTED)
    listing = ", ".join(f"{name[:60]!r} ({counts[name]:,})" for name in names[:_MOST_LISTED])
    log.info(
        "%d classes: %s%s. Nodes with no label: %s.",
        len(names),
        listing,
        more,
        f"{(~labelled).sum():,}",
    )
    warn_of_lookalikes(names, "labels")
    if doubt:
        log.warning("The label has %s classes. %s", f"{len(names):,}", doubt)
    if (vague := [name for name in names if PLACEHOLDER.fullmatch(name)]) and len(names) > 2:
        log.warning(
            "%s counts as a class. If it means that there is no label, say so with `unlabelled=`.",
            examples(vague),
        )
    code_of, codes = {name: code for code, name in enumerate(names)}, np.full(len(cells), -1)
    codes[labelled] = [code_of[text] for text in texts]
    return [_storable(value_of[name], name) for name in names], codes


def _storable(value: Any, text: str) -> Any:
    if isinstance(value, float) and value.is_integer():  # Blanks turn whole numbers into floats.
        return int(value)
    return value if isinstance(value, int | float) else text


def _doubt_of_task(texts: list[str], names: Collection[str]) -> str:
    """Advice, if these labels look like something other than classes."""
    counts = Counter(texts)
    once = sum(count == 1 for count in counts.values())
    is_numeric = all(is_number(name) or PLACEHOLDER.fullmatch(name) for name in names)
    if is_numeric and (len(names) > MAX_CLASSES or once > max(len(names) / 2, _RARE_BELOW)):
        return 'These are numbers that seldom repeat. To predict a number, use `task="regression"`.'
    pieces = [_BETWEEN_LABELS.split(name.strip("[]{}()")) for name in names]
    within = Counter(piece for several in pieces for piece in set(several))
    if any(len(several) > 1 and all(within[piece] > 1 for piece in several) for several in pieces):
        return 'Some cells seem to hold several labels. To predict each, use `task="multilabel"`.'
    return ""


def _report_rare_classes(classes: list[Any], trained: NDArray[np.int64]) -> None:
    counts = np.bincount(trained, minlength=len(classes))
    if rare := [
        f"{name} ({n})" for name, n in zip(classes, counts, strict=True) if n < _RARE_BELOW
    ]:
        log.warning(
            "Rare classes, with under %d training nodes, will be hard to learn or to score: %s.",
            _RARE_BELOW,
            examples(rare, 10),
        )
