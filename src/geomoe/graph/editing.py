"""A graph with some edges added and some removed."""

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
from geomoe.graph.simplify import adjacency, listed_pairs, successors

_WHOLE = re.compile("0|-?[1-9][0-9]{0,17}")
_MOST_SPLICED = 200  # Past this many changes, sorting the edges again is as quick.


@dataclass(frozen=True, eq=False)
class Change:
    """The edges that stay keep their order, and the added ones follow.

    Attributes:
        ids: The graph's, and then those of any new nodes.
        removed: Sorted places among the graph's edges.
        added: Distinct pairs of positions in ``ids``, none of them an edge that stays.
        lengths, weights: Those of ``added``, if the graph has any.
    """

    ids: NDArray[Any]
    removed: NDArray[np.int64]
    added: NDArray[np.int64]
    lengths: NDArray[np.float64] | None = None
    weights: NDArray[np.float64] | None = None

    def carry(self, per_edge: NDArray[Any], of_added: NDArray[Any]) -> NDArray[Any]:
        """Values for the new edges, from those for the old."""
        if len(self.removed) > _MOST_SPLICED:
            return np.concatenate([np.delete(per_edge, self.removed, axis=0), of_added])
        runs = pairwise([-1, *self.removed.tolist(), len(per_edge)])
        return np.concatenate([*(per_edge[gap + 1 : end] for gap, end in runs), of_added])

    def applied(self, graph: Graph, pool: Executor) -> Graph:
        """A small change takes little but two large copies, so ``pool`` makes them side by side."""
        copying = pool.submit(self.carry, graph.edges, self.added)
        if len(self.removed) + len(self.added) > _MOST_SPLICED:
            edges = copying.result()
            indptr, indices = (successors if graph.directed else adjacency)(edges, len(self.ids))
        else:
            (indptr, indices), edges = pool.submit(self._spliced, graph).result(), copying.result()
        lengths, weights = (
            None if old is None or new is None else self.carry(old, new)
            for old, new in [(graph.lengths, self.lengths), (graph.weights, self.weights)]
        )
        if (sides := graph.sides) and self.ids is not graph.ids:
            of_nodes = np.pad(sides.of_nodes, (0, len(self.ids) - graph.num_nodes))
            of_nodes[self.added[self.added[:, 1] >= graph.num_nodes, 1]] = 1
            sides = replace(sides, of_nodes=of_nodes)
        new = Graph(
            self.ids, edges, indptr, indices, lengths, sides, weights, directed=graph.directed
        )
        if self.ids is graph.ids and "position_of" in vars(graph):
            vars(new)["position_of"] = graph.position_of  # Making it again would cost the most.
        return new

    def _spliced(self, graph: Graph) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
        gone, come = (
            pairs if graph.directed else np.concatenate([pairs, pairs[:, ::-1]])
            for pairs in (graph.edges[self.removed], self.added)
        )
        old = np.pad(graph.indptr, (0, len(self.ids) - graph.num_nodes), "edge")
        indptr, pieces, copied = old.copy(), [], 0
        for node in np.union1d(gone[:, 0], come[:, 0]).tolist():
            start, end = old[node : node + 2]
            row = np.setdiff1d(graph.indices[start:end], gone[gone[:, 0] == node, 1], True)
            row = np.sort(np.concatenate([row, come[come[:, 0] == node, 1]]).astype(np.uint32))
            pieces += [graph.indices[copied:start], row]
            indptr[node + 1 :] += len(row) - (end - start)
            copied = end
        return indptr, np.concatenate([*pieces, graph.indices[copied:]])


def checked_change(
    graph: Graph,
    add: Iterable[Any],
    remove: Iterable[Any],
    lengths: Iterable[float] | None,
    weights: Iterable[float] | None,
) -> Change:
    """From pairs of ids. An id that the graph lacks makes a new node."""
    leaving, coming, fresh = listed_pairs(remove), listed_pairs(add), dict[Any, int]()
    gone = _positions(graph, leaving, {})
    removed = graph.locate(gone)
    if (removed < 0).any():
        absent = (leaving[place] for place in np.flatnonzero(removed < 0))
        raise InputError(f"Not edges of the graph, so they cannot be removed: {examples(absent)}.")
    added = _positions(graph, coming, fresh)
    change = Change(_with_nodes(graph.ids, list(fresh)), np.unique(removed), added)
    for name, own, given in [
        ("lengths", graph.lengths, lengths),
        ("weights", graph.weights, weights),
    ]:
        if len(added) and (own is None) != (given is None):
            need = "takes none" if own is None else "needs one for each added edge"
            raise InputError(
                f"The graph was measured {'without' if own is None else 'with'} {name}, so "
                f"the argument {name} {need}."
            )
    is_new = np.zeros(len(added), bool)
    is_new[np.unique(graph.keys(added), return_index=True)[1]] = True
    is_new &= ~graph.joins(added) | np.isin(graph.keys(added), graph.keys(gone))
    if not is_new.all() and (lengths is not None or weights is not None):
        raise InputError(
            f"{examples([coming[is_new.argmin()]])} is an edge already. To give it another length "
            "or weight, remove it in the same update."
        )
    is_new &= added[:, 0] != added[:, 1]
    if skipped := int(np.count_nonzero(~is_new)):
        log.warning("Left out %s: self-loops, or edges already.", counted(skipped, "added pair"))
    if graph.weights is not None:
        values = checked_weights(() if weights is None else weights, added, change.ids, "weights")
        is_new &= values != 0
        change = replace(change, weights=values[is_new])
    if graph.lengths is not None:
        values = checked_lengths(() if lengths is None else lengths, added, change.ids)
        change = replace(change, lengths=values[is_new])
    return replace(change, added=added[is_new])


def change_between(old: Graph, new: Graph) -> Change:
    """For graphs with the same ids. An edge with another length or weight goes and comes back."""
    places = old.locate(new.edges)
    stays = places >= 0
    for before, after in [(old.lengths, new.lengths), (old.weights, new.weights)]:
        if before is not None and after is not None:
            stays[stays] = before[places[stays]] == after[stays]
    lengths, weights = (None if own is None else own[~stays] for own in (new.lengths, new.weights))
    removed = np.delete(np.arange(old.num_edges), places[stays])
    return Change(old.ids, removed, new.edges[~stays], lengths, weights)


def _positions(graph: Graph, pairs: list[Any], fresh: dict[Any, int]) -> NDArray[np.int64]:
    known, ends = graph.position_of, []
    for side, end in (own for pair in pairs for own in enumerate(pair)):
        if end is None or end != end:
            raise InputError("An edge has a missing end (None or NaN).")
        if end not in known:
            end = _as_the_graph_has_it(graph, side, end)
        ends.append(known[end] if end in known else fresh.setdefault(end, len(known) + len(fresh)))
    return np.array(ends, np.int64).reshape(-1, 2)


def _as_the_graph_has_it(graph: Graph, side: int, end: Any) -> Any:
    """Ids from a text file are text, and those of two sides may start with their side's name."""
    text = str(int(end)) if isinstance(end, float) and end.is_integer() else str(end)
    if (sides := graph.sides) and sides.prefixed:
        has_prefix = text.startswith((sides.id(0, ""), sides.id(1, "")))
        return text if has_prefix else sides.id(side, text)
    usual = graph.ids[0] if graph.num_nodes else end
    if text in graph.position_of or (isinstance(usual, str) and isinstance(end, Real)):
        return text
    return int(text) if isinstance(usual, Integral) and _WHOLE.fullmatch(text) else end


def _with_nodes(ids: NDArray[Any], fresh: list[Any]) -> NDArray[Any]:
    if not fresh:
        return ids
    are_whole = all(isinstance(node, int | np.integer) and abs(int(node)) < 2**63 for node in fresh)
    kind = np.int64 if are_whole and ids.dtype.kind == "i" else object
    return np.concatenate([ids.astype(kind), np.fromiter(fresh, kind, len(fresh))])
