"""The `embed` command."""

import json
from typing import Annotated, Any

import typer

from geomoe._util.console import format_table, log
from geomoe.cli.arguments import (
    DataArgument,
    JsonOption,
    LengthOption,
    NodesOption,
    OverwriteRunOption,
    RunOutOption,
    ThreadsOption,
    open_data,
)
from geomoe.cli.option_groups import EDGE_OPTIONS, MODEL_INPUT_OPTIONS, with_reading_flags


@with_reading_flags(EDGE_OPTIONS, {"id": MODEL_INPUT_OPTIONS["id"]})
def embed(
    data: DataArgument,
    *,
    dimensions: Annotated[
        int,
        typer.Option(metavar="N", help="Give each node N numbers, counting any gate or height."),
    ] = 10,
    space: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="Embed in this space: auto, euclidean, hyperbolic, spherical, product, mixture, "
            "manhattan or maximum. Any but auto may end in +height.",
        ),
    ] = "auto",
    objective: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="Choose distance to preserve distances, or ranking to put neighbours nearest.",
        ),
    ] = "distance",
    length: LengthOption = None,
    nodes: NodesOption = None,
    colour: Annotated[
        str | None,
        typer.Option(
            "--colour", "--color", metavar="COL", help="Colour the report's map by this column."
        ),
    ] = None,
    reading: dict[str, Any],
    seed: Annotated[int, typer.Option(min=0, help="Seed the random choices.")] = 0,
    threads: ThreadsOption = None,
    out: RunOutOption = None,
    overwrite: OverwriteRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Give each node coordinates that preserve the graph's distances."""
    graph = open_data(data, seed)

    from geomoe.embedder import GraphEmbedder

    embedder = GraphEmbedder(
        dimensions, space=space, objective=objective, seed=seed, threads=threads
    )
    embedder.fit(
        graph, nodes, lengths=length, colour=colour, out=out, overwrite=overwrite, **reading
    )
    scores = embedder.run_.scores
    summary = "\n".join([format_table(scores.rows()), "", *scores.remarks()])
    print(json.dumps(embedder.scores_) if as_json else summary)
    if out is not None:
        log.info("Saved the run in %s.", out)
