"""The commands that read results out of a saved run: `predict` and `report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geomoe._util.errors import InputError
from geomoe._util.ranks import ranks_started
from geomoe.cli.arguments import (
    DeviceOption,
    KnownLabelsOption,
    LengthOption,
    NodesOption,
    RunArgument,
    StoreOption,
    ThreadsOption,
    load_estimator,
    open_data,
    shared_among_ranks,
    without_none,
    write_frame,
)
from geomoe.cli.option_groups import EDGE_OPTIONS, MODEL_INPUT_OPTIONS, with_reading_flags
from geomoe.cli.overwriting import (
    PAIR_DISTANCES_HEADER,
    PAIR_PROBABILITIES_HEADER,
    OverwriteFileOption,
    check_replaceable,
)
from geomoe.io.writing import check_destination

if TYPE_CHECKING:
    import pandas as pd


@with_reading_flags(EDGE_OPTIONS, MODEL_INPUT_OPTIONS)
def predict(
    run: RunArgument,
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="DATA",
            help="Read this edge file, or a dataset such as demo or cora. For an embedding it is "
            "optional, and any new nodes in it are placed in the embedding.",
        ),
    ] = None,
    *,
    nodes: NodesOption = None,
    reading: dict[str, Any],
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add the probability of every class.")
    ] = False,
    embeddings: Annotated[
        bool, typer.Option("--embeddings", help="Write each node's embedding.")
    ] = False,
    pairs: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Score these pairs as links, or measure them in an embedding."
        ),
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(help="List this many suggested links or nearest nodes per node. [default: 5]"),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Predict only for this node. It may be repeated."),
    ] = None,
    known_labels: KnownLabelsOption = None,
    length: LengthOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    store: StoreOption = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Write to this .csv, .tsv or .parquet file. [default: standard output]"),
    ] = None,
    overwrite: OverwriteFileOption = False,
) -> None:
    """Predict labels, score and suggest links, or query an embedding."""
    from geomoe.store.disk import EMBED, read_fields

    inputs = [nodes, reading.get("features"), reading.get("graphs"), pairs]
    check_destination(out, [Path(data) if data else None, *inputs])
    task = read_fields(run)["task"]
    headers = {EMBED: [PAIR_DISTANCES_HEADER], "link": [PAIR_PROBABILITIES_HEADER]}.get(task, [])
    check_replaceable(out, "predict", overwrite, *headers)
    options = without_none(
        probabilities=probabilities or None,
        embeddings=embeddings or None,
        pairs=pairs,
        top=top,
        only=only or None,
        lengths=length,
    )
    if task == EMBED:
        if ranks_started() > 1:
            raise InputError("An embedding is queried in one process, without torchrun.")
        # These apply only to models. They are passed on if set, so that they are refused by name.
        options |= without_none(
            nodes=nodes,
            known_labels=None if known_labels == "trained" else known_labels,
            device=None if device in ("auto", "cpu") else device,
            store=store,
        )
        table = _query_embedding(run, data, threads, options | reading)
    elif data is None:
        raise InputError("Missing argument 'DATA': a trained model predicts on a graph.")
    else:
        estimator = load_estimator(run, task, device, threads, store)
        id_column = reading.pop("id", None)
        reading["known_labels"] = known_labels
        with shared_among_ranks() as is_main:
            table = estimator._table(open_data(data), nodes, id_column, reading, **options)
        if not is_main:
            return
    write_frame(table, out)


def _query_embedding(
    run: Path, data: str | None, threads: int | None, options: dict[str, Any]
) -> "pd.DataFrame":
    """Return the distances of pairs, the nearest nodes or the coordinates, as `options` ask.

    If there is `data`, its new nodes are first placed in the embedding.
    """
    from geomoe.embedder import GraphEmbedder

    reading = {name: options.pop(name) for name in (*EDGE_OPTIONS, "lengths") if name in options}
    if unused := options.keys() - {"pairs", "top", "only", "embeddings"}:
        raise InputError(f"`{min(unused)}=` does not apply to an embedding.")
    if len(options) > 1 and options.keys() != {"top", "only"}:
        raise InputError("Ask for `pairs=`, for `embeddings=True`, or for `top=` and `only=`.")
    if data is None and (unused := reading.keys() - {"encoding"}):
        raise InputError(f"`{min(unused)}=` says how to read DATA, and there is none.")
    embedder = GraphEmbedder.load(run).set_params(threads=threads)
    if data is not None:
        embedder = embedder.place(open_data(data), **reading)
    if "pairs" in options:
        return embedder.measure_pairs(options["pairs"], encoding=reading.get("encoding"))
    if options.keys() & {"top", "only"}:
        return embedder.nearest(**options)
    return embedder.coordinates()


def report(
    run: RunArgument,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the page here. [default: report.html in the run]"),
    ] = None,
) -> None:
    """Write an HTML page that shows how a run did and why, and print its path."""
    from geomoe.report import write_report

    print(write_report(run, out))
