"""Measure live prediction, and how long `geomoe predict` takes to start, on an idle machine.

    python benchmarks/live.py FOLDER [SECTION]... [--runs DIR]

FOLDER has nodes/GRAPH/{edges,nodes}.csv.gz, tables/arxiv-{edges,nodes}.parquet and linked/f1. The
trained models are kept in DIR, if it is given, so that a second run need not train them again.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import median_seconds, memory_mb, recorded, run_sections
from sklearn.metrics import accuracy_score, roc_auc_score

from geomoe import LinkPredictor, NodeClassifier

EXAMPLES = Path(__file__).parents[1] / "examples"
GRAPHS, ADDITIONS = ("twitch-es", "github", "arxiv"), 1000


def load(data, name):
    """Return the edges, the nodes and the label column. The last nodes are the ones to add."""
    if name == "arxiv":
        edges, nodes = (pd.read_parquet(data / "tables" / f"arxiv-{t}.parquet") for t in TABLES)
    else:
        edges, nodes = (pd.read_csv(data / "nodes" / name / f"{t}.csv.gz") for t in TABLES)
    nodes = nodes.sample(frac=1, random_state=0).reset_index(drop=True)
    ends = [pd.Index(nodes["id"]).get_indexer(edges[end]) for end in edges.columns[:2]]
    # An edge arrives with the later of its ends.
    edges.index = np.maximum(*ends)
    return edges.sort_index(kind="stable"), nodes, "subject" if name == "arxiv" else "label"


TABLES = ("edges", "nodes")


def fitted(estimator, folder, *data, **arguments):
    if not (folder / "run.json").exists():
        estimator(progress=False).fit(*data, **arguments).save(folder)
    return estimator.load(folder)


def milliseconds(requests):
    times = []
    for request in requests:
        start = time.perf_counter()
        request()
        times.append(1000 * (time.perf_counter() - start))
    return {"median_ms": np.median(times), "p99_ms": np.quantile(times, 0.99)}


def whole_seconds(predict, edges, nodes, first):
    """Time `predict` on graphs that each have one more node, so that no curvature is cached."""
    sizes = iter(range(first + 1, first + 4))

    def once():
        size = next(sizes)
        predict(edges.loc[: size - 1], nodes[:size], only=nodes["id"][size - 1])

    return median_seconds(once, 3)


def add_one_by_one(live, method, edges, nodes, first):
    def request(new_edges, new_nodes):
        method(live.add(edges=new_edges, nodes=new_nodes))

    rows = range(first, len(nodes))
    return milliseconds([partial(request, edges.loc[n:n], nodes.loc[n:n]) for n in rows])


def node_model(name, options):
    edges, nodes, label = load(options.data, name)
    first = len(nodes) - ADDITIONS
    old = edges.loc[: first - 1], nodes[:first]
    model = fitted(NodeClassifier, options.runs / name, *old, label=label)
    truth, nodes = nodes[label][first:], nodes.drop(columns=label)
    start, before = time.perf_counter(), memory_mb("VmRSS")
    live = model.attach(*old)
    figures = {"attach_seconds": time.perf_counter() - start, "mb": memory_mb("VmRSS") - before}
    figures |= add_one_by_one(live, live.predict_proba, edges, nodes, first)
    ids = nodes["id"][first:]
    tables = (
        live.explain(ids, probabilities=True),
        model.explain(edges, nodes, only=ids, probabilities=True),
    )
    figures["same_class"] = np.mean(tables[0]["prediction"] == tables[1]["prediction"])
    for key, table in zip(("live_score", "fresh_score"), tables, strict=True):
        figures[key] = accuracy_score(truth, table["prediction"])
        if len(model.classes_) == 2:
            figures[key] = roc_auc_score(truth, table[f"probability_{max(model.classes_)}"])
    figures["whole_seconds"] = whole_seconds(model.predict_proba, edges, nodes, first)
    return figures | {"nodes": len(nodes), "edges": len(edges)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        parser.add_argument("--runs", type=Path, default=Path(folder))
        logging.disable(logging.WARNING)
        os.environ["GEOMOE_CACHE"] = folder
        run_sections({name: partial(node_model, name) for name in GRAPHS}, parser)
