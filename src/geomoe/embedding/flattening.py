"""Points in two dimensions, for a picture."""

import numpy as np
from scipy.linalg import eigh

from geomoe._jit import Array
from geomoe.embedding.points import Points
from geomoe.embedding.scanning import Scanner

_CENTRING_STEPS = 50


def flattened(points: Points) -> tuple[Array, bool]:
    """Positions within the unit square, and whether they are in the Poincare disk."""
    space, count = points.space, len(points.table)
    if [kind for kind, _ in space.parts] == ["hyperbolic"]:
        return _in_disk(points.table[:, : space.coordinates].astype(np.float64)), True
    squares = Scanner(points).block(np.arange(count), 0, count).astype(np.float64) ** 2
    np.fill_diagonal(squares, 0)
    centred = squares - squares.mean(0) - squares.mean(1)[:, None] + squares.mean()
    values, vectors = eigh(-centred / 2, subset_by_index=(count - 2, count - 1))
    plane = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1]
    plane -= (plane.max(0) + plane.min(0)) / 2
    return plane / (np.abs(plane).max() or 1), False


def _in_disk(ball: Array) -> Array:
    """Moves the points' middle to the centre. Each then keeps its distance from there."""
    for _ in range(_CENTRING_STEPS):
        shift = -ball.mean(0) / 2
        along, own, its = 2 * ball @ shift, (ball**2).sum(1), shift @ shift
        moved = (1 + along + own)[:, None] * shift + (1 - its) * ball
        ball = moved / (1 + along + own * its)[:, None]
    ball = np.pad(ball, ((0, 0), (0, 1)))
    plane = ball @ np.linalg.svd(ball, full_matrices=False)[2][:2].T
    lengths = np.linalg.norm(plane, axis=1) + 1e-12
    disk: Array = plane * (np.linalg.norm(ball, axis=1) / lengths)[:, None]
    return disk
