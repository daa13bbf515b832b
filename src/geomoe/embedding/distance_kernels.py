"""Vectorised distances and their gradients. `Points.distance` is the reference that they match.

Nodes are stored in *tiles*: arrays with a row for each quantity and `TILE_SIZE` columns, called
*lanes*. Every inner loop runs over the lanes, so the compiler turns it into SIMD instructions.

A node is first expanded into *terms*, each of which combines with the other node's same term in
one operation:

| Terms, in order | A pair takes their |
|---|---|
| The coordinates | difference |
| Half of each part's gate weight, and then the height | sum |
| The square root of the conformal factor in each curved part | product |

The gradient of a product is taken with respect to its logarithm. So the two nodes of a pair have
the same gradient, except that its sign is opposite for the coordinates.
"""

from typing import Any, NamedTuple

import numpy as np

from geomoe._jit import Array, subroutine
from geomoe._jit.simd import aligned_zeros
from geomoe.embedding.points import Points, gate_weights, sqrt_conformal_factor
from geomoe.embedding.spaces import KINDS, Space

TILE_SIZE = 256
EUCLIDEAN, HYPERBOLIC, SPHERICAL, MANHATTAN, MAXIMUM = range(len(KINDS))

# Numba would promote a whole expression to float64 for one plain literal.
f32 = np.float32
ZERO, HALF, ONE, TWO, TINY = f32(0), f32(0.5), f32(1), f32(2), f32(1e-24)

_SQRT_HALF_BITS = 0x3F3504F3  # The bit pattern of sqrt(1 / 2) in float32.


class TermLayout(NamedTuple):
    """A `Space` in the form that kernels take: which row of a tile holds which term."""

    kinds: Array  # Each part's position in `KINDS`.
    bounds: Array  # Part `p` has its coordinates in the rows `range(bounds[p], bounds[p + 1])`.
    conformal_rows: Array  # The row of each part's conformal term. Flat parts have none.
    gated: bool
    has_height: bool
    sum_start: int  # The first row that a pair adds.
    product_start: int  # The first row that a pair multiplies. Any height is in the row before.
    num_rows: int


class Workspace(NamedTuple):
    """One thread's intermediate values for a tile of pairs, with a lane for each pair."""

    pair_terms: Array
    gradient: Array  # The gradient of the loss with respect to each term of the first node.
    squared_norms: Array  # The squared Euclidean norm of each part's coordinate differences.
    part_distances: Array
    base_distance: Array  # The distance before the heights are added.
    distance: Array
    distance_gradient: Array  # The derivative of the loss with respect to `distance`.
    chain_factor: Array  # The running product of the chain rule in `backpropagate`.
    scratch: Array


def term_layout(space: Space) -> TermLayout:
    product_start = space.num_coordinates + len(space.parts) * space.gated + space.raised
    num_curved = np.cumsum(np.abs(space.signs))
    return TermLayout(
        kinds=np.array([KINDS.index(kind) for kind, _ in space.parts]),
        bounds=np.array([0, *(columns.stop for columns in space.slices)]),
        conformal_rows=product_start + num_curved - 1,
        gated=space.gated,
        has_height=space.raised,
        sum_start=space.num_coordinates,
        product_start=product_start,
        num_rows=product_start + int(num_curved[-1]),
    )


def new_workspace(layout: TermLayout) -> Workspace:
    by_term = aligned_zeros(2, layout.num_rows, TILE_SIZE, dtype=f32)
    by_part = aligned_zeros(2, len(layout.kinds), TILE_SIZE, dtype=f32)
    return Workspace(*by_term, *by_part, *aligned_zeros(5, TILE_SIZE, dtype=f32))


def node_terms(points: Points) -> Array:
    """Return the terms of every node, in tiles."""
    space, table = points.space, points.table.astype(np.float64)
    terms = [table[:, : space.num_coordinates]]
    if space.gated:
        terms.append(gate_weights(space, table) / 2)
    if space.raised:
        terms.append(table[:, -1])
    for columns, sign in zip(space.slices, space.signs, strict=True):
        if sign:
            terms.append(sqrt_conformal_factor(table[:, columns], sign))
    return to_tiles(np.column_stack(terms))


def to_tiles(table: Array) -> Array:
    """Return tiles with row `i` at `[i // TILE_SIZE, :, i % TILE_SIZE]`, padded with zeros."""
    padded = np.pad(table.astype(f32), ((0, -len(table) % TILE_SIZE), (0, 0)))
    tiles = aligned_zeros(len(padded) // TILE_SIZE, table.shape[1], TILE_SIZE, dtype=f32)
    tiles[:] = padded.reshape(-1, TILE_SIZE, table.shape[1]).transpose(0, 2, 1)
    return tiles


def from_tiles(tiles: Array, num_nodes: int) -> Array:
    """Undo `to_tiles`, and return a table with a row for each node."""
    return tiles.transpose(0, 2, 1).reshape(-1, tiles.shape[1])[:num_nodes].copy()


@subroutine
def pair_with_node(
    layout: TermLayout, out: Array, terms: Array, start: int, end: int, tiles: Array, node: int
) -> None:
    """Combine lanes `start` to `end` of the tile `terms` with one `node` of `tiles`, into `out`."""
    tile, node_lane = node // TILE_SIZE, node % TILE_SIZE
    first, last = np.uint64(start), np.uint64(end)  # Unsigned indices need no wraparound check.
    for row in range(layout.product_start):
        term = tiles[tile, row, node_lane]
        term = term if row >= layout.sum_start else -term
        for lane in range(first, last):
            out[row, lane] = terms[row, lane] + term
    for row in range(layout.product_start, layout.num_rows):
        term = tiles[tile, row, node_lane]
        for lane in range(first, last):
            out[row, lane] = terms[row, lane] * term


@subroutine
def compute_distances(layout: TermLayout, radii: Array, work: Workspace) -> None:
    """Fill `work.distance` from `work.pair_terms`, and keep what `backpropagate` needs."""
    pairs, parts, base = work.pair_terms, work.part_distances, work.base_distance
    for lane in range(TILE_SIZE):
        base[lane] = ZERO
    for part in range(len(layout.kinds)):
        _compute_part_distances(layout, part, TWO * radii[part], work)
        if layout.gated:
            for lane in range(TILE_SIZE):
                base[lane] += pairs[layout.sum_start + part, lane] * parts[part, lane] ** 2
        else:
            for lane in range(TILE_SIZE):
                base[lane] += parts[part, lane] ** 2
    has_height, distance = f32(layout.has_height), work.distance
    for lane in range(TILE_SIZE):
        base[lane] = np.sqrt(base[lane] + TINY)
        distance[lane] = base[lane] + has_height * pairs[layout.product_start - 1, lane]


@subroutine
def _compute_part_distances(layout: TermLayout, part: int, diameter: Any, work: Workspace) -> None:
    """Fill one part's row of `work.part_distances`. `diameter` is twice the part's radius."""
    kind, pairs, conformal = layout.kinds[part], work.pair_terms, layout.conformal_rows[part]
    out, squares = work.part_distances[part], work.squared_norms[part]
    for lane in range(TILE_SIZE):
        out[lane], squares[lane] = ZERO, TINY
    for row in range(layout.bounds[part], layout.bounds[part + 1]):
        if kind == MANHATTAN:
            for lane in range(TILE_SIZE):
                out[lane] += abs(pairs[row, lane])
        elif kind == MAXIMUM:
            for lane in range(TILE_SIZE):
                out[lane] = max(out[lane], abs(pairs[row, lane]))
        else:
            for lane in range(TILE_SIZE):
                squares[lane] += pairs[row, lane] * pairs[row, lane]
    if kind == EUCLIDEAN:
        for lane in range(TILE_SIZE):
            out[lane] = np.sqrt(squares[lane])
    elif kind == HYPERBOLIC:
        for lane in range(TILE_SIZE):
            out[lane] = diameter * arcsinh(HALF * pairs[conformal, lane] * np.sqrt(squares[lane]))
    elif kind == SPHERICAL:
        for lane in range(TILE_SIZE):
            chord = min(HALF * pairs[conformal, lane] * np.sqrt(squares[lane]), ONE)
            out[lane] = diameter * arcsin(chord)


@subroutine
def backpropagate(
    layout: TermLayout, radii: Array, softness: Any, work: Workspace, radius_gradient: Array
) -> None:
    """Propagate `work.distance_gradient` back through the last call of `compute_distances`.

    The results are added to `work.gradient`, and to `radius_gradient`, which is with respect to
    the logarithm of each radius. Under the maximum norm, all coordinates that are within the
    fraction `softness` of the greatest share its gradient.
    """
    pairs, gradient, factor = work.pair_terms, work.gradient, work.chain_factor
    upstream = work.distance_gradient
    if layout.has_height:
        for lane in range(TILE_SIZE):
            gradient[layout.product_start - 1, lane] += upstream[lane]
    for part in range(len(layout.kinds)):
        part_distance, weight_row = work.part_distances[part], layout.sum_start + part
        for lane in range(TILE_SIZE):
            factor[lane] = upstream[lane] * part_distance[lane] / work.base_distance[lane]
        if layout.gated:
            for lane in range(TILE_SIZE):
                gradient[weight_row, lane] += HALF * factor[lane] * part_distance[lane]
                factor[lane] *= pairs[weight_row, lane]
        if layout.kinds[part] == MANHATTAN:
            for row in range(layout.bounds[part], layout.bounds[part + 1]):
                for lane in range(TILE_SIZE):
                    gradient[row, lane] += factor[lane] * np.copysign(ONE, pairs[row, lane])
        elif layout.kinds[part] == MAXIMUM:
            _backpropagate_maximum(layout, part, softness, work)
        else:
            radius_gradient[part] += _backpropagate_riemannian(
                layout, part, TWO * radii[part], work
            )


@subroutine
def _backpropagate_maximum(layout: TermLayout, part: int, softness: Any, work: Workspace) -> None:
    """Divide the gradient among the coordinates, by how far each exceeds the soft threshold."""
    pairs, greatest = work.pair_terms, work.part_distances[part]
    total, factor = work.scratch, work.chain_factor
    start, end, threshold = layout.bounds[part], layout.bounds[part + 1], ONE - softness
    for lane in range(TILE_SIZE):
        total[lane] = TINY
    for row in range(start, end):
        for lane in range(TILE_SIZE):
            total[lane] += max(abs(pairs[row, lane]) - threshold * greatest[lane], ZERO)
    for lane in range(TILE_SIZE):
        factor[lane] /= total[lane]
    for row in range(start, end):
        for lane in range(TILE_SIZE):
            excess = max(abs(pairs[row, lane]) - threshold * greatest[lane], ZERO)
            work.gradient[row, lane] += factor[lane] * np.copysign(excess, pairs[row, lane])


@subroutine
def _backpropagate_riemannian(layout: TermLayout, part: int, diameter: Any, work: Workspace) -> Any:
    """Add to `work.gradient` for a Euclidean, hyperbolic or spherical part.

    Returns:
        The gradient with respect to the logarithm of the part's radius.
    """
    pairs, gradient, factor = work.pair_terms, work.gradient, work.chain_factor
    part_distance, squares = work.part_distances[part], work.squared_norms[part]
    conformal, radius_gradient = layout.conformal_rows[part], ZERO
    if layout.kinds[part] == EUCLIDEAN:
        for lane in range(TILE_SIZE):
            factor[lane] /= part_distance[lane]
    else:
        sign = ONE if layout.kinds[part] == SPHERICAL else -ONE
        for lane in range(TILE_SIZE):
            radius_gradient += factor[lane] * part_distance[lane]
        for lane in range(TILE_SIZE):
            chord = HALF * pairs[conformal, lane] * np.sqrt(squares[lane])
            derivative = diameter / np.sqrt(max(ONE - sign * chord * chord, f32(1e-4)))
            log_chord_gradient = factor[lane] * derivative * chord
            gradient[conformal, lane] += log_chord_gradient
            factor[lane] = log_chord_gradient / squares[lane]
    for row in range(layout.bounds[part], layout.bounds[part + 1]):
        for lane in range(TILE_SIZE):
            gradient[row, lane] += factor[lane] * pairs[row, lane]
    return radius_gradient


# The compiler cannot vectorise a loop that calls the C library, so these three use arithmetic only.


@subroutine
def _log(x: Any) -> Any:
    """Approximate `log(x)` from the exponent bits, and an `artanh` series for the mantissa."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> 23)
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - ONE) / (mantissa + ONE)
    s2 = s * s
    series = TWO + s2 * (f32(2 / 3) + s2 * (f32(0.4) + s2 * f32(2 / 7)))
    return f32(exponent) * f32(0.69314718) + s * series


@subroutine
def arcsinh(x: Any) -> Any:
    """Approximate `arcsinh(x)` in float32, for `x >= 0`."""
    x2 = x * x
    near_zero = x * (ONE - x2 * (f32(1 / 6) - x2 * f32(3 / 40)))
    elsewhere = _log(x + np.sqrt(x2 + ONE))
    return near_zero if x < f32(0.1) else elsewhere


@subroutine
def arcsin(x: Any) -> Any:
    """Approximate `arcsin(x)` in float32, for `0 <= x <= 1` (Abramowitz and Stegun, 4.4.46)."""
    x2 = x * x
    near_zero = x * (ONE + x2 * (f32(1 / 6) + x2 * f32(3 / 40)))
    tail = f32(-0.0170881256) + x * (f32(0.0066700901) - x * f32(0.0012624911))
    tail = f32(-0.0501743046) + x * (f32(0.0308918810) + x * tail)
    tail = f32(-0.2145988016) + x * (f32(0.0889789874) + x * tail)
    elsewhere = f32(np.pi / 2) - np.sqrt(ONE - x) * (f32(1.5707963050) + x * tail)
    return near_zero if x < f32(0.1) else elsewhere
