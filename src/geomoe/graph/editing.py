"""Adds and removes edges of a `Graph`, in little more time than it takes to copy its arrays."""

import re
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.graph.core import Graph
from geomoe.graph.edge_values import checked_lengths, checked_weights
from geomoe.graph.simplify import adjacency, as_pair_list, directed_adjacency
from geomoe.graph.sources import are_int64

_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")
# With more changed edges than this, rebuilding the arrays is as quick as splicing them.
_MAX_SPLICED_EDGES = 200


@dataclass(frozen=True, eq=False)
class GraphEdit:
    """Edges to remove from a graph, and edges to add to it.

    The remaining edges keep their order, and the added edges follow them.

    Attributes:
        ids: The graph's node ids, followed by those of any new nodes.
        removed: The sorted indices, in the graph's `edges`, of the edges to remove.
        added: Distinct pairs of positions in `ids`. None of them is a remaining edge.
        lengths: The length of each added edge, if the graph has lengths.
        weights: The weight of each added edge, if the graph has weights.
    """

    ids: NDArray[Any]
    removed: NDArray[np.int64]
    added: NDArray[np.int64]
    lengths: NDArray[np.float64] | None = None
    weights: NDArray[np.float64] | None = None

    def edit_values(self, per_edge: NDArray[Any], added_values: NDArray[Any]) -> NDArray[Any]:
        """Return `per_edge` without the removed edges' values, followed by `added_values`."""
        if len(self.removed) > _MAX_SPLICED_EDGES:
            return np.concatenate([np.delete(per_edge, self.removed, axis=0), added_values])
        runs = pairwise([-1, *self.removed.tolist(), len(per_edge)])
        return np.concatenate([*(per_edge[gap + 1 : end] for gap, end in runs), added_values])

    def apply(self, graph: Graph, pool: Executor) -> Graph:
        """Return the edited graph.

        A small edit spends its time copying the edges and the CSR arrays, so `pool` makes the two
        copies at once.
        """
        edges = pool.submit(self.edit_values, graph.edges, self.added)
        if len(self.removed) + len(self.added) > _MAX_SPLICED_EDGES:
            build = directed_adjacency if graph.directed else adjacency
            indptr, indices = build(edges.result(), len(self.ids))
        else:
            indptr, indices = pool.submit(self._splice_adjacency, graph).result()
        lengths, weights = (
            None if old is None or added is None else self.edit_values(old, added)
            for old, added in [(graph.lengths, self.lengths), (graph.weights, self.weights)]
        )
        has_new_nodes = self.ids is not graph.ids
        if (sides := graph.sides) and has_new_nodes:
            # A new node is on side 1 if it is the target of an added edge, and else on side 0.
            node_sides = np.pad(sides.node_sides, (0, len(self.ids) - graph.num_nodes))
            node_sides[self.added[self.added[:, 1] >= graph.num_nodes, 1]] = 1
            sides = replace(sides, node_sides=node_sides)
        arrays = self.ids, edges.result(), indptr, indices, lengths
        edited = Graph(*arrays, sides, weights, directed=graph.directed)
        if not has_new_nodes and "position_of" in vars(graph):
            # Rebuilding this cached mapping would cost more than the rest of a small edit.
            vars(edited)["position_of"] = graph.position_of
        return edited

    def _splice_adjacency(self, graph: Graph) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
        """Return the edited CSR arrays, by rebuilding the rows that change and copying the rest."""
        removed, added = (
            pairs if graph.directed else np.concatenate([pairs, pairs[:, ::-1]])
            for pairs in (graph.edges[self.removed], self.added)
        )
        old_indptr = np.pad(graph.indptr, (0, len(self.ids) - graph.num_nodes), "edge")
        indptr, segments, copied_to = old_indptr.copy(), [], 0
        for node in np.union1d(removed[:, 0], added[:, 0]).tolist():
            start, end = old_indptr[node : node + 2]
            lost, gained = removed[removed[:, 0] == node, 1], added[added[:, 0] == node, 1]
            row = np.setdiff1d(graph.indices[start:end], lost, assume_unique=True)
            row = np.sort(np.concatenate([row, gained]).astype(np.uint32))
            segments += [graph.indices[copied_to:start], row]
            indptr[node + 1 :] += len(row) - (end - start)
            copied_to = end
        return indptr, np.concatenate([*segments, graph.indices[copied_to:]])


def edit_from_ids(
    graph: Graph,
    add: Iterable[Any],
    remove: Iterable[Any],
    lengths: Iterable[float] | None,
    weights: Iterable[float] | None,
) -> GraphEdit:
    """Check the arguments of `Curvature.update`, and convert their ids to positions.

    An added pair with an unknown id makes a new node. An added pair that is a self-loop or an edge
    already is left out, with a warning.
    """
    remove, add = as_pair_list(remove), as_pair_list(add)
    removed_pairs, _ = _to_positions(graph, remove)
    removed = graph.locate(removed_pairs)
    if (removed < 0).any():
        absent = (remove[index] for index in np.flatnonzero(removed < 0))
        raise InputError(f"Not edges of the graph, so they cannot be removed: {examples(absent)}.")
    added, ids = _to_positions(graph, add)
    if len(added):
        _check_supplied("lengths", graph.lengths is not None, lengths is not None)
        _check_supplied("weights", graph.weights is not None, weights is not None)
    keys, is_new = graph.edge_keys(added), np.zeros(len(added), bool)
    is_new[np.unique(keys, return_index=True)[1]] = True
    is_new &= ~graph.has_edges(added) | np.isin(keys, graph.edge_keys(removed_pairs))
    if not is_new.all() and (lengths is not None or weights is not None):
        raise InputError(
            f"{examples([add[is_new.argmin()]])} is an edge already. To give it another length "
            "or weight, remove it in the same update."
        )
    is_new &= added[:, 0] != added[:, 1]
    if num_skipped := int(np.count_nonzero(~is_new)):
        skipped = counted(num_skipped, "added pair")
        log.warning("Left out %s: self-loops, or edges already.", skipped)
    added_lengths = added_weights = None
    if graph.weights is not None:
        added_weights = checked_weights(() if weights is None else weights, added, ids, "weights")
        is_new &= added_weights != 0
        added_weights = added_weights[is_new]
    if graph.lengths is not None:
        added_lengths = checked_lengths(() if lengths is None else lengths, added, ids)[is_new]
    return GraphEdit(ids, np.unique(removed), added[is_new], added_lengths, added_weights)


def edit_between(old: Graph, new: Graph) -> GraphEdit:
    """Return the edit that turns `old` into `new`, which must have the same node ids.

    An edge whose length or weight differs is removed and added again.
    """
    old_indices = old.locate(new.edges)
    is_same = old_indices >= 0
    for before, after in [(old.lengths, new.lengths), (old.weights, new.weights)]:
        if before is not None and after is not None:
            is_same[is_same] = before[old_indices[is_same]] == after[is_same]
    lengths = None if new.lengths is None else new.lengths[~is_same]
    weights = None if new.weights is None else new.weights[~is_same]
    removed = np.delete(np.arange(old.num_edges), old_indices[is_same])
    return GraphEdit(old.ids, removed, new.edges[~is_same], lengths, weights)


def _check_supplied(argument: str, is_needed: bool, is_supplied: bool) -> None:
    """Refuse added edges that lack the graph's lengths or weights, or have ones that it lacks."""
    if is_needed != is_supplied:
        rule = "needs one for each added edge" if is_needed else "takes none"
        raise InputError(
            f"The graph was measured {'with' if is_needed else 'without'} {argument}, so "
            f"the argument {argument} {rule}."
        )


def _to_positions(graph: Graph, id_pairs: list[Any]) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Return pairs of ids as positions, and the graph's ids extended by those that are unknown."""
    positions, new_positions, ends = graph.position_of, dict[Any, int](), []
    for pair in id_pairs:
        for side, node in enumerate(pair):
            if node is None or node != node:
                raise InputError("An edge has a missing end (None or NaN).")
            if node not in positions:
                node = _normalise_id(graph, side, node)
            if node in positions:
                ends.append(positions[node])
            else:
                ends.append(new_positions.setdefault(node, len(positions) + len(new_positions)))
    ids = graph.ids
    if new_positions:
        dtype = np.int64 if ids.dtype.kind == "i" and are_int64(new_positions) else object
        ids = np.concatenate([ids.astype(dtype), np.fromiter(new_positions, dtype)])
    return np.array(ends, np.int64).reshape(-1, 2), ids


def _normalise_id(graph: Graph, side: int, node: Any) -> Any:
    """Return an id in the form that the graph's ids have, so that 7 and "7" name one node.

    Ids from a text file are text, and those of a bipartite graph may start with their side's name.
    """
    text = str(int(node)) if isinstance(node, float) and node.is_integer() else str(node)
    if (sides := graph.sides) and sides.prefixed:
        has_prefix = text.startswith((sides.node_id(0, ""), sides.node_id(1, "")))
        return text if has_prefix else sides.node_id(side, text)
    typical_id = graph.ids[0] if graph.num_nodes else node
    if text in graph.position_of or (isinstance(typical_id, str) and isinstance(node, Real)):
        return text
    return int(text) if isinstance(typical_id, Integral) and _INTEGER.fullmatch(text) else node
