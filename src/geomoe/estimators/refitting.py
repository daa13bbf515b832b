"""When a run is fitted again or warm-started, reuses the arguments about the data that it had."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from geomoe._util.console import log, quietly
from geomoe._util.errors import InputError
from geomoe.data.dataset import EDGES, NODES
from geomoe.data.labels import TaskOptions
from geomoe.data.relational.linking import graph_tables
from geomoe.data.relational.reading import read_graph
from geomoe.io.cells import as_text_list
from geomoe.io.graph_reader import with_training_options
from geomoe.io.table import Table
from geomoe.store.manifest import Run

# The arguments of a link task's `fit` that its read options record under other names.
_FIT_ARGUMENT_OF = {"edge_split": "split", "edge_label": "label"}


def for_warm_start(
    run: Run, data: Any, nodes: Any, options: TaskOptions, reading: Mapping[str, Any]
) -> tuple[TaskOptions, dict[str, Any]]:
    """Do as `with_earlier_arguments`, for data that is known to be a newer version of the run's.

    The label then carries over too, as do the arguments about the edges, whatever the file's name.
    """
    plan, preprocessor = run.preprocessor.relational, run.preprocessor
    if not (options.label or options.label_columns) and options.values is None:
        if run.label_is_external:
            raise InputError("The earlier run's labels were passed apart from its data. Pass them.")
        if run.label:
            table = f"{plan.layout.table}." if plan and plan.layout.table != NODES else ""
            options = replace(options, label=table + run.label)
        elif plan and plan.layout.link_table:
            names = plan.layout.link_table, run.reading.get("edge_label")
            options = replace(options, label=".".join(filter(None, names)))
        elif run.task == "graph-multilabel":
            options = replace(options, label_columns=tuple(map(str, run.classes)))
    edge_arguments = with_training_options(data, run.title, run.reading, reading)
    earlier = {name: edge_arguments[name] for name in run.reading if name in edge_arguments}
    earlier = {_FIT_ARGUMENT_OF.get(name, name): value for name, value in earlier.items()}
    earlier |= run.linking
    if plan and not plan.layout.is_for_links:  # Detection could decide otherwise on other data.
        earlier["directed"] = plan.layout.directed
    if plan or preprocessor.collection:
        earlier |= run.column_roles
    else:
        earlier |= _roles_in_data(run, data, nodes, options, reading, earlier)
    return _merged(options, reading, earlier)


def with_earlier_arguments(
    run: Run, data: Any, nodes: Any, options: TaskOptions, reading: Mapping[str, Any]
) -> tuple[TaskOptions, dict[str, Any]]:
    """Return `options` and `reading`, with a loaded run's arguments wherever they have none.

    Otherwise a column that the first training ignored would become a feature. Arguments about the
    edges hold for a file of the same name. Those about a node column hold if the label is the
    same and the node table still has that column.
    """
    earlier: dict[str, Any] = {}
    if isinstance(data, str | os.PathLike) and Path(data).name == run.title:
        earlier = {_FIT_ARGUMENT_OF.get(name, name): value for name, value in run.reading.items()}
    plan = run.preprocessor.relational
    labels = (run.label, plan and f"{plan.layout.table}.{run.label}")
    if options.label in labels:
        earlier |= run.linking
    if (plan or run.preprocessor.collection) and options.label in labels:
        earlier |= run.column_roles
    elif options.label == run.label:
        earlier |= _roles_in_data(run, data, nodes, options, reading, earlier)
    return _merged(options, reading, earlier)


def _roles_in_data(
    run: Run,
    data: Any,
    nodes: Any,
    options: TaskOptions,
    reading: Mapping[str, Any],
    earlier: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the run's arguments about columns, for those columns that a graph still has."""
    if not (roles := _not_passed(run.column_roles, options, reading)):
        return {}
    arguments = {k: v for k, v in earlier.items() if k not in ("split", "label")} | dict(reading)
    with quietly():
        tables = [*graph_tables(read_graph(data, nodes, options.label, arguments)).values()]
    return _roles_that_apply(roles, tables)


def _not_passed(
    earlier: Mapping[str, Any], options: TaskOptions, reading: Mapping[str, Any]
) -> dict[str, Any]:
    passed = reading.keys() | {name for name, value in vars(options).items() if value is not None}
    return {name: value for name, value in earlier.items() if name not in passed}


def _merged(
    options: TaskOptions, reading: Mapping[str, Any], earlier: Mapping[str, Any]
) -> tuple[TaskOptions, dict[str, Any]]:
    """Return the user's arguments, with the `earlier` ones wherever they have none."""
    earlier = _not_passed(earlier, options, reading)
    if earlier:
        log.info("As in the first fit: %s.", ", ".join(f"{k}={v!r}" for k, v in earlier.items()))
    earlier_options = {name: earlier.pop(name) for name in vars(options).keys() & earlier.keys()}
    return replace(options, **earlier_options), earlier | dict(reading)


def _roles_that_apply(roles: dict[str, str | list[str]], tables: Sequence[Table]) -> dict[str, Any]:
    """Return `roles` without the columns that the tables lack."""
    applicable: dict[str, Any] = {}
    for role, names in roles.items():
        if role in ("text_model", "unlabelled"):  # These name no column.
            applicable[role] = names
        elif present := [
            name
            for name in as_text_list(names)
            if any(table.has(name.removeprefix(f"{EDGES}.")) for table in tables)
        ]:
            applicable[role] = present if isinstance(names, list) else names
    return applicable
