"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from geomoe._util.errors import InputError
from geomoe.io.writing import write_table

DataArgument = Annotated[
    str, typer.Argument(metavar="DATA", help="An edge file, or a dataset such as demo or cora.")
]
TableOut = Annotated[
    Path | None,
    typer.Option("--out", help="A .csv, .tsv or .parquet file. [default: standard output]"),
]
RunArgument = Annotated[
    Path, typer.Argument(metavar="RUN", help="A folder that train or embed wrote.")
]
NodesOption = Annotated[
    Path | None, typer.Option("--nodes", metavar="FILE", help="A table with a row per node.")
]
DeviceOption = Annotated[str, typer.Option("--device", help="auto, cpu, cuda or cuda:N.")]
LabelOption = Annotated[
    str | None,
    typer.Option(
        "--label",
        metavar="COL",
        help="The column to predict. For links, it is not predicted: it says which rows are edges "
        "(1) and which are pairs with no edge (0).",
    ),
]
SplitOption = Annotated[
    str | None,
    typer.Option("--split", metavar="COL", help="A node or edge column of train, val and test."),
]
GroupOption = Annotated[
    str | None,
    typer.Option(
        "--group", metavar="COL", help="Nodes that share its value stay in one part of the split."
    ),
]
TaskOption = Annotated[
    str, typer.Option("--task", help="node (one class each), regression, multilabel or link.")
]
ModelOption = Annotated[
    str | None,
    typer.Option("--model", metavar="NAME", help="geomoe, or a baseline such as gcn or hgcn."),
]
RecipeOption = Annotated[
    str, typer.Option("--recipe", help="auto, paper, tuned, or a TOML file of settings.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Fix a setting. May be repeated."),
]
SeedOption = Annotated[int, typer.Option("--seed", min=0, help="Fixes the split and the training.")]
SplitSeedOption = Annotated[
    int | None,
    typer.Option("--split-seed", min=0, help="Fixes the split instead. [default: --seed]"),
]
ThreadsOption = Annotated[
    int | None, typer.Option("--threads", help="CPU threads to use. [default: one per core]")
]
LengthOption = Annotated[
    str | None, typer.Option("--length", metavar="COL", help="The column of edge lengths.")
]
KnownLabelsOption = Annotated[
    str | None,
    typer.Option(
        "--known-labels",
        metavar="WHICH",
        help="Labels to show the model: trained (as in training), given (all here) or none. "
        "[default: trained, unless the data's labels contradict those]",
    ),
]
RunOut = Annotated[
    Path | None, typer.Option("--out", metavar="RUN", help="A folder in which to save the run.")
]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace the run there, once the new one has finished.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")]


def read_assignments(assignments: list[str] | None, model: str | None = None) -> dict[str, str]:
    """The settings that ``--set`` and ``--model`` give."""
    settings = {}
    for text in assignments or []:
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {text!r}.")
        settings[key.strip()] = value.strip()
    return settings | ({"model": model.lower()} if model else {})


def write_frame(table: Any, out: Path | None) -> None:
    columns = {
        name: column.to_numpy(object, na_value=None) if column.hasnans else column.to_numpy()
        for name, column in table.items()
    }
    write_table(columns, out)


def open_data(data: str, seed: int = 0) -> Any:
    """The path of an edge file, or the dataset of that name."""
    if Path(data).is_file():
        return Path(data)
    if Path(data).name != data or "." in data:
        raise InputError(f"{data} {'is not a file' if Path(data).exists() else 'does not exist'}.")
    from geomoe.datasets import DATASETS, load_dataset

    if data.lower() not in DATASETS:
        raise InputError(f"{data!r} is neither a file nor a dataset ({', '.join(DATASETS)}).")
    return load_dataset(data, seed)
