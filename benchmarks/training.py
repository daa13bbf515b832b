"""An epoch of GeoMoE beside PyG's stock GAT and GCN: time, memory, scaling, and where time goes.

    python benchmarks/training.py [SECTION...]

An epoch is one optimiser step and one validation pass. Run it on an idle machine.
"""

import argparse
import ctypes
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import clocked, in_fresh_process, memory_mb, random_edges, run_sections
from scipy import stats
from torch_geometric.data import Data
from torch_geometric.nn.models import GAT, GCN
from torch_geometric.utils import to_torch_csr_tensor, to_undirected

from geomoe import NodeClassifier
from geomoe.config.recipes import resolve_settings
from geomoe.config.settings import Settings
from geomoe.datasets import load_dataset
from geomoe.nn import losses
from geomoe.nn.models import geomoe as geomoe_model
from geomoe.nn.models.experts import LayerStack
from geomoe.nn.models.gate import DeepGate
from geomoe.tasks import load_task
from geomoe.tasks.inspection import dataset_profile
from geomoe.training.ensemble_trainer import EnsembleTrainer
from geomoe.training.runtime import Runtime

DATASETS = ("cora", "pubmed", "photo")
EPOCHS = 20  # A whole number of mining intervals, so that the mean pays for mining.


def geomoe_trainer(data, device):
    """Return a trainer for the recipe `paper`, without the gate's cheaper warm-up epochs."""
    task, prepared = load_task("node", data)
    every_epoch = {"gate_warmup": 0, "validation_interval": 1}
    [settings] = resolve_settings("paper", every_epoch, dataset_profile(task, prepared))
    return EnsembleTrainer(task, prepared, [settings], 0, Runtime.choose(device)).start(settings)


def stock_epoch(model_class, data, device, sparse=False):
    """Return a function that trains one of PyG's models for an epoch."""
    data = data.clone().to(device) if device != "cpu" else data
    x, graph = data.x, data.edge_index
    if sparse:
        x, graph = x.to_sparse_csr(), to_torch_csr_tensor(graph, size=len(x))
    model = model_class(data.num_features, 16, 2, int(data.y.max()) + 1, dropout=0.5).to(device)
    optimiser = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4, fused=True)
    train, val = data.train_mask.nonzero()[:, 0], data.val_mask.nonzero()[:, 0]

    def epoch():
        optimiser.zero_grad()
        logits = model.train()(x, graph)
        torch.nn.functional.cross_entropy(logits[train], data.y[train]).backward()
        optimiser.step()
        with torch.no_grad():
            predicted = model.eval()(x, graph)[val].argmax(1)
            return (predicted == data.y[val]).float().mean().item()

    return epoch


EPOCH_FACTORIES = {
    "geomoe": lambda data, device: geomoe_trainer(data, device).epoch,
    "gat": partial(stock_epoch, GAT),
    "gcn": partial(stock_epoch, GCN),
    "sparse_gcn": partial(stock_epoch, partial(GCN, cached=True), sparse=True),
}


def mean_ms(epoch):
    start = time.perf_counter()
    for _ in range(EPOCHS):
        epoch()
    return (time.perf_counter() - start) / EPOCHS * 1e3


def interleaved_ms(epochs):
    """Return the medians of five rounds, after a warm-up. Taking turns evens out drift."""
    rounds = [{name: mean_ms(epoch) for name, epoch in epochs.items()} for _ in range(6)]
    return {name: float(np.median([times[name] for times in rounds[1:]])) for name in epochs}


def beside_peers(data, device):
    """Return each model's milliseconds per epoch, and GeoMoE's ratio to each peer."""
    # Every epoch ends by reading its score, so a GPU has finished when the clock stops.
    ms = interleaved_ms({model: make(data, device) for model, make in EPOCH_FACTORIES.items()})
    return ms | {f"over_{peer}": ms["geomoe"] / ms[peer] for peer in ms if peer != "geomoe"}


def speed(_options):
    return {name: beside_peers(load_dataset(name), "cpu") for name in DATASETS}


def generated(nodes, edges=None, features=64, filled=None):
    """Return a random graph. With `filled`, that share of the features are 1 and the rest 0."""
    torch.manual_seed(0)
    edge_index = to_undirected(torch.from_numpy(random_edges(nodes, edges or 5 * nodes).T))
    part = torch.randint(5, (nodes,))
    masks = {"train_mask": part > 1, "val_mask": part == 1, "test_mask": part == 0}
    x = (torch.rand(nodes, features) < filled).float() if filled else torch.randn(nodes, features)
    return Data(x, edge_index, y=torch.randint(8, (nodes,)), **masks)


def peak_memory(model, load):
    """Return the process's peak memory, and how far preparing and training raised it."""
    data = load()
    ctypes.CDLL("libc.so.6").malloc_trim(0)  # Loading must leave no free pages to hide in.
    Path("/proc/self/clear_refs").write_text("5")
    before = memory_mb("VmRSS")
    mean_ms(EPOCH_FACTORIES[model](data, "cpu"))
    return {"peak_mb": memory_mb(), "added_mb": memory_mb() - before}


def memory(_options):
    photo = partial(load_dataset, "photo")
    geomoe_trainer(photo(), "cpu").epoch()  # Fills the caches of kernels and of curvature.
    return {model: in_fresh_process(peak_memory, model, photo) for model in EPOCH_FACTORIES}


def scaling(_options):
    sizes = {"20k": 20_000, "200k": 200_000}
    ms = interleaved_ms(
        {name: EPOCH_FACTORIES["geomoe"](generated(n), "cpu") for name, n in sizes.items()}
    )
    mb = {
        name: in_fresh_process(peak_memory, "geomoe", partial(generated, nodes))["added_mb"]
        for name, nodes in sizes.items()
    }
    return {
        unit: by_size | {"ratio": by_size["200k"] / by_size["20k"]}
        for unit, by_size in {"ms": ms, "added_mb": mb}.items()
    }


def breakdown(_options):
    """Return each stage's milliseconds per epoch. Forward stages include the validation pass."""
    stages = {
        "feature product": (geomoe_model, "project_inputs"),
        "experts": (LayerStack, "forward"),
        "gate": (DeepGate, "forward"),
        "mining": (losses, "hard_negatives"),
        "contrastive loss": (losses, "contrastive_loss"),
        "backward": (torch.autograd, "backward"),
    }
    figures = {}
    for name in DATASETS:
        trainer = geomoe_trainer(load_dataset(name), "cpu")
        mean_ms(trainer.epoch)
        with clocked(stages) as spent:
            total = np.mean([mean_ms(trainer.epoch) for _ in range(5)])
        parts = {stage: seconds * 1e3 / (5 * EPOCHS) for stage, seconds in spent.items()}
        figures[name] = parts | {"the rest": total - sum(parts.values()), "total": total}
    return figures


def mining(_options):
    """Compare validation accuracy under the default mining and an exact search at every epoch."""
    variants = {"default": {}, "exact": {"mining_interval": 1, "mining_pool": None}}
    figures = {}
    for name, seeds in [("cora", 10), ("citeseer", 5)]:

        def accuracy(settings, seed, name=name):
            untuned = Settings(feature_scaling="row", **settings).model_dump()
            model = NodeClassifier(settings=untuned, seed=seed, progress=False)
            return 100 * model.fit(load_dataset(name, seed)).scores_["val"]["accuracy"]

        scores = {
            variant: [accuracy(variants[variant], seed) for seed in range(seeds)]
            for variant in variants
        }
        low, high = stats.ttest_rel(scores["default"], scores["exact"]).confidence_interval()
        means = {variant: np.mean(values) for variant, values in scores.items()}
        figures[name] = means | {"seeds": seeds, "difference_95": [low, high]}
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    run_sections({f.__name__: f for f in (speed, memory, scaling, breakdown, mining)}, parser)
