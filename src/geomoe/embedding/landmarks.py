"""The distance objective on a graph of any size: landmarks first, and then the rest beside them."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from geomoe._jit import Array
from geomoe.embedding.components import Components
from geomoe.embedding.context import Context
from geomoe.embedding.descent import Fit
from geomoe.embedding.paths import Batch, Surveyor, batches
from geomoe.embedding.points import Points
from geomoe.embedding.reseating import Reseater
from geomoe.embedding.spaces import Space
from geomoe.embedding.start import beside_nearest, classical_scaling, shaken, starting_points
from geomoe.embedding.stress import Wanted, fit_distances, invert, new_wanted

MOST_LANDMARKS = 6000
FEW_DIMENSIONS = 3  # Up to which nodes cannot get past each other.
_LEAST_LANDMARKS = 64
# Arcs that the landmarks' searches may cross in all. Those for hops share their work.
_ARCS_BY_HOPS, _ARCS_BY_LENGTHS = 2e10, 2e9
_MOST_ANCHORS, _MOST_ANCHOR_PAIRS = 512, 2**27
_LEAST_STEPS_TO_RESEAT = 2000
_RATE, _SETTLING_RATE, _SETTLING_STEPS = 0.08, 0.04, 800


def landmark_counts(components: Components) -> Array:
    """For each component. Their pairs are no more than those of ``MOST_LANDMARKS`` nodes."""
    sizes = components.sizes
    if (sizes**2).sum() <= MOST_LANDMARKS**2:
        return sizes
    arcs = _ARCS_BY_HOPS if components.lengths is None else _ARCS_BY_LENGTHS
    most = int(np.clip(arcs / len(components.indices), _MOST_ANCHORS, MOST_LANDMARKS))
    while (
        most > _LEAST_LANDMARKS and (np.minimum(sizes, most) ** 2).sum() > 1.1 * MOST_LANDMARKS**2
    ):
        most = most * 9 // 10
    return np.minimum(sizes, most)


class Landmarks:
    """The first few nodes of each component, with all the distances among them.

    Attributes:
        nodes: Their places in the components' order.
    """

    def __init__(self, components: Components, dimensions: int, context: Context) -> None:
        self.components, self._context = components, context
        self.counts = landmark_counts(components)
        self.nodes, self._surveyor = components.firsts(self.counts), Surveyor(components)
        some = next(batches(np.arange(self.counts[0]), 0, self.counts[0]))
        self._unit = float(self._surveyor.block(some, np.zeros(2, np.int64)).mean())
        self._first = np.cumsum(self.counts) - self.counts
        self._among = new_wanted(self.counts, self._first, self.counts)
        self._survey(self._among, np.arange(len(self.counts)), components.bounds[:-1])
        self._reseater = Reseater(self._among)
        self._flat = classical_scaling(self._among, dimensions + 1, context.rng("start"))

    def fit(self, space: Space, guide: Array, steps: int, signal: Array) -> Fit:
        start = starting_points(space, self._flat, guide, self._unit)
        if steps < _LEAST_STEPS_TO_RESEAT or space.dimensions > FEW_DIMENSIONS:
            return fit_distances(start, self._among, steps, _RATE, signal)
        rng, early = self._context.rng("seats"), steps // 4
        for rate in (_RATE, _RATE / 2):
            points = fit_distances(start, self._among, early, rate, signal).points
            start = shaken(points.rows(self._reseater.reseated(points)), rng)
        return fit_distances(start, self._among, steps - 2 * early, _RATE / 4, signal)

    def with_the_rest(self, fitted: list[Points]) -> list[Points]:
        """Every linked node, for each fit of the landmarks."""
        if len(self.nodes) == len(self.components.nodes):
            return fitted
        wanted = self._of_the_rest
        rest = np.setdiff1d(np.arange(len(self.components.nodes)), self.nodes)
        order = np.argsort(np.concatenate([self.nodes, rest]))

        def complete(points: Points, signal: Array) -> Points:
            settled = settle(points, wanted, self._context.rng("rest"), signal)
            return replace(points, table=np.concatenate([points.table, settled.table])[order])

        return self._context.each("Placing", complete, fitted)

    @cached_property
    def _of_the_rest(self) -> Wanted:
        others = self.components.sizes - self.counts
        groups = np.flatnonzero(others)
        most = np.clip(_MOST_ANCHOR_PAIRS // others.sum(), _LEAST_LANDMARKS, _MOST_ANCHORS)
        anchors = np.minimum(self.counts[groups], most)
        wanted = new_wanted(others[groups], self._first[groups], anchors)
        self._survey(wanted, groups, self.components.bounds[groups] + self.counts[groups])
        return wanted

    def _survey(self, wanted: Wanted, groups: Array, starts: Array) -> None:
        """Fills each block, whose nodes are those of a component from its ``start`` on."""
        firsts, sizes = self.components.bounds[groups], np.diff(wanted.members)

        def fill(item: tuple[int, Batch], signal: Array) -> None:
            index, batch = item
            row = batch.sources[0] - firsts[index]
            block = invert(self._surveyor.block(batch, signal), self._unit)
            wanted.block(index)[row : row + len(block)] = block

        work = [
            (index, batch)
            for index, (first, start) in enumerate(zip(firsts, starts, strict=True))
            for batch in batches(
                first + np.arange(wanted.anchors[index]), start, start + sizes[index]
            )
        ]
        self._context.each("Distances", fill, work)


def settle(anchors: Points, wanted: Wanted, rng: np.random.Generator, signal: Array) -> Points:
    """Places nodes at their distances from points that stay where they are."""
    start = beside_nearest(anchors, wanted, rng)
    return fit_distances(start, wanted, _SETTLING_STEPS, _SETTLING_RATE, signal, anchors).points
