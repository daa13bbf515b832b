"""Community detection by Ricci flow (Ni et al. 2019).

The edges that the flow made longest are cut, at the cutoff that gives the best modularity. The
connected components that remain are then refined by the local moves of the Louvain method.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from geomoe._jit import Array
from geomoe._util.errors import InputError, counted
from geomoe.curvature.base import Result
from geomoe.curvature.definition import check_optional_count
from geomoe.curvature.flow import Flow, ricci_flow
from geomoe.curvature.modularity import (
    WeightedAdjacency,
    merge_greedily,
    modularity,
    modularity_curve,
    num_communities,
    refine,
)
from geomoe.graph import Graph
from geomoe.graph.subgraphs import components
from geomoe.io.user_columns import Columns

if TYPE_CHECKING:
    import networkx as nx

# Refining joins communities but never splits one, so it also starts from cuts that keep these
# fractions of the best cut's edges.
_START_FRACTIONS = (1, 0.9, 0.75, 0.5)
_MODULARITY_TOLERANCE = 1e-12  # Closer scores tie, and the cut that keeps more edges wins.


@dataclass(frozen=True, eq=False, repr=False)
class Communities(Result):
    """A partition of a graph's nodes, from `ricci_communities`.

    The node table, which is the default, has the columns `id, community`. The edge table says
    whether each edge lies `between` communities, and has its `length` after the flow and its
    `curvature` before it. The graph table is one row of `communities, modularity, cutoff`.

    Attributes:
        labels: The community of each of `nodes`, numbered by size from 0 for the largest.
        modularity: The modularity of the partition, weighted if the flow was given `weight`.
        cutoff: The length of the longest edge that was not cut.
        flow: The Ricci flow that gave the lengths.

    Example:
        >>> import networkx as nx
        >>> from geomoe.curvature import ricci_communities
        >>> ricci_communities(nx.barbell_graph(3, 0)).labels.tolist()
        [0, 0, 0, 1, 1, 1]
    """

    labels: NDArray[np.int64]
    modularity: float
    cutoff: float
    flow: Flow

    _default_level = "node"

    @property
    def nodes(self) -> NDArray[Any]:
        """The id of each node, in the order of `labels`.

        Example:
            >>> from geomoe.curvature import ricci_communities
            >>> ricci_communities([("a", "b"), ("c", "d")]).nodes.tolist()
            ['a', 'b', 'c', 'd']
        """
        return self.flow.start.nodes

    @property
    def sizes(self) -> NDArray[np.int64]:
        """The number of nodes in each community, from the largest to the smallest.

        Example:
            >>> from geomoe.curvature import ricci_communities
            >>> ricci_communities([("a", "b"), ("c", "d"), ("d", "e")]).sizes.tolist()
            [3, 2]
        """
        return np.bincount(self.labels)

    def to_networkx(self, graph: nx.Graph | None = None, name: str = "community") -> nx.Graph:
        """Store each node's community as a node attribute of a networkx graph.

        Args:
            graph: The graph to modify in place. By default a new graph is built.
            name: The name of the attribute.

        Returns:
            The graph with the attribute set.

        Raises:
            InputError: If `graph` has none of the partition's nodes.

        Example:
            >>> from geomoe.curvature import ricci_communities
            >>> ricci_communities([("a", "b"), ("c", "d")]).to_networkx().nodes["d"]
            {'community': 1}
        """
        return self.flow.start._annotate(graph, name, node_values=self.labels)

    def __repr__(self) -> str:
        return f"Communities(count={len(self.sizes)}, modularity={self.modularity:.4f})"

    def _table(self, level: str, parse_numbers: bool) -> Columns:
        if level == "graph":
            count = len(self.sizes)
            row = {"communities": count, "modularity": self.modularity, "cutoff": self.cutoff}
            return {name: np.array([value]) for name, value in row.items()}
        if level == "node":
            return {"id": self.nodes, "community": self.labels}
        return self.flow.start._table_with(self._edge_columns(), level, parse_numbers)

    def _attributed_graph(self) -> tuple[Graph, Columns, Columns]:
        node_columns = {"community": self.labels, "curvature": self.flow.start.node_values}
        return self.flow.start._graph_with(self._edge_columns(), node_columns)

    def _edge_columns(self) -> Columns:
        start = self.flow.start
        is_between = np.not_equal(*self.labels[start.edge_positions].T)
        return {"between": is_between, "length": self.flow.lengths, "curvature": start.edge_values}


def ricci_communities(
    graph: Any, count: int | None = None, *, tidy: bool = True, **flow: Any
) -> Communities:
    """Find communities by running Ricci flow and cutting the edges that it made longest.

    Every cutoff is tried, and the one with the best modularity is taken. Nothing is random.

    Args:
        graph: A graph in any form that `ollivier_ricci` takes, or the `Flow` of one.
        count: The number of communities. By default, the modularity decides. No community spans
            two connected components, so an isolated node is a community of its own.
        tidy: Whether to move nodes, and then whole communities, for as long as that raises the
            modularity, as the Louvain method does. The cut alone leaves many single nodes.
        **flow: Arguments for `ricci_flow`, such as `rounds` and `weight`.

    Returns:
        Each node's community, with the modularity and the flow.

    Raises:
        InputError: If the graph cannot be read, `count` is below the number of components or above
            the number of nodes, or `flow` has arguments although `graph` is a `Flow` already.

    Example:
        >>> import networkx as nx
        >>> from geomoe.curvature import ricci_communities
        >>> ricci_communities(nx.karate_club_graph())
        Communities(count=4, modularity=0.4198)
    """
    check_optional_count("count", count)
    if not isinstance(graph, Flow):
        graph = ricci_flow(graph, **flow)
    elif flow:
        raise InputError(f"The flow has run already, so `{next(iter(flow))}=` cannot apply.")
    return _partition(graph, count, tidy)


def _partition(flow: Flow, count: int | None, tidy: bool) -> Communities:
    """Cut the flow's longest edges. A *cut* is the number of shortest edges that are kept."""
    graph = flow.start.graph
    if count is not None:
        _check_count_is_possible(count, graph)
    if not graph.num_edges:
        return Communities(np.arange(graph.num_nodes), 0.0, 0.0, flow)
    adjacency, order = WeightedAdjacency.from_graph(graph), np.argsort(flow.lengths, kind="stable")
    edges, lengths = graph.edges[order], flow.lengths[order]
    best_cut = _best_cut(adjacency, edges, lengths, count, tidy)
    cuts = [int(best_cut * fraction) for fraction in _START_FRACTIONS] if tidy else [best_cut]
    partitions = [components(edges[:cut], graph.num_nodes) for cut in cuts]
    if tidy:
        partitions = [_refine_partition(adjacency, graph, labels, count) for labels in partitions]
    scores = np.array([modularity(adjacency, labels) for labels in partitions])
    best = int(np.argmax(scores > scores.max() - _MODULARITY_TOLERANCE))
    cutoff = float(lengths[: cuts[best]].max(initial=0))
    return Communities(_relabel_by_size(partitions[best]), float(scores[best]), cutoff, flow)


def _check_count_is_possible(count: int, graph: Graph) -> None:
    num_components = len(np.unique(components(graph.edges, graph.num_nodes)))
    if not num_components <= count <= graph.num_nodes:
        raise InputError(
            f"`count=` must be from {num_components:,} to {graph.num_nodes:,}: the graph has "
            f"{counted(graph.num_nodes, 'node')} in {counted(num_components, 'component')}, and no "
            "community spans two."
        )


def _best_cut(
    adjacency: WeightedAdjacency, edges: Array, lengths: Array, count: int | None, tidy: bool
) -> int:
    """Return how many of the edges, which are sorted by length, to keep for the best modularity."""
    scores, num_components = modularity_curve(adjacency, edges)
    if count is None:  # Edges of equal length are kept or cut together.
        is_allowed = np.diff(lengths, append=np.inf) > 1e-9 * lengths
    else:  # Refining can merge any surplus of communities.
        is_allowed = num_components >= count if tidy else num_components == count
    return int(np.argmax(np.where(is_allowed, scores, -np.inf))) + 1 if is_allowed.any() else 0


def _refine_partition(
    adjacency: WeightedAdjacency, graph: Graph, labels: Array, count: int | None
) -> Array:
    """Raise a partition's modularity by local moves. With `count`, end with that many parts."""
    labels = refine(adjacency, labels, count or 1)
    if count is None:  # A node that moved may have held its community together, so split those.
        return components(graph.edges[np.equal(*labels[graph.edges].T)], graph.num_nodes)
    if num_communities(labels) == count:
        return labels
    return refine(adjacency, merge_greedily(adjacency, labels, count), count)


def _relabel_by_size(labels: Array) -> Array:
    """Number the communities from the largest. Equal sizes are ordered by their first node."""
    _, first_nodes, sizes = np.unique(labels, return_index=True, return_counts=True)
    return np.argsort(np.lexsort((first_nodes, -sizes)))[labels]
