"""The `geomoe` command.

Each command imports the library inside its own function, after the checks that need no imports. So
`--help` and simple mistakes are answered at once, and a command loads PyTorch only if it needs it.
"""

import gc
import io
import logging
import re
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from geomoe._util.console import log, stderr
from geomoe._util.errors import InputError, RankLostError, without_passwords
from geomoe._util.ranks import ranks_started
from geomoe.cli.compile import compile
from geomoe.cli.curvature import communities, curvature
from geomoe.cli.embed import embed
from geomoe.cli.evaluate import evaluate
from geomoe.cli.experiments import benchmark, tune
from geomoe.cli.explain import explain
from geomoe.cli.saved_runs import predict, report
from geomoe.cli.train import train

_PYTHON_ARGUMENT = re.compile(r'(?<!`)`(?P<name>[a-z_]+)=(?:True|\[?"?(?P<value>[^`"]*)"?\]?)`')
_FLAG_NAMES = {"lengths": "length"}  # Every other argument has the same name as its flag.


class _Command(TyperCommand):
    """A command whose usage errors, which quote stray arguments, hide a URL's password."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):
                vars(error)["message"] = without_passwords(message)
            raise


app = typer.Typer(
    help="Learn on graphs whose shape varies from place to place.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    train,
    embed,
    predict,
    evaluate,
    explain,
    report,
    curvature,
    communities,
    tune,
    benchmark,
    compile,
):
    app.command(cls=_Command)(command)


@app.callback(invoke_without_command=True)
def _before_command(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if show_version:
        print(f"geomoe {version('geomoe')}")
        raise typer.Exit
    name = context.invoked_subcommand
    if ranks_started() > 1 and name not in (None, "train", "predict", "curvature"):
        raise InputError(
            f"{name} runs in one process. Only train, predict and curvature use torchrun."
        )


def with_flags(message: str) -> str:
    """Return a library message with the Python arguments that it names rewritten as flags.

    For example, `label=` becomes --label, `resume=True` becomes --resume, and `task="link"` becomes
    --task link. An argument in double backticks has no flag, and is left as it is.
    """

    def to_flag(match: re.Match[str]) -> str:
        if match[0] == "`directed=False`":
            return "--undirected"
        name = _FLAG_NAMES.get(match["name"], match["name"]).replace("_", "-")
        return f"--{name} {match['value'] or ''}".rstrip()

    return _PYTHON_ARGUMENT.sub(to_flag, message)


class _StderrHandler(logging.Handler):
    """Prints the library's notices to standard error, naming flags instead of Python arguments."""

    def emit(self, record: logging.LogRecord) -> None:
        stderr.print(with_flags(record.getMessage()))


def main() -> None:
    """Run the command in `sys.argv`. Bad input gives one message and an exit status of 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Results must not depend on the locale.
    gc.set_threshold(50_000)  # Imports make many objects and no garbage, so collect less often.
    handler = _StderrHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        app(prog_name="geomoe")
    except (InputError, OSError) as error:
        stderr.print(f"Error: {with_flags(without_passwords(str(error)))}")
        sys.exit(2)
    except RankLostError as error:
        stderr.print(f"Error: {error}")
        sys.exit(1)
    finally:
        log.removeHandler(handler)
        gc.freeze()  # Collecting Numba's and PyTorch's objects would slow the exit for nothing.
