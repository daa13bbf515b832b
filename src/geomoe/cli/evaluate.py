"""The `evaluate` command."""

import json
from typing import Annotated, Any

import typer

from geomoe._util.console import format_table
from geomoe._util.errors import InputError, counted
from geomoe.cli.arguments import (
    DataArgument,
    DeviceOption,
    JsonOption,
    NodesOption,
    RunArgument,
    StoreOption,
    ThreadsOption,
    load_estimator,
    open_data,
)
from geomoe.cli.option_groups import EDGE_OPTIONS, MODEL_INPUT_OPTIONS, with_reading_flags
from geomoe.cli.train import format_held_out_scores

_MAX_COLUMNS_SHOWN = 20


@with_reading_flags(EDGE_OPTIONS, MODEL_INPUT_OPTIONS)
def evaluate(
    run: RunArgument,
    data: DataArgument,
    *,
    nodes: NodesOption = None,
    reading: dict[str, Any],
    label: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Score by this column. [default: the one of training]"),
    ] = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a saved model on newly labelled data, and list the columns that have drifted."""
    from geomoe.store.disk import EMBED, read_fields

    if (task := read_fields(run)["task"]) == EMBED:
        raise InputError(f"{run} holds an embedding, which predicts no labels to score.")
    estimator = load_estimator(run, task, device, threads, store)
    scores = estimator._evaluate(open_data(data), nodes, label, reading)
    if as_json:
        print(json.dumps(scores))
        return
    sample = "edge" if task == "link" else estimator.pipeline_.level.sample_name
    blocks = [
        _format_counts(scores["samples"], sample),
        *format_held_out_scores(scores, task, estimator.settings_.model),
        _format_drift(scores["drift"]["columns"]),
    ]
    print("\n\n".join(blocks))


def _format_counts(counts: dict[str, int], sample: str) -> str:
    return (
        f"Scored {counted(counts['scored'], sample)}: {counts['new']:,} new, and "
        f"{counts['scored'] - counts['new']:,} from the test part of training. "
        f"Left out {counts['left_out']:,} that the model trained or validated on."
    )


def _format_drift(columns: list[dict[str, Any]]) -> str:
    if not columns:
        return "No column was found to have drifted."
    rows = [[row["column"], row["change"], f"{row['distance']:.2f}"] for row in columns]
    text = format_table([["Drifted column", "Change", "Distance"], *rows[:_MAX_COLUMNS_SHOWN]], 2)
    if (num_more := len(rows) - _MAX_COLUMNS_SHOWN) > 0:
        text += f"\nand {num_more:,} more, which --json lists."
    return text
