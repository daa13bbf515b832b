"""``geomoe benchmark``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from geomoe._util.errors import InputError
from geomoe._util.machine import allotted_cores
from geomoe.cli.arguments import (
    DeviceOption,
    GroupOption,
    LabelOption,
    NodesOption,
    RecipeOption,
    SetOption,
    SplitOption,
    TaskOption,
    open_data,
    read_assignments,
)
from geomoe.cli.ranks import refuse_several_ranks
from geomoe.cli.reading import FOR_MODELS, FOR_TRAINING, OF_EDGES, with_reading_flags


@with_reading_flags(OF_EDGES, FOR_MODELS, FOR_TRAINING)
def benchmark(
    data: Annotated[
        list[str], typer.Argument(metavar="DATA...", help="Datasets such as cora, or an edge file.")
    ],
    *,
    nodes: NodesOption = None,
    reading: Any,
    label: LabelOption = None,
    split: SplitOption = None,
    group: GroupOption = None,
    task: TaskOption = "node",
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="NAME", help="May be repeated, or a list with commas."),
    ] = None,
    recipe: RecipeOption = "auto",
    assignments: SetOption = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Runs of each, from seed 0.")] = 5,
    trials: Annotated[
        int, typer.Option(min=0, help="First tune each model on each graph for this many.")
    ] = 0,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Processes, of one thread. [default: one per core]")
    ] = None,
    device: DeviceOption = "auto",
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Keeps every run's scores.")] = Path(
        "results"
    ),
) -> None:
    """Compare models over datasets and seeds, and print test scores. Run again to resume."""
    refuse_several_ranks("benchmark")
    names = [name.strip() for listed in models or [""] for name in listed.split(",")]
    variants = [read_assignments(assignments, name) for name in dict.fromkeys(names)]
    graphs = {text: open_data(text) for text in data}
    edge_files = [graph for graph in graphs.values() if isinstance(graph, Path)]
    if len(edge_files) > 1 or (not edge_files and (nodes or reading or label or split or group)):
        raise InputError("Give one edge file at most. --nodes and its columns belong to that file.")

    from geomoe.data.labels import TaskOptions
    from geomoe.experiments.benchmark import Case, Files, Results, run_benchmark
    from geomoe.experiments.summary import describe

    cases = [
        Case(
            graph.name,
            recipe,
            settings,
            seeds,
            trials,
            task,
            Files(graph, nodes, TaskOptions(label, split, group), reading)
            if isinstance(graph, Path)
            else None,
        )
        for graph in graphs.values()
        for settings in variants
    ]
    run_benchmark(cases, Results(out), jobs or allotted_cores(), device)
    print(describe(cases, Results(out)))
