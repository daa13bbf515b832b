"""Measure link prediction: its scores beside SEAL and two heuristics, its controls, and its cost.

    python benchmarks/links.py FOLDER [VARIANT]... [--graphs A,B]
    python benchmarks/links.py FOLDER suggestions
    python benchmarks/links.py FOLDER chance

FOLDER holds links/GRAPH.csv.gz with Zhang and Chen's splits (source, target, split, part, link),
nodes/GRAPH/edges.csv.gz, and tables/ with arxiv-edges.parquet and soc-sign-bitcoinotc.csv.gz.
Runs that are already in results/links.jsonl are skipped. Each run uses one thread. `tables.py`
copies the results into the docs.
"""

import argparse
import json
import logging
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from common import RESULTS, checkout_state, commit_name, record
from nodes import read_results
from scale import geomoe, scratch
from sklearn.metrics import roc_auc_score

from geomoe import LinkPredictor
from geomoe.datasets import load_dataset

RUNS = RESULTS / "links.jsonl"
ENDS = ["source", "target"]
# The ROC AUC in percent that Zhang and Chen (2018) publish for SEAL.
SEAL = {"Celegans": 90.3, "NS": 98.9, "PB": 94.7, "Power": 87.6, "Router": 96.4, "USAir": 96.6}
# The number of splits of each graph, in the main runs and in the controlled comparisons.
SPLITS = dict.fromkeys([*SEAL, "cora", "airport"], 5) | dict.fromkeys(
    ["bitcoin-otc", "twitch-es", "twitch-de", "github"], 3
)
CONTROLLED = dict.fromkeys([*SEAL, "cora", "airport", "twitch-es"], 3)


class Variant(NamedTuple):
    """The settings of one kind of run, and the number of splits that it has on each graph."""

    splits: dict[str, int]
    settings: dict


# The published figures are for the default settings plus pair curvature, which is off by default.
FULL = {"pair_curvature": True}
VARIANTS = {
    "full": Variant(SPLITS, FULL),
    "pairs": Variant(CONTROLLED, {"link_decoder": "pairs"}),
    "curvature": Variant(CONTROLLED, FULL | {"link_decoder": "pairs"}),
    "flat": Variant(CONTROLLED, FULL | {"experts": "euclidean"}),
    "distance": Variant(dict.fromkeys(SPLITS, 1), {"link_decoder": "distance"}),
    "default": Variant(SPLITS, {}),
}


def seal_split(data, graph, split):
    """Return the rows of one of Zhang and Chen's splits, and a table of all the graph's nodes."""
    rows = pd.read_csv(data / "links" / f"{graph}.csv.gz")
    nodes = pd.DataFrame({"id": range(rows[ENDS].max(axis=None) + 1)})
    return rows[rows.pop("split") == split + 1], nodes


def fit(model, data, graph, split):
    """Fit the model. Return its scores, and the result of `seal_split` if the graph has one."""
    if graph in SEAL:
        rows, nodes = seal_split(data, graph, split)
        return model.fit(rows, nodes, split="part", label="link").scores_, (rows, nodes)
    if graph == "bitcoin-otc":
        return model.fit(data / "tables" / "soc-sign-bitcoinotc.csv.gz", time=4).scores_, None
    folder = data / "nodes" / graph
    edges = folder / "edges.csv.gz" if folder.exists() else load_dataset(graph)
    return model.fit(edges).scores_, None


def run(data, graph, split, settings):
    """Return the test scores of one run, and the CPU time of all of `fit`, including reading."""
    model = LinkPredictor(settings=settings, seed=split, threads=1, progress=False)
    with scratch():
        start = time.process_time()
        scores, seal = fit(model, data, graph, split)
        figures = {"cpu_seconds": time.process_time() - start} | scores["test"]
    for name, heuristic in scores["heuristics"].items():
        figures |= {f"{name}: {metric}": value for metric, value in heuristic["test"].items()}
    if seal:  # SEAL scores its test pairs on all training edges, including those for validation.
        rows, nodes = seal
        train, test = (rows[rows["part"] == part] for part in ("train", "test"))
        scored = model.score_pairs(train[ENDS], nodes, pairs=test[ENDS].to_numpy())
        figures["seal_auc"] = roc_auc_score(test["link"], scored["probability"])
    return {name: round(value, 5) for name, value in figures.items()}


def run_variant(data, name, graphs):
    """Make the variant's missing runs on the named graphs, and record them."""
    commit, (splits, settings) = commit_name(), VARIANTS[name]
    for graph in (graph for graph in splits if graph in graphs):
        for split in range(splits[graph]):
            row = {"graph": graph, "variant": name, "split": split}
            if not any(row.items() <= done.items() for done in read_results(RUNS)):
                row |= run(data, graph, split, settings) | {"commit": commit}
                with RUNS.open("a") as file:
                    print(json.dumps(row), file=file)


def chance(data):
    """Return the mean `chance` of each node's top five, and the fraction that are test edges."""
    figures = {}
    for graph in SEAL:
        suggested = []
        for split in range(CONTROLLED[graph]):
            rows, nodes = seal_split(data, graph, split)
            edges = rows[rows["link"] == 1]
            train, test = (edges.loc[edges["part"] == part, ENDS] for part in ("train", "test"))
            model = LinkPredictor(settings=FULL, seed=split, threads=1, progress=False)
            table = model.fit(train, nodes).suggest(train, nodes, top=5)
            test_edges = set(map(frozenset, test.to_numpy()))
            came_true = [frozenset(pair) in test_edges for pair in table[ENDS].to_numpy()]
            suggested.append(table.assign(came_true=came_true))
        means = pd.concat(suggested)[["chance", "came_true"]].mean()
        figures[graph] = means.astype(float).round(5).to_dict()
    return figures


def suggestions(data):
    """Return the time and memory that the commands take to suggest ten links for every node."""
    figures = {}
    for name, edges in [
        ("github", data / "nodes" / "github" / "edges.csv.gz"),
        ("arxiv", data / "tables" / "arxiv-edges.parquet"),
    ]:
        with scratch() as folder:
            run, out = folder / "run", folder / "out.parquet"
            _, training = geomoe(
                "train", edges, "--task=link", "--set=pair_curvature=true", "--out", run
            )
            _, predicting = geomoe("predict", run, edges, "--top=10", "--out", out)
            figures[name] = {
                "train": training,
                "predict": predicting,
                "rows": len(pd.read_parquet(out, columns=["source"])),
            }
    return figures


MEASUREMENTS = {"suggestions": suggestions, "chance": chance}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", help="; ".join([*VARIANTS, *MEASUREMENTS]))
    parser.add_argument("--graphs", default=",".join(SPLITS))
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    # A brief fit loads the compiled kernels, so that the first run is not charged for that.
    demo = load_dataset("demo")
    LinkPredictor(settings={"max_epochs": 1}, threads=1).fit(demo).suggest(demo)
    for section in options.sections or [*VARIANTS, *MEASUREMENTS]:
        if section in MEASUREMENTS:
            made_by = checkout_state()
            record("links", section, MEASUREMENTS[section](options.data), made_by)
        else:
            run_variant(options.data, section, options.graphs.split(","))
