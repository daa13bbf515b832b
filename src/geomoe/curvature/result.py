"""The result of measuring curvature: a value for each edge and node, under the user's ids."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError
from geomoe.curvature.base import Result
from geomoe.curvature.definition import Definition, check_optional_count
from geomoe.curvature.updates import update_curvature
from geomoe.graph import Graph
from geomoe.graph.editing import GraphEdit, edit_from_ids
from geomoe.io.user_columns import Columns, UserColumns, join_columns

if TYPE_CHECKING:
    import networkx as nx

# A curvature nearer to zero than this counts as zero, since rounding decides its sign.
ZERO_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Curvature(Result):
    """The curvature of a graph's edges and nodes, from `ollivier_ricci` or `forman_ricci`.

    The edge table has the columns `source, target, curvature`, and the node table `id, curvature`.
    Both go on with the other columns of the file or data frame that was measured. The graph table
    is one row that summarises the edges.

    Attributes:
        graph: The simple graph that was measured.
        edge_positions: Shape `(m, 2)`. The measured edges, as positions in `nodes`.
        edge_values: Shape `(m,)`. The curvature of each of `edges`.
        definition: The method and settings that gave the values.
        user_columns: The other columns of the file or data frame that was measured.

    Example:
        >>> from geomoe.curvature import ollivier_ricci
        >>> path = ollivier_ricci([("a", "b"), ("b", "c"), ("c", "d")])
        >>> path.edge_values.tolist()
        [0.5, 0.0, 0.5]
    """

    graph: Graph
    edge_positions: NDArray[np.int64]
    edge_values: NDArray[np.float64]
    definition: Definition = field(default_factory=Definition)
    user_columns: UserColumns = field(default_factory=UserColumns)

    @property
    def nodes(self) -> NDArray[Any]:
        """The id of each node.

        Example:
            >>> from geomoe.curvature import ollivier_ricci
            >>> ollivier_ricci([("a", "b"), ("b", "c")]).nodes.tolist()
            ['a', 'b', 'c']
        """
        return self.graph.ids

    @cached_property
    def edges(self) -> NDArray[Any]:
        """The measured edges as an `(m, 2)` array of ids, in the order in which they were listed.

        Example:
            >>> from geomoe.curvature import ollivier_ricci
            >>> ollivier_ricci([("b", "c"), ("a", "b")]).edges.tolist()
            [['b', 'c'], ['a', 'b']]
        """
        return self.graph.ids[self.edge_positions]

    @cached_property
    def node_values(self) -> NDArray[np.float64]:
        """The curvature of each of `nodes`: the mean over its edges.

        This is equation 2 of the GeoMoE paper. An isolated node gets 0, and a node with an edge
        that was not measured gets NaN.

        Example:
            >>> from geomoe.curvature import ollivier_ricci
            >>> ollivier_ricci([("a", "b"), ("b", "c"), ("c", "d")]).node_values.tolist()
            [0.5, 0.25, 0.25, 0.5]
        """
        return self.graph.summarise_edges(self._values_of_all_edges())[:, 0].copy()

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
        """Return the curvature of the graph after adding and removing edges.

        Only the edges that the change can affect are measured again, and every value equals that
        of a fresh run. This result is not modified.

        Args:
            add: The edges to add, as pairs of ids. An unknown id makes a new node.
            remove: The edges to remove, as pairs of ids. They are removed before any are added,
                and their ends remain as nodes.
            lengths: The length of each edge in `add`, if the graph was measured with lengths.
            weights: The weight of each edge in `add`, if the graph was measured with weights.
            threads: The number of threads, by default one per core.
            progress: Whether a long run shows a progress bar on a terminal.

        Returns:
            A new result, in which the remaining edges keep their order and the added edges follow.

        Raises:
            InputError: If a pair in `remove` is not an edge, `lengths` or `weights` does not fit
                the graph, or this result covers only some of the edges.

        Example:
            >>> from geomoe.curvature import ollivier_ricci
            >>> path = ollivier_ricci([("a", "b"), ("b", "c")])
            >>> path.update(add=[("c", "a")]).edge_values.tolist()
            [0.75, 0.75, 0.75]
        """
        check_optional_count("threads", threads)
        if not self._covers_all_edges:
            raise InputError("An update needs every edge's value. Measure all the edges first.")
        edit = edit_from_ids(self.graph, add, remove, lengths, weights)
        return self._after_edit(edit, threads, progress)

    def to_networkx(self, graph: nx.Graph | None = None, name: str = "curvature") -> nx.Graph:
        """Store the curvature as an edge and node attribute of a networkx graph.

        Args:
            graph: The graph to modify in place. By default a new graph is built.
            name: The name of the attribute.

        Returns:
            The graph. An edge or node that was not measured gets no attribute.

        Raises:
            InputError: If `graph` has none of the measured nodes.

        Example:
            >>> from geomoe.curvature import ollivier_ricci
            >>> ollivier_ricci([("a", "b"), ("b", "c")]).to_networkx().edges["a", "b"]
            {'curvature': 0.5}
        """
        return self._annotate(graph, name, self.edge_values, self.node_values)

    def __repr__(self) -> str:
        return f"Curvature(nodes={len(self.nodes)}, edges={len(self.edge_values)})"

    @property
    def _covers_all_edges(self) -> bool:
        # Unpickling may turn the one array into two equal ones.
        measured, edges = self.edge_positions, self.graph.edges
        return measured is edges or np.array_equal(measured, edges)

    def _values_of_all_edges(self) -> NDArray[np.float64]:
        """Return a value for each edge of the graph, with NaN for one that was not measured."""
        if self._covers_all_edges:
            return self.edge_values
        values = np.full(self.graph.num_edges, np.nan)
        values[self.graph.locate(self.edge_positions)] = self.edge_values
        return values

    def _after_edit(
        self, edit: GraphEdit, threads: int | None = None, progress: bool = False
    ) -> Curvature:
        graph, values = update_curvature(
            self.graph, self.edge_values, self.definition, edit, threads, progress
        )
        return Curvature(graph, graph.edges, values, self.definition, self.user_columns.after(edit))

    def _summary(self) -> dict[str, float]:
        """Return statistics of the measured edges, and the number of nodes that they touch."""
        num_edges = len(self.edge_values)
        values = self.edge_values if num_edges else np.array([np.nan])
        return {
            "nodes": np.count_nonzero(np.bincount(self.edge_positions.ravel())),
            "edges": num_edges,
            "mean_curvature": values.mean(),
            "least_curvature": values.min(),
            "greatest_curvature": values.max(),
            "negative_share": np.mean(values < -ZERO_TOLERANCE) if num_edges else np.nan,
        }

    def _table(self, level: str, parse_numbers: bool) -> Columns:
        if level == "graph":
            return {name: np.array([value]) for name, value in self._summary().items()}
        values = self.node_values if level == "node" else self.edge_values
        return self._table_with({"curvature": values}, level, parse_numbers)

    def _attributed_graph(self) -> tuple[Graph, Columns, Columns]:
        edge_columns = {"curvature": self._values_of_all_edges()}
        return self._graph_with(edge_columns, {"curvature": self.node_values})

    # `Flow` and `Communities` also use the three methods below, to export their own values.

    def _table_with(self, columns: Columns, level: str, parse_numbers: bool) -> Columns:
        """Return the edge or node table: the ids, then `columns`, then the user's columns."""
        if level == "node":
            return join_columns(
                {"id": self.nodes} | columns, self.user_columns.node_columns(parse_numbers)
            )
        user_columns = self.user_columns.edge_columns(self.graph, parse_numbers)
        if not self._covers_all_edges:
            measured = self.graph.locate(self.edge_positions)
            user_columns = {name: cells[measured] for name, cells in user_columns.items()}
        ends = {"source": self.edges[:, 0], "target": self.edges[:, 1]}
        return join_columns(ends | columns, user_columns)

    def _graph_with(
        self, edge_columns: Columns, node_columns: Columns
    ) -> tuple[Graph, Columns, Columns]:
        """Return the graph, and the given columns followed by the user's, for a graph file."""
        graph, user_columns = self.graph, self.user_columns
        # Lengths and weights that did not come from one of the user's columns get a column too.
        numbers = {
            name: values
            for name, values in [("length", graph.lengths), ("weight", graph.weights)]
            if values is not None and f"{name}s" not in user_columns.column_of
        }
        edge_columns = join_columns(
            edge_columns,
            join_columns(numbers, user_columns.edge_columns(graph, parse_numbers=True)),
        )
        return (
            graph,
            edge_columns,
            join_columns(node_columns, user_columns.node_columns(parse_numbers=True)),
        )

    def _annotate(
        self,
        graph: nx.Graph | None,
        name: str,
        edge_values: NDArray[Any] | None = None,
        node_values: NDArray[Any] | None = None,
    ) -> nx.Graph:
        """Store the values as the attribute `name` of a networkx graph, or of a new one."""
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
        if edge_values is not None:
            by_edge = dict(zip(map(tuple, self.edges.tolist()), edge_values.tolist(), strict=True))
            for source, target, attributes in graph.edges(data=True):
                reverse = None if self.graph.directed else by_edge.get((target, source))
                if (value := by_edge.get((source, target), reverse)) is not None:
                    attributes[name] = value
        if node_values is not None:
            by_node = zip(nodes, node_values.tolist(), strict=True)
            nx.set_node_attributes(graph, {n: v for n, v in by_node if not np.isnan(v)}, name)
        return graph
