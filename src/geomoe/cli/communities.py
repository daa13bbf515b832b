"""``geomoe communities``."""

from typing import Annotated, Any

import typer

from geomoe._util.console import log
from geomoe._util.errors import counted
from geomoe.cli.arguments import DataArgument, LengthOption, ThreadsOption, open_data
from geomoe.cli.curvature import (
    BaseOption,
    LevelOption,
    PowerOption,
    ResultOut,
    WeightOption,
    check_out,
    given,
    write_out,
)
from geomoe.cli.overwriting import OverwriteFileOption, check_replaceable
from geomoe.cli.ranks import refuse_several_ranks
from geomoe.cli.reading import OF_EDGES, with_reading_flags


@with_reading_flags(OF_EDGES)
def communities(
    data: DataArgument,
    *,
    reading: Any,
    count: Annotated[
        int | None, typer.Option(metavar="N", help="How many. [default: by the best modularity]")
    ] = None,
    tidy: Annotated[
        bool, typer.Option(help="After the cut, move nodes and pieces that raise the modularity.")
    ] = True,
    rounds: Annotated[int, typer.Option(metavar="N", help="Rounds of Ricci flow, at most.")] = 10,
    step: Annotated[float, typer.Option(metavar="S", help="How far a round goes, up to 1.")] = 1,
    tolerance: Annotated[
        float, typer.Option(metavar="T", help="Flow stops once curvatures differ by less.")
    ] = 1e-4,
    idleness: Annotated[
        str, typer.Option(metavar="P", help="The mass left on each node, 0 to 1.")
    ] = "0.5",
    weight: WeightOption = None,
    length: LengthOption = None,
    base: BaseOption = "e",
    power: PowerOption = None,
    level: LevelOption = "node",
    threads: ThreadsOption = None,
    out: ResultOut = None,
    overwrite: OverwriteFileOption = False,
) -> None:
    """Find communities by Ricci flow."""
    refuse_several_ranks("communities")
    check_out(out, data)
    check_replaceable(out, "communities", overwrite)

    from geomoe.curvature import ricci_communities

    flow = given(idleness=idleness, weight=weight, lengths=length, base=base, power=power)
    found = ricci_communities(
        open_data(data),
        count,
        tidy=tidy,
        rounds=rounds,
        step=step,
        tolerance=tolerance,
        threads=threads,
        **flow,
        **reading,
    )
    write_out(found, out, level, data)
    sizes = [f"{size:,}" for size in found.sizes[:8]] + ["and so on"] * (len(found.sizes) > 8)
    log.info(
        "Found %s with modularity %s, after %s of flow. Their sizes: %s.",
        counted(len(found.sizes), "community").replace("ys", "ies"),
        f"{found.modularity:z.4f}",
        counted(len(found.flow.length_history) - 1, "round"),
        ", ".join(sizes),
    )
