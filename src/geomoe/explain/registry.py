"""Lists the classes that explain each level and that diagnose each task."""

from collections.abc import Callable
from typing import NamedTuple

from geomoe.explain.diagnostics import Diagnostics
from geomoe.explain.findings import Explanation, Importance
from geomoe.explain.graph_diagnostics import (
    GraphClassDiagnostics,
    GraphMultilabelDiagnostics,
    GraphNumberDiagnostics,
)
from geomoe.explain.graph_explanations import GraphRunner, explain_graph, graph_importance
from geomoe.explain.importance import permutation_importance
from geomoe.explain.link_diagnostics import LinkDiagnostics
from geomoe.explain.node_diagnostics import (
    ClassDiagnostics,
    MultilabelDiagnostics,
    NumberDiagnostics,
)
from geomoe.explain.occlusion import explain_sample
from geomoe.explain.pair_runner import PairRunner
from geomoe.explain.runner import NodeRunner, PerturbationRunner
from geomoe.tasks.base import Task
from geomoe.tasks.graph import GraphTask
from geomoe.tasks.node import NodeTask
from geomoe.tasks.pair.task import PairTask


class Explainers(NamedTuple):
    """A level's runner, and the functions that take it to measure importance and to explain."""

    runner: type[PerturbationRunner]
    importance: Callable[..., list[Importance]] = permutation_importance
    explain: Callable[..., Explanation] = explain_sample


EXPLAINERS: dict[type[Task], Explainers] = {
    NodeTask: Explainers(NodeRunner),
    PairTask: Explainers(PairRunner),
    GraphTask: Explainers(GraphRunner, graph_importance, explain_graph),
}

# The keys are those of `TASKS`.
DIAGNOSTICS: dict[str, type[Diagnostics]] = {
    "node": ClassDiagnostics,
    "regression": NumberDiagnostics,
    "multilabel": MultilabelDiagnostics,
    "link": LinkDiagnostics,
    "graph": GraphClassDiagnostics,
    "graph-regression": GraphNumberDiagnostics,
    "graph-multilabel": GraphMultilabelDiagnostics,
}
