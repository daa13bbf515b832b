"""Lists the classes that explain each level (nodes or pairs) and that diagnose each task."""

from geomoe.explain.diagnostics import Diagnostics
from geomoe.explain.link_diagnostics import LinkDiagnostics
from geomoe.explain.node_diagnostics import (
    ClassDiagnostics,
    MultilabelDiagnostics,
    NumberDiagnostics,
)
from geomoe.explain.pair_runner import PairRunner
from geomoe.explain.runner import NodeRunner, PerturbationRunner
from geomoe.tasks.base import Task
from geomoe.tasks.node import NodeTask
from geomoe.tasks.pair.task import PairTask

RUNNERS: dict[type[Task], type[PerturbationRunner]] = {NodeTask: NodeRunner, PairTask: PairRunner}

# The keys are those of `TASKS`.
DIAGNOSTICS: dict[str, type[Diagnostics]] = {
    "node": ClassDiagnostics,
    "regression": NumberDiagnostics,
    "multilabel": MultilabelDiagnostics,
    "link": LinkDiagnostics,
}
