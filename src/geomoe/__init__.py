"""Curvature-routed mixtures of Euclidean, hyperbolic and spherical graph networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from geomoe._util.errors import InputError

if TYPE_CHECKING:
    from geomoe.distributed import all_ranks
    from geomoe.embedder import GraphEmbedder
    from geomoe.estimators.classification import MultilabelClassifier, NodeClassifier
    from geomoe.estimators.edge import EdgeClassifier, EdgeRegressor
    from geomoe.estimators.graph import GraphClassifier, GraphRegressor
    from geomoe.estimators.link import LinkPredictor
    from geomoe.estimators.on_graph import OnGraph
    from geomoe.estimators.regression import NodeRegressor
    from geomoe.training.callbacks import EpochResult

__all__ = [
    "EdgeClassifier",
    "EdgeRegressor",
    "EpochResult",
    "GraphClassifier",
    "GraphEmbedder",
    "GraphRegressor",
    "InputError",
    "LinkPredictor",
    "MultilabelClassifier",
    "NodeClassifier",
    "NodeRegressor",
    "OnGraph",
    "all_ranks",
]

# Imported on first use, so that `geomoe.curvature` does not load PyTorch.
_LAZY = {
    "EdgeClassifier": "geomoe.estimators.edge",
    "EdgeRegressor": "geomoe.estimators.edge",
    "EpochResult": "geomoe.training.callbacks",
    "GraphClassifier": "geomoe.estimators.graph",
    "GraphEmbedder": "geomoe.embedder",
    "GraphRegressor": "geomoe.estimators.graph",
    "LinkPredictor": "geomoe.estimators.link",
    "MultilabelClassifier": "geomoe.estimators.classification",
    "NodeClassifier": "geomoe.estimators.classification",
    "NodeRegressor": "geomoe.estimators.regression",
    "OnGraph": "geomoe.estimators.on_graph",
    "all_ranks": "geomoe.distributed",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'geomoe' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return __all__
