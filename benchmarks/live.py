"""Measure live prediction, and how long `geomoe predict` takes to start, on an idle machine.

    python benchmarks/live.py FOLDER [SECTION]... [--runs DIR]

FOLDER has nodes/GRAPH/{edges,nodes}.csv.gz, and tables/ with arxiv-{edges,nodes}.parquet and
soc-sign-bitcoinotc.csv.gz. The trained models are kept in DIR, so that a second run can reuse them.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import linked_data
import numpy as np
import pandas as pd
from common import in_fresh_process, recorded, run_sections
from sklearn.metrics import accuracy_score, roc_auc_score

from geomoe import EdgeClassifier, LinkPredictor, NodeClassifier

EXAMPLES = Path(__file__).parents[1] / "examples"
GRAPHS, TABLES = ("twitch-es", "github", "arxiv"), ("edges", "nodes")
ADDITIONS, WHOLE_PREDICTIONS = 1000, 10
TITLES = {name: f"Nodes of `{name}`" for name in GRAPHS}
TITLES |= {"links": "Links of `twitch-es`", "bitcoin-sign": "Dated edges of `bitcoin-sign`"}
TIMES = ("median_ms", "p99_ms", "whole_ms")


def load(data, name):
    """Return the edges, the nodes in a random order of arrival, and the label column.

    The index of the edges is the position of their later end, with which they arrive.
    """
    if name == "arxiv":
        edges, nodes = (pd.read_parquet(data / "tables" / f"arxiv-{t}.parquet") for t in TABLES)
    else:
        edges, nodes = (pd.read_csv(data / "nodes" / name / f"{t}.csv.gz") for t in TABLES)
    nodes = nodes.sample(frac=1, random_state=0).reset_index(drop=True)
    edges.index = np.maximum(*(pd.Index(nodes["id"]).get_indexer(edges[end]) for end in edges))
    return edges.sort_index(kind="stable"), nodes, "subject" if name == "arxiv" else "label"


def fitted(estimator, folder, *data, **arguments):
    if not (folder / "run.json").exists():
        estimator(progress=False).fit(*data, **arguments).save(folder)
    return estimator.load(folder)


def seconds(work, *arguments, **named):
    start = time.perf_counter()
    work(*arguments, **named)
    return time.perf_counter() - start


def replay(model, method, tables, first):
    """Attach to the rows before `first`, and then add and predict the others one at a time.

    Whole predictions are timed in between, so that a drift in the machine's speed affects both
    alike. Each is on another graph, so none finds its curvature in the cache.
    """
    some_id = tables[-1]["id"][0] if "id" in tables[-1] else 0
    getattr(model, method)(
        *(table.loc[: first - 1] for table in tables), only=some_id
    )  # Loads kernels.
    old = [table.loc[: first - 1] for table in tables]
    figures = {"attach_seconds": seconds(model.attach, *old)}
    tracemalloc.start()
    live = model.attach(*old)
    figures["mb"] = tracemalloc.get_traced_memory()[0] / 1e6
    tracemalloc.stop()
    requests, wholes = [], []
    for row in range(first, first + ADDITIONS):
        new = [table.loc[row:row] for table in tables]
        requests.append(seconds(lambda new=new: getattr(live, method)(live.add(*new))))
        if (row - first) % (ADDITIONS // WHOLE_PREDICTIONS) == 0:
            so_far = (table.loc[:row] for table in tables)
            wholes.append(seconds(getattr(model, method), *so_far, only=some_id))
    median, p99 = 1000 * np.quantile(requests, [0.5, 0.99])
    return live, figures | {
        "median_ms": median,
        "p99_ms": p99,
        "whole_ms": 1000 * np.median(wholes),
    }


def agreement(model, live, tables, ids, truth):
    """Compare the live predictions for the added rows with fresh ones."""
    results = {
        "live": live.explain(ids, probabilities=True),
        "fresh": model.explain(*tables, only=ids, probabilities=True),
    }
    figures = {"same": np.mean(results["live"]["prediction"] == results["fresh"]["prediction"])}
    for name, table in results.items():
        figures[name] = accuracy_score(truth, table["prediction"])
        if len(model.classes_) == 2:
            figures[name] = roc_auc_score(truth, table[f"probability_{max(model.classes_)}"])
    return figures


def node_model(name, options):
    edges, nodes, label = load(options.data, name)
    first = len(nodes) - ADDITIONS
    old = edges.loc[: first - 1], nodes[:first]
    model = fitted(NodeClassifier, options.runs / name, *old, label=label)
    tables = edges, nodes.drop(columns=label)
    live, figures = replay(model, "predict_proba", tables, first)
    return figures | agreement(model, live, tables, nodes["id"][first:], nodes[label][first:])


def link_model(options):
    edges, nodes, label = load(options.data, "twitch-es")
    first, tables = len(nodes) - ADDITIONS, (edges, nodes.drop(columns=label))
    model = fitted(LinkPredictor, options.runs / "links", *(t.loc[: first - 1] for t in tables))
    live, figures = replay(model, "suggest", tables, first)
    ids = nodes["id"][first:]
    found, fresh = live.suggest(ids), model.suggest(*tables, only=ids)
    return figures | {"same": len(found.merge(fresh, on=["source", "target"])) / len(fresh)}


def dated_edges(options):
    (edges,), arguments = linked_data.load(options.data, "bitcoin-sign", 0)
    first = len(edges) - ADDITIONS
    model = fitted(EdgeClassifier, options.runs / "bitcoin-sign", edges[:first], **arguments)
    live, figures = replay(model, "predict_proba", [edges], first)
    return figures | agreement(model, live, [edges], edges.index[first:], edges["label"][first:])


def start_up(options):
    """Time new processes, once Python's and Numba's caches are filled."""
    run, cache = options.runs / "sample", options.runs / "bytecode"
    files = EXAMPLES / "edges.csv", EXAMPLES / "nodes.csv"
    fitted(NodeClassifier, run, *files, label="kind")
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache)}
    call = partial(seconds, subprocess.run, env=environment, capture_output=True, check=True)
    commands = {
        "torch": [sys.executable, "-c", "import torch"],
        "predict": [sys.executable, "-m", "geomoe", "predict", run, files[0], "--nodes", files[1]],
    }
    rounds = pd.DataFrame([{name: call(c) for name, c in commands.items()} for _ in range(11)])[1:]
    with tempfile.TemporaryDirectory() as empty:
        environment["NUMBA_CACHE_DIR"] = empty
        return {**rounds.median(), "compile": call([sys.executable, "-m", "geomoe", "compile"])}


def quietly(section, *arguments):
    logging.disable(logging.WARNING)
    return section(*arguments)


def live_speed():
    rows = [["Model", "Median", "99th percentile", "A whole prediction", "Speed-up", "`attach`"]]
    rows[0].append("Memory kept")
    for section, title in TITLES.items():
        found = recorded("live", section)
        times = (f"{found[key]:,.{key == 'median_ms':d}f} ms" for key in TIMES)
        ratio, memory = found["whole_ms"] / found["median_ms"], f"{found['mb']:.0f} MB"
        rows.append([title, *times, f"{ratio:,.0f}", f"{found['attach_seconds']:.1f} s", memory])
    return rows


def live_agreement():
    rows = [["Model", "The same answer as a fresh prediction", "Live score", "Fresh score"]]
    for section, title in TITLES.items():
        found = recorded("live", section)
        scores = (f"{100 * found[key]:.1f}" if key in found else "" for key in ("live", "fresh"))
        rows.append([title, f"{found['same']:.1%}", *scores])
    return rows


def start_up_times():
    found = recorded("live", "start-up")
    titles = {
        "torch": '`python -c "import torch"`',
        "predict": "`geomoe predict` on the sample files",
        "compile": "`geomoe compile`, once",
    }
    rows = [[t, f"{found[k]:.1f} s", f"{found[k] / found['torch']:.2f}"] for k, t in titles.items()]
    return [["Command", "Time", "Relative to importing PyTorch"], *rows]


if __name__ == "__main__":
    sections = {name: partial(in_fresh_process, quietly, node_model, name) for name in GRAPHS}
    sections["links"] = partial(in_fresh_process, quietly, link_model)
    sections["bitcoin-sign"] = partial(in_fresh_process, quietly, dated_edges)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        parser.add_argument("--runs", type=Path, default=Path(folder))
        os.environ["GEOMOE_CACHE"] = folder
        run_sections(sections | {"start-up": start_up}, parser)
