"""The `train` command, and the tables of scores that it prints."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from geomoe._util.console import format_table, log
from geomoe._util.errors import InputError
from geomoe.cli.arguments import (
    DataArgument,
    DeviceOption,
    JsonOption,
    ModelOption,
    NodesOption,
    OverwriteRunOption,
    RunOutOption,
    SeedOption,
    SplitSeedOption,
    StoreOption,
    ThreadsOption,
    open_data,
    shared_among_ranks,
)
from geomoe.cli.option_groups import TrainingOptions, with_training_flags

_MAX_CLASSES_SHOWN = 20
_POINT_ESTIMATE_NOTES = {
    "mean": "Each prediction is a mean, so predictions can be added up.",
    "median": "Each prediction is a median. For totals, add --set point_estimate=mean.",
}


@with_training_flags
def train(
    data: DataArgument,
    *,
    nodes: NodesOption = None,
    reading: dict[str, Any],
    training: TrainingOptions,
    model: ModelOption = None,
    seed: SeedOption = 0,
    split_seed: SplitSeedOption = None,
    minutes: Annotated[
        float | None,
        typer.Option(min=0, help="Finish within this long. Spare time goes to more candidates."),
    ] = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    store: StoreOption = None,
    out: RunOutOption = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the unfinished run in --out.")
    ] = False,
    overwrite: OverwriteRunOption = False,
    warm_start: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="Continue from this finished run, on newer data."),
    ] = None,
    log_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write each candidate's epochs here, for TensorBoard."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Train a model and print its scores."""
    settings = training.settings()
    graph = open_data(data, seed if split_seed is None else split_seed)

    from geomoe.estimators import estimator_for

    if warm_start is None:
        task = training.task_for(graph, nodes, reading)
    else:
        task = _task_of(warm_start, training.task)
    estimator = estimator_for(task)(
        model,
        recipe=training.recipe,
        settings=settings,
        seed=seed,
        split_seed=split_seed,
        device=device,
        threads=threads,
        minutes=minutes,
        store=store,
    )
    with shared_among_ranks() as is_main:
        estimator._fit(
            graph,
            nodes,
            training.task_options(),
            reading,
            out,
            resume,
            overwrite,
            warm_start=warm_start,
            log_dir=log_dir,
        )
    if not is_main:
        return
    scores, model = estimator.scores_ or {}, estimator.settings_.model
    task, metric = estimator.run_.task, estimator.run_.validation_metric
    print(json.dumps(scores) if as_json else _format_scores(scores, task, model, metric))
    if out is not None:
        log.info("Saved the run in %s.", out)


def _task_of(run: Path, named: str) -> str:
    """Return the task of a run to continue from, and refuse a --task that contradicts it."""
    from geomoe.store.disk import EMBED, read_fields
    from geomoe.store.manifest import read_run

    if read_fields(run)["task"] == EMBED:
        raise InputError(f"{run} holds an embedding, which a warm start cannot continue.")
    task = read_run(run).task
    if named not in ("node", task.removeprefix("graph-")):  # The first is the flag's default.
        raise InputError(f"{run} holds a {task} run, so a warm start cannot have the task {named}.")
    return task


def _format_scores(scores: dict[str, Any], task: str, model: str, metric: str) -> str:
    """Return a run's scores as tables and sentences for the terminal."""
    from geomoe.tasks import TASKS

    blocks = [_format_training(scores, metric), *format_held_out_scores(scores, task, model)]
    # A graph has only its nodes' mean.
    if (routing := scores["routing"]) and TASKS[task].level.sample_name != "graph":
        blocks.append(_format_routing(routing))
    return "\n\n".join(blocks)


def format_held_out_scores(scores: dict[str, Any], task: str, model: str) -> list[str]:
    """Return the table of metrics, followed by any of the classes and any note on intervals."""
    from geomoe.explain.formatting import format_number
    from geomoe.tasks import TASKS
    from geomoe.tasks.formatting import score_rows

    blocks = [format_table(score_rows(task, scores, model))]
    part, sample = "test" if scores["test"] else "validation", TASKS[task].level.sample_name
    if 0 < len(classes := scores.get("per_class", {})) <= _MAX_CLASSES_SHOWN:
        rows = [
            [name, f"{row['precision']:.1%}", f"{row['recall']:.1%}", f"{row['nodes']:,}"]
            for name, row in classes.items()
        ]
        blocks.append(
            format_table([["Class", "Precision", "Recall", f"{part.title()} {sample}s"], *rows])
        )
    if interval := scores.get("interval"):
        blocks.append(
            f"{_POINT_ESTIMATE_NOTES[scores['point_estimate']]}\n"
            f"The intervals hold {interval['coverage']:.1%} of the {part} {sample}s. Their median "
            f"half-width is {format_number(interval['half_width'], 4)}."
        )
    return blocks


def _format_training(scores: dict[str, Any], metric: str) -> str:
    """Return a table of the ensemble's candidates, or a sentence if only one was trained."""
    from geomoe.explain.formatting import candidate_rows, ensemble_sentences

    if len(scores["candidates"]) <= 1:
        return f"Trained for {scores['epochs']} epochs; kept epoch {scores['best_epoch']}."
    return "\n".join([format_table(candidate_rows(scores, metric)), *ensemble_sentences(scores)])


def _format_routing(routing: dict[str, Any]) -> str:
    """Return the share of nodes that each expert gets, and how that compares with curvature."""
    rows = [
        [name, f"{share:.1%}", f"{routing['by_curvature'][name]:.1%}"]
        for name, share in routing["by_gate"].items()
    ]
    text = format_table([["Share of nodes", "by gate", "by curvature"], *rows])
    text += f"\n\nRouting agrees with curvature on {routing['agreement']:.1%} of nodes."
    if (changed := routing.get("changed_without_experts")) is not None:
        text += f" With one expert for all, {changed:.1%} of predictions change."
    return text
