"""Each node's degree, curvature and centralities, updated around the edges that change."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe.config.settings import Settings
from geomoe.curvature.cache import bounded_curvature
from geomoe.curvature.definition import Definition
from geomoe.curvature.ollivier.overlap import common_neighbours
from geomoe.data.prepared import PreparedGraph
from geomoe.features.structure import PAGERANK_DAMPING
from geomoe.graph import arcs_from
from geomoe.graph.summaries import neighbour_statistics
from geomoe.live.arrays import GrowingArray, Journal, Rows
from geomoe.live.graph import WeightedGraph

_LOCAL_ITERATIONS = 3  # These let PageRank and core numbers settle among neighbouring new nodes.


class NodeStructure:
    """The features that come from the edges, for all nodes and for the members' settings.

    Attributes:
        degrees: Each node's number of neighbours.
        strengths: The sum of the weights of each node's edges.
    """

    def __init__(
        self, prepared: PreparedGraph, members: Sequence[Settings], journal: Journal
    ) -> None:
        graph, weights = prepared.graph, prepared.dataset.arc_weights
        self.degrees = GrowingArray(graph.degrees, journal)
        strengths = np.bincount(graph.arc_sources(), weights, graph.num_nodes)
        self.strengths = GrowingArray(strengths.astype(np.float64), journal)
        self._profiles = {
            _definition(settings): GrowingArray(prepared.measured_curvature(settings), journal)
            for settings in members
        }
        self._centralities = {
            settings.edge_weights: GrowingArray(prepared.centralities(settings), journal)
            for settings in members
        }

    def curvature(self, nodes: Rows, settings: Settings) -> NDArray[np.float64]:
        """Return some rows of `PreparedGraph.measured_curvature`."""
        return np.asarray(self._profiles[_definition(settings)][nodes])

    def centralities(self, nodes: Rows, settings: Settings) -> NDArray[np.float64]:
        """Return some rows of `PreparedGraph.centralities`."""
        return np.asarray(self._centralities[settings.edge_weights][nodes])

    def set_curvature(self, nodes: Rows, settings: Settings, profile: NDArray[Any]) -> None:
        """Store the curvature of dated rows, which does not come from their own edges."""
        self._profiles[_definition(settings)][nodes] = profile

    def update_degrees(self, weighted: WeightedGraph, nodes: Rows) -> None:
        """Count the edges of some nodes again, and add up their weights."""
        graph, weights = weighted
        self.degrees[nodes] = self.strengths[nodes] = degrees = graph.degrees[nodes]
        if weights is not None:
            owners = np.repeat(np.arange(len(nodes)), degrees)
            arcs = arcs_from(graph.indptr, nodes)
            self.strengths[nodes] = np.bincount(owners, weights[arcs], len(nodes))

    def measure(self, weighted: WeightedGraph, nodes: Rows) -> None:
        """Measure some distinct nodes again.

        Their curvature and clustering are exact. Their PageRank and core number follow from those
        of their neighbours, which stay as they are.
        """
        graph, arc_weights = weighted
        pairs, degrees = graph.outgoing_arcs(nodes), graph.degrees[nodes]
        indptr, owners = np.append(0, degrees.cumsum()), np.repeat(np.arange(len(nodes)), degrees)
        for definition, profiles in self._profiles.items():
            values = bounded_curvature(graph, pairs, definition, threads=1)
            profiles[nodes] = neighbour_statistics(
                indptr, np.arange(len(pairs), dtype=np.uint32), values
            )
        neighbours, shared = pairs[:, 1], common_neighbours(graph, pairs) if len(pairs) else None
        clustering = np.bincount(owners, shared, len(nodes)) / np.maximum(degrees**2 - degrees, 1)
        for is_weighted, stored in self._centralities.items():
            shares = 1 / graph.degrees[neighbours]
            if is_weighted and arc_weights is not None:
                shares = arc_weights[arcs_from(graph.indptr, nodes)] / self.strengths[neighbours]
            stored[nodes] = np.column_stack(
                [np.nan_to_num(stored[nodes][:, 0]), degrees, clustering]
            )
            for _ in range(_LOCAL_ITERATIONS):
                ranks, cores, _ = stored[neighbours].T
                inflow = np.bincount(owners, shares * ranks, len(nodes))
                own_ranks = 1 - PAGERANK_DAMPING + PAGERANK_DAMPING * inflow
                own_cores = _h_indices(cores, owners, indptr)
                stored[nodes] = np.column_stack([own_ranks, own_cores, clustering])


def _h_indices(values: NDArray[Any], owners: Rows, indptr: Rows) -> NDArray[Any]:
    """Return, for each owner, the largest `h` such that `h` of its values are at least `h`.

    A node's core number is this function of its neighbours' core numbers (Lü et al. 2016).
    """
    descending = values[np.lexsort([-values, owners])]
    return np.bincount(
        owners, descending > np.arange(len(values)) - indptr[owners], len(indptr) - 1
    )


def _definition(settings: Settings) -> Definition:
    return Definition(settings.curvature_method, settings.idleness)
