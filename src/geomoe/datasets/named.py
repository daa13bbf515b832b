"""Each named dataset: its files, its loader and its split."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.datasets import Amazon, HeterophilousGraphDataset, WikiCS
from torch_geometric.utils import remove_self_loops

from geomoe._util.errors import InputError
from geomoe._util.files import data_folder
from geomoe.datasets import airport, planetoid
from geomoe.datasets.download import fetch_missing, reading_files_in
from geomoe.datasets.generated import SHAPES, shapes_graph
from geomoe.datasets.pyg import read_raw

MASKS = ("train_mask", "val_mask", "test_mask")

# A commit's files cannot change. PyG's own address follows a branch.
PLANETOID_URL = (
    "https://raw.githubusercontent.com/kimiyoung/planetoid/"
    "af6abf468a772cc055bec88c52e4d6f51b7c37e3/data"
)


def load_dataset(name: str, seed: int = 0) -> Data:
    """A dataset with ``x``, ``y``, ``edge_index`` and three masks, downloaded if absent.

    Args:
        name: One of :data:`DATASETS`, in any letter case.
        seed: Draws the split, for datasets that have no fixed one.

    Example:
        >>> data = load_dataset("demo")  # It is generated, so nothing is downloaded.
        >>> data.x.shape, data.y.unique().tolist()
        (torch.Size([1593, 16]), [0, 1, 2, 3])
        >>> [int(mask.sum()) for mask in (data.train_mask, data.val_mask, data.test_mask)]
        [319, 318, 956]
    """
    if name.lower() not in _LOADERS:
        raise InputError(f"There is no dataset {name!r}. Choose from {', '.join(DATASETS)}.")
    data = _LOADERS[name.lower()](data_folder(), seed)
    data.edge_index = remove_self_loops(data.edge_index)[0]
    data.name = name.lower()
    return data


def _split_at_random(data: Data, train: float, val: float, seed: int) -> Data:
    place = torch.from_numpy(np.random.default_rng(seed).permutation(data.num_nodes))
    data.train_mask = place < round(train * data.num_nodes)
    data.test_mask = place >= round((train + val) * data.num_nodes)
    data.val_mask = ~(data.train_mask | data.test_mask)
    return data


def _choose_split(data: Data, index: int) -> Data:
    for mask in MASKS:
        if data[mask].dim() == 2:
            data[mask] = data[mask][:, index % data[mask].size(1)]
    return data


def _planetoid(name: str, root: Path, _seed: int) -> Data:
    folder = root / name / "raw"
    fetch_missing(PLANETOID_URL, [planetoid.file_name(name, p) for p in planetoid.PARTS], folder)
    with reading_files_in(folder):
        return planetoid.read_planetoid(folder, name)


def _photo(root: Path, seed: int) -> Data:
    fetch_missing(Amazon.url, ["amazon_electronics_photo.npz"], root / "Photo" / "raw")
    return _split_at_random(read_raw(Amazon, root, name="Photo"), 0.6, 0.2, seed)


def _wikics(root: Path, _seed: int) -> Data:
    fetch_missing(WikiCS.url, ["data.json"], root / "WikiCS" / "raw")
    return _choose_split(read_raw(WikiCS, root / "WikiCS", is_undirected=True), 0)


def _minesweeper(root: Path, seed: int) -> Data:
    fetch_missing(HeterophilousGraphDataset.url, ["minesweeper.npz"], root / "minesweeper" / "raw")
    return _choose_split(read_raw(HeterophilousGraphDataset, root, name="minesweeper"), seed)


def _airport(root: Path, seed: int) -> Data:
    folder = root / "Airport" / "raw"
    fetch_missing(airport.URL, ["airport.p"], folder)
    return _split_at_random(airport.read_airport(folder / "airport.p"), 0.7, 0.15, seed)


def _generated(shapes: tuple[str, ...], _root: Path, seed: int) -> Data:
    return _split_at_random(shapes_graph(shapes), 0.2, 0.2, seed)


_LOADERS: dict[str, Callable[[Path, int], Data]] = {
    "demo": partial(_generated, tuple(SHAPES)),
    "demo-grid": partial(_generated, ("grid",)),
    "demo-tree": partial(_generated, ("tree",)),
    "demo-ring": partial(_generated, ("ring",)),
    "cora": partial(_planetoid, "Cora"),
    "citeseer": partial(_planetoid, "CiteSeer"),
    "pubmed": partial(_planetoid, "PubMed"),
    "photo": _photo,
    "wikics": _wikics,
    "airport": _airport,
    "minesweeper": _minesweeper,
}

DATASETS = tuple(_LOADERS)
"""The names that :func:`load_dataset` and the command line know."""
