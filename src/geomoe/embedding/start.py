"""Where points start: classical scaling of each component, dealt out among a space's parts."""

import numpy as np

from geomoe._jit import Array
from geomoe._util.blas import fixed_blas_threads
from geomoe.embedding.elementary import F
from geomoe.embedding.points import Points, conformal_root
from geomoe.embedding.spaces import Space
from geomoe.embedding.stress import Wanted

_PIVOTS = 256
_LEAST_SCALED = 8  # A smaller component finds its shape from anywhere.
_NOISE = 0.01
_SHELL_THICKNESS = 0.2
_NODES_AT_ONCE = 4096
_RADII = {-1: 0.4, 0: 1.0, 1: 0.8}


@fixed_blas_threads()
def classical_scaling(wanted: Wanted, dimensions: int, rng: np.random.Generator) -> Array:
    """By landmarks (de Silva and Tenenbaum 2004). Each group's anchors are its own nodes."""
    flat = rng.normal(0, _NOISE, (len(wanted.group), dimensions))
    for group in np.flatnonzero(wanted.anchors >= _LEAST_SCALED).tolist():
        inverses = wanted.block(group)[:_PIVOTS].astype(np.float64)
        squares = np.divide(1, inverses**2, out=np.zeros_like(inverses), where=inverses > 0)
        among = squares[:, : len(squares)]
        centred = among - among.mean(0) - among.mean(1)[:, None] + among.mean()
        values, vectors = np.linalg.eigh(-centred / 2)
        kept = np.flatnonzero(values > 1e-6 * values[-1])[::-1][:dimensions]
        found = (among.mean(1) - squares.T) @ vectors[:, kept] / (2 * np.sqrt(values[kept]))
        flat[wanted.members[group] : wanted.members[group + 1], : len(kept)] += found
    return flat


def starting_points(space: Space, flat: Array, guide: Array, unit: float) -> Points:
    """The widest directions go to the parts in turn, so that each has some."""
    turns = np.concatenate([np.arange(width) for _, width in space.parts])
    table = np.zeros((len(flat), space.dimensions))
    table[:, np.argsort(turns, kind="stable")] = flat[:, : space.coordinates]
    for (kind, _), span, sign in zip(space.parts, space.spans, space.signs, strict=True):
        if sign:
            norms = np.linalg.norm(table[:, span], axis=1, keepdims=True)
            halves = norms / (2 * _RADII[sign])
            bent = np.tanh(np.minimum(halves, 4)) if sign < 0 else np.tan(np.minimum(halves, 1.4))
            table[:, span] *= bent / norms
        elif kind == "manhattan":
            table[:, span] /= 2
    if space.gated:
        table[:, space.coordinates] = guide
    radii = np.array([_RADII[sign] for sign in space.signs], F)
    if space.signs == [1] and (shell := _shell(flat[:, : space.coordinates + 1])):
        table[:, : space.coordinates], radii[0] = shell
    return Points(space, table.astype(F), radii, unit)


@fixed_blas_threads()
def _shell(flat: Array) -> tuple[Array, float] | None:
    """Stereographic coordinates and a radius, if the points lie around a sphere.

    With one direction fewer, its far side would be folded onto its near side.
    """
    fitted = np.linalg.lstsq(np.column_stack([2 * flat, np.ones(len(flat))]), (flat**2).sum(1))[0]
    outward = flat - fitted[:-1]
    lengths = np.linalg.norm(outward, axis=1, keepdims=True)
    if lengths.std() > _SHELL_THICKNESS * lengths.mean() or lengths.mean() > 2 * _RADII[1]:
        return None
    directions = outward / lengths
    height = directions[:, -1:] * np.copysign(1, directions[:, -1].mean())
    return directions[:, :-1] / np.maximum(1 + height, 1e-3), 0.8 * float(lengths.mean())


def beside_nearest(anchors: Points, wanted: Wanted, rng: np.random.Generator) -> Points:
    """Each node a little way from its nearest anchor, whose gate it takes."""
    nearest = np.zeros(len(wanted.group), np.int64)
    for group, first in enumerate(wanted.first_anchor):
        block, own = wanted.block(group), nearest[wanted.members[group] :]
        for start in range(0, block.shape[1], _NODES_AT_ONCE):
            found = block[:, start : start + _NODES_AT_ONCE].argmax(0)
            own[start : start + len(found)] = first + found
    return shaken(anchors.rows(nearest), rng)


def shaken(points: Points, rng: np.random.Generator) -> Points:
    """In place. Points that coincide would never part."""
    for span, sign in zip(points.space.spans, points.space.signs, strict=True):
        part = points.table[:, span]
        room = conformal_root(part, sign)[:, None] ** -2 if sign < 0 else 1
        part += room * rng.uniform(-_NOISE, _NOISE, part.shape)
    return points
