"""Fetches a dataset's files. PyG's own downloader skips TLS checks and leaves partial files."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe._util.files import replacing


def fetch_missing(base_url: str, names: Sequence[str], folder: Path) -> None:
    missing = {n: f"{base_url.rstrip('/')}/{n}" for n in names if not (folder / n).is_file()}
    for name, url in list(missing.items()):
        log.info("Downloading %s", url)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            _download(url, folder / name)
        except (OSError, HTTPException) as error:
            listing = "".join(f"\n  {url}" for url in missing.values())
            raise InputError(
                f"Could not download {name} ({error}). Put these files in {folder}, or set "
                f"GEOMOE_DATA to a folder that has {folder.parent.name}/raw:{listing}"
            ) from None
        del missing[name]


@contextmanager
def reading_files_in(folder: Path) -> Iterator[None]:
    """Turns a loader's failure on the downloaded files into advice."""
    try:
        yield
    except PermissionError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except Exception as error:  # Each loader fails on a damaged file in a way of its own.
        raise InputError(
            f"Cannot read the files in {folder} ({error!r}). Delete it to download them again."
        ) from error


def _download(url: str, path: Path) -> None:
    with replacing(path) as draft, urlopen(url, timeout=30) as response, draft.open("wb") as file:
        shutil.copyfileobj(response, file)
        if response.length:  # Bytes that the server announced and never sent.
            raise OSError("the connection closed early")
