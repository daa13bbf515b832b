"""The commands that train many models: `tune` and `benchmark`."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from geomoe._util.errors import InputError
from geomoe._util.machine import allotted_cores
from geomoe.cli.arguments import (
    DataArgument,
    DeviceOption,
    ModelOption,
    NodesOption,
    SeedOption,
    SplitSeedOption,
    StoreOption,
    ThreadsOption,
    open_data,
)
from geomoe.cli.option_groups import TrainingOptions, with_training_flags

_DEFAULT_TRIALS = 30


@with_training_flags
def tune(
    data: DataArgument,
    *,
    nodes: NodesOption = None,
    reading: dict[str, Any],
    training: TrainingOptions,
    model: ModelOption = None,
    trials: Annotated[
        int | None,
        typer.Option(
            min=1, help="Stop after this many trials in all. [default: 30, without --minutes]"
        ),
    ] = None,
    minutes: Annotated[float | None, typer.Option(min=0, help="Stop after this long.")] = None,
    seed: SeedOption = 0,
    split_seed: SplitSeedOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    store: StoreOption = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Write the recipe here, and its trials beside it.")
    ] = Path("tuned.toml"),
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a recipe that this search did not write.")
    ] = False,
) -> None:
    """Search for settings, and write a recipe.

    The search uses only validation scores. Run the same command again to resume it.
    """
    settings = training.settings(model)
    split_seed = seed if split_seed is None else split_seed
    graph = open_data(data, split_seed)

    from geomoe.experiments.tuning import tune_to_file
    from geomoe.tasks import load_task
    from geomoe.training.runtime import Runtime

    task, options = training.task_for(graph, nodes, reading), training.task_options()
    load = partial(load_task, task, graph, nodes, options, split_seed, **reading)
    runtime = Runtime.choose(device, threads, progress=True, store=store)
    max_trials = trials or (_DEFAULT_TRIALS if minutes is None else math.inf)
    seconds = math.inf if minutes is None else 60 * minutes
    summary = tune_to_file(
        load, seed, runtime, training.recipe, settings, out, overwrite, max_trials, seconds
    )
    print(f"{summary}\n\nTo use it, add --recipe {out} to geomoe train.")


@with_training_flags
def benchmark(
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA...",
            help="Compare on these datasets, such as cora, or on an edge file or linked tables.",
        ),
    ],
    *,
    nodes: NodesOption = None,
    reading: dict[str, Any],
    training: TrainingOptions,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="NAME",
            help="Train geomoe, layerwise-geomoe, or a baseline such as gcn. To compare several, "
            "repeat the option or separate their names with commas.",
        ),
    ] = None,
    seeds: Annotated[
        int, typer.Option(min=1, max=1000, help="Run each model with this many seeds, from 0.")
    ] = 5,
    trials: Annotated[
        int, typer.Option(min=0, help="First tune each model on each graph for this many trials.")
    ] = 0,
    jobs: Annotated[
        int | None,
        typer.Option(
            min=1, help="Use this many single-threaded processes. [default: one per core]"
        ),
    ] = None,
    device: DeviceOption = "auto",
    out: Annotated[
        Path, typer.Option(metavar="FOLDER", help="Keep every run's scores in this folder.")
    ] = Path("results"),
) -> None:
    """Compare models over datasets and seeds, and print their test scores.

    Run the same command again to resume it.
    """
    names = [name.strip() for text in models or [""] for name in text.split(",")]
    model_settings = [training.settings(name) for name in dict.fromkeys(names)]
    graphs = [open_data(text) for text in dict.fromkeys(data)]
    num_files = sum(isinstance(graph, Path | str) for graph in graphs)
    describes_file = nodes or reading or training.label or training.split or training.group
    if num_files > 1 or (describes_file and not num_files):
        raise InputError("Give one edge file at most. --nodes and its columns belong to that file.")

    from geomoe.experiments.benchmark import Case, Files, Results, run_benchmark
    from geomoe.experiments.summary import describe

    cases, options = [], training.task_options()
    for graph in graphs:
        files = Files(graph, nodes, options, reading) if isinstance(graph, Path | str) else None
        name = "database" if isinstance(graph, str) else graph.name  # A URL may hold a password.
        task = training.task_for(graph, nodes, reading)
        cases += [
            Case(name, training.recipe, settings, seeds, trials, task, files)
            for settings in model_settings
        ]
    run_benchmark(cases, Results(out), jobs or allotted_cores(), device)
    print(describe(cases, Results(out)))
