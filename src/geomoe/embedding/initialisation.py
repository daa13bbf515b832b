"""Initial values for a fit: coordinates from landmark MDS, and gates from node curvature."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from geomoe._jit import Array
from geomoe._util.blas import fixed_blas_threads
from geomoe._util.ranks import single_process
from geomoe.curvature.definition import Definition, Method
from geomoe.curvature.measuring import measure_edges
from geomoe.embedding.points import Points, sqrt_conformal_factor
from geomoe.embedding.spaces import Space
from geomoe.embedding.stress import TargetDistances
from geomoe.graph import Graph

_MDS_LANDMARKS = 256
# An eigenvalue, or a gap between two, counts as zero below this fraction of the greatest one.
_EIGENVALUE_TOLERANCE = 1e-6
_JITTER = 0.01
_INITIAL_RADII = {-1: 0.4, 0: 1.0, 1: 0.8}  # The keys are signs of curvature.
_MAX_SPHERE_DEVIATION = 0.2  # This bounds the relative spread of the distances from the centre.
_CHUNK_SIZE = 4096
_MAX_CURVATURE_EDGES = 16
_MAX_EXACT_DEGREE_PRODUCT = 10_000  # Exact transport is too slow for an edge between larger hubs.


@fixed_blas_threads()
def landmark_mds(targets: TargetDistances, dimensions: int, rng: np.random.Generator) -> Array:
    """Return Euclidean coordinates by landmark MDS (de Silva and Tenenbaum 2004), with jitter.

    MDS runs separately on each group of `targets`, whose anchors must be among that group's nodes.
    The columns are in order of decreasing variance.
    """
    coordinates = rng.normal(0, _JITTER, (len(targets.groups), dimensions))
    for group in range(len(targets.num_anchors)):
        inverses = targets.matrix(group)[:_MDS_LANDMARKS].astype(np.float64)
        squares = np.divide(1, inverses**2, out=np.zeros_like(inverses), where=inverses > 0)
        landmark_squares = squares[:, : len(squares)]
        axes = _principal_axes(gram_matrix(landmark_squares), dimensions, rng)
        nodes = slice(*targets.bounds[group : group + 2])
        coordinates[nodes, : axes.shape[1]] += (landmark_squares.mean(1) - squares.T) @ axes / 2
    return coordinates


def _principal_axes(gram: Array, count: int, rng: np.random.Generator) -> Array:
    """Return up to `count` leading eigenvectors, each divided by the root of its eigenvalue.

    The eigensolver's signs, and its basis where eigenvalues tie, depend on the BLAS kernel. So the
    basis is chosen again, by projecting random vectors onto each whole eigenspace and
    orthonormalising them. That also decides which part to keep of an eigenspace that does not fit.
    """
    values, vectors = np.linalg.eigh(gram)
    tolerance = _EIGENVALUE_TOLERANCE * values[-1]
    positive = np.flatnonzero(values > tolerance)[::-1]
    values, vectors = values[positive], vectors[:, positive]
    probes, axes = rng.normal(size=(len(gram), count)), vectors[:, :count].copy()
    starts = np.flatnonzero(-np.diff(values, prepend=np.inf) > tolerance)
    for start, end in pairwise([*starts, len(values)]):
        if start >= count:
            break
        basis = vectors[:, start:end]
        rotation, triangle = np.linalg.qr(basis.T @ probes[:, start:end])
        rotation *= np.sign(triangle.diagonal())
        axes[:, start:end] = basis / np.sqrt(values[start:end]) @ rotation
    return axes


def gram_matrix(squares: Array) -> Array:
    """Return the inner products of centred points, by double-centring their squared distances."""
    centred: Array = squares - squares.mean(0) - squares.mean(1)[:, None] + squares.mean()
    return -centred / 2


def initial_points(space: Space, mds: Array, gates: Array, unit: float) -> Points:
    """Map the coordinates from `landmark_mds` into `space`.

    The parts take the axes in turn, so that every part gets some of the highest variance. A
    curved part takes the exponential map of its axes at the origin. Heights start at zero.
    """
    axis_within_part = np.concatenate([np.arange(width) for _, width in space.parts])
    table = np.zeros((len(mds), space.dimensions))
    table[:, np.argsort(axis_within_part, kind="stable")] = mds[:, : space.num_coordinates]
    for (kind, _), columns, sign in zip(space.parts, space.slices, space.signs, strict=True):
        if sign:
            norms = np.linalg.norm(table[:, columns], axis=1, keepdims=True)
            angle = norms / (2 * _INITIAL_RADII[sign])
            mapped = np.tanh(np.minimum(angle, 4)) if sign < 0 else np.tan(np.minimum(angle, 1.4))
            table[:, columns] *= mapped / norms
        elif kind == "manhattan":
            table[:, columns] /= 2
    if space.gated:
        table[:, space.num_coordinates] = gates
    radii = np.array([_INITIAL_RADII[sign] for sign in space.signs], np.float32)
    if space.signs == [1] and (sphere := _fit_sphere(mds[:, : space.num_coordinates + 1])):
        table[:, : space.num_coordinates], radii[0] = sphere
    return Points(space, table.astype(np.float32), radii, unit)


@fixed_blas_threads()
def _fit_sphere(mds: Array) -> tuple[Array, float] | None:
    """Return stereographic coordinates and a radius if the points lie near a sphere, else `None`.

    `mds` has one more axis than the sphere has dimensions. Without that axis, the sphere's far
    side would be folded onto its near side.
    """
    design = np.column_stack([2 * mds, np.ones(len(mds))])
    centre = np.linalg.lstsq(design, (mds**2).sum(1))[0][:-1]
    norms = np.linalg.norm(mds - centre, axis=1, keepdims=True)
    if norms.std() > _MAX_SPHERE_DEVIATION * norms.mean() or norms.mean() > 2 * _INITIAL_RADII[1]:
        return None
    directions = (mds - centre) / norms
    polar = directions[:, -1:] * np.copysign(1, directions[:, -1].mean())
    return directions[:, :-1] / np.maximum(1 + polar, 1e-3), 0.8 * float(norms.mean())


def start_at_nearest_anchor(
    anchors: Points, targets: TargetDistances, rng: np.random.Generator
) -> Points:
    """Return a jittered copy of each node's nearest anchor, with the same gate and height."""
    nearest = []
    for group, first_anchor in enumerate(targets.first_anchor):
        inverses = targets.matrix(group)
        for start in range(0, inverses.shape[1], _CHUNK_SIZE):  # `argmax` copies its input.
            nearest.append(first_anchor + inverses[:, start : start + _CHUNK_SIZE].argmax(0))
    return jitter(anchors.select(np.concatenate(nearest)), rng)


def jitter(points: Points, rng: np.random.Generator) -> Points:
    """Add noise to the coordinates in place, since points that coincide would never separate."""
    for columns, sign in zip(points.space.slices, points.space.signs, strict=True):
        part = points.table[:, columns]
        # The noise shrinks towards the boundary of the Poincaré ball, so points stay inside it.
        scale = sqrt_conformal_factor(part, sign)[:, None] ** -2 if sign < 0 else 1
        part += scale * rng.uniform(-_JITTER, _JITTER, part.shape)
    return points


def node_curvature(graph: Graph, nodes: Array, threads: int) -> Array:
    """Estimate the Ollivier-Ricci curvature of nodes that have edges, ignoring any lengths.

    A node's value is the mean over up to 16 of its edges, evenly spaced in its adjacency list.
    Edges between hubs use Jost and Liu's lower bound.
    """
    counts = np.minimum(graph.degrees[nodes], _MAX_CURVATURE_EDGES)
    rows = np.repeat(np.arange(len(nodes)), counts)
    sources, ranks = nodes[rows], np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    arcs = graph.indptr[sources] + ranks * graph.degrees[sources] // counts[rows]
    edges, values = np.stack([sources, graph.indices[arcs]], axis=1), np.zeros(len(rows))
    is_exact = graph.degrees[edges].prod(1) <= _MAX_EXACT_DEGREE_PRODUCT
    masks: dict[Method, Array] = {"exact": is_exact, "jost-liu": ~is_exact}
    unweighted = replace(graph, lengths=None)
    with single_process():  # A program may fit an embedding on one rank only.
        for method, mask in masks.items():
            values[mask] = measure_edges(
                unweighted, edges[mask], Definition(method), threads=threads
            )
    means: Array = np.bincount(rows, values) / counts
    return means
