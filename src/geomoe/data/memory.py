"""What a run remembers of its training graph, and how that carries over to a graph it is given."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import spearmanr
from torch import Tensor

from geomoe._util.chunks import chunk_slices, concatenate_chunks, passing
from geomoe._util.texts import packed, unpacked
from geomoe.features.structure import adjacency_matrix
from geomoe.graph import Graph, pair_keys
from geomoe.io.cells import as_text

_LEAST_EDGES_KEPT = 0.75
_LEAST_CORRELATION, _MOST_COMPARED = 0.5, 100_000


@dataclass(frozen=True)
class Memory:
    """``label`` is in its task's form, and ``part`` is the split. A link run has neither.

    ``sketch`` is that of the nodes' features, where there is a label or a position to carry over.
    """

    packed_ids: NDArray[np.uint8]
    edges: NDArray[Any]
    label: NDArray[Any] | None = None
    part: NDArray[Any] | None = None
    positions: NDArray[Any] | None = None
    sketch: NDArray[Any] | None = None

    def to_tensors(self) -> dict[str, Tensor]:
        arrays = {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        arrays |= {
            "ids": arrays.pop("packed_ids"),
            # Anew each time, since keeping them would add to the peak of training.
            "edges": concatenate_chunks(
                lambda edges: edges.astype(np.int32, copy=False), self.edges
            ),
        }
        return {name: torch.from_numpy(own) for name, own in arrays.items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        names = cls.__annotations__.keys() & tensors.keys()
        arrays = {name: tensors[name].numpy() for name in names}
        return cls(tensors["ids"].numpy(), **arrays)

    def rows_for(self, graph: Graph, sketch: NDArray[Any]) -> NDArray[np.int64]:
        """Each node's row here, or -1. In another graph that only shares its ids, none has one.

        A graph is the same one, perhaps grown or cut, if it has most of the remembered edges among
        the nodes that it shares, beyond what chance would give, and those nodes' features are much
        as they were. Samples on one mesh have all their edges in common, and nothing else.
        """
        rows = self.rows_by_edges(graph)
        is_same = self.sketch is None or _are_alike(self.sketch[rows[rows >= 0]], sketch[rows >= 0])
        return rows if is_same else np.full_like(rows, -1)

    def rows_by_edges(self, graph: Graph) -> NDArray[np.int64]:
        has_same_edges = graph.num_edges == len(self.edges) and all(
            np.array_equal(graph.edges[some], self.edges[some])
            for some in passing(chunk_slices(graph.num_edges), graph.edges)
        )
        if has_same_edges and np.array_equal(pack_ids(graph), self.packed_ids):
            return np.arange(graph.num_nodes)
        ids = unpacked(self.packed_ids)
        row_of = {text: row for row, text in enumerate(ids)}
        rows = np.array([row_of.get(text, -1) for text in as_text(graph.ids)], np.int64)
        is_shared = np.zeros(len(ids), bool)
        is_shared[rows[rows >= 0]] = True
        before = self.edges[is_shared[self.edges].all(axis=1)].astype(np.int64)
        now = rows[graph.edges]
        now, shared = now[(now >= 0).all(axis=1)], int(is_shared.sum())
        kept = np.isin(pair_keys(before), pair_keys(now)).mean() if len(before) else 0
        chance = len(now) / max(shared * (shared - 1) / 2, 1)
        is_same = kept - chance >= _LEAST_EDGES_KEPT * (1 - chance)
        return rows if is_same else np.full_like(rows, -1)

    def positions_in(self, graph: Graph, rows: NDArray[np.int64]) -> NDArray[Any] | None:
        """A new node lies at the mean of the neighbours that are remembered, or else at 0."""
        if self.positions is None:
            return None
        is_old = (rows >= 0)[:, None]
        positions: NDArray[Any] = self.positions[rows] * is_old
        if is_old.any() and not is_old.all():
            links = adjacency_matrix(graph, None)
            means = links @ positions / np.maximum(links @ is_old, 1)
            positions = np.where(is_old, positions, means).astype(np.float32)
        return positions


def pack_ids(graph: Graph) -> NDArray[np.uint8]:
    """As Python's strings, they would take six times the memory."""
    return packed(as_text(graph.ids))


def _are_alike(before: NDArray[Any], now: NDArray[Any]) -> bool:
    """By ranks, so that features may drift. Those that do not vary tell nothing."""
    before, now = (own[:: len(own) // _MOST_COMPARED + 1] for own in (before, now))
    correlations = [
        spearmanr(old, new).statistic
        for old, new in zip(before.T, now.T, strict=True)
        if len(old) > 1 and np.ptp(old) > 0 and np.ptp(new) > 0
    ]
    return not correlations or bool(np.mean(correlations) > _LEAST_CORRELATION)
