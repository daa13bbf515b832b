"""The user's arguments about linked tables, in which a column may be named with its table."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from geomoe._util.errors import InputError, examples
from geomoe.data.dataset import EDGES, NODES
from geomoe.data.labels import TaskOptions
from geomoe.data.reading import from_arguments
from geomoe.features.columns import ColumnChoices
from geomoe.io.cells import as_text_list, normalise_name
from geomoe.io.table import Table

COLUMN_ROLES = ("ignore", "text", "category")
Tables = Mapping[str, Table]


def arguments_to_save(reading: Mapping[str, Any]) -> dict[str, Any]:
    """Return what the user said about columns, keys, direction and time, as JSON can hold it."""
    saved: dict[str, Any] = {role: as_text_list(reading.get(role)) for role in COLUMN_ROLES}
    saved["key"] = ["=".join(choice) for choice in key_choices(reading.get("key")).items()]
    saved = {name: values for name, values in saved.items() if values}
    for name, to_json in _TO_JSON.items():
        if reading.get(name) is not None:
            saved[name] = to_json(reading[name])
    return saved


def duration_text(duration: Any) -> str:
    """Return a number, a text such as `30d`, or a `timedelta`, as text."""
    return f"{duration.total_seconds()}s" if hasattr(duration, "total_seconds") else str(duration)


_TO_JSON: dict[str, Callable[[Any], Any]] = {
    "time": lambda time: as_text_list(time) if isinstance(time, list | tuple) else str(time),
    "horizon": duration_text,
    "directed": bool,
}


def key_choices(keys: Any) -> dict[str, str]:
    """Return `key=` as a mapping. It may also be text like `orders.buyer=customers`, or a list."""
    if isinstance(keys, Mapping):
        return {str(column): str(table) for column, table in keys.items()}
    choices = {}
    for text in as_text_list(keys):
        column, equals, table = text.rpartition("=")
        if not equals:
            raise InputError(f"`key=` takes TABLE.COLUMN=TABLE, not {text!r}.")
        choices[column.strip()] = table.strip()
    return choices


def split_name(name: str, tables: Tables) -> tuple[str | None, str]:
    """Return the table and the column of a name like `orders.price`, or `None` for a bare one."""
    if not any(name in (table.names or []) for table in tables.values()):
        for table in sorted(tables, key=len, reverse=True):
            prefix, rest = name[: len(table)], name[len(table) :]
            if rest.startswith(".") and normalise_name(prefix) == normalise_name(table):
                return table, rest[1:]
    return None, name


def find_label(tables: Tables, options: TaskOptions, is_database: bool) -> tuple[str, TaskOptions]:
    """Return the label's table, and options whose columns are named without it.

    In a graph, a bare name is a column of the nodes, unless only the edges have it. In a database,
    exactly one table must have it.
    """
    table, label = split_name(options.label, tables) if options.label else (None, None)
    if is_database and label is None and sum(t.has("y") for t in tables.values()) == 1:
        label = "y"  # As in a `HeteroData`.
    owners = [name for name in tables if label and tables[name].has(label)]
    if table is None and not is_database:
        table = EDGES if options.is_on_edges or owners == [EDGES] else NODES
    elif table is None:
        if len(owners) != 1:
            problem = f"The tables are {examples(tables, 20)}"
            if label:
                holders = examples(owners) if owners else f"none of {examples(tables, 20)}"
                problem = f"The column {label!r} is in {holders}"
            raise InputError(f"Name the label as TABLE.COLUMN in `label=`. {problem}.")
        [table] = owners
    elif label and is_database:
        tables[table].find(label)  # This names the table's columns if the label is not among them.
    columns: dict[str, Any] = {}
    for role in ("split", "group"):
        if name := getattr(options, role):
            owner, columns[role] = split_name(name, tables)
            if owner not in (None, table):
                raise InputError(f"`{role}=` must be a column of the label's table, {table}.")
    return table, replace(options, label=label, **columns)


def choices_by_table(tables: Tables, reading: Mapping[str, Any]) -> dict[str, ColumnChoices]:
    """Give each table the columns that the user named. A bare name applies wherever it is found.

    In a graph, a name that no table has may be the number of a column of the nodes.
    """
    given, is_graph = from_arguments(ColumnChoices, reading), list(tables) == [NODES, EDGES]
    if given.text_model and not any(table.num_columns for table in tables.values()):
        raise InputError("There is no node table (`nodes=`) to choose columns from.")
    chosen: dict[str, dict[str, Any]] = {name: {r: [] for r in COLUMN_ROLES} for name in tables}
    for role in COLUMN_ROLES:
        for name in getattr(given, role):
            owner, column = split_name(name, tables)
            owners = [owner] if owner else [t for t in tables if tables[t].has(column)]
            if not owners and not is_graph:
                raise InputError(f"No table has a column {column!r}, which `{role}=` names.")
            if not owners and not tables[NODES].num_columns:
                raise InputError("There is no node table (`nodes=`) to choose columns from.")
            for table in owners or [NODES]:
                index = tables[table].pick(column)
                chosen[table][role].append((tables[table].names or [])[index] if owners else column)
    return {t: ColumnChoices(text_model=given.text_model, **roles) for t, roles in chosen.items()}
