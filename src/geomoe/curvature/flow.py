"""Ricci flow: edges within clusters shrink, and bridges grow (Ni et al. 2019)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from geomoe._jit import Array
from geomoe._util.console import progress_bar
from geomoe._util.errors import InputError
from geomoe.curvature.definition import Definition, check_count, check_threads, is_between
from geomoe.curvature.measuring import measure_edges
from geomoe.curvature.result import Curvature
from geomoe.curvature.saving import Result
from geomoe.graph import Graph, Lengths
from geomoe.graph.subgraphs import components
from geomoe.io.described import Columns, Described, beside, read_described
from geomoe.io.options import ReadOptions

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

SHORTEST = 1e-6  # Of the mean length.


@dataclass(frozen=True, eq=False, repr=False)
class Flow(Result):
    """The result of :func:`ricci_flow`.

    Attributes:
        start: The curvature before the first round.
        length_history: Shape ``(rounds + 1, m)``. Each edge's length, from before the first round.
        curvature_history: The same for its curvature.
        converged: Whether every component met the tolerance.

    Example:
        >>> from geomoe.curvature import ricci_flow
        >>> flow = ricci_flow([(0, 1), (1, 2), (2, 0), (2, 3)], rounds=2)
        >>> flow.length_history.shape, list(flow.to_frame())
        ((3, 4), ['source', 'target', 'length', 'curvature', 'first_curvature'])
    """

    start: Curvature
    length_history: NDArray[np.float64]
    curvature_history: NDArray[np.float64]
    converged: bool

    @property
    def edges(self) -> NDArray[Any]:
        """Shape ``(m, 2)``. The edges as pairs of ids, in the order given."""
        return self.start.edges

    @property
    def lengths(self) -> NDArray[np.float64]:
        """The last length of each of :attr:`edges`. Their mean in each component is 1."""
        last: NDArray[np.float64] = self.length_history[-1]
        return last

    @property
    def curvature(self) -> Curvature:
        """The curvature under :attr:`lengths`."""
        graph = replace(self.start.graph, lengths=self.lengths)
        return Curvature(graph, graph.edges, self.curvature_history[-1], self.start.definition)

    @property
    def history(self) -> pd.DataFrame:
        """A row for each round, from 0, with the range of curvatures and of lengths."""
        return self.to_frame("graph")

    def to_networkx(self, graph: nx.Graph | None = None, name: str = "length") -> nx.Graph:
        """Sets each edge's last length as ``name`` on ``graph``, in place, or on a new graph."""
        return self.start._annotated(graph, name, self.lengths, None)

    def _columns(self, level: str, typed: bool) -> Columns:
        if level == "graph":
            return self._by_round()
        ends = self.start._identifiers(level)
        return beside(ends | self._own(level), self.start._theirs(level, typed))

    def _own(self, level: str) -> Columns:
        if level == "node":
            first, last = self.start.node_values, self.curvature.node_values
            return {"curvature": last, "first_curvature": first}
        first, last = self.curvature_history[[0, -1]]
        return {"length": self.lengths, "curvature": last, "first_curvature": first}

    def _by_round(self) -> Columns:
        curvatures, lengths = (
            own if own.size else np.full((len(own), 1), np.nan)
            for own in (self.curvature_history, self.length_history)
        )
        return {
            "round": np.arange(len(lengths)),
            "mean_curvature": curvatures.mean(axis=1),
            "least_curvature": curvatures.min(axis=1),
            "greatest_curvature": curvatures.max(axis=1),
            "shortest": lengths.min(axis=1),
            "longest": lengths.max(axis=1),
        }

    def _attributes(self) -> tuple[Graph, Columns, Columns]:
        return self.start._with_theirs(self._own("edge"), self._own("node"))

    def __repr__(self) -> str:
        rounds, edges = len(self.length_history) - 1, len(self.lengths)
        return f"Flow(edges={edges}, rounds={rounds}, converged={self.converged})"


@dataclass(frozen=True)
class Schedule:
    """How long and how fast a flow runs."""

    rounds: int
    step: float
    tolerance: float

    def __post_init__(self) -> None:
        check_count("rounds", self.rounds, 0)
        if not is_between(self.step, math.ulp(0), 1):
            raise InputError(f"`step=` must be above 0 and at most 1, not {self.step!r}.")
        if not is_between(self.tolerance, 0, math.inf):
            raise InputError(
                f"`tolerance=` must be a number of at least 0, not {self.tolerance!r}."
            )


def ricci_flow(
    graph: Any,
    rounds: int = 10,
    *,
    step: float = 1,
    tolerance: float = 1e-4,
    idleness: float = 0.5,
    lengths: Lengths = None,
    weight: str | int | None = None,
    base: float = math.e,
    power: float = 2,
    threads: int | None = None,
    progress: bool = True,
    source: str | int | None = None,
    target: str | int | None = None,
    encoding: str | None = None,
    bipartite: bool = False,
) -> Flow:
    """Lets the lengths of an undirected graph's edges follow their Ollivier-Ricci curvature.

    Each round multiplies a length by ``1 - step * curvature``, and scales each component's to a
    mean of 1. None falls below a millionth. The defaults are GraphRicciCurvature's.

    Args:
        graph: As for :func:`ollivier_ricci`, as are the arguments from ``idleness`` on.
            ``lengths`` are those to start from.
        rounds: At most so many.
        step: Above 0, and at most 1.
        tolerance: A component stops once its curvatures differ by less than this.

    Example:
        >>> import networkx as nx
        >>> from geomoe.curvature import ricci_flow
        >>> flow = ricci_flow(nx.barbell_graph(4, 0))
        >>> flow.edges[flow.lengths.argmax()].tolist()
        [3, 4]
    """
    check_threads(threads)
    schedule = Schedule(rounds, step, tolerance)
    options = ReadOptions(source, target, encoding, bipartite, weight)
    definition = Definition("exact", idleness, options.weight_name is not None, base, power)
    if definition.idleness == "lin-lu-yau":
        raise InputError("A flow's idleness must be a number from 0 to 1.")
    return _run(read_described(graph, lengths, options), definition, schedule, threads, progress)


def _run(
    read: Described, definition: Definition, schedule: Schedule, threads: int | None, progress: bool
) -> Flow:
    graph = read.graph
    definition.check(graph)
    parts = np.unique(
        components(graph.edges, graph.num_nodes)[graph.edges[:, 0]], return_inverse=True
    )[1]
    with progress_bar("Ricci flow", schedule.rounds + 1, progress) as update:
        curvatures = [measure_edges(graph, graph.edges, definition, threads)]
        lengths = [np.ones(graph.num_edges) if graph.lengths is None else graph.lengths]
        moves = np.ones(graph.num_edges, bool)
        while len(lengths) <= schedule.rounds and moves.any():
            update(len(lengths), "")
            stepped = _stepped(lengths[-1], 1 - schedule.step * curvatures[-1], parts)
            lengths.append(np.where(moves, stepped, lengths[-1]))
            now, values = replace(graph, lengths=lengths[-1]), curvatures[-1].copy()
            values[moves] = measure_edges(now, graph.edges[moves], definition, threads)
            curvatures.append(values)
            moves &= (_greatest(values, parts) + _greatest(-values, parts)) >= schedule.tolerance
    start = Curvature(graph, graph.edges, curvatures[0], definition, read.columns)
    return Flow(start, np.stack(lengths), np.stack(curvatures), not moves.any())


def _stepped(lengths: Array, factors: Array, parts: Array) -> Array:
    # A lone edge has curvature 1, and would leave nothing to scale.
    scaled = lengths / _greatest(lengths, parts) * np.maximum(factors, SHORTEST**2)
    means = np.bincount(parts, scaled) / np.bincount(parts)
    stepped: Array = np.maximum(scaled / means[parts], SHORTEST)
    return stepped


def _greatest(values: Array, parts: Array) -> Array:
    """For each edge, the greatest value in its component."""
    greatest = np.full(parts.max() + 1, -np.inf)
    np.maximum.at(greatest, parts, values)
    return greatest[parts]
