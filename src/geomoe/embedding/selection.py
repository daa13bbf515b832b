"""Selects a space: tries each candidate briefly, fits the best few in full, and scores the winner.

Euclidean space is always fitted too, as the baseline that the winner is compared with.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from geomoe._jit import Array
from geomoe.embedding.components import Components
from geomoe.embedding.initialisation import node_curvature
from geomoe.embedding.landmarks import (
    LOW_DIMENSIONS,
    MAX_LANDMARKS,
    Landmarks,
    landmark_counts,
    sample_size,
)
from geomoe.embedding.metrics import Evaluation, evaluate, mean_average_precision
from geomoe.embedding.points import Points
from geomoe.embedding.ranking import fit_ranking
from geomoe.embedding.runner import Runner
from geomoe.embedding.spaces import Space
from geomoe.embedding.stress import Fit
from geomoe.graph import Graph

Objective = Literal["distance", "ranking"]
GateInitialiser = Callable[[Graph, Array, int], Array]
"""A function of a graph, some of its nodes and a thread count that gives each node a number."""


class Steps(NamedTuple):
    """The number of optimiser steps for each objective. A ranking starts from a distance fit."""

    distance: int
    ranking: int = 0


TRIAL_STEPS = {"distance": Steps(400), "ranking": Steps(100, 100)}
FULL_STEPS = {"distance": Steps(6000), "ranking": Steps(400, 1000)}
_LARGE_RANKING_STEPS = Steps(1000, 400)
_NUM_FINALISTS = 4
_EUCLIDEAN_MARGIN = 5e-4  # Another space must beat the Euclidean loss by this much to be chosen.


class Selection(NamedTuple):
    """The scored fits of the chosen space and of the Euclidean baseline, which may be the same."""

    components: Components
    best: Evaluation
    euclidean: Evaluation
    trial_losses: dict[Space, float]  # This is empty if there was only one candidate.


def embed_graph(
    graph: Graph,
    spaces: list[Space],
    objective: Objective,
    runner: Runner,
    gate_initialiser: GateInitialiser = node_curvature,
) -> Selection:
    """Embed a graph that has at least one edge in the best of `spaces`.

    The spaces must have equal dimensions. A mixture's gates start at the standardised values of
    `gate_initialiser`, which the benchmarks replace for their controls.
    """
    whole = Components.from_graph(graph, runner.rng("order"))
    components, originals = whole.without_copies()
    # A ranking needs each node's neighbours, which a sample of landmarks lacks. So on a large
    # graph, the space is selected on a connected subgraph.
    sample, size = components, sample_size(components)
    if objective == "ranking" and len(components.nodes) > MAX_LANDMARKS:
        sample = components.subgraph(size, runner.rng("piece"))
    fitter = _Fitter(graph, sample, spaces, runner, gate_initialiser, size)
    is_only_a_sample = (
        sample is not components or len(fitter.landmarks.nodes) < landmark_counts(sample).sum()
    )

    finalists, trial_losses = spaces, {}
    if len(spaces) > 1:
        trials = fitter.fit("Trying spaces", spaces, TRIAL_STEPS[objective])
        trial_losses = {space: fit.loss for space, fit in trials.items()}
        finalists = _choose_finalists(trial_losses)

    euclidean, steps = Space((("euclidean", spaces[0].dimensions),)), FULL_STEPS[objective]
    # In few dimensions, a ranking cannot untangle a poor start, so the distances get a full fit.
    if euclidean.dimensions <= LOW_DIMENSIONS:
        steps = steps._replace(distance=FULL_STEPS["distance"].distance)
    chosen = list(dict.fromkeys([*finalists, euclidean]))
    # The sample needs a full fit only to choose among several finalists, or if it is the result.
    if len(finalists) > 1 or not is_only_a_sample:
        fits = fitter.fit("Fitting", chosen, steps)
        chosen = _best_and_euclidean(fits, spaces, euclidean)
    if is_only_a_sample:  # The winner on the sample can still lose on the whole graph.
        fitter = _Fitter(graph, components, chosen, runner, gate_initialiser)
        fits = fitter.fit("Fitting", chosen, _LARGE_RANKING_STEPS if steps.ranking else steps)
        chosen = _best_and_euclidean(fits, spaces, euclidean)

    points = [fits[space].points for space in chosen]
    if objective == "distance":
        points = fitter.landmarks.extend_to_all_nodes(points)
    del fitter  # Its target distances take most of the memory.
    exact = landmark_counts(whole).sum() == len(whole.nodes)
    evaluations = evaluate(whole, [fit.select(originals) for fit in points], exact, runner)
    return Selection(whole, evaluations[0], evaluations[-1], trial_losses)


def _best_and_euclidean(
    fits: dict[Space, Fit], allowed: list[Space], euclidean: Space
) -> list[Space]:
    """Return the best allowed space and then the Euclidean one, or one space if they coincide."""
    best = min(
        (space for space in fits if space in allowed),
        key=lambda space: fits[space].loss - _EUCLIDEAN_MARGIN * (space == euclidean),
    )
    return list(dict.fromkeys([best, euclidean]))


def _choose_finalists(losses: dict[Space, float]) -> list[Space]:
    """Return the spaces to fit in full.

    The best space of each name comes before the second best of any, since some kinds of space
    converge slowly and look worse in a short trial than they are.
    """
    ranked = sorted(losses, key=losses.__getitem__)
    names = [space.name for space in ranked]
    rank_in_name = {space: names[:rank].count(space.name) for rank, space in enumerate(ranked)}
    return sorted(ranked, key=rank_in_name.__getitem__)[:_NUM_FINALISTS]


class _Fitter:
    """Fits several spaces in parallel, from the same landmarks and initial gates."""

    def __init__(
        self,
        graph: Graph,
        components: Components,
        spaces: list[Space],
        runner: Runner,
        gate_initialiser: GateInitialiser,
        max_landmarks: int = MAX_LANDMARKS,
    ) -> None:
        self.landmarks = Landmarks(components, spaces[0].dimensions, runner, max_landmarks)
        self._runner = runner
        self._gates = np.zeros(len(self.landmarks.nodes))
        if any(space.gated for space in spaces):
            values = gate_initialiser(graph, components.nodes[self.landmarks.nodes], runner.threads)
            self._gates = np.clip((values - values.mean()) / (values.std() + 1e-6), -3, 3)

    def fit(self, title: str, spaces: list[Space], steps: Steps) -> dict[Space, Fit]:
        """Fit each space. The points cover only the landmarks, unless there are ranking steps."""
        landmarks, runner = self.landmarks, self._runner

        def fit_distances(space: Space, signal: Array) -> Fit:
            return landmarks.fit(space, self._gates, steps.distance, signal)

        def refine_ranking(initial: Points, signal: Array) -> Fit:
            components = landmarks.components
            points = fit_ranking(initial, components, steps.ranking, runner.seed, signal)
            by_node = mean_average_precision(components, points, exact=False, runner=runner).by_node
            scored = ~np.isnan(by_node)
            weights = components.multiplicities[components.labels[scored]]
            return Fit(points, 1 - float(np.average(by_node[scored], weights=weights)))

        fits = runner.map(title, fit_distances, spaces)
        if steps.ranking:
            initial = landmarks.extend_to_all_nodes([fit.points for fit in fits])
            fits = runner.map(title, refine_ranking, initial)
        return dict(zip(spaces, fits, strict=True))
