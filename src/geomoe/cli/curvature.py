"""The `curvature` and `communities` commands. Neither imports PyTorch outside `torchrun`."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted
from geomoe.cli.arguments import (
    DataArgument,
    LengthOption,
    ThreadsOption,
    open_data,
    shared_among_ranks,
    without_none,
)
from geomoe.cli.option_groups import COLLECTION_OPTIONS, EDGE_OPTIONS, with_reading_flags
from geomoe.cli.overwriting import NODE_COLUMNS_HEADER, OverwriteFileOption, check_replaceable
from geomoe.io.collections import is_collection, read_collection
from geomoe.io.formats.graph_writing import GRAPH_OUTPUTS
from geomoe.io.formats.graphs import GRAPH_FORMATS
from geomoe.io.formats.opening import extension
from geomoe.io.writing import TABLE_OUTPUTS, check_destination, write_table

if TYPE_CHECKING:
    from geomoe.curvature import Communities, Curvature

_PICTURE_OUTPUTS = (".html", ".htm", ".png")
_MAX_SIZES_SHOWN = 8

Method = Literal[
    "exact", "sinkhorn", "jost-liu", "jaccard", "forman", "augmented-forman", "balanced-forman"
]
LevelOption = Annotated[
    Literal["edge", "node", "graph"],
    typer.Option(help="Write a row for each edge, for each node, or for each graph."),
]
WeightOption = Annotated[
    str | None,
    typer.Option(metavar="COL", help="Weight the neighbours' masses by this edge column."),
]
BaseOption = Annotated[
    str | None,
    typer.Option(
        metavar="B",
        help="Make a neighbour's mass proportional to B ^ -(length ^ P). B is a number or e.",
    ),
]
PowerOption = Annotated[
    float | None, typer.Option(metavar="P", help="Set the exponent P for --base. [default: 2]")
]
OutOption = Annotated[
    Path | None,
    typer.Option(
        help="Write a table (.csv, .tsv, .parquet), a graph (.graphml, .gexf) or a picture "
        "(.html, .png). [default: standard output]"
    ),
]


@with_reading_flags(EDGE_OPTIONS, COLLECTION_OPTIONS)
def curvature(
    data: DataArgument,
    *,
    nodes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --graphs, read this table of nodes.")
    ] = None,
    reading: dict[str, Any],
    method: Annotated[
        Method,
        typer.Option(
            case_sensitive=False,
            help="Measure Ollivier-Ricci curvature exactly or approximately, or Forman curvature.",
        ),
    ] = "exact",
    idleness: Annotated[
        str | None,
        typer.Option(
            metavar="P",
            help="Leave this share of the mass on each node: 0 to 1, or lin-lu-yau. [default: 0.5]",
        ),
    ] = None,
    level: LevelOption = "edge",
    weight: WeightOption = None,
    length: LengthOption = None,
    base: BaseOption = None,
    power: PowerOption = None,
    directed: Annotated[
        bool, typer.Option("--directed", help="Keep the direction of each edge.")
    ] = False,
    time: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Measure each period, using this column of edge times."),
    ] = None,
    every: Annotated[
        str | None,
        typer.Option(
            metavar="PERIOD", help="Set the period: hour, day, week, month, year or a number."
        ),
    ] = None,
    window: Annotated[
        int | None, typer.Option(metavar="N", help="Keep each edge for N periods. [default: all]")
    ] = None,
    threads: ThreadsOption = None,
    out: OutOption = None,
    overwrite: OverwriteFileOption = False,
) -> None:
    """Measure the Ollivier-Ricci or Forman curvature of edges or nodes."""
    from geomoe.curvature import curvature_over_time, forman_ricci, ollivier_ricci
    from geomoe.curvature.collections import collection_table
    from geomoe.curvature.ollivier.uncompiled import prefer_uncompiled
    from geomoe.curvature.ricci import FORMAN_METHODS

    transport = _transport_arguments(idleness, base, power, length)
    transport |= without_none(directed=directed or None)
    periods = without_none(every=_number_or_word(every), window=window)
    arguments = reading | transport | periods | without_none(weight=weight, threads=threads)
    forman_variant = next((key for key, name in FORMAN_METHODS.items() if name == method), None)
    if forman_variant and transport:
        raise InputError(
            f"`{next(iter(transport))}=` is for Ollivier-Ricci curvature, not for {method}."
        )
    measure: Callable[..., Curvature] = forman_ricci if forman_variant else ollivier_ricci
    measure = partial(
        measure, **({"variant": forman_variant} if forman_variant else {"method": method})
    )
    if nodes or is_collection(Path(data), reading):
        if unused := [
            *periods,
            *without_none(time=time, weight=weight, lengths=length, directed=directed or None),
        ]:
            raise InputError(f"`{unused[0]}=` does not apply to a collection of graphs.")
        check_destination(out, [Path(data), nodes, reading.get("graphs")])
        check_replaceable(out, "curvature", overwrite)
        graphs = read_collection(open_data(data), nodes, reading)
        with prefer_uncompiled():
            result = measure(graphs.union, **transport, threads=threads)
        write_table(collection_table(graphs, result.edge_values, result.node_values, level), out)
        return
    if time is not None:
        check_destination(out, [Path(data)])  # Curvature over time can only be written as a table.
    elif periods:
        raise InputError(f"`{next(iter(periods))}=` needs `time=`.")
    else:
        _check_out(out, data)
    # Only a graph file can have node columns, which the result then repeats.
    has_node_columns = extension(Path(data)) in (*GRAPH_FORMATS, ".json", ".cyjs")
    headers = [NODE_COLUMNS_HEADER] if has_node_columns else []
    check_replaceable(out, "curvature", overwrite, *headers)
    if time is not None:
        with shared_among_ranks() as is_main:
            series = curvature_over_time(open_data(data), time, method=method, **arguments)
            if is_main:
                series.write(out, level)
        return
    with shared_among_ranks() as is_main, prefer_uncompiled():
        result = measure(open_data(data), **arguments)
    if is_main:
        _write_result(result, out, level, data)


@with_reading_flags(EDGE_OPTIONS)
def communities(
    data: DataArgument,
    *,
    reading: dict[str, Any],
    count: Annotated[
        int | None,
        typer.Option(metavar="N", help="Find N communities. [default: by the best modularity]"),
    ] = None,
    tidy: Annotated[
        bool,
        typer.Option(help="After the cut, move nodes and pieces if that raises the modularity."),
    ] = True,
    rounds: Annotated[
        int, typer.Option(metavar="N", help="Run at most N rounds of Ricci flow.")
    ] = 10,
    step: Annotated[float, typer.Option(metavar="S", help="Set the step size, up to 1.")] = 1,
    tolerance: Annotated[
        float, typer.Option(metavar="T", help="Stop once the curvatures differ by less than T.")
    ] = 1e-4,
    idleness: Annotated[
        str, typer.Option(metavar="P", help="Leave this share of the mass on each node: 0 to 1.")
    ] = "0.5",
    weight: WeightOption = None,
    length: LengthOption = None,
    base: BaseOption = "e",
    power: PowerOption = None,
    distances: Annotated[
        str, typer.Option(help="Use exact or local distances, or choose by the graph's size.")
    ] = "auto",
    level: LevelOption = "node",
    threads: ThreadsOption = None,
    out: OutOption = None,
    overwrite: OverwriteFileOption = False,
) -> None:
    """Find communities by Ricci flow."""
    _check_out(out, data)
    check_replaceable(out, "communities", overwrite)

    from geomoe.curvature import ricci_communities

    arguments = reading | _transport_arguments(idleness, base, power, length)
    arguments |= without_none(weight=weight, threads=threads)
    result = ricci_communities(
        open_data(data),
        count,
        tidy=tidy,
        rounds=rounds,
        step=step,
        tolerance=tolerance,
        distances=distances.lower(),
        **arguments,
    )
    _write_result(result, out, level, data)
    sizes = ", ".join(f"{size:,}" for size in result.sizes[:_MAX_SIZES_SHOWN])
    log.info(
        "Found %s with modularity %s, after %s of flow. Their sizes: %s.",
        counted(len(result.sizes), "community").replace("communitys", "communities"),
        f"{result.modularity:z.4f}",
        counted(len(result.flow.length_history) - 1, "round"),
        f"{sizes}, and so on" if len(result.sizes) > _MAX_SIZES_SHOWN else sizes,
    )


def _transport_arguments(
    idleness: str | None, base: str | None, power: float | None, length: str | None
) -> dict[str, Any]:
    """Return the options that define Ollivier's transport problem, as the library's arguments."""
    return without_none(
        idleness=_number_or_word(idleness), base=_number_or_word(base), power=power, lengths=length
    )


def _number_or_word(text: str | None) -> float | str | None:
    """Parse an option that takes either a number or a word. The word "e" is Euler's number."""
    if text is None:
        return None
    try:
        return float(text)
    except ValueError:
        return math.e if text == "e" else text.lower()


def _check_out(out: Path | None, data: str) -> None:
    """Raise `InputError` before any work if `out` is not a table, graph or picture to write."""
    check_destination(out, [Path(data)], (*TABLE_OUTPUTS, *GRAPH_OUTPUTS, *_PICTURE_OUTPUTS))
    if out is not None and out.suffix.lower() in _PICTURE_OUTPUTS:
        import geomoe.report  # noqa: F401  # This fails if the extra for pictures is missing.


def _write_result(
    result: "Curvature | Communities", out: Path | None, level: str, data: str
) -> None:
    """Write the result as a picture, a graph or a table, according to the extension of `out`."""
    if out is not None and out.suffix.lower() in _PICTURE_OUTPUTS:
        from geomoe.report.curvature import draw_curvature

        draw_curvature(result, out, Path(data).name)
    else:
        result.write(out, level)
