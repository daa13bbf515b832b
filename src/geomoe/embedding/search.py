"""Tries each space briefly, fits the most promising in full, and scores the best."""

from typing import Literal, NamedTuple

import numpy as np

from geomoe._jit import Array
from geomoe.embedding.components import Components
from geomoe.embedding.context import Context
from geomoe.embedding.descent import Fit
from geomoe.embedding.guide import Guide, node_curvature, standardised
from geomoe.embedding.landmarks import FEW_DIMENSIONS, MOST_LANDMARKS, Landmarks
from geomoe.embedding.points import Points
from geomoe.embedding.ranking import fit_ranks
from geomoe.embedding.scores import Distortion, Precision, distortions, mean_average_precision
from geomoe.embedding.spaces import Space
from geomoe.graph import Graph

Objective = Literal["distance", "ranking"]


class Effort(NamedTuple):
    """Steps on distances, and then on ranks."""

    distances: int
    ranks: int = 0


TRIAL = {"distance": Effort(400), "ranking": Effort(100, 100)}
FULL = {"distance": Effort(6000), "ranking": Effort(400, 1000)}
_ON_A_LARGE_GRAPH = Effort(1000, 400)
_FINALISTS = 4
_MARGIN = 5e-4  # A loss that is no further below the Euclidean one is not worth another space.


class Scored(NamedTuple):
    """Points in the components' order."""

    points: Points
    distortion: Distortion
    precision: Precision


class Found(NamedTuple):
    components: Components
    best: Scored
    euclidean: Scored
    trials: dict[Space, float]  # The loss of each after a short fit.


def search(
    graph: Graph,
    spaces: list[Space],
    objective: Objective,
    context: Context,
    guide: Guide = node_curvature,
) -> Found:
    """``spaces`` have the same dimensions, and the graph has an edge."""
    components = Components.of(graph, context.rng("order"))
    # Ranks need each node's neighbours, which landmarks lack: a piece of the graph chooses.
    in_part = objective == "ranking" and len(components.nodes) > MOST_LANDMARKS
    judged = components.piece(MOST_LANDMARKS, context.rng("piece")) if in_part else components
    fitter = _Fitter(graph, judged, spaces, context, guide)
    flat, finalists = Space((("euclidean", spaces[0].dimensions),)), spaces
    trials = {}
    if len(spaces) > 1:
        tried = fitter.fit("Trying spaces", spaces, TRIAL[objective])
        trials = {space: fit.loss for space, fit in zip(spaces, tried, strict=True)}
        finalists = _most_promising(trials)
    fitted = list(dict.fromkeys([*finalists, flat]))
    effort = FULL[objective]
    if flat.dimensions <= FEW_DIMENSIONS:  # Where ranks cannot undo a tangled start.
        effort = effort._replace(distances=FULL["distance"].distances)
    fits = dict(zip(fitted, fitter.fit("Fitting", fitted, effort), strict=True))
    kept = _best_and_flat(fits, spaces, flat)
    if in_part:
        fitter = _Fitter(graph, components, kept, context, guide)
        fits = dict(zip(kept, fitter.fit("Fitting", kept, _ON_A_LARGE_GRAPH), strict=True))
        kept = _best_and_flat(fits, spaces, flat)  # What won on the piece can lose on the whole.
    points = [fits[space].points for space in kept]
    if objective == "distance":
        points = fitter.landmarks.with_the_rest(points)
    is_exact = len(fitter.landmarks.nodes) == len(components.nodes)
    del fitter  # Its distances take most of the memory.
    scored = [
        Scored(own, distortion, mean_average_precision(components, own, is_exact, context))
        for own, distortion in zip(
            points, distortions(components, points, is_exact, context), strict=True
        )
    ]
    return Found(components, scored[0], scored[-1], trials)


def _best_and_flat(fits: dict[Space, Fit], allowed: list[Space], flat: Space) -> list[Space]:
    """One space where they are the same."""
    offered = [space for space in fits if space in allowed]
    best = min(offered, key=lambda space: fits[space].loss - _MARGIN * (space == flat))
    return list(dict.fromkeys([best, flat]))


def _most_promising(trials: dict[Space, float]) -> list[Space]:
    """The best of each name comes before any second, since some kinds are slow to settle."""
    ranked = sorted(trials, key=trials.__getitem__)
    names = [space.name for space in ranked]
    rank_in_name = {space: names[:place].count(space.name) for place, space in enumerate(ranked)}
    return sorted(ranked, key=rank_in_name.__getitem__)[:_FINALISTS]


class _Fitter:
    def __init__(
        self,
        graph: Graph,
        components: Components,
        spaces: list[Space],
        context: Context,
        guide: Guide,
    ) -> None:
        self.landmarks = Landmarks(components, spaces[0].dimensions, context)
        self._context, nodes = context, components.nodes[self.landmarks.nodes]
        self._guide = np.zeros(len(nodes))
        if any(space.gated for space in spaces):
            self._guide = standardised(guide(graph, nodes, context.threads))

    def fit(self, title: str, spaces: list[Space], effort: Effort) -> list[Fit]:
        landmarks, context = self.landmarks, self._context

        def by_distances(space: Space, signal: Array) -> Fit:
            return landmarks.fit(space, self._guide, effort.distances, signal)

        def by_ranks(start: Points, signal: Array) -> Fit:
            points = fit_ranks(start, landmarks.components, effort.ranks, context.seed, signal)
            precision = mean_average_precision(landmarks.components, points, False, context)
            return Fit(points, 1 - precision.mean.value)

        fits = context.each(title, by_distances, spaces)
        if not effort.ranks:
            return fits
        return context.each(title, by_ranks, landmarks.with_the_rest([fit.points for fit in fits]))
