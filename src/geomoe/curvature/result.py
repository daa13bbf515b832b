"""Curvature values, with the user's node ids."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError
from geomoe.curvature.definition import Definition, check_choice, check_threads
from geomoe.curvature.saving import Result
from geomoe.curvature.updates import updated
from geomoe.graph import Graph
from geomoe.graph.editing import Change, checked_change
from geomoe.io.described import Columns, UserColumns, beside

if TYPE_CHECKING:
    import networkx as nx

FLAT = 1e-12  # Nearer to zero than this, a sign is rounding.


@dataclass(frozen=True, eq=False, repr=False)
class Curvature(Result):
    """The result of :func:`ollivier_ricci` or :func:`forman_ricci`.

    Its tables have ``source, target, curvature`` for edges or ``id, curvature`` for nodes, and then
    the other columns of the file or data frame that was measured.

    Attributes:
        graph: The simple graph that was measured.
        edge_positions: Shape ``(m, 2)``. The measured edges, as positions in :attr:`nodes`.
        edge_values: The curvature of each of :attr:`edges`.

    Example:
        >>> from geomoe.curvature import ollivier_ricci
        >>> path = ollivier_ricci([("a", "b"), ("b", "c"), ("c", "d")])
        >>> dict(zip(path.nodes, path.node_values.tolist()))
        {'a': 0.5, 'b': 0.25, 'c': 0.25, 'd': 0.5}
    """

    graph: Graph
    edge_positions: NDArray[np.int64]
    edge_values: NDArray[np.float64]
    definition: Definition = field(default_factory=Definition)
    user_columns: UserColumns = field(default_factory=UserColumns)

    @property
    def nodes(self) -> NDArray[Any]:
        """The id of each node."""
        return self.graph.ids

    @cached_property
    def edges(self) -> NDArray[Any]:
        """Shape ``(m, 2)``. The measured edges as pairs of ids, in the order given."""
        return self.graph.ids[self.edge_positions]

    @cached_property
    def node_values(self) -> NDArray[np.float64]:
        """Equation 2 for each of :attr:`nodes`: the mean over its edges.

        An isolated node gets 0. A node with an edge that was not measured gets NaN.
        """
        return self.graph.summarise_edges(self._of_every_edge())[:, 0].copy()

    def update(
        self,
        add: Iterable[Any] = (),
        remove: Iterable[Any] = (),
        *,
        lengths: Iterable[float] | None = None,
        weights: Iterable[float] | None = None,
        threads: int | None = None,
        progress: bool = True,
    ) -> Curvature:
        """The curvature of the graph after a change. This result stays as it is.

        Only the edges that the change can reach are measured again, and every value equals a fresh
        run's. The edges that stay keep their order, and the added ones follow.

        Args:
            add: Pairs of ids. An id that is new makes a node.
            remove: Pairs of ids, taken out first. Their ends stay as nodes.
            lengths, weights: A number for each of ``add``, if the graph was measured with any.
            threads, progress: As for :func:`ollivier_ricci`.

        Example:
            >>> from geomoe.curvature import ollivier_ricci
            >>> path = ollivier_ricci([("a", "b"), ("b", "c")])
            >>> path.update(add=[("c", "a")]).edge_values.tolist()
            [0.75, 0.75, 0.75]
        """
        check_threads(threads)
        if self.edge_positions is not self.graph.edges:
            raise InputError("An update needs every edge's value. Measure all the edges first.")
        change = checked_change(self.graph, add, remove, lengths, weights)
        return self._after(change, threads, progress)

    def _after(self, change: Change, threads: int | None, progress: bool) -> Curvature:
        definition = self.definition
        graph, values = updated(self.graph, self.edge_values, definition, change, threads, progress)
        return Curvature(graph, graph.edges, values, definition, self.user_columns.after(change))

    def to_networkx(self, graph: nx.Graph | None = None, name: str = "curvature") -> nx.Graph:
        """Sets the edge and node attribute ``name`` on ``graph``, in place, or on a new graph.

        Example:
            >>> from geomoe.curvature import ollivier_ricci
            >>> ollivier_ricci([("a", "b"), ("b", "c")]).to_networkx().edges["a", "b"]
            {'curvature': 0.5}
        """
        return self._annotated(graph, name, self.edge_values, self.node_values)

    def _annotated(
        self, graph: nx.Graph | None, name: str, of_edges: Any | None, of_nodes: Any | None
    ) -> nx.Graph:
        import networkx as nx

        nodes = self.nodes.tolist()
        if graph is None:
            graph = nx.DiGraph() if self.graph.directed else nx.Graph()
            graph.add_nodes_from(nodes)
            graph.add_edges_from(self.graph.ids[self.graph.edges].tolist())
        elif nodes and not any(node in graph for node in nodes):
            raise InputError(
                f"The graph has none of the measured nodes, whose ids are like {nodes[0]!r}. Ids "
                "from a text file are text: relabel the graph's, or measure the graph itself."
            )
        if of_edges is not None:
            values = dict(zip(map(tuple, self.edges.tolist()), of_edges.tolist(), strict=True))
            for source, target, attributes in graph.edges(data=True):
                reverse = None if self.graph.directed else values.get((target, source))
                if (value := values.get((source, target), reverse)) is not None:
                    attributes[name] = value
        if of_nodes is not None:
            known = zip(nodes, of_nodes.tolist(), strict=True)
            nx.set_node_attributes(graph, {n: v for n, v in known if not np.isnan(v)}, name)
        return graph

    def _of_every_edge(self) -> NDArray[np.float64]:
        if self.edge_positions is self.graph.edges:
            return self.edge_values
        values = np.full(self.graph.num_edges, np.nan)
        values[self.graph.locate(self.edge_positions)] = self.edge_values
        return values

    def _identifiers(self, level: str) -> Columns:
        check_choice("level", level, ("edge", "node", "graph"))
        if level == "node":
            return {"id": self.nodes}
        return {"source": self.edges[:, 0], "target": self.edges[:, 1]}

    def _theirs(self, level: str, typed: bool) -> Columns:
        if level == "node":
            return self.user_columns.of_nodes(typed)
        columns = self.user_columns.of_edges(self.graph, typed)
        if self.edge_positions is self.graph.edges:
            return columns
        places = self.graph.locate(self.edge_positions)
        return {name: cells[places] for name, cells in columns.items()}

    def _columns(self, level: str, typed: bool) -> Columns:
        if level == "graph":
            return {name: np.array([value]) for name, value in self._summary().items()}
        values = self.node_values if level == "node" else self.edge_values
        return beside(self._identifiers(level) | {"curvature": values}, self._theirs(level, typed))

    def _summary(self) -> dict[str, float]:
        """Of the measured edges, and the nodes at them."""
        values = self.edge_values if len(self.edge_values) else np.array([np.nan])
        return {
            "nodes": np.count_nonzero(np.bincount(self.edge_positions.ravel())),
            "edges": len(self.edge_values),
            "mean_curvature": values.mean(),
            "least_curvature": values.min(),
            "greatest_curvature": values.max(),
            "negative_share": np.mean(values < -FLAT) if len(self.edge_values) else np.nan,
        }

    def _attributes(self) -> tuple[Graph, Columns, Columns]:
        return self._with_theirs(
            {"curvature": self._of_every_edge()}, {"curvature": self.node_values}
        )

    def _with_theirs(self, edges: Columns, nodes: Columns) -> tuple[Graph, Columns, Columns]:
        graph, user = self.graph, self.user_columns
        unnamed = {
            name: values
            for name, values in [("length", graph.lengths), ("weight", graph.weights)]
            if values is not None and f"{name}s" not in user.numbers
        }
        theirs = beside(unnamed, user.of_edges(graph, True))
        return graph, beside(edges, theirs), beside(nodes, user.of_nodes(True))

    def __repr__(self) -> str:
        return f"Curvature(nodes={len(self.nodes)}, edges={len(self.edge_values)})"
