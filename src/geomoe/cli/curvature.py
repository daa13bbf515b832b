"""``geomoe curvature``."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from geomoe._util.errors import InputError
from geomoe.cli.arguments import DataArgument, LengthOption, ThreadsOption, open_data
from geomoe.cli.overwriting import (
    NODE_CURVATURE_WITH_COLUMNS,
    OverwriteFileOption,
    check_replaceable,
)
from geomoe.cli.ranks import shared_among_ranks
from geomoe.cli.reading import OF_EDGES, with_reading_flags
from geomoe.io.formats.graph_writing import GRAPH_OUTPUTS
from geomoe.io.formats.graphs import GRAPH_FORMATS
from geomoe.io.formats.opening import extension
from geomoe.io.writing import TABLE_OUTPUTS, check_destination

if TYPE_CHECKING:
    from geomoe.curvature import Communities, Curvature

_PICTURES = (".html", ".htm", ".png")

LevelOption = Annotated[
    Literal["edge", "node", "graph"], typer.Option(help="One row per edge, per node, or in all.")
]
IdlenessOption = Annotated[
    str | None,
    typer.Option(metavar="P", help="Mass left on a node: 0 to 1, or lin-lu-yau. [default: 0.5]"),
]
WeightOption = Annotated[
    str | None, typer.Option(metavar="COL", help="The column of strengths, which shape the masses.")
]
BaseOption = Annotated[
    str | None,
    typer.Option(metavar="B", help="Masses fall as B ^ -(length ^ power). A number, or e."),
]
PowerOption = Annotated[float | None, typer.Option(metavar="P", help="That power. [default: 2]")]
ResultOut = Annotated[
    Path | None,
    typer.Option(
        help="A table (.csv, .tsv, .parquet), graph (.graphml, .gexf) or picture (.html, .png). "
        "[default: standard output]"
    ),
]


@with_reading_flags(OF_EDGES)
def curvature(
    data: DataArgument,
    *,
    reading: Any,
    method: Annotated[
        Literal[
            "exact",
            "sinkhorn",
            "jost-liu",
            "jaccard",
            "forman",
            "augmented-forman",
            "balanced-forman",
        ],
        typer.Option(
            case_sensitive=False, help="Ollivier-Ricci, an approximation of it, or Forman."
        ),
    ] = "exact",
    idleness: IdlenessOption = None,
    level: LevelOption = "edge",
    weight: WeightOption = None,
    length: LengthOption = None,
    base: BaseOption = None,
    power: PowerOption = None,
    directed: Annotated[bool, typer.Option("--directed", help="Keep each edge's way.")] = False,
    time: Annotated[
        str | None,
        typer.Option(metavar="COL", help="When each edge appeared: measure each period."),
    ] = None,
    every: Annotated[
        str | None, typer.Option(metavar="PERIOD", help="hour, day, week, month, year or a number.")
    ] = None,
    window: Annotated[
        int | None, typer.Option(metavar="N", help="Periods that an edge lasts. [default: all]")
    ] = None,
    threads: ThreadsOption = None,
    out: ResultOut = None,
    overwrite: OverwriteFileOption = False,
) -> None:
    """Measure the Ollivier-Ricci or Forman curvature of edges or nodes."""
    from geomoe.curvature import curvature_over_time, forman_ricci, ollivier_ricci
    from geomoe.curvature.ollivier.uncompiled import measuring_once
    from geomoe.curvature.ricci import FORMAN_METHODS

    of_transport = given(idleness=idleness, base=base, power=power) | given(
        lengths=length, directed=directed or None
    )
    variant = next((key for key, name in FORMAN_METHODS.items() if name == method), None)
    if variant and of_transport:
        raise InputError(
            f"`{next(iter(of_transport))}=` is for Ollivier-Ricci curvature, not for {method}."
        )
    periods, common = (
        given(every=every, window=window),
        reading | given(weight=weight, threads=threads),
    )
    if time is not None:
        check_destination(out, [Path(data)])
        _check_replaceable(out, data, overwrite)
        with shared_among_ranks() as is_main:
            results = curvature_over_time(
                open_data(data), time, method=method, **periods, **of_transport, **common
            )
            if is_main:
                results.write(out, level)
        return
    if periods:
        raise InputError(f"`{next(iter(periods))}=` needs `time=`.")
    check_out(out, data)
    _check_replaceable(out, data, overwrite)
    with shared_among_ranks() as is_main, measuring_once():
        if variant:
            result = forman_ricci(open_data(data), variant, **common)
        else:
            result = ollivier_ricci(
                open_data(data), **given(method=method), **of_transport, **common
            )
    if is_main:
        write_out(result, out, level, data)


def _check_replaceable(out: Path | None, data: str, overwrite: bool) -> None:
    """Raise ``InputError`` if ``out`` exists and is not an earlier curvature result.

    A result may hold the user's node columns only if ``data`` is a graph file, which can have them.
    """
    has_node_columns = extension(Path(data)) in (*GRAPH_FORMATS, ".json", ".cyjs")
    headers = [NODE_CURVATURE_WITH_COLUMNS] if has_node_columns else []
    check_replaceable(out, "curvature", overwrite, *headers)


def given(**flags: Any) -> dict[str, Any]:
    """Those that the user set, as Python's arguments."""
    return {
        name: _number_or_word(value) if name in ("idleness", "base", "every") else value
        for name, value in flags.items()
        if value is not None
    }


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return math.e if text == "e" else text.lower()


def check_out(out: Path | None, data: str) -> None:
    check_destination(out, [Path(data)], (*TABLE_OUTPUTS, *GRAPH_OUTPUTS, *_PICTURES))
    if out is not None and out.suffix.lower() in _PICTURES:
        import geomoe.report  # noqa: F401  # A missing extra is better found before the work.


def write_out(result: "Curvature | Communities", out: Path | None, level: str, data: str) -> None:
    if out is not None and out.suffix.lower() in _PICTURES:
        from geomoe.report.curvature import draw_curvature

        draw_curvature(result, out, Path(data).name)
    else:
        result.write(out, level)
