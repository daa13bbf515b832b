"""Communities from Ricci flow: the long edges are cut, where that gives the best modularity."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from geomoe._jit import Array
from geomoe._util.errors import InputError, counted
from geomoe.curvature.definition import check_count
from geomoe.curvature.flow import Flow, ricci_flow
from geomoe.curvature.modularity import (
    Links,
    along_merges,
    count_of,
    links_of,
    merged_down,
    modularity,
    tidied,
)
from geomoe.curvature.saving import Result
from geomoe.graph import Graph
from geomoe.graph.subgraphs import components
from geomoe.io.described import Columns, beside

if TYPE_CHECKING:
    import networkx as nx

# Tidying joins pieces but never splits one, so it also starts from cuts that keep fewer edges.
_SHARES_KEPT = (1, 0.9, 0.75, 0.5)
_TIE = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Communities(Result):
    """The result of :func:`ricci_communities`. Its usual table is ``id, community``.

    Attributes:
        labels: The community of each of :attr:`nodes`, numbered from 0 for the largest.
        modularity: Theirs, by the edges' weights if those were named.
        cutoff: The length of the longest edge that the cut kept.
        flow: The flow that gave the lengths.

    Example:
        >>> import networkx as nx
        >>> from geomoe.curvature import ricci_communities
        >>> ricci_communities(nx.barbell_graph(3, 0)).to_frame()["community"].tolist()
        [0, 0, 0, 1, 1, 1]
    """

    labels: NDArray[np.int64]
    modularity: float
    cutoff: float
    flow: Flow

    _usual_level = "node"

    @property
    def nodes(self) -> NDArray[Any]:
        """The id of each node."""
        return self.flow.start.nodes

    @property
    def sizes(self) -> NDArray[np.int64]:
        """How many nodes each community has."""
        return np.bincount(self.labels)

    def to_networkx(self, graph: nx.Graph | None = None, name: str = "community") -> nx.Graph:
        """Sets the node attribute ``name`` on ``graph``, in place, or on a new graph."""
        return self.flow.start._annotated(graph, name, None, self.labels)

    def _columns(self, level: str, typed: bool) -> Columns:
        if level == "graph":
            summary = {"communities": len(self.sizes), "modularity": self.modularity}
            return {
                name: np.array([own]) for name, own in (summary | {"cutoff": self.cutoff}).items()
            }
        start = self.flow.start
        if level == "node":
            return {"id": self.nodes, "community": self.labels}
        return beside(start._identifiers(level) | self._of_edges(), start._theirs(level, typed))

    def _of_edges(self) -> Columns:
        is_between = np.not_equal(*self.labels[self.flow.start.edge_positions].T)
        curvature = self.flow.start.edge_values
        return {"between": is_between, "length": self.flow.lengths, "curvature": curvature}

    def _attributes(self) -> tuple[Graph, Columns, Columns]:
        start = self.flow.start
        nodes = {"community": self.labels, "curvature": start.node_values}
        return start._with_theirs(self._of_edges(), nodes)

    def __repr__(self) -> str:
        return f"Communities(count={len(self.sizes)}, modularity={self.modularity:.4f})"


def ricci_communities(
    graph: Any, count: int | None = None, *, tidy: bool = True, **flow: Any
) -> Communities:
    """Runs Ricci flow, and cuts the longest edges as far as gives the best modularity.

    Args:
        graph: As for :func:`ricci_flow`, or a flow that it has made.
        count: The number of communities. None spans two components, so an isolated node is one.
        tidy: Whether nodes and pieces then move for as long as that raises the modularity. A cut
            alone leaves many single nodes.
        **flow: Arguments of :func:`ricci_flow`, such as ``rounds`` and ``weight``.

    Example:
        >>> import networkx as nx
        >>> from geomoe.curvature import ricci_communities
        >>> ricci_communities(nx.karate_club_graph())
        Communities(count=4, modularity=0.4198)
    """
    if count is not None:
        check_count("count", count, 1)
    if isinstance(graph, Flow) and flow:
        raise InputError(f"The flow has run already, so `{next(iter(flow))}=` cannot apply.")
    flowed = graph if isinstance(graph, Flow) else ricci_flow(graph, **flow)
    simple = flowed.start.graph
    _check_reachable(count, simple)
    if not simple.num_edges:
        return Communities(np.arange(simple.num_nodes), 0.0, 0.0, flowed)
    links, order = links_of(simple), np.argsort(flowed.lengths, kind="stable")
    pairs, lengths = simple.edges[order], flowed.lengths[order]
    best = _best_cut(links, pairs, lengths, count, tidy)
    cuts = [int(best * share) for share in (_SHARES_KEPT if tidy else [1])]
    found = [components(pairs[:kept], simple.num_nodes) for kept in cuts]
    found = [_tidied(links, simple, labels, count) for labels in found] if tidy else found
    scores = np.array([modularity(links, labels) for labels in found])
    chosen = int(np.argmax(scores > scores.max() - _TIE))
    cutoff = float(lengths[: cuts[chosen]].max(initial=0))
    return Communities(_by_size(found[chosen]), float(scores[chosen]), cutoff, flowed)


def _check_reachable(count: int | None, graph: Graph) -> None:
    parts = len(np.unique(components(graph.edges, graph.num_nodes)))
    if count is not None and not parts <= count <= graph.num_nodes:
        raise InputError(
            f"`count=` must be from {parts:,} to {graph.num_nodes:,}: the graph has "
            f"{counted(graph.num_nodes, 'node')} in {counted(parts, 'component')}, and no "
            "community spans two."
        )


def _best_cut(links: Links, pairs: Array, lengths: Array, count: int | None, tidy: bool) -> int:
    """How many of the edges to keep, shortest first."""
    scores, pieces = along_merges(links, pairs)
    if count is None:  # Edges of equal length share their fate.
        is_allowed = np.diff(lengths, append=np.inf) > 1e-9 * lengths
    else:
        is_allowed = pieces >= count if tidy else pieces == count
    return int(np.argmax(np.where(is_allowed, scores, -np.inf))) + 1 if is_allowed.any() else 0


def _tidied(links: Links, graph: Graph, labels: Array, count: int | None) -> Array:
    labels = tidied(links, labels, count or 1)
    if count is None:  # A node that moved may have held its community together.
        return components(graph.edges[np.equal(*labels[graph.edges].T)], graph.num_nodes)
    return (
        labels
        if count_of(labels) == count
        else tidied(links, merged_down(links, labels, count), count)
    )


def _by_size(labels: Array) -> Array:
    _, first, sizes = np.unique(labels, return_index=True, return_counts=True)
    return np.argsort(np.lexsort((first, -sizes)))[labels]
