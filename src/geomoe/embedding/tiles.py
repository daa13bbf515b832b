"""Distances and their gradients for a tile of pairs at once: the fast twin of ``Points.distance``.

A node enters as *rows*: its coordinates, half of each gate weight, its height, and the conformal
root in each curved part. A pair is the difference of the first, the sum of the next two and the
product of the last. So the gradient at one end is that at the other, with the coordinates' negated.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from geomoe._jit import Array, subroutine
from geomoe.embedding.elementary import HALF, ONE, TINY, TWO, ZERO, F, arcsin, arcsinh
from geomoe.embedding.points import Points, conformal_root, gate_weights
from geomoe.embedding.spaces import KINDS, Space

WIDTH = 256
EUCLIDEAN, HYPERBOLIC, SPHERICAL, MANHATTAN, MAXIMUM = range(len(KINDS))


class Shape(NamedTuple):
    """A space, as kernels take it."""

    kinds: Array
    bounds: Array  # Where each part's coordinates start, and the last one's end.
    root_rows: Array  # For each curved part.
    gated: bool
    raised: bool
    sums_from: int
    products_from: int
    rows: int


class Tile(NamedTuple):
    """One thread's scratch arrays, each with a column per pair."""

    pairs: Array
    gradient: Array  # By row, at the end that the other was taken from. For a root, by its log.
    squares: Array  # Of each part's coordinate differences.
    parts: Array  # The distance in each.
    level: Array  # The distance without the heights.
    distance: Array
    slope: Array  # Of the loss, by the distance.
    factor: Array
    spare: Array


def shape_of(space: Space) -> Shape:
    sums_from = space.coordinates
    products_from = sums_from + len(space.parts) * space.gated + space.raised
    curved = np.cumsum(np.abs(space.signs))
    return Shape(
        np.array([KINDS.index(kind) for kind, _ in space.parts]),
        np.array([0, *(span.stop for span in space.spans)]),
        products_from + curved - 1,
        space.gated,
        space.raised,
        sums_from,
        products_from,
        products_from + int(curved[-1]),
    )


def aligned_zeros(*shape: int) -> Array:
    """It starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    room = np.zeros(size + 16, F)
    return room[-room.ctypes.data // 4 % 16 :][:size].reshape(shape)


def new_tile(shape: Shape) -> Tile:
    by_row, by_part = (aligned_zeros(2, n, WIDTH) for n in (shape.rows, len(shape.kinds)))
    return Tile(by_row[0], by_row[1], by_part[0], by_part[1], *aligned_zeros(5, WIDTH))


def rows_of(points: Points) -> Array:
    """Each node's rows, by tile."""
    space, table = points.space, points.table.astype(np.float64)
    roots = [
        conformal_root(table[:, s], k) for s, k in zip(space.spans, space.signs, strict=True) if k
    ]
    weights = [gate_weights(space, table) / 2] if space.gated else []
    columns = [table[:, : space.coordinates], *weights, *[table[:, -1]] * space.raised, *roots]
    return tiled(np.column_stack(columns))


def tiled(table: Array) -> Array:
    """Node ``i`` at ``[i // WIDTH, :, i % WIDTH]``. The last tile is filled up with zeros."""
    padded = np.pad(table.astype(F), ((0, -len(table) % WIDTH), (0, 0)))
    tiles = aligned_zeros(len(padded) // WIDTH, table.shape[1], WIDTH)
    tiles[:] = padded.reshape(-1, WIDTH, table.shape[1]).transpose(0, 2, 1)
    return tiles


def untiled(tiles: Array, nodes: int) -> Array:
    return tiles.transpose(0, 2, 1).reshape(-1, tiles.shape[1])[:nodes].copy()


@subroutine
def pair_with(
    shape: Shape, pairs: Array, own: Array, start: int, end: int, others: Array, other: int
) -> None:
    """Pairs some lanes of one tile of rows with a single node among ``others``."""
    tile, place = other // WIDTH, other % WIDTH
    first, last = np.uint64(start), np.uint64(end)
    for row in range(shape.products_from):
        value = others[tile, row, place] if row >= shape.sums_from else -others[tile, row, place]
        for lane in range(first, last):
            pairs[row, lane] = own[row, lane] + value
    for row in range(shape.products_from, shape.rows):
        value = others[tile, row, place]
        for lane in range(first, last):
            pairs[row, lane] = own[row, lane] * value


@subroutine
def measure(shape: Shape, radii: Array, tile: Tile) -> None:
    pairs, parts, level, distance = tile.pairs, tile.parts, tile.level, tile.distance
    for lane in range(WIDTH):
        level[lane] = ZERO
    for part in range(len(shape.kinds)):
        _measure_part(shape, part, TWO * radii[part], tile)
        if shape.gated:
            for lane in range(WIDTH):
                level[lane] += pairs[shape.sums_from + part, lane] * parts[part, lane] ** 2
        else:
            for lane in range(WIDTH):
                level[lane] += parts[part, lane] ** 2
    raised = F(shape.raised)
    for lane in range(WIDTH):
        level[lane] = np.sqrt(level[lane] + TINY)
        distance[lane] = level[lane] + raised * pairs[shape.products_from - 1, lane]


@subroutine
def _measure_part(shape: Shape, part: int, diameter: Any, tile: Tile) -> None:
    kind, pairs, root = shape.kinds[part], tile.pairs, shape.root_rows[part]
    out, squares = tile.parts[part], tile.squares[part]
    for lane in range(WIDTH):
        out[lane], squares[lane] = ZERO, TINY
    for row in range(shape.bounds[part], shape.bounds[part + 1]):
        if kind == MANHATTAN:
            for lane in range(WIDTH):
                out[lane] += abs(pairs[row, lane])
        elif kind == MAXIMUM:
            for lane in range(WIDTH):
                out[lane] = max(out[lane], abs(pairs[row, lane]))
        else:
            for lane in range(WIDTH):
                squares[lane] += pairs[row, lane] * pairs[row, lane]
    if kind == EUCLIDEAN:
        for lane in range(WIDTH):
            out[lane] = np.sqrt(squares[lane])
    elif kind == HYPERBOLIC:
        for lane in range(WIDTH):
            out[lane] = diameter * arcsinh(HALF * pairs[root, lane] * np.sqrt(squares[lane]))
    elif kind == SPHERICAL:
        for lane in range(WIDTH):
            chord = min(HALF * pairs[root, lane] * np.sqrt(squares[lane]), ONE)
            out[lane] = diameter * arcsin(chord)


@subroutine
def differentiate(shape: Shape, radii: Array, softness: Any, tile: Tile, by_radius: Array) -> None:
    """After :func:`measure`, adds to the tile's gradient, and to that by each radius's log.

    Under the maximum norm, the coordinates within ``softness`` of the greatest share its gradient.
    """
    pairs, gradient, slope, factor = tile.pairs, tile.gradient, tile.slope, tile.factor
    if shape.raised:
        for lane in range(WIDTH):
            gradient[shape.products_from - 1, lane] += slope[lane]
    for part in range(len(shape.kinds)):
        own, weight_row = tile.parts[part], shape.sums_from + part
        for lane in range(WIDTH):
            factor[lane] = slope[lane] * own[lane] / tile.level[lane]
        if shape.gated:
            for lane in range(WIDTH):
                gradient[weight_row, lane] += HALF * factor[lane] * own[lane]
                factor[lane] *= pairs[weight_row, lane]
        if shape.kinds[part] == MANHATTAN:
            for row in range(shape.bounds[part], shape.bounds[part + 1]):
                for lane in range(WIDTH):
                    gradient[row, lane] += factor[lane] * np.copysign(ONE, pairs[row, lane])
        elif shape.kinds[part] == MAXIMUM:
            _share_maximum(shape, part, softness, tile)
        else:
            by_radius[part] += _through_squares(shape, part, TWO * radii[part], tile)


@subroutine
def _share_maximum(shape: Shape, part: int, softness: Any, tile: Tile) -> None:
    pairs, greatest, total, factor = tile.pairs, tile.parts[part], tile.spare, tile.factor
    start, end, floor = shape.bounds[part], shape.bounds[part + 1], ONE - softness
    for lane in range(WIDTH):
        total[lane] = TINY
    for row in range(start, end):
        for lane in range(WIDTH):
            total[lane] += max(abs(pairs[row, lane]) - floor * greatest[lane], ZERO)
    for lane in range(WIDTH):
        factor[lane] /= total[lane]
    for row in range(start, end):
        for lane in range(WIDTH):
            share = max(abs(pairs[row, lane]) - floor * greatest[lane], ZERO)
            tile.gradient[row, lane] += factor[lane] * np.copysign(share, pairs[row, lane])


@subroutine
def _through_squares(shape: Shape, part: int, diameter: Any, tile: Tile) -> Any:
    """Returns the gradient by the log of the part's radius."""
    pairs, gradient, factor = tile.pairs, tile.gradient, tile.factor
    own, squares, root, by_radius = (
        tile.parts[part],
        tile.squares[part],
        shape.root_rows[part],
        ZERO,
    )
    if shape.kinds[part] == EUCLIDEAN:
        for lane in range(WIDTH):
            factor[lane] /= own[lane]
    else:
        sign = ONE if shape.kinds[part] == SPHERICAL else -ONE
        for lane in range(WIDTH):
            by_radius += factor[lane] * own[lane]
        for lane in range(WIDTH):
            chord = HALF * pairs[root, lane] * np.sqrt(squares[lane])
            steepness = diameter / np.sqrt(max(ONE - sign * chord * chord, F(1e-4)))
            by_root = factor[lane] * steepness * chord
            gradient[root, lane] += by_root
            factor[lane] = by_root / squares[lane]
    for row in range(shape.bounds[part], shape.bounds[part + 1]):
        for lane in range(WIDTH):
            gradient[row, lane] += factor[lane] * pairs[row, lane]
    return by_radius
