"""Gives the refit of a loaded run the arguments on its data that the first fit had."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from geomoe._util.console import log, quietly
from geomoe.data.graph_data import read_data
from geomoe.data.labels import Targets
from geomoe.io.cells import listed
from geomoe.io.table import Table
from geomoe.store.manifest import Run

_TARGETS_OF_EDGES = {"edge_split": "split", "edge_label": "label"}


def with_earlier_arguments(
    run: Run, targets: Targets, data: Any, nodes: Any, id: str | None, reading: dict[str, Any]
) -> tuple[Targets, dict[str, Any]]:
    """Reuse a loaded run's data arguments wherever the new call to ``fit`` omits them.

    Otherwise a column that the first training ignored would become a feature. What was said of the
    edges holds for a file of the same name. What was said of a node column holds if the label is
    the same and the node table still has that column.
    """
    earlier: dict[str, Any] = {}
    if isinstance(data, str | os.PathLike) and Path(data).name == run.title:
        earlier = {_TARGETS_OF_EDGES.get(key, key): value for key, value in run.reading.items()}
    if run.column_roles and targets.label == run.label:
        of_edges = {key: value for key, value in earlier.items() if key not in ("split", "label")}
        with quietly():
            found = read_data(data, nodes, id=id, label=targets.label, **of_edges | reading).nodes
        earlier |= _roles_that_apply(run.column_roles, found.table) if found else {}
    given = reading.keys() | {name for name, value in vars(targets).items() if value is not None}
    earlier = {name: value for name, value in earlier.items() if name not in given}
    if earlier:
        log.info("As in the first fit: %s.", ", ".join(f"{k}={v!r}" for k, v in earlier.items()))
    of_targets = {name: earlier.pop(name) for name in vars(targets).keys() & earlier.keys()}
    return replace(targets, **of_targets), earlier | reading


def _roles_that_apply(roles: dict[str, str | list[str]], table: Table) -> dict[str, Any]:
    """Leave out the columns that the table no longer has."""
    kept: dict[str, Any] = {}
    for role, names in roles.items():
        if role in ("text_model", "unlabelled"):  # These name no column.
            kept[role] = names
        elif present := [name for name in listed(names) if table.has(name)]:
            kept[role] = present if isinstance(names, list) else names
    return kept
