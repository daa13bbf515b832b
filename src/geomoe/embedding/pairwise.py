"""Blocks of the distance matrix between embedded points, and exact nearest neighbours."""

import numpy as np

from geomoe._jit import Array, kernel
from geomoe.embedding.components import Block
from geomoe.embedding.distance_kernels import (
    TILE_SIZE,
    TermLayout,
    Workspace,
    compute_distances,
    f32,
    new_workspace,
    node_terms,
    pair_with_node,
    term_layout,
)
from geomoe.embedding.points import Points


class PairwiseDistances:
    """Computes distances between points in float32. Multiply by `unit` for the graph's units."""

    def __init__(self, points: Points) -> None:
        self.unit, self._layout = points.unit, term_layout(points.space)
        self._terms, self._radii = node_terms(points), points.radii.astype(f32)

    def compute(self, sources: Array, start: int, end: int) -> Array:
        """Return the distances from each source to the nodes in `range(start, end)`.

        A source's distance to itself is not set to 0: with heights, it is twice its height.
        """
        out, work = np.empty((len(sources), end - start), f32), new_workspace(self._layout)
        _fill_distances(self._layout, self._terms, self._radii, sources, start, work, out)
        return out

    def nearest(self, block: Block, k: int) -> Array:
        """Return each source's `k` nearest other nodes in the block, nearest first."""
        sources, start, end = block
        distances = self.compute(*block)
        distances[np.arange(len(sources)), sources - start] = np.inf
        columns = np.zeros((len(sources), min(k, end - start - 1)), np.int64)
        _select_smallest(distances, columns, np.full(columns.shape, np.inf, f32))
        return columns + start


@kernel
def _fill_distances(
    layout: TermLayout,
    terms: Array,
    radii: Array,
    sources: Array,
    start: int,
    work: Workspace,
    out: Array,
) -> None:
    """Set `out[i, j]` to the distance from `sources[i]` to node `start + j`."""
    end = start + out.shape[1]
    for tile in range(start // TILE_SIZE, (end - 1) // TILE_SIZE + 1):
        first, last = max(start - tile * TILE_SIZE, 0), min(end - tile * TILE_SIZE, TILE_SIZE)
        for row in range(len(sources)):
            pair_with_node(layout, work.pair_terms, terms[tile], first, last, terms, sources[row])
            compute_distances(layout, radii, work)
            destination = out[row, tile * TILE_SIZE + first - start :]
            for lane in range(np.uint64(last - first)):
                destination[lane] = work.distance[np.uint64(first) + lane]


@kernel
def _select_smallest(matrix: Array, columns: Array, smallest: Array) -> None:
    """Insertion-sort each row's least values into `smallest`, which starts at infinity.

    `columns` receives the column of `matrix` that each of those values came from.
    """
    last = columns.shape[1] - 1
    for row in range(len(matrix) if last >= 0 else 0):
        for column in range(matrix.shape[1]):
            value, rank = matrix[row, column], last
            if value < smallest[row, last]:
                while rank and smallest[row, rank - 1] > value:
                    smallest[row, rank] = smallest[row, rank - 1]
                    columns[row, rank] = columns[row, rank - 1]
                    rank -= 1
                smallest[row, rank], columns[row, rank] = value, column
