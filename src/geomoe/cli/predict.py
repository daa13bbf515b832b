"""``geomoe predict``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from geomoe._util.errors import InputError
from geomoe.cli.arguments import (
    DeviceOption,
    KnownLabelsOption,
    LengthOption,
    NodesOption,
    RunArgument,
    TableOut,
    ThreadsOption,
    open_data,
    write_frame,
)
from geomoe.cli.overwriting import (
    PAIR_DISTANCES,
    PAIR_PROBABILITIES,
    OverwriteFileOption,
    check_replaceable,
)
from geomoe.cli.ranks import refuse_several_ranks
from geomoe.cli.reading import FOR_MODELS, OF_EDGES, with_reading_flags
from geomoe.io.writing import check_destination


@with_reading_flags(OF_EDGES, FOR_MODELS)
def predict(
    run: RunArgument,
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="DATA",
            help="An edge file, or a dataset such as demo or cora. An embedding needs none, and "
            "places the nodes that are new to it.",
        ),
    ] = None,
    *,
    nodes: NodesOption = None,
    reading: Any,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each class's probability.")
    ] = False,
    embeddings: Annotated[bool, typer.Option("--embeddings", help="Give the embedding.")] = False,
    pairs: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The pairs to score as links, or to measure."),
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(help="Links to suggest, or nearest to list, per node. [default: 5]"),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="A node to predict for, instead of all. May be repeated."),
    ] = None,
    known_labels: KnownLabelsOption = None,
    length: LengthOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = None,
    out: TableOut = None,
    overwrite: OverwriteFileOption = False,
) -> None:
    """Predict labels, score and suggest links, or query an embedding."""
    refuse_several_ranks("predict")
    inputs = [Path(data) if data else None, nodes, reading.get("features"), pairs]
    check_destination(out, inputs)

    from geomoe.store.disk import EMBED, read_fields

    task = read_fields(run)["task"]
    of_pairs = {EMBED: [PAIR_DISTANCES], "link": [PAIR_PROBABILITIES]}.get(task, [])
    check_replaceable(out, "predict", overwrite, *of_pairs)
    switches = {"probabilities": probabilities or None, "embeddings": embeddings or None}
    given = switches | {"pairs": pairs, "top": top, "only": only or None, "lengths": length}
    options = {name: value for name, value in given.items() if value is not None}
    if task == EMBED:
        unused = {"nodes": nodes, "known_labels": known_labels not in (None, "trained")}
        unused["device"] = device not in ("auto", "cpu")
        reading |= {name: value for name, value in unused.items() if value}
        table = _from_embedding(run, data, threads, options | reading)
    elif data is None:
        raise InputError("Missing argument 'DATA': a trained model predicts on a graph.")
    else:
        from geomoe.estimators import estimator_for
        from geomoe.store.manifest import read_run

        estimator = estimator_for(read_run(run).task).load(run, device).set_params(threads=threads)
        reading["known_labels"], id = known_labels, reading.pop("id", None)
        table = estimator._table(open_data(data), nodes, id, reading, **options)
    write_frame(table, out)


def _from_embedding(run: Path, data: str | None, threads: int | None, given: dict[str, Any]) -> Any:
    """Distances of pairs, nearest nodes, or else coordinates. ``data`` may bring new nodes."""
    from geomoe.embedder import GraphEmbedder

    placing = {name: given.pop(name) for name in (*OF_EDGES, "lengths") if name in given}
    if unused := given.keys() - {"pairs", "top", "only", "embeddings"}:
        raise InputError(f"`{min(unused)}=` does not apply to an embedding.")
    if len(given) > 1 and given.keys() != {"top", "only"}:
        raise InputError("Ask for `pairs=`, for `embeddings=True`, or for `top=` and `only=`.")
    if data is None and (unused := placing.keys() - {"encoding"}):
        raise InputError(f"`{min(unused)}=` says how to read DATA, and there is none.")
    embedder = GraphEmbedder.load(run).set_params(threads=threads)
    if data is not None:
        embedder = embedder.place(open_data(data), **placing)
    if "pairs" in given:
        return embedder.measure_pairs(given["pairs"], encoding=placing.get("encoding"))
    return embedder.nearest(**given) if given.keys() & {"top", "only"} else embedder.coordinates()
