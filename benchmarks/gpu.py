"""On a GPU: an epoch beside PyG's, and every task's default beside the same on the CPU.

    python benchmarks/gpu.py [SECTION...] [--device cuda:1]

Its graphs are generated, so it needs no network. `make gpu` runs it after the CUDA tests.
"""

import argparse
import time

import torch
from common import run_sections
from training import beside_peers, generated

from geomoe import LinkPredictor, MultilabelClassifier, NodeClassifier, NodeRegressor
from geomoe.datasets import load_dataset

# Nodes, edges, features, and the share of features that are not 0.
SIZES = {
    "like Cora": (2_708, 5_278, 1_433, 0.013),
    "like PubMed": (19_717, 44_324, 500, 0.1),
    "like Photo": (7_650, 119_081, 745, 0.35),
    "like arxiv": (169_343, 1_157_799, 128, None),
}
TARGETS = {
    NodeClassifier: lambda classes: classes,
    NodeRegressor: lambda classes: classes + torch.linspace(0, 1, len(classes)),
    MultilabelClassifier: lambda classes: torch.stack([classes % 2, classes // 2], 1).float(),
    LinkPredictor: lambda classes: classes,
}


def setting(device):
    card = torch.cuda.get_device_name(device) if device.startswith("cuda") else device
    return {"device": card, "torch": torch.__version__}


def speed(options):
    epochs = {name: beside_peers(generated(*size), options.device) for name, size in SIZES.items()}
    return setting(options.device) | epochs


def timed_fit(estimator, data, device, **settings):
    start = time.perf_counter()
    model = estimator(settings=settings, device=device, progress=False).fit(data)
    return {"seconds": time.perf_counter() - start, "test": model.scores_["test"]}


def defaults(options):
    figures = setting(options.device)
    for estimator, targets in TARGETS.items():
        data, fits = load_dataset("demo"), {}
        data.y = targets(data.y)
        for name, device in {"on_device": options.device, "on_cpu": "cpu"}.items():
            timed_fit(estimator, data, device, max_epochs=1)  # Compiles and loads kernels.
            fits[name] = timed_fit(estimator, data, device)
        ratio = fits["on_device"]["seconds"] / fits["on_cpu"]["seconds"]
        figures[estimator.task] = fits | {"over_cpu": ratio}
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu rehearses it")
    run_sections({section.__name__: section for section in (speed, defaults)}, parser)
