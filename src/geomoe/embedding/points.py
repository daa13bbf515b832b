"""Points in a space, and the reference definition of the distance between two of them."""

from dataclasses import dataclass, replace
from math import comb
from typing import Self

import numpy as np

from geomoe._jit import Array
from geomoe.embedding.spaces import Space

_NORM_ORDERS = {"manhattan": 1, "maximum": np.inf}


@dataclass(frozen=True, eq=False)
class Points:
    """One point of `space` for each node.

    Attributes:
        table: Shape `(nodes, space.dimensions)`. Curved parts are in stereographic coordinates of
            radius 1, so a hyperbolic part lies in the Poincaré ball.
        radii: The radius of curvature of each part. A flat part's radius is not used.
        unit: The length in the graph that a distance of 1 between points stands for.
    """

    space: Space
    table: Array
    radii: Array
    unit: float

    def select(self, nodes: Array) -> Self:
        """Return a copy of the points at these positions."""
        return replace(self, table=self.table[nodes])

    def with_unit(self, unit: float) -> Self:
        """Return the points rescaled to another `unit`, which leaves every distance unchanged."""
        factor = self.unit / unit
        table = self._scaled_table(factor).astype(np.float32)
        return replace(self, table=table, radii=self.radii * np.float32(factor), unit=unit)

    def distance(self, first: Array, second: Array) -> Array:
        """Return the distance from node `first[i]` to node `second[i]`, in the graph's units."""
        space = self.space
        x, y = self.table[first].astype(np.float64), self.table[second].astype(np.float64)
        by_part = [self._part_distance(part, x, y) for part in range(len(space.parts))]
        squares = np.stack(by_part, axis=1) ** 2
        if space.gated:
            squares *= (gate_weights(space, x) + gate_weights(space, y)) / 2
        heights = x[:, -1] + y[:, -1] if space.raised else 0
        return np.where(first == second, 0, self.unit * (np.sqrt(squares.sum(1)) + heights))

    def table_in_graph_units(self) -> Array:
        """Return the table, with its flat coordinates and heights as lengths in the graph."""
        return self._scaled_table(self.unit)

    def curvatures(self) -> list[float]:
        """Return the sectional curvature of each part, in the graph's units."""
        radii = self.radii.astype(np.float64) * self.unit
        return [sign / r / r for sign, r in zip(self.space.signs, radii.tolist(), strict=True)]

    def _part_distance(self, part: int, first_rows: Array, second_rows: Array) -> Array:
        kind, sign = self.space.parts[part][0], self.space.signs[part]
        x, y = first_rows[:, self.space.slices[part]], second_rows[:, self.space.slices[part]]
        distance: Array = np.linalg.norm(x - y, _NORM_ORDERS.get(kind, 2), axis=1)
        if sign:
            chord = distance * sqrt_conformal_factor(x, sign) * sqrt_conformal_factor(y, sign) / 2
            angle = np.arcsinh(chord) if sign < 0 else np.arcsin(np.minimum(chord, 1))
            distance = 2 * float(self.radii[part]) * angle
        return distance

    def _scaled_table(self, factor: float) -> Array:
        """Return the table with its flat coordinates and heights multiplied by `factor`.

        A curved part's coordinates are left alone, since its radius sets its scale.
        """
        space, table = self.space, self.table.astype(np.float64)
        for columns, sign in zip(space.slices, space.signs, strict=True):
            if not sign:
                table[:, columns] *= factor
        if space.raised:
            table[:, -1] *= factor
        return table


def sqrt_conformal_factor(coordinates: Array, sign: int) -> Array:
    """Return the square root of `2 / (1 + sign * |x|^2)` for each row `x`.

    That conformal factor is the ratio of a small step's true length to its length in coordinates.
    """
    root: Array = np.sqrt(2 / (1 + sign * (coordinates**2).sum(1)))
    return root


def gate_weights(space: Space, table: Array) -> Array:
    """Return the weight of each part at each node, with shape `(nodes, parts)`.

    The weights are the Bernstein polynomials of `sigmoid(gate)`, so as the gate rises, weight
    passes from the first part through the second to the last. A lone part's weight is the sigmoid.
    """
    t = 1 / (1 + np.exp(-table[:, space.num_coordinates]))
    if (degree := len(space.parts) - 1) == 0:
        return np.stack([t], 1)
    return np.stack(
        [comb(degree, k) * t**k * (1 - t) ** (degree - k) for k in range(degree + 1)], 1
    )
