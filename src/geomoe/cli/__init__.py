"""The ``geomoe`` command. PyTorch is imported only inside the commands that need it."""

import gc
import io
import logging
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from geomoe._util.console import log, stderr
from geomoe._util.errors import InputError, RankLostError
from geomoe.cli.benchmark import benchmark
from geomoe.cli.communities import communities
from geomoe.cli.curvature import curvature
from geomoe.cli.embed import embed
from geomoe.cli.explain import explain
from geomoe.cli.flags import with_flags
from geomoe.cli.predict import predict
from geomoe.cli.report import report
from geomoe.cli.train import train
from geomoe.cli.tune import tune

app = typer.Typer(
    help="Learn on graphs whose shape varies from place to place.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (train, embed, predict, explain, report, curvature, communities, tune, benchmark):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _options(
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if show_version:
        print(f"geomoe {version('geomoe')}")
        raise typer.Exit


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        stderr.print(with_flags(record.getMessage()))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Results are data, whatever the locale.
    gc.set_threshold(50_000)  # Imports make many objects and no garbage.
    notices = _Notices()
    log.addHandler(notices)
    log.setLevel(logging.INFO)
    try:
        app(prog_name="geomoe")
    except (InputError, OSError) as error:
        stderr.print(f"Error: {with_flags(str(error))}")
        sys.exit(2)
    except RankLostError as error:
        stderr.print(f"Error: {error}")
        sys.exit(1)
    finally:
        log.removeHandler(notices)
        gc.freeze()  # Collecting Numba's and PyTorch's objects would slow the exit for nothing.
