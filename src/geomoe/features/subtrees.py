"""Weisfeiler-Lehman colours, which identify the tree of neighbours around each node.

On the atoms of a molecule, counts of these colours are its Morgan fingerprint. Saved runs hold
colours, so the hash must never change.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Colours = NDArray[np.uint64]

_GRID = 64  # A feature is rounded to multiples of 1 over this, since processors round differently.


def mix(values: NDArray[Any]) -> Colours:
    """Scramble integers with the finaliser of SplitMix64 (Steele et al. 2014)."""
    x = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> np.uint64(31)))


def row_colours(features: sparse.csr_array, grid: int = _GRID) -> Colours:
    """Return a colour for each row of a matrix, which rows that agree to `1 / grid` share."""
    entries, colours = features.tocoo(), np.zeros(features.shape[0], np.uint64)
    values = np.round(entries.data * grid).astype(np.int64)
    rows, columns = (axis[values != 0] for axis in entries.coords)
    np.add.at(colours, rows, mix(mix(columns) + values[values != 0].astype(np.uint64)))
    return colours


def refine(
    colours: Colours, pairs: NDArray[np.int64], edge_colours: Colours | np.uint64
) -> Colours:
    """Return new colours, each of a node's old one and of those of its neighbours and edges."""
    received = np.zeros_like(colours)
    for receivers, senders in (pairs.T, pairs.T[::-1]):
        np.add.at(received, receivers, mix(mix(colours[senders]) + edge_colours))
    return mix(mix(mix(colours)) + received)
