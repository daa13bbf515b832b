"""The registry of built-in datasets: where each is downloaded from, and how it is split."""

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
from geomoe.datasets.download import fetch_missing, read_with_pyg, reading_files_in
from geomoe.datasets.generated import SHAPES, shapes_graph
from geomoe.datasets.pickled import PLANETOID_PARTS, planetoid_file, read_airport, read_planetoid

# These addresses name a commit, whose files cannot change. PyG's address follows a branch.
PLANETOID_URL = (
    "https://raw.githubusercontent.com/kimiyoung/planetoid/"
    "af6abf468a772cc055bec88c52e4d6f51b7c37e3/data"
)
AIRPORT_URL = (
    "https://raw.githubusercontent.com/HazyResearch/hgcn/"
    "a526385744da25fc880f3da346e17d0fe33817f8/data/airport"
)


def load_dataset(name: str, seed: int = 0) -> Data:
    """Return a built-in dataset, and download it first if it is not on disk.

    Files are kept in the folder that the environment variable `GEOMOE_DATA` names, or else in the
    cache folder.

    Args:
        name: One of `DATASETS`, in any letter case.
        seed: The seed of the split for `photo`, `airport` and the `demo` graphs. For `minesweeper`
            it picks one of the published splits. The other datasets have one fixed split.

    Returns:
        A PyG graph with `x`, `y`, `edge_index`, `train_mask`, `val_mask`, `test_mask` and `name`.
        It has no self-loops.

    Raises:
        InputError: If the name is unknown, or the files cannot be downloaded or read.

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
    """Add random masks with these fractions of the nodes. The remaining nodes are for testing."""
    rank = torch.from_numpy(np.random.default_rng(seed).permutation(data.num_nodes))
    data.train_mask = rank < round(train * data.num_nodes)
    data.test_mask = rank >= round((train + val) * data.num_nodes)
    data.val_mask = ~(data.train_mask | data.test_mask)
    return data


def _choose_split(data: Data, index: int) -> Data:
    """Keep one of the published splits, where a mask has a column for each."""
    for mask in ("train_mask", "val_mask", "test_mask"):
        if data[mask].dim() == 2:
            data[mask] = data[mask][:, index % data[mask].size(1)]
    return data


def _load_planetoid(name: str, root: Path, _seed: int) -> Data:
    folder = root / name / "raw"
    fetch_missing(PLANETOID_URL, [planetoid_file(name, part) for part in PLANETOID_PARTS], folder)
    with reading_files_in(folder):
        return read_planetoid(folder, name)


def _load_photo(root: Path, seed: int) -> Data:
    fetch_missing(Amazon.url, ["amazon_electronics_photo.npz"], root / "Photo" / "raw")
    return _split_at_random(read_with_pyg(Amazon, root, name="Photo"), 0.6, 0.2, seed)


def _load_wikics(root: Path, _seed: int) -> Data:
    fetch_missing(WikiCS.url, ["data.json"], root / "WikiCS" / "raw")
    return _choose_split(read_with_pyg(WikiCS, root / "WikiCS", is_undirected=True), 0)


def _load_minesweeper(root: Path, seed: int) -> Data:
    fetch_missing(HeterophilousGraphDataset.url, ["minesweeper.npz"], root / "minesweeper" / "raw")
    return _choose_split(read_with_pyg(HeterophilousGraphDataset, root, name="minesweeper"), seed)


def _load_airport(root: Path, seed: int) -> Data:
    folder = root / "Airport" / "raw"
    fetch_missing(AIRPORT_URL, ["airport.p"], folder)
    return _split_at_random(read_airport(folder / "airport.p"), 0.7, 0.15, seed)


def _load_generated(shapes: tuple[str, ...], _root: Path, seed: int) -> Data:
    return _split_at_random(shapes_graph(shapes), 0.2, 0.2, seed)


# Each loader takes the data folder and the seed.
_LOADERS: dict[str, Callable[[Path, int], Data]] = {
    "demo": partial(_load_generated, tuple(SHAPES)),
    "demo-grid": partial(_load_generated, ("grid",)),
    "demo-tree": partial(_load_generated, ("tree",)),
    "demo-ring": partial(_load_generated, ("ring",)),
    "cora": partial(_load_planetoid, "Cora"),
    "citeseer": partial(_load_planetoid, "CiteSeer"),
    "pubmed": partial(_load_planetoid, "PubMed"),
    "photo": _load_photo,
    "wikics": _load_wikics,
    "airport": _load_airport,
    "minesweeper": _load_minesweeper,
}

DATASETS = tuple(_LOADERS)
"""The names of the built-in datasets, which `load_dataset` and the command line accept."""
