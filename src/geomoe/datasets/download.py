"""Downloading a dataset's raw files, and parsing them without writing anything.

PyG's downloader is not used, because it skips TLS checks and leaves partial files behind.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from torch_geometric.data import Data, InMemoryDataset

from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe._util.files import atomic_path


def fetch_missing(base_url: str, names: Sequence[str], folder: Path) -> None:
    """Download each named file that `folder` lacks. On failure, tell the user what to fetch."""
    base_url = base_url.rstrip("/")
    missing = {name: f"{base_url}/{name}" for name in names if not (folder / name).is_file()}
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
    """Turn any failure to parse the files in `folder` into an `InputError` that says what to do."""
    try:
        yield
    except PermissionError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except Exception as error:  # Each parser raises different errors on a damaged file.
        raise InputError(
            f"Cannot read the files in {folder} ({error!r}). Delete it to download them again."
        ) from error


def read_with_pyg(dataset_class: type[InMemoryDataset], root: Path, **options: object) -> Data:
    """Parse a one-graph dataset's raw files with its PyG class, without downloading or caching.

    PyG would keep a copy in `processed/`. That fails on a read-only mount, and a second process
    could read it half written. The copy is also a pickle, which PyG loads without restriction.
    """
    graphs: list[Data] = []

    class Uncached(dataset_class):  # type: ignore[misc]
        has_download = has_process = False

        def save(self, data_list: Sequence[Data], _path: str) -> None:
            graphs.extend(data_list)

        def load(self, _path: str) -> None:
            pass

    dataset = Uncached(str(root), **options)
    with reading_files_in(Path(dataset.raw_dir)):
        dataset.process()
    return graphs[0]


def _download(url: str, path: Path) -> None:
    with atomic_path(path) as draft, urlopen(url, timeout=30) as response, draft.open("wb") as file:
        shutil.copyfileobj(response, file)
        if response.length:  # The server announced this many bytes more than it sent.
            raise OSError("the connection closed early")
