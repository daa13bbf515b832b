"""Measures whether explanations are faithful on real graphs, and how long they take.

    python benchmarks/explanations.py FOLDER [faithful] [arxiv]

FOLDER has `nodes/`, with a folder for each task, and `tables/`, with arxiv. `tables.py` publishes
the results.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import run_sections
from nodes import TASKS
from scipy.special import logit

from geomoe import NodeClassifier, NodeRegressor

CHECKED = ("cora-text", "chameleon-filtered", "eu-email", "twitch-es", "counties")
NUM_NODES, NUM_DRAWS = 40, 8
READ_AS_TEXT = {"dtype": str, "keep_default_na": False}


def margins(model, edges, nodes, chosen, scratch):
    """Predict from edited tables, and return the numbers or the log odds that `why` explains.

    `chosen` is a Series of the original predictions, indexed by node id.
    """
    files = scratch / "edges.csv", scratch / "nodes.csv"
    for frame, path in zip((edges, nodes), files, strict=True):
        frame.to_csv(path, index=False)
    if isinstance(model, NodeRegressor):
        return model.predict(*files, only=chosen.index)
    probabilities = (
        model.predict_proba(*files, only=chosen.index).astype(float).clip(1e-7, 1 - 1e-7)
    )
    return logit(
        probabilities[np.arange(len(chosen)), pd.Index(model.classes_).get_indexer(chosen)]
    )


def compare(claimed, named, other):
    """Summarise the real effects of editing the inputs that `why` named, and random others."""
    return {
        "nodes": len(named),
        "named": np.abs(named).mean(),
        "other": np.abs(other).mean(),
        "ahead": (np.abs(named) > np.abs(other)).mean(),
        "correlation": np.corrcoef(claimed, named)[0, 1],
    }


def check_task(folder, scratch):
    """Train on one task, and test the top reasons for some nodes by really editing the files.

    All the nodes are edited at once. They are few enough to seldom be each other's neighbours.
    """
    files, rng = (folder / "edges.csv.gz", folder / "nodes.csv.gz"), np.random.default_rng(0)
    start = time.process_time()
    model = TASKS[folder.name][0](threads=1, progress=False).fit(*files, label="label")
    fitted = time.process_time()
    model.save(scratch / "run", overwrite=True)
    results = {"diagnosis_over_fit": (time.process_time() - fitted) / (fitted - start)}

    edges, nodes = (pd.read_csv(path, **READ_AS_TEXT) for path in files)
    edges = edges[edges.iloc[:, 0] != edges.iloc[:, 1]]
    arcs = pd.DataFrame(np.vstack([edges.to_numpy(), edges.to_numpy()[:, ::-1]])).drop_duplicates()
    neighbours, table = arcs.groupby(0)[1].agg(list), model.explain(*files).set_index("id")
    tests = table.index[table["known_split"] == "test"].intersection(neighbours.index)
    ids = rng.permutation(tests[neighbours[tests].map(len) > 1])[:NUM_NODES]
    reasons, chosen = model.why(*files, node=ids, top=10), table.loc[ids, "prediction"]
    before = margins(model, edges, nodes, chosen, scratch)

    def top_reasons(kind):
        return reasons[reasons["kind"] == kind].groupby("id").first().reindex(ids).dropna(how="all")

    def fall(named, edges, nodes):
        after = margins(model, edges, nodes, chosen, scratch)
        return pd.Series(before - after, ids)[named.index].to_numpy()

    def without_edges(ends):
        removed, pairs = set(map(frozenset, ends.items())), edges.to_numpy().tolist()
        return fall(ends, edges[[frozenset(pair) not in removed for pair in pairs]], nodes)

    def with_other_cells(columns):
        falls = []
        for _ in range(NUM_DRAWS):
            edited = nodes.set_index("id")
            for node, column in columns.items():
                edited.loc[node, column] = rng.choice(nodes[column].to_numpy())
            falls.append(fall(columns, edges, edited.reset_index()))
        return np.mean(falls, axis=0)

    def check(kind, choices, edit):
        top = top_reasons(kind)
        others = {
            n: rng.choice([c for c in choices(n) if c != name]) for n, name in top["name"].items()
        }
        return compare(top["effect"], edit(top["name"]), edit(pd.Series(others)))

    results["neighbour"] = check("neighbour", neighbours.get, without_edges)
    if 1 < len(columns := list(model.feature_names_in_)) < 100:
        results["column"] = check("column", lambda _: columns, with_other_cells)
    return results


def faithful(options):
    with tempfile.TemporaryDirectory() as scratch:
        return {name: check_task(options.data / "nodes" / name, Path(scratch)) for name in CHECKED}


def time_command(*arguments):
    """Return the wall time of one `geomoe` command."""
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "geomoe", *map(str, arguments)], check=True, capture_output=True
    )
    return time.perf_counter() - start


def arxiv(options):
    """Time whole commands, from the start of Python, and then each further node within one call."""
    edges, nodes = (
        options.data / "tables" / f"arxiv-{name}.parquet" for name in ("edges", "nodes")
    )
    with tempfile.TemporaryDirectory() as scratch:
        run = options.run or Path(scratch, "run")
        if not options.run:
            time_command("train", edges, "--nodes", nodes, "--label", "subject", "--out", run)
        inputs = run, edges, "--nodes", nodes
        results = {
            "predict": time_command("predict", *inputs, "--out", Path(scratch, "all.csv")),
            "one_node": time_command("explain", *inputs, "--node", 1000),
            "overall": time_command("explain", *inputs),
        }
        model, times = NodeClassifier.load(run), []
    for count in (1, 1, 11):  # The first call loads the kernels.
        start = time.perf_counter()
        model.why(edges, nodes, node=np.arange(count) * 10_000 + 1000)
        times.append(time.perf_counter() - start)
    return results | {"one_node_in_python": times[1], "further_node": (times[2] - times[1]) / 10}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--run", type=Path, help="a default run on arxiv, to spare training one")
    logging.disable(logging.WARNING)
    run_sections({"faithful": faithful, "arxiv": arxiv}, parser)
