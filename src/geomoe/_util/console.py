"""Standard error, shared by notices and progress bars so that neither garbles the other."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

log = logging.getLogger("geomoe")
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_QUIET_SECONDS = 0.5


@contextmanager
def quietly() -> Iterator[None]:
    """Holds back notices and warnings, for work that repeats what has been said already."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Yields a list that gets each distinct warning of this thread. They are shown as ever."""
    noted: list[str] = []
    thread = threading.get_ident()

    def note(record: logging.LogRecord) -> bool:
        is_ours = record.levelno >= logging.WARNING and threading.get_ident() == thread
        if is_ours and record.getMessage() not in noted:
            noted.append(record.getMessage())
        return True

    log.addFilter(note)  # A handler would stop Python from printing them by default.
    try:
        yield noted
    finally:
        log.removeFilter(note)


@contextmanager
def progress_bar(title: str, total: int, show: bool) -> Iterator[Callable[[float, str], None]]:
    """Yields ``update(completed, status)``. Work that ends quickly shows no bar."""
    bar = Progress(
        title,
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        "{task.description}",
        console=stderr,
        transient=True,
        redirect_stdout=False,
        disable=not (show and (stderr.is_terminal or stderr.is_jupyter)),
    )
    task = bar.add_task("", total=total)
    appears = monotonic() + _QUIET_SECONDS

    def update(completed: float, status: str) -> None:
        bar.update(task, completed=completed, description=status)
        if monotonic() > appears:
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()


def aligned(rows: list[list[str]], names: int = 1) -> str:
    """Plain text, with the first ``names`` columns flush left and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [str.ljust] * names + [str.rjust] * (len(widths) - names)
    return "\n".join(
        "  ".join(side(cell, width) for side, cell, width in zip(sides, row, widths, strict=True))
        for row in rows
    )
