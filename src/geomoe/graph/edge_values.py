"""The values that edges carry: lengths, weights, times, and their part of a split."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError, counted
from geomoe.graph.simplify import pair_keys


@dataclass(frozen=True, eq=False)
class EdgeRows:
    """The rows of an edge table, before repeated edges are merged. No row is a self-loop.

    Attributes:
        pairs: Shape `(k, 2)`. Each row's ends, as positions in the graph's `ids`.
        weights: Each row's weight, if weights were asked for. It is 0 where `is_link` is false,
            and positive elsewhere.
        times: When each row appeared, in any unit. Dates are seconds since 1970, in UTC.
        parts: Each row's part of the split: 0 for training, 1 for validation and 2 for the test.
        is_link: False for a pair that is labelled as not a link. The graph has no edge for it.
        are_dates: Whether the user gave the times as dates.
    """

    pairs: NDArray[np.int64]
    weights: NDArray[np.float64] | None
    times: NDArray[np.float64] | None
    parts: NDArray[np.int8] | None
    is_link: NDArray[np.bool_]
    are_dates: bool = False

    def subset(self, mask: NDArray[np.bool_]) -> Self:
        """Return the rows at which `mask` is true."""
        arrays: dict[str, Any] = {
            name: value[mask] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)


def checked_lengths(
    lengths: Iterable[Any], pairs: NDArray[np.int64], ids: NDArray[Any]
) -> NDArray[np.float64]:
    """Return the length of each pair as a float, and refuse one that is not positive and finite.

    A self-loop is dropped later, so its length is not checked.
    """
    cells, values = _to_floats(lengths, len(pairs), "lengths")
    invalid = np.flatnonzero(~(np.isfinite(values) & (values > 0)) & (pairs[:, 0] != pairs[:, 1]))
    if len(invalid):
        source, target = ids[pairs[invalid[0]]].tolist()
        problem = "no length" if cells[invalid[0]] is None else f"length {cells[invalid[0]]}"
        raise InputError(
            f"Edge ({source!r}, {target!r}) has {problem}. Lengths must be positive and finite."
        )
    return values


def checked_weights(
    weights: Iterable[Any],
    pairs: NDArray[np.int64],
    ids: NDArray[Any],
    source_name: str = "`weight=`",
) -> NDArray[np.float64]:
    """Return the weight of each pair as a float, and refuse one that is negative or not finite.

    Weights that are all 0 are refused too. A self-loop is dropped later, so its weight is not
    checked. `source_name` is the name of the column or attribute, as the error should show it.
    """
    cells, values = _to_floats(weights, len(pairs), "weights")
    is_not_loop = pairs[:, 0] != pairs[:, 1]
    if len(invalid := np.flatnonzero(~(np.isfinite(values) & (values >= 0)) & is_not_loop)):
        source, target = ids[pairs[invalid[0]]].tolist()
        cell = cells[invalid[0]]
        problem = "is blank" if cell is None or cell != cell else f"holds {str(cell)[:60]}"
        more = f" and fails for {len(invalid) - 1:,} more" if len(invalid) > 1 else ""
        raise InputError(
            f"{source_name} {problem} for the edge ({source!r}, {target!r}){more}. A weight is a "
            "positive number, or 0 for no edge."
        )
    if is_not_loop.any() and not values[is_not_loop].any():
        raise InputError(f"{source_name} is 0 for every edge, which leaves none.")
    return values


def merged_weights(
    edges: NDArray[np.int64], pairs: NDArray[np.int64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the weight of each undirected edge: the sum of `weights` over the pairs that list it.

    If every edge that is listed in both directions weighs the same in both, the second direction
    is taken to mirror the first, and is not added to it.
    """
    is_not_loop, keys = pairs[:, 0] != pairs[:, 1], pair_keys(edges)
    non_loops, order = pairs[is_not_loop], np.argsort(keys)
    edge_indices = order[keys[order].searchsorted(pair_keys(non_loops))]
    directions = 2 * edge_indices + np.less(*non_loops.T)
    totals = np.asarray(np.bincount(directions, weights[is_not_loop], 2 * len(edges)), np.float64)
    backward, forward = totals[::2], totals[1::2]
    is_two_way = (backward > 0) & (forward > 0)
    if np.allclose(backward[is_two_way], forward[is_two_way], rtol=1e-4, atol=0):
        return np.asarray(np.maximum(backward, forward))
    return backward + forward


def _to_floats(values: Iterable[Any], num_edges: int, kind: str) -> tuple[Any, NDArray[np.float64]]:
    """Return the original cells, for error messages, and their floats. A non-number gives NaN."""
    cells = values if isinstance(values, np.ndarray) and values.ndim == 1 else list(values)
    if len(cells) != num_edges:
        raise InputError(f"There are {len(cells):,} {kind} for {counted(num_edges, 'edge')}.")
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        return cells, cells.astype(np.float64)
    return cells, np.array([_float_or_nan(cell, kind) for cell in cells], np.float64)


def _float_or_nan(value: Any, kind: str) -> float:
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
