"""``geomoe explain``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from geomoe._util.console import aligned
from geomoe._util.errors import InputError, counted
from geomoe.cli.arguments import (
    DataArgument,
    DeviceOption,
    KnownLabelsOption,
    NodesOption,
    RunArgument,
    ThreadsOption,
    open_data,
    write_frame,
)
from geomoe.cli.overwriting import OverwriteFileOption, check_replaceable
from geomoe.cli.ranks import refuse_several_ranks
from geomoe.cli.reading import FOR_MODELS, OF_EDGES, with_reading_flags
from geomoe.io.writing import check_destination


@with_reading_flags(OF_EDGES, FOR_MODELS)
def explain(
    run: RunArgument,
    data: DataArgument,
    *,
    nodes: NodesOption = None,
    reading: Any,
    node: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Explain this node's prediction. May be repeated."),
    ] = None,
    pairs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For links: the pairs to explain.")
    ] = None,
    for_class: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Explain this class's probability, predicted or not."),
    ] = None,
    top: Annotated[
        int | None, typer.Option(help="Columns to list. [default: 30, or 5 for a node]")
    ] = None,
    repeats: Annotated[
        int | None, typer.Option(help="Shuffles of each input, overall. [default: 5]")
    ] = None,
    known_labels: KnownLabelsOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    out: Annotated[
        Path | None, typer.Option("--out", help="Also write a .csv, .tsv or .parquet file.")
    ] = None,
    overwrite: OverwriteFileOption = False,
) -> None:
    """Say what a model relies on, overall or for single predictions."""
    refuse_several_ranks("explain")
    check_destination(out, [Path(data), nodes, reading.get("features"), pairs])
    check_replaceable(out, "explain", overwrite)
    is_overall = not node and pairs is None
    if is_overall and (for_class is not None or known_labels not in (None, "trained")):
        raise InputError("--for-class and --known-labels are for single predictions: add --node.")
    if repeats is not None and not is_overall:
        raise InputError("--repeats is for the overall importance, not for single predictions.")

    from geomoe.store.disk import EMBED, read_fields

    if (task := read_fields(run)["task"]) == EMBED:
        raise InputError(f"{run} holds an embedding, which has no features to explain it by.")

    from geomoe.estimators import estimator_for
    from geomoe.explain.questions import reasons_table
    from geomoe.explain.telling import account_heading, reason_rows

    model = estimator_for(task).load(run, device).set_params(threads=threads)
    if is_overall:
        given = {"top": top, "repeats": repeats, "known_labels": known_labels}
        reading |= {name: value for name, value in given.items() if value is not None}
        table = model.importance(open_data(data), nodes, **reading)
        blocks = _overall(table, model.task)
    else:
        reading["known_labels"], id = known_labels, reading.pop("id", None)
        question = node or None, pairs, 5 if top is None else top, for_class
        found = model.accounts(open_data(data), nodes, id, reading, *question)
        table, blocks = reasons_table(found), []
        for _, told in found:
            rows = reason_rows(told.reasons, model.task)
            blocks += [account_heading(told, model.task), aligned(rows, names=2)]
    if out is not None:
        write_frame(table, out)
    print("\n\n".join(blocks))


def _overall(table: Any, task: Any) -> list[str]:
    from geomoe.explain.findings import Importance
    from geomoe.explain.telling import importance_rows

    found = [Importance(**row) for row in table.to_dict("records")]
    metric, examples = task.metrics[table.attrs["metric"]], table.attrs["examples"]
    held_out = counted(examples, "held-out node" if task.blends else "held-out pair")
    tables = (importance_rows(found, metric, of_sources) for of_sources in (False, True))
    return [
        f"{metric} is {table.attrs['score']:z.1%} on {held_out}. Shuffling an input costs:",
        *(aligned(rows) for rows in tables if rows[1:]),
    ]
