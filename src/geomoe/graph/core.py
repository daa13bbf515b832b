"""A simple undirected graph in CSR form that remembers the user's node ids."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.chunks import concatenate_chunks, pieces
from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.graph.edge_values import checked_lengths, checked_weights, merged_weights
from geomoe.graph.rows import EdgeRows
from geomoe.graph.simplify import (
    adjacency,
    arc_keys,
    arcs_from,
    checked_pairs,
    first_of_each,
    first_of_each_way,
    listed_pairs,
    pair_keys,
    report_changes,
    successors,
)
from geomoe.graph.summaries import at_ends, summarised

MAX_NODES = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Sides:
    """The two sides of a bipartite graph.

    Attributes:
        of_nodes: 0 for a source, 1 for a target, and -1 for an isolated node of unknown side.
        names: What each side is called.
        prefixed: Whether ids start with their side's name, as they do if the sides share any.
    """

    of_nodes: NDArray[np.int8]
    names: tuple[str, str] = ("source", "target")
    prefixed: bool = False

    def id(self, side: int, own: str) -> str:
        """The graph's id for a side's own."""
        return f"{self.names[side]}:{own}" if self.prefixed else own


@dataclass(frozen=True, eq=False)
class Graph:
    """A simple graph, undirected unless curvature asks otherwise. Make one with :func:`as_graph`.

    Attributes:
        ids: The user's id of each node. Everything else refers to nodes by position in it.
        edges: Shape ``(m, 2)``. Each edge once, in the order and direction first given.
        indptr, indices: The adjacency in CSR form, with each row sorted.
        lengths: The length of each edge, if lengths were asked for.
        sides: Which side each node is on, if the graph is known to be bipartite.
        weights: The strength of each edge, if it has one. Curvature uses it only if asked to.
        weight_fault: Why weights that nobody asked for could not be used.
        rows: The edges as they were listed, if their times, split or labels were asked for.
        directed: Each edge leads one way, and the adjacency and degrees are of successors.
    """

    ids: NDArray[Any]
    edges: NDArray[np.int64]
    indptr: NDArray[np.int64]
    indices: NDArray[np.uint32]
    lengths: NDArray[np.float64] | None = None
    sides: Sides | None = None
    weights: NDArray[np.float64] | None = None
    weight_fault: str | None = None
    rows: EdgeRows | None = None
    directed: bool = False

    @classmethod
    def from_positions(
        cls,
        pairs: NDArray[Any],
        ids: NDArray[Any],
        lengths: Iterable[Any] | None = None,
        mirrored: bool = False,
        weights: Iterable[Any] | None = None,
        directed: bool = False,
    ) -> Graph:
        """Makes pairs of positions in ``ids`` a simple graph, and says what changed.

        ``mirrored`` marks formats in which an undirected edge is normally stored both ways.
        A pair whose weight is 0 is no edge.
        """
        if len(ids) > MAX_NODES:
            raise InputError(f"The graph has {len(ids):,} nodes; the limit is {MAX_NODES:,}.")
        pairs = checked_pairs(pairs, ids)
        given = None if lengths is None else checked_lengths(lengths, pairs, ids)
        values = None if weights is None else checked_weights(weights, pairs, ids)
        if values is not None:
            kept = values != 0
            pairs, values, given = pairs[kept], values[kept], None if given is None else given[kept]
        if directed:
            edges, given, values = first_of_each_way(pairs, given, values)
            return cls(
                ids, edges, *successors(edges, len(ids)), given, weights=values, directed=True
            )
        graph = cls._simple(pairs, ids, given, mirrored, weighted=values is not None)
        if values is None:
            return graph
        return replace(graph, weights=merged_weights(graph.edges, pairs, values))

    @classmethod
    def _simple(
        cls,
        pairs: NDArray[np.int64],
        ids: NDArray[Any],
        lengths: NDArray[np.float64] | None,
        mirrored: bool,
        weighted: bool,
    ) -> Graph:
        indptr, indices = adjacency(pairs, len(ids))
        if len(indices) == 2 * len(pairs):  # Already simple, which spares the search for repeats.
            report_changes(0, 0, 0, len(pairs), mirrored)
            return cls(ids, concatenate_chunks(np.ndarray.copy, pairs), indptr, indices, lengths)
        if mirrored and lengths is None and np.array_equal(pairs[:, 1], indices):
            edges = concatenate_chunks(lambda some: some[np.less(*some.T)], pairs)
            graph = cls(ids, edges, indptr, indices)
            if np.array_equal(pairs.T, graph.edge_index()):  # PyG's usual form needs no search.
                return graph
        edges, shortest = first_of_each(pairs, lengths, mirrored, weighted)
        return cls(ids, edges, indptr, indices, shortest)

    @property
    def num_nodes(self) -> int:
        return len(self.ids)

    @property
    def num_edges(self) -> int:
        return len(self.edges)

    @cached_property
    def degrees(self) -> NDArray[np.int64]:
        return np.diff(self.indptr)

    @cached_property
    def position_of(self) -> dict[Any, int]:
        return {node: index for index, node in enumerate(self.ids.tolist())}

    @cached_property
    def side_of_each(self) -> NDArray[np.int8]:
        """0 or 1, or -1 for a node that may link to any."""
        return self.sides.of_nodes if self.sides else np.full(self.num_nodes, -1, np.int8)

    def edge_index(self) -> NDArray[np.int64]:
        """Both directions of each edge, sorted, in PyG's ``(2, 2m)`` layout."""
        return np.stack([np.repeat(np.arange(self.num_nodes), self.degrees), self.indices])

    def reversed(self) -> Graph:
        """A directed graph with each edge turned round."""
        edges = self.edges[:, ::-1]
        indptr, indices = successors(edges, self.num_nodes)
        return replace(self, edges=edges, indptr=indptr, indices=indices)

    def keys(self, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
        """An integer for each pair of positions, equal for those that name one edge."""
        return arc_keys(pairs) if self.directed else pair_keys(pairs)

    def locate(self, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
        """Where each pair of positions is among the edges, or -1."""
        if not len(pairs):
            return np.empty(0, np.int64)
        is_end = np.zeros(max(self.num_nodes, pairs.max()) + 1, bool)
        is_end[pairs] = True  # Only the edges at these need sorting.
        near = np.flatnonzero(is_end[self.edges[:, 0]])
        order = np.argsort(keys := self.keys(self.edges[near]))
        known, wanted = np.append(keys[order], np.iinfo(np.int64).max), self.keys(pairs)
        places = known.searchsorted(wanted)
        return np.where(known[places] == wanted, np.append(near[order], -1)[places], -1)

    def joins(self, pairs: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Whether each pair is an edge. For a few pairs it is far quicker than :meth:`locate`."""
        tails = np.unique(pairs[pairs[:, 0] < self.num_nodes, 0])
        heads = self.indices[arcs_from(self.indptr, tails)]
        return np.isin(arc_keys(pairs), np.repeat(tails, self.degrees[tails]) << 32 | heads)

    def per_arc(self, per_edge: NDArray[Any]) -> NDArray[Any]:
        """The value at each place in ``indices``."""
        if self.directed:
            return per_edge[np.argsort(arc_keys(self.edges))]
        return np.tile(per_edge, 2)[self.arc_order()]

    def arc_order(self) -> NDArray[np.int64]:
        """For each place in ``indices``, its position among the edges and then their reverses."""
        first, second = self.edges.T
        return np.argsort(np.concatenate([first << 32 | second, second << 32 | first]))

    def arc_weights(self) -> NDArray[np.float32] | None:
        """The weight at each place in ``indices``. Their mean is 1, so their unit is no matter."""
        if self.weight_fault:
            log.warning("%s Every edge weighs the same instead.", self.weight_fault)
        if self.weights is None or not self.weights.any():
            return None
        scaled = self.weights / self.weights.max()  # The sum of huge weights would overflow.
        return self.per_arc((scaled / scaled.mean()).astype(np.float32))

    def summarise_neighbours(self, per_node: NDArray[Any]) -> NDArray[np.float64]:
        """The mean, least, greatest and standard deviation over each node's neighbours."""
        indptr = self.indptr
        return summarised(indptr, lambda a, b: per_node[self.indices[indptr[a] : indptr[b]]])

    def summarise_edges(self, per_edge: NDArray[Any]) -> NDArray[np.float64]:
        """The same over the edges at each node, whichever way they lead."""
        indptr = self.indptr
        if self.directed:
            indptr = np.cumsum(np.bincount(self.edges.ravel() + 1, minlength=self.num_nodes + 1))
        return summarised(indptr, partial(at_ends, self.edges, per_edge, self.directed))

    def fingerprint(self) -> str:
        """A hash of which positions are joined, whatever the order of the edges."""
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        digest = hashlib.sha256(self.num_nodes.to_bytes(8))
        digest.update(self.indptr.data)
        for some in pieces(self.indices):
            digest.update(some.data)
        return digest.hexdigest()

    def find_edges(self, named: Iterable[Any]) -> NDArray[np.int64]:
        """The positions of the ends of edges that are given as pairs of ids."""
        position, listed = self.position_of, listed_pairs(named)
        pairs = np.array([[position.get(end, -1) for end in pair] for pair in listed], np.int64)
        pairs = pairs.reshape(-1, 2)
        absent = np.flatnonzero(self.locate(pairs) < 0)
        if len(absent):
            raise InputError(f"Not edges of the graph: {examples(listed[i] for i in absent)}.")
        return pairs


def heavier_first(graph: Graph, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each pair with its end of higher degree in front, or in a tie the later one."""
    first, second = (graph.degrees[pairs] << 32 | pairs).T
    return np.where((first < second)[:, None], pairs[:, ::-1], pairs)
