"""The arguments, options and helper functions that several commands share.

Typer names an option after the command's parameter, unless the declaration here names it.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geomoe._util.errors import InputError
from geomoe._util.ranks import is_main_process, ranks_started
from geomoe.io.collections import is_collection
from geomoe.io.database import is_database
from geomoe.io.writing import write_table

if TYPE_CHECKING:
    import pandas as pd

    from geomoe.estimators.base import GraphEstimator

DataArgument = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="Read this edge file, linked tables, many graphs, or a dataset such as demo or cora.",
    ),
]
RunArgument = Annotated[
    Path, typer.Argument(metavar="RUN", help="Open this folder, which train or embed wrote.")
]
NodesOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Read this table, which has a row per node.")
]
LengthOption = Annotated[
    str | None, typer.Option(metavar="COL", help="Read the edges' lengths from this column.")
]
KnownLabelsOption = Annotated[
    str | None,
    typer.Option(
        metavar="WHICH",
        help="Choose the labels that the model sees: trained (those that it saw in training), "
        "given (all those in this data) or none. "
        "[default: trained, unless the data's labels contradict those]",
    ),
]
ModelOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Train geomoe, layerwise-geomoe, or a baseline such as gcn or hgcn."
    ),
]
SeedOption = Annotated[int, typer.Option(min=0, help="Seed the split and the training.")]
SplitSeedOption = Annotated[
    int | None, typer.Option(min=0, help="Seed the split separately. [default: --seed]")
]
DeviceOption = Annotated[str, typer.Option(help="Run on this device: auto, cpu, cuda or cuda:N.")]
ThreadsOption = Annotated[
    int | None, typer.Option(help="Use this many CPU threads. [default: one per core]")
]
StoreOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Keep the prepared graph in this folder, and reuse it."),
]
RunOutOption = Annotated[
    Path | None, typer.Option(metavar="RUN", help="Save the run in this folder.")
]
OverwriteRunOption = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace the run in --out, once the new one has finished."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")]


def without_none(**arguments: Any) -> dict[str, Any]:
    """Return the arguments that are not `None`, so that the rest keep their defaults."""
    return {name: value for name, value in arguments.items() if value is not None}


def open_data(data: str, seed: int = 0) -> Any:
    """Return the path that DATA names if it is a file, and otherwise load the dataset of that name.

    `seed` is passed to the dataset's loader.
    """
    if "://" in data:  # A database's URL may hold a password, which no message may repeat.
        return data
    if Path(data).is_file() or is_database(Path(data)) or is_collection(Path(data), {}):
        return Path(data)
    if Path(data).name != data or "." in data:
        raise InputError(f"{data} {'is not a file' if Path(data).exists() else 'does not exist'}.")
    from geomoe.datasets import DATASETS, load_dataset

    if data.lower() not in DATASETS:
        raise InputError(f"{data!r} is neither a file nor a dataset ({', '.join(DATASETS)}).")
    return load_dataset(data, seed)


def load_estimator(
    run: Path, task: str, device: str, threads: int | None, store: Path | None
) -> "GraphEstimator":
    """Load a saved model with the estimator class for `task`, which the run's manifest names."""
    gc.disable()  # These imports make a million objects, and searching them takes 0.3 seconds.
    from geomoe.estimators import estimator_for
    from geomoe.store.disk import too_new
    from geomoe.tasks import TASKS

    gc.freeze()
    gc.enable()
    if task not in TASKS:
        raise too_new(run, f"the task {task!r}")
    estimator: GraphEstimator = estimator_for(task).load(run, device)
    estimator.set_params(threads=threads, store=store)
    return estimator


def write_frame(table: "pd.DataFrame", out: Path | None) -> None:
    """Write a data frame to the file `out`, or as CSV to standard output if `out` is `None`."""
    columns = {
        name: column.to_numpy(object, na_value=None) if column.hasnans else column.to_numpy()
        for name, column in table.items()
    }
    write_table(columns, out)


@contextmanager
def shared_among_ranks() -> Iterator[bool]:
    """Share the work among the processes of `torchrun`, and yield whether this one is rank 0.

    Outside `torchrun`, this does not import PyTorch.
    """
    if ranks_started() == 1:
        yield True
        return
    from geomoe.distributed import all_ranks

    with all_ranks():
        yield is_main_process()
