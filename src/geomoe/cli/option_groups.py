"""Groups of options that are declared once and added to several commands by a decorator.

Typer builds a command's options from its signature. So each decorator here replaces one parameter
in the signature by a group of options, and passes their values to the command as that parameter.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import wraps
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geomoe._util.errors import InputError

if TYPE_CHECKING:
    from geomoe.data.labels import TaskOptions

Command = Callable[..., None]
OptionGroup = Mapping[str, tuple[Any, Any]]  # Maps an option's name to its annotation and default.


def _optional(value_type: Any, metavar: str, help: str) -> tuple[Any, None]:
    return Annotated[value_type | None, typer.Option(metavar=metavar, help=help)], None


# These groups say how to read the files. Each option is a Python argument of the same name.
EDGE_OPTIONS = {
    "source": _optional(
        str, "COL", "Read each edge's first end from this column, by name or by number from 1."
    ),
    "target": _optional(str, "COL", "Read each edge's other end from this column."),
    "encoding": _optional(
        str, "NAME", "Read text files in this encoding, such as utf-16. [default: utf-8]"
    ),
    "bipartite": (
        Annotated[
            bool,
            typer.Option(
                "--bipartite",
                help="Treat sources and targets as different nodes, even if their ids are equal.",
            ),
        ],
        False,
    ),
}
COLLECTION_OPTIONS = {
    "graphs": _optional(Path, "FILE", "Read this table, which has a row for each of many graphs."),
    "smiles": _optional(str, "COL", "Read each row as a molecule, from this column of SMILES."),
}
MODEL_INPUT_OPTIONS = {
    **COLLECTION_OPTIONS,
    "weight": _optional(str, "COL", "Weight the messages along the edges by this column."),
    "time": _optional(
        list[str],
        "COL",
        "Read each row's time from this column, so that a prediction sees only the past. If tables "
        "name it differently, repeat the option.",
    ),
    "id": _optional(
        str, "COL", "Read the ids in --nodes from this column. [default: the one that fits]"
    ),
    "features": _optional(
        Path, "FILE", "Add this .npy or sparse .npz matrix, with rows in the order of --nodes."
    ),
    "unlabelled": _optional(list[str], "VALUE", "Treat this label as unknown. It may be repeated."),
}
LINKING_OPTIONS = {
    "directed": (
        Annotated[
            bool | None,
            typer.Option(
                "--directed/--undirected",
                help="Say whether the order of an edge's ends matters. [default: by the data]",
            ),
        ],
        None,
    ),
    "key": _optional(
        list[str], "TABLE.COL=TABLE", "Say which table a column refers to. It may be repeated."
    ),
    "horizon": _optional(
        str,
        "DURATION",
        "With --time, use other rows' labels this long after their time, such as 30d.",
    ),
}
COLUMN_OPTIONS = {
    "ignore": _optional(list[str], "COL", "Leave this column out. It may be repeated."),
    "category": _optional(list[str], "COL", "Read this column as categories. It may be repeated."),
    "text": _optional(list[str], "COL", "Read this column as text. It may be repeated."),
    "text_model": _optional(
        str, "NAME", "Encode text with this pretrained sentence model, given by name or folder."
    ),
}


@dataclass(frozen=True)
class TrainingOptions:
    """The options that tell `train`, `tune` and `benchmark` what to learn, and how."""

    label: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL",
            help="Predict this column, which may be given as TABLE.COL. For whole graphs, it may "
            "be repeated. For links, it is not predicted: it says which rows are edges (1) and "
            "which are pairs with no edge (0).",
        ),
    ] = None
    split: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Split by this column, which holds train, val and test."),
    ] = None
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COL", help="Keep nodes that are equal in this column in one part of the split."
        ),
    ] = None
    task: Annotated[
        str,
        typer.Option(
            help="Choose the task: node (one class each), regression, multilabel or link."
        ),
    ] = "node"
    recipe: Annotated[
        str, typer.Option(help="Take the settings from auto, paper, tuned or a TOML file.")
    ] = "auto"
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Set one setting. It may be repeated."),
    ] = None

    def settings(self, model: str | None = None) -> dict[str, str]:
        """Return the settings from --set, together with the name of `model` if one is given."""
        settings = {}
        for text in self.assignments or []:
            key, equals, value = text.partition("=")
            if not equals:
                raise InputError(f"--set takes KEY=VALUE, not {text!r}.")
            settings[key.strip()] = value.strip()
        return settings | ({"model": model.lower()} if model else {})

    def task_options(self) -> "TaskOptions":
        """Return the label, split and group columns in the form that the library takes."""
        from geomoe.data.labels import TaskOptions

        return TaskOptions.from_labels(self.label or [], self.split, self.group)

    def task_for(self, data: Any, nodes: Path | None, reading: Mapping[str, Any]) -> str:
        """Return the library's name of the task, which also says where the label is."""
        from geomoe.tasks import task_name

        return task_name(self.task, data, nodes, self.task_options(), reading)


def with_reading_flags(*groups: OptionGroup) -> Callable[[Command], Command]:
    """Return a decorator that replaces a command's `reading` parameter by the groups' options.

    The command receives in `reading` a dictionary of those options that the user set.
    """
    options = {name: option for group in groups for name, option in group.items()}

    def collect(**values: Any) -> dict[str, Any]:
        if len(times := values.get("time") or []) == 1:
            [values["time"]] = times
        return {
            name: value
            for name, value in values.items()
            if value or (name, value) == ("directed", False)
        }

    return lambda command: _expand_parameter(command, "reading", options, collect)


def with_training_flags(command: Command) -> Command:
    """Give a command every reading option as `reading`, and the `TrainingOptions` as `training`."""
    options = {field.name: (field.type, field.default) for field in fields(TrainingOptions)}
    command = _expand_parameter(command, "training", options, TrainingOptions)
    return with_reading_flags(EDGE_OPTIONS, MODEL_INPUT_OPTIONS, LINKING_OPTIONS, COLUMN_OPTIONS)(
        command
    )


def _expand_parameter(
    command: Command, name: str, options: OptionGroup, collect: Callable[..., Any]
) -> Command:
    """Return a command that takes `options` in place of the keyword-only parameter `name`.

    `collect` is called with the options' values, and its result is passed as that parameter.
    """

    @wraps(command)
    def wrapper(**arguments: Any) -> None:
        values = {option: arguments.pop(option) for option in options}
        command(**arguments, **{name: collect(**values)})

    parameters = list(inspect.signature(command).parameters.values())
    index = [parameter.name for parameter in parameters].index(name)
    parameters[index : index + 1] = [
        Parameter(option, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
        for option, (annotation, default) in options.items()
    ]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
