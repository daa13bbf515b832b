"""An undirected graph from which edited copies are made without sorting its edges again."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe.graph import Graph
from geomoe.graph.simplify import arc_keys
from geomoe.live.arrays import Rows


class CsrGraph(Graph):
    """A graph that is given by its CSR arrays, and lists its `edges` only if they are needed."""

    def __init__(self, indptr: Rows, indices: NDArray[np.uint32], **fields: Any) -> None:
        vars(self).update({"ids": range(len(indptr) - 1)} | fields, indptr=indptr, indices=indices)

    @cached_property
    def edges(self) -> Rows:
        arcs = self.edge_index().T
        return np.asarray(arcs[arcs[:, 0] < arcs[:, 1]])

    @property
    def num_edges(self) -> int:
        return len(self.indices) // 2


class WeightedGraph(NamedTuple):
    """A graph, with a weight for each entry of its `indices` if its edges have weights."""

    graph: Graph
    arc_weights: NDArray[np.float32] | None

    def edited(
        self, num_nodes: int, pairs: Rows, weights: NDArray[Any]
    ) -> tuple["WeightedGraph", Rows]:
        """Return a copy in which distinct pairs have new weights, where 0 means no edge.

        The second result holds the end of each edge that was added or removed.
        """
        graph, arcs = self.graph, np.concatenate([pairs, pairs[:, ::-1]])
        order = arc_keys(arcs).argsort()
        (sources, targets), weights = arcs[order].T, np.tile(weights, 2)[order]
        first_new = graph.num_nodes
        starts = graph.indptr[np.minimum(sources, first_new)]
        stops = graph.indptr[np.minimum(sources + 1, first_new)]
        spans = zip(starts.tolist(), stops.tolist(), targets.astype(np.uint32), strict=True)
        places = starts + np.array([graph.indices[a:b].searchsorted(t) for a, b, t in spans], int)
        was_edge, is_edge = places < stops, weights > 0
        was_edge[was_edge] = graph.indices[places[was_edge]] == targets[was_edge]
        # The old arrays are copied in pieces, which stop at each place and skip any old arc there.
        cuts, resumes = [*places.tolist(), None], [0, *(places + was_edge).tolist()]

        def spliced(old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
            new, pieces = new.astype(old.dtype), []
            for index, is_kept in enumerate([*is_edge.tolist(), False]):
                pieces += [old[resumes[index] : cuts[index]], new[index : index + is_kept]]
            return np.concatenate(pieces)

        # Each row starts later by the arcs that earlier rows gained.
        shifts = np.append(0, (is_edge.astype(np.int64) - was_edge).cumsum())
        indptr = np.repeat(shifts, np.diff(sources + 1, prepend=0, append=num_nodes + 1))
        indptr[: first_new + 1] += graph.indptr
        indptr[first_new + 1 :] += graph.indptr[-1]
        arc_weights = None if self.arc_weights is None else spliced(self.arc_weights, weights)
        edited = CsrGraph(indptr, spliced(graph.indices, targets))
        return WeightedGraph(edited, arc_weights), sources[was_edge != is_edge]
