"""The logger and the progress bars, which share standard error without garbling each other."""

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

_QUIET_SECONDS = 0.5  # A progress bar appears only after this long.

_is_quiet = ContextVar("is_quiet", default=False)
_warning_lists: ContextVar[tuple[list[str], ...]] = ContextVar("warning_lists", default=())
_withheld: ContextVar[tuple[str, list[logging.LogRecord]] | None] = ContextVar(
    "withheld", default=None
)
# The thread whose bars are shown holds this lock. A second thread's bars would garble them. They
# could also leave `sys.stderr` replaced for good, since a bar replaces it until the bar ends.
_display_lock = threading.RLock()


def _filter_record(record: logging.LogRecord) -> bool:
    """Drop a record in a quiet thread, and copy a warning to the lists that are recording.

    A warning that is about this machine and not about the work passes `extra={"record": False}`.
    """
    if _is_quiet.get() and record.levelno < logging.ERROR:
        return False
    if (withheld := _withheld.get()) and record.msg == withheld[0]:
        withheld[1].append(record)
        return False
    if record.levelno >= logging.WARNING and getattr(record, "record", True):
        for messages in _warning_lists.get():
            if record.getMessage() not in messages:
                messages.append(record.getMessage())
    return True


# This is a filter because adding a handler would stop Python from printing warnings by default.
log.addFilter(_filter_record)


@contextmanager
def quietly() -> Iterator[None]:
    """Suppress this thread's log messages below errors, for work that would only repeat them."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


@contextmanager
def withholding(message: str) -> Iterator[list[logging.LogRecord]]:
    """Yield a list that collects the records with this format, for the caller to log or drop."""
    records: list[logging.LogRecord] = []
    token = _withheld.set((message, records))
    try:
        yield records
    finally:
        _withheld.reset(token)


@contextmanager
def record_warnings() -> Iterator[list[str]]:
    """Yield a list that collects this thread's distinct warnings, which are still logged too."""
    messages: list[str] = []
    token = _warning_lists.set((*_warning_lists.get(), messages))
    try:
        yield messages
    finally:
        _warning_lists.reset(token)


def inherit_quiet() -> Callable[[], object]:
    """Return an initializer that makes a pool's threads quiet if the calling thread is."""
    return partial(_is_quiet.set, _is_quiet.get())


@contextmanager
def progress_bar(title: str, total: int, show: bool) -> Iterator[Callable[[float, str], None]]:
    """Yield a function `update(completed, status)` that moves a progress bar.

    The bar appears only if `show` is true, on the main process, and in a terminal or a notebook.
    Work that ends quickly shows no bar, and only one thread at a time shows its bars.
    """
    if not (show and is_main_process() and (stderr.is_terminal or stderr.is_jupyter)):
        yield lambda _completed, _status: None
        return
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
    appears_at, cleanup = monotonic() + _QUIET_SECONDS, ExitStack()

    def update(completed: float, status: str) -> None:
        bar.update(task, completed=completed, description=status)
        is_due = not bar.live.is_started and monotonic() > appears_at
        if is_due and _display_lock.acquire(blocking=False):
            cleanup.callback(_display_lock.release)
            cleanup.enter_context(bar)

    with cleanup:
        yield update


def format_table(rows: list[list[str]], left_columns: int = 1) -> str:
    """Return a plain-text table whose first `left_columns` are flush left, and the rest right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust] * left_columns + [str.rjust] * (len(widths) - left_columns)
    return "\n".join(
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True))
        for row in rows
    )
