import json
import os
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler

import pytest
import torch
from torch_geometric.datasets import WikiCS
from torch_geometric.io import read_planetoid_data

from geomoe._util.errors import InputError
from geomoe.datasets import load_dataset, named, pickled

WIKICS = {
    "features": [[0.1], [0.2], [0.3], [0.4]],
    "labels": [0, 1, 0, 1],
    "links": [[1], [2], [2], [0]],
    "train_masks": [[1, 1, 0, 0], [0, 0, 1, 0]],
    "val_masks": [[0, 0, 1, 0], [1, 1, 0, 0]],
    "stopping_masks": [[0] * 4] * 2,
    "test_mask": [0, 0, 0, 1],
}


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Serves on loopback, to an empty data folder."""
    monkeypatch.setenv("GEOMOE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    servers = []

    def start(folder=None, handler=None):
        handler = handler or partial(SimpleHTTPRequestHandler, directory=folder)
        servers.append(HTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def split_sizes(data):
    masks = torch.stack([data.train_mask, data.val_mask, data.test_mask])
    assert masks.sum(0).max() == 1
    return masks.sum(1).tolist()


@pytest.mark.parametrize(
    ("name", "shape", "edges", "split"),
    [
        ("Cora", (2708, 1433), 5278, [140, 500, 1000]),
        ("CITESEER", (3327, 3703), 4552, [120, 500, 1000]),
        ("pubmed", (19_717, 500), 44_324, [60, 500, 1000]),
        ("photo", (7650, 745), 119_081, [4590, 1530, 1530]),
        ("airport", (3188, 4), 18_630, [2232, 478, 478]),
        ("minesweeper", (10_000, 7), 39_402, [5000, 2500, 2500]),
    ],
)
def test_real_datasets(real_datasets, name, shape, edges, split):
    data = load_dataset(name)
    assert (data.x.shape, data.num_edges, split_sizes(data)) == (shape, 2 * edges, split)


def test_random_splits_follow_the_seed():
    first, again, other = (load_dataset("demo", seed) for seed in (0, 0, 1))
    assert torch.equal(first.train_mask, again.train_mask)
    assert not torch.equal(first.train_mask, other.train_mask)
    assert torch.equal(first.x, other.x)


def test_cora_and_airport_download(shared, serve, monkeypatch):
    monkeypatch.setattr(named, "PLANETOID_URL", serve(shared / "datasets/Cora/raw"))
    monkeypatch.setattr(named, "AIRPORT_URL", serve(shared / "datasets/Airport/raw"))
    assert load_dataset("cora").num_nodes == 2708
    assert load_dataset("airport").y.bincount().tolist() == [521, 1443, 999, 225]


def test_wikics_takes_its_first_split(tmp_path, serve, monkeypatch):
    (tmp_path / "data.json").write_text(json.dumps(WIKICS))
    monkeypatch.setattr(WikiCS, "url", serve(tmp_path))
    data = load_dataset("wikics")
    assert (split_sizes(data), data.num_edges) == ([2, 1, 1], 6)


def test_first_loads_at_once_do_not_disturb_each_other(shared, serve, monkeypatch):
    monkeypatch.setattr(named, "PLANETOID_URL", serve(shared / "datasets/Cora/raw"))
    with ThreadPoolExecutor() as pool:
        assert [data.num_nodes for data in pool.map(load_dataset, ["cora"] * 3)] == [2708] * 3


def test_planetoid_comes_from_a_commit():
    assert re.search("/planetoid/[0-9a-f]{40}/", named.PLANETOID_URL)


@pytest.fixture
def wikics(tmp_path, monkeypatch):
    """The folder of a small dataset that is already downloaded."""
    monkeypatch.setenv("GEOMOE_DATA", str(tmp_path))
    (tmp_path / "WikiCS" / "raw").mkdir(parents=True)
    (tmp_path / "WikiCS" / "raw" / "data.json").write_text(json.dumps(WIKICS))
    return tmp_path / "WikiCS"


@pytest.mark.parametrize("processed", [False, True])
def test_loading_writes_nothing_so_a_read_only_mount_will_do(wikics, processed):
    if processed:
        WikiCS(str(wikics), is_undirected=True)
    for path in [wikics, *wikics.rglob("*")]:
        os.utime(path, (0, 0))  # Permissions would not stop root, but any write shows here.
    assert load_dataset("wikics").num_edges == 6
    assert {path.stat().st_mtime for path in [wikics, *wikics.rglob("*")]} == {0}


def test_a_damaged_file_is_named_by_its_folder(wikics):
    (wikics / "raw" / "data.json").write_text("{")
    with pytest.raises(InputError, match=re.escape(f"Cannot read the files in {wikics / 'raw'}")):
        load_dataset("wikics")


class CutShort(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "1000")
        self.end_headers()
        self.wfile.write(b"{")


@pytest.mark.parametrize("handler", [None, CutShort])
def test_a_failed_download_says_which_file_goes_where(tmp_path, serve, monkeypatch, handler):
    monkeypatch.setattr(WikiCS, "url", serve(tmp_path, handler))
    with pytest.raises(InputError) as raised:
        load_dataset("wikics")
    folder = tmp_path / "data" / "WikiCS" / "raw"
    assert f"Put these files in {folder}" in str(raised.value)
    assert f"{WikiCS.url}/data.json" in str(raised.value)
    assert not list(folder.iterdir())


def test_another_airport_file_is_never_unpickled(tmp_path):
    (tmp_path / "airport.p").write_bytes(b"not the published file")
    with pytest.raises(InputError, match="not the published file"):
        pickled.read_airport(tmp_path / "airport.p")


@pytest.mark.parametrize("name", ["Cora", "CiteSeer", "PubMed"])
def test_planetoid_equals_pygs(shared, name):
    folder = shared / "datasets" / name / "raw"
    ours, expected = pickled.read_planetoid(folder, name), read_planetoid_data(str(folder), name)
    ours.edge_index = ours.edge_index[:, ours.edge_index[0] != ours.edge_index[1]]
    assert ours.to_dict().keys() == expected.to_dict().keys()
    for key, values in expected:
        assert ours[key].dtype == values.dtype
        assert torch.equal(ours[key], values)


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_planetoid_file_runs_no_code(tmp_path, monkeypatch):
    monkeypatch.setenv("GEOMOE_DATA", str(tmp_path))
    (raw := tmp_path / "Cora" / "raw").mkdir(parents=True)
    for part in pickled.PLANETOID_PARTS:
        (raw / f"ind.cora.{part}").write_bytes(pickle.dumps(MakesFolder(tmp_path / "ran")))
    (raw / "ind.cora.test.index").write_text("1\n")
    with pytest.raises(InputError, match=r"ind\.cora\.y refers to \w+\.mkdir"):
        load_dataset("cora")
    assert not (tmp_path / "ran").exists()


def test_pygs_processed_files_are_never_unpickled(wikics):
    (wikics / "processed").mkdir()
    for name in ("data_undirected.pt", "pre_transform.pt", "pre_filter.pt"):
        torch.save(MakesFolder(wikics / "ran"), wikics / "processed" / name)
    assert load_dataset("wikics").num_edges == 6
    assert not (wikics / "ran").exists()
