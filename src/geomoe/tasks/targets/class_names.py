"""Finds the classes in a label column, and warns of labels that do not look like classes."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.data.labels import RawLabels
from geomoe.io.cells import as_text, blank, is_number, warn_of_lookalikes
from geomoe.io.ids import unify_numbers
from geomoe.io.spellings import match_spellings, shortest_spellings

MAX_CLASSES = 1000
# Values that people write for a missing label.
PLACEHOLDER = re.compile(
    r"-(1|9+)|[-?.]+|n/?a|#n/a|<na>|nan|null|none|nil|\\n|unk(nown)?|un(labell?ed|defined|assigned)|"
    r"missing|tbd",
    re.IGNORECASE,
)

_MAX_LISTED = 20
_MAX_UNREPEATED_NUMBERS = 5
_LABEL_SEPARATOR = re.compile(r"\s*[;,|]\s*")


def class_cells(raw: RawLabels) -> NDArray[Any]:
    """Return each sample's class as a cell, which is blank if the sample has none."""
    if raw.table is not None:
        return unify_numbers(raw.values)
    y = raw.values.astype(np.float64)
    if (y[~np.isnan(y)] % 1).any():
        raise InputError(
            "y must hold class numbers, with -1 or NaN for a node without one. To predict a "
            'number, use `task="regression"`.'
        )
    return np.where(y >= 0, np.nan_to_num(y).astype(np.int64), np.array(None))


def find_classes(cells: NDArray[Any], samples: str) -> tuple[list[Any], NDArray[np.int64]]:
    """Return the sorted classes, and each cell's position among them or -1 for a blank."""
    is_labelled = ~blank(cells)
    texts = as_text(cells[is_labelled])
    written = dict(zip(texts, cells[is_labelled].tolist(), strict=True))
    spelling = shortest_spellings(written)
    texts = [spelling[text] for text in texts]
    value_of = {text: value for text, value in written.items() if spelling[text] == text}
    counts = Counter(texts)
    advice = _advice_on_task(counts, value_of)
    if not 2 <= len(value_of) <= MAX_CLASSES:
        raise InputError(
            f"The label has {counted(len(value_of), 'distinct value')} ({examples(value_of)}). "
            f"It needs from 2 to {MAX_CLASSES:,} classes. {advice}".strip()
        )
    is_numeric = all(map(is_number, value_of))
    names = sorted(
        value_of, key=lambda t: (float(t.replace(",", ".")) if is_numeric else 0, t.lower(), t)
    )
    log.info(
        "%d classes: %s%s. %s with no label: %s.",
        len(names),
        ", ".join(f"{name[:60]!r} ({counts[name]:,})" for name in names[:_MAX_LISTED]),
        ", ..." * (len(names) > _MAX_LISTED),
        samples,
        f"{(~is_labelled).sum():,}",
    )
    warn_of_lookalikes(names, "labels")
    if advice:
        log.warning("The label has %s classes. %s", f"{len(names):,}", advice)
    if (placeholders := list(filter(PLACEHOLDER.fullmatch, names))) and len(names) > 2:
        log.warning(
            "%s counts as a class. If it means that there is no label, say so with `unlabelled=`.",
            examples(placeholders),
        )
    code_of, codes = {name: code for code, name in enumerate(names)}, np.full(len(cells), -1)
    codes[is_labelled] = [code_of[text] for text in texts]
    return [_json_value(value_of[name], name) for name in names], codes


def class_array(classes: Sequence[Any]) -> NDArray[Any]:
    """Return the classes as an array, which is numeric if they are numbers of one type."""
    is_numeric = len(set(map(type, classes))) == 1 and not isinstance(classes[0], str)
    return np.array(classes, None if is_numeric else object)


def class_positions(classes: Sequence[Any], known: Sequence[Any]) -> NDArray[np.int64]:
    """Return each class's position among the `known` ones, however it is spelled, or -1."""
    texts, known_texts = (as_text(np.array(names, object)) for names in (classes, known))
    matches = match_spellings(texts, known_texts)
    return np.array(
        [known_texts.index(matches[t]) if t in matches else -1 for t in texts], np.int64
    )


def _json_value(value: Any, text: str) -> Any:
    """Return a class as a value that JSON can hold."""
    if isinstance(value, float) and value.is_integer():  # Blanks turn whole numbers into floats.
        return int(value)
    return value if isinstance(value, int | float) else text


def _advice_on_task(counts: Counter[str], names: Collection[str]) -> str:
    """Return a sentence that names another task, if the labels look like numbers or lists."""
    unrepeated = sum(count == 1 for count in counts.values())
    seldom_repeat = unrepeated > max(len(names) / 2, _MAX_UNREPEATED_NUMBERS)
    is_numeric = all(is_number(name) or PLACEHOLDER.fullmatch(name) for name in names)
    if is_numeric and (len(names) > MAX_CLASSES or seldom_repeat):
        return 'These are numbers that seldom repeat. To predict a number, use `task="regression"`.'
    lists = [_LABEL_SEPARATOR.split(name.strip("[]{}()")) for name in names]
    uses = Counter(item for items in lists for item in set(items))
    if any(len(items) > 1 and all(uses[item] > 1 for item in items) for items in lists):
        return 'Some cells seem to hold several labels. To predict each, use `task="multilabel"`.'
    return ""
