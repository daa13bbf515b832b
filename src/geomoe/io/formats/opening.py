"""Opening files as bytes or text, gzipped or not, and turning each failure into a message."""

import gzip
import io
import zlib
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO

from geomoe._util.errors import InputError

MAX_UNPACKED_BYTES = 10**9


class TableFile(NamedTuple):
    """What the reader of a table format is given.

    Attributes:
        path: The file, which exists.
        encoding: The encoding of a text file, or `None` for UTF-8.
        table_names: The normalised names to prefer if the file holds several tables.
        keeps_blank_cells: Whether a blank cell in a file of one column keeps its row. An empty line
            is not a cell.
    """

    path: Path
    encoding: str | None = None
    table_names: Container[str] = ()
    keeps_blank_cells: bool = False


def existing_file(source: Any) -> Path:
    """Return a source as a path, or raise `InputError` if no such file exists."""
    if isinstance(source, str) and "://" in source:
        raise InputError("A URL cannot be read here. Only a model's DATA can be a database's URL.")
    path = Path(source).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is not a file, but a folder. Name one of its files.")
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    return path


def extension(path: Path) -> str:
    """Return a file's extension in lower case, not counting a final `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".graphmlz")


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """Open a file as bytes, and unpack it if its name says that it is gzipped."""
    opener: Any = gzip.open if _is_gzipped(path) else open
    try:
        with opener(path, "rb") as stream:
            yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: it is not a whole gzip file ({error}).") from None


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Open a file as text. Line endings are left as they are, since a quoted cell may hold them."""
    try:
        with open_bytes(path) as stream:
            yield io.TextIOWrapper(stream, encoding or "utf-8-sig", newline="")
    except UnicodeError:
        raise encoding_error(path, encoding) from None


def read_whole_text(path: Path, encoding: str | None) -> str:
    """Return all of a file's text, without a byte-order mark."""
    check_unpacked_size(path)
    with open_text(path, encoding) as stream:
        return stream.read().removeprefix("\ufeff")


def check_unpacked_size(path: Path) -> None:
    """Refuse a small gzip file that would fill the memory if it were read whole."""
    if not _is_gzipped(path):
        return
    with open_bytes(path) as stream:
        while stream.read(1 << 20):
            if stream.tell() > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{path} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes, which is the limit "
                    "for a gzip file of this format. If it should be so large, unpack it first."
                )


def encoding_error(path: Path, encoding: str | None) -> InputError:
    """Return the error for a file that is not text in the expected encoding."""
    return InputError(
        f"Cannot read {path}: it is not {encoding or 'UTF-8'} text. Name its encoding, such as "
        '`encoding="utf-16"` for Excel\'s Unicode text or `encoding="cp1252"` for its CSV.'
    )


@contextmanager
def explain_read_errors(format_name: str, path: Path) -> Iterator[None]:
    """Turn any failure inside the block into an `InputError` that names the file and its format.

    A library's reader may fail in any way on a file that is not what its extension says.
    """
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"Cannot read {path} as {format_name}: {cause[:200].rstrip('.')}."
        ) from None
