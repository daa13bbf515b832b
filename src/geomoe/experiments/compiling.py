"""Fills the cache of compiled kernels, by running a tiny job of every kind.

Numba compiles a kernel for the exact types of its arguments, and only real calls give those.
"""

from collections.abc import Callable, Iterator
from typing import Any, get_args

import networkx as nx
import numpy as np
import pandas as pd

from geomoe._jit.simd import SPECIALISED_WIDTHS
from geomoe._util.console import quietly
from geomoe.curvature import forman_ricci, ollivier_ricci, ricci_communities
from geomoe.curvature.definition import Method
from geomoe.curvature.rewiring import borf
from geomoe.embedder import GraphEmbedder
from geomoe.estimators.classification import NodeClassifier
from geomoe.estimators.graph import GraphClassifier
from geomoe.estimators.link import LinkPredictor

_NUM_NODES, _NUM_WORDS = 200, 120
_WIDTHS = (*SPECIALISED_WIDTHS, 64)  # All other widths share the code of the last.


def compile_kernels() -> Iterator[str]:
    """Run the jobs, and yield a title for each when it is done."""
    jobs: dict[str, Callable[[pd.DataFrame], None]] = {
        "curvature and communities": _measure,
        "embeddings": _embed,
        "nodes and tables": _predict_nodes,
        "links and whole graphs": _predict_others,
    }
    edges = nx.to_pandas_edgelist(nx.barabasi_albert_graph(_NUM_NODES, 12, seed=0))
    edges["weight"] = np.random.default_rng(0).integers(1, 4, len(edges))
    for title, job in jobs.items():
        with quietly():
            job(edges)
        yield title


def _measure(edges: pd.DataFrame) -> None:
    for method in get_args(Method):
        ollivier_ricci(edges, method=method, progress=False)
    options: dict[str, Any]
    for options in ({}, {"weight": "weight"}, {"lengths": "weight"}, {"directed": True}):
        ollivier_ricci(edges, progress=False, **options).update(remove=edges.iloc[:1, :2].values)
    ollivier_ricci(nx.barabasi_albert_graph(3000, 12, seed=0), progress=False)  # It has hubs.
    borf(ollivier_ricci(edges, progress=False), rounds=1, add=1, remove=1)
    forman_ricci(edges, "balanced")
    for distances in ("exact", "local"):
        ricci_communities(edges, rounds=1, distances=distances, progress=False)


def _embed(edges: pd.DataFrame) -> None:
    for objective in ("distance", "ranking"):
        for lengths in (None, "weight"):
            embedder = GraphEmbedder(2, space="hyperbolic", objective=objective, progress=False)
            embedder.fit(edges[:100], lengths=lengths).place(edges[:140], lengths=lengths).nearest()


def _predict_nodes(edges: pd.DataFrame) -> None:
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": range(_NUM_NODES), "label": rng.integers(3, size=_NUM_NODES)})
    dense = rng.normal(size=(_NUM_NODES, 4)).astype(np.float32)
    words = (rng.random((_NUM_NODES, _NUM_WORDS)) < 0.05).astype(np.float32)

    def fit(recipe: str, features: Any, weight: str | None = None, **settings: Any) -> None:
        model = NodeClassifier(recipe=recipe, settings=_briefly(settings), progress=False)
        model.fit(edges, nodes, label="label", features=features, weight=weight)
        model.why(edges, nodes, node=0, features=features, weight=weight)

    for width in _WIDTHS:
        fit("auto", words, hidden_channels=width, trees=False)
        fit("paper", words, hidden_channels=width)
    fit("auto", dense, "weight", batch_size=64)
    fit("paper", dense)


def _predict_others(edges: pd.DataFrame) -> None:
    pairs = edges[["source", "target"]]
    for settings in ({}, {"pair_curvature": True}, {"link_decoder": "distance"}):
        model = LinkPredictor(settings=_briefly(settings), progress=False).fit(pairs[:600])
        model.score_pairs(pairs[:600], pairs=pairs[:600])
    graphs = [make(size) for size in range(4, 24) for make in (nx.cycle_graph, nx.path_graph)]
    GraphClassifier(settings=_briefly({}), progress=False).fit(graphs, [0, 1] * 20)


def _briefly(settings: dict[str, Any]) -> dict[str, Any]:
    return {"max_epochs": 1} | settings
