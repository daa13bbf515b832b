import logging
import tracemalloc
from functools import partial

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn import SAGEConv

from geomoe import InputError, LinkPredictor, NodeClassifier
from geomoe._util.ranks import Ranks, using_ranks
from geomoe.config.models import MODELS
from geomoe.config.settings import Settings
from geomoe.data import encoder, matrix, message_graphs
from geomoe.data.batches import run_network, sample_neighbourhoods
from geomoe.data.sampler import ALL_NEIGHBOURS
from geomoe.nn import features
from geomoe.nn.conv import LAYERS
from geomoe.tasks import load_task
from geomoe.training import runtime
from geomoe.training.loader import split_into_batches
from tests import samples
from tests.interrupts import interrupt_after

BATCHED = {"max_epochs": 6, "batch_size": 16, "validation_interval": 1}
VARIANTS = [
    *(
        {"model": model}
        for model in MODELS
        if not MODELS[model].full_batch_reason and model != "trees"
    ),
    *({"hyperbolic_layer": layer, "residual": True} for layer in LAYERS["hyperbolic"]),
    {"shared_hops": 2, "expert_share": 0.5, "residual": True, "gate_sees_curvature": True},
    {"num_layers": 3, "layer_norm": True, "residual": True},
    {"num_layers": 1, "experts": "spherical"},
    {"num_layers": 1, "graph_head": True, "deep_gate": True, "regularise_gate": False},
    {"graph_head": True, "experts": "hyperbolic,spherical", "shared_hops": 1},
    {"model": "hgnn", "centroid_head": False},
    {"layerwise": True, "label_inputs": True, "graph_positions": True, "feature_bins": 4},
    {"layerwise": True, "hyperbolic_layer": "hybonet", "num_layers": 3, "feed_forward": True},
]
same = partial(torch.testing.assert_close, atol=2e-5, rtol=2e-4)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(message_graphs, "_CHUNK_ENTRIES", 100)
    monkeypatch.setattr(features, "_ROWS_AT_ONCE", 40)


def ring():
    """Long enough that no model reaches all of it, with one hub and one isolated node."""
    data, nodes = samples.data(), torch.arange(88)
    spokes = torch.stack([torch.full((12,), 88), nodes[:12]])
    edges = torch.cat([torch.stack([nodes, nodes.roll(1)]), spokes], 1)
    return data.update({"edge_index": torch.cat([edges, edges.flip(0)], 1)})


def trainers(variant, data, experts=None):
    task, prepared = load_task("node", data)
    for size in ("full", 8):
        settings = Settings.checked(variant | {"batch_size": size, "feature_scaling": "none"})
        trainer = samples.start_trainer(task, prepared, settings, experts=experts)
        trainer.network.eval()
        yield trainer


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_chunks_and_whole_neighbourhoods_give_the_full_batch(variant, is_sparse):
    data, seeds = ring(), torch.tensor([89, 3, 50])
    data.x = ((data.x - 1).relu() / 4).to_sparse() if is_sparse else data.x / 2
    full, chunked = trainers(variant, data)
    expected = run_network(full.network, full.batch)
    with torch.no_grad():
        same(run_network(chunked.network, chunked.batch)[:2], expected[:2])
    if variant.get("model") == "sgformer":  # It attends to whichever nodes it is given.
        return
    sample = sample_neighbourhoods(
        chunked.batch, seeds, [ALL_NEIGHBOURS] * chunked.network.num_hops
    )
    output = run_network(chunked.network, sample).first_rows(3)
    assert len(sample.x) < 90
    same(output[:2], (expected.logits[seeds], expected.embedding[seeds]))
    output.logits.square().sum().backward()
    expected.logits[seeds].square().sum().backward()
    gradients = ([p.grad for p in t.network.parameters()] for t in (chunked, full))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-2)


@pytest.mark.parametrize("shared_hops", [None, 2])
def test_an_expert_of_your_own_runs_in_batches(shared_hops):
    full, chunked = trainers({"shared_hops": shared_hops}, ring(), {"euclidean": SAGEConv})
    expected, seeds = run_network(full.network, full.batch).logits, torch.tensor([3, 50])
    sample = sample_neighbourhoods(
        chunked.batch, seeds, [ALL_NEIGHBOURS] * chunked.network.num_hops
    )
    torch.testing.assert_close(run_network(chunked.network, sample).logits, expected[seeds])
    with torch.no_grad():
        torch.testing.assert_close(run_network(chunked.network, chunked.batch).logits, expected)


@pytest.mark.parametrize("preset", ["deep", "consistent", "positional", "blocks"])
def test_batches_learn_nodes(preset):
    model = NodeClassifier(settings=BATCHED | {"preset": preset, "max_epochs": 15})
    assert model.fit(samples.data()).scores_["test"]["accuracy"] > 0.8


@pytest.mark.parametrize("model", ["geomoe", "graphmore"])
def test_batches_learn_links(model):
    fitted = LinkPredictor(model, settings=BATCHED | {"batch_size": 64}).fit(samples.data())
    assert fitted.scores_["test"]["roc_auc"] > 0.65


@pytest.mark.parametrize("estimator", [NodeClassifier, LinkPredictor])
def test_a_batched_run_resumes_exactly(estimator, tmp_path, monkeypatch):
    data, settings = samples.data(), BATCHED | {"batch_size": 40, "max_epochs": 4}
    unbroken = estimator(settings=settings).fit(data)
    interrupt_after(2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        estimator(settings=settings).fit(data, out=tmp_path)
    resumed = estimator(settings=settings).fit(data, out=tmp_path, resume=True)
    assert resumed.history_ == unbroken.history_
    np.testing.assert_array_equal(estimator.load(tmp_path).embed(data), unbroken.embed(data))


@pytest.mark.parametrize(("examples", "size", "ranks"), [(100, 32, 1), (100, 32, 3), (2, 8, 3)])
def test_every_example_is_in_a_batch_and_every_rank_takes_as_many_steps(examples, size, ranks):
    by_rank = []
    for rank in range(ranks):
        with using_ranks(Ranks(rank, ranks)):
            by_rank.append(split_into_batches(torch.arange(examples), size))
    steps = [torch.cat(step) for step in zip(*by_rank, strict=True)]
    assert all(len(batch) for batches in by_rank for batch in batches)
    assert max(map(len, steps)) <= size
    assert torch.cat(steps).unique().tolist() == list(range(examples))
    assert len(torch.cat(steps)) == max(examples, ranks)


def test_batches_are_chosen_when_memory_is_short(monkeypatch, caplog):
    model = NodeClassifier(settings={"max_epochs": 2})
    with caplog.at_level(logging.INFO, "geomoe"):
        whole = model.fit(samples.data()).predict_proba(samples.data())
        assert "mini-batches" not in caplog.text
        monkeypatch.setattr(runtime, "usable_memory", lambda: 1000)
        np.testing.assert_allclose(model.predict_proba(samples.data()), whole, atol=1e-6)
        model.fit(samples.data())
    assert "mini-batches of 1,024" in caplog.text


def test_mapped_features_are_never_copied_whole(tmp_path, monkeypatch):
    for module, limit in [(matrix, "_CELLS_PER_CHUNK"), (encoder, "_MAX_CELLS_FITTED")]:
        monkeypatch.setattr(module, limit, 1 << 14)
    nodes, rng = 1500, np.random.default_rng(0)
    np.save(tmp_path / "x.npy", rng.normal(size=(nodes, 2000)))
    mapped, path = np.load(tmp_path / "x.npy", mmap_mode="r"), torch.arange(nodes - 1)
    graph = {"edge_index": torch.stack([path, path + 1]), "y": torch.arange(nodes) % 2}
    graph["train_mask"], graph["val_mask"] = (
        torch.eye(nodes, dtype=bool).view(-1, 6, nodes).any(1)[:2]
    )

    def embedded(x):
        data = Data(x=x, num_nodes=nodes, **graph)
        return (
            NodeClassifier(settings=BATCHED | {"max_epochs": 1, "preset": "blocks"})
            .fit(data)
            .embed(data)
        )

    in_memory = embedded(torch.tensor(mapped))
    tracemalloc.start()
    np.testing.assert_array_equal(embedded(mapped), in_memory)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes / 4


def test_a_bad_batch_size_is_explained():
    with pytest.raises(InputError, match="auto, full or a whole number"):
        Settings.checked({"batch_size": "0"})
