"""What a model can be trained to do.

A task combines a level, which says what is predicted for (nodes, pairs or graphs), with a target
type, which says what is predicted (a class, a number, several labels or a link). A new level or
target type is one module and one line in `TASKS`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from geomoe._util.errors import InputError, check_seed
from geomoe.data.dataset import NODES, Dataset
from geomoe.data.external_labels import attach_labels
from geomoe.data.labels import TaskOptions
from geomoe.data.prepared import PreparedGraph
from geomoe.data.preprocessor import FitPreprocessor, Preprocessor
from geomoe.io.collections import is_collection, is_column_of_nodes
from geomoe.tasks.base import Task
from geomoe.tasks.graph import GraphTask
from geomoe.tasks.node import NodeTask
from geomoe.tasks.pair.task import PairTask
from geomoe.tasks.targets.base import Target
from geomoe.tasks.targets.classification import ClassTarget
from geomoe.tasks.targets.link import LinkTarget
from geomoe.tasks.targets.multilabel import MultilabelTarget
from geomoe.tasks.targets.regression import NumberTarget


class TaskType(NamedTuple):
    """A level and a target type. `title` names what is predicted if the label has no name."""

    level: type[Task]
    target: type[Target[Any]]
    title: str


TASKS = {
    "node": TaskType(NodeTask, ClassTarget, "Node classes"),
    "regression": TaskType(NodeTask, NumberTarget, "Node values"),
    "multilabel": TaskType(NodeTask, MultilabelTarget, "Node labels"),
    "link": TaskType(PairTask, LinkTarget, "Links"),
    "graph": TaskType(GraphTask, ClassTarget, "Graph classes"),
    "graph-regression": TaskType(GraphTask, NumberTarget, "Graph values"),
    "graph-multilabel": TaskType(GraphTask, MultilabelTarget, "Graph labels"),
}


# The user names a target type, and the label's table decides the level.
_FOR_GRAPHS = {"node": "graph", "regression": "graph-regression", "multilabel": "graph-multilabel"}


def task_name(
    name: str, data: Any, nodes: Any, options: TaskOptions, reading: Mapping[str, Any]
) -> str:
    """Return the key in `TASKS` for the task that the user named, given where the label is."""
    if name not in _FOR_GRAPHS or not is_collection(data, reading):
        return name
    if options.label and is_column_of_nodes(options.label, data, nodes, reading):
        return name
    return "graph-multilabel" if options.label_columns and name == "node" else _FOR_GRAPHS[name]


def task_type(name: str) -> TaskType:
    """Return the entry of `TASKS` for a name that the user gave."""
    if name not in TASKS:
        names = ", ".join([*_FOR_GRAPHS, "link"])
        hint = " To embed a graph, use geomoe embed or GraphEmbedder." * name.startswith("embed")
        raise InputError(f"`task=` must be one of {names}, not {name!r}.{hint}")
    return TASKS[name]


def load_task(
    name: str,
    data: Any,
    nodes: Any = None,
    options: TaskOptions = TaskOptions(),  # noqa: B008
    split_seed: int = 0,
    fit_preprocessor: FitPreprocessor = Preprocessor.fit,
    **reading: Any,
) -> tuple[Task, PreparedGraph]:
    """Read the user's data, split it and encode its features.

    Args:
        name: A key of `TASKS`.
        data: The graph, as `read_dataset` takes it.
        nodes: The node table, if any.
        options: Where the labels are, and how to split.
        split_seed: The seed for any part of the split that the data does not give.
        fit_preprocessor: Returns the preprocessor for the training data.
        **reading: The other arguments of `read_dataset`.

    Returns:
        The task, and the graph that models may see. For links, that has only the training edges.
    """
    level, target_type, _ = task_type(name)
    check_seed(split_seed)
    dataset, options = read_task_data(name, data, nodes, options, reading)
    return level.from_dataset(name, target_type, dataset, options, split_seed, fit_preprocessor)


def read_task_data(
    name: str, data: Any, nodes: Any, options: TaskOptions, reading: Mapping[str, Any]
) -> tuple[Dataset, TaskOptions]:
    """Do the reading of `load_task`. Labels that were passed as values become a column."""
    if options.label_columns and name != "graph-multilabel":
        raise InputError(
            "Several label columns are for labels of whole graphs that hold 0, 1 or a blank. "
            "Otherwise, train a model for each label."
        )
    dataset, options = task_type(name).level.read(data, nodes, options, reading)
    if options.values is not None:
        layout = dataset.linked.layout if dataset.linked else None
        if layout and (layout.table != NODES or layout.time_columns):
            raise InputError(
                "With several tables, a time or a label on the edges, `label=` must name a column."
            )
        dataset, options = attach_labels(dataset, options, nodes)
    return dataset, options
