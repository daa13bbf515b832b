"""The cache folders, atomic writes, and locks on the places that a job writes to."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path

from geomoe._util.errors import InputError, OutputError

PathLike = str | os.PathLike[str]

LOCK_NAME = ".geomoe.lock"

_RETRY_SECONDS = (0.05, 0.2, 0.5, 1.0)


def cache_folder() -> Path:
    """Return the folder for results that can be computed again. `GEOMOE_CACHE` overrides it."""
    return Path(os.environ.get("GEOMOE_CACHE") or user_cache_path("geomoe")).expanduser()


def data_folder() -> Path:
    """Return the folder for the named datasets. `GEOMOE_DATA` overrides it."""
    return Path(os.environ.get("GEOMOE_DATA") or cache_folder() / "datasets").expanduser()


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path, whose file atomically replaces `path` if the block succeeds."""
    with _draft_beside(path) as draft:
        yield draft
        for pause in _RETRY_SECONDS:
            with suppress(PermissionError):  # Windows refuses while anyone reads the file.
                draft.replace(path)
                return
            time.sleep(pause)
        draft.replace(path)


@contextmanager
def reporting_write_errors(path: Path) -> Iterator[None]:
    """Turn an `OSError` into an `OutputError` that names `path`, and not some temporary file."""
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise OutputError(f"Cannot write {path}: {cause}.") from error


def write_file(path: Path, *parts: bytes | memoryview, reported_as: Path | None = None) -> None:
    """Write the parts to a file atomically. An error names `reported_as`, or by default `path`."""
    with (
        reporting_write_errors(reported_as or path),
        atomic_path(path) as draft,
        draft.open("wb") as file,
    ):
        file.writelines(parts)


def check_writable(path: Path) -> None:
    """Raise `OutputError` if a file cannot be written, so that long work can fail early."""
    if path.is_dir():
        raise OutputError(f"Cannot write {path}: it is a folder.")
    if not path.parent.is_dir():
        raise OutputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    with reporting_write_errors(path):
        _try_writing_beside(path)


def make_folder(folder: Path) -> Path:
    """Create a folder unless it exists, check that it can be written, and return it."""
    with reporting_write_errors(folder):
        if folder.is_file():
            raise InputError(f"{folder} is a file, and a folder is needed.")
        folder.mkdir(parents=True, exist_ok=True)
        _try_writing_beside(folder / LOCK_NAME)
    return folder


@contextmanager
def locked_file(path: Path) -> Iterator[None]:
    """Check that a file can be written, and lock it against other jobs within the block."""
    check_writable(path)
    with _locked(path.with_name(f".{path.name}.lock"), path):
        yield


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Check that a folder can be written, and lock it against other jobs within the block.

    Missing folders are created, and are removed afterwards if they are still empty.
    """
    with ExitStack() as cleanup:
        with reporting_write_errors(folder):
            if folder.exists() and not folder.is_dir():
                raise InputError(f"{folder} is a file, and a folder is needed.")
            for missing in [p for p in (*reversed(folder.parents), folder) if not p.exists()]:
                missing.mkdir(exist_ok=True)
                cleanup.callback(_remove_if_empty, missing)
            _try_writing_beside(folder / LOCK_NAME)
        with _locked(folder / LOCK_NAME, folder):
            yield


def _try_writing_beside(path: Path) -> None:
    with _draft_beside(path) as draft:
        draft.write_bytes(bytes(4096))  # An empty file would fit even on a full disk.


@contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    """Yield an unused path in the same folder as `path`, and delete any file left there."""
    draft = path.with_name(f".draft-{uuid4().hex[:8]}-{path.name}")
    try:
        yield draft
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _locked(lock_file: Path, target: Path) -> Iterator[None]:
    """Hold the lock that guards `target`, or raise `OutputError` if another job holds it.

    The system releases the lock of a process that dies, so a leftover lock file blocks no one. On a
    file system without `flock`, though, the file itself is the lock, and `filelock` cannot tell
    whether a process on another machine still holds it.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(lock_file, blocking=False)
    with reporting_write_errors(target):
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(
                f"{target} is in use by other work. Wait for that to end, or write elsewhere. "
                f"If that work has crashed, delete its lock, {lock_file}."
            ) from None
    try:
        yield
    finally:
        with suppress(OSError):
            lock_file.unlink()
        lock.release()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
