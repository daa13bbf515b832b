"""``geomoe report``."""

from pathlib import Path
from typing import Annotated

import typer

from geomoe.cli.arguments import RunArgument
from geomoe.cli.ranks import refuse_several_ranks


def report(
    run: RunArgument,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The page to write. [default: report.html, in the run]"),
    ] = None,
) -> None:
    """Write one HTML page that shows how a run did, and why. Prints its path."""
    refuse_several_ranks("report")
    from geomoe.report import write_report

    print(write_report(run, out))
