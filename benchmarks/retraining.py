"""Measure a warm start after 10% more data, beside a fresh fit on the same data and split.

    python benchmarks/retraining.py FOLDER [--tasks A,B] [--splits N]

FOLDER holds `nodes`, with a folder for each node task, and `links` and `molecules`. The older data
lacks a random eleventh of the nodes with their edges, of the links, or of the molecules. Runs that
are already in results/retraining.jsonl are skipped. Each run uses one thread. `tables.py` copies
the results into the docs.
"""

import argparse
import json
import logging
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import nodes as node_tasks
import numpy as np
import pandas as pd
from common import RESULTS, commit_name
from node_tables import gap
from nodes import AS_TEXT, read_results

from geomoe import GraphRegressor, LinkPredictor
from geomoe.datasets import load_dataset

RECORDED = RESULTS / "retraining.jsonl"
NODE_TASKS = ("actor", "cora-text", "twitch-es")
# The estimator and the metric of each task.
TASKS = {
    **{name: node_tasks.TASKS[name] for name in NODE_TASKS},
    "USAir": (LinkPredictor, "roc_auc"),
    "esol": (GraphRegressor, "r2"),
}
METRICS = {"accuracy": "accuracy", "roc_auc": "ROC AUC", "r2": "R²"}
OLD_SHARE = 1 / 1.1


def versions(data, task, split):
    """Return the older and the newer tables, with the split as a column, and `fit`'s options."""
    rng, options = np.random.default_rng(split), {"split": "split"}

    def with_random_split(table, shares):
        return table.assign(split=rng.choice(["train", "val", "test"], len(table), p=shares))

    if task in node_tasks.TASKS:
        nodes, edges, splits = (
            pd.read_csv(data / "nodes" / task / f"{name}.csv.gz", **AS_TEXT)
            for name in ("nodes", "edges", "splits")
        )
        nodes = pd.concat([nodes, splits[f"split{split}"].rename("split")], axis=1)
        old_nodes = nodes[rng.random(len(nodes)) < OLD_SHARE]
        old_edges = edges[edges.iloc[:, :2].isin(set(old_nodes["id"])).all(axis=1)]
        return [old_edges, old_nodes], [edges, nodes], options | {"label": "label"}
    if TASKS[task][0] is LinkPredictor:
        table = pd.read_csv(data / "links" / f"{task}.csv.gz", **AS_TEXT)
        table = table.query("split == '1' and link == '1'")[["source", "target"]]
        table = with_random_split(table, [0.85, 0.05, 0.1])
    else:
        table = pd.read_csv(data / "molecules" / f"{task}.csv.gz", **AS_TEXT)[["smiles", "label"]]
        table = with_random_split(table, [0.6, 0.2, 0.2])
        options |= {"smiles": "smiles", "label": "label"}
    return [table[rng.random(len(table)) < OLD_SHARE]], [table], options


def timed_fit(task, seed, tables, **options):
    """Return a fitted model, and the CPU time of all of `fit`, with an empty curvature cache."""
    model = TASKS[task][0](seed=seed, threads=1, progress=False)
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("edges.csv", "nodes.csv")][: len(tables)]
        for table, file in zip(tables, files, strict=True):
            table.to_csv(file, index=False)
        with mock.patch.dict(os.environ, {"GEOMOE_CACHE": scratch}):
            start = time.process_time()
            model.fit(*files, **options)
            return model, time.process_time() - start


def run(data, task, split):
    """Return the scores and the times of a fresh fit and of a warm start from a saved run."""
    older, newer, options = versions(data, task, split)
    metric, figures = TASKS[task][1], {}
    with tempfile.TemporaryDirectory() as folder:
        earlier, _ = timed_fit(task, split, older, **options)
        earlier._training_data = None  # The report's diagnosis would only slow the benchmark.
        earlier.save(folder)
        for name, start in {"fresh": None, "warm": folder}.items():
            model, seconds = timed_fit(task, split, newer, warm_start=start, **options)
            figures |= {f"{name}_{p}": 100 * model.scores_[p][metric] for p in ("val", "test")}
            figures[f"{name}_seconds"] = seconds
    figures["earlier_test"] = 100 * model.scores_["warm_start"]["test"][metric]
    return {name: round(value, 3) for name, value in figures.items()}


def warm_starts():
    """Return the docs' table, which has each task's means over the splits."""
    results = pd.DataFrame(read_results(RECORDED))
    means = results.groupby("task").mean(numeric_only=True)
    header = ["Task", "Earlier model", "Fresh fit", "Warm start", "Difference"]
    rows = [[*header, "Fresh fit's time", "Warm start's time", "Share"]]
    for task, row in means.loc[[*TASKS]].iterrows():
        by_split = results[results["task"] == task].set_index("split")
        rows.append(
            [
                f"`{task}`, {METRICS[TASKS[task][1]]}",
                *(f"{row[f'{name}_test']:.1f}" for name in ("earlier", "fresh", "warm")),
                gap(*(by_split[f"{name}_test"].to_dict() for name in ("warm", "fresh"))),
                *(f"{row[f'{name}_seconds']:.1f} s" for name in ("fresh", "warm")),
                f"{row['warm_seconds'] / row['fresh_seconds']:.2f}",
            ]
        )
    difference = (means["warm_test"] - means["fresh_test"]).mean()
    share = (means["warm_seconds"] / means["fresh_seconds"]).mean()
    return [*rows, ["Mean", "", "", "", f"{difference:+z.1f}", "", "", f"{share:.2f}"]]


def load_kernels():
    """Load the compiled kernels by brief fits, so that the first run is not charged for that."""
    node_tasks.load_kernels()
    LinkPredictor(settings={"max_epochs": 1}, threads=1, progress=False).fit(load_dataset("demo"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", default=",".join(TASKS))
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    load_kernels()
    done, commit = {(row["task"], row["split"]) for row in read_results(RECORDED)}, commit_name()
    for split in range(arguments.splits):
        for task in arguments.tasks.split(","):
            if (task, split) not in done:
                row = {"task": task, "split": split, **run(arguments.data, task, split)}
                with RECORDED.open("a") as file:
                    print(json.dumps(row | {"commit": commit}), file=file)
