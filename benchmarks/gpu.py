"""On a GPU: an epoch beside PyG's, and the defaults and their uses beside the same on the CPU.

    python benchmarks/gpu.py [SECTION...] [--device cuda:1]

Its graphs are generated, so it needs no network. `make gpu` runs it after the CUDA tests.
"""

import argparse
import runpy
import time
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import torch
from common import run_sections
from training import beside_peers, generated

from geomoe import (
    EdgeClassifier,
    EdgeRegressor,
    GraphClassifier,
    GraphRegressor,
    LinkPredictor,
    MultilabelClassifier,
    NodeClassifier,
    NodeRegressor,
)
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
SHOP = Path(__file__).parents[1] / "examples" / "generator" / "shop.py"
LIVE_UPDATES = 20


def setting(device):
    card = torch.cuda.get_device_name(device) if device.startswith("cuda") else device
    return {"device": card, "torch": torch.__version__}


def speed(options):
    epochs = {name: beside_peers(generated(*size), options.device) for name, size in SIZES.items()}
    return setting(options.device) | epochs


def demo(estimator=NodeClassifier):
    data = load_dataset("demo")
    data.y = TARGETS[estimator](data.y)
    return data


def ratings(num_nodes=1000, num_edges=6000):
    """Return edges with a rating that follows their target's quality, and the nodes' labels."""
    rng = np.random.default_rng(0)
    quality, pairs = rng.normal(size=num_nodes), rng.integers(num_nodes, size=(num_edges, 2))
    edges = pd.DataFrame(pairs, columns=["source", "target"])
    edges["rating"] = quality[edges["target"]] + rng.normal(size=num_edges)
    return edges, pd.DataFrame({"id": range(num_nodes), "good": quality > 0})


def small_worlds(count=400):
    """Return ring lattices, and the probability with which each one's edges were rewired."""
    rewired = np.random.default_rng(0).random(count)
    return [nx.watts_strogatz_graph(30, 4, p, seed) for seed, p in enumerate(rewired)], rewired


def cases():
    """Return the estimator, and the positional and keyword arguments of `fit`, for each case."""
    shop, (edges, nodes) = runpy.run_path(SHOP)["shop"](), ratings()
    liked, (graphs, rewired) = edges.assign(rating=edges["rating"] > 0), small_worlds()
    returned, rating = {"label": "orders.returned"}, {"label": "rating", "directed": True}
    return {estimator.task: (estimator, [demo(estimator)], {}) for estimator in TARGETS} | {
        "linked tables": (NodeClassifier, [shop], returned),
        "linked tables with a time": (NodeClassifier, [shop], returned | {"time": "date"}),
        "edge columns": (NodeClassifier, [edges, nodes], {"label": "good", "directed": True}),
        "edge classes": (EdgeClassifier, [liked], rating),
        "edge numbers": (EdgeRegressor, [edges], rating),
        "graph classes": (GraphClassifier, [graphs, rewired > 0.5], {}),
        "graph numbers": (GraphRegressor, [graphs, rewired], {}),
        "trees alone": (partial(NodeClassifier, "trees"), [demo()], {}),
    }


def timed(work, *arguments, **keywords):
    """Return a call's seconds and its result. Results reach the CPU, so a GPU has finished."""
    start = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - start, result


def beside_cpu(measure, options):
    """Return the figures of `measure(device, settings)` on the device and on the CPU."""
    settings, figures = {"max_epochs": options.epochs} if options.epochs else {}, {}
    for name, device in {"on_device": options.device, "on_cpu": "cpu"}.items():
        measure(device, {"max_epochs": 1})  # Compiles and loads kernels.
        figures[name] = measure(device, settings)
    return figures | {"over_cpu": figures["on_device"]["seconds"] / figures["on_cpu"]["seconds"]}


def timed_fit(estimator, data, keywords, device, settings):
    model = estimator(settings=settings, device=device, progress=False)
    seconds, _ = timed(model.fit, *data, **keywords)
    # Graphs whose labels come as `y` have no test part.
    scores = {part: model.scores_.get(part) for part in ("val", "test")}
    return {"seconds": seconds, "members": list(model.histories_)} | scores


def defaults(options):
    fits = {name: beside_cpu(partial(timed_fit, *case), options) for name, case in cases().items()}
    return setting(options.device) | {"max_epochs": options.epochs} | fits


def timed_uses(device, settings):
    """Time what follows a fit, as a model meets the orders that came after its training."""
    shop = runpy.run_path(SHOP)["shop"]()
    count = len(shop["orders"]) * 4 // 5
    older = shop | {"orders": shop["orders"][:count]}
    new = partial(NodeClassifier, settings=settings, device=device, progress=False)
    model, seconds = new().fit(older, label="orders.returned", time="date"), {}
    seconds["evaluate"], _ = timed(model.evaluate, shop)
    seconds["warm_start"], _ = timed(new().fit, shop, warm_start=model)
    seconds["attach"], live = timed(model.attach, older)
    orders = [shop["orders"][row : row + 1] for row in range(count, count + LIVE_UPDATES)]
    seconds["live_updates"], _ = timed(lambda: [live.predict(live.add(orders=o)) for o in orders])
    return {"seconds": sum(seconds.values())} | seconds


def after_fit(options):
    return (
        setting(options.device) | {"max_epochs": options.epochs} | beside_cpu(timed_uses, options)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu rehearses it")
    parser.add_argument("--epochs", type=int, help="shortens each fit, for a rehearsal")
    run_sections({section.__name__: section for section in (speed, defaults, after_fit)}, parser)
