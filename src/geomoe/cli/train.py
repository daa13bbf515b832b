"""``geomoe train``."""

import json
from typing import Annotated, Any

import typer

from geomoe._util.console import aligned, log
from geomoe.cli.arguments import (
    DataArgument,
    DeviceOption,
    GroupOption,
    JsonOption,
    LabelOption,
    ModelOption,
    NodesOption,
    OverwriteOption,
    RecipeOption,
    RunOut,
    SeedOption,
    SetOption,
    SplitOption,
    SplitSeedOption,
    TaskOption,
    ThreadsOption,
    open_data,
    read_assignments,
)
from geomoe.cli.ranks import shared_among_ranks
from geomoe.cli.reading import FOR_MODELS, FOR_TRAINING, OF_EDGES, with_reading_flags

_MOST_CLASSES_SHOWN = 20
_POINT_ESTIMATES = {
    "mean": "Each prediction is a mean, so predictions can be added up.",
    "median": "Each prediction is a median. For totals, add --set point_estimate=mean.",
}


@with_reading_flags(OF_EDGES, FOR_MODELS, FOR_TRAINING)
def train(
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
    seed: SeedOption = 0,
    split_seed: SplitSeedOption = None,
    minutes: Annotated[
        float | None,
        typer.Option(min=0, help="Go on trying variations for about this long in all."),
    ] = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    out: RunOut = None,
    resume: Annotated[bool, typer.Option("--resume", help="Carry on the run in --out.")] = False,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train a model and print its scores."""
    settings = read_assignments(assignments)
    graph = open_data(data, seed if split_seed is None else split_seed)

    from geomoe.data.labels import TaskOptions
    from geomoe.estimators import estimator_for
    from geomoe.tasks.formatting import score_rows

    estimator = estimator_for(task)(
        model,
        recipe=recipe,
        settings=settings,
        seed=seed,
        split_seed=split_seed,
        device=device,
        threads=threads,
        minutes=minutes,
    )
    with shared_among_ranks() as is_main:
        estimator._fit(
            graph, nodes, TaskOptions(label, split, group), reading, out, resume, overwrite
        )
    if not is_main:
        return
    scores = estimator.scores_ or {}
    rows = score_rows(task, scores, estimator.settings_.model)
    print(json.dumps(scores) if as_json else _describe(scores, rows))
    if out is not None:
        log.info("Saved the run in %s.", out)


def _describe(scores: dict[str, Any], rows: list[list[str]]) -> str:
    from geomoe.explain.formatting import format_number

    blocks = [
        f"Trained for {scores['epochs']} epochs; kept epoch {scores['best_epoch']}.",
        aligned(rows),
    ]
    if len(candidates := scores["candidates"]) > 1:
        tried = [
            [c["preset"] or "-", f"{c['val_score']:.1%}", str(c["epochs"]), f"{c['share']:.0%}"]
            for c in candidates
        ]
        blocks[0] = aligned([["Preset", "Validation", "Epochs", "Share of the blend"], *tried])
    if 0 < len(classes := scores.get("per_class", {})) <= _MOST_CLASSES_SHOWN:
        each = [
            [name, f"{own['precision']:.1%}", f"{own['recall']:.1%}", f"{own['nodes']:,}"]
            for name, own in classes.items()
        ]
        held_out = "Test nodes" if scores["test"] else "Validation nodes"
        blocks.append(aligned([["Class", "Precision", "Recall", held_out], *each]))
    if interval := scores.get("interval"):
        blocks.append(
            f"{_POINT_ESTIMATES[scores['point_estimate']]}\n"
            f"The intervals hold {interval['coverage']:.1%} of the "
            f"{'test' if scores['test'] else 'validation'} nodes. Their median half-width is "
            f"{format_number(interval['half_width'], 4)}."
        )
    if routing := scores["routing"]:
        shares = [
            [name, f"{share:.1%}", f"{routing['by_curvature'][name]:.1%}"]
            for name, share in routing["by_gate"].items()
        ]
        blocks.append(aligned([["Share of nodes", "by gate", "by curvature"], *shares]))
        blocks.append(f"Routing agrees with curvature on {routing['agreement']:.1%} of nodes.")
        if (changed := routing.get("changed_without_experts")) is not None:
            blocks[-1] += f" With one expert for all, {changed:.1%} of predictions change."
    return "\n\n".join(blocks)
