"""The command `geomoe explain`. It imports PyTorch only after its arguments have been checked."""

from pathlib import Path
from typing import Annotated, Any

import typer

from geomoe._util.console import format_table
from geomoe._util.errors import InputError, counted
from geomoe.cli.arguments import (
    DataArgument,
    DeviceOption,
    KnownLabelsOption,
    NodesOption,
    RunArgument,
    StoreOption,
    ThreadsOption,
    load_estimator,
    open_data,
    without_none,
    write_frame,
)
from geomoe.cli.option_groups import EDGE_OPTIONS, MODEL_INPUT_OPTIONS, with_reading_flags
from geomoe.cli.overwriting import OverwriteFileOption, check_replaceable
from geomoe.io.writing import check_destination


@with_reading_flags(EDGE_OPTIONS, MODEL_INPUT_OPTIONS)
def explain(
    run: RunArgument,
    data: DataArgument,
    *,
    nodes: NodesOption = None,
    reading: Any,
    node: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Explain this node's prediction. It may be repeated."),
    ] = None,
    graph: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Explain this graph's prediction. It may be repeated."),
    ] = None,
    pairs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For links: explain the pairs in this file.")
    ] = None,
    for_class: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Explain this class's probability, predicted or not."),
    ] = None,
    top: Annotated[
        int | None, typer.Option(help="List this many columns. [default: 30, or 5 for a node]")
    ] = None,
    repeats: Annotated[
        int | None, typer.Option(help="Shuffle each input this many times. [default: 5]")
    ] = None,
    known_labels: KnownLabelsOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    store: StoreOption = None,
    out: Annotated[
        Path | None, typer.Option("--out", help="Also write a .csv, .tsv or .parquet file.")
    ] = None,
    overwrite: OverwriteFileOption = False,
) -> None:
    """Say what a model relies on, overall or for single predictions."""
    check_destination(
        out, [Path(data), nodes, reading.get("features"), reading.get("graphs"), pairs]
    )
    check_replaceable(out, "explain", overwrite)
    node = [*(node or []), *(graph or [])]
    is_overall = not node and pairs is None
    if is_overall and (for_class is not None or known_labels not in (None, "trained")):
        raise InputError("--for-class and --known-labels are for single predictions: add --node.")
    if repeats is not None and not is_overall:
        raise InputError("--repeats is for the overall importance, not for single predictions.")

    from geomoe.store.disk import EMBED, read_fields

    if (task := read_fields(run)["task"]) == EMBED:
        raise InputError(f"{run} holds an embedding, which has no features to explain it by.")

    from geomoe.explain.formatting import explanation_heading, reason_rows
    from geomoe.explain.queries import explanation_table

    model = load_estimator(run, task, device, threads, store)
    if is_overall:
        reading |= without_none(top=top, repeats=repeats, known_labels=known_labels)
        table = model.importance(open_data(data), nodes, **reading)
        paragraphs = _importance_paragraphs(table, task)
    else:
        reading["known_labels"], id = known_labels, reading.pop("id", None)
        explained = model._explanations(
            open_data(data),
            nodes,
            id,
            reading,
            node=node or None,
            pairs=pairs,
            top=5 if top is None else top,
            for_class=for_class,
        )
        table, paragraphs = explanation_table(explained), []
        for _, explanation in explained:
            reasons = format_table(reason_rows(explanation), left_columns=2)
            paragraphs += [explanation_heading(explanation), reasons]
    if out is not None:
        write_frame(table, out)
    print("\n\n".join(paragraphs))


def _importance_paragraphs(table: Any, task: str) -> list[str]:
    """Return the table from an estimator's `importance` as text for the terminal."""
    from geomoe.explain.findings import Importance
    from geomoe.explain.formatting import importance_tables
    from geomoe.tasks import TASKS
    from geomoe.tasks.metrics import METRIC_TITLES

    importances = [Importance(**row) for row in table.to_dict("records")]
    metric, score = table.attrs["metric"], table.attrs["score"]
    samples = counted(table.attrs["examples"], f"held-out {TASKS[task].level.sample_name}")
    return [
        f"{METRIC_TITLES[metric]} is {score:z.1%} on {samples}. Shuffling an input costs:",
        *(format_table(rows) for rows in importance_tables(importances, metric) if rows[1:]),
    ]
