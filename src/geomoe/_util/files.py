"""Where files are kept, and how they are written."""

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

_PAUSES_BEFORE_RETRIES = (0.05, 0.2, 0.5, 1.0)


def cache_folder() -> Path:
    """Holds what can be computed again."""
    return Path(os.environ.get("GEOMOE_CACHE") or user_cache_path("geomoe")).expanduser()


def data_folder() -> Path:
    """Holds the named datasets."""
    return Path(os.environ.get("GEOMOE_DATA") or cache_folder() / "datasets").expanduser()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which then takes the place of ``path`` in one step."""
    with _draft_beside(path) as draft:
        yield draft
        for pause in _PAUSES_BEFORE_RETRIES:
            with suppress(PermissionError):  # Windows refuses while anyone reads the file.
                draft.replace(path)
                return
            time.sleep(pause)
        draft.replace(path)


@contextmanager
def writing_to(shown: Path) -> Iterator[None]:
    """Reports a failure to write under the path that the user gave, not a draft's."""
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise OutputError(f"Cannot write {shown}: {cause}.") from error


def write_file(path: Path, *pieces: bytes | memoryview, shown: Path | None = None) -> None:
    with writing_to(shown or path), replacing(path) as draft, draft.open("wb") as file:
        file.writelines(pieces)


def check_writable(path: Path) -> None:
    """Refuses, before any long work, a file that could not be written."""
    if path.is_dir():
        raise OutputError(f"Cannot write {path}: it is a folder.")
    if not path.parent.is_dir():
        raise OutputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    with writing_to(path), _draft_beside(path) as draft:
        draft.write_bytes(bytes(4096))  # An empty file would fit on a full disk.


@contextmanager
def claimed_file(path: Path) -> Iterator[None]:
    """Checks that a file can be written, and keeps other work from claiming it."""
    check_writable(path)
    with _locked(path.with_name(f".{path.name}.lock"), path):
        yield


@contextmanager
def claimed_folder(folder: Path) -> Iterator[None]:
    """The same for a folder. It is made if need be, and then removed if it stays empty."""
    with ExitStack() as cleanup:
        with writing_to(folder):
            if folder.exists() and not folder.is_dir():
                raise InputError(f"{folder} is a file, and a folder is needed.")
            for missing in [p for p in (*reversed(folder.parents), folder) if not p.exists()]:
                missing.mkdir(exist_ok=True)
                cleanup.callback(_remove_if_empty, missing)
            with _draft_beside(folder / LOCK_NAME) as draft:
                draft.write_bytes(bytes(4096))
        with _locked(folder / LOCK_NAME, folder):
            yield


@contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".draft-{uuid4().hex[:8]}-{path.name}")
    try:
        yield draft
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _locked(lock_file: Path, shown: Path) -> Iterator[None]:
    """The system releases the lock of a process that dies, so a file left behind bars no one.

    On a file system without ``flock``, though, the file itself is the lock, and ``filelock`` cannot
    tell whether a process on another machine still holds it.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(lock_file, blocking=False)
    with writing_to(shown):
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(
                f"{shown} is in use by other work. Wait for that to end, or write elsewhere. "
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
