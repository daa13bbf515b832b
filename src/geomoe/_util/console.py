"""Standard error, shared by notices and progress bars so that neither garbles the other."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

from geomoe._util.ranks import is_main_process

log = logging.getLogger("geomoe")
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_QUIET_SECONDS = 0.5

_is_quiet = ContextVar("is_quiet", default=False)
_noted_lists: ContextVar[tuple[list[str], ...]] = ContextVar("noted_lists", default=())
# Held by the thread whose bars are shown. A second thread's would garble them, and since a bar
# replaces `sys.stderr` until it ends, could leave that replaced.
_showing_bars = threading.RLock()


def _filter_and_note(record: logging.LogRecord) -> bool:
    if _is_quiet.get() and record.levelno < logging.ERROR:
        return False
    for noted in _noted_lists.get() if record.levelno >= logging.WARNING else ():
        if record.getMessage() not in noted:
            noted.append(record.getMessage())
    return True


log.addFilter(_filter_and_note)  # A handler would stop Python from printing warnings by default.


@contextmanager
def quietly() -> Iterator[None]:
    """Holds back this thread's notices and warnings, for work that repeats what has been said."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Yields a list that gets each distinct warning of this thread. They are shown as ever."""
    noted: list[str] = []
    token = _noted_lists.set((*_noted_lists.get(), noted))
    try:
        yield noted
    finally:
        _noted_lists.reset(token)


def inherit_quiet() -> Callable[[], object]:
    """An initializer that makes a pool's threads as quiet as the thread that calls this."""
    return partial(_is_quiet.set, _is_quiet.get())


@contextmanager
def progress_bar(title: str, total: int, show: bool) -> Iterator[Callable[[float, str], None]]:
    """Yields ``update(completed, status)``. Work that ends quickly shows no bar.

    One thread shows its bars at a time.
    """
    bar = Progress(
        title,
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        "{task.description}",
        console=stderr,
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task("", total=total)
    can_show = show and is_main_process() and (stderr.is_terminal or stderr.is_jupyter)
    appears, shown = monotonic() + _QUIET_SECONDS, ExitStack()

    def update(completed: float, status: str) -> None:
        bar.update(task, completed=completed, description=status)
        is_due = can_show and not bar.live.is_started and monotonic() > appears
        if is_due and _showing_bars.acquire(blocking=False):
            shown.callback(_showing_bars.release)
            shown.enter_context(bar)

    with shown:
        yield update


def aligned(rows: list[list[str]], names: int = 1) -> str:
    """Plain text, with the first ``names`` columns flush left and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [str.ljust] * names + [str.rjust] * (len(widths) - names)
    return "\n".join(
        "  ".join(side(cell, width) for side, cell, width in zip(sides, row, widths, strict=True))
        for row in rows
    )
