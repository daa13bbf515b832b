"""Decides whether the order of an edge's two ends has a meaning."""

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log

# Pairs that are listed both ways, and those that are not, must each reach this share and number.
_MIN_SHARE, _MIN_PAIRS = 0.02, 10


def is_directed(pairs: NDArray[np.int64], is_declared: bool, choice: bool | None) -> bool:
    """Return whether to use the edges' direction, and tell the user why if it is used.

    An undirected graph lists each pair either once or both ways, apart from a few stray rows. So a
    substantial share of each kind shows that the order matters.

    Args:
        pairs: Each listed edge's source and target.
        is_declared: Whether the file or the graph object says that it is directed.
        choice: What the user said, if anything.
    """
    if choice is not None:
        log.info("The model %s the edges' direction, as asked.", "uses" if choice else "ignores")
        return choice
    sources, targets = pairs[pairs[:, 0] != pairs[:, 1]].astype(np.int64).T
    arcs = np.unique(
        np.minimum(sources, targets) << 32 | np.maximum(sources, targets) << 1 | (sources < targets)
    )
    both_ways = int(np.count_nonzero(np.diff(arcs >> 1) == 0))
    one_way = len(arcs) - 2 * both_ways
    if is_declared and one_way:
        reason = "the graph says that it is"
    elif min(both_ways, one_way) >= max(_MIN_PAIRS, _MIN_SHARE * (both_ways + one_way)):
        reason = f"{both_ways:,} pairs are listed both ways and {one_way:,} one way"
    else:
        return False
    log.info(
        "The model also uses the edges' direction, since %s. To ignore it, use `directed=False`.",
        reason,
    )
    return True
