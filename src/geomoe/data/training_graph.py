"""What a run stores about its training graph, and how it recognises those nodes at prediction."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import spearmanr
from torch import Tensor

from geomoe._util.arrays import pack_json, unpack_json
from geomoe._util.chunks import chunk_slices, concatenate_chunks, releasing_pages
from geomoe.data.dataset import Dataset
from geomoe.data.preprocessor import NodeFeatures
from geomoe.features.structure import adjacency_matrix
from geomoe.graph import Graph, pair_keys
from geomoe.io.cells import as_text
from geomoe.io.split_words import TRAIN, VAL

_MIN_EDGE_OVERLAP = 0.75
_MIN_FEATURE_CORRELATION, _MAX_NODES_COMPARED = 0.5, 100_000


@dataclass(frozen=True, eq=False)
class TrainingGraphState:
    """The nodes, edges and labels of the training graph. Arrays have a row per node.

    Attributes:
        ids: The node ids as text, packed by `pack_ids`.
        edges: The training edges, with shape `(edges, 2)`.
        labels: Every known label, held-out ones included, or `None` for a link run.
        split: Each node's part of the split, or `None` for a link run.
        positions: Each node's spectral position, if a model takes positions.
        sketch: `NodeFeatures.sketch`, if there are labels or positions to carry over.
        identities: `Dataset.identities`, packed like `ids`. If there are any, nodes are matched by
            them and not by their ids.
        fingerprints: `EncodedGraphs.fingerprints`, if each node stands for a whole graph.
        val_edges: A link run's validation edges, unless it is too old to have saved them.
        test_edges: The same for its test edges.
        learned_before: After a warm start, the keys of the samples that only an earlier run
            learned from. `earlier_split` describes them.
    """

    ids: NDArray[np.uint8]
    edges: NDArray[Any]
    labels: NDArray[Any] | None = None
    split: NDArray[Any] | None = None
    positions: NDArray[Any] | None = None
    sketch: NDArray[Any] | None = None
    identities: NDArray[np.uint8] | None = None
    fingerprints: NDArray[np.int64] | None = None
    val_edges: NDArray[Any] | None = None
    test_edges: NDArray[Any] | None = None
    learned_before: NDArray[np.int64] | None = None

    def to_tensors(self) -> dict[str, Tensor]:
        """Return the arrays as they are saved."""
        arrays = {name: array for name, array in vars(self).items() if array is not None}
        # This copy is made for each save, because keeping it would raise training's peak memory.
        arrays["edges"] = concatenate_chunks(lambda e: e.astype(np.int32, copy=False), self.edges)
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        """Restore the state from a saved file, which may hold other tensors too."""
        names = cls.__annotations__.keys() & tensors.keys()
        return cls(**{name: tensors[name].numpy() for name in names})

    def match_nodes(self, dataset: Dataset, features: NodeFeatures) -> NDArray[np.int64]:
        """Return each node's position in the training graph, or -1 for a new node.

        Ids alone prove nothing, since unrelated graphs often number their nodes alike. So all
        nodes count as new unless both the edges and the features of the shared ids are much as
        they were. Samples on one mesh, for example, share all their edges and nothing else.
        """
        state, graph = self, dataset.graph
        identities = None if self.identities is None else dataset.identities(features.own_hashes)
        if self.identities is not None and identities is not None:
            state, graph = replace(self, ids=self.identities), replace(graph, ids=identities)
        rows = state.match_nodes_by_edges(graph)
        if self.sketch is None:
            return rows
        is_same = _are_correlated(self.sketch[rows[rows >= 0]], features.sketch()[rows >= 0])
        return rows if is_same else np.full_like(rows, -1)

    def is_unrelated(self, dataset: Dataset, features: NodeFeatures) -> bool:
        """Return whether the nodes share ids with training, but neither edges nor features."""
        if self.sketch is None or self.identities is not None:
            return False
        rows = replace(self, edges=self.edges[:0]).match_nodes_by_edges(dataset.graph)
        if _are_correlated(self.sketch[rows[rows >= 0]], features.sketch()[rows >= 0]):
            return False
        return bool((self.match_nodes_by_edges(dataset.graph) < 0).all())

    def match_graphs(self, graph: Graph, fingerprints: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the position that each graph of a collection had in training, or -1 if it is new.

        Graphs are recognised by their content, since their ids are often only positions. Among
        identical graphs, the id decides. Failing that, one that was learned from is preferred, so
        that a copy of it never counts as held out.
        """
        assert self.fingerprints is not None
        assert self.split is not None
        old = self.fingerprints.tolist()
        order = np.argsort(np.isin(self.split, (TRAIN, VAL)), kind="stable").tolist()
        by_content = {old[row]: row for row in order}
        by_both = {key: row for row, key in enumerate(zip(old, unpack_json(self.ids), strict=True))}
        keys = zip(fingerprints.tolist(), as_text(graph.ids), strict=True)
        return np.array([by_both.get(key, by_content.get(key[0], -1)) for key in keys], np.int64)

    def match_nodes_by_edges(self, graph: Graph) -> NDArray[np.int64]:
        """Return each node's position in the training graph, or -1, without comparing features.

        The graph counts as the training graph, perhaps grown or cut, if it has most of the
        training edges among the shared ids, beyond what its density would give by chance.
        """
        has_same_edges = graph.num_edges == len(self.edges) and all(
            np.array_equal(graph.edges[chunk], self.edges[chunk])
            for chunk in releasing_pages(chunk_slices(graph.num_edges), graph.edges)
        )
        if has_same_edges and np.array_equal(pack_ids(graph), self.ids):
            return np.arange(graph.num_nodes)
        training_ids = unpack_json(self.ids)
        row_of = {id: row for row, id in enumerate(training_ids)}
        rows = np.array([row_of.get(id, -1) for id in as_text(graph.ids)], np.int64)
        if not len(self.edges):  # There is nothing to compare, as with dated rows.
            return rows
        is_shared = np.zeros(len(training_ids), bool)
        is_shared[rows[rows >= 0]] = True
        old_edges = self.edges[is_shared[self.edges].all(axis=1)].astype(np.int64)
        new_edges = rows[graph.edges]
        new_edges, num_shared = new_edges[(new_edges >= 0).all(axis=1)], int(is_shared.sum())
        overlap = (
            np.isin(pair_keys(old_edges), pair_keys(new_edges)).mean() if len(old_edges) else 0
        )
        density = len(new_edges) / max(num_shared * (num_shared - 1) / 2, 1)
        is_same = overlap - density >= _MIN_EDGE_OVERLAP * (1 - density)
        return rows if is_same else np.full_like(rows, -1)

    def positions_in(self, graph: Graph, rows: NDArray[np.int64]) -> NDArray[Any] | None:
        """Return the position of each node of `graph`, given the result of `match_nodes`.

        A new node gets the mean position of its neighbours from training, or zeros if it has none.
        If `graph` has only some nodes' rows of a larger matrix, `rows` covers all its columns.
        """
        if self.positions is None:
            return None
        if len(rows) == graph.num_nodes == len(self.positions) and np.array_equal(
            rows, np.arange(len(rows))
        ):
            return self.positions
        is_old, own = (rows >= 0)[:, None], slice(graph.num_nodes)
        positions: NDArray[Any] = self.positions[rows] * is_old
        if not is_old.any() or is_old[own].all():
            return positions[own]
        adjacency = adjacency_matrix(graph, None, len(rows))
        means = adjacency @ positions / np.maximum(adjacency @ is_old, 1)
        return np.where(is_old[own], positions[own], means).astype(np.float32)


def pack_ids(graph: Graph) -> NDArray[np.uint8]:
    """Return the node ids as one byte array, which takes a sixth of the memory of strings."""
    return pack_json(as_text(graph.ids))


def _are_correlated(old: NDArray[Any], new: NDArray[Any]) -> bool:
    """Return whether two sketches agree. Ranks are compared, so that features may drift."""
    old, new = (sketch[:: len(sketch) // _MAX_NODES_COMPARED + 1] for sketch in (old, new))
    correlations = [
        spearmanr(before, after).statistic
        for before, after in zip(old.T, new.T, strict=True)
        if len(before) > 1 and np.ptp(before) > 0 and np.ptp(after) > 0
    ]
    return not correlations or bool(np.mean(correlations) > _MIN_FEATURE_CORRELATION)
