"""Frees nodes that a fit left on the wrong side of others, as happens in few dimensions."""

from functools import cached_property

import numpy as np

from geomoe._jit import Array
from geomoe.embedding.points import Points
from geomoe.embedding.scanning import Scanner
from geomoe.embedding.stress import Wanted

_LEAST_NODES, _ANCHORS, _NODES_AT_ONCE = 32, 256, 256
_CANDIDATES, _ROUNDS = 4, 3


class Reseater:
    """For groups whose anchors are all their own nodes."""

    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted

    def reseated(self, points: Points) -> Array:
        """For each node, the one whose place it should take: mostly itself."""
        seats, scanner = np.arange(len(points.table)), Scanner(points)
        for group, nearest in self._nearest.items():
            start, end = self._wanted.members[group : group + 2].tolist()
            inverses = self._wanted.block(group)[:_ANCHORS].T.copy()
            found = scanner.block(start + np.arange(inverses.shape[1]), start, end).T.copy()
            own = np.arange(end - start)
            least = np.abs(found * inverses - 1).mean(1)
            for candidates in [*nearest.T] * _ROUNDS:
                errors = np.abs(found[own[candidates]] * inverses - 1).mean(1)
                moves = errors < least
                own[moves], least[moves] = own[candidates[moves]], errors[moves]
            seats[start:end] = start + own
        return seats

    @cached_property
    def _nearest(self) -> dict[int, Array]:
        """By true distance, within each group that is large enough to trap a node."""
        found = {}
        for group in np.flatnonzero(self._wanted.anchors >= _LEAST_NODES).tolist():
            block = self._wanted.block(group)
            found[group] = np.concatenate(
                [
                    np.argpartition(-rows, _CANDIDATES)[:, :_CANDIDATES].copy()
                    for rows in np.array_split(block, 1 + len(block) // _NODES_AT_ONCE)
                ]
            )
        return found
