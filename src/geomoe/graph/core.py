"""A simple graph in compressed sparse row (CSR) form that remembers the user's node ids.

A node's *position* is its index in `Graph.ids`. An *arc* is one entry of the CSR arrays, so an
undirected edge has two arcs and a directed edge has one.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.chunks import concatenate_chunks, iter_chunks
from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.graph.bipartite import Sides
from geomoe.graph.edge_values import EdgeRows, checked_lengths, checked_weights, merged_weights
from geomoe.graph.simplify import (
    adjacency,
    arc_keys,
    arcs_from,
    as_pair_list,
    checked_pairs,
    directed_adjacency,
    merge_directed_repeats,
    merge_repeats,
    pair_keys,
    warn_of_simplification,
)
from geomoe.graph.summaries import edge_statistics, neighbour_statistics

MAX_NODES = 2**31 - 1  # Two positions must fit in one signed 64-bit key.


@dataclass(frozen=True, eq=False)
class Graph:
    """A graph without self-loops or repeated edges. `as_graph` builds one.

    Attributes:
        ids: The user's id of each node. All other arrays refer to nodes by position in this one.
        edges: Shape `(m, 2)`. Each edge once, in the order and direction of its first listing.
        indptr: The CSR row offsets. Node `i` has the arcs from `indptr[i]` up to `indptr[i + 1]`.
        indices: The CSR column indices: each node's neighbours, in ascending order.
        lengths: The length of each edge, if lengths were asked for.
        sides: The side of each node, if the graph is known to be bipartite.
        weights: The strength of each edge, if edges have one. Curvature uses it only on request.
        weight_error: Why a PyG `edge_weight` was unusable, if `weight=` did not name it.
        rows: The edges as they were listed, if their times, split or labels were asked for.
        directed: Whether each edge leads one way. The CSR arrays and `degrees` then describe
            successors. Only curvature and the models of dated rows use directed graphs.
    """

    ids: NDArray[Any]
    edges: NDArray[np.int64]
    indptr: NDArray[np.int64]
    indices: NDArray[np.uint32]
    lengths: NDArray[np.float64] | None = None
    sides: Sides | None = None
    weights: NDArray[np.float64] | None = None
    weight_error: str | None = None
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
        """Build a simple graph from listed edges, with a warning if any are dropped or merged.

        Args:
            pairs: Shape `(k, 2)`. The ends of each listed edge, as positions in `ids`.
            ids: The user's id of each node.
            lengths: A length for each pair. A repeated edge gets its shortest.
            mirrored: Whether the source normally stores an undirected edge in both directions,
                as PyG does. The warning then counts one-way edges, and not two-way edges.
            weights: A weight for each pair. A repeated edge gets the sum, and 0 means no edge.
            directed: Whether to keep each edge's direction.
        """
        if len(ids) > MAX_NODES:
            raise InputError(f"The graph has {len(ids):,} nodes; the limit is {MAX_NODES:,}.")
        pairs = checked_pairs(pairs, ids)
        lengths = None if lengths is None else checked_lengths(lengths, pairs, ids)
        weights = None if weights is None else checked_weights(weights, pairs, ids)
        if weights is not None:
            is_edge = weights != 0
            pairs, weights = pairs[is_edge], weights[is_edge]
            lengths = None if lengths is None else lengths[is_edge]
        if directed:
            edges, lengths, weights = merge_directed_repeats(pairs, lengths, weights)
            indptr, indices = directed_adjacency(edges, len(ids))
            return cls(ids, edges, indptr, indices, lengths, weights=weights, directed=True)
        graph = cls._undirected(pairs, ids, lengths, mirrored, weighted=weights is not None)
        if weights is None:
            return graph
        return replace(graph, weights=merged_weights(graph.edges, pairs, weights))

    @classmethod
    def _undirected(
        cls,
        pairs: NDArray[np.int64],
        ids: NDArray[Any],
        lengths: NDArray[np.float64] | None,
        mirrored: bool,
        weighted: bool,
    ) -> Graph:
        """Build an undirected graph without weights.

        Pairs that are already simple, or are in PyG's sorted form, skip the slower `merge_repeats`.
        """
        indptr, indices = adjacency(pairs, len(ids))
        if len(indices) == 2 * len(pairs):  # The pairs are already a simple graph.
            warn_of_simplification(one_way=len(pairs), mirrored=mirrored)
            return cls(ids, concatenate_chunks(np.ndarray.copy, pairs), indptr, indices, lengths)
        if mirrored and lengths is None and np.array_equal(pairs[:, 1], indices):
            edges = concatenate_chunks(lambda chunk: chunk[np.less(*chunk.T)], pairs)
            graph = cls(ids, edges, indptr, indices)
            if np.array_equal(pairs.T, graph.edge_index()):  # The pairs are in PyG's sorted form.
                return graph
        edges, lengths = merge_repeats(pairs, lengths, mirrored, weighted)
        return cls(ids, edges, indptr, indices, lengths)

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
        """A mapping from each node's id to its position."""
        return {node: position for position, node in enumerate(self.ids.tolist())}

    @cached_property
    def node_sides(self) -> NDArray[np.int8]:
        """Each node's side, 0 or 1. A node that may link to any other gets -1."""
        return self.sides.node_sides if self.sides else np.full(self.num_nodes, -1, np.int8)

    def arc_sources(self) -> NDArray[np.int64]:
        """Return the node that each arc leaves. `indices` holds the node that it enters."""
        return np.repeat(np.arange(self.num_nodes), self.degrees)

    def neighbours(self, node: int) -> NDArray[np.int64]:
        """Return the sorted neighbours of one node, or in a directed graph its successors."""
        return self.indices[self.indptr[node] : self.indptr[node + 1]].astype(np.int64)

    def edge_index(self) -> NDArray[np.int64]:
        """Return the arcs, sorted, in the `(2, num_arcs)` layout of PyG's `edge_index`."""
        return np.stack([self.arc_sources(), self.indices])

    def reversed(self) -> Graph:
        """Return this directed graph with every edge reversed."""
        edges = self.edges[:, ::-1]
        indptr, indices = directed_adjacency(edges, self.num_nodes)
        return replace(self, edges=edges, indptr=indptr, indices=indices)

    def edge_keys(self, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return an integer for each pair of positions. Pairs that name one edge get one key."""
        return arc_keys(pairs) if self.directed else pair_keys(pairs)

    def locate(self, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the index in `edges` of each pair of positions, or -1 if it is not an edge."""
        if not len(pairs):
            return np.empty(0, np.int64)
        # Only the edges at the pairs' nodes can match, so only those edges are sorted.
        is_end = np.zeros(max(self.num_nodes, pairs.max()) + 1, bool)
        is_end[pairs] = True
        candidates = np.flatnonzero(is_end[self.edges[:, 0]])
        keys, queries = self.edge_keys(self.edges[candidates]), self.edge_keys(pairs)
        order = np.argsort(keys)
        sorted_keys = np.append(keys[order], np.iinfo(np.int64).max)  # The last is a sentinel.
        slots = sorted_keys.searchsorted(queries)
        return np.where(sorted_keys[slots] == queries, np.append(candidates[order], -1)[slots], -1)

    def has_edges(self, pairs: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return whether each pair is an edge. For a few pairs it is far quicker than `locate`."""
        sources = np.unique(pairs[pairs[:, 0] < self.num_nodes, 0])
        return np.isin(arc_keys(pairs), arc_keys(self.outgoing_arcs(sources)))

    def outgoing_arcs(self, nodes: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the arcs that leave `nodes`, as pairs of positions."""
        targets = self.indices[arcs_from(self.indptr, nodes)]
        return np.stack([np.repeat(nodes, self.degrees[nodes]), targets], axis=1)

    def find_edges(self, id_pairs: Iterable[Any]) -> NDArray[np.int64]:
        """Convert pairs of ids to pairs of positions, and refuse any pair that is not an edge."""
        id_pairs = as_pair_list(id_pairs)
        positions = [[self.position_of.get(end, -1) for end in pair] for pair in id_pairs]
        pairs = np.array(positions, np.int64).reshape(-1, 2)
        if len(absent := np.flatnonzero(self.locate(pairs) < 0)):
            raise InputError(f"Not edges of the graph: {examples(id_pairs[i] for i in absent)}.")
        return pairs

    def per_arc(self, per_edge: NDArray[Any]) -> NDArray[Any]:
        """Rearrange a value for each edge into a value for each arc, aligned with `indices`."""
        if self.directed:
            return per_edge[np.argsort(arc_keys(self.edges))]
        keys = np.concatenate([arc_keys(self.edges), arc_keys(self.edges[:, ::-1])])
        return np.tile(per_edge, 2)[np.argsort(keys)]

    def arc_weights(self) -> NDArray[np.float32] | None:
        """Return each arc's weight, scaled to a mean of 1, or `None` for an unweighted graph."""
        if self.weight_error:
            log.warning("%s Every edge weighs the same instead.", self.weight_error)
        if self.weights is None or not self.weights.any():
            return None
        scaled = self.weights / self.weights.max()  # The sum of huge weights would overflow.
        return self.per_arc((scaled / scaled.mean()).astype(np.float32))

    def summarise_neighbours(
        self, per_node: NDArray[Any], nodes: slice | None = None
    ) -> NDArray[np.float64]:
        """Return the mean, minimum, maximum and standard deviation over each node's neighbours.

        With `nodes`, the result has only the rows of that span.
        """
        indptr = self.indptr if nodes is None else self.indptr[nodes.start : nodes.stop + 1]
        return neighbour_statistics(indptr, self.indices, per_node)

    def summarise_edges(
        self, per_edge: NDArray[Any], among_ranks: bool = False
    ) -> NDArray[np.float64]:
        """Return the mean, minimum, maximum and standard deviation over each node's edges.

        In a directed graph, both the incoming and the outgoing edges count. With `among_ranks`, all
        ranks must call this together, and they divide the work.
        """
        return edge_statistics(self.indptr, self.edges, per_edge, self.directed, among_ranks)

    def fingerprint(self) -> str:
        """Return a hash of the CSR arrays, on which the order of the edges has no effect.

        A directed graph has the hash of an undirected one only if all its edges go both ways.
        """
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        digest = hashlib.sha256(self.num_nodes.to_bytes(8))
        digest.update(self.indptr.data)
        for chunk in iter_chunks(self.indices):
            digest.update(chunk.data)
        return digest.hexdigest()


EMPTY_GRAPH = Graph(
    np.empty(0, np.int64), np.empty((0, 2), np.int64), np.zeros(1, np.int64), np.empty(0, np.uint32)
)


def higher_degree_first(graph: Graph, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the pairs with the end of higher degree first. In a tie the later node is first."""
    first, second = (graph.degrees[pairs] << 32 | pairs).T
    return np.where((first < second)[:, None], pairs[:, ::-1], pairs)
