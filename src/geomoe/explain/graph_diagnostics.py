"""Diagnostics for models that predict a label of each whole graph."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geomoe.data.collections.summaries import feature_summaries
from geomoe.explain.diagnostics import Diagnostics
from geomoe.explain.findings import Verdict
from geomoe.explain.graph_explanations import MAX_EXPLAINED_SIZE, graph_sizes
from geomoe.explain.no_edges import Predictions
from geomoe.explain.node_diagnostics import (
    ClassDiagnostics,
    MultilabelDiagnostics,
    NodeDiagnostics,
    NumberDiagnostics,
)
from geomoe.explain.perturbations import Matrix, Nodes, to_same_format
from geomoe.io.collections import NODES

_MAX_EXAMPLE_SIZE = 400


class _OfGraphs(NodeDiagnostics):
    """The model with no edges gets each graph's own columns, and summaries of its nodes' ones."""

    def verdict(self) -> Verdict:
        return Diagnostics.verdict(self)

    def has_features(self) -> bool:
        return True  # The number of nodes is always one.

    def _features_without_edges(self, *parts: Nodes) -> list[Matrix]:
        prepared = self.session.prepared
        summaries = sparse.csr_array(feature_summaries(prepared.graphs, NODES))
        x = sparse.hstack([prepared.features.table, summaries], "csr", np.float32)
        return to_same_format(*(x[rows] for rows in parts))

    def _networks_without_edges(self, *parts: Nodes) -> list[Predictions]:
        return []

    def _example_nodes(self) -> NDArray[np.int64]:
        sizes = graph_sizes(self.session.prepared.graphs.collection)[self.evaluated]
        limit = min(max(_MAX_EXAMPLE_SIZE, sizes.min()), MAX_EXPLAINED_SIZE)
        return self.evaluated[sizes <= limit]


class GraphClassDiagnostics(_OfGraphs, ClassDiagnostics):
    """Diagnostics for one class per graph."""


class GraphNumberDiagnostics(_OfGraphs, NumberDiagnostics):
    """Diagnostics for a number per graph."""


class GraphMultilabelDiagnostics(_OfGraphs, MultilabelDiagnostics):
    """Diagnostics for several labels per graph."""
