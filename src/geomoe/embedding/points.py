"""Nodes as points of a space, and the plain statement of the distance between them."""

from dataclasses import dataclass, replace
from math import comb
from typing import Self

import numpy as np

from geomoe._jit import Array
from geomoe.embedding.spaces import Space

_ORDERS = {"manhattan": 1, "maximum": np.inf}


@dataclass(frozen=True, eq=False)
class Points:
    """A row of numbers for each node.

    Attributes:
        table: Curved parts are in stereographic coordinates of radius 1, so a hyperbolic part is
            the Poincare ball.
        radii: The radius of each part's curvature. That of a flat part is not used.
        unit: The length in the graph of a distance of 1 here.
    """

    space: Space
    table: Array
    radii: Array
    unit: float

    def rows(self, nodes: Array) -> Self:
        return replace(self, table=self.table[nodes])

    def in_unit(self, unit: float) -> Self:
        """The same points and distances, held at another scale."""
        factor = self.unit / unit
        table, radii = self._stretched(factor).astype(np.float32), self.radii * np.float32(factor)
        return replace(self, table=table, radii=radii, unit=unit)

    def distance(self, first: Array, second: Array) -> Array:
        """Between the nodes at these positions, pair by pair, in the graph's units."""
        space = self.space
        ends = self.table[first].astype(np.float64), self.table[second].astype(np.float64)
        squares = np.stack([self._in_part(part, *ends) ** 2 for part in range(len(space.parts))], 1)
        if space.gated:
            squares *= sum(gate_weights(space, end) for end in ends) / 2
        heights = ends[0][:, -1] + ends[1][:, -1] if space.raised else 0
        return np.where(first == second, 0, self.unit * (np.sqrt(squares.sum(1)) + heights))

    def _in_part(self, part: int, first: Array, second: Array) -> Array:
        kind, span, sign = self.space.parts[part][0], self.space.spans[part], self.space.signs[part]
        x, y = first[:, span], second[:, span]
        apart: Array = np.linalg.norm(x - y, _ORDERS.get(kind, 2), axis=1)
        if sign:
            chord = apart * conformal_root(x, sign) * conformal_root(y, sign) / 2
            angle = np.arcsinh(chord) if sign < 0 else np.arcsin(np.minimum(chord, 1))
            apart = 2 * float(self.radii[part]) * angle
        return apart

    def in_graph_units(self) -> Array:
        """The table, with its flat coordinates and its heights as lengths in the graph."""
        return self._stretched(self.unit)

    def _stretched(self, factor: float) -> Array:
        space, table = self.space, self.table.astype(np.float64)
        for span, sign in zip(space.spans, space.signs, strict=True):
            table[:, span] *= 1 if sign else factor
        table[:, -1] *= factor if space.raised else 1
        return table

    def curvatures(self) -> list[float]:
        """Of each part, in the graph's units."""
        radii = self.radii.astype(np.float64) * self.unit
        return [sign / r / r for sign, r in zip(self.space.signs, radii.tolist(), strict=True)]


def conformal_root(coordinates: Array, sign: int) -> Array:
    """The square root of how much longer a step is than its coordinates say."""
    root: Array = np.sqrt(2 / (1 + sign * (coordinates**2).sum(1)))
    return root


def gate_weights(space: Space, table: Array) -> Array:
    """As the gate rises, weight passes from the first part, through the second, to the last."""
    share = 1 / (1 + np.exp(-table[:, space.coordinates]))
    if (last := len(space.parts) - 1) == 0:
        return np.stack([share], 1)
    weights = [comb(last, k) * share**k * (1 - share) ** (last - k) for k in range(last + 1)]
    return np.stack(weights, 1)
