"""What only a very large graph meets, on a small one, with the thresholds lowered."""

import sys
import tempfile

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from torch_geometric.data import Data

from geomoe import MultilabelClassifier, NodeClassifier, NodeRegressor
from geomoe._util import chunks
from geomoe.config.settings import Settings
from geomoe.curvature import ollivier_ricci
from geomoe.data.prepared import PreparedGraph
from geomoe.data.preprocessor import Preprocessor
from geomoe.data.reading import read_dataset
from geomoe.distributed.shared_memory import read_mapped, write_mapped
from geomoe.features.scaling import Standardiser
from geomoe.training.batch_size import full_batch_bytes
from tests import samples


def lower_thresholds(monkeypatch, tmp_path):
    monkeypatch.setattr(chunks, "_ROWS_AT_ONCE", 37)
    monkeypatch.setattr(chunks, "_MIN_ON_DISK", 1)
    monkeypatch.setattr("geomoe.data.matrix._CELLS_PER_CHUNK", 1000)
    monkeypatch.setattr("geomoe.data.matrix._MAPPED_BYTES_PER_READ", 5000)
    monkeypatch.setattr("geomoe.graph.summaries._ARCS_AT_ONCE", 50)
    monkeypatch.setattr("geomoe.nn.features._ROWS_AT_ONCE", 41)
    monkeypatch.setattr("geomoe.store.folder._MAX_COPIED_BYTES", 0)
    monkeypatch.setenv("GEOMOE_CACHE", str(tmp_path / "other cache"))


@pytest.fixture
def files(tmp_path):
    """Scattered ids, and edges that repeat or loop."""
    rng = np.random.default_rng(0)
    ids, pairs = rng.permutation(10**6)[:120] * 10**9, rng.integers(120, size=(700, 2))
    edges, nodes, x = (tmp_path / name for name in ("edges.parquet", "nodes.parquet", "x.npy"))
    pd.DataFrame(ids[pairs], columns=["source", "target"]).to_parquet(edges)
    pd.DataFrame({"id": ids, "kind": np.arange(120) % 3}).to_parquet(nodes)
    np.save(x, rng.normal(size=(120, 70)).astype(np.float32))
    return edges, nodes, x


def test_portions_change_no_curvature(files, monkeypatch, tmp_path):
    whole = ollivier_ricci(files[0])
    assert whole.nodes.tolist() == pd.read_parquet(files[0]).stack().unique().tolist()
    lower_thresholds(monkeypatch, tmp_path)
    for level in ("edge", "node"):
        assert ollivier_ricci(files[0]).to_frame(level).equals(whole.to_frame(level))


@pytest.mark.parametrize("preset", ["large", "large-blocks"])
def test_portions_and_the_disk_change_no_prediction(preset, files, monkeypatch, tmp_path):
    edges, nodes, x = files

    def chances(run):
        model = NodeClassifier(settings={"preset": preset, "max_epochs": 2, "batch_size": 32})
        model.fit(edges, nodes, label="kind", features=x, out=run)
        return NodeClassifier.load(run).predict_proba(edges, nodes, features=x)

    whole = chances(tmp_path / "whole")
    lower_thresholds(monkeypatch, tmp_path)
    assert isinstance(read_dataset(edges).graph.edges, np.memmap)
    np.testing.assert_allclose(chances(tmp_path / "parts"), whole, atol=1e-5)


@pytest.mark.parametrize("has_words", [False, True])
def test_reading_by_stretches_changes_no_saved_run(has_words, files, monkeypatch, tmp_path):
    edges, nodes, x = files
    if has_words:  # Then the features are sparse.
        words = np.random.default_rng(0).integers(300, size=(120, 20)).astype(str)
        nodes = pd.read_parquet(nodes).assign(tags=[[f"w{n}" for n in row] for row in words])

    def saved(run):
        model = NodeClassifier(settings={"preset": "large", "max_epochs": 1, "batch_size": 32})
        model.fit(edges, nodes, label="kind", features=x, out=run)
        return {path.name: path.read_bytes() for path in run.iterdir()}

    whole = saved(tmp_path / "whole")
    monkeypatch.setattr("geomoe.data.matrix._MAPPED_BYTES_PER_READ", 5000)
    assert saved(tmp_path / "parts") == whole


@pytest.mark.skipif(sys.platform != "linux", reason="It asks Linux for the resident pages.")
def test_a_file_of_features_does_not_stay_in_memory(files, monkeypatch, tmp_path):
    lower_thresholds(monkeypatch, tmp_path)
    edges, nodes, x = files
    model = NodeClassifier(settings={"preset": "large", "max_epochs": 1, "batch_size": 32})
    features = np.load(x, mmap_mode="r")

    def resident():
        return sum(region.rss for region in psutil.Process().memory_maps() if region.path == str(x))

    model.fit(edges, nodes, label="kind", features=features)
    model.save(tmp_path / "run")
    assert model.run_.diagnosis
    assert not resident()
    features.sum()
    assert resident()


@pytest.mark.parametrize("estimator", [NodeClassifier, NodeRegressor, MultilabelClassifier])
def test_the_rival_without_edges_may_see_only_the_nodes_that_it_is_asked_about(
    estimator, monkeypatch, tmp_path
):
    monkeypatch.setattr("geomoe.explain.no_edges._MAX_NETWORK_NODES", 10)
    monkeypatch.setattr("geomoe.explain.node_diagnostics.MAX_ROWS", 15)
    data = samples.data()
    data.x = torch.eye(3)[data.y]
    data.y = data.x.clone() if estimator is MultilabelClassifier else data.y
    model = estimator(settings={"max_epochs": 1}).fit(data, out=tmp_path)
    assert model.run_.diagnosis.verdict.no_edges.score > 0.95


def test_edges_stay_in_memory_where_no_temporary_file_can_be_written(monkeypatch, tmp_path):
    lower_thresholds(monkeypatch, tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    doubled = chunks.concatenate_chunks(lambda chunk: 2 * chunk, np.arange(100))
    assert type(doubled) is np.ndarray
    assert doubled.tolist() == list(range(0, 200, 2))


@pytest.mark.parametrize("kind", [np.float16, np.int8, np.float64])
def test_standardising_takes_any_kind_of_number(kind):
    values = np.arange(12).reshape(3, 4).T.astype(kind)
    expected = (values - values.mean(axis=0, dtype=float)) / values.std(axis=0, dtype=float)
    np.testing.assert_allclose(Standardiser.fit(values)(values), expected, atol=1e-6)


def test_wide_dense_features_count_in_full_towards_the_memory_of_a_batch():
    def needed(x):
        dataset = read_dataset(Data(x, torch.tensor([[0], [1]])))
        prepared = PreparedGraph.for_training(dataset, Preprocessor.fit(dataset, ()))
        return full_batch_bytes(Settings(), prepared, x.size(1), 2)

    dense = torch.ones(10, 50_000)
    assert needed(dense) > 2 * dense.nbytes > 5 * needed(torch.eye(10, 50_000).to_sparse())


def test_a_mapped_value_holds_no_copy_of_its_arrays(files):
    value = {
        "array": np.arange(9999.0),
        "tensor": torch.arange(9999).view(3, -1).T,
        "file": np.load(files[2], mmap_mode="r"),
        "texts": np.array(["a", None]),
        "nothing": np.empty(0),
    }
    with tempfile.TemporaryFile() as file:
        layout = write_mapped(value, file)
        assert len(layout.pickled) < 2000
        assert file.tell() < 2 * 8 * 9999 + 500  # The mapped file is named, and not copied.
        first, second = read_mapped(layout, file), read_mapped(layout, file)
    first["array"][0] = first["tensor"][0, 0] = 5
    np.testing.assert_equal(
        *({k: np.asarray(v) for k, v in arrays.items()} for arrays in (second, value))
    )
