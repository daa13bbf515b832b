"""Reads a dataset's raw files with PyG's loader, without letting it write or download.

PyG would keep a copy in ``processed/``. That fails on a read-only mount, and a second process could
read it half written. It is also a pickle, which PyG would load without restriction.
"""

from collections.abc import Sequence
from pathlib import Path

from torch_geometric.data import Data, InMemoryDataset

from geomoe.datasets.download import reading_files_in


def read_raw(loader: type[InMemoryDataset], root: Path, **options: object) -> Data:
    graphs: list[Data] = []

    class Unsaved(loader):  # type: ignore[misc]
        has_download = has_process = False

        def save(self, data_list: Sequence[Data], _path: str) -> None:
            graphs.extend(data_list)

        def load(self, _path: str) -> None:
            pass

    dataset = Unsaved(str(root), **options)
    with reading_files_in(Path(dataset.raw_dir)):
        dataset.process()
    return graphs[0]
