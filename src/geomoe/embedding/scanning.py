"""Embedded distances from a node to many, and the nearest among them."""

import numpy as np

from geomoe._jit import Array, kernel
from geomoe.embedding.elementary import F
from geomoe.embedding.points import Points
from geomoe.embedding.tiles import (
    WIDTH,
    Shape,
    Tile,
    measure,
    new_tile,
    pair_with,
    rows_of,
    shape_of,
)


class Scanner:
    """Its distances are in the points' own unit."""

    def __init__(self, points: Points) -> None:
        self.unit, self._shape = points.unit, shape_of(points.space)
        self._rows, self._radii = rows_of(points), points.radii.astype(F)

    def block(self, sources: Array, start: int, end: int) -> Array:
        """From each source to the nodes from start to end. That to itself is not always 0."""
        block = np.empty((len(sources), end - start), F)
        _scan(self._shape, self._rows, self._radii, sources, start, new_tile(self._shape), block)
        return block

    def nearest(self, sources: Array, start: int, end: int, top: int) -> Array:
        """For each source, the others in that span that are nearest to it, in order."""
        found = np.zeros((len(sources), min(top, end - start - 1)), np.int64)
        block = self.block(sources, start, end)
        block[np.arange(len(sources)), sources - start] = np.inf
        _keep_least(block, found, np.full(found.shape, np.inf, F))
        return found + start


@kernel
def _scan(
    shape: Shape, rows: Array, radii: Array, sources: Array, start: int, tile: Tile, block: Array
) -> None:
    end = start + block.shape[1]
    for index in range(start // WIDTH, (end - 1) // WIDTH + 1):
        first, last = max(start - index * WIDTH, 0), min(end - index * WIDTH, WIDTH)
        for source in range(len(sources)):
            pair_with(shape, tile.pairs, rows[index], first, last, rows, sources[source])
            measure(shape, radii, tile)
            out = block[source, index * WIDTH + first - start :]
            for lane in range(np.uint64(last - first)):
                out[lane] = tile.distance[np.uint64(first) + lane]


@kernel
def _keep_least(block: Array, places: Array, least: Array) -> None:
    last = places.shape[1] - 1
    for row in range(len(block) if last >= 0 else 0):
        for column in range(block.shape[1]):
            value, rank = block[row, column], last
            if value < least[row, last]:
                while rank and least[row, rank - 1] > value:
                    least[row, rank], places[row, rank] = (
                        least[row, rank - 1],
                        places[row, rank - 1],
                    )
                    rank -= 1
                least[row, rank], places[row, rank] = value, column
