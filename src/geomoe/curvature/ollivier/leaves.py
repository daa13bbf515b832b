"""Merges the leaves of a hub, so that curvature with lengths takes time linear in their number.

All mass that reaches or leaves a leaf passes through its hub. So for any other edge, several leaves
act as one that has their total mass and their mean length. A hub keeps its shortest leaf, and one
that stands for the rest. The curvature of each leaf's own edge follows from the shortest one's.
"""

import numpy as np

from geomoe._jit import Array
from geomoe.curvature.ollivier.random_walk import RandomWalk

_MIN_LEAVES = 8  # Fewer are not worth merging.


class MergedLeaves:
    """An undirected graph with its leaves merged, and the edges to solve in it.

    Args:
        walk: The graph.
        pairs: The edges to measure, each with its end of lower degree first.

    Attributes:
        walk: The same nodes, of which the merged leaves have no edges.
        pairs: The edges to solve in `walk`.
    """

    def __init__(self, walk: RandomWalk, pairs: Array) -> None:
        degrees = np.diff(walk.indptr)
        tails = np.repeat(np.arange(len(degrees)), degrees)
        arcs = np.flatnonzero(degrees[walk.indices] == 1)  # These lead from hubs to leaves.
        arcs = arcs[np.bincount(tails[arcs], minlength=len(degrees))[tails[arcs]] >= _MIN_LEAVES]
        arcs = arcs[np.lexsort((walk.lengths[arcs], tails[arcs]))]
        _, firsts, hubs = np.unique(tails[arcs], return_index=True, return_inverse=True)
        self.walk = _merged(walk, arcs, firsts, hubs)

        leaves = walk.indices[arcs].astype(np.int64)
        self._lengths, self._shares = (
            walk.lengths[arcs],
            walk.masses[arcs] / walk.totals[tails[arcs]],
        )
        number_of = np.full(len(degrees), -1)
        number_of[leaves] = np.arange(len(leaves))
        self._is_leaf = number_of[pairs[:, 0]] >= 0
        self._asked = number_of[pairs[self._is_leaf, 0]]  # Positions in `arcs`, as the next are.
        self._shortest, self._solved_as = np.unique(firsts[hubs[self._asked]], return_inverse=True)
        of_shortest = np.stack([leaves[self._shortest], tails[arcs[self._shortest]]], 1)
        self.pairs = np.concatenate([of_shortest, pairs[~self._is_leaf]])

    def curvature_of_all(self, solved: Array, idleness: float) -> Array:
        """Return the curvature of the edges that were asked for, given that of `pairs`.

        With `q` the mass that a hub's measure puts on a leaf, the transport along that leaf's edge
        costs `length * (|idleness - q| - q)`, plus the mean distance of that measure from the hub.
        """
        masses = (1 - idleness) * self._shares
        own_terms, count = np.abs(idleness - masses) - masses, len(self._shortest)
        shortest, asked = self._shortest, self._asked
        mean_distances = self._lengths[shortest] * (1 - solved[:count] - own_terms[shortest])
        values = np.empty(len(self._is_leaf))
        values[~self._is_leaf] = solved[count:]
        relative = mean_distances[self._solved_as] / self._lengths[asked]
        values[self._is_leaf] = 1 - own_terms[asked] - relative
        return values


def _merged(walk: RandomWalk, arcs: Array, firsts: Array, hubs: Array) -> RandomWalk:
    """Keep the first two of each hub's `arcs` to leaves, and let the second stand for the rest."""
    masses, lengths, seconds = walk.masses.copy(), walk.lengths.copy(), arcs[firsts + 1]
    others = masses[arcs]
    others[firsts] = 0
    masses[seconds] = totals = np.bincount(hubs, others)
    sums = np.bincount(hubs, others * lengths[arcs])
    means = np.where(totals > 0, sums / np.where(totals > 0, totals, 1), lengths[seconds])
    # Rounding must not make a length 0 if the masses are tiny.
    lengths[seconds] = lengths[walk.indptr[walk.indices[seconds]]] = means.clip(lengths[seconds])
    dropped, is_kept = np.delete(arcs, [firsts, firsts + 1]), np.ones(len(masses), bool)
    is_kept[dropped] = is_kept[walk.indptr[walk.indices[dropped]]] = False
    indptr = np.append(0, is_kept.cumsum())[walk.indptr]
    return RandomWalk(indptr, walk.indices[is_kept], lengths[is_kept], masses[is_kept], walk.totals)
