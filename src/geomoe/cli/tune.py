"""``geomoe tune``."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from geomoe.cli.arguments import (
    DataArgument,
    DeviceOption,
    GroupOption,
    LabelOption,
    ModelOption,
    NodesOption,
    RecipeOption,
    SeedOption,
    SetOption,
    SplitOption,
    SplitSeedOption,
    TaskOption,
    ThreadsOption,
    open_data,
    read_assignments,
)
from geomoe.cli.ranks import refuse_several_ranks
from geomoe.cli.reading import FOR_MODELS, FOR_TRAINING, OF_EDGES, with_reading_flags

_USUAL_TRIALS = 30


@with_reading_flags(OF_EDGES, FOR_MODELS, FOR_TRAINING)
def tune(
    data: DataArgument,
    *,
    nodes: NodesOption = None,
    reading: Any,
    label: LabelOption = None,
    split: SplitOption = None,
    group: GroupOption = None,
    task: TaskOption = "node",
    model: ModelOption = None,
    recipe: RecipeOption = "auto",
    assignments: SetOption = None,
    trials: Annotated[
        int | None,
        typer.Option(min=1, help="Stop at this many in all. [default: 30, without --minutes]"),
    ] = None,
    minutes: Annotated[float | None, typer.Option(min=0, help="Stop after this long.")] = None,
    seed: SeedOption = 0,
    split_seed: SplitSeedOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The recipe to write. Its trials go beside it.")
    ] = Path("tuned.toml"),
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a recipe that this search did not write.")
    ] = False,
) -> None:
    """Search for settings, and write a recipe. Uses validation data only. Run again to resume."""
    refuse_several_ranks("tune")
    fixed = read_assignments(assignments, model)
    split_seed = seed if split_seed is None else split_seed
    graph = open_data(data, split_seed)

    from geomoe.data.labels import TaskOptions
    from geomoe.experiments.tuning import tune_to_file
    from geomoe.tasks import load_task
    from geomoe.training.runtime import Runtime

    read = partial(
        load_task, task, graph, nodes, TaskOptions(label, split, group), split_seed, **reading
    )
    runtime = Runtime.choose(device, threads=threads, progress=True)
    most = trials or (_USUAL_TRIALS if minutes is None else math.inf)
    seconds = math.inf if minutes is None else 60 * minutes
    print(tune_to_file(read, seed, runtime, recipe, fixed, out, overwrite, most, seconds))
    print(f"\nTo use it, add --recipe {out} to geomoe train.")
