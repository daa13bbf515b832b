"""Classes in the type that a data frame has for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from geomoe.io.cells import as_text, folded, is_number, plain
from geomoe.io.ids import whole_number

_TRUTH = {"true": True, "false": False}


def in_type_of(frame: Any, label: str | None, classes: Sequence[Any]) -> Sequence[Any]:
    """A file's ``True`` and ``3`` are text, which would never equal a frame's."""
    if not (isinstance(frame, pd.DataFrame) and label and classes):
        return classes
    found = [column for name, column in frame.items() if plain(name) == plain(label)]
    if len(found) != 1 or not len(values := found[0].dropna().astype(object)):
        return classes
    texts, kind = as_text(np.array(classes, object)), pd.api.types.infer_dtype(values)
    if kind == "boolean" and all(folded(text) in _TRUTH for text in texts):
        typed: list[Any] = [_TRUTH[folded(text)] for text in texts]
    elif kind in ("integer", "floating") and all(is_number(t) and "," not in t for t in texts):
        are_whole = all(whole_number(text) or text.isdigit() for text in texts)
        typed = [int(whole_number(text) or text) if are_whole else float(text) for text in texts]
    elif kind == "string" and not set(texts).isdisjoint(values):
        typed = list(texts)
    else:
        return classes
    return typed if len(set(typed)) == len(typed) else classes
