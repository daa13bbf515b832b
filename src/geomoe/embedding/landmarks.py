"""Fits the distance objective to a graph of any size, by way of landmarks.

A random sample of nodes, the landmarks, is fitted to all the distances among them. Every other node
is then fitted to its distances from some of the landmarks. In a small graph, all are landmarks.
"""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from geomoe._jit import Array
from geomoe._jit.workers import idle_signal
from geomoe.embedding.components import Block, Components, split_into_blocks
from geomoe.embedding.initialisation import (
    initial_points,
    jitter,
    landmark_mds,
    start_at_nearest_anchor,
)
from geomoe.embedding.pairwise import PairwiseDistances
from geomoe.embedding.points import Points
from geomoe.embedding.runner import Runner
from geomoe.embedding.shortest_paths import GraphDistances
from geomoe.embedding.spaces import Space
from geomoe.embedding.stress import (
    Fit,
    TargetDistances,
    allocate_targets,
    inverse_distances,
    minimise_stress,
)

MAX_LANDMARKS = 6000
LOW_DIMENSIONS = 3  # In this many dimensions or fewer, nodes get trapped behind each other.

_MIN_LANDMARKS = 64
_MIN_SAMPLE_SIZE, _SAMPLES_PER_INNER_NODE = 1024, 64
# The searches from the landmarks may visit this many arcs in all. Counting hops is cheaper, since
# 64 sources share each search.
_HOP_SEARCH_BUDGET, _LENGTH_SEARCH_BUDGET = 2e10, 2e9
_MAX_ANCHORS, _MAX_ANCHOR_PAIRS = 512, 2**27  # These limit the fit of the other nodes.
_LEARNING_RATE, _ANCHORED_LEARNING_RATE, _ANCHORED_STEPS = 0.08, 0.04, 800
# Only a fit this long, of a component this large, runs `_relocate_trapped_nodes`.
_MIN_RELOCATION_STEPS, _MIN_RELOCATION_NODES = 2000, 32
_RELOCATION_ANCHORS, _RELOCATION_CANDIDATES, _RELOCATION_ROUNDS = 256, 4, 3
_CHUNK_SIZE = 256


def sample_size(components: Components) -> int:
    """Return the number of nodes on which to choose a large graph's space.

    If edges count hops, the leaves of one node are interchangeable. So a smaller sample is enough
    to compare spaces for a graph that has few other nodes, such as a star.
    """
    if components.lengths is not None:
        return MAX_LANDMARKS
    num_inner = np.count_nonzero(np.diff(components.indptr) > 1)
    return min(max(_SAMPLES_PER_INNER_NODE * int(num_inner), _MIN_SAMPLE_SIZE), MAX_LANDMARKS)


def landmark_counts(components: Components, limit: int = MAX_LANDMARKS) -> Array:
    """Return each component's number of landmarks, for about `MAX_LANDMARKS ** 2` pairs at most."""
    sizes, max_pairs = components.sizes, MAX_LANDMARKS**2
    if (sizes**2).sum() <= max_pairs:
        return sizes
    budget = _HOP_SEARCH_BUDGET if components.lengths is None else _LENGTH_SEARCH_BUDGET
    limit = int(np.clip(budget / len(components.indices), _MAX_ANCHORS, limit))
    while limit > _MIN_LANDMARKS and (np.minimum(sizes, limit) ** 2).sum() > 1.1 * max_pairs:
        limit = limit * 9 // 10
    return np.minimum(sizes, limit)


class Landmarks:
    """The landmarks of a graph and the distances among them, which the fits of all spaces share.

    Attributes:
        components: The renumbered graph.
        nodes: The landmarks, which are the first nodes of each component in `components`.
    """

    def __init__(
        self, components: Components, dimensions: int, runner: Runner, limit: int = MAX_LANDMARKS
    ) -> None:
        self.components, self._runner = components, runner
        self._counts = counts = landmark_counts(components, limit)
        self.nodes = components.first_nodes(counts)
        self._graph_distances = GraphDistances(components)
        # Points are scaled to a mean distance of about 1, which the learning rates assume.
        sample = next(split_into_blocks(np.arange(counts[0]), 0, counts[0]))
        self._unit = float(self._graph_distances.compute(sample, idle_signal()).mean())
        self._targets = allocate_targets(counts, np.cumsum(counts) - counts, counts)
        self._fill_targets(self._targets, np.arange(len(counts)), components.bounds[:-1])
        self._mds = landmark_mds(self._targets, dimensions + 1, runner.rng("start"))

    def fit(self, space: Space, gates: Array, steps: int, signal: Array) -> Fit:
        """Fit the landmarks in a space. A long fit in few dimensions also frees trapped nodes."""
        points = initial_points(space, self._mds, gates, self._unit)
        minimise = partial(minimise_stress, multiplicities=self.components.multiplicities)
        if steps < _MIN_RELOCATION_STEPS or space.dimensions > LOW_DIMENSIONS:
            return minimise(points, self._targets, steps, _LEARNING_RATE, signal)
        rng, quarter = self._runner.rng("seats"), steps // 4
        for rate in (_LEARNING_RATE, _LEARNING_RATE / 2):
            points = minimise(points, self._targets, quarter, rate, signal).points
            points = jitter(self._relocate_trapped_nodes(points), rng)
        remaining_steps = steps - 2 * quarter
        return minimise(points, self._targets, remaining_steps, _LEARNING_RATE / 4, signal)

    def extend_to_all_nodes(self, fits: list[Points]) -> list[Points]:
        """Return points for every node in `components`, for each fit of the landmarks."""
        if len(self.nodes) == len(self.components.nodes):
            return fits
        targets = self._non_landmark_targets
        others = np.setdiff1d(np.arange(len(self.components.nodes)), self.nodes)
        order = np.argsort(np.concatenate([self.nodes, others]))

        def extend(points: Points, signal: Array) -> Points:
            added = fit_to_anchors(points, targets, self._runner.rng("rest"), signal)
            return replace(points, table=np.concatenate([points.table, added.table])[order])

        return self._runner.map("Placing", extend, fits)

    @cached_property
    def _non_landmark_targets(self) -> TargetDistances:
        """The distances to the other nodes from the first landmarks of their components."""
        sizes = self.components.sizes - self._counts
        labels = np.flatnonzero(sizes)
        limit = np.clip(_MAX_ANCHOR_PAIRS // sizes.sum(), _MIN_LANDMARKS, _MAX_ANCHORS)
        num_anchors = np.minimum(self._counts[labels], limit)
        targets = allocate_targets(sizes[labels], self._targets.first_anchor[labels], num_anchors)
        self._fill_targets(targets, labels, self.components.bounds[labels] + self._counts[labels])
        return targets

    def _fill_targets(self, targets: TargetDistances, labels: Array, starts: Array) -> None:
        """Compute the targets' distances by searching the graph.

        Group `g` has nodes of component `labels[g]`, from node `starts[g]` on. Its anchors are the
        first nodes of that component.
        """
        first_nodes, ends = self.components.bounds[labels], starts + np.diff(targets.bounds)

        def fill(job: tuple[int, Block], signal: Array) -> None:
            group, block = job
            row = block.sources[0] - first_nodes[group]
            inverses = inverse_distances(self._graph_distances.compute(block, signal), self._unit)
            targets.matrix(group)[row : row + len(inverses)] = inverses

        jobs = [
            (group, block)
            for group, count in enumerate(targets.num_anchors)
            for block in split_into_blocks(
                first_nodes[group] + np.arange(count), starts[group], ends[group]
            )
        ]
        self._runner.map("Distances", fill, jobs)

    def _relocate_trapped_nodes(self, points: Points) -> Points:
        """Move each landmark onto another that is near it in the graph, if that lowers its error.

        Gradient steps cannot carry a node past others in few dimensions, but this jump can.
        """
        destinations, distances = np.arange(len(points.table)), PairwiseDistances(points)
        for group, nearest in self._nearest_in_graph.items():
            start, end = self._targets.bounds[group : group + 2].tolist()
            inverses = self._targets.matrix(group)[:_RELOCATION_ANCHORS].T.copy()
            embedded = distances.compute(start + np.arange(inverses.shape[1]), start, end).T.copy()
            best, best_errors = np.arange(end - start), np.abs(embedded * inverses - 1).mean(1)
            for candidates in [*nearest.T] * _RELOCATION_ROUNDS:
                errors = np.abs(embedded[best[candidates]] * inverses - 1).mean(1)
                improves = errors < best_errors
                best[improves], best_errors[improves] = best[candidates[improves]], errors[improves]
            destinations[start:end] = start + best
        return points.select(destinations)

    @cached_property
    def _nearest_in_graph(self) -> dict[int, Array]:
        """Each landmark's nearest landmarks, for the components large enough to trap a node."""
        nearest = {}
        for group in np.flatnonzero(self._counts >= _MIN_RELOCATION_NODES).tolist():
            inverses, k = self._targets.matrix(group), _RELOCATION_CANDIDATES
            chunks = np.array_split(inverses, 1 + len(inverses) // _CHUNK_SIZE)
            # The copy frees the rest of each chunk's indices.
            nearest[group] = np.vstack([np.argpartition(-rows, k)[:, :k].copy() for rows in chunks])
        return nearest


def fit_to_anchors(
    anchors: Points, targets: TargetDistances, rng: np.random.Generator, signal: Array
) -> Points:
    """Return new points that are fitted to their target distances from fixed anchors."""
    initial, rate = start_at_nearest_anchor(anchors, targets, rng), _ANCHORED_LEARNING_RATE
    return minimise_stress(initial, targets, _ANCHORED_STEPS, rate, signal, anchors).points
