"""A few nodes with their incoming edges, in the form from which every model takes its inputs."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from geomoe.config.settings import Settings
from geomoe.data.dataset import Dataset
from geomoe.data.message_graphs import SampledGraph
from geomoe.data.observed_labels import LabelPropagation
from geomoe.data.prepared import PreparedGraph, label_key
from geomoe.data.sampler import Sample
from geomoe.features.structure import structural_features
from geomoe.graph import arcs_from
from geomoe.live.activations import ActivationCache, Neighbourhood
from geomoe.live.arrays import Rows
from geomoe.live.graph import CsrGraph
from geomoe.live.structure import NodeStructure
from geomoe.nn.adjacency import MessageGraph


def restricted_to(
    dataset: Dataset, positions: Rows, node_of: Rows | None = None
) -> tuple[Dataset, Neighbourhood]:
    """Return a dataset with only some nodes' rows of its graph and of its channels.

    Args:
        dataset: A dataset of those nodes alone, whose graph has at least all their edges.
        positions: The nodes' positions in that graph.
        node_of: The number of the node at each position of that graph, if it is only a part.
    """
    graph, nodes = dataset.graph, positions if node_of is None else node_of[positions]
    arcs, degrees = arcs_from(graph.indptr, positions), graph.degrees[positions]
    senders = (
        graph.indices[arcs].astype(np.int64) if node_of is None else node_of[graph.indices[arcs]]
    )
    distinct, columns = np.unique(np.concatenate([nodes, senders]), return_inverse=True)
    is_other = np.ones(len(distinct), bool)
    is_other[columns[: len(nodes)]] = False
    columns = is_other.argsort(kind="stable").argsort()[columns[len(nodes) :]]
    if channels := dataset.arc_channels:  # Their arcs are looked up by binary search.
        order = np.lexsort([columns, np.repeat(np.arange(len(nodes)), degrees)])
        arcs, columns = arcs[order], columns[order]
        channels = channels._replace(weights=channels.weights[arcs])
    indptr, ids = np.append(0, degrees.cumsum()), dataset.nodes.ids
    rows = CsrGraph(indptr, columns.astype(np.uint32), ids=ids, directed=graph.directed)
    restricted = replace(dataset, graph=rows, arc_channels=channels)
    return restricted, Neighbourhood(nodes, distinct[is_other], arcs)


@dataclass(frozen=True, eq=False, kw_only=True)
class LocalGraph(PreparedGraph):
    """A `PreparedGraph` of a few nodes, which takes what depends on other nodes from a store.

    Attributes:
        neighbourhood: The nodes. `graph` has their rows of the adjacency matrix.
        weights: The weight of each entry of `graph.indices`, if the edges have weights.
        structure: The structural features of all nodes.
        label_caches: What all nodes send when labels propagate, by `label_key`.
    """

    neighbourhood: Neighbourhood
    weights: NDArray[np.float32] | None
    structure: NodeStructure
    label_caches: Mapping[Hashable, ActivationCache]

    @cached_property
    def _columns(self) -> Rows:
        return self.neighbourhood.columns

    def arc_weights(self, settings: Settings) -> NDArray[np.float32] | None:
        return self.weights if settings.edge_weights else None

    def message_graph(self, settings: Settings, like: Tensor, in_chunks: bool) -> MessageGraph:
        key = "messages", settings.edge_weights, like.device, like.dtype
        return self.cached(key, lambda: SampledGraph(self._sample(settings), like))

    def structural_features(self, settings: Settings) -> NDArray[np.float64]:
        def compute() -> NDArray[np.float64]:
            degrees = self.structure.degrees[self._columns]
            return structural_features(self.graph, self.curvature_profile(settings), degrees)

        return self.cached(("structure", *_curvature_key(settings)), compute)

    def measured_curvature(self, settings: Settings) -> NDArray[np.float64]:
        # A leaf may take the curvature of its neighbour, so the neighbours' rows follow.
        nodes = self._columns if settings.leaves_follow_neighbour else self.neighbourhood.nodes
        return self.structure.curvature(nodes, settings)

    def curvature_profile(self, settings: Settings) -> NDArray[np.float64]:
        key = "curvature", *_curvature_key(settings)
        return self.cached(key, lambda: self.node_curvature(settings)[: self.graph.num_nodes])

    def centralities(self, settings: Settings) -> NDArray[np.float64]:
        return self.structure.centralities(self.neighbourhood.nodes, settings)

    def propagated_labels(
        self, settings: Settings, like: Tensor, in_chunks: bool
    ) -> tuple[LabelPropagation, Tensor] | None:
        if not settings.takes_labels or (observed := self.observed_labels) is None:
            return None

        def propagate() -> tuple[LabelPropagation, Tensor]:
            channels = self.dataset.arc_channels if settings.takes_relations else None
            propagation = LabelPropagation.from_labels(
                observed, self.graph, self.arc_weights(settings), like, channels, len(self._columns)
            )
            with_senders = self.label_caches[label_key(settings)].replay(self.neighbourhood)
            return propagation, propagation.propagate(with_senders)

        return self.cached(label_key(settings), propagate)

    def _sample(self, settings: Settings) -> Sample:
        """Return the rows with their self-loops, normalised as in the whole graph."""
        graph, own, width = self.graph, np.arange(self.graph.num_nodes), len(self._columns)
        columns = np.insert(graph.indices.astype(np.int32), graph.indptr[:-1], own)
        weights: Any = self.arc_weights(settings)
        totals = (self.structure.degrees if weights is None else self.structure.strengths)[
            self._columns
        ]
        weights = 1 if weights is None else np.insert(weights, graph.indptr[:-1], 1)
        of_rows, of_columns = np.repeat(totals[own], graph.degrees + 1) + 1, totals[columns] + 1
        normalised = np.stack([weights / np.sqrt(of_rows * of_columns), weights / of_rows])
        indptr = (graph.indptr + np.arange(len(own) + 1)).astype(np.int32)
        return Sample(np.arange(width), [len(own), width], indptr, columns, normalised)


def _curvature_key(settings: Settings) -> tuple[Hashable, ...]:
    return settings.idleness, settings.curvature_method, settings.leaves_follow_neighbour
