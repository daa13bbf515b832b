"""Discrete Ricci flow (Ni et al. 2019), under which edges in clusters shrink and bridges grow."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from geomoe._jit import Array
from geomoe._util.console import log, progress_bar
from geomoe._util.errors import InputError
from geomoe.curvature.base import Result
from geomoe.curvature.definition import (
    Definition,
    check_choice,
    check_count,
    check_number,
    check_optional_count,
    is_between,
)
from geomoe.curvature.measuring import measure_edges
from geomoe.curvature.result import Curvature
from geomoe.curvature.ricci import measure_graph
from geomoe.graph import Graph, Lengths
from geomoe.graph.subgraphs import components
from geomoe.io.options import ReadOptions
from geomoe.io.user_columns import Columns, read_graph_with_columns

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

MIN_LENGTH = 1e-6  # No edge gets shorter than this, relative to the mean of its component.
MAX_EXACT_NODES = 5000  # By default, a graph with a larger component gets local distances.

Distances = Literal["auto", "exact", "local"]


@dataclass(frozen=True, eq=False, repr=False)
class Flow(Result):
    """The lengths and curvatures of a graph's edges in each round of `ricci_flow`.

    The edge table has the columns `source, target, length, curvature, first_curvature`, and the
    node table `id, curvature, first_curvature`. The graph table is `history`.

    Attributes:
        start: The curvature before the first round.
        length_history: Shape `(rounds + 1, m)`. Each edge's length before the first round, and
            after every round that ran.
        curvature_history: Shape `(rounds + 1, m)`. Each edge's curvature under those lengths.
        converged: Whether every connected component met the tolerance.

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
        """The edges as an `(m, 2)` array of ids, in the order in which they were listed.

        Example:
            >>> from geomoe.curvature import ricci_flow
            >>> ricci_flow([("a", "b"), ("b", "c")]).edges.tolist()
            [['a', 'b'], ['b', 'c']]
        """
        return self.start.edges

    @property
    def lengths(self) -> NDArray[np.float64]:
        """The final length of each of `edges`. A round scales each component's mean length to 1.

        Example:
            >>> from geomoe.curvature import ricci_flow
            >>> ricci_flow([(0, 1), (1, 2), (2, 3)], rounds=1).lengths.round(2).tolist()
            [0.75, 1.5, 0.75]
        """
        final: NDArray[np.float64] = self.length_history[-1]
        return final

    @property
    def curvature(self) -> Curvature:
        """The curvature of the graph under the final `lengths`.

        Example:
            >>> from geomoe.curvature import ricci_flow
            >>> ricci_flow([(0, 1), (1, 2), (2, 0)]).curvature.edge_values.round(2).tolist()
            [0.75, 0.75, 0.75]
        """
        graph = replace(self.start.graph, lengths=self.lengths)
        return Curvature(graph, graph.edges, self.curvature_history[-1], self.start.definition)

    @property
    def history(self) -> pd.DataFrame:
        """A table with a row for each round, from 0, and the range of curvatures and of lengths.

        Example:
            >>> from geomoe.curvature import ricci_flow
            >>> history = ricci_flow([(0, 1), (1, 2), (2, 3)], rounds=1).history
            >>> history[["round", "shortest", "longest"]]
               round  shortest  longest
            0      0      1.00      1.0
            1      1      0.75      1.5
        """
        return self.to_frame("graph")

    def to_networkx(self, graph: nx.Graph | None = None, name: str = "length") -> nx.Graph:
        """Store the final lengths as an edge attribute of a networkx graph.

        Args:
            graph: The graph to modify in place. By default a new graph is built.
            name: The name of the attribute.

        Returns:
            The graph with the attribute set.

        Raises:
            InputError: If `graph` has none of the flow's nodes.

        Example:
            >>> from geomoe.curvature import ricci_flow
            >>> ricci_flow([(0, 1), (1, 2), (2, 3)], rounds=1).to_networkx().edges[1, 2]
            {'length': 1.5}
        """
        return self.start._annotate(graph, name, edge_values=self.lengths)

    def __repr__(self) -> str:
        rounds, edges = len(self.length_history) - 1, len(self.lengths)
        return f"Flow(edges={edges}, rounds={rounds}, converged={self.converged})"

    def _table(self, level: str, parse_numbers: bool) -> Columns:
        if level == "graph":
            return self._round_columns()
        columns = self._node_columns() if level == "node" else self._edge_columns()
        return self.start._table_with(columns, level, parse_numbers)

    def _attributed_graph(self) -> tuple[Graph, Columns, Columns]:
        return self.start._graph_with(self._edge_columns(), self._node_columns())

    def _edge_columns(self) -> Columns:
        first, last = self.curvature_history[[0, -1]]
        return {"length": self.lengths, "curvature": last, "first_curvature": first}

    def _node_columns(self) -> Columns:
        return {"curvature": self.curvature.node_values, "first_curvature": self.start.node_values}

    def _round_columns(self) -> Columns:
        curvatures, lengths = self.curvature_history, self.length_history
        if not lengths.size:  # A graph without edges has no minimum or maximum.
            curvatures = lengths = np.full((len(lengths), 1), np.nan)
        return {
            "round": np.arange(len(lengths)),
            "mean_curvature": curvatures.mean(axis=1),
            "least_curvature": curvatures.min(axis=1),
            "greatest_curvature": curvatures.max(axis=1),
            "shortest": lengths.min(axis=1),
            "longest": lengths.max(axis=1),
        }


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
    distances: Distances = "auto",
    threads: int | None = None,
    progress: bool = True,
    source: str | int | None = None,
    target: str | int | None = None,
    encoding: str | None = None,
    bipartite: bool = False,
) -> Flow:
    """Run Ricci flow on an undirected graph, which shrinks edges in clusters and grows bridges.

    Each round multiplies every edge's length by `1 - step * curvature`, with Ollivier-Ricci
    curvature, and then scales each connected component to a mean length of 1. No length falls below
    a millionth. The defaults are those of GraphRicciCurvature.

    Args:
        graph: A graph in memory or an edge file, in any form that `ollivier_ricci` takes.
        rounds: The maximum number of rounds.
        step: The step size, above 0 and at most 1.
        tolerance: A component stops once its edges' curvatures differ by less than this.
        idleness: The share of a node's mass that stays on it, from 0 to 1.
        lengths: The lengths to start from: the name of an edge attribute or column, a number for
            each listed edge, or `True` for a matrix's values. By default each is 1.
        weight: The attribute or column that holds each edge's strength. A neighbour's mass is
            proportional to it. The weights themselves do not change.
        base: A neighbour's mass is also proportional to `base ** -(length ** power)`.
        power: The exponent in the formula for `base`.
        distances: `"exact"` for shortest paths, whose cost grows with the square of the graph, or
            `"local"` for paths near each edge, and a greedy transport plan between large hubs.
            `"auto"` is exact unless a connected component has more than 5,000 nodes.
        threads: The number of threads, by default one per core.
        progress: Whether a long run shows a progress bar on a terminal.
        source: In a table, the column of each edge's first end, by name or by number from 1.
        target: In a table, the column of each edge's second end.
        encoding: The encoding of a text file, if it is not UTF-8.
        bipartite: Whether a source and a target with the same id are different nodes.

    Returns:
        The length and the curvature of every edge in every round.

    Raises:
        InputError: If the graph cannot be read, or an argument is invalid.

    Example:
        >>> import networkx as nx
        >>> from geomoe.curvature import ricci_flow
        >>> flow = ricci_flow(nx.barbell_graph(4, 0))
        >>> flow.edges[flow.lengths.argmax()].tolist()
        [3, 4]
    """
    check_optional_count("threads", threads)
    check_count("rounds", rounds, 0)
    if not is_between(step, math.ulp(0), 1):
        raise InputError(f"`step=` must be above 0 and at most 1, not {step!r}.")
    check_number("tolerance", tolerance, 0)
    check_choice("distances", distances, get_args(Distances))
    options = ReadOptions(source, target, encoding, bipartite, weight)
    definition = Definition("exact", idleness, options.weight_name is not None, base, power)
    if definition.idleness == "lin-lu-yau":
        raise InputError("A flow's idleness must be a number from 0 to 1.")
    loaded = read_graph_with_columns(graph, lengths, options)
    simple = loaded.graph
    node_components = components(simple.edges, simple.num_nodes)
    _, edge_components = np.unique(node_components[simple.edges[:, 0]], return_inverse=True)
    if distances == "auto" and np.bincount(node_components).max(initial=0) > MAX_EXACT_NODES:
        log.info('The graph is large, so the flow is approximate. See `distances="exact"`.')
        distances = "local"
    definition = replace(definition, has_local_distances=distances == "local")
    with progress_bar("Ricci flow", rounds + 1, progress) as show_progress:
        start = measure_graph(loaded, definition, None, threads, progress=False)
        length_history = [np.ones(simple.num_edges) if simple.lengths is None else simple.lengths]
        curvature_history = [start.edge_values]
        is_active = np.ones(simple.num_edges, bool)  # False once an edge's component has converged.
        while len(length_history) <= rounds and is_active.any():
            show_progress(len(length_history), "")
            old_lengths, curvature = length_history[-1], curvature_history[-1].copy()
            new_lengths = _rescale(old_lengths, 1 - step * curvature, edge_components)
            length_history.append(np.where(is_active, new_lengths, old_lengths))
            flowed = replace(simple, lengths=length_history[-1])
            curvature[is_active] = measure_edges(
                flowed, flowed.edges[is_active], definition, threads
            )
            curvature_history.append(curvature)
            highest = _component_max(curvature, edge_components)
            lowest = -_component_max(-curvature, edge_components)
            is_active &= highest - lowest >= tolerance
    return Flow(start, np.stack(length_history), np.stack(curvature_history), not is_active.any())


def _rescale(lengths: Array, factors: Array, edge_components: Array) -> Array:
    """Multiply the lengths by `factors`, and scale each component's to a mean of 1."""
    # The factors need a floor, since a component of one edge has curvature 1 and would vanish.
    scaled = lengths / _component_max(lengths, edge_components) * np.maximum(factors, MIN_LENGTH**2)
    means = np.bincount(edge_components, scaled) / np.bincount(edge_components)
    rescaled: Array = np.maximum(scaled / means[edge_components], MIN_LENGTH)
    return rescaled


def _component_max(values: Array, edge_components: Array) -> Array:
    """Return, for each edge, the maximum of `values` over the edges of its component."""
    maxima = np.full(edge_components.max() + 1, -np.inf)
    np.maximum.at(maxima, edge_components, values)
    return maxima[edge_components]
