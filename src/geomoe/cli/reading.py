"""The flags that say how to read files, written once for every command that takes them."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

Command = Callable[..., None]


def _flag(kind: Any, metavar: str, help: str) -> Any:
    return Annotated[kind | None, typer.Option(metavar=metavar, help=help)], None


OF_EDGES = {
    "source": _flag(str, "COL", "The column of an edge's first end, by name or number from 1."),
    "target": _flag(str, "COL", "The column of its other end."),
    "encoding": _flag(str, "NAME", "That of text files, such as utf-16. [default: utf-8]"),
    "bipartite": (
        Annotated[bool, typer.Option("--bipartite", help="Keep the two sides' ids apart.")],
        False,
    ),
}
FOR_MODELS = {
    "weight": _flag(str, "COL", "The column of edge weights, for the messages."),
    "time": _flag(str, "COL", "For links: the column that says when each edge appeared."),
    "id": _flag(str, "COL", "The id column of --nodes. [default: the one that fits]"),
    "features": _flag(Path, "FILE", "A .npy or sparse .npz matrix, in the order of --nodes."),
    "unlabelled": _flag(list[str], "VALUE", "A label that stands for none. May be repeated."),
}
FOR_TRAINING = {
    "ignore": _flag(list[str], "COL", "A column to leave out. May be repeated."),
    "category": _flag(list[str], "COL", "A column to take as categories. May be repeated."),
    "text": _flag(list[str], "COL", "A column to take as text. May be repeated."),
    "text_model": _flag(str, "NAME", "A pretrained sentence model for text, or its folder."),
}


def with_reading_flags(*groups: dict[str, Any]) -> Callable[[Command], Command]:
    """Puts flags in the place of a command's ``reading``, which gets those that were given."""
    flags = {name: flag for group in groups for name, flag in group.items()}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_flags(**given: Any) -> None:
            reading = {name: given.pop(name) for name in flags}
            command(**given, reading={name: value for name, value in reading.items() if value})

        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = []
        for own in inspect.signature(command).parameters.values():
            parameters += (
                [
                    inspect.Parameter(n, keyword, annotation=a, default=d)
                    for n, (a, d) in flags.items()
                ]
                if own.name == "reading"
                else [own]
            )
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {own.name: own.annotation for own in parameters}
        return with_flags

    return decorate
