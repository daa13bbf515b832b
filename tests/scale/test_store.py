"""Training and predicting in chunks and through a store, against doing so in one piece."""

import io
import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch.utils._python_dispatch import TorchDispatchMode

from geomoe import InputError, LinkPredictor, NodeClassifier
from geomoe.config.models import MODELS
from geomoe.config.settings import Settings
from geomoe.data import message_graphs
from geomoe.data.batches import restrict_to_neighbourhood, run_network
from geomoe.data.positions import spectral_positions
from geomoe.data.sparse_rows import to_csr
from geomoe.graph import as_graph
from geomoe.io.reading import read_table
from geomoe.nn import features
from geomoe.nn.label_inputs import nearby_labels
from geomoe.tasks import load_task
from tests import samples
from tests.scale.small_chunks import use_small_chunks

BRIEF = {"max_epochs": 2, "batch_size": 32}
COSTLY = [
    "geomoe.io.formats.text._parse",
    "geomoe.graph.simplify.external_unique",
    "geomoe.curvature.cache.measure_edges",
    "geomoe.data.prepared.centralities",
    "geomoe.training.ensemble_trainer.spectral_positions",
    "geomoe.data.observed_labels.LabelPropagation.propagate",
    "geomoe.features.scaling.NormalScores.__call__",
]


@pytest.fixture
def files(tmp_path):
    return samples.write_tables(tmp_path)


def fitted(files, **arguments):
    return NodeClassifier(settings=BRIEF, **arguments).fit(*files, label="kind")


def test_a_store_changes_no_result_and_later_runs_prepare_nothing(files, monkeypatch, tmp_path):
    use_small_chunks(monkeypatch)
    expected = fitted(files).predict_proba(*files)
    store = tmp_path / "new" / "store"
    np.testing.assert_array_equal(fitted(files, store=store).predict_proba(*files), expected)
    entries = sorted(store.iterdir())
    assert {entry.name.rsplit("-", 1)[0] for entry in entries} >= {"table", "adjacency", "labels"}
    for name in COSTLY:
        monkeypatch.setattr(name, lambda *_, name=name: pytest.fail(f"{name} ran again"))
    np.testing.assert_array_equal(fitted(files, store=store).predict_proba(*files), expected)
    assert sorted(store.iterdir()) == entries


@pytest.mark.parametrize("is_large", [False, True])
def test_changed_data_is_never_served_from_the_store(is_large, files, monkeypatch, tmp_path):
    if is_large:
        use_small_chunks(monkeypatch)
    model, (edges, nodes) = fitted(files, store=tmp_path / "store"), samples.tables()
    before = model.predict_proba(*files, known_labels="given")
    for changed in (
        (edges[3:], nodes),
        (edges, nodes.assign(size=nodes["size"].where(nodes.index != 5, 9))),
        (edges, nodes.assign(kind=nodes["kind"].where(nodes.index != 6, "port"))),
    ):
        for frame, path in zip(changed, files, strict=True):
            frame.to_csv(path, index=False)
        actual, expected = (
            model.set_params(store=store).predict_proba(*files, known_labels="given")
            for store in (tmp_path / "store", None)
        )
        np.testing.assert_array_equal(actual, expected)
        assert not np.array_equal(actual, before)


def test_chunks_change_no_prediction_of_the_default(files, monkeypatch):
    with monkeypatch.context() as patch:
        use_small_chunks(patch)
        model = fitted(files)
        prepared = model._read_and_prepare(*files, None, {})
        members = model.pipeline_.ensemble.members
        in_chunks = [member.predict(prepared).logits for member in members]
    prepared = model._read_and_prepare(*files, None, {})
    for member, logits in zip(members, in_chunks, strict=True):
        torch.testing.assert_close(member.predict(prepared).logits, logits, atol=1e-4, rtol=1e-4)


def test_links_take_a_store(files, tmp_path):
    scores = [
        LinkPredictor(settings={"max_epochs": 2}, store=store).fit(files[0]).scores_
        for store in (None, tmp_path / "store", tmp_path / "store")
    ]
    assert scores[0] == scores[1] == scores[2]


def test_a_store_must_be_a_folder_of_its_own(files, tmp_path):
    with pytest.raises(InputError, match="outside the run's folder"):
        NodeClassifier(store=tmp_path / "run/store").fit(*files, label="kind", out=tmp_path / "run")
    with pytest.raises(InputError, match="is a file, and a folder is needed"):
        fitted(files, store=files[0])


@pytest.mark.parametrize(
    "variant",
    [
        *({"model": name} for name, spec in MODELS.items() if not spec.full_batch_reason),
        {"layerwise": True, "num_layers": 2, "label_inputs": True, "graph_positions": True},
        {"layerwise": True, "num_layers": 3, "hyperbolic_layer": "hybonet"},
    ],
    ids=str,
)
@torch.no_grad()
def test_no_model_writes_to_shared_rows_and_neighbourhoods_suffice(variant, monkeypatch):
    data = samples.data()
    data.edge_index = torch.from_numpy(as_graph(nx.path_graph(90)).edge_index())
    task, prepared = load_task("node", data)
    trainer = samples.start_trainer(task, prepared, Settings.checked(variant | BRIEF))
    if trainer.settings.is_trees:
        trainer.epoch()
        trainer.finish()
    use_small_chunks(monkeypatch)
    results, stack_rows = [], features.stack_rows

    def recorded(*arguments):
        results.extend(features.as_tuple(result := stack_rows(*arguments)))
        return result

    for module in (features, message_graphs):
        monkeypatch.setattr(module, "stack_rows", recorded)
    predictor = trainer.predictor
    network, batch = predictor.network.eval(), predictor.batch(trainer.prepared, in_chunks=True)
    whole = run_network(network, batch).logits
    assert [tensor._version for tensor in results if tensor._version] == []
    if network.is_exact_on_subgraph:
        nodes = torch.tensor([89, 3, 50, 51])
        part = restrict_to_neighbourhood(batch, nodes, network.num_hops)
        assert len(part.x) <= len(nodes) * (1 + 2 * network.num_hops)
        actual = run_network(network, part).logits[: len(nodes)]
        torch.testing.assert_close(actual, whole[nodes], atol=2e-5, rtol=2e-4)


def test_labels_spread_alike_in_chunks(monkeypatch):
    rng, graph = np.random.default_rng(0), as_graph(samples.villages())
    links = message_graphs.adjacency_tensor(graph, rng.random(len(graph.indices), np.float32))
    targets, known = torch.rand(90, 3), (torch.rand(90, 2) < 0.5).float()
    arguments = links, targets, known, targets.mean(0), [[links.values.flip(0), links.values]]
    whole = nearby_labels(*arguments)
    use_small_chunks(monkeypatch)
    torch.testing.assert_close(nearby_labels(*arguments), whole)


def test_positions_in_chunks_have_the_same_inner_products(monkeypatch):
    graph = as_graph(nx.Graph(nx.karate_club_graph().edges))
    whole = spectral_positions(graph)
    use_small_chunks(monkeypatch)
    in_chunks = spectral_positions(graph)
    np.testing.assert_allclose(in_chunks @ in_chunks.T, whole @ whole.T, atol=0.02)


def test_entries_are_sorted_by_row_as_scipy_does(monkeypatch):
    use_small_chunks(monkeypatch)
    rng = np.random.default_rng(0)
    matrix = sparse.coo_array((rng.random(900), rng.integers(40, size=(2, 900))), (45, 40))
    actual, expected = to_csr(matrix), matrix.tocsr()
    assert actual.indices.tolist() == expected.indices.tolist()
    np.testing.assert_allclose(actual.toarray(), expected.toarray())


ROWS = [f"n{row},{row % 7},x{row}" for row in range(200)]
LINES = "line\n" * 90
TEXTS = {
    "plain": "\n".join(["a,b,c", *ROWS]),
    "old line ends": "\r".join(["a,b,c", *ROWS]),
    "title and gaps": "\r\n".join(["Title", "", "a,b,c", *ROWS[:90], *[",,"] * 300, *ROWS[90:]]),
    "late column": "\n".join(["a,b,c", *ROWS, "p,q,r,s", "# a note", "é,,"]),
    "breaks in cells": "\n".join(f'{row},"{LINES}","5"" disk"' for row in ROWS),
    "stray quotes": "\n".join(f'{row} 5" disk,"two\nlines"' for row in ROWS),
    "spaces": "\n".join(row.replace(",", "  ") for row in ROWS),
    "row names": "\n".join(['"a","b"', *(f'"r{row}",1,"x"' for row in range(200))]),
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_long_text_file_is_read_as_a_short_one(name, monkeypatch, tmp_path):
    (path := tmp_path / "table.txt").write_bytes(TEXTS[name].encode())
    whole = read_table(path)
    use_small_chunks(monkeypatch)
    table = read_table(path)
    assert len(table) >= 200
    assert table.head(999).tolist() == whole.head(999).tolist()
    assert (table.column_numbers, table.separator) == (whole.column_numbers, whole.separator)


def test_a_long_parquet_file_is_read_as_a_short_one(monkeypatch, tmp_path):
    frame = pd.read_csv(io.StringIO("\n".join(["a,b,c", *ROWS, ",, "])))
    frame = frame.assign(d=frame["c"].astype("category"), e=frame["b"] > 2, f=range(201))
    frame.assign(g=pd.Timestamp(2020, 1, 1)).to_parquet(tmp_path / "table.parquet")
    whole = read_table(tmp_path / "table.parquet")
    use_small_chunks(monkeypatch)
    table = read_table(tmp_path / "table.parquet")
    assert table.head(999).tolist() == whole.head(999).tolist()
    assert [*map(type, table.arrays[:5])] == [*map(type, whole.arrays[:5])]


def test_prediction_holds_no_layer_of_all_nodes_in_memory(monkeypatch):
    monkeypatch.setattr("geomoe._util.chunks._MIN_ON_DISK", 1 << 20)
    monkeypatch.setattr("geomoe.nn.features._ROWS_AT_ONCE", 500)
    monkeypatch.setattr("geomoe._util.chunks._ARCS_PER_SPAN", 20_000)
    monkeypatch.setattr("geomoe.data.message_graphs._CHUNK_ENTRIES", 1000)
    settings = {"preset": "large-blocks", "hidden_channels": 512, "max_epochs": 1, "batch_size": 64}
    model, data = NodeClassifier(settings=settings).fit(samples.data()), samples.data()
    data.x = torch.randn(10_000, 8)
    data.edge_index, data.y = torch.randint(10_000, (2, 20_000)), None
    data.num_nodes = 10_000
    sizes = []

    class NewTensors(TorchDispatchMode):  # tracemalloc sees NumPy's memory, but not PyTorch's.
        def __torch_dispatch__(self, operation, _, arguments=(), options=None):
            result = operation(*arguments, **options or {})
            if isinstance(result, torch.Tensor) and not operation._schema.returns[0].alias_info:
                sizes.append(result.nbytes)
            return result

    tracemalloc.start()
    try:
        with NewTensors():
            assert len(model.predict(data)) == 10_000
        assert max(tracemalloc.get_traced_memory()[1], max(sizes)) < 10_000 * 512 * 4 / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("has_store", [False, True])
def test_edges_on_disk_keep_their_direction(has_store, monkeypatch, tmp_path):
    pairs = np.random.default_rng(0).integers(90, size=(300, 2))
    edges = pd.DataFrame([*pairs, *pairs[:99, ::-1]], columns=["source", "target"])
    edges.to_parquet(tmp_path / "edges.parquet")
    use_small_chunks(monkeypatch)
    model = NodeClassifier("gcn", settings=BRIEF, store=tmp_path / "store" if has_store else None)
    nodes = pd.DataFrame({"id": range(90), "kind": np.arange(90) % 2})
    model.fit(tmp_path / "edges.parquet", nodes, label="kind")
    assert model.pipeline_.preprocessor.relational.layout.directed
