"""The numbers on edges: lengths, for curvature, and weights, for messages."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError, counted
from geomoe.graph.simplify import pair_keys


def checked_lengths(
    lengths: Iterable[Any], pairs: NDArray[np.int64], ids: NDArray[Any]
) -> NDArray[np.float64]:
    given, values = _numbers(lengths, len(pairs), "lengths")
    bad = np.flatnonzero(~(np.isfinite(values) & (values > 0)) & (pairs[:, 0] != pairs[:, 1]))
    if len(bad):
        source, target = ids[pairs[bad[0]]].tolist()
        found = "no length" if given[bad[0]] is None else f"length {given[bad[0]]}"
        raise InputError(
            f"Edge ({source!r}, {target!r}) has {found}. Lengths must be positive and finite."
        )
    return values


def checked_weights(
    weights: Iterable[Any], pairs: NDArray[np.int64], ids: NDArray[Any], holder: str = "`weight=`"
) -> NDArray[np.float64]:
    """``holder`` names the column or attribute. A self-loop is dropped, so its cell is free."""
    given, values = _numbers(weights, len(pairs), "weights")
    is_link = pairs[:, 0] != pairs[:, 1]
    if len(bad := np.flatnonzero(~(np.isfinite(values) & (values >= 0)) & is_link)):
        source, target = ids[pairs[bad[0]]].tolist()
        cell = given[bad[0]]
        found = "is blank" if cell is None or cell != cell else f"holds {str(cell)[:60]}"
        more = f" and fails for {len(bad) - 1:,} more" * (len(bad) > 1)
        raise InputError(
            f"{holder} {found} for the edge ({source!r}, {target!r}){more}. A weight is a positive "
            "number, or 0 for no edge."
        )
    if is_link.any() and not values[is_link].any():
        raise InputError(f"{holder} is 0 for every edge, which leaves none.")
    return values


def merged_weights(
    edges: NDArray[np.int64], pairs: NDArray[np.int64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The weight of each of ``edges``: the sum of its listings among ``pairs``.

    If all that are listed in both directions weigh the same in both, one only mirrors the other.
    """
    is_link, keys = pairs[:, 0] != pairs[:, 1], pair_keys(edges)
    links, order = pairs[is_link], np.argsort(keys)
    arcs = 2 * order[keys[order].searchsorted(pair_keys(links))] + np.less(*links.T)
    totals = np.asarray(np.bincount(arcs, weights[is_link], 2 * len(edges)), np.float64)
    back, forth = totals[::2], totals[1::2]
    both = (back > 0) & (forth > 0)
    is_mirrored = np.allclose(back[both], forth[both], rtol=1e-4, atol=0)
    merged: NDArray[np.float64] = np.maximum(back, forth) if is_mirrored else back + forth
    return merged


def _numbers(values: Iterable[Any], edges: int, kind: str) -> tuple[Any, NDArray[np.float64]]:
    """The values as given, to be shown, and as numbers."""
    given = values if isinstance(values, np.ndarray) and values.ndim == 1 else list(values)
    if len(given) != edges:
        raise InputError(f"There are {len(given):,} {kind} for {counted(edges, 'edge')}.")
    if isinstance(given, np.ndarray) and given.dtype.kind in "biuf":
        return given, given.astype(np.float64)
    return given, np.array([_number_or_nan(value, kind) for value in given], np.float64)


def _number_or_nan(value: Any, kind: str) -> float:
    if isinstance(value, complex | np.complexfloating):  # NumPy would drop the imaginary part.
        if value.imag:
            raise InputError(
                f"The {kind} hold complex numbers, such as {value}. Save their absolute values or "
                "their real parts."
            )
        return float(value.real)
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan
