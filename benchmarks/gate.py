"""Measure how the gate routes: its weights against curvature, and on a graph that it never saw.

    python benchmarks/gate.py [weights] [transfer]

`tables.py` and `figures.py` copy the results into the docs.
"""

import argparse
import json

import networkx as nx
import numpy as np
import torch
from accuracy import DATASETS
from common import RESULTS
from torch_geometric.utils import to_networkx

from geomoe import NodeClassifier
from geomoe.config.recipes import resolve_settings
from geomoe.config.settings import Settings
from geomoe.datasets import load_dataset
from geomoe.nn.regions import regions
from geomoe.tasks import load_task
from geomoe.tasks.inspection import dataset_profile

WEIGHTS, TRANSFER = RESULTS / "gate-weights.json", RESULTS / "gate-transfer.json"
THRESHOLD = Settings().curvature_threshold
BIN_WIDTH = 0.04
TRANSFER_SEEDS = 3


def write_rows(path, rows):
    path.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")


def weights():
    """Record for figure 3 each expert's mean weight, in bins of curvature, at seed 0."""
    rows = []
    for name in DATASETS:
        data = load_dataset(name)
        nodes = NodeClassifier(recipe="paper").fit(data).explain(data)
        curvature = nodes["curvature"]
        bins = np.where(curvature.abs() <= THRESHOLD, 0, np.floor(curvature / BIN_WIDTH) + 0.5)
        columns = nodes.filter(regex="curvature|weight_")
        groups = columns.assign(largest=nodes.filter(like="weight_").max(axis=1)).groupby(bins)
        means = groups.mean().astype(float).round(4).assign(graph=name, nodes=groups.size())
        rows += means.to_dict("records")
    write_rows(WEIGHTS, rows)


def halves(data, seed):
    """Cut a graph in two along its communities, so that most nodes keep their neighbours."""
    communities = nx.community.louvain_communities(to_networkx(data, to_undirected=True), seed=seed)
    parts = [], []
    for community in sorted(communities, key=len, reverse=True):
        min(parts, key=len).extend(community)
    return [data.subgraph(torch.tensor(sorted(part))) for part in parts]


def experts_of(model, data):
    """Return for each node the expert that the gate favours, and that which curvature calls for."""
    nodes = model.explain(data)
    by_curvature = regions(torch.tensor(nodes["curvature"].to_numpy()), THRESHOLD).numpy()
    return nodes.filter(like="weight_").to_numpy().argmax(1), by_curvature


def transfer():
    """Train on one half of each graph, and record the gate's agreement on both halves."""
    rows = []
    for name in DATASETS:
        for seed in range(TRANSFER_SEEDS):
            data = load_dataset(name, seed)
            [settings] = resolve_settings("paper", {}, dataset_profile(*load_task("node", data)))
            seen, unseen = halves(data, seed)
            model = NodeClassifier(settings=settings.model_dump(), seed=seed).fit(seen)
            by_gate, by_curvature = experts_of(model, seen)
            new_by_gate, new_by_curvature = experts_of(model, unseen)
            shares = {
                "seen": by_gate == by_curvature,
                "unseen": new_by_gate == new_by_curvature,
                "constant": new_by_curvature == np.bincount(new_by_curvature).argmax(),
            }
            rows.append({"graph": name, "seed": seed})
            rows[-1] |= {key: round(agrees.mean(), 4) for key, agrees in shares.items()}
    write_rows(TRANSFER, rows)


if __name__ == "__main__":
    steps = {"weights": weights, "transfer": transfer}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", help=", ".join(steps))
    torch.set_num_threads(1)
    for step in parser.parse_args().steps or steps:
        steps[step]()
