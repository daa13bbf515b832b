"""When a loaded run is fitted again, reuses the arguments about the data that its first fit had."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from geomoe._util.console import log, quietly
from geomoe.data.dataset import EDGES
from geomoe.data.labels import TaskOptions
from geomoe.data.relational.linking import graph_tables
from geomoe.data.relational.reading import read_graph
from geomoe.io.cells import as_text_list
from geomoe.io.table import Table
from geomoe.store.manifest import Run

# The arguments of a link task's `fit` that its read options record under other names.
_FIT_ARGUMENT_OF = {"edge_split": "split", "edge_label": "label"}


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
    elif run.column_roles and options.label == run.label:
        arguments = {k: v for k, v in earlier.items() if k not in ("split", "label")} | dict(
            reading
        )
        with quietly():
            tables = [*graph_tables(read_graph(data, nodes, options.label, arguments)).values()]
        earlier |= _roles_that_apply(run.column_roles, tables)
    passed = reading.keys() | {name for name, value in vars(options).items() if value is not None}
    earlier = {name: value for name, value in earlier.items() if name not in passed}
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
